/* NCCL's own verbs transport (transport/net_ib, transport/net.cc, graph/search.cc). */
#include <math.h>
#include <string.h>

#include "base/alloc.h"
#include "base/text.h"
#include "planner/budget/nccl_channels.h"
#include "planner/budget/rules.h"

enum { NVLS_CONNECTIONS = 32 };

/* A QP's queue holds 512 requests of 256 bytes. A flush QP holds half as many. */
static const double queue_bytes = 128 * RM_KIB;

/* One-way connections on one device. A channel that rotates over NICs adds a fraction to each. */
struct connections {
    double out, in;
};

struct use {
    const char *what;
    int channels; /* the connection count is normally a multiple of this */
    double busy;  /* the fraction of the connections that carries traffic in the busiest phase */
    bool inferred;
};

static void add_connections(struct rm_tally *tally, int device, struct connections count,
                            struct use use)
{
    const struct rm_nccl_host *view = tally->nccl;
    int64_t out = (int64_t)ceil(count.out - 1e-6), in = (int64_t)ceil(count.in - 1e-6);
    int qps = view->qps_per_connection, flush = view->flush_opens;
    int owner = view->owners[device];
    bool flushes =
        flush && view->flush_is_used && owner >= 0 && view->ranks[owner].routes[device].gpudirect;
    struct rm_item item = {
        .what = use.what,
        .qps = { .open = (out + in) * qps + in * flush,
                 .active = llround(use.busy * (double)((out + in) * qps + in * flushes)),
                 .sending = llround(use.busy * (double)(out * qps)) },
        .queue_bytes = queue_bytes,
        .inferred = use.inferred || view->rccl,
    };
    const char *flush_text = flush ? " + 1 flush" : "";

    for (int i = 0; i < view->devices[device].port_count; i++) {
        size_t port = view->devices[device].ports[i];

        if (out == in && out % use.channels == 0)
            rm_tally_add(tally, port, item, "%d channel%s x %lld peer%s x (2 x %d QP%s%s)",
                         use.channels, rm_plural((size_t)use.channels),
                         (long long)(out / use.channels), rm_plural((size_t)(out / use.channels)),
                         qps, rm_plural((size_t)qps), flush_text);
        else if (out == in)
            rm_tally_add(tally, port, item, "%lld connection%s each way x (2 x %d QP%s%s)",
                         (long long)out, rm_plural((size_t)out), qps, rm_plural((size_t)qps),
                         flush_text);
        else
            rm_tally_add(tally, port, item, "%lld out x %d + %lld in x (%d%s)", (long long)out, qps,
                         (long long)in, qps, flush_text);
    }
    if (flushes)
        rm_tally_note(
            tally,
            "The flush QPs count as active: they idle only on Hopper and later, "
            "without NCCL_NET_FORCE_FLUSH, and where no Grace GPU shares a switch with a NIC.");
}

static void add_to_used(struct rm_tally *tally, const struct rm_nccl_channels *channels,
                        double each_way, struct use use)
{
    for (int device = 0; device < tally->nccl->device_count; device++)
        if (channels->used[device])
            add_connections(tally, device, (struct connections){ each_way, each_way }, use);
}

/* Whether algorithms connect on first use. If not, all connect when the communicator is made. */
static bool connects_lazily(struct rm_tally *tally)
{
    return tally->nccl_release >= RM_RELEASE(2, 22) &&
           rm_setting_int(tally, "NCCL_RUNTIME_CONNECT", 1, 0, 1) &&
           rm_setting_int(tally, "NCCL_CUMEM_ENABLE", 1, -2, 1);
}

static bool algorithm_allowed(struct rm_tally *tally, const char *name)
{
    const char *list = rm_setting(tally, "NCCL_ALGO");

    /* With per-collective lists ("allreduce:ring"), other collectives may use any algorithm. */
    if (!list || strchr(list, ':'))
        return true;
    return *list == '^' ? !rm_list_has(list + 1, name) : rm_list_has(list, name);
}

/* No topology shows NVSwitch multicast, so NVLS is counted only if a setting asks for it. */
static bool uses_nvls(struct rm_tally *tally, const struct rm_comm *comm,
                      const struct rm_nccl_channels *channels)
{
    int enabled = rm_setting_int(tally, "NCCL_NVLS_ENABLE", 2, 0, 2);
    const char *list = rm_setting(tally, "NCCL_ALGO");

    if (!enabled || !tally->nccl->hopper || !channels->switched || comm->local_count <= 2)
        return false;
    if (enabled == 1 || (list && *list != '^' && strcasestr(list, "NVLS")))
        return true;
    if (algorithm_allowed(tally, "NVLSTree"))
        rm_tally_note(tally,
                      "Where the NVSwitch has multicast, NVLS trees add up to %d QPs to a "
                      "communicator (inferred); NCCL_NVLS_ENABLE=1 counts them.",
                      NVLS_CONNECTIONS *
                          (2 * tally->nccl->qps_per_connection + tally->nccl->flush_opens));
    return false;
}

/* The tree neighbours of the busiest node, averaged over NCCL's two trees. */
static double tree_neighbours(int nodes)
{
    return RM_MIN(nodes, 4) / 2.0;
}

/* Without `runs_collectives`, only eager connections count. PAT is used only for `gathers`. */
static void count_algorithms(struct rm_tally *tally, const struct rm_comm *comm,
                             const struct rm_nccl_channels *channels, bool runs_collectives,
                             bool gathers)
{
    bool lazy = connects_lazily(tally);

    if (lazy && !runs_collectives)
        return;

    int each = channels->per_device;
    bool pat = tally->nccl_release >= RM_RELEASE(2, 23) && comm->size == comm->domains &&
               (gathers || !lazy) && rm_setting_int(tally, "NCCL_PAT_ENABLE", 2, 0, 2);
    const struct {
        const char *name, *what;
        double connections, busy;
        bool inferred;
    } algorithms[] = {
        { "Ring", "NCCL rings", each, 1, !channels->confirmed },
        { "Tree", "NCCL trees", each * tree_neighbours(comm->domains), 1, !channels->confirmed },
        { "NVLSTree", "NCCL NVLS trees", uses_nvls(tally, comm, channels) ? NVLS_CONNECTIONS : 0, 1,
          true },
        { "PAT", "NCCL PAT",
          pat ? each * RM_MIN(2 * rm_log2_up(comm->domains), comm->domains - 1) : 0, 0.5, true },
    };
    size_t busiest = 0;
    double most = 0;

    for (size_t i = 0; i < RM_COUNT(algorithms); i++) {
        double busy = algorithms[i].connections * algorithms[i].busy;

        if (busy > most && algorithm_allowed(tally, algorithms[i].name)) {
            most = busy;
            busiest = i;
        }
    }
    for (size_t i = 0; i < RM_COUNT(algorithms); i++)
        if (!lazy || algorithm_allowed(tally, algorithms[i].name))
            add_to_used(tally, channels, algorithms[i].connections,
                        (struct use){ algorithms[i].what, each,
                                      runs_collectives && i == busiest ? algorithms[i].busy : 0,
                                      algorithms[i].inferred });
    rm_tally_note(tally, runs_collectives
                             ? "Algorithms share a connection where their peers agree, so their "
                               "sum is an upper bound. Only one is active at a time."
                             : "Without connection at run time (NCCL 2.22 and later, "
                               "NCCL_RUNTIME_CONNECT=1), rings and trees are opened unused.");
}

struct routing {
    int pxn_level;
    bool shared, same_rail;
};

/* The local rank that relays `sender`'s traffic through `device`, or -1 if none does. */
static int proxy_for(const struct rm_tally *tally, struct routing routing, int sender, int device)
{
    const struct rm_nccl_host *view = tally->nccl;
    const struct rm_nccl_route *own = &view->ranks[sender].routes[device];
    int owner = view->owners[device];

    if (routing.pxn_level == 1 && own->near && own->gpudirect)
        return sender;
    if (routing.pxn_level && owner >= 0 && view->ranks[owner].routes[device].near &&
        view->ranks[owner].routes[device].gpudirect &&
        (owner == sender || rm_nccl_nvlinks(tally, sender, owner)))
        return owner;
    return routing.same_rail ? sender : -1;
}

static void spread_out(struct connections *counts, const struct rm_nccl_rank *rank, double out)
{
    for (int nic_index = 0; nic_index < rank->device_count; nic_index++)
        counts[rank->devices[nic_index]].out += out / rank->device_count;
}

/*
 * Counts the connections out to remote ranks with local rank `target`, and those in to this host's
 * rank `target`. Returns whether any senders share a connection.
 */
static bool count_target(struct rm_tally *tally, const struct rm_comm *comm, struct routing routing,
                         int target, double channels, struct connections *counts)
{
    const struct rm_nccl_rank *same_local_rank = &tally->nccl->ranks[target];
    double share = channels / same_local_rank->device_count, out = share * comm->remote_at[target];
    bool merged = false;

    for (int nic_index = 0; nic_index < same_local_rank->device_count; nic_index++) {
        int device = same_local_rank->devices[nic_index], relayed = 0;

        for (int i = 0; i < comm->local_count; i++) {
            int proxy = proxy_for(tally, routing, comm->local[i], device);

            if (proxy < 0)
                spread_out(counts, &tally->nccl->ranks[comm->local[i]], out);
            else if (proxy != tally->nccl->owners[device] || !routing.shared || !relayed++)
                counts[device].out += out;
        }

        int senders = comm->local_count - RM_MAX(relayed - 1, 0);

        counts[device].in +=
            share *
            (relayed > 1 ? RM_MIN(senders * comm->remote_hosts, comm->remote) : comm->remote);
        merged |= relayed > 1;
    }
    return merged;
}

static void count_alltoall(struct rm_tally *tally, const struct rm_comm *comm,
                           const struct rm_nccl_channels *channels)
{
    struct connections counts[RM_NCCL_MAX_DEVICES] = { 0 };
    struct routing routing = {
        .pxn_level = rm_setting_int(tally, "NCCL_PXN_DISABLE", tally->nccl->rccl, 0, 1)
                         ? 0
                         : rm_setting_int(tally, "NCCL_P2P_PXN_LEVEL", 2, 0, 2),
        .shared = rm_setting_int(tally, "NCCL_NET_SHARED_COMMS", 1, 0, 1) &&
                  rm_setting_int(tally, "NCCL_NET_SHARED_BUFFERS", 1, -2, 1),
        .same_rail = rm_setting_int(tally, "NCCL_CROSS_NIC", 2, 0, 2) == 0,
    };
    int unmatched_remote = comm->remote;
    bool merged = false;

    for (int i = 0; i < comm->local_count; i++) {
        merged |= count_target(tally, comm, routing, comm->local[i], channels->per_peer, counts);
        unmatched_remote -= comm->remote_at[comm->local[i]];
    }
    for (int i = 0; i < comm->local_count; i++)
        spread_out(counts, &tally->nccl->ranks[comm->local[i]],
                   (double)channels->per_peer * unmatched_remote);
    for (int device = 0; device < tally->nccl->device_count; device++)
        add_connections(
            tally, device, counts[device],
            (struct use){ "NCCL all-to-all", channels->per_peer, 1, !channels->confirmed });
    if (merged)
        rm_tally_note(tally, "With PXN, a host's GPUs share one connection to each remote rank, "
                             "through the NIC on that rank's rail.");
    else if (comm->local_count > 1)
        rm_tally_note(tally, "No connection is shared (that needs PXN, NVLink and GPUDirect), so "
                             "each GPU connects to every remote rank.");
}

static void count_pattern(struct rm_tally *tally, const struct rm_comm *comm)
{
    bool alltoall = rm_tally_pattern(tally) == RM_PATTERN_ALLTOALL;
    struct rm_nccl_channels channels;

    if (!rm_nccl_channels(tally, comm, &channels))
        return;
    if (alltoall)
        count_alltoall(tally, comm, &channels);
    count_algorithms(tally, comm, &channels, !alltoall, false);
    if (tally->job->gin_contexts)
        rm_gin_count(tally, comm, tally->job->gin_contexts, false);
    if (tally->job->symmetric_windows)
        rm_gin_count_windows(tally, comm);
}

void rm_nccl_count_collectives(struct rm_tally *tally, const struct rm_comm *comm)
{
    struct rm_nccl_channels channels;

    if (rm_nccl_channels(tally, comm, &channels))
        count_algorithms(tally, comm, &channels, true, true);
}

void rm_nccl_count_neighbours(struct rm_tally *tally, const struct rm_comm *comm)
{
    struct connections counts[RM_NCCL_MAX_DEVICES] = { 0 };
    struct rm_nccl_channels channels;

    if (!rm_nccl_channels(tally, comm, &channels))
        return;

    /* The chain enters the host at its first local rank, and leaves at its last. */
    spread_out(counts, &tally->nccl->ranks[comm->local[0]], channels.per_peer);
    if (comm->size > 2)
        spread_out(counts, &tally->nccl->ranks[comm->local[comm->local_count - 1]],
                   channels.per_peer);
    for (int device = 0; device < tally->nccl->device_count; device++)
        add_connections(
            tally, device, (struct connections){ counts[device].out, counts[device].out },
            (struct use){ "NCCL send and receive", channels.per_peer, 1, !channels.confirmed });
    count_algorithms(tally, comm, &channels, false, false);
}

static const struct rm_suggestion suggestions[] = {
    { "NCCL_PXN_DISABLE=0", "Local GPUs relay over NVLink, and share their connections." },
    { "NCCL_P2P_PXN_LEVEL=2", "Every send is relayed to the destination's rail." },
    { "NCCL_NET_SHARED_COMMS=1", "Relayed senders share one connection to each remote rank." },
    { "NCCL_NET_SHARED_BUFFERS=1", "Sends share buffers, which lets them share connections." },
    { "NCCL_P2P_DISABLE=0", "GPUs use NVLink again, which relaying needs." },
    { "NCCL_IB_QPS_PER_CONNECTION=1",
      "One QP for each connection. On RoCE, fewer QPs spread less well over equal routes." },
    { "NCCL_NCHANNELS_PER_NET_PEER=1",
      "One channel for each peer. A lone pair of ranks may then not fill its link." },
    { "NCCL_IB_MERGE_NICS=0", "Each port carries only its own connections." },
    { NULL },
};

const struct rm_library rm_nccl_library = {
    .name = "NCCL",
    .newest = "2.30.7",
    .first_release = RM_RELEASE(2, 18),
    .last_release = RM_RELEASE(2, 30),
    .count = count_pattern,
    .suggestions = suggestions,
};
