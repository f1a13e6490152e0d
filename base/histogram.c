#include "base/histogram.h"

#include <math.h>

enum { LEAST_BEYOND = 10 };

union float_bits {
    float value;
    uint32_t bits;
};

void rm_histogram_add(struct rm_histogram *histogram, double value)
{
    histogram->bins[(union float_bits){ (float)value }.bits >> 16 & 0x7fff]++;
    histogram->count++;
}

double rm_histogram_quantile(const struct rm_histogram *histogram, double fraction)
{
    int64_t rank = (int64_t)ceil(fraction * (double)histogram->count);
    uint32_t bin = 0;

    if (histogram->count - rank < LEAST_BEYOND)
        return NAN;
    while ((rank -= histogram->bins[bin]) > 0)
        bin++;
    return (union float_bits){ .bits = bin << 16 | 0x8000 }.value;
}
