/* What a run did not test, judged by its records. None of it changes the verdict. */
#include <stdlib.h>
#include <string.h>

#include "base/hostlist.h"
#include "base/text.h"
#include "base/units.h"
#include "diagnosis/cluster/cluster_internal.h"
#include "results/bins.h"
#include "results/counters.h"

enum { LONGEST_LIST = 32 };

struct coverage {
    struct rm_cluster_context *context;
    struct rm_diagnosis *diagnosis;
    struct rm_names probes; /* those that gave a sample */
    bool gpu_memory;        /* some NIC carried traffic of a GPU's memory */
    bool *ports_with_gpu_memory;
    bool *copied; /* by host: between two of its GPUs */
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

static void read_sample(struct coverage *coverage, const struct rm_sample *sample)
{
    int port = rm_context_port(coverage->context, sample->host, sample->nic);

    rm_names_keep(&coverage->probes, sample->probe);
    if (rm_text_equal(sample->probe, RM_PROBE_PEER)) {
        int host = sample->host ? rm_names_find(&coverage->context->hosts, sample->host) : -1;

        if (host >= 0 && is_gpu(sample->memory) && is_gpu(sample->peer_memory))
            coverage->copied[host] = true;
        return;
    }
    coverage->gpu_memory |= is_gpu(sample->memory);
    if (port >= 0)
        coverage->ports_with_gpu_memory[port] |= is_gpu(sample->memory);
}

/* Rails that a host's topology has, and that the tests were told to leave out. */
static void omit_ports(struct coverage *coverage)
{
    const struct rm_cluster_context *context = coverage->context;
    struct rm_names names = { 0 };

    for (size_t host = 0; context->rails.count && host < context->hosts.count; host++) {
        const struct rm_host *topology = context->topologies[host];

        for (size_t nic = 0; topology && nic < topology->nic_count; nic++) {
            const char *label = rm_host_nic_label(topology, nic);
            int port = rm_context_port(context, context->hosts.items[host], label);

            if (topology->nics[nic].role == RM_ROLE_FABRIC &&
                (port < 0 || !coverage->diagnosis->ports[port].health))
                rm_names_add(&names, rm_names_keep(&coverage->diagnosis->left_out, label));
        }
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

    rm_names_add_each(&blamed, bad->names, bad->count);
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
        missed += diagnosis->ports[port].health == RM_HEALTH_GOOD &&
                  !coverage->ports_with_gpu_memory[port];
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

    for (const struct rm_note *note = run->notes; note && note < run->notes + run->note_count;
         note++) {
        if (!rm_text_equal(note->probe, RM_PROBE_PAIRS))
            continue;
        compared |= note->kind == RM_NOTE_DONE;
        unreadable |= note->kind == RM_NOTE_SKIP && rm_text_equal(note->finding.id, "no-counters");
    }
    if (!compared || unreadable)
        OMIT(coverage, "error-counters", "%serror counters", compared ? "some ports' " : "");
}

static bool skipped_load(const struct rm_run *run)
{
    for (size_t i = 0; i < run->note_count; i++)
        if (rm_text_equal(run->notes[i].finding.id, "no-uplink-load"))
            return true;
    return false;
}

/* A rail that has a single leaf needs no uplink. */
static void omit_uplinks(struct coverage *coverage)
{
    const struct rm_cluster_context *context = coverage->context;
    struct rm_names missed = { 0 };

    for (int leaf = 0; leaf < (int)context->leaf_count; leaf++) {
        const struct rm_tests *tests = &context->leaves[leaf].tests;
        const struct rm_test *test;
        bool left = tests->count == context->rail_tests[context->leaves[leaf].rail].count;

        RM_EACH_TEST (test, tests)
            left |= test->way != RM_WAY_LEAF;
        if (!left && tests->count)
            rm_names_add(&missed, rm_leaf_name(context, leaf));
    }
    if (!context->fabric)
        OMIT(coverage, "uplinks", "switch uplinks (no --fabric)");
    else if (missed.count)
        OMIT(coverage, "uplinks", "the uplinks of %s", listed(coverage, &missed, "leaves"));
    else if (context->leaf_count > context->rails.count && skipped_load(context->run))
        OMIT(coverage, "uplinks", "switch uplinks under load");
}

static void omit_cross_rail(struct coverage *coverage)
{
    const struct rm_diagnosis *diagnosis = coverage->diagnosis;
    bool missed = false;

    for (size_t rail = 0; rail < diagnosis->rail_count; rail++) {
        const struct rm_test *test;
        bool left = false;

        RM_EACH_TEST (test, &coverage->context->rail_tests[rail])
            left |= test->between_rails;
        missed |= !left;
    }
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
    size_t absent = coverage->context->fleet_count - diagnosis->host_count;

    if (absent)
        OMIT(coverage, "other-hosts", "%s other host%s of the cluster",
             rm_show_count((int64_t)absent).text, rm_plural(absent));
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

bool rm_diagnosis_omits(const struct rm_diagnosis *diagnosis, const char *id)
{
    for (size_t i = 0; i < diagnosis->not_tested_count; i++)
        if (rm_text_equal(diagnosis->not_tested[i].id, id))
            return true;
    return false;
}

void rm_find_omissions(struct rm_cluster_context *context)
{
    struct coverage coverage = {
        .context = context,
        .diagnosis = context->diagnosis,
        .ports_with_gpu_memory = rm_alloc(context->port_count, sizeof(bool)),
        .copied = rm_alloc(context->hosts.count, sizeof(bool)),
    };

    for (size_t i = 0; i < context->run->sample_count; i++)
        read_sample(&coverage, &context->run->samples[i]);
    omit_all(&coverage);
    rm_names_clear(&coverage.probes);
    free(coverage.ports_with_gpu_memory);
    free(coverage.copied);
}
