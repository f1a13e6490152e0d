/* Which results are slow, and which ports a result at full rate clears. */
#include "diagnosis/cluster/cluster_internal.h"

#define SAME_RATE 0.9 /* links whose usual rates are this close can show each other's full rate */

static void judge_test(const struct rm_cluster_context *context, struct rm_test *test)
{
    const struct rm_port_context *ports = context->ports;
    int slower =
        test->ends[ports[test->ends[1]].usual_bytes_per_s < ports[test->ends[0]].usual_bytes_per_s];
    double drop = 1 - rm_slow_below(context, slower, INFINITY);

    test->share = context->diagnosis->software
                      ? test->bytes_per_s > 0
                      : test->bytes_per_s / (ports[slower].usual_bytes_per_s * test->design);
    test->slow = test->share < 1 - drop;
    test->bad = test->share < 1 - fmin(fmax(1.5 * drop, 6 * context->deviation), 0.95);
}

/* The test's rate as a share of the port's usual one; NaN if it does not show the port's rate. */
static double own_share(const struct rm_cluster_context *context, const struct rm_test *test,
                        int port)
{
    double usual = context->ports[port].usual_bytes_per_s;
    double share = context->diagnosis->software ? test->share : test->bytes_per_s / usual;
    bool limited = rm_usual_bytes_per_s(context, test) * test->design < SAME_RATE * usual;

    if (test->explained || (test->cross && test->slow))
        return NAN;
    return limited && !test->slow && share < rm_slow_below(context, port, INFINITY) ? NAN : share;
}

/*
 * Noise can lift one result of a slow port, so the level is the mean of the results within the
 * noise of the best. `end` is the port's end in the tests that count, or -1 for either.
 */
static struct rm_standing standing_of(const struct rm_cluster_context *context, int port, int end)
{
    const struct rm_tests *tests = &context->ports[port].tests;
    struct rm_standing standing = { 0 };
    const struct rm_test *test;
    double best = 0, sum = 0, near = 0;

    RM_EACH_TEST (test, tests)
        if (end < 0 || test->ends[end] == port)
            best = fmax(best, own_share(context, test, port));
    RM_EACH_TEST (test, tests) {
        double share = end < 0 || test->ends[end] == port ? own_share(context, test, port) : NAN;

        standing.tests += !isnan(share);
        standing.fast += !isnan(share) && !test->slow;
        if (share >= best * (1 - RM_SURE_DEVIATIONS * context->deviation)) {
            sum += share;
            near++;
        }
    }
    standing.level = sum / near;
    standing.cleared = near > 0 && standing.level >= rm_slow_below(context, port, near);
    return standing;
}

/* A direction that has only this test is vouched for by the other direction. */
bool rm_is_vouched_for(const struct rm_cluster_context *context, const struct rm_test *test,
                       int end)
{
    const struct rm_standing *as = context->ports[test->ends[end]].as;

    if (as[end].tests <= 1)
        return as[!end].cleared;
    return as[end].cleared && as[end].fast > !test->slow;
}

bool rm_clear_ports(struct rm_cluster_context *context)
{
    struct rm_test *test;
    double state = 1;

    RM_EACH_TEST (test, &context->tests)
        state += test->explained;
    for (size_t port = 0; port < context->port_count; port++)
        state += log(context->ports[port].usual_bytes_per_s + 1);
    if (state == context->cleared_state)
        return false;
    context->cleared_state = state;

    RM_EACH_TEST (test, &context->tests)
        judge_test(context, test);
    RM_EACH_TEST (test, &context->level_tests)
        judge_test(context, test);
    for (int port = 0; port < (int)context->port_count; port++) {
        bool cleared = standing_of(context, port, -1).cleared;

        for (int end = 0; end < 2; end++) {
            context->ports[port].as[end] = standing_of(context, port, end);
            context->ports[port].as[end].cleared &= cleared;
        }
    }
    RM_EACH_TEST (test, &context->tests) {
        test->witness = !test->explained && !test->cross;
        for (int end = 0; end < 2; end++) {
            int leaf = test->way == RM_WAY_LEAF ? -1 : rm_leaf_at(context, test, end);

            test->witness &= rm_is_vouched_for(context, test, end) &&
                             (leaf < 0 || !context->leaves[leaf].bad_uplink);
            if (leaf >= 0)
                context->leaves[leaf].uplink_is_proven |= !test->slow;
        }
        test->control = test->witness &&
                        !context->in_question[rm_host_of(context, test->ends[0])] &&
                        !context->in_question[rm_host_of(context, test->ends[1])];
    }
    rm_measure_disturbances(context);
    return true;
}
