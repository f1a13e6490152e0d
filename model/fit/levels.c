/* rm_level_readings: estimates the ports' levels and the curve's points by turns. */
#include <math.h>
#include <stdlib.h>

#include "base/alloc.h"
#include "base/stats.h"
#include "base/text.h"
#include "base/units.h"
#include "model/fit/points.h"
#include "model/knee.h"
#include "results/repeats.h"

/* Medians alone can stall between two populations of ports, and means alone follow a dip. */
enum { MEAN_PASSES = 6, ROBUST_PASSES = 2 };

/* The noise is taken to be at least this, when a port's readings are told from its outliers. */
static const double least_noise = 0.01;

static double pooled_rate(const struct rm_fit *pooled, int qps)
{
    const struct rm_point *point = pooled->points;

    while (point < pooled->points + pooled->point_count - 1 && point->qps < qps)
        point++;
    return point->rate;
}

/* Moves each port onto the pooled points, and takes the move out of its level. */
static void level_once(struct rm_reading *readings, const int *ports, size_t count,
                       size_t port_count, bool robust, double *levels)
{
    struct rm_values *offsets = rm_alloc(port_count, sizeof(*offsets));
    double *moves = rm_alloc(port_count, sizeof(*moves));
    struct rm_fit pooled = { 0 };

    free(rm_points_gather(&pooled, readings, count));
    for (size_t i = 0; i < count; i++)
        rm_values_add(&offsets[ports[i]],
                      log(pooled_rate(&pooled, readings[i].qps) / readings[i].rate));
    for (size_t i = 0; i < port_count; i++) {
        double noise = robust ? fmax(pooled.noise, least_noise) : INFINITY;

        if (offsets[i].count)
            moves[i] = rm_robust_mean(offsets[i].items, offsets[i].count, noise).value;
        levels[i] /= exp(moves[i]);
        rm_values_clear(&offsets[i]);
    }
    for (size_t i = 0; i < count; i++)
        readings[i].rate *= exp(moves[ports[i]]);
    rm_fit_clear(&pooled);
    free(moves);
    free(offsets);
}

/*
 * A level that was fitted to a port's n readings has absorbed a part of their noise. They are
 * spread out again by n / (n - 1), as if each had been levelled by the others, so that errors stay
 * true.
 */
static void restore_noise(struct rm_reading *readings, const int *ports, size_t count,
                          size_t port_count)
{
    double *counts = rm_alloc(port_count, sizeof(*counts));
    struct rm_fit pooled = { 0 };

    free(rm_points_gather(&pooled, readings, count));
    for (size_t i = 0; i < count; i++)
        counts[ports[i]]++;
    for (size_t i = 0; i < count; i++)
        readings[i].rate *= pow(readings[i].rate / pooled_rate(&pooled, readings[i].qps),
                                1 / fmax(counts[ports[i]] - 1, 1));
    rm_fit_clear(&pooled);
    free(counts);
}

/* Returns the usual level: the median of those that are not slow, or the upper of two. */
static double find_levels(struct rm_reading *readings, const int *ports, size_t count,
                          size_t port_count, double *levels)
{
    struct rm_values sorted = { 0 };
    size_t slow = 0;

    for (int pass = 0; pass < MEAN_PASSES + ROBUST_PASSES; pass++)
        level_once(readings, ports, count, port_count, pass >= MEAN_PASSES, levels);
    for (size_t i = 0; i < port_count; i++)
        rm_values_add(&sorted, levels[i]);
    rm_values_sort(&sorted);
    for (double least = rm_repeats_floor(&sorted);
         slow + 1 < sorted.count && sorted.items[slow] < least;)
        slow++;

    double usual = sorted.count ? sorted.items[(slow + sorted.count) / 2] : 1;

    rm_values_clear(&sorted);
    return usual;
}

static double *level_ports(struct rm_reading *readings, const int *ports, size_t count,
                           size_t port_count)
{
    double *levels = rm_alloc(port_count, sizeof(*levels));

    for (size_t i = 0; i < port_count; i++)
        levels[i] = 1;
    if (port_count < 2)
        return levels;

    double usual = find_levels(readings, ports, count, port_count, levels);

    for (size_t i = 0; i < count; i++)
        if (levels[ports[i]] < RM_SLOW_LEVEL * usual)
            readings[i].rate = NAN;
    usual = find_levels(readings, ports, count, port_count, levels);
    restore_noise(readings, ports, count, port_count);
    for (size_t i = 0; i < count; i++)
        readings[i].rate *= usual;
    for (size_t i = 0; i < port_count; i++)
        levels[i] /= usual;
    return levels;
}

double *rm_level_readings(struct rm_reading *readings, const struct rm_source *sources,
                          size_t count, size_t port_count)
{
    struct rm_bins ways = { 0 };
    struct rm_names counts = { 0 };
    size_t *way_of = rm_alloc(count, sizeof(*way_of)), commonest = 0;
    int *ports = rm_alloc(count, sizeof(*ports));
    bool *tied = rm_alloc(count, sizeof(*tied));

    for (size_t i = 0; i < count; i++) {
        way_of[i] = rm_bins_add(&ways, NULL, 0, "%s", rm_or_empty(sources[i].posting));
        if (ways.items[way_of[i]].values.count > ways.items[commonest].values.count)
            commonest = way_of[i];
    }
    for (size_t i = 0; i < count; i++)
        if (way_of[i] == commonest)
            rm_names_add(&counts, rm_show_count(readings[i].qps).text);
    for (size_t i = 0; i < count; i++)
        tied[way_of[i]] |= rm_names_find(&counts, rm_show_count(readings[i].qps).text) >= 0;
    for (size_t i = 0; i < count; i++) {
        readings[i].rate = tied[way_of[i]] ? readings[i].rate : NAN;
        ports[i] = sources[i].port;
    }

    double *levels = level_ports(readings, ports, count, port_count);

    for (size_t i = 0; i < count; i++)
        levels[ports[i]] *= tied[way_of[i]];
    rm_bins_clear(&ways);
    rm_names_clear(&counts);
    free(way_of);
    free(ports);
    free(tied);
    return levels;
}
