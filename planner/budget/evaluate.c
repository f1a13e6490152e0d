#include "planner/budget/evaluate.h"

#include <math.h>

#include "base/alloc.h"

enum { USUAL_MAX_QPS = 1 << 17, SEARCHED_NODES = 16384, SMALL_MESSAGE_BYTES = 8 };

static const double usual_queue_bytes = 8.0 * RM_KIB * RM_KIB * RM_KIB;

/* A job is "near" if multiplying its active QPs by this factor would make it "over". */
static const double margin = 1.25;

/* A sweep that could not load the NIC sees the knee only where the NIC falls below its own rate. */
static double margin_of(const struct rm_curve *curve)
{
    return curve->cpu_limited ? 2 * margin : margin;
}

/* A ConnectX-6 was reported to refuse QPs at 130,763, where its max_qp was 262,144. */
static const double usable_share = 0.45;

struct rm_conditions rm_job_conditions(const struct rm_evaluator *evaluator, bool gpu_posts)
{
    const struct rm_placement *placement = evaluator->counter.placement;
    struct rm_conditions wanted = rm_conditions_blank();

    wanted.direction = "two-way";
    wanted.op = "write";
    wanted.poster = gpu_posts ? "gpu" : "cpu";
    wanted.burst = 1;
    wanted.size_bytes = evaluator->size_bytes;
    if (placement->rail_count)
        wanted.nic = evaluator->counter.host->nics[placement->rails[0]].model;
    return wanted;
}

/* The smallest max_qp among the job's rails, or -1 if none is known. */
static int device_max_qps(const struct rm_host *host, const struct rm_placement *placement)
{
    int least = -1;

    for (size_t i = 0; i < placement->rail_count; i++) {
        int most = host->nics[placement->rails[i]].max_qps;

        if (most > 0 && (least < 0 || most < least))
            least = most;
    }
    return least;
}

static struct rm_hard_limit qp_limit(const struct rm_job *job, const struct rm_model *model,
                                     int device_qps)
{
    struct rm_hard_limit limit = { "max-qps", "from --max-qps", job->max_qps };

    if (!job->max_qps && model->max_qps > 0)
        return (struct rm_hard_limit){ limit.id, "where creating QPs failed in the model's run",
                                       model->max_qps, model->max_qps / margin };
    if (!job->max_qps) {
        limit.assumed = device_qps <= 0;
        limit.source =
            limit.assumed ? "a ConnectX's usual max_qp; --max-qps sets it" : "the device's max_qp";
        limit.limit = limit.assumed ? USUAL_MAX_QPS : device_qps;
    }
    limit.near = usable_share * limit.limit;
    return limit;
}

struct rm_evaluator rm_evaluator_make(struct rm_counter counter, const struct rm_model *model)
{
    const struct rm_job *job = counter.job;
    int per_node = (int)counter.placement->rank_count, nodes = rm_job_nodes(job, per_node);
    struct rm_evaluator evaluator = {
        .counter = counter,
        .model = model,
        .size_bytes = job->message_size_bytes ? job->message_size_bytes : SMALL_MESSAGE_BYTES,
        .max_qps = qp_limit(job, model, device_max_qps(counter.host, counter.placement)),
        .max_queue = { "queue-memory",
                       job->max_queue_bytes ? "from --max-queue-memory"
                                            : "--max-queue-memory sets it",
                       job->max_queue_bytes ? (double)job->max_queue_bytes : usual_queue_bytes,
                       INFINITY, !job->max_queue_bytes },
        .step = (int)rm_grid_node_step(job, per_node),
        .max_nodes = RM_MAX(SEARCHED_NODES, 2 * nodes),
    };

    evaluator.max_nodes = RM_MIN(evaluator.max_nodes, RM_JOB_MAX_NODES);
    evaluator.max_nodes = RM_MIN(evaluator.max_nodes, RM_JOB_MAX_RANKS / per_node);
    for (int gpu_posts = 0; gpu_posts < 2; gpu_posts++) {
        struct rm_conditions wanted = rm_job_conditions(&evaluator, gpu_posts);

        evaluator.curves[gpu_posts] = rm_model_nearest(model, &wanted, true);
    }
    return evaluator;
}

struct rm_demand rm_count_demand(const struct rm_evaluator *evaluator, const struct rm_count *count)
{
    return (struct rm_demand){
        .qps = (double)count->qps.active,
        .size_bytes = count->chunk_bytes ? RM_MIN(evaluator->size_bytes, count->chunk_bytes)
                                         : evaluator->size_bytes,
        .link_bytes_per_s =
            count->nic < 0 ? NAN : evaluator->counter.host->nics[count->nic].gbps / 8e-9,
    };
}

int rm_curve_last_qps(const struct rm_curve *curve)
{
    return curve->fit.points[curve->fit.point_count - 1].qps;
}

bool rm_count_exceeds_limits(const struct rm_evaluator *evaluator, const struct rm_count *count)
{
    return (double)count->max_open > evaluator->max_qps.limit ||
           count->queue_bytes > evaluator->max_queue.limit;
}

int64_t rm_count_ok_size(const struct rm_evaluator *evaluator, const struct rm_count *count)
{
    const struct rm_curve *curve = evaluator->curves[count->gpu_posts];
    const struct rm_knee *knee = &curve->fit.knee;
    struct rm_demand demand = rm_count_demand(evaluator, count);

    demand.qps *= fmax(margin_of(curve), knee->low > 0 ? (double)knee->qps / knee->low : 1);
    return rm_curve_harmless_size(curve, demand);
}

static void compare_with_curve(const struct rm_evaluator *evaluator, const struct rm_curve *curve,
                               struct rm_demand demand, struct rm_budget_point *point)
{
    struct rm_prediction now = rm_curve_predict(curve, demand);
    int64_t curve_bytes = RM_MAX(curve->conditions.size_bytes, SMALL_MESSAGE_BYTES);

    point->retained = now.retained;
    point->past_peak = now.past_peak;
    point->extrapolated = demand.qps > rm_curve_last_qps(curve);
    demand.qps *= margin_of(curve);
    if (now.past_peak < RM_KNEE_KEEPS)
        point->verdict = RM_BUDGET_OVER;
    else if (point->extrapolated && !now.link_limited)
        point->verdict = RM_BUDGET_UNKNOWN;
    else if (now.cautious < RM_KNEE_KEEPS ||
             rm_curve_predict(curve, demand).past_peak < RM_KNEE_KEEPS)
        point->verdict = RM_BUDGET_NEAR;
    else
        point->verdict = RM_BUDGET_OK;

    /* Larger messages lose less, but a relative curve cannot say how much: only "ok" holds. */
    if (now.size_unknown && evaluator->size_bytes > curve_bytes && point->verdict != RM_BUDGET_OK) {
        point->verdict = RM_BUDGET_UNKNOWN;
        point->retained = NAN;
        point->past_peak = 0;
    }
}

struct rm_budget_point rm_evaluate_count(const struct rm_evaluator *evaluator, int nodes,
                                         const struct rm_count *count)
{
    const struct rm_curve *curve = evaluator->curves[count->gpu_posts];
    struct rm_budget_point point = { nodes, count->qps, NAN };

    if (count->qps.open < 0 || count->uncertain)
        return point;
    if (!count->qps.active) {
        point.retained = point.past_peak = 1;
        point.verdict = RM_BUDGET_OK;
    } else if (curve) {
        compare_with_curve(evaluator, curve, rm_count_demand(evaluator, count), &point);
    }
    if (point.verdict == RM_BUDGET_OK && (double)count->max_open >= evaluator->max_qps.near)
        point.verdict = RM_BUDGET_NEAR;
    if (rm_count_exceeds_limits(evaluator, count))
        point.verdict = RM_BUDGET_OVER;
    return point;
}

struct rm_budget_point rm_evaluate_job(const struct rm_evaluator *evaluator, int nodes,
                                       const struct rm_variables *changes)
{
    struct rm_count count;

    if (!rm_count_job(&evaluator->counter, nodes, changes, NULL, &count, NULL))
        return (struct rm_budget_point){ nodes, { -1, -1, -1 }, NAN };
    return rm_evaluate_count(evaluator, nodes, &count);
}

const char *rm_why_no_verdict(const struct rm_evaluator *evaluator, const struct rm_count *count,
                              struct rm_names *strings)
{
    const struct rm_model *model = evaluator->model;

    if (!evaluator->counter.placement->rail_count)
        return "the host has no NIC for RDMA";
    if (count->qps.open < 0)
        return "the rules do not cover this job";
    if (count->uncertain)
        return "the traffic does not use the RC QPs that the curve is for";
    if (evaluator->curves[count->gpu_posts])
        return NULL;
    return rm_names_keepf(
        strings, "the model cannot say. %s Without --model or --run, the published curve is used",
        !model->curve_count       ? "It has no curve of rate against QPs."
        : model->curves[0].caveat ? model->curves[0].caveat
                                  : "It has no curve for traffic that is posted as this job's is.");
}
