/* What the agent's files share. */
#pragma once

#include <pthread.h>

#include "probes/engine/verbs/engine.h"

/* One end of a flow on this host. */
struct rm_end_slot {
    struct rm_end_request request;
    struct rm_endpoint *endpoint; /* NULL once it has failed */
    int threads;
};

struct rm_agent {
    struct rm_engine_options options;
    int pkey;
    struct rm_host *host; /* NULL if it could not be read, because of `host_error` */
    struct rm_error host_error;
    json_t *details;
    struct rm_engine *engine;
    struct rm_end_slot *slots;
    size_t slot_count;
    atomic_bool cancelled;
    pthread_mutex_t self_test_lock;
    struct rm_names direct_works; /* the devices that have passed the self-test */
};

/* Each serves one kind of request, and returns a new array or object. */
typedef json_t *rm_agent_step(struct rm_agent *agent, const json_t *request,
                              const struct rm_deadlines *deadlines);

rm_agent_step rm_agent_describe, rm_agent_count, rm_agent_copy;
rm_agent_step rm_agent_prepare, rm_agent_connect, rm_agent_run, rm_agent_finish;

/* Posts a few verified messages directly, from the request's NIC to itself, unless it has passed.
 */
bool rm_agent_test_direct(struct rm_agent *agent, const struct rm_end_request *like,
                          struct rm_task *task);
