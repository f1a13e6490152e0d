/* The real testbed: the coordinator's side, which drives each host's agent through a transport. */
#pragma once

#include "probes/engine/testbed.h"
#include "probes/engine/transport.h"

/*
 * Asks every host to describe itself; one that does not answer is marked silent. The transport is
 * borrowed, and outlives the testbed. NULL on failure. Destroy it through its table, which asks
 * nothing of the hosts: each closes its own QPs in rm_agent_destroy.
 */
struct rm_testbed *rm_coordinator_create(struct rm_transport *transport, struct rm_error *err);
