/* The part of a plan.json that binds ranks, read without a topology or a model. */
#pragma once

#include "base/input.h"
#include "planner/placement.h"

#define RM_PLAN_LIMIT_BYTES (64 * RM_MIB)

/* Starts zeroed. */
struct rm_saved_plan {
    struct rm_rank *ranks; /* only the GPU, CPUs, memory node and variables are set */
    size_t rank_count;

    /* The machine that it was made for. */
    struct rm_numa *numas;
    const char **gpus; /* PCI addresses; NULL where the topology gave none */
    size_t numa_count, gpu_count;
    struct rm_names devices; /* the rails' verbs devices */
    struct rm_host *rails; /* a host with only those ports; NULL if the plan does not place them */

    struct rm_names strings;
};

/* Clear the plan whether or not this succeeds. */
bool rm_saved_plan_parse(struct rm_saved_plan *plan, const struct rm_input *input,
                         struct rm_error *err);

/* Replaces the rails' names, in the ranks' variables too, by those of a renamed copy of `rails`. */
void rm_saved_plan_rename(struct rm_saved_plan *plan, const struct rm_host *renamed);
void rm_saved_plan_clear(struct rm_saved_plan *plan);
