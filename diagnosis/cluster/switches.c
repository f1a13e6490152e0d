/* A whole rail or leaf whose ports are all slow or dead. */
#include "diagnosis/cluster/cluster_internal.h"
#include "topologies/fabric.h"

enum { TESTS_FOR_A_RAIL_LEVEL = 16 };

const char *rm_leaf_name(const struct rm_cluster_context *context, int leaf)
{
    return context->fabric->switches[context->leaves[leaf].index].name;
}

struct rm_finding *rm_report_leaf(struct rm_cluster_context *context, enum rm_finding_id kind,
                                  const struct rm_leaf *leaf, const char *message)
{
    struct rm_findings *findings = &context->diagnosis->findings;
    const char *name = RM_TEXT(context, "%s", context->fabric->switches[leaf->index].name);
    bool carries_others = false;

    for (size_t i = 0; i < findings->count; i++) {
        if (findings->items[i].kind == kind && findings->items[i].subject == name) {
            findings->items[i].nic = NULL;
            return &findings->items[i];
        }
    }
    for (size_t i = 0; i < context->leaf_count; i++)
        carries_others |= context->leaves[i].index == leaf->index && &context->leaves[i] != leaf;

    struct rm_finding *finding = rm_cluster_report(
        context, kind, NULL, carries_others ? context->diagnosis->rails[leaf->rail] : NULL, "%s",
        message);

    finding->subject = name;
    return finding;
}

/*
 * Marks the ports of a slow rail, or of a leaf on it, and expects only its level of them from now
 * on. A port that is slower still is then found like any other.
 */
static void lower_ports(struct rm_cluster_context *context, int rail, int leaf, double level)
{
    int sampled = 0;

    for (int i = rail; i < (int)context->port_count; i += (int)context->rails.count) {
        struct rm_port_context *port = &context->ports[i];
        struct rm_test *test;

        if (!port->tests.count || (leaf >= 0 && port->leaf != leaf))
            continue;
        rm_health_worsen(context, i, level > 0 ? RM_HEALTH_SLOW : RM_HEALTH_DEAD);
        port->retests_wanted = sampled++ < RM_SAMPLED_PORTS;
        port->floor_bytes_per_s = 0;
        if (level > 0)
            port->usual_bytes_per_s *= level;
        else
            port->blamed_bytes_per_s = 0;
        RM_EACH_TEST (test, &port->tests)
            test->explained |= level == 0 && test->slow;
    }
}

/* The level of the tests if they are all slow for a shared reason: 0 if they failed. Else NaN. */
static double slow_level(const struct rm_cluster_context *context, const struct rm_tests *tests,
                         int rail, size_t parts)
{
    double healthy = tests->count ? rm_slow_below(context, tests->items[0]->ends[0], INFINITY) : 0;
    double level = context->diagnosis->software ? rm_evidence_of(context, tests).mean > 0
                                                : fmax(rm_level_of(context, tests, healthy), 0);

    return level < healthy && rm_shared_surprise(context, tests, rail) >= RM_SUSPICIOUS(parts)
               ? level
               : NAN;
}

static void judge_rail(struct rm_cluster_context *context, int rail)
{
    const char *name = context->diagnosis->rails[rail];
    int rails = (int)context->rails.count, ports = (int)context->port_count;
    struct rm_tests *tests = &context->chosen;
    struct rm_test *test;

    RM_SELECT(tests, test, &context->rail_tests[rail], !test->between_rails);

    double level = slow_level(context, tests, -1, context->rails.count);
    struct rm_evidence evidence = rm_evidence_of(context, tests);

    if (level >= 0) {
        struct rm_finding *finding =
            rm_cluster_report(context, level > 0 ? RM_ID_SLOW_RAIL : RM_ID_DEAD_RAIL, NULL, name,
                              "The whole of rail %s %s.", name, rm_state_of(context, &evidence));

        rm_give_evidence(context, finding, &evidence, "");
        rm_cause_by_loopback(context, finding, rail, rails, ports);
        lower_ports(context, rail, -1, level);
        return;
    }

    /* A rail may be a little slower than the others, and its ports must not count as slow. */
    level = tests->count >= TESTS_FOR_A_RAIL_LEVEL ? rm_level_of(context, tests, NAN) : NAN;
    for (int port = rail; level < 1 - context->deviation && port < ports; port += rails)
        if (level >= rm_slow_below(context, port, INFINITY))
            context->ports[port].usual_bytes_per_s *= level;
}

static void judge_leaf(struct rm_cluster_context *context, int index)
{
    const struct rm_leaf *leaf = &context->leaves[index];
    struct rm_tests *tests = &context->chosen;
    struct rm_test *test;

#define MAY_BLAME(end)                                                                             \
    (rm_leaf_at(context, test, end) == index ? !context->ports[test->ends[end]].known_fault        \
                                             : rm_is_vouched_for(context, test, end))
    RM_SELECT(tests, test, &leaf->tests, MAY_BLAME(0) && MAY_BLAME(1));
#undef MAY_BLAME

    double level = slow_level(context, tests, leaf->rail, context->leaf_count);
    struct rm_evidence evidence = rm_evidence_of(context, tests);

    if (!(level >= 0))
        return;
    rm_give_evidence(context,
                     rm_report_leaf(context, level > 0 ? RM_ID_SLOW_LEAF : RM_ID_DEAD_LEAF, leaf,
                                    RM_TEXT(context, "Leaf %s %s.", rm_leaf_name(context, index),
                                            rm_state_of(context, &evidence))),
                     &evidence, ", with none at full rate on this leaf");
    lower_ports(context, leaf->rail, index, level);
}

void rm_find_slow_switches(struct rm_cluster_context *context)
{
    for (int rail = 0; rail < (int)context->rails.count; rail++)
        judge_rail(context, rail);
    rm_clear_ports(context);

    for (int leaf = 0; leaf < (int)context->leaf_count; leaf++)
        judge_leaf(context, leaf);
    rm_clear_ports(context);
}
