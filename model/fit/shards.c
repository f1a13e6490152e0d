/* The shard probe's best QP count for each variant, rank count, NIC count and size. */
#include <math.h>
#include <stdlib.h>

#include "base/alloc.h"
#include "base/text.h"
#include "model/fit/fit_internal.h"
#include "results/repeats.h"

/* More QPs use up the NIC's budget, so they must gain more than this to be worth having. */
#define NEARLY_BEST 0.97

static struct rm_shard_point point_of(struct rm_model *model, const struct rm_bin *rates,
                                      const struct rm_bin *fairness)
{
    const struct rm_sample *sample = rates->first;
    int ranks = RM_MAX(sample->ranks, 1);
    double msgs_per_s = rm_repeats_median(&rates->values);

    return (struct rm_shard_point){
        .variant = rm_names_keep(&model->strings, sample->variant),
        .ranks = ranks,
        .nics = RM_MAX(sample->nics, 1),
        .size_bytes = sample->size_bytes,
        .qps_each = RM_MAX(sample->qps / ranks, 1),
        .msgs_per_s = msgs_per_s,
        .bytes_per_s = msgs_per_s * (double)sample->size_bytes,
        .fairness = rm_bin_median(fairness),
    };
}

static int order_of_ways(const struct rm_shard_point *p, const struct rm_shard_point *q)
{
    int order = rm_text_natural_order(p->variant, q->variant);

    if (order || p->ranks != q->ranks || p->nics != q->nics)
        return order ? order : p->ranks != q->ranks ? p->ranks - q->ranks : p->nics - q->nics;
    return (p->size_bytes > q->size_bytes) - (p->size_bytes < q->size_bytes);
}

static int by_way_and_qps(const void *a, const void *b)
{
    const struct rm_shard_point *p = a, *q = b;

    return order_of_ways(p, q) ? order_of_ways(p, q) : p->qps_each - q->qps_each;
}

static void keep_best(struct rm_model *model, const struct rm_shard_point *points, size_t count)
{
    for (size_t start = 0, end = 0; start < count; start = end) {
        double best = 0;

        for (; end < count && !order_of_ways(&points[start], &points[end]); end++)
            best = fmax(best, points[end].msgs_per_s);
        while (points[start].msgs_per_s < NEARLY_BEST * best)
            start++;
        if (model->shard_count < RM_MODEL_MOST_ENTRIES)
            *RM_APPEND(model->shards, model->shard_count) = points[start];
    }
}

void rm_fit_shards(struct rm_model *model, const struct rm_sample_list *samples)
{
    struct rm_bins rates = { 0 }, fairness = { 0 };

    for (size_t i = 0; i < samples->count; i++) {
        const struct rm_sample *s = samples->items[i];
        double rate = s->msgs_per_s > 0 ? s->msgs_per_s : s->bytes_per_s / (double)s->size_bytes;

        if (!rm_text_equal(s->probe, RM_PROBE_SHARD) || !s->variant || s->qps < 1 ||
            s->size_bytes < 1 || !(rate > 0))
            continue;

        size_t bin = rm_bins_add(&rates, s, rate, "%s\n%d %d %lld %d", s->variant, s->ranks,
                                 s->nics, (long long)s->size_bytes, s->qps);

        rm_bins_add(&fairness, s, s->fairness, "%zu", bin);
    }

    struct rm_shard_point *points = rm_alloc(rates.count, sizeof(*points));

    for (size_t i = 0; i < rates.count; i++)
        points[i] = point_of(model, &rates.items[i], &fairness.items[i]);
    rm_sort(points, rates.count, sizeof(*points), by_way_and_qps);
    keep_best(model, points, rates.count);
    free(points);
    rm_bins_clear(&rates);
    rm_bins_clear(&fairness);
}
