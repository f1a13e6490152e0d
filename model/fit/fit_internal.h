/* The parts of rm_model_fit. Each adds to the model what its probe's samples say. */
#pragma once

#include "model/model.h"
#include "results/bins.h"

#define RM_GROUPS_DIFFER "The hosts' samples give different groups."

/* Fills zeroed groups, or declines. All the samples must name their NICs as one host does. */
void rm_groups_weigh(struct rm_groups *groups, const struct rm_sample_list *samples);
void rm_groups_decline(struct rm_groups *groups, const char *reason);

bool rm_fit_curves(struct rm_model *model, const struct rm_run *const *runs, size_t run_count,
                   struct rm_error *err);
void rm_fit_paths(struct rm_model *model, const struct rm_sample_list *samples);
void rm_fit_penalties(struct rm_model *model, const struct rm_run *const *runs, size_t count);
void rm_fit_shards(struct rm_model *model, const struct rm_sample_list *samples);
