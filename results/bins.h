/* Samples' values grouped by a key, or by a row and a column. */
#pragma once

#include "base/stats.h"
#include "results/run.h"

struct rm_bin {
    const struct rm_sample *first; /* the first sample with this key */
    struct rm_values values;
};

/* Starts zeroed. The bins are in order of arrival, and `keys` has each one's key. */
struct rm_bins {
    struct rm_bin *items;
    size_t count;
    struct rm_names keys;
    struct rm_names rows, columns; /* of the bins that were added as cells */
};

/* Adds `value` to the bin with that key, and returns the bin's index. */
RM_PRINTF(4)
size_t rm_bins_add(struct rm_bins *bins, const struct rm_sample *sample, double value,
                   const char *key_format, ...);

/* NULL if no bin has that key. */
const struct rm_bin *rm_bins_find(const struct rm_bins *bins, const char *key);

/* Both ignore NaN and NULL. The second takes a positive number, such as a size, for its row. */
void rm_bins_add_cell(struct rm_bins *bins, const struct rm_sample *sample, double value,
                      const char *row, const char *column);
void rm_bins_add_at(struct rm_bins *bins, double value, int64_t row, const char *column);

/* An empty bin, whose median is NaN, if nothing was added there. */
const struct rm_bin *rm_bins_cell(const struct rm_bins *bins, const char *row, const char *column);

/* Puts a set of rows or columns in natural order. */
void rm_bins_sort(struct rm_names *axis);

/* The smallest and the largest median, as `low` and `high`; NaN if there is no bin. */
struct rm_interval rm_bins_range(const struct rm_bins *bins);

double rm_bin_median(const struct rm_bin *bin);
void rm_bins_clear(struct rm_bins *bins);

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
