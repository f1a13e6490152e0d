#include "reports/report.h"

#include <stdlib.h>
#include <string.h>

#include "base/json.h"
#include "cli/commands.h"
#include "cli/job_form.h"
#include "cli/json_option.h"
#include "cli/plan_request.h"
#include "library/job_options.h"
#include "reports/results.h"

struct options {
    const char *output, *topo;
    bool strict, json;
    struct rm_report_style style;
    struct rm_job_options job;
};

static const struct rm_option option_table[] = {
    { RM_OPTION("output", TEXT, struct options, output), .letter = 'o', .value = "DIR",
      .help = "The folder to write to. Without it: the (latest) run's folder." },
    { RM_OPTION("topo", TEXT, struct options, topo), .value = "T",
      .help = "The topology file or built-in machine to draw, for a run that records none." },
    { RM_OPTION("absolute", FLAG, struct options, style.absolute),
      .help = "Draw connection curves as rates, and not as shares of their peaks." },
    { RM_OPTION("no-job", FLAG, struct options, style.no_job),
      .help = "Do not mark the job on the connection curve." },
    { RM_OPTION("strict", FLAG, struct options, strict),
      .help = "Exit with the verdict's status: 1 for fail, 3 for incomplete." },
    { 0 },
};

static bool describes_a_job(const struct options *options)
{
    struct rm_job_options *unset = rm_alloc(1, sizeof(*unset));
    bool differs;

    /* memcmp is safe: both structs started zeroed, so their padding is equal. */
    rm_options_preset(rm_job_option_table, unset);
    differs = memcmp((const char *)unset, (const char *)&options->job, sizeof(*unset)) != 0;
    free(unset);
    return differs;
}

/* The job is only marked on the curve, so it may be larger than the cluster that was measured. */
static bool plan_job(struct rm_plan_request *request, const struct rm_plan_sources *sources,
                     struct rm_job_options job, struct rm_error *err)
{
    struct rm_plan_sources anywhere = *sources;

    if (!sources->options.topo && !rm_run_usual_topology(sources->run))
        return rm_reject(err, "%s records no machine to place the job on: name one with --topo",
                         sources->run->folder);
    anywhere.run = NULL;
    if (!job.job.nodes && !job.job.dp && !job.hosts && sources->good_hosts.count > 1)
        job.job.nodes = (int)sources->good_hosts.count;
    return rm_plan_request_resolve(request, &anywhere, NULL, &job, err);
}

static void present(const struct rm_diagnosis *diagnosis, const char *folder,
                    const struct rm_findings *notices, bool json)
{
    const char *verdict = rm_cluster_verdict_names[diagnosis->verdict];
    struct rm_document doc = { .brief = true };
    const char *page = rm_say(&doc, "%s/" RM_REPORT_HTML, folder);
    const char *text = rm_say(&doc, "%s/" RM_REPORT_MARKDOWN, folder);

    if (json) {
        json_t *answer = rm_json_document("railmap-report", 1);

        json_object_set_new(answer, "origin", json_string(rm_origin_names[diagnosis->origin]));
        json_object_set_new(answer, "verdict", json_string(verdict));
        json_object_set_new(answer, "html", rm_json_string(page));
        json_object_set_new(answer, "markdown", rm_json_string(text));
        json_object_set_new(answer, "warnings", rm_warnings_to_json(notices));
        rm_json_print_new(answer);
    } else {
        rm_print_first_screen(diagnosis, NULL, NULL);
        putchar('\n');
        RM_DOC(&doc, FIELD, "Report:", .code = page);
        RM_DOC(&doc, FIELD, "As Markdown:", .code = text);
    }
    rm_doc_print(&doc, stdout);
    if (!json)
        rm_warnings_print(notices, stderr);
}

/* The flags that decide what the report shows. The caller frees the text. */
static char *content_flags(const struct options *options)
{
    struct rm_buffer flags = { 0 };

    rm_buffer_add(&flags, options->style.absolute ? " --absolute" : "");
    rm_buffer_add(&flags, options->style.no_job ? " --no-job" : "");
    rm_add_flag(&flags, "topo", options->topo);
    rm_form_add_flags(&flags, &options->job);
    return rm_buffer_take(&flags);
}

static int write_report(const struct rm_runs *runs, const struct rm_plan *plan,
                        const struct options *options, struct rm_error *err)
{
    const char *folder = options->output ? options->output : runs->items[runs->count - 1]->folder;
    struct rm_analysis *analysis = rm_analyze(runs, plan);
    int status = options->strict ? rm_verdict_status(analysis->diagnosis->verdict) : RM_OK;
    char *flags = content_flags(options);
    struct rm_report_style style = { options->style.absolute, options->style.no_job, flags };
    struct rm_findings notices = { 0 };

    if (rm_report_write_run(analysis, style, folder, &notices, err))
        present(analysis->diagnosis, folder, &notices, options->json);
    else
        status = err->status;
    rm_findings_clear(&notices);
    free(flags);
    rm_analysis_destroy(analysis);
    return status;
}

static int run(const struct rm_command *command, void *values, const struct rm_words *operands,
               struct rm_error *err)
{
    const struct options *options = values;
    struct rm_source_options from = { .topo = options->topo, .runs = *operands };
    struct rm_plan_sources sources = { 0 };
    struct rm_plan_request request = { 0 };
    int status = RM_OK;
    bool loaded;

    (void)command;
    if (options->topo || describes_a_job(options))
        loaded = rm_plan_sources_load(&sources, &from, err) &&
                 plan_job(&request, &sources, options->job, err);
    else
        loaded = rm_runs_load(&sources.runs, operands, rm_run_load, err);
    if (loaded)
        status = write_report(&sources.runs, request.plan, options, err);
    rm_plan_request_clear(&request);
    rm_plan_sources_clear(&sources);
    return status;
}

const struct rm_command rm_report_command = {
    .name = "report",
    .summary = "write a run's report, as one offline page and as Markdown",
    .description =
        "Writes report.html, which loads nothing and can be attached to a ticket, and report.md "
        "with its SVG plots and their CSV data beside it. The verdict and the table of faults come "
        "first; then the evidence, the next steps and the method.\n\n"
        "It takes any run, also one that was cut short, imported or simulated. Without gnuplot it "
        "writes all but the plots, and prints the command that draws them elsewhere. A job's flags "
        "mark that job on the connection curve, in place "
        "of an NCCL all-to-all over the run's good hosts. Several runs, such as a campaign and its "
        "retests, give one report with their joint verdict.",
    .example = "railmap report runs/acceptance\n"
               "railmap report runs/acceptance -o ticket --nodes 512 --stack nvshmem",
    .operands = "RUN...",
    .min_operands = 1,
    .max_operands = RM_ANY_NUMBER,
    .groups =
        (const struct rm_option_group[]){
            { NULL, option_table, 0 },
            { NULL, rm_json_option, offsetof(struct options, json) },
            { "Job", rm_job_option_table, offsetof(struct options, job) },
            { 0 },
        },
    .options_size = sizeof(struct options),
    .run = run,
};
