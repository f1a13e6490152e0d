/*
 * What results are judged against: the marks, each link's floor, and the rate of healthy ports.
 *
 * The usual rate is the median of the fastest group of results, for each link rate. If it is below
 * the floor (the marks link_fraction and pair_gbps), the whole cluster is slow. A port is cleared
 * if, in each direction, its better results average within least_drop of the usual rate and reach
 * the floor. Noise widens that margin.
 */
#include "base/json.h"
#include "base/units.h"
#include "diagnosis/cluster/cluster_internal.h"

#define GBPS (1e9 / 8)
#define FINEST_DROP 0.02       /* healthy ports can differ by this much */
#define HEALTHY_OF_LINK 0.97   /* the payload's share of a link, after headers */
#define NOISE_BELOW_FLOOR 0.06 /* noise excuses no larger loss than this, once below the floor */
#define IMPOSSIBLE_OF_LINK 1.1
#define FAR_ABOVE_USUAL 1.2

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
    if (context->fleet_count > context->hosts.count || !context->machines.count) {
        basis->marks.link_fraction =
            fmax(basis->marks.link_fraction, rm_json_get_real(context->fleet, "link_fraction"));
        basis->marks.pair_gbps =
            fmax(basis->marks.pair_gbps, rm_json_get_real(context->fleet, "pair_gbps"));
    }
    basis->usual_bytes_per_s = basis->spread = basis->slow_below_bytes_per_s = NAN;
    rm_links_choose(context, criteria->machine);
}

double rm_usual_bytes_per_s(const struct rm_cluster_context *context, const struct rm_test *test)
{
    return fmin(context->ports[test->ends[0]].usual_bytes_per_s,
                context->ports[test->ends[1]].usual_bytes_per_s);
}

double rm_slow_below(const struct rm_cluster_context *context, int port, double results)
{
    const struct rm_port_context *own = &context->ports[port];
    double to_floor = 1 - own->floor_bytes_per_s / own->usual_bytes_per_s;
    double mark = context->diagnosis->basis.marks.least_drop;
    double least = fmin(isnan(mark) ? FINEST_DROP : mark, fmax(to_floor, FINEST_DROP));
    double noise = context->deviation * sqrt(2 * RM_SUSPICIOUS(context->port_count) / results);

    return 1 - fmax(least, fmin(noise, fmin(fmax(to_floor, NOISE_BELOW_FLOOR), 0.5)));
}

/* Starts at the top hundredth of the results, or at the second best if only that is `healthy`. */
static struct rm_spread upper_group(const struct rm_cluster_context *context,
                                    const struct rm_tests *tests, double healthy, double most_noise)
{
    struct rm_values shares = { 0 };
    struct rm_spread spread = { NAN, 0, 0 };
    const struct rm_test *test;

    RM_EACH_TEST (test, tests)
        if (test->bytes_per_s > 0 && !test->cross && !test->explained)
            rm_values_add(&shares, test->bytes_per_s / rm_usual_bytes_per_s(context, test));
    rm_values_sort(&shares);
    if (shares.count) {
        size_t count = shares.count, first = count - RM_MAX(count / 100, count < 20 ? 1U : 2U);

        if (first + 2 < count && shares.items[first] < healthy &&
            shares.items[count - 2] >= healthy)
            first = count - 2;
        spread = rm_spread_from(&shares, first, most_noise);
    }
    rm_values_clear(&shares);
    return spread;
}

double rm_level_of(const struct rm_cluster_context *context, const struct rm_tests *tests,
                   double healthy)
{
    return upper_group(context, tests, healthy, context->deviation).usual;
}

/* A limit on the noise, from the gap between each port's two best results. */
static double most_noise(const struct rm_cluster_context *context)
{
    struct rm_values gaps = { 0 };
    const struct rm_test *test;

    for (size_t port = 0; port < context->port_count; port++) {
        double best = 0, second = 0;

        RM_EACH_TEST (test, &context->ports[port].tests) {
            second = fmax(second, fmin(best, test->bytes_per_s));
            best = fmax(best, test->bytes_per_s);
        }
        rm_values_add(&gaps, second > 0 ? 1 - second / best : NAN);
    }
    return fmin(fmax(3 * rm_values_take_median(&gaps), FINEST_DROP), 0.12);
}

/*
 * If most rates are above their links, the link rate or the unit is wrong. Otherwise those are
 * mistakes: they count as the link's rate, and clear no port if they are far above it.
 */
static void check_against_links(struct rm_cluster_context *context)
{
    struct rm_tests *above = &context->chosen;
    struct rm_test *test;
    double most = 0;

    RM_SELECT(above, test, &context->tests,
              test->bytes_per_s > 1.005 * rm_usual_bytes_per_s(context, test));
    RM_EACH_TEST (test, above) {
        double link = rm_usual_bytes_per_s(context, test);

        most = fmax(most, test->bytes_per_s);
        if (above->count * 2 < context->tests.count) {
            test->explained = test->bytes_per_s > IMPOSSIBLE_OF_LINK * link;
            test->bytes_per_s = link;
        }
    }
    if (above->count)
        rm_warn(&context->diagnosis->warnings, RM_ID_ABOVE_LINK_RATE,
                "%zu of %zu results are above their link's rate, up to %s.", above->count,
                context->tests.count, rm_show_gbps(most).text);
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
    const struct rm_nic *nic = rm_context_nic(context, 0);
    double pcie = nic && !nic->data_direct ? rm_slot_bytes_per_s(&nic->slot) : NAN;

    if (pcie < least)
        return RM_TEXT(context, " The NIC's PCIe link carries only %s.", rm_show_gbps(pcie).text);
    return context->hosts.count == 2 ? " With two hosts, one slow host looks the same." : "";
}

static void report_slow_cluster(struct rm_cluster_context *context, double usual)
{
    double least = floor_bytes_per_s(&context->diagnosis->basis);
    struct rm_finding *finding = rm_cluster_report(
        context, RM_ID_SLOW_CLUSTER, NULL, NULL, "%s slow: its usual rate is %s.",
        context->fleet_count > context->hosts.count ? "This part of the cluster is"
                                                    : "The whole cluster is",
        rm_show_gbps(usual).text);

    finding->evidence = RM_TEXT(context, "A pair should reach %s.%s", floor_text(context),
                                other_ceiling(context, least));
    finding->bytes_per_s = usual;
    finding->expected_bytes_per_s = least;
    rm_cause_by_loopback(context, finding, 0, 1, (int)context->port_count);
    for (size_t port = 0; port < context->port_count; port++) {
        context->ports[port].floor_bytes_per_s = 0;
        context->ports[port].retests_wanted = port < RM_SAMPLED_PORTS;
        if (context->ports[port].tests.count)
            rm_health_worsen(context, (int)port, RM_HEALTH_SLOW);
    }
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

/* With no floor to go by, a few results far above the rest may be the only healthy ones. */
static void doubt_usual(struct rm_cluster_context *context, double usual)
{
    const struct rm_test *test, *best = NULL;

    RM_EACH_TEST (test, &context->chosen)
        if (test->bytes_per_s > (best ? best->bytes_per_s : FAR_ABOVE_USUAL * usual))
            best = test;
    if (!best || best->bytes_per_s < usual * (1 + 5 * context->deviation))
        return;

    struct rm_finding *finding = rm_cluster_report(
        context, RM_ID_DOUBTFUL_PORT, NULL, NULL,
        "Most ports may be slow: the usual rate is %s, but %s and %s reached %s.",
        rm_show_gbps(usual).text, rm_context_port_name(context, best->ends[0]).host,
        rm_context_port_name(context, best->ends[1]).host, rm_show_gbps(best->bytes_per_s).text);

    finding->cause = "A fault that most ports share, or a mistake in that result.";
    finding->remedy = "Give the link rate with --link-gbps.";
    RM_EACH_TEST (test, &context->chosen)
        for (int end = 0; end < 2; end++)
            rm_health_worsen(context, test->ends[end], RM_HEALTH_SUSPECT);
}

/* The usual rate of the fastest links. Ports with known faults say nothing about it. */
static double choose_usual(struct rm_cluster_context *context, double unit)
{
    struct rm_baseline *basis = &context->diagnosis->basis;
    double least = floor_bytes_per_s(basis);
    struct rm_spread spread =
        upper_group(context, &context->tests, least / unit, most_noise(context));
    struct rm_test *test;

    context->deviation = spread.cautious;
    basis->spread = isnan(spread.usual) ? NAN : spread.deviation;
    RM_SELECT(&context->chosen, test, &context->tests,
              !context->ports[test->ends[0]].known_fault &&
                  !context->ports[test->ends[1]].known_fault);
    if (spread.usual * unit < least && !context->chosen.count && context->hosts.count == 2)
        return fmax(least, HEALTHY_OF_LINK * basis->link_gbps * GBPS);
    if (spread.usual * unit < least)
        report_slow_cluster(context, spread.usual * unit);
    else if (isnan(least))
        doubt_usual(context, spread.usual * unit);
    return spread.usual * unit;
}

/* Links of different rates differ in their overheads, so each has a usual rate of its own. */
static void allow_for_link_rates(struct rm_cluster_context *context)
{
    struct rm_port_context *ports = context->ports, *end = ports + context->port_count;
    struct rm_test *test;
    double scale = 1;

    for (int rates = 0; scale > 0 && rates < 8; rates++) {
        double lower = 0;

        RM_SELECT(&context->chosen, test, &context->tests,
                  ports[test->ends[0]].scale == scale && ports[test->ends[1]].scale == scale);

        double level = rm_level_of(context, &context->chosen, NAN);

        for (struct rm_port_context *port = ports; port < end; port++) {
            lower = port->scale < scale ? fmax(lower, port->scale) : lower;
            if (port->scale == scale && port->floor_bytes_per_s > 0 &&
                port->usual_bytes_per_s * level >= port->floor_bytes_per_s)
                port->usual_bytes_per_s *= level;
        }
        scale = lower;
    }
}

void rm_baseline_apply(struct rm_cluster_context *context)
{
    struct rm_baseline *basis = &context->diagnosis->basis;
    double unit = fmax(basis->link_gbps * GBPS, 1), usual = NAN;
    bool software = context->diagnosis->software;

    for (size_t i = 0; i < context->port_count; i++) {
        context->ports[i].usual_bytes_per_s = unit * context->ports[i].scale;
        context->ports[i].floor_bytes_per_s =
            software ? 0 : fmax(floor_bytes_per_s(basis), 0) * context->ports[i].scale;
    }
    if (basis->link_gbps > 0)
        check_against_links(context);
    if (!software)
        usual = basis->usual_bytes_per_s = choose_usual(context, unit);
    for (size_t i = 0; usual > 0 && i < context->port_count; i++)
        context->ports[i].usual_bytes_per_s *= usual / unit;
    allow_for_link_rates(context);

    if (usual > 0)
        basis->slow_below_bytes_per_s = usual * rm_slow_below(context, 0, INFINITY);
    basis->text = basis_text(context);
    rm_clear_ports(context);
}
