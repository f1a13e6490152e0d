#include "cli/plan_request.h"

#include <stdlib.h>

#include "base/alloc.h"
#include "base/host_index.h"
#include "base/hostlist.h"
#include "base/text.h"
#include "diagnosis/analysis.h"
#include "diagnosis/join.h"
#include "library/job_options.h"
#include "model/model.h"
#include "topologies/snapshot.h"
#include "topologies/source.h"

const struct rm_option rm_source_option_table[] = {
    { RM_OPTION("topo", TEXT, struct rm_source_options, topo), .value = "T",
      .help = "A topology file, - for standard input, a built-in machine such as azure-ndv5, "
              "or a description such as gpus=8xH100,nics=8x400,network=ib. "
              "Without it: the machine that --model or --run records, else this host." },
    { RM_OPTION("model", TEXT, struct rm_source_options, model), .value = "FILE",
      .help = "A fitted.json. Without it: the run's, else the published ConnectX-7 curve." },
    { RM_OPTION("run", WORDS, struct rm_source_options, runs), .value = "RUN",
      .help = "A campaign's folder, for its topology, model, fabric and good hosts. Repeat it to "
              "add retests." },
    { RM_OPTION("cpu-only", FLAG, struct rm_source_options, cpu_only),
      .help = "The job uses no GPU: spread its ranks over all cores and rails." },
    { 0 },
};

static bool load_run(struct rm_plan_sources *sources, struct rm_error *err)
{
    if (!rm_runs_load(&sources->runs, &sources->options.runs, rm_run_load, err))
        return false;
    sources->run = rm_runs_main(&sources->runs);
    sources->diagnosis = rm_diagnose_runs(&sources->runs, NULL);
    rm_names_add_each(&sources->good_hosts, sources->diagnosis->good.names,
                      sources->diagnosis->good.count);
    return true;
}

static bool load_model(struct rm_plan_sources *sources, struct rm_error *err)
{
    const struct rm_source_options *options = &sources->options;

    sources->model_source = options->model ? options->model
                            : sources->run ? sources->run->folder
                                           : NULL;
    if (options->model) {
        sources->model = rm_model_load(options->model, err);
    } else if (sources->run) {
        /* Fit again, because the run's fitted.json may be out of date or missing. */
        sources->model = rm_model_fit_run(sources->run, err);
    } else {
        sources->model = rm_model_published();
    }
    return sources->model != NULL;
}

static bool load_host(struct rm_plan_sources *sources, struct rm_error *err)
{
    const json_t *snapshot = sources->model->topology;
    const char *origin_path = sources->model_source;

    if (!snapshot && sources->run) {
        snapshot = rm_run_usual_topology(sources->run);
        origin_path = sources->run->folder;
    }
    if (snapshot && !sources->options.topo) {
        sources->host = rm_host_from_json(snapshot, err);
        if (!sources->host)
            rm_error_prefix(err, "%s: its topology", origin_path);
        return sources->host != NULL;
    }
    if (origin_path && !sources->options.topo)
        rm_warn(&sources->warnings, RM_ID_TOPOLOGY_LIVE,
                "%s records no machine, so the plan is for this host.", origin_path);
    sources->host = rm_host_load(sources->options.topo, err);
    return sources->host != NULL;
}

bool rm_plan_sources_load(struct rm_plan_sources *sources, const struct rm_source_options *options,
                          struct rm_error *err)
{
    sources->options = *options;
    return (!options->runs.count || load_run(sources, err)) && load_model(sources, err) &&
           load_host(sources, err);
}

void rm_plan_sources_clear(struct rm_plan_sources *sources)
{
    rm_host_destroy(sources->host);
    rm_model_destroy(sources->model);
    rm_runs_clear(&sources->runs);
    rm_diagnosis_destroy(sources->diagnosis);
    rm_names_clear(&sources->good_hosts);
    rm_findings_clear(&sources->warnings);
    *sources = (struct rm_plan_sources){ 0 };
}

/* Keeps the healthy hosts among those that the user named, or else among all of the run's. */
static bool keep_good_hosts(struct rm_job *job, const struct rm_plan_sources *sources,
                            struct rm_findings *warnings, struct rm_error *err)
{
    const struct rm_diagnosis *diagnosis = sources->diagnosis;
    struct rm_names tested = { 0 }, kept = { 0 }, dropped = { 0 };

    rm_names_add_each(&tested, diagnosis->hosts, diagnosis->host_count);

    const struct rm_names *offered = job->hosts.count ? &job->hosts : &tested;
    int *matches = rm_hosts_match(offered, &tested);

    for (size_t i = 0; i < offered->count; i++)
        if (matches[i] < 0 || rm_names_find(&sources->good_hosts, diagnosis->hosts[matches[i]]) < 0)
            rm_names_add(&dropped, offered->items[i]);
        else if (job->hosts.count)
            rm_names_add(&kept, offered->items[i]);
    for (size_t i = 0; i < sources->good_hosts.count && !job->hosts.count; i++)
        rm_names_add(&kept, sources->good_hosts.items[i]);
    free(matches);
    rm_names_clear(&tested);
    if (dropped.count) {
        char *list = rm_hostlist_fold((const char *const *)dropped.items, dropped.count);

        rm_warn(warnings, RM_ID_HOSTS_LEFT_OUT,
                "The plan leaves out %zu host%s that the run did not find good: %s.", dropped.count,
                rm_plural(dropped.count), list);
        free(list);
    }
    rm_names_clear(&dropped);
    rm_names_clear(&job->hosts);
    job->hosts = kept;
    if (kept.count == 0 || (size_t)job->nodes > kept.count)
        return rm_reject(
            err,
            "the job needs %d node%s, and the run in %s found %zu of its hosts good; lower "
            "--nodes, or give the run to --model to plan for other hosts",
            RM_MAX(job->nodes, 1), rm_plural((size_t)RM_MAX(job->nodes, 1)), sources->run->folder,
            kept.count);
    return true;
}

static bool apply_run(struct rm_job *job, const struct rm_plan_sources *sources,
                      struct rm_findings *warnings, struct rm_error *err)
{
    const json_t *fabric = rm_runs_other(&sources->runs, "fabric");

    if (sources->good_hosts.count == 0) {
        rm_warn(warnings, RM_ID_NO_GOOD_HOSTS,
                "The run shows no host to be good, so the plan does not choose hosts by it.");
        return true;
    }
    if (fabric && !job->fabric && !(job->fabric = rm_fabric_from_json(fabric, err))) {
        rm_error_prefix(err, "%s: its fabric", sources->run->folder);
        return false;
    }
    return keep_good_hosts(job, sources, warnings, err);
}

bool rm_plan_request_resolve(struct rm_plan_request *request, const struct rm_plan_sources *sources,
                             const struct rm_host *host, const struct rm_job_options *job,
                             struct rm_error *err)
{
    struct rm_findings warnings = { 0 };

    if (!host)
        rm_findings_add_all(&warnings, &sources->warnings);
    if (rm_job_options_resolve(job, &request->job, err) &&
        (!sources->run || apply_run(&request->job, sources, &warnings, err)))
        request->plan =
            rm_plan_make(&(struct rm_plan_input){ host ? host : sources->host, sources->model,
                                                  sources->model_source, &request->job,
                                                  sources->options.cpu_only },
                         err);
    if (request->plan && sources->diagnosis)
        rm_warn_planner(&request->plan->warnings, sources->diagnosis);
    if (request->plan)
        rm_findings_add_all(&request->plan->warnings, &warnings);
    rm_findings_clear(&warnings);
    return request->plan != NULL;
}

void rm_plan_request_clear(struct rm_plan_request *request)
{
    rm_plan_destroy(request->plan);
    rm_job_clear(&request->job);
    *request = (struct rm_plan_request){ 0 };
}
