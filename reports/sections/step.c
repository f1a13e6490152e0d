/* A training step's communication, and the choices of degrees. */
#include "base/buffer.h"
#include "base/text.h"
#include "reports/sections/sections.h"

static const char *size_text(struct rm_document *doc, double bytes)
{
    return rm_say(doc, "%s", rm_show_size((int64_t)fmin(bytes, 0x1p62)).text);
}

const char *rm_step_headline(struct rm_document *doc, const struct rm_training_step *step)
{
    const struct rm_step_group *most = step->groups;

    if (!step->group_count)
        return "A single rank communicates nothing.";
    if (isnan(step->time_s))
        return "The step's communication cannot be timed.";
    for (size_t i = 0; i < step->group_count; i++)
        most = step->groups[i].time_s > most->time_s ? &step->groups[i] : most;
    return rm_say(doc, "A step should communicate for %s, %s of it in %s.",
                  rm_show_time(step->time_s).text, rm_show_share(most->time_s / step->time_s).text,
                  rm_axis_titles[most->axis]);
}

static void add_groups(struct rm_document *doc, const struct rm_training_step *step)
{
    struct rm_sheet table = rm_sheet_make("Group|Ranks|Nodes|Time|Overlaps|Operations|Limit");

    for (const struct rm_step_group *g = step->groups; g < step->groups + step->group_count; g++) {
        for (size_t i = 0; i < g->operation_count; i++) {
            const struct rm_step_operation *op = &g->operations[i];

            if (i == 0)
                rm_sheet_add(&table, rm_axis_titles[g->axis], rm_count_text(doc, g->span.size),
                             rm_count_text(doc, g->nodes), rm_show_time(g->time_s).text,
                             g->overlap);
            else
                rm_sheet_add(&table, NULL, NULL, NULL, NULL, NULL);
            rm_sheet_add(&table,
                         rm_say(doc, "%s x %s of %s", rm_show_count(op->count).text, op->what,
                                rm_show_size(op->bytes).text),
                         op->limit);
        }
    }
    rm_doc_table(doc, NULL, table);
}

static const char *degree_flags(struct rm_document *doc, const struct rm_degree_choice *c)
{
    struct rm_buffer text = { 0 };

    rm_buffer_printf(&text, "--tp %d", c->tp);
    if (c->cp > 1)
        rm_buffer_printf(&text, " --cp %d", c->cp);
    if (c->ep)
        rm_buffer_printf(&text, " --ep %d --etp %d", c->ep, c->etp);
    rm_buffer_printf(&text, " --pp %d --dp %d", c->pp, c->dp);
    if (c->nvlink_domain_gpus)
        rm_buffer_printf(&text, " --nvlink-domain %d", c->nvlink_domain_gpus);
    return rm_own(doc, rm_buffer_take(&text));
}

static void add_choices(struct rm_document *doc, const struct rm_step_times *times)
{
    struct rm_sheet table =
        rm_sheet_make("Degrees|Communication|Pipeline idle|Memory, by estimate");

    for (size_t i = 0; i < times->choices.count; i++) {
        const struct rm_degree_choice *c = &times->choices.items[i];

        rm_sheet_add(&table, degree_flags(doc, c), rm_show_time(c->time_s).text,
                     rm_show_share(c->idle_share).text, size_text(doc, c->memory_bytes));
    }
    rm_doc_table(doc,
                 rm_say(doc, "The best of %s of degrees; this plan takes the first",
                        rm_counted(doc, times->choices.tried, "choice")),
                 table);
}

void rm_add_step(struct rm_document *doc, const struct rm_plan *plan)
{
    const struct rm_training_step *step = &plan->times.step;

    if (!plan->job->transformer.layers && rm_job_has_degrees(plan->job) && step->time_s > 0) {
        rm_doc_section(doc, "1 GiB in each kind of group, predicted");
        add_groups(doc, step);
        rm_doc_aside(doc, "--workload times a model's real step.");
    }
    if (!plan->job->transformer.layers)
        return;
    rm_doc_section(doc, "Communication in one step, predicted");
    add_groups(doc, step);
    rm_doc_aside(doc, "This is not the step's time: computing can hide what overlaps, and no gain "
                      "exceeds these times.");
    add_choices(doc, &plan->times);
    if (plan->times.choices.count)
        rm_doc_aside(doc,
                     "Memory has not been checked: it is an estimate, held against a GPU's %s. "
                     "Computing is not compared.",
                     size_text(doc, (double)plan->job->training.gpu_memory_bytes));
    if (plan->times.choices.count && plan->times.choices.uneven_time_s > 0)
        rm_doc_aside(doc, "With --uneven-stages, a better choice takes %s.",
                     rm_show_time(plan->times.choices.uneven_time_s).text);
}

/* Groups that have the same caveat share one line. */
static void add_group_caveats(struct rm_document *doc, const struct rm_training_step *step)
{
    for (size_t i = 0; i < step->group_count; i++) {
        const char *caveat = step->groups[i].beyond, *axes = NULL;
        size_t first = i;

        for (size_t k = 0; caveat && k < step->group_count; k++) {
            if (rm_text_equal(step->groups[k].beyond, caveat)) {
                axes = rm_join(doc, ", ", axes, rm_axis_titles[step->groups[k].axis]);
                first = RM_MIN(first, k);
            }
        }
        if (caveat && first == i)
            RM_DOC(doc, ITEM, rm_say(doc, "%s:", axes), .text = caveat);
    }
}

void rm_add_step_caveats(struct rm_document *doc, const struct rm_plan *plan)
{
    const struct rm_training_step *step = &plan->times.step;
    const struct rm_job *job = plan->job;

    if (!job->transformer.layers)
        return;
    rm_doc_section(doc, "What the times rest on");
    rm_doc_item(doc, NULL,
                "The model has %.2f billion weights. A step has %s, and %s of a pipeline stage's "
                "time is idle.",
                rm_transformer_weights(&job->transformer) / 1e9,
                rm_say(doc, "%s micro-batch%s", rm_show_count(step->micro_batches).text,
                       step->micro_batches == 1 ? "" : "es"),
                rm_show_share(step->idle_share).text);
    if (!plan->times.choices.count)
        rm_doc_item(doc, NULL, "Memory is estimated and not checked: %s of a GPU's %s.",
                    size_text(doc, step->state_bytes + step->activation_bytes),
                    size_text(doc, (double)plan->job->training.gpu_memory_bytes));
    if (step->time_s > 0)
        rm_doc_item(doc, NULL, "On a healthy cluster the total should lie between %s and %s.",
                    rm_show_time(step->low_s).text, rm_show_time(step->high_s).text);
    if (job->stack == RM_STACK_UCX || job->stack == RM_STACK_NVSHMEM)
        rm_doc_item(doc, NULL, "The times are NCCL's: there is no model of %s's collectives.",
                    plan->budget->library);
    if (job->experts)
        rm_doc_item(doc, NULL, "Tokens are assumed to spread evenly over the experts.");
    add_group_caveats(doc, step);
}
