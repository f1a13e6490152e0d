/* A whole plan, with its layout and its sources. */
#include <string.h>

#include "planner/layout.h"
#include "reports/sections/sections.h"

enum { MOST_UPLINKS = 12, LONGEST_BRIEF_HOST_LIST = 400 };

static const char *gbps_text(struct rm_document *doc, double gbps)
{
    return gbps >= 0 && gbps < 1e15 ? rm_say(doc, "%s Gb/s", rm_show_count(llround(gbps)).text)
                                    : "unknown";
}

static void add_uplinks(struct rm_document *doc, const struct rm_layout *layout)
{
    struct rm_sheet table = rm_sheet_make("Shared link|Kind|Hosts|Traffic|Demand|Capacity");
    size_t count = layout->uplink_count, shown = RM_MIN(count, MOST_UPLINKS);

    for (size_t i = 0; i < shown; i++) {
        const struct rm_layout_uplink *link = &layout->uplinks[i];

        rm_sheet_add(&table, link->name, link->kind, rm_count_text(doc, link->hosts),
                     link->axis ? rm_traffic_title(link->axis) : "none",
                     gbps_text(doc, link->demand_gbps), gbps_text(doc, link->capacity_gbps));
    }
    rm_doc_table(doc, NULL, table);
    if (shown < count)
        rm_doc_aside(doc, "%zu more, with no higher load, are in --json.", count - shown);
    if (count > 0 && isnan(layout->uplinks[count - 1].capacity_gbps))
        rm_doc_aside(doc, "Capacities come from ibnetdiscover's output, or for leaves from "
                          "--oversubscription.");
}

void rm_add_layout(struct rm_document *doc, const struct rm_layout *layout)
{
    if (!layout || !layout->summary)
        return;

    struct rm_sheet table =
        rm_sheet_make("Group|Ranks|Groups|Nodes each|Belongs in|Lies in|Outside");
    const char *hosts = rm_folded(doc, layout->hosts, layout->host_count);

    rm_doc_section(doc, "Layout");
    RM_DOC(doc, TEXT, .text = layout->summary);
    if (doc->brief && strlen(hosts) > LONGEST_BRIEF_HOST_LIST)
        hosts = rm_say(doc, "%.*s... (-o DIR writes them all)", LONGEST_BRIEF_HOST_LIST, hosts);
    if (layout->host_count > 0)
        RM_DOC(doc, FIELD, "Hosts in rank order:", .code = hosts);
    for (size_t i = 0; i < layout->group_count; i++) {
        const struct rm_layout_group *group = &layout->groups[i];

        rm_sheet_add(&table, rm_traffic_title(group->axis), rm_count_text(doc, group->size),
                     rm_count_text(doc, group->count), rm_count_text(doc, group->nodes),
                     rm_tier_names[group->wanted], rm_tier_names[group->tier],
                     rm_count_text(doc, group->outside));
    }
    rm_doc_table(doc, NULL, table);
    add_uplinks(doc, layout);
}

static void add_budget_section(struct rm_document *doc, const struct rm_plan *plan,
                               const struct rm_curve *curve)
{
    rm_doc_section(doc, "QP budget");
    if (curve && !doc->brief)
        rm_add_curve_plot(doc, "connections", curve, plan->budget, false);
    rm_add_budget(doc, plan);
}

void rm_add_plan(struct rm_document *doc, const struct rm_plan *plan, bool all)
{
    struct rm_model *published = rm_model_published();
    const struct rm_curve *curve = rm_plan_curve(plan, published);
    const struct rm_budget *budget = plan->budget;
    bool budget_first = budget->at.verdict >= RM_BUDGET_NEAR;

    RM_DOC(doc, TITLE, .text = "Placement and connection plan");
    rm_add_plan_answer(doc, plan, curve);
    rm_add_warnings(doc, "Warnings", &plan->warnings);
    if (budget_first)
        add_budget_section(doc, plan, curve);
    rm_doc_section(doc, "Placement");
    rm_add_placement(doc, plan);
    rm_add_variables(doc, plan->placement);
    if (all || plan->layout->host_count)
        rm_add_layout(doc, plan->layout);
    if (all && !budget_first)
        add_budget_section(doc, plan, curve);
    rm_add_step_caveats(doc, plan);
    if (doc->brief) {
        rm_doc_section(doc, "Connections");
        if (!all && !budget_first)
            rm_doc_text(doc, "%s%s%s", rm_or_empty(budget->largest.text),
                        budget->inferred ? " The count is partly inferred." : "",
                        budget->line_count ? " --all shows the arithmetic." : "");
        rm_add_provenance(doc, plan);
    }
    rm_model_destroy(published);
}

void rm_add_plan_sources(struct rm_document *doc, const struct rm_plan *plan, const char *command)
{
    rm_doc_section(doc, "Sources");
    RM_DOC(doc, ITEM, "Topology:", .text = plan->host->source);
    rm_doc_item(doc, "Model:", "%s (%s)", plan->model_source ? plan->model_source : "built in",
                plan->origin);
    RM_DOC(doc, ITEM, "QP rules:", .text = plan->budget->library);
    rm_doc_item(doc, "Planner:", "railmap " RM_VERSION);
    RM_DOC(doc, FIELD, "To repeat it:", .code = command);
}
