/* The parts of rm_model_fit. Each adds to the model what its probe's samples say. */
#pragma once

#include "model/model.h"
#include "results/bins.h"

#define RM_GROUPS_DIFFER "The hosts' samples give different groups."

/* Fills zeroed groups, or declines. All the samples must name their NICs as one host does. */
void rm_groups_weigh(struct rm_groups *groups, const struct rm_sample_list *samples);
void rm_groups_decline(struct rm_groups *groups, const char *reason);

/* A reading past the knee with other threads than the sweep's. */
struct rm_knee_check {
    struct rm_reading reading;
    int port;
    int more_threads; /* than the sweep had at this count; negative for fewer */
};

/* For a fit that has a knee. `levels` are its ports', from rm_level_readings. */
enum rm_knee_owner rm_knee_owner(const struct rm_fit *fit, const struct rm_knee_check *checks,
                                 size_t count, const double *levels);

bool rm_fit_curves(struct rm_model *model, const struct rm_run *const *runs, size_t run_count,
                   struct rm_error *err);
void rm_fit_paths(struct rm_model *model, const struct rm_sample_list *samples);
void rm_fit_penalties(struct rm_model *model, const struct rm_run *const *runs, size_t count);
void rm_fit_shards(struct rm_model *model, const struct rm_sample_list *samples);
