/*
 * How much the fabric itself disturbs each kind of route, and whether that explains some tests.
 *
 * A likelihood-ratio test asks whether the tests are slow more often than those between cleared
 * ports. Where only noise disturbs the fabric, their mean is tested too. Results of one pair count
 * for less, as far as they agree elsewhere. Failed transfers are never taken as normal.
 */
#include "diagnosis/cluster/cluster_internal.h"

/*
 * A small cluster has few witnesses. If none of them is bad, they count as this many,
 * since stray dips are rare. Retests are few everywhere, and start with some fast ones.
 */
enum { UNDISTURBED_WITNESSES = 2000, QUIET_WITNESSES = 20, WITNESSES_OF_A_SPINE = 48 };

/* Results this close count as equally slow, since healthy ports differ a little. */
#define SAME_LEVEL 1.02

static void add_witness(struct rm_disturbance *disturbance, const struct rm_test *test,
                        bool new_pair)
{
    disturbance->tests++;
    disturbance->bad += test->bad;
    disturbance->slow_pairs += test->slow && new_pair;
    rm_values_add(&disturbance->slow, test->slow ? test->share : NAN);
}

void rm_measure_disturbances(struct rm_cluster_context *context)
{
    size_t rails = context->rails.count;

    for (size_t rail = 0; rail <= rails; rail++) {
        struct rm_disturbance *ways = context->disturbances[rail];
        int last_pairs[RM_WAY_COUNT] = { 0 };
        const struct rm_test *test;

        for (size_t way = 0; way < RM_WAY_COUNT; way++) {
            rm_values_clear(&ways[way].slow);
            ways[way] = (struct rm_disturbance){ 0 };
        }
        RM_EACH_TEST (test, rail < rails ? &context->rail_tests[rail] : &context->tests) {
            if (!test->control)
                continue;
            add_witness(&ways[test->way], test, test->pair != last_pairs[test->way]);
            last_pairs[test->way] = test->slow ? test->pair : last_pairs[test->way];
        }
        for (size_t way = 0; way < RM_WAY_COUNT; way++)
            rm_values_sort(&ways[way].slow);
    }
}

bool rm_is_calm(const struct rm_cluster_context *context, int port)
{
    const struct rm_disturbance *ways = context->disturbances[rm_rail_of(context, port)];
    const struct rm_test *test;
    double bad = 0, tests = 0;

    for (size_t way = RM_WAY_SPINE; way < RM_WAY_COUNT; way++) {
        bad += ways[way].bad;
        tests += ways[way].tests;
    }
    RM_EACH_TEST (test, &context->ports[port].tests)
        bad -= test->control && test->bad && rm_is_loaded(test);
    return bad <= RM_CALM_SHARE * tests;
}

/* The tests in question, and how they are judged. */
struct question {
    const struct rm_tests *tests;
    int rail;
    bool of_fabric;
    int own_host;     /* none of its ports is a witness, since they may share the fault; or -1 */
    int ignored_host; /* its tests are no evidence; or -1 */
};

/* Tests of one kind of route: how many, how many are slow, and how many are down to some level. */
struct counts {
    double tests, slow, slow_pairs, low, bad;
};

/* The witnesses, without those that are among the tests in question. */
static struct counts others(const struct rm_disturbance *all, const struct counts *own,
                            double level)
{
    size_t low = 0, high = all->slow.count;

    while (low < high) {
        size_t middle = (low + high) / 2;

        *(all->slow.items[middle] <= level ? &low : &high) =
            middle + (all->slow.items[middle] <= level);
    }
    return (struct counts){ fmax(all->tests - own->tests, 0),
                            fmax((double)all->slow.count - own->slow, 0),
                            fmax(all->slow_pairs - own->slow_pairs, 0),
                            fmax((double)low - own->low, 0) };
}

static double log_likelihood(double low, double tests)
{
    return low > 0 && low < tests ? low * log(low / tests) + (tests - low) * log1p(-low / tests)
                                  : 0;
}

/* The log-likelihood ratio for the tests being low more often than the rest: half of a G-test's. */
static double excess(const struct counts *own, const struct counts *rest)
{
    if (own->low * rest->tests <= rest->low * own->tests)
        return 0;
    return log_likelihood(own->low, own->tests) + log_likelihood(rest->low, rest->tests) -
           log_likelihood(own->low + rest->low, own->tests + rest->tests);
}

/*
 * The share of low results to expect on a rail. If it has many more than the other rails and the
 * leaves are unknown, the excess may all be on the leaf in question, with a quarter of the ports.
 */
static double expected_share(const struct counts *all, const struct counts *rail, bool unplaced)
{
    double usual = all->low / fmax(all->tests, 1), own = rail->low / fmax(rail->tests, 1);

    if (unplaced && own > fmax(1.3 * usual, RM_CALM_SHARE))
        return fmin(usual + 4 * (own - usual), 1);
    return fmax(usual, own);
}

/* Adds up a list's witnesses, or its tests that do not involve `ignored_host`. */
static void count(const struct rm_cluster_context *context, const struct rm_tests *tests,
                  bool witnesses, int ignored_host, double level, struct counts *ways)
{
    int last_pairs[RM_WAY_COUNT] = { 0 };
    const struct rm_test *test;

    RM_EACH_TEST (test, tests) {
        struct counts *counts = &ways[test->way];

        if (witnesses ? !test->control
                      : ignored_host >= 0 && (rm_host_of(context, test->ends[0]) == ignored_host ||
                                              rm_host_of(context, test->ends[1]) == ignored_host))
            continue;
        counts->tests++;
        if (!test->slow)
            continue;
        counts->slow++;
        counts->bad += test->bad;
        counts->low += test->share <= level;
        counts->slow_pairs += test->pair != last_pairs[test->way];
        last_pairs[test->way] = test->pair;
    }
}

/* Routes between leaves may be slow by design, unless enough witnesses show that they are not. */
static bool may_assume_calm(const struct question *question, size_t way, const struct counts *rest)
{
    return way == RM_WAY_LEAF ||
           (!question->of_fabric && (way == RM_WAY_UNKNOWN || rest->tests >= WITNESSES_OF_A_SPINE));
}

static double surprise_at(const struct rm_cluster_context *context, const struct question *question,
                          double level)
{
    const struct rm_disturbance *all = context->disturbances[context->rails.count];
    struct counts own[RM_WAY_COUNT] = { 0 }, on_rail[RM_WAY_COUNT] = { 0 },
                  on_host[RM_WAY_COUNT] = { 0 };
    const struct counts *witnesses = question->own_host < 0 ? on_rail : on_host;
    int rail = question->rail, rails = (int)context->rails.count;
    double surprise = 0, bad_elsewhere = 0;

    count(context, question->tests, false, question->ignored_host, level, own);
    count(context,
          question->own_host < 0 ? question->tests
                                 : &context->ports[question->own_host * rails + rail].tests,
          true, -1, level, on_rail);
    for (int i = 0; question->own_host >= 0 && i < rails; i++)
        count(context, &context->ports[question->own_host * rails + i].tests, true, -1, level,
              on_host);
    for (size_t way = 0; way < RM_WAY_COUNT; way++)
        bad_elsewhere += all[way].bad - on_rail[way].bad;
    for (size_t way = 0; way < RM_WAY_COUNT; way++) {
        if (!own[way].low)
            continue;

        struct counts rest = others(&all[way], &witnesses[way], level);
        struct counts near =
            rail < 0 ? rest : others(&context->disturbances[rail][way], &on_rail[way], level);

        /* A host that is alone on its leaf has only its other rails to show what its routes do. */
        if (question->own_host >= 0 &&
            context->ports[question->own_host * rails + rail].leaf >= 0 && way != RM_WAY_LEAF &&
            rest.tests < WITNESSES_OF_A_SPINE)
            rest = others(&all[way], &on_rail[way], level);

        /* Tests of one pair often share their route, and then are one piece of evidence. */
        double repeats = fmax(rest.slow / fmax(rest.slow_pairs, 1), 1);

        rest.low = expected_share(&rest, &near, way == RM_WAY_UNKNOWN && level > 0) * rest.tests;
        if (question->of_fabric)
            repeats = fmax(repeats, own[way].slow / own[way].slow_pairs);
        if (way == RM_WAY_QUIET)
            rest.tests += QUIET_WITNESSES;
        else if (!rest.low &&
                 (level == 0 || (bad_elsewhere <= 0 && may_assume_calm(question, way, &rest))))
            rest.tests = fmax(rest.tests, UNDISTURBED_WITNESSES);
        surprise += excess(&own[way], &rest) / repeats;
    }
    return surprise;
}

/* Tries the failed tests alone, the slower half of the slow ones, and all the slow ones. */
static double surprise_of(const struct rm_cluster_context *context, struct question question)
{
    struct rm_values slow = { 0 };
    const struct rm_test *test;
    double surprise = 0;

    RM_EACH_TEST (test, question.tests)
        rm_values_add(&slow, test->slow ? test->share : NAN);
    rm_values_sort(&slow);
    for (size_t i = 0; slow.count && i < 3; i++) {
        double level = i ? SAME_LEVEL * slow.items[(slow.count - 1) * i / 2] : 0;

        if (slow.items[0] > level || (i == 2 && slow.count == 1))
            continue;

        surprise = fmax(surprise, surprise_at(context, &question, level));
    }
    rm_values_clear(&slow);
    return surprise;
}

double rm_port_surprise(const struct rm_cluster_context *context, int port)
{
    return surprise_of(context, (struct question){ &context->chosen, rm_rail_of(context, port),
                                                   false, rm_host_of(context, port), -1 });
}

double rm_noise_surprise(const struct rm_cluster_context *context,
                         const struct rm_evidence *evidence)
{
    double deviations = (1 - evidence->mean) / context->deviation;

    for (size_t way = 0; way < RM_WAY_COUNT; way++)
        if (context->disturbances[context->rails.count][way].bad)
            return 0;
    /* One deep result would lower the mean too, and may be a stray dip. */
    return evidence->slow_pairs > 2 && evidence->steady
               ? evidence->tests * deviations * deviations / 2
               : 0;
}

double rm_route_surprise(const struct rm_cluster_context *context, const struct rm_tests *tests,
                         int rail)
{
    return surprise_of(context, (struct question){ tests, rail, false, -1, -1 });
}

double rm_fabric_surprise(const struct rm_cluster_context *context, const struct rm_tests *tests,
                          int rail)
{
    return surprise_of(context, (struct question){ tests, rail, true, -1, -1 });
}

/* The host with the most slow results among the tests, other than `own_host`. */
static int worst_host(const struct rm_cluster_context *context, const struct rm_tests *tests,
                      int own_host)
{
    struct rm_values hosts = { 0 };
    const struct rm_test *test;
    int worst = -1;

    RM_EACH_TEST (test, tests)
        for (int end = 0; test->slow && end < 2; end++)
            if (rm_host_of(context, test->ends[end]) != own_host)
                rm_values_add(&hosts, rm_host_of(context, test->ends[end]));
    rm_values_sort(&hosts);
    for (size_t i = 0, run = 0, most = 0; i < hosts.count; i++) {
        run = i && hosts.items[i] == hosts.items[i - 1] ? run + 1 : 1;
        worst = run > most ? (int)hosts.items[i] : worst;
        most = RM_MAX(most, run);
    }
    rm_values_clear(&hosts);
    return worst;
}

bool rm_is_shared(const struct rm_cluster_context *context, const struct rm_tests *tests, int rail,
                  int own_host)
{
    struct question question = { tests, rail, false, own_host,
                                 worst_host(context, tests, own_host) };

    return surprise_of(context, question) >= RM_SUSPICIOUS(1);
}

double rm_shared_surprise(const struct rm_cluster_context *context, const struct rm_tests *tests,
                          int rail)
{
    return rm_is_shared(context, tests, rail, -1) ? rm_fabric_surprise(context, tests, rail) : 0;
}
