#include "topologies/pci_tree.h"

#include "base/text.h"
#include "topologies/builder.h"

/* Searches from the newest bridge, because devices under one bridge are listed together. */
static int find_bridge(const struct rm_host *host, const char *pci, int parent)
{
    for (int i = (int)host->bridge_count - 1; i > parent; i--)
        if (host->bridges[i].slot.bridge == parent && rm_text_equal(host->bridges[i].slot.pci, pci))
            return i;
    return -1;
}

bool rm_host_attach(struct rm_host *host, const struct rm_pci_chain *chain, struct rm_slot *slot)
{
    int parent = -1;

    for (size_t link = 0; link < chain->count; link++) {
        if (link > 0 && (chain->count - link) % 2)
            continue;

        int found = find_bridge(host, chain->links[link].pci, parent);

        if (found < 0) {
            struct rm_bridge *bridge = rm_host_add_bridge(host, NULL, link > 0);

            if (!bridge)
                return false;
            bridge->slot = chain->links[link];
            bridge->slot.bridge = parent;
            bridge->slot.numa = slot->numa;
            found = (int)host->bridge_count - 1;
        }
        parent = found;
    }
    slot->bridge = parent;
    return true;
}

void rm_host_default_numa(struct rm_host *host)
{
    int only = -1;

    for (size_t i = 0; i < host->numa_count; i++) {
        if (hwloc_bitmap_iszero(host->numas[i].cpus))
            continue;
        if (only >= 0)
            return;
        only = host->numas[i].id;
    }
    for (size_t i = 0; i < host->bridge_count; i++)
        if (host->bridges[i].slot.numa < 0)
            host->bridges[i].slot.numa = only;
    for (size_t i = 0; i < host->gpu_count; i++)
        if (host->gpus[i].slot.numa < 0)
            host->gpus[i].slot.numa = only;
    for (size_t i = 0; i < host->nic_count; i++) {
        if (host->nics[i].slot.numa < 0)
            host->nics[i].slot.numa = only;
        if (host->nics[i].dma.numa < 0)
            host->nics[i].dma.numa = only;
    }
}
