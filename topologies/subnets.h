/* InfiniBand ports that are on another fabric than the rails, such as one for storage. */
#pragma once

#include "topologies/host.h"

/* Judges among the ports that still have a rail's role. In doubt, a port stays a rail. */
bool rm_is_on_second_fabric(const struct rm_host *host, size_t nic);
