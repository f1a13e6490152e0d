/* Each rail's device, link and address, and each PCIe link. */
#include <math.h>

#include "base/text.h"
#include "base/units.h"
#include "diagnosis/doctor/doctor_internal.h"
#include "topologies/consistency.h"
#include "topologies/source.h"

static void check_open(struct rm_doctor_context *context)
{
    if (context->port->opens == RM_YES)
        rm_check_pass(context, "The device opens.");
    else if (context->port->opens == RM_NO)
        rm_check_fail(context, "The device is listed but cannot be opened: %s.",
                      context->port->open_fault);
    else
        rm_check_unknown(context, "Without libibverbs the device cannot be tested.");
}

static void check_state(struct rm_doctor_context *context)
{
    switch (context->nic->state) {
    case RM_PORT_ACTIVE:
        rm_check_pass(context, "The port is active.");
        break;
    case RM_PORT_DOWN:
        rm_check_fail(context, "The port is down.");
        break;
    case RM_PORT_INIT:
        rm_check_fail(context, "The link is up, but the port has not been made active.");
        rm_check_remedy(context, "Run `sminfo` to check that this fabric has a subnet manager.");
        break;
    case RM_PORT_UNKNOWN:
        rm_check_unknown(context, "The port's state could not be read.");
        break;
    }
}

/* The port's rate on the matching built-in machine. It is the only check if all rails are slow. */
static double published_gbps(const struct rm_doctor_context *context)
{
    struct rm_host *machine =
        context->host->machine ? rm_host_builtin(context->host->machine, NULL) : NULL;
    const struct rm_nic *nic = machine ? rm_host_nic_at(machine, context->nic->slot.pci) : NULL;
    double gbps = nic ? nic->gbps : NAN;

    rm_host_destroy(machine);
    return gbps;
}

static void check_rate(struct rm_doctor_context *context)
{
    double gbps = context->nic->gbps, published = published_gbps(context), fastest = 0;

    if (context->nic->software || context->nic->state == RM_PORT_DOWN)
        return;
    for (size_t i = 0; i < context->host->nic_count; i++)
        if (context->host->nics[i].role == RM_ROLE_FABRIC)
            fastest = fmax(fastest, context->host->nics[i].gbps);
    if (isnan(gbps))
        rm_check_unknown(context, "The port's rate could not be read.");
    else if (gbps < published)
        rm_check_fail(context, "The port runs at %g Gb/s, but on %s it should run at %g.", gbps,
                      context->host->machine, published);
    else if (gbps < fastest)
        rm_check_warn(context, "The port runs at %g Gb/s, but another rail runs at %g.", gbps,
                      fastest);
    else
        rm_check_pass(context, "The port runs at %g Gb/s.", gbps);
}

static void check_gid(struct rm_doctor_context *context)
{
    const struct rm_port_facts *port = context->port;

    if (context->nic->state == RM_PORT_DOWN)
        return;
    if (port->gid == RM_GID_UNSEEN)
        rm_check_unknown(context, "The GID table could not be read.");
    else if (port->gid == RM_GID_NONE)
        rm_check_fail(context, "The port has no GID.");
    else if (port->gid == RM_GID_INFINIBAND || context->nic->layer != RM_LAYER_ETHERNET)
        rm_check_pass(context, "The port has a GID.");
    else if (port->gid == RM_GID_LINK_LOCAL)
        rm_check_warn(context,
                      "Its GIDs are link-local or RoCE v1, so its traffic cannot cross a router.");
    else
        rm_check_pass(context, "GID %d is RoCE v2, with an IP address.", port->gid_index);
}

/* Two limited members of a partition cannot talk to each other. */
static void check_pkey(struct rm_doctor_context *context)
{
    const struct rm_port_facts *port = context->port;
    long index = context->facts->pkey_index;
    /* Jobs may set the index where doctor does not see it, as under Slurm's health check. */
    bool left_to_jobs = port->full_pkey_index >= 0 && !rm_check_setting(context, "NCCL_IB_PKEY");
    enum rm_severity status =
        context->host->gpu_count && !left_to_jobs ? RM_SEVERITY_FAIL : RM_SEVERITY_WARN;

    if (context->nic->layer != RM_LAYER_INFINIBAND || context->nic->state != RM_PORT_ACTIVE)
        return;
    if (!port->pkeys_seen) {
        rm_check_unknown(context, "The P_Key table could not be read.");
        rm_check_remedy(context, "Give the container the host's /sys/class/infiniband.");
        return;
    }
    if (port->full_pkey_index >= 0 && port->full_pkey_index == index) {
        rm_check_pass(context, "NCCL's P_Key, at index %ld, is a full member.", index);
        return;
    }
    if (port->pkey < 0)
        rm_check_fail(context,
                      "NCCL_IB_PKEY is an index into the P_Key table, which has no entry %ld.",
                      index);
    else if (port->pkey & RM_PKEY_PARTITION_BITS)
        rm_check_say(context, status,
                     "NCCL uses P_Key index %ld, where 0x%04x is a limited member, and two limited "
                     "members cannot communicate.",
                     index, (unsigned)port->pkey);
    else
        rm_check_say(context, status, "NCCL uses P_Key index %ld, which is empty.", index);
    if (port->full_pkey_index >= 0)
        rm_check_remedy(context, rm_names_keepf(&context->doctor->checks.strings,
                                                "Set NCCL_IB_PKEY=%d, the index of a full member.",
                                                port->full_pkey_index));
}

/* Without data-direct the port still works, through the CPU and below its rate. */
static void check_data_direct(struct rm_doctor_context *context)
{
    const char *setting = rm_check_setting(context, "NCCL_IB_DATA_DIRECT"), *cause, *remedy;
    const struct rm_facts *facts = context->facts;

    if (!context->nic->data_direct)
        return;
    /* The host's own line reports that functions are missing. */
    if (!context->nic->dma.pci && rm_findings_have(&context->host->warnings, RM_ID_DATA_DIRECT))
        return;
    if (rm_text_equal(setting, "0")) {
        cause = "NCCL_IB_DATA_DIRECT is 0";
        remedy = "Unset it.";
    } else if (facts->gpu_dmabuf == RM_NO) {
        cause = "the GPU driver exports no dma-buf";
        remedy = "Use NVIDIA's open kernel driver.";
    } else if (!facts->data_direct_library) {
        cause = "libmlx5 has no mlx5dv_reg_dmabuf_mr";
        remedy = "Install rdma-core 54 or later, or DOCA's; in a container, install it there.";
    } else if (context->port->dmabuf == RM_NO || context->port->data_direct == RM_NO) {
        cause = "the kernel's mlx5 driver does not offer it";
        remedy =
            "Use DOCA's driver or Linux 6.12 or later, with mlx5_ib bound to the DMA function.";
    } else if (facts->gpu_dmabuf == RM_YES && context->port->data_direct == RM_YES) {
        rm_check_pass(context, "It reaches its GPU by data-direct.");
        return;
    } else {
        rm_check_unknown(context, "Data-direct could not be tested.");
        return;
    }
    rm_check_warn(context, "Data-direct cannot be used, so GPU traffic cannot fill the port: %s.",
                  cause);
    rm_check_remedy(context, remedy);
}

static void check_headroom(struct rm_doctor_context *context)
{
    double link = rm_slot_bytes_per_s(&context->nic->slot);

    if (!context->nic->data_direct && context->nic->slot.lanes > 0 &&
        link < context->nic->gbps * 1e9 / 8)
        rm_check_warn(context, "Its PCIe link carries %s, less than the port's %g Gb/s.",
                      rm_show_gbps(link).text, context->nic->gbps);
}

const struct rm_check_row rm_port_checks[] = {
    { RM_ID_DEVICE_OPEN, check_open },       { RM_ID_PORT_STATE, check_state },
    { RM_ID_PORT_RATE, check_rate },         { RM_ID_PORT_GID, check_gid },
    { RM_ID_PORT_PKEY, check_pkey },         { RM_ID_DATA_DIRECT, check_data_direct },
    { RM_ID_PCIE_HEADROOM, check_headroom }, { 0 },
};

static void say_unreadable(struct rm_doctor_context *context, const char *what)
{
    rm_check_unknown(context, "The PCIe link's %s cannot be read here.", what);
    rm_check_remedy(context,
                    "A VM or a virtual function hides it: measure with `railmap-probe bandwidth`.");
}

static void check_width(struct rm_doctor_context *context)
{
    const struct rm_slot *slot = context->slot;

    if (slot->lanes <= 0 || slot->max_lanes <= 0)
        say_unreadable(context, "width");
    else if (slot->lanes < slot->max_lanes)
        rm_check_warn(context, "The PCIe link runs at x%d, but can do x%d.", slot->lanes,
                      slot->max_lanes);
    else
        rm_check_pass(context, "The PCIe link runs at x%d, its maximum.", slot->lanes);
}

/* PCIe 6 devices are built into hosts whose CPUs and switches have PCIe 5. */
static bool is_at_platform_speed(const struct rm_host *host, const struct rm_slot *slot)
{
    enum { GEN5_GT_PER_S = 32 };
    const struct rm_bridge *above = slot->bridge < 0 ? NULL : &host->bridges[slot->bridge];

    return slot->gt_per_s >= GEN5_GT_PER_S &&
           !(above && above->is_switch && above->slot.max_gt_per_s > slot->gt_per_s);
}

static void check_speed(struct rm_doctor_context *context)
{
    const struct rm_slot *slot = context->slot;

    if (isnan(slot->gt_per_s) || isnan(slot->max_gt_per_s))
        say_unreadable(context, "speed");
    else if (slot->gt_per_s < slot->max_gt_per_s && is_at_platform_speed(context->host, slot))
        rm_check_pass(context, "The PCIe link runs at %g GT/s, as on any PCIe 5 host.",
                      slot->gt_per_s);
    else if (slot->gt_per_s < slot->max_gt_per_s)
        rm_check_warn(context, "The PCIe link runs at %g GT/s, but can do %g.", slot->gt_per_s,
                      slot->max_gt_per_s);
    else
        rm_check_pass(context, "The PCIe link runs at %g GT/s, its maximum.", slot->gt_per_s);
}

const struct rm_check_row rm_link_checks[] = {
    { RM_ID_PCIE_WIDTH, check_width },
    { RM_ID_PCIE_SPEED, check_speed },
    { 0 },
};
