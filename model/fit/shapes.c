#include "model/fit/shapes.h"

#include <cminpack.h>
#include <math.h>
#include <string.h>

#include "base/alloc.h"

/* The solver's parameters are unbounded; `decode` maps them into their ranges. */
enum { LEVEL, ONSET, DEPTH, STEEPNESS, HALF, BEND };

enum { STARTS = 12, POLISHED_STARTS = 3, ROUGH_STEPS = 6, FINE_STEPS = 60 };

/* A weak pull towards the starting values, which holds parameters that the points do not fix. */
#define TETHER 0.03

struct terms {
    double level, onset, depth, steepness, half, bend;
};

struct rm_fall {
    const char *name;
    double (*at)(const struct terms *terms, double past); /* `past` is log(QPs / onset) */
    int parameters; /* how many of ONSET, DEPTH and STEEPNESS it has, in that order */
    double least_steepness, most_steepness;
};

static double no_fall(const struct terms *terms, double past)
{
    (void)terms, (void)past;
    return 0;
}

/* Contexts past the cache's size are fetched over PCIe: 1/rate = A - B/QPs. */
static double cache_fall(const struct terms *terms, double past)
{
    return past > 0 ? -log1p(expm1(terms->depth) * -expm1(-past)) : 0;
}

static double hill_fall(const struct terms *terms, double past)
{
    double floor = exp(-terms->depth);

    return log(floor + (1 - floor) / (1 + exp(fmin(terms->steepness * past, 50))));
}

static double power_fall(const struct terms *terms, double past)
{
    return -terms->depth * fmax(past, 0);
}

static const struct rm_fall falls[] = {
    { "none", no_fall, 0, 1, 1 },     { "cache", cache_fall, 2, 1, 1 },
    { "hill", hill_fall, 3, 1, 20 },  { "cliff", hill_fall, 2, 400, 400 },
    { "power", power_fall, 2, 1, 1 },
};

static double between(double least, double most, double parameter)
{
    return least * pow(most / least, 1 / (1 + exp(-parameter)));
}

static struct terms decode(const struct rm_shape *shape)
{
    const double *p = shape->parameters;

    return (struct terms){
        .level = p[LEVEL],
        .onset = p[ONSET],
        .depth = exp(fmin(p[DEPTH], 2.5)),
        .steepness =
            between(shape->fall->least_steepness, shape->fall->most_steepness, p[STEEPNESS]),
        .half = p[HALF],
        .bend = between(0.7, 12, p[BEND]), /* a fixed bend would make false knees */
    };
}

static double shape_at(const struct rm_shape *shape, const struct terms *terms, double x)
{
    double y = terms->level + shape->fall->at(terms, x - terms->onset);
    double short_by = terms->bend * (terms->half - x);

    if (shape->rises && short_by > -20)
        y -= (short_by > 20 ? short_by : log1p(exp(short_by))) / terms->bend;
    return y;
}

struct problem {
    const struct rm_log_point *points;
    size_t count;
    struct rm_shape shape;
    int free_count, free[RM_SHAPE_PARAMETERS]; /* which parameters the solver moves */
    double start[RM_SHAPE_PARAMETERS];
    double loss;
};

/* The squared residuals add up to the loss 2(sqrt(1 + z^2) - 1), which is linear for outliers. */
static int residuals(void *context, int m, int n, const double *values, double *out, int flag)
{
    struct problem *problem = context;

    (void)m, (void)flag;
    for (int i = 0; i < n; i++) {
        problem->shape.parameters[problem->free[i]] = values[i];
        out[problem->count + (size_t)i] = TETHER * (values[i] - problem->start[problem->free[i]]);
    }

    struct terms terms = decode(&problem->shape);

    problem->loss = 0;
    for (size_t i = 0; i < problem->count; i++) {
        const struct rm_log_point *point = &problem->points[i];
        double z = (shape_at(&problem->shape, &terms, point->x) - point->y) / point->error;

        out[i] = z * sqrt(2 / (sqrt(1 + z * z) + 1));
        problem->loss += out[i] * out[i];
    }
    return 0;
}

static void solve(struct problem *problem, int steps)
{
    enum { N = RM_SHAPE_PARAMETERS, M = RM_MAX_POINTS + N };
    double values[N], out[M], jacobian[M * N], scale[N], qtf[N], work[3][N], long_work[M];
    int n = problem->free_count, m = (int)problem->count + n, pivots[N], calls;

    /* The solver's first step and its differences scale with the values, so none may be near 0. */
    for (int i = 0; i < n; i++) {
        values[i] = problem->shape.parameters[problem->free[i]];
        values[i] += fabs(values[i]) < 1e-3 ? 2e-3 : 0;
        scale[i] = 1;
    }
    lmdif(residuals, problem, m, n, values, out, 1e-4, 1e-6, 0, steps * (n + 1), 1e-12, scale, 2,
          0.1, 0, &calls, jacobian, m, pivots, qtf, work[0], work[1], work[2], long_work);
    residuals(problem, m, n, values, out, 0);
    if (!isfinite(problem->loss))
        problem->loss = HUGE_VAL;
}

/* The start for a fall that begins between points[gap - 1] and points[gap]. */
static void start_at(struct problem *problem, size_t gap)
{
    const struct rm_log_point *points = problem->points;
    double *p = problem->shape.parameters, top = -HUGE_VAL, after = 0;

    for (size_t i = 0; i < gap; i++)
        top = fmax(top, points[i].y - points[i].error);
    for (size_t i = gap; i < problem->count; i++)
        after += (top - points[i].y) / (double)(problem->count - gap);
    p[LEVEL] = top;
    p[ONSET] = (points[gap - 1].x + points[RM_MIN(gap, problem->count - 1)].x) / 2;
    p[DEPTH] = log(fmax(after, 0.1));
    p[STEEPNESS] = 0;
    p[HALF] = points[0].x + fmax(top - points[0].y, 0) - 0.3;
    p[BEND] = 0;
    memcpy(problem->start, p, sizeof(problem->start));
}

static struct problem pose(const struct rm_fall *fall, bool rises,
                           const struct rm_log_point *points, size_t count)
{
    struct problem problem = { points, count, .shape = { .fall = fall, .rises = rises } };

    for (int i = 0; i < RM_SHAPE_PARAMETERS; i++) {
        if (i >= HALF ? rises : i <= fall->parameters)
            problem.free[problem.free_count++] = i;
    }
    return problem;
}

static int by_loss(const void *a, const void *b)
{
    const struct problem *p = a, *q = b;

    return (p->loss > q->loss) - (p->loss < q->loss);
}

/* Every gap between points holds a local minimum. Try each briefly, then refine the best few. */
static struct problem best_fit(struct problem problem)
{
    size_t gaps = problem.count - 1, tries = problem.shape.fall->parameters ? gaps : 1;
    struct problem tried[RM_MAX_POINTS];

    for (size_t i = 0; i < tries; i++) {
        tried[i] = problem;
        start_at(&tried[i], problem.shape.fall->parameters ? i + 1 : problem.count);
        solve(&tried[i], 1);
    }
    rm_sort(tried, tries, sizeof(*tried), by_loss);
    tries = RM_MIN(tries, STARTS);
    for (size_t i = 0; i < tries; i++)
        solve(&tried[i], ROUGH_STEPS);
    rm_sort(tried, tries, sizeof(*tried), by_loss);
    tries = RM_MIN(tries, POLISHED_STARTS);
    for (size_t i = 0; i < tries; i++)
        solve(&tried[i], FINE_STEPS);
    rm_sort(tried, tries, sizeof(*tried), by_loss);
    return tried[0];
}

static void weigh(struct rm_blend *blend, const double *criteria)
{
    double least = HUGE_VAL, sums[2] = { 0 }, heaviest = 0;

    for (size_t i = 0; i < RM_SHAPE_COUNT; i++)
        least = fmin(least, criteria[i]);
    for (size_t i = 0; i < RM_SHAPE_COUNT; i++) {
        struct rm_shape *shape = &blend->shapes[i];

        shape->weight = exp((least - criteria[i]) / 2);
        sums[shape->fall->parameters > 0] += shape->weight;
    }
    blend->falls = sums[true] > sums[false];
    for (size_t i = 0; i < RM_SHAPE_COUNT; i++) {
        struct rm_shape *shape = &blend->shapes[i];

        if (blend->falls)
            shape->weight /= sums[true] + sums[false];
        else
            shape->weight = shape->fall->parameters ? 0 : shape->weight / sums[false];
        if (shape->weight > heaviest && blend->falls == (shape->fall->parameters > 0)) {
            heaviest = shape->weight;
            blend->name = shape->fall->name;
        }
    }
}

void rm_blend_fit(struct rm_blend *blend, const struct rm_log_point *points, size_t count)
{
    double criteria[RM_SHAPE_COUNT];

    _Static_assert(2 * RM_COUNT(falls) == RM_SHAPE_COUNT, "each fall is fitted twice");
    *blend = (struct rm_blend){ .name = falls[0].name };
    for (size_t i = 0; i < RM_SHAPE_COUNT; i++) {
        struct problem best = best_fit(pose(&falls[i / 2], i % 2, points, count));

        criteria[i] = best.loss + best.free_count * log((double)count);
        blend->shapes[i] = best.shape;
    }
    weigh(blend, criteria);
}

double rm_blend_at(const struct rm_blend *blend, double x)
{
    double y = 0, weight = 0;

    for (size_t i = 0; i < RM_SHAPE_COUNT; i++) {
        const struct rm_shape *shape = &blend->shapes[i];

        if (shape->weight > 1e-6) {
            struct terms terms = decode(shape);

            y += shape->weight * shape_at(shape, &terms, x);
            weight += shape->weight;
        }
    }
    return y / weight;
}
