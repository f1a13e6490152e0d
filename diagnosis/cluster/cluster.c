/* The stages of a diagnosis, and its verdict. */
#include "diagnosis/cluster.h"

#include <stdlib.h>

#include "base/alloc.h"
#include "base/text.h"
#include "base/units.h"
#include "diagnosis/cluster/cluster_internal.h"
#include "topologies/fabric.h"

const char *const rm_cluster_verdict_names[] = { "incomplete", "pass", "fail", NULL };
const char *const rm_health_names[] = { "absent", "untested", "good", "suspect",
                                        "slow",   "faulty",   "dead", NULL };

/* Evidence from inside a host comes first, because it shows which end of a pair to blame. */
static void (*const stages[])(struct rm_cluster_context *context) = {
    rm_find_in_notes,      rm_find_odd_hosts,      rm_find_slow_intra_node, rm_baseline_apply,
    rm_find_bad_cabling,   rm_find_slow_switches,  rm_find_slow_uplinks,    rm_find_groups,
    rm_find_bad_ports,     rm_find_uneven_rails,   rm_find_bad_pairs,       rm_find_doubtful_ports,
    rm_report_disturbance, rm_find_other_failures, rm_find_unlike_results,  rm_health_assess,
    rm_check_reach,        rm_cluster_finish,      rm_show_congestion,
};

static const char *passing_headline(struct rm_cluster_context *context)
{
    const struct rm_diagnosis *diagnosis = context->diagnosis;
    struct rm_shown ports = rm_show_count((int64_t)diagnosis->port_count);

    if (context->alone)
        return RM_TEXT(context,
                       "%s passes its loopback test on %s port%s. It is the only host, so no cable "
                       "or switch was tested.",
                       diagnosis->hosts[0], ports.text, rm_plural(diagnosis->port_count));
    return RM_TEXT(
        context, "All %s ports of %s host%s %s.", ports.text,
        rm_show_count((int64_t)diagnosis->host_count).text, rm_plural(diagnosis->host_count),
        diagnosis->software ? "carry traffic"
                            : RM_TEXT(context, "are healthy, at about %s",
                                      rm_show_gbps(diagnosis->basis.usual_bytes_per_s).text));
}

bool rm_is_cluster_fault(const struct rm_finding *finding)
{
    return finding->severity == RM_SEVERITY_FAIL && !finding->host;
}

static const char *leaf_of(const struct rm_fabric *fabric, struct rm_port_name port)
{
    int leaf = fabric && port.host ? rm_fabric_leaf(fabric, port.host, port.nic) : -1;

    return leaf < 0 ? NULL : fabric->switches[leaf].name;
}

bool rm_fault_covers(const struct rm_finding *fault, struct rm_port_name port,
                     const struct rm_fabric *fabric)
{
    if (fault->host)
        return rm_text_equal(fault->host, port.host) &&
               (!fault->nic || rm_text_equal(fault->nic, port.nic));
    for (size_t i = 0; i < fault->suspect_count; i++)
        if (rm_text_equal(fault->suspects[i].host, port.host) &&
            (!fault->suspects[i].nic || rm_text_equal(fault->suspects[i].nic, port.nic)))
            return true;
    return !fault->suspect_count && (!fault->nic || rm_text_equal(fault->nic, port.nic)) &&
           (!fault->subject || rm_text_equal(fault->subject, leaf_of(fabric, port)));
}

enum rm_cluster_verdict rm_verdict_of(const struct rm_findings *sorted)
{
    if (!sorted->count)
        return RM_CLUSTER_PASS;
    return sorted->items[0].severity == RM_SEVERITY_FAIL ? RM_CLUSTER_FAIL : RM_CLUSTER_INCOMPLETE;
}

void rm_diagnosis_add_run(struct rm_diagnosis *diagnosis, const struct rm_run *run)
{
    *RM_APPEND(diagnosis->runs, diagnosis->run_count) = (struct rm_source_run){
        rm_names_keep(&diagnosis->strings, run->folder),
        rm_names_keep(&diagnosis->strings, rm_run_started(run)),
        rm_run_started_s(run),
        diagnosis->port_count,
    };
}

static const char *incomplete_headline(struct rm_cluster_context *context)
{
    const struct rm_findings *findings = &context->diagnosis->findings;
    const char *first = NULL;
    size_t silent = 0;

    for (size_t i = 0; i < findings->count; i++)
        if (findings->items[i].kind == RM_ID_SILENT_HOST && !silent++)
            first = findings->items[i].host;
    if (silent > 1)
        return RM_TEXT(context, "%s and %zu other host%s stopped answering.", first, silent - 1,
                       rm_plural(silent - 1));
    return silent ? RM_TEXT(context, "%s stopped answering.", first)
                  : "No fault was found, but not everything was tested.";
}

static void conclude(struct rm_cluster_context *context)
{
    struct rm_diagnosis *diagnosis = context->diagnosis;
    size_t alike = 0;

    diagnosis->verdict = rm_verdict_of(&diagnosis->findings);
    if (diagnosis->verdict == RM_CLUSTER_PASS) {
        diagnosis->headline = passing_headline(context);
        return;
    }
    enum rm_severity worst = diagnosis->findings.items[0].severity;

    for (size_t i = 0; i < diagnosis->findings.count; i++)
        alike += diagnosis->findings.items[i].severity == worst;

    bool all_slowed = context->spine_is_slow ||
                      (worst == RM_SEVERITY_FAIL && diagnosis->good.count == diagnosis->host_count);
    const char *hosts =
        !diagnosis->port_count
            ? ""
            : RM_TEXT(context, " %s of %s host%s %s %s.",
                      rm_show_count((int64_t)diagnosis->good.count).text,
                      rm_show_count((int64_t)diagnosis->host_count).text,
                      rm_plural(diagnosis->host_count), diagnosis->good.count == 1 ? "is" : "are",
                      all_slowed ? "healthy, but a shared fault can slow any job"
                      : rm_findings_have(&diagnosis->findings, RM_ID_UNFINISHED)
                          ? "healthy in the tests that ran"
                          : "safe to train on");

    if (diagnosis->verdict == RM_CLUSTER_FAIL)
        diagnosis->headline =
            RM_TEXT(context, "%zu fault%s found.%s", alike, alike == 1 ? " was" : "s were", hosts);
    else
        diagnosis->headline = RM_TEXT(context, "%s%s", incomplete_headline(context), hosts);
}

static void context_clear(struct rm_cluster_context *context)
{
    for (size_t port = 0; port < context->port_count; port++)
        free(context->ports[port].tests.items);
    for (size_t leaf = 0; leaf < context->leaf_count; leaf++)
        free(context->leaves[leaf].tests.items);
    for (size_t rail = 0; rail <= context->rails.count; rail++) {
        free(context->rail_tests[rail].items);
        for (size_t way = 0; way < RM_WAY_COUNT; way++)
            rm_values_clear(&context->disturbances[rail][way].slow);
    }
    rm_run_machines_clear(&context->machines);
    free((void *)context->topologies);
    free(context->silent);
    free(context->in_question);
    free(context->ports);
    free(context->slower_by_design);
    free(context->leaves);
    free(context->store);
    free(context->tests.items);
    free(context->rail_tests);
    free(context->level_tests.items);
    free(context->chosen.items);
    free(context->disturbances);
    rm_names_clear(&context->hosts);
    rm_names_clear(&context->rails);
}

struct rm_diagnosis *rm_diagnose(const struct rm_run *run, const struct rm_criteria *criteria)
{
    struct rm_criteria chosen = criteria ? *criteria : (struct rm_criteria){ 0 };
    const json_t *recorded = chosen.fabric ? NULL : rm_run_other(run, "fabric");
    struct rm_error err = { 0 };
    struct rm_fabric *fabric = recorded ? rm_fabric_from_json(recorded, &err) : NULL;
    struct rm_cluster_context context = {
        .run = run,
        .diagnosis = rm_alloc(1, sizeof(*context.diagnosis)),
        .fabric = fabric ? fabric : chosen.fabric,
        .fleet = chosen.fleet ? chosen.fleet : rm_run_other(run, "fleet"),
    };

    context.diagnosis->origin = run->origin;
    rm_context_gather(&context);
    if (err.status)
        rm_cluster_report(&context, RM_ID_UNREADABLE_RECORD, NULL, NULL,
                          "The run's fabric cannot be read: %s.", err.text);
    rm_baseline_choose(&context, &chosen);
    for (size_t i = 0; i < RM_COUNT(stages); i++)
        stages[i](&context);
    rm_diagnosis_list_hosts(context.diagnosis, &context.hosts);
    rm_diagnosis_add_run(context.diagnosis, run);
    rm_find_omissions(&context);
    conclude(&context);
    context_clear(&context);
    rm_fabric_destroy(fabric);
    return context.diagnosis;
}

void rm_diagnosis_destroy(struct rm_diagnosis *diagnosis)
{
    if (!diagnosis)
        return;
    rm_findings_clear(&diagnosis->findings);
    free(diagnosis->skipped);
    free(diagnosis->not_tested);
    free((void *)diagnosis->hosts);
    free((void *)diagnosis->rails);
    free(diagnosis->ports);
    free(diagnosis->untested);
    free(diagnosis->retests);
    free(diagnosis->runs);
    rm_names_clear(&diagnosis->left_out);
    free(diagnosis->new_cards);
    free((void *)diagnosis->repaired.names);
    free((void *)diagnosis->good.names);
    free((void *)diagnosis->bad.names);
    free((void *)diagnosis->unproven.names);
    rm_findings_clear(&diagnosis->warnings);
    rm_names_clear(&diagnosis->strings);
    free(diagnosis);
}

enum rm_status rm_verdict_status(enum rm_cluster_verdict verdict)
{
    static const enum rm_status statuses[] = {
        [RM_CLUSTER_INCOMPLETE] = RM_UNFINISHED,
        [RM_CLUSTER_PASS] = RM_OK,
        [RM_CLUSTER_FAIL] = RM_FAULT,
    };

    return statuses[verdict];
}
