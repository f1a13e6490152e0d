/* Distinguishes a host's rails from its front-end and storage NICs. */
#pragma once

#include "topologies/host.h"

/* Sets each NIC's role and the reason for it. */
void rm_host_assign_roles(struct rm_host *host);
