/*
 * The ports' counters, read before the tests, between their rounds and after them. Only
 * readings of one launch are compared: between two launches a counter may be cleared, or rise for a
 * reason that is no fault, such as a switch that restarts.
 */
#include "results/counters.h"

#include <stdlib.h>

#include "base/alloc.h"
#include "base/json.h"
#include "base/text.h"
#include "probes/pairs/pairs_internal.h"
#include "topologies/port_counters.h"

/* Between two readings, the tests run for at least this many times as long as one takes. */
enum { TESTS_PER_READING = 20 };

/* Objects of counts, by the counters' names. All are NULL until the port has given a reading. */
struct port {
    json_t *last;
    json_t *risen, *noted; /* in this launch, and how much of that the run holds */
    bool reset, gap_noted; /* a counter that can blame it fell; the run says what may be missed */
};

struct rm_counter_watch {
    struct port *ports; /* by host, then rail */
    double next_s;      /* on the testbed's clock */
    bool owed;          /* an earlier launch left tests over which they were not read */
};

static double count_of(const json_t *counts, const char *name)
{
    return json_number_value(json_object_get(counts, name));
}

/* NULL for a counter that blames no port by itself. */
static const struct rm_port_counter *link_counter(const char *name)
{
    const struct rm_port_counter *counter = rm_port_counter_named(name);

    return counter && counter->least ? counter : NULL;
}

static struct rm_note port_note(const struct rm_pairs *pairs, const struct rm_end *end,
                                const char *counter)
{
    const struct rm_testbed_host *member = &pairs->session->testbed->hosts[end->host];
    struct rm_note note = rm_note_blank(RM_NOTE_COUNTER, counter);

    note.probe = pairs->session->probe;
    note.finding.host = member->name;
    note.finding.nic = rm_host_nic_label(member->topology, end->nic);
    return note;
}

static void add_rises(struct port *port, json_t *counts)
{
    const char *name;
    json_t *count;

    if (!port->last)
        *port = (struct port){ json_object(), json_object(), json_object() };
    json_object_foreach (counts, name, count) {
        double now = json_number_value(count), before = count_of(port->last, name);

        /* A counter that fell was cleared, as a fabric's manager does from time to time. */
        double rise = now < before ? now : now - before;

        port->reset |= now < before && link_counter(name);
        if (rise > 0 && json_object_get(port->last, name))
            json_object_set_new(port->risen, name, json_real(count_of(port->risen, name) + rise));
    }
    json_object_update(port->last, counts);
}

/* Once the run holds enough of a rise to judge it, the rest waits for the end. */
static bool note_rises(struct rm_pairs *pairs, const struct rm_end *end, struct port *port,
                       bool at_end, struct rm_error *err)
{
    const char *name;
    json_t *risen;

    json_object_foreach (port->risen, name, risen) {
        const struct rm_port_counter *known = rm_port_counter_named(name);
        struct rm_note note = port_note(pairs, end, name);
        double noted = count_of(port->noted, name);
        double enough = !known || known->meaning == RM_COUNTS_LOSSES ? 1 : known->least;

        note.value = json_number_value(risen) - noted;
        if (note.value == 0 || (!at_end && noted >= enough))
            continue;

        char *message = rm_format("%s %s: %s rose by %.0f.", note.finding.host, note.finding.nic,
                                  name, note.value);

        note.finding.message = message;

        bool added = rm_run_add_note(pairs->session->run, &note, err);

        free(message);
        if (!added)
            return false;
        json_object_set(port->noted, name, risen);
    }
    return true;
}

/* A note with no value says that the counter cannot show the port's errors. */
static bool note_stuck(struct rm_pairs *pairs, const struct rm_end *end, const struct port *port,
                       const json_t *counts, bool at_end, struct rm_error *err)
{
    const char *name;
    json_t *last;

    json_object_foreach (port->last, name, last) {
        const struct rm_port_counter *link = link_counter(name);
        bool full = link && link->most && json_number_value(last) == link->most;

        if (!full && !(link && at_end && !json_object_get(counts, name)))
            continue;

        struct rm_note note = port_note(pairs, end, name);

        if (!rm_session_note(pairs->session, note, err, "%s %s: %s %s.", note.finding.host,
                             note.finding.nic, name,
                             full ? "has stopped at its maximum" : "can no longer be read"))
            return false;
    }
    return true;
}

static bool take_host(struct rm_pairs *pairs, size_t host, const struct rm_counters *counters,
                      bool at_end, struct rm_error *err)
{
    for (size_t rail = 0; rail < pairs->rail_count; rail++) {
        struct port *port = &pairs->watch->ports[host * pairs->rail_count + rail];
        const struct rm_end *end = &pairs->rails[rail].ends[host];

        if (!pairs->rails[rail].present[host])
            continue;

        json_t *counts = counters ? counters[end->nic].errors : NULL;

        if (counts)
            add_rises(port, counts);
        if (!note_rises(pairs, end, port, at_end, err) ||
            (counters && !note_stuck(pairs, end, port, counts, at_end, err)))
            return false;
    }
    return true;
}

static const char *gap_of(const struct port *port)
{
    if (!port->last)
        return "the driver shows none in sysfs";
    return port->reset ? "one was reset during the tests, which hides what it had counted"
                       : rm_json_get_string(port->last, RM_COUNTERS_GAP);
}

/* One note for each cause, with the number of ports on which it may hide errors. */
static bool note_gaps(struct rm_pairs *pairs, struct rm_error *err)
{
    json_t *causes = json_object(), *count;
    const char *cause;
    bool ok = true;

    for (size_t i = 0; i < pairs->host_count * pairs->rail_count; i++) {
        struct port *port = &pairs->watch->ports[i];

        if (port->gap_noted || !(cause = gap_of(port)) ||
            !rm_pairs_can_use(pairs, i / pairs->rail_count, i % pairs->rail_count))
            continue;
        port->gap_noted = true;
        json_object_set_new(causes, cause, json_real(count_of(causes, cause) + 1));
    }
    json_object_foreach (causes, cause, count) {
        size_t ports = (size_t)json_number_value(count);

        ok = ok && rm_session_note(pairs->session, rm_note_blank(RM_NOTE_SKIP, "no-counters"), err,
                                   "Error counters, on %zu port%s: %s. Read them on the host or at "
                                   "the switch.",
                                   ports, rm_plural(ports), cause);
    }
    json_decref(causes);
    return ok;
}

/* If the testbed fails, the rises that earlier readings found are still noted. */
static bool take_reading(struct rm_pairs *pairs, bool at_end, struct rm_error *err)
{
    struct rm_testbed *testbed = pairs->session->testbed;
    struct rm_counters **counters = rm_alloc(pairs->host_count, sizeof(*counters));
    double start_s = testbed->ops->clock_s(testbed);

    for (size_t host = 0; host < pairs->host_count; host++)
        if (testbed->hosts[host].topology && !testbed->hosts[host].silent)
            counters[host] = rm_alloc(testbed->hosts[host].topology->nic_count, sizeof(**counters));

    bool read = testbed->ops->count(testbed, counters, err), noted = true;
    double end_s = testbed->ops->clock_s(testbed);

    pairs->watch->next_s = end_s + TESTS_PER_READING * (end_s - start_s);
    for (size_t host = 0; host < pairs->host_count; host++) {
        const struct rm_testbed_host *member = &testbed->hosts[host];

        noted = noted && take_host(pairs, host, read && !member->silent ? counters[host] : NULL,
                                   at_end, err);
        for (size_t nic = 0; counters[host] && nic < member->topology->nic_count; nic++)
            json_decref(counters[host][nic].errors);
        free(counters[host]);
    }
    free(counters);
    return read && noted && note_gaps(pairs, err) &&
           (pairs->watch->owed || rm_counters_mark(pairs->session->run, true, err));
}

bool rm_pairs_start_counters(struct rm_pairs *pairs, struct rm_error *err)
{
    pairs->watch = rm_alloc(1, sizeof(*pairs->watch));
    pairs->watch->ports = rm_alloc(pairs->host_count * pairs->rail_count, sizeof(struct port));
    pairs->watch->owed = rm_counters_next_unread(pairs->session->run, &(size_t){ 0 });
    return take_reading(pairs, false, err);
}

static bool test_alone(struct rm_pairs *pairs, struct rm_trial labels, struct rm_error *err)
{
    struct rm_transfers transfers = { 0 };

    for (size_t rail = 0; rail < pairs->rail_count; rail++)
        rm_transfers_add(&transfers, 0, rail, 0, rail);

    bool ok = rm_pairs_send(pairs, &transfers, labels, err);

    free(transfers.items);
    return ok;
}

bool rm_pairs_recount(struct rm_pairs *pairs, rm_round_tester *test_round, struct rm_error *err)
{
    /* With three, a port still has a healthy partner if it sits one out and meets a dead one. */
    enum { ROUNDS = 3 };
    const struct rm_run *run = pairs->session->run;
    struct rm_trial labels = { .variant = RM_VARIANT_RECOUNT };

    if (!pairs->watch->owed)
        return true;

    /* Rounds that an earlier launch began are not continued, since their counters are lost too. */
    for (size_t i = 0; i < run->sample_count; i++)
        labels.round += rm_text_equal(run->samples[i].variant, labels.variant) &&
                        run->samples[i].round == labels.round;
    for (int i = 0; i < ROUNDS; i++, labels.round++)
        if (!(pairs->host_count > 1 ? test_round(pairs, rm_pair_all, labels, err)
                                    : test_alone(pairs, labels, err)))
            return false;
    pairs->watch->owed = false;
    return true;
}

bool rm_pairs_check_counters(struct rm_pairs *pairs, struct rm_error *err)
{
    const struct rm_testbed *testbed = pairs->session->testbed;

    return testbed->ops->clock_s(testbed) < pairs->watch->next_s || take_reading(pairs, false, err);
}

bool rm_pairs_end_counters(struct rm_pairs *pairs, struct rm_error *err)
{
    if (!pairs->watch)
        return false;

    bool ok = !pairs->session->run->unwritable && take_reading(pairs, true, err);

    for (size_t i = 0; i < pairs->host_count * pairs->rail_count; i++) {
        json_decref(pairs->watch->ports[i].last);
        json_decref(pairs->watch->ports[i].risen);
        json_decref(pairs->watch->ports[i].noted);
    }
    free(pairs->watch->ports);
    free(pairs->watch);
    pairs->watch = NULL;
    return ok;
}
