/* Congestion counters blame nobody. A slow finding shows those that rose on its ports. */
#include <stdlib.h>

#include "base/buffer.h"
#include "base/text.h"
#include "diagnosis/cluster/cluster_internal.h"
#include "results/counters.h"
#include "topologies/port_counters.h"

static bool is_slow_network(const struct rm_finding *finding)
{
    static const enum rm_finding_id kinds[] = {
        RM_ID_SLOW_PORT,     RM_ID_SLOW_HOST,       RM_ID_SLOW_PAIR,    RM_ID_SLOW_LEAF,
        RM_ID_SLOW_UPLINK,   RM_ID_SLOW_SPINE,      RM_ID_SLOW_RAIL,    RM_ID_SLOW_CLUSTER,
        RM_ID_UNEVEN_RAIL,   RM_ID_UNCLEAR_PORT,    RM_ID_UNCLEAR_HOST, RM_ID_DOUBTFUL_PAIR,
        RM_ID_DOUBTFUL_PORT, RM_ID_UNPROVEN_ROUTES,
    };

    for (size_t i = 0; i < RM_COUNT(kinds); i++)
        if (finding->kind == kinds[i])
            return true;
    return false;
}

static void mark(const struct rm_cluster_context *context, struct rm_port_name name, bool *ports)
{
    int host = name.host ? rm_names_find(&context->hosts, name.host) : -1;
    int rail = name.nic ? rm_names_find(&context->rails, name.nic) : -1;
    int one = name.host && name.nic ? rm_context_port(context, name.host, name.nic) : -1;

    if (one >= 0)
        ports[one] = true;
    for (int port = 0; !(name.host && name.nic) && port < (int)context->port_count; port++)
        ports[port] |= (!name.host || rm_host_of(context, port) == host) &&
                       (!name.nic || rm_rail_of(context, port) == rail);
}

/* `by_port` has an object of rises for each port, or NULL. */
static void add_evidence(struct rm_cluster_context *context, struct rm_finding *finding,
                         json_t *const *by_port)
{
    bool *ports = rm_alloc(context->port_count, sizeof(*ports));
    json_t *totals = json_object(), *rise;
    struct rm_buffer list = { 0 };
    const char *name;

    for (size_t i = 0; i < finding->suspect_count; i++)
        mark(context, finding->suspects[i], ports);
    if (!finding->suspect_count)
        mark(context, (struct rm_port_name){ finding->host, finding->nic }, ports);
    for (size_t port = 0; port < context->port_count; port++)
        json_object_foreach (ports[port] ? by_port[port] : NULL, name, rise)
            json_object_set_new(
                totals, name,
                json_real(json_real_value(json_object_get(totals, name)) + json_real_value(rise)));
    json_object_foreach (totals, name, rise)
        rm_buffer_printf(&list, "%s%s by %.0f", list.length ? ", " : "", name,
                         json_real_value(rise));
    if (list.length)
        finding->evidence =
            RM_TEXT(context, "%s%sCongestion counters rose there: %s.",
                    rm_or_empty(finding->evidence), finding->evidence ? " " : "", list.text);
    rm_buffer_clear(&list);
    json_decref(totals);
    free(ports);
}

void rm_show_congestion(struct rm_cluster_context *context)
{
    struct rm_findings *findings = &context->diagnosis->findings;
    json_t **by_port = rm_alloc(context->port_count, sizeof(*by_port));
    size_t count, congested = 0;
    struct rm_counter_sum *sums = rm_counters_sum(context->run, &count);

    for (size_t i = 0; i < count; i++) {
        const struct rm_finding *noted = &sums[i].note->finding;
        const struct rm_port_counter *counter = rm_port_counter_named(noted->id);
        int port = rm_context_port(context, noted->host, noted->nic);

        if (port < 0 || !counter || counter->meaning != RM_COUNTS_CONGESTION || sums[i].rise <= 0)
            continue;
        if (!by_port[port])
            by_port[port] = json_object();
        json_object_set_new(by_port[port], counter->name, json_real(sums[i].rise));
        congested++;
    }

    for (size_t i = 0; congested && i < findings->count; i++)
        if (is_slow_network(&findings->items[i]))
            add_evidence(context, &findings->items[i], by_port);
    for (size_t port = 0; port < context->port_count; port++)
        json_decref(by_port[port]);
    free(by_port);
    free(sums);
}
