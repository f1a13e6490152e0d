#include "probes/engine/protocol.h"

#include <stdarg.h>
#include <stdio.h>

static const char *const kind_names[] = { "host", "gpu", NULL };
static const char *const poster_names[] = { "verbs", "direct", "gpu", NULL };
static const char *const op_names[] = { "write", "read", NULL };
const char *const rm_access_names[] = {
    "host", RM_DATA_DIRECT, "dmabuf", "peermem", "staged", NULL
};
const char *const rm_posting_names[] = { RM_POSTING_NAMES, NULL };
static const char *const status_names[] = { "ok",          "broken", "corrupt", "qp-limit",
                                            "unavailable", "silent", NULL };

const struct rm_field rm_end_request_fields[] = {
    RM_FIELD(struct rm_end_request, end, INT),
    RM_FIELD(struct rm_end_request, nic, INT),
    RM_ENUM_FIELD(struct rm_end_request, memory.kind, kind_names),
    RM_FIELD(struct rm_end_request, memory.index, INT),
    RM_FIELD(struct rm_end_request, cpu_numa, INT),
    RM_FIELD(struct rm_end_request, own_peer, BOOL),
    RM_FIELD(struct rm_end_request, posts, BOOL),
    RM_FIELD(struct rm_end_request, peer_posts, BOOL),
    RM_ENUM_FIELD(struct rm_end_request, poster, poster_names),
    RM_FIELD(struct rm_end_request, poster_gpu, INT),
    RM_ENUM_FIELD(struct rm_end_request, op, op_names),
    RM_FIELD(struct rm_end_request, latency, BOOL),
    RM_FIELD(struct rm_end_request, size_bytes, COUNT),
    RM_FIELD(struct rm_end_request, qps, INT),
    RM_FIELD(struct rm_end_request, open_qps, INT),
    RM_FIELD(struct rm_end_request, connected_qps, INT),
    RM_FIELD(struct rm_end_request, burst, INT),
    RM_FIELD(struct rm_end_request, threads, INT),
    RM_FIELD(struct rm_end_request, window, INT),
    RM_FIELD(struct rm_end_request, service_level, INT),
    RM_FIELD(struct rm_end_request, duration_s, REAL),
    RM_FIELD(struct rm_end_request, warmup_s, REAL),
    RM_FIELD(struct rm_end_request, seed, COUNT),
    { NULL },
};

static const struct rm_field result_fields[] = {
    RM_ENUM_FIELD(struct rm_result, status, status_names),
    RM_FIELD(struct rm_result, message, TEXT),
    RM_FIELD(struct rm_result, open_qps, INT),
    RM_FIELD(struct rm_result, threads, INT),
    RM_FIELD(struct rm_result, window, INT),
    RM_ENUM_FIELD(struct rm_result, access, rm_access_names),
    RM_FIELD(struct rm_result, messages, COUNT),
    RM_FIELD(struct rm_result, elapsed_s, REAL),
    RM_FIELD(struct rm_result, latency_p50_ns, REAL),
    RM_FIELD(struct rm_result, latency_p99_ns, REAL),
    RM_FIELD(struct rm_result, latency_p999_ns, REAL),
    RM_ENUM_FIELD(struct rm_result, posting, rm_posting_names),
    RM_FIELD(struct rm_result, paused, BOOL),
    RM_ENUM_FIELD(struct rm_result, peer_access, rm_tristate_names),
    { NULL },
};

const struct rm_field rm_copy_request_fields[] = {
    RM_ENUM_FIELD(struct rm_copy, from.kind, kind_names),
    RM_ENUM_FIELD(struct rm_copy, to.kind, kind_names),
    RM_FIELD(struct rm_copy, from.index, INT),
    RM_FIELD(struct rm_copy, to.index, INT),
    RM_FIELD(struct rm_copy, size_bytes, COUNT),
    RM_FIELD(struct rm_copy, duration_s, REAL),
    { NULL },
};

void rm_failure_set(struct rm_failure *failure, enum rm_flow_status status, const char *format, ...)
{
    va_list arguments;

    if (failure->status != RM_FLOW_OK)
        return;
    failure->status = status;
    failure->err.status = RM_UNFINISHED;
    va_start(arguments, format);
    vsnprintf(failure->err.text, sizeof(failure->err.text), format, arguments);
    va_end(arguments);
}

struct rm_task rm_task_begin(const struct rm_deadlines *deadlines)
{
    struct rm_task task = { deadlines };

    rm_fields_reset(&task.result, result_fields);
    return task;
}

json_t *rm_task_to_json(const struct rm_task *task)
{
    const struct rm_failure *failure = &task->failure;
    struct rm_result result = task->result;

    /* Lower layers set only `err`. Their errors are the host's fault, not the path's. */
    if (failure->err.status != RM_OK) {
        result.status = failure->status != RM_FLOW_OK ? failure->status : RM_FLOW_UNAVAILABLE;
        result.message = failure->err.text;
    }
    return rm_fields_write_known(json_object(), &result, result_fields);
}

struct rm_result rm_result_from_json(const json_t *item, struct rm_names *strings)
{
    struct rm_result result;

    if (!rm_fields_read(item, &result, result_fields, strings, NULL)) {
        rm_fields_reset(&result, result_fields);
        result.status = RM_FLOW_UNAVAILABLE;
        result.message = "its answer is malformed. Run the same railmap build on every host.";
    }
    return result;
}

bool rm_deadlines_check(const struct rm_deadlines *deadlines, double now_s,
                        struct rm_failure *failure)
{
    if (atomic_load_explicit(deadlines->cancelled, memory_order_relaxed))
        return rm_flow_fail(failure, UNAVAILABLE, "the measurement was interrupted.");
    return now_s < deadlines->deadline_s ||
           rm_flow_fail(failure, BROKEN,
                        "it is too slow to finish in the time allowed. Check the port's rate and "
                        "error counters, and the load on the host.");
}
