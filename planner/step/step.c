#include <math.h>

#include "base/alloc.h"
#include "base/text.h"
#include "base/units.h"
#include "planner/budget/tally.h"
#include "planner/step/step_internal.h"
#include "topologies/gpu_kinds.h"

enum { ACTIVATION_BYTES = 2, GRADIENT_BYTES = 4, ASSUMED_GIB = 80 };
enum { USUAL_CHANNELS = 16, USUAL_QP_DEPTH = 1024 };

static const char *const channel_caps[] = { "NCCL_MAX_NCHANNELS", "NCCL_MAX_NRINGS",
                                            "NCCL_MAX_CTAS", "NCCL_MAX_P2P_NCHANNELS", NULL };

static bool check_flags(const struct rm_job *job, struct rm_error *err)
{
    const struct rm_transformer *model = &job->transformer;
    const struct rm_training *how = &job->training;

    if (!how->seq_len || !how->global_batch)
        return rm_reject(err, "--workload needs %s",
                         how->seq_len ? "--global-batch, the sequences in one step"
                                      : "--seq-len, the tokens in one sequence");
    if (!model->experts && (job->ep > 1 || job->experts || rm_job_uses_deepep(job)))
        return rm_reject(err,
                         "%s is for experts, and the workload's configuration has none: it lacks "
                         "the key n_routed_experts, num_local_experts or num_experts",
                         job->ep > 1    ? "--ep"
                         : job->experts ? "--experts"
                                        : "DeepEP");
    return !job->experts || job->experts == model->experts ||
           rm_reject(err, "--experts is %d, and the workload has %d: leave the flag out",
                     job->experts, model->experts);
}

bool rm_step_prepare(struct rm_plan *plan, struct rm_error *err)
{
    struct rm_job *job = &plan->completed;
    struct rm_training *how = &job->training;
    int per_node = (int)plan->placement->rank_count;

    if (!job->transformer.layers)
        return !(how->seq_len || how->micro_batch || how->global_batch) ||
               rm_reject(err, "--seq-len and the batch sizes need a model: give its config.json "
                              "with --workload");
    if (!check_flags(job, err))
        return false;
    if (plan->placement->ranks[0].gpu < 0)
        return rm_reject(err,
                         "--workload needs GPUs, and this job has none on %s; name the machine "
                         "with --topo",
                         plan->host->source);
    if (per_node > (int)plan->host->gpu_count)
        return rm_reject(
            err, "--workload needs a GPU for each of the %d ranks of a node, and %s has %zu",
            per_node, plan->host->source, plan->host->gpu_count);
    if (!rm_job_nodes(job, per_node))
        return rm_reject(err, "--workload needs the job's size: give --nodes");

    int gib = rm_gpu_memory_gib(plan->host->gpus[0].model);

    how->micro_batch = RM_MAX(how->micro_batch, 1);
    how->virtual_stages = RM_MAX(how->virtual_stages, 1);
    how->activation_bytes = how->activation_bytes ? how->activation_bytes : ACTIVATION_BYTES;
    how->dispatch_bytes = how->dispatch_bytes ? how->dispatch_bytes : how->activation_bytes;
    how->gradient_bytes = how->gradient_bytes ? how->gradient_bytes : GRADIENT_BYTES;
    job->experts = job->transformer.experts;
    if (!how->gpu_memory_bytes)
        how->gpu_memory_bytes = (int64_t)(gib ? gib : ASSUMED_GIB) << 30;
    if (!rm_job_has_degrees(job) && !rm_choose_degrees(plan, err))
        return false;

    /* The grid has expert axes where either of their degrees is set. */
    job->tp = RM_MAX(job->tp, 1);
    job->ep = job->experts ? RM_MAX(job->ep, 1) : 0;
    job->etp = job->experts ? job->etp : 0;
    if (!rm_step_list(&plan->times.step, job, plan->host, per_node, err))
        return false;
    if (!job->message_size_bytes)
        job->message_size_bytes = plan->times.step.send_bytes;
    return true;
}

static int64_t setting(const struct rm_plan *plan, const char *name, int64_t preset)
{
    rm_parse_int(rm_or_empty(rm_variables_get(&plan->job->variables, name)), &preset);
    return preset > 0 ? preset : INT64_MAX;
}

/* `untimed` holds an error if the step could not be timed. */
static void warn_of_workload(struct rm_plan *plan, const struct rm_error *untimed)
{
    const struct rm_training_step *step = &plan->times.step;
    const struct rm_training *how = &plan->job->training;
    double memory_bytes = step->state_bytes + step->activation_bytes;
    int64_t tokens =
        (int64_t)how->seq_len * how->micro_batch / plan->job->tp / RM_MAX(plan->job->cp, 1);

    if (plan->job->stack == RM_STACK_DEEPEP_LL &&
        2 * (tokens + 1) > setting(plan, "NVSHMEM_QP_DEPTH", USUAL_QP_DEPTH))
        rm_warn_with(
            &plan->warnings, RM_ID_WORKLOAD_UNUSUAL,
            rm_names_keepf(&plan->strings, "Set NVSHMEM_QP_DEPTH=%lld, or use --stack deepep.",
                           1LL << rm_log2_up(2 * (tokens + 1))),
            "DeepEP's low-latency mode refuses %lld tokens a rank with queues of this depth.",
            (long long)tokens);
    for (const char *const *name = channel_caps; *name; name++)
        if (setting(plan, *name, USUAL_CHANNELS) < USUAL_CHANNELS)
            rm_warn_with(&plan->warnings, RM_ID_TIME_UNKNOWN,
                         "Unset it, or time nccl-tests with it.",
                         "%s is not modelled, and can only make these times longer.", *name);
    if (untimed->status)
        rm_warn(&plan->warnings, RM_ID_TIME_UNKNOWN, "The step cannot be timed: %s.",
                untimed->text);
    if (plan->job->transformer.unusual_layers)
        rm_warn(&plan->warnings, RM_ID_WORKLOAD_UNUSUAL,
                "The model's weights, times and memory are rough: its key %s shows layers of "
                "another kind, and each is counted as attention and an MLP.",
                plan->job->transformer.unusual_layers);
    if (memory_bytes > (double)how->gpu_memory_bytes)
        rm_warn(&plan->warnings, RM_ID_MEMORY_SHORT,
                "The job %s fit in a GPU's %s: by estimate its weights, gradients and optimizer "
                "take %s, and its activations %s.",
                step->state_bytes > (double)how->gpu_memory_bytes ? "does not" : "may not",
                rm_show_size(how->gpu_memory_bytes).text,
                rm_show_size((int64_t)fmin(step->state_bytes, 0x1p62)).text,
                rm_show_size((int64_t)fmin(step->activation_bytes, 0x1p62)).text);
}

static const char *name_traffic(const struct rm_plan *plan)
{
    if (plan->job->transformer.layers)
        return "a step's communication";
    if (rm_job_has_degrees(plan->job))
        return "sending 1 GiB in each kind of group";
    return plan->job->pattern == RM_PATTERN_ALLTOALL ? "an all-to-all of 1 GiB"
                                                     : "an all-reduce of 1 GiB";
}

void rm_step_finish(struct rm_plan *plan)
{
    struct rm_step_case with = rm_step_case_of(plan);
    bool trains = plan->job->transformer.layers;
    bool modelled = plan->job->stack != RM_STACK_UCX && plan->job->stack != RM_STACK_NVSHMEM &&
                    !rm_job_uses_deepep(plan->job);
    struct rm_findings assumed = { 0 };
    struct rm_error why = { 0 };

    plan->times.what = name_traffic(plan);
    plan->times.step.time_s = NAN;
    with.warnings = &assumed;
    if (plan->layout->nodes && plan->placement->ranks[0].gpu >= 0 && (trains || modelled))
        rm_step_time(&plan->times.step, &with, &why);
    for (size_t i = 0; trains && i < assumed.count; i++)
        if (assumed.items[i].kind == RM_ID_MACHINE_ASSUMED ||
            !rm_findings_have(&plan->warnings, assumed.items[i].kind))
            rm_findings_add_once(&plan->warnings, &assumed.items[i]);
    if (plan->job->oversubscription > 1 && !plan->job->fabric)
        rm_warn_with(&plan->warnings, RM_ID_SETTING_IGNORED,
                     "Give --fabric, which says which hosts share a leaf.",
                     "Without a fabric, --oversubscription changes none of the times.");
    if (trains)
        warn_of_workload(plan, &why);
    rm_findings_clear(&assumed);
    rm_price_warnings(plan);
}
