#include "base/stats.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"

void rm_values_add(struct rm_values *values, double value)
{
    if (!isnan(value))
        *RM_APPEND(values->items, values->count) = value;
}

void rm_values_clear(struct rm_values *values)
{
    free(values->items);
    *values = (struct rm_values){ 0 };
}

static int ascending(const void *a, const void *b)
{
    double x = *(const double *)a, y = *(const double *)b;

    return (x > y) - (x < y);
}

void rm_values_sort(struct rm_values *values)
{
    rm_sort(values->items, values->count, sizeof(*values->items), ascending);
}

double rm_sorted_quantile(const double *sorted, size_t count, double fraction)
{
    double position = fraction * (double)(count - 1);
    size_t below = (size_t)position, above = RM_MIN(below + 1, count - 1);

    return sorted[below] + (sorted[above] - sorted[below]) * (position - (double)below);
}

double rm_quantile(const double *values, size_t count, double fraction)
{
    if (!count)
        return NAN;

    struct rm_values copy = { rm_alloc(count, sizeof(*values)), count };

    memcpy(copy.items, values, count * sizeof(*values));
    rm_values_sort(&copy);

    double value = rm_sorted_quantile(copy.items, count, fraction);

    rm_values_clear(&copy);
    return value;
}

double rm_median(const double *values, size_t count)
{
    return rm_quantile(values, count, 0.5);
}

double rm_values_take_median(struct rm_values *values)
{
    double median = rm_median(values->items, values->count);

    rm_values_clear(values);
    return median;
}

double rm_robust_deviation(const double *values, size_t count)
{
    double *distances = rm_alloc(count, sizeof(*distances)), middle = rm_median(values, count);

    for (size_t i = 0; i < count; i++)
        distances[i] = fabs(values[i] - middle);

    double deviation = 1.4826 * rm_median(distances, count);

    free(distances);
    return deviation;
}

/* The two-sided 95% critical value of Student's t. `degrees` must be at least 1. */
static double student_t95(double degrees)
{
    static const double first[] = { 12.706, 4.303, 3.182, 2.776, 2.571 };

    if (degrees < 6)
        return first[(int)degrees - 1];
    return 1.96 + 2.372 / degrees + 2.823 / pow(degrees, 2) + 2.556 / pow(degrees, 3);
}

/* By Wallace's approximation. */
double rm_critical_t(double tails, double degrees)
{
    double low = 0, high = 10;

    for (int i = 0; i < 30; i++) {
        double z = (low + high) / 2;

        *(erfc(z / sqrt(2)) > tails ? &low : &high) = z;
    }
    return sqrt(degrees * expm1(high * high / (degrees - 0.5)));
}

struct log_mean {
    double mean, variance; /* the variance of the mean, not of the values */
    double count;
};

static struct log_mean log_mean(const struct rm_values *values)
{
    double count = 0, mean = 0, squares = 0;

    for (size_t i = 0; i < values->count; i++) {
        if (values->items[i] > 0) {
            double step = log(values->items[i]) - mean;

            count++;
            mean += step / count;
            squares += step * (log(values->items[i]) - mean);
        }
    }
    return (struct log_mean){ count ? mean : NAN, count > 1 ? squares / (count - 1) / count : NAN,
                              count };
}

struct rm_interval rm_ratio(const struct rm_values *above, const struct rm_values *below)
{
    struct log_mean a = log_mean(above), b = log_mean(below);
    double variance = a.variance + b.variance, margin = variance;

    if (variance > 0) {
        double spread = pow(a.variance, 2) / (a.count - 1) + pow(b.variance, 2) / (b.count - 1);

        margin = student_t95(fmax(1, variance * variance / spread)) * sqrt(variance);
    }
    return (struct rm_interval){ exp(a.mean - b.mean), exp(a.mean - b.mean - margin),
                                 exp(a.mean - b.mean + margin) };
}
