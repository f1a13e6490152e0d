/* Which port of one host is which of another: the one rule for pairing, comparing and binding. */
#pragma once

#include "topologies/host.h"

/* The port of `other` that matches this one, or -1. A rail's match need not be a rail. */
int rm_host_matching_nic(const struct rm_host *host, size_t nic, const struct rm_host *other);

/*
 * A copy of `host` whose ports have the names of their matches, or NULL if they have those already.
 * A port with no match keeps its name, followed by its address if another has taken it. The caller
 * destroys the copy.
 */
struct rm_host *rm_host_named_like(const struct rm_host *host, const struct rm_host *other);

size_t rm_host_rail_count(const struct rm_host *host);

/* Whether it seems to: its rails and its GPUs cannot be shared out evenly, as with 7 and 8. */
bool rm_host_lacks_a_rail(const struct rm_host *host);
