/*
 * Several senders on one NIC (`shared-nic`), and one sender over the NICs of its socket (`spread`),
 * by QPs and by message size. CPU threads post for the GPUs. Each sample is the total rate, with
 * Jain's fairness index, which is 1 for even shares.
 */
#include <math.h>

#include "base/alloc.h"
#include "base/text.h"
#include "base/units.h"
#include "model/model.h"
#include "probes/engine/host_pairs.h"
#include "probes/probe.h"

enum { MOST_WAYS = 8, THREADS_PER_SENDER = 4 };

/* The least speed-up that justifies more NICs for one sender, since other senders lose them. */
static const double worth_another_nic = 1.25;

struct options {
    struct rm_counts qps, sizes;
};

static const struct rm_option option_table[] = {
    { RM_OPTION("qps-each", COUNTS, struct options, qps), .value = "LIST", .min = 1, .max = 1 << 16,
      .help = "QPs for each sender on each NIC. Default: 1,2,4,8,16,64,256." },
    { RM_OPTION("sizes", COUNTS, struct options, sizes), .value = "LIST", .min = 1, .max = 1 << 30,
      .help = "Message sizes. Default: 8,4K,1MiB." },
    { 0 },
};

static int64_t usual_qps[] = { 1, 2, 4, 8, 16, 64, 256 };
static int64_t usual_sizes[] = { 8, 4 << 10, 1 << 20 };

/* The ends that share the work, nearest first. */
struct group {
    const char *variant;
    bool spread;
    struct rm_end ends[MOST_WAYS];
    size_t count;
};

/* The senders on the first NIC: its nearest GPUs or, without GPUs, ranks with host memory. */
static struct group senders_of_one_nic(const struct rm_host_pairs *pairs,
                                       const struct rm_host_pair *pair)
{
    struct rm_end end = rm_session_end(pairs->session, pair->host, pair->nics[0]);
    struct group group = { RM_VARIANT_SHARED_NIC };

    if (rm_host_pair_no_gpu(pairs, pair)) {
        for (; group.count < (rm_host_pairs_are_software(pairs) ? 2 : 4); group.count++)
            group.ends[group.count] = end;
        return group;
    }
    /* A GPU on the other socket has a slow path, so use one only if under two GPUs are nearer. */
    for (int distance = 0; distance < (group.count < 2 ? RM_PATH_COUNT : RM_PATH_SYS); distance++) {
        for (size_t gpu = 0; gpu < pair->topology->gpu_count && group.count < MOST_WAYS; gpu++) {
            end.memory = (struct rm_place){ RM_MEMORY_GPU, (int)gpu };
            if (rm_session_distance(pairs->session, pair->host, gpu, end.nic) == distance)
                group.ends[group.count++] = end;
        }
    }
    return group;
}

/* One sender, in the memory nearest to the first NIC, with an end on each NIC of that socket. */
static struct group nics_of_one_sender(const struct rm_host_pairs *pairs,
                                       const struct rm_host_pair *pair)
{
    const struct rm_host *host = pair->topology;
    struct rm_end end = rm_session_gpu_end(pairs->session, pair->host, pair->nics[0]);
    struct group group = { RM_VARIANT_SPREAD, true };

    for (int distance = 0; distance < RM_PATH_SYS; distance++) {
        for (size_t i = 0; i < pair->nic_count && group.count < MOST_WAYS; i++) {
            bool same_node =
                host->nics[pair->nics[i]].slot.numa == host->nics[pair->nics[0]].slot.numa;

            end.nic = pair->nics[i];
            if (end.memory.kind == RM_MEMORY_GPU
                    ? rm_session_distance(pairs->session, pair->host, (size_t)end.memory.index,
                                          end.nic) == distance
                    : same_node && distance == 0)
                group.ends[group.count++] = end;
        }
    }
    return group;
}

static void add_step(const struct rm_host_pairs *pairs, struct rm_host_pair *pair,
                     const struct group *group, size_t ways, int qps, int64_t size_bytes,
                     int repeat)
{
    struct rm_step *step = rm_host_pair_step(pair, group->variant, repeat);
    double duration_s = rm_session_duration_s(pairs->session, 0.1, 0.1);

    step->summed = true;
    step->ranks = group->spread ? 1 : (int)ways;
    step->nics = group->spread ? (int)ways : 1;
    for (size_t i = 0; i < ways; i++) {
        struct rm_flow flow =
            rm_host_pair_flow(pairs, pair, group->ends[i], size_bytes, duration_s);

        flow.load.poster = RM_POSTER_DIRECT;
        flow.load.qps = qps;
        flow.load.threads = rm_host_pairs_are_software(pairs) ? 1 : THREADS_PER_SENDER;
        /* Two-way, as a job's traffic is: one-way traffic hides the cost of many QPs. */
        flow.load.two_way = true;
        rm_step_add(step, flow);
    }
}

/* The best point of a size is chosen among all ways and QP counts, so one host takes them all. */
static void add_group(const struct rm_host_pairs *pairs, struct rm_host_pair *pair,
                      const struct group *group, const struct options *options)
{
    for (int repeat = 0; repeat < rm_session_repeats(pairs->session, 2, 3); repeat++) {
        for (size_t size = options->sizes.count; size-- > 0;) {
            rm_host_pair_block(pair);
            for (size_t ways = 1; ways <= group->count;
                 ways = ways < group->count ? RM_MIN(2 * ways, group->count) : ways + 1)
                for (size_t i = 0; i < options->qps.count; i++)
                    add_step(pairs, pair, group, ways, (int)options->qps.items[i],
                             options->sizes.items[size], repeat);
        }
    }
}

static bool conclude_shared(struct rm_host_pairs *pairs, const struct rm_model *model,
                            int64_t size_bytes, int64_t most_qps, struct rm_error *err)
{
    const struct rm_shard_point *best =
        rm_model_shard(model, RM_VARIANT_SHARED_NIC, MOST_WAYS, size_bytes);

    return !best ||
           rm_host_pairs_conclude(
               pairs, "shared-nic", (struct rm_interval){ best->qps_each, NAN, NAN }, err,
               "With %d sender%s on one NIC, give each %d QP%s: at %s they reach %s "
               "in all, with a fairness of %.2f. %s",
               best->ranks, rm_plural((size_t)best->ranks), best->qps_each,
               rm_plural((size_t)best->qps_each), rm_show_size(best->size_bytes).text,
               rm_show_rate(best->msgs_per_s).text, best->fairness,
               best->qps_each < most_qps ? "More QPs add nothing." : "More QPs were not tried.");
}

static bool conclude_spread(struct rm_host_pairs *pairs, const struct rm_model *model,
                            int64_t size_bytes, struct rm_error *err)
{
    const struct rm_shard_point *one = rm_model_shard(model, RM_VARIANT_SPREAD, 1, size_bytes),
                                *best = one;

    for (int nics = 2; one && nics <= MOST_WAYS; nics++) {
        const struct rm_shard_point *point =
            rm_model_shard(model, RM_VARIANT_SPREAD, nics, size_bytes);

        if (point->bytes_per_s > best->bytes_per_s * worth_another_nic)
            best = point;
    }
    if (!one)
        return true;

    struct rm_interval nics = { best->nics, NAN, NAN };

    if (best == one)
        return rm_host_pairs_conclude(
            pairs, "spread", nics, err,
            "Keep a sender on one NIC: at %s it reaches %s, and more NICs add less than a quarter.",
            rm_show_size(one->size_bytes).text, rm_show_gbps(one->bytes_per_s).text);
    return rm_host_pairs_conclude(
        pairs, "spread", nics, err,
        "Spread a sender over %d NICs with %d QP%s on each: at %s it reaches %s, and %s on one.",
        best->nics, best->qps_each, rm_plural((size_t)best->qps_each),
        rm_show_size(best->size_bytes).text, rm_show_gbps(best->bytes_per_s).text,
        rm_show_gbps(one->bytes_per_s).text);
}

/* The model picks the best points, so the probe and the planner cannot disagree. */
static bool conclude(struct rm_host_pairs *pairs, const struct options *options,
                     struct rm_error *err)
{
    struct rm_model *model = rm_model_fit_run(pairs->session->run, err);
    int64_t largest = rm_largest_count(options->sizes), smallest = largest;

    for (size_t i = 0; i < options->sizes.count; i++)
        smallest = RM_MIN(smallest, options->sizes.items[i]);

    bool noted = model &&
                 conclude_shared(pairs, model, smallest, rm_largest_count(options->qps), err) &&
                 conclude_spread(pairs, model, largest, err);

    rm_model_destroy(model);
    return noted;
}

static bool measure(struct rm_host_pairs *pairs, const void *values, struct rm_error *err)
{
    struct options options = *(const struct options *)values;
    bool software = rm_host_pairs_are_software(pairs);

    if (!options.qps.count)
        options.qps = (struct rm_counts){ usual_qps, software ? 3 : RM_COUNT(usual_qps) };
    if (!options.sizes.count)
        options.sizes = (struct rm_counts){ usual_sizes, software ? 2 : RM_COUNT(usual_sizes) };
    for (struct rm_host_pair *pair = pairs->items; pair < pairs->items + pairs->count; pair++) {
        struct group shared = senders_of_one_nic(pairs, pair),
                     spread = nics_of_one_sender(pairs, pair);
        const char *no_gpu = rm_host_pair_no_gpu(pairs, pair);

        if (no_gpu && !rm_host_pairs_skip(pairs, "gpu", "Sharding from GPU memory", no_gpu, err))
            return false;
        add_group(pairs, pair, &shared, &options);
        if (spread.count > 1)
            add_group(pairs, pair, &spread, &options);
        else if (!rm_host_pairs_skip(pairs, "spread", "One sender over several NICs",
                                     "it has one near NIC", err))
            return false;
    }
    return rm_host_pairs_run_steps(pairs, err) && conclude(pairs, &options, err);
}

static bool run(struct rm_session *session, const void *options, struct rm_error *err)
{
    return rm_host_pairs_measure(session, options, measure, err);
}

const struct rm_probe rm_shard_probe = {
    .name = RM_PROBE_SHARD,
    .summary = "how many QPs each GPU needs on a shared NIC, and whether more NICs help",
    .description =
        "Runs several GPUs (or ranks, without GPUs) on one NIC, and one over several near "
        "NICs, and gives the total rate and its fairness. `railmap fit` keeps the best "
        "points for the planner.",
    .example = "mpirun -H node1,node2 railmap-probe shard --qps-each 1,4,16 -o runs/shard",
    .options = option_table,
    .options_size = sizeof(struct options),
    .run = run,
};
