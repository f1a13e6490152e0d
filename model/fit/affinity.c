#include "model/fit/affinity.h"

#include <math.h>
#include <stdlib.h>

#include "base/alloc.h"
#include "base/text.h"

#define ASSUMED_NOISE 0.03
#define CUT_STEP 0.005
#define BOTH_ENDS " at both ends"

/* The least gap between near and far cells: in log rate, and in standard errors. */
#define LEAST_CONTRAST 0.06
#define LEAST_CONTRAST_ERRORS 5

/* Sizes below 1/LARGE_FRACTION of the largest are ignored, because the CPU limits their rate. */
enum { LARGE_FRACTION = 16 };

/* These bound the work and the memory that a run of any size takes. */
enum { MOST_LAYERS = 8192, MOST_COMPARISONS = 1000 };

/* Two hosts conflict if each is this much faster, in log rate, from a memory than from the other's.
 */
#define CONFLICT 0.1

/* A layer this far from the others in a cell, in log rate, is left out of it. */
#define OUTLYING 0.15

/* A layer whose best is this far below that of another of its host and NIC is left out. */
#define CAPPED 0.12

/* The cells of one host's NIC that differ in nothing but the memory. */
struct layer {
    const char *host;
    bool of_numa;                                            /* the probe */
    double loss[RM_AFFINITY_MOST], weight[RM_AFFINITY_MOST]; /* by row; the weight is 0 if unseen */
    int column, memories;
    int64_t size_bytes;
    double best;
};

/* A far thread slows a transfer from near memory too, so such a sample says nothing of memory. */
static bool measures_memory(const struct rm_sample *sample, const char *kind)
{
    if (!sample->nic || !(sample->bytes_per_s > 0) || rm_memory_index(sample->memory, kind) < 0)
        return false;
    if (rm_text_equal(sample->probe, RM_PROBE_NUMA))
        return !rm_text_equal(sample->variant, RM_VARIANT_FAR_THREAD) &&
               !rm_text_equal(sample->variant, RM_VARIANT_FAR_BOTH);
    return rm_text_equal(sample->probe, RM_PROBE_BANDWIDTH) && !sample->variant;
}

static int row_of(struct rm_affinity *affinity, int device)
{
    for (size_t row = 0; row < affinity->row_count; row++) {
        if (affinity->rows[row] == device)
            return (int)row;
    }
    if (affinity->row_count == RM_AFFINITY_MOST)
        return -1;
    affinity->rows[affinity->row_count] = device;
    return (int)affinity->row_count++;
}

static double noise_of(const struct rm_bins *cells)
{
    struct rm_values steps = { 0 };

    for (size_t i = 0; i < cells->count; i++) {
        const struct rm_values *logs = &cells->items[i].values;

        for (size_t j = 1; j < logs->count; j++)
            rm_values_add(&steps, fabs(logs->items[j] - logs->items[j - 1]));
    }

    double noise = steps.count < 4 ? ASSUMED_NOISE : 1.05 * rm_median(steps.items, steps.count);

    rm_values_clear(&steps);
    return noise;
}

/*
 * A topology that is wrong on every host also puts the peer's memory far from its NIC, which slows
 * every transfer equally. So far memory is measured against both of the peer's nodes, and the
 * better result is kept.
 */
static void keep_better_peer(struct rm_bins *cells)
{
    for (size_t i = 0; i < cells->count; i++) {
        int twin = rm_names_findf(&cells->keys, "%s" BOTH_ENDS, cells->keys.items[i]);

        if (twin >= 0) {
            struct rm_bin *one = &cells->items[i], *other = &cells->items[twin];

            rm_values_clear(rm_bin_median(one) < rm_bin_median(other) ? &one->values
                                                                      : &other->values);
        }
    }
}

/* Drops layers of small messages, and layers that lack a memory, which may be the near one. */
static void drop_weak_layers(struct layer *layers, size_t count)
{
    int most[RM_AFFINITY_MOST] = { 0 };
    int64_t largest[RM_AFFINITY_MOST] = { 0 };

    for (struct layer *layer = layers; layer && layer < layers + count; layer++)
        most[layer->column] = RM_MAX(most[layer->column], layer->memories);
    for (struct layer *layer = layers; layer && layer < layers + count; layer++) {
        if (layer->memories == most[layer->column])
            largest[layer->column] = RM_MAX(largest[layer->column], layer->size_bytes);
    }
    for (struct layer *layer = layers; layer && layer < layers + count; layer++) {
        if (layer->memories < RM_MAX(most[layer->column], 2) ||
            layer->size_bytes < largest[layer->column] / LARGE_FRACTION)
            layer->memories = 0;
    }
}

/* Other traffic caps a layer, which then hides its near memories. The host's other layers show it.
 */
static void drop_capped_layers(struct layer *layers, size_t count)
{
    struct layer *layer, *end = layers ? layers + count : NULL;

    for (layer = layers; layer < end; layer++)
        for (const struct layer *other = layers; layer->memories && other < end; other++)
            if (other->memories && other->column == layer->column && !layer->of_numa &&
                !other->of_numa && other->best - layer->best > CAPPED &&
                rm_text_equal(other->host, layer->host))
                layer->memories = 0;
}

static void fill_layers(struct rm_affinity *affinity, const struct rm_bins *cells,
                        const struct rm_values *layer_of, struct layer *layers, const char *kind)
{
    for (size_t i = 0; i < layer_of->count; i++) {
        const struct rm_bin *cell = &cells->items[i];
        struct layer *layer = &layers[(size_t)layer_of->items[i]];
        int row =
            layer->memories ? row_of(affinity, rm_memory_index(cell->first->memory, kind)) : -1;

        if (row >= 0 && cell->values.count) {
            layer->loss[row] = layer->best - rm_bin_median(cell);
            layer->weight[row] = (double)cell->values.count;
        }
    }
}

/* Whether two memories have changed places between the layers, which one dip cannot feign. */
static bool conflict(const struct layer *one, const struct layer *other, size_t rows)
{
    for (size_t a = 0; a < rows; a++)
        for (size_t b = 0; b < rows; b++)
            if (one->weight[a] * one->weight[b] * other->weight[a] * other->weight[b] > 0 &&
                fmin(one->loss[a], other->loss[b]) - fmax(one->loss[b], other->loss[a]) > CONFLICT)
                return true;
    return false;
}

/*
 * Hosts that declare one topology may be wired differently. Where several hosts were measured, a
 * column counts only if it comes from two or more, and under a third of their comparisons conflict.
 */
static void drop_disputed(struct rm_affinity *affinity, struct layer *layers, size_t count)
{
    size_t compared[RM_AFFINITY_MOST] = { 0 }, conflicts[RM_AFFINITY_MOST] = { 0 };
    bool several = false, disputed[RM_AFFINITY_MOST] = { 0 };
    struct layer *one, *end = layers ? layers + count : NULL;

    for (one = layers; one < end; one++) {
        for (const struct layer *other = one + 1; one->memories && other < end; other++) {
            if (!other->memories || rm_text_equal(one->host, other->host))
                continue;
            several = true;
            if (one->column == other->column && compared[one->column] < MOST_COMPARISONS) {
                compared[one->column]++;
                conflicts[one->column] += conflict(one, other, affinity->row_count);
            }
        }
    }
    for (one = layers; several && one < end; one++) {
        if (one->memories && 3 * conflicts[one->column] >= compared[one->column]) {
            affinity->disputed += !disputed[one->column];
            disputed[one->column] = true;
            one->memories = 0;
        }
    }
}

/*
 * The weighted mean of a cell's layers. The bandwidth probe has few repeats, so its layers count
 * only near their lower median: a dip would make a near memory look far.
 */
static double average_cell(const struct layer *layers, size_t count, size_t row, int column,
                           double *weight)
{
    const struct layer *layer, *end = layers ? layers + count : NULL;
    struct rm_values losses = { 0 };
    double sum = 0;

    for (layer = layers; layer < end; layer++)
        if (layer->memories && layer->column == column && layer->weight[row] > 0 && !layer->of_numa)
            rm_values_add(&losses, layer->loss[row]);
    rm_values_sort(&losses);
    *weight = 0;
    for (layer = layers; layer < end; layer++) {
        if (layer->memories && layer->column == column && layer->weight[row] > 0 &&
            (layer->of_numa ||
             fabs(layer->loss[row] - losses.items[(losses.count - 1) / 2]) <= OUTLYING)) {
            sum += layer->weight[row] * layer->loss[row];
            *weight += layer->weight[row];
        }
    }
    rm_values_clear(&losses);
    return *weight > 0 ? sum / *weight : NAN;
}

static void average_layers(struct rm_affinity *affinity, const struct rm_bins *cells,
                           const struct layer *layers, size_t count)
{
    struct rm_values repeats = { 0 };

    for (size_t row = 0; row < affinity->row_count; row++) {
        for (size_t column = 0; column < affinity->column_count; column++) {
            double weight;

            affinity->loss[row][column] = average_cell(layers, count, row, (int)column, &weight);
            rm_values_add(&repeats, weight > 0 ? weight : NAN);
        }
    }
    affinity->error = 1.2 * noise_of(cells) / sqrt(rm_values_take_median(&repeats));
}

struct rm_affinity *rm_affinity_measure(const struct rm_sample_list *samples, const char *kind,
                                        struct rm_names *nics)
{
    struct rm_affinity *affinity = rm_alloc(1, sizeof(*affinity));
    struct rm_bins cells = { 0 }, layer_bins = { 0 };
    struct rm_values layer_of = { 0 };

    for (size_t i = 0; i < samples->count && layer_bins.count < MOST_LAYERS; i++) {
        const struct rm_sample *s = samples->items[i];

        if (!measures_memory(s, kind) || rm_names_add(nics, s->nic) >= RM_AFFINITY_MOST)
            continue;

        size_t layer =
            rm_bins_add(&layer_bins, s, NAN, "%s\n%s\n%s\n%s\n%lld", rm_or_empty(s->host), s->nic,
                        s->probe, rm_or_empty(s->op), (long long)s->size_bytes);
        size_t cell = rm_bins_add(&cells, s, log(s->bytes_per_s), "%zu %s%s", layer, s->memory,
                                  rm_text_equal(s->variant, RM_VARIANT_FAR_ENDS) ? BOTH_ENDS : "");

        if (cell == layer_of.count)
            rm_values_add(&layer_of, (double)layer);
    }

    keep_better_peer(&cells);

    struct layer *layers = rm_alloc(layer_bins.count, sizeof(*layers));

    for (size_t i = 0; i < layer_of.count; i++) {
        struct layer *layer = &layers[(size_t)layer_of.items[i]];
        double rate = rm_bin_median(&cells.items[i]);

        if (isnan(rate))
            continue;
        layer->host = cells.items[i].first->host;
        layer->of_numa = rm_text_equal(cells.items[i].first->probe, RM_PROBE_NUMA);
        layer->column = rm_names_find(nics, cells.items[i].first->nic);
        layer->size_bytes = cells.items[i].first->size_bytes;
        layer->best = layer->memories++ ? fmax(layer->best, rate) : rate;
    }
    drop_weak_layers(layers, layer_bins.count);
    drop_capped_layers(layers, layer_bins.count);
    fill_layers(affinity, &cells, &layer_of, layers, kind);
    drop_disputed(affinity, layers, layer_bins.count);
    affinity->column_count = RM_MIN(nics->count, RM_AFFINITY_MOST);
    average_layers(affinity, &cells, layers, layer_bins.count);
    free(layers);
    rm_values_clear(&layer_of);
    rm_bins_clear(&layer_bins);
    rm_bins_clear(&cells);
    return affinity;
}

/* A NIC with no clearly far cell is equally fast from every memory, so it joins no block. */
static bool has_far_cell(const struct rm_affinity *affinity, size_t column, double cut)
{
    for (size_t row = 0; row < affinity->row_count; row++) {
        if (affinity->loss[row][column] > fmax(cut, LEAST_CONTRAST))
            return true;
    }
    return false;
}

/* Puts each column and its near rows, whose loss is at most `cut`, into one block. */
static void draw_blocks(struct rm_split *split, const struct rm_affinity *affinity, double cut)
{
    for (size_t i = 0; i < RM_AFFINITY_MOST; i++)
        split->row_block[i] = split->column_block[i] = -1;
    for (size_t column = 0; column < affinity->column_count; column++) {
        int block = -1;

        if (!has_far_cell(affinity, column, cut))
            continue;
        for (size_t row = 0; row < affinity->row_count && block < 0; row++)
            block = affinity->loss[row][column] <= cut ? split->row_block[row] : -1;
        for (size_t row = 0; row < affinity->row_count; row++) {
            if (affinity->loss[row][column] <= cut) {
                block = block < 0 ? split->block_count++ : block;
                split->row_block[row] = split->column_block[column] = block;
            }
        }
    }
}

/*
 * Accepts the blocks only if every cell agrees with them, which is unlikely by chance, and if four
 * fifths of the far cells are clearly slower than the near ones.
 */
static struct rm_split split_at(const struct rm_affinity *affinity, double cut)
{
    struct rm_split split = { 0 };
    struct rm_values sides[2] = { 0 };
    bool clean = true;

    draw_blocks(&split, affinity, cut);
    for (size_t row = 0; row < affinity->row_count; row++) {
        for (size_t column = 0; column < affinity->column_count; column++) {
            double loss = affinity->loss[row][column];
            bool far = split.row_block[row] != split.column_block[column];

            if (split.row_block[row] >= 0 && split.column_block[column] >= 0 && !isnan(loss)) {
                clean &= far == (loss > cut);
                rm_values_add(&sides[far], loss);
            }
        }
    }

    double near = rm_values_take_median(&sides[false]);
    double contrast = rm_quantile(sides[true].items, sides[true].count, 0.2) - near;

    split.far_ratio = exp(near - rm_values_take_median(&sides[true]));
    if (!clean || split.block_count < 2 ||
        !(contrast >= fmax(LEAST_CONTRAST, LEAST_CONTRAST_ERRORS * affinity->error)))
        split.block_count = 0;
    return split;
}

static int placed_devices(const struct rm_split *split)
{
    int count = 0;

    for (size_t i = 0; i < RM_AFFINITY_MOST && split->block_count; i++)
        count += (split->row_block[i] >= 0) + (split->column_block[i] >= 0);
    return count;
}

static bool is_better(const struct rm_split *split, const struct rm_split *other, bool finest)
{
    if (placed_devices(split) != placed_devices(other))
        return placed_devices(split) > placed_devices(other);
    return finest ? split->block_count > other->block_count
                  : split->block_count < other->block_count;
}

struct rm_split rm_affinity_split(const struct rm_affinity *affinity, bool finest)
{
    struct rm_split best = { 0 };
    double worst = 0, first_cut = fmax(LEAST_CONTRAST / 2, 3 * affinity->error);

    for (size_t row = 0; row < affinity->row_count; row++) {
        for (size_t column = 0; column < affinity->column_count; column++)
            worst = fmax(worst, affinity->loss[row][column]);
    }
    /* Tries cuts from just above the noise up to a twentyfold slowdown. */
    for (int step = 0; step < 600 && first_cut + step * CUT_STEP < worst; step++) {
        struct rm_split split = split_at(affinity, first_cut + step * CUT_STEP);

        if (split.block_count && is_better(&split, &best, finest))
            best = split;
    }
    return best;
}
