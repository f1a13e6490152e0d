/* rm_level_readings: estimates the ports' levels and the curve's points by turns. */
#include <math.h>
#include <stdlib.h>

#include "base/alloc.h"
#include "base/stats.h"
#include "model/fit/points.h"
#include "model/knee.h"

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

/* Moves each port onto the pooled points, and adds the move to its logarithm in `shifts`. */
static void level_once(struct rm_reading *readings, const int *ports, size_t count,
                       size_t port_count, bool robust, double *shifts)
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

        moves[i] = rm_robust_mean(offsets[i].items, offsets[i].count, noise).value;
        shifts[i] += moves[i];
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

void rm_level_readings(struct rm_reading *readings, const int *ports, size_t count,
                       size_t port_count)
{
    if (port_count < 2)
        return;

    double *shifts = rm_alloc(port_count, sizeof(*shifts));

    for (int pass = 0; pass < MEAN_PASSES + ROBUST_PASSES; pass++)
        level_once(readings, ports, count, port_count, pass >= MEAN_PASSES, shifts);
    restore_noise(readings, ports, count, port_count);

    double usual = exp(rm_median(shifts, port_count));

    for (size_t i = 0; i < count; i++)
        readings[i].rate /= usual;
    free(shifts);
}
