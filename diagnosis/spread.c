#include "diagnosis/spread.h"

#include <math.h>

#include "base/alloc.h"

#define UNSEEN_NOISE 0.03 /* assumed where one or two results show no spread */

/*
 * Faults only lower a rate, and in a small cluster one bad host slows most pairs. So the estimate
 * starts at the 85th percentile, and adds lower results while they are within the noise.
 */
struct rm_spread rm_spread_of(struct rm_values *values)
{
    const double *items = values->items;
    size_t zeroes = 0, count = values->count;
    struct rm_spread spread = { NAN, 0, 0 };

    rm_values_sort(values);
    while (zeroes < count && items[zeroes] <= 0)
        zeroes++;
    if (zeroes == count)
        return spread;

    size_t first = zeroes + (size_t)lround(0.85 * (double)(count - zeroes - 1)), before;

    spread.usual = items[first];
    do {
        double least = spread.usual * (1 - fmax(0.06, 3 * spread.deviation));

        for (before = first; first > zeroes && items[first - 1] >= least;)
            first--;
        spread.usual = rm_sorted_quantile(items + first, count - first, 0.5);
        spread.deviation = (rm_sorted_quantile(items + first, count - first, 0.75) -
                            rm_sorted_quantile(items + first, count - first, 0.25)) /
                           1.349 / spread.usual;
    } while (before - first > count / 1000);

    double healthy = (double)(count - first);

    spread.cautious = hypot(spread.deviation * (1 + 2 / sqrt(healthy)), UNSEEN_NOISE / healthy);
    return spread;
}

double rm_surely_below(double level, const struct rm_spread *spread, size_t repeats)
{
    return level * (1 - fmin(RM_SURE_DEVIATIONS * spread->cautious / sqrt(fmax(repeats, 1)), 0.5));
}
