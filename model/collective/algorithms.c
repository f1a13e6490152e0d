/*
 * The time of each of NCCL's algorithms. The fastest that applies is the prediction.
 *
 * A job has n ranks in M NVLink domains of d ranks each, and a size of S bytes. L is a ring's rate
 * within a domain (gpu_links.c), and W the rate of one domain's NICs (nic_links.c). The fabric is
 * assumed not to block. With a latency a and a transfer time b, the time t has t^p = a^p + b^p,
 * where p is the algorithm's overlap. Before the fitted shares, b is:
 *
 * - Ring: k S (n - 1) / n / min(L, W), where k is 2 for an all-reduce, else 1.
 * - Tree: 2 S / min(L, W), capped for each channel. With two domains W counts double.
 * - NVLS: that of a bus bandwidth of the GPU's links times (d - 1) / d. Across domains a tree over
 *   W caps it; with SHARP each NIC sends S once.
 * - PAT: S (n - 1) / n / W.
 * - All-to-all: the longer of S (d - 1) / n / L and S (n - d) / n / (W / d). Without PXN the
 *   slowest rank's own rate replaces W / d.
 * - Sendrecv: S over one rank's NICs, capped for each channel.
 *
 * The protocols' latencies and caps, and the algorithms' conditions, are from NCCL's
 * src/graph/tuning.cc at 5067397c.
 */
#include <math.h>
#include <string.h>

#include "base/alloc.h"
#include "base/text.h"
#include "model/collective/collective_internal.h"

enum protocol { LL, LL128, SIMPLE, PROTOCOL_COUNT };

static const char *const protocol_names[] = { "LL", "LL128", "Simple" };

/* In microseconds, by protocol. */
static const struct latencies {
    double base[PROTOCOL_COUNT], nvlink[PROTOCOL_COUNT], pcie[PROTOCOL_COUNT], net[PROTOCOL_COUNT];
} ring_us = { { 6.6, 14, 8.4 }, { 0.6, 1.9, 3.4 }, { 1, 2.5, 5.7 }, { 2.7, 4, 14 } },
  tree_us = { { 6.8, 14, 8.4 }, { 0.6, 1.25, 4 }, { 1, 1.9, 4 }, { 5, 8.5, 14 } };

static const double NVLS_US = 25, NVLS_TREE_HOP_US = 20.9, SHARP_US = 31, LL_STEP_US = 1.5;
static const double LL_NET_BYTES_PER_S = 39e9, TREE_SHARE = 0.92, PAT_SHARE = 0.75;

/* These were fitted to public results: see docs/reference/predictions.md. */
static const double LL128_SHARE = 0.8, EXCHANGE_SHARE = 0.94;
static const double LOCAL_OVERLAP = 0.7, RING_OVERLAP = 1.4, TREE_OVERLAP = 0.58,
                    NVLS_OVERLAP = 0.7;
static const double STEP_US = 6, NVLS_RANK_US = 2.4, PEER_US = 7, EXCHANGE_US = 13;
static const double PEER_CHANNEL_BYTES_PER_S = 12.5e9;

/* NCCL_P2P_NET_CHUNKSIZE: the largest message of a send. */
enum { CHUNK_BYTES = 128 << 10 };

struct choice {
    const struct rm_job_links *links;
    enum rm_collective_op op;
    double size_bytes;
    bool plain, obey_lists;
    struct rm_expectation *best;
};

/* One way to run the operation. */
struct way {
    const char *algorithm, *protocol, *limit;
    double latency_us, moved_bytes, bytes_per_s;
    double overlap; /* as in struct rm_expectation */
};

static void cap(struct way *way, double bytes_per_s, const char *limit)
{
    if (!way->limit || bytes_per_s < way->bytes_per_s) {
        way->bytes_per_s = bytes_per_s;
        way->limit = limit;
    }
}

static void offer(const struct choice *c, struct way way)
{
    double latency_s = way.latency_us * 1e-6, transfer_s = way.moved_bytes / way.bytes_per_s;
    double time_s =
        pow(pow(latency_s, way.overlap) + pow(transfer_s, way.overlap), 1 / way.overlap);

    if (time_s < c->best->time_s)
        *c->best = (struct rm_expectation){
            .time_s = time_s,
            .algorithm = way.algorithm,
            .protocol = way.protocol,
            .limit = latency_s > transfer_s ? "latency" : way.limit,
            .latency_s = latency_s,
            .overlap = way.overlap,
            .moved_bytes = way.moved_bytes,
            .rate_bytes_per_s = way.bytes_per_s,
            .retained = 1,
        };
}

static bool is_word(const char *text, size_t length, const char *word)
{
    return strlen(word) == length && strncasecmp(text, word, length) == 0;
}

/* Whether a list such as NCCL_ALGO="ring,tree;allreduce:^tree" allows a name. */
static bool allows(const struct choice *c, const char *variable, const char *name)
{
    const char *list = c->obey_lists ? rm_variables_get(c->links->settings, variable) : NULL;
    bool allowed = true;

    for (; list && *list; list += *list == ';') {
        size_t length = strcspn(list, ":;");
        bool prefixed = list[length] == ':', listed = false;
        bool applies = !prefixed || is_word(list, length, rm_collective_op_names[c->op]);

        list += prefixed ? length + 1 : 0;

        bool excludes = *list == '^';

        for (list += excludes; *list && *list != ';'; list += length + (list[length] == ',')) {
            length = strcspn(list, ",;");
            listed |= is_word(list, length, name);
        }
        if (applies)
            allowed = listed != excludes;
    }
    return allowed;
}

static double hop_us(const struct rm_job_links *links, double nccl_us)
{
    return nccl_us + links->hop_s * 1e6;
}

/* LL sends a flag with each word, and LL128 one with each 128 bytes. */
static void apply_protocol(const struct rm_job_links *links, enum protocol protocol,
                           double ll_share, struct way *way)
{
    way->protocol = protocol_names[protocol];
    way->bytes_per_s *= protocol == LL ? ll_share : protocol == LL128 ? LL128_SHARE : 1;
    if (protocol == LL)
        cap(way,
            links->domains > 1 ? LL_NET_BYTES_PER_S : links->gpu->generation->ll_gb_per_s * 1e9,
            "the LL protocol");
}

static void offer_ring(const struct choice *c, enum protocol p)
{
    const struct rm_job_links *l = c->links;
    double passes = c->op == RM_ALLREDUCE ? 2 : 1, d = l->domain_ranks;
    double local_us = (l->nvlink ? ring_us.nvlink : ring_us.pcie)[p];
    struct way way = { .algorithm = "ring",
                       .moved_bytes = c->size_bytes * rm_collective_bus_factor(c->op, l->ranks),
                       .overlap = l->domains > 1 ? RING_OVERLAP : LOCAL_OVERLAP };

    /* Across hosts, one hop of each host's ring leaves its direct links to the other rings. */
    cap(&way,
        l->local_bytes_per_s * (l->nvlink && !l->switched && l->domains > 1 ? d / (d - 1) : 1),
        l->local_limit);
    if (l->domains > 1) {
        cap(&way, l->network_bytes_per_s, l->network_limit);
        local_us = fmax(local_us, p == LL ? LL_STEP_US : STEP_US);
    }
    way.latency_us = ring_us.base[p] +
                     passes * ((l->ranks - l->domains) * local_us +
                               (l->domains - 1) * hop_us(l, (d > 1 ? ring_us : tree_us).net[p]));
    apply_protocol(l, p, 0.5, &way);
    offer(c, way);
}

/* Each domain sends the buffer twice in a tree, but only once if there are two of them. */
static double tree_network_rate(const struct choice *c)
{
    return c->links->network_bytes_per_s * (c->links->domains == 2 && !c->plain ? 2 : 1);
}

static void offer_tree(const struct choice *c, enum protocol p)
{
    const struct rm_job_links *l = c->links;
    double local_us = (l->nvlink ? tree_us.nvlink : tree_us.pcie)[p];
    struct way way = { .algorithm = "tree",
                       .moved_bytes = 2 * c->size_bytes,
                       .overlap = TREE_OVERLAP };

    cap(&way, TREE_SHARE * l->local_bytes_per_s, l->local_limit);
    if (l->domains > 1) {
        /* NCCL has a channel for each NIC, and doubles them if they are few. */
        double channels = l->nics * l->domain_ranks / l->per_node * (l->nics <= 4 ? 2 : 1);

        cap(&way, TREE_SHARE * tree_network_rate(c), l->network_limit);
        cap(&way, channels * l->gpu->generation->tree_gb_per_s[l->domains > 2] * 1e9,
            "the tree's channels");
    }
    way.latency_us = tree_us.base[p] + 2 * ((l->domain_ranks - 1) * local_us +
                                            log2(l->domains) * hop_us(l, tree_us.net[p]));
    apply_protocol(l, p, 1 / 3.8, &way);
    offer(c, way);
}

/* Reductions in the switches: NVLS within a domain, and a tree or SHARP between domains. */
static void offer_offloads(const struct choice *c)
{
    const struct rm_job_links *l = c->links;
    const struct rm_gpu_generation *generation = l->gpu->generation;
    double d = l->domain_ranks, factor = rm_collective_bus_factor(c->op, l->ranks);
    bool nvls = l->switched && generation->nvls_share && d > 2 &&
                rm_links_setting(l, "NCCL_NVLS_ENABLE", 1);
    struct way way = { .algorithm = "NVLS",
                       .latency_us = NVLS_US + d * NVLS_RANK_US,
                       .moved_bytes = c->size_bytes * factor,
                       .overlap = NVLS_OVERLAP };

    cap(&way,
        nvls ? generation->nvls_share * l->nominal_bytes_per_s * (d - 1) / d : l->local_bytes_per_s,
        l->local_limit);
    if (l->domains == 1) {
        if (nvls && allows(c, "NCCL_ALGO", "NVLS"))
            offer(c, way);
        return;
    }
    if (nvls && allows(c, "NCCL_ALGO", "NVLSTree")) {
        struct way tree = way;

        tree.algorithm = "NVLS tree";
        tree.latency_us += 2 * log2(l->domains) * hop_us(l, NVLS_TREE_HOP_US);
        cap(&tree, tree_network_rate(c) * factor / 2, l->network_limit);
        cap(&tree, generation->nvls_tree_gb_per_s[l->domains > 2] * 1e9, "the tree's channels");
        offer(c, tree);
    }
    if (l->infiniband && rm_links_setting(l, "NCCL_COLLNET_ENABLE", 0) &&
        (allows(c, "NCCL_ALGO", "CollnetDirect") || allows(c, "NCCL_ALGO", "CollnetChain") ||
         (nvls && allows(c, "NCCL_ALGO", "NVLS")))) {
        way.algorithm = "SHARP";
        way.latency_us += hop_us(l, SHARP_US);
        cap(&way, l->network_bytes_per_s * factor, l->network_limit);
        offer(c, way);
    }
}

/* Parallel aggregated trees, for an all-gather or a reduce-scatter with one rank on each host. */
static void offer_pat(const struct choice *c)
{
    const struct rm_job_links *l = c->links;

    offer(c, (struct way){
                 .algorithm = "PAT",
                 .overlap = 1,
                 .limit = l->network_limit,
                 .latency_us = 8 + log2(l->ranks) * hop_us(l, 14) / 3.5 + 2.8 * l->ranks,
                 .moved_bytes = c->size_bytes * rm_collective_bus_factor(c->op, l->ranks),
                 .bytes_per_s = PAT_SHARE * l->network_bytes_per_s,
             });
}

static void offer_all(const struct choice *c)
{
    const struct rm_job_links *l = c->links;
    bool nccl = !l->job->host_memory, reduces = c->op == RM_ALLREDUCE;
    bool has_ll128 = (l->nvlink || l->per_node == 1) && !l->detour;

    for (enum protocol p = 0; p < PROTOCOL_COUNT; p++) {
        if (!allows(c, "NCCL_PROTO", protocol_names[p]) || (p == LL128 && !has_ll128))
            continue;
        if (allows(c, "NCCL_ALGO", "Ring"))
            offer_ring(c, p);
        if (reduces && allows(c, "NCCL_ALGO", "Tree"))
            offer_tree(c, p);
    }
    if (!nccl || c->plain || !allows(c, "NCCL_PROTO", "Simple"))
        return;
    if (reduces)
        offer_offloads(c);
    else if (l->ranks == l->domains && allows(c, "NCCL_ALGO", "PAT") &&
             rm_links_setting(l, "NCCL_PAT_ENABLE", 1))
        offer_pat(c);
}

/* The share of a NIC's rate that remains with a connection to every peer. */
static double retained_share(const struct choice *c, double peers)
{
    const struct rm_job_links *l = c->links;
    struct rm_conditions any = rm_conditions_blank();
    const struct rm_curve *curve =
        l->job->model ? rm_model_nearest(l->job->model, &any, true) : NULL;
    struct rm_demand demand = {
        /* A peer takes a QP each way. The ranks that one GPU relays for share them. */
        .qps = 2 * peers * (l->relays ? 1 : l->per_node) / l->nics,
        .size_bytes = (int64_t)fmax(fmin(c->size_bytes / l->ranks, CHUNK_BYTES), 1),
        .link_bytes_per_s = l->nic_bytes_per_s,
    };

    if (l->job->retained > 0)
        return l->job->retained;
    return curve && l->network->verbs ? rm_curve_predict(curve, demand).past_peak : 1;
}

/* All-to-all and sendrecv: each rank sends directly, within its domain and out of it at once. */
static void offer_exchange(const struct choice *c)
{
    const struct rm_job_links *l = c->links;
    bool all = c->op == RM_ALLTOALL;
    double d = l->domain_ranks, peers = all ? l->ranks - d : 1, retained = 1;
    bool routed = all && l->job->routing;
    struct rm_routed_shares shares =
        routed ? rm_route_tokens(l)
        : all  ? (struct rm_routed_shares){ (d - 1) / l->ranks, peers / l->ranks }
               : (struct rm_routed_shares){ 1, 1 };
    struct way way = { .algorithm = routed ? "DeepEP" : "direct sends",
                       .latency_us = EXCHANGE_US,
                       .moved_bytes = c->size_bytes * shares.local,
                       .overlap = LOCAL_OVERLAP };

    /* Without a switch, one peer has only its own part of the links. */
    cap(&way,
        EXCHANGE_SHARE * l->local_bytes_per_s / (all || l->switched || !l->nvlink ? 1 : d - 1),
        l->local_limit);
    if (l->domains > 1) {
        struct way out = { .algorithm = way.algorithm,
                           .moved_bytes = c->size_bytes * shares.remote,
                           .overlap = 1 };

        retained = all ? retained_share(c, peers) : 1;
        cap(&out,
            all ? EXCHANGE_SHARE * l->rank_bytes_per_s * retained
                : l->network_bytes_per_s / fmin(l->nics * d / l->per_node, d),
            retained < RM_KNEE_KEEPS ? "the NICs' connections" : l->network_limit);
        if (!all)
            cap(&out,
                PEER_CHANNEL_BYTES_PER_S *
                    fmax((double)rm_links_setting(l, "NCCL_NCHANNELS_PER_NET_PEER", 2), 1),
                "the channels to one peer");
        if (out.moved_bytes / out.bytes_per_s > way.moved_bytes / way.bytes_per_s)
            way = out;

        /* NCCL's proxy serves the peers in turn. DeepEP's GPU threads post to all at once. */
        way.latency_us =
            EXCHANGE_US + hop_us(l, ring_us.net[SIMPLE]) + (routed ? 0 : PEER_US * peers);
    }
    offer(c, way);
    c->best->retained = retained;
}

void rm_fastest_algorithm(const struct rm_job_links *links, enum rm_collective_op op,
                          double size_bytes, bool plain, struct rm_expectation *out)
{
    struct choice c = { links, op, size_bytes, plain || links->job->host_memory, true, out };

    out->time_s = INFINITY;
    if (op == RM_ALLTOALL || op == RM_SENDRECV)
        offer_exchange(&c);
    else
        offer_all(&c);
    if (isfinite(out->time_s))
        return;
    if (!plain)
        rm_warn_with(links->warnings, RM_ID_SETTING_IGNORED, "Correct them, or unset them.",
                     "NCCL_ALGO and NCCL_PROTO leave no algorithm that is modelled for %s on this "
                     "machine, so they are ignored.",
                     rm_collective_op_names[op]);
    c.obey_lists = false;
    offer_all(&c);
}
