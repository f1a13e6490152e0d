/*
 * When a fault counts as repaired, for a joint verdict, a comparison and trends alike. The second
 * run must find its subject healthy, by the first run's marks, in the tests that showed it:
 *
 * - A port or a host: each kind of test that the first run gave each port.
 * - A rail, a leaf or the spine: the same for the ports behind it, and a round with as many
 *   transfers at once over each leaf's uplinks, one of them at a healthy rate. Random partners
 *   seldom load the uplinks in full, so both runs should have a fabric.
 * - A pair of ports: a transfer between those two.
 * - A GPU copy, a check of doctor's, or a probe's note: that route, check or probe on that host.
 * - A host that differs: a host to compare it with that was not at fault.
 */
#include "diagnosis/compare/retests.h"

#include <math.h>
#include <stdlib.h>

#include "base/alloc.h"
#include "base/json.h"
#include "base/text.h"
#include "diagnosis/compare/loads.h"
#include "diagnosis/copies.h"
#include "results/bins.h"
#include "topologies/fabric.h"

struct rm_retests {
    struct rm_fabric *fabric; /* the first run's; may be NULL */
    const struct rm_run *runs[SIDES];
    const struct rm_verdicts *before, *after;
    struct rm_verdicts own_after; /* if the caller gave none */
    struct rm_names tests[SIDES]; /* the keys that note_sample makes */
    struct rm_copies copies[SIDES];
    struct rm_loads loads[SIDES];
    struct rm_names noting_probes, noted; /* the probes that noted faults, and each id and probe */
    bool has_reference;                   /* the second run has a host that was not at fault */
};

#define KEY "%s\n%s\n%s"
#define ROUTE "%s\n%s\n" KEY

static void note(struct rm_names *tests, const char *what, const char *host, const char *nic)
{
    rm_names_addf(tests, KEY, what, rm_or_empty(host), rm_or_empty(nic));
}

static void note_end(struct rm_names *tests, const struct rm_sample *sample,
                     struct rm_port_name end, struct rm_port_name other)
{
    bool to_itself = rm_text_equal(end.host, other.host) && rm_text_equal(end.nic, other.nic);

    note(tests, rm_or_empty(sample->probe), end.host, NULL);
    if (!rm_text_equal(sample->probe, RM_PROBE_PAIRS))
        return;
    note(tests, to_itself ? "to itself" : "over its cable", end.host, end.nic);
    if (sample->verified)
        note(tests, "with its bytes compared", end.host, end.nic);
    if (rm_text_equal(rm_memory_kind(sample->memory), "gpu"))
        note(tests, "in GPU memory", end.host, end.nic);
    rm_names_addf(tests, ROUTE, rm_or_empty(end.host), rm_or_empty(end.nic), "with",
                  rm_or_empty(other.host), rm_or_empty(other.nic));
}

static void note_sample(struct rm_retests *retests, int side, const struct rm_sample *sample)
{
    struct rm_port_name self = { sample->host, sample->nic };
    struct rm_port_name peer = sample->peer_count ? sample->peers[0] : self;

    note(&retests->tests[side], rm_or_empty(sample->probe), NULL, NULL);
    note_end(&retests->tests[side], sample, self, peer);
    for (size_t i = 0; i < sample->peer_count; i++)
        note_end(&retests->tests[side], sample, sample->peers[i], self);
}

/* A failed transfer shows what the first run tested. In the second, it clears nothing. */
static void note_run(struct rm_retests *retests, int side, const struct rm_run *run)
{
    const struct rm_diagnosis *diagnosis =
        (side == BEFORE ? retests->before : retests->after)->diagnosis;

    for (size_t i = 0; i < run->sample_count; i++)
        note_sample(retests, side, &run->samples[i]);
    for (size_t i = 0; side == BEFORE && i < run->failure_count; i++)
        note_sample(retests, side, &run->failures[i]);
    if (!rm_diagnosis_omits(diagnosis, "error-counters"))
        note(&retests->tests[side], "error counters", NULL, NULL);
    retests->copies[side] = rm_copies_judge(run, true, NULL);
    /* A lack of capacity slows every transfer of a full round, however the lighter ones fare. */
    retests->loads[side] = rm_loads_of(
        run, retests->fabric, side == BEFORE ? NAN : diagnosis->basis.slow_below_bytes_per_s);
}

struct rm_retests *rm_retests_create(const struct rm_run *const runs[SIDES],
                                     const struct rm_verdicts *before,
                                     const struct rm_verdicts *after)
{
    struct rm_retests *retests = rm_alloc(1, sizeof(*retests));
    const json_t *fabric = rm_run_other(runs[BEFORE], "fabric");
    struct rm_criteria criteria = { .marks = rm_run_other(runs[BEFORE], "marks") };

    retests->fabric = fabric ? rm_fabric_from_json(fabric, NULL) : NULL;
    criteria.fabric = rm_run_other(runs[AFTER], "fabric") ? NULL : retests->fabric;
    retests->before = before;
    if (!after)
        retests->own_after = rm_verdicts_of(runs[AFTER], &criteria);
    retests->after = after ? after : &retests->own_after;
    for (int side = 0; side < SIDES; side++)
        note_run(retests, side, retests->runs[side] = runs[side]);
    for (size_t i = 0; i < runs[BEFORE]->note_count; i++) {
        const struct rm_note *noted = &runs[BEFORE]->notes[i];

        if (noted->kind == RM_NOTE_FINDING && noted->probe) {
            rm_names_add(&retests->noting_probes, noted->probe);
            note(&retests->noted, noted->probe, *noted->finding.id ? noted->finding.id : "fault",
                 NULL);
        }
    }
    for (size_t i = 0; i < retests->after->hosts.count; i++)
        retests->has_reference |=
            rm_names_find(&retests->before->bad, retests->after->hosts.items[i]) < 0;
    return retests;
}

void rm_retests_destroy(struct rm_retests *retests)
{
    if (!retests)
        return;
    for (int side = 0; side < SIDES; side++) {
        rm_names_clear(&retests->tests[side]);
        rm_copies_clear(&retests->copies[side]);
        rm_loads_clear(&retests->loads[side]);
    }
    rm_names_clear(&retests->noting_probes);
    rm_names_clear(&retests->noted);
    rm_verdicts_clear(&retests->own_after);
    rm_fabric_destroy(retests->fabric);
    free(retests);
}

static bool has(const struct rm_names *tests, const char *what, const char *host, const char *nic)
{
    return rm_names_findf(tests, KEY, what, rm_or_empty(host), rm_or_empty(nic)) >= 0;
}

static bool is_repeated(const struct rm_retests *retests, const char *what, const char *host,
                        const char *nic)
{
    return !has(&retests->tests[BEFORE], what, host, nic) ||
           has(&retests->tests[AFTER], what, host, nic);
}

static enum rm_retest healthy_if(bool tested)
{
    return tested ? RM_RETEST_HEALTHY : RM_RETEST_MISSING;
}

static enum rm_retest worse(enum rm_retest one, enum rm_retest other)
{
    return RM_MAX(one, other);
}

bool rm_fault_needs_load(const struct rm_finding *fault)
{
    return !fault->host && (!fault->suspect_count || fault->kind == RM_ID_UNEVEN_RAIL);
}

/* A leaf's fault does not depend on its pod's links. */
static bool is_loaded_again(const struct rm_retests *retests, const struct rm_finding *fault,
                            struct rm_port_name port)
{
    enum rm_load_tier top = fault->subject ? RM_LOAD_LEAF : RM_LOAD_POD;

    for (enum rm_load_tier tier = RM_LOAD_LEAF; rm_fault_needs_load(fault) && tier <= top; tier++)
        if (rm_loads_peak(&retests->loads[AFTER], port, tier) <
            rm_loads_peak(&retests->loads[BEFORE], port, tier))
            return false;
    return true;
}

static double busy_s(const struct rm_run *run, struct rm_port_name port)
{
    double sum_s = 0;

    for (const struct rm_sample *s = run->samples; s && s < run->samples + run->sample_count; s++)
        if (s->elapsed_s > 0 && rm_text_equal(s->host, port.host) &&
            rm_text_equal(s->nic, port.nic) && rm_text_equal(s->probe, RM_PROBE_PAIRS) &&
            !rm_text_equal(s->variant, RM_VARIANT_RETEST))
            sum_s += s->elapsed_s;
    return sum_s;
}

/* Whether the port is still slow far more often than the rest, though no finding blames it. */
static bool is_still_erratic(const struct rm_retests *retests, const struct rm_finding *fault,
                             struct rm_port_name port)
{
    const struct rm_run *run = retests->runs[AFTER];
    double least = 0.9 * rm_verdicts_port(retests->after, port).bytes_per_s;
    double tests[2] = { 0 }, slow[2] = { 0 };

    if (retests->after->diagnosis->software ||
        (fault->kind != RM_ID_FLAPPING_PORT && fault->kind != RM_ID_SLOW_PORT &&
         (fault->kind != RM_ID_DOUBTFUL_PORT || fault->suspect_count != 1)))
        return false;
    for (const struct rm_sample *s = run->samples; s && s < run->samples + run->sample_count; s++) {
        if (s->peer_count != 1 || s->loopback || !rm_text_equal(s->probe, RM_PROBE_PAIRS))
            continue;

        struct rm_port_name sender = { s->host, s->nic };
        bool sends = rm_text_equal(s->host, port.host) && rm_text_equal(s->nic, port.nic);
        bool own = sends || (rm_text_equal(s->peers->host, port.host) &&
                             rm_text_equal(s->peers->nic, port.nic));

        /* A partner that is slow itself says nothing of this port. */
        if (own &&
            !(rm_verdicts_port(retests->after, sends ? *s->peers : sender).bytes_per_s >= least))
            continue;
        tests[own]++;
        slow[own] += s->bytes_per_s < least;
    }
    return slow[true] > 2 &&
           slow[true] / tests[true] > 0.1 + 2 * slow[false] / fmax(tests[false], 1);
}

/* An intermittent fault may not show in a short test. */
static bool is_as_long(const struct rm_retests *retests, const struct rm_finding *fault,
                       struct rm_port_name port)
{
    return (fault->kind != RM_ID_FLAPPING_PORT && fault->kind != RM_ID_PORT_ERRORS &&
            fault->kind != RM_ID_DATA_CORRUPT) ||
           4 * busy_s(retests->runs[AFTER], port) >= busy_s(retests->runs[BEFORE], port);
}

/* A port must be healthy in every kind of test that the first run gave it. */
static enum rm_retest retest_of_port(const struct rm_retests *retests,
                                     const struct rm_finding *fault, struct rm_port_name port)
{
    enum rm_health health = rm_verdicts_port(retests->after, port).health;

    if (health >= RM_HEALTH_SLOW)
        return RM_RETEST_STILL_BAD;
    return healthy_if(
        health == RM_HEALTH_GOOD && is_repeated(retests, "over its cable", port.host, port.nic) &&
        is_repeated(retests, "to itself", port.host, port.nic) &&
        is_repeated(retests, "in GPU memory", port.host, port.nic) &&
        is_repeated(retests, "error counters", NULL, NULL) &&
        (fault->kind != RM_ID_DATA_CORRUPT ||
         has(&retests->tests[AFTER], "with its bytes compared", port.host, port.nic)) &&
        !is_still_erratic(retests, fault, port) && is_as_long(retests, fault, port) &&
        is_loaded_again(retests, fault, port));
}

static enum rm_retest retest_of_pair(const struct rm_retests *retests,
                                     const struct rm_finding *fault)
{
    const struct rm_port_name *suspects = fault->suspects;

    if (!rm_is_fault_of_a_pair(fault))
        return RM_RETEST_NOTHING_TO_TEST;
    return healthy_if(rm_names_findf(&retests->tests[AFTER], ROUTE, suspects[0].host,
                                     rm_or_empty(suspects[0].nic), "with", suspects[1].host,
                                     rm_or_empty(suspects[1].nic)) >= 0);
}

/* A fault of the fabric is about its ports, apart from those of hosts with faults of their own. */
static bool is_about(const struct rm_retests *retests, const struct rm_finding *fault,
                     struct rm_port_name port)
{
    return rm_fault_covers(fault, port, retests->fabric) &&
           (fault->host || fault->suspect_count ||
            (rm_names_find(&retests->before->bad, port.host) < 0 &&
             (has(&retests->tests[BEFORE], RM_PROBE_PAIRS, port.host, NULL) || fault->nic)));
}

static enum rm_retest retest_of_ports(const struct rm_retests *retests,
                                      const struct rm_finding *fault)
{
    const struct rm_diagnosis *before = retests->before->diagnosis;
    int row = fault->host ? rm_names_find(&retests->before->hosts, fault->host) : -1;
    size_t first = row < 0 ? 0 : (size_t)row, end = row < 0 ? before->host_count : first + 1;
    enum rm_retest retest = retest_of_pair(retests, fault);

    for (size_t i = first * before->rail_count; i < end * before->rail_count; i++) {
        struct rm_port_name port = { before->hosts[i / before->rail_count], before->ports[i].nic };

        if (before->ports[i].health != RM_HEALTH_ABSENT && is_about(retests, fault, port))
            retest = worse(retest, retest_of_port(retests, fault, port));
    }
    return retest;
}

static enum rm_retest retest_of_copies(const struct rm_retests *retests,
                                       const struct rm_finding *fault)
{
    enum rm_retest retest = RM_RETEST_NOTHING_TO_TEST;

    for (size_t i = 0; i < retests->copies[BEFORE].route_count; i++) {
        const struct rm_route *route = &retests->copies[BEFORE].routes[i];

        if ((fault->host && !rm_text_equal(fault->host, route->host)) ||
            (route->fault != fault->kind && !(route->large_bytes_per_s <= fault->bytes_per_s)))
            continue;

        const struct rm_route *again =
            rm_copies_route(&retests->copies[AFTER], route->host, route->from, route->to);

        retest =
            worse(retest, healthy_if(again && again->bytes_per_s > 0 &&
                                     (again->large_bytes_per_s > 0 || !(fault->bytes_per_s > 0)) &&
                                     rm_finding_kinds[again->fault].severity != RM_SEVERITY_FAIL));
    }
    return retest;
}

static enum rm_retest retest_of_probe(const struct rm_retests *retests, const char *probe,
                                      const char *host)
{
    return healthy_if(has(&retests->tests[AFTER], probe, NULL, NULL) &&
                      is_repeated(retests, probe, host, NULL));
}

/* The probe that noted a fault must have run on its host again. */
static enum rm_retest retest_of_notes(const struct rm_retests *retests,
                                      const struct rm_finding *fault)
{
    enum rm_retest retest = RM_RETEST_NOTHING_TO_TEST;

    for (size_t i = 0; i < retests->noting_probes.count; i++) {
        const char *probe = retests->noting_probes.items[i];

        if (has(&retests->noted, probe, fault->id, NULL))
            retest = worse(retest, retest_of_probe(retests, probe, fault->host));
    }
    return retest;
}

/* A check that failed must have been made again. A run stores only those that did not pass. */
static enum rm_retest retest_of_checks(const struct rm_retests *retests,
                                       const struct rm_finding *fault)
{
    const struct rm_run_host *hosts[] = { rm_run_host(retests->runs[BEFORE], fault->host),
                                          rm_run_host(retests->runs[AFTER], fault->host) };
    const json_t *again = hosts[AFTER] ? json_object_get(hosts[AFTER]->details, "doctor") : NULL;
    const json_t *check, *other;
    bool made = again;
    size_t i, j;

    json_array_foreach (hosts[BEFORE] ? json_object_get(hosts[BEFORE]->details, "doctor") : NULL, i,
                        check)
        json_array_foreach (again, j, other)
            made &= !rm_text_equal(rm_json_get_string(check, "status"), "fail") ||
                    !json_equal(json_object_get(check, "id"), json_object_get(other, "id")) ||
                    rm_text_equal(rm_json_get_string(other, "status"), "warn");
    return worse(retest_of_ports(retests, fault), healthy_if(made));
}

static enum rm_retest retest_of_subject(const struct rm_retests *retests,
                                        const struct rm_finding *fault)
{
    switch (fault->kind) {
    case RM_ID_PEER_ACCESS_MISSING:
    case RM_ID_PEER_ASYMMETRIC:
    case RM_ID_PEER_SLOW:
    case RM_ID_HOST_GPU_SLOW:
    case RM_ID_HOST_MEMORY_SLOW:
    case RM_ID_SLOW_HOST_TO_GPU:
    case RM_ID_SLOW_GPU_TO_GPU:
    case RM_ID_COPY_BELOW_MARK:
        return retest_of_copies(retests, fault);
    case RM_ID_WRONG_TOPOLOGY:
        if (fault->host && has(&retests->noted, RM_PROBE_PEER, fault->id, NULL))
            return retest_of_probe(retests, RM_PROBE_PEER, fault->host);
        return retest_of_probe(retests, RM_PROBE_BANDWIDTH, fault->host);
    case RM_ID_ODD_DOCTOR:
    case RM_ID_GPU_LOST:
    case RM_ID_NVLINK:
    case RM_ID_GPU_ECC:
    case RM_ID_GPU_THROTTLE:
        return retest_of_checks(retests, fault);
    case RM_ID_SILENT_HOST:
        return worse(retest_of_ports(retests, fault),
                     healthy_if(rm_names_find(&retests->after->hosts, fault->host) >= 0));
    default:
        return retest_of_ports(retests, fault);
    }
}

enum rm_retest rm_retest_of(const struct rm_retests *retests, const struct rm_finding *fault)
{
    if (rm_verdicts_have(retests->after, fault))
        return RM_RETEST_STILL_BAD;

    /* A host cannot differ from others unless some are there. */
    if (rm_text_starts(fault->id, "odd-") && !retests->has_reference)
        return RM_RETEST_MISSING;
    return worse(retest_of_subject(retests, fault), retest_of_notes(retests, fault));
}
