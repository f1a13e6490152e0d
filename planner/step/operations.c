/*
 * The operations of one step for one rank. They follow Megatron Core 0.20
 * (tensor_parallel/layers.py, moe/token_dispatcher.py, pipeline_parallel/schedules.py), Transformer
 * Engine's ring attention, and DeepEP 1.2.1 and 2.1.
 *
 * A step has m micro-batches, with p passes over each: 2, or 3 with --recompute. The rank has T
 * tokens of A bytes in all, and W weights. Its stage has L layers, X of them with experts, and B
 * blocks. R is the routed bytes: A / TP x the experts per token, or less where experts are latent.
 *
 *   Group    Operation                   Buffer                  Times
 *   TP       all-reduce                  A                       pBm
 *    or      all-gather; reduce-scatter  A                       (p + 1)Bm; pBm
 *   CP       send                        T keys and values       (p + 1)(CP - 1)Lm
 *   EP       dispatch; combine           R                       pXm each
 *   ETP      all-gather; reduce-scatter  ETP x R                 pXm each
 *   PP       send                        A, or A / TP            2m x virtual stages
 *   DP, EDP  all-gather; reduce-scatter  W weights; W gradients  once
 *    FSDP    the same                    a layer's part          2Lm; Lm
 *
 * The second forms of TP and PP are those with sequence parallelism.
 */
#include <math.h>

#include "base/alloc.h"
#include "planner/step/step_internal.h"

/* Adam's two moments and a master copy, in FP32; and an FP8 tensor's elements for each scale. */
enum { WEIGHT_BYTES = 2, OPTIMIZER_BYTES = 12, FP8_BLOCK = 128 };

static const double LARGEST_BUFFER_BYTES = 0x1p56;

static const char *const op_titles[] = {
    [RM_ALLREDUCE] = "all-reduce", [RM_ALLTOALL] = "all-to-all",
    [RM_ALLGATHER] = "all-gather", [RM_REDUCESCATTER] = "reduce-scatter",
    [RM_SENDRECV] = "send",
};

/*
 * One of a TP block's two reductions runs beside the weights' gradient, and Megatron's
 * --tp-comm-overlap hides more. CP overlaps with a long sequence's attention, PP with other
 * micro-batches, and DP with the passes (--overlap-grad-reduce, --overlap-param-gather). EP and ETP
 * overlap only in schedules that are made for it.
 */
static const char *const overlaps[RM_AXIS_COUNT] = {
    [RM_AXIS_TP] = "partly",  [RM_AXIS_CP] = "mostly", [RM_AXIS_EP] = "seldom",
    [RM_AXIS_PP] = "mostly",  [RM_AXIS_DP] = "mostly", [RM_AXIS_ETP] = "seldom",
    [RM_AXIS_EDP] = "mostly",
};

/* One rank of the busiest pipeline stage. */
struct stage {
    struct rm_training_step *step;
    const struct rm_transformer *model;
    const struct rm_training *how;
    int tp, cp, ep, pp, etp;
    double layers, expert_layers;
    double batches, passes; /* micro-batches in a step, and the passes over each */
    double tokens;          /* of a micro-batch, before sequence parallelism divides them */
    double token_bytes;
    bool split_sequence;
};

/* Gradients are also reduced over the context-parallel ranks. */
static struct rm_span span_of(const struct rm_grid *grid, enum rm_axis axis)
{
    int cp = axis == RM_AXIS_DP ? grid->axes[RM_AXIS_CP].size : 1;

    return (struct rm_span){ grid->axes[axis].size * cp, grid->axes[axis].stride / cp };
}

static struct rm_step_operation *add(struct rm_training_step *step, enum rm_axis axis,
                                     enum rm_collective_op op, double bytes, double count)
{
    struct rm_span span = step->grid.has_degrees ? span_of(&step->grid, axis)
                                                 : (struct rm_span){ step->grid.ranks, 1 };
    size_t i = 0;

    if (span.size == 1 || count <= 0)
        return NULL;
    while (i < step->group_count && step->groups[i].axis != axis)
        i++;
    if (i == step->group_count)
        step->groups[step->group_count++] = (struct rm_step_group){
            axis, overlaps[axis], .span = span, .time_s = NAN, .low_s = NAN, .high_s = NAN,
        };

    struct rm_step_operation *added =
        &step->groups[i].operations[step->groups[i].operation_count++];

    *added = (struct rm_step_operation){ op, op_titles[op],
                                         (int64_t)fmin(ceil(bytes), LARGEST_BUFFER_BYTES),
                                         (int64_t)fmin(count, LARGEST_BUFFER_BYTES), NAN };
    return added;
}

/* A block is a layer's attention, its dense MLP or its shared experts. */
static void add_tensor(const struct stage *s)
{
    double blocks = 2 * s->layers - (s->model->shared_width ? 0 : s->expert_layers);
    double bytes = s->tokens * s->token_bytes, runs = blocks * s->batches;

    /* The backward pass gathers a block's input again, for the weights' gradient. */
    if (s->split_sequence)
        add(s->step, RM_AXIS_TP, RM_ALLGATHER, bytes, runs * (s->passes + 1));
    add(s->step, RM_AXIS_TP, s->split_sequence ? RM_REDUCESCATTER : RM_ALLREDUCE, bytes,
        runs * s->passes);
}

/* Keys and values go round a ring in each pass, and their gradients once. */
static void add_context(const struct stage *s)
{
    const struct rm_transformer *m = s->model;
    double width = fmax((double)m->kv_heads / s->tp, 1) * (m->key_width + m->value_width);

    add(s->step, RM_AXIS_CP, RM_SENDRECV, s->tokens * width * s->how->activation_bytes,
        (s->cp - 1) * (s->passes + 1) * s->layers * s->batches);
}

static void add_experts(const struct stage *s, bool by_token)
{
    double copies = s->tokens / s->tp * s->model->top_k;
    double count = s->expert_layers * s->batches * s->passes;
    double whole = (double)s->model->routed_hidden * s->how->activation_bytes;
    double sent = s->model->routed_hidden *
                  (s->how->dispatch_bytes == 1 ? 1 + 4.0 / FP8_BLOCK : s->how->dispatch_bytes);
    struct rm_step_operation *dispatch =
        add(s->step, RM_AXIS_EP, RM_ALLTOALL, copies * sent, count);
    struct rm_step_operation *combine =
        add(s->step, RM_AXIS_EP, RM_ALLTOALL, copies * whole, count);

    if (dispatch && combine) {
        dispatch->what = "dispatch";
        combine->what = "combine";
        s->step->send_bytes =
            (int64_t)ceil(by_token ? sent : fmax((double)dispatch->bytes / s->ep, sent));
    }
    add(s->step, RM_AXIS_ETP, RM_ALLGATHER, s->etp * copies * whole, count);
    add(s->step, RM_AXIS_ETP, RM_REDUCESCATTER, s->etp * copies * whole, count);
}

/* With two stages, each is an end of the pipeline, and sends one way less. */
static void add_pipeline(const struct stage *s)
{
    add(s->step, RM_AXIS_PP, RM_SENDRECV,
        s->tokens * s->token_bytes / (s->split_sequence ? s->tp : 1),
        s->batches * (2.0 * s->how->virtual_stages - (s->pp == 2)));
}

/* The optimizer's state is sharded. With FSDP the weights and gradients are too, layer by layer. */
static void add_data(const struct stage *s, enum rm_axis axis, double weights, double layers)
{
    const struct rm_training *how = s->how;
    double parts = how->fsdp ? layers : 1, times = how->fsdp ? s->batches : 1;
    double ranks = span_of(&s->step->grid, axis).size, own = WEIGHT_BYTES + how->gradient_bytes;

    if (!(weights > 0))
        return;
    add(s->step, axis, RM_ALLGATHER, weights / parts * WEIGHT_BYTES,
        parts * times * (1 + how->fsdp));
    add(s->step, axis, RM_REDUCESCATTER, weights / parts * how->gradient_bytes, parts * times);
    s->step->state_bytes += weights * (OPTIMIZER_BYTES / ranks + own / (how->fsdp ? ranks : 1));
}

static void add_gradients(const struct stage *s)
{
    const struct rm_transformer *m = s->model;
    double embeddings = (s->pp == 1 && !m->tied ? 2.0 : 1.0) * m->vocabulary * m->hidden;
    double split = embeddings + s->layers * rm_attention_weights(m) +
                   (s->layers - s->expert_layers) * rm_mlp_weights(m, m->mlp_width) +
                   s->expert_layers * rm_mlp_weights(m, m->shared_width);

    add_data(s, RM_AXIS_DP, split / s->tp + s->expert_layers * m->experts * m->hidden, s->layers);
    add_data(s, RM_AXIS_EDP, s->expert_layers * m->experts / s->ep * rm_expert_weights(m) / s->etp,
             s->expert_layers);
}

/* What the first stage keeps for its backward passes, with a fused attention kernel. */
static double activation_bytes(const struct stage *s)
{
    const struct rm_transformer *m = s->model;
    double input = m->hidden / (s->split_sequence ? (double)s->tp : 1);
    double attention = ((double)m->heads + m->kv_heads) * (m->key_width + m->value_width);
    double dense = (double)m->mlp_matrices * m->mlp_width;
    double sparse = (double)m->top_k * s->etp * m->routed_hidden +
                    m->mlp_matrices * ((double)m->top_k * m->expert_width + m->shared_width);
    double all = s->layers * (4 * input + attention / s->tp) +
                 ((s->layers - s->expert_layers) * dense + s->expert_layers * sparse) / s->tp;
    double in_flight =
        fmin(s->pp + (s->how->virtual_stages > 1 ? (s->pp - 1.0) / s->how->virtual_stages : 0),
             s->batches);

    return s->tokens * s->how->activation_bytes *
           (s->how->recompute ? in_flight * s->layers * input + all / s->layers : in_flight * all);
}

static bool check_degrees(const struct stage *s, int dp, struct rm_error *err)
{
    const struct rm_transformer *m = s->model;
    const struct rm_training *how = s->how;
    int64_t chunks = (int64_t)s->pp * how->virtual_stages;
    int64_t parts = (int64_t)(s->cp > 1 ? 2 * s->cp : 1) * (s->split_sequence ? s->tp : 1);

    if (m->heads % s->tp)
        return rm_reject(err, "--tp %d does not divide the model's %d attention heads", s->tp,
                         m->heads);
    if (m->kv_heads % s->tp && s->tp % m->kv_heads)
        return rm_reject(err,
                         "--tp %d must divide or be a multiple of the model's %d key-value heads",
                         s->tp, m->kv_heads);
    if (m->mlp_width % s->tp || m->expert_width % s->etp)
        return rm_reject(err, "--%s %d does not divide the width of the model's MLPs, %d",
                         m->mlp_width % s->tp ? "tp" : "etp", m->mlp_width % s->tp ? s->tp : s->etp,
                         m->mlp_width % s->tp ? m->mlp_width : m->expert_width);
    if (m->experts % s->ep)
        return rm_reject(err, "--ep %d does not divide the model's %d experts", s->ep, m->experts);
    if (how->virtual_stages > 1 && s->pp == 1)
        return rm_reject(err, "--virtual-stages needs a pipeline: give --pp");
    if (chunks > m->layers || (m->layers % chunks && !how->uneven_stages))
        return rm_reject(
            err, "--pp %d%s does not divide the model's %d layers%s", s->pp,
            how->virtual_stages > 1 ? " times --virtual-stages" : "", m->layers,
            chunks > m->layers ? "" : "; if your stages differ in size, add --uneven-stages");
    if (how->seq_len % parts)
        return rm_reject(
            err, "--seq-len %d does not divide into the %lld parts that --cp %d and --tp %d need",
            how->seq_len, (long long)parts, s->cp, s->tp);
    if (how->global_batch % ((int64_t)dp * how->micro_batch))
        return rm_reject(
            err,
            "--global-batch %d is not a multiple of DP %d x --micro-batch %d: change it, "
            "or raise --tp, --cp or --pp",
            how->global_batch, dp, how->micro_batch);
    if (how->virtual_stages > 1 && how->global_batch / how->micro_batch / dp % s->pp)
        return rm_reject(err,
                         "with --virtual-stages, --pp %d must divide a step's %d micro-batches: "
                         "change --global-batch",
                         s->pp, how->global_batch / how->micro_batch / dp);
    return s->tokens * s->token_bytes * fmax(m->top_k, 1) * s->etp < LARGEST_BUFFER_BYTES ||
           rm_reject(err, "--seq-len %d x --micro-batch %d is more than any GPU holds",
                     how->seq_len, how->micro_batch);
}

/* Where no all-to-all sets the size, it is the smallest part that one rank sends to another. */
static int64_t smallest_send(const struct rm_training_step *step)
{
    int64_t least = 0;

    for (const struct rm_step_group *g = step->groups; g < step->groups + step->group_count; g++) {
        for (size_t i = 0; i < g->operation_count; i++) {
            int64_t part = RM_MAX(g->operations[i].bytes /
                                      (g->operations[i].op == RM_SENDRECV ? 1 : g->span.size),
                                  1);

            least = least ? RM_MIN(least, part) : part;
        }
    }
    return least;
}

static void list_reference(struct rm_training_step *step, const struct rm_job *job)
{
    bool all_to_all = job->pattern == RM_PATTERN_ALLTOALL;

    if (!step->grid.has_degrees)
        add(step, all_to_all ? RM_AXIS_EP : RM_AXIS_DP, all_to_all ? RM_ALLTOALL : RM_ALLREDUCE,
            RM_REFERENCE_BYTES, 1);
    for (enum rm_axis axis = 0; step->grid.has_degrees && axis < RM_AXIS_ETP; axis++)
        add(step, axis,
            axis == RM_AXIS_EP                         ? RM_ALLTOALL
            : axis == RM_AXIS_CP || axis == RM_AXIS_PP ? RM_SENDRECV
                                                       : RM_ALLREDUCE,
            RM_REFERENCE_BYTES, 1);
}

bool rm_step_list(struct rm_training_step *step, const struct rm_job *job,
                  const struct rm_host *host, int per_node, struct rm_error *err)
{
    const struct rm_transformer *model = &job->transformer;
    const struct rm_training *how = &job->training;
    const struct rm_span *axes = step->grid.axes;

    *step = (struct rm_training_step){ .time_s = NAN, .low_s = NAN, .high_s = NAN };
    if (!rm_grid_make(&step->grid, job, host, per_node, rm_job_nodes(job, per_node), err))
        return false;
    if (!model->layers) {
        list_reference(step, job);
        return true;
    }

    struct stage s = { step,
                       model,
                       how,
                       axes[RM_AXIS_TP].size,
                       axes[RM_AXIS_CP].size,
                       axes[RM_AXIS_EP].size,
                       axes[RM_AXIS_PP].size,
                       axes[RM_AXIS_ETP].size };

    s.layers = ceil((double)model->layers / s.pp);
    s.expert_layers = ceil((double)model->expert_layers / s.pp);
    s.passes = 2 + how->recompute;
    s.tokens = (double)how->seq_len * how->micro_batch / s.cp;
    s.token_bytes = (double)model->hidden * how->activation_bytes;

    /* Megatron does not train experts with tensor parallelism alone. */
    s.split_sequence = how->sequence_parallel || model->experts;
    if (!check_degrees(&s, axes[RM_AXIS_DP].size, err))
        return false;
    step->micro_batches = how->global_batch / how->micro_batch / axes[RM_AXIS_DP].size;
    s.batches = step->micro_batches;
    step->idle_share = (s.pp - 1) / (s.batches * how->virtual_stages + s.pp - 1);
    step->activation_bytes = activation_bytes(&s);
    add_tensor(&s);
    add_context(&s);
    add_experts(&s, rm_job_uses_deepep(job));
    add_pipeline(&s);
    add_gradients(&s);
    if (!step->send_bytes)
        step->send_bytes = smallest_send(step);
    return true;
}
