#include "diagnosis/spread.h"

#include <math.h>

#include "base/alloc.h"

#define UNSEEN_NOISE 0.03 /* assumed where one or two results show no spread */

/* Adds lower results to the group while they are within its noise. */
struct rm_spread rm_spread_from(const struct rm_values *sorted, size_t first, double most_deviation)
{
    const double *items = sorted->items;
    size_t count = sorted->count, before;
    struct rm_spread spread = { items[first], 0, 0 };

    do {
        double least = spread.usual * (1 - fmax(0.06, 3 * spread.deviation));

        for (before = first; first > 0 && items[first - 1] > 0 && items[first - 1] >= least;)
            first--;
        spread.usual = rm_sorted_quantile(items + first, count - first, 0.5);
        spread.deviation = (rm_sorted_quantile(items + first, count - first, 0.75) -
                            rm_sorted_quantile(items + first, count - first, 0.25)) /
                           1.349 / spread.usual;
        spread.deviation = fmin(spread.deviation, most_deviation);
    } while (before - first > count / 1000);

    double healthy = (double)(count - first);

    spread.cautious = hypot(spread.deviation * (1 + 2 / sqrt(healthy)), UNSEEN_NOISE / healthy);
    return spread;
}

/* Faults only lower a rate, and in a small cluster one bad host slows most results. */
struct rm_spread rm_spread_of(struct rm_values *values)
{
    size_t zeroes = 0, count = values->count;

    rm_values_sort(values);
    while (zeroes < count && values->items[zeroes] <= 0)
        zeroes++;
    if (zeroes == count)
        return (struct rm_spread){ NAN, 0, 0 };
    return rm_spread_from(values, zeroes + (size_t)lround(0.85 * (double)(count - zeroes - 1)),
                          INFINITY);
}

double rm_surely_below(double level, const struct rm_spread *spread, size_t repeats)
{
    return level * (1 - fmin(RM_SURE_DEVIATIONS * spread->cautious / sqrt(fmax(repeats, 1)), 0.5));
}
