/* Which GPUs a process sees, and in which order, by the rules of CUDA's programming guide. */
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/text.h"
#include "base/units.h"
#include "topologies/source.h"

struct order {
    size_t gpus[RM_MAX_GPUS], count;
};

/* The position in `order` of the one GPU whose UUID starts with `prefix`, or -1. */
static int find_uuid(const struct rm_host *host, const struct order *order, const char *prefix)
{
    size_t length = strcspn(prefix, "/");
    int found = -1;

    for (size_t i = 0; i < order->count; i++) {
        const char *uuid = host->gpus[order->gpus[i]].uuid;

        if (uuid && strncasecmp(uuid, prefix, length) == 0) {
            if (found >= 0)
                return -1;
            found = (int)i;
        }
    }
    return found;
}

/* A MIG device is written MIG-<its GPU's UUID>/..., and selects that GPU. */
static int find_entry(const struct rm_host *host, const struct order *order, const char *entry)
{
    int64_t index;

    if (rm_text_starts(entry, "MIG-"))
        return find_uuid(host, order, entry + strlen("MIG-"));
    if (rm_text_starts(entry, "GPU-"))
        return find_uuid(host, order, entry);
    return rm_parse_int(entry, &index) && index >= 0 && index < (int64_t)order->count ? (int)index
                                                                                      : -1;
}

static bool can_resolve(const struct rm_host *host, const struct order *order, const char *list)
{
    if (strstr(list, "MIG-") && !strstr(list, "MIG-GPU-"))
        return false;
    return !strstr(list, "GPU-") || !order->count || host->gpus[order->gpus[0]].uuid;
}

/* An entry that names no GPU ends the list. */
static void filter(struct rm_host *host, struct order *order, const struct rm_variable *variable)
{
    if (!variable)
        return;
    if (!can_resolve(host, order, variable->value)) {
        rm_warn(
            &host->warnings, RM_ID_GPU_VISIBILITY_UNKNOWN,
            "%s names devices by UUID, and those UUIDs cannot be looked up, so all GPUs are kept.",
            variable->name);
        return;
    }

    char *list = rm_strdup(variable->value), *rest = list;
    bool taken[RM_MAX_GPUS] = { false };
    struct order kept = { 0 };

    for (char *entry; (entry = strsep(&rest, ","));) {
        int at = find_entry(host, order, entry = rm_text_trim(entry));

        if (at < 0)
            break;
        if (!taken[at])
            kept.gpus[kept.count++] = order->gpus[at];
        taken[at] = true;
        host->gpus[order->gpus[at]].mig |= rm_text_starts(entry, "MIG-");
    }
    *order = kept;
    free(list);
}

/* CUDA puts the fastest GPU first, and identical GPUs in PCI order. */
static void warn_of_mixed_gpus(struct rm_host *host, const struct order *order)
{
    for (size_t i = 1; i < order->count; i++) {
        const struct rm_gpu *first = &host->gpus[order->gpus[0]],
                            *gpu = &host->gpus[order->gpus[i]];

        if (!rm_text_equal(first->model, gpu->model) ||
            (!gpu->model && !rm_text_equal(first->slot.pci_id, gpu->slot.pci_id))) {
            rm_warn(
                &host->warnings, RM_ID_GPU_ORDER_UNKNOWN,
                "The GPUs are not all the same model, so CUDA may not number them in PCI order.");
            return;
        }
    }
}

void rm_host_apply_visibility(struct rm_host *host, const struct rm_variables *settings)
{
    const struct rm_variable *visible = rm_variables_find(settings, "CUDA_VISIBLE_DEVICES");
    const struct rm_variable *hip = rm_variables_find(settings, "HIP_VISIBLE_DEVICES");
    const char *id = host->gpu_count ? host->gpus[0].slot.pci_id : NULL;
    struct order order = { 0 };

    for (size_t i = 0; i < host->gpu_count; i++)
        if (!host->gpus[i].hidden)
            order.gpus[order.count++] = i;

    /* Slurm sets AMD's variables on NVIDIA hosts too, where they mean nothing. */
    if (id && rm_text_starts(id, "1002:")) {
        filter(host, &order, rm_variables_find(settings, "ROCR_VISIBLE_DEVICES"));
        visible = hip ? hip : visible;
    } else if (!rm_text_equal(rm_variables_get(settings, "CUDA_DEVICE_ORDER"), "PCI_BUS_ID")) {
        warn_of_mixed_gpus(host, &order);
    }
    if (order.count)
        filter(host, &order, visible);
    for (size_t i = 0; i < host->gpu_count; i++) {
        host->gpus[i].hidden = true;
        host->gpus[i].cuda_index = -1;
    }
    for (size_t i = 0; i < order.count; i++) {
        host->gpus[order.gpus[i]].hidden = false;
        host->gpus[order.gpus[i]].cuda_index = (int)i;
    }
}
