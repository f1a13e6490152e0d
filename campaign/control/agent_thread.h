/* Runs this host's station on a thread of its own, so that a stuck driver stalls nothing else. */
#pragma once

#include "campaign/control/condition.h"
#include "probes/engine/agent.h"

struct rm_clerk;

/* Rings `bell` when it has an answer. NULL on failure. */
struct rm_clerk *rm_clerk_hire(const struct rm_station_options *options, struct rm_bell *bell,
                               struct rm_error *err);

/* Both need the bell's lock. Requests and answers are JSON text, which its receiver frees. */
void rm_clerk_ask(struct rm_clerk *clerk, char *request);
char *rm_clerk_answer(struct rm_clerk *clerk); /* NULL if there is none yet */

/*
 * Closes the station. Accepts NULL. False if its thread is stuck: the bell and the options must
 * then stay as they are until the process ends.
 */
bool rm_clerk_dismiss(struct rm_clerk *clerk);
