/* What steady faults do not explain: flapping ports, and routes that are bad for some pairs. */
#include <math.h>
#include <stdlib.h>

#include "base/alloc.h"
#include "base/text.h"
#include "base/units.h"
#include "diagnosis/cluster/cluster_internal.h"

#define FALSE_ALARMS 0.05 /* the chance that random bad results cluster on some healthy port */

/* The bad results of one member of a scope. */
struct tally {
    int index, bad, tests;
};

static bool is_bad(const struct rm_cluster_context *context, const struct rm_test *test)
{
    return rm_is_low(test, context->sure_drop);
}

static struct tally count(const struct rm_cluster_context *context, enum rm_scope scope, int index)
{
    struct tally tally = { .index = index };
    const struct rm_test *test;

    RM_EACH_TEST (test, context, scope, index) {
        tally.bad += is_bad(context, test);
        tally.tests += test->cause == -1;
    }
    return tally;
}

static int worst_first(const void *a, const void *b)
{
    const struct tally *one = a, *other = b;

    return one->bad != other->bad ? other->bad - one->bad : one->index - other->index;
}

/* The members with bad results, worst first, ending at one with none. The caller frees them. */
static struct tally *rank(const struct rm_cluster_context *context, enum rm_scope scope)
{
    size_t members = context->by[scope].count, used = 0;
    struct tally *tallies = rm_alloc(members + 1, sizeof(*tallies));

    for (size_t i = 0; i < members; i++)
        used += (tallies[used] = count(context, scope, (int)i)).bad > 0;
    rm_sort(tallies, used, sizeof(*tallies), worst_first);
    return tallies;
}

static int blame(struct rm_cluster_context *context, enum rm_scope scope, int index)
{
    int number = rm_cause_add(context, (struct rm_cause){ scope, index, 0, -1, .erratic = true });
    struct rm_values shares = { 0 };
    struct rm_test *test;

    RM_EACH_TEST (test, context, scope, index) {
        if (is_bad(context, test)) {
            test->cause = number;
            rm_values_add(&shares, test->share);
        }
    }
    context->causes[number].level = rm_values_take_median(&shares);
    return number;
}

/*
 * Counts the member's bad results that have no port in common, apart from the port `shared`. `seen`
 * is scratch space with an entry for each port, all false.
 */
static int separate_results(const struct rm_cluster_context *context, enum rm_scope scope,
                            int index, int shared, bool *seen)
{
    const struct rm_test *test;
    int picked = 0;

    RM_EACH_TEST (test, context, scope, index) {
        if (!is_bad(context, test) || seen[test->ends[0]] || seen[test->ends[1]])
            continue;
        picked++;
        for (int end = 0; end < 2; end++)
            seen[test->ends[end]] = test->ends[end] != shared;
    }
    RM_EACH_TEST (test, context, scope, index)
        seen[test->ends[0]] = seen[test->ends[1]] = false;
    return picked;
}

/* A port that is known to be faulty is also blamed for its unexplained bad results. */
static void charge_known_ports(struct rm_cluster_context *context)
{
    struct rm_test *test;

    for (int port = 0; port < (int)context->port_count; port++) {
        int cause = context->ports[port].cause;

        if (cause < 0 && context->ports[port].known_fault &&
            count(context, RM_SCOPE_PORT, port).bad)
            blame(context, RM_SCOPE_PORT, port);
        RM_EACH_TEST (test, context, RM_SCOPE_PORT, port)
            if (cause >= 0 && is_bad(context, test))
                test->cause = cause;
    }
}

static void find_flapping_ports(struct rm_cluster_context *context, bool *seen)
{
    struct tally *ports = rank(context, RM_SCOPE_PORT);
    struct tally *rails = rm_alloc(context->rails.count, sizeof(*rails));

    for (size_t rail = 0; rail < context->rails.count; rail++)
        rails[rail] = count(context, RM_SCOPE_RAIL, (int)rail);
    for (const struct tally *next = ports; next->bad; next++) {
        struct tally own = count(context, RM_SCOPE_PORT, next->index);
        struct tally *rail = &rails[rm_rail_of(context, own.index)];
        int partners = separate_results(context, RM_SCOPE_PORT, own.index, own.index, seen);

        if (partners < 2)
            continue;

        /* The Poisson probability of this many bad partners, given the rail's other results. */
        double stray = fmax(rail->bad - own.bad, 0) / fmax(rail->tests - own.tests, 1);
        double mean = stray * own.tests * partners / own.bad;
        double chance = exp(partners * log(mean) - lgamma(partners + 1));

        if (chance * (double)context->port_count < FALSE_ALARMS) {
            blame(context, RM_SCOPE_PORT, own.index);
            rail->bad -= own.bad;
        }
    }
    free(ports);
    free(rails);
}

/* On a rail with many bad routes, a healthy port may have met only those. Withdraws its blame. */
static void release_ports(struct rm_cluster_context *context, int number)
{
    const struct rm_cause *wide = &context->causes[number];
    struct rm_test *test;

    RM_EACH_TEST (test, context, wide->scope, wide->index) {
        struct rm_cause *cause = test->cause < 0 ? NULL : &context->causes[test->cause];

        if (!cause || cause->scope > RM_SCOPE_RECEIVER ||
            context->ports[cause->index].known_fault ||
            fabs(cause->level - wide->level) > context->sure_drop)
            continue;
        cause->dropped = true;
        context->ports[cause->index].cause = -1;
        test->cause = number;
    }
}

static void find_bad_routes(struct rm_cluster_context *context, enum rm_scope scope,
                            int least_pairs, double least_share, bool *seen)
{
    struct tally *members = rank(context, scope);

    for (const struct tally *next = members; next->bad; next++) {
        struct tally now = count(context, scope, next->index);

        if (now.bad < least_share * now.tests ||
            separate_results(context, scope, now.index, -1, seen) < least_pairs)
            continue;

        int number = blame(context, scope, now.index);

        if (scope == RM_SCOPE_RAIL)
            release_ports(context, number);
        rm_cause_find_alternative(context, number);
    }
    free(members);
}

void rm_find_erratic_causes(struct rm_cluster_context *context)
{
    bool *seen = rm_alloc(context->port_count, sizeof(*seen));

    charge_known_ports(context);
    find_flapping_ports(context, seen);
    find_bad_routes(context, RM_SCOPE_UPLINK, 3, 0.10, seen);
    find_bad_routes(context, RM_SCOPE_RAIL, 4, 0.03, seen);
    free(seen);
}

struct pair_record {
    int bad, failed, tests;
    bool recovered; /* a transfer in the direction of the first bad one was fast */
    const char *error;
};

static struct pair_record explain_pair(struct rm_cluster_context *context,
                                       const struct rm_test *first)
{
    const int *starts = context->by[RM_SCOPE_PORT].starts, *ends = first->ends;
    int quieter = starts[ends[1] + 1] - starts[ends[1]] < starts[ends[0] + 1] - starts[ends[0]];
    struct pair_record record = { 0 };
    struct rm_test *test;

    RM_EACH_TEST (test, context, RM_SCOPE_PORT, ends[quieter]) {
        if (rm_other_end(test, ends[quieter]) != ends[!quieter])
            continue;
        record.tests++;
        record.recovered |= test->ends[0] == ends[0] && !is_bad(context, test);
        if (is_bad(context, test)) {
            record.bad++;
            record.failed += test->share == 0;
            record.error = record.error ? record.error : test->error;
            test->cause = RM_EXPLAINED;
        }
    }
    return record;
}

static void describe_pair(struct rm_cluster_context *context, const struct rm_test *test,
                          const struct pair_record *record)
{
    struct rm_port_name from = rm_context_port_name(context, test->ends[0]);
    struct rm_port_name to = rm_context_port_name(context, test->ends[1]);
    enum rm_finding_id id = record->failed    ? RM_ID_FAILED_PAIR
                            : record->bad > 1 ? RM_ID_SLOW_PAIR
                                              : RM_ID_DOUBTFUL_PAIR;
    struct rm_finding *finding = rm_cluster_report(
        context, id, NULL, NULL,
        "Transfers between %s %s and %s %s %s, and neither end alone "
        "explains it.",
        from.host, from.nic, to.host, to.nic,
        record->failed ? "failed"
                       : RM_TEXT(context, "fell to %s", rm_show_gbps(test->bytes_per_s).text));

    finding->evidence =
        RM_TEXT(context, "%d of their %d transfer%s %s bad%s%s.", record->bad, record->tests,
                rm_plural((size_t)record->tests), record->bad == 1 ? "was" : "were",
                record->error ? ": " : "", rm_or_empty(record->error));
    finding->bytes_per_s = test->bytes_per_s;
    finding->expected_bytes_per_s = context->diagnosis->basis.usual_bytes_per_s;
    rm_finding_suspect(finding, from);
    rm_finding_suspect(finding, to);
}

void rm_find_bad_pairs(struct rm_cluster_context *context)
{
    const struct rm_test *first_dip = NULL;
    size_t dips = 0;

    for (size_t i = 0; i < context->test_count; i++) {
        const struct rm_test *test = &context->tests[i];

        if (!is_bad(context, test))
            continue;

        struct pair_record record = explain_pair(context, test);

        if (record.failed || !record.recovered || (record.bad > 2 && record.bad * 3 > record.tests))
            describe_pair(context, test, &record);
        else if (!dips++)
            first_dip = test;
    }
    if (!first_dip)
        return;

    struct rm_port_name from = rm_context_port_name(context, first_dip->ends[0]);

    rm_warn(&context->diagnosis->warnings, RM_ID_PASSING_DIP,
            "%zu pair%s had a slow transfer that was fast when repeated; the first was from %s %s "
            "to %s, at %s.",
            dips, rm_plural(dips), from.host, from.nic,
            rm_context_port_name(context, first_dip->ends[1]).host,
            rm_show_gbps(first_dip->bytes_per_s).text);
}

/* Whether the mean of the port's unexplained results is too low to be chance among all ports. */
static bool is_doubtful(const struct rm_cluster_context *context, int port, double *mean,
                        int *count)
{
    double deviations = sqrt(2 * log((double)context->port_count / FALSE_ALARMS)), sum = 0;
    const struct rm_test *test;

    *count = 0;
    RM_EACH_TEST (test, context, RM_SCOPE_PORT, port) {
        if (test->cause == -1 && !test->cross && test->expected >= 1 - context->least_drop) {
            sum += test->share / test->expected;
            ++*count;
        }
    }
    if (!*count || context->ports[port].cause >= 0 || context->ports[port].known_fault)
        return false;
    *mean = sum / *count;
    return 1 - *mean >= fmax(context->least_drop, deviations * context->deviation / sqrt(*count));
}

/* Reports ports that are probably slow, with too little evidence to blame or to clear them. */
void rm_find_doubtful_ports(struct rm_cluster_context *context)
{
    double mean;
    int count;

    for (int port = 0; port < (int)context->port_count; port++) {
        if (!is_doubtful(context, port, &mean, &count))
            continue;

        struct rm_port_name name = rm_context_port_name(context, port);
        struct rm_finding *finding =
            rm_cluster_report(context, RM_ID_DOUBTFUL_PORT, NULL, NULL,
                              "%s %s may be slow: it averages %.0f%% of the usual rate.", name.host,
                              name.nic, 100 * mean);

        finding->evidence = RM_TEXT(
            context, "At a spread of %.1f%%, its %d transfer%s can neither blame nor clear it.",
            100 * context->diagnosis->basis.spread, count, rm_plural((size_t)count));
        rm_finding_suspect(finding, name);
    }
}
