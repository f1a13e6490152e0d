/* Which findings of each run still stand after the later runs. */
#include <stdlib.h>

#include "base/alloc.h"
#include "base/text.h"
#include "diagnosis/join/join_internal.h"

enum standing {
    STANDS,
    SETTLED,
    RESTATED, /* it stands, and a later finding says it better */
};

static bool names_a_place(const struct rm_finding *finding)
{
    return finding->host || finding->suspect_count || finding->severity == RM_SEVERITY_FAIL;
}

/* These say only that some ports are unproven, and any later runs may prove those. */
static bool is_about_unproven_ports(const struct rm_finding *gap)
{
    return gap->kind == RM_ID_UNTESTED_PORTS || gap->kind == RM_ID_COUNTERS_UNREAD ||
           gap->kind == RM_ID_NO_DATA_DIRECT ||
           (gap->kind == RM_ID_UNPROVEN_ROUTES && !gap->evidence);
}

static bool leaves_ports_unproven(const struct rm_diagnosis *joint, size_t run)
{
    for (size_t i = 0; i < joint->host_count * joint->rail_count; i++)
        if (joint->ports[i].run == run && (joint->ports[i].health == RM_HEALTH_UNTESTED ||
                                           joint->ports[i].health == RM_HEALTH_SUSPECT))
            return true;
    return false;
}

/* Whether the later run finished each probe that the earlier did not, on the hosts that need it. */
static bool finishes(const struct rm_join_part *earlier, const struct rm_join_part *later)
{
    bool has_all = true;

    for (size_t i = 0; i < earlier->verdicts.hosts.count; i++)
        has_all &= rm_names_find(&later->verdicts.hosts, earlier->verdicts.hosts.items[i]) >= 0;
    for (size_t i = 0; i < earlier->run->note_count; i++) {
        const struct rm_note *note = &earlier->run->notes[i];

        if (note->kind == RM_NOTE_GAP && !rm_run_finished(earlier->run, note->probe) &&
            !(rm_run_finished(later->run, note->probe) &&
              (has_all || !rm_probe_tests_every_host(note->probe))))
            return false;
    }
    return true;
}

static bool restates(const struct rm_finding *later, const struct rm_finding *earlier)
{
    if (!later->host)
        return rm_findings_are_alike(later, earlier);
    for (size_t i = 0; i < earlier->suspect_count; i++)
        if (rm_text_equal(earlier->suspects[i].host, later->host) && earlier->suspect_count <= 2)
            return true;
    return rm_text_equal(later->host, earlier->host) && later->severity >= earlier->severity &&
           (!earlier->nic || !later->nic || rm_text_equal(later->nic, earlier->nic));
}

/* `retests` is made when it is first needed. The later runs' findings are in the joint verdict. */
static enum standing judge(struct rm_join *join, size_t run, const struct rm_finding *finding,
                           size_t later_run, struct rm_retests **retests)
{
    const struct rm_join_part *earlier = &join->parts[run], *later = &join->parts[later_run];
    const struct rm_findings *standing = &join->joint->findings;
    enum rm_retest retest = RM_RETEST_STILL_BAD;

    if (finding->kind == RM_ID_UNFINISHED)
        return finishes(earlier, later) ? SETTLED : STANDS;
    if (finding->host && rm_names_find(&later->verdicts.hosts, finding->host) < 0)
        return STANDS;
    if (!rm_verdicts_have(&later->verdicts, finding)) {
        if (!*retests)
            *retests = rm_retests_create((const struct rm_run *[]){ earlier->run, later->run },
                                         &earlier->verdicts, &later->verdicts);
        retest = rm_retest_of(*retests, finding);
    }
    for (size_t i = 0; retest == RM_RETEST_STILL_BAD && i < standing->count; i++)
        if (standing->items[i].run >= later_run && restates(&standing->items[i], finding))
            return RESTATED;
    return retest == RM_RETEST_HEALTHY ? SETTLED : STANDS;
}

static bool has_new_card(const struct rm_diagnosis *joint, const struct rm_finding *finding)
{
    for (size_t i = 0; i < joint->new_card_count; i++)
        if (rm_text_equal(joint->new_cards[i].host, finding->host) &&
            (!finding->nic || rm_text_equal(joint->new_cards[i].nic, finding->nic)))
            return true;
    return false;
}

static void keep(struct rm_join *join, size_t run, const struct rm_finding *finding)
{
    struct rm_finding *kept = rm_findings_add(&join->joint->findings, finding);
    const char *started = rm_run_started(join->parts[run].run);
    const char *remark =
        run + 1 < join->count
            ? RM_JOIN_TEXT(join, "This is from run %zu%s%.10s, and no later run shows it repaired.",
                           run + 1, started ? ", of " : "", rm_or_empty(started))
        : has_new_card(join->joint, finding) ? "The card is new."
                                             : NULL;

    kept->run = run;
    if (remark)
        kept->evidence = RM_JOIN_TEXT(join, "%s%s%s", rm_or_empty(kept->evidence),
                                      kept->evidence ? " " : "", remark);
    for (size_t i = 0; i < finding->suspect_count; i++)
        *RM_APPEND(kept->suspects, kept->suspect_count) = (struct rm_port_name){
            rm_names_keep(&join->joint->strings, finding->suspects[i].host),
            rm_names_keep(&join->joint->strings, finding->suspects[i].nic),
        };
    if (names_a_place(kept))
        rm_join_hold_ports(join, kept);
}

static void join_run(struct rm_join *join, size_t run)
{
    const struct rm_findings *own = &join->parts[run].verdicts.diagnosis->findings;
    struct rm_retests **retests = rm_alloc(join->count, sizeof(*retests));

    for (size_t i = 0; i < own->count; i++) {
        const struct rm_finding *finding = &own->items[i];
        bool of_ports = is_about_unproven_ports(finding);
        bool stands = finding->kind == RM_ID_NO_PAIR_TEST
                          ? !join->joint->rail_count && run + 1 == join->count
                          : !of_ports || leaves_ports_unproven(join->joint, run);

        for (size_t later = join->count; stands && !of_ports && --later > run;)
            stands = judge(join, run, finding, later, &retests[later]) == STANDS;
        if (stands)
            keep(join, run, finding);
    }
    for (size_t i = 0; i < join->count; i++)
        rm_retests_destroy(retests[i]);
    free((void *)retests);
}

void rm_join_findings(struct rm_join *join)
{
    for (size_t run = join->count; run-- > 0;)
        join_run(join, run);
}
