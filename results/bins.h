/* Values gathered under keys, which is how the fits and the comparison sort a run's samples. */
#pragma once

#include "base/stats.h"
#include "results/run.h"

struct rm_bin {
    const struct rm_sample *first; /* stands for all that share the key */
    struct rm_values values;
};

/* Starts zeroed. The bins are in order of arrival, and `keys` has each one's key. */
struct rm_bins {
    struct rm_bin *items;
    size_t count;
    struct rm_names keys;
};

/* Adds `value` to the bin with that key, and returns the bin's index. */
RM_PRINTF(4)
size_t rm_bins_add(struct rm_bins *bins, const struct rm_sample *sample, double value,
                   const char *key_format, ...);

/* NULL if no bin has that key. */
const struct rm_bin *rm_bins_find(const struct rm_bins *bins, const char *key);

double rm_bin_median(const struct rm_bin *bin);
void rm_bins_clear(struct rm_bins *bins);

/* For keys: the text, or "" for NULL. */
const char *rm_or_empty(const char *text);

/* Borrowed samples, from any number of runs. Starts zeroed; the owner frees `items`. */
struct rm_sample_list {
    const struct rm_sample **items;
    size_t count;
};

void rm_sample_list_add(struct rm_sample_list *list, const struct rm_sample *sample);

/* The device's number if `memory` is `kind` and a number, such as "gpu3"; else -1. */
int rm_memory_index(const char *memory, const char *kind);

/* "gpu" or "host"; NULL for NULL. */
const char *rm_memory_kind(const char *memory);
