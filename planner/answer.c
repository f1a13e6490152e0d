/* What a plan comes to: one verdict, and the settings to paste. */
#include <math.h>
#include <string.h>

#include "base/alloc.h"
#include "base/text.h"
#include "planner/budget.h"
#include "planner/nic_use.h"
#include "planner/plan.h"

const char *const rm_plan_verdict_names[] = { "unknown", "ok", "warn", NULL };

enum rm_plan_verdict rm_plan_verdict(const struct rm_plan *plan)
{
    if (plan->warnings.count)
        return RM_PLAN_WARN;
    return plan->budget->at.nodes && plan->budget->at.verdict != RM_BUDGET_OK ? RM_PLAN_UNKNOWN
                                                                              : RM_PLAN_OK;
}

/* These say what the plan's inputs lack, and nothing against the job. */
static const enum rm_finding_id caveats[] = {
    RM_ID_CPUS_UNKNOWN, RM_ID_MACHINE_ASSUMED,       RM_ID_MODEL_OTHER_NIC, RM_ID_NIC_UNNAMED,
    RM_ID_NUMA_UNKNOWN, RM_ID_NVLINK_DOMAIN_ASSUMED, RM_ID_PATHS_UNKNOWN,
};

/*
 * A failed run that no choice of hosts avoids comes first, then time lost, then doubts about the
 * job, then the budget, then the rest.
 */
static double weight_of(const struct rm_plan *plan, size_t warning)
{
    enum rm_finding_id kind = plan->warnings.items[warning].kind;

    if (kind == RM_ID_RUN_NOT_PASSED && (rm_findings_have(&plan->warnings, RM_ID_CLUSTER_FAULT) ||
                                         rm_findings_have(&plan->warnings, RM_ID_NO_GOOD_HOSTS)))
        return INFINITY;
    if (warning < plan->times.cost_count && plan->times.costs_s[warning] > 0)
        return 4 + plan->times.costs_s[warning];
    if (kind == RM_ID_MEMORY_SHORT || kind == RM_ID_TIME_UNKNOWN || kind == RM_ID_NO_RDMA)
        return 3;
    for (size_t i = 0; i < RM_COUNT(caveats); i++)
        if (kind == caveats[i])
            return 0;
    return kind == RM_ID_BUDGET_NEAR || kind == RM_ID_BUDGET_OVER ? 2 : 1;
}

const struct rm_finding *rm_plan_main_warning(const struct rm_plan *plan)
{
    size_t most = 0;

    for (size_t i = 0; i < plan->warnings.count; i++)
        most = weight_of(plan, i) > weight_of(plan, most) ? i : most;
    return plan->warnings.count && weight_of(plan, most) > 0 ? &plan->warnings.items[most] : NULL;
}

bool rm_all_ranks_have(const struct rm_placement *placement, const struct rm_variable *variable)
{
    for (size_t i = 0; i < placement->rank_count; i++)
        if (!rm_text_equal(rm_variables_get(&placement->ranks[i].env, variable->name),
                           variable->value))
            return false;
    return true;
}

void rm_plan_settings(const struct rm_plan *plan, struct rm_variables *settings)
{
    const struct rm_variables *first = &plan->placement->ranks[0].env;
    const struct rm_budget *budget = plan->budget;

    for (size_t i = 0; i < first->count; i++)
        if (rm_all_ranks_have(plan->placement, &first->items[i]) &&
            !rm_text_starts(first->items[i].name, "RAILMAP_"))
            rm_variables_set(settings, first->items[i].name, first->items[i].value,
                             first->items[i].source);
    for (size_t i = 0; i < plan->warnings.count; i++) {
        const char *name = rm_blamed_setting(plan->job, &plan->warnings.items[i]);

        if (name)
            rm_variables_set(settings, name,
                             strcmp(name, "NCCL_IB_HCA") == 0 ? plan->placement->nccl_hca : NULL,
                             RM_ADVISED);
    }
    if (budget->remedy_count && budget->remedies[0].result.verdict != RM_BUDGET_UNKNOWN)
        rm_variables_assign_each(settings, budget->remedies[0].setting, RM_ADVISED);

    /* A remedy unsets a variable with an empty value. */
    for (size_t i = 0; i < settings->count; i++)
        if (rm_text_equal(settings->items[i].source, RM_ADVISED) &&
            rm_text_equal(settings->items[i].value, ""))
            settings->items[i].value = NULL;
}
