/* Ports that are neither cleared nor blamed. */
#include <stdlib.h>

#include "base/sets.h"
#include "diagnosis/cluster/cluster_internal.h"

enum { MOST_DOUBTS_APART = 4 };

/* Whether no port of the host is cleared, and it has several. */
static bool is_whole_host(const struct rm_cluster_context *context, int port)
{
    int first = port - rm_rail_of(context, port), slow = 0;

    for (int i = first; i < first + (int)context->rails.count; i++) {
        if (context->ports[i].as[0].cleared || context->ports[i].as[1].cleared)
            return false;
        slow += rm_uncleared(&context->ports[i]) == RM_BOTH;
    }
    return slow > 1;
}

/* Reports ports that were slow with each other, and so cannot be told apart. */
static void report_unclear(struct rm_cluster_context *context, const int *ports, size_t count,
                           struct rm_names *hosts_told)
{
    struct rm_port_name one = rm_context_port_name(context, ports[0]);
    struct rm_port_name other = rm_context_port_name(context, ports[count - 1]);
    struct rm_evidence evidence =
        rm_choose_tests(context, ports[0], rm_uncleared(&context->ports[ports[0]]), false);
    const char *state = rm_state_of(context, &evidence), *message;
    bool hosts = count == 2 && is_whole_host(context, ports[0]) && is_whole_host(context, ports[1]);
    size_t told = hosts_told->count;

    if (hosts && (size_t)rm_names_addf(hosts_told, "%s\n%s", one.host, other.host) < told)
        return;
    if (hosts)
        message = RM_TEXT(context, "Every port of either %s or %s", one.host, other.host);
    else if (count <= 2)
        message = RM_TEXT(context, "Either %s %s or %s", one.host, one.nic,
                          count == 1 ? "the path to its partners"
                                     : RM_TEXT(context, "%s %s", other.host, other.nic));
    else
        message = RM_TEXT(context, "Of %s %s and %zu more ports that no result clears, one or more",
                          one.host, one.nic, count - 1);

    struct rm_finding *finding =
        rm_cluster_report(context, hosts ? RM_ID_UNCLEAR_HOST : RM_ID_UNCLEAR_PORT, NULL, NULL,
                          "%s %s. These results cannot distinguish them.", message, state);

    rm_give_evidence(context, finding, &evidence, "");
    for (size_t i = 0; i < count; i++) {
        struct rm_port_name name = rm_context_port_name(context, ports[i]);

        rm_finding_suspect(finding, (struct rm_port_name){ name.host, hosts ? NULL : name.nic });
    }
}

static void report_doubts(struct rm_cluster_context *context, const int *ports, size_t count)
{
    struct rm_finding *finding = NULL;

    for (size_t i = 0; i < count; i++) {
        struct rm_port_name name = rm_context_port_name(context, ports[i]);

        if (!finding || count <= MOST_DOUBTS_APART) {
            int directions = rm_uncleared(&context->ports[ports[i]]);
            struct rm_evidence evidence =
                rm_choose_tests(context, ports[i], directions ? directions : RM_BOTH, false);

            finding = rm_cluster_report(context, RM_ID_DOUBTFUL_PORT, NULL, NULL,
                                        "%s %s%s may be slow.", name.host, name.nic,
                                        count > MOST_DOUBTS_APART
                                            ? RM_TEXT(context, " and %zu more ports", count - 1)
                                            : "");
            rm_give_evidence(context, finding, &evidence,
                             RM_TEXT(context, " on %s %s, which its routes or noise could explain",
                                     name.host, name.nic));
        }
        rm_finding_suspect(finding, name);
    }
}

/*
 * A cleared port with more bad results than chance gives is in doubt until its retests are all
 * fast. A milder excess is worth a look, as are a few bad results that collisions could hide.
 */
static bool is_unsettled(struct rm_cluster_context *context, int index)
{
    struct rm_port_context *port = &context->ports[index];
    struct rm_evidence evidence;
    double surprise = rm_erratic_surprise(context, index, &evidence);
    const struct rm_test *test;
    bool again = false;

    RM_EACH_TEST (test, &port->tests)
        again |= test->retest && test->witness && test->bad;
    if (again && surprise >= RM_SUSPICIOUS(1) / 2)
        port->retests_wanted = RM_RETESTS_TO_SETTLE;
    else if (surprise >= RM_SUSPICIOUS(1) || (port->leaf < 0 && evidence.bad > 2 && surprise > 0.5))
        port->retests_wanted = RM_RETESTS_TO_SETTLE / 2;
    return surprise >= (again || rm_retests_of(context, index) < RM_RETESTS_TO_SETTLE
                            ? RM_SUSPICIOUS(context->port_count)
                            : RM_SURE(context->port_count));
}

/* Whether more ports are uncleared than the disturbance explains, though no one of them is sure. */
static bool are_too_many(struct rm_cluster_context *context)
{
    size_t tested = 0, slow = 0;
    struct rm_test *test;

    for (size_t port = 0; port < context->port_count; port++) {
        tested += context->ports[port].tests.count > 1;
        slow +=
            context->ports[port].tests.count > 1 && rm_uncleared(&context->ports[port]) == RM_BOTH;
    }
    RM_SELECT(&context->chosen, test, &context->tests, !test->witness);
    return slow > MOST_DOUBTS_APART &&
           (slow * 2 > tested || rm_fabric_surprise(context, &context->chosen, -1) >= RM_SURE(10));
}

void rm_find_doubtful_ports(struct rm_cluster_context *context)
{
    int count = (int)context->port_count, *sets = rm_sets_make(context->port_count);
    struct {
        int *ports;
        size_t count;
        bool faulty; /* there is a fault among them, and not only a disturbance */
    } *groups = rm_alloc(context->port_count + 1, sizeof(*groups)), *doubts = &groups[count];
    struct rm_names hosts_told = { 0 };
    const struct rm_test *test;

    RM_EACH_TEST (test, &context->tests)
        if (test->slow && !test->explained && !test->cross &&
            rm_uncleared(&context->ports[test->ends[0]]) & RM_SENDS &&
            rm_uncleared(&context->ports[test->ends[1]]) & RM_RECEIVES)
            rm_sets_join(sets, test->ends[0], test->ends[1]);
    for (int port = 0; port < count; port++) {
        int directions = rm_uncleared(&context->ports[port]), root = rm_sets_root(sets, port);

        if (!isnan(context->ports[port].blamed_bytes_per_s) ||
            (!directions && !is_unsettled(context, port)))
            continue;

        struct rm_evidence evidence = rm_choose_tests(context, port, directions, false);

        *RM_APPEND(groups[root].ports, groups[root].count) = port;
        groups[root].faulty |=
            evidence.failed || (evidence.slow > 1 && !rm_has_busy_routes(context, port) &&
                                rm_port_surprise(context, port) >= RM_SURE(context->port_count));
        context->ports[port].retests_wanted = evidence.failed || context->hosts.count == 2
                                                  ? RM_RETESTS_TO_CONFIRM
                                                  : RM_RETESTS_TO_SETTLE;
    }
    for (int root = 0; root < count; root++) {
        if (groups[root].faulty)
            report_unclear(context, groups[root].ports, groups[root].count, &hosts_told);
        for (size_t i = 0; !groups[root].faulty && i < groups[root].count; i++)
            *RM_APPEND(doubts->ports, doubts->count) = groups[root].ports[i];
        free(groups[root].ports);
    }
    if (doubts->count && are_too_many(context))
        report_unclear(context, doubts->ports, doubts->count, &hosts_told);
    else
        report_doubts(context, doubts->ports, doubts->count);
    free(doubts->ports);
    free(groups);
    free(sets);
    rm_names_clear(&hosts_told);
}
