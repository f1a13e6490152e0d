#include "probes/engine/verbs/poster.h"

#include <errno.h>
#include <math.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/units.h"

#define ALWAYS_INLINE inline __attribute__((always_inline))

enum {
    BATCH = 32,  /* chains between two polls */
    POLLED = 64, /* completions in one poll */
    MAX_STRIDE = 8192,
    IDLE_POLLS = 1024, /* in a row, before the clock is read */
    STREAM_BYTES = 64 << 10,
    MAX_STREAM_QPS = 64,
};

/* The time that should pass between two clock reads. */
static const double TICK_S = 50e-6;

/* Software RDMA does a device's work in the posting thread's calls, which may take this long. */
static const double SOFTWARE_GAP_S = 0.2;
static const double SLOWEST_STAGING_BYTES_PER_S = 500e6;

enum payload { WRITE_INLINE, WRITE, READ };

static ALWAYS_INLINE void add_request(struct ibv_qp_ex *qp,
                                      const struct rm_request_template *message, uint32_t offset,
                                      enum payload payload)
{
    if (payload == READ)
        ibv_wr_rdma_read(qp, message->remote_key, message->remote + offset);
    else
        ibv_wr_rdma_write(qp, message->remote_key, message->remote + offset);
    if (payload == WRITE_INLINE)
        ibv_wr_set_inline_data(qp, message->local + offset, message->size_bytes);
    else
        ibv_wr_set_sge(qp, message->local_key, (uintptr_t)message->local + offset,
                       message->size_bytes);
}

/* Posts one chain. Only its last request is signalled, and its completion retires the others. */
static ALWAYS_INLINE int post_chain_by_calls(const struct rm_request_template *message,
                                             const struct rm_active_qp *active_qp, uint64_t id,
                                             enum payload payload)
{
    struct ibv_qp_ex *qp = active_qp->qp;
    uint32_t offset = active_qp->offset;

    ibv_wr_start(qp);
    qp->wr_id = id;
    qp->wr_flags = 0;
    for (int i = message->burst; i > 1; i--)
        add_request(qp, message, offset, payload);
    qp->wr_flags = IBV_SEND_SIGNALED;
    add_request(qp, message, offset, payload);
    return ibv_wr_complete(qp);
}

static ALWAYS_INLINE int post_chain_by_list(const struct rm_request_template *message,
                                            const struct rm_active_qp *active_qp, uint64_t id)
{
    struct ibv_send_wr *refused;

    message->sge->addr = (uintptr_t)message->local + active_qp->offset;
    for (int i = 0; i < message->burst; i++) {
        message->chain[i].wr_id = id;
        message->chain[i].wr.rdma.remote_addr = message->remote + active_qp->offset;
    }
    return ibv_post_send(active_qp->qp, message->chain, &refused);
}

/* Strict round-robin: a QP that lags stalls the others, so all QPs send equally often. */
static ALWAYS_INLINE int post_round_robin(struct rm_poster *poster, int limit, bool by_list,
                                          enum payload payload)
{
    const struct rm_request_template message = poster->message;
    struct rm_active_qp *active_qps = poster->active_qps;
    uint32_t next = poster->next, count = poster->qp_count, max_pending = poster->max_pending;
    int posted_now = 0;

    for (; posted_now < limit && active_qps[next].pending < max_pending; posted_now++) {
        int cause = by_list ? post_chain_by_list(&message, &active_qps[next], next)
                            : post_chain_by_calls(&message, &active_qps[next], next, payload);

        if (cause) {
            rm_failure_set(&poster->failure, RM_FLOW_BROKEN,
                           "post a request: %s. Check dmesg for driver errors.", strerror(cause));
            return -1;
        }
        active_qps[next].pending++;
        next = next + 1 == count ? 0 : next + 1;
    }
    poster->next = next;
    return posted_now;
}

static int post_inline(struct rm_poster *poster, int limit)
{
    return post_round_robin(poster, limit, false, WRITE_INLINE);
}

static int post_write(struct rm_poster *poster, int limit)
{
    return post_round_robin(poster, limit, false, WRITE);
}

static int post_read(struct rm_poster *poster, int limit)
{
    return post_round_robin(poster, limit, false, READ);
}

static int post_list(struct rm_poster *poster, int limit)
{
    return post_round_robin(poster, limit, true, WRITE); /* the prebuilt list has the real opcode */
}

static bool is_staged(const struct rm_poster *poster, enum rm_op op)
{
    const struct rm_endpoint *endpoint = poster->endpoint;

    return endpoint->buffers.access == RM_ACCESS_STAGED && endpoint->request.op == op;
}

/* Copies each message of one chain between the GPU and the host memory that the NIC reaches. */
static bool stage(struct rm_poster *poster, const struct rm_active_qp *active_qp)
{
    const struct rm_buffers *buffers = &poster->endpoint->buffers;
    const struct rm_memory *gpu = &buffers->memory;
    char *bounce = poster->message.local + active_qp->offset;
    size_t offset = bounce - buffers->bounce.base, bytes = poster->message.size_bytes;
    bool ok = true;

    for (int i = 0; ok && i < poster->message.burst; i++)
        ok = poster->endpoint->request.op == RM_OP_WRITE
                 ? gpu->ops->get(gpu, offset, bounce, bytes, &poster->failure.err)
                 : gpu->ops->put(gpu, offset, bounce, bytes, &poster->failure.err);
    return ok;
}

static int post_staged(struct rm_poster *poster, int limit)
{
    const struct rm_active_qp *active_qp = &poster->active_qps[poster->next];

    if (limit == 0 || active_qp->pending == poster->max_pending)
        return 0;
    if (!stage(poster, active_qp))
        return -1;
    return poster->endpoint->queues.extended ? post_write(poster, 1) : post_list(poster, 1);
}

/*
 * A stream's QPs may take different paths. Strict round-robin would run at the speed of the most
 * congested path and make a healthy port look slow, so a QP that is still full is skipped.
 */
static int post_stream(struct rm_poster *poster, int limit)
{
    for (uint32_t i = 0; limit > 0 && i < poster->qp_count; i++) {
        if (poster->active_qps[poster->next].pending < poster->max_pending)
            return poster->post_in_order(poster, limit);
        poster->next = (poster->next + 1) % poster->qp_count;
    }
    return 0;
}

static void build_chain(struct rm_request_template *message, enum payload payload)
{
    message->sge = rm_alloc(1, sizeof(*message->sge));
    message->sge->length = message->size_bytes;
    message->sge->lkey = message->local_key;
    message->chain = rm_alloc(message->burst, sizeof(*message->chain));
    for (int i = 0; i < message->burst; i++) {
        bool last = i + 1 == message->burst;

        message->chain[i] = (struct ibv_send_wr){
            .next = last ? NULL : &message->chain[i + 1],
            .sg_list = message->sge,
            .num_sge = 1,
            .opcode = payload == READ ? IBV_WR_RDMA_READ : IBV_WR_RDMA_WRITE,
            .send_flags =
                (last ? IBV_SEND_SIGNALED : 0) | (payload == WRITE_INLINE ? IBV_SEND_INLINE : 0),
            .wr.rdma.rkey = message->remote_key,
        };
    }
}

static void choose_posting(struct rm_poster *poster)
{
    static int (*const by_calls[])(struct rm_poster *, int) = {
        [WRITE_INLINE] = post_inline, [WRITE] = post_write, [READ] = post_read
    };
    const struct rm_endpoint *endpoint = poster->endpoint;
    enum payload payload = endpoint->request.op == RM_OP_READ ? READ : WRITE;

    /* The CPU copies an inline message, and cannot touch GPU memory. */
    if (payload == WRITE && endpoint->buffers.access == RM_ACCESS_HOST &&
        endpoint->request.size_bytes <= endpoint->queues.inline_bytes)
        payload = WRITE_INLINE;
    poster->post = endpoint->queues.extended ? by_calls[payload] : post_list;
    if (!endpoint->queues.extended)
        build_chain(&poster->message, payload);
    if (is_staged(poster, RM_OP_WRITE))
        poster->post = post_staged;
    if (endpoint->request.size_bytes >= STREAM_BYTES && poster->qp_count <= MAX_STREAM_QPS) {
        poster->post_in_order = poster->post;
        poster->post = post_stream;
    }
}

double rm_poster_longest_gap_s(const struct rm_endpoint *endpoint)
{
    const struct rm_queues *queues = &endpoint->queues;
    double gap_s = endpoint->software ? SOFTWARE_GAP_S : RM_LONGEST_GAP_S;

    if (endpoint->buffers.access != RM_ACCESS_STAGED)
        return gap_s;

    /* A thread may stage its whole window between two clock reads. */
    return gap_s + (double)queues->chains * queues->burst * endpoint->request.size_bytes /
                       SLOWEST_STAGING_BYTES_PER_S;
}

void rm_poster_init(struct rm_poster *poster, const struct rm_peer *peer, int thread, int active)
{
    const struct rm_endpoint *endpoint = poster->endpoint;
    const struct rm_queues *queues = &endpoint->queues;
    const struct rm_buffers *buffers = &endpoint->buffers;
    bool reads = endpoint->request.op == RM_OP_READ;

    poster->cq = queues->per_thread[thread].cq;
    poster->message = (struct rm_request_template){
        .local = rm_buffers_base(buffers) + (reads ? buffers->sink_offset : 0),
        .remote = reads ? peer->source : peer->sink,
        .local_key = buffers->region->lkey,
        .remote_key = peer->key,
        .size_bytes = endpoint->request.size_bytes,
        .burst = queues->burst,
    };
    poster->qp_count = (endpoint->request.qps - thread + active - 1) / active;
    poster->active_qps = rm_alloc(poster->qp_count, sizeof(*poster->active_qps));
    for (uint32_t i = 0; i < poster->qp_count; i++) {
        size_t number = thread + i * active;
        struct ibv_qp *qp = queues->qps[number];

        poster->active_qps[i].qp = queues->extended ? (void *)ibv_qp_to_qp_ex(qp) : qp;
        poster->active_qps[i].offset = number % buffers->slots * buffers->stride_bytes;
    }
    poster->window = queues->chains / active + (thread < queues->chains % active);
    poster->max_pending = (poster->window - 1) / RM_MAX(poster->qp_count, 1) + 1;
    poster->open = poster->stride = 1;
    poster->longest_gap_s = rm_poster_longest_gap_s(endpoint);
    choose_posting(poster);
}

void rm_poster_clear(struct rm_poster *poster)
{
    free(poster->active_qps);
    free(poster->message.chain);
    free(poster->message.sge);
}

static void report_completion(struct rm_poster *poster, const struct ibv_wc *completion)
{
    const char *remedy = completion->status == IBV_WC_RETRY_EXC_ERR
                             ? "Check the peer, and the cables and switches between them."
                             : "Check dmesg on both hosts, and ACS with railmap doctor.";

    rm_failure_set(&poster->failure, RM_FLOW_BROKEN, "a request failed: %s (vendor code 0x%x). %s",
                   ibv_wc_status_str(completion->status), completion->vendor_err, remedy);
}

/* Polls the CQ. Returns the number of chains that completed, or -1. */
static int collect(struct rm_poster *poster)
{
    struct ibv_wc completions[POLLED];
    struct rm_active_qp *active_qps = poster->active_qps;
    int count = ibv_poll_cq(poster->cq, POLLED, completions);

    if (count < 0)
        rm_failure_set(&poster->failure, RM_FLOW_BROKEN,
                       "the completion queue failed. Check dmesg for driver errors.");
    for (int i = 0; i < count; i++) {
        if (completions[i].status != IBV_WC_SUCCESS) {
            report_completion(poster, &completions[i]);
            return -1;
        }
        active_qps[completions[i].wr_id].pending--;
    }
    if (is_staged(poster, RM_OP_READ)) {
        for (int i = 0; i < count; i++) {
            if (!stage(poster, &active_qps[completions[i].wr_id]))
                return -1;
        }
    }
    return count;
}

/* The progress of one phase. */
struct progress {
    int64_t posted, completed;
    int64_t next_check; /* the count of posted chains at which the clock is read again */
    double start_s, now_s, checked_s;
    int64_t outstanding; /* at `now_s` */
    double idle_s; /* how long the device had nothing to do, because this thread did not run */
    int64_t seen_completed;
    double seen_s; /* when `completed` was last seen to rise */
};

/* The device works on through a gap, until it has finished what was outstanding. */
static void discount_gap(struct progress *progress, double gap_s)
{
    double busy_s = progress->now_s - progress->start_s - progress->idle_s;
    double chain_s = progress->seen_completed ? busy_s / progress->seen_completed : 0;

    progress->idle_s += fmax(gap_s - progress->outstanding * chain_s, 0);
    progress->seen_s += gap_s;
}

static bool check_progress(struct rm_poster *poster, struct progress *progress)
{
    double now_s = rm_now_s();

    if (now_s - progress->now_s > poster->longest_gap_s)
        discount_gap(progress, now_s - progress->now_s);
    progress->now_s = now_s;
    progress->outstanding = progress->posted - progress->completed;

    /* A chain takes 10 ns on one device and 10 ms on another, so the stride adapts. */
    if (progress->posted == progress->next_check) {
        double took_s = now_s - progress->checked_s;

        if (took_s < TICK_S)
            poster->stride = RM_MIN(poster->stride * 2, MAX_STRIDE);
        else if (took_s > 4 * TICK_S)
            poster->stride = RM_MAX(poster->stride / 2, 1);
        progress->checked_s = now_s;
        progress->next_check += poster->stride;
    }
    if (progress->completed != progress->seen_completed) {
        progress->seen_completed = progress->completed;
        progress->seen_s = now_s;
    } else if (now_s - progress->seen_s > poster->deadlines->stall_s) {
        return rm_flow_fail(&poster->failure, BROKEN,
                            "nothing completed for %s. Check the peer, and the cables and switches "
                            "between them.",
                            rm_show_time(poster->deadlines->stall_s).text);
    } else if (poster->endpoint->software) {
        sched_yield(); /* the device's own work needs a core too */
    }
    return !atomic_load_explicit(poster->aborted, memory_order_relaxed) &&
           rm_deadlines_check(poster->deadlines, now_s, &poster->failure);
}

/* Posts and polls until it is time to read the clock. With `posting` off it only drains. */
static bool advance(struct rm_poster *poster, struct progress *progress, bool posting)
{
    int64_t posted = progress->posted, completed = progress->completed;
    int64_t last = posting ? progress->next_check : posted;
    int idle_polls = 0;

    do {
        int64_t room = RM_MIN(poster->open - (posted - completed), last - posted);
        int posted_now = poster->post(poster, (int)RM_MIN(room, BATCH));
        int done = posted_now < 0 ? -1 : collect(poster);

        if (done < 0)
            return false;
        posted += posted_now;
        completed += done;
        idle_polls += !posted_now && !done;

        /*
         * The window opens by one chain for each completion. A real NIC reaches the full window in
         * microseconds, and a slow device never gets a backlog that outlasts the time it has run.
         */
        poster->open = RM_MIN(poster->open + done, poster->window);
    } while ((posting ? posted : completed) < last && idle_polls < IDLE_POLLS);
    progress->posted = posted;
    progress->completed = completed;
    return true;
}

bool rm_poster_run(struct rm_poster *poster, double duration_s, int64_t min_chains,
                   struct rm_traffic_phase *phase)
{
    double start_s = rm_now_s();
    struct progress progress = { .next_check = poster->stride,
                                 .start_s = start_s,
                                 .now_s = start_s,
                                 .checked_s = start_s,
                                 .seen_s = start_s };

    while (progress.now_s < start_s + duration_s || progress.posted < min_chains) {
        if (!advance(poster, &progress, true) || !check_progress(poster, &progress))
            return false;
    }
    *phase = (struct rm_traffic_phase){ .start_s = start_s, .stop_s = progress.now_s };
    while (progress.completed < progress.posted) {
        if (!advance(poster, &progress, false) || !check_progress(poster, &progress))
            return false;
    }
    phase->end_s = progress.now_s;
    phase->idle_s = progress.idle_s;
    phase->chains = progress.posted;
    return true;
}
