#include "probes/engine/verbs/poster.h"

#include <errno.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/units.h"

#define ALWAYS_INLINE inline __attribute__((always_inline))

enum {
    BATCH = 32,  /* visits between two polls */
    POLLED = 64, /* completions in one poll */
    MOST_STRIDE = 8192,
    IDLE_POLLS = 1024, /* in a row, before a look at the clock */
    STREAM_BYTES = 64 << 10,
    MOST_STREAM_QPS = 64,
};

/* The time that should pass between two looks at the clock. */
static const double TICK_S = 50e-6;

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
static ALWAYS_INLINE int visit_by_calls(const struct rm_request_template *message,
                                        const struct rm_turn *turn, uint64_t id,
                                        enum payload payload)
{
    struct ibv_qp_ex *qp = turn->qp;
    uint32_t offset = turn->offset;

    /* Soft-RoCE needs this flag as well as the call that supplies the bytes. Others ignore it. */
    unsigned flags = payload == WRITE_INLINE ? IBV_SEND_INLINE : 0;

    ibv_wr_start(qp);
    qp->wr_id = id;
    qp->wr_flags = flags;
    for (int i = message->burst; i > 1; i--)
        add_request(qp, message, offset, payload);
    qp->wr_flags = flags | IBV_SEND_SIGNALED;
    add_request(qp, message, offset, payload);
    return ibv_wr_complete(qp);
}

static ALWAYS_INLINE int visit_by_list(const struct rm_request_template *message,
                                       const struct rm_turn *turn, uint64_t id)
{
    struct ibv_send_wr *refused;

    message->piece->addr = (uintptr_t)message->local + turn->offset;
    for (int i = 0; i < message->burst; i++) {
        message->chain[i].wr_id = id;
        message->chain[i].wr.rdma.remote_addr = message->remote + turn->offset;
    }
    return ibv_post_send(turn->qp, message->chain, &refused);
}

/* QPs strictly take turns: one that lags holds up the round rather than lose its share. */
static ALWAYS_INLINE int take_turns(struct rm_poster *poster, int most, bool by_list,
                                    enum payload payload)
{
    const struct rm_request_template message = poster->message;
    struct rm_turn *turns = poster->turns;
    uint32_t next = poster->next, count = poster->turn_count, most_pending = poster->most_pending;
    int made = 0;

    for (; made < most && turns[next].pending < most_pending; made++) {
        int cause = by_list ? visit_by_list(&message, &turns[next], next)
                            : visit_by_calls(&message, &turns[next], next, payload);

        if (cause) {
            rm_trouble_set(&poster->trouble, RM_FLOW_BROKEN,
                           "post a request: %s. Check dmesg for driver errors.", strerror(cause));
            return -1;
        }
        turns[next].pending++;
        next = next + 1 == count ? 0 : next + 1;
    }
    poster->next = next;
    return made;
}

static int post_inline(struct rm_poster *poster, int most)
{
    return take_turns(poster, most, false, WRITE_INLINE);
}

static int post_write(struct rm_poster *poster, int most)
{
    return take_turns(poster, most, false, WRITE);
}

static int post_read(struct rm_poster *poster, int most)
{
    return take_turns(poster, most, false, READ);
}

static int post_list(struct rm_poster *poster, int most)
{
    return take_turns(poster, most, true, WRITE); /* the prebuilt list has the real opcode */
}

static bool is_staged(const struct rm_poster *poster, enum rm_op op)
{
    const struct rm_endpoint *endpoint = poster->endpoint;

    return endpoint->buffers.access == RM_ACCESS_STAGED && endpoint->order.op == op;
}

/* Copies each message of one visit between the GPU and the host memory that the NIC reaches. */
static bool stage(struct rm_poster *poster, const struct rm_turn *turn)
{
    const struct rm_buffers *buffers = &poster->endpoint->buffers;
    const struct rm_memory *gpu = &buffers->memory;
    char *bounce = poster->message.local + turn->offset;
    size_t offset = bounce - buffers->bounce.base, bytes = poster->message.size_bytes;
    bool ok = true;

    for (int i = 0; ok && i < poster->message.burst; i++)
        ok = poster->endpoint->order.op == RM_OP_WRITE
                 ? gpu->ops->get(gpu, offset, bounce, bytes, &poster->trouble.err)
                 : gpu->ops->put(gpu, offset, bounce, bytes, &poster->trouble.err);
    return ok;
}

static int post_staged(struct rm_poster *poster, int most)
{
    const struct rm_turn *turn = &poster->turns[poster->next];

    if (most == 0 || turn->pending == poster->most_pending)
        return 0;
    if (!stage(poster, turn))
        return -1;
    return poster->endpoint->queues.extended ? post_write(poster, 1) : post_list(poster, 1);
}

/*
 * A stream's QPs may take different paths. In strict turns it would run at the pace of the most
 * crowded one, and a sound port would look slow, so it passes over a QP that is still full.
 */
static int post_stream(struct rm_poster *poster, int most)
{
    for (uint32_t i = 0; most > 0 && i < poster->turn_count; i++) {
        if (poster->turns[poster->next].pending < poster->most_pending)
            return poster->post_in_turn(poster, most);
        poster->next = (poster->next + 1) % poster->turn_count;
    }
    return 0;
}

static void build_chain(struct rm_request_template *message, enum payload payload)
{
    message->piece = rm_alloc(1, sizeof(*message->piece));
    message->piece->length = message->size_bytes;
    message->piece->lkey = message->local_key;
    message->chain = rm_alloc(message->burst, sizeof(*message->chain));
    for (int i = 0; i < message->burst; i++) {
        bool last = i + 1 == message->burst;

        message->chain[i] = (struct ibv_send_wr){
            .next = last ? NULL : &message->chain[i + 1],
            .sg_list = message->piece,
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
    enum payload payload = endpoint->order.op == RM_OP_READ ? READ : WRITE;

    /* The CPU copies an inline message, and cannot touch GPU memory. */
    if (payload == WRITE && endpoint->buffers.access == RM_ACCESS_HOST &&
        endpoint->order.size_bytes <= endpoint->queues.inline_bytes)
        payload = WRITE_INLINE;
    poster->post = endpoint->queues.extended ? by_calls[payload] : post_list;
    if (!endpoint->queues.extended)
        build_chain(&poster->message, payload);
    if (is_staged(poster, RM_OP_WRITE))
        poster->post = post_staged;
    if (endpoint->order.size_bytes >= STREAM_BYTES && poster->turn_count <= MOST_STREAM_QPS) {
        poster->post_in_turn = poster->post;
        poster->post = post_stream;
    }
}

void rm_poster_init(struct rm_poster *poster, const struct rm_peer *peer, int lane, int active)
{
    const struct rm_endpoint *endpoint = poster->endpoint;
    const struct rm_queues *queues = &endpoint->queues;
    const struct rm_buffers *buffers = &endpoint->buffers;
    bool reads = endpoint->order.op == RM_OP_READ;

    poster->cq = queues->lanes[lane].cq;
    poster->message = (struct rm_request_template){
        .local = rm_buffers_base(buffers) + (reads ? buffers->sink_offset : 0),
        .remote = reads ? peer->source : peer->sink,
        .local_key = buffers->region->lkey,
        .remote_key = peer->key,
        .size_bytes = endpoint->order.size_bytes,
        .burst = queues->burst,
    };
    poster->turn_count = (endpoint->order.qps - lane + active - 1) / active;
    poster->turns = rm_alloc(poster->turn_count, sizeof(*poster->turns));
    for (uint32_t i = 0; i < poster->turn_count; i++) {
        size_t number = lane + i * active;
        struct ibv_qp *qp = queues->qps[number];

        poster->turns[i].qp = queues->extended ? (void *)ibv_qp_to_qp_ex(qp) : qp;
        poster->turns[i].offset = number % buffers->slots * buffers->stride_bytes;
    }
    poster->window = queues->visits / active + (lane < queues->visits % active);
    poster->most_pending = (poster->window - 1) / RM_MAX(poster->turn_count, 1) + 1;
    poster->open = poster->stride = 1;
    choose_posting(poster);
}

void rm_poster_clear(struct rm_poster *poster)
{
    free(poster->turns);
    free(poster->message.chain);
    free(poster->message.piece);
}

static void report_completion(struct rm_poster *poster, const struct ibv_wc *completion)
{
    const char *remedy = completion->status == IBV_WC_RETRY_EXC_ERR
                             ? "Check the peer, and the cables and switches between them."
                             : "Check dmesg on both hosts, and ACS with railmap doctor.";

    rm_trouble_set(&poster->trouble, RM_FLOW_BROKEN, "a request failed: %s (vendor code 0x%x). %s",
                   ibv_wc_status_str(completion->status), completion->vendor_err, remedy);
}

/* The visits that have completed, or -1. */
static int collect(struct rm_poster *poster)
{
    struct ibv_wc completions[POLLED];
    struct rm_turn *turns = poster->turns;
    int count = ibv_poll_cq(poster->cq, POLLED, completions);

    if (count < 0)
        rm_trouble_set(&poster->trouble, RM_FLOW_BROKEN,
                       "the completion queue failed. Check dmesg for driver errors.");
    for (int i = 0; i < count; i++) {
        if (completions[i].status != IBV_WC_SUCCESS) {
            report_completion(poster, &completions[i]);
            return -1;
        }
        turns[completions[i].wr_id].pending--;
    }
    if (is_staged(poster, RM_OP_READ)) {
        for (int i = 0; i < count; i++) {
            if (!stage(poster, &turns[completions[i].wr_id]))
                return -1;
        }
    }
    return count;
}

/* How far a stretch has come. */
struct progress {
    int64_t posted, completed;
    int64_t next_look; /* the count of posted visits at which the clock is read again */
    double now_s, strode_s;
    int64_t seen_completed;
    double seen_s; /* when `completed` was last seen to rise */
};

static bool look_at_clock(struct rm_poster *poster, struct progress *progress)
{
    double now_s = progress->now_s = rm_now_s();

    /* A visit takes 10 ns on one device and 10 ms on another, so the stride follows the device. */
    if (progress->posted == progress->next_look) {
        double took_s = now_s - progress->strode_s;

        if (took_s < TICK_S)
            poster->stride = RM_MIN(poster->stride * 2, MOST_STRIDE);
        else if (took_s > 4 * TICK_S)
            poster->stride = RM_MAX(poster->stride / 2, 1);
        progress->strode_s = now_s;
        progress->next_look += poster->stride;
    }
    if (progress->completed != progress->seen_completed) {
        progress->seen_completed = progress->completed;
        progress->seen_s = now_s;
    } else if (now_s - progress->seen_s > poster->bounds->stall_s) {
        return rm_trouble(&poster->trouble, BROKEN,
                          "nothing completed for %s. Check the peer, and the cables and switches "
                          "between them.",
                          rm_show_time(poster->bounds->stall_s).text);
    } else if (poster->endpoint->software) {
        sched_yield(); /* the device's own work needs a core too */
    }
    return !atomic_load_explicit(poster->abandoned, memory_order_relaxed) &&
           rm_bounds_allow(poster->bounds, now_s, &poster->trouble);
}

/* Posts and polls until it is time to look at the clock. With `posting` off it only drains. */
static bool advance(struct rm_poster *poster, struct progress *progress, bool posting)
{
    int64_t posted = progress->posted, completed = progress->completed;
    int64_t last = posting ? progress->next_look : posted;
    int idle_polls = 0;

    do {
        int64_t room = RM_MIN(poster->open - (posted - completed), last - posted);
        int made = poster->post(poster, (int)RM_MIN(room, BATCH));
        int done = made < 0 ? -1 : collect(poster);

        if (done < 0)
            return false;
        posted += made;
        completed += done;
        idle_polls += !made && !done;

        /*
         * The window opens by a visit for each one that completes. A NIC has all of it within
         * microseconds, and a slow device never gets more than it can drain in the time so far.
         */
        poster->open = RM_MIN(poster->open + done, poster->window);
    } while ((posting ? posted : completed) < last && idle_polls < IDLE_POLLS);
    progress->posted = posted;
    progress->completed = completed;
    return true;
}

bool rm_poster_run(struct rm_poster *poster, double duration_s, int64_t least_visits,
                   struct rm_stretch *stretch)
{
    double start_s = rm_now_s();
    struct progress progress = {
        .next_look = poster->stride, .now_s = start_s, .strode_s = start_s, .seen_s = start_s
    };

    while (progress.now_s < start_s + duration_s || progress.posted < least_visits) {
        if (!advance(poster, &progress, true) || !look_at_clock(poster, &progress))
            return false;
    }
    *stretch = (struct rm_stretch){ .start_s = start_s, .stop_s = progress.now_s };
    while (progress.completed < progress.posted) {
        if (!advance(poster, &progress, false) || !look_at_clock(poster, &progress))
            return false;
    }
    stretch->end_s = progress.now_s;
    stretch->visits = progress.posted;
    return true;
}
