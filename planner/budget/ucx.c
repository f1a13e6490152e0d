/*
 * UCX under an MPI that makes endpoints on first use (ucp/wireup/select.c, uct/ib).
 *
 * For each rank and NIC, RC opens a QP for each peer and lane, and DC one target and a pool of
 * initiators. Either has one UD QP beside it. RC is chosen up to 60 ranks, or up to 256 where the
 * NIC has no DC; above that DC, or else UD alone.
 */
#include <limits.h>
#include <stdio.h>
#include <string.h>

#include "base/alloc.h"
#include "base/text.h"
#include "planner/budget/rules.h"

enum {
    MAX_LANES = 16,
    RC_CHEAPEST_UP_TO = 60, /* endpoints: UCX costs RC at 1 ns per endpoint, DC at 60 ns */
    NDR_GBPS = 400,
};

/* A QP's queue holds 256 requests of 256 bytes. */
static const double queue_bytes = 64 * RM_KIB;

enum transport { TCP, RC, RC_LAST_RESORT, DC, UD };

struct devices {
    size_t nics[MAX_LANES];
    int count;
};

/* A rank's peers, and the lanes that it may open to one. */
struct peers {
    int remote, local; /* the rank itself is among the local ones */
    int lanes, local_lanes;
    bool shared_memory;
};

/* Whether UCX_TLS admits a transport that goes by any of these names. */
static bool admits(struct rm_tally *tally, const char *const *names)
{
    const char *list = rm_setting(tally, "UCX_TLS");
    bool named = false;

    if (!list || rm_list_has(list, "all"))
        return true;
    for (; *names; names++)
        named |= rm_list_has(list + (*list == '^'), *names);
    return named != (*list == '^');
}

/* Only mlx5 has DC. An unknown NIC is assumed to be mlx5. */
static bool has_dc(const struct rm_nic *nic)
{
    if (nic->software)
        return false;
    return rm_nic_is(nic, "mlx5") || rm_nic_is(nic, "ConnectX") || (!nic->named && !nic->driver);
}

static enum transport choose_transport(struct rm_tally *tally, const struct rm_nic *nic,
                                       int endpoints)
{
    static const char *const rc_names[] = {
        "ib", "rc", "rc_v", "rc_x", "rc_verbs", "rc_mlx5", NULL
    };
    static const char *const dc_names[] = { "ib", "dc", "dc_x", "dc_mlx5", NULL };
    static const char *const ud_names[] = {
        "ib", "ud", "ud_v", "ud_x", "ud_verbs", "ud_mlx5", NULL
    };
    bool rc = admits(tally, rc_names), ud = admits(tally, ud_names);
    bool dc = has_dc(nic) && admits(tally, dc_names);
    const char *name = has_dc(nic) ? "UCX_RC_MLX5_MAX_NUM_EPS" : "UCX_RC_VERBS_MAX_NUM_EPS";
    const char *text = rm_setting(tally, name);
    int most = text && strcasecmp(text, "inf") == 0 ? INT_MAX
                                                    : rm_setting_int(tally, name, 256, 0, INT_MAX);

    if (rc && dc && endpoints > RC_CHEAPEST_UP_TO && endpoints <= most)
        rm_tally_note(tally, "Past about 60 ranks DC scores better than RC, and is assumed to win "
                             "(inferred); UCX_TLS makes the choice certain.");
    if (rc && endpoints <= most && !(dc && endpoints > RC_CHEAPEST_UP_TO))
        return RC;
    return dc ? DC : ud ? UD : rc ? RC_LAST_RESORT : TCP;
}

bool rm_ucx_list_selects(const char *list, const struct rm_nic *nic)
{
    char port[96];

    if (rm_list_has(list, "all"))
        return nic->role == RM_ROLE_FABRIC && nic->state != RM_PORT_DOWN;
    snprintf(port, sizeof(port), "%s:%d", nic->name, nic->port);
    return rm_list_has(list + (*list == '^'), port) != (*list == '^');
}

static void add_device(struct devices *devices, size_t nic)
{
    for (int i = 0; i < devices->count; i++)
        if (devices->nics[i] == nic)
            return;
    if (devices->count < MAX_LANES)
        devices->nics[devices->count++] = nic;
}

/* The rank's planned NICs; with UCX_NET_DEVICES, the listed NICs, planned ones first. */
static struct devices devices_for(struct rm_tally *tally, const struct rm_rank *rank)
{
    const char *list = rm_setting(tally, "UCX_NET_DEVICES");
    const struct rm_host *host = tally->host;
    struct devices devices = { 0 };

    for (size_t i = 0; i < rank->nic_count; i++)
        if (!list || rm_ucx_list_selects(list, &host->nics[rank->nics[i]]))
            add_device(&devices, rank->nics[i]);
    for (size_t i = 0; list && i < host->nic_count; i++)
        if (rm_ucx_list_selects(list, &host->nics[i]))
            add_device(&devices, i);
    return devices;
}

/* A count that may also be "auto". */
static int count_or_auto(struct rm_tally *tally, const char *name, int automatic, int max)
{
    const char *text = rm_setting(tally, name);

    return text && strcasecmp(text, "auto") != 0 ? rm_setting_int(tally, name, automatic, 1, max)
                                                 : automatic;
}

static int paths_of(struct rm_tally *tally, const struct rm_nic *nic)
{
    bool ndr = !nic->software && nic->layer != RM_LAYER_ETHERNET && nic->gbps >= NDR_GBPS;

    return count_or_auto(tally, "UCX_IB_NUM_PATHS", ndr ? 2 : 1, MAX_LANES);
}

static struct peers peers_of(struct rm_tally *tally, const struct rm_comm *comm)
{
    static const char *const copies[] = { "sm", "shm", "cma", "knem", "xpmem", NULL };
    int eager = rm_setting_int(tally, "UCX_MAX_EAGER_RAILS", 1, 1, MAX_LANES);
    int rendezvous = rm_setting_int(tally, "UCX_MAX_RNDV_RAILS", 2, 1, MAX_LANES);
    struct peers peers = {
        .remote = comm->size - comm->local_count,
        .local = comm->local_count,
        .lanes = RM_MAX(eager, rendezvous),
    };

    /* Shared memory takes the first lane to a local peer, and the NICs fill the others. */
    peers.shared_memory = admits(tally, copies);
    peers.local_lanes = peers.shared_memory ? rendezvous - 1 : peers.lanes;
    if (rm_tally_pattern(tally) == RM_PATTERN_ALLREDUCE) {
        peers.remote = rm_log2_up(comm->hosts);
        peers.local = rm_log2_up(comm->local_count);
        rm_tally_note(tally, "The all-reduce is assumed to use recursive doubling.");
    }
    return peers;
}

static void add_rc(struct rm_tally *tally, size_t nic, struct peers peers, int paths)
{
    int lanes = RM_MIN(peers.lanes, paths), local_lanes = RM_MIN(peers.local_lanes, paths);
    int64_t remote = (int64_t)peers.remote * lanes;
    bool inferred = paths > 1 || rm_tally_pattern(tally) != RM_PATTERN_ALLTOALL;

    if (lanes > 0)
        rm_tally_add(
            tally, nic,
            (struct rm_item){ "UCX RC", { remote, remote, remote }, queue_bytes, inferred },
            "%d remote peer%s x %d lane%s", peers.remote, rm_plural((size_t)peers.remote), lanes,
            rm_plural((size_t)lanes));
    if (local_lanes > 0)
        rm_tally_add(tally, nic,
                     (struct rm_item){ "UCX RC within the host",
                                       { (int64_t)peers.local * local_lanes },
                                       queue_bytes,
                                       inferred },
                     "%d local rank%s x %d lane%s", peers.local, rm_plural((size_t)peers.local),
                     local_lanes, rm_plural((size_t)local_lanes));
}

static void add_dc(struct rm_tally *tally, size_t nic, struct peers peers, int paths)
{
    int pool = rm_setting_int(tally, "UCX_DC_MLX5_NUM_DCI",
                              tally->release >= RM_RELEASE(1, 18) ? 32 : 8, 1, 4096);
    int64_t sending = peers.lanes > 0 ? (int64_t)paths * RM_MIN(pool, peers.remote) : 0;

    rm_tally_add(
        tally, nic,
        (struct rm_item){
            "UCX DC", { paths * pool + 1, sending + (sending > 0), sending }, queue_bytes, true },
        "%d path%s x %d initiators + 1 target", paths, rm_plural((size_t)paths), pool);
    rm_tally_note(tally, "%s", RM_DC_CAVEAT);
}

/* Returns whether the rank uses RDMA at all. */
static bool count_rank(struct rm_tally *tally, const struct rm_rank *rank, struct peers peers,
                       int endpoints)
{
    struct devices devices = devices_for(tally, rank);
    bool rdma = false;

    for (int i = 0; i < devices.count; i++) {
        const struct rm_nic *nic = &tally->host->nics[devices.nics[i]];
        enum transport transport = choose_transport(tally, nic, endpoints);
        int paths = paths_of(tally, nic), busy = transport == UD && peers.lanes > 0 && peers.remote;

        if (transport == TCP)
            continue;
        rdma = true;
        /* As a last resort, RC is used only for the one lane that each peer needs. */
        if (transport == RC_LAST_RESORT && i == 0) {
            peers.lanes = 1;
            peers.local_lanes = !peers.shared_memory;
        }
        if (transport == RC || transport == RC_LAST_RESORT)
            add_rc(tally, devices.nics[i], peers, paths);
        if (transport == DC)
            add_dc(tally, devices.nics[i], peers, paths);
        rm_tally_add(tally, devices.nics[i],
                     (struct rm_item){ "UCX UD", { 1, busy, busy }, queue_bytes },
                     transport == UD ? "1 QP for all peers" : "1 QP for wireup");
        peers.lanes -= paths;
        peers.local_lanes -= paths;
    }
    return rdma;
}

static void count_ranks(struct rm_tally *tally, const struct rm_comm *comm)
{
    struct peers peers = peers_of(tally, comm);
    int endpoints = count_or_auto(tally, "UCX_NUM_EPS", tally->grid.ranks, INT_MAX);
    bool rdma = false;

    for (int i = 0; i < comm->local_count; i++)
        rdma |= count_rank(tally, &tally->placement->ranks[comm->local[i]], peers, endpoints);
    if (!rdma)
        rm_warn_with(
            tally->warnings, RM_ID_NO_RDMA,
            "Unset UCX_TLS and UCX_NET_DEVICES, or name devices with their port: mlx5_0:1.",
            "These settings leave UCX no RDMA transport on this topology: it opens no QPs, "
            "and falls back to TCP or fails.");
    else if (rm_tally_pattern(tally) == RM_PATTERN_ALLTOALL)
        rm_tally_note(
            tally,
            "Every pair of ranks is assumed to communicate. For small messages an MPI may use "
            "Bruck's algorithm, which contacts fewer peers.");
}

static const struct rm_suggestion suggestions[] = {
    { "UCX_MAX_RNDV_RAILS=1 UCX_MAX_EAGER_RAILS=1",
      "One lane for each peer. A lone large message then uses one path only." },
    { "UCX_TLS=all", "UCX may choose DC, or UD where the NIC has no DC. " RM_DC_CAVEAT },
    { "UCX_NUM_EPS=1024", "UCX expects a large job, and leaves RC for DC or UD." },
    { NULL },
};

const struct rm_library rm_ucx_library = {
    .name = "UCX",
    .newest = "1.23",
    .first_release = RM_RELEASE(1, 13),
    .last_release = RM_RELEASE(1, 23),
    .count = count_ranks,
    .suggestions = suggestions,
};
