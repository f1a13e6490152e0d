#include "diagnosis/compare.h"

#include <math.h>
#include <stdlib.h>

#include "base/alloc.h"
#include "base/json.h"
#include "base/text.h"
#include "base/units.h"
#include "diagnosis/compare/compare_internal.h"
#include "results/bins.h"

const char *const rm_compare_verdict_names[] = { "incomparable", "no-regression", "regression",
                                                 "incomplete", NULL };

static const struct rm_field shift_fields[] = {
    RM_FIELD(struct rm_shift, probe, TEXT),
    RM_FIELD(struct rm_shift, what, TEXT),
    RM_FIELD(struct rm_shift, host, TEXT),
    RM_FIELD(struct rm_shift, nic, TEXT),
    RM_FIELD(struct rm_shift, unit, TEXT),
    RM_FIELD(struct rm_shift, before, REAL),
    RM_FIELD(struct rm_shift, after, REAL),
    RM_KEYED_FIELD("speed", struct rm_shift, speed.value, REAL),
    RM_KEYED_FIELD("speed_low", struct rm_shift, speed.low, REAL),
    RM_KEYED_FIELD("speed_high", struct rm_shift, speed.high, REAL),
    { 0 },
};

static const struct rm_field fault_fields[] = {
    RM_FIELD(struct rm_finding, id, TEXT),
    RM_FIELD(struct rm_finding, host, TEXT),
    RM_FIELD(struct rm_finding, nic, TEXT),
    RM_FIELD(struct rm_finding, message, TEXT),
    { 0 },
};

static const struct rm_field change_fields[] = {
    RM_FIELD(struct rm_change, what, TEXT),
    RM_FIELD(struct rm_change, before, TEXT),
    RM_FIELD(struct rm_change, after, TEXT),
    { 0 },
};

void rm_comparison_add_shift(struct rm_comparison *comparison, struct rm_shift shift)
{
    rm_fields_keep(&shift, shift_fields, &comparison->strings);
    if (shift.speed.value < 1)
        *RM_APPEND(comparison->slower, comparison->slower_count) = shift;
    else
        *RM_APPEND(comparison->faster, comparison->faster_count) = shift;
}

static int by_size_of_shift(const void *a, const void *b)
{
    const struct rm_shift *p = a, *q = b;
    double first = fabs(log(p->speed.value)), second = fabs(log(q->speed.value));

    return (first < second) - (first > second);
}

bool rm_run_is_software(const struct rm_run *run)
{
    for (size_t i = 0; i < run->sample_count; i++) {
        if (run->samples[i].software)
            return true;
    }
    return false;
}

const char *rm_compare_obstacle(struct rm_names *strings, const struct rm_run *before,
                                const struct rm_run *after)
{
    const struct rm_run *const runs[SIDES] = { before, after };
    const char *machines[SIDES];

    for (int side = 0; side < SIDES; side++) {
        machines[side] = rm_json_get_string(rm_run_usual_topology(runs[side]), "machine");
        if (!runs[side]->sample_count && !runs[side]->failure_count)
            return side == BEFORE ? "the first has no samples" : "the second has no samples";
    }
    if (runs[BEFORE]->origin != runs[AFTER]->origin) {
        return rm_names_keepf(strings, "the first is %s and the second is %s",
                              rm_origin_names[runs[BEFORE]->origin],
                              rm_origin_names[runs[AFTER]->origin]);
    }
    if (runs[AFTER]->sample_count &&
        rm_run_is_software(runs[BEFORE]) != rm_run_is_software(runs[AFTER]))
        return "one used software RDMA and the other a NIC";
    if (machines[BEFORE] && machines[AFTER] && !rm_text_equal(machines[BEFORE], machines[AFTER])) {
        return rm_names_keepf(strings, "the first ran on %s and the second on %s", machines[BEFORE],
                              machines[AFTER]);
    }
    return NULL;
}

static void warn_of_unmatched_probes(struct rm_comparison *comparison,
                                     const struct rm_run *const runs[SIDES])
{
    struct rm_names probes[SIDES] = { 0 };

    for (int side = 0; side < SIDES; side++) {
        for (size_t i = 0; i < runs[side]->sample_count; i++)
            rm_names_add(&probes[side], rm_or_empty(runs[side]->samples[i].probe));
    }
    for (size_t i = 0; i < probes[BEFORE].count; i++) {
        if (rm_names_find(&probes[AFTER], probes[BEFORE].items[i]) < 0) {
            rm_warn(&comparison->warnings, RM_ID_NOT_REPEATED,
                    "The second run has no %s samples, so that is not compared.",
                    probes[BEFORE].items[i]);
        }
    }
    for (size_t i = 0; i < probes[AFTER].count; i++)
        if (rm_names_find(&probes[BEFORE], probes[AFTER].items[i]) < 0)
            rm_warn(&comparison->warnings, RM_ID_NOT_REPEATED,
                    "The first run has no %s samples, so that is not compared.",
                    probes[AFTER].items[i]);
    rm_names_clear(&probes[BEFORE]);
    rm_names_clear(&probes[AFTER]);
}

/* Returns why no speeds could be compared, or NULL. */
static const char *compare_speeds(struct rm_comparison *comparison,
                                  const struct rm_run *const runs[SIDES],
                                  const struct rm_verdicts verdicts[SIDES])
{
    if (rm_run_is_software(runs[BEFORE])) {
        rm_warn(&comparison->warnings, RM_ID_SOFTWARE_RDMA,
                "Software RDMA is judged on whether it works, so no speeds were compared.");
        return NULL;
    }

    size_t shared = rm_compare_figures(comparison, runs, verdicts),
           judged = comparison->compared_count;

    if (!shared)
        return "they have no measurement in common, by probe, operation, size and QP count";
    if (!judged)
        return "they have too few repeats to show their noise. Measure each figure twice or more";
    if (judged < shared) {
        rm_warn(&comparison->warnings, RM_ID_NOISE_UNKNOWN,
                "%zu figures have too few repeats to show their noise, and were left out.",
                shared - judged);
    }
    rm_compare_knees(comparison, runs);
    rm_sort(comparison->slower, comparison->slower_count, sizeof(struct rm_shift),
            by_size_of_shift);
    rm_sort(comparison->faster, comparison->faster_count, sizeof(struct rm_shift),
            by_size_of_shift);
    return NULL;
}

static const char *sum_up(struct rm_comparison *comparison)
{
    size_t slower = comparison->slower_count, faults = comparison->new_faults.count;
    struct rm_shown compared = rm_show_count((int64_t)comparison->compared_count);

    if (slower || faults) {
        comparison->verdict = RM_COMPARE_REGRESSION;
        if (!slower)
            return rm_names_keepf(&comparison->strings, "Regression: %zu new fault%s.", faults,
                                  rm_plural(faults));
        return rm_names_keepf(&comparison->strings,
                              "Regression: %zu of %s figures got slower, with %zu new fault%s.",
                              slower, compared.text, faults, rm_plural(faults));
    }
    comparison->verdict = comparison->gaps.count ? RM_COMPARE_INCOMPLETE : RM_COMPARE_NO_REGRESSION;
    if (comparison->gaps.count)
        return "Incomplete: nothing got worse, but the second run left something untested.";
    if (!comparison->compared_count)
        return "No regression: there is no new fault.";
    return rm_names_keepf(
        &comparison->strings,
        "No regression: none of %s figures got slower beyond the noise and by over "
        "%g%%; %zu got faster.",
        compared.text, 100 * comparison->threshold, comparison->faster_count);
}

void rm_compare(struct rm_comparison *comparison, const struct rm_run *before,
                const struct rm_run *after, double threshold)
{
    struct rm_renamed_run renamed = rm_rename_ports(before, after);
    const struct rm_run *const runs[SIDES] = { &renamed.run, after };
    const char *reason = rm_compare_obstacle(&comparison->strings, before, after);

    comparison->origin = after->origin;
    comparison->threshold = threshold;
    rm_compare_setups(comparison, (const struct rm_run *[SIDES]){ before, after });
    if (!reason) {
        struct rm_verdicts verdicts[SIDES] = { rm_verdicts_of(runs[BEFORE], NULL),
                                               rm_verdicts_of(after, NULL) };

        rm_compare_faults(comparison, runs, verdicts);
        warn_of_unmatched_probes(comparison, runs);
        reason = compare_speeds(comparison, runs, verdicts);
        rm_verdicts_clear(&verdicts[BEFORE]);
        rm_verdicts_clear(&verdicts[AFTER]);
    }
    if (reason && !comparison->new_faults.count)
        comparison->headline =
            rm_names_keepf(&comparison->strings, "The runs cannot be compared: %s.", reason);
    else
        comparison->headline = sum_up(comparison);
    rm_renamed_run_clear(&renamed);
}

static json_t *faults_to_json(const struct rm_findings *faults)
{
    return rm_fields_write_list(faults->items, faults->count, sizeof(*faults->items), fault_fields);
}

static json_t *names_to_json(const struct rm_names *names)
{
    return rm_json_strings((const char *const *)names->items, names->count);
}

static json_t *shifts_to_json(const struct rm_shift *shifts, size_t count)
{
    json_t *list = rm_fields_write_list(shifts, count, sizeof(*shifts), shift_fields);

    for (size_t i = 0; i < count; i++)
        json_object_set_new(json_array_get(list, i), "peers", names_to_json(&shifts[i].peers));
    return list;
}

json_t *rm_comparison_to_json(const struct rm_comparison *c)
{
    json_t *document = rm_json_document("railmap-comparison", 1), *changes = json_array();

    for (size_t i = 0; i < c->change_count; i++) {
        json_t *change = rm_fields_write(json_object(), &c->changes[i], change_fields);

        json_object_set_new(change, "hosts", names_to_json(&c->changes[i].hosts));
        json_object_set_new(change, "devices", names_to_json(&c->changes[i].devices));
        json_array_append_new(changes, change);
    }
    json_object_set_new(document, "origin", json_string(rm_origin_names[c->origin]));
    json_object_set_new(document, "verdict", json_string(rm_compare_verdict_names[c->verdict]));
    json_object_set_new(document, "headline", rm_json_string(c->headline));
    json_object_set_new(document, "threshold", rm_json_real(c->threshold));
    json_object_set_new(document, "compared", rm_json_count((int64_t)c->compared_count));
    json_object_set_new(document, "slower", shifts_to_json(c->slower, c->slower_count));
    json_object_set_new(document, "faster", shifts_to_json(c->faster, c->faster_count));
    json_object_set_new(document, "new_faults", faults_to_json(&c->new_faults));
    json_object_set_new(document, "mended_faults", faults_to_json(&c->fixed_faults));
    json_object_set_new(document, "gaps", faults_to_json(&c->gaps));
    json_object_set_new(document, "changes", changes);
    json_object_set_new(document, "warnings", rm_warnings_to_json(&c->warnings));
    return document;
}

enum rm_status rm_comparison_status(const struct rm_comparison *comparison)
{
    static const enum rm_status statuses[] = {
        [RM_COMPARE_INCOMPARABLE] = RM_BAD_INPUT,
        [RM_COMPARE_NO_REGRESSION] = RM_OK,
        [RM_COMPARE_REGRESSION] = RM_FAULT,
        [RM_COMPARE_INCOMPLETE] = RM_UNFINISHED,
    };

    return statuses[comparison->verdict];
}

void rm_comparison_destroy(struct rm_comparison *comparison)
{
    if (!comparison)
        return;
    for (size_t i = 0; i < comparison->change_count; i++) {
        rm_names_clear(&comparison->changes[i].hosts);
        rm_names_clear(&comparison->changes[i].devices);
    }
    for (size_t i = 0; i < comparison->slower_count; i++)
        rm_names_clear(&comparison->slower[i].peers);
    for (size_t i = 0; i < comparison->faster_count; i++)
        rm_names_clear(&comparison->faster[i].peers);
    free(comparison->slower);
    free(comparison->faster);
    rm_findings_clear(&comparison->new_faults);
    rm_findings_clear(&comparison->fixed_faults);
    rm_findings_clear(&comparison->gaps);
    free(comparison->changes);
    rm_findings_clear(&comparison->warnings);
    rm_names_clear(&comparison->strings);
    free(comparison);
}
