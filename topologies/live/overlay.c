/*
 * A hypervisor hides the PCIe switches. If no GPU of a VM has a switch above it, the first of these
 * that has all of the VM's GPUs is laid over it: NCCL_TOPO_FILE or else NCCL's default file, then
 * the built-in machine that it matches, unless that is a Grace tray, which has no switch to hide.
 */
#include <math.h>
#include <string.h>

#include "base/file.h"
#include "base/text.h"
#include "topologies/builder.h"
#include "topologies/consistency.h"
#include "topologies/live/discovery.h"
#include "topologies/machines.h"
#include "topologies/nccl_conf.h"
#include "topologies/readers/readers.h"
#include "topologies/readers/xml.h"
#include "topologies/source.h"

/* On arm64, cpuinfo has no flag for a hypervisor. */
static bool is_guest_by_dmi(const char *root)
{
    struct rm_sysfs_text product = rm_sysfs_read(root, "sys/class/dmi/id/product_name");

    return strstr(product.text, "Virtual Machine") ||
           rm_text_equal(rm_sysfs_read(root, "sys/class/dmi/id/sys_vendor").text, "QEMU");
}

bool rm_is_virtual_machine(const char *root)
{
    return strstr(rm_sysfs_read(root, "proc/cpuinfo").text, " hypervisor") ||
           rm_sysfs_has(root, "sys/hypervisor/type") || is_guest_by_dmi(root);
}

/* A real GPU has at least a root port above it. */
static bool sits_on_root_bus(const char *root, const struct rm_gpu *gpu)
{
    return !rm_sysfs_has(root,
                         rm_sysfs_path("sys/bus/pci/devices/%s/../class", gpu->slot.pci).text);
}

static bool is_flat(const struct rm_host *host, const char *root)
{
    for (size_t i = 0; i < host->gpu_count; i++) {
        int bridge = host->gpus[i].slot.bridge;

        if (bridge >= 0 && host->bridges[bridge].is_switch)
            return false;
    }
    return host->gpu_count && host->gpu_count + host->nic_count > 1 &&
           (sits_on_root_bus(root, &host->gpus[0]) || rm_is_virtual_machine(root));
}

static struct rm_host *load_file(struct rm_host *host, const char *path)
{
    struct rm_host *file = rm_host_create(path);
    struct rm_error err = { 0 };
    struct rm_xml xml = { 0 };
    struct rm_input input = { 0 };

    if (rm_file_is_special(path))
        rm_reject(&err, "%s is a pipe or a device, which is left for NCCL to read", path);
    if (err.status ||
        !rm_input_load(&input, strcmp(path, "-") ? path : "./-", RM_TOPOLOGY_LIMIT_BYTES, &err) ||
        !rm_xml_parse(&xml, &input, &err) || !rm_read_nccl_xml(file, &xml, host, &err)) {
        rm_warn(&host->warnings, RM_ID_TOPOLOGY_FILE_UNUSABLE,
                "NCCL's topology file is not used: %s.", err.text);
        rm_host_destroy(file);
        file = NULL;
    }
    rm_xml_clear(&xml);
    rm_input_clear(&input);
    return file;
}

/* Warns where the file contradicts the host. Returns whether the file has all the host's GPUs. */
static bool covers_host(struct rm_host *host, const struct rm_host *file)
{
    size_t found = 0;

    for (size_t i = 0; i < host->gpu_count; i++)
        found += rm_host_find_gpu(file, host->gpus[i].slot.pci) >= 0;
    if (file->gpu_count && (found < host->gpu_count || found < file->gpu_count))
        rm_warn_with(
            &host->warnings, RM_ID_TOPOLOGY_INCONSISTENT,
            "Use the file for this size of machine; if it is the right one, a GPU is missing.",
            "%s describes %zu GPU%s and this host has %zu, with %zu at the same address.",
            file->source, file->gpu_count, rm_plural(file->gpu_count), host->gpu_count, found);
    rm_findings_add_all(&host->warnings, &file->warnings);
    rm_check_against_itself(file, file->source, &host->warnings);
    rm_check_against(file, file->source, host, "this host", &host->warnings);
    return found == host->gpu_count;
}

/* A description gives a link's maximum width and speed, never the negotiated ones. */
static void take_slot(struct rm_host *host, struct rm_slot *slot, const struct rm_slot *described,
                      int first_bridge, bool take_numa)
{
    slot->bridge = described->bridge < 0 ? -1 : first_bridge + described->bridge;
    if ((take_numa || slot->numa < 0) && rm_host_numa(host, described->numa))
        slot->numa = described->numa;
    if (slot->max_lanes <= 0)
        slot->max_lanes = described->max_lanes;
    if (isnan(slot->max_gt_per_s))
        slot->max_gt_per_s = described->max_gt_per_s;
    for (int at = slot->bridge; at >= 0; at = host->bridges[at].slot.bridge)
        host->bridges[at].slot.numa = slot->numa;
}

static bool shares_a_nic(const struct rm_host *host, const struct rm_host *file)
{
    for (size_t i = 0; i < host->nic_count; i++)
        if (rm_host_nic_at(file, host->nics[i].slot.pci))
            return true;
    return host->nic_count == 0;
}

/* CPUs always come from the kernel, and so does a device's NUMA node if the kernel knows it. */
static void apply_overlay(struct rm_host *host, const struct rm_host *file)
{
    bool take_numa = !rm_host_knows_device_numa(host);
    int first_bridge = (int)host->bridge_count;

    if (host->bridge_count + file->bridge_count > RM_MAX_BRIDGES)
        return;
    for (size_t i = 0; i < file->bridge_count; i++) {
        const struct rm_bridge *described = &file->bridges[i];
        struct rm_bridge *bridge =
            rm_host_add_bridge(host, described->slot.pci, described->is_switch);

        take_slot(host, &bridge->slot, &described->slot, first_bridge, true);
    }
    for (size_t i = 0; i < host->gpu_count; i++) {
        struct rm_slot *slot = &host->gpus[i].slot;

        take_slot(host, slot, &file->gpus[rm_host_find_gpu(file, slot->pci)].slot, first_bridge,
                  take_numa);
    }
    for (size_t i = 0; i < host->nic_count; i++) {
        const struct rm_nic *described = rm_host_nic_at(file, host->nics[i].slot.pci);
        const struct rm_nic *function = rm_host_nic_at(file, host->nics[i].dma.pci);

        if (described)
            take_slot(host, &host->nics[i].slot, &described->slot, first_bridge, take_numa);
        if (function)
            take_slot(host, &host->nics[i].dma, &function->slot, first_bridge, take_numa);
        else if (described) /* a file that omits the function puts the port in its place */
            take_slot(host, &host->nics[i].dma, &described->slot, first_bridge, take_numa);
    }
    host->paths_hidden = !shares_a_nic(host, file);
    host->overlay = rm_names_keep(&host->strings, file->machine ? file->machine : file->source);
    host->source = rm_names_keepf(&host->strings, "this host, with the layout of %s", file->source);
}

/* A hypervisor that hides NUMA placement reports node 0 for every device. */
static void mark_layout_unknown(struct rm_host *host)
{
    if (!host->overlay && !rm_host_knows_device_numa(host) && host->gpu_count > 1) {
        for (size_t i = 0; i < host->gpu_count; i++)
            host->gpus[i].slot.numa = -1;
        for (size_t i = 0; i < host->nic_count; i++)
            host->nics[i].slot.numa = host->nics[i].dma.numa = -1;
        for (size_t i = 0; i < host->bridge_count; i++)
            host->bridges[i].slot.numa = -1;
    }
    if (host->nic_count)
        rm_warn_with(
            &host->warnings, RM_ID_TOPOLOGY_FLAT,
            "Set NCCL_TOPO_FILE to the vendor's topology file for this machine.",
            "This virtual machine hides its PCIe switches and nothing describes them, so the "
            "paths between its GPUs and NICs are unknown.");
}

void rm_discover_layout(struct rm_host *host, const char *root, const struct rm_variables *settings,
                        bool quick)
{
    struct rm_sysfs_text fallback = rm_sysfs_path("%s%s", root, RM_NCCL_DEFAULT_TOPOLOGY);
    const char *path = rm_variables_get(settings, "NCCL_TOPO_FILE");
    struct rm_host *machine = rm_machine_matching(host), *file = NULL;
    bool flat = is_flat(host, root);

    if (!path && rm_sysfs_has(root, RM_NCCL_DEFAULT_TOPOLOGY))
        path = fallback.text;
    if (path && *path && (flat || !quick))
        file = load_file(host, path);
    if (machine) {
        rm_host_adopt_machine(host, machine);

        /* Neither railmap nor NCCL uses the built-in machine's CPUs, so skip checking them. */
        for (size_t i = 0; i < machine->numa_count; i++)
            hwloc_bitmap_zero(machine->numas[i].cpus);
    }
    host->paths_hidden = flat;
    if (file && covers_host(host, file) && flat)
        apply_overlay(host, file);
    else if (machine && flat && !machine->gpus->c2c && covers_host(host, machine))
        apply_overlay(host, machine);
    if (host->paths_hidden)
        mark_layout_unknown(host);
    rm_host_destroy(file);
    rm_host_destroy(machine);
}
