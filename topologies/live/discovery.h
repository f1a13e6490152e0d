/* The steps of rm_host_live and rm_facts_gather. `root` is the folder that is read as /. */
#pragma once

#include "base/variables.h"
#include "topologies/host.h"
#include "topologies/live/sysfs.h"

struct rm_facts;

/* Adds every NUMA node and core, and sets `allowed` to the CPUs of the cpuset. */
bool rm_discover_cpus(struct rm_host *host, const char *root, bool keep_environment,
                      hwloc_bitmap_t allowed, struct rm_error *err);

/* Fills a slot from the last PCI device on a resolved sysfs path, and adds the bridges above it. */
void rm_discover_slot(struct rm_host *host, const char *path, bool is_gpu, struct rm_slot *slot);

/* Adds the GPUs, and the RDMA adapters that never have a verbs device. Lists the folders of
 * data-direct DMA functions. */
void rm_discover_pci_devices(struct rm_host *host, const char *root,
                             struct rm_names *dma_functions);

/* Adds each port of each verbs device, and names the front-end interface. */
void rm_discover_nics(struct rm_host *host, const char *root);

/* Marks the ports that use one of the DMA functions, and identifies it where it can. */
void rm_discover_data_direct(struct rm_host *host, const char *root,
                             const struct rm_names *functions);

/*
 * Unmarks the ports of unidentified functions if every card's own link carries its ports, so that
 * rates measured without data-direct are judged. Roles depend on the marks, so assign those first.
 * Otherwise it warns if the host has too few `functions`.
 */
void rm_settle_data_direct(struct rm_host *host, size_t functions);

/*
 * Adds models, UUIDs, MIG and NVLink where NVML is installed. Returns `visible`, a value of
 * CUDA_VISIBLE_DEVICES or NULL, with each MIG device written after its GPU; the host owns the text.
 */
const char *rm_discover_with_nvml(struct rm_host *host, const char *visible);

/* Recognises the machine, and overlays a description on a VM's flat PCI tree. */
void rm_discover_layout(struct rm_host *host, const char *root, const struct rm_variables *settings,
                        bool quick);

/* Queries libibverbs and the GID tables. Needs `facts->settings` and `facts->ports`. */
void rm_gather_verbs_facts(struct rm_facts *facts, const struct rm_host *host);

bool rm_is_virtual_machine(const char *root);
bool rm_has_peermem(const char *root);
