/* The main thread of every working process but the coordinator's. */
#pragma once

#include "campaign/control/channel.h"

/* Serves the coordinator until it sends the end message. False if this host's agent is stuck. */
bool rm_worker_serve(struct rm_channel *channel);

/* How often a worker sends a heartbeat. */
double rm_worker_heartbeat_s(const struct rm_channel *channel);

/* How long a main thread sleeps between polls of the channel, after being idle for `idle_s`. */
double rm_worker_sleep_s(double idle_s);
