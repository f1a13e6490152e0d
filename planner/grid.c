/*
 * Megatron's order tp-cp-ep-dp-pp puts the ranks on two grids:
 *   dense:   rank = tp + TP x (cp + CP x (dp + DP x pp))
 *   expert:  rank = etp + ETP x (ep + EP x (edp + EDP x pp))
 */
#include "planner/grid.h"

#include <math.h>

#include "base/alloc.h"
#include "base/text.h"
#include "base/units.h"

/* The smallest NVLink board's GPUs, and a GPU pair's NVLinks when direct and when switched. */
enum { BOARD_GPUS = 4, BOARD_LINKS = 6, SWITCHED_LINKS = 18 };

const char *const rm_axis_names[] = { "tp", "cp", "ep", "pp", "dp", "etp", "edp", NULL };
const char *const rm_axis_titles[] = { "TP", "CP", "EP", "PP", "DP", "ETP", "EDP", NULL };

const char *rm_traffic_title(const char *name)
{
    int axis = rm_text_choice(name, rm_axis_names);

    if (axis >= 0)
        return rm_axis_titles[axis];
    return rm_text_equal(name, rm_pattern_names[RM_PATTERN_ALLTOALL]) ? "all-to-all" : "all-reduce";
}

struct degrees {
    int tp, cp, ep, pp, etp;
    double dense, expert; /* the ranks of one copy of the model */
};

static struct degrees degrees_of(const struct rm_job *job)
{
    struct degrees of = { RM_MAX(job->tp, 1), RM_MAX(job->cp, 1), RM_MAX(job->ep, 1),
                          RM_MAX(job->pp, 1) };

    of.etp = job->etp ? job->etp : of.tp;
    of.dense = (double)of.tp * of.cp * of.pp;
    of.expert = (double)of.etp * of.ep * of.pp;
    return of;
}

int64_t rm_least_multiple(int64_t a, int64_t b)
{
    int64_t divisor = a;

    for (int64_t rest = b; rest;) {
        int64_t next = divisor % rest;

        divisor = rest;
        rest = next;
    }
    return divisor ? a / divisor * b : 0;
}

int64_t rm_grid_node_step(const struct rm_job *job, int per_node)
{
    struct degrees of = degrees_of(job);

    if (of.dense > RM_JOB_MAX_RANKS || of.expert > RM_JOB_MAX_RANKS)
        return RM_JOB_MAX_NODES + 1;

    int64_t ranks = rm_least_multiple((int64_t)of.dense, (int64_t)of.expert);

    return ranks > RM_JOB_MAX_RANKS ? RM_JOB_MAX_NODES + 1
                                    : rm_least_multiple(ranks, per_node) / per_node;
}

static bool check_degrees(const struct rm_grid *grid, const struct rm_job *job, struct degrees of,
                          struct rm_error *err)
{
    if (job->dp && of.dense * job->dp != grid->ranks)
        rm_reject(err,
                  "TP %d x CP %d x PP %d x DP %d make %.0f ranks: change a degree or --nodes, or "
                  "leave out --dp (EP does not multiply the number of ranks)",
                  of.tp, of.cp, of.pp, job->dp, of.dense * job->dp);
    else if (fmod(grid->ranks, of.dense) != 0)
        rm_reject(err,
                  "TP %d x CP %d x PP %d = %.0f does not divide them: change a degree or --nodes",
                  of.tp, of.cp, of.pp, of.dense);
    else if (fmod(grid->ranks, of.expert) != 0)
        rm_reject(err,
                  "expert TP %d x EP %d x PP %d = %.0f does not divide them: change --ep, --etp "
                  "(which follows --tp) or --nodes",
                  of.etp, of.ep, of.pp, of.expert);
    else if (job->order == RM_ORDER_PP_DP && of.pp > 1 && of.dense != of.expert)
        rm_reject(err, "with --order %s Megatron needs TP x CP to equal expert TP x EP",
                  rm_rank_order_names[job->order]);
    else
        return true;
    rm_error_prefix(err, "the job has %d x %d = %d ranks", grid->nodes, grid->per_node,
                    grid->ranks);
    return false;
}

static void set_axes(struct rm_grid *grid, const struct rm_job *job, struct degrees of)
{
    struct rm_span *axes = grid->axes;
    int dp = grid->ranks / (int)of.dense, edp = grid->ranks / (int)of.expert;
    int stages_inside = job->order == RM_ORDER_PP_DP ? of.pp : 1;

    axes[RM_AXIS_TP] = (struct rm_span){ of.tp, 1 };
    axes[RM_AXIS_CP] = (struct rm_span){ of.cp, of.tp };
    axes[RM_AXIS_DP] = (struct rm_span){ dp, of.tp * of.cp * stages_inside };
    axes[RM_AXIS_PP] =
        (struct rm_span){ of.pp, of.tp * of.cp * (job->order == RM_ORDER_PP_DP ? 1 : dp) };
    if (!job->ep && !job->etp)
        return;
    axes[RM_AXIS_ETP] = (struct rm_span){ of.etp, 1 };
    axes[RM_AXIS_EP] = (struct rm_span){ of.ep, of.etp };
    axes[RM_AXIS_EDP] = (struct rm_span){ edp, of.etp * of.ep * stages_inside };
}

/* Up to four GPUs with 18 NVLinks per pair imply a rack's switch: direct wiring gives only 6. */
bool rm_is_rack_tray(const struct rm_host *host)
{
    if (host->gpu_count < 2 || host->gpu_count > BOARD_GPUS ||
        rm_host_nvlinks(host, 0, 1) < SWITCHED_LINKS)
        return false;
    /* A container with part of an HGX board also sees 18 links, but its GPUs have no C2C. */
    return !host->gpus[0].model || rm_gpu_has_c2c(&host->gpus[0]);
}

/* A Kubernetes clique is always an NVLink domain. A Slurm block is one only for rack trays. */
static int domain_nodes(const struct rm_job *job, const struct rm_host *host)
{
    const struct rm_fabric *fabric = job->fabric;
    int gpus = job->nvlink_domain_gpus ? job->nvlink_domain_gpus : host->nvlink_domain_gpus;
    int nodes = host->gpu_count ? RM_MAX(gpus / (int)host->gpu_count, 1) : 1;

    if (job->nvlink_domain_gpus || !host->gpu_count || !fabric || !fabric->domain_hosts)
        return nodes;
    return nodes > 1 || fabric->domain_label || rm_is_rack_tray(host) ? fabric->domain_hosts : 1;
}

bool rm_grid_make(struct rm_grid *grid, const struct rm_job *job, const struct rm_host *host,
                  int per_node, int nodes, struct rm_error *err)
{
    struct degrees of = degrees_of(job);

    if (nodes > RM_JOB_MAX_NODES || (int64_t)nodes * per_node > RM_JOB_MAX_RANKS)
        return rm_reject(err, "the job is past the limit of %s nodes or %s ranks",
                         rm_show_count(RM_JOB_MAX_NODES).text,
                         rm_show_count(RM_JOB_MAX_RANKS).text);
    *grid = (struct rm_grid){
        .nodes = nodes,
        .per_node = per_node,
        .ranks = nodes * per_node,
        .domain_nodes = domain_nodes(job, host),
        .has_degrees = rm_job_has_degrees(job),
    };
    for (int axis = 0; axis < RM_AXIS_COUNT; axis++)
        grid->axes[axis] = (struct rm_span){ 1, 1 };
    if (!grid->has_degrees)
        return true;
    if (!check_degrees(grid, job, of, err))
        return false;
    set_axes(grid, job, of);
    return true;
}

int rm_span_first(struct rm_span span, int rank)
{
    return rank - rank / span.stride % span.size * span.stride;
}

int rm_span_start(struct rm_span span, int group)
{
    return group / span.stride * span.stride * span.size + group % span.stride;
}

bool rm_nvlink_assumed(const struct rm_host *host)
{
    return !host->nvlinks_known && host->gpu_count >= BOARD_GPUS;
}

int rm_rank_nvlinks(const struct rm_host *host, const struct rm_rank *a, const struct rm_rank *b)
{
    if (a->gpu < 0 || b->gpu < 0 || host->gpus[a->gpu].mig || host->gpus[b->gpu].mig)
        return 0;
    if (a->gpu == b->gpu || rm_nvlink_assumed(host))
        return BOARD_LINKS;
    return rm_host_nvlinks(host, (size_t)a->gpu, (size_t)b->gpu);
}
