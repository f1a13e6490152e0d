/*
 * Times a step's operations, by giving the collective model each group's place in the cluster.
 *
 * NCCL sends a token once for each of its experts. DeepEP's normal mode sends it once to each
 * NVLink domain that needs it, its direct mode to each rank, and its low-latency mode to each
 * expert. The router is taken to choose at random within topk_group groups. DeepEP gets the rates
 * and latencies of NCCL's all-to-all, without its time for each peer.
 */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/text.h"
#include "planner/budget.h"
#include "planner/step/step_internal.h"

/* How the worst group lies on blocks of consecutive ranks: hosts, or NVLink domains. */
struct spread {
    int blocks, fewest; /* the blocks that it touches, and its ranks in the emptiest of them */
};

static struct spread spread_over(struct rm_span span, int ranks, int width)
{
    int64_t reach = (int64_t)span.stride * span.size;
    struct spread worst = { 1, span.size };

    if (span.stride >= width)
        return (struct spread){ span.size, 1 };

    /* The pattern repeats after `width` runs of groups. */
    for (int64_t run = 0; run < RM_MIN(ranks / reach, width); run++) {
        for (int64_t first = run * reach; first < run * reach + span.stride; first++) {
            int64_t last = first + reach - span.stride;
            int blocks = (int)(last / width - first / width + 1);
            int fewest = (int)(RM_MIN(width - 1 - first % width, last % width) / span.stride + 1);

            worst.blocks = RM_MAX(worst.blocks, blocks);
            worst.fewest = blocks > 1 ? RM_MIN(worst.fewest, fewest) : worst.fewest;
        }
    }
    return worst;
}

/* Whether some rank has NVLink to none of its group's other ranks on the host. */
static bool lacks_nvlink(const struct rm_plan *plan, struct rm_span span)
{
    const struct rm_rank *ranks = plan->placement->ranks;
    int count = (int)plan->placement->rank_count;

    for (int rank = 0; rank < count && plan->host->nvlinks_known; rank++) {
        int peers = 0, linked = 0;

        for (int other = rank % span.stride; other < count; other += span.stride) {
            bool peer = other != rank && rm_span_first(span, other) == rm_span_first(span, rank);

            peers += peer;
            linked += peer && rm_rank_nvlinks(plan->host, &ranks[rank], &ranks[other]);
        }
        if (peers && !linked)
            return true;
    }
    return false;
}

static const struct rm_layout_group *laid_out(const struct rm_layout *layout, const char *axis)
{
    for (size_t i = 0; layout && i < layout->group_count; i++)
        if (strcmp(layout->groups[i].axis, axis) == 0)
            return &layout->groups[i];
    return NULL;
}

/* A job without degrees is one group, which all of the uplinks carry. */
static double worst_share(const struct rm_layout *layout, const struct rm_grid *grid)
{
    double share = 1;

    for (size_t i = 0; layout && !grid->has_degrees && i < layout->uplink_count; i++)
        share = fmin(share, layout->uplinks[i].capacity_gbps / layout->uplinks[i].demand_gbps);
    return share;
}

/* The plan knows more settings that end in TCP than the collective model does. */
static bool falls_to_tcp(const struct rm_step_case *with)
{
    const struct rm_findings *defeats = &with->plan->placement->defeats;

    for (size_t i = 0; i < defeats->count; i++) {
        const char *name = defeats->items[i].subject;

        if (defeats->items[i].kind == RM_ID_NO_RDMA &&
            rm_variables_find(&with->job.variables, name) &&
            (rm_text_starts(name, "NCCL_") || rm_text_starts(name, "FI_")))
            return true;
    }
    return false;
}

static struct rm_collective_job place_group(const struct rm_step_case *with,
                                            const struct rm_grid *grid, struct rm_step_group *group)
{
    const struct rm_host *host = with->plan->host;
    const struct rm_layout_group *laid = laid_out(with->layout, rm_axis_names[group->axis]);
    struct spread hosts = spread_over(group->span, grid->ranks, grid->per_node);
    struct spread racks =
        spread_over(group->span, grid->ranks, grid->per_node * grid->domain_nodes);
    int local = (group->span.size + hosts.blocks - 1) / hosts.blocks;

    /* A group that racks split goes at the pace of its smallest part. */
    int joined = racks.blocks == 1 ? hosts.blocks : RM_MAX(racks.fewest / local, 1);

    /* The layout knows the real racks, where a fabric names them. */
    if (laid && with->job.fabric && laid->size == group->span.size && grid->domain_nodes > 1)
        joined = laid->tier == RM_TIER_NVLINK ? hosts.blocks
                                              : RM_MIN(joined, RM_MAX(hosts.blocks / 2, 1));
    if (rm_text_equal(with->nvlink_axis, rm_axis_names[group->axis]) ||
        (group->axis == RM_AXIS_ETP && rm_text_equal(with->nvlink_axis, "tp")))
        joined = hosts.blocks;
    group->nodes = hosts.blocks;
    return (struct rm_collective_job){
        .host = host,
        .nodes = hosts.blocks,
        .ranks_per_node = local,
        .host_ranks = grid->per_node,
        .settings = &with->job.variables,
        .model = with->plan->model,
        .fault = falls_to_tcp(with)                      ? RM_SUPPOSE_TCP
                 : lacks_nvlink(with->plan, group->span) ? RM_SUPPOSE_NO_NVLINK
                                                         : RM_SUPPOSE_NOTHING,
        .nvlink_domain_gpus = joined * (int)host->gpu_count,
        .link_gbps = with->job.link_gbps,
        .fabric_share = with->free_uplinks ? 1
                        : laid             ? laid->fabric_share
                                           : worst_share(with->layout, grid),
        .full_rails = with->full_rails,
    };
}

/* NVSHMEM reads none of NCCL's variables, and has a NIC list of its own, with exact names. */
static void translate_for_nvshmem(const struct rm_variables *given, struct rm_variables *settings)
{
    const char *list = rm_variables_get(given, "NVSHMEM_HCA_LIST");

    if (list && *list) {
        char *exact = rm_format("%s=%s", *list == '^' ? "^" : "", list + (*list == '^'));

        rm_variables_set(settings, "NCCL_IB_HCA", exact, "NVSHMEM_HCA_LIST");
        free(exact);
    }
}

static bool time_group(struct rm_step_group *group, const struct rm_collective_job *job,
                       struct rm_findings *warnings, struct rm_error *err)
{
    double time_s = 0, low_s = 0, high_s = 0;

    for (size_t i = 0; i < group->operation_count; i++) {
        struct rm_step_operation *operation = &group->operations[i];
        struct rm_expectation e;

        if (!rm_collective_expect(job, operation->op, operation->bytes, &e, warnings, err))
            return false;

        double all_s = (double)operation->count * e.time_s;

        operation->time_s = e.time_s;
        operation->algorithm = e.algorithm;
        operation->limit = e.limit;
        group->beyond = e.beyond ? e.beyond : group->beyond;
        time_s += all_s;
        low_s += all_s * e.bus_bytes_per_s / e.high_bytes_per_s;
        high_s += all_s * e.bus_bytes_per_s / e.low_bytes_per_s;
    }
    group->time_s = time_s;
    group->low_s = low_s;
    group->high_s = high_s;
    return true;
}

/* The all-to-all uses the job's stack, and has the connections that the budget counts. */
static bool time_exchange(const struct rm_training_step *step, struct rm_step_group *group,
                          struct rm_collective_job job, const struct rm_step_case *with,
                          struct rm_error *err)
{
    const struct rm_transformer *m = &with->job.transformer;
    enum rm_stack stack = with->job.stack;
    struct rm_token_routing routing = { m->experts, m->top_k, m->expert_groups, m->top_groups,
                                        stack == RM_STACK_DEEPEP_LL ? RM_COPY_PER_EXPERT
                                        : with->job.deepep_direct   ? RM_COPY_PER_RANK
                                                                    : RM_COPY_PER_DOMAIN };
    struct rm_variables settings = { 0 };
    struct rm_job sized = with->job;

    job.retained = 1;
    sized.message_size_bytes =
        step->send_bytes ? step->send_bytes : RM_REFERENCE_BYTES / group->span.size + 1;
    if (!with->free_connections && group->nodes > 1) {
        const struct rm_plan *plan = with->plan;

        job.retained =
            rm_budget_point_of(plan->host, plan->placement, plan->model, &sized).past_peak;
    }
    if (rm_job_uses_deepep(&with->job) && m->experts)
        job.routing = &routing;
    if (rm_job_uses_nvshmem(&with->job)) {
        job.fault = job.fault == RM_SUPPOSE_TCP ? RM_SUPPOSE_NOTHING : job.fault;
        translate_for_nvshmem(job.settings, &settings);
        job.settings = &settings;
    }

    bool timed = time_group(group, &job, with->warnings, err);

    rm_variables_clear(&settings);
    return timed;
}

struct rm_step_case rm_step_case_of(const struct rm_plan *plan)
{
    return (struct rm_step_case){ plan, *plan->job, plan->layout,
                                  (int)plan->placement->rank_count };
}

bool rm_step_time(struct rm_training_step *step, const struct rm_step_case *with,
                  struct rm_error *err)
{
    bool timed = true;

    if (!rm_step_list(step, &with->job, with->plan->host, with->per_node, err))
        return false;
    step->time_s = step->low_s = step->high_s = 0;
    for (struct rm_step_group *g = step->groups; g < step->groups + step->group_count; g++) {
        struct rm_collective_job job = place_group(with, &step->grid, g);

        timed &= g->axis == RM_AXIS_EP ? time_exchange(step, g, job, with, err)
                                       : time_group(g, &job, with->warnings, err);
        step->time_s += g->time_s;
        step->low_s += g->low_s;
        step->high_s += g->high_s;
    }
    return timed;
}
