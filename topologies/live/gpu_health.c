#include "topologies/live/gpu_health.h"

#include <math.h>
#include <time.h>

#include "base/alloc.h"
#include "topologies/live/nvml.h"

enum { UNCORRECTED_ERRORS = 1, SINCE_DRIVER_LOADED = 0 };
enum { HW_SLOWDOWN = 0x08, SW_THERMAL = 0x20, HW_THERMAL = 0x40, HW_POWER_BRAKE = 0x80 };

static void count_links(const struct rm_nvml *nvml, void *gpu, struct rm_gpu_health *health)
{
    health->links_known = true;
    for (unsigned link = 0; link < RM_NVML_MAX_LINKS; link++) {
        bool up;
        int status = rm_nvml_link_is_up(nvml, gpu, link, &up), kind;

        /* These two mean that the GPU has no such link. */
        if (status == RM_NVML_INVALID_ARGUMENT || status == RM_NVML_NOT_SUPPORTED)
            continue;
        health->links_known &= status == RM_NVML_SUCCESS;
        *(up ? &health->links_up : &health->links_down) += 1;
        health->switched |= up && nvml->link_kind &&
                            nvml->link_kind(gpu, link, &kind) == RM_NVML_SUCCESS &&
                            kind == RM_NVML_LINK_TO_SWITCH;
    }
}

static void read_memory(const struct rm_nvml *nvml, void *gpu, struct rm_gpu_health *health)
{
    unsigned long long errors;
    unsigned corrected, uncorrected, pending, failed;
    int status = nvml->remapped_rows
                     ? nvml->remapped_rows(gpu, &corrected, &uncorrected, &pending, &failed)
                     : RM_NVML_NOT_SUPPORTED;

    if (status == RM_NVML_SUCCESS) {
        health->remap_failed = failed ? RM_YES : RM_NO;
        health->remap_pending = pending;
    } else if (status == RM_NVML_NOT_SUPPORTED) { /* before Ampere, and with MIG */
        health->remap_failed = RM_NO;
    }
    if (nvml->ecc_errors &&
        nvml->ecc_errors(gpu, UNCORRECTED_ERRORS, SINCE_DRIVER_LOADED, &errors) == RM_NVML_SUCCESS)
        health->uncorrected_errors = (double)errors;
}

static enum rm_throttle read_throttle(const struct rm_nvml *nvml, void *gpu)
{
    int (*query)(void *gpu, unsigned long long *reasons) =
        nvml->clock_reasons ? nvml->clock_reasons : nvml->old_clock_reasons;
    unsigned long long reasons;

    if (!query || query(gpu, &reasons) != RM_NVML_SUCCESS)
        return RM_THROTTLE_UNSEEN;
    if (reasons & HW_POWER_BRAKE)
        return RM_THROTTLE_POWER_BRAKE;
    if (reasons & HW_THERMAL)
        return RM_THROTTLE_HARDWARE_HEAT;
    if (reasons & HW_SLOWDOWN)
        return RM_THROTTLE_HARDWARE;
    return reasons & SW_THERMAL ? RM_THROTTLE_HEAT : RM_THROTTLE_NONE;
}

static void read_gpu(const struct rm_nvml *nvml, const char *pci, struct rm_gpu_health *health)
{
    static const struct timespec clock_change = { .tv_nsec = 100000000 };
    void *gpu;
    int status = nvml->by_address(pci, &gpu);

    health->answers = status == RM_NVML_SUCCESS;
    health->lost = status == RM_NVML_GPU_IS_LOST || status == RM_NVML_RESET_REQUIRED;
    if (!health->answers)
        return;
    count_links(nvml, gpu, health);
    read_memory(nvml, gpu, health);
    health->throttle = read_throttle(nvml, gpu);

    /* A slowdown with no cause is also reported while the clocks change, as when NVML starts. */
    if (health->throttle == RM_THROTTLE_HARDWARE) {
        nanosleep(&clock_change, NULL);
        health->throttle = read_throttle(nvml, gpu);
    }
}

struct rm_gpu_health *rm_gather_gpu_health(const struct rm_host *host)
{
    struct rm_gpu_health *gpus = rm_alloc(host->gpu_count, sizeof(*gpus));
    struct rm_nvml nvml;
    bool started = host->gpu_count && rm_nvml_start(&nvml);

    for (size_t i = 0; i < host->gpu_count; i++) {
        gpus[i].uncorrected_errors = NAN;
        if (started && !host->gpus[i].hidden && host->gpus[i].slot.pci)
            read_gpu(&nvml, host->gpus[i].slot.pci, &gpus[i]);
    }
    if (started)
        nvml.stop();
    return gpus;
}
