/* A plan's QP budget. */
#include "reports/sections/sections.h"

static const enum rm_tone tones[] = {
    [RM_BUDGET_UNKNOWN] = RM_TONE_WARN,
    [RM_BUDGET_OK] = RM_TONE_GOOD,
    [RM_BUDGET_NEAR] = RM_TONE_WARN,
    [RM_BUDGET_OVER] = RM_TONE_BAD,
};

/* Rounded down, as the budget's sentences are: 89.9% must not read as the 90% that passes. */
static struct rm_shown show_kept(double share)
{
    return rm_show_share(floor(100 * share + 1e-6) / 100);
}

void rm_add_plan_verdict(struct rm_document *doc, const struct rm_plan *plan,
                         const struct rm_curve *curve)
{
    const struct rm_budget *budget = plan->budget;
    const struct rm_budget_point *at = &budget->at;
    const char *machine = plan->host->machine;
    const char *ranks = rm_counted(doc, plan->placement->rank_count, "rank");

    if (at->nodes > 0) {
        RM_DOC(doc, BANNER, rm_say(doc, "QP budget: %s.", rm_budget_verdict_names[at->verdict]),
               .text = rm_or_empty(budget->summary), .tone = tones[at->verdict]);
        rm_doc_aside(doc, "For %s on %s%s, with %s each.", budget->job,
                     rm_counted(doc, at->nodes, "node"),
                     machine ? rm_say(doc, " of %s", machine) : "", ranks);
        rm_doc_tile(doc, "Active QPs per NIC", rm_count_text(doc, at->qps.active), "of %s open%s",
                    rm_count_text(doc, at->qps.open), budget->inferred ? ", partly inferred" : "");
        rm_doc_tile(doc, "Message rate kept", show_kept(at->retained).text, "at %s%s",
                    rm_show_size(budget->message_size_bytes).text,
                    at->extrapolated ? "; past the curve's end" : "");
    } else {
        RM_DOC(doc, BANNER, rm_say(doc, "%s placed on each host.", ranks),
               .text = "Give the job's size with --nodes N to get its QP budget.");
    }
    rm_add_knee_tile(doc, curve);
    if (budget->largest.nodes > 0)
        rm_doc_tile(doc, "Below the knee up to", rm_counted(doc, budget->largest.nodes, "node"),
                    budget->largest.at_least ? "or more" : "at any message size");
    if (rm_findings_have(&plan->warnings, RM_ID_RUN_NOT_PASSED))
        RM_DOC(doc, NOTICE, "The run did not pass.",
               .text = rm_findings_have(&plan->warnings, RM_ID_CLUSTER_FAULT)
                           ? "It has a fault that blames no host, which this plan may not avoid: "
                             "see the warnings."
                           : "The warnings say which hosts this plan leaves out, if any.");
    RM_DOC(doc, NOTICE, rm_say(doc, "%s.", rm_capitalised(doc, plan->origin)),
           .text = plan->provenance);
}

static void add_remedies(struct rm_document *doc, const struct rm_budget *budget)
{
    if (budget->remedy_count > 0)
        rm_doc_subsection(doc, "Remedies, best first");
    for (size_t i = 0; i < budget->remedy_count; i++) {
        const struct rm_budget_remedy *remedy = &budget->remedies[i];
        const struct rm_budget_point *result = &remedy->result;

        RM_DOC(doc, CARD, .text = rm_say(doc, "%zu.", i + 1), .code = remedy->setting,
               .tone = tones[result->verdict]);
        RM_DOC(doc, CARD_LINE, rm_say(doc, "%s:", rm_budget_verdict_names[result->verdict]),
               .text = rm_say(doc, "%s open, %s active, %s of the rate. %s",
                              rm_count_text(doc, result->qps.open),
                              rm_count_text(doc, result->qps.active),
                              show_kept(result->retained).text, remedy->effect));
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
    struct rm_sheet table = rm_sheet_make("Source|Open|Active|Sending|The open ones");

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
        rm_doc_item(doc, NULL, "The loss vanishes for messages of %s and more.",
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
                   rm_join(doc, " ", show_kept(point->retained).text,
                           point->extrapolated ? "(extrapolated)" : NULL));
        rm_sheet_add(&table, rm_budget_verdict_names[point->verdict]);
    }
    rm_doc_folded_table(doc, "Table: the same job by node count", table);
}

void rm_add_budget(struct rm_document *doc, const struct rm_budget *budget)
{
    add_remedies(doc, budget);
    add_arithmetic(doc, budget);
    add_sizing(doc, budget);
}
