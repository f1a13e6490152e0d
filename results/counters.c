#include "results/counters.h"

#include <math.h>

#include "base/alloc.h"
#include "base/json.h"
#include "base/text.h"
#include "results/probe_names.h"

struct rm_counter_sum *rm_counters_sum(const struct rm_run *run, size_t *count)
{
    struct rm_counter_sum *counters = NULL;
    struct rm_names keys = { 0 };

    *count = 0;
    for (size_t i = 0; i < run->note_count; i++) {
        const struct rm_note *note = &run->notes[i];

        if (note->kind != RM_NOTE_COUNTER)
            continue;

        size_t at = (size_t)rm_names_addf(&keys, "%s\n%s\n%s", rm_or_empty(note->finding.host),
                                          rm_or_empty(note->finding.nic), note->finding.id);

        if (!counters || at == *count)
            *RM_APPEND(counters, *count) = (struct rm_counter_sum){ note };
        if (isnan(note->value))
            counters[at].stuck = note->finding.message;
        else
            counters[at].rise += note->value;
    }
    rm_names_clear(&keys);
    return counters;
}

bool rm_counters_mark(struct rm_run *run, bool read, struct rm_error *err)
{
    json_t *record = json_pack("{s:s, s:I, s:I}", "record", "counters", "samples",
                               (json_int_t)(read ? run->sample_count : 0), "failures",
                               (json_int_t)(read ? run->failure_count : 0));
    bool added = rm_run_add_other(run, record, err);

    json_decref(record);
    return added;
}

static size_t read_over(const struct rm_run *run, const char *key)
{
    return (size_t)RM_MAX(rm_json_get_count(rm_run_other(run, "counters"), key), 0);
}

const struct rm_sample *rm_counters_next_unread(const struct rm_run *run, size_t *cursor)
{
    size_t samples = read_over(run, "samples"), failures = read_over(run, "failures");

    while (*cursor < run->sample_count + run->failure_count) {
        bool failed = *cursor >= run->sample_count;
        size_t i = (*cursor)++ - (failed ? run->sample_count : 0);
        const struct rm_sample *result = failed ? &run->failures[i] : &run->samples[i];

        if (i >= (failed ? failures : samples) && (!result->loopback || run->host_count == 1) &&
            result->peer_count == 1 && result->origin != RM_ORIGIN_IMPORTED &&
            rm_text_equal(result->probe, RM_PROBE_PAIRS))
            return result;
    }
    return NULL;
}
