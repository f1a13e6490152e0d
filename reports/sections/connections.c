/* The msgrate probe: the connection curve, and the experiments that explain its knee. */
#include "reports/sections/sections.h"

void rm_add_curve_plot(struct rm_document *doc, const char *name, const struct rm_curve *curve,
                       const struct rm_budget *budget, bool absolute)
{
    struct rm_model *model = rm_model_published();
    bool is_own = curve->origin != RM_ORIGIN_PUBLISHED, software = curve->conditions.software;
    const struct rm_curve *published = !is_own    ? curve
                                       : software ? NULL
                                                  : rm_nearest_published(model, curve);
    struct rm_curve_plot plot = { { { curve, is_own ? "Samples and fit" : "Published" } },
                                  1,
                                  .absolute = absolute,
                                  .budget = software ? NULL : budget };

    if (is_own && published)
        rm_plot_published(doc, &plot, model, curve);
    rm_add_curves(
        doc, name,
        rm_join(doc, ", ", rm_curve_title(curve),
                rm_text_equal(curve->conditions.poster, "gpu") ? "posted by a GPU" : NULL),
        plot);
    if (published)
        rm_doc_aside(doc, "The published curve: %s",
                     rm_join(doc,
                             ". Source: ", rm_own(doc, rm_conditions_text(&published->conditions)),
                             published->source));
    rm_model_destroy(model);
}

static bool is_paper(const struct rm_curve *curve)
{
    return rm_text_equal(curve->conditions.variant, RM_VARIANT_PAPER);
}

static void add_variants(struct rm_report *report)
{
    const struct rm_model *model = report->model;
    struct rm_document *doc = report->doc;
    struct rm_curve_plot plot = { .absolute = report->style.absolute, .falls_only = true };

    for (const struct rm_curve *c = model->curves; c < model->curves + model->curve_count; c++)
        if (!is_paper(c) && plot.count < RM_MOST_CURVES)
            plot.items[plot.count++] = (struct rm_named_curve){ c, rm_curve_name(doc, model, c) };
    rm_doc_subsection(doc, "The knee, explained");
    rm_doc_text(doc, "The knee depends on the traffic. A change that moves it or removes it shows "
                     "what causes it, and which jobs will meet it.");
    if (plot.count > 1)
        rm_add_curves(doc, "variants", "The same sweep, with one thing changed", plot);
    rm_doc_folded_table(doc, "Table: each sweep's peak and knee", rm_curve_table(doc, model));
}

static void add_paper(struct rm_report *report)
{
    struct rm_document *doc = report->doc;
    struct rm_model *model = rm_model_published();
    struct rm_curve_plot plot = { .absolute = report->style.absolute, .falls_only = true };

    for (size_t i = 0; i < report->model->curve_count && plot.count + 2 <= RM_MOST_CURVES; i++) {
        const struct rm_curve *curve = &report->model->curves[i], *published;
        const char *direction = rm_or_empty(curve->conditions.direction);

        if (!is_paper(curve))
            continue;
        plot.items[plot.count++] =
            (struct rm_named_curve){ curve, rm_say(doc, "This run, %s", direction) };
        published = rm_nearest_published(model, curve);
        if (published && rm_text_equal(published->conditions.direction, direction) &&
            rm_text_equal(published->conditions.poster, "cpu"))
            plot.items[plot.count++] =
                (struct rm_named_curve){ published, rm_say(doc, "Published, %s", direction) };
    }
    if (plot.count > 0)
        rm_add_curves(doc, "paper", "The published host-verbs experiment, repeated", plot);
    rm_model_destroy(model);
}

/* A sweep with too few QP counts for a fit is still plotted. */
static void add_unfitted(struct rm_report *report)
{
    struct rm_figure figure = rm_run_figure(
        report, "connections", "Message rate against active connections", "Rate", RM_MESSAGE_RATE);
    struct rm_bins rates = { 0 };

    RM_EACH_SAMPLE (s, report, RM_PROBE_MSGRATE)
        if (!s->variant)
            rm_bins_add_at(&rates, s->msgs_per_s, s->qps,
                           rm_join(report->doc, " ", s->direction,
                                   s->size_bytes > 0 ? rm_show_size(s->size_bytes).text : NULL,
                                   s->op ? s->op : "messages"));
    rm_doc_text(report->doc, "No curve was fitted: that takes at least %d different QP counts.",
                RM_KNEE_MIN_COUNTS);
    rm_add_lines(report->doc, &figure, "Active QPs on one NIC", &rates);
}

/* The GPU-posted curve that judged the job, or else the first; NULL if there is none. */
static const struct rm_curve *gpu_curve(const struct rm_model *model, const struct rm_curve *judge)
{
    const struct rm_curve *found = NULL;

    for (const struct rm_curve *c = model->curves; c < model->curves + model->curve_count; c++)
        if (rm_text_equal(c->conditions.poster, "gpu") &&
            !rm_text_equal(c->conditions.variant, RM_VARIANT_IDLE) && (!found || c == judge))
            found = c;
    return found;
}

/* The curve's finding and its figure, with the job of `budget`, which may be NULL. */
static void add_curve(struct rm_report *report, const char *name, const struct rm_curve *curve,
                      const struct rm_budget *budget)
{
    struct rm_document *doc = report->doc;

    rm_add_curve_facts(doc, curve);
    if (curve->sets_budget && budget && budget->summary)
        rm_doc_field(doc, "Job:", "%s on %s: %s. %s", budget->job,
                     rm_counted(doc, budget->at.nodes, "node"),
                     rm_budget_verdict_names[budget->at.verdict], budget->summary);
    rm_add_curve_plot(doc, name, curve, report->style.no_job ? NULL : budget,
                      report->style.absolute);
}

void rm_section_connections(struct rm_report *report)
{
    const struct rm_curve *curve = rm_main_curve(report->model);
    const struct rm_budget *budget = report->plan ? report->plan->budget : NULL;
    struct rm_document *doc = report->doc;

    if (!curve) {
        if (rm_begin_probe(report, RM_PROBE_MSGRATE, "Connections"))
            add_unfitted(report);
        return;
    }

    const struct rm_curve *judge = budget ? rm_plan_curve(report->plan, NULL) : NULL;
    const struct rm_curve *gpu = gpu_curve(report->model, judge);

    rm_doc_section(doc, "Connections");
    rm_doc_text(doc,
                "A NIC can slow down when many queue pairs (QPs) carry traffic at once. The knee "
                "is the largest count that keeps %.0f%% of the peak rate.",
                100 * RM_KNEE_KEEPS);
    add_curve(report, "connections", curve, gpu && gpu == judge && gpu != curve ? NULL : budget);
    if (gpu && gpu != curve) {
        rm_doc_subsection(doc, rm_join(doc, ": ", "Posted by a GPU", rm_experimental_mark(gpu)));
        rm_doc_text(doc, "DeepEP, NVSHMEM's IBGDA and NCCL's GIN send this way.%s",
                    rm_experimental_mark(gpu) ? " railmap's kernel keeps its queues in host memory."
                                              : "");
        add_curve(report, "gpu-posted", gpu, gpu == judge ? budget : NULL);
    }
    if (report->model->curve_count > 1)
        add_variants(report);
    rm_add_conclusions(report, RM_PROBE_MSGRATE, NULL);
    add_paper(report);
}
