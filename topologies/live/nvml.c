/* Loading NVML, and what it adds to a live host. */
#include "topologies/live/nvml.h"

#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/buffer.h"
#include "base/text.h"
#include "topologies/builder.h"
#include "topologies/live/discovery.h"
#include "topologies/live/library.h"

enum { TEXT_BYTES = 96, NVML_FIELD_LINK_STATE = 165, NVML_LINK_ASLEEP = 2 };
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

struct nvml_field {
    unsigned id, scope;
    long long timestamp_us, latency_us;
    int type, status;
    union {
        unsigned number;
        double widest;
    } value;
};

static const struct rm_symbol symbols[] = {
    { "nvmlInit_v2", offsetof(struct rm_nvml, start) },
    { "nvmlShutdown", offsetof(struct rm_nvml, stop) },
    { "nvmlDeviceGetHandleByPciBusId_v2", offsetof(struct rm_nvml, by_address) },
    { "nvmlDeviceGetHandleByUUID", offsetof(struct rm_nvml, by_uuid) },
    { "nvmlDeviceGetUUID", offsetof(struct rm_nvml, uuid) },
    { "nvmlDeviceGetName", offsetof(struct rm_nvml, name) },
    { "nvmlDeviceGetNvLinkState", offsetof(struct rm_nvml, link_state) },
    { "nvmlDeviceGetNvLinkRemotePciInfo_v2", offsetof(struct rm_nvml, link_address) },
    { "nvmlDeviceGetMigMode", offsetof(struct rm_nvml, mig_mode), true },
    { "nvmlDeviceGetSerial", offsetof(struct rm_nvml, serial), true },
    { "nvmlDeviceGetDeviceHandleFromMigDeviceHandle", offsetof(struct rm_nvml, mig_parent), true },
    { "nvmlDeviceGetNvLinkRemoteDeviceType", offsetof(struct rm_nvml, link_kind), true },
    { "nvmlDeviceGetGpuFabricInfo", offsetof(struct rm_nvml, fabric), true },
    { "nvmlDeviceGetFieldValues", offsetof(struct rm_nvml, fields), true },
    { "nvmlDeviceGetTotalEccErrors", offsetof(struct rm_nvml, ecc_errors), true },
    { "nvmlDeviceGetRemappedRows", offsetof(struct rm_nvml, remapped_rows), true },
    { "nvmlDeviceGetCurrentClocksEventReasons", offsetof(struct rm_nvml, clock_reasons), true },
    { "nvmlDeviceGetCurrentClocksThrottleReasons", offsetof(struct rm_nvml, old_clock_reasons),
      true },
    { 0 },
};

bool rm_nvml_start(struct rm_nvml *nvml)
{
    return rm_library_open("libnvidia-ml.so.1", symbols, nvml) && nvml->start() == RM_NVML_SUCCESS;
}

int rm_nvml_link_is_up(const struct rm_nvml *nvml, void *gpu, unsigned link, bool *up)
{
    struct nvml_field state = { .id = NVML_FIELD_LINK_STATE, .scope = link };
    int active = 0, status = nvml->link_state(gpu, link, &active);

    *up = status == RM_NVML_SUCCESS &&
          (active || (nvml->fields && nvml->fields(gpu, 1, &state) == RM_NVML_SUCCESS &&
                      state.status == RM_NVML_SUCCESS && state.value.number == NVML_LINK_ASLEEP));
    return status;
}

/* Records the links to other GPUs, and returns the number of those to NVSwitches. */
static int read_links(const struct rm_nvml *nvml, void *handle, struct rm_host *host, size_t gpu)
{
    int direct[RM_MAX_GPUS] = { 0 }, to_switches = 0;

    for (unsigned link = 0; link < RM_NVML_MAX_LINKS; link++) {
        struct nvml_pci_info remote = { 0 };
        int kind = RM_NVML_LINK_TO_SWITCH, other = -1;
        bool up;

        if (rm_nvml_link_is_up(nvml, handle, link, &up) != RM_NVML_SUCCESS || !up)
            continue;
        if (nvml->link_address(handle, link, &remote) == RM_NVML_SUCCESS)
            other = rm_host_find_gpu(host, remote.bus_id);
        if (other >= 0)
            rm_host_set_nvlinks(host, gpu, (size_t)other, ++direct[other]);
        else if (nvml->link_kind)
            nvml->link_kind(handle, link, &kind);
        to_switches += other < 0 && kind == RM_NVML_LINK_TO_SWITCH;
    }
    return to_switches;
}

/* Whether the GPU is in a multi-host NVLink domain. A single board reports a zero cluster UUID. */
static bool has_joined_rack(const struct rm_nvml *nvml, void *handle)
{
    static const struct nvml_fabric_info none;
    struct nvml_fabric_info info = { 0 };

    return nvml->fabric && nvml->fabric(handle, &info) == RM_NVML_SUCCESS &&
           info.state == NVML_FABRIC_COMPLETED && info.status == RM_NVML_SUCCESS &&
           memcmp(info.cluster_uuid, none.cluster_uuid, sizeof(none.cluster_uuid)) != 0;
}

static void read_gpus(const struct rm_nvml *nvml, struct rm_host *host)
{
    int to_switches[RM_MAX_GPUS] = { 0 };

    for (size_t i = 0; i < host->gpu_count; i++) {
        struct rm_gpu *gpu = &host->gpus[i];
        unsigned current, pending;
        char text[TEXT_BYTES];
        void *handle;

        if (gpu->hidden || nvml->by_address(gpu->slot.pci, &handle) != RM_NVML_SUCCESS)
            continue;
        if (nvml->uuid(handle, text, sizeof(text)) == RM_NVML_SUCCESS)
            gpu->uuid = rm_names_keep(&host->strings, text);
        if (nvml->serial && nvml->serial(handle, text, sizeof(text)) == RM_NVML_SUCCESS)
            gpu->serial = rm_names_keep(&host->strings, text);
        gpu->c2c = rm_gpu_has_c2c(gpu); /* NVML may call a new model a "Graphics Device" */
        if (nvml->name(handle, text, sizeof(text)) == RM_NVML_SUCCESS)
            gpu->model = rm_names_keep(&host->strings, text);
        int status =
            nvml->mig_mode ? nvml->mig_mode(handle, &current, &pending) : RM_NVML_NOT_SUPPORTED;

        gpu->mig = status == RM_NVML_SUCCESS && current;
        gpu->mig_known = status == RM_NVML_SUCCESS || status == RM_NVML_NOT_SUPPORTED;
        to_switches[i] = read_links(nvml, handle, host, i);
        host->nvlinks_known = true;
        /* NVML identifies the domain, but does not give its size. */
        if (to_switches[i] && rm_gpu_has_c2c(gpu) && has_joined_rack(nvml, handle))
            host->nvlink_domain_gpus = RACK_GPUS;
    }
    rm_host_join_through_switches(host, to_switches);
}

static const char *name_mig_parents(const struct rm_nvml *nvml, struct rm_host *host,
                                    const char *visible)
{
    char *list = rm_strdup(visible), *rest = list, uuid[TEXT_BYTES];
    struct rm_buffer named = { 0 };

    for (char *entry; (entry = strsep(&rest, ","));) {
        void *device, *gpu;

        if (entry != list)
            rm_buffer_add(&named, ",");
        if (rm_text_starts(entry, "MIG-") && nvml->mig_parent &&
            nvml->by_uuid(entry, &device) == RM_NVML_SUCCESS &&
            nvml->mig_parent(device, &gpu) == RM_NVML_SUCCESS &&
            nvml->uuid(gpu, uuid, sizeof(uuid)) == RM_NVML_SUCCESS)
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
    struct rm_nvml nvml;

    if (!rm_nvml_start(&nvml))
        return visible;
    read_gpus(&nvml, host);
    if (visible)
        visible = name_mig_parents(&nvml, host, visible);
    nvml.stop();
    return visible;
}
