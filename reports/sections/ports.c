/* The pairs probe: every port, the rounds that tested them, and the host lists. */
#include <math.h>
#include <stdlib.h>

#include "base/alloc.h"
#include "base/hostlist.h"
#include "base/json.h"
#include "base/text.h"
#include "reports/sections/sections.h"

enum { MOST_ROWS = 200 };

/* What a vendor needs in order to find the port. */
static void add_addresses(struct rm_sheet *table, const struct rm_run_host *host, const char *nic)
{
    json_t *ports = host ? json_object_get(host->details, "ports") : NULL, *device;
    int64_t lid = rm_json_get_count(json_object_get(ports, nic), "lid");
    const char *pci = NULL;
    size_t i;

    json_array_foreach (host ? json_object_get(host->topology, "nics") : NULL, i, device)
        if (rm_text_equal(rm_json_get_string(device, "name"), nic))
            pci = rm_json_get_string(device, "pci");
    rm_sheet_text(table, pci);
    rm_sheet_number(table, lid > 0 ? (double)lid : NAN);
}

static void add_troubled_ports(struct rm_report *report)
{
    enum { MOST_UNFOLDED = 16 };
    const struct rm_diagnosis *diagnosis = report->diagnosis;
    struct rm_sheet table =
        rm_sheet_make("Host|NIC|State|Rate|Of the usual|Transfers|PCI address|LID");

    for (size_t i = 0; i < diagnosis->host_count * diagnosis->rail_count; i++) {
        const struct rm_port_health *port = &diagnosis->ports[i];

        if (port->health <= RM_HEALTH_GOOD)
            continue;
        rm_sheet_text(&table, diagnosis->hosts[i / diagnosis->rail_count]);
        rm_sheet_text(&table, diagnosis->rails[i % diagnosis->rail_count]);
        rm_sheet_text(&table, rm_health_names[port->health]);
        rm_sheet_text(&table,
                      isnan(port->bytes_per_s) ? NULL : rm_show_gbps(port->bytes_per_s).text);
        rm_sheet_text(&table, isnan(port->share) ? NULL : rm_show_share(port->share).text);
        rm_sheet_number(&table, port->tests);
        add_addresses(&table, rm_run_host(report->run, diagnosis->hosts[i / diagnosis->rail_count]),
                      diagnosis->rails[i % diagnosis->rail_count]);
    }
    if (rm_sheet_rows(&table) > 0)
        rm_doc_subsection(&report->doc, "Ports at fault or in doubt");
    rm_doc_folded_table(
        &report->doc,
        rm_sheet_rows(&table) > MOST_UNFOLDED
            ? rm_say(report, "Table: %s", rm_counted(report, rm_sheet_rows(&table), "port"))
            : NULL,
        &table);
}

static const char *round_name(const struct rm_sample *sample)
{
    static const char *const names[][2] = {
        { "cover", "Covering every port" },
        { "leaf", "Inside a leaf" },
        { "spine", "Across the spine" },
        { RM_VARIANT_BISECTION, "Loading the bisection" },
        { RM_VARIANT_RETEST, "Suspects, with good partners" },
        { RM_VARIANT_SOAK, "Soak" },
        { RM_VARIANT_LOOPBACK, "A NIC to itself" },
    };

    for (size_t i = 0; i < RM_COUNT(names); i++)
        if (rm_text_equal(sample->variant, names[i][0]))
            return names[i][1];
    return sample->variant ? sample->variant : "Between hosts";
}

static void add_rounds(struct rm_report *report)
{
    static const double quantiles[] = { 0, 0.05, 0.5, 1 };
    struct rm_sheet table = rm_sheet_make("Rounds|Results|Slowest|5th percentile|Median|Fastest");
    struct rm_pivot rates = { 0 };

    for (const struct rm_sample *s = NULL; (s = rm_next_sample(report, RM_PROBE_PAIRS, s));)
        rm_pivot_add(&rates, round_name(s), "", s->bytes_per_s);
    for (size_t i = 0; i < RM_MIN(rates.rows.count, MOST_ROWS); i++) {
        const struct rm_values *values = rm_pivot_values(&rates, rates.rows.items[i], "");

        rm_sheet_text(&table, rates.rows.items[i]);
        rm_sheet_text(&table, rm_show_count((int64_t)values->count).text);
        for (size_t q = 0; q < RM_COUNT(quantiles); q++)
            rm_sheet_text(
                &table, rm_show_gbps(rm_quantile(values->items, values->count, quantiles[q])).text);
    }
    if (rates.rows.count > 0)
        rm_doc_subsection(&report->doc, "The transfers");
    rm_doc_table(&report->doc, &table);
    rm_pivot_clear(&rates);
}

static void add_failures(struct rm_report *report)
{
    const struct rm_run *run = report->run;
    struct rm_sheet table = rm_sheet_make("Probe|From|To|Error");

    for (size_t i = 0; i < RM_MIN(run->failure_count, MOST_ROWS); i++) {
        const struct rm_sample *failure = &run->failures[i];
        const struct rm_port_name *peer = failure->peer_count ? failure->peers : NULL;

        rm_sheet_text(&table, failure->probe);
        rm_sheet_cell(&table, "%s %s", failure->host ? failure->host : "",
                      failure->nic ? failure->nic : "");
        rm_sheet_cell(&table, "%s %s", peer ? peer->host : "", peer && peer->nic ? peer->nic : "");
        rm_sheet_text(&table, failure->error);
    }
    rm_doc_folded_table(&report->doc,
                        rm_say(report, "Table: %s%s that failed",
                               run->failure_count > MOST_ROWS ? "the first " : "",
                               rm_counted(report, rm_sheet_rows(&table), "transfer")),
                        &table);
}

static void add_counters(struct rm_report *report)
{
    struct rm_sheet table = rm_sheet_make("Host|NIC|Counter|Rose by");

    for (size_t i = 0; i < report->run->note_count; i++) {
        const struct rm_note *note = &report->run->notes[i];

        if (note->kind != RM_NOTE_COUNTER)
            continue;
        rm_sheet_text(&table, note->finding.host);
        rm_sheet_text(&table, note->finding.nic);
        rm_sheet_text(&table, note->finding.id);
        rm_sheet_number(&table, note->value);
    }
    rm_doc_folded_table(&report->doc, "Table: error counters that rose during the run", &table);
}

static void add_host_list(struct rm_report *report, const char *label,
                          const struct rm_host_list *hosts)
{
    char *folded;

    if (hosts->count == 0)
        return;
    folded = rm_hostlist_fold(hosts->names, hosts->count);
    rm_doc_text(&report->doc, "%s (%s):", label, rm_show_count((int64_t)hosts->count).text);
    rm_doc_code(&report->doc, folded);
    free(folded);
}

void rm_section_ports(struct rm_report *report)
{
    const struct rm_diagnosis *diagnosis = report->diagnosis;
    struct rm_figure figure =
        rm_run_figure(report, "ports", "Every port, by host and rail", "Rate", RM_NETWORK_RATE);

    if (diagnosis->test_count == 0 && report->run->failure_count == 0 &&
        !rm_next_sample(report, RM_PROBE_PAIRS, NULL))
        return;
    rm_doc_section(&report->doc, "Ports");
    if (diagnosis->basis.text)
        rm_doc_text(&report->doc, "%s", diagnosis->basis.text);
    rm_add_conclusions(report, RM_PROBE_PAIRS);
    rm_add_heat_map(&report->doc, &figure, diagnosis);
    add_troubled_ports(report);
    add_rounds(report);
    add_failures(report);
    add_counters(report);
    if (diagnosis->host_count > 0)
        rm_doc_subsection(&report->doc, "Host lists");
    add_host_list(report, diagnosis->software ? "Working" : "Safe to train on", &diagnosis->good);
    add_host_list(report, "At fault", &diagnosis->bad);
    add_host_list(report, "Untested or in doubt", &diagnosis->unproven);
}
