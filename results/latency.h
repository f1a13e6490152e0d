/* A latency's mean and percentiles. Percentiles cannot be averaged, so one sample gives them all.
 */
#pragma once

#include "results/bins.h"

/* The sample whose mean is the median, the slower of two; NULL for none. Sorts the list. */
const struct rm_sample *rm_typical_latency(struct rm_sample_list *like);

/* "p50 2.20 us, p99 3.00 us", with those that are known; NULL if none is. The caller frees it. */
char *rm_percentiles_text(const struct rm_sample *sample);
