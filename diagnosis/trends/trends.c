/* Reads the runs in turn, and gives the verdict on all of them. */
#include "diagnosis/trends.h"

#include <math.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/buffer.h"
#include "base/json.h"
#include "base/text.h"
#include "diagnosis/join.h"
#include "diagnosis/trends/trends_internal.h"
#include "results/import.h"
#include "results/runs.h"

#define HISTORY_FIELD(member, kind) RM_FIELD(struct rm_history, member, kind)
#define HISTORY_FIELDS(...)                                                                        \
    (const struct rm_field[])                                                                      \
    {                                                                                              \
        HISTORY_FIELD(host, TEXT), HISTORY_FIELD(nic, TEXT), HISTORY_FIELD(message, TEXT),         \
            __VA_ARGS__,                                                                           \
        {                                                                                          \
            0                                                                                      \
        }                                                                                          \
    }

/* What is wrong with the list of runs. */
struct order {
    struct rm_names marks; /* what identifies each run, in step with `paths` */
    const char **paths;
    const struct rm_trend_run *dated; /* the last run with a time */
    struct rm_findings faults;
    const char *refusal;
};

/* Rehearsals can start in one second, so a run is known by its results as well. */
static char *mark_of(const struct rm_run *run, const char *path)
{
    double sum = 0;

    if (!rm_run_started(run)) {
        char *real = realpath(path, NULL);

        return real ? real : rm_strdup(path);
    }
    for (size_t i = 0; i < run->sample_count; i++)
        sum += fmax(run->samples[i].bytes_per_s, 0);
    return rm_format("%s %a %zu %s", rm_run_started(run), sum, run->note_count,
                     rm_or_empty(rm_json_get_string(run->header, "command")));
}

/* Returns whether the run belongs in the series. */
static bool check_order(struct order *order, struct rm_series *series, const struct rm_run *first,
                        const struct rm_run *run, const struct rm_trend_run *entry)
{
    struct rm_finding fault = rm_finding_of(RM_ID_RUN_ORDER);
    const char *obstacle = rm_compare_obstacle(series->strings, first, run);
    char *mark = mark_of(run, entry->path);
    size_t known = order->marks.count, number = (size_t)rm_names_add(&order->marks, mark);

    free(mark);
    if (obstacle && run != first && !order->refusal)
        order->refusal = rm_names_keepf(series->strings, "%s and %s cannot be compared: %s.",
                                        series->trends->runs->path, entry->path, obstacle);
    if (number < known) {
        rm_findings_addf(&order->faults, fault, "%s is the same run as %s, so it counts once.",
                         entry->path, order->paths[number]);
        return false;
    }
    *RM_APPEND(order->paths, known) = entry->path;
    if (entry->started && order->dated && strcmp(entry->started, order->dated->started) < 0)
        rm_findings_addf(&order->faults, fault,
                         "%s (%s) is older than %s (%s), which is given before it.", entry->path,
                         entry->started, order->dated->path, order->dated->started);
    order->dated = entry->started ? entry : order->dated;
    return true;
}

static size_t current_count(const struct rm_histories *list)
{
    size_t count = 0;

    for (size_t i = 0; i < list->count; i++)
        count += list->items[i].current;
    return count;
}

static void add_count(struct rm_buffer *list, size_t count, const char *noun)
{
    if (count)
        rm_buffer_printf(list, "%s%zu %s%s", list->length ? ", " : "", count, noun,
                         rm_plural(count));
}

static void judge_series(struct rm_series *series, const struct order *order, bool software)
{
    struct rm_trends *trends = series->trends;
    struct rm_comparison *comparison = trends->comparison;
    size_t unjudged = software ? 0 : rm_find_drifts(series);

    rm_find_rising_counters(series);
    rm_find_returning_faults(series);
    rm_findings_add_all(&comparison->gaps, &order->faults);
    if (!software && !trends->judged_ports)
        rm_findings_addf(&comparison->gaps, rm_finding_of(RM_ID_TOO_FEW_RUNS),
                         "No port has pair tests in %d runs, so a drift would not show.",
                         RM_TRENDS_LEAST_RUNS);
    else if (unjudged)
        rm_warn(&comparison->warnings, RM_ID_TOO_FEW_RUNS,
                "%zu port%s a rate in fewer than %d runs with one card, so a drift would not show.",
                unjudged, unjudged == 1 ? " has" : "s have", RM_TRENDS_LEAST_RUNS);

    struct rm_buffer worse = { 0 };

    add_count(&worse, trends->drifting.count, "drifting rate");
    add_count(&worse, current_count(&trends->rising), "rising error counter");
    add_count(&worse, current_count(&trends->returning), "recurring fault");
    add_count(&worse, comparison->new_faults.count, "new fault");
    add_count(&worse, comparison->slower_count, "slower figure");
    if (worse.length) {
        comparison->verdict = RM_COMPARE_REGRESSION;
        comparison->headline = rm_names_keepf(series->strings, "Regression over %zu runs: %s.",
                                              trends->run_count, worse.text);
    } else if (comparison->verdict != RM_COMPARE_INCOMPARABLE && comparison->gaps.count) {
        comparison->verdict = RM_COMPARE_INCOMPLETE;
        comparison->headline = "Incomplete: nothing got worse, but the evidence has gaps.";
    } else if (comparison->verdict != RM_COMPARE_INCOMPARABLE) {
        comparison->headline = rm_names_keepf(
            series->strings, "%s Over all %zu runs, no %sfault is back.", comparison->headline,
            trends->run_count, software ? "" : "port drifts and no ");
    }
    rm_buffer_clear(&worse);
}

/* Reading a run takes longer than judging it, so the next one is read meanwhile. */
struct reader {
    const char *path;
    struct rm_run *run;
    struct rm_error *err;
};

static void *read_run(void *argument)
{
    struct reader *reader = argument;

    reader->run = reader->path ? rm_run_load_or_import(reader->path, reader->err) : NULL;
    return NULL;
}

/* Frees the runs before `at`, except those that may be compared and those with an open fault. */
static void release_runs(struct rm_series *series, size_t at)
{
    for (size_t i = 1; i < at; i++) {
        if (series->runs[i] && i != series->trends->first && i != series->trends->last &&
            !rm_series_needs(series, i)) {
            rm_run_destroy(series->runs[i]);
            series->runs[i] = NULL;
        }
    }
}

static bool pass_together(const struct rm_runs *runs)
{
    struct rm_diagnosis *joint = rm_diagnose_runs(runs, NULL);
    bool pass = joint->verdict == RM_CLUSTER_PASS;

    for (size_t i = 1; i < runs->count; i++)
        pass = pass && rm_runs_check(runs->items[0], runs->items[i], &(struct rm_error){ 0 });
    rm_diagnosis_destroy(joint);
    return pass;
}

struct rm_trends *rm_trends_of(const char *const *paths, size_t count, double threshold,
                               struct rm_error *err)
{
    struct rm_trends *trends = rm_alloc(1, sizeof(*trends));
    struct rm_comparison *comparison = rm_alloc(1, sizeof(*comparison));
    struct rm_run **runs = rm_alloc(count, sizeof(*runs)), *run = NULL;
    struct rm_series series = { trends, runs, .strings = &comparison->strings };
    size_t whole_runs = 0;    /* those that are neither prologs nor retests */
    bool only_retests = true; /* follow the first run */
    struct rm_names hosts = { 0 };
    struct order order = { 0 };
    struct reader next = { paths[0], .err = err };
    pthread_t thread;

    *trends = (struct rm_trends){ comparison, rm_alloc(count, sizeof(*trends->runs)), count,
                                  .usual.values = rm_alloc(count, sizeof(double)) };
    read_run(&next);
    for (size_t at = 0; at < count; at++) {
        if (!(run = runs[at] = next.run))
            break;
        next.path = at + 1 < count ? paths[at + 1] : NULL;
        if (pthread_create(&thread, NULL, read_run, &next) != 0)
            rm_out_of_memory();
        rm_run_adopt_names(run, &hosts);
        trends->runs[at] = (struct rm_trend_run){
            rm_names_keep(series.strings, paths[at]),
            rm_names_keep(series.strings, rm_run_started(run)),
            rm_text_equal(rm_json_get_string(json_object_get(run->header, "settings"), "preset"),
                          "prolog")
        };
        if (!trends->runs[at].prolog && !rm_run_retests(run)) {
            trends->first = whole_runs++ ? trends->first : at;
            trends->last = at;
        }
        only_retests &= !at || rm_run_retests(run);
        if (!only_retests)
            release_runs(&series, at);
        trends->usual.values[at] = NAN;
        if (check_order(&order, &series, runs[0], run, &trends->runs[at]))
            rm_series_add(&series, at);
        pthread_join(thread, NULL);
    }
    if (!run) {
        rm_trends_destroy(trends);
        trends = NULL;
    } else if (count > 2 && order.refusal) {
        comparison->headline = order.refusal;
        comparison->origin = run->origin;
        comparison->threshold = threshold;
    } else {
        if (whole_runs < 2) {
            trends->first = 0;
            trends->last = count - 1;
        }

        /* A host that an early retest cleared is not in the last one. */
        comparison->all_mended =
            count > 2 && only_retests && pass_together(&(struct rm_runs){ runs, count });
        rm_compare(comparison, runs[trends->first], runs[trends->last], threshold);
        if (count > 2)
            judge_series(&series, &order, rm_run_is_software(runs[trends->first]));
    }
    for (size_t at = 0; at < count; at++)
        rm_run_destroy(runs[at]);
    free((void *)runs);
    rm_series_clear(&series);
    rm_names_clear(&hosts);
    rm_names_clear(&order.marks);
    rm_findings_clear(&order.faults);
    free((void *)order.paths);
    return trends;
}

static json_t *histories_to_json(const struct rm_trends *trends, const struct rm_histories *list,
                                 const struct rm_field *fields)
{
    json_t *array = rm_fields_write_list(list->items, list->count, sizeof(*list->items), fields);

    for (size_t i = 0; i < list->count; i++) {
        json_t *values = json_array();

        for (size_t at = 0; at < trends->run_count; at++)
            json_array_append_new(values, rm_json_real(list->items[i].values[at]));
        json_object_set_new(json_array_get(array, i), "by_run", values);
    }
    return array;
}

json_t *rm_trends_to_json(const struct rm_trends *trends)
{
    static const struct rm_field run_fields[] = {
        RM_FIELD(struct rm_trend_run, path, TEXT),
        RM_FIELD(struct rm_trend_run, started, TEXT),
        { 0 },
    };
    const struct {
        const char *key;
        const struct rm_histories *list;
        const struct rm_field *fields;
    } lists[] = {
        { "drifting", &trends->drifting,
          HISTORY_FIELDS(HISTORY_FIELD(before, REAL), HISTORY_FIELD(after, REAL)) },
        { "rising_counters", &trends->rising,
          HISTORY_FIELDS(HISTORY_FIELD(id, TEXT), HISTORY_FIELD(blames_port, BOOL)) },
        { "returning_faults", &trends->returning,
          HISTORY_FIELDS(HISTORY_FIELD(id, TEXT), HISTORY_FIELD(new_card, BOOL),
                         HISTORY_FIELD(current, BOOL)) },
    };
    json_t *document = rm_comparison_to_json(trends->comparison);

    json_object_set_new(
        document, "runs",
        rm_fields_write_list(trends->runs, trends->run_count, sizeof(*trends->runs), run_fields));
    json_object_set_new(document, "judged_ports", rm_json_count((int64_t)trends->judged_ports));
    for (size_t i = 0; i < RM_COUNT(lists); i++)
        json_object_set_new(document, lists[i].key,
                            histories_to_json(trends, lists[i].list, lists[i].fields));
    return document;
}

static void histories_clear(struct rm_histories *list)
{
    for (size_t i = 0; i < list->count; i++)
        free(list->items[i].values);
    free(list->items);
}

void rm_trends_destroy(struct rm_trends *trends)
{
    if (!trends)
        return;
    histories_clear(&trends->drifting);
    histories_clear(&trends->rising);
    histories_clear(&trends->returning);
    rm_comparison_destroy(trends->comparison);
    free(trends->usual.values);
    free(trends->runs);
    free(trends);
}
