#include "campaign/control/control.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/option_json.h"
#include "base/units.h"
#include "campaign/control/agent_thread.h"
#include "campaign/control/stop.h"
#include "campaign/control/worker.h"
#include "probes/engine/cores.h"

/* Open MPI's mpirun kills a second after it has sent SIGTERM. */
static const double roll_call_s = 0.6;
static const double watch_s = 0.02, reply_s = 0.5, late_beats = 3;

/* What the coordinator knows of one host. The crew's bell guards it. */
struct post {
    char *request, *answer; /* not yet sent, and not yet collected */
    bool owes;              /* it has yet to answer a request */
    bool lost;
    double heard_s, replied_s;
};

struct rm_control {
    struct rm_transport transport;
    struct rm_channel *channel; /* NULL with no launcher */
    struct rm_names own_name;
    struct post *posts;
    int *seats; /* for each of the transport's hosts, its post or -1 */
    struct rm_condition condition;
    struct rm_agent_thread *agent_thread;
    char *unsent; /* the agents' settings, until the main thread has sent them */
    double started_s, deadline_s, end_s;
    double looked_s; /* when the main thread last looked at the channel */
    bool called_last, finished;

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

/* NULL for a host that is not asked, or cannot be. */
static struct post *asked_post(struct rm_control *control, json_t *const *requests, size_t host)
{
    int seat = control->seats[host];

    return requests[host] && seat >= 0 && !control->posts[seat].lost ? &control->posts[seat] : NULL;
}

static bool is_waiting(struct rm_control *control, json_t *const *requests)
{
    struct post *own = &control->posts[0];
    bool waiting = false;

    if (own->owes && (own->answer = rm_agent_thread_answer(control->agent_thread)))
        own->owes = false;
    for (size_t i = 0; i < control->transport.host_count; i++) {
        struct post *post = asked_post(control, requests, i);

        if (!post || !post->owes)
            continue;
        post->lost = post != own && control->looked_s - post->heard_s > control->deadline_s;
        waiting |= !post->lost;
    }
    return waiting;
}

/* All are written before any leaves, so that long requests arrive as close together as short. */
static void post_requests(struct rm_control *control, json_t *const *requests)
{
    char **texts = rm_alloc(control->transport.host_count, sizeof(*texts));

    for (size_t i = 0; i < control->transport.host_count; i++)
        if (asked_post(control, requests, i))
            texts[i] = rm_allocated(json_dumps(requests[i], JSON_COMPACT));
    pthread_mutex_lock(&control->condition.mutex);
    for (size_t i = 0; i < control->transport.host_count; i++) {
        struct post *post = asked_post(control, requests, i);

        if (!post)
            continue;
        post->owes = true;
        if (post == control->posts)
            rm_agent_thread_ask(control->agent_thread, texts[i]);
        else
            post->request = texts[i];
    }
    pthread_cond_broadcast(&control->condition.changed);
    pthread_mutex_unlock(&control->condition.mutex);
    free(texts);
}

static json_t *collect(struct rm_control *control, struct post *post)
{
    pthread_mutex_lock(&control->condition.mutex);

    char *text = post->answer;

    post->answer = NULL;
    post->lost = post->owes && !control->transport.interrupted;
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
    double looked_s = rm_now_s();

    if (!must_stop(control))
        post_requests(control, requests);
    pthread_mutex_lock(&control->condition.mutex);
    while (is_waiting(control, requests) && timeout_s > 0 && !must_stop(control)) {
        rm_condition_wait(&control->condition, watch_s);

        double slept_s = rm_now_s() - looked_s;

        looked_s += slept_s;
        timeout_s -= slept_s > RM_SUSPENDED_S ? 0 : slept_s;
    }
    pthread_mutex_unlock(&control->condition.mutex);
    for (size_t i = 0; i < transport->host_count; i++) {
        struct post *post = asked_post(control, requests, i);

        answers[i] = post ? collect(control, post) : NULL;
    }
}

struct rm_transport *rm_control_transport(struct rm_control *control,
                                          const struct rm_control_terms *terms,
                                          struct rm_error *err)
{
    json_t *settings = json_pack("{s:f}", "deadline_s", terms->deadline_s);

    rm_options_to_json(rm_engine_option_table, terms->agent, settings);
    control->agent_thread = rm_agent_thread_start(settings, &control->condition, err);

    char *text = rm_allocated(json_dumps(settings, JSON_COMPACT));

    json_decref(settings);
    if (!control->agent_thread) {
        free(text);
        return NULL;
    }
    control->transport =
        (struct rm_transport){ terms->hosts->count, (const char *const *)terms->hosts->items,
                               exchange };
    control->seats = rm_alloc(terms->hosts->count, sizeof(*control->seats));
    for (size_t i = 0; i < terms->hosts->count; i++) {
        const char *name = terms->hosts->items[i];
        bool left_out = terms->left_out && rm_names_find(terms->left_out, name) >= 0;

        control->seats[i] = left_out ? -1 : rm_names_find(rm_control_hosts(control), name);
    }
    control->deadline_s = terms->deadline_s;
    control->end_s = terms->end_s;
    pthread_mutex_lock(&control->condition.mutex);
    control->unsent = text;
    pthread_mutex_unlock(&control->condition.mutex);
    return &control->transport;
}

static size_t mark_unheard(const struct rm_control *control, double since_s, bool *missing)
{
    size_t count = 0;

    for (size_t i = 0; i < control->transport.host_count; i++) {
        int seat = control->seats[i];

        missing[i] =
            seat > 0 && !control->posts[seat].lost && control->posts[seat].heard_s < since_s;
        count += missing[i];
    }
    return count;
}

static size_t mark_overdue(const struct rm_control *control, bool *missing)
{
    return mark_unheard(control, control->looked_s - control->deadline_s, missing);
}

/* Returns how many gave no sign of life while it waited. */
static size_t await_beats(struct rm_control *control, bool *missing)
{
    double called_s = rm_now_s();
    size_t count;

    while ((count = mark_unheard(control, called_s, missing)) &&
           rm_now_s() < called_s + roll_call_s)
        rm_condition_wait(&control->condition, watch_s);
    return count;
}

void rm_control_roll_call(struct rm_control *control, bool *missing)
{
    double called_s = rm_now_s();
    bool torn_down = false;

    pthread_mutex_lock(&control->condition.mutex);
    while (!rm_stop_requested() && rm_now_s() < control->end_s &&
           mark_unheard(control, called_s, missing) > mark_overdue(control, missing))
        rm_condition_wait(&control->condition, watch_s);
    if (rm_stop_requested() && !control->called_last) {
        control->called_last = true;
        torn_down = 2 * await_beats(control, missing) > control->transport.host_count;
    } else {
        mark_overdue(control, missing);
    }

    /* When most are gone the launcher has ended them, and none is to blame. */
    for (size_t i = 0; i < control->transport.host_count; i++) {
        if (missing[i])
            control->posts[control->seats[i]].lost = true;
        missing[i] &= !torn_down;
    }
    pthread_mutex_unlock(&control->condition.mutex);
}

/* The coordinator speaks only when spoken to: sending to a dead process can make MPI abort. */
static bool take_message(struct rm_control *control, struct rm_message message)
{
    struct post *post = &control->posts[message.host];

    post->heard_s = rm_now_s();
    if (message.kind == RM_MESSAGE_ANSWER && post->owes && !post->lost) {
        post->answer = message.text;
        post->owes = false;
        return true;
    }
    if (message.kind == RM_MESSAGE_STOP)
        rm_stop_request((int)strtol(message.text, NULL, 10));
    if (message.kind == RM_MESSAGE_BEAT && post->heard_s - post->replied_s > reply_s) {
        post->replied_s = post->heard_s;
        rm_channel_send(control->channel, message.host, RM_MESSAGE_BEAT, "");
    }
    free(message.text);
    return false;
}

static bool is_late(const struct rm_control *control, const struct post *post)
{
    return control->looked_s - post->heard_s > late_beats * rm_worker_beat_s(control->channel);
}

static bool send_requests(struct rm_control *control)
{
    bool sent = false;

    for (size_t host = 1; host < control->channel->count; host++) {
        struct post *post = &control->posts[host];

        if (control->unsent)
            rm_channel_send(control->channel, host, RM_MESSAGE_SETTINGS, control->unsent);
        if (!post->request || post->lost || is_late(control, post))
            continue;
        rm_channel_send(control->channel, host, RM_MESSAGE_REQUEST, post->request);
        free(post->request);
        post->request = NULL;
        sent = true;
    }
    free(control->unsent);
    control->unsent = NULL;
    return sent;
}

static void *coordinate_aside(void *argument)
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

static void carry_mail(struct rm_control *control)
{
    pthread_t thread = rm_thread_start(coordinate_aside, control);
    double active_s = rm_now_s();
    struct rm_message message;

    pthread_mutex_lock(&control->condition.mutex);
    while (!control->finished) {
        bool answered = false;

        for (size_t i = 0;
             rm_now_s() - control->looked_s > RM_SUSPENDED_S && i < control->channel->count; i++)
            control->posts[i].heard_s = rm_now_s();
        control->looked_s = rm_now_s();
        while (rm_channel_receive(control->channel, &message))
            answered |= take_message(control, message);
        if (answered)
            pthread_cond_broadcast(&control->condition.changed);
        if (send_requests(control) || answered)
            active_s = rm_now_s();
        rm_condition_wait(&control->condition, rm_worker_nap_s(rm_now_s() - active_s));
    }
    pthread_mutex_unlock(&control->condition.mutex);
    pthread_join(thread, NULL);
}

/* With a host lost the launch cannot end in order, so it is aborted with the verdict. */
static void send_home(struct rm_control *control)
{
    struct rm_message late;
    bool whole = true;

    for (size_t host = 1; host < control->channel->count; host++)
        whole &= !control->posts[host].lost;
    for (size_t host = 1; host < control->channel->count; host++)
        if (!control->posts[host].lost)
            rm_channel_send(control->channel, host, whole ? RM_MESSAGE_END : RM_MESSAGE_HUSH, "");
    if (whole)
        return;
    fprintf(stderr, "A host is lost, so the job must be "
                    "aborted; if the launcher keeps waiting for that host, press Ctrl-C twice.\n");
    rm_launch_bound_abort();
    rm_sleep_s(watch_s);
    while (rm_channel_receive(control->channel, &late))
        free(late.text);
    rm_channel_abort(control->status);
}

/* False if this host's agent is stuck. */
static bool lead(struct rm_control *control)
{
    char *name = rm_launch_host_name();

    rm_names_add(&control->own_name, name);
    free(name);
    control->posts = rm_alloc(rm_control_hosts(control)->count, sizeof(*control->posts));
    for (size_t i = 0; i < rm_control_hosts(control)->count; i++)
        control->posts[i].heard_s = rm_now_s();
    control->looked_s = rm_now_s();
    rm_condition_init(&control->condition);
    if (control->channel) {
        carry_mail(control);
        send_home(control);
    } else {
        control->status = control->coordinate(control, control->argument);
    }
    if (!rm_agent_thread_stop(control->agent_thread))
        return false;
    for (size_t i = 0; i < rm_control_hosts(control)->count; i++) {
        free(control->posts[i].request);
        free(control->posts[i].answer);
    }
    free(control->posts);
    free(control->seats);
    free(control->unsent);
    rm_names_clear(&control->own_name);
    rm_condition_clear(&control->condition);
    return true;
}

/* The first process explains. Any other's exit would make the launcher kill it before it has. */
static int refuse(const struct rm_launch *launch, const struct rm_error *err)
{
    if (launch->rank != 0)
        return RM_OK;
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
    bool tidy = true;

    if (launch.launcher)
        rm_thread_bind(NULL); /* mpirun binds a rank to one core, which its threads would share */
    if (launch.launcher && !(control.channel = rm_channel_open(&launch, &err)))
        return refuse(&launch, &err);
    rm_stop_catch_signals();
    if (!control.channel || !control.channel->spare)
        tidy = control.channel && control.channel->host != 0 ? rm_worker_serve(control.channel)
                                                             : lead(&control);
    if (control.channel)
        rm_channel_close(control.channel, control.status);
    if (!tidy) {
        fflush(NULL);
        _exit(control.status); /* libraries' exit handlers might wait for the stuck thread */
    }
    return control.status;
}
