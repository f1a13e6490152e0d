/*
 * Links that flapped and error counters that rose, from a state that each call saves for the next.
 * The state holds each counter's last value and its rises of the past day. Their sum is judged, so
 * errors that trickle in add up, and a fault stays visible after the call that found it. If the
 * state is over a day old, a rise is scaled to its mean for a day.
 *
 * The file has "host", "boot" and "ports". Each port has "time", "guid", "counts" by counter, and
 * "rises" by counter as pairs of a time and a count.
 */
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/host_index.h"
#include "base/json.h"
#include "base/text.h"
#include "base/units.h"
#include "diagnosis/doctor/doctor_internal.h"
#include "topologies/live/identities.h"
#include "topologies/port_counters.h"

#define FORMAT "railmap-doctor-state"

/* Rises of one slot of time are kept as one, which bounds the state's size. */
enum { WINDOW_S = 24 * 3600, SLOT_S = 900 };

static const struct rm_check_row rows[] = { [RM_COUNTS_LINK_DOWNS] = { RM_ID_FLAPPING_PORT },
                                            [RM_COUNTS_LINK_ERRORS] = { RM_ID_PORT_ERRORS } };

struct recall {
    struct rm_doctor_context context;
    double now_s;
    const json_t *earlier; /* the ports of this host's earlier state, or NULL */
    const char *break_in;  /* why no count can be compared with that state, or NULL */
};

/* What a port's counters are compared with. */
struct before {
    const json_t *counts, *rises;
    double elapsed_s;
};

/* Keeps the rises of the window, each [time, rise], and the new one. Returns their sum. */
static double add_up(json_t *kept, const json_t *earlier, double now_s, double rise)
{
    double sum = rise, when_s = now_s;

    for (size_t i = 0; i < json_array_size(earlier); i++) {
        const json_t *entry = json_array_get(earlier, i);
        const json_t *when = json_array_get(entry, 0);
        double at_s = json_is_number(when) ? fmin(json_number_value(when), now_s) : now_s;
        double count = fmin(json_number_value(json_array_get(entry, 1)), 0x1p53);

        if (now_s - at_s >= WINDOW_S || count <= 0)
            continue;
        sum += count;
        if (now_s - at_s < SLOT_S) {
            when_s = at_s;
            rise += count;
        } else {
            json_array_append_new(kept, json_pack("[f, f]", at_s, count));
        }
    }
    if (rise > 0)
        json_array_append_new(kept, json_pack("[f, f]", when_s, rise));
    return sum;
}

static void judge_counter(struct recall *recall, const struct before *before, const char *name,
                          double count, json_t *rises)
{
    const struct rm_port_counter *counter = rm_port_counter_named(name);
    struct rm_doctor_context *context = &recall->context;
    bool downs = counter->meaning == RM_COUNTS_LINK_DOWNS, stale = before->elapsed_s > WINDOW_S;
    double last = rm_json_get_real(before->counts, name);

    /* A counter that fell has started again. A driver that loads counts one link-down itself. */
    double rise = fmax(count < last ? count - downs : count - last, 0);
    json_t *kept = json_array();
    double sum = add_up(kept, json_object_get(before->rises, name), recall->now_s,
                        stale ? floor(rise * WINDOW_S / before->elapsed_s) : rise);

    if (json_array_size(kept))
        json_object_set(rises, name, kept);
    json_decref(kept);
    if (sum >= counter->least && rise > 0)
        rm_check_fail(context, "%s rose by %.0f within a day.", name, sum);
    else if (sum >= counter->least)
        rm_check_warn(context, "%s rose by %.0f within a day, but not since the last check.", name,
                      sum);
    else if (rise >= counter->least)
        rm_check_say(context, downs ? RM_SEVERITY_WARN : RM_SEVERITY_UNKNOWN,
                     "%s rose by %.0f in %.1f days, too long a time to judge.", name, rise,
                     before->elapsed_s / WINDOW_S);
    else if (counter->most && count == counter->most) {
        rm_check_unknown(context, "%s has stopped at its maximum.", name);
        rm_check_remedy(context, "Clear the counters with perfquery -R.");
    }
}

/* Why a rise of this kind may have gone unseen, or NULL. */
static const char *doubt_of(const struct before *before, json_t *counts, size_t meaning)
{
    const char *name, *doubt = "the driver shows no such counter";
    json_t *count;

    json_object_foreach (counts, name, count) {
        const struct rm_port_counter *counter = rm_port_counter_named(name);
        double last = rm_json_get_real(before->counts, name);

        if (!counter || counter->meaning != meaning)
            continue;
        if (isnan(last))
            return "there is no earlier count";
        if (json_number_value(count) < last)
            return "the counters were cleared, or the driver was reloaded";
        doubt = NULL;
    }
    return doubt;
}

/* Returns the port's new state. */
static json_t *judge_port(struct recall *recall, const struct rm_nic *nic, const char *guid)
{
    struct rm_doctor_context *context = &recall->context;
    const json_t *earlier = json_object_get(recall->earlier, context->subject);
    const char *old_guid = rm_json_get_string(earlier, "guid"), *name;
    bool replaced = guid && old_guid && strcmp(guid, old_guid) != 0;
    const char *break_in = replaced ? "the card has been replaced" : recall->break_in;
    struct before before = { break_in ? NULL : json_object_get(earlier, "counts"),
                             replaced ? NULL : json_object_get(earlier, "rises"),
                             recall->now_s - rm_json_get_real(earlier, "time") };
    json_t *counts = rm_port_counters_read(nic), *rises = json_object(), *count;

    for (size_t meaning = 0; meaning < RM_COUNT(rows); meaning++) {
        size_t lines = context->doctor->checks.count;
        const char *doubt = break_in ? break_in : rm_json_get_string(counts, RM_COUNTERS_GAP);

        context->row = &rows[meaning];
        json_object_foreach (counts, name, count)
            if (rm_port_counter_named(name) && rm_port_counter_named(name)->meaning == meaning)
                judge_counter(recall, &before, name, json_number_value(count), rises);
        if (context->doctor->checks.count > lines)
            continue;
        if (doubt || (doubt = doubt_of(&before, counts, meaning))) {
            rm_check_unknown(context, "The counters cannot be compared: %s.", doubt);
            rm_check_remedy(context, "Run doctor again later, or read the counters at the switch.");
        } else {
            rm_check_pass(context, meaning == RM_COUNTS_LINK_DOWNS
                                       ? "The link has not gone down."
                                       : "The error counters are below their thresholds.");
        }
    }
    /* A counter that cannot be read this time is compared with its last count the next. */
    json_object_foreach ((json_t *)before.counts, name, count) {
        if (!json_is_number(count) || json_object_get(counts, name))
            continue;
        json_object_set(counts, name, count);
        json_object_set(rises, name, json_object_get(before.rises, name));
    }
    return json_pack("{s:f, s:o, s:o, s:o}", "time", recall->now_s, "guid", rm_json_string(guid),
                     "counts", counts, "rises", rises);
}

/* Returns the ports' new states. That of a port which was not read is kept for a day. */
static json_t *judge_ports(struct recall *recall, const struct rm_host *host)
{
    struct rm_doctor_context *context = &recall->context;
    json_t *ports = json_object(), *identities = rm_identities_read(host, false), *port;
    const char *label;

    for (size_t i = 0; i < host->nic_count; i++) {
        label = context->subject = rm_host_nic_label(host, i);
        if (host->nics[i].named &&
            (host->nics[i].role == RM_ROLE_FABRIC || json_object_get(recall->earlier, label)))
            json_object_set_new(
                ports, label,
                judge_port(recall, &host->nics[i],
                           rm_json_get_string(json_object_get(identities, label), "guid")));
    }
    context->row = &(struct rm_check_row){ RM_ID_PORT_VANISHED };
    json_object_foreach ((json_t *)recall->earlier, label, port) {
        if (json_object_get(ports, label))
            continue;
        context->subject = label;
        rm_check_warn(context, "The port was present at an earlier check, and is gone.");
        json_object_del(port, "counts");
        if (recall->now_s - rm_json_get_real(port, "time") < WINDOW_S)
            json_object_set(ports, label, port);
    }
    context->row = NULL;
    json_decref(identities);
    return ports;
}

/* A state that a crash left empty or cut short may be replaced. Any other file is the user's. */
static bool load(const char *path, json_t **state, struct rm_error *err)
{
    struct rm_input input = { 0 };
    struct rm_error fault = { 0 };
    bool ours = !rm_file_is_special(path) || rm_reject(&fault, "%s is not a regular file", path);

    ours = ours && rm_input_load(&input, path, 4 * RM_MIB, &fault);
    if (ours && (*state = rm_json_parse(&input, &(struct rm_error){ 0 })))
        ours = rm_json_check_format(*state, FORMAT, 1, &fault);
    else if (ours && input.length && !strstr(input.text, "\"" FORMAT "\""))
        ours = rm_reject(&fault, "it is not a state file of railmap doctor");
    rm_input_clear(&input);
    return ours || rm_reject(err, "--state %s is left as it is: %s", path, fault.text);
}

static bool is_same_host(const char *one, const char *other)
{
    struct rm_host_index index = { 0 };

    rm_host_index_add(&index, one, 0);

    bool same = rm_host_index_find(&index, other) == 0;

    rm_host_index_clear(&index);
    return same;
}

bool rm_doctor_recall(struct rm_doctor *doctor, const struct rm_host *host, const char *path,
                      struct rm_error *err)
{
    struct recall recall = { { .doctor = doctor }, (double)time(NULL) };
    json_t *earlier = NULL, *state = rm_json_document(FORMAT, 1);
    bool exists = rm_file_exists(path), ours = !exists || load(path, &earlier, err);
    char *boot = rm_boot_id();

    if (!ours || !json_is_object(json_object_get(earlier, "ports")))
        recall.break_in = exists ? "the earlier state cannot be read" : "there is no earlier state";
    else if (!is_same_host(rm_or_empty(rm_json_get_string(earlier, "host")),
                           rm_or_empty(host->name)))
        recall.break_in = "the earlier state is another host's";
    else
        recall.earlier = json_object_get(earlier, "ports");
    if (recall.earlier && !rm_text_equal(boot, rm_json_get_string(earlier, "boot")))
        recall.break_in = "the host has restarted";
    json_object_set_new(state, "host", rm_json_string(host->name));
    json_object_set_new(state, "boot", rm_json_string(boot));
    json_object_set_new(state, "ports", judge_ports(&recall, host));

    bool saved = ours && rm_json_save(state, path, err);

    json_decref(earlier);
    json_decref(state);
    free(boot);
    return saved;
}
