#include <math.h>
#include <stdlib.h>

#include "base/alloc.h"
#include "base/json.h"
#include "base/text.h"
#include "library/api/api_internal.h"
#include "library/job_options.h"
#include "planner/budget.h"
#include "planner/plan.h"

struct railmap_plan {
    struct rm_plan *plan; /* without its host, model and job */
    char *json;
};

struct railmap_job *railmap_job_create(unsigned flags, struct railmap_error *err)
{
    RM_CALL(call, err);

    if (!rm_call_check_flags(&call, flags))
        return NULL;

    struct railmap_job *job = rm_alloc(1, sizeof(*job));

    rm_options_preset(rm_job_option_table, &job->options);
    job->options.ignore_environment = !(flags & RAILMAP_USE_ENVIRONMENT);
    return job;
}

static bool set_option(struct railmap_job *job, const char *name, const char *value,
                       struct rm_call *call)
{
    const struct rm_option *option = rm_job_option_table;
    bool cpu_only = rm_text_equal(name, "cpu-only");

    while (option->name && !rm_text_equal(option->name, name))
        option++;
    if (!option->name && !cpu_only)
        return rm_reject(&call->err, "'%.60s' is not a job option: see `railmap plan --help`",
                         name);
    if ((cpu_only || option->kind == RM_OPTION_FLAG) != !value)
        return rm_reject(&call->err, "--%s %s value", name, value ? "takes no" : "needs a");
    if (cpu_only)
        return job->cpu_only = true;

    /* rm_option_set stores a value before it checks the range, so work on a copy. */
    struct rm_job_options changed = job->options;

    if (rm_text_equal(value, "-") || rm_text_equal(value, "@-"))
        return rm_call_check_path(call, "-");
    if (!rm_option_set(option, &changed, rm_names_keep(&job->strings, value), &call->err))
        return false;
    job->options = changed;
    return true;
}

int railmap_job_set(struct railmap_job *job, const char *option, const char *value,
                    struct railmap_error *err)
{
    RM_CALL(call, err);

    if (rm_call_has(&call, job) && rm_call_has(&call, option))
        set_option(job, option, value, &call);
    return call.err.status ? -1 : 0;
}

void railmap_job_destroy(struct railmap_job *job)
{
    if (!job)
        return;
    rm_options_clear(rm_job_option_table, &job->options);
    rm_names_clear(&job->strings);
    free(job);
}

/* Renders the JSON now and drops the plan's borrowed inputs, so the caller may destroy them. */
static struct railmap_plan *detach(struct rm_plan *plan)
{
    struct railmap_plan *handle = rm_alloc(1, sizeof(*handle));
    json_t *document = rm_plan_to_json(plan);

    *handle = (struct railmap_plan){ plan, rm_json_text(document) };
    json_decref(document);
    plan->host = NULL;
    plan->model = NULL;
    plan->model_source = NULL;
    plan->job = NULL;
    return handle;
}

struct railmap_plan *railmap_plan_create(const struct railmap_topology *topology,
                                         const struct railmap_model *model,
                                         const struct railmap_job *job, struct railmap_error *err)
{
    RM_CALL(call, err);
    struct rm_job resolved = { 0 };
    struct rm_plan *plan = NULL;

    if (rm_call_has(&call, topology) && rm_call_has(&call, model) && rm_call_has(&call, job) &&
        rm_job_options_resolve(&job->options, &resolved, &call.err))
        plan = rm_plan_make(&(struct rm_plan_input){ topology->host, model->model, model->source,
                                                     &resolved, job->cpu_only },
                            &call.err);

    struct railmap_plan *handle = plan ? detach(plan) : NULL;

    rm_job_clear(&resolved);
    return handle;
}

void railmap_plan_destroy(struct railmap_plan *plan)
{
    if (!plan)
        return;
    rm_plan_destroy(plan->plan);
    free(plan->json);
    free(plan);
}

const char *railmap_plan_json(const struct railmap_plan *plan)
{
    return plan ? plan->json : NULL;
}

int railmap_plan_rank_count(const struct railmap_plan *plan)
{
    return plan ? (int)plan->plan->placement->rank_count : -1;
}

/* Returns the rank, or a placeholder with no GPU, NIC or variable if `rank` is invalid. */
static const struct rm_rank *rank_of(const struct railmap_plan *plan, int rank)
{
    static const struct rm_rank none = { .gpu = -1, .memory_numa = -1 };

    if (!plan || !rm_is_index(rank, plan->plan->placement->rank_count))
        return &none;
    return &plan->plan->placement->ranks[rank];
}

int railmap_plan_rank_gpu(const struct railmap_plan *plan, int rank)
{
    return rank_of(plan, rank)->gpu;
}

int railmap_plan_rank_nic(const struct railmap_plan *plan, int rank, int index)
{
    const struct rm_rank *own = rank_of(plan, rank);

    return rm_is_index(index, own->nic_count) ? (int)own->nics[index] : -1;
}

const char *railmap_plan_rank_cpus(const struct railmap_plan *plan, int rank)
{
    return rm_variables_get(&rank_of(plan, rank)->env, RM_CPUS_VARIABLE);
}

int railmap_plan_rank_memory_numa(const struct railmap_plan *plan, int rank)
{
    return rank_of(plan, rank)->memory_numa;
}

const char *railmap_plan_rank_env(const struct railmap_plan *plan, int rank, int index,
                                  const char **value)
{
    const struct rm_variables *env = &rank_of(plan, rank)->env;
    struct rm_variable variable = { 0 };

    if (rm_is_index(index, env->count))
        variable = env->items[index];
    if (value)
        *value = variable.value;
    return variable.name;
}

enum railmap_verdict railmap_plan_verdict(const struct railmap_plan *plan)
{
    static const enum railmap_verdict verdicts[] = {
        [RM_BUDGET_UNKNOWN] = RAILMAP_VERDICT_UNKNOWN,
        [RM_BUDGET_OK] = RAILMAP_VERDICT_OK,
        [RM_BUDGET_NEAR] = RAILMAP_VERDICT_NEAR,
        [RM_BUDGET_OVER] = RAILMAP_VERDICT_OVER,
    };

    return plan ? verdicts[plan->plan->budget->at.verdict] : RAILMAP_VERDICT_UNKNOWN;
}

int64_t railmap_plan_qps_per_nic(const struct railmap_plan *plan, enum railmap_qps which)
{
    if (!plan)
        return -1;

    const struct rm_budget *budget = plan->plan->budget;

    switch (which) {
    case RAILMAP_QPS_OPEN:
        return budget->at.qps.open;
    case RAILMAP_QPS_ACTIVE:
        return budget->at.qps.active;
    case RAILMAP_QPS_SENDING:
        return budget->at.qps.sending;
    case RAILMAP_QPS_KNEE:
        return isnan(budget->knee_qps) ? -1 : (int64_t)budget->knee_qps;
    case RAILMAP_QPS_LIMIT:
        for (size_t i = 0; i < budget->limit_count; i++)
            if (rm_text_equal(budget->limits[i].id, "max-qps"))
                return (int64_t)budget->limits[i].limit;
    }
    return -1;
}

double railmap_plan_retained(const struct railmap_plan *plan)
{
    return plan ? plan->plan->budget->at.retained : NAN;
}

const char *railmap_plan_warning(const struct railmap_plan *plan, int index, const char **message,
                                 const char **remedy)
{
    struct rm_finding warning = { 0 };

    if (plan && rm_is_index(index, plan->plan->warnings.count))
        warning = plan->plan->warnings.items[index];
    if (message)
        *message = warning.message;
    if (remedy)
        *remedy = warning.remedy;
    return warning.id;
}
