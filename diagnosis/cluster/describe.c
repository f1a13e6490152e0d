/* Turns each cause into a finding with its evidence. */
#include <math.h>
#include <stdlib.h>

#include "base/alloc.h"
#include "base/buffer.h"
#include "base/text.h"
#include "base/units.h"
#include "diagnosis/cluster/cluster_internal.h"
#include "topologies/fabric.h"

enum { PORTS_THAT_HINT_AT_A_LEAF = 8 };

/* What the transfers of one cause show. */
struct record {
    const struct rm_cause *cause;
    int tests, bad, failed, partners, healthy_partners;
    double bytes_per_s, usual_bytes_per_s;
    const char *error;
    bool dead;
    const char *state; /* "is slow: 312 Gb/s, 80% of the usual 390 Gb/s" */
};

static bool works_elsewhere(const struct rm_cluster_context *context, int port)
{
    const struct rm_test *test;

    RM_EACH_TEST (test, context, RM_SCOPE_PORT, port)
        if (test->cause == -1 && !rm_is_low(test, context->sure_drop))
            return true;
    return false;
}

static struct record read_record(struct rm_cluster_context *context, int number, int *seen_by)
{
    const struct rm_cause *cause = &context->causes[number];
    struct record record = { .cause = cause };
    struct rm_values rates = { 0 };
    const struct rm_test *test;
    double scale = 1;

    RM_EACH_TEST (test, context, cause->scope, cause->index) {
        int far = test->ends[rm_scope_member(context, cause->scope, test, 0) == cause->index];

        record.tests++;
        if (test->cause != number)
            continue;
        record.bad++;
        record.failed += test->share == 0;
        record.error = record.error ? record.error : test->error;
        scale = context->rail_scales[rm_rail_of(context, far)];
        rm_values_add(&rates, test->bytes_per_s);
        if (seen_by[far] != number + 1) {
            seen_by[far] = number + 1;
            record.partners++;
            record.healthy_partners += works_elsewhere(context, far);
        }
    }
    record.bytes_per_s = rm_values_take_median(&rates);
    record.usual_bytes_per_s = context->diagnosis->basis.usual_bytes_per_s * scale;
    record.dead = cause->level == 0;
    record.state = record.dead ? "carries no traffic"
                               : RM_TEXT(context, "is slow: %s, %.0f%% of the usual %s",
                                         rm_show_gbps(record.bytes_per_s).text,
                                         100 * record.bytes_per_s / record.usual_bytes_per_s,
                                         rm_show_gbps(record.usual_bytes_per_s).text);
    return record;
}

static const char *evidence(struct rm_cluster_context *context, const struct record *record)
{
    struct rm_buffer text = { 0 };

    rm_buffer_printf(&text, "%d of its %d transfer%s %s", record->bad, record->tests,
                     rm_plural((size_t)record->tests),
                     record->failed == record->bad ? "failed"
                     : record->failed              ? "failed or were slow"
                     : record->bad == 1            ? "was slow"
                                                   : "were slow");
    if (record->cause->scope <= RM_SCOPE_HOST)
        rm_buffer_printf(
            &text, ", with %d other port%s, of which %d were healthy with other partners",
            record->partners, rm_plural((size_t)record->partners), record->healthy_partners);
    else if (record->cause->scope >= RM_SCOPE_RAIL_SPINE && !record->cause->erratic)
        rm_buffer_add(&text, ", while transfers inside a leaf are fast");
    if (record->error)
        rm_buffer_printf(&text, " (the first error: %s)", record->error);

    const char *kept = RM_TEXT(context, "%s.", text.text);

    rm_buffer_clear(&text);
    return kept;
}

/*
 * Returns a leaf whose uplink could be at fault instead of this port, or -1. That is so if all of
 * the port's transfers cross that uplink, and no transfer across it was fast.
 */
static int doubtful_uplink(const struct rm_cluster_context *context, int port)
{
    const struct rm_test *test;
    int far = -1;

    RM_EACH_TEST (test, context, RM_SCOPE_PORT, port) {
        int leaf = rm_scope_member(context, RM_SCOPE_UPLINK, test, test->ends[0] == port);

        if (test->cross)
            continue;
        if (leaf < 0 || (far >= 0 && leaf != far))
            return -1;
        far = leaf;
    }
    if (far < 0)
        return -1;
    RM_EACH_TEST (test, context, RM_SCOPE_UPLINK, far)
        if (!test->cross && test->share >= 1 - context->low_drop)
            return -1;
    return context->ports[port].known_fault ? -1 : far;
}

static struct rm_finding *describe_port(struct rm_cluster_context *context,
                                        const struct record *record)
{
    static const char *const directions[] = { "", " when it sends", " when it receives" };
    const struct rm_cause *cause = record->cause;
    struct rm_port_name port = rm_context_port_name(context, cause->index);

    int leaf = doubtful_uplink(context, cause->index);
    struct rm_finding *finding;

    if (leaf >= 0) {
        finding = rm_cluster_report(
            context, RM_ID_UNCLEAR_PORT, NULL, NULL,
            "Either %s %s or its path to leaf %s %s. These results cannot distinguish the two.",
            port.host, port.nic, context->fabric->switches[leaf].name, record->state);
        rm_finding_suspect(finding, port);
        return finding;
    }
    if (cause->erratic)
        return rm_cluster_report(context, RM_ID_FLAPPING_PORT, port.host, port.nic,
                                 "%s %s is flapping.", port.host, port.nic);
    if (cause->alternative < 0)
        return rm_cluster_report(context, record->dead ? RM_ID_DEAD_PORT : RM_ID_SLOW_PORT,
                                 port.host, port.nic, "%s %s %s%s%s.", port.host, port.nic,
                                 record->state, cause->scope && !record->dead ? "," : "",
                                 directions[cause->scope]);

    struct rm_port_name alternative = rm_context_port_name(context, cause->alternative);

    finding =
        rm_cluster_report(context, RM_ID_UNCLEAR_PORT, NULL, NULL,
                          "Either %s %s or %s %s %s. These results cannot distinguish the two.",
                          port.host, port.nic, alternative.host, alternative.nic, record->state);

    rm_finding_suspect(finding, port);
    rm_finding_suspect(finding, alternative);
    return finding;
}

static struct rm_finding *describe_host(struct rm_cluster_context *context,
                                        const struct record *record)
{
    const char *const *hosts = context->diagnosis->hosts, *host = hosts[record->cause->index];
    int alternative = record->cause->alternative;

    if (alternative < 0)
        return rm_cluster_report(context, record->dead ? RM_ID_DEAD_HOST : RM_ID_SLOW_HOST, host,
                                 NULL, "Every port of %s %s.", host, record->state);

    struct rm_finding *finding = rm_cluster_report(
        context, RM_ID_UNCLEAR_HOST, NULL, NULL,
        "Every port of either %s or %s %s. These results cannot distinguish the two.", host,
        hosts[alternative], record->state);

    rm_finding_suspect(finding, (struct rm_port_name){ host, NULL });
    rm_finding_suspect(finding, (struct rm_port_name){ hosts[alternative], NULL });
    return finding;
}

static struct rm_finding *describe_rail(struct rm_cluster_context *context,
                                        const struct record *record)
{
    const char *rail = context->diagnosis->rails[record->cause->index];

    if (record->cause->erratic)
        return rm_cluster_report(
            context, RM_ID_UNEVEN_RAIL, NULL, rail,
            "On rail %s, the path between many pairs %s. No small set of ports explains it.", rail,
            record->state);
    return rm_cluster_report(context, record->dead ? RM_ID_DEAD_RAIL : RM_ID_SLOW_RAIL, NULL, rail,
                             "The whole of rail %s %s.", rail, record->state);
}

static struct rm_finding *describe_switch(struct rm_cluster_context *context,
                                          const struct record *record)
{
    const struct rm_cause *cause = record->cause;
    const char *name = context->fabric->switches[cause->index].name;
    bool uplink = cause->scope == RM_SCOPE_UPLINK;
    const enum rm_finding_id ids[][2] = { { RM_ID_SLOW_LEAF, RM_ID_DEAD_LEAF },
                                          { RM_ID_SLOW_UPLINK, RM_ID_DEAD_UPLINK } };
    struct rm_finding *finding = rm_cluster_report(
        context, ids[uplink][record->dead], NULL, NULL, "%s %s%s%s %s%s.%s",
        uplink ? "The uplink of leaf" : "Leaf", name, cause->alternative < 0 ? "" : " or of ",
        cause->alternative < 0 ? "" : context->fabric->switches[cause->alternative].name,
        record->state, cause->erratic ? ", for some pairs" : "",
        cause->alternative < 0 ? "" : " These results cannot distinguish the two.");

    finding->subject = RM_TEXT(context, "%s", name);
    return finding;
}

static struct rm_finding *describe_spine(struct rm_cluster_context *context,
                                         const struct record *record)
{
    const struct rm_cause *cause = record->cause;
    const char *rail =
        cause->scope == RM_SCOPE_RAIL_SPINE ? context->diagnosis->rails[cause->index] : NULL;

    enum rm_finding_id id = record->dead ? RM_ID_DEAD_SPINE : RM_ID_SLOW_SPINE;
    int two[] = { -1, -1 };
    bool more = false;
    const struct rm_test *test;

    RM_EACH_TEST (test, context, cause->scope, cause->index) {
        for (int end = 0; end < 2; end++) {
            int leaf = context->ports[test->ends[end]].leaf;

            two[end] = two[end] < 0 ? leaf : two[end];
            more |= leaf != two[0] && leaf != two[1];
        }
    }
    if (!more)
        return rm_cluster_report(context, id, NULL, rail,
                                 "The path between leaves %s and %s %s. "
                                 "With only two leaves, their uplinks cannot be distinguished.",
                                 context->fabric->switches[two[0]].name,
                                 context->fabric->switches[two[1]].name, record->state);
    return rm_cluster_report(context, id, NULL, rail, "The path between leaves%s%s %s.",
                             rail ? " on rail " : "", rm_or_empty(rail), record->state);
}

/* The share of the rate that the uplinks allow when all of a leaf's ports send across them. */
static double designed_share(const struct rm_cluster_context *context, const struct rm_cause *cause)
{
    const struct rm_fabric *fabric = context->fabric;
    double *down_gbps = rm_alloc(fabric->switch_count, sizeof(*down_gbps)), share = NAN;
    const struct rm_test *test;

    for (int port = 0; port < (int)context->port_count; port++)
        if (context->ports[port].leaf >= 0)
            down_gbps[context->ports[port].leaf] += context->diagnosis->basis.link_gbps *
                                                    context->rail_scales[rm_rail_of(context, port)];
    RM_EACH_TEST (test, context, cause->scope, cause->index) {
        int leaf = context->ports[test->ends[0]].leaf;

        if (fabric->switches[leaf].uplink_gbps > 0)
            share = fmax(share, fabric->switches[leaf].uplink_gbps / down_gbps[leaf]);
    }
    free(down_gbps);
    return share;
}

/* Unconnected rails and an oversubscribed spine are design choices, and not faults. */
static bool is_by_design(struct rm_cluster_context *context, const struct record *record)
{
    const struct rm_cause *cause = record->cause;
    struct rm_findings *warnings = &context->diagnosis->warnings;

    if (cause->scope == RM_SCOPE_BETWEEN_RAILS) {
        rm_warn(warnings, RM_ID_RAILS_APART, "The path from one rail to another %s.",
                record->state);
        return true;
    }
    if (cause->scope != RM_SCOPE_SPINE && cause->scope != RM_SCOPE_RAIL_SPINE)
        return false;

    double designed = designed_share(context, cause);

    if (!(designed < 1 && cause->level >= 0.9 * designed))
        return false;
    rm_warn(warnings, RM_ID_OVERSUBSCRIBED,
            "The path between leaves %s. The fabric is oversubscribed by design, at %.1f to 1.",
            record->state, 1 / designed);
    return true;
}

static void mark_ports(struct rm_cluster_context *context, int number, const struct record *record)
{
    const struct rm_cause *cause = record->cause;
    bool whole = !cause->erratic && cause->alternative < 0 && cause->scope <= RM_SCOPE_LEAF;
    enum rm_health health = !whole         ? RM_HEALTH_SUSPECT
                            : record->dead ? RM_HEALTH_DEAD
                                           : RM_HEALTH_SLOW;
    const struct rm_test *test;

    /* rm_cluster_mark_ports handles ports and hosts. A slow spine is not held against any host. */
    if (cause->scope <= RM_SCOPE_HOST || cause->scope == RM_SCOPE_SPINE ||
        cause->scope == RM_SCOPE_RAIL_SPINE)
        return;
    RM_EACH_TEST (test, context, cause->scope, cause->index)
        for (int end = 0; test->cause == number && end < 2; end++)
            if (cause->alternative >= 0 ||
                rm_scope_member(context, cause->scope, test, end) == cause->index)
                rm_health_worsen(context, test->ends[end], health);
}

static void hint_at_leaves(struct rm_cluster_context *context)
{
    int *blamed = rm_alloc(context->rails.count, sizeof(*blamed));

    for (size_t i = 0; !context->fabric && i < context->cause_count; i++) {
        const struct rm_cause *cause = &context->causes[i];
        int rail = rm_rail_of(context, cause->index);

        if (cause->scope == RM_SCOPE_PORT && !cause->dropped &&
            ++blamed[rail] == PORTS_THAT_HINT_AT_A_LEAF)
            rm_warn(&context->diagnosis->warnings, RM_ID_MAYBE_A_LEAF,
                    "Many ports of rail %s are bad: they may share one switch.",
                    context->diagnosis->rails[rail]);
    }
    free(blamed);
}

/* A slow port on a slow host gets no finding of its own. A dead port does. */
static bool is_within_slow_host(const struct rm_cluster_context *context,
                                const struct rm_cause *cause, const bool *slow_hosts)
{
    return cause->scope <= RM_SCOPE_RECEIVER && cause->level > 0 &&
           slow_hosts[rm_host_of(context, cause->index)];
}

void rm_describe_causes(struct rm_cluster_context *context)
{
    static struct rm_finding *(*const describers[])(struct rm_cluster_context *,
                                                    const struct record *) = {
        [RM_SCOPE_PORT] = describe_port,        [RM_SCOPE_SENDER] = describe_port,
        [RM_SCOPE_RECEIVER] = describe_port,    [RM_SCOPE_HOST] = describe_host,
        [RM_SCOPE_RAIL] = describe_rail,        [RM_SCOPE_LEAF] = describe_switch,
        [RM_SCOPE_RAIL_SPINE] = describe_spine, [RM_SCOPE_UPLINK] = describe_switch,
        [RM_SCOPE_SPINE] = describe_spine,
    };
    int *seen_by = rm_alloc(context->port_count, sizeof(*seen_by));
    bool *slow_hosts = rm_alloc(context->hosts.count, sizeof(*slow_hosts));

    for (size_t i = 0; i < context->cause_count; i++) {
        const struct rm_cause *cause = &context->causes[i];

        if (cause->scope == RM_SCOPE_HOST && !cause->dropped && cause->alternative < 0)
            slow_hosts[cause->index] = true;
    }
    for (int number = 0; number < (int)context->cause_count; number++) {
        const struct rm_cause *cause = &context->causes[number];

        if (cause->dropped || is_within_slow_host(context, cause, slow_hosts))
            continue;

        struct record record = read_record(context, number, seen_by);

        if (is_by_design(context, &record))
            continue;

        struct rm_finding *finding = describers[cause->scope](context, &record);

        finding->evidence = evidence(context, &record);
        finding->bytes_per_s = record.bytes_per_s;
        finding->expected_bytes_per_s = record.usual_bytes_per_s;
        mark_ports(context, number, &record);
    }
    hint_at_leaves(context);
    free(seen_by);
    free(slow_hosts);
}
