/* NVSHMEM's IBRC and IBGDA transports (transport_ib_common.cpp, ibgda.cpp). */
#include <limits.h>
#include <stdio.h>
#include <string.h>

#include "base/text.h"
#include "planner/budget/rules.h"

enum { MAX_PER_PEER = 4096, HOPPER_SMS = 132 };

/* An IBRC request takes 256 bytes. An IBGDA request takes 64, plus 64 for its completion. */
static const double ibrc_request_bytes = 256, ibgda_request_bytes = 128;

struct transports {
    int ibrc_per_pe; /* for the GPU's traffic; 0 if IBRC is off */
    bool ibgda;
    int rc_per_pe, dcis, dcts;
    int depth;
    bool inferred;
};

bool rm_nvshmem_list_selects(const char *list, const struct rm_nic *nic)
{
    bool excludes = *list == '^';
    char port[96];

    snprintf(port, sizeof(port), "%s:%d", nic->name, nic->port);
    list += excludes;
    return nic->named && excludes != (rm_list_has(list, nic->name) || rm_list_has(list, port));
}

/* Returns the rank's planned NIC. If NVSHMEM_HCA_LIST excludes it, picks a listed one by rank. */
static size_t nic_for(struct rm_tally *tally, int rank)
{
    const char *list = rm_setting(tally, "NVSHMEM_HCA_LIST");
    size_t planned = tally->placement->ranks[rank].nics[0], listed = 0;

    if (!list || rm_nvshmem_list_selects(list, &tally->host->nics[planned]))
        return planned;
    for (size_t i = 0; i < tally->host->nic_count; i++)
        listed += rm_nvshmem_list_selects(list, &tally->host->nics[i]);
    for (size_t i = 0, skip = listed ? (size_t)rank % listed : 0; i < tally->host->nic_count; i++)
        if (rm_nvshmem_list_selects(list, &tally->host->nics[i]) && !skip--)
            return i;
    rm_warn_with(
        tally->warnings, RM_ID_SETTING_IGNORED, "Correct the list, or unset it.",
        "NVSHMEM_HCA_LIST=%.80s names no NIC of this topology, so the budget counts the plan's "
        "NICs.",
        list);
    return planned;
}

static void add_ibrc(struct rm_tally *tally, size_t nic, struct rm_nvshmem_world world,
                     const struct transports *use)
{
    int64_t busy = use->ibgda ? 0 : (int64_t)use->ibrc_per_pe * world.remote_pes;

    rm_tally_add(tally, nic,
                 (struct rm_item){ "NVSHMEM IBRC",
                                   { (int64_t)(use->ibrc_per_pe + 1) * world.pes + 1, busy, busy },
                                   use->depth * ibrc_request_bytes,
                                   use->inferred || use->ibgda },
                 "(%d QP%s + 1 for the host) x %d PEs + 1 loopback", use->ibrc_per_pe,
                 rm_plural((size_t)use->ibrc_per_pe), world.pes);
    if (use->ibgda)
        rm_tally_note(tally, "IBRC stays connected beside IBGDA, and is assumed to be idle.");
}

static void add_ibgda(struct rm_tally *tally, size_t nic, struct rm_nvshmem_world world,
                      const struct transports *use)
{
    int64_t busy = (int64_t)use->rc_per_pe * world.remote_pes;
    bool dc_works = !use->rc_per_pe && world.remote_pes;
    double bytes = use->depth * ibgda_request_bytes;

    rm_tally_add(tally, nic,
                 (struct rm_item){ "NVSHMEM IBGDA, RC",
                                   { (int64_t)use->rc_per_pe * (world.pes - 1), busy, busy },
                                   bytes,
                                   use->inferred },
                 "%d QP%s x %d other PEs", use->rc_per_pe, rm_plural((size_t)use->rc_per_pe),
                 world.pes - 1);
    rm_tally_add(tally, nic,
                 (struct rm_item){ "NVSHMEM IBGDA, DC",
                                   { use->dcis + use->dcts, dc_works ? use->dcis + use->dcts : 0,
                                     dc_works ? use->dcis : 0 },
                                   bytes,
                                   use->inferred },
                 "%d initiator%s + %d target%s", use->dcis, rm_plural((size_t)use->dcis), use->dcts,
                 rm_plural((size_t)use->dcts));
    if (dc_works)
        rm_tally_note(tally, "%s", RM_DC_CAVEAT);
    if (dc_works && (int64_t)use->dcis * world.remote_pes > RM_DC_SAFE_PAIRS) {
        tally->uncertain = true;
        rm_warn_with(tally->warnings, RM_ID_NO_RULES,
                     "Compare it with NVSHMEM_IBGDA_NUM_RC_PER_PE=1 on the real job.",
                     "The job has %lld initiator-peer pairs on a NIC. %s",
                     (long long)use->dcis * world.remote_pes, RM_DC_CAVEAT);
    }
}

static struct transports read_transports(struct rm_tally *tally, int forced_rc_per_pe)
{
    const char *remote = rm_setting(tally, "NVSHMEM_REMOTE_TRANSPORT");
    struct transports use = {
        .ibgda = forced_rc_per_pe || rm_setting_flag(tally, "NVSHMEM_IB_ENABLE_IBGDA", false),
        .depth = rm_setting_int(tally, "NVSHMEM_QP_DEPTH", 1024, 1, 1 << 20),
        .inferred = tally->job->stack == RM_STACK_NVSHMEM && tally->release != RM_RELEASE(3, 5),
    };

    if (!remote || strcasecmp(remote, "ibrc") == 0) {
        use.ibrc_per_pe = rm_setting_int(tally, "NVSHMEM_IB_NUM_RC_PER_DEVICE", 1, 1, MAX_PER_PEER);
    } else if (strcasecmp(remote, "none") != 0) {
        tally->uncounted = true;
        rm_warn(tally->warnings, RM_ID_NO_RULES,
                "There are no rules for NVSHMEM_REMOTE_TRANSPORT=%.40s, only for ibrc.", remote);
    }
    if (!use.ibgda)
        return use;
    use.rc_per_pe = forced_rc_per_pe
                        ? forced_rc_per_pe
                        : rm_setting_int(tally, "NVSHMEM_IBGDA_NUM_RC_PER_PE", 2, 0, MAX_PER_PEER);
    use.dcts = rm_setting_int(tally, "NVSHMEM_IBGDA_NUM_DCT", 2, 1, MAX_PER_PEER);
    use.dcis = rm_setting_int(tally, "NVSHMEM_IBGDA_NUM_DCI", 1, INT_MIN, MAX_PER_PEER);
    if (use.dcis <= 0) {
        use.dcis = HOPPER_SMS + 1;
        rm_tally_note(tally, "There is a DC initiator for each SM and one more; the GPU is assumed "
                             "to have an H100's 132 SMs.");
    }
    return use;
}

void rm_nvshmem_count(struct rm_tally *tally, const struct rm_comm *comm,
                      struct rm_nvshmem_world world)
{
    struct transports use = read_transports(tally, world.forced_rc_per_pe);
    bool multi_port = use.ibgda && rm_setting_flag(tally, "NVSHMEM_IBGDA_ENABLE_MULTI_PORT", false);

    tally->gpu_posts |= use.ibgda;
    for (int i = 0; i < comm->local_count; i++) {
        const struct rm_rank *rank = &tally->placement->ranks[comm->local[i]];

        if (!rank->nic_count)
            continue;

        size_t nic = nic_for(tally, comm->local[i]);

        if (use.ibgda)
            add_ibgda(tally, nic, world, &use);
        for (size_t other = 1; multi_port && other < rank->nic_count; other++)
            add_ibgda(tally, rank->nics[other], world, &use);
        if (use.ibrc_per_pe)
            add_ibrc(tally, nic, world, &use);
    }
}

static void count_world(struct rm_tally *tally, const struct rm_comm *comm)
{
    rm_nvshmem_count(tally, comm, (struct rm_nvshmem_world){ comm->size, comm->remote });
    if (rm_tally_pattern(tally) != RM_PATTERN_ALLTOALL)
        rm_tally_note(tally, "NVSHMEM connects every pair whatever the pattern, so the active "
                             "count is that of an all-to-all: an upper bound.");
}

static const struct rm_suggestion suggestions[] = {
    { "NVSHMEM_IBGDA_NUM_RC_PER_PE=1",
      "One QP for each peer. A lone pair of PEs then sends fewer messages a second." },
    { "NVSHMEM_IB_NUM_RC_PER_DEVICE=1", "One QP for each peer." },
    { "NVSHMEM_IBGDA_NUM_RC_PER_PE=0", "DC replaces RC. " RM_DC_CAVEAT },
    { NULL },
};

const struct rm_library rm_nvshmem_library = {
    .name = "NVSHMEM",
    .newest = "3.5.1",
    .first_release = RM_RELEASE(3, 0),
    .last_release = RM_RELEASE(3, 5),
    .count = count_world,
    .suggestions = suggestions,
    .qps_variable = "NVSHMEM_IBGDA_NUM_RC_PER_PE",
};
