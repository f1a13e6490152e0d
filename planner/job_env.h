/* The job's own settings: the variables that its plan stores and `exec` applies. */
#pragma once

#include "planner/job.h"
#include "planner/placement.h"

/* The source of such a setting in a rank's `env`. The planner's variables have "plan". */
#define RM_OWN_SETTING "job"

/* A pseudo-setting. Its source is --env-file, and its value lists the variables to store. */
#define RM_ENV_FILE_SETTINGS "(--env-file)"

/* A shell evaluates the output of `railmap env`, and names cannot be quoted. */
bool rm_is_variable_name(const char *name);

/* Whether a plan may carry the variable. If not, adds a warning that says why. */
bool rm_plan_may_carry(const char *name, struct rm_findings *warnings);

/* Adds the job's own settings to each rank's `env`, where they replace the planner's. */
void rm_add_job_env(struct rm_placement *placement, const struct rm_job *job);
