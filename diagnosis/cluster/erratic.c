/* What steady faults leave over: ports that come and go, and routes that are bad for some pairs. */
#include <math.h>
#include <stdlib.h>

#include "base/alloc.h"
#include "base/text.h"
#include "base/units.h"
#include "diagnosis/cluster/cluster_internal.h"

#define FALSE_ALARMS 0.05 /* the chance that stray bad results pile up on some sound port */

/* The bad results of one member of a scope. */
struct tally {
    int index, bad, tests;
};

static bool is_bad(const struct rm_inquiry *inquiry, const struct rm_test *test)
{
    return rm_is_low(test, inquiry->sure_drop);
}

static struct tally count(const struct rm_inquiry *inquiry, enum rm_scope scope, int index)
{
    struct tally tally = { .index = index };
    const struct rm_test *test;

    RM_EACH_TEST (test, inquiry, scope, index) {
        tally.bad += is_bad(inquiry, test);
        tally.tests += test->cause == -1;
    }
    return tally;
}

static int worst_first(const void *a, const void *b)
{
    const struct tally *one = a, *other = b;

    return one->bad != other->bad ? other->bad - one->bad : one->index - other->index;
}

/* Those with a bad result. The list ends with an entry that has none, and the caller frees it. */
static struct tally *rank(const struct rm_inquiry *inquiry, enum rm_scope scope)
{
    size_t members = inquiry->by[scope].count, used = 0;
    struct tally *tallies = rm_alloc(members + 1, sizeof(*tallies));

    for (size_t i = 0; i < members; i++)
        used += (tallies[used] = count(inquiry, scope, (int)i)).bad > 0;
    rm_sort(tallies, used, sizeof(*tallies), worst_first);
    return tallies;
}

static int blame(struct rm_inquiry *inquiry, enum rm_scope scope, int index)
{
    int number = rm_cause_add(inquiry, (struct rm_cause){ scope, index, 0, -1, .erratic = true });
    struct rm_values shares = { 0 };
    struct rm_test *test;

    RM_EACH_TEST (test, inquiry, scope, index) {
        if (is_bad(inquiry, test)) {
            test->cause = number;
            rm_values_add(&shares, test->share);
        }
    }
    inquiry->causes[number].level = rm_median(shares.items, shares.count);
    rm_values_clear(&shares);
    return number;
}

/*
 * How many of its bad results can be picked so that no two share a port; the port `shared` may be
 * in them all. `seen` is scratch space with an entry for each port, all false.
 */
static int separate_results(const struct rm_inquiry *inquiry, enum rm_scope scope, int index,
                            int shared, bool *seen)
{
    const struct rm_test *test;
    int picked = 0;

    RM_EACH_TEST (test, inquiry, scope, index) {
        if (!is_bad(inquiry, test) || seen[test->ends[0]] || seen[test->ends[1]])
            continue;
        picked++;
        for (int end = 0; end < 2; end++)
            seen[test->ends[end]] = test->ends[end] != shared;
    }
    RM_EACH_TEST (test, inquiry, scope, index)
        seen[test->ends[0]] = seen[test->ends[1]] = false;
    return picked;
}

/* A port that is known to be at fault answers for the rest of its bad results too. */
static void charge_known_ports(struct rm_inquiry *inquiry)
{
    struct rm_test *test;

    for (int port = 0; port < (int)inquiry->port_count; port++) {
        int cause = inquiry->ports[port].cause;

        if (cause < 0 && inquiry->ports[port].accused && count(inquiry, RM_SCOPE_PORT, port).bad)
            blame(inquiry, RM_SCOPE_PORT, port);
        RM_EACH_TEST (test, inquiry, RM_SCOPE_PORT, port)
            if (cause >= 0 && is_bad(inquiry, test))
                test->cause = cause;
    }
}

static void find_flapping_ports(struct rm_inquiry *inquiry, bool *seen)
{
    struct tally *ports = rank(inquiry, RM_SCOPE_PORT);
    struct tally *rails = rm_alloc(inquiry->rails.count, sizeof(*rails));

    for (size_t rail = 0; rail < inquiry->rails.count; rail++)
        rails[rail] = count(inquiry, RM_SCOPE_RAIL, (int)rail);
    for (const struct tally *next = ports; next->bad; next++) {
        struct tally own = count(inquiry, RM_SCOPE_PORT, next->index);
        struct tally *rail = &rails[rm_rail_of(inquiry, own.index)];
        int partners = separate_results(inquiry, RM_SCOPE_PORT, own.index, own.index, seen);

        if (partners < 2)
            continue;

        /* Poisson's chance of so many, at the rate of bad results in the rest of its rail. */
        double stray = fmax(rail->bad - own.bad, 0) / fmax(rail->tests - own.tests, 1);
        double mean = stray * own.tests * partners / own.bad;
        double chance = exp(partners * log(mean) - lgamma(partners + 1));

        if (chance * (double)inquiry->port_count < FALSE_ALARMS) {
            blame(inquiry, RM_SCOPE_PORT, own.index);
            rail->bad -= own.bad;
        }
    }
    free(ports);
    free(rails);
}

/* Where many routes are bad, some sound ports will have met none but those. */
static void release_ports(struct rm_inquiry *inquiry, int number)
{
    const struct rm_cause *wide = &inquiry->causes[number];
    struct rm_test *test;

    RM_EACH_TEST (test, inquiry, wide->scope, wide->index) {
        struct rm_cause *cause = test->cause < 0 ? NULL : &inquiry->causes[test->cause];

        if (!cause || cause->scope > RM_SCOPE_RECEIVER || inquiry->ports[cause->index].accused ||
            wide->scope != RM_SCOPE_RAIL || fabs(cause->level - wide->level) > inquiry->sure_drop)
            continue;
        cause->dropped = true;
        inquiry->ports[cause->index].cause = -1;
        test->cause = number;
    }
}

static void find_bad_routes(struct rm_inquiry *inquiry, enum rm_scope scope, int least_pairs,
                            double least_share, bool *seen)
{
    struct tally *members = rank(inquiry, scope);

    for (const struct tally *next = members; next->bad; next++) {
        struct tally now = count(inquiry, scope, next->index);

        if (now.bad < least_share * now.tests ||
            separate_results(inquiry, scope, now.index, -1, seen) < least_pairs)
            continue;

        int number = blame(inquiry, scope, now.index);

        release_ports(inquiry, number);
        rm_cause_find_rival(inquiry, number);
    }
    free(members);
}

void rm_find_erratic_causes(struct rm_inquiry *inquiry)
{
    bool *seen = rm_alloc(inquiry->port_count, sizeof(*seen));

    charge_known_ports(inquiry);
    find_flapping_ports(inquiry, seen);
    find_bad_routes(inquiry, RM_SCOPE_UPLINK, 3, 0.10, seen);
    find_bad_routes(inquiry, RM_SCOPE_RAIL, 4, 0.03, seen);
    free(seen);
}

struct pair_record {
    int bad, failed, tests;
    bool recovered; /* a transfer in the direction of the first bad one was fast */
    const char *error;
};

static struct pair_record settle_pair(struct rm_inquiry *inquiry, const struct rm_test *first)
{
    const int *starts = inquiry->by[RM_SCOPE_PORT].starts, *ends = first->ends;
    int quieter = starts[ends[1] + 1] - starts[ends[1]] < starts[ends[0] + 1] - starts[ends[0]];
    struct pair_record record = { 0 };
    struct rm_test *test;

    RM_EACH_TEST (test, inquiry, RM_SCOPE_PORT, ends[quieter]) {
        if (rm_other_end(test, ends[quieter]) != ends[!quieter])
            continue;
        record.tests++;
        record.recovered |= test->ends[0] == ends[0] && !is_bad(inquiry, test);
        if (is_bad(inquiry, test)) {
            record.bad++;
            record.failed += test->share == 0;
            record.error = record.error ? record.error : test->error;
            test->cause = RM_SETTLED;
        }
    }
    return record;
}

static void describe_pair(struct rm_inquiry *inquiry, const struct rm_test *test,
                          const struct pair_record *record)
{
    struct rm_port_name from = rm_inquiry_port_name(inquiry, test->ends[0]);
    struct rm_port_name to = rm_inquiry_port_name(inquiry, test->ends[1]);
    const char *id = record->failed    ? "failed-pair"
                     : record->bad > 1 ? "slow-pair"
                                       : "doubtful-pair";
    struct rm_finding *finding = rm_finding_add(
        inquiry, id, NULL, NULL,
        "Transfers between %s %s and %s %s %s, and neither end alone "
        "explains it.",
        from.host, from.nic, to.host, to.nic,
        record->failed ? "failed"
                       : RM_TEXT(inquiry, "fell to %s", rm_show_gbps(test->bytes_per_s).text));

    finding->evidence =
        RM_TEXT(inquiry, "%d of their %d transfer%s %s bad%s%s.", record->bad, record->tests,
                rm_plural((size_t)record->tests), record->bad == 1 ? "was" : "were",
                record->error ? ": " : "", record->error ? record->error : "");
    finding->bytes_per_s = test->bytes_per_s;
    finding->expected_bytes_per_s = inquiry->diagnosis->basis.usual_bytes_per_s;
    rm_finding_suspect(finding, from);
    rm_finding_suspect(finding, to);
}

void rm_find_bad_pairs(struct rm_inquiry *inquiry)
{
    const struct rm_test *first_dip = NULL;
    size_t dips = 0;

    for (size_t i = 0; i < inquiry->test_count; i++) {
        const struct rm_test *test = &inquiry->tests[i];

        if (!is_bad(inquiry, test))
            continue;

        struct pair_record record = settle_pair(inquiry, test);

        if (record.failed || !record.recovered || (record.bad > 2 && record.bad * 3 > record.tests))
            describe_pair(inquiry, test, &record);
        else if (!dips++)
            first_dip = test;
    }
    if (!first_dip)
        return;

    struct rm_port_name from = rm_inquiry_port_name(inquiry, first_dip->ends[0]);

    rm_warn(&inquiry->diagnosis->warnings, "passing-dip",
            "Keep other jobs off the fabric, and look for a pattern with --soak.",
            "%zu pair%s had a slow transfer that was fast when repeated; the first was from %s %s "
            "to %s, at %s.",
            dips, rm_plural(dips), from.host, from.nic,
            rm_inquiry_port_name(inquiry, first_dip->ends[1]).host,
            rm_show_gbps(first_dip->bytes_per_s).text);
}

/* Its unexplained results, if their mean is too low for chance among this many ports. */
static bool is_doubtful(const struct rm_inquiry *inquiry, int port, double *mean, int *count)
{
    double deviations = sqrt(2 * log((double)inquiry->port_count / FALSE_ALARMS)), sum = 0;
    const struct rm_test *test;

    *count = 0;
    RM_EACH_TEST (test, inquiry, RM_SCOPE_PORT, port) {
        if (test->cause == -1 && !test->aside && test->expected >= 1 - inquiry->least_drop) {
            sum += test->share / test->expected;
            ++*count;
        }
    }
    if (!*count || inquiry->ports[port].cause >= 0 || inquiry->ports[port].accused)
        return false;
    *mean = sum / *count;
    return 1 - *mean >= fmax(inquiry->least_drop, deviations * inquiry->deviation / sqrt(*count));
}

/* Between sure blame and a pass lies a port that is probably slow. It must not count as good. */
void rm_find_doubtful_ports(struct rm_inquiry *inquiry)
{
    double mean;
    int count;

    for (int port = 0; port < (int)inquiry->port_count; port++) {
        if (!is_doubtful(inquiry, port, &mean, &count))
            continue;

        struct rm_port_name name = rm_inquiry_port_name(inquiry, port);
        struct rm_finding *finding =
            rm_finding_add(inquiry, "doubtful-port", NULL, NULL,
                           "%s %s may be slow: it averages %.0f%% of the usual rate.", name.host,
                           name.nic, 100 * mean);

        finding->evidence = RM_TEXT(
            inquiry, "At a spread of %.1f%%, its %d transfer%s can neither blame nor clear it.",
            100 * inquiry->diagnosis->basis.spread, count, rm_plural((size_t)count));
        rm_finding_suspect(finding, name);
    }
}
