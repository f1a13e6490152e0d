/*
 * The cross-socket penalty. One NIC of each NUMA node carries the same stream with its thread,
 * memory or GPU near and far. A penalty is the ratio of two geometric means, with Welch's 95%
 * interval. Far memory costs bandwidth, but a far thread shows only in the rate of small messages,
 * so the variants in host memory also run with 8 B.
 */
#include <math.h>

#include "base/alloc.h"
#include "base/units.h"
#include "model/model.h"
#include "probes/engine/host_pairs.h"
#include "probes/probe.h"

/* "No penalty" needs an interval that rules out a ratio below this. */
static const double ruled_out_below = 0.9;

struct options {
    int64_t size_bytes;
};

static const struct rm_option option_table[] = {
    { RM_OPTION("size", SIZE, struct options, size_bytes), .value = "BYTES", .min = 16,
      .max = 1 << 30,
      .help = "The size of the large messages. Default: 8 MiB, or 64 KiB on software RDMA." },
    { 0 },
};

static const struct variant {
    const char *name;
    const char *words; /* the start of its penalty's note; NULL if it has no penalty */
    bool gpu, far_memory, far_thread, far_peer;
} variants[] = {
    { RM_VARIANT_NEAR },
    { RM_VARIANT_FAR_MEMORY, "With its memory far from the NIC", .far_memory = true },
    { RM_VARIANT_FAR_THREAD, "With its thread far from the NIC", .far_thread = true },
    { RM_VARIANT_FAR_BOTH, "With thread and memory far from the NIC", .far_memory = true,
      .far_thread = true },
    /* Only this variant reveals a topology that is wrong on both hosts. */
    { RM_VARIANT_FAR_ENDS, .far_memory = true, .far_peer = true },
    { RM_VARIANT_NEAR_GPU, .gpu = true },
    { RM_VARIANT_FAR_GPU, "With its GPU far from the NIC", .gpu = true, .far_memory = true },
};

static int far_gpu(const struct rm_host *host, size_t nic, int far_id)
{
    int far = -1;

    for (size_t gpu = host->gpu_count; gpu-- > 0;)
        if (rm_host_path(host, gpu, nic) == RM_PATH_SYS &&
            (far < 0 || host->gpus[gpu].slot.numa == far_id))
            far = (int)gpu;
    return far;
}

/* False if the host has no such end. */
static bool place_end(const struct rm_host_pairs *pairs, const struct rm_host_pair *pair,
                      size_t nic, const struct variant *variant, struct rm_end *end)
{
    *end = (variant->gpu ? rm_session_gpu_end : rm_session_end)(pairs->session, pair->host, nic);

    int far = rm_far_node(pair->topology, end->cpu_numa), gpu = far_gpu(pair->topology, nic, far);

    if (far < 0)
        return false;
    if (variant->gpu &&
        (end->memory.kind != RM_MEMORY_GPU || gpu < 0 ||
         rm_host_path(pair->topology, (size_t)end->memory.index, nic) == RM_PATH_SYS))
        return false;
    if (variant->far_memory)
        end->memory.index = variant->gpu ? gpu : far;
    if (variant->far_thread)
        end->cpu_numa = far;
    return true;
}

/* Moves the peer's memory to its far node. False if it has none. */
static bool move_far(const struct rm_host_pairs *pairs, struct rm_end *end)
{
    end->memory.index =
        rm_far_node(pairs->session->testbed->hosts[end->host].topology, end->cpu_numa);
    return end->memory.index >= 0;
}

static int64_t large_size(const struct rm_host_pairs *pairs, const struct options *options)
{
    const struct rm_host_pair *pair = &pairs->items[0];
    struct rm_end end = rm_session_end(pairs->session, pair->host, pair->nics[0]);

    return options->size_bytes ? options->size_bytes : rm_session_large_size(pairs->session, &end);
}

/* Each has its own near variant, against which the others are measured on the same host. */
enum comparison { HOST_LARGE, HOST_SMALL, GPU_LARGE, COMPARISONS };

static void add_variant(const struct rm_host_pairs *pairs, struct rm_host_pair *pair, size_t nic,
                        const struct variant *variant, enum comparison comparison,
                        int64_t size_bytes, int repeat)
{
    bool small = comparison == HOST_SMALL;
    struct rm_end from;

    if (variant->gpu != (comparison == GPU_LARGE) || (small && variant->far_peer) ||
        !place_end(pairs, pair, nic, variant, &from))
        return;

    struct rm_flow flow =
        rm_host_pair_flow(pairs, pair, from, small ? RM_PENALTY_SMALL_BYTES : size_bytes,
                          rm_session_duration_s(pairs->session, 0.1, 0.2));

    if (small)
        flow.load.threads = flow.load.burst = 1;
    if (!variant->far_peer || move_far(pairs, &flow.to))
        rm_step_add(rm_host_pair_step(pair, variant->name, repeat), flow);
}

/* The variants run in a shuffled order, so that drift favours none of them. */
static void add_nic(const struct rm_host_pairs *pairs, struct rm_host_pair *pair, size_t nic,
                    int64_t size_bytes)
{
    struct rm_random random = { pairs->session->seed + nic };
    size_t order[RM_COUNT(variants)];

    for (size_t i = 0; i < RM_COUNT(variants); i++)
        order[i] = i;
    for (int repeat = 0; repeat < rm_session_repeats(pairs->session, 4, 8); repeat++) {
        rm_random_shuffle(&random, order, RM_COUNT(order), sizeof(*order));
        for (enum comparison comparison = 0; comparison < COMPARISONS; comparison++) {
            rm_host_pair_block(pair);
            for (size_t i = 0; i < RM_COUNT(order); i++)
                add_variant(pairs, pair, nic, &variants[order[i]], comparison, size_bytes, repeat);
        }
    }
}

static const char *advice(const struct rm_host_pairs *pairs, struct rm_interval ratio)
{
    if (isnan(ratio.low))
        return "; take two or more repeats for an interval";
    if (rm_host_pairs_are_software(pairs))
        return "";
    if (rm_sure_ratio(ratio) < 1)
        return ": bind each rank beside its NIC with `railmap exec`";
    if (rm_sure_ratio(ratio) > 1)
        return ": the far side is faster, so check the topology's NUMA nodes with `railmap show`";
    return ratio.low < ruled_out_below ? ": the repeats differ too much to tell"
                                       : ": no significant penalty was seen";
}

static bool note_penalty(struct rm_host_pairs *pairs, const struct variant *variant, const char *id,
                         int64_t size_bytes, struct rm_interval ratio, struct rm_error *err)
{
    const char *interval = isnan(ratio.low)
                               ? ""
                               : rm_names_keepf(&pairs->session->strings, " (%.0f%% to %.0f%%)",
                                                100 * ratio.low, 100 * ratio.high);

    return isnan(ratio.value) ||
           rm_host_pairs_conclude(pairs, id, ratio, err,
                                  "%s, a stream of %s writes keeps %.0f%%%s of its rate%s.",
                                  variant->words, rm_show_size(size_bytes).text, 100 * ratio.value,
                                  interval, advice(pairs, ratio));
}

static bool conclude(struct rm_host_pairs *pairs, const struct variant *variant,
                     struct rm_error *err)
{
    const struct rm_run *run = pairs->session->run;
    struct rm_penalty penalty = rm_penalty_fit(&run, 1, variant->name);

    if (!note_penalty(pairs, variant, variant->name, penalty.size_bytes, penalty.ratio, err))
        return false;
    return variant->far_memory || note_penalty(pairs, variant, RM_VARIANT_FAR_THREAD "-small",
                                               RM_PENALTY_SMALL_BYTES, penalty.small_ratio, err);
}

static const char *why_no_far_side(const struct rm_host_pair *pair)
{
    if (pair->topology->numa_count < 2)
        return "the host has one NUMA node";
    if (pair->topology->nics[pair->nics[0]].slot.numa < 0)
        return "the NIC's NUMA node is unknown";
    return "this job has cores on one NUMA node only; give it the whole host";
}

static bool measure(struct rm_host_pairs *pairs, const void *options, struct rm_error *err)
{
    const char *no_gpu = rm_host_pair_no_gpu(pairs, &pairs->items[0]);
    int64_t size_bytes = large_size(pairs, options);
    size_t steps = 0;

    for (struct rm_host_pair *pair = pairs->items; pair < pairs->items + pairs->count; pair++) {
        for (size_t i = 0; i < pair->nic_count; i++)
            if (rm_host_pair_first_on_node(pair, i))
                add_nic(pairs, pair, pair->nics[i], size_bytes);
        steps += pair->step_count;
    }
    if (!steps)
        return rm_host_pairs_skip(pairs, "numa", "The cross-socket penalty",
                                  why_no_far_side(&pairs->items[0]), err);
    if (!rm_host_pairs_run_steps(pairs, err))
        return false;
    for (size_t i = 0; i < RM_COUNT(variants); i++)
        if (variants[i].words && !conclude(pairs, &variants[i], err))
            return false;
    return rm_host_pairs_next(pairs, RM_VARIANT_FAR_GPU, NULL) ||
           pairs->first_error.status != RM_OK ||
           rm_host_pairs_skip(pairs, "gpu", "The penalty of a far GPU",
                              no_gpu ? no_gpu : "no NIC has both a near and a far GPU", err);
}

static bool run(struct rm_session *session, const void *options, struct rm_error *err)
{
    return rm_host_pairs_measure(session, options, measure, err);
}

const struct rm_probe rm_numa_probe = {
    .name = RM_PROBE_NUMA,
    .summary = "what it costs when a thread, its memory or its GPU is far from the NIC",
    .description = "Runs the same stream of writes from near and from far, in shuffled order, and "
                   "gives each ratio with its 95% interval.",
    .example = "mpirun -H node1,node2 railmap-probe numa --repeats 10 -o runs/sockets",
    .options = option_table,
    .options_size = sizeof(struct options),
    .run = run,
};
