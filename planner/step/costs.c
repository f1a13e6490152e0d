/* What each warning costs and each remedy gains: the step is timed again without its cause. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/text.h"
#include "base/units.h"
#include "planner/budget.h"
#include "planner/nic_use.h"
#include "planner/step/step_internal.h"

/* A smaller share of the time is within the rounding of what is shown. */
static const double NEGLIGIBLE = 0.002;

/* The share of a step, and of a lone operation, from which a setting draws a warning. */
static const double COSTLY = 0.1, COSTLY_ALONE = 0.3;

enum { MOST_TRIED = 100 };

static double time_saved(const struct rm_step_case *with)
{
    double now_s = with->plan->times.step.time_s;
    struct rm_training_step step;

    rm_step_time(&step, with, NULL);
    return fabs(now_s - step.time_s) < NEGLIGIBLE * now_s ? 0 : now_s - step.time_s;
}

static double cost_of_setting(const struct rm_plan *plan, const char *name)
{
    const struct rm_variables *given = &plan->job->variables;
    struct rm_step_case with = rm_step_case_of(plan);

    with.job.variables = (struct rm_variables){ 0 };
    for (const struct rm_variable *v = given->items; v < given->items + given->count; v++)
        if (strcmp(v->name, name) != 0)
            rm_variables_set(&with.job.variables, v->name, v->value, v->source);

    double cost_s = time_saved(&with);

    rm_variables_clear(&with.job.variables);

    /* The model does not know every variable, so a cost of zero is reported as unknown. */
    return cost_s > 0 ? cost_s : NAN;
}

static bool knows_uplinks(const struct rm_layout *layout)
{
    for (size_t i = 0; i < layout->uplink_count; i++)
        if (!isnan(layout->uplinks[i].capacity_gbps))
            return true;
    return false;
}

static bool exceeds_limit(const struct rm_budget *budget)
{
    for (size_t i = 0; i < budget->limit_count; i++)
        if (budget->limits[i].exceeded)
            return true;
    return false;
}

/* Tensor groups shrink to one NVLink domain if the job allows it, else NVLink is supposed to reach.
 */
static void narrow_tensor_groups(struct rm_step_case *with, const char *axis)
{
    struct rm_step_case narrow = *with;
    struct rm_training_step step;
    int domain = with->per_node * with->plan->times.step.grid.domain_nodes;
    int *degree = rm_text_equal(axis, "etp") ? &narrow.job.etp : &narrow.job.tp;

    with->nvlink_axis = axis;
    if (*degree <= domain || !with->job.transformer.layers)
        return;
    *degree = domain;
    narrow.job.nodes = with->plan->layout->nodes;
    narrow.job.dp = 0;
    narrow.layout = NULL;
    if (rm_step_list(&step, &narrow.job, with->plan->host, with->per_node, NULL))
        *with = narrow;
}

/* NaN for a warning that is not about speed, or whose cost the model cannot see. */
static double cost_of(const struct rm_plan *plan, const struct rm_finding *warning)
{
    struct rm_step_case with = rm_step_case_of(plan);
    int gpus = (int)plan->host->gpu_count, ranks = plan->times.step.grid.ranks;

    if (rm_blamed_setting(plan->job, warning))
        return cost_of_setting(plan, warning->subject);
    switch (warning->kind) {
    case RM_ID_BUDGET_NEAR:
    case RM_ID_BUDGET_OVER:
        with.free_connections = true;
        return plan->job->transformer.layers && !exceeds_limit(plan->budget) ? time_saved(&with)
                                                                             : NAN;
    case RM_ID_EP_LEAVES_LEAF:
    case RM_ID_CP_LEAVES_POD:
    case RM_ID_PP_LEAVES_POD:
    case RM_ID_UPLINK_OVERSUBSCRIBED:
        with.free_uplinks = true;
        return knows_uplinks(plan->layout) ? time_saved(&with) : NAN;
    case RM_ID_GROUP_STRADDLES_RACKS:
        with.layout = NULL;
        with.job.fabric = NULL;
        with.job.nvlink_domain_gpus = plan->layout->segment_nodes * gpus;
        break;
    case RM_ID_TP_LEAVES_NVLINK:
        narrow_tensor_groups(&with, warning->subject);
        break;
    case RM_ID_FRAGMENTED_ALLOCATION:
        with.layout = NULL;
        with.per_node = RM_MIN(gpus, ranks);
        with.job.nodes = ranks / with.per_node;
        break;
    case RM_ID_CROSS_SOCKET:
    case RM_ID_CROSS_NUMA:
    case RM_ID_NARROW_UPLINK:
    case RM_ID_NO_GPUDIRECT:
    case RM_ID_PORT_DOWN:
    case RM_ID_PORT_RATE:
    case RM_ID_SHARED_UPLINK:
    case RM_ID_UNUSED_NICS:
        with.full_rails = true;
        break;
    default:
        return NAN;
    }

    double cost_s = time_saved(&with);

    return cost_s > 0 ? cost_s : NAN;
}

/* A setting is NAME=VALUE words, or one flag with its number. */
static double gain_of(const struct rm_plan *plan, const char *setting)
{
    struct rm_step_case with = rm_step_case_of(plan);
    int *number = rm_text_starts(setting, "--ep ")           ? &with.job.ep
                  : rm_text_starts(setting, "--deepep-qps ") ? &with.job.deepep_qps
                                                             : NULL;

    with.job.variables = (struct rm_variables){ 0 };
    rm_variables_add_all(&with.job.variables, &plan->job->variables);
    if (number)
        *number = (int)strtol(setting + strcspn(setting, " "), NULL, 10);

    bool understood = number || rm_variables_assign_each(&with.job.variables, setting, "--env");
    struct rm_layout *layout =
        understood ? rm_layout_create(plan->host, plan->placement, &with.job, NULL) : NULL;

    with.layout = layout;

    double gain_s = layout ? time_saved(&with) : NAN;

    rm_layout_destroy(layout);
    rm_variables_clear(&with.job.variables);
    return gain_s;
}

static bool is_warned_of(const struct rm_plan *plan, const char *name)
{
    for (size_t i = 0; i < plan->warnings.count; i++)
        if (rm_text_equal(plan->warnings.items[i].subject, name))
            return true;
    return false;
}

/* Warns of any other variable without which the model gives a much shorter time. */
static void find_costly_settings(struct rm_plan *plan)
{
    const struct rm_variables *given = &plan->job->variables;
    double least_s =
        plan->times.step.time_s * (plan->job->transformer.layers ? COSTLY : COSTLY_ALONE);

    for (size_t i = 0, tried = 0; i < given->count && tried < MOST_TRIED; i++) {
        const struct rm_variable *v = &given->items[i];

        if (!rm_text_starts(v->name, "NCCL_") || is_warned_of(plan, v->name))
            continue;
        tried++;
        if (cost_of_setting(plan, v->name) > least_s)
            rm_findings_addf(&plan->warnings,
                             rm_warning_about(strstr(v->name, "_GDR_") ? RM_ID_NO_GPUDIRECT
                                                                       : RM_ID_SETTING_DEFEATS_PLAN,
                                              v->name,
                                              rm_names_keepf(&plan->strings, "Unset %s.", v->name)),
                             "%s=%.80s (%s) slows this job.", v->name, v->value, v->source);
    }
}

/* Where no change can be timed, the cost is at most the time of the groups that it is about. */
static double time_of_groups(const struct rm_training_step *step, const struct rm_finding *warning)
{
    for (size_t i = 0; i < step->group_count && warning->kind == RM_ID_TP_LEAVES_NVLINK; i++)
        if (rm_text_equal(rm_axis_names[step->groups[i].axis], warning->subject))
            return step->groups[i].time_s;
    return NAN;
}

void rm_price_warnings(struct rm_plan *plan)
{
    struct rm_step_times *times = &plan->times;
    bool known = times->step.time_s > 0, trains = plan->job->transformer.layers;

    if (known)
        find_costly_settings(plan);
    times->cost_count = plan->warnings.count;
    times->costs_s = rm_alloc(times->cost_count, sizeof(*times->costs_s));
    times->gains_s = rm_alloc(plan->budget->remedy_count, sizeof(*times->gains_s));
    for (size_t i = 0; i < plan->budget->remedy_count; i++)
        times->gains_s[i] =
            known && trains ? gain_of(plan, plan->budget->remedies[i].setting) : NAN;
    for (size_t i = 0; i < times->cost_count; i++) {
        struct rm_finding *warning = &plan->warnings.items[i];
        double found_s = known ? cost_of(plan, warning) : NAN;
        double cost_s = times->costs_s[i] =
            known && isnan(found_s) ? time_of_groups(&times->step, warning) : found_s;

        if (!isnan(cost_s))
            warning->message =
                rm_names_keepf(&plan->warnings.strings, "%s It costs %s%s of the %s that %s takes.",
                               warning->message, isnan(found_s) ? "up to " : "",
                               cost_s > 0 ? rm_show_time(cost_s).text : "none",
                               rm_show_time(times->step.time_s).text, times->what);
    }
}
