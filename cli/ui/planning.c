/* The routes of the Placement and Budget views, which plan the page's job on its topology. */
#include <string.h>

#include "base/json.h"
#include "cli/job_form.h"
#include "cli/ui/ui.h"
#include "planner/exports.h"
#include "reports/figures/host_drawing.h"
#include "reports/wording.h"
#include "topologies/source.h"

/* The job's size when the page opens, if neither the flags nor a run give one. */
enum { FIRST_NODES = 16 };

/* The run's good hosts, or all of its hosts if none is good. */
static int first_nodes(const struct rm_ui *ui)
{
    size_t hosts = ui->analysis ? ui->analysis->diagnosis->host_count : 0;

    if (ui->sources.good_hosts.count)
        return (int)ui->sources.good_hosts.count;
    return hosts > 1 ? (int)RM_MIN(hosts, RM_JOB_MAX_NODES) : FIRST_NODES;
}

json_t *rm_ui_start(const struct rm_ui *ui, const json_t *body, struct rm_error *err)
{
    struct rm_job_options job = ui->options->job;
    struct rm_names machines = { 0 };
    json_t *names;

    (void)body;
    (void)err;
    if (!job.job.nodes && !rm_job_has_degrees(&job.job) && !job.hosts && !job.fabric)
        job.job.nodes = first_nodes(ui);
    rm_host_builtin_names(&machines);
    names = rm_json_strings((const char *const *)machines.items, machines.count);
    rm_names_clear(&machines);
    return json_pack("{s:s, s:b, s:o, s:o, s:o, s:I}", "railmap", RM_VERSION, "has_run",
                     ui->analysis != NULL, "source", rm_json_string(ui->sources.host->source),
                     "machines", names, "fields", rm_form_describe(&job), "limit_bytes",
                     (json_int_t)RM_REQUEST_LIMIT_BYTES);
}

/* A topology that the page sent. Its name is only a label, and is never opened as a file. */
struct choice {
    struct rm_host *host; /* NULL to use the command line's topology */
    const char *topo;     /* what --topo would be given for it */
};

static bool choose_host(struct choice *choice, const json_t *topology, struct rm_error *err)
{
    const char *machine = rm_json_get_string(topology, "machine");
    const char *text = rm_json_get_string(topology, "text");
    const char *name = rm_json_get_string(topology, "name");
    struct rm_input input = { 0 };

    if (machine) {
        *choice = (struct choice){ rm_host_builtin(machine, err), machine };
    } else if (text) {
        choice->topo = name ? name : "-";
        if (rm_input_from_bytes(&input, name ? name : "pasted text", text, strlen(text), err))
            choice->host = rm_host_parse(&input, err);
        rm_input_clear(&input);
    }
    return choice->host || (!machine && !text);
}

static json_t *command_for(const struct rm_source_options *sources,
                           const struct rm_job_options *job)
{
    struct rm_buffer line = { 0 };
    json_t *text;

    rm_buffer_add(&line, "railmap plan");
    rm_add_flag(&line, "topo", sources->topo);
    rm_add_flag(&line, "model", sources->model);
    for (size_t i = 0; i < sources->runs.count; i++)
        rm_add_flag(&line, "run", sources->runs.items[i]);
    rm_buffer_add(&line, sources->cpu_only ? " --cpu-only" : "");
    rm_form_add_flags(&line, job);
    text = rm_json_string(line.text);
    rm_buffer_clear(&line);
    return text;
}

static json_t *share_at(const struct rm_curve *curve, double qps, double rate)
{
    return json_pack("[o, o]", rm_json_real(qps), rm_json_real(rate / curve->fit.peak_rate));
}

static json_t *curve_json(const struct rm_curve *curve)
{
    if (!curve)
        return json_null();

    json_t *line = json_array(), *points = json_array();

    for (size_t i = 0; i < curve->fit.vertex_count; i++)
        json_array_append_new(line,
                              share_at(curve, curve->fit.line[i].qps, curve->fit.line[i].rate));
    for (size_t i = 0; i < curve->fit.point_count; i++)
        json_array_append_new(points,
                              share_at(curve, curve->fit.points[i].qps, curve->fit.points[i].rate));
    return json_pack("{s:s, s:s?, s:o, s:o, s:o}", "origin",
                     rm_origin_line(curve->origin, curve->conditions.software), "mark",
                     rm_experimental_mark(curve), "line", line, "points", points, "knee",
                     rm_knee_to_json(curve->fit.knee));
}

static json_t *files_json(const struct rm_plan *plan)
{
    struct rm_exports exports = { 0 };
    json_t *files = json_array();

    rm_plan_export(plan, &exports);
    for (size_t i = 0; i < exports.count; i++)
        json_array_append_new(files, json_pack("{s:s, s:o, s:o}", "name", exports.items[i].name,
                                               "purpose", rm_json_string(exports.items[i].purpose),
                                               "text", rm_json_string(exports.items[i].text)));
    rm_exports_clear(&exports);
    return files;
}

static json_t *plan_view(const struct rm_ui *ui, const struct rm_plan *plan)
{
    const struct rm_curve *curve = rm_plan_curve(plan, ui->published);
    struct rm_document verdict = { 0 }, details = { 0 }, warnings = { 0 };
    json_t *drawing =
        rm_json_string(rm_own(&details, rm_host_drawing(plan->host, plan->placement)));

    rm_add_plan_answer(&verdict, plan, curve);
    rm_add_budget(&details, plan);
    rm_add_layout(&details, plan->layout);
    rm_add_step_caveats(&details, plan);
    rm_add_warnings(&warnings, "Warnings", &plan->warnings);
    return json_pack("{s:o, s:o, s:o, s:o, s:{s:o, s:o, s:o}}", "plan", rm_plan_to_json(plan),
                     "drawing", drawing, "curve", curve_json(curve), "files", files_json(plan),
                     "html", "verdict", rm_ui_html(&verdict), "details", rm_ui_html(&details),
                     "warnings", rm_ui_html(&warnings));
}

/* A job larger than the run's good hosts is planned as `--model RUN` plans it: on any hosts. */
static bool outgrow_run(struct rm_plan_sources *sources, const struct rm_job_options *job)
{
    if (!sources->run || sources->good_hosts.count == 0 ||
        (size_t)job->job.nodes <= sources->good_hosts.count)
        return false;
    if (!sources->options.model)
        sources->options.model = sources->model_source;
    sources->options.runs.count = 0;
    sources->run = NULL;
    return true;
}

bool rm_ui_check_job(const struct rm_ui *ui, struct rm_error *err)
{
    struct rm_plan_sources sources = ui->sources;
    struct rm_plan_request request = { 0 };
    bool planned;

    outgrow_run(&sources, &ui->options->job);
    planned = rm_plan_request_resolve(&request, &sources, NULL, &ui->options->job, err);
    rm_plan_request_clear(&request);
    return planned;
}

json_t *rm_ui_plan(const struct rm_ui *ui, const json_t *body, struct rm_error *err)
{
    struct rm_plan_sources sources = ui->sources;
    struct rm_plan_request request = { 0 };
    struct choice choice = { .topo = sources.options.topo };
    struct rm_job_options job;
    json_t *view = NULL;

    if (rm_form_read(&job, json_object_get(body, "job"), &ui->options->job, err) &&
        choose_host(&choice, json_object_get(body, "topology"), err)) {
        bool outgrown = outgrow_run(&sources, &job);

        sources.options.topo = choice.topo;
        if ((job.workload_text = rm_json_get_string(body, "workload")))
            job.workload = "config.json";
        if (rm_plan_request_resolve(&request, &sources, choice.host, &job, err)) {
            view = plan_view(ui, request.plan);
            json_object_set_new(view, "command", command_for(&sources.options, &job));
            json_object_set_new(view, "outgrows_run", json_boolean(outgrown));
        }
    }
    rm_plan_request_clear(&request);
    rm_host_destroy(choice.host);
    rm_options_clear(rm_job_option_table, &job);
    return view;
}
