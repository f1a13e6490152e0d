/* Makes a host's declared topology misleading: shuffled names, a flat tree or wrong sockets. */
#include <string.h>

#include "probes/engine/simulator/simulator_internal.h"

static void swap_bytes(void *one, void *other, size_t size)
{
    for (char *a = one, *b = other; size--; a++, b++) {
        char byte = *a;

        *a = *b;
        *b = byte;
    }
}

/* The PCI addresses are not swapped, so their order does not reveal the true position. */
static void swap_slots(struct rm_slot *one, struct rm_slot *other)
{
    swap_bytes(one, other, sizeof(*one));
    swap_bytes(&one->pci, &other->pci, sizeof(one->pci));
}

static void swap_gpus(struct rm_host *host, size_t one, size_t other)
{
    struct rm_gpu *gpus = host->gpus;

    swap_slots(&gpus[one].slot, &gpus[other].slot);
    swap_bytes(gpus[one].nvlinks, gpus[other].nvlinks, sizeof(gpus->nvlinks));
    swap_bytes(gpus[one].stated_paths, gpus[other].stated_paths, sizeof(gpus->stated_paths));
    for (size_t i = 0; i < host->gpu_count; i++) {
        swap_bytes(&gpus[i].nvlinks[one], &gpus[i].nvlinks[other], 1);
        swap_bytes(&gpus[i].stated_paths[one], &gpus[i].stated_paths[other], 1);
    }
    for (size_t i = 0; i < host->nic_count; i++)
        swap_bytes(&host->nics[i].stated_paths[one], &host->nics[i].stated_paths[other], 1);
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

        swap_slots(&nic->slot, &other->slot);
        swap_bytes(&nic->dma, &other->dma, sizeof(nic->dma));
        swap_bytes(nic->stated_paths, other->stated_paths, sizeof(nic->stated_paths));
    }
    for (size_t i = 1; i < host->gpu_count; i++)
        swap_gpus(host, i, rm_random_below(random, i + 1));
}

void rm_sim_flatten(struct rm_host *host)
{
    for (size_t i = 0; i < host->gpu_count; i++) {
        host->gpus[i].slot.numa = host->gpus[i].slot.bridge = -1;
        memset(host->gpus[i].stated_paths, 0, sizeof(host->gpus[i].stated_paths));
    }
    for (size_t i = 0; i < host->nic_count; i++) {
        host->nics[i].slot.numa = host->nics[i].slot.bridge = -1;
        host->nics[i].dma.numa = host->nics[i].dma.bridge = -1;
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
    for (size_t i = 0; i < host->nic_count; i++) {
        mirror(&host->nics[i].slot, nodes, count);
        mirror(&host->nics[i].dma, nodes, count);
    }
    for (size_t i = 0; i < host->bridge_count; i++)
        mirror(&host->bridges[i].slot, nodes, count);
    return count > 1;
}
