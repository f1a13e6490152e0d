#include "probes/engine/verbs/poster.h"

#include <math.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/units.h"

enum {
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
    return poster->post_unstaged(poster, 1);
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

static bool choose_posting(struct rm_poster *poster)
{
    const struct rm_endpoint *endpoint = poster->endpoint;

    if (endpoint->queues.poster == RM_POSTER_GPU)
        return rm_post_from_gpu(poster);
    if (endpoint->queues.poster == RM_POSTER_VERBS)
        rm_post_by_verbs(poster);
    else if (!rm_post_directly(poster))
        return false;
    if (is_staged(poster, RM_OP_WRITE)) {
        poster->post_unstaged = poster->post;
        poster->post = post_staged;
    }
    if (endpoint->request.size_bytes >= STREAM_BYTES && poster->qp_count <= MAX_STREAM_QPS) {
        poster->post_in_order = poster->post;
        poster->post = post_stream;
    }
    return true;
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

bool rm_poster_init(struct rm_poster *poster, const struct rm_peer *peer, int thread, int active)
{
    const struct rm_endpoint *endpoint = poster->endpoint;
    const struct rm_queues *queues = &endpoint->queues;
    const struct rm_buffers *buffers = &endpoint->buffers;
    bool reads = endpoint->request.op == RM_OP_READ;

    poster->cq = queues->per_thread[thread].cq;
    poster->mailbox = queues->per_thread[thread].mailbox;
    poster->message = (struct rm_request_template){
        .local = rm_buffers_base(buffers) + (reads ? buffers->sink_offset : 0),
        .remote = reads ? peer->source : peer->sink,
        .local_key = buffers->region->lkey,
        .remote_key = peer->key,
        .size_bytes = endpoint->request.size_bytes,
        .burst = queues->burst,

        /* The CPU copies an inline message, and cannot touch GPU memory. */
        .is_inline = !reads && buffers->access == RM_ACCESS_HOST &&
                     endpoint->request.size_bytes <= queues->inline_bytes,
    };
    poster->qp_count = (endpoint->request.qps - thread + active - 1) / active;
    poster->active_qps = rm_alloc(poster->qp_count, sizeof(*poster->active_qps));
    for (uint32_t i = 0; i < poster->qp_count; i++) {
        size_t number = thread + i * active;

        poster->active_qps[i].qp = queues->qps[number];
        poster->active_qps[i].offset = number % buffers->slots * buffers->stride_bytes;
    }
    poster->window = queues->chains / active + (thread < queues->chains % active);
    poster->max_pending = (poster->window - 1) / RM_MAX(poster->qp_count, 1) + 1;
    poster->open = poster->stride = 1;
    poster->longest_gap_s = rm_poster_longest_gap_s(endpoint);
    return choose_posting(poster);
}

void rm_poster_clear(struct rm_poster *poster)
{
    rm_gpu_poster_destroy(poster->gpu);
    free(poster->rings.sqs);
    free(poster->rings.by_number);
    free(poster->active_qps);
    free(poster->message.chain);
    free(poster->message.sge);
}

/* Polls the CQ. Returns the number of chains that completed, or -1. */
static int collect(struct rm_poster *poster)
{
    uint32_t qps[RM_POLLED];
    struct rm_active_qp *active_qps = poster->active_qps;
    int count = poster->poll(poster, qps);

    for (int i = 0; i < count; i++)
        active_qps[qps[i]].pending--;
    for (int i = 0; is_staged(poster, RM_OP_READ) && i < count; i++) {
        if (!stage(poster, &active_qps[qps[i]]))
            return -1;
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
        return rm_poster_stalled(poster);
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
        int posted_now = poster->post(poster, (int)RM_MIN(room, RM_BATCH));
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

static bool drain(struct rm_poster *poster, struct progress *progress)
{
    while (progress->completed < progress->posted) {
        if (!advance(poster, progress, false) || !check_progress(poster, progress))
            return false;
    }
    return true;
}

/* One message's round trip. The clock is read once between a completion and the next post. */
static bool time_one(struct rm_poster *poster, struct progress *progress,
                     struct rm_histogram *round_trips)
{
    double posted_s = progress->now_s;

    progress->next_check = progress->posted + 1;
    if (!advance(poster, progress, true) ||
        !(progress->completed < progress->posted ? drain : check_progress)(poster, progress))
        return false;
    rm_histogram_add(round_trips, progress->now_s - posted_s);
    return true;
}

bool rm_poster_run(struct rm_poster *poster, double duration_s, int64_t min_chains,
                   struct rm_traffic_phase *phase)
{
    if (poster->gpu)
        return rm_gpu_poster_run(poster, duration_s, min_chains, phase);

    double start_s = rm_now_s();
    struct progress progress = { .next_check = poster->stride,
                                 .start_s = start_s,
                                 .now_s = start_s,
                                 .checked_s = start_s,
                                 .seen_s = start_s };

    while (progress.now_s < start_s + duration_s || progress.posted < min_chains) {
        bool ok = phase->round_trips
                      ? time_one(poster, &progress, phase->round_trips)
                      : advance(poster, &progress, true) && check_progress(poster, &progress);

        if (!ok)
            return false;
    }
    phase->start_s = start_s;
    phase->stop_s = progress.now_s;
    if (!drain(poster, &progress))
        return false;
    phase->end_s = progress.now_s;
    phase->idle_s = progress.idle_s;
    phase->chains = progress.posted;
    return true;
}
