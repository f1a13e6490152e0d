/* The top of a plan: its verdict, and the settings to paste. */
#include <string.h>

#include "planner/layout.h"
#include "reports/sections/sections.h"

static const char *budget_lead(struct rm_document *doc, const struct rm_budget *budget)
{
    return rm_say(doc, "QP budget: %s.", rm_budget_verdict_names[budget->at.verdict]);
}

/* The budget is the whole verdict, unless there is a step to time or something else to warn of. */
static bool add_banner(struct rm_document *doc, const struct rm_plan *plan)
{
    const struct rm_budget *budget = plan->budget;
    const struct rm_finding *warning = rm_plan_main_warning(plan);
    enum rm_plan_verdict verdict = rm_plan_verdict(plan);
    const char *step =
        plan->job->transformer.layers ? rm_step_headline(doc, &plan->times.step) : NULL;
    const char *lead = verdict == RM_PLAN_WARN ? rm_counted(doc, plan->warnings.count, "warning")
                                               : rm_plan_verdict_names[verdict];

    if (warning && (warning->kind == RM_ID_BUDGET_NEAR || warning->kind == RM_ID_BUDGET_OVER))
        warning = NULL;
    if (warning || step)
        RM_DOC(doc, BANNER, rm_say(doc, "Plan: %s.", lead),
               .text = rm_join(doc, " ", step, warning ? warning->message : NULL,
                               warning ? warning->remedy : NULL),
               .tone = verdict == RM_PLAN_OK                  ? RM_TONE_GOOD
                       : budget->at.verdict == RM_BUDGET_OVER ? RM_TONE_BAD
                                                              : RM_TONE_WARN);
    else if (budget->at.nodes)
        RM_DOC(doc, BANNER, budget_lead(doc, budget), .text = rm_or_empty(budget->summary),
               .tone = rm_budget_tones[budget->at.verdict]);
    else
        RM_DOC(doc, BANNER,
               rm_say(doc, "%s placed on each host.",
                      rm_counted(doc, plan->placement->rank_count, "rank")),
               .text = "Give the job's size with --nodes N to get its QP budget.");
    return warning || step;
}

static void add_tiles(struct rm_document *doc, const struct rm_budget *budget,
                      const struct rm_curve *curve)
{
    const struct rm_budget_point *at = &budget->at;

    if (at->nodes) {
        rm_doc_tile(doc, "Active QPs per NIC", rm_count_text(doc, at->qps.active), "of %s open%s",
                    rm_count_text(doc, at->qps.open), budget->inferred ? ", partly inferred" : "");
        rm_doc_tile(doc, "Message rate kept", rm_show_kept(at->retained).text, "at %s%s",
                    rm_show_size(budget->message_size_bytes).text,
                    at->extrapolated ? "; past the curve's end" : "");
    }
    rm_add_knee_tile(doc, curve);
    if (budget->largest.nodes > 0)
        rm_doc_tile(doc, "Below the knee up to", rm_counted(doc, budget->largest.nodes, "node"),
                    "%sat %s", budget->largest.at_least ? "or more, " : "",
                    rm_show_size(budget->message_size_bytes).text);
}

/* Unsetting a variable does not undo a line of nccl.conf. A file's name could end a comment. */
static const char *comment_on(struct rm_document *doc, const struct rm_plan *plan,
                              const struct rm_variable *change)
{
    const struct rm_variable *given = rm_variables_find(&plan->job->variables, change->name);

    if (change->value || !given || rm_text_equal(given->source, "--env") ||
        rm_text_equal(given->source, "environment"))
        return "# a change";
    return rm_say(doc, "# a change: also remove it from %.*s", (int)strcspn(given->source, "\n\r"),
                  given->source);
}

static const char *megatron_degrees(struct rm_document *doc, const struct rm_job *job)
{
    bool splits = job->tp > 1 && (job->ep || job->training.sequence_parallel);

    return rm_join(
        doc, " ",
        rm_say(doc,
               "# These degrees, in Megatron's flags: --tensor-model-parallel-size %d "
               "--context-parallel-size %d --pipeline-model-parallel-size %d",
               job->tp, job->cp, job->pp),
        job->ep ? rm_say(doc, "--expert-model-parallel-size %d --expert-tensor-parallel-size %d",
                         job->ep, job->etp)
                : NULL,
        splits ? "--sequence-parallel" : NULL,
        job->transformer.layers % (job->pp * job->training.virtual_stages)
            ? "and a --pipeline-model-parallel-layout"
            : NULL);
}

static void add_settings(struct rm_document *doc, const struct rm_plan *plan)
{
    struct rm_variables settings = { 0 };
    bool advised = false;

    rm_plan_settings(plan, &settings);
    rm_doc_section(doc, "Settings");
    if (plan->layout->segment_nodes && !plan->layout->host_count)
        RM_DOC(doc, CODE, .code = rm_say(doc, "#SBATCH --segment=%d", plan->layout->segment_nodes));
    for (size_t i = 0; i < settings.count; i++) {
        const struct rm_variable *v = &settings.items[i];
        bool changed = rm_text_equal(v->source, RM_ADVISED);
        const char *line = v->value ? rm_say(doc, "export %s=%s", rm_shell_word(doc, v->name),
                                             rm_shell_word(doc, v->value))
                                    : rm_say(doc, "unset %s", rm_shell_word(doc, v->name));

        RM_DOC(doc, CODE,
               .code = rm_join(doc, "  ", line, changed ? comment_on(doc, plan, v) : NULL));
        advised |= changed;
    }
    if (plan->times.choices.count)
        RM_DOC(doc, CODE, .code = megatron_degrees(doc, plan->job));
    rm_doc_aside(doc,
                 "To give each rank its NIC, cores and memory, put `railmap exec --` between the "
                 "launcher and the command.%s",
                 advised ? " The plan is for the job as given: plan again with the changes in "
                           "--env before `railmap exec --plan`."
                         : "");
    rm_variables_clear(&settings);
}

void rm_add_plan_answer(struct rm_document *doc, const struct rm_plan *plan,
                        const struct rm_curve *curve)
{
    const struct rm_budget *budget = plan->budget;
    const struct rm_step_times *times = &plan->times;
    const char *machine = plan->host->machine;
    bool budget_follows = add_banner(doc, plan);

    if (budget->at.nodes)
        rm_doc_aside(doc, "For %s on %s%s, with %s each.", budget->job,
                     rm_counted(doc, budget->at.nodes, "node"),
                     machine ? rm_say(doc, " of %s", machine) : "",
                     rm_counted(doc, plan->placement->rank_count, "rank"));
    if (!plan->job->transformer.layers && !rm_job_has_degrees(plan->job) && times->step.time_s > 0)
        rm_doc_aside(doc, "%s should take %s. --workload times a training step.",
                     rm_capitalised(doc, times->what), rm_show_time(times->step.time_s).text);
    if (rm_findings_have(&plan->warnings, RM_ID_RUN_NOT_PASSED))
        RM_DOC(doc, NOTICE, "The run did not pass.",
               .text = rm_findings_have(&plan->warnings, RM_ID_CLUSTER_FAULT)
                           ? "It has a fault that blames no host, which this plan may not avoid: "
                             "see the warnings."
                           : "The warnings say which hosts this plan leaves out, if any.");
    if (budget_follows && budget->at.nodes)
        RM_DOC(doc, TEXT, budget_lead(doc, budget), .text = rm_or_empty(budget->summary));
    if (!doc->brief && !plan->job->transformer.layers)
        add_tiles(doc, budget, curve);
    if (!doc->brief)
        rm_add_provenance(doc, plan);
    rm_add_step(doc, plan);
    add_settings(doc, plan);
}

void rm_add_provenance(struct rm_document *doc, const struct rm_plan *plan)
{
    RM_DOC(doc, NOTICE, rm_say(doc, "%s.", rm_capitalised(doc, plan->origin)),
           .text = plan->provenance);
}
