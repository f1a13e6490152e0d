#include "cli/launch/machine_check.h"

#include <stdlib.h>

#include "base/alloc.h"
#include "topologies/cpu_list.h"
#include "topologies/live/sysfs.h"
#include "topologies/matching.h"
#include "topologies/source.h"

/* The top byte of a PCI class. */
enum { CLASS_SHIFT = 16, DISPLAY_CLASS = 0x03, ACCELERATOR_CLASS = 0x12 };

static struct rm_sysfs_text in_sysfs(const char *folder)
{
    return rm_sysfs_path("%s/sys/%s", rm_sysfs_root(), folder);
}

static bool has_device(const char *name)
{
    return rm_sysfs_has(in_sysfs("class/infiniband").text, name);
}

static bool has_gpu(const char *pci)
{
    int class = rm_sysfs_int(in_sysfs("bus/pci/devices").text, rm_sysfs_path("%s/class", pci).text);

    return class >= 0 &&
           (class >> CLASS_SHIFT == DISPLAY_CLASS || class >> CLASS_SHIFT == ACCELERATOR_CLASS);
}

/* For an id of -1, or for node 0 of a kernel without NUMA, reads all online CPUs. */
static void read_node_cpus(int id, hwloc_bitmap_t cpus)
{
    struct rm_sysfs_text folder = in_sysfs("devices/system");
    struct rm_sysfs_text list =
        rm_sysfs_read(folder.text, rm_sysfs_path("node/node%d/cpulist", id).text);

    if (id <= 0 && !list.text[0])
        list = rm_sysfs_read(folder.text, "cpu/online");
    rm_cpu_list_parse(list.text, cpus);
}

/* The plan's node may omit some of the real node's CPUs, but none that the job may use. */
static bool check_node(const struct rm_numa *numa, hwloc_const_bitmap_t allowed,
                       struct rm_error *err)
{
    hwloc_bitmap_t here = rm_allocated(hwloc_bitmap_alloc());

    read_node_cpus(numa->id, here);

    char *planned = rm_cpu_list_text(numa->cpus), *found = rm_cpu_list_text(here);
    bool fits = hwloc_bitmap_isincluded(numa->cpus, here);

    hwloc_bitmap_and(here, here, allowed);
    fits = fits && hwloc_bitmap_isincluded(here, numa->cpus);
    if (!fits)
        rm_reject(err, "NUMA node %d has CPUs %s in the plan, and %s on this host", numa->id,
                  planned, *found ? found : "none");
    free(planned);
    free(found);
    hwloc_bitmap_free(here);
    return fits;
}

/* A virtual function may be listed here and belong to another pod. */
static bool rails_are_in_place(const struct rm_host *planned)
{
    for (size_t i = 0; i < planned->nic_count; i++) {
        const struct rm_nic *nic = &planned->nics[i];

        if (nic->role != RM_ROLE_FABRIC || !nic->named)
            continue;
        if (nic->physfn ||
            !(nic->slot.pci
                  ? rm_sysfs_has(in_sysfs("bus/pci/devices").text,
                                 rm_sysfs_path("%s/infiniband/%s", nic->slot.pci, nic->name).text)
                  : has_device(nic->name)))
            return false;
    }
    return true;
}

static struct rm_host *discover(void)
{
    return rm_host_live(&(struct rm_live_options){ .all_gpus = true, .quick = true }, NULL);
}

struct rm_host *rm_host_take_local_names(struct rm_host *host)
{
    struct rm_host *here = !host || rails_are_in_place(host) ? NULL : discover();
    struct rm_host *renamed = here ? rm_host_named_like(host, here) : NULL;

    rm_host_destroy(here);
    if (renamed)
        rm_host_destroy(host);
    return renamed ? renamed : host;
}

static bool find_rails(struct rm_saved_plan *plan, struct rm_error *err)
{
    struct rm_host *here = discover();
    struct rm_host *renamed = here ? rm_host_named_like(plan->rails, here) : NULL;
    bool found = true;

    for (size_t i = 0; here && found && i < plan->rails->nic_count; i++)
        found = rm_host_matching_nic(plan->rails, i, here) >= 0 ||
                rm_reject(err, "this host has no RDMA device %s, nor one in its place",
                          plan->rails->nics[i].name);
    if (found && renamed)
        rm_saved_plan_rename(plan, renamed);
    rm_host_destroy(renamed);
    rm_host_destroy(here);
    return found;
}

bool rm_saved_plan_fits(struct rm_saved_plan *plan, hwloc_const_bitmap_t cpus, struct rm_error *err)
{
    for (size_t i = 0; i < plan->gpu_count; i++)
        if (plan->gpus[i] && !has_gpu(plan->gpus[i]))
            return rm_reject(err, "this host has no GPU at %s", plan->gpus[i]);
    if (plan->rails && !rails_are_in_place(plan->rails) && !find_rails(plan, err))
        return false;
    for (size_t i = 0; i < plan->devices.count; i++)
        if (!has_device(plan->devices.items[i]))
            return rm_reject(err, "this host has no RDMA device %s", plan->devices.items[i]);
    for (size_t i = 0; i < plan->numa_count; i++)
        if (!check_node(&plan->numas[i], cpus, err))
            return false;
    return true;
}

bool rm_host_cpus_are_here(const struct rm_host *host)
{
    hwloc_bitmap_t here = rm_allocated(hwloc_bitmap_alloc());
    bool all = true;

    read_node_cpus(-1, here);
    for (size_t i = 0; i < host->numa_count; i++)
        all = all && hwloc_bitmap_isincluded(host->numas[i].cpus, here);
    hwloc_bitmap_free(here);
    return all;
}

const char *rm_placement_missing_device(const struct rm_placement *placement,
                                        const struct rm_host *host)
{
    for (size_t i = 0; i < placement->rail_count; i++) {
        const struct rm_nic *nic = &host->nics[placement->rails[i]];

        if (nic->named && !has_device(nic->name))
            return nic->name;
    }
    return NULL;
}
