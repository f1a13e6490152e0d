/* Quantiles of more values than can be kept, to within 0.4%. */
#pragma once

#include <stdint.h>

/* Starts zeroed. A bin is the top half of a float: 128 of them span a factor of two. */
struct rm_histogram {
    int64_t bins[1 << 15], count;
};

/* The value is not negative. */
void rm_histogram_add(struct rm_histogram *histogram, double value);

/* The least value that this fraction does not exceed. NaN unless ten values lie past its rank. */
double rm_histogram_quantile(const struct rm_histogram *histogram, double fraction);
