/* A run's first screen: the verdict, the culprits, the knee and what to do next. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/hostlist.h"
#include "base/json.h"
#include "planner/budget.h"
#include "reports/sections/sections.h"
#include "reports/wording.h"

enum { MOST_CULPRITS = 5, LONGEST_HOST_LIST = 160 };

static void add_head(struct rm_report *report)
{
    const struct rm_diagnosis *diagnosis = report->diagnosis;
    const char *started = rm_json_get_string(report->run->header, "started");
    struct rm_buffer line = { 0 };

    rm_doc_title(&report->doc, report->run->origin == RM_ORIGIN_SIMULATED
                                   ? "RDMA network report (simulated)"
                                   : "RDMA network report");
    if (diagnosis->host_count > 0)
        rm_buffer_join(&line, " · ", rm_counted(report, diagnosis->host_count, "host"));
    if (diagnosis->port_count > 0)
        rm_buffer_join(&line, " · ", rm_counted(report, diagnosis->port_count, "port"));
    if (diagnosis->basis.machine)
        rm_buffer_join(&line, " · ", diagnosis->basis.machine);
    if (report->model && report->model->nic)
        rm_buffer_join(&line, " · ", report->model->nic);
    rm_buffer_join(&line, " · ", rm_origin_names[report->run->origin]);
    if (started && strlen(started) == strlen("2000-01-01T00:00:00Z"))
        rm_buffer_printf(&line, " on %.10s at %.5s UTC", started, started + 11);
    rm_doc_aside(&report->doc, "%s", line.text);
    rm_buffer_clear(&line);
}

static void add_verdict(struct rm_report *report)
{
    static const enum rm_tone tones[] = { [RM_CLUSTER_INCOMPLETE] = RM_TONE_WARN,
                                          [RM_CLUSTER_PASS] = RM_TONE_GOOD,
                                          [RM_CLUSTER_FAIL] = RM_TONE_BAD };
    const struct rm_diagnosis *diagnosis = report->diagnosis;
    const struct rm_note *duration = rm_conclusion(report, "campaign", "duration");
    const char *caveat = rm_origin_caveat(report->run->origin, diagnosis->software);
    const char *origin = diagnosis->software && report->run->origin == RM_ORIGIN_MEASURED
                             ? "Software RDMA"
                             : rm_capitalised(report, rm_origin_names[report->run->origin]);

    rm_doc_banner(&report->doc, tones[diagnosis->verdict],
                  rm_say(report, "Verdict: %s.", rm_cluster_verdict_names[diagnosis->verdict]),
                  diagnosis->headline ? diagnosis->headline : "");
    if (duration && report->run->origin == RM_ORIGIN_SIMULATED)
        caveat = rm_say(report, "%s %s", caveat, duration->finding.message);
    if (caveat)
        rm_doc_notice(&report->doc, rm_say(report, "%s.", origin), caveat);
    if (report->run->cut)
        rm_doc_notice(&report->doc, "Cut short.",
                      "The run's file ends in the middle of a line, which was left out.");
}

/* A run that judged no port, such as an imported benchmark, leads with its best results. */
static void add_best_results(struct rm_report *report)
{
    const struct rm_sample *widest = NULL, *quickest = NULL, *collective = NULL, *s = NULL;

    while ((s = rm_next_sample(report, RM_PROBE_BANDWIDTH, s))) {
        if (s->size_bytes > 0 && s->bytes_per_s > (widest ? widest->bytes_per_s : 0))
            widest = s;
        if (s->size_bytes > 0 && s->latency_ns < (quickest ? quickest->latency_ns : INFINITY))
            quickest = s;
    }
    while ((s = rm_next_sample(report, RM_PROBE_COLLECTIVE, s)))
        if (s->size_bytes > 0 &&
            s->bus_bytes_per_s > (collective ? collective->bus_bytes_per_s : 0))
            collective = s;
    if (widest)
        rm_doc_tile(&report->doc, "Best bandwidth", rm_show_gbps(widest->bytes_per_s).text,
                    rm_say(report, "at %s%s", rm_show_size(widest->size_bytes).text,
                           widest->both_ways_summed ? ", both ways summed" : ""));
    if (quickest)
        rm_doc_tile(&report->doc, "Best latency", rm_show_time(quickest->latency_ns * 1e-9).text,
                    rm_say(report, "at %s", rm_show_size(quickest->size_bytes).text));
    if (collective)
        rm_doc_tile(&report->doc, "Best bus bandwidth",
                    rm_show_bandwidth(collective->bus_bytes_per_s).text,
                    rm_say(report, "%s at %s", collective->op ? collective->op : "a collective",
                           rm_show_size(collective->size_bytes).text));
}

static void add_tiles(struct rm_report *report)
{
    const struct rm_diagnosis *diagnosis = report->diagnosis;
    const struct rm_note *ceiling = rm_conclusion(report, RM_PROBE_RAILS, "ceiling");
    const struct rm_note *sum = rm_conclusion(report, RM_PROBE_RAILS, "sum-of-rails");
    struct rm_document *doc = &report->doc;

    if (diagnosis->test_count > 0)
        rm_doc_tile(doc, diagnosis->software ? "Working hosts" : "Hosts safe to train on",
                    rm_say(report, "%s of %s", rm_show_count((int64_t)diagnosis->good.count).text,
                           rm_show_count((int64_t)diagnosis->host_count).text),
                    rm_say(report, "%zu at fault, %zu unproven", diagnosis->bad.count,
                           diagnosis->unproven.count));
    /* Every other figure is a speed. */
    if (diagnosis->software)
        return;
    if (isfinite(diagnosis->basis.usual_bytes_per_s))
        rm_doc_tile(doc, "A typical port", rm_show_gbps(diagnosis->basis.usual_bytes_per_s).text,
                    diagnosis->basis.link_gbps > 0
                        ? rm_say(report, "on a %g Gb/s link", diagnosis->basis.link_gbps)
                        : "on a link of unknown rate");
    if (diagnosis->test_count == 0)
        add_best_results(report);
    rm_add_knee_tile(report, rm_main_curve(report));
    if (ceiling && sum)
        rm_doc_tile(doc, "A host's ceiling", rm_show_gbps(ceiling->value).text,
                    rm_say(report, "%s of the sum of its rails",
                           rm_show_share(ceiling->value / sum->value).text));
}

static void add_culprits(struct rm_report *report)
{
    const struct rm_diagnosis *diagnosis = report->diagnosis;
    size_t shown =
        diagnosis->findings.count > MOST_CULPRITS ? MOST_CULPRITS - 1 : diagnosis->findings.count;

    if (shown == 0)
        return;
    rm_doc_subsection(&report->doc,
                      diagnosis->verdict == RM_CLUSTER_FAIL ? "What is wrong" : "What is missing");
    for (size_t i = 0; i < shown; i++)
        rm_doc_item(&report->doc, NULL, "%s", diagnosis->findings.items[i].message);
    if (shown < diagnosis->findings.count)
        rm_doc_item(&report->doc, NULL, "And %zu more, under Findings.",
                    diagnosis->findings.count - shown);
}

static void advise_exclusion(struct rm_report *report, const char *lead,
                             const struct rm_host_list *hosts)
{
    char *folded;

    if (hosts->count == 0)
        return;
    folded = rm_hostlist_fold(hosts->names, hosts->count);
    if (strlen(folded) <= LONGEST_HOST_LIST)
        rm_doc_code_item(&report->doc, lead, folded);
    else
        rm_doc_item(&report->doc, lead, "%s, listed under Ports.",
                    rm_counted(report, hosts->count, "host"));
    free(folded);
}

static void add_next_steps(struct rm_report *report)
{
    const struct rm_diagnosis *diagnosis = report->diagnosis;
    const struct rm_budget *budget = report->plan ? report->plan->budget : NULL;
    const struct rm_curve *curve = rm_main_curve(report);
    struct rm_document *doc = &report->doc;

    rm_doc_subsection(doc, "What to do next");
    advise_exclusion(report, "Keep out of jobs:", &diagnosis->bad);
    if (diagnosis->verdict == RM_CLUSTER_FAIL)
        rm_doc_item(doc, "Repair:",
                    "Findings has each fault's evidence, likely cause and next "
                    "command.");
    if (rm_is_unfinished(report))
        rm_doc_item(doc, "Finish the run:",
                    "repeat its command with --resume, which measures only what is missing.");
    if (diagnosis->test_count > 0)
        advise_exclusion(report, "Test again:", &diagnosis->unproven);
    else if (diagnosis->verdict != RM_CLUSTER_PASS)
        rm_doc_item(doc, "Test the ports:",
                    "on two or more hosts, `mpirun campaign/run.sh` gives a verdict on each.");
    if (diagnosis->software)
        rm_doc_item(doc, "Measure real NICs:",
                    "run the campaign on the cluster for rates and a "
                    "knee that a job can be planned by.");
    else if (curve && curve->sets_budget && budget && budget->largest.text)
        rm_doc_item(doc, "Size the job:", "%s", budget->largest.text);
    if (diagnosis->good.count > 0 && !diagnosis->software)
        rm_doc_code_item(doc, "Plan it:",
                         rm_say(report, "railmap plan --run %s --nodes %zu%s",
                                rm_run_folder_word(report), diagnosis->good.count,
                                rm_run_usual_topology(report->run) ? "" : " --topo MACHINE"));
}

void rm_section_summary(struct rm_report *report)
{
    add_head(report);
    add_verdict(report);
    add_tiles(report);
    add_culprits(report);
    add_next_steps(report);
}
