/* A plan's QP budget. */
#include "reports/sections/sections.h"

const enum rm_tone rm_budget_tones[] = {
    [RM_BUDGET_UNKNOWN] = RM_TONE_WARN,
    [RM_BUDGET_OK] = RM_TONE_GOOD,
    [RM_BUDGET_NEAR] = RM_TONE_WARN,
    [RM_BUDGET_OVER] = RM_TONE_BAD,
};

struct rm_shown rm_show_kept(double share)
{
    return rm_show_share(rm_percent_kept(share) / 100);
}

/* Without a step, the gain is that of the messages at which the budget was judged. */
static const char *gain_text(struct rm_document *doc, const struct rm_plan *plan, size_t remedy)
{
    double gain_s = plan->times.gains_s[remedy];
    double saved = 1 - plan->budget->at.past_peak / plan->budget->remedies[remedy].result.past_peak;

    if (gain_s == 0)
        return "A step communicates for as long as before.";
    if (!isnan(gain_s))
        return rm_say(doc, "A step communicates for %s %s.", rm_show_time(fabs(gain_s)).text,
                      gain_s > 0 ? "less" : "more");
    if (!(saved >= 0.005 && saved < 1))
        return NULL;
    return rm_say(doc, "Messages of %s take %s less time.",
                  rm_show_size(plan->budget->message_size_bytes).text, rm_show_share(saved).text);
}

static void add_remedies(struct rm_document *doc, const struct rm_plan *plan)
{
    const struct rm_budget *budget = plan->budget;

    if (budget->remedy_count > 0)
        rm_doc_subsection(doc, "Remedies, best first");
    for (size_t i = 0; i < budget->remedy_count; i++) {
        const struct rm_budget_remedy *remedy = &budget->remedies[i];
        const struct rm_budget_point *result = &remedy->result;

        RM_DOC(doc, CARD, .text = rm_say(doc, "%zu.", i + 1), .code = remedy->setting,
               .tone = rm_budget_tones[result->verdict]);
        RM_DOC(doc, CARD_LINE, rm_say(doc, "%s:", rm_budget_verdict_names[result->verdict]),
               .text = rm_say(doc, "%s open, %s active, %s of the rate. %s",
                              rm_count_text(doc, result->qps.open),
                              rm_count_text(doc, result->qps.active),
                              rm_show_kept(result->retained).text,
                              rm_join(doc, " ", gain_text(doc, plan, i), remedy->effect)));
    }
}

static void add_counts(struct rm_document *doc, struct rm_sheet *table, const char *what,
                       struct rm_qp_counts qps, const char *last)
{
    rm_sheet_add(table, what, rm_count_text(doc, qps.open), rm_count_text(doc, qps.active),
                 rm_count_text(doc, qps.sending), last);
}

static void add_arithmetic(struct rm_document *doc, const struct rm_budget *budget)
{
    struct rm_sheet table = rm_sheet_make("Source|Open|Active|Sending|How the open QPs add up");

    for (size_t i = 0; i < budget->line_count; i++) {
        const struct rm_budget_line *line = &budget->lines[i];

        add_counts(doc, &table, line->what, line->qps,
                   rm_join(doc, " ", line->arithmetic, line->inferred ? "(inferred)" : NULL));
    }
    if (budget->line_count > 1)
        add_counts(doc, &table, "Total", budget->at.qps, NULL);
    rm_doc_table(doc, rm_join(doc, ", ", "The QPs on the busiest NIC", budget->nic), table);
    for (size_t i = 0; i < budget->setting_count; i++)
        rm_doc_item(doc, "Set:", "%s=%s (%s)", budget->settings[i].name, budget->settings[i].value,
                    budget->settings[i].source);
    for (size_t i = 0; i < budget->limit_count; i++)
        RM_DOC(doc, ITEM, budget->limits[i].exceeded ? "Past a hard limit:" : NULL,
               .text = budget->limits[i].text);
    for (size_t i = 0; i < budget->note_count; i++)
        RM_DOC(doc, ITEM, .text = budget->notes[i]);
    if (budget->inferred)
        rm_doc_item(doc,
                    "Inferred:", "reasoned from the library's source, and not confirmed by a run.");
}

static void add_sizing(struct rm_document *doc, const struct rm_budget *budget)
{
    struct rm_sheet table = rm_sheet_make("Nodes|Open|Active|Sending|Rate kept|Verdict");
    int near = budget->near_from_nodes, over = budget->over_from_nodes;

    rm_doc_subsection(doc, "Sizing");
    if (near > 0 && over > near)
        rm_doc_item(doc, NULL, "The verdict turns to near at %s, and to over at %s.",
                    rm_counted(doc, near, "node"), rm_show_count(over).text);
    else if (near > 0)
        rm_doc_item(doc, NULL, "The verdict turns to %s at %s.", over > 0 ? "over" : "near",
                    rm_counted(doc, near, "node"));
    if (budget->loss_vanishes_bytes > budget->message_size_bytes)
        rm_doc_item(doc, NULL, "Messages of %s and more keep 90%% of their rate.",
                    rm_show_size(budget->loss_vanishes_bytes).text);
    RM_DOC(doc, ITEM,
           budget->largest.nodes < 0 ? NULL : "Largest job:", .text = budget->largest.text);
    RM_DOC(doc, ITEM, "Sharding:", .text = budget->sharding.advice);
    if (budget->curve)
        rm_doc_item(doc, "Curve:", "%s; %s.", budget->origin, budget->curve);
    if (budget->difference)
        rm_doc_item(doc, NULL, "The curve differs from this job: %s.", budget->difference);
    for (size_t i = 0; i < budget->sweep_count; i++) {
        const struct rm_budget_point *point = &budget->sweep[i];

        add_counts(doc, &table, rm_count_text(doc, point->nodes), point->qps,
                   rm_join(doc, " ", rm_show_kept(point->retained).text,
                           point->extrapolated ? "(extrapolated)" : NULL));
        rm_sheet_add(&table, rm_budget_verdict_names[point->verdict]);
    }
    rm_doc_folded_table(doc, "Table: the same job by node count", table);
}

void rm_add_budget(struct rm_document *doc, const struct rm_plan *plan)
{
    add_remedies(doc, plan);
    add_arithmetic(doc, plan->budget);
    add_sizing(doc, plan->budget);
}
