/* Each port's link rate, which links are slower by design, and what the uplinks can carry. */
#include <stdlib.h>

#include "base/text.h"
#include "diagnosis/cluster/cluster_internal.h"
#include "topologies/fabric.h"
#include "topologies/source.h"

/* NULL unless the port's host reports a rate for it. */
static const struct rm_nic *nic_of(const struct rm_cluster_context *context, int port)
{
    const struct rm_nic *nic = rm_context_nic(context, port);

    return nic && nic->gbps > 0 ? nic : NULL;
}

/* A NIC with the highest rate that a tenth of the rail's ports report, or NULL. */
static const struct rm_nic *fastest_nic(const struct rm_cluster_context *context, int rail)
{
    struct rm_values rates = { 0 };
    const struct rm_nic *nic, *fastest = NULL;
    int end = (int)(context->fleet_count * context->rails.count);

    for (int port = rail; port < end; port += (int)context->rails.count)
        if ((nic = nic_of(context, port)))
            rm_values_add(&rates, nic->gbps);
    rm_values_sort(&rates);
    for (int port = rail; rates.count && !fastest; port += (int)context->rails.count)
        if ((nic = nic_of(context, port)) &&
            nic->gbps == rates.items[rates.count - 1 - rates.count / 10])
            fastest = nic;
    rm_values_clear(&rates);
    return fastest;
}

/* A few hosts may all have the same link trained down. Most other rails of that model show it. */
static const struct rm_nic *fastest_of_model(const struct rm_nic *const *nics, size_t rails,
                                             const struct rm_nic *own)
{
    const struct rm_nic *faster = own;
    size_t count = 0;

    for (size_t rail = 0; own && own->role == RM_ROLE_FABRIC && rail < rails; rail++)
        if (nics[rail] && nics[rail]->gbps > own->gbps &&
            rm_text_equal(nics[rail]->slot.pci_id, own->slot.pci_id))
            faster = count++ ? faster : nics[rail];
    return 2 * count > rails ? faster : own;
}

/*
 * Links train down one at a time. So slower links are by design only on hosts that have no others,
 * if several hosts have them, and those have another model of NIC or are over a third of all.
 */
static void find_slower_links(struct rm_cluster_context *context)
{
    size_t rails = context->rails.count, hosts = context->fleet_count, slower_hosts = 0;
    const struct rm_nic **fastest = rm_alloc(rails, sizeof(*fastest)), *nic;
    struct {
        size_t slower, others;
        bool other_model;
    } *counts = rm_alloc(hosts, sizeof(*counts));
    bool trusted = false;

    for (size_t rail = 0; rail < rails; rail++)
        fastest[rail] = fastest_nic(context, (int)rail);
    for (size_t rail = 0; rail < rails; rail++)
        fastest[rail] = fastest_of_model(fastest, rails, fastest[rail]);
    for (int port = 0; port < (int)(hosts * rails); port++) {
        if (!(nic = nic_of(context, port)))
            continue;
        ++*(nic->gbps < fastest[rm_rail_of(context, port)]->gbps
                ? &counts[rm_host_of(context, port)].slower
                : &counts[rm_host_of(context, port)].others);
        counts[rm_host_of(context, port)].other_model |=
            !rm_text_equal(nic->slot.pci_id, fastest[rm_rail_of(context, port)]->slot.pci_id);
    }
    for (size_t host = 0; host < hosts; host++) {
        slower_hosts += counts[host].slower && !counts[host].others;
        trusted |= counts[host].slower && !counts[host].others && !context->in_question[host];
    }
    for (size_t host = 0; host < hosts; host++)
        context->slower_by_design[host] = counts[host].slower && !counts[host].others && trusted &&
                                          slower_hosts > 1 &&
                                          (counts[host].other_model || slower_hosts * 3 > hosts);
    for (int port = 0; port < (int)context->port_count; port++) {
        struct rm_port_name name = rm_context_port_name(context, port);

        if ((nic = nic_of(context, port)) && nic->gbps < fastest[rm_rail_of(context, port)]->gbps &&
            nic->state != RM_PORT_DOWN && !context->slower_by_design[rm_host_of(context, port)])
            rm_cluster_report(context, RM_ID_ODD_PORT_RATE, name.host, name.nic,
                              "%s %s has port rate %g Gb/s, where others have %g Gb/s.", name.host,
                              name.nic, nic->gbps, fastest[rm_rail_of(context, port)]->gbps)
                ->evidence = "Its host reports this rate for the link.";
    }
    free((void *)fastest);
    free(counts);
}

static double machine_gbps(const char *machine)
{
    struct rm_host *host = machine ? rm_host_builtin(machine, &(struct rm_error){ 0 }) : NULL;
    double gbps = NAN;

    for (size_t nic = 0; host && nic < host->nic_count; nic++)
        if (host->nics[nic].role == RM_ROLE_FABRIC && host->nics[nic].gbps > 0)
            gbps = fmax(gbps, host->nics[nic].gbps);
    rm_host_destroy(host);
    return gbps;
}

/* A leaf with far fewer uplinks than most has lost some, so it is held to the usual capacity. */
static void allow_for_oversubscription(struct rm_cluster_context *context)
{
    const struct rm_fabric *fabric = context->fabric;
    double *down_gbps = rm_alloc(fabric->switch_count, sizeof(*down_gbps));
    struct rm_values uplinks = { 0 };
    struct rm_test *test;

    for (size_t port = 0; port < context->port_count; port++)
        if (context->ports[port].leaf >= 0)
            down_gbps[context->leaves[context->ports[port].leaf].index] +=
                context->ports[port].link_gbps;
    for (size_t leaf = 0; leaf < context->leaf_count; leaf++)
        rm_values_add(&uplinks, fabric->switches[context->leaves[leaf].index].uplink_gbps);

    double usual_gbps = rm_values_take_median(&uplinks);

    RM_EACH_TEST (test, &context->tests) {
        for (int end = 0; usual_gbps > 0 && rm_is_loaded(test) && end < 2; end++) {
            int leaf = context->ports[test->ends[end]].leaf;

            if (leaf < 0)
                continue;

            int index = context->leaves[leaf].index;
            double up_gbps = fabric->switches[index].uplink_gbps;

            up_gbps = up_gbps > 0.8 * usual_gbps ? up_gbps : usual_gbps;
            test->design = fmin(test->design, up_gbps / down_gbps[index]);
        }
    }
    free(down_gbps);
}

void rm_links_choose(struct rm_cluster_context *context, const char *machine)
{
    struct rm_baseline *basis = &context->diagnosis->basis;
    struct rm_findings *warnings = &context->diagnosis->warnings;
    double named_gbps = machine_gbps(machine);

    context->slower_by_design = rm_alloc(context->fleet_count, sizeof(bool));
    find_slower_links(context);
    basis->link_gbps = NAN;
    for (size_t i = 0; i < context->port_count; i++) {
        struct rm_port_context *port = &context->ports[i];
        const struct rm_nic *nic = nic_of(context, (int)i);

        if (context->diagnosis->software)
            port->link_gbps = NAN;
        else if (!(port->link_gbps > 0))
            port->link_gbps = basis->marks.link_gbps > 0 ? basis->marks.link_gbps
                              : nic                      ? nic->gbps
                                                         : named_gbps;
        if (port->present)
            basis->link_gbps = fmax(basis->link_gbps, port->link_gbps);
    }
    for (size_t i = 0; i < context->port_count; i++) {
        struct rm_port_name name = rm_context_port_name(context, (int)i);
        struct rm_port_context *port = &context->ports[i];

        port->scale = fmin(port->link_gbps / basis->link_gbps, 1);
        if (port->scale < 1 && !nic_of(context, (int)i) && port->present &&
            !rm_findings_have(warnings, RM_ID_HOSTS_DIFFER))
            rm_warn_with(
                warnings, RM_ID_HOSTS_DIFFER, "Check that no link has trained down.",
                "Some links are slower than %g Gb/s, and are judged by their own rate. The "
                "first is %s %s, at %g Gb/s.",
                basis->link_gbps, name.host, name.nic, port->link_gbps);
    }
    if (context->fabric)
        allow_for_oversubscription(context);
}
