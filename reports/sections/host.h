/* A host drawn for a terminal. */
#pragma once

#include <stdio.h>

#include "topologies/host.h"

/* A summary, the tree of NUMA nodes, bridges and devices, and the path matrices. */
void rm_host_print(const struct rm_host *host, FILE *stream);
