/* The main thread of every working process but the coordinator's. */
#pragma once

#include "campaign/control/channel.h"

/* Serves the coordinator until that says to end. False if this host's agent is stuck. */
bool rm_worker_serve(struct rm_channel *channel);

/* How often a worker gives a sign of life. */
double rm_worker_beat_s(const struct rm_channel *channel);

/* How long a main thread sleeps between looks at the channel, once it has been idle for so long. */
double rm_worker_nap_s(double idle_s);

/* A main thread that is away for longer was suspended, and cannot blame others for silence. */
#define RM_SUSPENDED_S 5.0
