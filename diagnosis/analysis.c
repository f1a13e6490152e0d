#include "diagnosis/analysis.h"

#include <stdlib.h>

#include "base/alloc.h"
#include "topologies/snapshot.h"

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

struct rm_analysis *rm_analyze(const struct rm_run *run, const struct rm_plan *plan)
{
    struct rm_analysis *analysis = rm_alloc(1, sizeof(*analysis));

    analysis->run = run;
    analysis->diagnosis = rm_diagnose(run, NULL);
    if (!plan)
        fit_and_plan(analysis);
    analysis->model = plan ? plan->model : analysis->fitted;
    analysis->plan = plan ? plan : analysis->default_plan;
    if (analysis->plan && analysis->model->groups.count > 0)
        analysis->contradiction =
            rm_groups_contradiction(&analysis->model->groups, analysis->plan->host);
    return analysis;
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
