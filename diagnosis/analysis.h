/* Everything that a run's report shows, worked out once. */
#pragma once

#include "diagnosis/cluster.h"
#include "model/model.h"
#include "planner/job.h"
#include "planner/plan.h"

struct rm_analysis {
    const struct rm_run *run; /* the main one */
    struct rm_diagnosis *diagnosis;
    const struct rm_model *model; /* NULL if none could be fitted, with the reason in `unfitted` */
    struct rm_error unfitted;
    const struct rm_plan *plan; /* NULL without a model or a topology */
    char *contradiction;        /* how the plan's host contradicts the model's groups, or NULL */

    /* The analysis makes and owns these if the caller gave no plan. */
    struct rm_model *fitted;
    struct rm_host *host;
    struct rm_job job;
    struct rm_plan *default_plan;
};

/*
 * Diagnoses the runs with the default criteria. Without a plan, it also fits a model and plans the
 * default job on the good hosts. Borrows each run, and the plan. Never NULL; the caller destroys
 * it.
 */
struct rm_analysis *rm_analyze(const struct rm_runs *runs, const struct rm_plan *plan);

/* Adds what a job that is planned from this diagnosis must be warned of. */
void rm_warn_planner(struct rm_findings *warnings, const struct rm_diagnosis *diagnosis);

/* Accepts NULL. */
void rm_analysis_destroy(struct rm_analysis *analysis);
