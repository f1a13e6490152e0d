/* Makes a plan from --topo, --model, --run and the job's flags, for the commands and the UI. */
#pragma once

#include "base/options.h"
#include "planner/job.h"
#include "planner/plan.h"
#include "results/runs.h"

struct rm_diagnosis;
struct rm_job_options;

struct rm_source_options {
    const char *topo, *model;
    struct rm_words runs;
    bool cpu_only;
};

/* --topo, --model, --run and --cpu-only. The job's flags are in library/job_options.h. */
extern const struct rm_option rm_source_option_table[];

/* The inputs of a plan, loaded once. Starts zeroed. */
struct rm_plan_sources {
    struct rm_source_options options;
    struct rm_host *host;     /* --topo, else the model's or the run's, else this host */
    struct rm_model *model;   /* --model, else the run's, else the published one */
    const char *model_source; /* NULL for the published one */
    struct rm_runs runs;
    const struct rm_run *run;       /* the main one; NULL without --run */
    struct rm_diagnosis *diagnosis; /* of all the runs */
    struct rm_names good_hosts;     /* the hosts that the run's diagnosis found healthy */
    struct rm_findings warnings;
};

/* Clear the sources whether or not this succeeds. The options' text is borrowed. */
bool rm_plan_sources_load(struct rm_plan_sources *sources, const struct rm_source_options *options,
                          struct rm_error *err);
void rm_plan_sources_clear(struct rm_plan_sources *sources);

/* A plan, with the job that it refers to. Starts zeroed. */
struct rm_plan_request {
    struct rm_plan *plan;
    struct rm_job job;
};

/*
 * Plans a job on `host`, or on sources->host if that is NULL. The sources and the host must outlive
 * the request. Clear the request whether or not this succeeds.
 */
bool rm_plan_request_resolve(struct rm_plan_request *request, const struct rm_plan_sources *sources,
                             const struct rm_host *host, const struct rm_job_options *job,
                             struct rm_error *err);
void rm_plan_request_clear(struct rm_plan_request *request);
