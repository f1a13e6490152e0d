#include "results/bins.h"

#include <limits.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/text.h"
#include "base/units.h"

size_t rm_bins_add(struct rm_bins *bins, const struct rm_sample *sample, double value,
                   const char *key_format, ...)
{
    va_list arguments;

    va_start(arguments, key_format);
    char *key = rm_vformat(key_format, arguments);
    va_end(arguments);

    size_t index = (size_t)rm_names_add(&bins->keys, key);

    if (index == bins->count)
        RM_APPEND(bins->items, bins->count)->first = sample;
    rm_values_add(&bins->items[index].values, value);
    free(key);
    return index;
}

const struct rm_bin *rm_bins_find(const struct rm_bins *bins, const char *key)
{
    int index = rm_names_find(&bins->keys, key);

    return index < 0 ? NULL : &bins->items[index];
}

/* The row's length keeps the key unambiguous. */
#define CELL_KEY(row, column) "%zu %s%s", strlen(row), row, column

void rm_bins_add_cell(struct rm_bins *bins, const struct rm_sample *sample, double value,
                      const char *row, const char *column)
{
    if (!isfinite(value) || !row || !column)
        return;
    rm_bins_add(bins, sample, value, CELL_KEY(row, column));
    rm_names_add(&bins->rows, row);
    rm_names_add(&bins->columns, column);
}

void rm_bins_add_at(struct rm_bins *bins, double value, int64_t row, const char *column)
{
    char digits[24];

    snprintf(digits, sizeof(digits), "%lld", (long long)row);
    if (row > 0)
        rm_bins_add_cell(bins, NULL, value, digits, column);
}

const struct rm_bin *rm_bins_cell(const struct rm_bins *bins, const char *row, const char *column)
{
    static const struct rm_bin empty;
    char *key = rm_format(CELL_KEY(row, column));
    const struct rm_bin *bin = rm_bins_find(bins, key);

    free(key);
    return bin ? bin : &empty;
}

void rm_bins_sort(struct rm_names *axis)
{
    struct rm_names sorted = { 0 };

    rm_sort(axis->items, axis->count, sizeof(*axis->items), rm_text_by_name);
    for (size_t i = 0; i < axis->count; i++)
        rm_names_add(&sorted, axis->items[i]);
    rm_names_clear(axis);
    *axis = sorted;
}

struct rm_interval rm_bins_range(const struct rm_bins *bins)
{
    struct rm_interval range = { NAN, NAN, NAN };

    for (size_t i = 0; i < bins->count; i++) {
        double median = rm_bin_median(&bins->items[i]);

        range.low = fmin(range.low, median);
        range.high = fmax(range.high, median);
    }
    return range;
}

double rm_bin_median(const struct rm_bin *bin)
{
    return rm_median(bin->values.items, bin->values.count);
}

void rm_bins_clear(struct rm_bins *bins)
{
    for (size_t i = 0; i < bins->count; i++)
        rm_values_clear(&bins->items[i].values);
    free(bins->items);
    rm_names_clear(&bins->keys);
    rm_names_clear(&bins->rows);
    rm_names_clear(&bins->columns);
    *bins = (struct rm_bins){ 0 };
}

void rm_sample_list_add(struct rm_sample_list *list, const struct rm_sample *sample)
{
    *RM_APPEND(list->items, list->count) = sample;
}

int rm_memory_index(const char *memory, const char *kind)
{
    int64_t index;

    if (!memory || !rm_text_starts(memory, kind) || !rm_parse_int(memory + strlen(kind), &index))
        return -1;
    return index >= 0 && index <= INT_MAX ? (int)index : -1;
}

const char *rm_memory_kind(const char *memory)
{
    if (!memory)
        return NULL;
    return rm_text_starts(memory, "gpu") ? "gpu" : "host";
}
