#include "tests/unit/planted_curves.h"

#include <math.h>
#include <stdlib.h>

#include "base/alloc.h"

enum { MOST_QPS = 16384 };

static double kept_past(const struct planted_curve *curve, double x)
{
    double miss_cost = 1 / curve->floor - 1, second_onset = 4 + 8 * curve->shape;

    switch (curve->fall) {
    case CACHE:
        return 1 / (1 + miss_cost * fmax(0, 1 - 1 / x));
    case CLIFF:
        return x > 1 ? curve->floor : 1;
    case HILL:
        return curve->floor + (1 - curve->floor) / (1 + pow(x, 1.5 + 4.5 * curve->shape));
    case POWER:
        return fmin(1, pow(x, -0.3 - 1.4 * curve->shape));
    case TWO_LEVELS:
        return 1 / (1 + miss_cost * (0.4 * fmax(0, 1 - 1 / x) + fmax(0, 1 - second_onset / x)));
    default:
        return 1;
    }
}

double planted_rate(const struct planted_curve *curve, double qps)
{
    double rises[] = { 1, fmin(1, qps / curve->half), qps / (qps + curve->half / 4) };

    return 2e7 * rises[curve->rise] * kept_past(curve, qps / curve->onset);
}

double planted_knee(const struct planted_curve *curve)
{
    double peak = 0, knee = 1;

    for (int step = 0; step <= 14 * 200; step++) {
        double qps = exp2(step / 200.0), rate = planted_rate(curve, qps);

        peak = fmax(peak, rate);
        knee = rate >= 0.9 * peak ? qps : knee;
    }
    return knee;
}

struct planted_curve planted_draw(struct rm_random *random, enum planted_fall fall)
{
    struct planted_curve curve = { .fall = fall };

    do {
        curve.onset = 128 * pow(32, rm_random_uniform(random));
        curve.floor = 0.15 + 0.55 * rm_random_uniform(random);
        curve.shape = rm_random_uniform(random);
        curve.rise = (int)rm_random_below(random, 3);
        curve.half = pow(8, rm_random_uniform(random));
    } while (fall != NO_FALL && planted_knee(&curve) > MOST_QPS / 2.0);
    return curve;
}

struct rm_fit planted_fit(struct rm_random *random, const struct planted_curve *curve,
                          struct planted_sweep sweep)
{
    struct rm_reading *readings = NULL;
    size_t count = 0;
    struct rm_fit fit = { 0 };

    for (int qps = 1, bisections = -1; qps && bisections < sweep.bisections;) {
        for (int i = 0; i < sweep.repeats; i++) {
            double rate = planted_rate(curve, qps) * exp(sweep.noise * rm_random_normal(random));

            if (rm_random_uniform(random) < sweep.slowed_share)
                rate *= 0.3 + 0.5 * rm_random_uniform(random);
            *RM_APPEND(readings, count) = (struct rm_reading){ qps, rate };
        }
        if (bisections < 0 && qps < MOST_QPS) {
            qps *= 2;
            continue;
        }
        rm_fit_clear(&fit);
        rm_fit_readings(&fit, readings, count, NULL);
        qps = rm_fit_next_qps(&fit, 0.5);
        bisections++;
    }
    free(readings);
    return fit;
}
