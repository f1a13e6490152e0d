/* What the files of the host pairs share. */
#pragma once

#include "base/alloc.h"
#include "probes/engine/host_pairs.h"

/* choice.c: fills `items`, `count` and `total`. Fails if there is no pair. */
bool rm_host_pairs_choose(struct rm_host_pairs *pairs, struct rm_error *err);

/* host_pairs.c */
void rm_host_pair_clear_steps(struct rm_host_pair *pair);
void rm_host_pair_clear(struct rm_host_pair *pair);

/* steps.c: for a step between the hosts of `pair`. */
bool rm_step_is_recorded(struct rm_host_pairs *pairs, const struct rm_step *step);
bool rm_step_can_work(const struct rm_host_pairs *pairs, const struct rm_host_pair *pair,
                      const struct rm_step *step);

/* `sent` is what each of the host's NICs counted during a counted step. */
bool rm_step_record(struct rm_host_pairs *pairs, struct rm_host_pair *pair,
                    const struct rm_step *step, const double *sent, struct rm_error *err);

static inline struct rm_host_pair *rm_site_of(const struct rm_host_pairs *pairs,
                                              const struct rm_host_pair *pair)
{
    return &pairs->items[(size_t)(pair - pairs->items) % RM_MAX(pairs->count, 1)];
}
