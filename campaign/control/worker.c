#include "campaign/control/worker.h"

#include <math.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/json.h"
#include "base/units.h"
#include "campaign/control/agent_thread.h"
#include "campaign/control/awake.h"
#include "campaign/control/stop.h"

static const double first_timeout_s = 120;
enum { ABORT_WAIT_S = 30 };

struct worker {
    struct rm_channel *channel;
    struct rm_condition condition;
    struct rm_agent_thread *agent_thread;
    char *request; /* waits here if it arrived before the settings */
    struct rm_awake_clock clock;
    double timeout_s, heard_s; /* on that clock */
    double heartbeat_s, active_s;
    bool stop_sent, ended;
};

double rm_worker_heartbeat_s(const struct rm_channel *channel)
{
    return fmax(0.2, (double)channel->count / 4000);
}

double rm_worker_sleep_s(double idle_s)
{
    return fmin(0.005, fmax(0.0005, idle_s / 8));
}

static void start_agent(struct worker *worker, const char *text)
{
    struct rm_error err = { 0 };
    json_t *settings = json_loads(text, 0, NULL);

    worker->timeout_s = 2 * rm_json_get_real(settings, "deadline_s");
    worker->agent_thread = rm_agent_thread_start(settings, &worker->condition, &err);
    json_decref(settings);
    if (worker->agent_thread)
        return;
    fprintf(stderr, "railmap-probe: %s; is the same version on every host?\n", err.text);
    rm_channel_abort(RM_UNFINISHED);
}

static _Noreturn void await_abort(void)
{
    for (int slept_s = 0; slept_s < ABORT_WAIT_S; slept_s++)
        rm_sleep_s(1);
    rm_channel_abort(RM_UNFINISHED);
}

static void receive_messages(struct worker *worker)
{
    struct rm_message message;

    while (rm_channel_receive(worker->channel, &message)) {
        worker->heard_s = rm_awake_s(&worker->clock);
        worker->ended |= message.kind == RM_MESSAGE_END;
        if (message.kind == RM_MESSAGE_ABORTING)
            await_abort();
        if (message.kind == RM_MESSAGE_SETTINGS)
            start_agent(worker, message.text);
        if (message.kind == RM_MESSAGE_REQUEST)
            worker->request = message.text;
        else
            free(message.text);
    }
}

/* Hands over the request, sleeps a little, and passes on an answer. */
static void poll_agent_thread(struct worker *worker)
{
    char *answer = NULL;

    pthread_mutex_lock(&worker->condition.mutex);
    if (worker->agent_thread && worker->request) {
        rm_agent_thread_ask(worker->agent_thread, worker->request);
        worker->request = NULL;
        worker->active_s = rm_now_s();
    }
    if (!worker->agent_thread || !(answer = rm_agent_thread_answer(worker->agent_thread)))
        rm_condition_wait(&worker->condition, rm_worker_sleep_s(rm_now_s() - worker->active_s));
    pthread_mutex_unlock(&worker->condition.mutex);
    if (answer) {
        rm_channel_send(worker->channel, 0, RM_MESSAGE_ANSWER, answer);
        worker->active_s = rm_now_s();
        free(answer);
    }
}

/* Forwards a signal and keeps working, because an interrupted transfer would look like a fault. */
static void send_heartbeat(struct worker *worker)
{
    char number[16];

    if (rm_stop_requested() && !worker->stop_sent) {
        snprintf(number, sizeof(number), "%d", rm_stop_requested());
        rm_channel_send(worker->channel, 0, RM_MESSAGE_STOP, number);
        worker->stop_sent = true;
    }
    if (rm_now_s() - worker->heartbeat_s >= rm_worker_heartbeat_s(worker->channel)) {
        worker->heartbeat_s = rm_now_s();
        rm_channel_send(worker->channel, 0, RM_MESSAGE_HEARTBEAT, "");
    }
}

/* Host 1 reports a silent coordinator. The others wait longer, in case host 1 hangs too. */
static void check_coordinator(struct worker *worker)
{
    double silence_s = rm_awake_s(&worker->clock) - worker->heard_s;

    if (silence_s < worker->timeout_s * (worker->channel->host == 1 ? 1 : 1.5))
        return;
    fprintf(stderr,
            "railmap-probe: the first host, which writes the run, has been silent for %s. What it "
            "had measured is kept there; go on with --resume\n",
            rm_show_time(silence_s).text);

    /* If the first host wakes up, it must not take this process's end for a fault. */
    rm_stop_request(SIGTERM);
    send_heartbeat(worker);
    rm_channel_abort(RM_UNFINISHED);
}

bool rm_worker_serve(struct rm_channel *channel)
{
    static struct worker worker; /* a stuck agent's thread outlives this call */

    worker = (struct worker){ channel, .timeout_s = first_timeout_s };
    worker.heard_s = rm_awake_s(&worker.clock);
    rm_condition_init(&worker.condition);
    while (!worker.ended) {
        check_coordinator(&worker);
        send_heartbeat(&worker);
        receive_messages(&worker);
        poll_agent_thread(&worker);
    }
    if (!rm_agent_thread_stop(worker.agent_thread))
        return false;
    free(worker.request);
    rm_condition_clear(&worker.condition);
    return true;
}
