/* Tries direct posting on QPs of its own, before a flow relies on it. */
#include <string.h>

#include "base/alloc.h"
#include "probes/engine/agent/agent_internal.h"

/* Enough to go several times round every send queue and the CQ. */
enum { QPS = 3, BURST = 2, WINDOW = 6, ROUNDS = 9 };

/* A short read is the one that a NIC might return inside its completion. */
static const struct {
    enum rm_op op;
    int64_t size_bytes;
} loads[] = { { RM_OP_WRITE, 200 }, { RM_OP_WRITE, 8 }, { RM_OP_READ, 8 } };

static bool run_round(const struct rm_agent *agent, struct rm_endpoint *endpoint,
                      const struct rm_end_request *request, struct rm_task *task)
{
    const struct rm_memory_location anywhere = { RM_MEMORY_HOST, .numa = -1 };
    hwloc_const_bitmap_t any_core = NULL;
    json_t *info = rm_endpoint_prepare(endpoint, request, &anywhere, NULL, task);
    bool ok = info && rm_endpoint_connect(endpoint, info, task) &&
              rm_endpoint_run(endpoint, info, &any_core, 0, task) &&
              (agent->options.no_verify || rm_endpoint_verify(endpoint, &task->failure));

    json_decref(info);
    return ok;
}

static bool run_test(const struct rm_agent *agent, const struct rm_end_request *like,
                     struct rm_task *task)
{
    struct rm_end_request request = { .own_peer = true,
                                      .posts = true,
                                      .peer_posts = true,
                                      .poster = RM_POSTER_DIRECT,
                                      .qps = QPS,
                                      .open_qps = QPS,
                                      .burst = BURST,
                                      .window = WINDOW,
                                      .service_level = like->service_level };
    struct rm_deadlines deadlines = *task->deadlines;

    /* The test must fit into the prepare step, which may last only one stall timeout. */
    deadlines.stall_s /= 4;

    struct rm_task test = rm_task_begin(&deadlines);
    struct rm_endpoint *endpoint = rm_endpoint_create(agent->engine, &agent->host->nics[like->nic],
                                                      &request, 1, &test.failure);
    bool ok = endpoint;

    for (size_t round = 0; ok && round < ROUNDS; round++) {
        request.op = loads[round % RM_COUNT(loads)].op;
        request.size_bytes = loads[round % RM_COUNT(loads)].size_bytes;
        request.seed = (int64_t)round;
        ok = run_round(agent, endpoint, &request, &test);
        request.connected_qps = QPS;
    }
    rm_endpoint_destroy(endpoint);

    /* The remedy, after the first sentence, is dropped: verbs has yet to try this path. */
    const char *cause = test.failure.err.text, *remedy = strstr(cause, ". ");

    return ok || rm_flow_fail(&task->failure, UNAVAILABLE, "in its self-test, %.*s",
                              (int)(remedy ? (size_t)(remedy - cause) : strlen(cause)), cause);
}

bool rm_agent_test_direct(struct rm_agent *agent, const struct rm_end_request *like,
                          struct rm_task *task)
{
    const char *device = agent->host->nics[like->nic].name;

    pthread_mutex_lock(&agent->self_test_lock);

    bool ok = rm_names_find(&agent->direct_works, device) >= 0 || run_test(agent, like, task);

    if (ok)
        rm_names_add(&agent->direct_works, device);
    pthread_mutex_unlock(&agent->self_test_lock);
    return ok;
}
