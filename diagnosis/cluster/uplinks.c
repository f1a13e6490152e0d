/*
 * Faults on the routes between healthy ports: the spine, a leaf's uplinks, and one rail's links.
 *
 * A spine is slow if nearly every transfer between leaves is, either steadily or by more than
 * collisions cause. An uplink or a rail must be at fault without its worst host, and its mean rate
 * must stand apart from its peers'. A rail is also uneven if it is too slow for collisions.
 */
#include <stdlib.h>

#include "base/text.h"
#include "diagnosis/cluster/cluster_internal.h"

enum { FEW_PEERS = 8, MOST_PEERS = 256, MOST_PASSES = 3, MANY_FAILURES = 4 };

#define DEEP_MEDIAN 0.3 /* most collisions are of two transfers, or of three */

/* The leaf at the far end of every test, if all are between it and `leaf`; else -1. */
static int sole_far_leaf(const struct rm_cluster_context *context, const struct rm_tests *tests,
                         int leaf)
{
    const struct rm_test *test = tests->items[0];
    int far = rm_leaf_at(context, test, rm_leaf_at(context, test, 0) == leaf);

    RM_EACH_TEST (test, tests) {
        int end = rm_leaf_at(context, test, 0) == leaf;

        if (rm_leaf_at(context, test, end) != far || rm_leaf_at(context, test, !end) != leaf)
            return -1;
    }
    return far;
}

/* Failures are explained only by a part that is dead. */
static void explain(const struct rm_tests *tests, const struct rm_evidence *evidence)
{
    struct rm_test *test;

    RM_EACH_TEST (test, tests)
        test->explained |= test->slow && (test->share > 0 || evidence->bytes_per_s == 0);
}

/* Collisions and other jobs' traffic vary, and spare some transfers. A lack of capacity does not.
 */
static bool lacks_capacity(const struct rm_evidence *evidence)
{
    return evidence->slow_pairs > 1 && evidence->slow >= (1 - RM_CALM_SHARE) * evidence->tests &&
           (evidence->mean < DEEP_MEDIAN || evidence->steady);
}

/* Judges one tier of the spine, for one rail or for all. */
static void judge_spine(struct rm_cluster_context *context, int rail, enum rm_way way)
{
    const char *name = rail < 0 ? NULL : context->diagnosis->rails[rail];
    struct rm_tests *tests = &context->chosen;
    struct rm_test *test;

    RM_SELECT(tests, test, rail < 0 ? &context->tests : &context->rail_tests[rail],
              test->witness && test->way == way && !test->between_rails);

    struct rm_evidence evidence = rm_evidence_of(context, tests);

    const struct rm_disturbance *all = &context->disturbances[context->rails.count][way];

    /* If most of the other rails are slow too, this one is steady by chance. */
    if (!lacks_capacity(&evidence) ||
        (evidence.mean > DEEP_MEDIAN &&
         ((double)all->slow.count - evidence.slow) * 2 > all->tests - evidence.tests))
        return;

    int one = rm_leaf_at(context, tests->items[0], 0), other = sole_far_leaf(context, tests, one);
    const char *state = rm_state_of(context, &evidence);
    struct rm_finding *finding = rm_cluster_report(
        context, evidence.bytes_per_s > 0 ? RM_ID_SLOW_SPINE : RM_ID_DEAD_SPINE, NULL, name, "%s",
        other >= 0 ? RM_TEXT(context,
                             "The path between leaves %s and %s %s. With only two leaves, their "
                             "uplinks cannot be distinguished.",
                             rm_leaf_name(context, RM_MIN(one, other)),
                             rm_leaf_name(context, RM_MAX(one, other)), state)
                   : RM_TEXT(context, "The path between %s%s%s %s.",
                             way == RM_WAY_CORE ? "pods" : "leaves", name ? " on rail " : "",
                             rm_or_empty(name), state));

    rm_give_evidence(context, finding, &evidence,
                     ", between ports that are fast on shorter routes");
    *(evidence.bytes_per_s > 0 ? &context->spine_is_slow : &context->spine_is_cut) = true;
    RM_SELECT(tests, test, rail < 0 ? &context->tests : &context->rail_tests[rail],
              test->way == way || test->way == RM_WAY_QUIET);
    explain(tests, &evidence);
}

/*
 * Whether a part's mean rate stands apart from its peers'. One busy link slows many transfers at
 * once, so their count alone would overstate the evidence. Clears `peers`.
 */
static bool stands_apart(double mean, struct rm_values *peers, double least_loss)
{
    struct rm_spread upper = rm_spread_of(peers);
    double noise = upper.deviation * (1 + 2 / sqrt(peers->count));
    double far_below = peers->count < FEW_PEERS ? 0.8 : 0.88;
    double usual = fmax(rm_values_take_median(peers), upper.usual > 0.97 ? upper.usual : 0);

    return mean < upper.usual * (1 - fmax(RM_SURE_DEVIATIONS * noise, least_loss)) &&
           (1 - mean > 2 * (1 - usual) || mean < far_below * usual);
}

/* Chooses the witnesses that cross a leaf's uplinks, apart from those to the leaf `without`. */
static struct rm_evidence choose_uplink(struct rm_cluster_context *context, int leaf, int without)
{
    struct rm_test *test;

    RM_SELECT(&context->chosen, test, &context->leaves[leaf].tests,
              test->witness && rm_is_loaded(test) && test->way != RM_WAY_UNKNOWN &&
                  rm_leaf_at(context, test, 0) != without &&
                  rm_leaf_at(context, test, 1) != without);
    return rm_evidence_of(context, &context->chosen);
}

static void blame_uplink(struct rm_cluster_context *context, int index)
{
    struct rm_leaf *leaf = &context->leaves[index];
    struct rm_evidence evidence = choose_uplink(context, index, -1);
    int far = sole_far_leaf(context, &context->chosen, index);
    bool dead = evidence.bytes_per_s == 0 || evidence.failed >= MANY_FAILURES;
    struct rm_test *test;

    /* If two leaves met only each other, either may be at fault, as with a slow spine. */
    if (far >= 0 && choose_uplink(context, far, index).tests)
        far = -1;
    evidence.bytes_per_s *= !dead;

    const char *message =
        RM_TEXT(context, "The uplink of leaf %s%s%s %s%s.%s", rm_leaf_name(context, index),
                far < 0 ? "" : " or of ", far < 0 ? "" : rm_leaf_name(context, far),
                rm_state_of(context, &evidence),
                evidence.slow * 4 < evidence.tests * 3 ? ", for some pairs" : "",
                far < 0 ? "" : " These results cannot distinguish the two.");

    rm_give_evidence(
        context,
        rm_report_leaf(context, dead ? RM_ID_DEAD_UPLINK : RM_ID_SLOW_UPLINK, leaf, message),
        &evidence, ", between ports that are fast on other routes");
    RM_SELECT(&context->chosen, test, &leaf->tests, test->way != RM_WAY_LEAF);
    explain(&context->chosen, &evidence);
    leaf->bad_uplink = true;
    *(dead ? &context->spine_is_cut : &context->spine_is_slow) |= far >= 0;
    for (int port = leaf->rail; port < (int)context->port_count; port += (int)context->rails.count)
        if (far < 0 && context->ports[port].leaf == index)
            rm_health_worsen(context, port, RM_HEALTH_SUSPECT);
}

/* A leaf with few ports has few collisions, so it is no peer for a full one. */
static bool is_slow_uplink(struct rm_cluster_context *context, int index)
{
    const struct rm_leaf *leaf = &context->leaves[index];
    struct rm_evidence evidence = choose_uplink(context, index, -1);
    struct rm_values peers = { 0 };
    double on_rail = 0;

    for (size_t way = RM_WAY_SPINE; way <= RM_WAY_CORE; way++)
        on_rail += context->disturbances[leaf->rail][way].tests;
    if (evidence.slow_pairs < 2 || on_rail <= evidence.tests ||
        rm_shared_surprise(context, &context->chosen, leaf->rail) < RM_SURE(context->leaf_count))
        return false;
    if (evidence.deep >= MANY_FAILURES)
        return true;
    for (size_t i = 0; i < context->leaf_count; i += 1 + context->leaf_count / MOST_PEERS) {
        struct rm_evidence peer = choose_uplink(context, (int)i, index);

        if (peer.tests && context->leaves[i].port_count * 4 >= leaf->port_count * 3)
            rm_values_add(&peers, peer.mean);
    }
    return peers.count ? stands_apart(evidence.mean, &peers, 0.005)
                       : evidence.slow >= (1 - RM_CALM_SHARE) * evidence.tests;
}

struct uplink {
    int leaf;
    double mean;
};

static int slowest_first(const void *a, const void *b)
{
    const struct uplink *one = a, *other = b;

    return one->mean != other->mean ? 1 - 2 * (one->mean < other->mean) : one->leaf - other->leaf;
}

/* The slowest goes first, since it also slows the leaves that it met. */
static bool judge_uplinks(struct rm_cluster_context *context)
{
    struct uplink *uplinks = rm_alloc(context->leaf_count, sizeof(*uplinks));
    bool found = false;

    for (int leaf = 0; leaf < (int)context->leaf_count; leaf++)
        uplinks[leaf] = (struct uplink){ leaf, choose_uplink(context, leaf, -1).mean };
    rm_sort(uplinks, context->leaf_count, sizeof(*uplinks), slowest_first);
    for (size_t i = 0; i < context->leaf_count; i++) {
        if (is_slow_uplink(context, uplinks[i].leaf)) {
            blame_uplink(context, uplinks[i].leaf);
            found = true;
        }
    }
    free(uplinks);
    return found;
}

void rm_find_slow_uplinks(struct rm_cluster_context *context)
{
    for (int rail = -1; context->leaf_count && rail < (int)context->rails.count; rail++)
        for (enum rm_way way = RM_WAY_SPINE; way <= RM_WAY_CORE; way++)
            judge_spine(context, rail, way);
    rm_clear_ports(context);
    for (int pass = 0; pass < MOST_PASSES && judge_uplinks(context); pass++)
        rm_clear_ports(context);
}

static struct rm_evidence choose_rail(struct rm_cluster_context *context, size_t rail, bool failed)
{
    struct rm_test *test;

    RM_SELECT(&context->chosen, test, &context->rail_tests[rail],
              test->witness && (failed ? test->share == 0 || !test->slow : rm_is_loaded(test)));
    return rm_evidence_of(context, &context->chosen);
}

/* Any pair may take the bad routes, so no port of the rail is proven. */
static void report_uneven(struct rm_cluster_context *context, size_t rail,
                          const struct rm_evidence *evidence, const char *more)
{
    const char *name = context->diagnosis->rails[rail];

    rm_give_evidence(
        context,
        rm_cluster_report(context, RM_ID_UNEVEN_RAIL, NULL, name,
                          "On rail %s, the path between many pairs %s. No small set of "
                          "ports explains it.",
                          name, rm_state_of(context, evidence)),
        evidence, more);
    explain(&context->rail_tests[rail], evidence);
    for (size_t port = rail; port < context->port_count; port += context->rails.count)
        if (context->ports[port].present)
            rm_health_worsen(context, (int)port, RM_HEALTH_SUSPECT);
}

static bool is_too_deep(const struct rm_evidence *evidence)
{
    return evidence->slow_pairs >= 2 * MANY_FAILURES &&
           (evidence->bytes_per_s < DEEP_MEDIAN * evidence->usual_bytes_per_s ||
            (evidence->deep >= 2 * MANY_FAILURES && evidence->deep * 5 > evidence->bad));
}

void rm_find_uneven_rails(struct rm_cluster_context *context)
{
    size_t rails = context->rails.count;
    double *means = rm_alloc(rails, sizeof(*means));

    for (size_t rail = 0; rail < rails; rail++)
        means[rail] = choose_rail(context, rail, false).mean;
    for (size_t rail = 0; rail < rails; rail++) {
        struct rm_evidence evidence = choose_rail(context, rail, true);
        struct rm_values peers = { 0 };

        if (evidence.slow_pairs >= MANY_FAILURES) {
            report_uneven(context, rail, &evidence, "");
            continue;
        }
        evidence = choose_rail(context, rail, false);
        if (is_too_deep(&evidence)) {
            report_uneven(context, rail, &evidence, ", far more so than collisions cause");
            continue;
        }
        if (evidence.bad < 2 ||
            rm_shared_surprise(context, &context->chosen, -1) < RM_SURE(rails) ||
            rm_better_service_level(context, (int)rail) >= 0)
            continue;
        for (size_t other = 0; other < rails; other++)
            rm_values_add(&peers, other != rail && means[other] > 0 ? means[other] : NAN);
        if (stands_apart(evidence.mean, &peers, 0.02)) {
            report_uneven(
                context, rail, &evidence,
                context->level_tests.count
                    ? ", far more than on the other rails, and at every service level tried"
                    : ", far more than on the other rails");
            context->diagnosis->collides = true;
        }
    }
    free(means);
    rm_clear_ports(context);
}
