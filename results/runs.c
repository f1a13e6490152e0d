#include "results/runs.h"

#include <math.h>
#include <stdlib.h>
#include <time.h>

#include "base/alloc.h"
#include "base/json.h"
#include "base/text.h"

/* A port that works with one of these may fail with another. */
static const char *const path_settings[] = { "gpu-access", "mtu",       "port", "traffic-class",
                                             "sl",         "gid-index", "pkey" };

double rm_run_started_s(const struct rm_run *run)
{
    const char *text = rm_json_get_string(run->header, "started");
    struct tm parts = { 0 };
    const char *end = text ? strptime(text, "%Y-%m-%dT%H:%M:%SZ", &parts) : NULL;

    return end && !*end && run->origin != RM_ORIGIN_IMPORTED ? (double)timegm(&parts) : NAN;
}

const char *rm_run_started(const struct rm_run *run)
{
    return isnan(rm_run_started_s(run)) ? NULL : rm_json_get_string(run->header, "started");
}

size_t rm_run_retests(const struct rm_run *run)
{
    return (size_t)RM_MAX(rm_json_get_count(rm_run_other(run, "fleet"), "runs"), 0);
}

static const char *setting_of(struct rm_names *texts, const json_t *settings, const char *name)
{
    const json_t *value = json_object_get(settings, name);

    if (json_is_number(value) && json_number_value(value) >= 0)
        return rm_names_keepf(texts, "--%s %g", name, json_number_value(value));
    if (json_is_string(value) && !rm_text_equal(json_string_value(value), "auto"))
        return rm_names_keepf(texts, "--%s %s", name, json_string_value(value));
    return rm_names_keepf(texts, "no --%s", name);
}

/* What runs must agree in, as phrases that `texts` keeps. One that is unknown is NULL. */
struct traits {
    const char *items[3 + RM_COUNT(path_settings)];
};

static struct traits traits_of(struct rm_names *texts, const struct rm_run *run)
{
    const json_t *settings = json_object_get(run->header, "settings");
    const char *machine = rm_json_get_string(rm_run_usual_topology(run), "machine");
    const struct rm_sample *result = NULL;

    for (size_t i = 0; i < run->sample_count && !result; i++)
        result = run->samples[i].nic ? &run->samples[i] : NULL;

    struct traits traits = { {
        rm_names_keepf(texts, "%s results", rm_origin_names[run->origin]),
        machine ? rm_names_keepf(texts, "hosts of %s", machine) : NULL,
        !result            ? NULL
        : result->software ? "software RDMA"
                           : "RDMA NICs",
    } };

    for (size_t i = 0; settings && i < RM_COUNT(path_settings); i++)
        traits.items[3 + i] = setting_of(texts, settings, path_settings[i]);
    return traits;
}

bool rm_runs_check(const struct rm_run *one, const struct rm_run *other, struct rm_error *err)
{
    struct rm_names texts = { 0 };
    struct traits traits[] = { traits_of(&texts, one), traits_of(&texts, other) };
    bool alike =
        (!json_object_get(one->header, "bundle") && !json_object_get(other->header, "bundle")) ||
        rm_reject(err, "a bundle cannot be joined to another run, because its host names "
                       "were replaced");

    for (size_t i = 0; alike && i < RM_COUNT(traits->items); i++) {
        const char *first = traits[0].items[i], *second = traits[1].items[i];

        if (first && second && !rm_text_equal(first, second))
            alike = rm_reject(err, "the runs cannot be joined: %s has %s, and %s has %s",
                              one->folder ? one->folder : "one", first,
                              other->folder ? other->folder : "the other", second);
    }
    rm_names_clear(&texts);
    return alike;
}

/* Rehearsals may start in the same second. Runs with no time keep the order that they came in. */
static bool is_before(const struct rm_run *one, const struct rm_run *other)
{
    double gap_s = rm_run_started_s(other) - rm_run_started_s(one);

    return gap_s > 0 || (gap_s == 0 && rm_run_retests(one) < rm_run_retests(other));
}

bool rm_runs_add(struct rm_runs *runs, struct rm_run *run, struct rm_error *err)
{
    size_t at = runs->count;

    for (size_t i = 0; i < runs->count; i++) {
        if (!rm_runs_check(runs->items[i], run, err)) {
            rm_run_destroy(run);
            return false;
        }
    }
    rm_run_adopt_names(run, &runs->hosts);
    *RM_APPEND(runs->items, runs->count) = run;
    for (; at && is_before(run, runs->items[at - 1]); at--)
        runs->items[at] = runs->items[at - 1];
    runs->items[at] = run;
    return true;
}

/* A copy of a run is the same run. */
static bool has_run(const struct rm_runs *runs, const struct rm_run *run)
{
    for (size_t i = 0; i < runs->count; i++)
        if (json_equal(runs->items[i]->header, run->header))
            return true;
    return false;
}

bool rm_runs_add_earlier(struct rm_runs *runs, const struct rm_run *retest, struct rm_error *err)
{
    const json_t *folders = json_object_get(rm_run_other(retest, "fleet"), "folders");

    for (size_t i = 0; i < json_array_size(folders); i++) {
        const char *folder = json_string_value(json_array_get(folders, i));
        struct rm_run *run = folder ? rm_run_load(folder, &(struct rm_error){ 0 }) : NULL;

        /* The folder may hold a newer run by now. */
        if (!run || has_run(runs, run) || is_before(retest, run))
            rm_run_destroy(run);
        else if (!rm_runs_add(runs, run, err))
            return false;
    }
    return true;
}

/* Whether one of the first `count` runs has that start, or lies in that folder. */
static bool is_among(const struct rm_runs *runs, size_t count, const char *started,
                     const char *folder)
{
    bool found = false;

    for (size_t i = 0; !found && i < count; i++) {
        const struct rm_run *run = runs->items[i];
        char *path = run->folder ? realpath(run->folder, NULL) : NULL;

        found =
            rm_text_equal(rm_run_started(run), started) || (path && rm_text_equal(path, folder));
        free(path);
    }
    return found;
}

/* Another run in the place of one that came before a retest would hide that one's faults. */
static bool lacks_earlier(const struct rm_runs *runs, size_t at)
{
    const json_t *fleet = rm_run_other(runs->items[at], "fleet");
    const json_t *starts = json_object_get(fleet, "started");
    const json_t *folders = json_object_get(fleet, "folders");

    for (size_t i = 0; i < json_array_size(starts); i++)
        if (!is_among(runs, at, json_string_value(json_array_get(starts, i)),
                      json_string_value(json_array_get(folders, i))))
            return true;
    return rm_run_retests(runs->items[at]) > at;
}

const struct rm_run *rm_runs_orphan(const struct rm_runs *runs)
{
    for (size_t i = runs->count; i-- > 0;)
        if (lacks_earlier(runs, i))
            return runs->items[i];
    return NULL;
}

bool rm_runs_load(struct rm_runs *runs, const struct rm_words *paths,
                  struct rm_run *(*load)(const char *path, struct rm_error *err),
                  struct rm_error *err)
{
    for (size_t i = 0; i < paths->count; i++) {
        struct rm_run *run = load(paths->items[i], err);

        if (!run || !rm_runs_add(runs, run, err))
            return false;
    }

    const struct rm_run *orphan = rm_runs_orphan(runs);

    return !orphan || rm_runs_add_earlier(runs, orphan, err);
}

void rm_runs_clear(struct rm_runs *runs)
{
    for (size_t i = 0; i < runs->count; i++)
        rm_run_destroy(runs->items[i]);
    free((void *)runs->items);
    rm_names_clear(&runs->hosts);
    *runs = (struct rm_runs){ 0 };
}

const struct rm_run *rm_runs_main(const struct rm_runs *runs)
{
    const struct rm_run *widest = NULL;

    for (size_t i = runs->count; i-- > 0;) {
        const struct rm_run *run = runs->items[i];

        for (size_t sample = 0; sample < run->sample_count; sample++)
            if (rm_text_equal(run->samples[sample].probe, RM_PROBE_MSGRATE))
                return run;
        widest = widest && widest->host_count >= run->host_count ? widest : run;
    }
    return widest;
}

json_t *rm_runs_other(const struct rm_runs *runs, const char *kind)
{
    json_t *record = NULL;

    for (size_t i = runs->count; !record && i-- > 0;)
        record = rm_run_other(runs->items[i], kind);
    return record;
}
