/* Which CPUs the agent's threads run on. */
#pragma once

#include "topologies/host.h"

/* Confines the calling thread to `cpus`, or with NULL frees it within its cpuset. */
bool rm_thread_bind(hwloc_const_bitmap_t cpus);

/* The CPUs of a NUMA node that this process may use; NULL for -1 or a node with none. Borrowed. */
hwloc_const_bitmap_t rm_cores_of_node(const struct rm_host *host, int numa);

/* The whole cores of that node, or of the host for -1. */
int rm_cores_count(const struct rm_host *host, int numa);

/*
 * The CPUs of the node's least used core; `uses` has a count for each of the host's cores, and that
 * core's rises. NULL if the node has none. Borrowed.
 */
hwloc_const_bitmap_t rm_cores_take(const struct rm_host *host, int numa, int *uses);
