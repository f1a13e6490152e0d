#include "reports/host_states.h"

#include "base/alloc.h"
#include "topologies/fabric.h"

const struct rm_legend_entry rm_host_classes[] = {
    [RM_HOST_GOOD] = { "good", { RM_SHADE + 2 } },
    [RM_HOST_UNPROVEN] = { "unproven", { RM_MUTED } },
    [RM_HOST_FAILED] = { "failed", { RM_VERMILLION } },
};

/* A spine's fault fails no host, because each still reaches its neighbours at the full rate. */
static bool may_fail_hosts(const struct rm_finding *finding)
{
    return rm_is_cluster_fault(finding) && finding->kind != RM_ID_SLOW_SPINE &&
           finding->kind != RM_ID_DEAD_SPINE;
}

/* Whether a fault that blames no host applies to this one, and no later run has cleared it. */
static bool fails_host(const struct rm_finding *fault, const struct rm_diagnosis *diagnosis,
                       size_t host, const struct rm_fabric *fabric)
{
    for (size_t rail = 0; rail < diagnosis->rail_count; rail++) {
        const struct rm_port_health *port = &diagnosis->ports[host * diagnosis->rail_count + rail];
        bool cleared = port->health == RM_HEALTH_GOOD && (fault->subject || port->run > fault->run);

        if (port->health != RM_HEALTH_ABSENT && !cleared &&
            rm_fault_covers(fault, (struct rm_port_name){ diagnosis->hosts[host], port->nic },
                            fabric))
            return true;
    }
    return false;
}

static bool has_failed_port(const struct rm_diagnosis *diagnosis, size_t host)
{
    for (size_t rail = 0; rail < diagnosis->rail_count; rail++)
        if (diagnosis->ports[host * diagnosis->rail_count + rail].health >= RM_HEALTH_SLOW)
            return true;
    return false;
}

struct rm_host_result *rm_host_results(const struct rm_analysis *analysis)
{
    const struct rm_diagnosis *diagnosis = analysis->diagnosis;
    const struct rm_findings *findings = &diagnosis->findings;
    struct rm_host_result *results = rm_alloc(diagnosis->host_count, sizeof(*results));
    const json_t *record = rm_run_other(analysis->run, "fabric");
    struct rm_fabric *fabric = record ? rm_fabric_from_json(record, NULL) : NULL;
    struct rm_names hosts = { 0 }, good = { 0 };

    rm_names_add_each(&hosts, diagnosis->hosts, diagnosis->host_count);
    rm_names_add_each(&good, diagnosis->good.names, diagnosis->good.count);
    for (size_t host = 0; host < hosts.count; host++)
        results[host].state = rm_names_find(&good, hosts.items[host]) >= 0 ? RM_HOST_GOOD
                              : has_failed_port(diagnosis, host)           ? RM_HOST_FAILED
                                                                           : RM_HOST_UNPROVEN;
    for (size_t i = 0; i < findings->count; i++) {
        const struct rm_finding *finding = &findings->items[i];
        int host = finding->host ? rm_names_find(&hosts, finding->host) : -1;

        if (host >= 0 && !results[host].blamed)
            results[host] = (struct rm_host_result){ RM_HOST_FAILED, true, finding };
    }
    for (size_t i = 0; i < findings->count; i++) {
        const struct rm_finding *fault = &findings->items[i];

        for (size_t host = 0; may_fail_hosts(fault) && host < hosts.count; host++)
            if (!results[host].reason && fails_host(fault, diagnosis, host, fabric))
                results[host] = (struct rm_host_result){ RM_HOST_FAILED, false, fault };
    }
    rm_names_clear(&hosts);
    rm_names_clear(&good);
    rm_fabric_destroy(fabric);
    return results;
}
