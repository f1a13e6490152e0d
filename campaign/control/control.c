#include "campaign/control/control.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/host_index.h"
#include "base/option_json.h"
#include "base/units.h"
#include "campaign/control/agent_thread.h"
#include "campaign/control/awake.h"
#include "campaign/control/stop.h"
#include "campaign/control/worker.h"
#include "probes/engine/cores.h"

/* Open MPI's mpirun kills a second after it has sent SIGTERM. */
static const double last_poll_s = 0.6;
static const double poll_s = 0.02, reply_s = 0.5, late_heartbeats = 3;

/* A host's pauses extend the time for one answer by at most so many deadlines. */
static const double most_pauses = 3;

/* What the coordinator knows of one host. The control's mutex guards it. */
struct peer {
    char *request, *answer; /* not yet sent, and not yet collected */
    bool pending;           /* it has yet to answer a request */
    bool lost;
    bool stopping; /* it has said that it is about to end */
    double heard_s, replied_s;
    double paused_s; /* the sum of the times for which its heartbeats were late */
    double asked_s, paused_when_asked_s;
};

struct rm_control {
    struct rm_transport transport;
    struct rm_channel *channel; /* NULL with no launcher */
    struct rm_names own_name;
    struct peer *peers;
    int *peer_indices; /* for each of the transport's hosts, its peer or -1 */
    struct rm_condition condition;
    struct rm_agent_thread *agent_thread;
    char *unsent; /* the agents' settings, until the main thread has sent them */
    double started_s, deadline_s, end_s;

    /* Only `started_s` and `end_s` are not on this clock. */
    struct rm_awake_clock clock;
    double checked_s;   /* when the main thread last polled the channel */
    double abandoned_s; /* until then, workers may be ending because this process had paused */
    bool polled_last, finished;

    int (*coordinate)(struct rm_control *control, void *argument);
    void *argument;
    int status;
};

const struct rm_names *rm_control_hosts(const struct rm_control *control)
{
    return control->channel ? &control->channel->names : &control->own_name;
}

double rm_control_started_s(const struct rm_control *control)
{
    return control->started_s;
}

/* The caller holds the mutex. */
static double awake_s(struct rm_control *control)
{
    double paused_before_s = control->clock.paused_s, now_s = rm_awake_s(&control->clock);

    if (control->clock.paused_s - paused_before_s > control->deadline_s)
        control->abandoned_s = now_s + control->deadline_s;
    if (!control->channel)
        control->checked_s = now_s;
    return now_s;
}

/* For how long the peer's next heartbeat has been late. */
static double late_s(const struct rm_control *control, const struct peer *peer, double now_s)
{
    if (peer == control->peers)
        return 0;
    return fmax(now_s - peer->heard_s - late_heartbeats * rm_worker_heartbeat_s(control->channel),
                0);
}

static bool is_late(const struct rm_control *control, const struct peer *peer)
{
    return late_s(control, peer, control->checked_s) > 0;
}

static double paused_s(const struct rm_control *control, const struct peer *peer)
{
    return peer->paused_s + late_s(control, peer, control->checked_s);
}

/* Its process has stopped sending heartbeats, or it runs and its agent hangs. */
static bool is_overdue(const struct rm_control *control, const struct peer *peer, double timeout_s)
{
    double pauses_s = paused_s(control, peer) - peer->paused_when_asked_s;

    return (peer != control->peers && control->checked_s - peer->heard_s > control->deadline_s) ||
           control->checked_s - peer->asked_s >
               timeout_s + fmin(pauses_s, most_pauses * control->deadline_s);
}

/* NULL if the host has no request, is not in the launch or is lost. */
static struct peer *asked_peer(struct rm_control *control, json_t *const *requests, size_t host)
{
    int index = control->peer_indices[host];

    return requests[host] && index >= 0 && !control->peers[index].lost ? &control->peers[index]
                                                                       : NULL;
}

static bool is_waiting(struct rm_control *control, json_t *const *requests, double timeout_s)
{
    struct peer *own = &control->peers[0];
    bool waiting = false;

    awake_s(control);
    if (own->pending && (own->answer = rm_agent_thread_answer(control->agent_thread)))
        own->pending = false;
    for (size_t i = 0; i < control->transport.host_count; i++) {
        struct peer *peer = asked_peer(control, requests, i);

        if (!peer || !peer->pending)
            continue;
        peer->lost = is_overdue(control, peer, timeout_s);
        waiting |= !peer->lost;
    }
    return waiting;
}

/* All are encoded before any is sent, so that the hosts get even long requests together. */
static void queue_requests(struct rm_control *control, json_t *const *requests)
{
    char **texts = rm_alloc(control->transport.host_count, sizeof(*texts));

    for (size_t i = 0; i < control->transport.host_count; i++)
        if (asked_peer(control, requests, i))
            texts[i] = rm_allocated(json_dumps(requests[i], JSON_COMPACT));
    pthread_mutex_lock(&control->condition.mutex);

    /* With no channel, nothing reads the clock between two exchanges. */
    if (!control->channel)
        control->clock.read_s = rm_now_s();

    double now_s = awake_s(control);

    for (size_t i = 0; i < control->transport.host_count; i++) {
        struct peer *peer = asked_peer(control, requests, i);

        if (!peer)
            continue;
        peer->pending = true;
        peer->asked_s = now_s;
        peer->paused_when_asked_s = paused_s(control, peer);
        if (peer == control->peers)
            rm_agent_thread_ask(control->agent_thread, texts[i]);
        else
            peer->request = texts[i];
    }
    pthread_cond_broadcast(&control->condition.changed);
    pthread_mutex_unlock(&control->condition.mutex);
    free(texts);
}

static json_t *collect(struct rm_control *control, struct peer *peer)
{
    pthread_mutex_lock(&control->condition.mutex);

    char *text = peer->answer;

    peer->answer = NULL;
    peer->lost = peer->pending && !control->transport.interrupted;
    pthread_mutex_unlock(&control->condition.mutex);

    json_t *answer = text ? json_loads(text, 0, NULL) : NULL;

    free(text);
    return answer;
}

static bool must_stop(struct rm_control *control)
{
    return control->transport.interrupted |= rm_stop_requested() || rm_now_s() > control->end_s;
}

static void exchange(struct rm_transport *transport, json_t *const *requests, json_t **answers,
                     double timeout_s)
{
    struct rm_control *control = (struct rm_control *)transport;

    if (!must_stop(control))
        queue_requests(control, requests);
    pthread_mutex_lock(&control->condition.mutex);
    while (is_waiting(control, requests, timeout_s) && !must_stop(control))
        rm_condition_wait(&control->condition, poll_s);
    transport->own_paused_s = control->clock.paused_s;
    for (size_t i = 0; i < transport->host_count; i++)
        if (control->peer_indices[i] >= 0)
            transport->paused_s[i] = paused_s(control, &control->peers[control->peer_indices[i]]);
    pthread_mutex_unlock(&control->condition.mutex);
    for (size_t i = 0; i < transport->host_count; i++) {
        struct peer *peer = asked_peer(control, requests, i);

        answers[i] = peer ? collect(control, peer) : NULL;
    }
}

struct rm_transport *rm_control_transport(struct rm_control *control,
                                          const struct rm_control_config *config,
                                          struct rm_error *err)
{
    json_t *settings = json_pack("{s:f}", "deadline_s", config->deadline_s);
    struct rm_engine_options agent = *config->agent;

    /* mpirun forwards no variable unasked, so the other hosts may lack the user's. */
    rm_engine_options_follow_nccl(&agent);
    rm_options_to_json(rm_engine_option_table, &agent, settings);
    control->transport =
        (struct rm_transport){ config->hosts->count, (const char *const *)config->hosts->items,
                               exchange };
    control->transport.paused_s = rm_alloc(config->hosts->count, sizeof(double));
    control->peer_indices = rm_hosts_match(config->hosts, rm_control_hosts(control));
    control->end_s = config->end_s;
    control->agent_thread = rm_agent_thread_start(settings, &control->condition, err);
    pthread_mutex_lock(&control->condition.mutex);
    control->deadline_s = config->deadline_s;
    if (control->agent_thread)
        control->unsent = rm_allocated(json_dumps(settings, JSON_COMPACT));
    pthread_mutex_unlock(&control->condition.mutex);
    json_decref(settings);
    return control->agent_thread ? &control->transport : NULL;
}

static size_t mark_unheard(const struct rm_control *control, double since_s, bool *missing)
{
    size_t count = 0;

    for (size_t i = 0; i < control->transport.host_count; i++) {
        int index = control->peer_indices[i];

        missing[i] =
            index > 0 && !control->peers[index].lost && control->peers[index].heard_s < since_s;
        count += missing[i];
    }
    return count;
}

static size_t mark_overdue(const struct rm_control *control, bool *missing)
{
    return mark_unheard(control, control->checked_s - control->deadline_s, missing);
}

/*
 * The launcher may be ending the job because a process died. That is none of the missing ones if
 * most are gone, or if the workers gave up on this process; nor one that announced its end.
 */
static void poll_after_stop(struct rm_control *control, bool *missing)
{
    double polled_s = awake_s(control);
    size_t count;

    while ((count = mark_unheard(control, polled_s, missing)) &&
           awake_s(control) < polled_s + last_poll_s)
        rm_condition_wait(&control->condition, poll_s);

    bool blames = 2 * count <= control->transport.host_count && polled_s > control->abandoned_s;

    for (size_t i = 0; i < control->transport.host_count; i++) {
        if (!missing[i])
            continue;

        struct peer *peer = &control->peers[control->peer_indices[i]];

        peer->lost = true;
        missing[i] = blames && !peer->stopping && late_s(control, peer, awake_s(control)) > 0;
    }
}

void rm_control_poll(struct rm_control *control, bool *missing)
{
    pthread_mutex_lock(&control->condition.mutex);

    double polled_s = awake_s(control);

    while (!rm_stop_requested() && rm_now_s() < control->end_s &&
           mark_unheard(control, polled_s, missing) > mark_overdue(control, missing))
        rm_condition_wait(&control->condition, poll_s);
    if (rm_stop_requested() && !control->polled_last) {
        control->polled_last = true;
        poll_after_stop(control, missing);
    } else {
        mark_overdue(control, missing);
        for (size_t i = 0; i < control->transport.host_count; i++)
            if (missing[i])
                control->peers[control->peer_indices[i]].lost = true;
    }
    pthread_mutex_unlock(&control->condition.mutex);
}

/* The coordinator only replies to heartbeats: sending to a dead process can make MPI abort. */
static bool take_message(struct rm_control *control, struct rm_message message)
{
    struct peer *peer = &control->peers[message.host];
    double now_s = awake_s(control);

    peer->paused_s += late_s(control, peer, now_s);
    peer->heard_s = now_s;
    peer->stopping |= message.kind == RM_MESSAGE_STOP;
    if (message.kind == RM_MESSAGE_ANSWER && peer->pending && !peer->lost) {
        peer->answer = message.text;
        peer->pending = false;
        return true;
    }
    if (message.kind == RM_MESSAGE_STOP)
        rm_stop_request((int)strtol(message.text, NULL, 10));
    if (message.kind == RM_MESSAGE_HEARTBEAT && peer->heard_s - peer->replied_s > reply_s) {
        peer->replied_s = peer->heard_s;
        rm_channel_send(control->channel, message.host, RM_MESSAGE_HEARTBEAT, "");
    }
    free(message.text);
    return false;
}

static bool send_requests(struct rm_control *control)
{
    bool sent = false;

    for (size_t host = 1; host < control->channel->count; host++) {
        struct peer *peer = &control->peers[host];

        if (control->unsent)
            rm_channel_send(control->channel, host, RM_MESSAGE_SETTINGS, control->unsent);
        if (!peer->request || peer->lost || is_late(control, peer))
            continue;
        rm_channel_send(control->channel, host, RM_MESSAGE_REQUEST, peer->request);
        free(peer->request);
        peer->request = NULL;
        sent = true;
    }
    free(control->unsent);
    control->unsent = NULL;
    return sent;
}

static void *coordinator_thread(void *argument)
{
    struct rm_control *control = argument;
    int status = control->coordinate(control, control->argument);

    pthread_mutex_lock(&control->condition.mutex);
    control->status = status;
    control->finished = true;
    pthread_cond_broadcast(&control->condition.changed);
    pthread_mutex_unlock(&control->condition.mutex);
    return NULL;
}

static void relay_messages(struct rm_control *control)
{
    pthread_t thread = rm_thread_start(coordinator_thread, control);
    double active_s = rm_now_s();
    struct rm_message message;

    pthread_mutex_lock(&control->condition.mutex);
    while (!control->finished) {
        bool answered = false;

        control->checked_s = awake_s(control);
        while (rm_channel_receive(control->channel, &message))
            answered |= take_message(control, message);
        if (answered)
            pthread_cond_broadcast(&control->condition.changed);
        if (send_requests(control) || answered)
            active_s = rm_now_s();
        rm_condition_wait(&control->condition, rm_worker_sleep_s(rm_now_s() - active_s));
    }
    pthread_mutex_unlock(&control->condition.mutex);
    pthread_join(thread, NULL);
}

/* MPI_Finalize would wait for a lost host, so the launch is then aborted with the verdict. */
static void end_workers(struct rm_control *control)
{
    struct rm_message late;
    bool none_lost = true;

    for (size_t host = 1; host < control->channel->count; host++)
        none_lost &= !control->peers[host].lost;
    for (size_t host = 1; host < control->channel->count; host++)
        if (!control->peers[host].lost)
            rm_channel_send(control->channel, host,
                            none_lost ? RM_MESSAGE_END : RM_MESSAGE_ABORTING, "");
    if (none_lost)
        return;
    fprintf(stderr, "A host is lost, so the job must be aborted; if the launcher keeps waiting "
                    "for that host, press Ctrl-C twice.\n");
    rm_launch_bound_abort();
    rm_sleep_s(poll_s);
    while (rm_channel_receive(control->channel, &late))
        free(late.text);
    rm_channel_abort(control->status);
}

/* False if this host's agent is stuck. */
static bool run_coordinator(struct rm_control *control)
{
    char *name = rm_launch_host_name(false);

    rm_names_add(&control->own_name, name);
    free(name);
    control->peers = rm_alloc(rm_control_hosts(control)->count, sizeof(*control->peers));
    control->checked_s = rm_awake_s(&control->clock);
    for (size_t i = 0; i < rm_control_hosts(control)->count; i++)
        control->peers[i].heard_s = control->checked_s;
    rm_condition_init(&control->condition);
    if (control->channel) {
        relay_messages(control);
        end_workers(control);
    } else {
        control->status = control->coordinate(control, control->argument);
    }
    if (!rm_agent_thread_stop(control->agent_thread))
        return false;
    for (size_t i = 0; i < rm_control_hosts(control)->count; i++) {
        free(control->peers[i].request);
        free(control->peers[i].answer);
    }
    free(control->peers);
    free(control->peer_indices);
    free(control->transport.paused_s);
    free(control->unsent);
    rm_names_clear(&control->own_name);
    rm_condition_clear(&control->condition);
    return true;
}

/* Only rank 0 fails. If another rank did, the launcher would kill rank 0 before it printed. */
static int refuse(const struct rm_error *err)
{
    fprintf(stderr, "railmap-probe: %s\n", err->text);
    return (int)err->status;
}

int rm_control_main(int (*coordinate)(struct rm_control *control, void *argument), void *argument)
{
    struct rm_control control = { .started_s = rm_now_s(),
                                  .coordinate = coordinate,
                                  .argument = argument };
    struct rm_launch launch = rm_launch_detect();
    struct rm_error err = { 0 };
    bool clean = true;

    if (launch.launcher && !rm_launch_load_mpi(&err))
        return refuse(&err);
    if (launch.launcher)
        rm_thread_bind(NULL); /* mpirun binds a rank to one core, which its threads would share */
    if (launch.launcher && !(control.channel = rm_channel_open(&launch, &err)))
        return launch.rank == 0 || launch.size < 0 ? refuse(&err) : RM_OK;
    rm_stop_catch_signals();
    if (!control.channel || !control.channel->spare)
        clean = control.channel && control.channel->host != 0 ? rm_worker_serve(control.channel)
                                                              : run_coordinator(&control);
    if (control.channel)
        rm_channel_close(control.channel, control.status);
    if (!clean) {
        fflush(NULL);
        _exit(control.status); /* libraries' exit handlers might wait for the stuck thread */
    }
    return control.status;
}
