/* What results are judged against: the cluster's own rate and spread, the link rate, the marks. */
#include <float.h>
#include <math.h>

#include "base/alloc.h"
#include "base/units.h"
#include "diagnosis/cluster/cluster_internal.h"
#include "topologies/source.h"

#define GBPS (1e9 / 8)
#define FINEST_DROP 0.02     /* healthy ports can differ by this much */
#define HEALTHY_OF_LINK 0.97 /* the payload's share of a link, after headers */

enum { PORTS_FOR_A_SPREAD = 32, TESTS_FOR_A_RAIL_LEVEL = 16 };

/* The rate that most of a rail's ports report, or else the named machine's. */
static double rail_gbps(const struct rm_cluster_context *context, size_t rail,
                        const struct rm_host *named)
{
    struct rm_values rates = { 0 };

    for (size_t host = 0; host < context->hosts.count; host++) {
        const struct rm_host *topology = context->topologies[host];
        int nic = topology ? rm_host_find_nic(topology, context->rails.items[rail]) : -1;

        if (nic >= 0 && topology->nics[nic].gbps > 0)
            rm_values_add(&rates, topology->nics[nic].gbps);
    }
    for (size_t nic = 0; named && !rates.count && nic < named->nic_count; nic++)
        if (named->nics[nic].role == RM_ROLE_FABRIC && named->nics[nic].gbps > 0)
            rm_values_add(&rates, named->nics[nic].gbps);

    /* With an odd count the median is one port's rate, and never the mean of two. */
    if (rates.count && rates.count % 2 == 0)
        rm_values_add(&rates, DBL_MAX);
    return rm_values_take_median(&rates);
}

static void choose_link_rates(struct rm_cluster_context *context, const char *machine)
{
    struct rm_baseline *basis = &context->diagnosis->basis;
    struct rm_host *named = machine ? rm_host_builtin(machine, &(struct rm_error){ 0 }) : NULL;
    double *scales = context->rail_scales = rm_alloc(context->rails.count, sizeof(*scales));

    basis->link_gbps = NAN;
    for (size_t rail = 0; rail < context->rails.count; rail++) {
        scales[rail] = isnan(basis->marks.link_gbps) ? rail_gbps(context, rail, named)
                                                     : basis->marks.link_gbps;
        basis->link_gbps = fmax(basis->link_gbps, scales[rail]);
    }
    for (size_t rail = 0; rail < context->rails.count; rail++)
        scales[rail] = isnan(scales[rail]) ? 1 : scales[rail] / basis->link_gbps;
    if (context->diagnosis->software)
        basis->link_gbps = NAN;
    rm_host_destroy(named);
}

void rm_baseline_choose(struct rm_cluster_context *context, const struct rm_criteria *criteria)
{
    struct rm_baseline *basis = &context->diagnosis->basis;
    const char *machine = criteria->machine;

    for (size_t i = 0; !machine && i < context->machines.count; i++)
        machine = context->machines.items[i] ? context->machines.items[i]->machine : NULL;
    basis->machine = rm_names_keep(&context->diagnosis->strings, machine);
    basis->marks = rm_marks_builtin(machine);
    rm_marks_override(&basis->marks, rm_run_other(context->run, "marks"));
    rm_marks_override(&basis->marks, criteria->marks);
    basis->usual_bytes_per_s = basis->spread = basis->slow_below_bytes_per_s = NAN;
    choose_link_rates(context, criteria->machine);
}

static double scaled_rate(const struct rm_cluster_context *context, const struct rm_test *test)
{
    if (context->diagnosis->software)
        return test->bytes_per_s > 0;
    return test->bytes_per_s / fmin(context->rail_scales[rm_rail_of(context, test->ends[0])],
                                    context->rail_scales[rm_rail_of(context, test->ends[1])]);
}

static double floor_bytes_per_s(const struct rm_baseline *basis)
{
    return fmax(basis->link_gbps * basis->marks.link_fraction, basis->marks.pair_gbps) * GBPS;
}

static const char *floor_text(struct rm_cluster_context *context)
{
    const struct rm_baseline *basis = &context->diagnosis->basis;
    struct rm_shown least = rm_show_gbps(floor_bytes_per_s(basis));

    if (basis->marks.pair_gbps * GBPS == floor_bytes_per_s(basis))
        return RM_TEXT(context, "the pass mark of %s", least.text);
    return RM_TEXT(context, "%s, which is %.0f%% of the link rate of %g Gb/s", least.text,
                   100 * basis->marks.link_fraction, basis->link_gbps);
}

/* Another possible reason for a slow cluster, as a sentence with a leading space; or "". */
static const char *other_ceiling(struct rm_cluster_context *context, double least)
{
    const struct rm_host *host = context->topologies[0];
    int nic = host ? rm_host_find_nic(host, context->rails.items[0]) : -1;
    double pcie = nic < 0 ? NAN : rm_slot_bytes_per_s(&host->nics[nic].slot);

    if (pcie < least)
        return RM_TEXT(context, " The NIC's PCIe link carries only %s.", rm_show_gbps(pcie).text);
    return context->hosts.count == 2 ? " With two hosts, one slow host looks the same." : "";
}

/*
 * Reports a slow cluster and returns the usual rate. If there are only two hosts and one has a
 * known fault, it returns the rate of a healthy link instead, so that this host is blamed.
 */
static double judge_level(struct rm_cluster_context *context, double usual)
{
    const struct rm_baseline *basis = &context->diagnosis->basis;
    double least = floor_bytes_per_s(basis);

    if (context->diagnosis->software || !(usual < least))
        return usual;
    for (size_t port = 0; context->hosts.count == 2 && port < context->port_count; port++)
        if (context->ports[port].known_fault)
            return fmax(least, HEALTHY_OF_LINK * basis->link_gbps * GBPS);

    struct rm_finding *finding = rm_cluster_report(
        context, RM_ID_SLOW_CLUSTER, NULL, NULL, "The whole cluster is slow: its usual rate is %s.",
        rm_show_gbps(usual).text);

    finding->evidence = RM_TEXT(context, "A pair should reach %s.%s", floor_text(context),
                                other_ceiling(context, least));
    finding->bytes_per_s = usual;
    finding->expected_bytes_per_s = least;
    for (size_t i = 0; i < context->test_count; i++)
        for (int end = 0; end < 2; end++)
            rm_health_worsen(context, context->tests[i].ends[end], RM_HEALTH_SLOW);
    return usual;
}

static double median_share(const struct rm_cluster_context *context, enum rm_scope scope,
                           size_t member, size_t least_tests)
{
    struct rm_values shares = { 0 };
    const struct rm_test *test;

    RM_EACH_TEST (test, context, scope, member)
        rm_values_add(&shares, test->share / test->expected);

    double median = shares.count >= least_tests ? rm_median(shares.items, shares.count) : NAN;

    rm_values_clear(&shares);
    return median;
}

/* Expects less of a slightly slower rail, so that its ports do not count as slow. */
static void allow_for_rails(struct rm_cluster_context *context)
{
    struct rm_test *test;

    for (size_t rail = 0; rail < context->rails.count; rail++) {
        double level = median_share(context, RM_SCOPE_RAIL, rail, TESTS_FOR_A_RAIL_LEVEL);

        if (level < 1 - context->deviation && level > 1 - context->least_drop)
            RM_EACH_TEST (test, context, RM_SCOPE_RAIL, rail)
                test->expected = fmin(test->expected, level);
    }
}

/* The spread between the ports' medians, which more repeats would not reduce. */
static double port_deviation(const struct rm_cluster_context *context)
{
    struct rm_values medians = { 0 };

    for (size_t port = 0; port < context->port_count; port++)
        rm_values_add(&medians, median_share(context, RM_SCOPE_PORT, port, 1));

    double deviation = medians.count >= PORTS_FOR_A_SPREAD ? rm_spread_of(&medians).deviation : 0;

    rm_values_clear(&medians);
    return deviation;
}

static void set_thresholds(struct rm_cluster_context *context, double usual)
{
    const struct rm_baseline *basis = &context->diagnosis->basis;
    double to_floor = 1 - floor_bytes_per_s(basis) / usual;
    double wanted = isnan(basis->marks.least_drop) ? FINEST_DROP : basis->marks.least_drop;

    context->least_drop = to_floor >= 0 ? fmin(wanted, fmax(to_floor, FINEST_DROP)) : wanted;
    allow_for_rails(context);
    context->least_drop = fmin(fmax(context->least_drop, 4.5 * port_deviation(context)), 0.9);
    context->low_drop = fmin(fmax(0.7 * context->least_drop, 2 * context->deviation), 0.6);
    context->sure_drop = fmin(fmax(1.5 * context->least_drop, 6 * context->deviation), 0.95);
}

static const char *basis_text(struct rm_cluster_context *context)
{
    const struct rm_baseline *basis = &context->diagnosis->basis;

    if (context->diagnosis->software)
        return "This is software RDMA: it is judged on whether it works, and never on its speed.";
    if (isnan(basis->usual_bytes_per_s))
        return "No transfer between two ports gave a rate to judge.";
    return RM_TEXT(
        context,
        "The usual rate is %s with a spread of %.1f%%, so a port is slow below about %s. %s",
        rm_show_gbps(basis->usual_bytes_per_s).text, 100 * basis->spread,
        rm_show_gbps(basis->slow_below_bytes_per_s).text,
        isnan(floor_bytes_per_s(basis))
            ? "No link rate is known, so this is judged by the spread alone, and a cluster that "
              "is uniformly slow would pass: give --link-gbps or --machine."
            : RM_TEXT(context, "The cluster must also reach %s.", floor_text(context)));
}

void rm_baseline_apply(struct rm_cluster_context *context)
{
    struct rm_baseline *basis = &context->diagnosis->basis;
    struct rm_values rates = { 0 };
    size_t kept = 0;

    for (size_t i = 0; i < context->test_count; i++)
        if (!context->tests[i].cross)
            rm_values_add(&rates, scaled_rate(context, &context->tests[i]));

    struct rm_spread spread = rm_spread_of(&rates);
    double usual = isnan(spread.usual) ? 1 : judge_level(context, spread.usual);

    rm_values_clear(&rates);
    context->deviation = spread.cautious;
    for (size_t i = 0; i < context->test_count; i++) {
        struct rm_test test = context->tests[i];

        test.share = scaled_rate(context, &test) / usual;
        /* Drop slow cross-rail tests, because that path may be slow by design. */
        if (!test.cross || test.share > 1 - fmax(0.06, 3 * spread.cautious))
            context->tests[kept++] = test;
    }
    context->diagnosis->test_count = context->test_count = kept;
    rm_scopes_index(context);
    set_thresholds(context, usual);
    if (!context->diagnosis->software && !isnan(spread.usual)) {
        basis->usual_bytes_per_s = usual;
        basis->spread = spread.deviation;
        basis->slow_below_bytes_per_s = usual * (1 - context->least_drop);
    }
    basis->text = basis_text(context);
}
