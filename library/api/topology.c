#include <stdlib.h>

#include "base/alloc.h"
#include "library/api/api_internal.h"
#include "topologies/source.h"

static const enum railmap_path public_paths[RM_PATH_COUNT] = {
    [RM_PATH_PIX] = RAILMAP_PATH_PIX, [RM_PATH_PXB] = RAILMAP_PATH_PXB,
    [RM_PATH_PHB] = RAILMAP_PATH_PHB, [RM_PATH_NODE] = RAILMAP_PATH_NODE,
    [RM_PATH_SYS] = RAILMAP_PATH_SYS,
};

/* Makes a handle that owns `host`. Returns NULL if `host` is NULL. */
static struct railmap_topology *wrap(struct rm_host *host)
{
    if (!host)
        return NULL;

    struct railmap_topology *topology = rm_alloc(1, sizeof(*topology));

    /* rm_host_nic_label caches on first use, so fill the cache before threads share the host. */
    for (size_t i = 0; i < host->nic_count; i++)
        rm_host_nic_label(host, i);
    topology->host = host;
    return topology;
}

struct railmap_topology *railmap_topology_load(const char *source, struct railmap_error *err)
{
    RM_CALL(call, err);

    return rm_call_check_path(&call, source) ? wrap(rm_host_load(source, &call.err)) : NULL;
}

struct railmap_topology *railmap_topology_discover(unsigned flags, struct railmap_error *err)
{
    RM_CALL(call, err);
    const struct rm_variables none = { 0 };
    struct rm_live_options options = { .keep_environment = true,
                                       .settings = flags & RAILMAP_USE_ENVIRONMENT ? NULL : &none };

    return rm_call_check_flags(&call, flags) ? wrap(rm_host_live(&options, &call.err)) : NULL;
}

void railmap_topology_destroy(struct railmap_topology *topology)
{
    if (topology)
        rm_host_destroy(topology->host);
    free(topology);
}

static bool has_gpu(const struct railmap_topology *topology, int gpu)
{
    return topology && rm_is_index(gpu, topology->host->gpu_count);
}

static bool has_nic(const struct railmap_topology *topology, int nic)
{
    return topology && rm_is_index(nic, topology->host->nic_count);
}

int railmap_topology_gpu_count(const struct railmap_topology *topology)
{
    return topology ? (int)topology->host->gpu_count : -1;
}

const char *railmap_topology_gpu_pci(const struct railmap_topology *topology, int gpu)
{
    return has_gpu(topology, gpu) ? topology->host->gpus[gpu].slot.pci : NULL;
}

int railmap_topology_gpu_numa(const struct railmap_topology *topology, int gpu)
{
    return has_gpu(topology, gpu) ? topology->host->gpus[gpu].slot.numa : -1;
}

int railmap_topology_nic_count(const struct railmap_topology *topology)
{
    return topology ? (int)topology->host->nic_count : -1;
}

const char *railmap_topology_nic_name(const struct railmap_topology *topology, int nic)
{
    return has_nic(topology, nic) ? rm_host_nic_label(topology->host, (size_t)nic) : NULL;
}

const char *railmap_topology_nic_pci(const struct railmap_topology *topology, int nic)
{
    return has_nic(topology, nic) ? topology->host->nics[nic].slot.pci : NULL;
}

int railmap_topology_nic_numa(const struct railmap_topology *topology, int nic)
{
    return has_nic(topology, nic) ? topology->host->nics[nic].slot.numa : -1;
}

int railmap_topology_nic_usable(const struct railmap_topology *topology, int nic)
{
    return has_nic(topology, nic) ? rm_nic_is_usable(&topology->host->nics[nic]) : -1;
}

enum railmap_path railmap_topology_path(const struct railmap_topology *topology, int gpu, int nic)
{
    if (!has_gpu(topology, gpu) || !has_nic(topology, nic))
        return RAILMAP_PATH_UNKNOWN;
    return public_paths[rm_host_path(topology->host, (size_t)gpu, (size_t)nic)];
}

const char *railmap_path_name(enum railmap_path path)
{
    for (enum rm_path own = 0; own < RM_PATH_COUNT; own++)
        if (public_paths[own] == path)
            return rm_path_name(own);
    return rm_path_name(RM_PATH_UNKNOWN);
}
