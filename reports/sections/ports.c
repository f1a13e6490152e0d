/* The pairs probe: every port, the rounds that tested them, and the host lists. */
#include "base/json.h"
#include "reports/host_states.h"
#include "reports/sections/sections.h"
#include "results/counters.h"
#include "topologies/port_counters.h"

enum { MOST_ROWS = 200 };

/* Adds the PCI address and the LID, by which a vendor finds the port. */
static void add_addresses(struct rm_sheet *table, const struct rm_run_host *host, const char *nic)
{
    json_t *ports = host ? json_object_get(host->details, "ports") : NULL, *device;
    int64_t lid = rm_json_get_count(json_object_get(ports, nic), "lid");
    const char *pci = NULL;
    size_t i;

    json_array_foreach (host ? json_object_get(host->topology, "nics") : NULL, i, device)
        if (rm_text_equal(rm_json_get_string(device, "name"), nic))
            pci = rm_json_get_string(device, "pci");
    rm_sheet_add(table, pci);
    rm_sheet_numbers(table, lid > 0 ? (double)lid : NAN);
}

static void add_troubled_ports(struct rm_report *report)
{
    enum { MOST_UNFOLDED = 16 };
    const struct rm_diagnosis *diagnosis = report->diagnosis;
    struct rm_sheet table =
        rm_sheet_make(rm_say(report->doc, "Host|NIC|State|Rate|%s|Transfers|PCI address|LID",
                             rm_share_heading(report->doc, &diagnosis->basis)));

    for (size_t i = 0; i < diagnosis->host_count * diagnosis->rail_count; i++) {
        const struct rm_port_health *port = &diagnosis->ports[i];
        const char *host = diagnosis->hosts[i / diagnosis->rail_count];
        const char *nic = port->nic;

        if (port->health <= RM_HEALTH_GOOD)
            continue;
        rm_sheet_add(&table, host, nic, rm_health_names[port->health],
                     RM_IF_KNOWN(rm_show_gbps, port->bytes_per_s),
                     RM_IF_KNOWN(rm_show_share, port->share), rm_show_count(port->tests).text);
        add_addresses(&table, rm_run_host(report->run, host), nic);
    }

    size_t count = rm_sheet_rows(&table);
    const char *title = rm_say(report->doc, "Table: %s", rm_counted(report->doc, count, "port"));

    if (count > 0)
        rm_doc_subsection(report->doc, "Ports at fault or in doubt");
    rm_doc_folded_table(report->doc, count > MOST_UNFOLDED ? title : NULL, table);
}

static void add_rounds(struct rm_report *report)
{
    static const double quantiles[] = { 0, 0.05, 0.5, 1 };
    struct rm_sheet table = rm_sheet_make("Rounds|Results|Slowest|5th percentile|Median|Fastest");
    struct rm_bins rates = { 0 };

    RM_EACH_SAMPLE (s, report, RM_PROBE_PAIRS)
        if (isfinite(s->bytes_per_s))
            rm_bins_add(&rates, s, s->bytes_per_s, "%s", rm_round_name(s));
    for (size_t i = 0; i < RM_MIN(rates.count, MOST_ROWS); i++) {
        const struct rm_values *values = &rates.items[i].values;

        rm_sheet_add(&table, rates.keys.items[i], rm_show_count((int64_t)values->count).text);
        for (size_t q = 0; q < RM_COUNT(quantiles); q++)
            rm_sheet_add(
                &table, rm_show_gbps(rm_quantile(values->items, values->count, quantiles[q])).text);
    }
    rm_doc_table(report->doc, "The transfers", table);
    rm_bins_clear(&rates);
}

static void add_failures(struct rm_report *report)
{
    const struct rm_run *run = report->run;
    struct rm_sheet table = rm_sheet_make("Probe|From|To|Error");

    for (size_t i = 0; i < RM_MIN(run->failure_count, MOST_ROWS); i++) {
        const struct rm_sample *failure = &run->failures[i];
        const struct rm_port_name *peer = failure->peer_count ? failure->peers : NULL;

        rm_sheet_add(&table, failure->probe, rm_join(report->doc, " ", failure->host, failure->nic),
                     peer ? rm_join(report->doc, " ", peer->host, peer->nic) : NULL,
                     failure->error);
    }
    rm_doc_folded_table(report->doc,
                        rm_say(report->doc, "Table: %s%s that failed",
                               run->failure_count > MOST_ROWS ? "the first " : "",
                               rm_counted(report->doc, rm_sheet_rows(&table), "transfer")),
                        table);
}

static void add_counters(struct rm_report *report)
{
    struct rm_sheet table = rm_sheet_make("Host|NIC|Counter|Rose by");
    size_t count;
    struct rm_counter_sum *sums = rm_counters_sum(report->run, &count);

    for (size_t i = 0; i < count; i++) {
        const struct rm_finding *counter = &sums[i].note->finding;
        const struct rm_port_counter *known = rm_port_counter_named(counter->id);

        if (sums[i].rise <= 0 || (known && known->meaning == RM_COUNTS_CONGESTION))
            continue;
        rm_sheet_add(&table, counter->host, counter->nic, counter->id);
        rm_sheet_numbers(&table, sums[i].rise);
    }
    free(sums);
    rm_doc_folded_table(report->doc, "Table: error counters that rose during the run", table);
}

/* The diagnosis's lists, of which the good one leaves out a host that failed without blame. */
static void add_host_lists(struct rm_report *report, const struct rm_host_result *hosts)
{
    struct rm_diagnosis shown = *report->diagnosis;
    struct rm_host_list unblamed = { 0 };

    shown.good = (struct rm_host_list){ 0 };
    for (size_t i = 0; i < shown.host_count; i++) {
        if (hosts[i].state == RM_HOST_GOOD)
            *RM_APPEND(shown.good.names, shown.good.count) = shown.hosts[i];
        else if (hosts[i].state == RM_HOST_FAILED && !hosts[i].blamed)
            *RM_APPEND(unblamed.names, unblamed.count) = shown.hosts[i];
    }
    if (shown.host_count > 0)
        rm_doc_subsection(report->doc, "Host lists");
    rm_add_host_lists(report->doc, &shown);
    if (unblamed.count > 0)
        RM_DOC(report->doc, FIELD,
               rm_say(report->doc,
                      "Hosts that failed by a fault that blames no host (%zu):", unblamed.count),
               .code = rm_folded(report->doc, unblamed.names, unblamed.count));
    free((void *)shown.good.names);
    free((void *)unblamed.names);
}

void rm_section_ports(struct rm_report *report)
{
    const struct rm_diagnosis *diagnosis = report->diagnosis;
    struct rm_figure figure = rm_run_figure(
        report, "ports", "Every host, and its port on each rail", "Rate", RM_NETWORK_RATE);

    if (diagnosis->test_count == 0 && report->run->failure_count == 0 &&
        !rm_next_sample(report, RM_PROBE_PAIRS, NULL))
        return;

    struct rm_host_result *hosts = rm_host_results(report->analysis);

    rm_doc_section(report->doc, "Ports");
    RM_DOC(report->doc, TEXT, .text = diagnosis->basis.text);
    rm_add_conclusions(report, RM_PROBE_PAIRS, NULL);
    rm_add_heat_map(report->doc, &figure, diagnosis, hosts);
    add_troubled_ports(report);
    add_rounds(report);
    add_failures(report);
    add_counters(report);
    add_host_lists(report, hosts);
    free(hosts);
}
