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

/* The count that narrows the knee most, or 0 if there is no knee or no count left beside it. */
int rm_fit_next_qps(const struct rm_fit *fit);

/* Fits the readings and gives rm_fit_next_qps, or 0 if they are too few. */
int rm_knee_next_qps(const struct rm_reading *readings, size_t count);

/* Accepts a zeroed fit. */
void rm_fit_clear(struct rm_fit *fit);
