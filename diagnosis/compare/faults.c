/* Which faults are new, which are mended, and what the second run leaves unproven. */
#include <stdlib.h>

#include "base/alloc.h"
#include "base/hostlist.h"
#include "diagnosis/compare/retests.h"

/* A slow port is not new if it was slow or dead under another id, as part of a slow host. */
static bool is_new(const struct rm_verdicts *before, const struct rm_finding *finding)
{
    enum rm_health was =
        rm_verdicts_port(before, (struct rm_port_name){ finding->host, finding->nic }).health;

    if (rm_finding_kinds[finding->kind].health == RM_HEALTH_SLOW &&
        (was == RM_HEALTH_SLOW || was == RM_HEALTH_DEAD) &&
        rm_names_find(&before->bad, finding->host) >= 0)
        return false;
    return !rm_verdicts_have(before, finding);
}

/* A finding that both runs have, such as untested-ports, may be about more hosts in the second. */
static void add_hosts_in_doubt(struct rm_comparison *comparison,
                               const struct rm_verdicts verdicts[SIDES])
{
    const struct rm_host_list *good = &verdicts[BEFORE].diagnosis->good;
    struct rm_names lost = { 0 };

    for (size_t i = 0; i < good->count; i++)
        if (rm_names_find(&verdicts[AFTER].unproven, good->names[i]) >= 0 ||
            rm_names_find(&verdicts[AFTER].bad, good->names[i]) >= 0)
            rm_names_add(&lost, good->names[i]);
    if (lost.count) {
        char *hosts = rm_hostlist_fold((const char *const *)lost.items, lost.count);

        rm_findings_addf(&comparison->gaps, rm_finding_of(RM_ID_UNTESTED_PORTS),
                         "Only the first run shows that it is safe to train on %s.", hosts);
        free(hosts);
    }
    rm_names_clear(&lost);
}

static void add_vanished(struct rm_comparison *comparison, const struct rm_run *const runs[SIDES],
                         const struct rm_verdicts verdicts[SIDES])
{
    const struct rm_findings *findings = &verdicts[BEFORE].diagnosis->findings;
    struct rm_retests *retests = NULL;

    for (size_t i = 0; i < findings->count; i++) {
        const struct rm_finding *fault = &findings->items[i];
        struct rm_finding gap = rm_finding_of(RM_ID_NOT_REPEATED);
        bool fails = fault->severity == RM_SEVERITY_FAIL;

        /* A doubt about a host or a port, such as a hang, needs a retest as a fault does. */
        if (!(fails || fault->host || fault->suspect_count) ||
            rm_verdicts_have(&verdicts[AFTER], fault))
            continue;
        if (!retests)
            retests = rm_retests_create(runs, &verdicts[BEFORE], NULL);

        enum rm_retest retest =
            comparison->all_mended ? RM_RETEST_HEALTHY : rm_retest_of(retests, fault);

        gap.host = fault->host;
        gap.nic = fault->nic;
        if (retest == RM_RETEST_HEALTHY && fails)
            rm_findings_add(&comparison->fixed_faults, fault);
        else if (retest != RM_RETEST_HEALTHY && retest != RM_RETEST_STILL_BAD)
            rm_findings_addf(&comparison->gaps, gap,
                             "The later run does not show that this is repaired: %s",
                             fault->message);
    }
    rm_retests_destroy(retests);
}

void rm_compare_faults(struct rm_comparison *comparison, const struct rm_run *const runs[SIDES],
                       const struct rm_verdicts verdicts[SIDES])
{
    const struct rm_diagnosis *after = verdicts[AFTER].diagnosis;

    for (size_t i = 0; i < after->findings.count; i++) {
        const struct rm_finding *finding = &after->findings.items[i];

        if (is_new(&verdicts[BEFORE], finding))
            rm_findings_add(finding->severity == RM_SEVERITY_FAIL ? &comparison->new_faults
                                                                  : &comparison->gaps,
                            finding);
    }
    if (!comparison->new_faults.count && !comparison->gaps.count)
        add_hosts_in_doubt(comparison, verdicts);
    add_vanished(comparison, runs, verdicts);
}
