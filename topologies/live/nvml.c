/* The few NVML calls that railmap makes, declared here so that building needs no NVIDIA header. */
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/buffer.h"
#include "base/text.h"
#include "topologies/builder.h"
#include "topologies/live/discovery.h"
#include "topologies/live/library.h"

enum { NVML_SUCCESS = 0, NVML_LINK_TO_SWITCH = 2, MAX_LINKS = 36, TEXT_BYTES = 96 };
enum { NVML_FABRIC_COMPLETED = 3, RACK_GPUS = 72 };

struct nvml_fabric_info {
    unsigned char cluster_uuid[16];
    int status;
    unsigned clique;
    unsigned char state;
};

struct nvml_pci_info {
    char legacy_bus_id[16];
    unsigned domain, bus, device, device_id, subsystem_id;
    char bus_id[32];
};

struct nvml {
    int (*start)(void), (*stop)(void);
    int (*by_address)(const char *bus_id, void **gpu);
    int (*by_uuid)(const char *uuid, void **device);
    int (*uuid)(void *gpu, char *text, unsigned size),
        (*name)(void *gpu, char *text, unsigned size);
    int (*mig_mode)(void *gpu, unsigned *current, unsigned *pending);
    int (*mig_parent)(void *device, void **gpu);
    int (*link_state)(void *gpu, unsigned link, int *active);
    int (*link_address)(void *gpu, unsigned link, struct nvml_pci_info *remote);
    int (*link_kind)(void *gpu, unsigned link, int *kind);
    int (*fabric)(void *gpu, struct nvml_fabric_info *info);
};

static const struct rm_symbol symbols[] = {
    { "nvmlInit_v2", offsetof(struct nvml, start) },
    { "nvmlShutdown", offsetof(struct nvml, stop) },
    { "nvmlDeviceGetHandleByPciBusId_v2", offsetof(struct nvml, by_address) },
    { "nvmlDeviceGetHandleByUUID", offsetof(struct nvml, by_uuid) },
    { "nvmlDeviceGetUUID", offsetof(struct nvml, uuid) },
    { "nvmlDeviceGetName", offsetof(struct nvml, name) },
    { "nvmlDeviceGetNvLinkState", offsetof(struct nvml, link_state) },
    { "nvmlDeviceGetNvLinkRemotePciInfo_v2", offsetof(struct nvml, link_address) },
    { "nvmlDeviceGetMigMode", offsetof(struct nvml, mig_mode), true },
    { "nvmlDeviceGetDeviceHandleFromMigDeviceHandle", offsetof(struct nvml, mig_parent), true },
    { "nvmlDeviceGetNvLinkRemoteDeviceType", offsetof(struct nvml, link_kind), true },
    { "nvmlDeviceGetGpuFabricInfo", offsetof(struct nvml, fabric), true },
    { 0 },
};

/* Records the links to other GPUs, and returns the number of those to NVSwitches. */
static int read_links(const struct nvml *nvml, void *handle, struct rm_host *host, size_t gpu)
{
    int direct[RM_MAX_GPUS] = { 0 }, to_switches = 0;

    for (unsigned link = 0; link < MAX_LINKS; link++) {
        struct nvml_pci_info remote = { 0 };
        int active = 0, kind = NVML_LINK_TO_SWITCH, other = -1;

        if (nvml->link_state(handle, link, &active) != NVML_SUCCESS || !active)
            continue;
        if (nvml->link_address(handle, link, &remote) == NVML_SUCCESS)
            other = rm_host_find_gpu(host, remote.bus_id);
        if (other >= 0)
            rm_host_set_nvlinks(host, gpu, (size_t)other, ++direct[other]);
        else if (nvml->link_kind)
            nvml->link_kind(handle, link, &kind);
        to_switches += other < 0 && kind == NVML_LINK_TO_SWITCH;
    }
    return to_switches;
}

/* Whether the GPU is in a multi-host NVLink domain. A single board reports a zero cluster UUID. */
static bool has_joined_rack(const struct nvml *nvml, void *handle)
{
    static const struct nvml_fabric_info none;
    struct nvml_fabric_info info = { 0 };

    return nvml->fabric && nvml->fabric(handle, &info) == NVML_SUCCESS &&
           info.state == NVML_FABRIC_COMPLETED && info.status == NVML_SUCCESS &&
           memcmp(info.cluster_uuid, none.cluster_uuid, sizeof(none.cluster_uuid)) != 0;
}

static void read_gpus(const struct nvml *nvml, struct rm_host *host)
{
    int to_switches[RM_MAX_GPUS] = { 0 };

    for (size_t i = 0; i < host->gpu_count; i++) {
        struct rm_gpu *gpu = &host->gpus[i];
        unsigned current, pending;
        char text[TEXT_BYTES];
        void *handle;

        if (gpu->hidden || nvml->by_address(gpu->slot.pci, &handle) != NVML_SUCCESS)
            continue;
        if (nvml->uuid(handle, text, sizeof(text)) == NVML_SUCCESS)
            gpu->uuid = rm_names_keep(&host->strings, text);
        gpu->c2c = rm_gpu_has_c2c(gpu); /* NVML may call a new model a "Graphics Device" */
        if (nvml->name(handle, text, sizeof(text)) == NVML_SUCCESS)
            gpu->model = rm_names_keep(&host->strings, text);
        gpu->mig =
            nvml->mig_mode && nvml->mig_mode(handle, &current, &pending) == NVML_SUCCESS && current;
        gpu->mig_known = true;
        to_switches[i] = read_links(nvml, handle, host, i);
        host->nvlinks_known = true;
        /* NVML identifies the domain, but does not give its size. */
        if (to_switches[i] && rm_gpu_has_c2c(gpu) && has_joined_rack(nvml, handle))
            host->nvlink_domain_gpus = RACK_GPUS;
    }
    rm_host_join_through_switches(host, to_switches);
}

static const char *name_mig_parents(const struct nvml *nvml, struct rm_host *host,
                                    const char *visible)
{
    char *list = rm_strdup(visible), *rest = list, uuid[TEXT_BYTES];
    struct rm_buffer named = { 0 };

    for (char *entry; (entry = strsep(&rest, ","));) {
        void *device, *gpu;

        if (entry != list)
            rm_buffer_add(&named, ",");
        if (rm_text_starts(entry, "MIG-") && nvml->mig_parent &&
            nvml->by_uuid(entry, &device) == NVML_SUCCESS &&
            nvml->mig_parent(device, &gpu) == NVML_SUCCESS &&
            nvml->uuid(gpu, uuid, sizeof(uuid)) == NVML_SUCCESS)
            rm_buffer_printf(&named, "MIG-%s/", uuid);
        else
            rm_buffer_add(&named, entry);
    }
    visible = rm_names_keep(&host->strings, rm_buffer_text(&named));
    rm_buffer_clear(&named);
    free(list);
    return visible;
}

const char *rm_discover_with_nvml(struct rm_host *host, const char *visible)
{
    struct nvml nvml;

    if (!rm_library_open("libnvidia-ml.so.1", symbols, &nvml) || nvml.start() != NVML_SUCCESS)
        return visible;
    read_gpus(&nvml, host);
    if (visible)
        visible = name_mig_parents(&nvml, host, visible);
    nvml.stop();
    return visible;
}
