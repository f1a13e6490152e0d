/* GPU-initiated networking in NCCL (gin/gin_host.cc, transport/net_ib/gdaki, dev_runtime.cc). */
#include <limits.h>

#include "planner/budget/nccl_host.h"
#include "planner/budget/rules.h"

enum { PROXY_BACKEND = 2, QPS_PER_LINK = 3 };

/* Bytes per QP. GDAKI has 128 requests and 128 completions of 64 bytes; links use NCCL's size. */
static const double gdaki_queue_bytes = 16 * RM_KIB, link_queue_bytes = 128 * RM_KIB;

struct team {
    int64_t size; /* the ranks that a context connects to */
    int64_t busy; /* those of them that it sends to over the network */
    bool proxy;
};

static bool release_has(struct rm_tally *tally, int first_release, const char *what)
{
    if (tally->nccl_release >= first_release)
        return true;
    tally->uncounted = true;
    rm_warn_with(tally->warnings, RM_ID_NO_RULES, "Name the NCCL version that the job really uses.",
                 "The rules for %s start at NCCL %d.%d.", what, first_release / 1000,
                 first_release % 1000);
    return false;
}

static void add_contexts(struct rm_tally *tally, size_t nic, long long contexts, struct team team)
{
    int64_t busy = contexts * team.busy;
    bool inferred = tally->nccl_release < RM_RELEASE(2, 30);

    if (team.proxy) {
        rm_tally_add(tally, nic,
                     (struct rm_item){ "NCCL GIN, by proxy",
                                       { QPS_PER_LINK * contexts * team.size, 2 * busy, busy },
                                       link_queue_bytes,
                                       inferred },
                     "%lld contexts x %lld peers x 3 QPs", contexts, (long long)team.size);
        return;
    }
    rm_tally_add(
        tally, nic,
        (struct rm_item){
            "NCCL GIN", { contexts * (team.size + 1), busy, busy }, gdaki_queue_bytes, true },
        "%lld contexts x (%lld ranks + 1)", contexts, (long long)team.size);
    if (tally->job->gin_counters)
        rm_tally_add(
            tally, nic,
            (struct rm_item){
                "NCCL GIN counters", { 2 * contexts * team.size }, gdaki_queue_bytes, inferred },
            "2 x %lld contexts x %lld ranks", contexts, (long long)team.size);
    rm_tally_add(tally, nic,
                 (struct rm_item){ "NCCL GIN setup", { QPS_PER_LINK }, link_queue_bytes, inferred },
                 "2 QPs + 1 flush");
}

void rm_gin_count(struct rm_tally *tally, const struct rm_comm *comm, int contexts, bool rail_only)
{
    const struct rm_nccl_host *view = rm_nccl_host_for(tally, comm);

    if (!view || !release_has(tally, RM_RELEASE(2, 28), "GIN"))
        return;

    bool railed = rm_setting_int(tally, "NCCL_CROSS_NIC", 2, 0, 2) == 0;
    struct team team = {
        .size = railed ? comm->domains : comm->size,
        .busy = railed || rail_only ? comm->domains - 1 : comm->remote,
        .proxy = rm_setting_int(tally, "NCCL_GIN_TYPE", -1, -1, INT_MAX) == PROXY_BACKEND,
    };

    if (team.proxy && rail_only)
        team.size = comm->domains;
    tally->gpu_posts |= !team.proxy;
    for (int i = 0; i < comm->local_count; i++) {
        const struct rm_nccl_rank *rank = &view->ranks[comm->local[i]];

        for (int nic_index = 0; nic_index < rank->device_count; nic_index++) {
            const struct rm_nccl_device *device = &view->devices[rank->devices[nic_index]];

            /* GIN uses individual ports, even if NCCL has merged them. */
            for (int port = 0; port < device->port_count; port++)
                add_contexts(tally, device->ports[port],
                             rm_divide_up(contexts, rank->device_count * device->port_count), team);
        }
    }
    if (rail_only && !railed && !team.proxy)
        rm_tally_note(tally, "GIN opens QPs to every rank even where only its own rail is used, "
                             "unless NCCL_CROSS_NIC=0.");
}

void rm_gin_count_windows(struct rm_tally *tally, const struct rm_comm *comm)
{
    const struct rm_nccl_host *view = rm_nccl_host_for(tally, comm);

    /* Earlier releases build no mesh for a window. */
    if (!view || tally->nccl_release < RM_RELEASE(2, 29) ||
        rm_setting_int(tally, "NCCL_RMA_DISABLE", 0, 0, 1) ||
        !rm_setting_int(tally, "NCCL_NUM_RMA_CTX", 1, 0, INT_MAX) ||
        !rm_setting_int(tally, "NCCL_CROSS_NIC", 2, 0, 2))
        return;
    for (int i = 0; i < comm->local_count; i++)
        rm_tally_add(tally, view->devices[view->ranks[comm->local[i]].devices[0]].ports[0],
                     (struct rm_item){ "NCCL symmetric windows",
                                       { QPS_PER_LINK * (int64_t)comm->size },
                                       link_queue_bytes,
                                       true },
                     "%d ranks x 3 QPs", comm->size);
}
