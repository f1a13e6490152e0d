/*
 * Which figures moved. A figure is one measurement, on one port or over all. It has moved if:
 *
 * - It moved by more than the threshold, and by more than the noise allows. The noise comes from
 *   the repeats, and from how similar figures scatter between the runs. The bar rises with the
 *   number of figures (Bonferroni).
 * - Its better repeats moved too.
 * - Collisions, other jobs and dips cannot explain it. If they slow a share p of similar samples,
 *   a figure of n samples counts only if p^n is below the same bar, or its port is diagnosed slow.
 *
 * Each of these settings gave no regression in 60 comparisons among 20 healthy rehearsals of
 * azure-ndv5, with seeds 101 to 120. The last two were incomplete 6 and 18 times, because tenants
 * left a port unproven.
 *
 *     --nodes 4
 *     --nodes 2 --noise .04
 *     --nodes 4 --noise .04
 *     --nodes 4 --dips .01
 *     --nodes 8 --leaf-hosts 4 --routing ecmp
 *     --nodes 12 --leaf-hosts 4 --routing static --tenants .2 --hide-fabric
 *     --nodes 8 --leaf-hosts 1 --tenants .2
 */
#include <math.h>
#include <stdlib.h>

#include "base/alloc.h"
#include "base/text.h"
#include "diagnosis/compare/figures.h"
#include "model/fit/points.h"

/* The chance that noise alone moves any figure at all. */
#define FALSE_ALARMS 0.005
#define LEAST_NOISE 0.003

enum { LEAST_STEPS = 2, LEAST_FIGURES = 8, PAIR_REACH = 8, FAR_DEVIATIONS = 6 };

/* Deviations of the log speed. */
struct noise {
    struct rm_values steps, differences; /* between repeats, and between the runs */
    double repeat;                       /* of one sample; NaN if unknown */
    double drift;                        /* of a difference, beyond what the repeats explain */
    double degrees;
    struct rm_values inverse_counts;
    double disturbed; /* the share of samples that something else slowed far beyond the noise */
};

struct verdict {
    double before, after, margin; /* logarithms */
    bool moved;
};

static bool in_both(const struct rm_figure_pair *figure)
{
    return figure->logs[BEFORE].count && figure->logs[AFTER].count;
}

static void note_noise(struct noise *noise, const struct rm_figure_pair *figure)
{
    const struct rm_values *logs = figure->logs;

    for (int side = 0; side < SIDES; side++) {
        for (size_t i = 1; i < logs[side].count; i++)
            rm_values_add(&noise->steps, fabs(logs[side].items[i] - logs[side].items[i - 1]));
    }
    if (in_both(figure)) {
        rm_values_add(&noise->differences, rm_median(logs[AFTER].items, logs[AFTER].count) -
                                               rm_median(logs[BEFORE].items, logs[BEFORE].count));
        rm_values_add(&noise->inverse_counts,
                      1 / (double)logs[BEFORE].count + 1 / (double)logs[AFTER].count);
    }
}

/* A deviation from the lower quartile of pairwise gaps; robust even if half the figures moved. */
static double scatter_of(const struct rm_values *differences)
{
    struct rm_values gaps = { 0 };

    if (differences->count < LEAST_FIGURES)
        return NAN;
    for (size_t i = 0; i < differences->count; i++) {
        for (size_t j = i + 1; j < differences->count && j <= i + PAIR_REACH; j++)
            rm_values_add(&gaps, fabs(differences->items[i] - differences->items[j]));
    }

    double scatter = 2.219 * rm_quantile(gaps.items, gaps.count, 0.25);

    rm_values_clear(&gaps);
    return scatter;
}

/* Medians and quartiles are half as efficient as a variance, so degrees of freedom are halved. */
static void estimate_noise(struct noise *noise)
{
    double scatter = scatter_of(&noise->differences),
           share = rm_values_take_median(&noise->inverse_counts);
    double figures = isnan(scatter) ? 0 : (double)noise->differences.count;
    double steps = (double)noise->steps.count, squares = 0;

    noise->repeat = scatter / sqrt(share);
    noise->degrees = figures / 2;
    if (steps >= RM_MAX(LEAST_STEPS, figures / 4)) {
        bool few = steps < 3 * LEAST_FIGURES;
        double typical = 1.05 * rm_median(noise->steps.items, noise->steps.count);

        for (size_t i = 0; i < noise->steps.count; i++)
            squares += pow(fmin(noise->steps.items[i], 6 * fmax(typical, LEAST_NOISE)), 2);
        noise->repeat = few ? sqrt(squares / steps / 2) : typical;
        noise->degrees = few ? fmax(0.8 * steps, LEAST_STEPS) : steps / 2;
        noise->drift = sqrt(fmax(0, scatter * scatter - noise->repeat * noise->repeat * share));
    }
    if (!isnan(noise->repeat))
        noise->repeat = fmax(noise->repeat, LEAST_NOISE);
    rm_values_clear(&noise->steps);
    rm_values_clear(&noise->differences);
}

/* Keeps a port's faster results, because a slow partner may have caused the others. */
static struct rm_values own_results(const struct rm_figure_pair *figure, int side, double noise)
{
    const struct rm_values *logs = &figure->logs[side];
    double least = figure->role ? rm_quantile(logs->items, logs->count, 1) - FAR_DEVIATIONS * noise
                                : -INFINITY;
    struct rm_values own = { 0 };

    for (size_t i = 0; i < logs->count; i++)
        rm_values_add(&own, logs->items[i] >= least ? logs->items[i] : NAN);
    return own;
}

static struct verdict judge(const struct rm_figure_pair *figure, const struct noise *noise,
                            double critical, double threshold)
{
    struct rm_estimate estimates[SIDES];
    double better_part[SIDES];

    for (int side = 0; side < SIDES; side++) {
        struct rm_values own = own_results(figure, side, noise->repeat);
        double spread = rm_robust_deviation(own.items, own.count);

        estimates[side] = rm_robust_mean(own.items, own.count, noise->repeat);
        /* A figure's own spread counts only with many repeats, or if it is unusually noisy. */
        if (spread > 3 * noise->repeat || own.count >= LEAST_FIGURES)
            estimates[side].error = fmax(estimates[side].error, spread / sqrt((double)own.count));
        better_part[side] = rm_quantile(own.items, own.count, own.count < LEAST_FIGURES ? 1 : 0.8);
        rm_values_clear(&own);
    }

    struct verdict verdict = { estimates[BEFORE].value, estimates[AFTER].value, 0, false };
    int slower = verdict.after < verdict.before ? AFTER : BEFORE;
    double distance = fabs(verdict.after - verdict.before), least = -log1p(-threshold);

    verdict.margin =
        critical * hypot(hypot(estimates[BEFORE].error, estimates[AFTER].error), noise->drift);
    /* Background load slows only some repeats, so the faster repeats must have slowed too. */
    verdict.moved = distance > fmax(verdict.margin, least) &&
                    better_part[slower] < estimates[1 - slower].value - least / 2;
    return verdict;
}

static void report(struct rm_comparison *comparison, const struct rm_figure_pair *figure,
                   struct verdict verdict)
{
    double sign = rm_text_equal(figure->unit, "latency_ns") ? -1 : 1,
           gain = verdict.after - verdict.before;
    char *what = rm_figure_pair_text(figure);

    rm_comparison_add_shift(
        comparison,
        (struct rm_shift){
            .probe = figure->like->probe,
            .what = what,
            .host = figure->host,
            .nic = figure->nic,
            .peers = rm_figure_pair_peers(figure, gain < 0 ? AFTER : BEFORE),
            .unit = figure->unit,
            .before = exp(sign * verdict.before),
            .after = exp(sign * verdict.after),
            .speed = { exp(gain), exp(gain - verdict.margin), exp(gain + verdict.margin) },
        });
    free(what);
}

/* A port that only moved with all the others needs no line of its own. */
static bool is_explained(struct verdict port, struct verdict overall, double threshold)
{
    double gain = port.after - port.before, usual = overall.after - overall.before;

    return overall.moved && gain * usual > 0 &&
           fabs(gain) - fabs(usual) < fmax(port.margin, threshold);
}

/* An overall figure that covers one port is skipped, because it repeats that port's figure. */
static bool is_compared(const struct rm_figure_pair *figure)
{
    return in_both(figure) && (figure->overall >= 0 || figure->ports != 1);
}

/* The noise of each family, or of only its figures below the limit. */
static struct noise *measure_noise(const struct rm_figure_pairs *figures, bool below_limit)
{
    struct noise *noises = rm_alloc(figures->families.count, sizeof(*noises));

    for (size_t i = 0; i < figures->count; i++) {
        const struct rm_figure_pair *figure = &figures->items[i];

        if ((figure->overall >= 0 || !figure->ports) && (figure->below_limit || !below_limit))
            note_noise(&noises[figure->family], figure);
    }
    /* With too few repeats, estimate the noise from the differences between ports. */
    for (size_t family = 0; family < figures->families.count; family++) {
        struct noise *noise = &noises[family];
        bool lacking = !below_limit && noise->steps.count < LEAST_STEPS &&
                       noise->differences.count < LEAST_FIGURES;

        for (size_t i = 0; i < figures->count && lacking; i++) {
            if (figures->items[i].family == family && figures->items[i].ports > 1)
                note_noise(noise, &figures->items[i]);
        }
        estimate_noise(noise);
    }
    return noises;
}

struct tally {
    double slow, all;
};

/* Counts the samples that fall far below the best of their figure. */
static void count_slow(struct tally *tally, const struct rm_values *logs, double drop)
{
    double best = rm_quantile(logs->items, logs->count, 1);

    for (size_t i = 0; i < logs->count; i++)
        tally->slow += logs->items[i] < best - drop;
    tally->all += fmax((double)logs->count - 1, 0);
}

/*
 * Repeats show how often collisions, tenants and dips slow a sample. A family without repeats has
 * only its ports to compare, in the run where they differ least, since a change is in just one.
 */
static void measure_disturbance(const struct rm_figure_pairs *figures, struct noise *noises,
                                double threshold)
{
    struct {
        struct tally repeats, ports[SIDES];
    } *tallies = rm_alloc(figures->families.count, sizeof(*tallies));

    for (const struct rm_figure_pair *figure = figures->items;
         figure && figure < figures->items + figures->count; figure++)
        for (int side = 0; side < SIDES; side++)
            count_slow(figure->overall >= 0 ? &tallies[figure->family].repeats
                                            : &tallies[figure->family].ports[side],
                       &figure->logs[side],
                       fmax(FAR_DEVIATIONS * noises[figure->family].repeat, -log1p(-threshold)));
    for (size_t i = 0; i < figures->families.count; i++) {
        const struct tally *repeats = &tallies[i].repeats, *ports = tallies[i].ports;

        noises[i].disturbed = repeats->all >= LEAST_FIGURES
                                  ? repeats->slow / repeats->all
                                  : fmin(ports[BEFORE].slow / fmax(ports[BEFORE].all, 1),
                                         ports[AFTER].slow / fmax(ports[AFTER].all, 1));
    }
    free(tallies);
}

/* What the judgement of one figure needs to know of all the others. */
struct survey {
    struct rm_comparison *comparison;
    const struct rm_verdicts *diagnoses;
    struct rm_figure_pairs figures;
    struct noise *noises, *noises_below_limit;
    size_t shared; /* figures that both runs have */
    size_t unsure; /* slower ones that a disturbance may explain */
};

/* The chance that all of the slower run's samples of this figure were disturbed. */
static double chance_of(const struct survey *survey, const struct rm_figure_pair *figure,
                        int slower)
{
    double share = figure->like->loopback ? 0 : survey->noises[figure->family].disturbed;
    bool single = figure->logs[slower].count == 1 && figure->like->nic && !figure->like->loopback;

    /* One sample is weak evidence on a fabric where any probe met a disturbance. */
    for (size_t i = 0; single && i < survey->figures.families.count; i++)
        share = fmax(share, survey->noises[i].disturbed);
    return pow(share, (double)figure->logs[slower].count);
}

/* Whether a move stands, given the collisions and dips that the runs show, and their diagnoses. */
static bool is_confirmed(struct survey *survey, const struct rm_figure_pair *figure, int slower)
{
    struct rm_port_name name = { figure->host, figure->nic };
    struct rm_port_health port = rm_verdicts_port(&survey->diagnoses[slower], name);
    double other = rm_verdicts_port(&survey->diagnoses[1 - slower], name).bytes_per_s;
    struct rm_finding gap = rm_finding_of(RM_ID_DOUBTFUL_PORT);

    if (port.health == RM_HEALTH_SLOW)
        return true;
    /* One tenant can slow all of a port's retests, so their number proves nothing. */
    if (figure->pair_test && (port.health == RM_HEALTH_GOOD || port.health == RM_HEALTH_SUSPECT) &&
        port.bytes_per_s > other * (1 - survey->comparison->threshold / 2))
        return false;
    if (chance_of(survey, figure, slower) <= FALSE_ALARMS / (double)survey->shared)
        return true;
    survey->unsure += slower == AFTER;
    if (slower == AFTER && figure->pair_test && port.health != RM_HEALTH_GOOD && figure->host) {
        gap.host = figure->host;
        gap.nic = figure->nic;
        rm_findings_addf(&survey->comparison->gaps, gap,
                         "%s %s is slower at %s, and neither it nor its routes are cleared.",
                         gap.host, rm_or_empty(gap.nic), figure->role);
    }
    return false;
}

/* Where most transfers collide, only the rate of the undisturbed ones shows a change of all ports.
 */
static struct verdict judge_usual_rate(const struct survey *survey)
{
    const struct rm_baseline *before = &survey->diagnoses[BEFORE].diagnosis->basis;
    const struct rm_baseline *after = &survey->diagnoses[AFTER].diagnosis->basis;
    struct verdict verdict = { log(before->usual_bytes_per_s), log(after->usual_bytes_per_s),
                               FAR_DEVIATIONS *
                                   fmax(fmax(before->spread, after->spread), LEAST_NOISE) };

    verdict.moved = fabs(verdict.after - verdict.before) >
                    fmax(verdict.margin, -log1p(-survey->comparison->threshold));
    return verdict;
}

static struct verdict judge_in(struct survey *survey, const struct rm_figure_pair *figure)
{
    const struct noise *noise = &survey->noises[figure->family];
    const struct noise *below = &survey->noises_below_limit[figure->family];

    /* Rates at a link's limit hardly scatter, so they understate the noise of the others. */
    if (figure->below_limit && below->degrees >= LEAST_FIGURES && below->repeat > noise->repeat)
        noise = below;

    struct verdict verdict =
        judge(figure, noise, rm_critical_t(FALSE_ALARMS / (double)survey->shared, noise->degrees),
              survey->comparison->threshold);

    if (!verdict.moved && figure->pair_test && figure->overall < 0)
        verdict = judge_usual_rate(survey);
    verdict.moved = verdict.moved &&
                    is_confirmed(survey, figure, verdict.after < verdict.before ? AFTER : BEFORE);
    return verdict;
}

size_t rm_compare_figures(struct rm_comparison *comparison, const struct rm_run *const runs[SIDES],
                          const struct rm_verdicts diagnoses[SIDES])
{
    struct survey survey = { comparison, diagnoses };
    struct rm_figure_pairs *figures = &survey.figures;

    rm_figure_pairs_gather(figures, runs);
    survey.noises = measure_noise(figures, false);
    survey.noises_below_limit = measure_noise(figures, true);
    measure_disturbance(figures, survey.noises, comparison->threshold);

    struct verdict *verdicts = rm_alloc(figures->count, sizeof(*verdicts));

    for (size_t i = 0; i < figures->count; i++)
        survey.shared += is_compared(&figures->items[i]);
    for (size_t i = 0; i < figures->count; i++) {
        const struct rm_figure_pair *figure = &figures->items[i];

        if (!is_compared(figure) || isnan(survey.noises[figure->family].repeat))
            continue;
        comparison->compared_count++;
        verdicts[i] = judge_in(&survey, figure);
        if (verdicts[i].moved &&
            !(figure->overall >= 0 &&
              is_explained(verdicts[i], verdicts[figure->overall], comparison->threshold)))
            report(comparison, figure, verdicts[i]);
    }
    if (survey.unsure)
        rm_warn_with(&comparison->warnings, RM_ID_NOISE_UNKNOWN,
                     "Measure again with more --repeats.",
                     "%zu figure%s slower, but in too few samples to rule out the collisions or "
                     "dips that these runs show.",
                     survey.unsure, survey.unsure == 1 ? " is" : "s are");
    free(verdicts);
    free(survey.noises);
    free(survey.noises_below_limit);
    rm_figure_pairs_clear(figures);
    return survey.shared;
}
