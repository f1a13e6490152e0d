/* What a run did not test, judged by its records. None of it changes the verdict. */
#include <stdlib.h>
#include <string.h>

#include "base/hostlist.h"
#include "base/text.h"
#include "base/units.h"
#include "diagnosis/cluster/cluster_internal.h"
#include "results/bins.h"
#include "results/counters.h"
#include "topologies/fabric.h"

enum { LONGEST_LIST = 32 };

struct coverage {
    struct rm_cluster_context *context;
    struct rm_diagnosis *diagnosis;
    struct rm_names rails, probes; /* all of the rails, and the probes that gave a sample */
    bool gpu_memory;               /* some NIC carried traffic of a GPU's memory */
    struct port {
        int leaf;
        bool gpu_memory;
    } * ports;
    bool *copied;        /* by host: between two of its GPUs */
    bool *left_its_rail; /* by rail */
    bool *left_its_leaf; /* by switch */
};

#define OMIT(coverage, id, ...)                                                                    \
    (*RM_APPEND((coverage)->diagnosis->not_tested, (coverage)->diagnosis->not_tested_count) =      \
         (struct rm_omission){ id, RM_TEXT((coverage)->context, __VA_ARGS__) })

/* "node[001-004]", or "40 hosts" if that would be long. Clears the names. */
static const char *listed(struct coverage *coverage, struct rm_names *names, const char *plural)
{
    char *folded = rm_hostlist_fold((const char *const *)names->items, names->count);
    const char *text = strlen(folded) <= LONGEST_LIST || names->count == 1
                           ? RM_TEXT(coverage->context, "%s", folded)
                           : RM_TEXT(coverage->context, "%s %s",
                                     rm_show_count((int64_t)names->count).text, plural);

    free(folded);
    rm_names_clear(names);
    return text;
}

static bool is_gpu(const char *memory)
{
    return rm_text_equal(rm_memory_kind(memory), "gpu");
}

/* The port's index in the diagnosis, or -1 if it is absent. */
static int find_port(const struct coverage *coverage, const char *host, const char *nic)
{
    int row = host ? rm_names_find(&coverage->context->hosts, host) : -1;
    int rail = nic ? rm_names_find(&coverage->rails, nic) : -1;
    int port = row * (int)coverage->rails.count + rail;

    return row < 0 || rail < 0 || !coverage->diagnosis->ports[port].health ? -1 : port;
}

static void read_route(struct coverage *coverage, const struct rm_sample *sample, int from)
{
    int to = find_port(coverage, sample->peers->host, sample->peers->nic);

    if (to < 0)
        return;

    int leaves[] = { coverage->ports[from].leaf, coverage->ports[to].leaf };

    if (leaves[0] >= 0 && leaves[1] >= 0 && leaves[0] != leaves[1])
        coverage->left_its_leaf[leaves[0]] = coverage->left_its_leaf[leaves[1]] = true;
    /* Two names are two rails only if one host has both: hosts may name their NICs differently. */
    if (!rm_text_equal(sample->nic, sample->peers->nic) &&
        find_port(coverage, sample->host, sample->peers->nic) >= 0)
        coverage->left_its_rail[(size_t)from % coverage->rails.count] =
            coverage->left_its_rail[(size_t)to % coverage->rails.count] = true;
}

static void read_sample(struct coverage *coverage, const struct rm_sample *sample)
{
    int port = find_port(coverage, sample->host, sample->nic);

    rm_names_keep(&coverage->probes, sample->probe);
    if (rm_text_equal(sample->probe, RM_PROBE_PEER)) {
        int host = sample->host ? rm_names_find(&coverage->context->hosts, sample->host) : -1;

        if (host >= 0 && is_gpu(sample->memory) && is_gpu(sample->peer_memory))
            coverage->copied[host] = true;
        return;
    }
    coverage->gpu_memory |= is_gpu(sample->memory);
    if (port < 0)
        return;
    coverage->ports[port].gpu_memory |= is_gpu(sample->memory);
    if (rm_text_equal(sample->probe, RM_PROBE_PAIRS) && sample->peer_count == 1)
        read_route(coverage, sample, port);
}

/* Rails that a host's topology has, and that the tests were told to leave out. */
static void omit_ports(struct coverage *coverage)
{
    const struct rm_cluster_context *context = coverage->context;
    struct rm_names names = { 0 };

    for (size_t host = 0; coverage->rails.count && host < context->hosts.count; host++) {
        const struct rm_host *topology = context->topologies[host];

        for (size_t nic = 0; topology && nic < topology->nic_count; nic++)
            if (topology->nics[nic].role == RM_ROLE_FABRIC &&
                find_port(coverage, context->hosts.items[host], rm_host_nic_label(topology, nic)) <
                    0)
                rm_names_add(&names, rm_host_nic_label(topology, nic));
    }
    if (names.count)
        OMIT(coverage, "ports", "%s", listed(coverage, &names, "rails"));
}

/* A host that a finding names is out of jobs already, so it is not listed again. */
static void omit_gpu_links(struct coverage *coverage)
{
    const struct rm_cluster_context *context = coverage->context;
    const struct rm_host_list *bad = &coverage->diagnosis->bad;
    struct rm_names blamed = { 0 }, missed = { 0 };
    bool wanted = !context->hosts.count, copied = false;

    for (size_t i = 0; i < bad->count; i++)
        rm_names_add(&blamed, bad->names[i]);
    for (size_t host = 0; host < context->hosts.count; host++) {
        const struct rm_host *topology = context->topologies[host];

        copied |= coverage->copied[host];
        if (coverage->copied[host] || (topology && topology->gpu_count == 1))
            continue;
        wanted = true;
        if (rm_names_find(&blamed, context->hosts.items[host]) < 0)
            rm_names_add(&missed, context->hosts.items[host]);
    }
    if (wanted && !copied)
        OMIT(coverage, "gpu-links", "GPU-to-GPU links");
    else if (missed.count)
        OMIT(coverage, "gpu-links", "GPU-to-GPU links on %s", listed(coverage, &missed, "hosts"));
    rm_names_clear(&blamed);
    rm_names_clear(&missed);
}

static void omit_gpu_memory(struct coverage *coverage)
{
    const struct rm_diagnosis *diagnosis = coverage->diagnosis;
    size_t missed = 0;

    for (size_t port = 0; port < diagnosis->host_count * diagnosis->rail_count; port++)
        missed +=
            diagnosis->ports[port].health == RM_HEALTH_GOOD && !coverage->ports[port].gpu_memory;
    if (!coverage->gpu_memory)
        OMIT(coverage, "gpu-memory", "GPU memory");
    else if (missed)
        OMIT(coverage, "gpu-memory", "GPU memory through %s port%s",
             rm_show_count((int64_t)missed).text, rm_plural(missed));
}

/* A run of an earlier release records no reading: its pairs probe took one as it finished. */
static void omit_counters(struct coverage *coverage)
{
    const struct rm_run *run = coverage->context->run;
    bool compared = rm_run_other(run, "counters") && !rm_counters_next_unread(run, &(size_t){ 0 });
    bool unreadable = false;

    for (const struct rm_note *note = run->notes; note < run->notes + run->note_count; note++) {
        if (!rm_text_equal(note->probe, RM_PROBE_PAIRS))
            continue;
        compared |= note->kind == RM_NOTE_DONE;
        unreadable |= note->kind == RM_NOTE_SKIP && rm_text_equal(note->finding.id, "no-counters");
    }
    if (!compared || unreadable)
        OMIT(coverage, "error-counters", "%serror counters", compared ? "some ports' " : "");
}

/* A rail that has a single leaf needs no uplink. */
static void omit_uplinks(struct coverage *coverage)
{
    const struct rm_fabric *fabric = coverage->context->fabric;
    size_t rails = coverage->rails.count, ports = coverage->diagnosis->host_count * rails;
    struct rm_names missed = { 0 };

    for (size_t rail = 0; fabric && rail < rails; rail++) {
        int first = -1;
        bool several = false;

        for (size_t port = rail; port < ports; port += rails) {
            first = first < 0 ? coverage->ports[port].leaf : first;
            several |= coverage->ports[port].leaf >= 0 && coverage->ports[port].leaf != first;
        }
        for (size_t port = rail; several && port < ports; port += rails) {
            int leaf = coverage->ports[port].leaf;

            if (leaf >= 0 && !coverage->left_its_leaf[leaf] &&
                coverage->diagnosis->ports[port].health == RM_HEALTH_GOOD)
                rm_names_add(&missed, fabric->switches[leaf].name);
        }
    }
    if (!fabric)
        OMIT(coverage, "uplinks", "switch uplinks (no --fabric)");
    else if (missed.count)
        OMIT(coverage, "uplinks", "the uplinks of %s", listed(coverage, &missed, "leaves"));
}

static void omit_cross_rail(struct coverage *coverage)
{
    const struct rm_diagnosis *diagnosis = coverage->diagnosis;
    bool missed = false;

    for (size_t rail = 0; rail < diagnosis->rail_count; rail++)
        missed |= !coverage->left_its_rail[rail];
    if (missed && diagnosis->port_count > diagnosis->host_count)
        OMIT(coverage, "between-rails", "traffic between rails");
}

/* The skips of pairs and peer are among the omissions above. */
static void omit_skipped(struct coverage *coverage)
{
    const struct rm_diagnosis *diagnosis = coverage->diagnosis;
    struct rm_names probes = { 0 };

    for (size_t i = 0; i < diagnosis->skipped_count; i++) {
        const char *probe = diagnosis->skipped[i].probe;

        if (*probe && !rm_text_equal(probe, RM_PROBE_PAIRS) && !rm_text_equal(probe, RM_PROBE_PEER))
            rm_names_add(&probes, probe);
    }
    if (probes.count)
        OMIT(coverage, "skipped", "the skipped parts of %s", listed(coverage, &probes, "probes"));
}

static void omit_all(struct coverage *coverage)
{
    const struct rm_diagnosis *diagnosis = coverage->diagnosis;

    if (!diagnosis->test_count)
        OMIT(coverage, "cables", "cables and switches");
    if (diagnosis->software)
        OMIT(coverage, "speed", "speed (software RDMA)");
    omit_ports(coverage);
    omit_gpu_links(coverage);
    omit_gpu_memory(coverage);
    omit_counters(coverage);
    if (diagnosis->test_count) {
        omit_uplinks(coverage);
        omit_cross_rail(coverage);
    }
    if (rm_names_find(&coverage->probes, RM_PROBE_COLLECTIVE) < 0)
        OMIT(coverage, "collectives", "collectives");
    if (rm_names_find(&coverage->probes, RM_PROBE_MSGRATE) < 0)
        OMIT(coverage, "connection-curve", "the connection curve");
    omit_skipped(coverage);
}

void rm_find_omissions(struct rm_cluster_context *context)
{
    struct rm_diagnosis *diagnosis = context->diagnosis;
    const struct rm_fabric *fabric = context->fabric;
    size_t rails = diagnosis->rail_count, ports = diagnosis->host_count * rails;
    struct coverage coverage = {
        .context = context,
        .diagnosis = diagnosis,
        .ports = rm_alloc(ports, sizeof(*coverage.ports)),
        .copied = rm_alloc(diagnosis->host_count, sizeof(bool)),
        .left_its_rail = rm_alloc(rails, sizeof(bool)),
        .left_its_leaf = rm_alloc(fabric ? fabric->switch_count : 0, sizeof(bool)),
    };

    for (size_t rail = 0; rail < rails; rail++)
        rm_names_add(&coverage.rails, diagnosis->rails[rail]);
    for (size_t port = 0; port < ports; port++)
        coverage.ports[port].leaf = fabric && diagnosis->ports[port].health
                                        ? rm_fabric_leaf(fabric, diagnosis->hosts[port / rails],
                                                         diagnosis->rails[port % rails])
                                        : -1;
    for (size_t i = 0; i < context->run->sample_count; i++)
        read_sample(&coverage, &context->run->samples[i]);
    omit_all(&coverage);
    rm_names_clear(&coverage.rails);
    rm_names_clear(&coverage.probes);
    free(coverage.ports);
    free(coverage.copied);
    free(coverage.left_its_rail);
    free(coverage.left_its_leaf);
}
