/* The order of an inquiry, and its verdict. */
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

/* Evidence from inside a host comes first, because it decides between the two ends of a pair. */
static void (*const stages[])(struct rm_inquiry *inquiry) = {
    rm_find_in_notes,       rm_find_odd_hosts,      rm_find_slow_insides,   rm_yardstick_apply,
    rm_find_swapped_cables, rm_find_steady_causes,  rm_find_erratic_causes, rm_describe_causes,
    rm_find_bad_pairs,      rm_find_doubtful_ports, rm_find_other_failures, rm_health_assess,
    rm_findings_finish,     rm_health_list_hosts,
};

static const char *passing_headline(struct rm_inquiry *inquiry)
{
    const struct rm_diagnosis *diagnosis = inquiry->diagnosis;
    struct rm_shown ports = rm_show_count((int64_t)diagnosis->port_count);

    if (inquiry->alone)
        return RM_TEXT(inquiry,
                       "%s passes its loopback test on %s port%s. It is the only host, so no cable "
                       "or switch was tested.",
                       diagnosis->hosts[0], ports.text, rm_plural(diagnosis->port_count));
    return RM_TEXT(
        inquiry, "All %s ports of %s host%s %s.", ports.text,
        rm_show_count((int64_t)diagnosis->host_count).text, rm_plural(diagnosis->host_count),
        diagnosis->software ? "carry traffic"
                            : RM_TEXT(inquiry, "are sound, at about %s",
                                      rm_show_gbps(diagnosis->basis.usual_bytes_per_s).text));
}

static void conclude(struct rm_inquiry *inquiry)
{
    struct rm_diagnosis *diagnosis = inquiry->diagnosis;
    size_t alike = 0;

    if (!diagnosis->finding_count) {
        diagnosis->verdict = RM_CLUSTER_PASS;
        diagnosis->headline = passing_headline(inquiry);
        return;
    }
    diagnosis->verdict = diagnosis->findings[0].effect;
    for (size_t i = 0; i < diagnosis->finding_count; i++)
        alike += diagnosis->findings[i].effect == diagnosis->verdict;

    const char *hosts =
        !diagnosis->port_count
            ? ""
            : RM_TEXT(inquiry, " %s of %s host%s %s safe to train on.",
                      rm_show_count((int64_t)diagnosis->good.count).text,
                      rm_show_count((int64_t)diagnosis->host_count).text,
                      rm_plural(diagnosis->host_count), diagnosis->good.count == 1 ? "is" : "are");

    if (diagnosis->verdict == RM_CLUSTER_FAIL)
        diagnosis->headline =
            RM_TEXT(inquiry, "%zu fault%s found.%s", alike, alike == 1 ? " was" : "s were", hosts);
    else
        diagnosis->headline =
            RM_TEXT(inquiry, "No fault was found, but not everything was tested.%s", hosts);
}

static void inquiry_clear(struct rm_inquiry *inquiry)
{
    for (size_t i = 0; i < inquiry->machine_count; i++)
        rm_host_destroy(inquiry->machines[i]);
    for (size_t scope = 0; scope < RM_SCOPE_COUNT; scope++) {
        free(inquiry->by[scope].starts);
        free(inquiry->by[scope].items);
    }
    free(inquiry->machines);
    free((void *)inquiry->topologies);
    free(inquiry->silent);
    free(inquiry->ports);
    free(inquiry->tests);
    free(inquiry->causes);
    free(inquiry->rail_scales);
    rm_names_clear(&inquiry->hosts);
    rm_names_clear(&inquiry->rails);
}

struct rm_diagnosis *rm_diagnose(const struct rm_run *run, const struct rm_criteria *criteria)
{
    struct rm_criteria chosen = criteria ? *criteria : (struct rm_criteria){ 0 };
    const json_t *recorded = chosen.fabric ? NULL : rm_run_other(run, "fabric");
    struct rm_error err = { 0 };
    struct rm_fabric *fabric = recorded ? rm_fabric_from_json(recorded, &err) : NULL;
    struct rm_inquiry inquiry = {
        .run = run,
        .diagnosis = rm_alloc(1, sizeof(*inquiry.diagnosis)),
        .fabric = fabric ? fabric : chosen.fabric,
    };

    inquiry.diagnosis->origin = run->origin;
    rm_inquiry_gather(&inquiry);
    if (err.status)
        rm_finding_add(&inquiry, "unreadable-record", NULL, NULL,
                       "The run's fabric cannot be read: %s.", err.text);
    rm_yardstick_choose(&inquiry, &chosen);
    for (size_t i = 0; i < RM_COUNT(stages); i++)
        stages[i](&inquiry);
    conclude(&inquiry);
    inquiry_clear(&inquiry);
    rm_fabric_destroy(fabric);
    return inquiry.diagnosis;
}

void rm_diagnosis_destroy(struct rm_diagnosis *diagnosis)
{
    if (!diagnosis)
        return;
    for (size_t i = 0; i < diagnosis->finding_count; i++)
        free(diagnosis->findings[i].suspects);
    free(diagnosis->findings);
    free(diagnosis->skipped);
    free((void *)diagnosis->hosts);
    free((void *)diagnosis->rails);
    free(diagnosis->ports);
    free(diagnosis->untested);
    free((void *)diagnosis->good.names);
    free((void *)diagnosis->bad.names);
    free((void *)diagnosis->unproven.names);
    rm_warnings_clear(&diagnosis->warnings);
    rm_names_clear(&diagnosis->strings);
    free(diagnosis);
}

enum rm_status rm_diagnosis_status(const struct rm_diagnosis *diagnosis)
{
    static const enum rm_status statuses[] = {
        [RM_CLUSTER_INCOMPLETE] = RM_UNFINISHED,
        [RM_CLUSTER_PASS] = RM_OK,
        [RM_CLUSTER_FAIL] = RM_FAULT,
    };

    return statuses[diagnosis->verdict];
}
