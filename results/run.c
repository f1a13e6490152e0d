/* A run in memory: its records, from and to JSON. run_file.c keeps them on disk. */
#include "results/run.h"

#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/hostlist.h"
#include "base/json.h"
#include "base/text.h"
#include "results/run_records.h"

enum { MOST_MACHINES = 16384 };

/* A peer is "host:nic". Where a host's name holds a colon, "peer_hosts" says where it ends. */
static void write_peers(json_t *record, const struct rm_sample *sample)
{
    json_t *peers = json_array(), *hosts = json_array();
    bool ambiguous = false;

    for (size_t i = 0; i < sample->peer_count; i++) {
        const struct rm_port_name *peer = &sample->peers[i];
        char *text = peer->nic ? rm_format("%s:%s", peer->host, peer->nic) : rm_strdup(peer->host);

        json_array_append_new(peers, rm_json_string(text));
        json_array_append_new(hosts, rm_json_string(peer->host));
        ambiguous |= strchr(peer->host, ':') != NULL;
        free(text);
    }
    json_object_set_new(record, "peers", peers);
    if (ambiguous)
        json_object_set(record, "peer_hosts", hosts);
    json_decref(hosts);
}

json_t *rm_sample_record(const struct rm_sample *sample)
{
    json_t *record = json_pack("{s:s}", "record", sample->error ? "failure" : "sample");

    rm_fields_write_known(record, sample, rm_sample_fields);
    json_object_set_new(record, "loopback", json_boolean(sample->loopback));
    write_peers(record, sample);
    return record;
}

/* Takes ownership of the sample's peers. Its text must be in the run's pool already. */
static void store_sample(struct rm_run *run, const struct rm_sample *sample)
{
    if (sample->error)
        *RM_APPEND(run->failures, run->failure_count) = *sample;
    else
        *RM_APPEND(run->samples, run->sample_count) = *sample;
}

void rm_run_keep_sample(struct rm_run *run, const struct rm_sample *sample)
{
    struct rm_port_name *peers = rm_alloc(sample->peer_count, sizeof(*peers));
    struct rm_sample copy = *sample;

    for (size_t i = 0; i < sample->peer_count; i++) {
        peers[i].host = rm_names_keep(&run->strings, sample->peers[i].host);
        peers[i].nic = rm_names_keep(&run->strings, sample->peers[i].nic);
    }
    copy.peers = peers;
    rm_fields_keep(&copy, rm_sample_fields, &run->strings);
    store_sample(run, &copy);
}

static bool read_peer(struct rm_run *run, const json_t *record, size_t i, struct rm_port_name *peer)
{
    const char *text = json_string_value(json_array_get(json_object_get(record, "peers"), i));
    const json_t *host = json_array_get(json_object_get(record, "peer_hosts"), i);

    if (!text)
        return false;

    size_t length = host ? strnlen(text, json_string_length(host)) : strcspn(text, ":");
    char *name = rm_strndup(text, length);

    peer->host = rm_names_keep(&run->strings, name);
    peer->nic = text[length] == ':' ? rm_names_keep(&run->strings, text + length + 1) : NULL;
    free(name);
    return true;
}

static bool take_sample(struct rm_run *run, const json_t *record, bool failed, struct rm_error *err)
{
    struct rm_sample sample = { .peer_count = json_array_size(json_object_get(record, "peers")) };

    if (!rm_fields_read(record, &sample, rm_sample_fields, &run->strings, err))
        return false;
    if (!sample.probe || !rm_json_get_string(record, "origin"))
        return rm_reject(err, "a sample needs its \"probe\" and its \"origin\"");
    if (sample.msgs_per_s < 0 || sample.bytes_per_s < 0 || sample.bus_bytes_per_s < 0 ||
        sample.latency_ns < 0)
        return rm_reject(err, "a rate or a latency cannot be negative");
    if (failed && !sample.error)
        sample.error = "no cause was recorded";

    struct rm_port_name *peers = rm_alloc(sample.peer_count, sizeof(*peers));

    for (size_t i = 0; i < sample.peer_count; i++) {
        if (!read_peer(run, record, i, &peers[i])) {
            free(peers);
            return rm_reject(err, "\"peers\" must be strings such as \"node002:mlx5_0\"");
        }
    }
    sample.peers = peers;
    store_sample(run, &sample);
    return true;
}

bool rm_probe_tests_every_host(const char *probe)
{
    return rm_text_equal(probe, RM_PROBE_PAIRS) || rm_text_equal(probe, RM_PROBE_PEER);
}

/* A host that answers again cancels its silence, and the summaries of the tests that it missed. */
static void cancel_silence(struct rm_run *run, const char *host)
{
    for (size_t i = 0; i < run->note_count; i++) {
        struct rm_note *note = &run->notes[i];

        if ((note->kind == RM_NOTE_SILENT && rm_text_equal(note->finding.host, host)) ||
            (note->kind == RM_NOTE_SUMMARY && rm_probe_tests_every_host(note->probe)))
            note->kind = RM_NOTE_OTHER;
    }
}

static bool take_note(struct rm_run *run, json_t *record, struct rm_error *err)
{
    struct rm_note note = { .finding = rm_finding_of(RM_ID_NONE) };

    /* The kind is read separately, because an unknown one, from a later release, is no error. */
    rm_fields_read(record, &note, (struct rm_field[]){ rm_note_fields[0], { 0 } }, NULL, NULL);
    if (!rm_fields_read(record, &note, rm_note_fields + 1, &run->strings, err))
        return false;
    note.finding.id = rm_or_empty(note.finding.id);
    note.finding.message = rm_or_empty(note.finding.message);
    if (note.kind == RM_NOTE_FINDING || note.kind == RM_NOTE_WARNING) {
        note.finding.kind = rm_finding_id_named(note.finding.id);
        note.finding.severity = note.kind == RM_NOTE_FINDING ? RM_SEVERITY_FAIL : RM_SEVERITY_WARN;
    }
    if (note.finding.kind == RM_ID_HOST_RETURNED)
        cancel_silence(run, note.finding.host);
    *RM_APPEND(run->notes, run->note_count) = note;
    return true;
}

static bool take_machine(struct rm_run *run, json_t *record, struct rm_error *err)
{
    json_t *topology = json_object_get(record, "topology");
    int64_t id = rm_json_get_count(record, "id");

    if (!json_is_object(topology) || id != (int64_t)json_array_size(run->machines))
        return rm_reject(err, "a machine needs a \"topology\", and an \"id\" that counts from 0");
    if (id >= MOST_MACHINES)
        return rm_reject(err, "a run holds at most %d different machines", MOST_MACHINES);
    json_array_append(run->machines, topology);
    return true;
}

/* A resumed run records its hosts again, and the later record replaces the earlier one. */
static bool take_host(struct rm_run *run, json_t *record, struct rm_error *err)
{
    const char *name = rm_json_get_string(record, "host");
    int64_t machine = rm_json_get_count(record, "machine");
    json_t *details = json_object_get(record, "details");

    if (!name)
        return rm_reject(err, "a host record needs its \"host\"");
    if (machine >= (int64_t)json_array_size(run->machines))
        return rm_reject(err, "host %s refers to a machine that no earlier line describes", name);
    if (run->host_count >= RM_MAX_HOSTS)
        return rm_reject(err, "a run holds at most %d hosts", RM_MAX_HOSTS);

    size_t i = (size_t)rm_names_add(&run->host_names, name);
    struct rm_run_host *host =
        i < run->host_count ? &run->hosts[i] : RM_APPEND(run->hosts, run->host_count);

    json_decref(host->details);
    host->name = rm_names_keep(&run->strings, name);
    host->topology = machine < 0 ? NULL : json_array_get(run->machines, (size_t)machine);
    host->details = json_is_object(details) ? json_incref(details) : NULL;
    return true;
}

bool rm_run_take_record(struct rm_run *run, json_t *record, struct rm_error *err)
{
    const char *kind = rm_json_get_string(record, "record");

    if (!kind)
        return rm_reject(err, "this is not a record of a run: it has no \"record\" key");
    if (strcmp(kind, "sample") == 0 || strcmp(kind, "failure") == 0)
        return take_sample(run, record, strcmp(kind, "failure") == 0, err);
    if (strcmp(kind, "note") == 0)
        return take_note(run, record, err);
    if (strcmp(kind, "machine") == 0)
        return take_machine(run, record, err);
    if (strcmp(kind, "host") == 0)
        return take_host(run, record, err);
    json_array_append(run->others, record);
    return true;
}

const struct rm_sample *rm_run_result(const struct rm_run *run, size_t i)
{
    if (i < run->sample_count)
        return &run->samples[i];
    return i - run->sample_count < run->failure_count ? &run->failures[i - run->sample_count]
                                                      : NULL;
}

const struct rm_run_host *rm_run_host(const struct rm_run *run, const char *name)
{
    int i = name ? rm_names_find(&run->host_names, name) : -1;

    return i < 0 ? NULL : &run->hosts[i];
}

json_t *rm_run_usual_topology(const struct rm_run *run)
{
    json_t *usual = NULL;
    size_t most = 0;

    for (size_t machine = 0; machine < json_array_size(run->machines); machine++) {
        json_t *topology = json_array_get(run->machines, machine);
        size_t count = 0;

        for (size_t i = 0; i < run->host_count; i++)
            count += run->hosts[i].topology == topology;
        if (count > most) {
            most = count;
            usual = topology;
        }
    }
    return usual;
}

json_t *rm_run_other(const struct rm_run *run, const char *kind)
{
    for (size_t i = json_array_size(run->others); i-- > 0;) {
        json_t *record = json_array_get(run->others, i);

        if (rm_text_equal(rm_json_get_string(record, "record"), kind))
            return record;
    }
    return NULL;
}

bool rm_run_finished(const struct rm_run *run, const char *probe)
{
    for (size_t i = run->note_count; i-- > 0;) {
        const struct rm_note *note = &run->notes[i];

        if ((note->kind == RM_NOTE_DONE || note->kind == RM_NOTE_GAP) &&
            rm_text_equal(note->probe, probe))
            return note->kind == RM_NOTE_DONE;
    }
    return false;
}
