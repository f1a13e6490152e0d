/* Runs this host's agent on a thread of its own, so that a stuck driver stalls nothing else. */
#pragma once

#include "campaign/control/condition.h"
#include "probes/engine/agent.h"

struct rm_agent_thread;

/* Rings `condition` when it has an answer. NULL on failure. */
struct rm_agent_thread *rm_agent_thread_start(const struct rm_engine_options *options,
                                              struct rm_condition *condition, struct rm_error *err);

/* Both need the bell's lock. Requests and answers are JSON text, which its receiver frees. */
void rm_agent_thread_ask(struct rm_agent_thread *agent_thread, char *request);
char *rm_agent_thread_answer(struct rm_agent_thread *agent_thread); /* NULL if there is none yet */

/*
 * Closes the agent. Accepts NULL. False if its thread is stuck: the bell and the options must
 * then stay as they are until the process ends.
 */
bool rm_agent_thread_stop(struct rm_agent_thread *agent_thread);
