/*
 * On a GB300 tray a ConnectX-8 is attached to the CPU by a link that is slower than its port, and
 * reaches its GPU through a separate DMA function on the GPU's switch. The order of their addresses
 * does not say which card a function belongs to, so these are tried in turn:
 *
 * 1. libmlx5, which needs a recent library and kernel, and a device that opens. It is not loaded on
 *    a host with no DMA function.
 * 2. The VPD of the card and of the function, which needs root.
 * 3. A guess that leaves the function unidentified: any ConnectX-8 or -9, whatever its state and
 *    rate, that shares no switch with a GPU and has an unclaimed function on its NUMA node, or is
 *    on a GB300 tray that lacks one. Its paths are then those of the card itself.
 */
#include <limits.h>
#include <math.h>
#include <string.h>

#include "base/alloc.h"
#include "base/text.h"
#include "topologies/live/discovery.h"
#include "topologies/live/verbs.h"

static void assign(struct rm_host *host, const struct rm_nic *port, const char *function)
{
    for (struct rm_nic *nic = host->nics; nic < host->nics + host->nic_count; nic++) {
        if (!nic->data_direct && rm_nic_same_card(nic, port)) {
            nic->data_direct = true;
            rm_discover_slot(host, rm_sysfs_resolve(function, "").text, false, &nic->dma);
        }
    }
}

static void ask_libmlx5(struct rm_host *host, const char *root)
{
    struct rm_verbs calls;
    void **devices = NULL;

    if (rm_verbs_load(&calls) && rm_verbs_load_data_direct(&calls))
        devices = calls.list(NULL);
    for (void **device = devices; device && *device; device++) {
        int nic = rm_host_find_nic(host, calls.name(*device));
        void *context = nic < 0 || host->nics[nic].data_direct ? NULL : calls.open(*device);
        char path[PATH_MAX] = "";

        if (!context)
            continue;
        if (calls.direct_path(context, path, sizeof(path) - 1) == 0)
            assign(host, &host->nics[nic], rm_sysfs_path("%s/sys/%s", root, path).text);
        calls.close(context);
    }
    if (devices)
        calls.free_list(devices);
}

/* A ConnectX-8 or -9. Recent virtual functions share a PCI ID, but the -8 has firmware 40.x. */
static bool may_have_a_function(const struct rm_nic *nic)
{
    if (rm_text_equal(nic->slot.pci_id, "15b3:101e"))
        return nic->gbps > 400 || rm_text_starts(rm_or_empty(nic->firmware), "40.");
    return rm_text_equal(nic->slot.pci_id, "15b3:1023") ||
           rm_text_equal(nic->slot.pci_id, "15b3:1025");
}

/* A card and its DMA function have one UUID in the field V3, as rdma-core's rdma_topo expects. */
static void pair_by_vpd(struct rm_host *host, const char *root, const char *function)
{
    struct rm_sysfs_text uuid = rm_sysfs_vpd(function, "V3");

    for (size_t i = 0; *uuid.text && i < host->nic_count; i++) {
        const struct rm_nic *nic = &host->nics[i];
        struct rm_sysfs_text card =
            rm_sysfs_path("%s/sys/class/infiniband/%s/device", root, nic->name);

        if (!nic->data_direct && may_have_a_function(nic) &&
            strcmp(rm_sysfs_vpd(card.text, "V3").text, uuid.text) == 0) {
            assign(host, nic, function);
            return;
        }
    }
}

static bool is_assigned(const struct rm_host *host, const char *function)
{
    for (size_t i = 0; i < host->nic_count; i++)
        if (host->nics[i].dma.pci && rm_text_ends(function, host->nics[i].dma.pci))
            return true;
    return false;
}

static bool is_on_a_gpu_switch(const struct rm_host *host, size_t nic)
{
    for (size_t gpu = 0; gpu < host->gpu_count; gpu++)
        if (rm_host_path(host, gpu, nic) == RM_PATH_PIX ||
            rm_host_path(host, gpu, nic) == RM_PATH_PXB)
            return true;
    return false;
}

static void mark_possible_owners(struct rm_host *host, int numa)
{
    for (size_t i = 0; i < host->nic_count; i++) {
        struct rm_nic *nic = &host->nics[i];

        if (may_have_a_function(nic) &&
            (numa < 0 || nic->slot.numa < 0 || numa == nic->slot.numa) &&
            !is_on_a_gpu_switch(host, i))
            nic->data_direct = true;
    }
}

/* A function's link is inside the NIC, so it is held to the others', and not to its maximum. */
static void check_widths(struct rm_host *host, const struct rm_names *functions)
{
    int widest = 0;

    for (size_t i = 0; i < functions->count; i++)
        widest = RM_MAX(widest, rm_sysfs_lanes(functions->items[i], "current_link_width"));
    for (size_t i = 0; i < functions->count; i++) {
        int lanes = rm_sysfs_lanes(functions->items[i], "current_link_width");

        if (lanes > 0 && lanes < widest)
            rm_warn_with(&host->warnings, RM_ID_PCIE_WIDTH,
                         "Power-cycle the host; if the link stays narrow, have its NIC checked.",
                         "The data-direct function %s is at x%d, but another is at x%d.",
                         basename(functions->items[i]), lanes, widest);
    }
}

/* Each GB300 GPU has a function on its switch. */
static bool lacks_functions(const struct rm_host *host, size_t functions)
{
    return functions < host->gpu_count && strstr(rm_or_empty(host->gpus[0].model), "GB300");
}

void rm_discover_data_direct(struct rm_host *host, const char *root,
                             const struct rm_names *functions)
{
    if (functions->count)
        ask_libmlx5(host, root);
    for (size_t i = 0; i < functions->count; i++)
        if (!is_assigned(host, functions->items[i]))
            pair_by_vpd(host, root, functions->items[i]);
    for (size_t i = 0; i < functions->count; i++)
        if (!is_assigned(host, functions->items[i]))
            mark_possible_owners(host, rm_sysfs_int(functions->items[i], "numa_node"));
    if (lacks_functions(host, functions->count))
        mark_possible_owners(host, -1);
    check_widths(host, functions);
}

/* Whether the card's own link carries its ports that are up. One that a VM hides is PCIe 5 x16. */
static bool link_suffices(const struct rm_host *host, const struct rm_nic *port)
{
    double link = rm_slot_bytes_per_s(&port->slot), gbps = 0;

    for (const struct rm_nic *other = host->nics; other < host->nics + host->nic_count; other++)
        if (rm_nic_same_card(port, other) && (other == port || !other->virtual_function))
            gbps += fmax(other->gbps, 0);
    return isnan(link) ? gbps <= 400 : link >= gbps * 1e9 / 8;
}

void rm_settle_data_direct(struct rm_host *host, size_t functions)
{
    bool needed = false;

    for (size_t i = 0; i < host->nic_count; i++)
        needed |= host->nics[i].data_direct && !link_suffices(host, &host->nics[i]);
    for (size_t i = 0; i < host->nic_count && !needed; i++)
        host->nics[i].data_direct = host->nics[i].dma.pci != NULL;
    if (needed && lacks_functions(host, functions))
        rm_warn_with(&host->warnings, RM_ID_DATA_DIRECT,
                     "Enable data-direct in the NICs' firmware; give a VM the functions too.",
                     "The PCI bus has %zu of this tray's %zu data-direct functions (15b3:2100), "
                     "and a port without one cannot carry GPU traffic at full rate.",
                     functions, host->gpu_count);
}
