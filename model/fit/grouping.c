/*
 * Groups GPUs, NICs and NUMA nodes by their measured bandwidth alone.
 *
 * Devices form a group if each reaches the others clearly faster than it reaches the rest, with no
 * exception: affinity.c has the margins. A device that is slow from everywhere is left out. The
 * splits of GPU memory and of host memory are then joined at the NICs that they share.
 */
#include <math.h>
#include <stdlib.h>

#include "base/alloc.h"
#include "base/text.h"
#include "model/fit/affinity.h"
#include "model/fit/fit_internal.h"
#include "results/repeats.h"

/* Two rails contend if, sending together, each keeps less than this share of its rate alone. */
#define CONTENDING 0.85

enum { GPUS, NUMAS, KINDS };
enum { LEAST_STEADY_BYTES = 1 << 20 };

struct evidence {
    struct rm_sample_list samples;
    struct rm_names nics;
    struct rm_affinity *affinities[KINDS];
    struct rm_split splits[KINDS];
    int nic_set[RM_AFFINITY_MOST]; /* a column that represents the NIC's group, or -1 */
};

static void relabel(struct evidence *evidence, int from, int to)
{
    for (size_t i = 0; i < RM_AFFINITY_MOST; i++)
        evidence->nic_set[i] = evidence->nic_set[i] == from ? to : evidence->nic_set[i];
}

static int first_column(const struct rm_split *split, int block)
{
    for (int column = 0; column < RM_AFFINITY_MOST && block >= 0 && split->block_count; column++) {
        if (split->column_block[column] == block)
            return column;
    }
    return -1;
}

static void join_blocks(struct evidence *evidence, const struct rm_split *split)
{
    for (int column = 0; column < RM_AFFINITY_MOST; column++) {
        int first = first_column(split, split->column_block[column]);

        if (first < 0)
            continue;
        if (evidence->nic_set[column] < 0)
            evidence->nic_set[column] = column;
        relabel(evidence, evidence->nic_set[column], evidence->nic_set[first]);
    }
}

static bool is_rails(const struct rm_sample *sample, const char *variant)
{
    return rm_text_equal(sample->probe, RM_PROBE_RAILS) &&
           rm_text_equal(sample->variant, variant) && sample->nic && sample->bytes_per_s > 0;
}

/* For each pair of rails, the column of each NIC that it slowed. */
static void find_slowed(struct evidence *evidence, struct rm_bins *slowed)
{
    struct rm_bins alone = { 0 }, paired = { 0 };

    for (size_t i = 0; i < evidence->samples.count; i++) {
        const struct rm_sample *s = evidence->samples.items[i];

        if (is_rails(s, RM_VARIANT_ALONE))
            rm_bins_add(&alone, s, s->bytes_per_s, "%s\n%s", rm_or_empty(s->host), s->nic);
        else if (is_rails(s, RM_VARIANT_PAIR) && s->group)
            rm_bins_add(&paired, s, s->bytes_per_s, "%s\n%s\n%s", rm_or_empty(s->host), s->group,
                        s->nic);
    }
    for (size_t i = 0; i < paired.count; i++) {
        const struct rm_sample *s = paired.items[i].first;
        int base = rm_names_findf(&alone.keys, "%s\n%s", rm_or_empty(s->host), s->nic);

        if (base >= 0 &&
            rm_bin_median(&paired.items[i]) < CONTENDING * rm_bin_median(&alone.items[base]) &&
            rm_names_add(&evidence->nics, s->nic) < RM_AFFINITY_MOST)
            rm_bins_add(slowed, s, rm_names_find(&evidence->nics, s->nic), "%s\n%s",
                        rm_or_empty(s->host), s->group);
    }
    rm_bins_clear(&alone);
    rm_bins_clear(&paired);
}

/*
 * A NIC that is in no group joins the rails that it contends with, if they are all in one group.
 * Contention never merges groups, because the bottleneck may be the whole host.
 */
static void place_by_contention(struct evidence *evidence)
{
    enum { NONE = -1, SEVERAL = -2 };
    struct rm_bins slowed = { 0 };
    int rival_set[RM_AFFINITY_MOST];

    for (size_t i = 0; i < RM_AFFINITY_MOST; i++)
        rival_set[i] = NONE;
    find_slowed(evidence, &slowed);
    for (size_t i = 0; i < slowed.count; i++) {
        const struct rm_values *pair = &slowed.items[i].values;

        for (size_t side = 0; side < 2 && pair->count == 2; side++) {
            int *rival = &rival_set[(size_t)pair->items[side]];
            int set = evidence->nic_set[(size_t)pair->items[1 - side]];

            if (set >= 0)
                *rival = *rival == NONE || *rival == set ? set : SEVERAL;
        }
    }
    for (size_t i = 0; i < RM_AFFINITY_MOST; i++) {
        if (evidence->nic_set[i] < 0 && rival_set[i] >= 0)
            evidence->nic_set[i] = rival_set[i];
    }
    rm_bins_clear(&slowed);
}

static int by_number(const void *a, const void *b)
{
    return (*(const int *)a > *(const int *)b) - (*(const int *)a < *(const int *)b);
}

static int by_first_nic(const void *a, const void *b)
{
    return rm_text_by_name(((const struct rm_group *)a)->nics, ((const struct rm_group *)b)->nics);
}

static int by_gpu_and_nic(const void *a, const void *b)
{
    const struct rm_closest *p = a, *q = b;

    return p->gpu != q->gpu ? by_number(&p->gpu, &q->gpu) : rm_text_by_name(&p->nic, &q->nic);
}

static int *members(const struct evidence *evidence, int kind, int set, size_t *count)
{
    const struct rm_split *split = &evidence->splits[kind];
    int *devices = NULL;

    for (size_t row = 0; row < evidence->affinities[kind]->row_count; row++) {
        int column = first_column(split, split->row_block[row]);

        if (column >= 0 && evidence->nic_set[column] == set)
            *RM_APPEND(devices, *count) = evidence->affinities[kind]->rows[row];
    }
    rm_sort(devices, *count, sizeof(*devices), by_number);
    return devices;
}

static void list_groups(struct rm_groups *groups, const struct evidence *evidence)
{
    for (int set = 0; set < RM_AFFINITY_MOST; set++) {
        struct rm_group group = { 0 };

        for (size_t column = 0; column < RM_AFFINITY_MOST; column++) {
            if (evidence->nic_set[column] == set) {
                *RM_APPEND(group.nics, group.nic_count) =
                    rm_names_keep(&groups->strings, evidence->nics.items[column]);
            }
        }
        if (!group.nic_count)
            continue;
        rm_sort(group.nics, group.nic_count, sizeof(*group.nics), rm_text_by_name);
        group.gpus = members(evidence, GPUS, set, &group.gpu_count);
        group.numas = members(evidence, NUMAS, set, &group.numa_count);
        *RM_APPEND(groups->items, groups->count) = group;
    }
    rm_sort(groups->items, groups->count, sizeof(*groups->items), by_first_nic);
}

static void list_closest(struct rm_groups *groups, const struct evidence *evidence)
{
    const struct rm_affinity *affinity = evidence->affinities[GPUS];
    struct rm_split fine = rm_affinity_split(affinity, true);

    /* A NIC that was left out may be some GPU's closest. */
    if (affinity->disputed)
        return;
    for (size_t row = 0; row < affinity->row_count && (size_t)fine.block_count > groups->count;
         row++) {
        for (size_t column = 0; column < affinity->column_count; column++) {
            const char *nic = rm_names_keep(&groups->strings, evidence->nics.items[column]);

            if (fine.row_block[row] >= 0 && fine.row_block[row] == fine.column_block[column]) {
                *RM_APPEND(groups->closest, groups->closest_count) =
                    (struct rm_closest){ affinity->rows[row], nic };
            }
        }
    }
    rm_sort(groups->closest, groups->closest_count, sizeof(*groups->closest), by_gpu_and_nic);
}

/* NULL if it found groups; else why not. */
static const char *weigh_evidence(struct rm_groups *groups, struct evidence *evidence)
{
    static const char *const kinds[KINDS] = { "gpu", "numa" };
    size_t rows = 0;

    for (size_t i = 0; i < evidence->samples.count; i++) {
        if (evidence->samples.items[i]->software)
            return "Software RDMA is limited by the CPU, whatever the path.";
    }
    for (size_t i = 0; i < RM_AFFINITY_MOST; i++)
        evidence->nic_set[i] = -1;
    for (int kind = 0; kind < KINDS; kind++) {
        evidence->affinities[kind] =
            rm_affinity_measure(&evidence->samples, kinds[kind], &evidence->nics);
        evidence->splits[kind] = rm_affinity_split(evidence->affinities[kind], false);
        join_blocks(evidence, &evidence->splits[kind]);
        rows += evidence->affinities[kind]->row_count;
        if (4 * evidence->affinities[kind]->disputed > evidence->nics.count)
            return RM_GROUPS_DIFFER;
    }
    if (!rows)
        return "No NIC was measured from two GPUs or two NUMA nodes.";
    place_by_contention(evidence);
    list_groups(groups, evidence);
    if (groups->count < 2) {
        return groups->count ? "GPU memory and host memory divide the NICs in different ways."
                             : "The samples do not separate the devices into groups.";
    }
    groups->far_ratio =
        evidence->splits[evidence->splits[GPUS].block_count ? GPUS : NUMAS].far_ratio;
    list_closest(groups, evidence);
    return NULL;
}

static bool is_unsteady(const struct rm_sample_list *samples)
{
    struct rm_bins transfers = { 0 };

    for (size_t i = 0; i < samples->count; i++) {
        const struct rm_sample *s = samples->items[i];

        if (s->size_bytes >= LEAST_STEADY_BYTES && !rm_text_equal(s->probe, RM_PROBE_RAILS))
            rm_bins_add(&transfers, s, s->bytes_per_s, "%s\n%s\n%s\n%s\n%lld",
                        rm_or_empty(s->variant), s->nic, rm_or_empty(s->memory), rm_or_empty(s->op),
                        (long long)s->size_bytes);
    }

    bool unsteady = rm_repeats_slow_share(&transfers) > RM_MOST_SLOW_OF_FEW;

    rm_bins_clear(&transfers);
    return unsteady;
}

void rm_groups_decline(struct rm_groups *groups, const char *reason)
{
    rm_groups_clear(groups);
    groups->declined = reason;
    groups->far_ratio = NAN;
}

void rm_groups_weigh(struct rm_groups *groups, const struct rm_sample_list *samples)
{
    struct evidence evidence = { *samples };
    const char *reason = weigh_evidence(groups, &evidence);

    if (reason)
        rm_groups_decline(groups, reason);
    groups->unsteady = is_unsteady(samples);
    for (int kind = 0; kind < KINDS; kind++)
        free(evidence.affinities[kind]);
    rm_names_clear(&evidence.nics);
}
