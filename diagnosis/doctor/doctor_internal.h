/* What a check is given, and how it answers. A new check is a function and a row in its table. */
#pragma once

#include "diagnosis/doctor.h"

struct rm_doctor_context {
    const struct rm_host *host;
    const struct rm_facts *facts;
    size_t rails, usable_rails;

    /* Set for the checks of a port, of a GPU, of a PCIe link, and of a setting. */
    const struct rm_nic *nic;
    const struct rm_port_facts *port;
    const struct rm_gpu *gpu;
    const struct rm_gpu_health *health;
    const struct rm_slot *slot;
    const char *value;

    struct rm_doctor *doctor;
    const struct rm_check_row *row;
    const char *subject;
};

/* A table of these ends with a zeroed row. A check that does not apply says nothing. */
struct rm_check_row {
    enum rm_finding_id kind;
    void (*run)(struct rm_doctor_context *context);
    const char *variable; /* if not NULL, the check runs only when this variable is set */
};

extern const struct rm_check_row rm_host_checks[], rm_port_checks[], rm_link_checks[],
    rm_gpu_checks[], rm_gpu_health_checks[], rm_gpudirect_checks[], rm_nccl_checks[],
    rm_launch_checks[];

/* Adds a line, with the remedy of the row's kind. The message does not repeat the subject. */
RM_PRINTF(3)
void rm_check_say(struct rm_doctor_context *context, enum rm_severity status, const char *format,
                  ...);

#define rm_check_pass(context, ...) rm_check_say(context, RM_SEVERITY_PASS, __VA_ARGS__)
#define rm_check_unknown(context, ...) rm_check_say(context, RM_SEVERITY_UNKNOWN, __VA_ARGS__)
#define rm_check_warn(context, ...) rm_check_say(context, RM_SEVERITY_WARN, __VA_ARGS__)
#define rm_check_fail(context, ...) rm_check_say(context, RM_SEVERITY_FAIL, __VA_ARGS__)

/* Replaces the remedy of the last line. */
void rm_check_remedy(struct rm_doctor_context *context, const char *remedy);

bool rm_check_is_nvidia(const struct rm_gpu *gpu);
bool rm_check_is_mlx5(const struct rm_nic *nic);

/* Another setting's value, or NULL. */
const char *rm_check_setting(const struct rm_doctor_context *context, const char *name);
