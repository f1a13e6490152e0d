/* An endpoint's posting threads: warm-up, the timed part, and a tail to overlap other ends. */
#include <math.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "probes/engine/cores.h"
#include "probes/engine/verbs/poster.h"

struct team {
    struct rm_endpoint *endpoint;
    const struct rm_peer *peer;
    const struct rm_deadlines *deadlines;
    double margin_s;
    int size;
    pthread_mutex_t gate; /* held until it is known how many threads the barrier has */
    pthread_barrier_t barrier;
    atomic_bool aborted;
};

struct worker {
    struct team *team;
    int number;
    hwloc_const_bitmap_t core;
    pthread_t thread;
    struct rm_traffic_phase timed;
    enum rm_posting posting;
    struct rm_failure failure;
};

/* Each phase posts to every QP at least once, so that all of them carry traffic at any speed. */
static bool run_phases(struct worker *worker, struct rm_poster *poster)
{
    struct team *team = worker->team;
    const struct rm_end_request *request = &team->endpoint->request;
    struct rm_traffic_phase untimed = { 0 };

    if (team->aborted ||
        !rm_poster_run(poster, fmax(request->warmup_s, team->margin_s), poster->qp_count, &untimed))
        team->aborted = true;
    pthread_barrier_wait(&team->barrier);
    if (team->aborted ||
        !rm_poster_run(poster, request->duration_s, poster->qp_count, &worker->timed))
        return false;

    /* Keep the load on for other ends, which may start `margin_s` later and drain more slowly. */
    double tail_s = team->margin_s + worker->timed.end_s - worker->timed.stop_s;

    return team->margin_s == 0 || rm_poster_run(poster, tail_s, 0, &untimed);
}

static void *work(void *argument)
{
    struct worker *worker = argument;
    struct team *team = worker->team;

    /* On this thread's stack, so that no two posters share a cache line. */
    struct rm_poster poster = { .endpoint = team->endpoint,
                                .deadlines = team->deadlines,
                                .aborted = &team->aborted };

    rm_thread_bind(worker->core);
    if (!rm_poster_init(&poster, team->peer, worker->number, team->size))
        team->aborted = true;
    pthread_mutex_lock(&team->gate);
    pthread_mutex_unlock(&team->gate);

    /* Setting up and clearing a GPU's poster may wait for every kernel, so none runs meanwhile. */
    pthread_barrier_wait(&team->barrier);
    if (!run_phases(worker, &poster))
        team->aborted = true;
    pthread_barrier_wait(&team->barrier);
    worker->failure = poster.failure;
    worker->posting = poster.posting;
    rm_poster_clear(&poster);
    return NULL;
}

static void run_team(struct team *team, struct worker *workers, struct rm_failure *failure)
{
    int started = 0, cause = 0;

    pthread_mutex_lock(&team->gate);
    while (started < team->size &&
           !(cause = pthread_create(&workers[started].thread, NULL, work, &workers[started])))
        started++;
    if (cause) {
        team->aborted = true;
        rm_failure_set(failure, RM_FLOW_UNAVAILABLE, "start a thread: %s. Use fewer --threads.",
                       strerror(cause));
    }
    pthread_barrier_init(&team->barrier, NULL, RM_MAX(started, 1));
    pthread_mutex_unlock(&team->gate);
    for (int i = 0; i < started; i++)
        pthread_join(workers[i].thread, NULL);
    pthread_barrier_destroy(&team->barrier);
}

/* A thread that starts long after the first one also left its QPs idle. */
static double longest_idle_s(const struct team *team, const struct worker *workers, double start_s)
{
    double gap_s = rm_poster_longest_gap_s(team->endpoint), longest_s = 0;

    for (int i = 0; i < team->size; i++) {
        double late_s = workers[i].timed.start_s - start_s;

        longest_s = fmax(longest_s, workers[i].timed.idle_s + (late_s > gap_s ? late_s : 0));
    }
    return longest_s;
}

static void set_percentiles(struct rm_result *result, const struct rm_histogram *round_trips)
{
    result->latency_p50_ns = 1e9 * rm_histogram_quantile(round_trips, 0.5);
    result->latency_p99_ns = 1e9 * rm_histogram_quantile(round_trips, 0.99);
    result->latency_p999_ns = 1e9 * rm_histogram_quantile(round_trips, 0.999);
}

bool rm_traffic_run(struct rm_endpoint *endpoint, const struct rm_peer *peer,
                    const hwloc_const_bitmap_t *cores, double margin_s, struct rm_task *task)
{
    struct team team = { .endpoint = endpoint,
                         .peer = peer,
                         .deadlines = task->deadlines,
                         .margin_s = margin_s,
                         .size = RM_MIN(endpoint->queues.thread_count, endpoint->request.qps),
                         .gate = PTHREAD_MUTEX_INITIALIZER };
    struct worker *workers = rm_alloc(team.size, sizeof(*workers));
    double start_s = INFINITY, end_s = 0;

    for (int i = 0; i < team.size; i++)
        workers[i] = (struct worker){ .team = &team, .number = i, .core = cores[i] };
    if (endpoint->request.latency)
        workers->timed.round_trips = rm_alloc(1, sizeof(struct rm_histogram));
    run_team(&team, workers, &task->failure);
    task->result.posting = workers->posting;
    task->result.messages = 0;
    for (int i = 0; i < team.size; i++) {
        if (task->failure.err.status == RM_OK)
            task->failure = workers[i].failure;
        task->result.posting = RM_MIN(task->result.posting, workers[i].posting);
        start_s = fmin(start_s, workers[i].timed.start_s);
        end_s = fmax(end_s, workers[i].timed.end_s);
        task->result.messages += workers[i].timed.chains * endpoint->queues.burst;
    }
    task->result.elapsed_s = end_s - start_s;
    rm_result_set_idle(&task->result, longest_idle_s(&team, workers, start_s));
    if (workers->timed.round_trips)
        set_percentiles(&task->result, workers->timed.round_trips);
    free(workers->timed.round_trips);
    free(workers);
    return !team.aborted;
}
