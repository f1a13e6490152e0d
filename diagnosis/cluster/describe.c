/* What a list of tests shows, as figures and as a finding's evidence and likely cause. */
#include "base/text.h"
#include "base/units.h"
#include "diagnosis/cluster/cluster_internal.h"

struct rm_evidence rm_evidence_of(const struct rm_cluster_context *context,
                                  const struct rm_tests *tests)
{
    struct rm_evidence evidence = { .tests = (int)tests->count, .usual_bytes_per_s = NAN };
    struct rm_values rates = { 0 }, shares = { 0 };
    const struct rm_test *test;
    int last_pair = 0;

    RM_EACH_TEST (test, tests) {
        evidence.mean += fmin(test->share, 1) / evidence.tests;
        if (!test->slow)
            continue;
        evidence.slow++;
        evidence.bad += test->bad;
        evidence.deep += test->share < RM_DEEP_SHARE;
        evidence.failed += test->share == 0;
        evidence.slow_pairs += test->pair != last_pair;
        evidence.error = evidence.error ? evidence.error : test->error;
        last_pair = test->pair;
        rm_values_add(&rates, test->bytes_per_s);
        rm_values_add(&shares, test->share);
        if (!isnan(context->diagnosis->basis.usual_bytes_per_s))
            evidence.usual_bytes_per_s = rm_usual_bytes_per_s(context, test) * test->design;
    }
    rm_values_sort(&shares);
    if (shares.count) {
        double scatter = (rm_sorted_quantile(shares.items, shares.count, 0.75) -
                          rm_sorted_quantile(shares.items, shares.count, 0.25)) /
                         1.349;

        evidence.steady =
            scatter <= (2 * context->deviation + 0.005) * shares.items[shares.count / 2];
    }
    rm_values_clear(&shares);
    evidence.bytes_per_s = rm_values_take_median(&rates);
    return evidence;
}

const char *rm_state_of(struct rm_cluster_context *context, const struct rm_evidence *evidence)
{
    if (evidence->bytes_per_s == 0)
        return "carries no traffic";
    return RM_TEXT(context, "is slow: %s, %.0f%% of the usual %s",
                   rm_show_gbps(evidence->bytes_per_s).text,
                   100 * evidence->bytes_per_s / evidence->usual_bytes_per_s,
                   rm_show_gbps(evidence->usual_bytes_per_s).text);
}

void rm_give_evidence(struct rm_cluster_context *context, struct rm_finding *finding,
                      const struct rm_evidence *evidence, const char *more)
{
    finding->evidence = RM_TEXT(
        context, "%d of %d transfer%s %s%s%s.", evidence->slow, evidence->tests,
        rm_plural((size_t)evidence->tests),
        evidence->failed == evidence->slow ? "failed"
        : evidence->failed                 ? "failed or were slow"
        : evidence->slow == 1              ? "was slow"
                                           : "were slow",
        more, evidence->error ? RM_TEXT(context, " (the first error: %s)", evidence->error) : "");
    finding->bytes_per_s = evidence->bytes_per_s;
    finding->expected_bytes_per_s = evidence->usual_bytes_per_s;
}

void rm_cause_by_loopback(const struct rm_cluster_context *context, struct rm_finding *finding,
                          int first_port, int step, int end_port)
{
    const struct rm_finding_kind *inside = &rm_finding_kinds[RM_ID_SLOW_LOOPBACK];
    struct rm_values rates = { 0 };

    for (int port = first_port; port < end_port; port += step)
        rm_values_add(&rates, context->ports[port].loopback_bytes_per_s);

    double rate = rm_values_take_median(&rates);

    /* The loopback test explains the fault if it has lost at least two thirds as much. */
    if (rate <= (2 * finding->bytes_per_s + finding->expected_bytes_per_s) / 3 || rate == 0) {
        finding->cause = "It is as slow in loopback, so the fault is inside the host: the NIC, a "
                         "PCIe link or ACS.";
        finding->remedy = inside->remedy;
        finding->command = inside->command;
    } else if (rate >= 0.95 * finding->expected_bytes_per_s && finding->bytes_per_s > 0) {
        finding->cause = "It is fast in loopback, so the fault is outside the host: a cable, a "
                         "transceiver or a switch.";
        if (finding->kind != RM_ID_SLOW_PORT)
            finding->remedy = "Check the cables, switches and MTU.";
    }
}

void rm_ask_retest(struct rm_cluster_context *context, int port, int partner,
                   enum rm_retest_need need)
{
    struct rm_diagnosis *diagnosis = context->diagnosis;
    struct rm_wanted_retest *retest = RM_APPEND(diagnosis->retests, diagnosis->retest_count);

    retest->port = rm_context_port_name(context, port);
    if (partner >= 0)
        retest->partner = rm_context_port_name(context, partner);
    retest->need = need;
}
