/* Each rail's device, link and address, and each PCIe link. */
#include <math.h>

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
        rm_check_unknown(context, "Without libibverbs the device cannot be tried.");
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
        rm_check_remedy(context, "See with `sminfo` that a subnet manager runs on this fabric.");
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
        rm_check_fail(context, "%g Gb/s, where %s has %g.", gbps, context->host->machine,
                      published);
    else if (gbps < fastest)
        rm_check_warn(context, "%g Gb/s, where another rail has %g.", gbps, fastest);
    else
        rm_check_pass(context, "%g Gb/s.", gbps);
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
        rm_check_warn(context, "Its GIDs are link-local or RoCE v1, which no router passes.");
    else
        rm_check_pass(context, "GID %d is RoCE v2, with an IP address.", port->gid_index);
}

static void check_headroom(struct rm_doctor_context *context)
{
    double link = rm_slot_bytes_per_s(&context->nic->slot);

    if (context->nic->slot.lanes > 0 && link < context->nic->gbps * 1e9 / 8)
        rm_check_warn(context, "Its PCIe link carries %s, less than the port's %g Gb/s.",
                      rm_show_gbps(link).text, context->nic->gbps);
}

const struct rm_check_row rm_port_checks[] = {
    { RM_ID_DEVICE_OPEN, check_open },       { RM_ID_PORT_STATE, check_state },
    { RM_ID_PORT_RATE, check_rate },         { RM_ID_PORT_GID, check_gid },
    { RM_ID_PCIE_HEADROOM, check_headroom }, { 0 },
};

static void say_unreadable(struct rm_doctor_context *context, const char *what)
{
    rm_check_unknown(context, "The link's %s cannot be seen from here.", what);
    rm_check_remedy(context, "A virtual machine hides it: measure with `railmap-probe bandwidth`.");
}

static void check_width(struct rm_doctor_context *context)
{
    const struct rm_slot *slot = context->slot;

    if (slot->lanes <= 0 || slot->max_lanes <= 0)
        say_unreadable(context, "width");
    else if (slot->lanes < slot->max_lanes)
        rm_check_warn(context, "x%d, and it can do x%d.", slot->lanes, slot->max_lanes);
    else
        rm_check_pass(context, "x%d, its maximum.", slot->lanes);
}

static void check_speed(struct rm_doctor_context *context)
{
    const struct rm_slot *slot = context->slot;

    if (isnan(slot->gt_per_s) || isnan(slot->max_gt_per_s))
        say_unreadable(context, "speed");
    else if (slot->gt_per_s < slot->max_gt_per_s)
        rm_check_warn(context, "%g GT/s, and it can do %g.", slot->gt_per_s, slot->max_gt_per_s);
    else
        rm_check_pass(context, "%g GT/s, its maximum.", slot->gt_per_s);
}

const struct rm_check_row rm_link_checks[] = {
    { RM_ID_PCIE_WIDTH, check_width },
    { RM_ID_PCIE_SPEED, check_speed },
    { 0 },
};
