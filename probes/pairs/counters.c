/* The ports' error counters, before and after the tests. */
#include <stdlib.h>

#include "base/alloc.h"
#include "probes/pairs/pairs_internal.h"

void rm_pairs_free_counters(const struct rm_pairs *pairs, struct rm_counters **counters)
{
    for (size_t host = 0; counters && host < pairs->host_count; host++) {
        const struct rm_host *topology = pairs->session->testbed->hosts[host].topology;

        for (size_t nic = 0; counters[host] && nic < topology->nic_count; nic++)
            json_decref(counters[host][nic].errors);
        free(counters[host]);
    }
    free(counters);
}

struct rm_counters **rm_pairs_read_counters(struct rm_pairs *pairs, struct rm_error *err)
{
    struct rm_testbed *testbed = pairs->session->testbed;
    struct rm_counters **counters = rm_alloc(pairs->host_count, sizeof(*counters));

    for (size_t host = 0; host < pairs->host_count; host++)
        if (testbed->hosts[host].topology && !testbed->hosts[host].silent)
            counters[host] = rm_alloc(testbed->hosts[host].topology->nic_count, sizeof(**counters));
    if (testbed->ops->count(testbed, counters, err))
        return counters;
    rm_pairs_free_counters(pairs, counters);
    return NULL;
}

static bool note_port(struct rm_pairs *pairs, const struct rm_end *end, const json_t *before,
                      json_t *after, struct rm_error *err)
{
    const struct rm_testbed_host *member = &pairs->session->testbed->hosts[end->host];
    const char *name;
    json_t *count;

    json_object_foreach (after, name, count) {
        const json_t *earlier = json_object_get(before, name);
        struct rm_note note = rm_note_blank(RM_NOTE_COUNTER, name);

        note.finding.host = member->name;
        note.finding.nic = rm_host_nic_label(member->topology, end->nic);
        note.value = json_number_value(count) - json_number_value(earlier);
        if (earlier && note.value > 0 &&
            !rm_session_note(pairs->session, note, err, "%s %s: %s rose by %.0f.",
                             note.finding.host, note.finding.nic, name, note.value))
            return false;
    }
    return true;
}

bool rm_pairs_note_counters(struct rm_pairs *pairs, struct rm_counters **before,
                            struct rm_error *err)
{
    struct rm_counters **after = rm_pairs_read_counters(pairs, err);
    bool ok = after != NULL;

    for (size_t host = 0; ok && host < pairs->host_count; host++) {
        for (size_t rail = 0; ok && before[host] && after[host] && rail < pairs->rail_count;
             rail++) {
            const struct rm_end *end = &pairs->rails[rail].ends[host];

            if (pairs->rails[rail].present[host])
                ok = note_port(pairs, end, before[host][end->nic].errors,
                               after[host][end->nic].errors, err);
        }
    }
    rm_pairs_free_counters(pairs, after);
    return ok;
}
