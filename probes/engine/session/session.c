/* Running transfers and recording them. Choosing their ends is in ends.c. */
#include "probes/engine/session.h"

#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/text.h"

/* The position in the run of the sample or failure whose key has the same index in `done`. */
struct rm_recalled {
    bool failed;
    size_t index;
};

void rm_session_clear(struct rm_session *session)
{
    for (size_t i = 0; i < session->peer_count; i++)
        free(session->peers[i]);
    free(session->peers);
    free(session->recalled);
    free(session->uncontended);
    rm_names_clear(&session->done);
    rm_names_clear(&session->strings);
}

double rm_session_duration_s(const struct rm_session *session, double quick_s, double full_s)
{
    if (session->duration_s > 0)
        return session->duration_s;
    return session->preset == RM_PRESET_FULL ? full_s : quick_s;
}

int rm_session_repeats(const struct rm_session *session, int quick, int full)
{
    if (session->repeats > 0)
        return session->repeats;
    return session->preset == RM_PRESET_FULL ? full : quick;
}

bool rm_session_proceed(struct rm_session *session)
{
    if (!session->stopped && session->proceed && !session->proceed(session))
        session->stopped = true;
    return !session->stopped;
}

/* All hosts may fail alike, so a cause is given only for the first host and device that have it. */
static bool warn_of_direct_failure(struct rm_session *session, const char *failure,
                                   struct rm_error *err)
{
    const char *cause = strstr(failure, ": ");

    for (size_t i = 0; i < session->run->note_count; i++) {
        const struct rm_finding *noted = &session->run->notes[i].finding;

        if (noted->kind == RM_ID_DIRECT_POSTING_FAILED &&
            strstr(rm_or_empty(noted->message), cause ? cause : failure))
            return true;
    }
    return rm_session_note(session, rm_note_warning(RM_ID_DIRECT_POSTING_FAILED), err,
                           "Verbs took over where direct posting failed, first on %s%s", failure,
                           rm_full_stop(failure));
}

bool rm_session_run(struct rm_session *session, struct rm_flow *flows, size_t count,
                    struct rm_error *err)
{
    bool ok = !count || (rm_session_proceed(session) &&
                         session->testbed->ops->run(session->testbed, flows, count, err));

    for (size_t i = 0; ok && i < count; i++)
        if (flows[i].outcome.direct_failure)
            ok = warn_of_direct_failure(session, flows[i].outcome.direct_failure, err);
    return ok;
}

bool rm_session_release(struct rm_session *session, struct rm_error *err)
{
    return session->testbed->ops->release(session->testbed, err);
}

const char *rm_session_place_name(struct rm_session *session, struct rm_place place)
{
    if (place.index < 0)
        return "host";
    return rm_names_keepf(&session->strings, "%s%d", place.kind == RM_MEMORY_GPU ? "gpu" : "numa",
                          place.index);
}

struct rm_port_name *rm_session_peers(struct rm_session *session, size_t count)
{
    struct rm_port_name *peers = rm_alloc(count, sizeof(*peers));

    *RM_APPEND(session->peers, session->peer_count) = peers;
    return peers;
}

static const char *path_name(const struct rm_host *host, const struct rm_end *end)
{
    int numa = host->nics[end->nic].slot.numa;
    enum rm_path path = RM_PATH_UNKNOWN;

    if (end->memory.kind == RM_MEMORY_GPU)
        path = rm_host_path(host, (size_t)end->memory.index, end->nic);
    else if (numa >= 0 && end->memory.index >= 0)
        path = numa == end->memory.index ? RM_PATH_NODE : RM_PATH_SYS;
    return path == RM_PATH_UNKNOWN ? NULL : rm_path_name(path);
}

struct rm_sample rm_session_describe(struct rm_session *session, const struct rm_flow *flow)
{
    const struct rm_testbed_host *from = &session->testbed->hosts[flow->from.host];
    const struct rm_testbed_host *to = &session->testbed->hosts[flow->to.host];
    struct rm_port_name *peer = rm_session_peers(session, 1);
    struct rm_sample sample = rm_sample_blank();

    *peer = (struct rm_port_name){ to->name, rm_host_nic_label(to->topology, flow->to.nic) };
    sample.probe = session->probe;
    sample.origin = session->testbed->origin;
    sample.software = from->topology->nics[flow->from.nic].software;
    sample.host = from->name;
    sample.nic = rm_host_nic_label(from->topology, flow->from.nic);
    sample.peers = peer;
    sample.peer_count = 1;
    sample.loopback = from == to && flow->from.nic == flow->to.nic;
    sample.op = flow->load.op == RM_OP_READ ? "read" : "write";
    sample.direction = flow->load.two_way ? "two-way" : "one-way";
    sample.poster = flow->load.poster == RM_POSTER_GPU ? "gpu" : NULL;
    sample.memory = rm_session_place_name(session, flow->from.memory);
    sample.peer_memory = rm_session_place_name(session, flow->to.memory);
    sample.path = path_name(from->topology, &flow->from);
    sample.cpu_numa = flow->from.cpu_numa;
    sample.size_bytes = flow->load.size_bytes;
    sample.qps = flow->load.qps;
    sample.idle_qps = flow->load.idle_qps ? flow->load.idle_qps : -1;
    sample.burst = flow->load.burst;
    sample.service_level = flow->load.sets_service_level ? flow->load.service_level : -1;
    return sample;
}

struct rm_sample rm_session_sample(struct rm_session *session, const struct rm_flow *flow)
{
    struct rm_sample sample = rm_session_describe(session, flow);
    const struct rm_outcome *outcome = &flow->outcome;

    if (outcome->status != RM_FLOW_OK) {
        sample.error = rm_names_keep(&session->strings, outcome->message);
    } else if (outcome->elapsed_s > 0) {
        sample.threads = outcome->threads;
        sample.window = outcome->window;
        sample.open_qps = outcome->open_qps;
        sample.access = outcome->access == RM_ACCESS_HOST ? NULL : rm_access_names[outcome->access];
        sample.msgs_per_s = outcome->msgs_per_s;
        sample.bytes_per_s = outcome->bytes_per_s;
        sample.posting = rm_posting_names[outcome->posting];
        sample.latency_ns = flow->load.latency ? outcome->latency_ns : NAN;
        sample.latency_p50_ns = outcome->latency_p50_ns > 0 ? outcome->latency_p50_ns : NAN;
        sample.latency_p99_ns = outcome->latency_p99_ns > 0 ? outcome->latency_p99_ns : NAN;
        sample.latency_p999_ns = outcome->latency_p999_ns > 0 ? outcome->latency_p999_ns : NAN;
        sample.elapsed_s = outcome->elapsed_s;
        sample.verified = outcome->verified;
    }
    return sample;
}

static void index_steps(struct rm_session *session, const struct rm_sample *samples, size_t count,
                        size_t *indexed, bool failed)
{
    for (; *indexed < count; ++*indexed) {
        char *key = rm_sample_identity(&samples[*indexed], RM_IDENTITY_STEP);
        size_t known = session->done.count;

        if ((size_t)rm_names_add(&session->done, key) == known)
            *RM_APPEND(session->recalled, known) = (struct rm_recalled){ failed, *indexed };
        free(key);
    }
}

const struct rm_sample *rm_session_find_sample(struct rm_session *session,
                                               const struct rm_sample *sample)
{
    const struct rm_run *run = session->run;
    char *key = rm_sample_identity(sample, RM_IDENTITY_STEP);

    index_steps(session, run->samples, run->sample_count, &session->indexed_samples, false);
    index_steps(session, run->failures, run->failure_count, &session->indexed_failures, true);

    int i = rm_names_find(&session->done, key);

    free(key);
    if (i < 0)
        return NULL;
    return (session->recalled[i].failed ? run->failures : run->samples) +
           session->recalled[i].index;
}

static struct rm_sample labelled(struct rm_sample sample, const struct rm_trial *trial)
{
    sample.variant = trial->variant;
    sample.group = trial->group;
    sample.round = trial->round;
    sample.repeat = trial->repeat;
    return sample;
}

static struct rm_outcome outcome_of(const struct rm_sample *sample)
{
    struct rm_outcome outcome = {
        .status = sample->error ? RM_FLOW_BROKEN : RM_FLOW_OK,
        .msgs_per_s = sample->msgs_per_s,
        .bytes_per_s = sample->bytes_per_s,
        .latency_ns = sample->latency_ns,
        .elapsed_s = sample->elapsed_s,
        .threads = sample->threads,
        .window = sample->window,
        .open_qps = sample->open_qps,
        .verified = sample->verified,
    };

    if (sample->access)
        outcome.access = RM_MAX(rm_text_choice(sample->access, rm_access_names), 0);
    snprintf(outcome.message, sizeof(outcome.message), "%s", rm_or_empty(sample->error));
    return outcome;
}

bool rm_session_record(struct rm_session *session, const struct rm_sample *sample,
                       enum rm_flow_status status, struct rm_error *err)
{
    struct rm_note corrupt = rm_note_finding(RM_ID_DATA_CORRUPT);

    if (status != RM_FLOW_OK && status != RM_FLOW_BROKEN && status != RM_FLOW_CORRUPT)
        return true;
    corrupt.finding.host = sample->host;
    corrupt.finding.nic = sample->nic;
    corrupt.finding.remedy =
        "Check the memory and PCIe error logs of the host that `railmap diagnose` blames.";
    return (status != RM_FLOW_CORRUPT ||
            rm_session_note(session, corrupt, err, "%s", sample->error)) &&
           rm_run_add_sample(session->run, sample, err);
}

bool rm_session_measure(struct rm_session *session, struct rm_trial *trials, size_t count,
                        struct rm_error *err)
{
    struct rm_flow *flows = rm_alloc(count, sizeof(*flows));
    size_t *owners = rm_alloc(count, sizeof(*owners)), wanted = 0;

    for (size_t i = 0; i < count; i++) {
        struct rm_sample step = labelled(rm_session_describe(session, &trials[i].flow), &trials[i]);
        const struct rm_sample *earlier = rm_session_find_sample(session, &step);

        if (earlier) {
            trials[i].flow.outcome = outcome_of(earlier);
        } else {
            owners[wanted] = i;
            flows[wanted++] = trials[i].flow;
        }
    }

    bool ok = rm_session_run(session, flows, wanted, err);

    for (size_t i = 0; ok && i < wanted; i++) {
        struct rm_trial *trial = &trials[owners[i]];
        struct rm_sample sample = labelled(rm_session_sample(session, &flows[i]), trial);

        trial->flow.outcome = flows[i].outcome;
        ok = rm_session_record(session, &sample, flows[i].outcome.status, err);
    }
    free(flows);
    free(owners);
    return ok;
}

/* Another release may word a note differently, and the run's file rounds its value. */
static bool repeats_earlier_launch(const struct rm_note *note, const struct rm_note *earlier)
{
    return note->kind == RM_NOTE_FINDING || note->kind == RM_NOTE_WARNING ||
           (isnan(note->value) && isnan(earlier->value)) ||
           fabs(note->value - earlier->value) <= 1e-6 * fabs(note->value);
}

/* Whether the run has this note already. A gap is always added, because its position matters. */
static bool is_noted(const struct rm_session *session, const struct rm_note *note)
{
    for (size_t i = 0; note->kind != RM_NOTE_GAP && i < session->run->note_count; i++) {
        const struct rm_note *other = &session->run->notes[i];

        if (other->kind == note->kind && rm_text_equal(other->probe, note->probe) &&
            rm_text_equal(other->finding.id, note->finding.id) &&
            rm_text_equal(other->finding.host, note->finding.host) &&
            rm_text_equal(other->finding.nic, note->finding.nic) &&
            (rm_text_equal(other->finding.message, note->finding.message) ||
             (i < session->earlier_notes && repeats_earlier_launch(note, other))))
            return true;
    }
    return false;
}

bool rm_session_note(struct rm_session *session, struct rm_note note, struct rm_error *err,
                     const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    char *message = rm_vformat(format, arguments);
    va_end(arguments);
    note.probe = session->probe;
    note.finding.message = message;

    bool added = is_noted(session, &note) || rm_run_add_note(session->run, &note, err);

    free(message);
    return added;
}
