/* The user's own variables against a plan's: the user's are kept. */
#pragma once

#include "planner/placement.h"

/* Whether the plan's value for a variable gives way. `settings` is from rm_nccl_settings. */
bool rm_variable_is_kept(const struct rm_variables *settings, const char *name);

/* Warns of each setting that defeats the plan for one of these ranks. */
void rm_check_overrides(const struct rm_variables *settings, const struct rm_rank *ranks,
                        size_t count, struct rm_findings *warnings);
