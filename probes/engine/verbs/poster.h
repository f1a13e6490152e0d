/* One thread's posting loop. Its cost per message does not depend on the QP count. */
#pragma once

#include "probes/engine/verbs/endpoint.h"

/* A QP that this thread posts to. */
struct rm_active_qp {
    void *qp;         /* an ibv_qp_ex where the queues are extended, else an ibv_qp */
    uint32_t pending; /* chains that have not completed */
    uint32_t offset;  /* of its slot */
};

/* What all of a poster's messages have in common. */
struct rm_request_template {
    char *local;
    uint64_t remote;
    uint32_t local_key, remote_key, size_bytes;
    int burst;
    struct ibv_send_wr *chain; /* prebuilt, for ibv_post_send */
    struct ibv_sge *sge;
};

struct rm_poster {
    const struct rm_endpoint *endpoint;
    const struct rm_deadlines *deadlines;
    const atomic_bool *aborted; /* another thread of this endpoint has failed */
    struct rm_failure failure;

    struct ibv_cq *cq;
    struct rm_request_template message;
    struct rm_active_qp *active_qps;
    uint32_t qp_count, next;
    uint32_t max_pending; /* for one QP */

    int (*post)(struct rm_poster *poster, int limit); /* returns the chains posted, or -1 */
    int (*post_in_order)(struct rm_poster *poster, int limit); /* what a stream's `post` calls */

    int window, open; /* in chains: the thread's share, and how far it has opened so far */
    int stride;       /* chains between two clock reads */
    double longest_gap_s;
};

/* The longest time between two clock reads of a thread that runs all the while. */
double rm_poster_longest_gap_s(const struct rm_endpoint *endpoint);

/* Sets up thread number `thread`, one of `active` that share the request's QPs and window. */
void rm_poster_init(struct rm_poster *poster, const struct rm_peer *peer, int thread, int active);
void rm_poster_clear(struct rm_poster *poster);

/* One phase of traffic. It starts and ends with nothing outstanding. */
struct rm_traffic_phase {
    double start_s, stop_s, end_s; /* the first post, the last post and the last completion */
    double idle_s;                 /* how long the device waited for a thread that did not run */
    int64_t chains;
};

/* Posts for `duration_s`, and until it has posted `min_chains`; then drains. */
bool rm_poster_run(struct rm_poster *poster, double duration_s, int64_t min_chains,
                   struct rm_traffic_phase *phase);
