/* A job's ranks and domains, and the links between the GPUs of one domain. */
#include <math.h>
#include <stdlib.h>

#include "base/alloc.h"
#include "base/text.h"
#include "model/collective/collective_internal.h"
#include "topologies/nccl_conf.h"

enum { MOST_RANKS = 1 << 24 };

/* The shares of a GPU's PCIe link that a ring reaches through switches, and through a CPU. */
static const double SWITCH_SHARE = 0.75, CPU_SHARE = 0.5;

long rm_links_setting(const struct rm_job_links *links, const char *name, long preset)
{
    const char *text = rm_or_empty(rm_variables_get(links->settings, name));
    char *end;
    long value = strtol(text, &end, 0);

    return end == text ? preset : value;
}

double rm_links_gpu_pcie(const struct rm_job_links *links, size_t gpu)
{
    struct rm_slot slot = links->job->host->gpus[gpu].slot;

    if (isnan(rm_slot_bytes_per_s(&slot))) {
        slot.lanes = 16;
        slot.gt_per_s = links->gpu->pcie_gt_per_s;
    }
    return rm_slot_bytes_per_s(&slot);
}

/* A GPU's links to the first `gpus`: the most to any one of them, and their sum. */
static int count_links(const struct rm_host *host, size_t gpu, size_t gpus, int *sum)
{
    int most = 0;

    *sum = 0;
    for (size_t other = 0; other < gpus; other++) {
        most = RM_MAX(most, rm_host_nvlinks(host, gpu, other));
        *sum += rm_host_nvlinks(host, gpu, other);
    }
    return most;
}

static const struct rm_gpu_kind *kind_by_links(const struct rm_host *host)
{
    const struct rm_gpu_kind *tray = rm_gpu_kind_of("GB200"), *meshed;
    int sum = 0, most = 0;
    bool has_switch = false;

    for (size_t gpu = 0; !most && gpu < host->gpu_count; gpu++)
        most = count_links(host, gpu, host->gpu_count, &sum);

    /* Part of an HGX board has as many links as a rack's tray, but has NICs on PCIe switches. */
    for (size_t nic = 0; nic < host->nic_count; nic++)
        has_switch |= rm_host_is_close(host, 0, nic);
    if (most == tray->links && (int)host->gpu_count == tray->usual_gpus && !has_switch)
        return tray;
    meshed = rm_gpu_kind_with_links(sum);
    if (host->gpus->model && rm_text_starts(host->gpus->model, RM_SOME_AMD_GPU))
        return meshed && meshed->generation->xgmi ? meshed : sum ? rm_gpu_kind_of("MI300X") : NULL;
    return meshed ? meshed : rm_gpu_kind_with_links(most);
}

static bool find_kind(struct rm_job_links *links, struct rm_error *err)
{
    const struct rm_host *host = links->job->host;
    const struct rm_gpu_kind *kind = rm_gpu_kind_of(host->gpus[0].model);

    if (!kind && (kind = kind_by_links(host)))
        rm_warn_with(
            links->warnings, RM_ID_MACHINE_ASSUMED,
            "Add the output of `nvidia-smi -L`, or describe the machine.",
            "The topology names no known GPU model, so the %s is assumed from its %d links.",
            kind->name, kind->links);
    if (kind)
        links->gpu = kind;
    links->c2c =
        rm_gpu_has_c2c(&(struct rm_gpu){ .model = links->gpu->name, .c2c = host->gpus[0].c2c });
    return kind || links->per_node == 1 ||
           (host->nvlinks_known && rm_slot_bytes_per_s(&host->gpus[0].slot) > 0) ||
           rm_reject(err,
                     "%s gives no known GPU model or NVLink count; add the output of `nvidia-smi "
                     "-L`, or describe the machine, as in gpus=8xH100,nics=8x400",
                     host->source);
}

/* Whether every rank reaches the first over a chain of NVLinks. */
static bool joins_all(const struct rm_host *host, int ranks)
{
    size_t reached[RM_MAX_GPUS] = { 0 }, count = 1;
    bool seen[RM_MAX_GPUS] = { true };

    for (size_t i = 0; i < count; i++) {
        for (size_t other = 0; other < (size_t)ranks; other++) {
            if (!seen[other] && rm_host_nvlinks(host, reached[i], other)) {
                seen[other] = true;
                reached[count++] = other;
            }
        }
    }
    return count == (size_t)ranks;
}

/* The links that the worst-connected rank can use; 0 unless they join all of a host's ranks. */
static double usable_links(struct rm_job_links *links, bool spans_hosts)
{
    const struct rm_host *host = links->job->host;
    const struct rm_gpu_kind *kind = links->gpu;
    int fewest = kind->links, sum;

    if (spans_hosts && links->per_node == 1) {
        links->switched = true;
        return kind->links;
    }
    if (!host->nvlinks_known) {
        if (links->per_node > 1)
            rm_warn_with(links->warnings, RM_ID_MACHINE_ASSUMED,
                         "Give the output of `nvidia-smi topo -m`.",
                         "The topology says nothing of NVLink, so the GPUs are assumed to have %s.",
                         kind->usual_nvlink ? "their usual links" : "none");
        links->switched = kind->usual_nvlink > 0;
        return kind->usual_nvlink == RM_NVLINK_MESH
                   ? kind->links * fmin((links->per_node - 1.0) / (kind->usual_gpus - 1), 1)
                   : kind->links * links->switched;
    }

    /* Through a switch every link reaches every GPU, so the pairs add up to more than there are. */
    count_links(host, 0, host->gpu_count, &sum);
    links->switched =
        spans_hosts || (sum > kind->links && kind->usual_nvlink && !kind->generation->xgmi);
    for (size_t gpu = 0; gpu < (size_t)links->per_node; gpu++) {
        int most = count_links(host, gpu, (size_t)links->per_node, &sum);

        fewest = RM_MIN(fewest, links->switched ? most : sum);
    }
    return joins_all(host, links->per_node) ? fewest : 0;
}

/* A ring passes each GPU's link once each way, so the slowest hop sets its rate. */
static void use_pcie(struct rm_job_links *links, enum rm_path peer_level)
{
    const struct rm_host *host = links->job->host;

    links->local_link = links->local_limit = "PCIe";
    for (size_t gpu = 0; links->per_node > 1 && gpu < (size_t)links->per_node; gpu++) {
        size_t next = (gpu + 1) % (size_t)links->per_node;
        enum rm_path path = rm_host_gpu_path(host, gpu, next);
        bool by_switch = (path == RM_PATH_PIX || path == RM_PATH_PXB) && path <= peer_level &&
                         !links->gpu->no_peer_access;

        links->local_bytes_per_s =
            fmin(links->local_bytes_per_s,
                 (by_switch ? SWITCH_SHARE : CPU_SHARE) * rm_links_gpu_pcie(links, gpu));
    }
}

/* The hosts of one NVLink domain. */
static int domain_nodes(const struct rm_job_links *links, int nodes)
{
    const struct rm_collective_job *job = links->job;
    int gpus = job->nvlink_domain_gpus ? job->nvlink_domain_gpus : job->host->nvlink_domain_gpus;

    if (!rm_links_setting(links, "NCCL_MNNVL_ENABLE", 1) || nodes == 1)
        return 1;
    if (gpus <= 0 && links->gpu->usual_nvlink > links->gpu->usual_gpus)
        rm_warn_with(links->warnings, RM_ID_NVLINK_DOMAIN_ASSUMED,
                     "If it spans the rack, add --nvlink-domain 72.",
                     "The topology does not say that NVLink spans hosts, so it is assumed not to.");
    return RM_MAX(gpus / (int)job->host->gpu_count, 1);
}

static void use_gpus(struct rm_job_links *links, int nodes)
{
    const struct rm_gpu_generation *generation = links->gpu->generation;
    enum rm_path peer_level =
        rm_links_setting(links, "NCCL_P2P_DISABLE", 0)
            ? RM_PATH_UNKNOWN
            : rm_nccl_path_level(rm_variables_get(links->settings, "NCCL_P2P_LEVEL"), RM_PATH_SYS);
    int joined = domain_nodes(links, nodes);
    double usable = usable_links(links, joined > 1);

    links->nvlink = usable > 0 && peer_level && links->job->fault != RM_SUPPOSE_NO_NVLINK;
    links->switched &= links->nvlink;
    if (!links->nvlink) {
        use_pcie(links, peer_level);
        return;
    }
    links->domains = (nodes + joined - 1) / joined;
    links->nominal_bytes_per_s = usable * generation->link_gb_per_s * 1e9;
    links->local_bytes_per_s = generation->ring_share * links->nominal_bytes_per_s;
    links->local_link = generation->link_name;
    links->local_limit = generation->xgmi ? "xGMI" : "NVLink";
}

bool rm_find_gpu_links(struct rm_job_links *links, struct rm_error *err)
{
    const struct rm_collective_job *job = links->job;
    int nodes = RM_MAX(job->nodes, 1), gpus = (int)job->host->gpu_count;

    links->per_node = job->ranks_per_node > 0 ? job->ranks_per_node : job->host_memory ? 1 : gpus;
    if (!job->host_memory && !gpus)
        return rm_reject(err, "%s has no GPUs; describe a machine, as in gpus=8xH100,nics=8x400",
                         job->host->source);
    if (!job->host_memory && links->per_node > gpus)
        return rm_reject(err, "%d ranks on a node need as many GPUs, and %s has %d",
                         links->per_node, job->host->source, gpus);
    if ((int64_t)nodes * links->per_node > MOST_RANKS)
        return rm_reject(err, "the job is past the limit of %s ranks",
                         rm_show_count(MOST_RANKS).text);
    links->ranks = nodes * links->per_node;
    if (links->ranks < 2 || (job->host_memory && nodes < 2))
        return rm_reject(err, "nothing would cross a link; give --nodes 2 or more");
    links->gpu = &rm_gpu_kind_unknown;
    if (!job->host_memory && !find_kind(links, err))
        return false;
    links->domains = nodes;
    links->local_bytes_per_s = INFINITY;
    if (!job->host_memory)
        use_gpus(links, nodes);
    links->domain_ranks = (double)links->ranks / links->domains;
    return true;
}
