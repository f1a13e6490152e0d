#include "campaign/control/agent_thread.h"

#include <stdlib.h>

#include "base/alloc.h"
#include "base/json.h"
#include "base/units.h"
#include "diagnosis/doctor.h"

static const double greeting_s = 0.1, parting_s = 2, idle_nap_s = 3600;

struct rm_clerk {
    const struct rm_station_options *options;
    struct rm_station *station;
    struct rm_error refusal; /* of the options */
    struct rm_bell *bell;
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

static char *serve(const struct rm_clerk *clerk, char *text)
{
    json_t *request = json_loads(text, 0, NULL);
    json_t *answer = clerk->station
                         ? rm_station_handle(clerk->station, request)
                         : json_pack("{s:o}", "error", rm_json_string(clerk->refusal.text));

    free(text);
    text = rm_allocated(json_dumps(answer, JSON_COMPACT));
    json_decref(answer);
    json_decref(request);
    return text;
}

/* The station changes the environment as it starts. MPI has read what it needs by then. */
static void *work(void *argument)
{
    struct rm_clerk *clerk = argument;
    struct rm_station *station = rm_station_create(clerk->options, examine, &clerk->refusal);

    rm_bell_lock(clerk->bell);
    clerk->station = station;
    clerk->started = true;
    rm_bell_ring(clerk->bell);
    while (!clerk->dismissed) {
        char *text = clerk->request;

        if (!text) {
            rm_bell_wait(clerk->bell, idle_nap_s);
            continue;
        }
        clerk->request = NULL;
        rm_bell_unlock(clerk->bell);
        text = serve(clerk, text);
        rm_bell_lock(clerk->bell);
        clerk->answer = text;
        rm_bell_ring(clerk->bell);
    }
    clerk->gone = true;
    rm_bell_ring(clerk->bell);
    rm_bell_unlock(clerk->bell);
    return NULL;
}

/* With the bell's lock. */
static bool wait_for(struct rm_clerk *clerk, const bool *flag, double seconds)
{
    double deadline_s = rm_now_s() + seconds;

    while (!*flag && rm_now_s() < deadline_s)
        rm_bell_wait(clerk->bell, deadline_s - rm_now_s());
    return *flag;
}

/* Bad options are refused at once, while looking over the host may take long, or hang. */
struct rm_clerk *rm_clerk_hire(const struct rm_station_options *options, struct rm_bell *bell,
                               struct rm_error *err)
{
    struct rm_clerk *clerk = rm_alloc(1, sizeof(*clerk));

    clerk->options = options;
    clerk->bell = bell;
    clerk->thread = rm_thread_start(work, clerk);
    rm_bell_lock(bell);

    bool refused = wait_for(clerk, &clerk->started, greeting_s) && !clerk->station;

    rm_bell_unlock(bell);
    if (!refused)
        return clerk;
    rm_error_set(err, clerk->refusal.status, "%s", clerk->refusal.text);
    rm_clerk_dismiss(clerk);
    return NULL;
}

void rm_clerk_ask(struct rm_clerk *clerk, char *request)
{
    clerk->request = request;
    rm_bell_ring(clerk->bell);
}

char *rm_clerk_answer(struct rm_clerk *clerk)
{
    char *answer = clerk->answer;

    clerk->answer = NULL;
    return answer;
}

bool rm_clerk_dismiss(struct rm_clerk *clerk)
{
    if (!clerk)
        return true;
    rm_bell_lock(clerk->bell);
    if (clerk->station)
        rm_station_cancel(clerk->station);
    clerk->dismissed = true;
    rm_bell_ring(clerk->bell);

    bool gone = wait_for(clerk, &clerk->gone, parting_s);

    rm_bell_unlock(clerk->bell);
    if (!gone)
        return false;
    pthread_join(clerk->thread, NULL);
    rm_station_destroy(clerk->station);
    free(clerk->request);
    free(clerk->answer);
    free(clerk);
    return true;
}
