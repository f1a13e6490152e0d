/* The head of a run's report: the first screen, the main figures, and what to do next. */
#include <string.h>

#include "base/json.h"
#include "reports/sections/sections.h"
#include "results/latency.h"

enum { LONGEST_HOST_LIST = 160 };

static void add_head(struct rm_report *report)
{
    const struct rm_diagnosis *diagnosis = report->diagnosis;
    struct rm_document *doc = report->doc;
    const char *started = rm_json_get_string(report->run->header, "started");
    const char *origin = rm_origin_names[report->run->origin];

    if (started && strlen(started) == strlen("2000-01-01T00:00:00Z"))
        origin = rm_say(doc, "%s on %.10s at %.5s UTC", origin, started, started + 11);
    RM_DOC(doc, TITLE,
           .text = report->run->origin == RM_ORIGIN_SIMULATED ? "RDMA network report (simulated)"
                                                              : "RDMA network report");
    rm_doc_aside(
        doc, "%s",
        rm_join(doc, " · ",
                diagnosis->host_count ? rm_counted(doc, diagnosis->host_count, "host") : NULL,
                diagnosis->port_count ? rm_counted(doc, diagnosis->port_count, "port") : NULL,
                diagnosis->basis.machine, report->model ? report->model->nic : NULL, origin));
}

/* A run that judged no port, such as an imported benchmark, leads with its best results. */
static void add_best_results(struct rm_report *report)
{
    const struct rm_sample *widest = NULL, *quickest = NULL, *collective = NULL;

    RM_EACH_SAMPLE (s, report, RM_PROBE_BANDWIDTH) {
        if (s->size_bytes > 0 && s->bytes_per_s > (widest ? widest->bytes_per_s : 0))
            widest = s;
        if (s->size_bytes > 0 && s->latency_ns < (quickest ? quickest->latency_ns : INFINITY))
            quickest = s;
    }
    RM_EACH_SAMPLE (s, report, RM_PROBE_COLLECTIVE)
        if (s->size_bytes > 0 &&
            s->bus_bytes_per_s > (collective ? collective->bus_bytes_per_s : 0))
            collective = s;
    if (widest)
        rm_doc_tile(report->doc, "Best bandwidth", rm_show_gbps(widest->bytes_per_s).text,
                    "at %s%s", rm_show_size(widest->size_bytes).text,
                    widest->both_ways_summed ? ", both ways summed" : "");
    if (quickest)
        rm_doc_tile(report->doc, "Best latency", rm_show_time(quickest->latency_ns * 1e-9).text,
                    "at %s",
                    rm_join(report->doc, "; ", rm_show_size(quickest->size_bytes).text,
                            rm_own(report->doc, rm_percentiles_text(quickest))));
    if (collective)
        rm_doc_tile(report->doc, "Best bus bandwidth",
                    rm_show_bandwidth(collective->bus_bytes_per_s).text, "%s at %s",
                    collective->op ? collective->op : "a collective",
                    rm_show_size(collective->size_bytes).text);
}

static void add_tiles(struct rm_report *report)
{
    const struct rm_diagnosis *diagnosis = report->diagnosis;
    const struct rm_note *ceiling = rm_conclusion(report, RM_PROBE_RAILS, RM_FIGURE_CEILING);
    const struct rm_note *sum = rm_conclusion(report, RM_PROBE_RAILS, RM_FIGURE_SUM_OF_RAILS);
    struct rm_document *doc = report->doc;

    /* The tiles are speeds, which software RDMA does not show. */
    if (diagnosis->software)
        return;
    if (isfinite(diagnosis->basis.usual_bytes_per_s))
        rm_doc_tile(doc, "A typical port", rm_show_gbps(diagnosis->basis.usual_bytes_per_s).text,
                    diagnosis->basis.link_gbps > 0 ? "on a %g Gb/s link"
                                                   : "on a link of unknown rate",
                    diagnosis->basis.link_gbps);
    if (diagnosis->test_count == 0)
        add_best_results(report);
    rm_add_knee_tile(doc, rm_main_curve(report->model));
    if (ceiling && sum)
        rm_doc_tile(doc, "A host's ceiling", rm_show_gbps(ceiling->value).text,
                    "%s of the sum of its rails", rm_show_share(ceiling->value / sum->value).text);
}

static void add_host_step(struct rm_document *doc, const char *lead, struct rm_host_list hosts)
{
    const char *folded = rm_folded(doc, hosts.names, hosts.count);

    if (strlen(folded) > LONGEST_HOST_LIST)
        rm_doc_item(doc, lead, "%s, listed under Ports.", rm_counted(doc, hosts.count, "host"));
    else if (hosts.count > 0)
        RM_DOC(doc, ITEM, lead, .code = folded);
}

/* The faults that a plan's choice of hosts may not avoid. */
static void add_cluster_faults(struct rm_document *doc, const struct rm_findings *findings)
{
    struct rm_names ids = { 0 };

    for (size_t i = 0; i < findings->count; i++)
        if (rm_is_cluster_fault(&findings->items[i]))
            rm_names_add(&ids, findings->items[i].id);
    if (ids.count > 0)
        rm_doc_item(doc, "Repair first:", "%s. No host is blamed, so choosing hosts may not help.",
                    rm_join_all(doc, ", ", (const char *const *)ids.items, ids.count));
    rm_names_clear(&ids);
}

void rm_section_next_steps(struct rm_report *report)
{
    const struct rm_diagnosis *diagnosis = report->diagnosis;
    const struct rm_curve *curve = rm_main_curve(report->model);
    struct rm_document *doc = report->doc;

    rm_doc_section(doc, "What to do next");
    add_cluster_faults(doc, &diagnosis->findings);
    add_host_step(doc, "Keep out of jobs:", diagnosis->bad);
    if (diagnosis->test_count > 0)
        add_host_step(doc, "Test again:", diagnosis->unproven);
    else if (diagnosis->verdict != RM_CLUSTER_PASS)
        rm_doc_item(
            doc, "Test the ports:",
            "on two or more hosts, `mpirun railmap-probe campaign` gives a verdict on each.");
    if (diagnosis->bad.count + diagnosis->unproven.count > 0 && report->run->host_count &&
        diagnosis->origin != RM_ORIGIN_IMPORTED)
        RM_DOC(doc, ITEM, "After the repairs, find the hosts for a retest:",
               .code =
                   rm_on_runs(doc, "railmap-probe campaign --dry-run", " --retest ", diagnosis));
    if (diagnosis->software)
        rm_doc_item(doc, "Measure real NICs:",
                    "run the campaign on the cluster, to get rates and a knee for planning jobs.");
    else if (curve && curve->sets_budget && report->plan)
        RM_DOC(doc, ITEM, "Size the job:", .text = report->plan->budget->largest.text);
    if (diagnosis->good.count > 0 && !diagnosis->software)
        RM_DOC(doc, ITEM, "Plan it:",
               .code = rm_say(doc, "%s --nodes %zu%s",
                              rm_on_runs(doc, "railmap plan", " --run ", diagnosis),
                              diagnosis->good.count,
                              rm_run_usual_topology(report->run) ? "" : " --topo MACHINE"));
}

void rm_section_summary(struct rm_report *report)
{
    const struct rm_note *duration = rm_conclusion(report, RM_PROBE_CAMPAIGN, RM_FIGURE_DURATION);
    struct rm_document *doc = report->doc;

    add_head(report);
    rm_add_first_screen(doc, report->diagnosis);
    if (report->diagnosis->run_count > 1)
        rm_doc_aside(
            doc,
            "The verdict and the ports' health are of all runs. The other measurements are of %s.",
            report->run->folder);
    add_tiles(report);
    if (duration && report->run->origin == RM_ORIGIN_SIMULATED)
        RM_DOC(doc, ASIDE, .text = duration->finding.message);
    if (!report->model)
        RM_DOC(doc, NOTICE, "No model could be fitted:", .text = report->analysis->unfitted.text);
}
