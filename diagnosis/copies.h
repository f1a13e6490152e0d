/* The verdict on the peer probe's copies between GPUs, and between GPUs and host memory. */
#pragma once

#include "diagnosis/marks.h"
#include "results/run.h"

/* One direction between two memories of a host, and the best results of its samples. */
struct rm_route {
    const char *host, *from, *to; /* "gpu3" or "numa0" */
    bool from_gpu, to_gpu;
    bool far;                    /* its path is SYS */
    bool through_host;           /* two GPUs without peer access */
    const struct rm_route *twin; /* the same GPU and direction, with the other NUMA node */
    bool doubtful;               /* slow, or low enough to be worth measuring again */
    int link_class;              /* equal for routes that should be equally fast, on any host */
    double bytes_per_s, latency_ns;
    double large_bytes_per_s;    /* of copies that are large enough for the pass marks */
    enum rm_finding_id fault;    /* or RM_ID_NONE */
    double expected_bytes_per_s; /* the rate of its reverse or its class if slow; else NaN */
};

struct rm_copies {
    struct rm_route *routes;
    size_t route_count;
    struct rm_findings findings; /* at most one of each kind for a host */
    struct rm_names keys;
};

/*
 * Compares each route with its reverse and its link class if `compare` is set, and with the pass
 * marks unless those are NULL. The result borrows from the run, and the caller clears it.
 */
struct rm_copies rm_copies_judge(const struct rm_run *run, bool compare,
                                 const struct rm_marks *marks);

/* NULL if the run has no sample of it. */
const struct rm_route *rm_copies_route(const struct rm_copies *copies, const char *host,
                                       const char *from, const char *to);
void rm_copies_clear(struct rm_copies *copies);
