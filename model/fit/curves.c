/* Sorts the sweeps' samples by their conditions, and fits a curve to each set. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/text.h"
#include "model/fit/fit_internal.h"
#include "results/machines.h"
#include "results/repeats.h"

#define POOR_MISFIT 0.15

/* Smaller messages leave most of a link idle, so other traffic does not slow them. */
enum { LEAST_DISTURBED_BYTES = 64 };

struct sweep {
    struct rm_curve curve;
    struct rm_reading *readings;
    struct rm_source *sources; /* of each reading; a port is an index into `port_names` */
    struct rm_knee_check *checks;
    size_t count, source_count, check_count, order;
    const struct rm_run *run; /* of the last reading */
    int threads;              /* the most in that run */
    bool checkable; /* it is from a release that checks knees: those say how they posted */
    struct rm_names port_names;
    bool asked_for; /* it has msgrate samples, so too few points deserve a warning */
};

struct sorter {
    struct rm_model *model;
    struct sweep *sweeps;
    size_t sweep_count;
    struct rm_names sweep_keys;
    struct rm_run_machines machines;
};

static const struct rm_nic *nic_of(struct sorter *sorter, const struct rm_run *run,
                                   const struct rm_sample *sample)
{
    const struct rm_host *host = rm_run_machine(&sorter->machines, run, sample->host, NULL);
    int nic = host && sample->nic ? rm_host_find_nic(host, sample->nic) : -1;

    return nic < 0 ? NULL : &host->nics[nic];
}

static double rate_of(const struct rm_sample *sample, enum rm_rate_unit *unit)
{
    *unit = RM_RATE_MSGS_PER_S;
    if (!isnan(sample->msgs_per_s))
        return sample->msgs_per_s;
    if (!isnan(sample->bytes_per_s) && sample->size_bytes > 0)
        return sample->bytes_per_s / (double)sample->size_bytes;
    *unit = isnan(sample->bytes_per_s) ? RM_RATE_RELATIVE : RM_RATE_BYTES_PER_S;
    return isnan(sample->bytes_per_s) ? sample->relative_rate : sample->bytes_per_s;
}

/* The conditions take the sample's fields by name, and the NIC's model in place of its name. */
static struct sweep *sweep_for(struct sorter *sorter, struct rm_sample sample,
                               const struct rm_nic *nic, enum rm_rate_unit unit)
{
    bool from_table = sample.origin == RM_ORIGIN_IMPORTED && !sample.tool;
    const char *firmware = nic ? nic->firmware : NULL;

    sample.nic = nic ? nic->model : NULL;
    sample.poster = sample.poster || from_table ? sample.poster : "cpu";
    sample.memory = rm_memory_kind(sample.memory);
    sample.variant = rm_text_equal(sample.variant, RM_VARIANT_KNEE_CHECK) ? NULL : sample.variant;

    char *identity = rm_sample_identity(&sample, RM_IDENTITY_CURVE);
    size_t index =
        (size_t)rm_names_addf(&sorter->sweep_keys, "%s\n%s\n%d %s", rm_or_empty(sample.nic),
                              rm_or_empty(firmware), unit, identity);

    if (index == sorter->sweep_count) {
        struct rm_curve curve = { .origin = sample.origin, .unit = unit, .link_bytes_per_s = NAN };
        json_t *fields = rm_fields_write(json_object(), &sample, rm_sample_fields);

        rm_fields_read(fields, &curve.conditions, rm_conditions_fields, &sorter->model->strings,
                       NULL);
        curve.conditions.firmware = rm_names_keep(&sorter->model->strings, firmware);
        curve.conditions.experimental =
            rm_text_equal(sample.poster, "gpu") &&
            (sample.origin == RM_ORIGIN_MEASURED || sample.origin == RM_ORIGIN_SIMULATED);
        *RM_APPEND(sorter->sweeps, sorter->sweep_count) = (struct sweep){ curve, .order = index };
        json_decref(fields);
    }
    free(identity);
    return &sorter->sweeps[index];
}

static void add_sample(struct sorter *sorter, const struct rm_run *run,
                       const struct rm_sample *sample)
{
    bool asked_for = rm_text_equal(sample->probe, RM_PROBE_MSGRATE) ||
                     rm_text_equal(sample->probe, RM_PROBE_GPURATE);
    bool idle = rm_text_equal(sample->variant, RM_VARIANT_IDLE);
    enum rm_rate_unit unit;
    /* Zero idle QPs count as one, because the fit takes the count's logarithm. */
    struct rm_reading reading = { idle ? RM_MAX(sample->idle_qps, 1) : sample->qps,
                                  rate_of(sample, &unit) };

    if (!(asked_for || rm_text_equal(sample->tool, "perftest")) || !rm_reading_usable(reading))
        return;

    const struct rm_nic *nic = nic_of(sorter, run, sample);
    struct sweep *sweep = sweep_for(sorter, *sample, nic, unit);
    char *port = rm_format("%s\n%s\n%s %d", rm_or_empty(sample->host), rm_or_empty(sample->nic),
                           rm_or_empty(sample->posting), sample->tool ? 0 : sample->window);

    if (rm_text_equal(sample->variant, RM_VARIANT_KNEE_CHECK)) {
        *RM_APPEND(sweep->checks, sweep->check_count) =
            (struct rm_knee_check){ reading, rm_names_find(&sweep->port_names, port),
                                    RM_MAX(sample->threads, 0) -
                                        RM_MIN(sweep->threads, sample->qps) };
    } else {
        if (nic && nic->gbps > 0)
            sweep->curve.link_bytes_per_s =
                fmax(sweep->curve.link_bytes_per_s, nic->gbps * 1e9 / 8);
        sweep->asked_for |= asked_for;
        sweep->checkable |= sample->posting && !sample->software;
        sweep->threads = RM_MAX(sweep->run == run ? sweep->threads : 0, sample->threads);
        sweep->run = run;
        *RM_APPEND(sweep->readings, sweep->count) = reading;
        *RM_APPEND(sweep->sources, sweep->source_count) =
            (struct rm_source){ rm_names_add(&sweep->port_names, port), sample->posting,
                                sample->cpu_limited };
    }
    free(port);
}

static bool is_disturbed(const struct sweep *sweep)
{
    struct rm_bins counts = { 0 };

    for (size_t i = 0; i < sweep->count; i++)
        rm_bins_add(&counts, NULL, sweep->readings[i].rate, "%d", sweep->readings[i].qps);

    bool disturbed = sweep->asked_for && !sweep->curve.conditions.software &&
                     sweep->curve.conditions.size_bytes >= LEAST_DISTURBED_BYTES &&
                     rm_repeats_slow_share(&counts) > RM_MOST_SLOW_OF_MANY;

    rm_bins_clear(&counts);
    return disturbed;
}

/* Whether a sweep with the same NIC and poster has a knee of that owner. */
static bool any_knee_of(const struct sorter *sorter, const struct rm_curve *curve,
                        enum rm_knee_owner owner)
{
    for (size_t i = 0; i < sorter->sweep_count; i++) {
        const struct rm_curve *other = &sorter->sweeps[i].curve;

        if (other->knee_owner == owner &&
            rm_text_equal(other->conditions.nic, curve->conditions.nic) &&
            rm_text_equal(other->conditions.poster, curve->conditions.poster))
            return true;
    }
    return false;
}

static void judge_use(const struct sorter *sorter, struct rm_curve *curve)
{
    const struct rm_conditions *conditions = &curve->conditions;
    const struct {
        bool holds;
        const char *caveat;
        enum rm_finding_id warning;
    } caveats[] = {
        { conditions->software,
          "Software RDMA has no NIC's limits, so this curve sets no budget." },
        { rm_text_equal(conditions->tool, "perftest"),
          "perftest's own loop slows with more QPs, so this curve sets no budget.",
          RM_ID_PERFTEST_LOOP },
        { curve->knee_owner == RM_KNEE_LOOP, rm_knee_doubts[RM_KNEE_LOOP].warning },
        { conditions->loopback,
          "In loopback one NIC is both ends of every QP and no cable is crossed, so this curve "
          "sets no budget.",
          RM_ID_LOOPBACK_CURVE },
        { curve->disturbed,
          "The repeats of this sweep disagree, as under other jobs' traffic, so its curve is not "
          "the NIC's and sets no budget." },
        { rm_text_equal(conditions->variant, RM_VARIANT_IDLE),
          "This curve varies the idle QPs, and a budget counts the active ones." },
        { curve->cpu_limited && curve->fit.knee.qps < 0,
          "The threads or the window limited the rate, which may hide the NIC's knee, so this "
          "curve sets no budget." },
        { conditions->experimental && curve->knee_owner == RM_KNEE_UNCONFIRMED,
          "This GPU-posted sweep did not confirm its knee, so its curve sets no budget." },
        { curve->knee_owner != RM_KNEE_NIC && any_knee_of(sorter, curve, RM_KNEE_LOOP),
          "Another sweep's knee may be the posting loop's, so this curve sets no budget." },
    };

    for (size_t i = 0; i < RM_COUNT(caveats) && !curve->caveat; i++) {
        curve->caveat = caveats[i].holds ? caveats[i].caveat : NULL;
        if (curve->caveat && caveats[i].warning)
            rm_warn(&sorter->model->warnings, caveats[i].warning, "%s", curve->caveat);
    }
    curve->sets_budget = !curve->caveat;
}

static void warn_of_doubts(struct rm_model *model, const struct rm_curve *curve)
{
    char *name = rm_conditions_text(&curve->conditions);
    const char *label = curve->conditions.experimental ? RM_GPU_POSTED : "";
    const struct rm_knee_doubt *doubt = &rm_knee_doubts[curve->knee_owner];
    const struct rm_fit *fit = &curve->fit;
    const struct rm_point *last = &fit->points[fit->point_count - 1];

    if (doubt->id)
        rm_warn(&model->warnings, doubt->id, "%s%s", label, doubt->warning);
    if (curve->conditions.experimental)
        rm_warn(&model->warnings, RM_ID_GPU_POSTER_EXPERIMENTAL,
                "The GPU-posted curve is experimental: its kernel is untested on real NICs.");
    if (curve->cpu_limited)
        rm_warn(&model->warnings, RM_ID_CPU_LIMITED, "%s" RM_LIMITED_LOAD, label);
    if (fit->misfit > POOR_MISFIT) {
        rm_warn(&model->warnings, RM_ID_POOR_FIT,
                "The points lie %.0f%% from any smooth curve (%s), so the line follows them.",
                100 * fit->misfit, name);
    }
    if (fit->knee.qps >= last[-1].qps && last->repeats == 1) {
        rm_warn(&model->warnings, RM_ID_THIN_EVIDENCE,
                "The knee rests on a single reading, at %s QPs (%s).",
                rm_show_count(last->qps).text, name);
    }
    free(name);
}

/* A port that posted in two ways, or with two windows, counts once. */
static int count_ports(const struct rm_names *names, const double *levels)
{
    struct rm_names ports = { 0 };

    for (size_t i = 0; i < names->count; i++)
        if (levels[i] >= RM_SLOW_LEVEL)
            rm_names_addf(&ports, "%.*s", (int)(strrchr(names->items[i], '\n') - names->items[i]),
                          names->items[i]);

    int count = (int)ports.count;

    rm_names_clear(&ports);
    return count;
}

/* Of the readings that the fit used. */
static bool is_mostly_limited(const struct sweep *sweep)
{
    long balance = 0;

    for (size_t i = 0; i < sweep->count; i++)
        if (!isnan(sweep->readings[i].rate))
            balance += sweep->sources[i].cpu_limited ? 1 : -1;
    return balance > 0;
}

static void fit_sweep(struct rm_model *model, struct sweep *sweep)
{
    struct rm_curve *curve = &sweep->curve;
    char *name = rm_conditions_text(&curve->conditions);
    struct rm_error why = { 0 };
    double *levels =
        rm_level_readings(sweep->readings, sweep->sources, sweep->count, sweep->port_names.count);

    if (rm_fit_readings(&curve->fit, sweep->readings, sweep->count, &why)) {
        curve->peak_msgs_per_s = curve->unit == RM_RATE_MSGS_PER_S ? curve->fit.peak_rate : NAN;
        curve->nic_count = count_ports(&sweep->port_names, levels);
        curve->disturbed = is_disturbed(sweep);
        curve->cpu_limited = is_mostly_limited(sweep);
        if (curve->fit.knee.qps > 0 && sweep->check_count)
            curve->knee_owner =
                rm_knee_owner(&curve->fit, sweep->checks, sweep->check_count, levels);
    } else if (sweep->asked_for && !curve->conditions.variant) {
        rm_warn(&model->warnings, RM_ID_TOO_FEW_POINTS, "A sweep (%s) has %s.", name, why.text);
    }
    free(levels);
    free(name);
}

/* Only a main sweep is checked. The experiments beside it rely on that check, if there was one. */
static void judge_sweep(const struct sorter *sorter, struct sweep *sweep)
{
    struct rm_curve *curve = &sweep->curve;

    if (sweep->checkable && curve->fit.knee.qps > 0 && !curve->conditions.variant &&
        !curve->knee_owner && !any_knee_of(sorter, curve, RM_KNEE_NIC) &&
        !any_knee_of(sorter, curve, RM_KNEE_LOOP))
        curve->knee_owner = RM_KNEE_UNCONFIRMED;
    judge_use(sorter, curve);
    warn_of_doubts(sorter->model, curve);
}

/* The main sweep is the earliest of a CPU with no variant that sets a budget and is two-way. */
static int main_sweep_first(const void *a, const void *b)
{
    const struct sweep *sweeps[] = { a, b };
    int marks[2];

    for (size_t i = 0; i < 2; i++) {
        const struct rm_curve *curve = &sweeps[i]->curve;

        marks[i] = 8 * !curve->conditions.experimental + 4 * !curve->conditions.variant +
                   2 * curve->sets_budget + rm_text_equal(curve->conditions.direction, "two-way");
    }
    if (marks[0] != marks[1])
        return marks[1] - marks[0];
    return sweeps[0]->order < sweeps[1]->order ? -1 : 1;
}

bool rm_fit_curves(struct rm_model *model, const struct rm_run *const *runs, size_t run_count,
                   struct rm_error *err)
{
    struct sorter sorter = { .model = model };

    for (size_t r = 0; r < run_count; r++) {
        for (size_t i = 0; i < runs[r]->sample_count; i++) {
            if (sorter.sweep_count <= RM_MODEL_MOST_CURVES)
                add_sample(&sorter, runs[r], &runs[r]->samples[i]);
        }
    }

    bool bounded = sorter.sweep_count <= RM_MODEL_MOST_CURVES;

    for (size_t i = 0; i < sorter.sweep_count && bounded; i++)
        fit_sweep(model, &sorter.sweeps[i]);
    for (size_t i = 0; i < sorter.sweep_count; i++)
        if (sorter.sweeps[i].curve.fit.point_count)
            judge_sweep(&sorter, &sorter.sweeps[i]);
    rm_sort(sorter.sweeps, sorter.sweep_count, sizeof(*sorter.sweeps), main_sweep_first);
    for (size_t i = 0; i < sorter.sweep_count; i++) {
        struct sweep *sweep = &sorter.sweeps[i];

        if (sweep->curve.fit.point_count)
            *RM_APPEND(model->curves, model->curve_count) = sweep->curve;
        free(sweep->readings);
        free(sweep->sources);
        free(sweep->checks);
        rm_names_clear(&sweep->port_names);
    }
    rm_run_machines_clear(&sorter.machines);
    free(sorter.sweeps);
    rm_names_clear(&sorter.sweep_keys);
    return bounded || rm_reject(err,
                                "the sweeps have more than %d different conditions. Fit "
                                "fewer at a time",
                                RM_MODEL_MOST_CURVES);
}
