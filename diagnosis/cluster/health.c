/* Each port's health, the untested ports, and the lists of hosts. */
#include <math.h>
#include <stdlib.h>

#include "base/alloc.h"
#include "base/buffer.h"
#include "base/text.h"
#include "diagnosis/cluster/cluster_internal.h"

enum { PORTS_NAMED = 4 };

/* Whether the result says something about this port, and not only about a fault elsewhere. */
static bool is_own_result(const struct rm_cluster_context *context, const struct rm_test *test,
                          int port)
{
    const struct rm_cause *cause = test->cause < 0 ? NULL : &context->causes[test->cause];
    int end = test->ends[1] == port;

    if (!cause)
        return test->cause == -1;
    return cause->scope <= RM_SCOPE_LEAF &&
           (cause->alternative >= 0 ||
            rm_scope_member(context, cause->scope, test, end) == cause->index);
}

/* Returns false if the port only sent or only received. */
static bool assess_port(struct rm_cluster_context *context, int port)
{
    struct rm_port_health *health = &context->diagnosis->ports[port];
    double usual = context->diagnosis->basis.usual_bytes_per_s;
    struct rm_values rates = { 0 };
    const struct rm_test *test;
    bool proven = context->alone && context->ports[port].looped, ways[] = { false, false };

    RM_EACH_TEST (test, context, RM_SCOPE_PORT, port) {
        health->tests++;
        ways[test->ends[1] == port] = true;
        if (is_own_result(context, test, port))
            rm_values_add(&rates, test->bytes_per_s);
        proven |= test->cause == -1 && test->share > 0 &&
                  test->expected >= 1 - context->least_drop && !rm_is_low(test, context->sure_drop);
    }
    health->bytes_per_s = rm_values_take_median(&rates);
    health->share = health->bytes_per_s / (usual * context->rail_scales[rm_rail_of(context, port)]);
    if (context->ports[port].present)
        rm_health_worsen(context, port, proven ? RM_HEALTH_GOOD : RM_HEALTH_UNTESTED);
    return ways[0] == ways[1];
}

static void report_untested(struct rm_cluster_context *context)
{
    const struct rm_diagnosis *diagnosis = context->diagnosis;
    struct rm_buffer list = { 0 };
    size_t count = 0;

    /* A silent host has a finding of its own. */
    for (size_t i = 0; i < diagnosis->untested_count; i++) {
        struct rm_port_name name = diagnosis->untested[i];

        if (!context->silent[rm_names_find(&context->hosts, name.host)] && count++ < PORTS_NAMED)
            rm_buffer_printf(&list, "%s%s %s", list.text ? ", " : "", name.host, name.nic);
    }
    if (count > PORTS_NAMED)
        rm_buffer_printf(&list, " and %zu more", count - PORTS_NAMED);
    if (count)
        rm_cluster_report(context, RM_ID_UNTESTED_PORTS, NULL, NULL,
                          "%zu port%s no result with a healthy partner: %s.", count,
                          count == 1 ? " has" : "s have", list.text);
    rm_buffer_clear(&list);
}

void rm_health_assess(struct rm_cluster_context *context)
{
    struct rm_diagnosis *diagnosis = context->diagnosis;
    size_t one_way = 0;

    rm_cluster_mark_ports(context);
    for (int port = 0; port < (int)context->port_count; port++) {
        one_way += !assess_port(context, port);
        diagnosis->port_count += diagnosis->ports[port].health != RM_HEALTH_ABSENT;
        if (diagnosis->ports[port].health == RM_HEALTH_UNTESTED)
            *RM_APPEND(diagnosis->untested, diagnosis->untested_count) =
                rm_context_port_name(context, port);
    }
    report_untested(context);
    if (!diagnosis->port_count)
        rm_cluster_report(
            context, RM_ID_NO_PAIR_TEST, NULL, NULL,
            "No port was tested against another, so nothing is known of the network.");
    if (one_way)
        rm_warn(&diagnosis->warnings, RM_ID_ONE_WAY,
                "%zu port%s only sent or only received, so a fault of the other direction would "
                "not show.",
                one_way, rm_plural(one_way));
}

static bool is_proven(const struct rm_diagnosis *diagnosis, size_t host)
{
    size_t good = 0;

    for (size_t rail = 0; rail < diagnosis->rail_count; rail++) {
        enum rm_health health = diagnosis->ports[host * diagnosis->rail_count + rail].health;

        if (health != RM_HEALTH_ABSENT && health != RM_HEALTH_GOOD)
            return false;
        good += health == RM_HEALTH_GOOD;
    }
    return good > 0;
}

void rm_health_list_hosts(struct rm_cluster_context *context)
{
    struct rm_diagnosis *diagnosis = context->diagnosis;
    bool *blamed = rm_alloc(diagnosis->host_count, sizeof(*blamed));

    for (size_t i = 0; i < diagnosis->findings.count; i++) {
        const char *name = diagnosis->findings.items[i].host;
        int host = name ? rm_names_find(&context->hosts, name) : -1;

        if (host >= 0)
            blamed[host] = true;
    }
    for (size_t host = 0; host < diagnosis->host_count; host++) {
        struct rm_host_list *list = blamed[host]                 ? &diagnosis->bad
                                    : is_proven(diagnosis, host) ? &diagnosis->good
                                                                 : &diagnosis->unproven;

        *RM_APPEND(list->names, list->count) = diagnosis->hosts[host];
    }
    free(blamed);
}
