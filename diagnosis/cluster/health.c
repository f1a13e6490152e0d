/* Each port's health, the untested ports, and the lists of hosts. */
#include <math.h>
#include <stdlib.h>

#include "base/alloc.h"
#include "base/buffer.h"
#include "base/text.h"
#include "diagnosis/cluster/cluster_internal.h"

enum { PORTS_NAMED = 4, ENOUGH_TESTS_EACH_WAY = 2 };

int rm_retests_of(const struct rm_cluster_context *context, int port)
{
    const struct rm_test *test;
    int retests = 0;

    RM_EACH_TEST (test, &context->ports[port].tests)
        retests += test->retest && test->ends[0] == port;
    return retests;
}

/* Software RDMA has no usual rate, so its figure is a plain median. */
static double rate_of(const struct rm_cluster_context *context, const struct rm_port_context *port)
{
    struct rm_values rates = { 0 };
    const struct rm_test *test;

    if (!context->diagnosis->software)
        return isnan(port->blamed_bytes_per_s)
                   ? fmin(port->as[0].level, port->as[1].level) * port->usual_bytes_per_s
                   : port->blamed_bytes_per_s;
    RM_EACH_TEST (test, &port->tests)
        if (!test->explained || !isnan(port->blamed_bytes_per_s))
            rm_values_add(&rates, test->bytes_per_s);
    return rm_values_take_median(&rates);
}

/* Returns false if the port's results are all of one direction. */
static bool assess_port(struct rm_cluster_context *context, int index)
{
    struct rm_port_health *health = &context->diagnosis->ports[index];
    const struct rm_port_context *port = &context->ports[index];
    bool cleared = port->as[0].cleared || port->as[1].cleared;
    int wanted = port->retests_wanted;

    health->tests = (int)port->tests.count;
    health->bytes_per_s = rate_of(context, port);
    health->share = health->bytes_per_s / context->diagnosis->basis.usual_bytes_per_s / port->scale;
    if (port->present)
        rm_health_worsen(context, index,
                         cleared || (context->alone && port->looped) ? RM_HEALTH_GOOD
                                                                     : RM_HEALTH_UNTESTED);
    if (health->health == RM_HEALTH_UNTESTED ||
        (health->health == RM_HEALTH_GOOD &&
         RM_MIN(port->as[0].tests, port->as[1].tests) < ENOUGH_TESTS_EACH_WAY))
        wanted = RM_MAX(wanted, RM_RETESTS_TO_CONFIRM);
    if (!port->lacks_data_direct && rm_retests_of(context, index) < wanted)
        rm_ask_retest(context, index, -1,
                      health->health > RM_HEALTH_SUSPECT ? RM_RETEST_CONFIRM
                      : health->health == RM_HEALTH_GOOD ? RM_RETEST_LOOK
                                                         : RM_RETEST_DOUBT);
    return health->health != RM_HEALTH_GOOD || !port->as[0].tests == !port->as[1].tests;
}

static void report_untested(struct rm_cluster_context *context, bool lacks_data_direct)
{
    const struct rm_diagnosis *diagnosis = context->diagnosis;
    struct rm_buffer list = { 0 };
    size_t count = 0;

    /* A silent host has a finding of its own. */
    for (size_t i = 0; i < diagnosis->untested_count; i++) {
        struct rm_port_name name = diagnosis->untested[i];
        int port = rm_context_port(context, name.host, name.nic);

        if (!context->silent[rm_host_of(context, port)] &&
            context->ports[port].lacks_data_direct == lacks_data_direct && count++ < PORTS_NAMED)
            rm_buffer_printf(&list, "%s%s %s", list.text ? ", " : "", name.host, name.nic);
    }
    if (count > PORTS_NAMED)
        rm_buffer_printf(&list, " and %zu more", count - PORTS_NAMED);
    if (count && lacks_data_direct)
        rm_cluster_report(context, RM_ID_NO_DATA_DIRECT, NULL, NULL,
                          "The rate of %zu port%s was not measured: %s.", count, rm_plural(count),
                          list.text);
    else if (count)
        rm_cluster_report(context, RM_ID_UNTESTED_PORTS, NULL, NULL,
                          "%zu port%s no result with a healthy partner: %s.", count,
                          count == 1 ? " has" : "s have", list.text);
    rm_buffer_clear(&list);
}

/* A transfer of wrong bytes counts as failed, but its port is not dead: its rate is unknown. */
static void restate_corrupt_ports(struct rm_cluster_context *context)
{
    struct rm_diagnosis *diagnosis = context->diagnosis;

    for (size_t i = 0; i < diagnosis->findings.count; i++) {
        const struct rm_finding *finding = &diagnosis->findings.items[i];
        int port = finding->kind == RM_ID_DATA_CORRUPT && finding->nic
                       ? rm_context_port(context, finding->host, finding->nic)
                       : -1;

        if (port >= 0 && diagnosis->ports[port].bytes_per_s == 0) {
            diagnosis->ports[port].health = RM_HEALTH_FAULTY;
            diagnosis->ports[port].bytes_per_s = diagnosis->ports[port].share = NAN;
        }
    }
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
    restate_corrupt_ports(context);
    report_untested(context, true);
    report_untested(context, false);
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

bool rm_host_is_proven(const struct rm_diagnosis *diagnosis, size_t host)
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

void rm_diagnosis_list_hosts(struct rm_diagnosis *diagnosis, const struct rm_names *hosts)
{
    bool *blamed = rm_alloc(diagnosis->host_count, sizeof(*blamed));
    bool any_may_be_bad = false;

    for (size_t i = 0; i < diagnosis->findings.count; i++) {
        const struct rm_finding *finding = &diagnosis->findings.items[i];
        int host = finding->host ? rm_names_find(hosts, finding->host) : -1;

        if (host >= 0)
            blamed[host] = true;
        any_may_be_bad |=
            finding->kind == RM_ID_EARLIER_RUN_MISSING ||
            (finding->kind == RM_ID_DATA_CORRUPT && !finding->host && !finding->suspect_count);
    }
    for (size_t host = 0; host < diagnosis->host_count; host++) {
        struct rm_host_list *list = blamed[host] ? &diagnosis->bad
                                    : !any_may_be_bad && rm_host_is_proven(diagnosis, host)
                                        ? &diagnosis->good
                                        : &diagnosis->unproven;

        *RM_APPEND(list->names, list->count) = diagnosis->hosts[host];
    }
    free(blamed);
}
