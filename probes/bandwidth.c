/*
 * Bandwidth and latency by message size. Every NIC writes out of, and reads into, the memory of
 * every GPU and NUMA node. Small messages are posted by only two threads, so their rate here is not
 * the NIC's limit: msgrate measures that.
 */
#include <math.h>
#include <stdlib.h>

#include "base/alloc.h"
#include "base/buffer.h"
#include "base/text.h"
#include "base/units.h"
#include "probes/engine/host_pairs.h"
#include "probes/probe.h"
#include "results/latency.h"
#include "results/repeats.h"

enum { KIB = 1 << 10, MIB = 1 << 20, LATENCY_UP_TO_BYTES = 64 * KIB };

static const double slow_share = 0.9;

struct options {
    struct rm_counts sizes;
};

static const struct rm_option option_table[] = {
    { RM_OPTION("sizes", COUNTS, struct options, sizes), .value = "LIST", .min = 1, .max = 1 << 30,
      .help = "Message sizes, such as 8,4K,1MiB. Latency is measured for those up to 64 KiB." },
    { 0 },
};

static int64_t quick_sizes[] = { 8, 4 * KIB, 128 * KIB, 8 * MIB };
static int64_t full_sizes[] = { 8, 64, 512, 4 * KIB, 16 * KIB, 64 * KIB, 256 * KIB, MIB, 8 * MIB };
static int64_t software_sizes[] = { 8, 4 * KIB, 64 * KIB };

static struct rm_counts choose_sizes(const struct rm_host_pairs *pairs,
                                     const struct options *options)
{
    if (options->sizes.count)
        return options->sizes;
    if (rm_host_pairs_are_software(pairs))
        return (struct rm_counts){ software_sizes, RM_COUNT(software_sizes) };
    if (pairs->session->preset == RM_PRESET_FULL)
        return (struct rm_counts){ full_sizes, RM_COUNT(full_sizes) };
    return (struct rm_counts){ quick_sizes, RM_COUNT(quick_sizes) };
}

/* A NIC's own NUMA node, then the others that have cores, then the GPUs. False past the last. */
static bool find_memory(const struct rm_host_pairs *pairs, const struct rm_host_pair *pair,
                        size_t nic, size_t index, struct rm_end *end)
{
    const struct rm_host *host = pair->topology;

    *end = rm_session_end(pairs->session, pair->host, nic);

    int near = end->memory.index;

    for (size_t i = 0; index && i < host->numa_count; i++) {
        if (host->numas[i].id != near && !hwloc_bitmap_iszero(host->numas[i].cpus)) {
            end->memory.index = host->numas[i].id;
            index--;
        }
    }
    if (index)
        end->memory = (struct rm_place){ RM_MEMORY_GPU, (int)index - 1 };
    return !index || (!rm_host_pair_no_gpu(pairs, pair) && index <= host->gpu_count);
}

static void add_step(const struct rm_host_pairs *pairs, struct rm_host_pair *pair,
                     struct rm_end from, int64_t size_bytes, enum rm_op op, bool latency,
                     int repeat)
{
    struct rm_flow flow = rm_host_pair_flow(pairs, pair, from, size_bytes,
                                            rm_session_duration_s(pairs->session, 0.03, 0.05));

    flow.load.op = op;
    flow.load.latency = latency;
    if (latency)
        flow.load.qps = flow.load.burst = flow.load.threads = flow.load.window = 1;
    rm_step_add(rm_host_pair_step(pair, latency ? RM_VARIANT_LATENCY : NULL, repeat), flow);
}

/* Penalties and groups compare a NIC's memories at the largest size, so one host takes them all. */
static void add_largest(const struct rm_host_pairs *pairs, struct rm_host_pair *pair, size_t nic,
                        int64_t size_bytes, int repeat)
{
    struct rm_end from;

    for (enum rm_op op = RM_OP_WRITE; op <= RM_OP_READ; op++) {
        rm_host_pair_block(pair);
        for (size_t i = 0; find_memory(pairs, pair, nic, i, &from); i++)
            add_step(pairs, pair, from, size_bytes, op, false, repeat);
    }
}

/* Sizes run from largest to smallest, so steps with the same window reuse their QPs and memory. */
static void add_others(const struct rm_host_pairs *pairs, struct rm_host_pair *pair,
                       struct rm_end from, struct rm_counts sizes, int repeat)
{
    rm_host_pair_block(pair);
    for (int latency = 0; latency <= 1; latency++)
        for (size_t i = sizes.count; i-- > 0;)
            for (enum rm_op op = RM_OP_WRITE; op <= RM_OP_READ; op++)
                if (latency ? sizes.items[i] <= LATENCY_UP_TO_BYTES
                            : sizes.items[i] != rm_largest_count(sizes))
                    add_step(pairs, pair, from, sizes.items[i], op, latency, repeat);
}

static void add_site(const struct rm_host_pairs *pairs, struct rm_host_pair *pair,
                     struct rm_counts sizes)
{
    struct rm_end from;

    for (int repeat = 0; repeat < rm_session_repeats(pairs->session, 1, 2); repeat++)
        for (size_t nic = 0; nic < pair->nic_count; nic++)
            add_largest(pairs, pair, pair->nics[nic], rm_largest_count(sizes), repeat);
    for (int repeat = 0; repeat < rm_session_repeats(pairs->session, 1, 2); repeat++)
        for (size_t nic = 0; nic < pair->nic_count; nic++)
            for (size_t i = 0; find_memory(pairs, pair, pair->nics[nic], i, &from); i++)
                add_others(pairs, pair, from, sizes, repeat);
    if (pairs->count > 1 || rm_session_repeats(pairs->session, 1, 2) > 1 ||
        rm_host_pairs_are_software(pairs))
        return;
    /* Nothing above is taken twice, and only repeats show other traffic. */
    for (size_t nic = 0; nic < pair->nic_count; nic++)
        for (enum rm_op op = RM_OP_WRITE; op <= RM_OP_READ; op++)
            add_step(pairs, pair, rm_session_end(pairs->session, pair->host, pair->nics[nic]),
                     rm_largest_count(sizes), op, false, 1);
}

/* The usual rate of the writes of one size, from one kind of memory over one path class. */
static double class_rate(const struct rm_host_pairs *pairs, bool gpu, enum rm_path path,
                         int64_t size_bytes)
{
    const char *name = path == RM_PATH_UNKNOWN ? NULL : rm_path_name(path);
    struct rm_values rates = { 0 };

    for (const struct rm_sample *s = NULL; (s = rm_host_pairs_next(pairs, NULL, s));)
        if (s->size_bytes == size_bytes && rm_text_equal(s->op, "write") && s->memory &&
            rm_text_starts(s->memory, "gpu") == gpu && rm_text_equal(s->path, name))
            rm_values_add(&rates, s->bytes_per_s);

    double rate = rm_repeats_median(&rates);

    rm_values_clear(&rates);
    return rate;
}

static bool conclude(struct rm_host_pairs *pairs, struct rm_counts sizes, struct rm_error *err)
{
    bool gpu = !rm_host_pair_no_gpu(pairs, &pairs->items[0]);
    struct rm_buffer classes = { 0 }, slow = { 0 }, advice = { 0 };
    int64_t largest = rm_largest_count(sizes);
    double best = 0;

    for (enum rm_path path = 0; path < RM_PATH_COUNT; path++) {
        double rate = class_rate(pairs, gpu, path, largest);

        if (isnan(rate))
            continue;
        rm_buffer_join(&classes, ", ", rm_show_gbps(rate).text);
        if (path != RM_PATH_UNKNOWN)
            rm_buffer_printf(&classes, " over %s", rm_path_name(path));
        if (rate < slow_share * best)
            rm_buffer_join(&slow, " and ", rm_path_name(path));
        best = fmax(best, rate);
    }
    if (slow.text && !rm_host_pairs_are_software(pairs))
        rm_buffer_printf(&advice, ": keep ranks off %s paths, as `railmap exec` does", slow.text);

    bool noted = !classes.text ||
                 rm_host_pairs_conclude(pairs, "bandwidth", (struct rm_interval){ best, NAN, NAN },
                                        err, "Writes of %s from %s memory reach %s%s.",
                                        rm_show_size(largest).text, gpu ? "GPU" : "host",
                                        classes.text, rm_buffer_text(&advice));

    rm_buffer_clear(&classes);
    rm_buffer_clear(&slow);
    rm_buffer_clear(&advice);
    return noted;
}

/* Concludes on the smallest writes over the nearest path class, so that its samples are alike. */
static bool conclude_latency(struct rm_host_pairs *pairs, struct rm_error *err)
{
    bool gpu = !rm_host_pair_no_gpu(pairs, &pairs->items[0]);
    struct rm_sample_list like = { 0 };
    int64_t least = INT64_MAX;

    for (const struct rm_sample *s = NULL;
         (s = rm_host_pairs_next(pairs, RM_VARIANT_LATENCY, s));) {
        int path = s->path ? rm_text_choice(s->path, rm_path_names) : RM_PATH_COUNT;
        int64_t order = s->size_bytes * (RM_PATH_COUNT + 1) + path;

        if (!(s->latency_ns > 0) || order > least || !rm_text_equal(s->op, "write") ||
            rm_text_equal(rm_memory_kind(s->memory), "gpu") != gpu)
            continue;
        like.count = order < least ? 0 : like.count;
        least = order;
        rm_sample_list_add(&like, s);
    }

    const struct rm_sample *s = rm_typical_latency(&like);
    char *tail = s ? rm_percentiles_text(s) : NULL;
    bool noted =
        !s || rm_host_pairs_conclude(
                  pairs, "latency", (struct rm_interval){ s->latency_ns, NAN, NAN }, err,
                  "In the median sample, a write of %s from %s memory%s%s has a mean round trip of "
                  "%s%s%s.",
                  rm_show_size(s->size_bytes).text, gpu ? "GPU" : "host", s->path ? " over " : "",
                  rm_or_empty(s->path), rm_show_time(s->latency_ns * 1e-9).text, tail ? "; " : "",
                  rm_or_empty(tail));

    free(tail);
    free(like.items);
    return noted;
}

static bool measure(struct rm_host_pairs *pairs, const void *options, struct rm_error *err)
{
    struct rm_counts sizes = choose_sizes(pairs, options);

    for (size_t i = 0; i < pairs->count; i++) {
        struct rm_host_pair *pair = &pairs->items[i];
        const char *no_gpu = rm_host_pair_no_gpu(pairs, pair);

        if (no_gpu && !rm_host_pairs_skip(pairs, "gpu", "Samples from GPU memory", no_gpu, err))
            return false;
        add_site(pairs, pair, sizes);
    }
    return rm_host_pairs_run_steps(pairs, err) && conclude(pairs, sizes, err) &&
           conclude_latency(pairs, err);
}

static bool run(struct rm_session *session, const void *options, struct rm_error *err)
{
    return rm_host_pairs_measure(session, options, measure, err);
}

const struct rm_probe rm_bandwidth_probe = {
    .name = RM_PROBE_BANDWIDTH,
    .summary = "bandwidth and latency by size, between every NIC and every GPU or NUMA node",
    .description = "Each NIC writes out of each memory, and reads into it. The peer uses host "
                   "memory beside its own NIC. Latency is the round trip of one message.",
    .example = "mpirun -H node1,node2 railmap-probe bandwidth --sizes 8,64K,8MiB -o runs/paths",
    .options = option_table,
    .options_size = sizeof(struct options),
    .run = run,
};
