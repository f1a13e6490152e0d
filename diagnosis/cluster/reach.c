/* Whether the healthy ports of a rail form one network, or groups that do not reach each other. */
#include <stdlib.h>

#include "base/sets.h"
#include "base/text.h"
#include "diagnosis/cluster/cluster_internal.h"

enum { FAILED_PAIRS_OF_A_CUT = 4 };

/* Ports, joined by their tests on one rail. */
struct groups {
    int *sets;
    int *sizes;    /* by root: its ports on the rail in question */
    bool *counted; /* by port */
};

/* Joins ports by the tests that worked, or only by those that were not bad. */
static struct groups groups_make(const struct rm_cluster_context *context, bool only_fast)
{
    struct groups groups = { rm_sets_make(context->port_count),
                             rm_alloc(context->port_count, sizeof(int)),
                             rm_alloc(context->port_count, sizeof(bool)) };
    const struct rm_test *test;

    RM_EACH_TEST (test, &context->tests)
        if (!test->cross && (only_fast ? !test->bad : test->share > 0))
            rm_sets_join(groups.sets, test->ends[0], test->ends[1]);
    return groups;
}

static void groups_clear(struct groups *groups)
{
    free(groups->sets);
    free(groups->sizes);
    free(groups->counted);
}

/* The root of the group with the most of a rail's counted ports; the first one, of equals. */
static int largest_group(const struct rm_cluster_context *context, struct groups *groups, int rail)
{
    int step = (int)context->rails.count, end = (int)context->port_count, largest = -1;

    for (int port = rail; port < end; port += step)
        groups->sizes[rm_sets_root(groups->sets, port)] = 0;
    for (int port = rail; port < end; port += step)
        groups->sizes[rm_sets_root(groups->sets, port)] += groups->counted[port];
    for (int port = rail; port < end; port += step) {
        int root = rm_sets_root(groups->sets, port);

        largest = largest < 0 || groups->sizes[root] > groups->sizes[largest] ? root : largest;
    }
    return largest;
}

static bool is_outside(struct groups *groups, int port, int root)
{
    return groups->counted[port] && rm_sets_root(groups->sets, port) != root;
}

/* A port that met only the other group is as slow as the path, through no fault of its own. */
static void explain_between(struct rm_cluster_context *context, const struct rm_tests *between,
                            int rail)
{
    double slowest = INFINITY, fastest = 0;
    struct rm_test *test;

    RM_EACH_TEST (test, between) {
        slowest = fmin(slowest, 0.9 * test->share);
        fastest = fmax(fastest, 1.1 * test->share);
    }
    RM_EACH_TEST (test, &context->rail_tests[rail])
        test->explained |= test->slow && test->share >= slowest && test->share <= fastest &&
                           (test->witness || !(context->ports[test->ends[0]].known_fault ||
                                               context->ports[test->ends[1]].known_fault));
}

/* Chance could split off any set of ports, so the surprise must grow with the set. */
static void judge_split(struct rm_cluster_context *context, struct groups *groups, int rail)
{
    int step = (int)context->rails.count, main = largest_group(context, groups, rail), outside = 0;
    const char *name = context->diagnosis->rails[rail];
    struct rm_tests *between = &context->chosen;
    struct rm_test *test;

    RM_SELECT(between, test, &context->rail_tests[rail],
              test->witness && rm_sets_root(groups->sets, test->ends[0]) !=
                                   rm_sets_root(groups->sets, test->ends[1]));
    for (int port = rail; port < (int)context->port_count; port += step)
        outside += is_outside(groups, port, main);

    struct rm_evidence evidence = rm_evidence_of(context, between);
    bool cut = evidence.bytes_per_s == 0;
    double inside = groups->sizes[main];
    double choices = lgamma(inside + outside + 1) - lgamma(inside + 1) - lgamma(outside + 1);

    if (evidence.slow_pairs < FAILED_PAIRS_OF_A_CUT || outside < 2 ||
        !(evidence.steady || evidence.mean < RM_COLLISIONS_LEAVE) ||
        (!cut && rm_route_surprise(context, between, rail) < choices + RM_SURE(step)))
        return;

    struct rm_finding *finding =
        rm_cluster_report(context, cut ? RM_ID_SPLIT_RAIL : RM_ID_UNEVEN_RAIL, NULL, name,
                          "On rail %s, the path between %d hosts and the other %d %s.", name,
                          outside, groups->sizes[main], rm_state_of(context, &evidence));

    rm_give_evidence(context, finding, &evidence, " between the groups, which are fast within");
    finding->cause = "The groups are on different switches, and the links between those are down, "
                     "slow or too few; --fabric would place it.";
    for (int port = rail; port < (int)context->port_count; port += step)
        if (is_outside(groups, port, main))
            rm_finding_suspect(finding, rm_context_port_name(context, port));
    explain_between(context, between, rail);
}

void rm_find_groups(struct rm_cluster_context *context)
{
    struct groups groups = groups_make(context, true);

    for (size_t port = 0; port < context->port_count; port++)
        groups.counted[port] =
            context->ports[port].as[0].cleared || context->ports[port].as[1].cleared;
    for (int rail = 0; rail < (int)context->rails.count; rail++)
        judge_split(context, &groups, rail);
    groups_clear(&groups);
    rm_clear_ports(context);
}

/* The ports of one leaf reach each other, tested together or not. */
static void join_leaves(const struct rm_cluster_context *context, struct groups *groups)
{
    int *firsts = rm_alloc(context->leaf_count, sizeof(*firsts));

    for (int port = 0; port < (int)context->port_count; port++) {
        int leaf = context->ports[port].leaf;

        if (leaf < 0 || context->diagnosis->ports[port].health != RM_HEALTH_GOOD)
            continue;
        firsts[leaf] = firsts[leaf] ? firsts[leaf] : port + 1;
        rm_sets_join(groups->sets, firsts[leaf] - 1, port);
    }
    free(firsts);
}

void rm_check_reach(struct rm_cluster_context *context)
{
    struct rm_diagnosis *diagnosis = context->diagnosis;
    int rails = (int)context->rails.count, end = (int)context->port_count, left_out = 0;
    struct groups groups = groups_make(context, false);
    bool *proven = rm_alloc(context->hosts.count, sizeof(*proven));

    join_leaves(context, &groups);
    /* Unless a route is known to be cut, hosts that met on one rail count as joined on all. */
    for (int port = 0; !context->spine_is_cut && port < end; port++)
        rm_sets_join(groups.sets, port, port - port % rails);
    for (size_t host = 0; host < context->hosts.count; host++)
        proven[host] = rm_host_is_proven(diagnosis, host);
    for (int rail = 0; rail < rails; rail++) {
        for (int port = rail; port < end; port += rails)
            groups.counted[port] =
                proven[port / rails] && diagnosis->ports[port].health == RM_HEALTH_GOOD;

        int main = largest_group(context, &groups, rail);

        for (int port = rail; port < end; port += rails) {
            if (!is_outside(&groups, port, main))
                continue;
            if (rm_sets_root(groups.sets, port) == port - rail && !context->spine_is_cut &&
                rm_retests_of(context, port) < RM_RETESTS_TO_CONFIRM)
                rm_ask_retest(context, port, main + rail, RM_RETEST_DOUBT);
            rm_health_worsen(context, port, RM_HEALTH_SUSPECT);
            proven[port / rails] = false;
            left_out++;
        }
    }
    if (left_out && !context->spine_is_cut) {
        struct rm_finding *finding = rm_cluster_report(
            context, RM_ID_UNPROVEN_ROUTES, NULL, NULL,
            "%d host%s healthy ports, but no chain of transfers joins them to the good hosts.",
            left_out, left_out == 1 ? " has" : "s have");

        finding->cause = "The tests had too few rounds, or kept to separate groups of hosts.";
        finding->remedy = "Add a round with other partners.";
    }
    groups_clear(&groups);
    free(proven);
}
