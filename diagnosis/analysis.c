#include "diagnosis/analysis.h"

#include <stdlib.h>

#include "base/alloc.h"
#include "base/text.h"
#include "diagnosis/join.h"
#include "topologies/snapshot.h"

enum { MOST_CLUSTER_FAULTS = 8 };

static void fit_and_plan(struct rm_analysis *analysis)
{
    json_t *snapshot = rm_run_usual_topology(analysis->run);
    size_t hosts = analysis->diagnosis->good.count;

    analysis->fitted = rm_model_fit_run(analysis->run, &analysis->unfitted);
    analysis->host = snapshot && analysis->fitted ? rm_host_from_json(snapshot, NULL) : NULL;
    analysis->job.nodes = hosts > 1 ? (int)RM_MIN(hosts, RM_JOB_MAX_NODES) : 0;
    if (analysis->host)
        analysis->default_plan =
            rm_plan_make(&(struct rm_plan_input){ analysis->host, analysis->fitted, RM_MODEL_FILE,
                                                  &analysis->job },
                         NULL);
}

struct rm_analysis *rm_analyze(const struct rm_runs *runs, const struct rm_plan *plan)
{
    struct rm_analysis *analysis = rm_alloc(1, sizeof(*analysis));

    analysis->run = rm_runs_main(runs);
    analysis->diagnosis = rm_diagnose_runs(runs, NULL);
    if (!plan)
        fit_and_plan(analysis);
    analysis->model = plan ? plan->model : analysis->fitted;
    analysis->plan = plan ? plan : analysis->default_plan;
    if (analysis->plan && analysis->model->groups.count > 0 && !analysis->model->groups.unsteady)
        analysis->contradiction =
            rm_groups_contradiction(&analysis->model->groups, analysis->plan->host);
    return analysis;
}

void rm_warn_planner(struct rm_findings *warnings, const struct rm_diagnosis *diagnosis)
{
    size_t faults = 0;

    if (diagnosis->verdict != RM_CLUSTER_PASS)
        rm_warn_with(warnings, RM_ID_RUN_NOT_PASSED,
                     "`railmap diagnose` on the run has the details.",
                     "The run's verdict is %s. %s", rm_cluster_verdict_names[diagnosis->verdict],
                     diagnosis->headline);
    for (size_t i = 0; i < diagnosis->findings.count; i++) {
        const struct rm_finding *finding = &diagnosis->findings.items[i];

        if (rm_is_cluster_fault(finding) && faults++ < MOST_CLUSTER_FAULTS)
            rm_warn_with(warnings, RM_ID_CLUSTER_FAULT, finding->remedy,
                         "%s This fault (%s) blames no host, so choosing hosts may not avoid it.",
                         finding->message, finding->id);
    }
    if (faults > MOST_CLUSTER_FAULTS)
        rm_warn(warnings, RM_ID_CLUSTER_FAULT, "The run has %zu more fault%s of that sort.",
                faults - MOST_CLUSTER_FAULTS, rm_plural(faults - MOST_CLUSTER_FAULTS));
    for (size_t i = 0; i < diagnosis->warnings.count; i++) {
        const struct rm_finding *warning = &diagnosis->warnings.items[i];

        if (rm_finding_kinds[warning->kind].slows_jobs)
            rm_findings_add_once(warnings, warning);
    }
}

void rm_analysis_destroy(struct rm_analysis *analysis)
{
    if (!analysis)
        return;
    free(analysis->contradiction);
    rm_plan_destroy(analysis->default_plan);
    rm_job_clear(&analysis->job);
    rm_host_destroy(analysis->host);
    rm_model_destroy(analysis->fitted);
    rm_diagnosis_destroy(analysis->diagnosis);
    free(analysis);
}
