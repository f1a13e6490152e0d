/* Runs this host's agent on a thread of its own, so that a stuck driver stalls nothing else. */
#pragma once

#include "campaign/control/condition.h"
#include "probes/engine/agent.h"

struct rm_agent_thread;

/* `settings` holds the engine's options. Each answer signals `condition`. NULL on failure. */
struct rm_agent_thread *rm_agent_thread_start(json_t *settings, struct rm_condition *condition,
                                              struct rm_error *err);

/* Both need the condition's mutex. Requests and answers are JSON text, which the receiver frees. */
void rm_agent_thread_ask(struct rm_agent_thread *self, char *request);
char *rm_agent_thread_answer(struct rm_agent_thread *self); /* NULL if there is none yet */

/* Accepts NULL. False if the thread is stuck: the condition must then never be cleared. */
bool rm_agent_thread_stop(struct rm_agent_thread *self);
