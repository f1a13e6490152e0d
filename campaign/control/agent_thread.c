#include "campaign/control/agent_thread.h"

#include <stdlib.h>

#include "base/alloc.h"
#include "base/json.h"
#include "base/option_json.h"
#include "base/units.h"
#include "diagnosis/doctor.h"

static const double start_wait_s = 0.1, stop_wait_s = 2, idle_wait_s = 3600;

struct rm_agent_thread {
    struct rm_engine_options options;
    json_t *settings; /* holds the options' text */
    struct rm_agent *agent;
    struct rm_error refusal; /* why the agent rejected the options */
    struct rm_condition *condition;
    pthread_t thread;
    char *request, *answer;
    bool started, stopping, stopped;
};

static json_t *run_doctor(const struct rm_host *host, const struct rm_facts *facts)
{
    struct rm_doctor *doctor = rm_doctor_examine(host, facts);
    json_t *problems = rm_doctor_problems_to_json(doctor);

    rm_doctor_destroy(doctor);
    return problems;
}

static char *serve(const struct rm_agent_thread *self, char *text)
{
    json_t *request = json_loads(text, 0, NULL);
    json_t *answer = self->agent ? rm_agent_handle(self->agent, request)
                                 : json_pack("{s:o}", "error", rm_json_string(self->refusal.text));

    free(text);
    text = rm_allocated(json_dumps(answer, JSON_COMPACT));
    json_decref(answer);
    json_decref(request);
    return text;
}

/* The agent changes the environment as it starts. MPI has read what it needs by then. */
static void *work(void *argument)
{
    struct rm_agent_thread *self = argument;
    struct rm_agent *agent = rm_agent_create(&self->options, run_doctor, &self->refusal);

    pthread_mutex_lock(&self->condition->mutex);
    self->agent = agent;
    self->started = true;
    pthread_cond_broadcast(&self->condition->changed);
    while (!self->stopping) {
        char *text = self->request;

        if (!text) {
            rm_condition_wait(self->condition, idle_wait_s);
            continue;
        }
        self->request = NULL;
        pthread_mutex_unlock(&self->condition->mutex);
        text = serve(self, text);
        pthread_mutex_lock(&self->condition->mutex);
        self->answer = text;
        pthread_cond_broadcast(&self->condition->changed);
    }
    self->stopped = true;
    pthread_cond_broadcast(&self->condition->changed);
    pthread_mutex_unlock(&self->condition->mutex);
    return NULL;
}

/* The caller holds the condition's mutex. */
static bool wait_for(struct rm_agent_thread *self, const bool *flag, double seconds)
{
    double deadline_s = rm_now_s() + seconds;

    while (!*flag && rm_now_s() < deadline_s)
        rm_condition_wait(self->condition, deadline_s - rm_now_s());
    return *flag;
}

/* Waits only briefly: bad options fail at once, but examining the host may be slow or hang. */
struct rm_agent_thread *rm_agent_thread_start(json_t *settings, struct rm_condition *condition,
                                              struct rm_error *err)
{
    struct rm_agent_thread *self = rm_alloc(1, sizeof(*self));

    rm_options_preset(rm_engine_option_table, &self->options);
    if (!rm_options_from_json(rm_engine_option_table, &self->options, settings, err)) {
        free(self);
        return NULL;
    }
    self->settings = json_incref(settings);
    self->condition = condition;
    self->thread = rm_thread_start(work, self);
    pthread_mutex_lock(&condition->mutex);

    bool refused = wait_for(self, &self->started, start_wait_s) && !self->agent;

    pthread_mutex_unlock(&condition->mutex);
    if (!refused)
        return self;
    rm_error_set(err, self->refusal.status, "%s", self->refusal.text);
    rm_agent_thread_stop(self);
    return NULL;
}

void rm_agent_thread_ask(struct rm_agent_thread *self, char *request)
{
    self->request = request;
    pthread_cond_broadcast(&self->condition->changed);
}

char *rm_agent_thread_answer(struct rm_agent_thread *self)
{
    char *answer = self->answer;

    self->answer = NULL;
    return answer;
}

bool rm_agent_thread_stop(struct rm_agent_thread *self)
{
    if (!self)
        return true;
    pthread_mutex_lock(&self->condition->mutex);
    if (self->agent)
        rm_agent_cancel(self->agent);
    self->stopping = true;
    pthread_cond_broadcast(&self->condition->changed);

    bool stopped = wait_for(self, &self->stopped, stop_wait_s);

    pthread_mutex_unlock(&self->condition->mutex);
    if (!stopped)
        return false;
    pthread_join(self->thread, NULL);
    rm_agent_destroy(self->agent);
    json_decref(self->settings);
    free(self->request);
    free(self->answer);
    free(self);
    return true;
}
