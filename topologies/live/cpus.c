#include <hwloc.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/text.h"
#include "base/units.h"
#include "topologies/builder.h"
#include "topologies/cpu_list.h"
#include "topologies/live/discovery.h"

struct setting {
    const char *name, *value; /* a NULL value is unset */
};

/* Applies the setting, and stores the variable's old value in it, for restore_setting to free. */
static void swap_setting(struct setting *setting)
{
    const char *earlier = getenv(setting->name), *wanted = setting->value;

    setting->value = earlier ? rm_strdup(earlier) : NULL;
    if (wanted)
        setenv(setting->name, wanted, 1);
    else
        unsetenv(setting->name);
}

static void restore_setting(struct setting *setting)
{
    char *earlier = (char *)setting->value;

    swap_setting(setting);
    free((char *)setting->value);
    free(earlier);
}

static bool load_cores(hwloc_topology_t *topology)
{
    if (hwloc_topology_init(topology) != 0)
        return false;

    /* Last-level caches stay, because they decide the order of the logical numbers. */
    hwloc_topology_set_cache_types_filter(*topology, HWLOC_TYPE_FILTER_KEEP_NONE);
    hwloc_topology_set_type_filter(*topology, HWLOC_OBJ_L3CACHE, HWLOC_TYPE_FILTER_KEEP_ALL);
    hwloc_topology_set_flags(*topology, HWLOC_TOPOLOGY_FLAG_INCLUDE_DISALLOWED);
    hwloc_topology_set_components(*topology, HWLOC_TOPOLOGY_COMPONENTS_FLAG_BLACKLIST, "x86");
    if (hwloc_topology_load(*topology) == 0)
        return true;
    hwloc_topology_destroy(*topology);
    return false;
}

/*
 * Loads hwloc with only its Linux component. Plug-ins double the load time, and one opens X
 * displays. HWLOC_XMLFILE would replace the host, and the x86 component binds to every CPU in turn.
 */
static bool load_topology(hwloc_topology_t *topology, const char *root)
{
    struct setting settings[] = {
        { "HWLOC_PLUGINS_PATH", "" },
        { "HWLOC_COMPONENTS", "linux,stop" },
        { "HWLOC_FSROOT", *root ? root : NULL },
        { "HWLOC_ALLOW", NULL },
        { "HWLOC_HIDE_ERRORS", "2" },
    };

    for (size_t i = 0; i < RM_COUNT(settings); i++)
        swap_setting(&settings[i]);

    bool loaded = load_cores(topology);

    for (size_t i = 0; i < RM_COUNT(settings); i++)
        restore_setting(&settings[i]);
    return loaded;
}

/* Finds the cpuset even if cgroup files are hidden: binds to all CPUs and reads back the mask. */
static void ask_kernel(hwloc_bitmap_t allowed)
{
    size_t size = CPU_ALLOC_SIZE(RM_MAX_CPUS);
    cpu_set_t *inherited = rm_alloc(1, size), *granted = rm_alloc(1, size);

    memset(granted, 0xff, size);
    if (sched_getaffinity(0, size, inherited) == 0 && sched_setaffinity(0, size, granted) == 0) {
        sched_getaffinity(0, size, granted);
        sched_setaffinity(0, size, inherited);
        for (int cpu = -1; (cpu = hwloc_bitmap_next(allowed, cpu)) >= 0 && cpu < RM_MAX_CPUS;)
            if (!CPU_ISSET_S((size_t)cpu, size, granted))
                hwloc_bitmap_clr(allowed, (unsigned)cpu);
    }
    free(inherited);
    free(granted);
}

/* Reads the NUMA nodes from sysfs, because hwloc gives a memory-only node its nearest CPUs. */
static void add_numa_nodes(struct rm_host *host, const char *root, hwloc_topology_t topology)
{
    hwloc_const_bitmap_t online = hwloc_topology_get_topology_cpuset(topology);
    struct rm_sysfs_text folder = rm_sysfs_path("%s/sys/devices/system/node", root);
    struct rm_names entries = { 0 };
    int64_t id;

    rm_sysfs_list(folder.text, "", &entries);
    for (size_t i = 0; i < entries.count; i++) {
        const char *name = entries.items[i];

        if (!rm_text_starts(name, "node") || !rm_parse_int(name + strlen("node"), &id) || id < 0 ||
            id >= RM_MAX_NUMA_NODES)
            continue;

        struct rm_numa *numa = rm_host_add_numa(host, (int)id);

        rm_cpu_mask_parse(rm_sysfs_read(folder.text, rm_sysfs_path("%s/cpumap", name).text).text,
                          numa->cpus);
        hwloc_bitmap_and(numa->cpus, numa->cpus, online);
    }
    rm_names_clear(&entries);
    if (!host->numa_count)
        hwloc_bitmap_copy(rm_host_add_numa(host, 0)->cpus, online);
    for (size_t i = 0; i < host->numa_count; i++) {
        hwloc_obj_t package = hwloc_get_next_obj_covering_cpuset_by_type(
            topology, host->numas[i].cpus, HWLOC_OBJ_PACKAGE, NULL);

        host->numas[i].socket = package ? (int)package->logical_index : -1;
    }
}

bool rm_discover_cpus(struct rm_host *host, const char *root, bool keep_environment,
                      hwloc_bitmap_t allowed, struct rm_error *err)
{
    hwloc_topology_t topology;

    if (!(keep_environment ? load_cores(&topology) : load_topology(&topology, root)))
        return rm_fail(err,
                       "%s/sys/devices/system/cpu: cannot read this host's CPUs; mount /sys, or "
                       "describe the host with --topo",
                       root);
    if (keep_environment && hwloc_topology_is_thissystem(topology) != !*root) {
        hwloc_topology_destroy(topology);
        return rm_fail(err, "hwloc describes another machine: unset HWLOC_XMLFILE and "
                            "HWLOC_SYNTHETIC, and give HWLOC_FSROOT the value of RAILMAP_SYSROOT");
    }
    add_numa_nodes(host, root, topology);
    for (hwloc_obj_t core = NULL;
         (core = hwloc_get_next_obj_by_type(topology, HWLOC_OBJ_CORE, core));)
        rm_host_add_core(host, (int)core->logical_index, core->cpuset);
    rm_host_fill_cores(host);
    hwloc_bitmap_copy(allowed, hwloc_topology_get_allowed_cpuset(topology));
    hwloc_topology_destroy(topology);
    if (!*root)
        ask_kernel(allowed);
    return true;
}
