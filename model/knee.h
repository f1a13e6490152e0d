/* The robust fit of a rate against a QP count: its knee, and where to measure next. */
#pragma once

#include "model/fit/line.h"

enum { RM_KNEE_MIN_COUNTS = 4 }; /* different QP counts that a fit needs */

/*
 * Readings come in any order; those that are not usable are left out. Fails if fewer than
 * RM_KNEE_MIN_COUNTS counts remain. Release the fit with rm_fit_clear.
 */
bool rm_fit_readings(struct rm_fit *fit, const struct rm_reading *readings, size_t count,
                     struct rm_error *err);

/*
 * A count inside the gap that holds the knee, `share` of the way across it in logarithms: 0.5
 * narrows it most. 0 if there is no knee or no count left beside it.
 */
int rm_fit_next_qps(const struct rm_fit *fit, double share);

/* A port below this share of the usual level has another limit, and so another curve. */
#define RM_SLOW_LEVEL 0.75

/* A check that holds at more than so many times a knee's QPs says nothing of that knee. */
#define RM_KNEE_CHECK_REACH 4

/* Where a reading came from. A port has a number for each way in which it posted. */
struct rm_source {
    int port;
    const char *posting;
    bool cpu_limited;
};

/*
 * Scales usable readings so that every port is at the usual level, because ports' differences
 * would look like noise or a step. The rates of slow ports become NaN. So do those of a way of
 * posting that has no count in common with the commonest way, whose level is given as 0. Returns
 * each port's level as a share of the usual one, which the caller frees.
 */
double *rm_level_readings(struct rm_reading *readings, const struct rm_source *sources,
                          size_t count, size_t port_count);

/* Accepts a zeroed fit. */
void rm_fit_clear(struct rm_fit *fit);
