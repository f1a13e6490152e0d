/* InfiniBand ports that are on another fabric than the rails, such as one for storage. */
#pragma once

#include "topologies/host.h"

/* Judges among the ports that still have a rail's role. In doubt, a port stays a rail. */
bool rm_is_on_second_fabric(const struct rm_host *host, size_t nic);

/* The `role_reason` of such a port. */
extern const char rm_second_fabric_reason[];

/* Adds a warning to the host if the rails' subnets leave it in doubt which ports are rails. */
void rm_warn_of_subnets(struct rm_host *host);
