/*
 * NCCL's own verbs transport (transport/net_ib, transport/net.cc, graph/search.cc).
 *
 * With S connections each way, a NIC holds S x (2q + f) QPs, where q is NCCL_IB_QPS_PER_CONNECTION
 * and f is the receiver's flush QP. For an all-to-all on N nodes of G ranks, with a NIC for each
 * GPU and c channels for each peer (nccl_channels.c), S is c x (N - 1) with PXN, and
 * c x G x (N - 1) without.
 *
 * The witness is tests/fixtures/nccl-counts.tsv. NCCL ran one process for each rank, on up to 16
 * nodes of 8 ranks or 64 of one, with NVSwitches, GIN by proxy and no network plug-in.
 *
 * RCCL follows the NCCL release of its number, except where the code tests `rccl`. Its preset rings
 * for known AMD hosts are not modelled.
 */
#include <limits.h>
#include <math.h>

#include "base/alloc.h"
#include "base/text.h"
#include "planner/budget/nccl_channels.h"
#include "planner/budget/rules.h"

/* A QP's queue holds 512 requests of 256 bytes. A flush QP holds half as many. */
static const double queue_bytes = 128 * RM_KIB;

static int64_t whole(double connections)
{
    return (int64_t)ceil(connections - 1e-6);
}

void rm_nccl_add_connections(struct rm_tally *tally, int device, struct rm_nccl_connections count,
                             struct rm_nccl_use use)
{
    const struct rm_nccl_host *view = tally->nccl;
    int64_t out = whole(count.out), in = whole(count.in);
    int64_t busy_out = whole(use.busy * count.out), busy_in = whole(use.busy * count.in);
    int qps = view->qps_per_connection, flush = view->flush_opens;
    int owner = view->owners[device];

    if (use.sends && tally->rccl && tally->nccl_release >= RM_RELEASE(2, 27))
        qps = rm_setting_int(tally, "RCCL_IB_QPS_PER_P2P", qps, 1, 128);

    bool flushes =
        flush && view->flush_is_used && owner >= 0 && view->ranks[owner].routes[device].gpudirect;
    struct rm_item item = {
        .what = use.what,
        .qps = { .open = (out + in) * qps + in * flush,
                 .active = (busy_out + busy_in) * qps + busy_in * flushes,
                 .sending = busy_out * qps },
        .queue_bytes = queue_bytes,
        .inferred = use.inferred,
    };
    const char *flush_text = flush ? " + 1 flush" : "";

    for (int i = 0; i < view->devices[device].port_count; i++) {
        size_t port = view->devices[device].ports[i];

        if (out == in && use.channels && out % use.channels == 0)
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
    if (flushes && !tally->rccl)
        rm_tally_note(
            tally,
            "The flush QPs count as active: they idle only on Hopper and later, "
            "without NCCL_NET_FORCE_FLUSH, and where no Grace GPU shares a switch with a NIC.");
}

struct routing {
    int pxn_level;
    bool shared, same_rail;
    double load[RM_NCCL_MAX_CHANNELS]; /* each channel's share of the connections */
    int channels;
};

/* A peer's channels start at its distance in hosts, with the bits reversed (include/channel.h). */
static void load_channels(struct routing *routing, const struct rm_nccl_channels *channels,
                          int hosts)
{
    routing->channels = channels->p2p;
    for (int distance = 1; distance <= RM_MIN(hosts, channels->p2p); distance++) {
        int first = rm_mirror_bits(distance, channels->p2p);
        double peers = (double)rm_divide_up(hosts - distance + 1, channels->p2p);

        for (int part = 0; part < channels->per_peer; part++)
            routing->load[(first + part) % channels->p2p] += peers / hosts / channels->per_peer;
    }
}

/* The share of a rank's connections that uses one of its NICs, over which its channels rotate. */
static double nic_share(const struct routing *routing, const struct rm_nccl_rank *rank,
                        int nic_index)
{
    double share = 0;

    if (rank->device_count == 1 || !routing)
        return 1.0 / rank->device_count;
    for (int channel = nic_index; channel < routing->channels; channel += rank->device_count)
        share += routing->load[channel];
    return share;
}

/* The local rank that relays `sender`'s traffic through `device`, or -1 if none does. */
static int proxy_for(const struct rm_tally *tally, const struct routing *routing, int sender,
                     int device)
{
    const struct rm_nccl_host *view = tally->nccl;
    const struct rm_nccl_route *own = &view->ranks[sender].routes[device];
    int owner = view->owners[device];

    if (routing->pxn_level == 1 && own->near && own->gpudirect)
        return sender;
    if (routing->pxn_level && owner >= 0 && view->ranks[owner].routes[device].near &&
        view->ranks[owner].routes[device].gpudirect &&
        (owner == sender || rm_nccl_nvlinks(tally, sender, owner)))
        return owner;
    return routing->same_rail ? sender : -1;
}

static void spread_out(struct rm_nccl_connections *counts, const struct routing *routing,
                       const struct rm_nccl_rank *rank, double out)
{
    for (int nic_index = 0; nic_index < rank->device_count; nic_index++)
        counts[rank->devices[nic_index]].out += out * nic_share(routing, rank, nic_index);
}

/*
 * Counts the connections out to remote ranks with local rank `target`, and those in to this host's
 * rank `target`. Returns whether any senders share a connection.
 */
static bool count_target(struct rm_tally *tally, const struct rm_comm *comm,
                         const struct routing *routing, int target, double channels,
                         struct rm_nccl_connections *counts)
{
    const struct rm_nccl_rank *same_local_rank = &tally->nccl->ranks[target];
    bool merged = false;

    for (int nic_index = 0; nic_index < same_local_rank->device_count; nic_index++) {
        int device = same_local_rank->devices[nic_index], relayed = 0;
        double share = channels * nic_share(routing, same_local_rank, nic_index);
        double out = share * comm->remote_at[target];

        for (int i = 0; i < comm->local_count; i++) {
            int proxy = proxy_for(tally, routing, comm->local[i], device);

            if (proxy < 0)
                spread_out(counts, routing, &tally->nccl->ranks[comm->local[i]], out);
            else if (proxy != tally->nccl->owners[device] || !routing->shared || !relayed++)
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

/*
 * The channels that carry one send of the job's size. A send is cut into chunks, and the largest
 * is all that the NIC sees of its size (enqueue.cc, addP2pToPlan).
 */
static int busy_channels(struct rm_tally *tally, const struct rm_comm *comm,
                         const struct rm_nccl_channels *channels)
{
    int64_t bytes = RM_MAX(tally->job->message_size_bytes, 1);
    int64_t step = rm_setting_int(tally, "NCCL_P2P_NET_CHUNKSIZE", 128 << 10, 16, INT_MAX);
    int busy = channels->per_peer;

    step = RM_MIN(step << (tally->nccl->grace && tally->nccl->blackwell), 512 << 10);
    tally->chunk_bytes = bytes < step ? step / 4 : bytes < 8 * step ? step / 2 : step;
    while (busy > 1 && (int64_t)busy * comm->size > channels->p2p)
        busy /= 2;
    busy = (int)RM_MIN(busy, rm_divide_up(bytes, step / 2));
    while (bytes > busy * step && 2 * busy <= channels->per_peer)
        busy *= 2;
    if (busy < channels->per_peer)
        rm_tally_note(tally, "A send of this size uses %d of the %d channels to its peer.", busy,
                      channels->per_peer);
    return busy;
}

static void count_alltoall(struct rm_tally *tally, const struct rm_comm *comm,
                           const struct rm_nccl_channels *channels)
{
    struct rm_nccl_connections counts[RM_NCCL_MAX_DEVICES] = { 0 };
    struct routing routing = {
        .pxn_level = tally->nccl->pxn ? rm_setting_int(tally, "NCCL_P2P_PXN_LEVEL", 2, 0, 2) : 0,
        .shared = rm_setting_int(tally, "NCCL_NET_SHARED_COMMS", 1, 0, 1) &&
                  rm_setting_int(tally, "NCCL_NET_SHARED_BUFFERS", 1, -2, 1),
        .same_rail = rm_setting_int(tally, "NCCL_CROSS_NIC", 2, 0, 2) == 0,
    };
    double busy = (double)busy_channels(tally, comm, channels) / channels->per_peer;
    int unmatched_remote = comm->remote;
    bool merged = false;

    load_channels(&routing, channels, comm->remote_hosts);
    for (int i = 0; i < comm->local_count; i++) {
        merged |= count_target(tally, comm, &routing, comm->local[i], channels->per_peer, counts);
        unmatched_remote -= comm->remote_at[comm->local[i]];
    }
    for (int i = 0; i < comm->local_count; i++)
        spread_out(counts, &routing, &tally->nccl->ranks[comm->local[i]],
                   (double)channels->per_peer * unmatched_remote);
    for (int device = 0; device < tally->nccl->device_count; device++)
        rm_nccl_add_connections(tally, device, counts[device],
                                (struct rm_nccl_use){ "NCCL all-to-all", channels->per_peer, busy,
                                                      !channels->confirmed, true });
    if (merged)
        rm_tally_note(tally, "With PXN, a host's GPUs share one connection to each remote rank, "
                             "through the NIC on that rank's rail.");
    else if (comm->local_count > 1)
        rm_tally_note(tally,
                      "No connection is shared (that needs PXN, linked GPUs and GPUDirect), so "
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
    rm_nccl_count_algorithms(tally, comm, &channels, alltoall ? RM_NCCL_SENDS : RM_NCCL_REDUCES);
    if (tally->job->gin_contexts)
        rm_gin_count(tally, comm, tally->job->gin_contexts, false);
    if (tally->job->symmetric_windows)
        rm_gin_count_windows(tally, comm, true);
}

void rm_nccl_count_collectives(struct rm_tally *tally, const struct rm_comm *comm)
{
    struct rm_nccl_channels channels;

    if (rm_nccl_channels(tally, comm, &channels))
        rm_nccl_count_algorithms(tally, comm, &channels, RM_NCCL_GATHERS);
}

void rm_nccl_count_neighbours(struct rm_tally *tally, const struct rm_comm *comm)
{
    struct rm_nccl_connections counts[RM_NCCL_MAX_DEVICES] = { 0 };
    struct rm_nccl_channels channels;

    if (!rm_nccl_channels(tally, comm, &channels))
        return;

    /* The chain enters the host at its first local rank, and leaves at its last. */
    spread_out(counts, NULL, &tally->nccl->ranks[comm->local[0]], channels.per_peer);
    if (comm->size > 2)
        spread_out(counts, NULL, &tally->nccl->ranks[comm->local[comm->local_count - 1]],
                   channels.per_peer);
    for (int device = 0; device < tally->nccl->device_count; device++)
        rm_nccl_add_connections(
            tally, device, (struct rm_nccl_connections){ counts[device].out, counts[device].out },
            (struct rm_nccl_use){ "NCCL send and receive", channels.per_peer, 1,
                                  !channels.confirmed, true });
    rm_nccl_count_algorithms(tally, comm, &channels, RM_NCCL_SENDS);
}

static const struct rm_suggestion suggestions[] = {
    { "NCCL_PXN_DISABLE=0", "Local GPUs relay for each other, and share their connections." },
    { "NCCL_P2P_PXN_LEVEL=2", "Every send is relayed to the destination's rail." },
    { "NCCL_NET_SHARED_COMMS=1", "Relayed senders share one connection to each remote rank." },
    { "NCCL_NET_SHARED_BUFFERS=1", "Sends share buffers, which lets them share connections." },
    { "NCCL_P2P_DISABLE=0", "GPUs use their own links again, which relaying needs." },
    { "NCCL_IB_QPS_PER_CONNECTION=1",
      "One QP for each connection. On RoCE, fewer QPs spread less well over equal routes." },
    { "RCCL_IB_QPS_PER_P2P=1",
      "One QP for each connection of sends, and no change to collectives." },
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
    .qps_variable = "NCCL_IB_QPS_PER_CONNECTION",
};

/* AMD's fork has the number of the NCCL release that it follows. */
const struct rm_library rm_rccl_library = {
    .name = "RCCL",
    .newest = "2.27.7",
    .first_release = RM_RELEASE(2, 18),
    .last_release = RM_RELEASE(2, 27),
    .count = count_pattern,
    .suggestions = suggestions,
    .qps_variable = "NCCL_IB_QPS_PER_CONNECTION",
};
