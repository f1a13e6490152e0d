#include "results/sample.h"

#include <inttypes.h>
#include <math.h>

#include "base/buffer.h"

#define SAMPLE(member, kind) RM_FIELD(struct rm_sample, member, kind)
#define NOTE(member, kind) RM_FIELD(struct rm_note, member, kind)

const char *const rm_origin_names[] = { "measured", "imported", "published", "simulated", NULL };

static const char *const note_kinds[] = {
    "", "summary", "finding", "warning", "skip", "limit", "counter", "silent", "gap", "done", NULL,
};

const struct rm_field rm_sample_fields[] = {
    SAMPLE(probe, TEXT),
    RM_ENUM_FIELD(struct rm_sample, origin, rm_origin_names),
    SAMPLE(software, BOOL),
    SAMPLE(variant, TEXT),
    SAMPLE(group, TEXT),
    SAMPLE(host, TEXT),
    SAMPLE(nic, TEXT),
    SAMPLE(loopback, BOOL),
    SAMPLE(op, TEXT),
    SAMPLE(direction, TEXT),
    SAMPLE(memory, TEXT),
    SAMPLE(peer_memory, TEXT),
    SAMPLE(cpu_numa, INT),
    SAMPLE(path, TEXT),
    SAMPLE(access, TEXT),
    SAMPLE(poster, TEXT),
    SAMPLE(transport, TEXT),
    SAMPLE(tool, TEXT),
    SAMPLE(size_bytes, COUNT),
    SAMPLE(qps, INT),
    SAMPLE(idle_qps, INT),
    SAMPLE(open_qps, INT),
    SAMPLE(burst, INT),
    SAMPLE(threads, INT),
    SAMPLE(window, INT),
    SAMPLE(ranks, INT),
    SAMPLE(nics, INT),
    SAMPLE(round, INT),
    SAMPLE(repeat, INT),
    SAMPLE(cpu_limited, BOOL),
    SAMPLE(both_ways_summed, BOOL),
    SAMPLE(msgs_per_s, REAL),
    SAMPLE(bytes_per_s, REAL),
    SAMPLE(bus_bytes_per_s, REAL),
    SAMPLE(latency_ns, REAL),
    SAMPLE(relative_rate, REAL),
    SAMPLE(fairness, REAL),
    SAMPLE(port_share, REAL),
    SAMPLE(elapsed_s, REAL),
    SAMPLE(verified, BOOL),
    SAMPLE(error, TEXT),
    { 0 },
};

const struct rm_field rm_note_fields[] = {
    RM_ENUM_FIELD(struct rm_note, kind, note_kinds),
    RM_KEYED_FIELD("id", struct rm_note, finding.id, TEXT),
    NOTE(probe, TEXT),
    RM_KEYED_FIELD("host", struct rm_note, finding.host, TEXT),
    RM_KEYED_FIELD("nic", struct rm_note, finding.nic, TEXT),
    RM_KEYED_FIELD("message", struct rm_note, finding.message, TEXT),
    RM_KEYED_FIELD("remedy", struct rm_note, finding.remedy, TEXT),
    NOTE(value, REAL),
    NOTE(low, REAL),
    NOTE(high, REAL),
    { 0 },
};

struct rm_sample rm_sample_blank(void)
{
    struct rm_sample sample = { 0 };

    rm_fields_reset(&sample, rm_sample_fields);
    return sample;
}

struct rm_note rm_note_blank(enum rm_note_kind kind, const char *id)
{
    return (struct rm_note){ kind, .finding.id = id, .value = NAN, .low = NAN, .high = NAN };
}

struct rm_note rm_note_finding(enum rm_finding_id kind)
{
    return (struct rm_note){ RM_NOTE_FINDING, NULL, rm_finding_of(kind), NAN, NAN, NAN };
}

struct rm_note rm_note_warning(enum rm_finding_id kind)
{
    return (struct rm_note){ RM_NOTE_WARNING, NULL, rm_finding_of(kind), NAN, NAN, NAN };
}

static void add_part(struct rm_buffer *key, const char *text)
{
    rm_buffer_add(key, text ? text : "");
    rm_buffer_add(key, "\n");
}

char *rm_sample_key(const struct rm_sample *sample)
{
    const char *const parts[] = { sample->probe,     sample->variant, sample->group,
                                  sample->host,      sample->nic,     sample->op,
                                  sample->direction, sample->memory,  sample->peer_memory };
    struct rm_buffer key = { 0 };

    for (size_t i = 0; i < sizeof(parts) / sizeof(*parts); i++)
        add_part(&key, parts[i]);
    for (size_t i = 0; i < sample->peer_count; i++) {
        add_part(&key, sample->peers[i].host);
        add_part(&key, sample->peers[i].nic);
    }
    rm_buffer_printf(&key, "%d %" PRId64 " %d %d %d %d %d %d %d", sample->cpu_numa,
                     sample->size_bytes, sample->qps, sample->idle_qps, sample->burst,
                     sample->ranks, sample->nics, sample->round, sample->repeat);
    return rm_buffer_take(&key);
}

bool rm_reading_usable(struct rm_reading reading)
{
    return reading.qps > 0 && reading.qps <= RM_READING_MAX_QPS &&
           reading.rate >= RM_READING_MIN_RATE && reading.rate <= RM_READING_MAX_RATE;
}
