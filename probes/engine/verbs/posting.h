/* A posting thread's state, and the ways in which it can post. */
#pragma once

#include "base/histogram.h"
#include "base/units.h"
#include "probes/engine/verbs/endpoint.h"
#include "probes/engine/verbs/mlx5/rings.h"

enum {
    RM_BATCH = 64,  /* chains between two polls */
    RM_POLLED = 64, /* completions in one poll */
};

/* A QP that this thread posts to. */
struct rm_active_qp {
    void *qp;         /* an ibv_qp, or an ibv_qp_ex for the ibv_wr_* calls */
    uint32_t pending; /* chains that have not completed */
    uint32_t offset;  /* of its slot */
};

/* What all of a poster's messages have in common. */
struct rm_request_template {
    char *local;
    uint64_t remote;
    uint32_t local_key, remote_key, size_bytes;
    int burst;
    bool is_inline;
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

    enum rm_posting posting;
    struct rm_mlx5_rings rings; /* unless verbs posts */
    uint32_t outstanding;       /* chains that were posted directly */
    struct rm_gpu_poster *gpu;
    struct rm_kernel_mailbox *mailbox;

    /* Both return a number of chains, or -1. `poll` gives their indexes in `active_qps`. */
    int (*poll)(struct rm_poster *poster, uint32_t *qps);
    int (*post)(struct rm_poster *poster, int limit);
    int (*post_in_order)(struct rm_poster *poster, int limit); /* what a stream's `post` calls */
    int (*post_unstaged)(struct rm_poster *poster, int limit); /* what a staged `post` calls */

    int window, open; /* in chains: the thread's share, and how far it has opened so far */
    int stride;       /* chains between two clock reads */
    double longest_gap_s;
};

/* One phase of traffic. It starts and ends with nothing outstanding. */
struct rm_traffic_phase {
    double start_s, stop_s, end_s; /* the first post, the last post and the last completion */
    double idle_s;                 /* how long the device waited for a thread that did not run */
    int64_t chains;
    struct rm_histogram *round_trips; /* if the caller sets it, each message is timed, in seconds */
};

static inline bool rm_poster_stalled(struct rm_poster *poster)
{
    return rm_flow_fail(&poster->failure, BROKEN,
                        "nothing completed for %s. Check the peer, and the cables and switches "
                        "between them.",
                        rm_show_time(poster->deadlines->stall_s).text);
}

/* post_verbs.c */
void rm_post_by_verbs(struct rm_poster *poster);
void rm_report_completion(struct rm_poster *poster, enum ibv_wc_status status,
                          uint32_t vendor_code);

/* mlx5/post_direct.c */
bool rm_post_directly(struct rm_poster *poster);

/* mlx5/provider.c: fills `rings` for the poster's QPs, as they stand after earlier samples. */
bool rm_mlx5_take_rings(struct rm_poster *poster);
void rm_mlx5_report_completion(struct rm_poster *poster, uint32_t index);

/* mlx5/post_gpu.c. The thread launches a kernel of one block for each phase, and watches it. */
bool rm_post_from_gpu(struct rm_poster *poster);
bool rm_gpu_poster_run(struct rm_poster *poster, double duration_s, int64_t min_chains,
                       struct rm_traffic_phase *phase);
void rm_gpu_poster_destroy(struct rm_gpu_poster *gpu);
