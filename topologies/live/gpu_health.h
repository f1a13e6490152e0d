/* What NVML reports of a GPU's links, memory and clocks. */
#pragma once

#include "topologies/host.h"

/* Idling, application clocks and a power cap are no throttling. */
enum rm_throttle {
    RM_THROTTLE_UNSEEN,
    RM_THROTTLE_NONE,
    RM_THROTTLE_HEAT,
    RM_THROTTLE_HARDWARE,
    RM_THROTTLE_HARDWARE_HEAT,
    RM_THROTTLE_POWER_BRAKE,
};

struct rm_gpu_health {
    bool answers, lost;
    bool links_known;
    bool switched; /* a link that is up leads to an NVSwitch */
    int links_up, links_down;
    double uncorrected_errors; /* since the driver loaded; NaN if unknown */
    enum rm_tristate remap_failed;
    bool remap_pending;
    enum rm_throttle throttle;
};

/* One for each of the live host's GPUs. The caller frees the array. */
struct rm_gpu_health *rm_gather_gpu_health(const struct rm_host *host);
