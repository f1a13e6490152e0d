/* From a run's records to numbered hosts, rails, ports, leaves and tests. */
#include <math.h>
#include <stdlib.h>

#include "base/alloc.h"
#include "base/json.h"
#include "base/text.h"
#include "base/units.h"
#include "diagnosis/cluster/cluster_internal.h"
#include "results/bins.h"
#include "topologies/fabric.h"
#include "topologies/matching.h"

static bool is_pair_test(const struct rm_sample *sample)
{
    return rm_text_equal(sample->probe, RM_PROBE_PAIRS) && sample->host && sample->nic &&
           sample->peer_count == 1 && sample->peers[0].nic;
}

/* Renumbers the names in natural order, and returns the diagnosis's own copy of them. */
static const char **put_in_order(struct rm_names *names, struct rm_diagnosis *diagnosis)
{
    size_t count = names->count;
    const char **sorted = rm_alloc(count, sizeof(*sorted));

    for (size_t i = 0; i < count; i++)
        sorted[i] = rm_names_keep(&diagnosis->strings, names->items[i]);
    rm_sort((void *)sorted, count, sizeof(*sorted), rm_text_by_name);
    rm_names_clear(names);
    for (size_t i = 0; i < count; i++)
        rm_names_add(names, sorted[i]);
    return sorted;
}

static void collect_hosts(struct rm_cluster_context *context)
{
    const struct rm_run *run = context->run;
    const struct rm_sample *sample;

    for (size_t i = 0; i < run->host_count; i++)
        rm_names_add(&context->hosts, run->hosts[i].name);
    for (size_t i = 0; (sample = rm_run_result(run, i)); i++) {
        context->diagnosis->software |= sample->software;
        if (!is_pair_test(sample))
            continue;
        rm_names_add(&context->hosts, sample->host);
        rm_names_add(&context->hosts, sample->peers[0].host);
    }
    for (size_t i = 0; i < run->note_count; i++) {
        const struct rm_note *note = &run->notes[i];

        if (note->finding.host && (note->kind == RM_NOTE_SILENT || note->kind == RM_NOTE_FINDING))
            rm_names_add(&context->hosts, note->finding.host);
    }
}

static void read_topologies(struct rm_cluster_context *context)
{
    const struct rm_run *run = context->run;
    const json_t *absent = json_object_get(context->fleet, "hosts");

    context->fleet_count = context->hosts.count + json_array_size(absent);
    context->topologies = rm_alloc(context->fleet_count, sizeof(*context->topologies));
    for (size_t i = 0; i < json_array_size(absent); i++) {
        size_t machine = (size_t)rm_json_get_count(json_array_get(absent, i), "machine");

        context->topologies[context->hosts.count + i] = rm_run_snapshot(
            &context->machines,
            json_array_get(json_object_get(context->fleet, "machines"), machine), NULL);
    }
    for (size_t i = 0; i < run->host_count; i++) {
        const char *host = run->hosts[i].name;
        struct rm_error err = { 0 };

        context->topologies[rm_names_find(&context->hosts, host)] =
            rm_run_machine(&context->machines, run, host, &err);
        if (err.status)
            rm_cluster_report(context, RM_ID_UNREADABLE_RECORD, NULL, NULL,
                              "The topology of %s cannot be read: %s.", host, err.text);
    }
}

/* A whole campaign is its own reference, and so is a retest with no other host to go by. */
static void find_hosts_in_question(struct rm_cluster_context *context)
{
    const json_t *list = json_object_get(context->fleet, "in_question");
    bool partial = context->fleet_count > context->hosts.count || rm_run_retests(context->run);

    context->in_question = rm_alloc(context->fleet_count, sizeof(*context->in_question));
    for (size_t i = 0;
         partial && json_array_size(list) < context->fleet_count && i < json_array_size(list);
         i++) {
        int host = rm_names_find(&context->hosts,
                                 rm_or_empty(rm_json_get_string(json_array_get(list, i), "host")));

        if (host >= 0)
            context->in_question[host] = true;
    }
}

/* By host: its topology with the rails' names for its ports, or NULL if it has those names. */
static struct rm_host **name_rails(const struct rm_cluster_context *context)
{
    struct rm_host **renamed = rm_alloc(context->hosts.count, sizeof(*renamed));
    const struct rm_host *fullest = NULL;
    size_t most = 0;

    for (size_t i = 0; i < context->machines.count; i++) {
        const struct rm_host *machine = context->machines.items[i];
        size_t rails = machine ? rm_host_rail_count(machine) : 0;

        fullest = rails > most ? machine : fullest;
        most = RM_MAX(most, rails);
    }
    for (size_t host = 0; fullest && host < context->hosts.count; host++)
        if (context->topologies[host] && context->topologies[host] != fullest)
            renamed[host] = rm_host_named_like(context->topologies[host], fullest);
    return renamed;
}

static void add_rail(struct rm_cluster_context *context, struct rm_host *const *renamed,
                     const char *host, const char *label)
{
    int row = host ? rm_names_find(&context->hosts, host) : -1;
    int nic = row >= 0 && renamed[row] ? rm_host_find_nic(context->topologies[row], label) : -1;

    rm_names_add(&context->rails, nic < 0 ? label : rm_host_nic_label(renamed[row], (size_t)nic));
}

static void collect_rails(struct rm_cluster_context *context, struct rm_host *const *renamed)
{
    const struct rm_run *run = context->run;
    const struct rm_sample *sample;

    for (size_t i = 0; (sample = rm_run_result(run, i)); i++) {
        if (is_pair_test(sample)) {
            add_rail(context, renamed, sample->host, sample->nic);
            add_rail(context, renamed, sample->peers[0].host, sample->peers[0].nic);
        }
    }
    for (size_t i = 0; i < run->note_count; i++)
        if (run->notes[i].finding.nic && rm_text_equal(run->notes[i].probe, RM_PROBE_PAIRS))
            add_rail(context, renamed, run->notes[i].finding.host, run->notes[i].finding.nic);
}

/* A port that its host lacks has its rail's name, unless that is the name of another port there. */
static void name_ports(struct rm_cluster_context *context, struct rm_host *const *renamed)
{
    struct rm_diagnosis *diagnosis = context->diagnosis;

    for (int port = 0; port < (int)context->port_count; port++) {
        const struct rm_host *own = context->topologies[rm_host_of(context, port)];
        const struct rm_host *by_rail = renamed[rm_host_of(context, port)];
        const char *name = diagnosis->rails[rm_rail_of(context, port)];
        int nic = by_rail ? rm_host_find_nic(by_rail, name) : -1;

        if (nic >= 0)
            name = rm_names_keep(&diagnosis->strings, rm_host_nic_label(own, (size_t)nic));
        else if (by_rail && rm_host_find_nic(own, name) >= 0)
            name = RM_TEXT(context, "%s of other hosts", name);
        diagnosis->ports[port].nic = name;
    }
}

int rm_context_port(const struct rm_cluster_context *context, const char *host, const char *nic)
{
    int row = host && nic ? rm_names_find(&context->hosts, host) : -1;
    int rails = (int)context->rails.count,
        column = row < 0 ? -1 : rm_names_find(&context->rails, nic);

    if (column >= 0 && rm_text_equal(context->diagnosis->ports[row * rails + column].nic, nic))
        return row * rails + column;
    for (int port = row * rails; row >= 0 && port < (row + 1) * rails; port++)
        if (rm_text_equal(context->diagnosis->ports[port].nic, nic))
            return port;
    return column < 0 ? -1 : row * rails + column;
}

struct rm_port_name rm_context_port_name(const struct rm_cluster_context *context, int port)
{
    return (struct rm_port_name){ context->diagnosis->hosts[rm_host_of(context, port)],
                                  context->diagnosis->ports[port].nic };
}

const struct rm_nic *rm_context_nic(const struct rm_cluster_context *context, int port)
{
    const struct rm_host *host = context->topologies[rm_host_of(context, port)];
    const char *name = port < (int)context->port_count
                           ? context->diagnosis->ports[port].nic
                           : context->rails.items[rm_rail_of(context, port)];
    int nic = host ? rm_host_find_nic(host, name) : -1;

    return nic < 0 ? NULL : &host->nics[nic];
}

static bool lacks_data_direct(const struct rm_cluster_context *context, int port,
                              const char *memory, const struct rm_sample *sample)
{
    const struct rm_nic *nic = rm_context_nic(context, port);

    return nic && nic->data_direct && !sample->error &&
           !(rm_text_equal(sample->access, RM_DATA_DIRECT) &&
             rm_text_equal(rm_memory_kind(memory), "gpu"));
}

static void add_test(struct rm_cluster_context *context, const struct rm_sample *sample)
{
    int from = rm_context_port(context, sample->host, sample->nic);
    int to = rm_context_port(context, sample->peers[0].host, sample->peers[0].nic);
    struct rm_port_context *ends[] = { &context->ports[from], &context->ports[to] };
    double bytes_per_s = sample->error ? 0 : sample->bytes_per_s;

    ends[0]->present = ends[1]->present = true;
    ends[0]->link_gbps = fmax(ends[0]->link_gbps, sample->link_gbps);
    ends[1]->link_gbps = fmax(ends[1]->link_gbps, sample->peer_link_gbps);
    /* No other way fills such a port, so the rate says nothing of it or of its partner. */
    if (lacks_data_direct(context, from, sample->memory, sample) ||
        lacks_data_direct(context, to, sample->peer_memory, sample)) {
        ends[0]->lacks_data_direct |= from == to;
        return;
    }
    if (from == to || isnan(bytes_per_s))
        return;
    /* A transfer that broke as its host went away says nothing about the other end. */
    if (bytes_per_s == 0 &&
        (context->silent[rm_host_of(context, from)] || context->silent[rm_host_of(context, to)]))
        return;
    *RM_APPEND(context->store, context->store_count) = (struct rm_test){
        .ends = { from, to },
        .service_level = sample->service_level,
        .retest = rm_text_equal(sample->variant, RM_VARIANT_RETEST),
        .cross = rm_text_equal(sample->variant, RM_VARIANT_CROSS),
        .bytes_per_s = bytes_per_s,
        .design = 1,
        .error = sample->error,
    };
}

static size_t held_ports(const struct rm_cluster_context *context, size_t host)
{
    size_t rails = context->rails.count, held = 0;

    for (size_t rail = 0; rail < rails; rail++)
        held += context->ports[host * rails + rail].present;
    return held;
}

/* Marks the ports that should have been tested: by a host's topology, else by the other hosts. */
static void expect_ports(struct rm_cluster_context *context)
{
    size_t rails = context->rails.count, common = 0, *holders = rm_alloc(rails, sizeof(*holders));

    for (size_t port = 0; port < context->port_count; port++)
        holders[port % rails] += context->ports[port].present;
    for (size_t rail = 0; rail < rails; rail++)
        common += holders[rail] * 2 >= context->hosts.count;

    /* If hosts name their NICs differently, `common` can exceed any host's number of ports. */
    size_t most = 0;

    for (size_t host = 0; host < context->hosts.count; host++)
        most = RM_MAX(most, held_ports(context, host));
    for (size_t host = 0; host < context->hosts.count; host++) {
        const struct rm_host *topology = context->topologies[host];
        struct rm_port_context *ports = &context->ports[host * rails];
        size_t held = held_ports(context, host);

        for (size_t rail = 0; rail < rails; rail++) {
            bool usual = holders[rail] * 2 >= context->hosts.count;
            const struct rm_nic *nic = rm_context_nic(context, (int)(host * rails + rail));

            if (topology)
                ports[rail].present |=
                    nic && (nic->role == RM_ROLE_FABRIC || (usual && held < RM_MIN(common, most)));
            else
                ports[rail].present |= usual && held < common;
        }
    }
    free(holders);
}

static void find_leaves(struct rm_cluster_context *context)
{
    struct rm_names keys = { 0 };

    for (int port = 0; context->fabric && port < (int)context->port_count; port++) {
        struct rm_port_name name = rm_context_port_name(context, port);
        int rail = rm_rail_of(context, port);

        if (!context->ports[port].present)
            continue;

        int index = rm_fabric_leaf(context->fabric, name.host, name.nic);

        if (index >= 0) {
            int leaf = context->ports[port].leaf = rm_names_addf(&keys, "%d %d", index, rail);

            if ((size_t)leaf == context->leaf_count)
                *RM_APPEND(context->leaves, context->leaf_count) = (struct rm_leaf){ index, rail };
            context->leaves[leaf].port_count++;
        } else if (!rm_findings_have(&context->diagnosis->warnings, RM_ID_NOT_IN_FABRIC)) {
            rm_warn(&context->diagnosis->warnings, RM_ID_NOT_IN_FABRIC,
                    "The fabric does not say where every port plugs in; the first is %s %s.",
                    name.host, name.nic);
        }
    }
    rm_names_clear(&keys);
}

static enum rm_way way_of(const struct rm_cluster_context *context, const struct rm_test *test)
{
    int from = context->ports[test->ends[0]].leaf, to = context->ports[test->ends[1]].leaf;
    bool placed = from >= 0 && to >= 0;

    if (placed && context->leaves[from].index == context->leaves[to].index)
        return RM_WAY_LEAF;
    if (test->retest || test->cross)
        return RM_WAY_QUIET;
    if (test->between_rails ||
        (placed && rm_fabric_pod(context->fabric, context->leaves[from].index) !=
                       rm_fabric_pod(context->fabric, context->leaves[to].index)))
        return RM_WAY_CORE;
    return placed ? RM_WAY_SPINE : RM_WAY_UNKNOWN;
}

static int by_pair(const void *a, const void *b)
{
    const int *one = ((const struct rm_test *)a)->ends, *other = ((const struct rm_test *)b)->ends;
    int order = RM_MIN(one[0], one[1]) - RM_MIN(other[0], other[1]);

    return order ? order : RM_MAX(one[0], one[1]) - RM_MAX(other[0], other[1]);
}

static void list_test(struct rm_cluster_context *context, struct rm_test *test)
{
    const int *ends = test->ends;
    int rails[] = { rm_rail_of(context, ends[0]), rm_rail_of(context, ends[1]) };
    int leaves[] = { context->ports[ends[0]].leaf, context->ports[ends[1]].leaf };

    /* Hosts may give one rail different names. */
    test->between_rails = rails[0] != rails[1] &&
                          context->ports[ends[0] - rails[0] + rails[1]].present &&
                          context->ports[ends[1] - rails[1] + rails[0]].present;
    test->way = way_of(context, test);
    rm_tests_add(test->service_level < 0 ? &context->tests : &context->level_tests, test);
    for (int end = 0; test->service_level < 0 && end < 2; end++) {
        rm_tests_add(&context->ports[ends[end]].tests, test);
        if (!end || rails[0] != rails[1])
            rm_tests_add(&context->rail_tests[rails[end]], test);
        if (leaves[end] >= 0 && (!end || leaves[0] != leaves[1]))
            rm_tests_add(&context->leaves[leaves[end]].tests, test);
    }
}

static void list_tests(struct rm_cluster_context *context)
{
    rm_sort(context->store, context->store_count, sizeof(*context->store), by_pair);
    for (size_t i = 0; i < context->store_count; i++) {
        context->pair_count += !i || by_pair(&context->store[i - 1], &context->store[i]);
        context->store[i].pair = (int)context->pair_count;
        list_test(context, &context->store[i]);
    }
    context->diagnosis->test_count = context->tests.count;
}

void rm_context_gather(struct rm_cluster_context *context)
{
    struct rm_diagnosis *diagnosis = context->diagnosis;
    const struct rm_run *run = context->run;
    const struct rm_sample *sample;

    collect_hosts(context);
    diagnosis->hosts = put_in_order(&context->hosts, diagnosis);
    read_topologies(context);
    find_hosts_in_question(context);

    struct rm_host **renamed = name_rails(context);

    collect_rails(context, renamed);

    bool fits = context->hosts.count * context->rails.count <= RM_RUN_MAX_PORTS;

    if (!fits)
        rm_names_clear(&context->rails);
    diagnosis->rails = put_in_order(&context->rails, diagnosis);
    diagnosis->host_count = context->hosts.count;
    diagnosis->rail_count = context->rails.count;
    context->port_count = context->hosts.count * context->rails.count;
    context->ports = rm_alloc(context->port_count, sizeof(*context->ports));
    diagnosis->ports = rm_alloc(context->port_count, sizeof(*diagnosis->ports));
    context->silent = rm_alloc(context->hosts.count, sizeof(*context->silent));
    context->rail_tests = rm_alloc(context->rails.count + 1, sizeof(*context->rail_tests));
    context->disturbances = rm_alloc(context->rails.count + 1, sizeof(*context->disturbances));
    for (size_t port = 0; port < context->port_count; port++)
        context->ports[port] = (struct rm_port_context){
            .leaf = -1, .link_gbps = NAN, .loopback_bytes_per_s = NAN, .blamed_bytes_per_s = NAN
        };
    name_ports(context, renamed);
    for (size_t host = 0; host < context->hosts.count; host++)
        rm_host_destroy(renamed[host]);
    free(renamed);
    if (!fits)
        rm_cluster_report(context, RM_ID_UNREADABLE_RECORD, NULL, NULL,
                          "No pair test was judged: hosts times NIC names is past the limit of %s.",
                          rm_show_count(RM_RUN_MAX_PORTS).text);
    for (size_t i = 0; i < run->note_count; i++)
        if (run->notes[i].kind == RM_NOTE_SILENT && run->notes[i].finding.host)
            context->silent[rm_names_find(&context->hosts, run->notes[i].finding.host)] = true;
    for (size_t i = 0; fits && (sample = rm_run_result(run, i)); i++)
        if (is_pair_test(sample))
            add_test(context, sample);
    expect_ports(context);
    find_leaves(context);
    list_tests(context);
    context->alone = context->hosts.count == 1 && run->host_count == 1 && !context->tests.count;
}
