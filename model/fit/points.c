#include "model/fit/points.h"

#include <math.h>
#include <stdlib.h>

#include "base/alloc.h"
#include "base/stats.h"

#define LEAST_NOISE 0.005
#define ASSUMED_NOISE 0.05
#define OUTLIER_DEVIATIONS 3

enum {
    PAIR_REACH = 4,   /* compare each repeat with this many later ones, to keep the work linear */
    ENOUGH_PAIRS = 6, /* with fewer pairs, the noise is at least ASSUMED_NOISE */
    DENSE_POINTS = 24,
};

struct entry {
    int bin, qps;
    size_t order;
    double y;
};

static int by_count(const void *a, const void *b)
{
    const struct entry *p = a, *q = b;

    if (p->qps != q->qps)
        return p->qps < q->qps ? -1 : 1;
    return p->order < q->order ? -1 : p->order > q->order;
}

static size_t bin_end(const struct entry *entries, size_t count, size_t start)
{
    size_t end = start + 1;

    while (end < count && entries[end].bin == entries[start].bin)
        end++;
    return end;
}

static void pool_if_dense(struct entry *entries, size_t count)
{
    size_t bins = 0;

    for (size_t i = 0; i < count; i = bin_end(entries, count, i))
        bins++;
    if (bins <= RM_MAX_POINTS)
        return;

    double first = log(entries[0].qps), span = log(entries[count - 1].qps) - first;

    for (size_t i = 0; i < count; i++)
        entries[i].bin = (int)((log(entries[i].qps) - first) / span * (RM_MAX_POINTS - 1));
}

/* Uses differences between repeats: deviations from the median of a few are a third too low. */
static double noise_of_repeats(const struct entry *entries, size_t count)
{
    struct rm_values gaps = { 0 };

    for (size_t i = 0; i < count; i++) {
        for (size_t j = i + 1; j < count && j <= i + PAIR_REACH; j++) {
            if (entries[j].bin == entries[i].bin)
                rm_values_add(&gaps, fabs(entries[j].y - entries[i].y));
        }
    }

    double noise = 1.05 * rm_median(gaps.items, gaps.count);

    if (gaps.count)
        noise = fmax(noise, gaps.count < ENOUGH_PAIRS ? ASSUMED_NOISE : LEAST_NOISE);
    rm_values_clear(&gaps);
    return noise;
}

/* Without repeats, a dense sweep still shows its noise in how its points zigzag. */
static double noise_of_singles(const struct entry *entries, size_t count)
{
    struct rm_values bends = { 0 };

    if (count < DENSE_POINTS)
        return ASSUMED_NOISE;
    for (size_t i = 1; i + 1 < count; i++)
        rm_values_add(&bends, fabs(entries[i].y - (entries[i - 1].y + entries[i + 1].y) / 2));

    double noise = 1.4 * rm_values_take_median(&bends);

    return fmax(noise, 2 * LEAST_NOISE);
}

struct rm_estimate rm_robust_mean(const double *values, size_t count, double noise)
{
    double median = rm_median(values, count), sum = 0, near = 0;

    for (size_t i = 0; i < count; i++) {
        if (fabs(values[i] - median) <= OUTLIER_DEVIATIONS * noise) {
            sum += values[i];
            near++;
        }
    }
    if (2 * near > (double)count)
        return (struct rm_estimate){ sum / near, noise / sqrt(near) };
    return (struct rm_estimate){ median, 1.25 * fmax(noise, rm_robust_deviation(values, count)) /
                                             sqrt((double)count) };
}

static struct rm_log_point estimate(const struct entry *entries, size_t count, double noise)
{
    double *ys = rm_alloc(count, sizeof(*ys));

    for (size_t i = 0; i < count; i++)
        ys[i] = entries[i].y;

    struct rm_estimate y = rm_robust_mean(ys, count, noise);
    int qps = entries[count / 2].qps;

    free(ys);
    return (struct rm_log_point){ log(qps), y.value, y.error };
}

static struct rm_point describe(const struct entry *entries, size_t count, struct rm_log_point at)
{
    double min = INFINITY, max = -INFINITY;

    for (size_t i = 0; i < count; i++) {
        min = fmin(min, entries[i].y);
        max = fmax(max, entries[i].y);
    }
    return (struct rm_point){
        .qps = entries[count / 2].qps,
        .repeats = (int)count,
        .rate = exp(at.y),
        .low = exp(at.y - 2 * fmin(at.error, 3)),
        .high = exp(at.y + 2 * fmin(at.error, 3)),
        .min = exp(min),
        .max = exp(max),
    };
}

struct rm_log_point *rm_points_gather(struct rm_fit *fit, const struct rm_reading *readings,
                                      size_t count)
{
    struct entry *entries = rm_alloc(count, sizeof(*entries));
    struct rm_log_point *points = rm_alloc(RM_MAX_POINTS, sizeof(*points));
    size_t kept = 0;

    for (size_t i = 0; i < count; i++) {
        struct rm_reading reading = readings[i];

        if (rm_reading_usable(reading))
            entries[kept++] = (struct entry){ reading.qps, reading.qps, i, log(reading.rate) };
    }
    rm_sort(entries, kept, sizeof(*entries), by_count);
    pool_if_dense(entries, kept);
    fit->noise = noise_of_repeats(entries, kept);

    double noise = isnan(fit->noise) ? noise_of_singles(entries, kept) : fit->noise;

    for (size_t start = 0, end; start < kept; start = end) {
        end = bin_end(entries, kept, start);

        struct rm_log_point point = estimate(entries + start, end - start, noise);

        points[fit->point_count] = point;
        *RM_APPEND(fit->points, fit->point_count) = describe(entries + start, end - start, point);
    }
    free(entries);
    return points;
}
