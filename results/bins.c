#include "results/bins.h"

#include <limits.h>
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
    char *key;

    va_start(arguments, key_format);
    key = rm_vformat(key_format, arguments);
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
    *bins = (struct rm_bins){ 0 };
}

const char *rm_or_empty(const char *text)
{
    return text ? text : "";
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
