#include "campaign/control/control.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/units.h"
#include "campaign/control/agent_thread.h"
#include "campaign/control/stop.h"
#include "campaign/control/worker.h"
#include "campaign/option_json.h"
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

struct rm_crew {
    struct rm_courier courier;
    struct rm_wire *wire; /* NULL with no launcher */
    struct rm_names own_name;
    struct post *posts;
    int *seats; /* for each of the courier's hosts, its post or -1 */
    struct rm_bell bell;
    struct rm_clerk *clerk;
    struct rm_station_options options;
    json_t *settings; /* holds the options' text */
    char *unsent;     /* those settings, until the main thread has passed them on */
    double started_s, deadline_s, end_s;
    double looked_s; /* when the main thread last looked at the wire */
    bool interrupted, called_last, finished;

    int (*coordinate)(struct rm_crew *crew, void *argument);
    void *argument;
    int status;
};

const struct rm_names *rm_crew_hosts(const struct rm_crew *crew)
{
    return crew->wire ? &crew->wire->names : &crew->own_name;
}

double rm_crew_started_s(const struct rm_crew *crew)
{
    return crew->started_s;
}

bool rm_crew_interrupted(const struct rm_crew *crew)
{
    return crew->interrupted;
}

/* NULL for a host that is not asked, or cannot be. */
static struct post *asked_post(struct rm_crew *crew, json_t *const *requests, size_t host)
{
    int seat = crew->seats[host];

    return requests[host] && seat >= 0 && !crew->posts[seat].lost ? &crew->posts[seat] : NULL;
}

static bool is_waiting(struct rm_crew *crew, json_t *const *requests)
{
    struct post *own = &crew->posts[0];
    bool waiting = false;

    if (own->owes && (own->answer = rm_clerk_answer(crew->clerk)))
        own->owes = false;
    for (size_t i = 0; i < crew->courier.host_count; i++) {
        struct post *post = asked_post(crew, requests, i);

        if (!post || !post->owes)
            continue;
        post->lost = post != own && crew->looked_s - post->heard_s > crew->deadline_s;
        waiting |= !post->lost;
    }
    return waiting;
}

/* All are written before any leaves, so that long requests arrive as close together as short. */
static void post_requests(struct rm_crew *crew, json_t *const *requests)
{
    char **texts = rm_alloc(crew->courier.host_count, sizeof(*texts));

    for (size_t i = 0; i < crew->courier.host_count; i++)
        if (asked_post(crew, requests, i))
            texts[i] = rm_allocated(json_dumps(requests[i], JSON_COMPACT));
    rm_bell_lock(&crew->bell);
    for (size_t i = 0; i < crew->courier.host_count; i++) {
        struct post *post = asked_post(crew, requests, i);

        if (!post)
            continue;
        post->owes = true;
        if (post == crew->posts)
            rm_clerk_ask(crew->clerk, texts[i]);
        else
            post->request = texts[i];
    }
    rm_bell_ring(&crew->bell);
    rm_bell_unlock(&crew->bell);
    free(texts);
}

static json_t *collect(struct rm_crew *crew, struct post *post)
{
    rm_bell_lock(&crew->bell);

    char *text = post->answer;

    post->answer = NULL;
    post->lost = post->owes && !crew->interrupted;
    rm_bell_unlock(&crew->bell);

    json_t *answer = text ? json_loads(text, 0, NULL) : NULL;

    free(text);
    return answer;
}

static bool must_stop(struct rm_crew *crew)
{
    return crew->interrupted |= rm_stop_requested() || rm_now_s() > crew->end_s;
}

static void exchange(struct rm_courier *courier, json_t *const *requests, json_t **answers,
                     double timeout_s)
{
    struct rm_crew *crew = (struct rm_crew *)courier;
    double looked_s = rm_now_s();

    if (!must_stop(crew))
        post_requests(crew, requests);
    rm_bell_lock(&crew->bell);
    while (is_waiting(crew, requests) && timeout_s > 0 && !must_stop(crew)) {
        rm_bell_wait(&crew->bell, watch_s);

        double slept_s = rm_now_s() - looked_s;

        looked_s += slept_s;
        timeout_s -= slept_s > RM_SUSPENDED_S ? 0 : slept_s;
    }
    rm_bell_unlock(&crew->bell);
    for (size_t i = 0; i < courier->host_count; i++) {
        struct post *post = asked_post(crew, requests, i);

        answers[i] = post ? collect(crew, post) : NULL;
    }
}

struct rm_courier *rm_crew_courier(struct rm_crew *crew, const struct rm_crew_terms *terms,
                                   struct rm_error *err)
{
    json_t *settings = json_pack("{s:f}", "deadline_s", terms->deadline_s);

    rm_options_to_json(rm_station_option_table, terms->station, settings);
    crew->settings = settings;
    rm_options_preset(rm_station_option_table, &crew->options);
    if (!rm_options_from_json(rm_station_option_table, &crew->options, settings, err) ||
        !(crew->clerk = rm_clerk_hire(&crew->options, &crew->bell, err)))
        return NULL;
    crew->courier = (struct rm_courier){ terms->hosts->count,
                                         (const char *const *)terms->hosts->items, exchange };
    crew->seats = rm_alloc(terms->hosts->count, sizeof(*crew->seats));
    for (size_t i = 0; i < terms->hosts->count; i++) {
        const char *name = terms->hosts->items[i];
        bool left_out = terms->left_out && rm_names_find(terms->left_out, name) >= 0;

        crew->seats[i] = left_out ? -1 : rm_names_find(rm_crew_hosts(crew), name);
    }
    crew->deadline_s = terms->deadline_s;
    crew->end_s = terms->end_s;
    rm_bell_lock(&crew->bell);
    crew->unsent = rm_allocated(json_dumps(settings, JSON_COMPACT));
    rm_bell_unlock(&crew->bell);
    return &crew->courier;
}

static size_t mark_unheard(const struct rm_crew *crew, double since_s, bool *missing)
{
    size_t count = 0;

    for (size_t i = 0; i < crew->courier.host_count; i++) {
        int seat = crew->seats[i];

        missing[i] = seat > 0 && !crew->posts[seat].lost && crew->posts[seat].heard_s < since_s;
        count += missing[i];
    }
    return count;
}

static size_t mark_overdue(const struct rm_crew *crew, bool *missing)
{
    return mark_unheard(crew, crew->looked_s - crew->deadline_s, missing);
}

/* Returns how many gave no sign of life while it waited. */
static size_t await_beats(struct rm_crew *crew, bool *missing)
{
    double called_s = rm_now_s();
    size_t count;

    while ((count = mark_unheard(crew, called_s, missing)) && rm_now_s() < called_s + roll_call_s)
        rm_bell_wait(&crew->bell, watch_s);
    return count;
}

void rm_crew_roll_call(struct rm_crew *crew, bool *missing)
{
    double called_s = rm_now_s();
    bool torn_down = false;

    rm_bell_lock(&crew->bell);
    while (!rm_stop_requested() && rm_now_s() < crew->end_s &&
           mark_unheard(crew, called_s, missing) > mark_overdue(crew, missing))
        rm_bell_wait(&crew->bell, watch_s);
    if (rm_stop_requested() && !crew->called_last) {
        crew->called_last = true;
        torn_down = 2 * await_beats(crew, missing) > crew->courier.host_count;
    } else {
        mark_overdue(crew, missing);
    }

    /* When most are gone the launcher has ended them, and none is to blame. */
    for (size_t i = 0; i < crew->courier.host_count; i++) {
        if (missing[i])
            crew->posts[crew->seats[i]].lost = true;
        missing[i] &= !torn_down;
    }
    rm_bell_unlock(&crew->bell);
}

/* The coordinator speaks only when spoken to: sending to a dead process can make MPI abort. */
static bool take_message(struct rm_crew *crew, struct rm_message message)
{
    struct post *post = &crew->posts[message.host];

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
        rm_wire_send(crew->wire, message.host, RM_MESSAGE_BEAT, "");
    }
    free(message.text);
    return false;
}

static bool is_late(const struct rm_crew *crew, const struct post *post)
{
    return crew->looked_s - post->heard_s > late_beats * rm_worker_beat_s(crew->wire);
}

static bool send_requests(struct rm_crew *crew)
{
    bool sent = false;

    for (size_t host = 1; host < crew->wire->count; host++) {
        struct post *post = &crew->posts[host];

        if (crew->unsent)
            rm_wire_send(crew->wire, host, RM_MESSAGE_SETTINGS, crew->unsent);
        if (!post->request || post->lost || is_late(crew, post))
            continue;
        rm_wire_send(crew->wire, host, RM_MESSAGE_REQUEST, post->request);
        free(post->request);
        post->request = NULL;
        sent = true;
    }
    free(crew->unsent);
    crew->unsent = NULL;
    return sent;
}

static void *coordinate_aside(void *argument)
{
    struct rm_crew *crew = argument;
    int status = crew->coordinate(crew, crew->argument);

    rm_bell_lock(&crew->bell);
    crew->status = status;
    crew->finished = true;
    rm_bell_ring(&crew->bell);
    rm_bell_unlock(&crew->bell);
    return NULL;
}

static void carry_mail(struct rm_crew *crew)
{
    pthread_t thread = rm_thread_start(coordinate_aside, crew);
    double active_s = rm_now_s();
    struct rm_message message;

    rm_bell_lock(&crew->bell);
    while (!crew->finished) {
        bool answered = false;

        for (size_t i = 0; rm_now_s() - crew->looked_s > RM_SUSPENDED_S && i < crew->wire->count;
             i++)
            crew->posts[i].heard_s = rm_now_s();
        crew->looked_s = rm_now_s();
        while (rm_wire_receive(crew->wire, &message))
            answered |= take_message(crew, message);
        if (answered)
            rm_bell_ring(&crew->bell);
        if (send_requests(crew) || answered)
            active_s = rm_now_s();
        rm_bell_wait(&crew->bell, rm_worker_nap_s(rm_now_s() - active_s));
    }
    rm_bell_unlock(&crew->bell);
    pthread_join(thread, NULL);
}

/* With a host lost the launch cannot end in order, so it is aborted with the verdict. */
static void send_home(struct rm_crew *crew)
{
    struct rm_message late;
    bool whole = true;

    for (size_t host = 1; host < crew->wire->count; host++)
        whole &= !crew->posts[host].lost;
    for (size_t host = 1; host < crew->wire->count; host++)
        if (!crew->posts[host].lost)
            rm_wire_send(crew->wire, host, whole ? RM_MESSAGE_END : RM_MESSAGE_HUSH, "");
    if (whole)
        return;
    fprintf(stderr, "A host is lost, so the job must be "
                    "aborted; if the launcher keeps waiting for that host, press Ctrl-C twice.\n");
    rm_launch_bound_abort();
    rm_sleep_s(watch_s);
    while (rm_wire_receive(crew->wire, &late))
        free(late.text);
    rm_wire_abort(crew->status);
}

/* False if this host's station is stuck. */
static bool lead(struct rm_crew *crew)
{
    char *name = rm_launch_host_name();

    rm_names_add(&crew->own_name, name);
    free(name);
    crew->posts = rm_alloc(rm_crew_hosts(crew)->count, sizeof(*crew->posts));
    for (size_t i = 0; i < rm_crew_hosts(crew)->count; i++)
        crew->posts[i].heard_s = rm_now_s();
    crew->looked_s = rm_now_s();
    rm_bell_init(&crew->bell);
    if (crew->wire) {
        carry_mail(crew);
        send_home(crew);
    } else {
        crew->status = crew->coordinate(crew, crew->argument);
    }
    if (!rm_clerk_dismiss(crew->clerk))
        return false;
    for (size_t i = 0; i < rm_crew_hosts(crew)->count; i++) {
        free(crew->posts[i].request);
        free(crew->posts[i].answer);
    }
    free(crew->posts);
    free(crew->seats);
    free(crew->unsent);
    json_decref(crew->settings);
    rm_names_clear(&crew->own_name);
    rm_bell_clear(&crew->bell);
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

int rm_crew_main(int (*coordinate)(struct rm_crew *crew, void *argument), void *argument)
{
    struct rm_crew crew = { .started_s = rm_now_s(),
                            .coordinate = coordinate,
                            .argument = argument };
    struct rm_launch launch = rm_launch_detect();
    struct rm_error err = { 0 };
    bool tidy = true;

    if (launch.launcher)
        rm_thread_bind(NULL); /* mpirun binds a rank to one core, which its threads would share */
    if (launch.launcher && !(crew.wire = rm_wire_open(&launch, &err)))
        return refuse(&launch, &err);
    rm_stop_catch_signals();
    if (!crew.wire || !crew.wire->spare)
        tidy = crew.wire && crew.wire->host != 0 ? rm_worker_serve(crew.wire) : lead(&crew);
    if (crew.wire)
        rm_wire_close(crew.wire, crew.status);
    if (!tidy) {
        fflush(NULL);
        _exit(crew.status); /* libraries' exit handlers might wait for the stuck thread */
    }
    return crew.status;
}
