/* One thread's posting loop. Its work for a message is the same at every QP count. */
#pragma once

#include "probes/engine/verbs/endpoint.h"

/* A QP's place in the round. */
struct rm_turn {
    void *qp;         /* an ibv_qp_ex where the queues are extended, else an ibv_qp */
    uint32_t pending; /* visits that have not completed */
    uint32_t offset;  /* of its slot */
};

/* What all of a poster's messages have in common. */
struct rm_request_template {
    char *local;
    uint64_t remote;
    uint32_t local_key, remote_key, size_bytes;
    int burst;
    struct ibv_send_wr *chain; /* prebuilt, for ibv_post_send */
    struct ibv_sge *piece;
};

struct rm_poster {
    const struct rm_endpoint *endpoint;
    const struct rm_bounds *bounds;
    const atomic_bool *abandoned; /* another thread of this endpoint has failed */
    struct rm_trouble trouble;

    struct ibv_cq *cq;
    struct rm_request_template message;
    struct rm_turn *turns;
    uint32_t turn_count, next;
    uint32_t most_pending;                                   /* for one QP */
    int (*post)(struct rm_poster *poster, int most);         /* the visits made, or -1 */
    int (*post_in_turn)(struct rm_poster *poster, int most); /* what a stream's `post` calls */

    int window, open; /* in visits: the thread's share, and the part of it that is in use so far */
    int stride;       /* visits between two looks at the clock */
};

/* Sets up lane number `lane`, of the `active` lanes that share the order's QPs and window. */
void rm_poster_init(struct rm_poster *poster, const struct rm_peer *peer, int lane, int active);
void rm_poster_clear(struct rm_poster *poster);

/* One stretch of traffic. It starts and ends with nothing outstanding. */
struct rm_stretch {
    double start_s, stop_s,
        end_s; /* posting stopped at `stop_s`, and all had completed by the end */
    int64_t visits;
};

/* Posts for `duration_s`, and until it has made `least_visits`; then drains. */
bool rm_poster_run(struct rm_poster *poster, double duration_s, int64_t least_visits,
                   struct rm_stretch *stretch);
