#include <string.h>
#include <unistd.h>

#include "base/alloc.h"
#include "topologies/builder.h"
#include "topologies/live/discovery.h"
#include "topologies/nccl_conf.h"
#include "topologies/pci_tree.h"
#include "topologies/roles.h"
#include "topologies/source.h"

static const char visible_name[] = "CUDA_VISIBLE_DEVICES";

/* Starting NVML can take seconds. The driver's files give a whole GPU's UUID without it. */
static bool needs_nvml(const struct rm_host *host, const char *visible)
{
    bool has_uuids = false;

    for (size_t i = 0; i < host->gpu_count; i++)
        has_uuids |= host->gpus[i].uuid != NULL;
    return visible && (strstr(visible, "MIG-") || (strstr(visible, "GPU-") && !has_uuids));
}

/* Settings from a nccl.conf are ignored, because CUDA reads its variables before NCCL starts. */
static void choose_gpus(struct rm_host *host, const struct rm_variables *settings, bool quick)
{
    static const char *const names[] = { visible_name, "CUDA_DEVICE_ORDER", "HIP_VISIBLE_DEVICES",
                                         "ROCR_VISIBLE_DEVICES" };
    struct rm_variables chosen = { 0 };

    for (size_t i = 0; i < RM_COUNT(names); i++) {
        const struct rm_variable *variable = rm_variables_find(settings, names[i]);

        if (variable && !strchr(variable->source, '/'))
            rm_variables_set(&chosen, names[i], variable->value, variable->source);
    }

    const char *visible = rm_variables_get(&chosen, visible_name);

    if ((!quick || needs_nvml(host, visible)) && (visible = rm_discover_with_nvml(host, visible)))
        rm_variables_set(&chosen, visible_name, visible, "environment");
    rm_host_apply_visibility(host, &chosen);
    rm_variables_clear(&chosen);
}

static void discover_devices(struct rm_host *host, const char *root,
                             const struct rm_live_options *options)
{
    struct rm_variables own_settings = { 0 };
    const struct rm_variables *settings = options->settings ? options->settings : &own_settings;
    struct rm_names dma_functions = { 0 };

    rm_discover_pci_devices(host, root, &dma_functions);
    rm_discover_nics(host, root);
    rm_discover_data_direct(host, root, &dma_functions);
    rm_host_sort(host);
    rm_host_default_numa(host);
    if (host->gpu_count) {
        if (!options->settings)
            rm_nccl_settings(&own_settings);
        choose_gpus(host, settings, options->quick);
        rm_discover_layout(host, root, settings, options->quick);
        rm_host_default_numa(host);
    }
    rm_host_assign_roles(host);
    rm_settle_data_direct(host, dma_functions.count);
    rm_names_clear(&dma_functions);
    for (size_t i = host->gpu_count; i-- && !options->all_gpus;)
        if (host->gpus[i].hidden)
            rm_host_remove_gpu(host, i);
    rm_host_sort(host);
    rm_variables_clear(&own_settings);
}

struct rm_host *rm_host_live(const struct rm_live_options *options, struct rm_error *err)
{
    static const struct rm_live_options defaults = { 0 };
    const char *root = rm_sysfs_root();
    hwloc_bitmap_t allowed = rm_allocated(hwloc_bitmap_alloc());
    struct rm_host *host = rm_host_create(RM_LIVE_SOURCE);
    char name[256] = "";

    if (rm_discover_cpus(host, root, options && options->keep_environment, allowed, err)) {
        if (gethostname(name, sizeof(name) - 1) == 0)
            host->name = rm_names_keep(&host->strings, name);
        discover_devices(host, root, options ? options : &defaults);
        rm_host_restrict_cpus(host, allowed);
    } else {
        rm_host_destroy(host);
        host = NULL;
    }
    hwloc_bitmap_free(allowed);
    return host;
}
