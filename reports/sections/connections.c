/* The msgrate probe: the connection curve, and the experiments that explain its knee. */
#include <math.h>
#include <stdlib.h>

#include "base/alloc.h"
#include "base/text.h"
#include "planner/budget.h"
#include "reports/sections/sections.h"
#include "reports/wording.h"

enum { MOST_CURVES = 8 };

const struct rm_curve *rm_main_curve(const struct rm_report *report)
{
    return report->model && report->model->curve_count > 0 ? report->model->curves : NULL;
}

void rm_add_knee_tile(struct rm_report *report, const struct rm_curve *curve)
{
    const struct rm_fit *fit = curve ? &curve->fit : NULL;
    const char *label = "Knee (active QPs)", *note;

    if (!curve)
        return;
    note = curve->origin == RM_ORIGIN_PUBLISHED ? ", published"
           : curve->sets_budget                 ? ""
                                                : "; sets no budget";
    if (fit->knee.qps < 0)
        rm_doc_tile(&report->doc, label, "none",
                    rm_say(report, "up to %s%s",
                           rm_show_count(fit->points[fit->point_count - 1].qps).text, note));
    else if (fit->knee.high < 0)
        rm_doc_tile(&report->doc, label, rm_show_count(fit->knee.qps).text,
                    rm_say(report, "%s or more%s", rm_show_count(fit->knee.low).text, note));
    else
        rm_doc_tile(&report->doc, label, rm_show_count(fit->knee.qps).text,
                    rm_say(report, "between %s and %s%s", rm_show_count(fit->knee.low).text,
                           rm_show_count(fit->knee.high).text, note));
}

/* The published curve of the most similar traffic, whatever the NIC. */
static const struct rm_curve *published_like(const struct rm_report *report,
                                             const struct rm_curve *curve)
{
    struct rm_conditions wanted = rm_conditions_blank();

    wanted.direction = curve->conditions.direction ? curve->conditions.direction : "two-way";
    wanted.poster = curve->conditions.poster;
    wanted.size_bytes = curve->conditions.size_bytes;
    wanted.burst = curve->conditions.burst;
    return rm_model_nearest(report->published, &wanted, false);
}

static void describe(struct rm_report *report, const char *lead, const struct rm_curve *curve)
{
    char *conditions = rm_conditions_text(&curve->conditions);

    rm_doc_aside(&report->doc, "%s: %s.%s%s", lead, conditions, curve->source ? " Source: " : "",
                 curve->source ? curve->source : "");
    free(conditions);
}

void rm_add_curve_plot(struct rm_report *report, const struct rm_curve *curve)
{
    const struct rm_budget *budget = report->plan ? report->plan->budget : NULL;
    bool is_own = curve->origin != RM_ORIGIN_PUBLISHED;
    bool has_job = budget && budget->at.nodes > 0 && !curve->conditions.software;
    const struct rm_curve *published =
        is_own && !curve->conditions.software ? published_like(report, curve) : NULL;
    struct rm_figure figure = {
        .name = "connections",
        .title = curve->unit == RM_RATE_BYTES_PER_S ? "Bandwidth against active connections"
                                                    : "Message rate against active connections",
        .origin = rm_origin_line(curve->origin, curve->conditions.software),
    };

    rm_add_curve(&report->doc, &figure, curve, published,
                 has_job ? (double)budget->at.qps.active : 0);
    describe(report, is_own ? "The samples" : "The curve", curve);
    if (published)
        describe(report, "The published curve", published);
}

static void note_change(struct rm_buffer *name, const char *own, const char *usual)
{
    if (own && !rm_text_equal(own, usual))
        rm_buffer_join(name, ", ", own);
}

/* What sets a curve apart from the main one. */
static const char *name_of(struct rm_report *report, const struct rm_curve *curve)
{
    const struct rm_conditions *own = &curve->conditions,
                               *usual = &report->model->curves->conditions;
    struct rm_buffer name = { 0 };
    const char *kept;

    note_change(&name,
                rm_text_equal(own->variant, RM_VARIANT_IDLE)    ? "idle QPs"
                : rm_text_equal(own->variant, RM_VARIANT_PEERS) ? "several peers"
                                                                : own->variant,
                usual->variant);
    note_change(&name, own->nic, usual->nic);
    note_change(&name, own->firmware, usual->firmware);
    note_change(&name, own->direction, usual->direction);
    note_change(&name, own->op, usual->op);
    note_change(&name, own->tool, usual->tool);
    if (own->memory && !rm_text_equal(own->memory, usual->memory))
        rm_buffer_join(&name, ", ", rm_say(report, "%s memory", own->memory));
    if (own->size_bytes != usual->size_bytes && own->size_bytes > 0)
        rm_buffer_join(&name, ", ", rm_show_size(own->size_bytes).text);
    if (own->burst != usual->burst && own->burst > 0)
        rm_buffer_join(&name, ", ", rm_say(report, "burst %d", own->burst));
    if (own->loopback != usual->loopback)
        rm_buffer_join(&name, ", ", own->loopback ? "loopback" : "between hosts");
    kept = rm_names_keep(&report->strings, name.text ? name.text : "main sweep");
    rm_buffer_clear(&name);
    return kept;
}

static bool is_paper(const struct rm_curve *curve)
{
    return rm_text_equal(curve->conditions.variant, RM_VARIANT_PAPER);
}

static void add_variant_row(struct rm_sheet *table, const char *name, const struct rm_curve *curve)
{
    const struct rm_fit *fit = &curve->fit;
    const struct rm_point *last = &fit->points[fit->point_count - 1];

    rm_sheet_text(table, name);
    rm_sheet_text(table, rm_curve_show_rate(curve, fit->peak_rate).text);
    rm_sheet_text(table, fit->knee.qps < 0 ? "none" : rm_show_count(fit->knee.qps).text);
    rm_sheet_cell(table, "%s at %s",
                  rm_show_share(rm_fit_rate(fit, last->qps) / fit->peak_rate).text,
                  rm_show_count(last->qps).text);
}

static void add_variants(struct rm_report *report)
{
    struct rm_figure figure =
        rm_run_figure(report, "variants", "The same sweep, with one thing changed", NULL, RM_SHARE);
    struct rm_sheet table = rm_sheet_make("Sweep|Peak|Knee (QPs)|Kept at the last count");
    struct rm_named_curve curves[MOST_CURVES];
    size_t count = 0;

    for (size_t i = 0; i < report->model->curve_count; i++) {
        const struct rm_curve *curve = &report->model->curves[i];

        add_variant_row(&table, name_of(report, curve), curve);
        if (!is_paper(curve) && count < MOST_CURVES)
            curves[count++] = (struct rm_named_curve){ curve, name_of(report, curve) };
    }
    if (report->model->curve_count > 1) {
        rm_doc_subsection(&report->doc, "The knee, explained");
        rm_doc_text(&report->doc,
                    "A knee belongs to its traffic. A change that moves it or removes it shows "
                    "what causes it, and which jobs will meet it.");
        rm_add_curves(&report->doc, &figure, curves, count > 1 ? count : 0);
        rm_doc_folded_table(&report->doc, "Table: each sweep's peak and knee", &table);
    }
    rm_sheet_clear(&table);
}

static void add_paper(struct rm_report *report)
{
    struct rm_figure figure = rm_run_figure(
        report, "paper", "The published host-verbs experiment, repeated", NULL, RM_SHARE);
    struct rm_named_curve curves[MOST_CURVES];
    size_t count = 0;

    for (size_t i = 0; i < report->model->curve_count && count + 2 <= MOST_CURVES; i++) {
        const struct rm_curve *curve = &report->model->curves[i], *published;
        const char *direction = curve->conditions.direction ? curve->conditions.direction : "";

        if (!is_paper(curve))
            continue;
        curves[count++] =
            (struct rm_named_curve){ curve, rm_say(report, "This run, %s", direction) };
        published = published_like(report, curve);
        if (published && rm_text_equal(published->conditions.direction, direction) &&
            rm_text_equal(published->conditions.poster, "cpu"))
            curves[count++] =
                (struct rm_named_curve){ published, rm_say(report, "Published, %s", direction) };
    }
    rm_add_curves(&report->doc, &figure, curves, count);
}

/* Too few QP counts for a fit are still worth seeing. */
static void add_unfitted(struct rm_report *report)
{
    struct rm_figure figure = rm_run_figure(
        report, "connections", "Message rate against active connections", "Rate", RM_MESSAGE_RATE);
    struct rm_pivot rates = { 0 };

    for (const struct rm_sample *s = NULL; (s = rm_next_sample(report, RM_PROBE_MSGRATE, s));)
        if (!s->variant)
            rm_pivot_add_at(&rates, s->qps,
                            rm_say(report, "%s %s %s", s->direction ? s->direction : "",
                                   s->size_bytes > 0 ? rm_show_size(s->size_bytes).text : "",
                                   s->op ? s->op : "messages"),
                            s->msgs_per_s);
    rm_doc_text(&report->doc, "No curve was fitted: that takes at least %d different QP counts.",
                RM_KNEE_MIN_COUNTS);
    rm_add_lines(&report->doc, &figure, "Active QPs on one NIC", &rates);
    rm_pivot_clear(&rates);
}

void rm_section_connections(struct rm_report *report)
{
    const struct rm_curve *curve = rm_main_curve(report);
    const struct rm_budget *budget = report->plan ? report->plan->budget : NULL;
    char *finding;

    if (!curve) {
        if (rm_begin_probe(report, RM_PROBE_MSGRATE, "Connections"))
            add_unfitted(report);
        return;
    }
    finding = rm_curve_finding(curve);
    rm_doc_section(&report->doc, "Connections");
    rm_doc_text(&report->doc,
                "A NIC can slow down when many queue pairs (QPs) carry traffic at once. The knee "
                "is the largest count that keeps %.0f%% of the peak rate.",
                100 * RM_KNEE_KEEPS);
    rm_doc_item(&report->doc, NULL, "%s", finding);
    if (curve->caveat)
        rm_doc_item(&report->doc, NULL, "%s", curve->caveat);
    if (curve->sets_budget && budget && budget->summary)
        rm_doc_item(&report->doc, NULL, "%s on %s: %s. %s", budget->job,
                    rm_counted(report, budget->at.nodes, "node"),
                    rm_budget_verdict_names[budget->at.verdict], budget->summary);
    rm_add_curve_plot(report, curve);
    add_variants(report);
    rm_add_conclusions(report, RM_PROBE_MSGRATE);
    add_paper(report);
    free(finding);
}
