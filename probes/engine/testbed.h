/*
 * What probes measure on: a set of hosts that run transfers when asked. Real hosts and the
 * simulator implement the same operations, and a probe cannot tell them apart.
 */
#pragma once

#include "results/sample.h"
#include "topologies/host.h"

enum rm_op { RM_OP_WRITE, RM_OP_READ };
enum rm_memory_kind { RM_MEMORY_HOST, RM_MEMORY_GPU };

/* How the NIC reached the memory. The ways to a GPU go from best to worst. */
enum rm_access {
    RM_ACCESS_HOST,
    RM_ACCESS_DATA_DIRECT,
    RM_ACCESS_DMABUF,
    RM_ACCESS_PEERMEM,
    RM_ACCESS_STAGED
};
extern const char *const rm_access_names[];

/* Who a probe wants to post. Only verbs can show that a port is at fault. */
enum rm_poster_kind {
    RM_POSTER_VERBS,
    RM_POSTER_DIRECT, /* a CPU that writes mlx5's queues itself, where it can; else verbs */
    RM_POSTER_GPU,    /* a kernel on each end's `poster_gpu`, or the flow is RM_FLOW_UNAVAILABLE */
};

/* How the requests were posted. Where the ends differ, the lower one is reported. */
enum rm_posting {
    RM_POSTING_LIST,
    RM_POSTING_CALLS,
    RM_POSTING_DIRECT,
    RM_POSTING_GPU_CPU_DOORBELL,
    RM_POSTING_GPU,
};
extern const char *const rm_posting_names[];

struct rm_place {
    enum rm_memory_kind kind;
    int index; /* a NUMA node's id (-1 for any), or an index into the host's GPUs */
};

/* A port's DMA function reaches the GPUs of its own switches. An unknown path may be such. */
static inline bool rm_place_is_data_direct(const struct rm_host *host, struct rm_place place,
                                           size_t nic)
{
    return host->nics[nic].data_direct && place.kind == RM_MEMORY_GPU &&
           rm_host_path(host, (size_t)place.index, nic) <= RM_PATH_PXB;
}

/* One end of a flow. */
struct rm_end {
    size_t host; /* index into the testbed's hosts */
    size_t nic;  /* index into that host's NICs */
    struct rm_place memory;
    int cpu_numa;   /* the node whose cores post; -1 for any */
    int poster_gpu; /* for RM_POSTER_GPU: an index into the host's GPUs */
};

static inline bool rm_end_same_port(const struct rm_end *a, const struct rm_end *b)
{
    return a->host == b->host && a->nic == b->nic;
}

static inline bool rm_end_same_memory(const struct rm_end *a, const struct rm_end *b)
{
    return a->memory.kind == b->memory.kind && a->memory.index == b->memory.index;
}

static inline bool rm_end_equal(const struct rm_end *a, const struct rm_end *b)
{
    return rm_end_same_port(a, b) && rm_end_same_memory(a, b) && a->cpu_numa == b->cpu_numa;
}

struct rm_load {
    enum rm_op op;
    enum rm_poster_kind poster;
    bool two_way; /* both ends post, over the same QPs */
    bool latency; /* one message at a time, timed from its posting to its completion */
    int64_t size_bytes;
    int qps;      /* how many carry traffic, at each end */
    int idle_qps; /* how many more are connected but carry no traffic */
    int burst;    /* messages posted to a QP at a time, as one chain */
    int threads;  /* with fewer QPs than threads, each QP gets one */
    int window;   /* messages outstanding at each posting end, over all its threads and QPs */
    double duration_s;
    double warmup_s;
    bool tentative; /* the probe can do without it, if the host cannot run so many threads */
    bool sets_service_level; /* on InfiniBand, use `service_level` in place of the job's */
    int service_level;
};

enum rm_flow_status {
    RM_FLOW_OK,
    RM_FLOW_BROKEN,      /* the path is at fault: a port is down, or nothing arrived in time */
    RM_FLOW_CORRUPT,     /* wrong bytes arrived */
    RM_FLOW_QP_LIMIT,    /* only `open_qps` could be created, and nothing was measured */
    RM_FLOW_UNAVAILABLE, /* a host could not set it up: memlock, memory, CUDA, no CPU time */
    RM_FLOW_SILENT,      /* one of its hosts stopped answering */
};

struct rm_outcome {
    enum rm_flow_status status;
    double msgs_per_s, bytes_per_s; /* of the `from` end's requests */
    double latency_ns;              /* the mean round trip of a latency load; else NaN */
    double latency_p50_ns, latency_p99_ns, latency_p999_ns; /* 0 or NaN if unknown */
    double elapsed_s;
    enum rm_posting posting;
    int threads, window;   /* the values used, within the limits of the host and the device */
    int open_qps;          /* how many existed at the `from` end */
    enum rm_access access; /* the worse of the two ends' */
    bool verified;
    bool kernel_failed; /* it is RM_FLOW_UNAVAILABLE, although a GPU had begun to post */

    /* The host and device, the cause and the remedy. If OK: any reason for no data-direct. */
    char message[256];

    /* If verbs took over because direct posting failed: the host and device, and the cause. */
    const char *direct_failure; /* lasts as long as the testbed */
};

/* Traffic from one end to another. If they share port and memory, each QP connects to itself. */
struct rm_flow {
    struct rm_end from, to;
    struct rm_load load;
    struct rm_outcome outcome;
};

/* A copy inside one host, through the CUDA runtime. At least one side is a GPU. */
struct rm_copy {
    size_t host;
    struct rm_place from, to;
    int64_t size_bytes;
    double duration_s;

    enum rm_flow_status status;
    double bytes_per_s, latency_ns;
    enum rm_tristate peer_access; /* between two GPUs */
    char message[256];
};

/* What a probe needs to know about one port. */
struct rm_port {
    const char *unusable; /* NULL, or the cause and the remedy */
    int pkey;             /* its value; -1 where there is none */
    const char *subnet;   /* ports reach each other only if this is equal; NULL if unknown */
};

/* One host of the testbed. */
struct rm_testbed_host {
    const char *name;
    struct rm_host *topology; /* NULL if the host never answered */
    struct rm_port *ports;    /* one for each NIC of the topology */
    const char *no_nic;       /* NULL, or why the host has no RDMA device, with the remedy */
    const char *no_gpu;       /* NULL, or why GPU memory cannot be used here */
    json_t *details;          /* versions, settings and doctor's results, for the run */
    bool silent;              /* it missed a deadline, and gets no more requests */
};

/* A port's counters. Unknown is NaN or NULL. */
struct rm_counters {
    double sent;    /* in bytes or in packets, whichever the port counts */
    json_t *errors; /* an object of counts, by the kernel's names; the caller releases it */
};

struct rm_testbed;

/*
 * A failed transfer is an outcome. These return false only if the testbed itself cannot go on.
 * Every one ends within a deadline, and marks the hosts that missed it as silent.
 */
struct rm_testbed_ops {
    /*
     * Runs all the flows at the same time. A flow keeps its QPs and memory for the next call, if
     * that has a flow with the same ends, poster, burst, threads, window and service level, so a
     * sweep creates each QP once. Idle QPs left over from a larger count stay open.
     */
    bool (*run)(struct rm_testbed *testbed, struct rm_flow *flows, size_t count,
                struct rm_error *err);

    /* Closes what `run` kept. On RoCE, the QPs of later flows are hashed onto paths afresh. */
    bool (*release)(struct rm_testbed *testbed, struct rm_error *err);

    /* Copies on different hosts run at the same time, and those of one host one after another. */
    bool (*copy)(struct rm_testbed *testbed, struct rm_copy *copies, size_t count,
                 struct rm_error *err);

    /* For each host whose entry is not NULL, fills one rm_counters for each of its NICs. */
    bool (*count)(struct rm_testbed *testbed, struct rm_counters **by_host, struct rm_error *err);

    /* Seconds since the testbed was made, real or simulated, less those that it was paused. */
    double (*clock_s)(const struct rm_testbed *testbed);

    void (*destroy)(struct rm_testbed *testbed);
};

struct rm_testbed {
    const struct rm_testbed_ops *ops;
    enum rm_origin origin;
    struct rm_testbed_host *hosts;
    size_t host_count;
    size_t repeats; /* how often transfers or copies ran again, because a process did not run */
};
