/* Other traffic only slows a transfer, so it shows in repeats that fall far below the others. */
#pragma once

#include "results/bins.h"

/* The share of slow repeats that a figure bears, if it rests on a few of them or on many. */
#define RM_MOST_SLOW_OF_FEW 0.04
#define RM_MOST_SLOW_OF_MANY 0.15

/* The rate below which a repeat is slow. */
double rm_repeats_floor(const struct rm_values *rates);

/* The median of the repeats that are not slow; NaN if there are none. */
double rm_repeats_median(const struct rm_values *rates);

/* The share of slow repeats in the bins that have two or more; NaN if there is no such bin. */
double rm_repeats_slow_share(const struct rm_bins *bins);

/*
 * Whether too many repeats of this probe's large transfers are slow for its figures to be the
 * host's. Only `bandwidth`, `numa`, `rails` and `shard` are judged.
 */
bool rm_probe_is_disturbed(const struct rm_run *run, const char *probe);

/* Adds the probe's samples to `list`, without the slow repeats. Adds none if it is disturbed. */
void rm_probe_add_steady(struct rm_sample_list *list, const struct rm_run *run, const char *probe);
