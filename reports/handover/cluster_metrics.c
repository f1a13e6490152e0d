/* metrics.prom. Each series has the label `origin`, so that a rehearsal's never look measured. */
#include <math.h>

#include "base/metrics.h"
#include "base/printable.h"
#include "reports/handover/handover_internal.h"

/* Two names may print alike, and a repeated series makes the collector report an error. */
static const char *distinct(struct rm_document *doc, struct rm_names *taken, const char *name)
{
    struct rm_buffer label = { 0 };

    while (*name)
        name = rm_add_printable(&label, name);
    while (rm_names_find(taken, rm_buffer_text(&label)) >= 0)
        rm_buffer_printf(&label, " (%zu)", taken->count);
    rm_names_add(taken, rm_buffer_text(&label));
    return rm_own(doc, rm_buffer_take(&label));
}

static void add_gauge(struct rm_buffer *out, const char *name, const char *help, const char *origin,
                      double value)
{
    rm_metric_start(out, name, "gauge", help);
    rm_metric_add(out, name, RM_LABELS("origin", origin), value);
}

/* Returns when the oldest of the ports' results was measured. */
static double add_ports(struct rm_handover *handover, const char *origin, struct rm_buffer *out)
{
    static const char health_name[] = "railmap_port_health";
    static const char rate_name[] = "railmap_port_rate_bytes_per_second";
    const struct rm_diagnosis *diagnosis = handover->diagnosis;
    size_t oldest = handover->runs->count - 1;
    struct rm_buffer rates = { 0 };
    struct rm_names hosts = { 0 };

    rm_metric_start(out, health_name, "gauge", "1, with the port's health as a label.");
    rm_metric_start(&rates, rate_name, "gauge", "The port's rate over its cable, if measured.");
    for (size_t row = 0; row < diagnosis->host_count; row++) {
        const char *host = distinct(&handover->doc, &hosts, diagnosis->hosts[row]);
        struct rm_names nics = { 0 };

        for (size_t rail = 0; rail < diagnosis->rail_count; rail++) {
            const struct rm_port_health *port =
                &diagnosis->ports[row * diagnosis->rail_count + rail];

            if (port->health == RM_HEALTH_ABSENT)
                continue;

            const char *nic = distinct(&handover->doc, &nics, port->nic);

            rm_metric_add(out, health_name,
                          RM_LABELS("origin", origin, "host", host, "nic", nic, "health",
                                    rm_health_names[port->health]),
                          1);
            rm_metric_add(&rates, rate_name, RM_LABELS("origin", origin, "host", host, "nic", nic),
                          port->bytes_per_s);
            oldest = RM_MIN(oldest, port->run);
        }
        rm_names_clear(&nics);
    }
    rm_buffer_add(out, rates.text);
    rm_buffer_clear(&rates);
    rm_names_clear(&hosts);
    return rm_run_started_s(handover->runs->items[oldest]);
}

char *rm_cluster_metrics_text(struct rm_handover *handover)
{
    static const char verdict[] = "railmap_cluster_verdict", hosts[] = "railmap_cluster_hosts";
    static const char *const states[] = { "good", "bad", "unproven" };
    const struct rm_diagnosis *diagnosis = handover->diagnosis;
    size_t counts[] = { diagnosis->good.count, diagnosis->bad.count, diagnosis->unproven.count };
    const char *origin = rm_origin_names[diagnosis->origin];
    struct rm_buffer out = { 0 };

    rm_metric_start(&out, verdict, "gauge", "1 for the cluster's verdict, and 0 for the others.");
    for (size_t i = 0; rm_cluster_verdict_names[i]; i++)
        rm_metric_add(&out, verdict,
                      RM_LABELS("origin", origin, "verdict", rm_cluster_verdict_names[i]),
                      i == diagnosis->verdict);
    rm_metric_start(&out, hosts, "gauge", "The number of hosts in each state.");
    for (size_t i = 0; i < RM_COUNT(states); i++)
        rm_metric_add(&out, hosts, RM_LABELS("origin", origin, "state", states[i]),
                      (double)counts[i]);
    add_gauge(&out, "railmap_cluster_software_rdma", "1 if the rates are of software RDMA.", origin,
              diagnosis->software);
    add_gauge(&out, "railmap_cluster_usual_rate_bytes_per_second", "The rate of a typical port.",
              origin, diagnosis->software ? NAN : diagnosis->basis.usual_bytes_per_s);
    add_gauge(&out, "railmap_cluster_run_timestamp_seconds", "When the latest run started.", origin,
              rm_run_started_s(handover->runs->items[handover->runs->count - 1]));

    double oldest_s = add_ports(handover, origin, &out);

    add_gauge(&out, "railmap_cluster_oldest_result_timestamp_seconds",
              "When the oldest run that a port's health rests on started.", origin, oldest_s);
    return rm_buffer_take(&out);
}
