/* What changed between two runs, apart from their figures: firmware, driver, topology, settings. */
#include <stdlib.h>

#include "base/alloc.h"
#include "base/json.h"
#include "base/text.h"
#include "diagnosis/compare/compare_internal.h"
#include "results/bins.h"
#include "topologies/difference.h"
#include "topologies/snapshot.h"

enum { DEEPEST = 4 };

struct differ {
    struct rm_comparison *comparison;
    size_t first;
    struct rm_names keys; /* of the comparison's changes, from number `first` */
    const char *host;     /* the host that is being compared, or NULL */
};

static void add_change(struct differ *differ, const char *device, const char *what,
                       const char *before, const char *after)
{
    struct rm_comparison *comparison = differ->comparison;
    struct rm_names *strings = &comparison->strings;
    size_t index = differ->first + (size_t)rm_names_addf(&differ->keys, "%s\n%s\n%s", what,
                                                         rm_or_empty(before), rm_or_empty(after));

    if (index == comparison->change_count) {
        *RM_APPEND(comparison->changes, comparison->change_count) = (struct rm_change){
            .what = rm_names_keep(strings, what),
            .before = rm_names_keep(strings, before),
            .after = rm_names_keep(strings, after),
        };
    }
    if (differ->host)
        rm_names_add(&comparison->changes[index].hosts, differ->host);
    if (device)
        rm_names_add(&comparison->changes[index].devices, device);
}

/* Adds each leaf of `value` to `flat` as text, under its dotted path. Frees `name`. */
static void flatten(json_t *flat, char *name, json_t *value, int depth)
{
    const char *key;
    json_t *member;

    if (rm_text_equal(name, "identities")) {
        /* A replaced card is one change, which the trends list. */
    } else if (json_is_object(value) && depth < DEEPEST) {
        json_object_foreach (value, key, member)
            flatten(flat, rm_format("%s%s%s", name, *name ? "." : "", key), member, depth + 1);
    } else if (json_is_object(json_array_get(value, 0))) {
        /* Only the status of doctor's checks is compared, because their messages vary. */
        for (size_t i = 0; i < json_array_size(value); i++) {
            const char *id = rm_json_get_string(json_array_get(value, i), "id");

            if (id)
                flatten(flat, rm_format("%s.%s", name, id),
                        json_object_get(json_array_get(value, i), "status"), depth + 1);
        }
    } else if (json_is_string(value)) {
        json_object_set(flat, name, value);
    } else if (value && !json_is_null(value) &&
               !(json_is_array(value) && !json_array_size(value))) {
        char *text = json_dumps(value, JSON_ENCODE_ANY | JSON_COMPACT | JSON_REAL_PRECISION(9));

        json_object_set_new(flat, name, rm_json_string(text));
        free(text);
    }
    free(name);
}

static void compare_json(struct differ *differ, const char *name, json_t *before, json_t *after)
{
    if (!before || !after || json_equal(before, after))
        return;

    json_t *flat[SIDES] = { json_object(), json_object() }, *value;
    const char *key;

    flatten(flat[BEFORE], rm_strdup(name), before, 0);
    flatten(flat[AFTER], rm_strdup(name), after, 0);
    json_object_foreach (flat[BEFORE], key, value) {
        if (!json_equal(value, json_object_get(flat[AFTER], key)))
            add_change(differ, NULL, key, json_string_value(value),
                       rm_json_get_string(flat[AFTER], key));
    }
    json_object_foreach (flat[AFTER], key, value) {
        if (!json_object_get(flat[BEFORE], key))
            add_change(differ, NULL, key, NULL, json_string_value(value));
    }
    json_decref(flat[BEFORE]);
    json_decref(flat[AFTER]);
}

/* Caches the last comparison, because identical hosts share one snapshot. */
struct last_answer {
    json_t *snapshots[SIDES];
    struct rm_host_changes changes;
};

static void compare_topologies(struct differ *differ, struct last_answer *last, json_t *before,
                               json_t *after)
{
    if (before != last->snapshots[BEFORE] || after != last->snapshots[AFTER]) {
        struct rm_host *old_host = before ? rm_host_from_json(before, NULL) : NULL;
        struct rm_host *new_host = after ? rm_host_from_json(after, NULL) : NULL;

        rm_host_changes_clear(&last->changes);
        *last = (struct last_answer){ .snapshots = { before, after } };
        if (old_host && new_host)
            rm_host_compare(old_host, new_host, RM_ASPECT_ALL, &last->changes);
        rm_host_destroy(old_host);
        rm_host_destroy(new_host);
    }
    for (size_t i = 0; i < last->changes.count; i++) {
        const struct rm_host_change *change = &last->changes.items[i];

        add_change(differ, change->subject, change->what, change->before, change->after);
    }
}

static void list_unmatched_hosts(struct differ *differ, const struct rm_run *run,
                                 const struct rm_run *other, const char *before, const char *after)
{
    for (size_t i = 0; i < run->host_count; i++) {
        differ->host = run->hosts[i].name;
        if (!rm_run_host(other, differ->host))
            add_change(differ, NULL, "host", before, after);
    }
}

/*
 * How each probe posted, which a fall-back or a calibration can change unasked: its way, and the
 * most threads. The check of a knee is left out, because it varies both on purpose.
 */
static json_t *postings_of(const struct rm_run *run)
{
    json_t *facts = json_object();

    for (size_t i = 0; i < run->sample_count; i++) {
        const struct rm_sample *s = &run->samples[i];

        if (rm_text_equal(s->variant, RM_VARIANT_KNEE_CHECK))
            continue;
        if (!json_object_get(facts, s->probe))
            json_object_set_new(facts, s->probe, json_object());

        json_t *own = json_object_get(facts, s->probe);
        const char *way = rm_json_get_string(own, "posting");

        if (s->posting && !rm_text_equal(way, s->posting))
            json_object_set_new(own, "posting", rm_json_string(way ? "mixed" : s->posting));
        if (s->threads > rm_json_get_count(own, "threads"))
            json_object_set_new(own, "threads", json_integer(s->threads));
    }
    return facts;
}

/* What only one run records is no change. */
static void compare_postings(struct differ *differ, const struct rm_run *const runs[SIDES])
{
    json_t *facts[SIDES] = { postings_of(runs[BEFORE]), postings_of(runs[AFTER]) }, *before, *value;
    const char *probe, *key;

    json_object_foreach (facts[BEFORE], probe, before) {
        json_object_foreach (before, key, value) {
            char *name = rm_format("%s.%s", probe, key);

            compare_json(differ, name, value,
                         json_object_get(json_object_get(facts[AFTER], probe), key));
            free(name);
        }
    }
    json_decref(facts[BEFORE]);
    json_decref(facts[AFTER]);
}

void rm_compare_setups(struct rm_comparison *comparison, const struct rm_run *const runs[SIDES])
{
    static const char *const header_keys[] = { "railmap", "settings" };
    const struct rm_run *before = runs[BEFORE], *after = runs[AFTER];
    struct differ differ = { comparison, comparison->change_count };
    struct last_answer last = { 0 };
    bool any_in_both = false;

    for (size_t i = 0; i < before->host_count; i++) {
        const struct rm_run_host *host = &before->hosts[i], *same = rm_run_host(after, host->name);

        differ.host = host->name;
        any_in_both |= same != NULL;
        if (same) {
            compare_topologies(&differ, &last, host->topology, same->topology);
            compare_json(&differ, "", host->details, same->details);
        }
    }
    differ.host = NULL;
    if (!any_in_both && before->host_count && after->host_count) {
        compare_topologies(&differ, &last, rm_run_usual_topology(before),
                           rm_run_usual_topology(after));
        compare_json(&differ, "", before->hosts[0].details, after->hosts[0].details);
    }
    for (size_t i = 0; i < RM_COUNT(header_keys); i++) {
        compare_json(&differ, header_keys[i], json_object_get(before->header, header_keys[i]),
                     json_object_get(after->header, header_keys[i]));
    }
    compare_postings(&differ, runs);
    list_unmatched_hosts(&differ, before, after, "present", "absent");
    list_unmatched_hosts(&differ, after, before, "absent", "present");
    rm_host_changes_clear(&last.changes);
    rm_names_clear(&differ.keys);
}
