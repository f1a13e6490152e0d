/* The per-host agent: it owns the NICs, memory and threads, and serves the coordinator. */
#pragma once

#include "probes/engine/options.h"
#include "topologies/facts.h"

/* Returns a new value for the "doctor" key of a host's details, or NULL. */
typedef json_t *rm_agent_doctor(const struct rm_host *host, const struct rm_facts *facts);

struct rm_agent;

/*
 * Undoes the launcher's binding of the calling thread, so threads started later inherit the whole
 * cpuset. It reads the host's topology, and no other thread may read the environment meanwhile.
 * It fails only on a bad option. `doctor` may be NULL.
 */
struct rm_agent *rm_agent_create(const struct rm_engine_options *options, rm_agent_doctor *doctor,
                                 struct rm_error *err);

/*
 * Serves one request, which it borrows, and returns a new answer that is never NULL. It blocks
 * while traffic runs. Any thread may call it, but only one at a time.
 */
json_t *rm_agent_handle(struct rm_agent *agent, const json_t *request);

/*
 * Makes the request in progress, and every later one, end soon without a result. Safe from another
 * thread and from a signal handler.
 */
void rm_agent_cancel(struct rm_agent *agent);

/* Closes every QP. No request may be in progress. Accepts NULL. */
void rm_agent_destroy(struct rm_agent *agent);
