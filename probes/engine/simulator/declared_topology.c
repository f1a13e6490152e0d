/* Ways in which a topology can mislead: by its names, by saying nothing, and by being wrong. */
#include <string.h>

#include "probes/engine/simulator/simulator_internal.h"

static void exchange(void *one, void *other, size_t size)
{
    for (char *a = one, *b = other; size--; a++, b++) {
        char byte = *a;

        *a = *b;
        *b = byte;
    }
}

/* The addresses stay, so that their order gives nothing away. */
static void exchange_seats(struct rm_slot *one, struct rm_slot *other)
{
    exchange(one, other, sizeof(*one));
    exchange(&one->pci, &other->pci, sizeof(one->pci));
}

static void exchange_gpus(struct rm_host *host, size_t one, size_t other)
{
    struct rm_gpu *gpus = host->gpus;

    exchange_seats(&gpus[one].slot, &gpus[other].slot);
    exchange(gpus[one].nvlinks, gpus[other].nvlinks, sizeof(gpus->nvlinks));
    exchange(gpus[one].stated_paths, gpus[other].stated_paths, sizeof(gpus->stated_paths));
    for (size_t i = 0; i < host->gpu_count; i++) {
        exchange(&gpus[i].nvlinks[one], &gpus[i].nvlinks[other], 1);
        exchange(&gpus[i].stated_paths[one], &gpus[i].stated_paths[other], 1);
    }
    for (size_t i = 0; i < host->nic_count; i++)
        exchange(&host->nics[i].stated_paths[one], &host->nics[i].stated_paths[other], 1);
}

void rm_sim_shuffle_devices(struct rm_host *host, struct rm_random *random)
{
    struct rm_nic *rails[RM_MAX_NICS];
    size_t count = 0;

    for (size_t i = 0; i < host->nic_count; i++) {
        if (host->nics[i].role != RM_ROLE_FABRIC)
            continue;
        rails[count++] = &host->nics[i];

        struct rm_nic *nic = &host->nics[i], *other = rails[rm_random_below(random, count)];

        exchange_seats(&nic->slot, &other->slot);
        exchange(nic->stated_paths, other->stated_paths, sizeof(nic->stated_paths));
    }
    for (size_t i = 1; i < host->gpu_count; i++)
        exchange_gpus(host, i, rm_random_below(random, i + 1));
}

void rm_sim_flatten(struct rm_host *host)
{
    for (size_t i = 0; i < host->gpu_count; i++) {
        host->gpus[i].slot.numa = host->gpus[i].slot.bridge = -1;
        memset(host->gpus[i].stated_paths, 0, sizeof(host->gpus[i].stated_paths));
    }
    for (size_t i = 0; i < host->nic_count; i++) {
        host->nics[i].slot.numa = host->nics[i].slot.bridge = -1;
        memset(host->nics[i].stated_paths, 0, sizeof(host->nics[i].stated_paths));
    }
    host->bridge_count = 0;
    host->machine = host->overlay = NULL;
    host->paths_hidden = true;
}

static void mirror(struct rm_slot *slot, const int *nodes, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (slot->numa == nodes[i]) {
            slot->numa = nodes[count - 1 - i];
            return;
        }
    }
}

bool rm_sim_swap_sockets(struct rm_host *host)
{
    int nodes[RM_MAX_NUMA_NODES];
    size_t count = 0;

    for (size_t i = 0; i < host->numa_count; i++)
        if (!hwloc_bitmap_iszero(host->numas[i].cpus))
            nodes[count++] = host->numas[i].id;
    for (size_t i = 0; i < host->gpu_count; i++)
        mirror(&host->gpus[i].slot, nodes, count);
    for (size_t i = 0; i < host->nic_count; i++)
        mirror(&host->nics[i].slot, nodes, count);
    for (size_t i = 0; i < host->bridge_count; i++)
        mirror(&host->bridges[i].slot, nodes, count);
    return count > 1;
}
