/* Follows a job's settings, above all those that turn off RDMA, GPUDirect or NVLink. */
#include "planner/placement/settings.h"

#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/text.h"
#include "planner/budget/rules.h"
#include "planner/job_env.h"

static enum rm_sender library_of(const struct rm_job *job)
{
    if (job->stack == RM_STACK_UCX)
        return RM_BY_UCX;
    return rm_job_uses_nvshmem(job) ? RM_BY_NVSHMEM : RM_BY_NCCL;
}

static bool is_from_nccl_conf(const struct rm_job *job, const struct rm_variable *set)
{
    const struct rm_variable *file = rm_variables_find(&job->variables, RM_ENV_FILE_SETTINGS);

    return !(file && rm_text_equal(file->source, set->source)) &&
           (rm_text_ends(set->source, "nccl.conf") ||
            rm_text_equal(set->source, rm_variables_get(&job->variables, "NCCL_CONF_FILE")));
}

const struct rm_variable *rm_job_setting(const struct rm_job *job, const char *name)
{
    const struct rm_variable *set = rm_variables_find(&job->variables, name);

    return set && *set->value && !strchr(set->value, '$') &&
                   (rm_text_starts(name, "NCCL_") || !is_from_nccl_conf(job, set))
               ? set
               : NULL;
}

struct rm_finding rm_following_warning(const struct rm_following *f, enum rm_finding_id kind,
                                       const struct rm_variable *set)
{
    struct rm_names *strings = &f->placement->defeats.strings;
    const char *remedy =
        !strcmp(set->name, "NCCL_IB_HCA") && f->placement->nccl_hca
            ? rm_names_keepf(strings, "Set NCCL_IB_HCA=%s, or unset it.", f->placement->nccl_hca)
            : rm_names_keepf(strings, "Unset %s.", set->name);

    if (is_from_nccl_conf(f->job, set) || rm_text_equal(set->source, "environment"))
        remedy =
            rm_names_keepf(strings, "%s It comes from %s, and `railmap exec` keeps it.", remedy,
                           is_from_nccl_conf(f->job, set) ? set->source : "the environment");
    return rm_warning_about(kind, set->name, remedy);
}

/* Other warnings are about an axis, or about a variable such as PATH that a plan does not carry. */
const char *rm_blamed_setting(const struct rm_job *job, const struct rm_finding *warning)
{
    bool blames = warning->kind == RM_ID_NO_RDMA || warning->kind == RM_ID_NO_GPUDIRECT ||
                  warning->kind == RM_ID_CROSS_SOCKET || warning->kind == RM_ID_UNUSED_NICS ||
                  warning->kind == RM_ID_SETTING_DEFEATS_PLAN;

    return blames && warning->subject && rm_variables_find(&job->variables, warning->subject)
               ? warning->subject
               : NULL;
}

/* What a switch takes from the job. On EFA and Slingshot, RDMA needs a network plug-in. */
enum loss { RDMA, PLUGIN, GPUDIRECT, NVLINK, RACK_NVLINK, CORES };

#define ON_TCP "puts NCCL on TCP, and leaves every rail idle"
#define NO_P2P "keeps NCCL off NVLink, so GPUs exchange data through host memory or the network"

/* Settings that turn off something which the host has. NULL values mean any number but 0. */
static const struct switch_row {
    const char *variable, *values;
    enum rm_sender library;
    enum loss loss;
    const char *effect;
} switches[] = {
    { "NCCL_IB_DISABLE", NULL, RM_BY_NCCL, RDMA, ON_TCP },
    { "NCCL_NET", "Socket", RM_BY_NCCL, RDMA, ON_TCP },
    { "NCCL_NET_PLUGIN", "none", RM_BY_NCCL, PLUGIN, ON_TCP },
    { "NCCL_NET", "IB", RM_BY_NCCL, PLUGIN,
      "asks for a transport that these NICs lack, so NCCL fails" },
    { "FI_PROVIDER", "tcp,sockets", RM_BY_NCCL, PLUGIN, ON_TCP },
    { "UCX_TLS", NULL, RM_BY_UCX, RDMA,
      "leaves UCX no RDMA transport, so it falls back to TCP or fails" },
    { "NCCL_NET_GDR_LEVEL", "0,LOC", RM_BY_NCCL, GPUDIRECT,
      "turns GPUDirect off, so NCCL stages data in host memory" },
    { "NCCL_P2P_DISABLE", "1", RM_BY_NCCL, NVLINK, NO_P2P },
    { "NCCL_P2P_LEVEL", "0,LOC", RM_BY_NCCL, NVLINK, NO_P2P },
    { "NVSHMEM_DISABLE_P2P", "1,true,yes", RM_BY_NVSHMEM, NVLINK, "keeps NVSHMEM off NVLink" },
    { "NCCL_MNNVL_ENABLE", "0", RM_BY_NCCL, RACK_NVLINK,
      "keeps NCCL off the NVLink between a rack's hosts" },
    { "NCCL_IGNORE_CPU_AFFINITY", NULL, RM_BY_NCCL, CORES,
      "lets NCCL's threads leave their rank's cores for any core of the GPU's NUMA node" },
};

/* Whether UCX_TLS admits no RDMA transport: ib, or rc, dc, ud or srd under any of their names. */
static bool admits_no_rdma(const char *list)
{
    static const char *const starts[] = { "all", "ib", "rc", "dc", "ud", "srd" };
    bool named = false;

    for (const char *at = list; *at; at += 1 + strcspn(at + 1, ","))
        for (size_t i = 0; i < RM_COUNT(starts); i++)
            named |= !strncasecmp(at + strspn(at, ", \\"), starts[i], strlen(starts[i]));
    return *list == '^' ? rm_list_has(list + 1, "ib") : !named;
}

/* Whether the job would otherwise have what the switch takes. */
static bool has_to_lose(const struct rm_following *f, const struct switch_row *row)
{
    const struct rm_rank *ranks = f->placement->ranks;
    int domain =
        f->job->nvlink_domain_gpus ? f->job->nvlink_domain_gpus : f->host->nvlink_domain_gpus;
    bool has_rack = f->has_network && ranks[0].gpu >= 0 && domain >= 2 * (int)f->host->gpu_count;
    const bool has[] = {
        [RDMA] = f->has_network,
        [PLUGIN] =
            f->has_network && rm_non_verbs_fabric(f->host, &f->host->nics[f->placement->rails[0]]),
        [GPUDIRECT] = f->has_network,
        [NVLINK] = has_rack ||
                   (f->placement->rank_count > 1 && rm_rank_nvlinks(f->host, &ranks[0], &ranks[1])),
        [RACK_NVLINK] = has_rack,
        [CORES] = ranks[0].gpu >= 0 && !hwloc_bitmap_iszero(ranks[0].cpus),
    };

    /* A network plug-in does not read the switch of NCCL's own verbs transport. */
    if (f->has_network && !strcmp(row->variable, "NCCL_IB_DISABLE") &&
        rm_non_verbs_fabric(f->host, &f->host->nics[f->placement->rails[0]]))
        return false;
    /* NCCL runs beside NVSHMEM, and carries the job's other groups. */
    return has[row->loss] && (row->library == f->library ||
                              (row->library == RM_BY_NCCL && f->library == RM_BY_NVSHMEM));
}

static void apply_switch(const struct rm_following *f, const struct switch_row *row)
{
    const struct rm_variable *set = rm_job_setting(f->job, row->variable);
    struct rm_placement *placement = f->placement;
    enum rm_finding_id id = row->loss <= PLUGIN      ? RM_ID_NO_RDMA
                            : row->loss == GPUDIRECT ? RM_ID_NO_GPUDIRECT
                                                     : RM_ID_SETTING_DEFEATS_PLAN;

    if (!set || !has_to_lose(f, row) ||
        !(row->library == RM_BY_UCX ? admits_no_rdma(set->value)
          : row->values             ? rm_list_has(row->values, set->value)
                                    : strtol(set->value, NULL, 0) != 0))
        return;
    rm_findings_addf(&placement->defeats, rm_following_warning(f, id, set), "%s=%.80s %s.",
                     set->name, set->value, row->effect);
    if (row->library == RM_BY_NCCL && (row->loss == NVLINK || row->loss == RACK_NVLINK))
        placement->reach =
            RM_MAX(placement->reach, row->loss == NVLINK ? RM_REACH_NONE : RM_REACH_HOST);
    for (struct rm_rank *rank = placement->ranks;
         row->library == f->library && rank < placement->ranks + placement->rank_count; rank++) {
        if (row->loss <= PLUGIN)
            rm_following_move(f, rank, NULL, set->name);
        else if (row->loss == GPUDIRECT && rank->nic_count)
            rank->nic_reason = rm_names_keepf(&placement->strings, "%s; %s turns GPUDirect off",
                                              rank->nic_reason, set->name);
        else if (row->loss == CORES)
            rank->cpu_reason = rm_names_keepf(&placement->strings, "%s; %s frees NCCL's threads",
                                              rank->cpu_reason, set->name);
    }
}

void rm_follow_settings(const struct rm_host *host, struct rm_placement *placement,
                        const struct rm_job *job)
{
    struct rm_following f = { host, placement, job, library_of(job),
                              placement->rail_count &&
                                  rm_job_nodes(job, (int)placement->rank_count) != 1 };

    rm_follow_lists(&f);
    for (size_t i = 0; i < RM_COUNT(switches); i++)
        apply_switch(&f, &switches[i]);
    rm_add_job_env(placement, job);
}

void rm_warn_of_defeats(const struct rm_placement *placement, struct rm_findings *warnings)
{
    size_t kept = 0;

    /* The budget also notices TCP, but does not name the setting. */
    for (size_t i = 0; i < warnings->count; i++)
        if (warnings->items[i].kind != RM_ID_NO_RDMA || warnings->items[i].suspects ||
            !rm_findings_have(&placement->defeats, RM_ID_NO_RDMA))
            warnings->items[kept++] = warnings->items[i];
    warnings->count = kept;
    rm_findings_add_all(warnings, &placement->defeats);
}
