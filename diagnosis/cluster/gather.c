/* From a run's records to numbered hosts, rails, ports and tests. */
#include <math.h>
#include <stdlib.h>

#include "base/alloc.h"
#include "base/text.h"
#include "base/units.h"
#include "diagnosis/cluster/cluster_internal.h"
#include "topologies/fabric.h"
#include "topologies/snapshot.h"

static bool is_pair_test(const struct rm_sample *sample)
{
    return rm_text_equal(sample->probe, "pairs") && sample->host && sample->nic &&
           sample->peer_count == 1 && sample->peers[0].nic;
}

/* The samples, and then the failures. */
static const struct rm_sample *result(const struct rm_run *run, size_t i)
{
    if (i < run->sample_count)
        return &run->samples[i];
    return i - run->sample_count < run->failure_count ? &run->failures[i - run->sample_count]
                                                      : NULL;
}

static int naturally(const void *a, const void *b)
{
    return rm_text_natural_order(*(const char *const *)a, *(const char *const *)b);
}

/* Renumbers the names in natural order, and returns the diagnosis's own copy of them. */
static const char **put_in_order(struct rm_names *names, struct rm_diagnosis *diagnosis)
{
    size_t count = names->count;
    const char **sorted = rm_alloc(count, sizeof(*sorted));

    for (size_t i = 0; i < count; i++)
        sorted[i] = rm_names_keep(&diagnosis->strings, names->items[i]);
    rm_sort((void *)sorted, count, sizeof(*sorted), naturally);
    rm_names_clear(names);
    for (size_t i = 0; i < count; i++)
        rm_names_add(names, sorted[i]);
    return sorted;
}

static void collect_names(struct rm_inquiry *inquiry)
{
    const struct rm_run *run = inquiry->run;
    const struct rm_sample *sample;

    for (size_t i = 0; i < run->host_count; i++)
        rm_names_add(&inquiry->hosts, run->hosts[i].name);
    for (size_t i = 0; (sample = result(run, i)); i++) {
        inquiry->diagnosis->software |= sample->software;
        if (!is_pair_test(sample))
            continue;
        rm_names_add(&inquiry->hosts, sample->host);
        rm_names_add(&inquiry->hosts, sample->peers[0].host);
        rm_names_add(&inquiry->rails, sample->nic);
        rm_names_add(&inquiry->rails, sample->peers[0].nic);
    }
    for (size_t i = 0; i < run->note_count; i++) {
        const struct rm_note *note = &run->notes[i];

        if (note->host && (note->kind == RM_NOTE_SILENT || note->kind == RM_NOTE_FINDING))
            rm_names_add(&inquiry->hosts, note->host);
        if (note->nic && rm_text_equal(note->probe, "pairs"))
            rm_names_add(&inquiry->rails, note->nic);
    }
}

static void read_topologies(struct rm_inquiry *inquiry)
{
    const struct rm_run *run = inquiry->run;
    struct rm_names snapshots = { 0 };
    char address[32];

    inquiry->topologies = rm_alloc(inquiry->hosts.count, sizeof(*inquiry->topologies));
    for (size_t i = 0; i < run->host_count; i++) {
        const struct rm_run_host *host = &run->hosts[i];
        struct rm_error err = { 0 };

        if (!host->topology)
            continue;
        /* Hosts that are alike share one snapshot, so its address tells whether it has been read.
         */
        snprintf(address, sizeof(address), "%p", (void *)host->topology);

        size_t machine = (size_t)rm_names_add(&snapshots, address);

        if (machine == inquiry->machine_count)
            *RM_APPEND(inquiry->machines, inquiry->machine_count) =
                rm_host_from_json(host->topology, &err);
        if (err.status)
            rm_finding_add(inquiry, "unreadable-record", NULL, NULL,
                           "The topology of %s cannot be read: %s.", host->name, err.text);
        inquiry->topologies[rm_names_find(&inquiry->hosts, host->name)] =
            inquiry->machines[machine];
    }
    rm_names_clear(&snapshots);
}

int rm_inquiry_port(const struct rm_inquiry *inquiry, const char *host, const char *nic)
{
    int row = host ? rm_names_find(&inquiry->hosts, host) : -1;
    int column = nic ? rm_names_find(&inquiry->rails, nic) : -1;

    return row < 0 || column < 0 ? -1 : row * (int)inquiry->rails.count + column;
}

struct rm_port_name rm_inquiry_port_name(const struct rm_inquiry *inquiry, int port)
{
    return (struct rm_port_name){ inquiry->diagnosis->hosts[rm_host_of(inquiry, port)],
                                  inquiry->diagnosis->rails[rm_rail_of(inquiry, port)] };
}

static void add_test(struct rm_inquiry *inquiry, const struct rm_sample *sample)
{
    int from = rm_inquiry_port(inquiry, sample->host, sample->nic);
    int to = rm_inquiry_port(inquiry, sample->peers[0].host, sample->peers[0].nic);
    double bytes_per_s = sample->error ? 0 : sample->bytes_per_s;
    bool aside = rm_text_equal(sample->variant, "cross");

    inquiry->ports[from].present = inquiry->ports[to].present = true;
    if (from == to || isnan(bytes_per_s) || (aside && bytes_per_s == 0))
        return;
    /* A transfer that broke as its host went away says nothing about the other end. */
    if (bytes_per_s == 0 &&
        (inquiry->silent[rm_host_of(inquiry, from)] || inquiry->silent[rm_host_of(inquiry, to)]))
        return;
    *RM_APPEND(inquiry->tests, inquiry->test_count) = (struct rm_test){
        .ends = { from, to },
        .cause = -1,
        .gentle = aside || rm_text_equal(sample->variant, "retest"),
        .aside = aside,
        .bytes_per_s = bytes_per_s,
        .expected = 1,
        .error = sample->error,
    };
}

static size_t held_ports(const struct rm_inquiry *inquiry, size_t host)
{
    size_t rails = inquiry->rails.count, held = 0;

    for (size_t rail = 0; rail < rails; rail++)
        held += inquiry->ports[host * rails + rail].present;
    return held;
}

/* With no topology, a host should have the rails that most have, unless it names its own unlike. */
static void expect_ports(struct rm_inquiry *inquiry)
{
    size_t rails = inquiry->rails.count, common = 0, *holders = rm_alloc(rails, sizeof(*holders));

    for (size_t port = 0; port < inquiry->port_count; port++)
        holders[port % rails] += inquiry->ports[port].present;
    for (size_t rail = 0; rail < rails; rail++)
        common += holders[rail] * 2 >= inquiry->hosts.count;

    /* Where hosts number their NICs differently, there are more common names than rails. */
    size_t most = 0;

    for (size_t host = 0; host < inquiry->hosts.count; host++)
        most = RM_MAX(most, held_ports(inquiry, host));
    for (size_t host = 0; host < inquiry->hosts.count; host++) {
        const struct rm_host *topology = inquiry->topologies[host];
        struct rm_port_case *ports = &inquiry->ports[host * rails];
        size_t held = held_ports(inquiry, host);

        for (size_t rail = 0; rail < rails; rail++) {
            bool usual = holders[rail] * 2 >= inquiry->hosts.count;
            int nic = topology ? rm_host_find_nic(topology, inquiry->rails.items[rail]) : -1;

            if (topology)
                ports[rail].present |= nic >= 0 && (topology->nics[nic].role == RM_ROLE_FABRIC ||
                                                    (usual && held < RM_MIN(common, most)));
            else
                ports[rail].present |= usual && held < common;
        }
    }
    free(holders);
}

static void find_leaves(struct rm_inquiry *inquiry)
{
    for (int port = 0; port < (int)inquiry->port_count; port++) {
        struct rm_port_name name = rm_inquiry_port_name(inquiry, port);
        bool placed = inquiry->fabric && inquiry->ports[port].present;

        inquiry->ports[port].cause = -1;
        inquiry->ports[port].leaf =
            placed ? rm_fabric_leaf(inquiry->fabric, name.host, name.nic) : -1;
        if (placed && inquiry->ports[port].leaf < 0 &&
            !rm_warnings_have(&inquiry->diagnosis->warnings, "not-in-fabric"))
            rm_warn(&inquiry->diagnosis->warnings, "not-in-fabric",
                    "Give a fabric file that has every host, by the names that the results use.",
                    "The fabric does not say where every port plugs in; the first is %s %s.",
                    name.host, name.nic);
    }
}

void rm_inquiry_gather(struct rm_inquiry *inquiry)
{
    struct rm_diagnosis *diagnosis = inquiry->diagnosis;
    const struct rm_run *run = inquiry->run;
    const struct rm_sample *sample;

    collect_names(inquiry);

    bool fits = inquiry->hosts.count * inquiry->rails.count <= RM_DIAGNOSIS_MOST_PORTS;

    if (!fits)
        rm_names_clear(&inquiry->rails);
    diagnosis->hosts = put_in_order(&inquiry->hosts, diagnosis);
    diagnosis->rails = put_in_order(&inquiry->rails, diagnosis);
    diagnosis->host_count = inquiry->hosts.count;
    diagnosis->rail_count = inquiry->rails.count;
    inquiry->port_count = inquiry->hosts.count * inquiry->rails.count;
    inquiry->ports = rm_alloc(inquiry->port_count, sizeof(*inquiry->ports));
    diagnosis->ports = rm_alloc(inquiry->port_count, sizeof(*diagnosis->ports));
    inquiry->silent = rm_alloc(inquiry->hosts.count, sizeof(*inquiry->silent));
    if (!fits)
        rm_finding_add(inquiry, "unreadable-record", NULL, NULL,
                       "No pair test was judged: hosts times NIC names is past the limit of %s.",
                       rm_show_count(RM_DIAGNOSIS_MOST_PORTS).text);
    for (size_t i = 0; i < run->note_count; i++)
        if (run->notes[i].kind == RM_NOTE_SILENT && run->notes[i].host)
            inquiry->silent[rm_names_find(&inquiry->hosts, run->notes[i].host)] = true;
    read_topologies(inquiry);
    for (size_t i = 0; fits && (sample = result(run, i)); i++)
        if (is_pair_test(sample))
            add_test(inquiry, sample);
    expect_ports(inquiry);
    find_leaves(inquiry);
    inquiry->alone = inquiry->hosts.count == 1 && run->host_count == 1 && !inquiry->test_count;
}
