/* Routes that are bad between two healthy ports. */
#include <stdlib.h>

#include "base/units.h"
#include "diagnosis/cluster/cluster_internal.h"

/* The retests of one pair. */
struct retests {
    int count, bad;
    int stuck; /* in a direction in which all were bad */
};

static struct retests retests_of(const struct rm_tests *tests)
{
    struct retests retests = { 0 };
    int counts[] = { 0, 0 }, bad[] = { 0, 0 };
    const struct rm_test *test;

    RM_EACH_TEST (test, tests) {
        counts[test->ends[0] < test->ends[1]] += test->retest;
        bad[test->ends[0] < test->ends[1]] += test->retest && test->bad;
    }
    for (int i = 0; i < 2; i++) {
        retests.count = RM_MAX(retests.count, counts[i]);
        retests.bad += bad[i];
        retests.stuck = bad[i] == counts[i] ? RM_MAX(retests.stuck, bad[i]) : retests.stuck;
    }
    return retests;
}

/* Chooses the witnesses of the pair that starts at test `*next`, and moves on to the next pair. */
static struct rm_tests *choose_pair(struct rm_cluster_context *context, size_t *next)
{
    struct rm_tests pair = { &context->tests.items[*next], 0 };
    struct rm_test *test;

    for (; *next < context->tests.count && context->tests.items[*next]->pair == (*pair.items)->pair;
         ++*next)
        pair.count++;
    RM_SELECT(&context->chosen, test, &pair, test->witness);
    return &context->chosen;
}

/* The most bad retests after which two routes still recovered. Other jobs' traffic raises it. */
static int longest_disturbance(struct rm_cluster_context *context)
{
    int most = 0, second = 0;

    for (size_t next = 0; next < context->tests.count;) {
        struct retests retests = retests_of(choose_pair(context, &next));
        int bad = retests.stuck ? 0 : retests.bad;

        second = RM_MAX(second, RM_MIN(most, bad));
        most = RM_MAX(most, bad);
    }
    return second;
}

static void report_pair(struct rm_cluster_context *context, enum rm_finding_id kind,
                        const struct rm_evidence *evidence, const struct retests *retests)
{
    struct rm_test *test = context->chosen.items[0];
    struct rm_port_name one = rm_context_port_name(context, test->ends[0]);
    struct rm_port_name other = rm_context_port_name(context, test->ends[1]);
    struct rm_finding *finding = rm_cluster_report(
        context, kind, NULL, NULL,
        "Transfers between %s %s and %s %s %s, and neither end alone explains it.", one.host,
        one.nic, other.host, other.nic,
        evidence->failed
            ? "failed"
            : RM_TEXT(context, "fell to %s", rm_show_gbps(evidence->bytes_per_s).text));

    rm_give_evidence(
        context, finding, evidence,
        retests->bad ? RM_TEXT(context, ", %d of them with the fabric quiet", retests->bad) : "");
    rm_finding_suspect(finding, one);
    rm_finding_suspect(finding, other);
    RM_EACH_TEST (test, &context->chosen)
        test->explained = kind != RM_ID_DOUBTFUL_PAIR;
}

/* A slow route that was not retested, and how often the port at its end receives slowly. */
struct route {
    const struct rm_test *test;
    double suspicion;
};

static int likeliest_first(const void *a, const void *b)
{
    const struct route *one = a, *other = b;

    if (one->suspicion != other->suspicion)
        return one->suspicion > other->suspicion ? -1 : 1;
    return one->test->pair - other->test->pair;
}

/* Static routes go by destination, so a bad link slows most of what some port receives. */
static struct route route_of(const struct rm_cluster_context *context, const struct rm_tests *tests)
{
    struct route best = { NULL, -1 };
    const struct rm_test *test;

    RM_EACH_TEST (test, tests) {
        const struct rm_standing *receiver = &context->ports[test->ends[1]].as[1];
        double suspicion = receiver->tests - receiver->fast + 1 - test->share;

        if (test->bad && suspicion > best.suspicion)
            best = (struct route){ test, suspicion };
    }
    return best;
}

/* Returns false if nothing sets the pair apart from the disturbance, and it has had no retest. */
static bool judge_pair(struct rm_cluster_context *context, const struct rm_evidence *evidence,
                       int disturbance)
{
    const int *ends = context->chosen.items[0]->ends;
    struct retests retests = retests_of(&context->chosen);
    bool sure = evidence->bad > 1 && evidence->bad * 3 > evidence->tests - 2 * retests.count &&
                rm_route_surprise(context, &context->chosen, rm_rail_of(context, ends[0])) >=
                    RM_SURE(context->pair_count);
    bool confirmed = evidence->failed || (sure && retests.bad > 1);

    bool stuck = retests.stuck && evidence->bad > 1;
    bool doubtful =
        (stuck && retests.stuck > 2 * disturbance + 1) || (evidence->deep && !retests.count);

    if ((confirmed || sure || doubtful || stuck) &&
        retests.count < (confirmed ? RM_RETESTS_TO_CONFIRM : RM_RETESTS_TO_SETTLE))
        rm_ask_retest(context, ends[0], ends[1], confirmed ? RM_RETEST_CONFIRM : RM_RETEST_ROUTE);
    if (evidence->failed)
        report_pair(context, RM_ID_FAILED_PAIR, evidence, &retests);
    else if (confirmed || (sure && !retests.count) ||
             (retests.stuck >= RM_RETESTS_TO_SETTLE && disturbance <= RM_RETESTS_TO_CONFIRM))
        report_pair(context, RM_ID_SLOW_PAIR, evidence, &retests);
    else if (doubtful)
        report_pair(context, RM_ID_DOUBTFUL_PAIR, evidence, &retests);
    return evidence->deep || sure || retests.count;
}

void rm_find_bad_pairs(struct rm_cluster_context *context)
{
    int disturbance = longest_disturbance(context);
    struct route *routes = NULL;
    size_t count = 0;

    for (size_t next = 0; next < context->tests.count;) {
        struct rm_evidence evidence = rm_evidence_of(context, choose_pair(context, &next));

        if (evidence.bad && !judge_pair(context, &evidence, disturbance))
            *RM_APPEND(routes, count) = route_of(context, &context->chosen);
    }
    rm_sort(routes, count, sizeof(*routes), likeliest_first);
    for (size_t i = 0; i < count; i++)
        rm_ask_retest(context, routes[i].test->ends[0], routes[i].test->ends[1], RM_RETEST_SAMPLE);
    free(routes);
    rm_clear_ports(context);
}
