#include "planner/budget/nccl_channels.h"

#include <limits.h>
#include <math.h>

#include "base/alloc.h"

enum {
    MAX_CHANNELS = 64,
    PEERS_PER_BATCH = 8,
    PCIE_PEER_CHANNELS = 2,
    FULL_CHANNELS = 16, /* on Hopper, NCCL doubles a channel count below this */
    FAST_GB_PER_S = 45, /* but only if each channel is faster than this */
};

static int power_of_two_up(int count)
{
    return 1 << rm_log2_up(count);
}

/* The channel count that the slowest of a rank's local peers allows. */
static int local_peer_channels(const struct rm_tally *tally, const struct rm_comm *comm, int rank,
                               bool *switched, bool *linked)
{
    int channels = MAX_CHANNELS;

    for (int i = 0; i < comm->local_count; i++) {
        int links = rm_nccl_nvlinks(tally, rank, comm->local[i]);

        if (comm->local[i] == rank)
            continue;
        channels = RM_MIN(channels, links ? 2 * links : PCIE_PEER_CHANNELS);
        *switched &= links > 0;
        *linked |= links > 0;
    }
    return channels;
}

static int collective_channels(struct rm_tally *tally, int searched, double gb_per_s)
{
    int channels = RM_MIN(2 * searched, MAX_CHANNELS);
    int most = rm_setting_int(tally, "NCCL_MAX_NRINGS", MAX_CHANNELS, 1, INT_MAX);
    int least = rm_setting_int(tally, "NCCL_MIN_NRINGS", 1, 0, INT_MAX);

    if (tally->nccl->hopper && gb_per_s > FAST_GB_PER_S && channels < FULL_CHANNELS)
        channels *= 2;
    most = rm_setting_int(tally, "NCCL_MAX_NCHANNELS", most, 1, INT_MAX);
    least = rm_setting_int(tally, "NCCL_MIN_NCHANNELS", least, 0, INT_MAX);

    int most_blocks = rm_setting_int(tally, "NCCL_MAX_CTAS", most, 1, INT_MAX);
    int least_blocks = rm_setting_int(tally, "NCCL_MIN_CTAS", least, 0, INT_MAX);

    channels = RM_MIN(channels, RM_MIN(most, most_blocks));
    channels = RM_MAX(channels, RM_MAX(least, least_blocks));
    return RM_MIN(channels, MAX_CHANNELS);
}

static int p2p_channels(struct rm_tally *tally, int collective)
{
    int most = rm_setting_int(tally, "NCCL_MAX_P2P_NCHANNELS", MAX_CHANNELS, 1, INT_MAX);
    int least = rm_setting_int(tally, "NCCL_MIN_P2P_NCHANNELS", 1, 0, INT_MAX);
    int channels = RM_MAX(RM_MIN(collective, most), least);

    return power_of_two_up(RM_MIN(channels, MAX_CHANNELS));
}

/* The channel count that a rank's own NICs need. */
static int network_channels(struct rm_tally *tally, const struct rm_comm *comm, int local, int p2p)
{
    const struct rm_nccl_rank *rank = &tally->nccl->ranks[local];
    double gb_per_s = 0;

    if (tally->nccl_release < RM_RELEASE(2, 20))
        return 2;
    if (tally->nccl_release < RM_RELEASE(2, 29))
        return RM_MAX(rank->device_count, comm->size <= 2 * p2p ? 2 : 1);
    for (int i = 0; i < rank->device_count; i++)
        gb_per_s += rank->routes[rank->devices[i]].gb_per_s;

    int64_t by_bandwidth = rm_divide_up(
        (int64_t)gb_per_s, rm_setting_int(tally, "NCCL_P2P_PER_CHANNEL_NET_BW", 14, 1, INT_MAX));

    return (int)RM_MAX(rank->device_count, by_bandwidth);
}

static int per_peer_channels(struct rm_tally *tally, const struct rm_comm *comm, int limit, int p2p)
{
    int forced = rm_setting_int(tally, "NCCL_NCHANNELS_PER_NET_PEER", 0, 1, INT_MAX);
    int channels = forced ? RM_MIN(limit, forced) : limit, peers = comm->size;

    for (int i = 0; !forced && i < comm->local_count; i++) {
        int wanted = network_channels(tally, comm, comm->local[i], p2p);

        channels = RM_MIN(channels, wanted);
    }
    channels = power_of_two_up(channels);
    if (forced || tally->nccl_release < RM_RELEASE(2, 29))
        return RM_MIN(channels, p2p);
    if (tally->nccl_release >= RM_RELEASE(2, 30))
        peers = rm_setting_int(tally, "NCCL_P2P_MAX_PEERS", peers, 1, INT_MAX);
    while (channels > 1 && channels * rm_divide_up(peers, PEERS_PER_BATCH) > p2p)
        channels /= 2;
    return channels;
}

bool rm_nccl_channels(struct rm_tally *tally, const struct rm_comm *comm,
                      struct rm_nccl_channels *channels)
{
    int devices = 0, limit = MAX_CHANNELS;
    bool linked = comm->local_count == 1;
    double gb_per_s = INFINITY;

    if (!rm_nccl_host_for(tally, comm))
        return false;
    *channels = (struct rm_nccl_channels){ .switched = true };
    for (int i = 0; i < comm->local_count; i++) {
        const struct rm_nccl_rank *rank = &tally->nccl->ranks[comm->local[i]];
        int allowed =
            local_peer_channels(tally, comm, comm->local[i], &channels->switched, &linked);

        limit = RM_MIN(limit, allowed);
        for (int nic_index = 0; nic_index < rank->device_count; nic_index++) {
            int device = rank->devices[nic_index];

            devices += !channels->used[device];
            channels->used[device] = true;
            gb_per_s = fmin(gb_per_s, rank->routes[device].gb_per_s);
        }
    }

    /* The search finds a ring for each NIC; without NVLink, one ring fills a GPU's PCIe link. */
    int searched = linked ? RM_MAX(devices, 1) : 1;
    int collective = collective_channels(tally, searched, linked ? gb_per_s : 0);

    channels->per_device = (int)rm_divide_up(collective, searched);
    channels->per_peer = per_peer_channels(tally, comm, limit, p2p_channels(tally, collective));
    channels->confirmed = channels->switched && tally->nccl->hopper && gb_per_s > FAST_GB_PER_S &&
                          devices == comm->local_count && tally->grid.domain_nodes == 1 &&
                          !rm_nvlink_assumed(tally->host) &&
                          tally->nccl_release >= RM_RELEASE(2, 29);
    return true;
}
