/* Reports the disturbance that no fault explains: collisions, other jobs' traffic, and dips. */
#include "base/text.h"
#include "base/units.h"
#include "diagnosis/cluster/cluster_internal.h"

enum { SERVICE_LEVELS = 16, PAIRS_THAT_SHOW_A_LEVEL = 5 };

#define MOST_DIPS 0.1 /* of the transfers inside leaves; more are no stray dips */

static bool was_bad_under_load(const struct rm_cluster_context *context,
                               const struct rm_test *again)
{
    const struct rm_test *test;

    RM_EACH_TEST (test, &context->ports[again->ends[0]].tests)
        if (test->ends[1] == again->ends[1] && rm_is_loaded(test) && test->witness && test->bad)
            return true;
    return false;
}

int rm_better_service_level(const struct rm_cluster_context *context, int rail)
{
    int before[SERVICE_LEVELS] = { 0 }, after[SERVICE_LEVELS] = { 0 };
    const struct rm_test *test;

    RM_EACH_TEST (test, &context->level_tests) {
        if (test->service_level >= SERVICE_LEVELS ||
            (rail >= 0 && rm_rail_of(context, test->ends[0]) != rail) ||
            !context->ports[test->ends[0]].as[0].cleared ||
            !context->ports[test->ends[1]].as[1].cleared)
            continue;
        before[test->service_level] += was_bad_under_load(context, test);
        after[test->service_level] += test->bad;
    }
    for (int level = 0; level < SERVICE_LEVELS; level++)
        if (before[level] >= PAIRS_THAT_SHOW_A_LEVEL && after[level] * 4 <= before[level])
            return level;
    return -1;
}

static struct rm_evidence evidence_of_ways(struct rm_cluster_context *context, enum rm_way first,
                                           enum rm_way last)
{
    struct rm_test *test;

    RM_SELECT(&context->chosen, test, &context->tests,
              test->witness && test->way >= first && test->way <= last);
    return rm_evidence_of(context, &context->chosen);
}

static void warn_of_collisions(struct rm_cluster_context *context, const struct rm_evidence *loaded,
                               const struct rm_evidence *quiet)
{
    int level = context->diagnosis->service_level;
    double as_under_load = (double)quiet->tests * loaded->bad / loaded->tests;
    bool own_traffic = level >= 0 || (as_under_load >= 4 && quiet->bad * 3 <= as_under_load);
    bool busy = !own_traffic && quiet->bad > 2;
    const char *remedy = level >= 0
                             ? RM_TEXT(context, "Set NCCL_IB_SL=%d and UCX_IB_SL=%d.", level, level)
                         : busy ? "Test again when no other job uses the fabric."
                                : rm_finding_kinds[RM_ID_COLLISIONS].remedy;

    rm_warn_with(&context->diagnosis->warnings, RM_ID_COLLISIONS, remedy,
                 "%s cost %.0f%% of the rate: %s of %s transfers between healthy ports fell to "
                 "about %s.%s%s",
                 own_traffic ? "Collisions between switches"
                 : busy      ? "Other jobs' traffic or dips"
                             : "Collisions, other jobs' traffic or dips",
                 100 * (1 - loaded->mean), rm_show_count(loaded->slow).text,
                 rm_show_count(loaded->tests).text, rm_show_gbps(loaded->bytes_per_s).text,
                 quiet->tests ? RM_TEXT(context, " With the fabric quiet, %d of %d were slow.",
                                        quiet->bad, quiet->tests)
                              : "",
                 level >= 0 ? RM_TEXT(context, " Service level %d avoids them.", level) : "");
}

static void warn_of_design(struct rm_cluster_context *context)
{
    struct rm_values rates = { 0 };
    const struct rm_test *test;
    double design = 1;

    RM_EACH_TEST (test, &context->tests) {
        if (test->witness && test->design < 1 &&
            test->share * test->design < rm_slow_below(context, test->ends[0], 1)) {
            design = fmin(design, test->design);
            rm_values_add(&rates, test->bytes_per_s);
        }
    }
    if (rates.count)
        rm_warn(&context->diagnosis->warnings, RM_ID_OVERSUBSCRIBED,
                "Under load, the path between leaves gives a port about %s. The fabric is "
                "oversubscribed by design, at %.1f to 1.",
                rm_show_gbps(rm_values_take_median(&rates)).text, 1 / design);
}

static void report_unproven(struct rm_cluster_context *context, const struct rm_evidence *evidence,
                            const char *message)
{
    rm_give_evidence(context,
                     rm_cluster_report(context, RM_ID_UNPROVEN_ROUTES, NULL, NULL, "%s", message),
                     evidence, ", between ports that were also fast");
}

/* Even among collisions some transfers reach the full rate, under load or when retested. */
static void check_spines(struct rm_cluster_context *context, bool settled)
{
    for (size_t rail = 0; context->leaf_count && rail < context->rails.count; rail++) {
        struct rm_test *test;

        RM_SELECT(&context->chosen, test, &context->rail_tests[rail],
                  test->witness && rm_is_loaded(test));

        struct rm_evidence spine = rm_evidence_of(context, &context->chosen);

        if (spine.slow > (1 - RM_CALM_SHARE) * spine.tests &&
            (spine.mean < RM_COLLISIONS_LEAVE || (!settled && spine.slow == spine.tests))) {
            report_unproven(
                context, &spine,
                RM_TEXT(context,
                        "On rail %s, hardly any transfer between leaves reached the full rate.",
                        context->diagnosis->rails[rail]));
            return;
        }
    }
}

void rm_report_disturbance(struct rm_cluster_context *context)
{
    struct rm_evidence leaf = evidence_of_ways(context, RM_WAY_LEAF, RM_WAY_LEAF);
    struct rm_evidence quiet = evidence_of_ways(context, RM_WAY_QUIET, RM_WAY_QUIET);
    struct rm_evidence unknown = evidence_of_ways(context, RM_WAY_UNKNOWN, RM_WAY_UNKNOWN);
    struct rm_evidence loaded = evidence_of_ways(context, RM_WAY_SPINE, RM_WAY_UNKNOWN);
    double dips = leaf.bad / fmax(leaf.tests, 1), disturbed = loaded.bad / fmax(loaded.tests, 1);
    bool collides = loaded.bad > 2 && disturbed > fmax(RM_CALM_SHARE / 2, 3 * dips);
    bool settled = quiet.slow < quiet.tests;

    context->diagnosis->service_level = rm_better_service_level(context, -1);
    collides |= context->diagnosis->service_level >= 0 || loaded.slow * 2 > loaded.tests;
    context->diagnosis->collides |= collides;
    warn_of_design(context);
    if (collides)
        warn_of_collisions(context, &loaded, &quiet);

    struct rm_evidence rest =
        collides ? leaf : evidence_of_ways(context, RM_WAY_LEAF, RM_WAY_UNKNOWN);

    if (rest.bad)
        rm_warn(&context->diagnosis->warnings, RM_ID_PASSING_DIP,
                "Stray dips cost %.1f%% of the rate: %d of %d transfers between healthy ports fell "
                "to about %s.",
                100 * (1 - rest.mean), rest.slow, rest.tests, rm_show_gbps(rest.bytes_per_s).text);
    if (leaf.bad > 2 && dips > MOST_DIPS)
        report_unproven(context, &leaf,
                        "Many transfers inside a leaf are slow, where they cannot collide.");
    else if (!settled && unknown.bad > 2 && unknown.bad > RM_CALM_SHARE * unknown.tests)
        report_unproven(context, &unknown,
                        "Many routes are slow, and without the fabric or a quiet retest, "
                        "collisions cannot be distinguished from bad links.");
    else
        check_spines(context, settled);
}
