#include "probes/engine/agent.h"

#include <stdlib.h>
#include <sys/resource.h>

#include "base/alloc.h"
#include "base/json.h"
#include "base/text.h"
#include "base/units.h"
#include "probes/engine/agent/agent_internal.h"
#include "probes/engine/cores.h"
#include "topologies/source.h"

static bool parse_pkey(const char *text, int *pkey, struct rm_error *err)
{
    char *end;
    long value = text ? strtol(text, &end, 0) : -1;

    if (text && (*end || value <= 0 || value > 0xffff || value == 0x8000))
        return rm_reject(err, "--pkey %.40s: give a partition key's value, such as 0x8001", text);
    *pkey = (int)value;
    return true;
}

/* Registered memory and queues count against the soft limit, which a process may raise itself. */
static void raise_memlock(void)
{
    struct rlimit limit;

    if (getrlimit(RLIMIT_MEMLOCK, &limit) == 0) {
        limit.rlim_cur = limit.rlim_max;
        setrlimit(RLIMIT_MEMLOCK, &limit);
    }
}

static json_t *gather_details(struct rm_agent *agent, rm_agent_doctor *doctor)
{
    struct rm_facts *facts = rm_facts_gather(agent->host);
    json_t *details = rm_facts_to_json(facts), *checks = doctor ? doctor(agent->host, facts) : NULL;

    rm_facts_destroy(facts);
    if (checks)
        json_object_set_new(details, "doctor", checks);
    return details;
}

struct rm_agent *rm_agent_create(const struct rm_engine_options *options, rm_agent_doctor *doctor,
                                 struct rm_error *err)
{
    int pkey;

    if (!parse_pkey(options->pkey, &pkey, err))
        return NULL;

    struct rm_agent *agent = rm_alloc(1, sizeof(*agent));

    rm_thread_bind(NULL);
    raise_memlock();
    agent->options = *options;
    rm_engine_options_follow_nccl(&agent->options);
    agent->options.service_level = RM_MAX(agent->options.service_level, 0);
    agent->options.traffic_class = RM_MAX(agent->options.traffic_class, 0);
    agent->pkey = pkey;
    pthread_mutex_init(&agent->self_test_lock, NULL);
    agent->host = rm_host_live(&(struct rm_live_options){ .all_gpus = true }, &agent->host_error);
    if (agent->host)
        agent->details = gather_details(agent, doctor);
    return agent;
}

/* The coordinator times this empty step to estimate the start skew between hosts. */
static json_t *ping(struct rm_agent *agent, const json_t *request,
                    const struct rm_deadlines *deadlines)
{
    (void)agent, (void)request, (void)deadlines;
    return json_array();
}

json_t *rm_agent_handle(struct rm_agent *agent, const json_t *request)
{
    static const struct {
        const char *name;
        rm_agent_step *serve;
    } steps[] = {
        { "describe", rm_agent_describe }, { "prepare", rm_agent_prepare },
        { "connect", rm_agent_connect },   { "ready", ping },
        { "run", rm_agent_run },           { "finish", rm_agent_finish },
        { "copy", rm_agent_copy },         { "count", rm_agent_count },
    };
    const char *name = rm_json_get_string(request, "do");
    struct rm_deadlines deadlines = { .deadline_s =
                                          rm_now_s() + rm_json_get_real(request, "budget_s"),
                                      .stall_s = agent->options.stall_timeout_s,
                                      .cancelled = &agent->cancelled };

    if (!agent->host)
        return json_pack("{s:o}", "error", rm_json_string(agent->host_error.text));

    /* Devices are opened inside a request, so a driver that hangs costs only this host's answer. */
    if (!agent->engine)
        agent->engine = rm_engine_create(&agent->options, agent->pkey);
    for (size_t i = 0; i < RM_COUNT(steps); i++) {
        if (rm_text_equal(name, steps[i].name))
            return json_pack("{s:o}", "items", steps[i].serve(agent, request, &deadlines));
    }
    return json_pack("{s:s}", "error", "unknown request; run the same railmap build on every host");
}

void rm_agent_cancel(struct rm_agent *agent)
{
    agent->cancelled = true;
}

void rm_agent_destroy(struct rm_agent *agent)
{
    if (!agent)
        return;
    for (size_t i = 0; i < agent->slot_count; i++)
        rm_endpoint_destroy(agent->slots[i].endpoint);
    free(agent->slots);
    rm_engine_destroy(agent->engine);
    json_decref(agent->details);
    rm_names_clear(&agent->direct_works);
    rm_host_destroy(agent->host);
    free(agent);
}
