/* The few NVML calls that railmap makes, declared here so that building needs no NVIDIA header. */
#pragma once

#include <stdbool.h>

enum {
    RM_NVML_SUCCESS = 0,
    RM_NVML_INVALID_ARGUMENT = 2,
    RM_NVML_NOT_SUPPORTED = 3,
    RM_NVML_GPU_IS_LOST = 15,
    RM_NVML_RESET_REQUIRED = 16,
};
enum { RM_NVML_LINK_TO_SWITCH = 2, RM_NVML_MAX_LINKS = 36 };

struct nvml_fabric_info;
struct nvml_pci_info;
struct nvml_field;

/* From `mig_mode` on, an older driver may lack a call, which is then NULL. */
struct rm_nvml {
    int (*start)(void), (*stop)(void);
    int (*by_address)(const char *bus_id, void **gpu);
    int (*by_uuid)(const char *uuid, void **device);
    int (*uuid)(void *gpu, char *text, unsigned size),
        (*name)(void *gpu, char *text, unsigned size);
    int (*link_state)(void *gpu, unsigned link, int *active);
    int (*link_address)(void *gpu, unsigned link, struct nvml_pci_info *remote);
    int (*mig_mode)(void *gpu, unsigned *current, unsigned *pending);
    int (*serial)(void *gpu, char *text, unsigned size);
    int (*mig_parent)(void *device, void **gpu);
    int (*link_kind)(void *gpu, unsigned link, int *kind);
    int (*fabric)(void *gpu, struct nvml_fabric_info *info);
    int (*fields)(void *gpu, int count, struct nvml_field *fields);
    int (*ecc_errors)(void *gpu, int kind, int period, unsigned long long *count);
    int (*remapped_rows)(void *gpu, unsigned *corrected, unsigned *uncorrected, unsigned *pending,
                         unsigned *failed);
    int (*clock_reasons)(void *gpu, unsigned long long *reasons),
        (*old_clock_reasons)(void *gpu, unsigned long long *reasons);
};

/* Loads and starts NVML. If that works, the caller calls `stop`. */
bool rm_nvml_start(struct rm_nvml *nvml);

/* Returns NVML's status. A link that sleeps to save power is up. */
int rm_nvml_link_is_up(const struct rm_nvml *nvml, void *gpu, unsigned link, bool *up);
