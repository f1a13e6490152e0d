/* Diagnoses each run by the cluster's baseline, and gives their joint verdict. */
#include "diagnosis/join.h"

#include <stdlib.h>

#include "base/alloc.h"
#include "base/buffer.h"
#include "base/hostlist.h"
#include "base/text.h"
#include "base/units.h"
#include "diagnosis/join/join_internal.h"
#include "topologies/fabric.h"

/* The hosts that the last of the first `count` runs to have them did not blame. */
static struct rm_names unblamed_hosts(const struct rm_join *join, size_t count)
{
    struct rm_names seen = { 0 }, unblamed = { 0 };

    while (count--) {
        const struct rm_verdicts *verdicts = &join->parts[count].verdicts;

        for (size_t i = 0; i < verdicts->hosts.count; i++) {
            const char *host = verdicts->hosts.items[i];
            int known = (int)seen.count;

            if (rm_names_add(&seen, host) == known && rm_names_find(&verdicts->bad, host) < 0)
                rm_names_add(&unblamed, host);
        }
    }
    rm_names_clear(&seen);
    return unblamed;
}

/* The first run's marks hold for all, and a run with no fabric takes that of an earlier one. */
static void diagnose_parts(struct rm_join *join, const struct rm_runs *runs,
                           struct rm_criteria criteria, struct rm_fabric **fabric)
{
    json_t *marks = json_object();
    size_t widest = 0;
    const struct rm_fabric *given = criteria.fabric;

    json_object_update(marks, rm_run_other(runs->items[0], "marks"));
    json_object_update(marks, (json_t *)criteria.marks);
    criteria.marks = marks;
    for (size_t i = 0; i < join->count; i++) {
        struct rm_join_part *part = &join->parts[i];
        const json_t *recorded = given ? NULL : rm_run_other(part->run, "fabric");
        struct rm_names trusted = unblamed_hosts(join, i);
        /* A retest knows the hosts of earlier runs that were not given. */
        json_t *fleet =
            i && (!rm_run_retests(part->run) || !rm_run_retests(runs->items[0]))
                ? rm_fleet_record(&(struct rm_runs){ runs->items, i }, &part->run->host_names,
                                  &trusted, &join->parts[widest].verdicts.diagnosis->basis)
                : NULL;

        if (recorded) {
            rm_fabric_destroy(*fabric);
            *fabric = rm_fabric_from_json(recorded, NULL);
        }
        criteria.fabric = join->fabric = given ? given : *fabric;
        criteria.fleet = fleet;
        part->verdicts = rm_verdicts_of(part->run, &criteria);
        if (part->verdicts.diagnosis->port_count >=
            join->parts[widest].verdicts.diagnosis->port_count)
            widest = i;
        json_decref(fleet);
        rm_names_clear(&trusted);
    }

    struct rm_baseline *basis = &join->joint->basis;

    *basis = join->parts[widest].verdicts.diagnosis->basis;
    basis->text = rm_names_keep(&join->joint->strings, basis->text);
    basis->machine = rm_names_keep(&join->joint->strings, basis->machine);
    json_decref(marks);
}

/* Hosts that were tested only against each other may be cabled to each other alone. */
static void check_reach(struct rm_join_part *part, struct rm_names *proven)
{
    struct rm_diagnosis *own = part->verdicts.diagnosis;
    bool joined = false, leaves_some_out = false;

    for (size_t i = 0; i < proven->count; i++)
        leaves_some_out |= rm_names_find(&part->verdicts.hosts, proven->items[i]) < 0;
    for (size_t i = 0; i < own->good.count; i++)
        joined |= rm_names_find(proven, own->good.names[i]) >= 0;
    if (!own->good.count || (own->test_count && (joined || !leaves_some_out)) || !proven->count) {
        rm_names_add_each(proven, own->good.names, own->good.count);
        return;
    }

    char *hosts = rm_hostlist_fold(own->good.names, own->good.count);

    rm_findings_addf(&own->findings, rm_finding_of(RM_ID_UNPROVEN_ROUTES),
                     "No transfer joins %s to a host that an earlier run found good.", hosts)
        ->remedy = "Test them with --retest, beside good hosts.";
    for (size_t i = 0; i < own->host_count * own->rail_count; i++)
        if (own->ports[i].health == RM_HEALTH_GOOD)
            own->ports[i].health = RM_HEALTH_SUSPECT;
    free(hosts);
}

/* Another run makes up for an omission if it has the same hosts, or if any hosts will do. */
static bool is_made_up_for(const struct rm_join *join, size_t run, const char *id)
{
    const struct rm_names *hosts = &join->parts[run].verdicts.hosts;
    bool any_hosts = rm_text_equal(id, "collectives") || rm_text_equal(id, "connection-curve");

    for (size_t other = 0; other < join->count; other++) {
        const struct rm_verdicts *verdicts = &join->parts[other].verdicts;
        bool covers =
            !rm_diagnosis_omits(verdicts->diagnosis, id) && !rm_text_equal(id, "skipped") &&
            (verdicts->diagnosis->test_count || any_hosts || rm_text_equal(id, "gpu-links"));

        for (size_t i = 0; covers && !any_hosts && i < hosts->count; i++)
            covers = rm_names_find(&verdicts->hosts, hosts->items[i]) >= 0;
        if (covers)
            return true;
    }
    return false;
}

/* An earlier run's remarks stay while some port's health rests on it. */
static void take_remarks(struct rm_join *join, size_t run, const char *rails_left_out)
{
    struct rm_diagnosis *joint = join->joint;
    const struct rm_diagnosis *own = join->parts[run].verdicts.diagnosis;

    joint->test_count += own->test_count;
    joint->software |= own->software;
    if (!joint->runs[run].ports && own->port_count && run + 1 < join->count)
        return;
    for (size_t i = 0; i < own->warnings.count; i++) {
        struct rm_finding warning = own->warnings.items[i];

        if (run + 1 < join->count)
            warning.message = RM_JOIN_TEXT(join, "In run %zu: %s", run + 1, warning.message);
        rm_findings_add_once(&joint->warnings, &warning);
    }
    for (size_t i = 0; i < own->not_tested_count; i++) {
        const struct rm_omission *omission = &own->not_tested[i];
        bool of_ports = rm_text_equal(omission->id, "ports");

        if (!rm_diagnosis_omits(joint, omission->id) &&
            (of_ports ? *rails_left_out : !is_made_up_for(join, run, omission->id)) &&
            !(run && rm_text_equal(omission->id, "other-hosts")))
            *RM_APPEND(joint->not_tested, joint->not_tested_count) = (struct rm_omission){
                omission->id, RM_JOIN_TEXT(join, "%s", of_ports ? rails_left_out : omission->text)
            };
    }
    for (size_t i = 0; i < own->skipped_count; i++) {
        int known = (int)joint->strings.count;

        if (rm_names_add(&joint->strings, own->skipped[i].message) == known)
            *RM_APPEND(joint->skipped, joint->skipped_count) =
                (struct rm_skip){ RM_JOIN_TEXT(join, "%s", own->skipped[i].probe),
                                  RM_JOIN_TEXT(join, "%s", own->skipped[i].message) };
    }
}

static void count_ports(struct rm_diagnosis *joint)
{
    for (size_t i = 0; i < joint->host_count * joint->rail_count; i++) {
        const struct rm_port_health *port = &joint->ports[i];

        joint->port_count += port->health != RM_HEALTH_ABSENT;
        joint->runs[port->run].ports += port->health != RM_HEALTH_ABSENT;
        if (port->health == RM_HEALTH_UNTESTED)
            *RM_APPEND(joint->untested, joint->untested_count) =
                (struct rm_port_name){ joint->hosts[i / joint->rail_count], port->nic };
    }
}

/* Whether a run before the last had the host as bad, or else as unproven. */
static bool was(const struct rm_join *join, const char *host, bool bad)
{
    for (size_t run = 0; run + 1 < join->count; run++) {
        const struct rm_verdicts *verdicts = &join->parts[run].verdicts;

        if (rm_names_find(bad ? &verdicts->bad : &verdicts->unproven, host) >= 0)
            return true;
    }
    return false;
}

static void add_count(struct rm_buffer *text, size_t count, const char *what)
{
    if (count)
        rm_buffer_printf(text, "%s %s, ", rm_show_count((int64_t)count).text, what);
}

static void conclude(struct rm_join *join)
{
    struct rm_diagnosis *joint = join->joint;
    struct rm_buffer text = { 0 };
    size_t cleared = 0, still_bad = 0, shared = 0;

    if (joint->unproven.count && !joint->findings.count) {
        char *hosts = rm_hostlist_fold(joint->unproven.names, joint->unproven.count);

        rm_findings_addf(&joint->findings, rm_finding_of(RM_ID_UNTESTED_PORTS),
                         "No run proves every port of %s as it is now.", hosts)
            ->run = join->count - 1;
        free(hosts);
    }
    for (size_t i = 0; i < joint->good.count; i++) {
        if (was(join, joint->good.names[i], true))
            *RM_APPEND(joint->repaired.names, joint->repaired.count) = joint->good.names[i];
        else
            cleared += was(join, joint->good.names[i], false);
    }
    for (size_t i = 0; i < joint->bad.count; i++)
        still_bad += was(join, joint->bad.names[i], true);
    for (size_t i = 0; i < joint->findings.count; i++)
        shared += rm_is_cluster_fault(&joint->findings.items[i]);
    rm_buffer_printf(&text, "%s repaired, ", rm_show_count((int64_t)joint->repaired.count).text);
    add_count(&text, cleared, "cleared of doubt");
    add_count(&text, still_bad, "still bad");
    add_count(&text, joint->bad.count - still_bad, "newly bad");
    add_count(&text, joint->unproven.count, "unproven");
    joint->verdict = rm_verdict_of(&joint->findings);
    joint->headline = RM_JOIN_TEXT(
        join, "%s%s of %s good.%s", text.text, rm_show_count((int64_t)joint->good.count).text,
        rm_show_count((int64_t)joint->host_count).text,
        rm_findings_have(&joint->findings, RM_ID_EARLIER_RUN_MISSING)
            ? " A run before this retest is missing."
        : shared ? " A fault remains that is not placed on one host."
        : joint->verdict == RM_CLUSTER_INCOMPLETE ? " Not everything was tested."
                                                  : "");
    rm_buffer_clear(&text);
}

struct rm_diagnosis *rm_diagnose_runs(const struct rm_runs *runs,
                                      const struct rm_criteria *criteria)
{
    const struct rm_run *orphan = rm_runs_orphan(runs);

    if (runs->count < 2 && !orphan)
        return rm_diagnose(runs->items[0], criteria);

    struct rm_join join = { rm_alloc(runs->count, sizeof(*join.parts)), runs->count,
                            rm_alloc(1, sizeof(*join.joint)) };
    struct rm_renamed_run *views = rm_alloc(runs->count * runs->count, sizeof(*views));
    struct rm_fabric *fabric = NULL;
    struct rm_names proven = { 0 };
    size_t view_count = 0;

    join.joint->origin = runs->items[0]->origin;
    for (size_t i = 0; i < runs->count; i++) {
        join.parts[i].run = runs->items[i];
        rm_diagnosis_add_run(join.joint, runs->items[i]);
        for (size_t later = i + 1; later < runs->count; later++) {
            views[view_count] = rm_rename_ports(join.parts[i].run, runs->items[later]);
            if (views[view_count].differs)
                join.parts[i].run = &views[view_count++].run;
            else
                rm_renamed_run_clear(&views[view_count]);
        }
    }
    diagnose_parts(&join, runs, criteria ? *criteria : (struct rm_criteria){ 0 }, &fabric);
    for (size_t i = 0; i < join.count; i++)
        check_reach(&join.parts[i], &proven);
    rm_join_ports(&join);
    rm_join_findings(&join);
    if (orphan)
        rm_findings_addf(
            &join.joint->findings, rm_finding_of(RM_ID_EARLIER_RUN_MISSING),
            "This is a retest, and a run before it is missing, whose faults may still stand.")
            ->run = join.count - 1;
    rm_diagnosis_sort(join.joint);
    rm_diagnosis_list_hosts(join.joint, &join.hosts);
    count_ports(join.joint);
    conclude(&join);

    const struct rm_names *left_out = &join.joint->left_out;
    char *rails = rm_hostlist_fold((const char *const *)left_out->items, left_out->count);

    for (size_t i = join.count; i-- > 0;)
        take_remarks(&join, i, rails);
    free(rails);
    for (size_t i = 0; i < join.count; i++)
        rm_verdicts_clear(&join.parts[i].verdicts);
    while (view_count)
        rm_renamed_run_clear(&views[--view_count]);
    free(views);
    free(join.parts);
    rm_names_clear(&join.hosts);
    rm_names_clear(&proven);
    rm_fabric_destroy(fabric);
    return join.joint;
}
