#include <math.h>
#include <string.h>
#include <unistd.h>

#include "base/text.h"
#include "topologies/builder.h"
#include "topologies/live/discovery.h"
#include "topologies/pci.h"
#include "topologies/pci_tree.h"

enum { DMA_CLASS = 0x0801, MELLANOX = 0x15b3, DATA_DIRECT_DEVICE = 0x2100 };

/* An idle GPU slows its link, so its speed is taken as the lower of the two ends' maximums. */
static void read_link(const char *folder, bool is_gpu, struct rm_slot *slot)
{
    slot->lanes = rm_sysfs_lanes(folder, "current_link_width");
    slot->max_lanes = rm_sysfs_lanes(folder, "max_link_width");
    slot->max_gt_per_s = rm_sysfs_number(folder, "max_link_speed");
    if (!is_gpu)
        slot->gt_per_s = rm_sysfs_number(folder, "current_link_speed");
    else if (slot->lanes > 0)
        slot->gt_per_s = fmin(slot->max_gt_per_s, rm_sysfs_number(folder, "../max_link_speed"));
}

static void read_identity(struct rm_host *host, const char *folder, struct rm_slot *slot)
{
    int vendor = rm_sysfs_int(folder, "vendor"), device = rm_sysfs_int(folder, "device");

    if (vendor >= 0 && device >= 0)
        slot->pci_id = rm_names_keepf(&host->strings, "%04x:%04x", vendor, device);
}

/* Splits .../pci0000:40/0000:40:00.0/0000:41:00.0; `ends` gets where each link's folder ends. */
static void split_path(struct rm_host *host, const char *path, struct rm_pci_chain *chain,
                       int *ends)
{
    chain->count = 0;
    for (const char *part = path; *part && chain->count < RM_MAX_NESTING; part += *part == '/') {
        int length = (int)strcspn(part, "/"), skip = rm_text_starts(part, "pci") ? 3 : 0;
        struct rm_pci_address address;

        if (rm_pci_parse(
                rm_sysfs_path("%.*s%s", length - skip, part + skip, skip ? ":00.0" : "").text,
                &address) &&
            (skip || chain->count)) {
            chain->count = skip ? 0 : chain->count;
            chain->links[chain->count] = rm_slot_unknown();
            chain->links[chain->count].pci = rm_names_keep(&host->strings, address.text);
            ends[chain->count++] = (int)(part - path) + length;
        }
        part += length;
    }
}

void rm_discover_slot(struct rm_host *host, const char *path, bool is_gpu, struct rm_slot *slot)
{
    struct rm_pci_chain chain;
    int ends[RM_MAX_NESTING] = { 0 };

    split_path(host, path, &chain, ends);
    if (chain.count < 2)
        return;

    struct rm_sysfs_text folder = rm_sysfs_path("%.*s", ends[--chain.count], path);
    size_t known_bridges = host->bridge_count;

    slot->pci = chain.links[chain.count].pci;
    slot->numa = rm_sysfs_int(folder.text, "numa_node");
    read_identity(host, folder.text, slot);
    read_link(folder.text, is_gpu, slot);
    if (slot->lanes < 0 && rm_sysfs_has(folder.text, "physfn"))
        read_link(rm_sysfs_path("%s/physfn", folder.text).text, is_gpu, slot);
    rm_host_attach(host, &chain, slot);

    /* Only the new switches are read: on a VM each read of a link traps to the hypervisor. */
    for (size_t link = chain.count, at = (size_t)slot->bridge; link > 2; link -= 2) {
        if (at < known_bridges || at >= host->bridge_count)
            break;
        folder = rm_sysfs_path("%.*s", ends[link - 2], path);
        read_identity(host, folder.text, &host->bridges[at].slot);
        read_link(folder.text, is_gpu, &host->bridges[at].slot);
        at = (size_t)host->bridges[at].slot.bridge;
    }
}

/* The value after "KEY:" in the NVIDIA driver's description of a GPU, or NULL. */
static const char *driver_value(struct rm_host *host, const char *information, const char *key)
{
    const char *value = strstr(information, key);

    if (!value)
        return NULL;
    value += strlen(key);
    value += strspn(value, " \t");
    if (*value == '\n' || value[strcspn(value, "?\n")] == '?')
        return NULL;
    return rm_names_keepf(&host->strings, "%.*s", (int)strcspn(value, "\n"), value);
}

/* access() asks the device cgroup too, and unlike open() it does not wake the GPU. */
static bool may_open(const char *path)
{
    return access(path, R_OK | W_OK) == 0;
}

static void ask_nvidia_driver(struct rm_host *host, const char *root, struct rm_gpu *gpu)
{
    struct rm_sysfs_text folder = rm_sysfs_path("%s/proc/driver/nvidia/gpus", root);
    struct rm_sysfs_text information =
        rm_sysfs_read(folder.text, rm_sysfs_path("%s/information", gpu->slot.pci).text);
    const char *minor = driver_value(host, information.text, "Device Minor:");
    const char *model = driver_value(host, information.text, "Model:");

    gpu->uuid = driver_value(host, information.text, "GPU UUID:");
    if (model && strcmp(model, "Unknown") != 0)
        gpu->model = model;

    /* Container runtimes list only the GPUs that they pass in. */
    if (!minor)
        gpu->hidden = rm_sysfs_has(folder.text, "") && !rm_sysfs_has(folder.text, gpu->slot.pci);
    else if (rm_sysfs_has(root, "dev/nvidiactl"))
        gpu->hidden = !may_open(rm_sysfs_path("%s/dev/nvidia%s", root, minor).text);
}

static void ask_drm(const char *root, const char *folder, struct rm_gpu *gpu)
{
    struct rm_names nodes = { 0 };

    rm_sysfs_list(folder, "drm", &nodes);
    for (size_t i = 0; i < nodes.count; i++)
        if (rm_text_starts(nodes.items[i], "renderD"))
            gpu->hidden = !may_open(rm_sysfs_path("%s/dev/dri/%s", root, nodes.items[i]).text);
    rm_names_clear(&nodes);
}

static void add_gpu(struct rm_host *host, const char *root, const char *folder, const char *pci)
{
    struct rm_gpu *gpu = rm_host_add_gpu(host, pci);

    if (!gpu)
        return;
    rm_discover_slot(host, rm_sysfs_resolve(folder, "").text, true, &gpu->slot);
    gpu->model = rm_pci_model(gpu->slot.pci_id);
    if (gpu->slot.pci_id && rm_text_starts(gpu->slot.pci_id, "10de:"))
        ask_nvidia_driver(host, root, gpu);
    else
        ask_drm(root, folder, gpu);
}

/* Slingshot is reached through libfabric alone. */
static void add_slingshot(struct rm_host *host, const char *folder, const char *pci)
{
    struct rm_nic *nic = rm_host_add_nic(host, pci, 1);

    if (!nic)
        return;
    nic->named = false;
    rm_discover_slot(host, rm_sysfs_resolve(folder, "").text, false, &nic->slot);
    nic->model = rm_pci_model(nic->slot.pci_id);
}

void rm_discover_pci_devices(struct rm_host *host, const char *root, struct rm_names *dma_functions)
{
    struct rm_sysfs_text bus = rm_sysfs_path("%s/sys/bus/pci/devices", root);
    struct rm_names devices = { 0 };

    rm_sysfs_list(bus.text, "", &devices);
    for (size_t i = 0; i < devices.count; i++) {
        struct rm_sysfs_text folder = rm_sysfs_path("%s/%s", bus.text, devices.items[i]);
        unsigned class_code = (unsigned)rm_sysfs_int(folder.text, "class") >> 8;

        if (class_code >> 8 == 0x02 && rm_sysfs_has(folder.text, "cxi"))
            add_slingshot(host, folder.text, devices.items[i]);
        else if ((class_code >> 8 == 0x03 || class_code >> 8 == 0x12) &&
                 rm_pci_is_gpu(class_code, (unsigned)rm_sysfs_int(folder.text, "vendor")))
            add_gpu(host, root, folder.text, devices.items[i]);
        else if (class_code == DMA_CLASS && rm_sysfs_int(folder.text, "vendor") == MELLANOX &&
                 rm_sysfs_int(folder.text, "device") == DATA_DIRECT_DEVICE)
            rm_names_add(dma_functions, folder.text);
    }
    rm_names_clear(&devices);
}
