#include "probes/engine/agent.h"

#include <stdlib.h>
#include <sys/resource.h>

#include "base/alloc.h"
#include "base/json.h"
#include "base/text.h"
#include "base/units.h"
#include "probes/engine/agent/agent_internal.h"
#include "probes/engine/cores.h"
#include "topologies/facts.h"
#include "topologies/source.h"

#define OPTION(name, kind, member) RM_OPTION(name, kind, struct rm_engine_options, member)

enum { MOST_SERVICE_LEVEL = 15, MOST_TRAFFIC_CLASS = 255 };

static const char *const connect_names[] = { "mpi", "rdmacm", NULL };
static const char *const mtu_names[] = { "auto", "256", "512", "1024", "2048", "4096", NULL };
static const char *const access_names[] = { "auto", "dmabuf", "peermem", "staged", NULL };
static const char *const post_names[] = { "calls", "list", NULL };

const struct rm_option rm_engine_option_table[] = {
    { OPTION("connect", CHOICE, connect), .value = "WAY", .choices = connect_names, .preset = "mpi",
      .help = "Exchange addresses over MPI, or connect through librdmacm." },
    { OPTION("port", INT, port), .value = "N", .min = 1, .max = 255,
      .help = "Use only this port of each device." },
    { OPTION("gid-index", INT, gid_index), .value = "N", .preset = "-1", .min = -1, .max = 255,
      .help = "Use this GID. -1 prefers RoCE v2, then a routable address, then IPv4." },
    { OPTION("pkey", TEXT, pkey), .value = "KEY",
      .help = "Use this InfiniBand partition, such as 0x8001, and not the first full member." },
    { OPTION("mtu", CHOICE, mtu), .value = "BYTES", .choices = mtu_names, .preset = "auto",
      .help = "The path MTU; auto is the smaller of the two ports'." },
    { OPTION("sl", INT, service_level), .value = "N", .preset = "-1", .min = -1,
      .max = MOST_SERVICE_LEVEL,
      .help = "The service level, which may select adaptive routing. -1 takes NCCL_IB_SL, or 0." },
    { OPTION("traffic-class", INT, traffic_class), .value = "N", .preset = "-1", .min = -1,
      .max = MOST_TRAFFIC_CLASS, .help = "The traffic class on RoCE. -1 takes NCCL_IB_TC, or 0." },
    { OPTION("gpu-access", CHOICE, gpu_access), .value = "WAY", .choices = access_names,
      .preset = "auto", .help = "How the NIC reaches GPU memory; auto tries each in this order." },
    { OPTION("post", CHOICE, post), .value = "API", .choices = post_names, .preset = "calls",
      .help = "Post with ibv_wr_* calls where the device has them, or with ibv_post_send lists." },
    { OPTION("stall-timeout", TIME, stall_timeout_s), .value = "TIME", .preset = "6s", .min = 0.01,
      .max = 3600, .help = "Call a path dead when nothing completes for this long." },
    { OPTION("no-verify", FLAG, no_verify), .help = "Do not compare the delivered bytes." },
    { NULL },
};

bool rm_bounds_allow(const struct rm_bounds *bounds, double now_s, struct rm_trouble *trouble)
{
    if (atomic_load_explicit(bounds->cancelled, memory_order_relaxed))
        return rm_trouble(trouble, UNAVAILABLE, "the measurement was interrupted.");
    return now_s < bounds->deadline_s ||
           rm_trouble(trouble, BROKEN,
                      "it is too slow to finish in the time allowed. Check the port's rate and "
                      "error counters, and the load on the host.");
}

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

/* Jobs use the class that the site gave NCCL, and class 0 is often a lossy or a throttled queue. */
static void follow_nccl(int *option, const struct rm_facts *facts, const char *variable, long most)
{
    const char *text = rm_variables_get(&facts->settings, variable);
    long value = text ? strtol(text, NULL, 0) : 0;

    if (*option < 0)
        *option = value >= 0 && value <= most ? (int)value : 0;
}

static json_t *gather_details(struct rm_agent *agent, rm_agent_doctor *doctor)
{
    struct rm_facts *facts = rm_facts_gather(agent->host);
    json_t *details = rm_facts_to_json(facts), *checks = doctor ? doctor(agent->host) : NULL;

    follow_nccl(&agent->options.service_level, facts, "NCCL_IB_SL", MOST_SERVICE_LEVEL);
    follow_nccl(&agent->options.traffic_class, facts, "NCCL_IB_TC", MOST_TRAFFIC_CLASS);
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
    agent->pkey = pkey;
    agent->host = rm_host_live(&(struct rm_live_options){ .all_gpus = true }, &agent->host_error);
    if (agent->host)
        agent->details = gather_details(agent, doctor);
    return agent;
}

/* Its round trip bounds how far apart the hosts receive a request. */
static json_t *answer_at_once(struct rm_agent *agent, const json_t *request,
                              const struct rm_bounds *bounds)
{
    (void)agent, (void)request, (void)bounds;
    return json_array();
}

json_t *rm_agent_handle(struct rm_agent *agent, const json_t *request)
{
    static const struct {
        const char *name;
        rm_agent_step *serve;
    } steps[] = {
        { "describe", rm_agent_describe }, { "prepare", rm_agent_prepare },
        { "connect", rm_agent_connect },   { "ready", answer_at_once },
        { "run", rm_agent_run },           { "finish", rm_agent_finish },
        { "copy", rm_agent_copy },         { "count", rm_agent_count },
    };
    const char *name = rm_json_get_string(request, "do");
    struct rm_bounds bounds = { .deadline_s = rm_now_s() + rm_json_get_real(request, "budget_s"),
                                .stall_s = agent->options.stall_timeout_s,
                                .cancelled = &agent->cancelled };

    if (!agent->host)
        return json_pack("{s:o}", "error", rm_json_string(agent->host_error.text));

    /* Here and not in rm_agent_create, so that a driver that hangs only silences this host. */
    if (!agent->engine)
        agent->engine = rm_engine_create(&agent->options, agent->pkey);
    for (size_t i = 0; i < RM_COUNT(steps); i++) {
        if (rm_text_equal(name, steps[i].name))
            return json_pack("{s:o}", "items", steps[i].serve(agent, request, &bounds));
    }
    return json_pack("{s:s}", "error", "it does not know the request; run one railmap build");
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
    rm_host_destroy(agent->host);
    free(agent);
}
