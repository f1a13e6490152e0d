/*
 * GPU-initiated networking in NCCL (gin/gin_host.cc, transport/net_ib/gdaki, dev_runtime.cc).
 *
 * In 2.30, X contexts among R ranks open X x (R + 1) + 3 QPs, or 3XR + 3 by proxy. Counters add
 * 2XR, and symmetric windows 3R + 3. With NCCL_CROSS_NIC=0, R counts only the ranks of one rail,
 * and windows open no mesh.
 */
#include <limits.h>

#include "base/alloc.h"
#include "base/text.h"
#include "planner/budget/nccl_host.h"
#include "planner/budget/rules.h"

enum { PROXY_BACKEND = 2, QPS_PER_LINK = 3, DEFAULT_CONTEXTS = 4 };

/* Bytes per QP. GDAKI has 128 requests and 128 completions of 64 bytes; links use NCCL's size. */
static const double gdaki_queue_bytes = 16 * RM_KIB, link_queue_bytes = 128 * RM_KIB;

struct team {
    int64_t size; /* the ranks that a context connects to */
    int64_t busy; /* those of them that it sends to over the network */
    bool proxy, counters;
    bool sets_up; /* these are the communicator's first contexts */
};

static void add_links(struct rm_tally *tally, size_t nic, const char *what, long long meshes,
                      long long peers, int64_t busy)
{
    rm_tally_add(tally, nic,
                 (struct rm_item){ what,
                                   { QPS_PER_LINK * meshes * peers, 2 * busy, busy },
                                   link_queue_bytes,
                                   tally->nccl_release < RM_RELEASE(2, 29) },
                 "%lld x %lld peer%s x 3 QPs", meshes, peers, rm_plural((size_t)peers));
}

static void add_contexts(struct rm_tally *tally, size_t nic, long long contexts, struct team team)
{
    /* Before 2.30, each context has a link for set-up and a mesh of links, whatever the backend. */
    bool meshes = tally->nccl_release < RM_RELEASE(2, 30);
    int64_t busy = contexts * team.busy;

    if (team.proxy || meshes)
        add_links(tally, nic, team.proxy ? "NCCL GIN, by proxy" : "NCCL GIN meshes", contexts,
                  team.size, team.proxy ? busy : 0);
    if (!team.proxy)
        rm_tally_add(
            tally, nic,
            (struct rm_item){
                "NCCL GIN", { contexts * (team.size + 1), busy, busy }, gdaki_queue_bytes, true },
            "%lld contexts x (%lld ranks + 1)", contexts, (long long)team.size);
    if (!team.proxy && team.counters)
        rm_tally_add(
            tally, nic,
            (struct rm_item){
                "NCCL GIN counters", { 2 * contexts * team.size }, gdaki_queue_bytes, true },
            "2 x %lld contexts x %lld ranks", contexts, (long long)team.size);
    if (team.sets_up)
        add_links(tally, nic, "NCCL GIN setup", meshes ? contexts : 1, 1, 0);
}

static struct team team_of(struct rm_tally *tally, const struct rm_comm *comm, bool rail_only)
{
    bool railed = rm_setting_int(tally, "NCCL_CROSS_NIC", 2, 0, 2) == 0;
    struct team team = {
        .size = railed ? comm->domains : comm->size,
        .busy = railed || rail_only ? comm->domains - 1 : comm->remote,
        .proxy = rm_setting_int(tally, "NCCL_GIN_TYPE", -1, -1, INT_MAX) == PROXY_BACKEND,
        .sets_up = true,
    };

    if (rail_only && team.proxy && tally->nccl_release >= RM_RELEASE(2, 30))
        team.size = comm->domains;
    else if (rail_only && !railed)
        rm_tally_note(tally, "GIN opens QPs to every rank even where only its own rail is used, "
                             "unless NCCL_CROSS_NIC=0.");
    return team;
}

static void add_team(struct rm_tally *tally, const struct rm_comm *comm, int contexts,
                     struct team team)
{
    if (tally->nccl_release < RM_RELEASE(2, 30))
        contexts = RM_MAX(contexts, DEFAULT_CONTEXTS);
    for (int i = 0; i < comm->local_count; i++) {
        const struct rm_nccl_rank *rank = &tally->nccl->ranks[comm->local[i]];

        for (int nic_index = 0; nic_index < rank->device_count; nic_index++) {
            const struct rm_nccl_device *device = &tally->nccl->devices[rank->devices[nic_index]];

            /* GIN uses individual ports, even if NCCL has merged them. */
            for (int port = 0; port < device->port_count; port++)
                add_contexts(tally, device->ports[port],
                             rm_divide_up(contexts, rank->device_count * device->port_count), team);
        }
    }
}

void rm_gin_count(struct rm_tally *tally, const struct rm_comm *comm, int contexts, bool rail_only)
{
    if (!rm_nccl_host_for(tally, comm))
        return;
    if (tally->nccl_release < RM_RELEASE(2, 28)) {
        tally->uncounted = true;
        rm_warn_with(tally->warnings, RM_ID_NO_RULES, "Name the version that the job really uses.",
                     "%s",
                     tally->rccl ? "There are no rules for GIN in RCCL."
                                 : "The rules for GIN start at NCCL 2.28.");
        return;
    }

    struct team team = team_of(tally, comm, rail_only);

    team.counters = tally->job->gin_counters;
    tally->gpu_posts |= !team.proxy;
    add_team(tally, comm, contexts, team);
}

void rm_gin_count_windows(struct rm_tally *tally, const struct rm_comm *comm, bool symmetric)
{
    const struct rm_nccl_host *view = rm_nccl_host_for(tally, comm);
    bool recent = tally->nccl_release >= RM_RELEASE(2, 30), has_gin = tally->job->gin_contexts;

    /* Earlier releases open nothing for a window. */
    if (!view || tally->nccl_release < RM_RELEASE(2, 29))
        return;
    /* The symmetric kernels' contexts. Before 2.30 a communicator has only one set. */
    if (symmetric &&
        (recent ? rm_setting_int(tally, "NCCL_SYM_GIN_KERNELS_ENABLE", 1, 0, 1) : !has_gin)) {
        struct team team = team_of(tally, comm, true);

        team.busy = 0;
        team.sets_up = !has_gin;
        add_team(tally, comm, DEFAULT_CONTEXTS, team);
    }
    if ((recent && rm_setting_int(tally, "NCCL_RMA_DISABLE", 0, 0, 1)) ||
        !rm_setting_int(tally, "NCCL_NUM_RMA_CTX", 1, 0, INT_MAX) ||
        !rm_setting_int(tally, "NCCL_CROSS_NIC", 2, 0, 2))
        return;
    for (int i = 0; i < comm->local_count; i++)
        rm_tally_add(tally, view->devices[view->ranks[comm->local[i]].devices[0]].ports[0],
                     (struct rm_item){ "NCCL windows",
                                       { QPS_PER_LINK * ((int64_t)comm->size + 1) },
                                       link_queue_bytes },
                     "(%d ranks + 1 for setup) x 3 QPs", comm->size);
}
