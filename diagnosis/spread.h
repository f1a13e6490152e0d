/* The rate of healthy equipment, from results of which many may be bad. */
#pragma once

#include "base/stats.h"

/* A port's mean must be this many deviations low: one false alarm in three million ports. */
#define RM_SURE_DEVIATIONS 5.0

struct rm_spread {
    double usual;
    double deviation; /* as a fraction of `usual` */
    double cautious;  /* the deviation, widened where it rests on few results */
};

/* Of the group of results that reaches down from item `first`, which must be above zero. */
struct rm_spread rm_spread_from(const struct rm_values *sorted, size_t first,
                                double most_deviation);

/* The same, from the 85th percentile. Sorts the values, and ignores zeroes. */
struct rm_spread rm_spread_of(struct rm_values *values);

/* The threshold below which a mean of `repeats` results is too far under `level` to be noise. */
double rm_surely_below(double level, const struct rm_spread *spread, size_t repeats);
