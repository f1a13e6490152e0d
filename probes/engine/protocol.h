/*
 * The messages between the coordinator and the agents. A request is {"do": STEP, "budget_s",
 * "items": [...]}, and its answer has an item for each of the request's, in order.
 */
#pragma once

#include <stdatomic.h>

#include "probes/engine/testbed.h"

/* What one end of a flow has to set up, and then do. */
struct rm_end_request {
    int end; /* an id that lasts across requests; the two ends of a flow differ in bit 0 */
    int nic;
    struct rm_place memory;
    int cpu_numa;
    bool own_peer; /* each QP is connected to itself */
    bool posts, peer_posts;
    enum rm_poster_kind poster;
    int poster_gpu;
    enum rm_op op;
    bool latency;
    int64_t size_bytes;
    int qps;           /* how many carry traffic */
    int open_qps;      /* how many must exist */
    int connected_qps; /* how many are already connected */
    int burst, threads, window;
    int service_level; /* on InfiniBand; -1 for the job's */
    double duration_s, warmup_s;
    int64_t seed; /* of the bytes to send */
};

/* The result of one step at one end, or of a copy. */
struct rm_result {
    enum rm_flow_status status;
    const char *message;
    int open_qps, threads, window;
    enum rm_access access;
    int64_t messages;
    double elapsed_s;
    double latency_p50_ns, latency_p99_ns, latency_p999_ns;
    enum rm_posting posting; /* after "prepare", only whether it is direct */
    bool paused;             /* the timing thread did not run for a part of it that matters */
    enum rm_tristate peer_access;
};

/* A thread that is away for longer was not running. */
#define RM_LONGEST_GAP_S 0.002

/* Call it once `elapsed_s` is set. `idle_s` is how much of that the device waited for the thread.
 */
static inline void rm_result_set_idle(struct rm_result *result, double idle_s)
{
    result->paused = idle_s > 0.02 * result->elapsed_s;
}

/* The second table has the input members of an rm_copy. */
extern const struct rm_field rm_end_request_fields[], rm_copy_request_fields[];

/* An error with the flow status that it causes. Starts zeroed, and the first one wins. */
struct rm_failure {
    enum rm_flow_status status;
    struct rm_error err;
};

RM_PRINTF(3)
void rm_failure_set(struct rm_failure *failure, enum rm_flow_status status, const char *format,
                    ...);

/* Yields false, as rm_fail does. */
#define rm_flow_fail(failure, status, ...)                                                         \
    (rm_failure_set(failure, RM_FLOW_##status, __VA_ARGS__), rm_error_failed())

/* A missing or malformed answer reads as RM_FLOW_UNAVAILABLE. Text is kept in `strings`. */
struct rm_result rm_result_from_json(const json_t *item, struct rm_names *strings);

/* The time limits of a step. */
struct rm_deadlines {
    double deadline_s; /* on rm_now_s's clock */
    double stall_s;    /* the longest wait for any progress */
    const atomic_bool *cancelled;
};

/* One step at one end of a flow, or one copy: its time limits, result and failure. */
struct rm_task {
    const struct rm_deadlines *deadlines;
    struct rm_result result;
    struct rm_failure failure;
};

/* A task whose result is all unknown. Borrows the deadlines. */
struct rm_task rm_task_begin(const struct rm_deadlines *deadlines);

/* The result as a new object, with the failure's status and message if that is set. */
json_t *rm_task_to_json(const struct rm_task *task);

/* False, with the failure set, once the step is cancelled or past its deadline. */
bool rm_deadlines_check(const struct rm_deadlines *deadlines, double now_s,
                        struct rm_failure *failure);
