/* The testbed for real hosts. The coordinator drives each host's agent through a transport. */
#pragma once

#include "probes/engine/testbed.h"
#include "probes/engine/transport.h"

/*
 * Asks every host to describe itself; one that does not answer is marked silent. The transport is
 * borrowed, and outlives the testbed. NULL on failure. Its `destroy` operation sends no request:
 * each host closes its own QPs in rm_agent_destroy.
 */
struct rm_testbed *rm_coordinator_create(struct rm_transport *transport, struct rm_error *err);
