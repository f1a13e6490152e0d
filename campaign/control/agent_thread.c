#include "campaign/control/agent_thread.h"

#include <stdlib.h>

#include "base/alloc.h"
#include "base/json.h"
#include "base/units.h"
#include "diagnosis/doctor.h"

static const double greeting_s = 0.1, parting_s = 2, idle_nap_s = 3600;

struct rm_agent_thread {
    const struct rm_engine_options *options;
    struct rm_agent *agent;
    struct rm_error refusal; /* of the options */
    struct rm_condition *condition;
    pthread_t thread;
    char *request, *answer;
    bool started, dismissed, gone;
};

static json_t *examine(const struct rm_host *host)
{
    struct rm_facts *facts = rm_facts_gather(host);
    struct rm_doctor *doctor = rm_doctor_examine(host, facts);
    json_t *problems = rm_doctor_problems_to_json(doctor);

    rm_doctor_destroy(doctor);
    rm_facts_destroy(facts);
    return problems;
}

static char *serve(const struct rm_agent_thread *agent_thread, char *text)
{
    json_t *request = json_loads(text, 0, NULL);
    json_t *answer = agent_thread->agent
                         ? rm_agent_handle(agent_thread->agent, request)
                         : json_pack("{s:o}", "error", rm_json_string(agent_thread->refusal.text));

    free(text);
    text = rm_allocated(json_dumps(answer, JSON_COMPACT));
    json_decref(answer);
    json_decref(request);
    return text;
}

/* The agent changes the environment as it starts. MPI has read what it needs by then. */
static void *work(void *argument)
{
    struct rm_agent_thread *agent_thread = argument;
    struct rm_agent *agent =
        rm_agent_create(agent_thread->options, examine, &agent_thread->refusal);

    rm_condition_lock(agent_thread->condition);
    agent_thread->agent = agent;
    agent_thread->started = true;
    rm_condition_broadcast(agent_thread->condition);
    while (!agent_thread->dismissed) {
        char *text = agent_thread->request;

        if (!text) {
            rm_condition_wait(agent_thread->condition, idle_nap_s);
            continue;
        }
        agent_thread->request = NULL;
        rm_condition_unlock(agent_thread->condition);
        text = serve(agent_thread, text);
        rm_condition_lock(agent_thread->condition);
        agent_thread->answer = text;
        rm_condition_broadcast(agent_thread->condition);
    }
    agent_thread->gone = true;
    rm_condition_broadcast(agent_thread->condition);
    rm_condition_unlock(agent_thread->condition);
    return NULL;
}

/* With the bell's lock. */
static bool wait_for(struct rm_agent_thread *agent_thread, const bool *flag, double seconds)
{
    double deadline_s = rm_now_s() + seconds;

    while (!*flag && rm_now_s() < deadline_s)
        rm_condition_wait(agent_thread->condition, deadline_s - rm_now_s());
    return *flag;
}

/* Bad options are refused at once, while looking over the host may take long, or hang. */
struct rm_agent_thread *rm_agent_thread_start(const struct rm_engine_options *options,
                                              struct rm_condition *condition, struct rm_error *err)
{
    struct rm_agent_thread *agent_thread = rm_alloc(1, sizeof(*agent_thread));

    agent_thread->options = options;
    agent_thread->condition = condition;
    agent_thread->thread = rm_thread_start(work, agent_thread);
    rm_condition_lock(condition);

    bool refused =
        wait_for(agent_thread, &agent_thread->started, greeting_s) && !agent_thread->agent;

    rm_condition_unlock(condition);
    if (!refused)
        return agent_thread;
    rm_error_set(err, agent_thread->refusal.status, "%s", agent_thread->refusal.text);
    rm_agent_thread_stop(agent_thread);
    return NULL;
}

void rm_agent_thread_ask(struct rm_agent_thread *agent_thread, char *request)
{
    agent_thread->request = request;
    rm_condition_broadcast(agent_thread->condition);
}

char *rm_agent_thread_answer(struct rm_agent_thread *agent_thread)
{
    char *answer = agent_thread->answer;

    agent_thread->answer = NULL;
    return answer;
}

bool rm_agent_thread_stop(struct rm_agent_thread *agent_thread)
{
    if (!agent_thread)
        return true;
    rm_condition_lock(agent_thread->condition);
    if (agent_thread->agent)
        rm_agent_cancel(agent_thread->agent);
    agent_thread->dismissed = true;
    rm_condition_broadcast(agent_thread->condition);

    bool gone = wait_for(agent_thread, &agent_thread->gone, parting_s);

    rm_condition_unlock(agent_thread->condition);
    if (!gone)
        return false;
    pthread_join(agent_thread->thread, NULL);
    rm_agent_destroy(agent_thread->agent);
    free(agent_thread->request);
    free(agent_thread->answer);
    free(agent_thread);
    return true;
}
