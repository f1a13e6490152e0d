/* Repeats reduced to one robust estimate for each QP count, in logarithms. */
#pragma once

#include "model/fit/line.h"

/* Past this many different counts, neighbours are pooled, which bounds the time of a fit. */
enum { RM_MAX_POINTS = 160 };

struct rm_log_point {
    double x, y;  /* the logarithms of the QP count and of the rate */
    double error; /* the standard error of y */
};

struct rm_estimate {
    double value, error;
};

/*
 * The mean of the values within three deviations (`noise`) of their median, and its standard
 * error: as robust against slowed runs as the median, with a fifth less error.
 */
struct rm_estimate rm_robust_mean(const double *values, size_t count, double noise);

/* Fills the fit's points and noise, and returns the same points as logarithms. Caller frees. */
struct rm_log_point *rm_points_gather(struct rm_fit *fit, const struct rm_reading *readings,
                                      size_t count);
