/* Which CPUs the agent's threads run on. */
#pragma once

#include "topologies/host.h"

/* Binds the calling thread to `cpus`, or to its whole cpuset for NULL. */
bool rm_thread_bind(hwloc_const_bitmap_t cpus);

/* The CPUs of a NUMA node that this process may use; NULL for -1 or a node with none. Borrowed. */
hwloc_const_bitmap_t rm_cores_of_node(const struct rm_host *host, int numa);

/* The number of cores on a NUMA node, or on the whole host for -1. */
int rm_cores_count(const struct rm_host *host, int numa);

/*
 * Returns the CPUs of the node's least used core, and increments that core's entry in `uses`. NULL
 * if the node has no core. Borrowed.
 */
hwloc_const_bitmap_t rm_cores_take(const struct rm_host *host, int numa, int *uses);
