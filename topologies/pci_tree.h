/* Turns the chains of PCI bridges that the kernel and hwloc list into host bridges and switches. */
#pragma once

#include "topologies/host.h"
#include "topologies/readers/readers.h"

/* The bridges above a device, from the top. The first is its host bridge. */
struct rm_pci_chain {
    struct rm_slot links[RM_MAX_NESTING];
    size_t count;
};

/*
 * Sets `slot->bridge`, and adds the bridges that the host lacks. False past RM_MAX_BRIDGES. A
 * switch is two links, its upstream port and a downstream one, counted in pairs from the device
 * upwards.
 */
bool rm_host_attach(struct rm_host *host, const struct rm_pci_chain *chain, struct rm_slot *slot);

/* Puts devices whose NUMA node is unknown on the host's only node with CPUs, if it has just one. */
void rm_host_default_numa(struct rm_host *host);
