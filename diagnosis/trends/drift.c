/*
 * Rates that fall over many runs. Each port's rate is taken as a share of its run's usual rate, and
 * fitted by least squares with a step and with a ramp from every run. It drifts if the best fit:
 *
 * - loses LEAST_LOSS or more, whatever the comparison's threshold;
 * - passes a t-test against the noise of all ports from run to run, whose bar rises with the number
 *   of ports and of fits (Bonferroni);
 * - passes the port's own scatter, and shows in each of its last two runs.
 *
 * If the whole cluster drifts, only the usual rate is named. With two hosts, both ends of a link
 * are. LOW_TAIL comes from rehearsals; tests/bench/drift.py counts detections and false alarms.
 */
#include <math.h>
#include <stdlib.h>

#include "base/alloc.h"
#include "base/units.h"
#include "diagnosis/trends/trends_internal.h"

/* The chance that noise alone names any port at all. */
#define FALSE_ALARMS 0.005

/* Rates stray further down than a normal noise would, most of all where tenants load the fabric. */
#define LOW_TAIL 1.6

/* These three are differences of logarithms. */
#define LEAST_NOISE 0.002
#define LEAST_LOSS 0.01
#define SUDDEN 0.1

/* Deviations by which a loss must also pass the port's own scatter, and show in its last runs. */
#define CONFIRMED 2.0

struct point {
    size_t run;
    double level;
};

/* A level that holds up to point `start`, and then falls. */
struct fall {
    size_t start;
    double level, loss;
    double pooled, own; /* the loss in deviations, by all ports' noise and by its own scatter */
};

struct survey {
    struct rm_series *series;
    struct point *points; /* of the history that is being judged */
    size_t count;
    double *noises; /* by run */
    double degrees;
    double least_loss;
};

/*
 * Runs may have different hosts, so a run's usual rate is taken from how each port stands to its
 * own median. The result is scaled so that a typical port has the usual rate.
 */
static void align_runs(struct rm_series *series)
{
    size_t runs = series->trends->run_count;
    double *usual = series->trends->usual.values;
    struct rm_values *ratios = rm_alloc(runs, sizeof(*ratios)), levels = { 0 }, own = { 0 };

    for (size_t port = 0; port < series->ports.count; port++) {
        const double *rates = series->ports.items[port].history.values;

        for (size_t run = 0; run < runs; run++)
            rm_values_add(&own, rates[run] > 0 ? rates[run] : NAN);

        double level = rm_values_take_median(&own);

        rm_values_add(&levels, level);
        for (size_t run = 0; run < runs; run++)
            rm_values_add(&ratios[run], rates[run] > 0 ? rates[run] / level : NAN);
    }

    double typical = rm_values_take_median(&levels);

    for (size_t run = 0; run < runs; run++)
        usual[run] = typical * rm_values_take_median(&ratios[run]);
    free(ratios);
}

/* A sudden loss is a fault or a disturbance, and is left out. A sudden gain is a repair. */
static void take_points(struct survey *survey, const struct rm_track *track, bool relative)
{
    const struct rm_trends *trends = survey->series->trends;

    survey->count = 0;
    for (size_t run = track->first_run; run < trends->run_count; run++) {
        double level = log(track->history.values[run] / (relative ? trends->usual.values[run] : 1));
        double gain = survey->count ? level - survey->points[survey->count - 1].level : 0;

        if (gain > SUDDEN)
            survey->count = 0;
        if (isfinite(level) && gain > -SUDDEN)
            survey->points[survey->count++] = (struct point){ run, level };
    }
}

/* From the steps between runs. A run that is noisier than the rest keeps its own figure. */
static void measure_noise(struct survey *survey)
{
    size_t runs = survey->series->trends->run_count;
    struct rm_values *steps = rm_alloc(runs, sizeof(*steps)), all = { 0 };

    for (size_t port = 0; port < survey->series->ports.count; port++) {
        take_points(survey, &survey->series->ports.items[port], true);
        for (const struct point *p = survey->points + 1; p < survey->points + survey->count; p++) {
            double step = (p->level - p[-1].level) / M_SQRT2;

            rm_values_add(&steps[p->run], step);
            rm_values_add(&steps[p[-1].run], -step);
            rm_values_add(&all, step);
        }
    }

    double pooled = fmax(rm_robust_deviation(all.items, all.count), LEAST_NOISE);

    for (size_t run = 0; run < runs; run++) {
        survey->noises[run] =
            LOW_TAIL * fmax(pooled, rm_robust_deviation(steps[run].items, steps[run].count));
        rm_values_clear(&steps[run]);
    }
    /* A median of steps that share their ends is about a third as efficient as a variance. */
    survey->degrees = fmax((double)all.count / 3, 2);
    rm_values_clear(&all);
    free(steps);
}

/* How much of the loss has happened at point `i`. */
static double shape_at(const struct survey *survey, size_t start, bool step, size_t i)
{
    const struct point *points = survey->points;

    if (i <= start || step)
        return i > start;
    return (double)(points[i].run - points[start].run) /
           (double)(points[survey->count - 1].run - points[start].run);
}

/* Least squares. */
static struct fall fit(const struct survey *survey, size_t start, bool step)
{
    double n = (double)survey->count, shape = 0, level = 0, xx = 0, xy = 0, yy = 0, variance = 0;

    for (size_t i = 0; i < survey->count; i++) {
        shape += shape_at(survey, start, step, i) / n;
        level += survey->points[i].level / n;
    }
    for (size_t i = 0; i < survey->count; i++) {
        double x = shape_at(survey, start, step, i) - shape, y = survey->points[i].level - level;
        double noise = survey->noises[survey->points[i].run];

        xx += x * x;
        xy += x * y;
        yy += y * y;
        variance += x * x * noise * noise;
    }

    double loss = -xy / xx, scatter = sqrt(fmax(yy + xy * loss, 0) / (n - 2));

    return (struct fall){ start, level + loss * shape, loss, -xy / sqrt(variance),
                          loss * sqrt(xx) / scatter };
}

/* `judged` is the number of histories that share the false alarms. */
static void judge(struct survey *survey, struct rm_track *track, size_t judged)
{
    struct rm_trends *trends = survey->series->trends;
    struct rm_history *history = &track->history;
    const struct point *points = survey->points, *last = &points[survey->count - 1];
    double shapes = 2 * ((double)survey->count - 2), noise = survey->noises[last->run];
    struct fall best = { 0 };

    /* Each shape falls in two runs or more, since one low result may be a disturbance. */
    for (size_t shape = 0; shape < (size_t)shapes; shape++) {
        struct fall fall = fit(survey, shape / 2, shape % 2);

        best = fall.pooled > best.pooled ? fall : best;
    }

    /* Rates at a link's limit hardly scatter, so their noise does not hold for any other. */
    bool usual = history->host && best.level > -fmax(LEAST_LOSS, 3 * noise);
    double own = rm_critical_t(FALSE_ALARMS / shapes, (double)survey->count - 2);

    if (best.loss < survey->least_loss || best.own < (usual ? CONFIRMED : own) ||
        best.pooled < rm_critical_t(FALSE_ALARMS / shapes / (double)judged, survey->degrees) ||
        best.level - fmax(last->level, last[-1].level) < CONFIRMED * noise)
        return;
    history->before = exp(best.level) * (history->host ? trends->usual.values[points->run] : 1);
    history->after =
        exp(best.level - best.loss) * (history->host ? trends->usual.values[last->run] : 1);
    history->current = true;
    /* A port that only missed the others' gain has lost nothing. */
    if (log(history->before / history->after) > LEAST_LOSS / 2)
        rm_series_report(survey->series, &trends->drifting, track,
                         "%s %s has lost %.1f%% since %s: from %s to %s.",
                         history->host ? history->host : "The usual rate",
                         history->host ? history->nic : "of all ports",
                         100 * (1 - history->after / history->before),
                         trends->runs[points[best.start].run].path,
                         rm_show_gbps(history->before).text, rm_show_gbps(history->after).text);
}

static int by_loss(const void *a, const void *b)
{
    const struct rm_history *p = a, *q = b;
    double first = p->after / p->before, second = q->after / q->before;

    return (first > second) - (first < second);
}

size_t rm_find_drifts(struct rm_series *series)
{
    struct rm_trends *trends = series->trends;
    size_t runs = trends->run_count, short_histories = 0;
    struct survey survey = { series, rm_alloc(runs, sizeof(struct point)),
                             .noises = rm_alloc(runs, sizeof(double)), .least_loss = LEAST_LOSS };
    struct rm_track usual = { trends->usual, .port = -1 };

    align_runs(series);
    measure_noise(&survey);
    for (size_t port = 0; port < series->ports.count; port++) {
        take_points(&survey, &series->ports.items[port], true);
        if (survey.count >= RM_TRENDS_LEAST_RUNS)
            judge(&survey, &series->ports.items[port], series->ports.count);
        ++*(survey.count >= RM_TRENDS_LEAST_RUNS ? &trends->judged_ports : &short_histories);
    }
    for (size_t run = 0; run < runs; run++)
        survey.noises[run] = LEAST_NOISE;
    /* A drifting port slows its partners' results too, and so the usual rate of a small cluster. */
    for (size_t i = 0; i < trends->drifting.count; i++)
        survey.least_loss +=
            2 * log(trends->drifting.items[i].before / trends->drifting.items[i].after) /
            (double)trends->judged_ports;
    take_points(&survey, &usual, false);
    if (survey.count >= RM_TRENDS_LEAST_RUNS)
        judge(&survey, &usual, 1);
    rm_sort(trends->drifting.items, trends->drifting.count, sizeof(struct rm_history), by_loss);
    free(survey.points);
    free(survey.noises);
    return short_histories;
}
