/* An endpoint's posting threads: warm-up, the timed part, and traffic that covers other ends'. */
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
    const struct rm_bounds *bounds;
    double margin_s;
    int size;
    pthread_mutex_t gate; /* held until it is known how many threads will meet at `warmed` */
    pthread_barrier_t warmed;
    atomic_bool abandoned;
};

struct member {
    struct team *team;
    int lane;
    hwloc_const_bitmap_t core;
    pthread_t thread;
    struct rm_stretch timed;
    struct rm_trouble trouble;
};

/* Each part visits every QP at least once, so that all of them carry traffic at any speed. */
static bool take_part(struct member *member, struct rm_poster *poster)
{
    struct team *team = member->team;
    const struct rm_end_request *order = &team->endpoint->order;
    struct rm_stretch untimed;

    if (!rm_poster_run(poster, fmax(order->warmup_s, team->margin_s), poster->turn_count, &untimed))
        team->abandoned = true;
    pthread_barrier_wait(&team->warmed);
    if (team->abandoned ||
        !rm_poster_run(poster, order->duration_s, poster->turn_count, &member->timed))
        return false;

    /* Other ends may be later by the margin, and slower to drain. */
    double tail_s = team->margin_s + member->timed.end_s - member->timed.stop_s;

    return team->margin_s == 0 || rm_poster_run(poster, tail_s, 0, &untimed);
}

static void *work(void *argument)
{
    struct member *member = argument;
    struct team *team = member->team;

    /* On this thread's stack, so that no two posters share a cache line. */
    struct rm_poster poster = { .endpoint = team->endpoint,
                                .bounds = team->bounds,
                                .abandoned = &team->abandoned };

    rm_thread_bind(member->core);
    rm_poster_init(&poster, team->peer, member->lane, team->size);
    pthread_mutex_lock(&team->gate);
    pthread_mutex_unlock(&team->gate);
    if (!take_part(member, &poster))
        team->abandoned = true;
    member->trouble = poster.trouble;
    rm_poster_clear(&poster);
    return NULL;
}

static void run_team(struct team *team, struct member *members, struct rm_trouble *trouble)
{
    int started = 0, cause = 0;

    pthread_mutex_lock(&team->gate);
    while (started < team->size &&
           !(cause = pthread_create(&members[started].thread, NULL, work, &members[started])))
        started++;
    if (cause) {
        team->abandoned = true;
        rm_trouble_set(trouble, RM_FLOW_UNAVAILABLE, "start a thread: %s. Use fewer --threads.",
                       strerror(cause));
    }
    pthread_barrier_init(&team->warmed, NULL, RM_MAX(started, 1));
    pthread_mutex_unlock(&team->gate);
    for (int i = 0; i < started; i++)
        pthread_join(members[i].thread, NULL);
    pthread_barrier_destroy(&team->warmed);
}

bool rm_traffic_run(struct rm_endpoint *endpoint, const struct rm_peer *peer,
                    const hwloc_const_bitmap_t *cores, double margin_s,
                    const struct rm_bounds *bounds, struct rm_result *result,
                    struct rm_trouble *trouble)
{
    struct team team = { .endpoint = endpoint,
                         .peer = peer,
                         .bounds = bounds,
                         .margin_s = margin_s,
                         .size = RM_MIN(endpoint->queues.lane_count, endpoint->order.qps),
                         .gate = PTHREAD_MUTEX_INITIALIZER };
    struct member *members = rm_alloc(team.size, sizeof(*members));
    double start_s = INFINITY, end_s = 0;

    for (int i = 0; i < team.size; i++)
        members[i] = (struct member){ .team = &team, .lane = i, .core = cores[i] };
    run_team(&team, members, trouble);
    result->messages = 0;
    for (int i = 0; i < team.size; i++) {
        if (trouble->err.status == RM_OK)
            *trouble = members[i].trouble;
        start_s = fmin(start_s, members[i].timed.start_s);
        end_s = fmax(end_s, members[i].timed.end_s);
        result->messages += members[i].timed.visits * endpoint->queues.burst;
    }
    result->elapsed_s = end_s - start_s;
    free(members);
    return !team.abandoned;
}
