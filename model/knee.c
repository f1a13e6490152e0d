/*
 * Fits a rate against a QP count.
 *
 * 1. Each count gives the mean of its log rates, without outliers. One deviation serves the whole
 *    sweep (fit/points.c).
 * 2. Five kinds of fall are fitted, under a loss that tolerates outliers: none, a cache, a Hill
 *    curve, a cliff and a power law. Each is fitted with and without a rise at few QPs, and the ten
 *    are averaged by the Bayesian information criterion (fit/shapes.c).
 * 3. The line falls only if the shapes that fall hold most of the weight. It has a knee only if it
 *    also ends below RM_KNEE_KEEPS of its peak (fit/line.c).
 * 4. The line is pulled to within LEEWAY of every point but a lone dip. If the knee would still lie
 *    past a sure and lasting fall, the line goes through the points themselves.
 *
 * "Surely" and "clearly" mean by two standard errors.
 */
#include "model/knee.h"

#include <math.h>
#include <stdlib.h>

#include "base/alloc.h"
#include "base/text.h"
#include "model/fit/shapes.h"

/* The line passes within this many standard errors of every point that is not an outlier. */
#define LEEWAY 2.5

/* The largest step between vertices, in log QPs, and the fewest steps between two points. */
#define VERTEX_STEP 0.09
enum { LEAST_GAP_STEPS = 8 };

/* A low point is an outlier if neither neighbour is low and the next is still near the peak. */
static bool is_outlier(const struct rm_log_point *points, const double *excess, size_t i,
                       double top)
{
    return excess[i] < 0 && excess[i - 1] >= 0 && excess[i + 1] >= 0 &&
           points[i + 1].y > top + log(RM_KNEE_KEEPS);
}

/* Real curves are not all smooth. Finds how far to shift the fitted shape at each point. */
static void find_corrections(const struct rm_blend *blend, const struct rm_log_point *points,
                             size_t count, double leeway, double *corrections)
{
    double excess[RM_MAX_POINTS], top = -HUGE_VAL;

    for (size_t i = 0; i < count; i++) {
        double fitted = rm_blend_at(blend, points[i].x), miss = points[i].y - fitted;

        excess[i] = copysign(fmax(fabs(miss) - leeway * points[i].error, 0), miss);
        top = fmax(top, fitted);
    }
    for (size_t i = 0; i < count; i++) {
        bool outlier = i > 0 && i + 1 < count && is_outlier(points, excess, i, top);

        corrections[i] = blend->falls && !outlier ? excess[i] : 0;
    }
}

static void add_vertex(struct rm_fit *fit, double qps, double y)
{
    double rate = fmin(fmax(exp(y), RM_READING_MIN_RATE), RM_READING_MAX_RATE);

    if (!fit->vertex_count || qps > fit->line[fit->vertex_count - 1].qps)
        *RM_APPEND(fit->line, fit->vertex_count) = (struct rm_vertex){ qps, rate };
}

static void draw_line(struct rm_fit *fit, const struct rm_blend *blend,
                      const struct rm_log_point *points, double leeway)
{
    double corrections[RM_MAX_POINTS] = { 0 }, top = -HUGE_VAL;

    free(fit->line);
    fit->line = NULL;
    fit->vertex_count = 0;
    find_corrections(blend, points, fit->point_count, leeway, corrections);
    /* Cap the line at its best point: the shape can peak between points, where nothing was run. */
    for (size_t i = 0; i < fit->point_count; i++)
        top = fmax(top, rm_blend_at(blend, points[i].x) + corrections[i]);
    add_vertex(fit, fit->points[0].qps, rm_blend_at(blend, points[0].x) + corrections[0]);
    for (size_t i = 1; i < fit->point_count; i++) {
        double from = points[i - 1].x, width = points[i].x - from;
        int steps = RM_MAX(LEAST_GAP_STEPS, (int)ceil(width / VERTEX_STEP));

        for (int step = 1; step <= steps; step++) {
            double qps = round(exp(from + width * step / steps)), part = (log(qps) - from) / width;
            double correction = corrections[i - 1] * (1 - part) + corrections[i] * part;

            add_vertex(fit, qps, fmin(top, rm_blend_at(blend, log(qps)) + correction));
        }
    }
    rm_fit_read_line(fit);
}

/* Whether the fitted knee lies past a point where the rate has clearly fallen for good. */
static bool is_too_late(const struct rm_fit *fit, const struct rm_log_point *points)
{
    size_t best = 0, fallen = 0;

    for (size_t i = 0; i < fit->point_count; i++)
        best = points[i].y > points[best].y ? i : best;

    double mark = points[best].y + log(RM_KNEE_KEEPS);

    for (size_t i = fit->point_count - 1; i > best && points[i].y < mark; i--) {
        if (points[i].y < mark - 2 * hypot(points[i].error, points[best].error))
            fallen = i;
    }
    return fallen && fit->knee.qps >= fit->points[fallen].qps;
}

static void judge_fit(struct rm_fit *fit, const struct rm_blend *blend,
                      const struct rm_log_point *points)
{
    double count = (double)fit->point_count, mean = 0, spread = 0, misses = 0, errors = 0;

    for (size_t i = 0; i < fit->point_count; i++)
        mean += points[i].y / count;
    for (size_t i = 0; i < fit->point_count; i++) {
        spread += pow(points[i].y - mean, 2);
        misses += pow(points[i].y - rm_blend_at(blend, points[i].x), 2);
        errors += pow(points[i].error, 2);
    }
    fit->misfit = sqrt(misses / count);
    fit->r_squared = spread > 4 * errors ? fmax(0, 1 - misses / spread) : NAN;
}

bool rm_fit_readings(struct rm_fit *fit, const struct rm_reading *readings, size_t count,
                     struct rm_error *err)
{
    struct rm_blend blend;

    *fit = (struct rm_fit){ 0 };

    struct rm_log_point *points = rm_points_gather(fit, readings, count);
    size_t counts = fit->point_count;

    if (counts < RM_KNEE_MIN_COUNTS) {
        free(points);
        rm_fit_clear(fit);
        return rm_reject(err, "too few points: %zu different QP count%s, and a fit needs %d",
                         counts, rm_plural(counts), RM_KNEE_MIN_COUNTS);
    }
    rm_blend_fit(&blend, points, counts);
    fit->shape = blend.name;
    judge_fit(fit, &blend, points);
    draw_line(fit, &blend, points, LEEWAY);
    if (is_too_late(fit, points)) {
        fit->shape = "interpolated";
        draw_line(fit, &blend, points, 0);
    }
    free(points);
    return true;
}

int rm_fit_next_qps(const struct rm_fit *fit, double share)
{
    for (size_t i = 1; fit->knee.qps > 0 && i < fit->point_count; i++) {
        int below = fit->points[i - 1].qps, above = fit->points[i].qps;
        int next = (int)lround(below * pow((double)above / below, share));

        if (above > fit->knee.qps)
            return above - below > 1 ? RM_MAX(below + 1, RM_MIN(next, above - 1)) : 0;
    }
    return 0;
}

void rm_fit_clear(struct rm_fit *fit)
{
    free(fit->points);
    free(fit->line);
    *fit = (struct rm_fit){ 0 };
}
