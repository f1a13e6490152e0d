/* A job's plan, which `plan`, `exec`, the reports and the UI all use. */
#pragma once

#include "planner/placement.h"

#define RM_PLAN_FORMAT "railmap-plan"
enum { RM_PLAN_VERSION = 1 };

struct rm_budget;
struct rm_job;
struct rm_layout;
struct rm_model;

/* All of it is borrowed, and must outlive the plan. */
struct rm_plan_input {
    const struct rm_host *host;
    const struct rm_model *model;
    const char *model_source; /* the model's file; NULL for the published one */
    const struct rm_job *job;
    bool cpu_only;
};

struct rm_plan {
    const struct rm_host *host;
    const struct rm_model *model;
    const struct rm_job *job;
    const char *model_source; /* the model's file; NULL for the published one */
    const char *origin;       /* the model's: "measured", "published", ... */
    const char *provenance;   /* a sentence on where the model's numbers come from */

    struct rm_placement *placement;
    struct rm_budget *budget; /* planner/budget.h */
    struct rm_layout *layout; /* planner/layout.h */

    struct rm_findings warnings; /* from the host, model, placement, layout and budget */
    struct rm_names strings;
};

struct rm_plan *rm_plan_make(const struct rm_plan_input *input, struct rm_error *err);

/* Accepts NULL. */
void rm_plan_destroy(struct rm_plan *plan);

/* What `plan --json` prints, and plan.json holds. */
json_t *rm_plan_to_json(const struct rm_plan *plan);
