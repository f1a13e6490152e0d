#include "results/sample.h"

#include <inttypes.h>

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
    NOTE(id, TEXT),
    NOTE(probe, TEXT),
    NOTE(host, TEXT),
    NOTE(nic, TEXT),
    NOTE(message, TEXT),
    NOTE(remedy, TEXT),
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
    struct rm_note note;

    rm_fields_reset(&note, rm_note_fields);
    note.kind = kind;
    note.id = id;
    return note;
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
