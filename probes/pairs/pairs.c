/*
 * Tests every port against a few others in rounds of disjoint pairs, then retests the suspects. The
 * samples' variants, in order:
 *
 * - loopback: each NIC to itself, in the nearest GPU's memory.
 * - recount: three rounds that begin a resumed run, if the counters of its earlier tests were lost.
 * - leaf, spine, bisection: with a fabric, rounds inside the leaves, leaf against leaf, and half
 *   against half.
 * - cover: without one, rounds of any host against any other.
 * - soak: further rounds until --soak is spent.
 * - cross, retest: see retest.c.
 * - service-level: on InfiniBand, if transfers collide, a round on other levels until one avoids
 *   it.
 *
 * A prolog has only the loopback and a ring, in which each port sends to the next host and receives
 * from the one before. The ring follows the leaves, or else the order of the hosts, so little of it
 * crosses the spine. If routes could explain a fail, the rounds above run before it stands.
 */
#include "probes/pairs/pairs_internal.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/text.h"
#include "base/units.h"
#include "diagnosis/cluster.h"
#include "probes/probe.h"

enum { COVER_ROUNDS = 4, LEAF_ROUNDS = 3, SPINE_ROUNDS = 3 };

/* Another service level is tried on uneven rails, and on enough others for so many transfers. */
enum { SERVICE_LEVELS_TRIED = 8, ENOUGH_FOR_A_LEVEL = 256 };

/* A failure stalls its whole round, so a port that only ever fails is left to the retests. */
enum { MOST_FAILURES = 4 };

/* With more ports times batches, a prolog has no time left to start CUDA on every GPU. */
enum { PROLOG_GPU_PORTS = 2048 };

enum { MOST_SOAK_SAMPLES = 100000 };

/* Sizes on disk: a sample without its names, a host's record, and all other probes. */
enum { SAMPLE_BYTES = 440, HOST_BYTES = 4 << 10, OTHER_BYTES = 24 << 20, RETESTS_A_PORT = 3 };

struct options {
    bool all_pairs;
    double soak_s;
};

static const struct rm_option option_table[] = {
    { RM_OPTION("all-pairs", FLAG, struct options, all_pairs),
      .help = "Test every pair of hosts: about as many rounds as there are hosts." },
    { RM_OPTION("soak", TIME, struct options, soak_s), .value = "TIME", .max = 7 * 24 * 3600,
      .help = "Keep testing for this long, to catch flapping ports." },
    { 0 },
};

/* Notes GPU transfers that were staged through the host. All the transfers are from one host. */
static bool note_staging(struct rm_pairs *pairs, const struct rm_transfer *transfers, size_t count,
                         struct rm_error *err)
{
    const struct rm_testbed_host *member = &pairs->session->testbed->hosts[transfers->from_host];
    struct rm_note note = rm_note_finding(RM_ID_NO_GPUDIRECT);
    size_t staged = 0;

    note.finding.host = member->name;
    for (size_t i = 0; i < count; i++)
        staged += transfers[i].staged;
    if (staged == count)
        return rm_session_note(pairs->session, note, err,
                               "On %s, transfers from GPU memory are staged through the host.",
                               note.finding.host);
    for (size_t i = 0; i < count; i++) {
        note.finding.nic = rm_host_nic_label(
            member->topology, pairs->rails[transfers[i].from_rail].ends[transfers->from_host].nic);
        if (transfers[i].staged &&
            !rm_session_note(pairs->session, note, err,
                             "On %s %s, transfers from GPU memory are staged through the host.",
                             note.finding.host, note.finding.nic))
            return false;
    }
    return true;
}

static bool test_loopback(struct rm_pairs *pairs, struct rm_error *err)
{
    struct rm_trial labels = { .variant = RM_VARIANT_LOOPBACK };
    struct rm_transfers transfers = { 0 };
    bool ok = true;

    for (size_t host = 0; host < pairs->host_count; host++)
        for (size_t rail = 0; rail < pairs->rail_count; rail++)
            if (rm_pairs_can_use(pairs, host, rail))
                rm_transfers_add(&transfers, host, rail, host, rail);
    for (; ok && labels.repeat < rm_session_repeats(pairs->session, 1, 2); labels.repeat++)
        ok = rm_pairs_send(pairs, &transfers, labels, err);
    for (size_t first = 0, end = 0; ok && first < transfers.count; first = end) {
        while (end < transfers.count &&
               transfers.items[end].from_host == transfers.items[first].from_host)
            end++;
        ok = note_staging(pairs, &transfers.items[first], end - first, err);
    }
    free(transfers.items);
    return ok;
}

/* One round on every rail. */
static bool test_round(struct rm_pairs *pairs, rm_pairer *pairer, struct rm_trial labels,
                       struct rm_error *err)
{
    struct rm_pairing *pairings = rm_alloc(pairs->host_count / 2, sizeof(*pairings));
    struct rm_transfers transfers = { 0 };

    for (size_t rail = 0; rail < pairs->rail_count; rail++) {
        size_t count = pairer(&pairs->rails[rail].order, (size_t)labels.round, pairings);
        const int *failures = pairs->rails[rail].failures;

        if (pairs->service_level >= 0 && transfers.count >= ENOUGH_FOR_A_LEVEL &&
            !pairs->rails[rail].uneven)
            continue;
        for (size_t i = 0; i < count; i++)
            if (rm_pairs_can_connect(pairs, pairings[i].one, pairings[i].other, rail) &&
                failures[pairings[i].one] < MOST_FAILURES &&
                failures[pairings[i].other] < MOST_FAILURES)
                rm_transfers_add(&transfers, pairings[i].one, rail, pairings[i].other, rail);
    }

    bool both_ways = pairs->service_level < 0 && pairer != rm_pair_ring;
    bool ok = (both_ways ? rm_pairs_exchange : rm_pairs_send)(pairs, &transfers, labels, err) &&
              rm_pairs_check_counters(pairs, err);

    pairs->round_bytes_per_s = 0;
    for (size_t i = 0; i < transfers.count; i++)
        pairs->round_bytes_per_s += transfers.items[i].bytes_per_s;
    free(pairings);
    free(transfers.items);
    return ok;
}

static bool test_rounds(struct rm_pairs *pairs, rm_pairer *pairer, const char *variant,
                        size_t rounds, struct rm_error *err)
{
    struct rm_trial labels = { .variant = variant };
    int repeats = rm_session_repeats(pairs->session, 1, 1);

    for (labels.round = 0; (size_t)labels.round < rounds; labels.round++)
        for (labels.repeat = 0; labels.repeat < repeats; labels.repeat++)
            if (!test_round(pairs, pairer, labels, err))
                return false;
    return true;
}

static bool spans_leaves(const struct rm_pairs *pairs)
{
    for (size_t rail = 0; rail < pairs->rail_count; rail++)
        if (pairs->rails[rail].order.leaf_count > 1)
            return true;
    return false;
}

static size_t cover_rounds(const struct rm_pairs *pairs, bool all_pairs)
{
    /* With an odd host count, one host sits out each round. Two more rounds make up for that. */
    size_t least = COVER_ROUNDS + 2 * (pairs->host_count % 2);

    if (all_pairs)
        return RM_MAX(rm_rounds_for_all_pairs(pairs->host_count), least);
    return spans_leaves(pairs) ? 0 : least;
}

static bool test_leaves(struct rm_pairs *pairs, struct rm_error *err)
{
    struct rm_note note = rm_note_blank(RM_NOTE_SUMMARY, "bisection");

    if (!test_rounds(pairs, rm_pair_inside_leaves, RM_VARIANT_LEAF, LEAF_ROUNDS, err) ||
        !test_rounds(pairs, rm_pair_across_leaves, RM_VARIANT_SPINE, SPINE_ROUNDS, err) ||
        !test_rounds(pairs, rm_pair_halves, RM_VARIANT_BISECTION, 1, err))
        return false;
    note.value = pairs->round_bytes_per_s;
    return rm_session_note(pairs->session, note, err,
                           "One half of the hosts sends %s Gb/s to the other half.",
                           rm_show_count(llround(note.value * 8 / 1e9)).text);
}

static double most_soak_rounds(const struct rm_pairs *pairs)
{
    return fmax(floor(MOST_SOAK_SAMPLES / (double)(pairs->host_count * pairs->rail_count)),
                COVER_ROUNDS);
}

static bool soak(struct rm_pairs *pairs, double soak_s, struct rm_error *err)
{
    const struct rm_testbed *testbed = pairs->session->testbed;
    double steps = 2.0 * (double)pairs->batch_count, usual_s = pairs->duration_s;
    struct rm_trial labels = { .variant = RM_VARIANT_SOAK };
    bool ok = true;

    pairs->duration_s = fmax(usual_s, soak_s / most_soak_rounds(pairs) / steps);
    for (double spent_s = 0; ok && spent_s < soak_s * (1 - 1e-9); labels.round++) {
        double start_s = testbed->ops->clock_s(testbed);

        ok = test_round(pairs, rm_pair_all, labels, err);
        /* Rounds that a resumed run already holds return at once, but count as their full time. */
        spent_s += fmax(testbed->ops->clock_s(testbed) - start_s, steps * pairs->duration_s);
    }
    pairs->duration_s = usual_s;
    return ok;
}

/* The job's service level, or -1 unless the rails are InfiniBand. */
static int own_service_level(const struct rm_pairs *pairs)
{
    for (size_t host = 0; host < pairs->host_count; host++) {
        const struct rm_testbed_host *member = &pairs->session->testbed->hosts[host];
        const json_t *settings = json_object_get(member->details, "settings");

        if (pairs->rails->present[host] &&
            member->topology->nics[pairs->rails->ends[host].nic].layer == RM_LAYER_INFINIBAND)
            return (int)json_integer_value(json_object_get(settings, "service_level"));
    }
    return -1;
}

/* A subnet may route adaptively on only some service levels. Repeats one round on each in turn. */
static bool try_service_levels(struct rm_pairs *pairs, struct rm_error *err)
{
    struct rm_trial labels = { .variant = RM_VARIANT_SERVICE_LEVEL };
    int own = pairs->collides ? own_service_level(pairs) : -1, better = -1;
    bool ok = true;

    for (int level = 0; ok && own >= 0 && better < 0 && level < SERVICE_LEVELS_TRIED; level++) {
        if (level == own)
            continue;
        pairs->service_level = level;
        ok = test_round(pairs, spans_leaves(pairs) ? rm_pair_halves : rm_pair_all, labels, err);

        struct rm_diagnosis *diagnosis = rm_diagnose(pairs->session->run, NULL);

        better = diagnosis->service_level;
        rm_diagnosis_destroy(diagnosis);
    }
    pairs->service_level = -1;
    return ok;
}

static bool note_skips(struct rm_pairs *pairs, struct rm_error *err)
{
    struct rm_session *session = pairs->session;
    struct rm_note alone = rm_note_blank(RM_NOTE_SKIP, "one-host");
    const char *reason = NULL;
    size_t without = 0;

    for (size_t host = 0; host < pairs->host_count; host++) {
        const struct rm_testbed_host *member = &session->testbed->hosts[host];

        if (member->topology && rm_session_no_gpu(session, host) && !without++)
            reason = rm_session_no_gpu(session, host);
    }
    alone.finding.remedy = "Run it on two hosts or more.";
    return (pairs->host_count > 1 ||
            rm_session_note(session, alone, err, "Pair tests: there is only one host.")) &&
           (!pairs->prolog || pairs->host_count < 2 ||
            rm_session_note(session, rm_note_blank(RM_NOTE_SKIP, "no-uplink-load"), err,
                            "Pair tests that load the uplinks: a prolog has no time for them.")) &&
           (!pairs->spares_gpus ||
            rm_session_note(session, rm_note_blank(RM_NOTE_SKIP, "no-loopback"), err,
                            "Loopback tests, and GPU memory without data-direct: a prolog on so "
                            "many ports has no time for them.")) &&
           (!without ||
            rm_session_note(session, rm_note_blank(RM_NOTE_SKIP, "no-gpu"), err,
                            "Pair tests from GPU memory, on %zu of %zu hosts: %s%s", without,
                            pairs->host_count, reason, rm_full_stop(reason))) &&
           (!pairs->far_from_gpus ||
            rm_session_note(session, rm_note_blank(RM_NOTE_SKIP, "far-gpu"), err,
                            "Pair tests from GPU memory, on %zu port%s: no GPU is known to share "
                            "its PCIe switch at the port's rate.",
                            pairs->far_from_gpus, rm_plural(pairs->far_from_gpus)));
}

static bool summarise(struct rm_pairs *pairs, struct rm_error *err)
{
    struct rm_diagnosis *diagnosis = rm_diagnose(pairs->session->run, NULL);
    struct rm_note note = rm_note_blank(RM_NOTE_SUMMARY, "ports");
    size_t good = 0, silent = 0, all = diagnosis->port_count;
    bool untested = diagnosis->untested_count;

    for (size_t i = 0; i < diagnosis->host_count * diagnosis->rail_count; i++)
        good += diagnosis->ports[i].health == RM_HEALTH_GOOD;
    for (size_t host = 0; host < pairs->host_count; host++)
        silent += pairs->session->testbed->hosts[host].silent;
    note.value = diagnosis->basis.usual_bytes_per_s;
    rm_diagnosis_destroy(diagnosis);
    if (*pairs->no_data_direct &&
        !rm_session_note(pairs->session, rm_note_blank(RM_NOTE_SKIP, "no-data-direct"), err,
                         "Pair tests by data-direct: %s", pairs->no_data_direct))
        return false;
    if (pairs->refused &&
        !rm_session_note(pairs->session, rm_note_warning(RM_ID_NOT_SET_UP), err,
                         "%zu pair test%s could not be set up. The first: %s%s", pairs->refused,
                         rm_plural(pairs->refused), pairs->refusal, rm_full_stop(pairs->refusal)))
        return false;
    return rm_session_note(pairs->session, note, err, "%s of %s ports %s%s%s%s.",
                           rm_show_count((int64_t)good).text, rm_show_count((int64_t)all).text,
                           pairs->host_count > 1 ? "are healthy" : "pass their loopback test",
                           isnan(note.value) ? "" : "; the usual rate is ",
                           isnan(note.value) ? "" : rm_show_gbps(note.value).text,
                           silent     ? "; not every host kept answering"
                           : untested ? "; not every port could be judged"
                                      : "");
}

/* Refuses tests that would fill the run before its verdict. Each port sends once per round. */
static bool check_size(const struct rm_pairs *pairs, const struct options *options,
                       struct rm_error *err)
{
    const struct rm_session *session = pairs->session;
    double hosts = (double)pairs->host_count, names = 0;
    double rounds = (double)cover_rounds(pairs, options->all_pairs) +
                    spans_leaves(pairs) * (LEAF_ROUNDS + SPINE_ROUNDS + 1);
    double soak_rounds = fmin(options->soak_s / (2 * pairs->duration_s), most_soak_rounds(pairs));
    double samples = hosts * (double)pairs->rail_count *
                     (rounds * rm_session_repeats(session, 1, 1) +
                      rm_session_repeats(session, 1, 2) + ceil(soak_rounds) + RETESTS_A_PORT);

    for (size_t host = 0; host < pairs->host_count; host++)
        names += (double)(strlen(session->testbed->hosts[host].name) + strlen(pairs->rails->name));

    double bytes = samples * (SAMPLE_BYTES + 2 * names / hosts) + hosts * HOST_BYTES + OTHER_BYTES;

    return bytes <= RM_RUN_LIMIT_BYTES ||
           rm_reject(err,
                     "%s would take about %s samples and %s MiB, and a run holds %zu MiB: give "
                     "fewer hosts%s, or fewer rails with --nics and the rest in another run",
                     options->all_pairs ? "--all-pairs" : "the pair tests",
                     rm_show_count(llround(samples)).text,
                     rm_show_count(llround(ceil(bytes / RM_MIB))).text, RM_RUN_LIMIT_BYTES / RM_MIB,
                     session->repeats > 1 ? " or repeats" : "");
}

static bool check_request(const struct rm_pairs *pairs, const struct options *options,
                          struct rm_error *err)
{
    const struct rm_session *session = pairs->session;
    const struct rm_testbed_host *first = session->testbed->hosts;

    if (!pairs->rail_count && first->no_nic)
        return rm_fail(err, "%s: %s", first->name, first->no_nic);
    if (!pairs->rail_count)
        return rm_fail(err, "no host has a NIC to test: %s",
                       session->nics || session->excluded_nics
                           ? "check --nics and --exclude-nics against `railmap show`"
                           : "see `railmap doctor`, or name one with --nics");
    return check_size(pairs, options, err);
}

static bool test_all(struct rm_pairs *pairs, const struct options *options, struct rm_error *err)
{
    if (!pairs->spares_gpus && !test_loopback(pairs, err))
        return false;
    if (pairs->refused && !pairs->carried)
        return rm_fail(err, "%s", pairs->refusal);
    if (!rm_pairs_recount(pairs, test_round, err))
        return false;
    if (pairs->host_count < 2)
        return rm_pairs_retest(pairs, err);
    if (pairs->prolog) {
        if (!test_rounds(pairs, rm_pair_ring, RM_VARIANT_COVER, 2 + pairs->host_count % 2, err) ||
            !soak(pairs, options->soak_s, err) || !rm_pairs_retest(pairs, err))
            return false;
        /* One test each way cannot rule out other jobs' traffic, so the full rounds follow. */
        if (!pairs->may_be_routes || pairs->host_count == 2)
            return true;
        pairs->prolog = false;
    }
    return (!spans_leaves(pairs) || test_leaves(pairs, err)) &&
           test_rounds(pairs, rm_pair_all, RM_VARIANT_COVER,
                       cover_rounds(pairs, options->all_pairs), err) &&
           soak(pairs, options->soak_s, err) && rm_pairs_retest(pairs, err) &&
           try_service_levels(pairs, err);
}

static bool run_pairs(struct rm_session *session, const void *options, struct rm_error *err)
{
    bool brief = session->preset == RM_PRESET_PROLOG;
    struct rm_pairs pairs = { .session = session,
                              .host_count = session->testbed->host_count,
                              .prolog = brief && !((const struct options *)options)->all_pairs,
                              .service_level = -1,
                              .duration_s =
                                  rm_session_duration_s(session, brief ? 0.03 : 0.35, 2) };
    struct rm_pairs blank = pairs;

    rm_pairs_find_rails(&pairs);
    if (pairs.prolog &&
        pairs.host_count * pairs.rail_count * pairs.batch_count > PROLOG_GPU_PORTS) {
        rm_pairs_clear(&pairs);
        pairs = blank;
        pairs.spares_gpus = true;
        rm_pairs_find_rails(&pairs);
    }

    bool ok = check_request(&pairs, options, err) && rm_pairs_note_untestable_ports(&pairs, err) &&
              note_skips(&pairs, err) && rm_pairs_start_counters(&pairs, err) &&
              test_all(&pairs, options, err);

    ok = rm_pairs_end_counters(&pairs, err) && ok && summarise(&pairs, err);
    rm_pairs_clear(&pairs);
    return ok;
}

const struct rm_probe rm_pairs_probe = {
    .name = RM_PROBE_PAIRS,
    .summary = "test every port against a few others, and find the bad ones",
    .description =
        "Each port sends to itself, then to others of its rail in rounds of disjoint pairs, in "
        "both directions, from the nearest GPU's memory where there is one. Suspects and slow "
        "routes are "
        "tested again with the rest of the fabric quiet, so the rounds hardly grow with the "
        "cluster.\n\n"
        "With a fabric, rounds inside the leaves are separate from rounds across the spine. "
        "`railmap diagnose RUN` gives the verdict.",
    .example = "mpirun railmap-probe pairs -o runs/accept\n"
               "mpirun railmap-probe pairs --soak 30m --nics mlx5_ib3 -o runs/soak",
    .campaign_options = option_table,
    .options_size = sizeof(struct options),
    .run = run_pairs,
};
