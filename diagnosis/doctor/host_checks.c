/* What the host and the job's limits must offer, whatever the state of its ports. */
#include <math.h>

#include "base/input.h"
#include "base/text.h"
#include "base/units.h"
#include "diagnosis/doctor/doctor_internal.h"

enum { BOARD_GPUS = 4 }; /* the fewest on a board that is built with equal rails for each */

/* Most shells and Docker default to 64 MiB or less, and jobs need 1 GiB. */
static const double default_limit_bytes = 64.0 * RM_MIB, ample_bytes = 1024.0 * RM_MIB;

static void check_verbs_library(struct rm_doctor_context *context)
{
    if (context->facts->verbs_library)
        rm_check_pass(context, "libibverbs loads.");
    else
        rm_check_fail(context, "libibverbs does not load: %s.",
                      context->facts->verbs_fault ? context->facts->verbs_fault
                                                  : "it was not found");
}

/* Whether one more rail would give each GPU as many. A hidden port has a check of its own. */
static bool is_one_rail_short(const struct rm_doctor_context *context)
{
    const struct rm_host *host = context->host;

    for (size_t i = 0; i < host->nic_count; i++)
        if (host->nics[i].hidden)
            return false;
    for (size_t i = 0; i < host->gpu_count; i++)
        if (host->gpus[i].hidden)
            return false;
    return host->gpu_count >= BOARD_GPUS && (context->rails + 1) % host->gpu_count == 0;
}

static void check_devices(struct rm_doctor_context *context)
{
    const struct rm_host *host = context->host;
    size_t bare = context->facts->bare_adapters, software = 0;

    for (size_t i = 0; i < host->nic_count; i++)
        software += host->nics[i].software && host->nics[i].role == RM_ROLE_FABRIC;
    if (!host->nic_count && bare) {
        rm_check_fail(context, "Found %zu RDMA adapter%s, but no verbs device.", bare,
                      rm_plural(bare));
        rm_check_remedy(context, "Load the driver (`modprobe` mlx5_ib, bnxt_re or efa); in a "
                                 "container, use the host's network or an RDMA device plug-in.");
    } else if (!host->nic_count) {
        rm_check_fail(context, "There is no RDMA device.");
    } else if (!context->rails) {
        rm_check_fail(context, "No RDMA port can serve as a rail (%s: %s).", host->nics[0].name,
                      host->nics[0].role_reason);
    } else if (is_one_rail_short(context)) {
        rm_check_warn(context, "There are %zu rails for %zu GPUs, so a NIC may be missing.",
                      context->rails, host->gpu_count);
        rm_check_remedy(context, "Compare `lspci` with `ibstat`, and look in the kernel log for a "
                                 "card or a driver that failed.");
    } else {
        rm_check_pass(context, "%zu rail%s%s.", context->rails, rm_plural(context->rails),
                      software ? " of software RDMA, whose rates say nothing about a NIC's" : "");
    }
}

/* A pod also lists its virtual functions' cards, other pods' functions, and other networks. */
static bool would_be_a_rail(const struct rm_host *host, const struct rm_nic *nic)
{
    for (size_t i = 0; i < host->nic_count && !nic->virtual_function; i++) {
        const struct rm_nic *rail = &host->nics[i];

        if (rail->role == RM_ROLE_FABRIC && !rail->virtual_function && rail->layer == nic->layer &&
            !(nic->gbps <= rail->gbps / 2))
            return true;
    }
    return false;
}

static void check_hidden_ports(struct rm_doctor_context *context)
{
    const struct rm_host *host = context->host;
    size_t gpus = 0;

    /* A job with some of the GPUs, and a rail for each, has its share of the host. */
    for (size_t i = 0; i < host->gpu_count; i++)
        gpus += !host->gpus[i].hidden;
    if (gpus && gpus < host->gpu_count && context->rails >= gpus)
        return;
    for (size_t i = 0; i < host->nic_count; i++) {
        context->subject = rm_host_nic_label(host, i);
        if (host->nics[i].hidden && would_be_a_rail(host, &host->nics[i]))
            rm_check_warn(
                context,
                "The device is listed, but its file in /dev/infiniband is missing or forbidden.");
    }
}

static void check_memlock(struct rm_doctor_context *context)
{
    double bytes = context->facts->memlock_bytes;

    if (isnan(bytes))
        rm_check_unknown(context, "The limit on locked memory could not be read.");
    else if (isinf(bytes))
        rm_check_pass(context, "Locked memory is unlimited.");
    else if (context->facts->memlock_exempt && rm_check_setting(context, "KUBERNETES_SERVICE_HOST"))
        rm_check_pass(context, "This pod has IPC_LOCK, so it may lock any amount of memory.");
    else if (context->facts->memlock_exempt)
        rm_check_warn(
            context,
            "Locked memory is limited to %s. This process is privileged and exempt, but a "
            "user's job is not.",
            rm_show_size((int64_t)bytes).text);
    else
        rm_check_say(context, bytes < ample_bytes ? RM_SEVERITY_FAIL : RM_SEVERITY_WARN,
                     "Locked memory is limited to %s, and queues and registered buffers count "
                     "against that.",
                     rm_show_size((int64_t)bytes).text);
}

static void check_shm(struct rm_doctor_context *context)
{
    double bytes = context->facts->shm_free_bytes;

    if (bytes >= ample_bytes)
        rm_check_pass(context, "/dev/shm has at least 1 GiB free.");
    else
        rm_check_say(
            context,
            bytes <= default_limit_bytes && context->host->gpu_count > 1 ? RM_SEVERITY_FAIL
                                                                         : RM_SEVERITY_WARN,
            "/dev/shm has %s free, and NCCL and MPI pass messages within a host through it.",
            rm_show_size((int64_t)bytes).text);
}

static void check_topology(struct rm_doctor_context *context)
{
    const struct rm_host *host = context->host;
    bool healthy = true;

    for (size_t i = 0; i < host->warnings.count; i++) {
        const struct rm_finding *warning = &host->warnings.items[i];

        if (!rm_text_starts(warning->id, "topology-"))
            continue;
        rm_check_say(context,
                     warning->kind == RM_ID_TOPOLOGY_FLAT ? RM_SEVERITY_UNKNOWN : RM_SEVERITY_WARN,
                     "%s", warning->message);
        rm_check_remedy(context, warning->remedy);
        healthy = false;
    }
    if (host->overlay && !host->paths_hidden && healthy)
        rm_check_pass(context, "The PCI tree is hidden, and %s describes it.", host->overlay);
    else if (host->gpu_count && !host->paths_hidden && healthy)
        rm_check_pass(context, "The PCI tree is visible.");
}

/* Repeats the warnings of the row's kind that reading the host gave. */
static void repeat_warnings(struct rm_doctor_context *context)
{
    const struct rm_findings *warnings = &context->host->warnings;

    for (size_t i = 0; i < warnings->count; i++) {
        if (warnings->items[i].kind == context->row->kind) {
            rm_check_warn(context, "%s", warnings->items[i].message);
            rm_check_remedy(context, warnings->items[i].remedy);
        }
    }
}

const struct rm_check_row rm_host_checks[] = {
    { RM_ID_VERBS_LIBRARY, check_verbs_library },
    { RM_ID_RDMA_DEVICES, check_devices },
    { RM_ID_DEVICE_HIDDEN, check_hidden_ports },
    { RM_ID_MEMLOCK, check_memlock },
    { RM_ID_SHM, check_shm },
    { RM_ID_TOPOLOGY, check_topology },
    { RM_ID_RAIL_SUBNETS, repeat_warnings },
    { RM_ID_PORT_STATE, repeat_warnings },
    { RM_ID_PCIE_WIDTH, repeat_warnings },
    { RM_ID_DATA_DIRECT, repeat_warnings },
    { 0 },
};
