/* One measurement, and the notes that stand beside measurements in a run. */
#pragma once

#include <stdint.h>

#include "base/fields.h"
#include "findings/finding.h"
#include "results/probe_names.h"

enum rm_origin { RM_ORIGIN_MEASURED, RM_ORIGIN_IMPORTED, RM_ORIGIN_PUBLISHED, RM_ORIGIN_SIMULATED };

extern const char *const rm_origin_names[];

/* The `access` of a copy between two GPUs that lack peer access. */
#define RM_ACCESS_THROUGH_HOST "through-host"

/* What does not apply is NULL, -1 or NaN. docs/formats.md gives each probe's use of the fields. */
struct rm_sample {
    /* What was measured. */
    const char *probe;
    const char *variant; /* the experiment within the probe */
    const char *group;   /* names the NICs that carried traffic together */
    const char *host, *nic;
    const struct rm_port_name *peers;
    size_t peer_count;
    const char *op;        /* write, read, send, copy, allreduce, alltoall */
    const char *direction; /* one-way, two-way */
    const char *memory;    /* "numa0", "gpu3" */
    const char *peer_memory;
    int cpu_numa; /* where the posting threads ran */
    int64_t size_bytes;
    int qps;      /* this NIC's QPs that carried traffic, either way */
    int idle_qps; /* opened on purpose, and left silent */
    int burst, threads, window;
    int ranks, nics; /* that shared the work */
    int round, repeat;

    /* Its circumstances. */
    enum rm_origin origin;
    bool software; /* software RDMA: it shows that things work, and nothing of their speed */
    bool loopback; /* it crossed no cable */
    bool cpu_limited;
    bool both_ways_summed; /* an imported figure that adds the two directions */
    const char *path;      /* from the memory to the NIC or to the peer's memory: PIX, SYS, ... */
    const char *access;    /* how the NIC reached GPU memory: dmabuf, peermem, staged */
    const char *poster;    /* "gpu" where a GPU posted the messages; else a CPU did */
    const char *transport; /* of a collective */
    const char *tool;      /* that an imported figure came from */
    int open_qps;          /* all that existed on this NIC */

    /* The result. Rates are of the payload that this NIC's own requests moved. */
    double msgs_per_s, bytes_per_s, bus_bytes_per_s, latency_ns;
    double relative_rate; /* an imported rate that has no unit */
    double fairness;      /* Jain's index over the ranks */
    double port_share;    /* this port's part of the traffic that the host's counters saw */
    double elapsed_s;
    bool verified;     /* the delivered bytes were compared, and were right */
    const char *error; /* why a transfer gave no result */
};

/* A sample with everything unknown. */
struct rm_sample rm_sample_blank(void);

/* Equal for two samples if they are the same step of a campaign. The caller frees it. */
char *rm_sample_key(const struct rm_sample *sample);

/* A rate outside these is no measurement, in any unit. */
#define RM_READING_MIN_RATE 1e-12
#define RM_READING_MAX_RATE 1e18
enum { RM_READING_MAX_QPS = 1 << 24 };

/* One repeat of a sweep over QP counts. The rate may be in any unit. */
struct rm_reading {
    int qps;
    double rate;
};

/* Whether its count and its rate are positive, and within the limits above. */
bool rm_reading_usable(struct rm_reading reading);

enum rm_note_kind {
    RM_NOTE_OTHER,   /* of a kind that this release does not know */
    RM_NOTE_SUMMARY, /* a probe's conclusion: a sentence to act on */
    RM_NOTE_FINDING, /* a fault that a probe saw for itself: it fails the verdict */
    RM_NOTE_WARNING, /* worth knowing, and no fault */
    RM_NOTE_SKIP,    /* the machine has no such hardware: neither a pass nor a gap */
    RM_NOTE_LIMIT,   /* a limit that was met, such as the id "max-qps", with its value */
    RM_NOTE_COUNTER, /* a port's error counter, named by the id, rose by the value */
    RM_NOTE_SILENT,  /* a host stopped answering */
    RM_NOTE_GAP,     /* work that was wanted and not done: the verdict is incomplete */
    RM_NOTE_DONE,    /* the probe ran to its end, which cancels its earlier gaps */
};

struct rm_note {
    enum rm_note_kind kind;
    const char *probe;
    struct rm_finding finding; /* what it says; only a finding or a warning has a kind */
    double value, low, high;   /* a figure and its 95% interval */
};

/* A fault or a warning that a probe saw. Its message is the caller's to set. */
struct rm_note rm_note_finding(enum rm_finding_id kind);
struct rm_note rm_note_warning(enum rm_finding_id kind);

/* A note of another kind, with everything else unknown. */
struct rm_note rm_note_blank(enum rm_note_kind kind, const char *id);

/* The JSON keys of both. A sample's peers are not among them. */
extern const struct rm_field rm_sample_fields[], rm_note_fields[];
