/* Summaries of repeated measurements. */
#pragma once

#include <stddef.h>

/* A list of values that grows. Starts zeroed. */
struct rm_values {
    double *items;
    size_t count;
};

/* Appends a value, unless it is NaN. */
void rm_values_add(struct rm_values *values, double value);
void rm_values_sort(struct rm_values *values);
void rm_values_clear(struct rm_values *values);

/* For values in ascending order, of which there is at least one. */
double rm_sorted_quantile(const double *sorted, size_t count, double fraction);

/* These do not change their input, and give NaN if it is empty. */
double rm_quantile(const double *values, size_t count, double fraction);
double rm_median(const double *values, size_t count);

/* The median of a list, which it then clears. */
double rm_values_take_median(struct rm_values *values);

/* The standard deviation, estimated from the median absolute deviation. */
double rm_robust_deviation(const double *values, size_t count);

/* Student's t for a two-tailed probability of `tails`. It errs high for few degrees of freedom. */
double rm_critical_t(double tails, double degrees);

/* An estimate with its 95% interval. The ends are NaN where there are too few repeats. */
struct rm_interval {
    double value, low, high;
};

/* The ratio of two geometric means, with Welch's interval. Only positive values count. */
struct rm_interval rm_ratio(const struct rm_values *above, const struct rm_values *below);
