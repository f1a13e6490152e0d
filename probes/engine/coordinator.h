/* The real testbed: the coordinator's side, which drives each host's station through a courier. */
#pragma once

#include "probes/engine/testbed.h"
#include "probes/engine/transport.h"

/*
 * Asks every host to describe itself; one that does not answer is marked silent. The courier is
 * borrowed, and outlives the testbed. NULL on failure. Destroy it through its table, which asks
 * nothing of the hosts: each closes its own QPs in rm_station_destroy.
 */
struct rm_testbed *rm_remote_testbed_create(struct rm_courier *courier, struct rm_error *err);
