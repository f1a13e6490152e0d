/* Rate against active QPs: as rates, or as shares of each curve's peak, so NICs can be compared. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "planner/budget.h"
#include "reports/document/escape.h"
#include "reports/figures/figures.h"
#include "reports/wording.h"

struct drawing {
    struct rm_document *doc;
    struct rm_chart chart;
    struct rm_sheet data;
    double factor; /* from a rate to the y axis's unit; 0 where that is a share of the peak */
};

static double height(const struct drawing *d, const struct rm_curve *curve, double rate)
{
    return rate * (d->factor > 0 ? d->factor : 100 / curve->fit.peak_rate);
}

static bool is_published(const struct rm_curve *curve)
{
    return curve->origin == RM_ORIGIN_PUBLISHED;
}

static void set_x_axis(struct rm_chart *chart, const struct rm_curve_plot *plot, double job_qps)
{
    const struct rm_curve *first = plot->items[0].curve;
    /* A published curve has few points, all near its knee: show some of its level part too. */
    double low = fmin(job_qps, is_published(first) ? 16 : NAN), high = job_qps;

    for (size_t i = 0; i < plot->count; i++) {
        const struct rm_fit *fit = &plot->items[i].curve->fit;
        double last = fit->points[fit->point_count - 1].qps;

        low = fmin(low, fit->points[0].qps);
        high = fmax(high, plot->items[i].marks_loss ? 4 * last : last);
        high = fmax(high, fit->vertex_count ? fit->line[fit->vertex_count - 1].qps : NAN);
    }
    chart->x.label = rm_text_equal(first->conditions.variant, RM_VARIANT_IDLE)
                         ? "Idle QPs on one NIC"
                         : "Active QPs on one NIC";
    rm_chart_doubling_axis(chart, plot->falls_only ? fmax(low, high / 256) : low, high, false);
}

/* `only` is the plot's one subject, if it has one, and then the marks' labels need room above. */
static void set_y_axis(struct drawing *d, const struct rm_curve_plot *plot,
                       const struct rm_curve *only)
{
    bool bytes = plot->items[0].curve->unit == RM_RATE_BYTES_PER_S;
    struct rm_chart *chart = &d->chart;
    double top = 0;

    for (size_t i = 0; i < plot->count; i++) {
        const struct rm_fit *fit = &plot->items[i].curve->fit;

        for (size_t p = 0; p < fit->point_count; p++)
            top = fmax(top, fmax(fit->points[p].rate, fit->peak_rate) *
                                (plot->absolute ? 1 : 100 / fit->peak_rate));
    }
    if (plot->absolute) {
        struct rm_scale scale = rm_scale_for(bytes ? RM_NETWORK_RATE : RM_MESSAGE_RATE, top);

        d->factor = scale.factor;
        top *= scale.factor;
        rm_chart_linear_axis(chart, &chart->y, 1.04 * top);
        chart->y.label = rm_say(d->doc, "Rate (%s)", scale.unit);
    } else {
        top = fmin(top, 150);
        for (int at = 0; at <= 100; at += 25)
            rm_chart_tick(chart, &chart->y, at, rm_show_share(at / 100.0).text);
        chart->y.label = !only ? "Rate, as a share of each curve's own peak"
                         : only->unit == RM_RATE_RELATIVE
                             ? "Rate, as a share of its peak"
                             : rm_say(d->doc, "Rate, as a share of its peak (%s)",
                                      rm_curve_show_rate(only, only->fit.peak_rate).text);
    }
    chart->y.high = top * (only ? 1.2 : 1.06);
}

/* `point` is NULL for a row that is not of a point. */
static void add_row(struct drawing *d, const char *series, const struct rm_curve *curve, double qps,
                    double share, double rate, const struct rm_point *point)
{
    static const char *const units[] = { "relative", "msgs_per_s", "bytes_per_s" };

    rm_sheet_add(&d->data, series, rm_origin_names[curve->origin]);
    rm_sheet_numbers(&d->data, qps, share, rate, point ? point->min : NAN, point ? point->max : NAN,
                     point && point->repeats > 0 ? (double)point->repeats : NAN);
    rm_sheet_add(&d->data, units[curve->unit],
                 rm_own(d->doc, rm_conditions_text(&curve->conditions)));
}

/* A long name is shortened here, so that what the reader must know of the curve never is. */
static const char *legend_of(struct drawing *d, struct rm_named_curve item, bool with_origin)
{
    const struct rm_curve *curve = item.curve;
    const char *tags = rm_join(d->doc, ", ", with_origin ? rm_origin_names[curve->origin] : NULL,
                               with_origin && curve->conditions.software ? "software RDMA" : NULL,
                               rm_experimental_mark(curve), rm_knee_doubts[curve->knee_owner].mark);

    if (!tags || (is_published(curve) && rm_text_starts(item.name, "Published")))
        return item.name;
    return rm_say(d->doc, "%s (%s)",
                  rm_chart_shorten(&d->chart, item.name, RM_LEGEND_WIDTH - 3 - strlen(tags)), tags);
}

/* The curve's points, the range of each one's repeats, and the fitted line. */
static void draw_curve(struct drawing *d, struct rm_named_curve item, struct rm_look look,
                       bool with_ranges)
{
    const struct rm_curve *curve = item.curve;
    const struct rm_fit *fit = &curve->fit;

    rm_chart_series(&d->chart, NULL, (struct rm_look){ look.colour, RM_STROKE_NONE, look.marker });
    for (const struct rm_point *p = fit->points; p < fit->points + fit->point_count; p++) {
        rm_chart_point(&d->chart, p->qps, height(d, curve, p->rate));
        add_row(d, item.name, curve, p->qps, p->rate / fit->peak_rate, p->rate, p);
        if (with_ranges)
            rm_chart_rule(&d->chart, p->qps, height(d, curve, p->min), p->qps,
                          height(d, curve, p->max), look.colour);
    }
    rm_chart_series(&d->chart, NULL, (struct rm_look){ look.colour, look.stroke, RM_MARK_NONE });
    for (size_t i = 0; i < fit->vertex_count; i++) {
        struct rm_vertex v = fit->line[i];

        rm_chart_point(&d->chart, v.qps, height(d, curve, v.rate));
        add_row(d, rm_say(d->doc, "%s (line)", item.name), curve, v.qps, v.rate / fit->peak_rate,
                v.rate, NULL);
    }
}

/* A label beside a point. It goes on the requested side, if there is room. */
static void label(struct rm_chart *chart, double qps, double y, bool leftwards,
                  enum rm_colour colour, const char *text)
{
    double across = log(qps / chart->x.low) / log(chart->x.high / chart->x.low);
    double nudge = pow(chart->x.high / chart->x.low, 0.014);
    double needs = (double)rm_text_width(text) * RM_CHARACTER_WIDTH / RM_PICTURE_WIDTH;

    leftwards = across > 1 - needs || (leftwards && across > 1.2 * needs);
    rm_chart_label(chart, leftwards ? qps / nudge : qps * nudge, y,
                   leftwards ? RM_ANCHOR_END : RM_ANCHOR_START, colour, text);
}

/* A labelled vertical line. */
static void mark(struct drawing *d, const char *what, double qps, bool on_top, bool leftwards,
                 enum rm_colour colour)
{
    double y = d->chart.y.high * (on_top ? 0.975 : 0.9);

    rm_chart_rule(&d->chart, qps, 0, qps, y + 0.025 * d->chart.y.high, colour);
    label(&d->chart, qps, y, leftwards, colour,
          rm_say(d->doc, "%s %s", what, rm_show_count(llround(qps)).text));
}

/* Marks what a published curve has lost at its last point. */
static void draw_loss(struct drawing *d, const struct rm_curve *curve, double job_qps)
{
    const struct rm_point *last = &curve->fit.points[curve->fit.point_count - 1];
    double share = last->rate / curve->fit.peak_rate, y = height(d, curve, last->rate);
    const char *lost = rm_say(d->doc, "%s lost", rm_show_share(1 - share).text);

    rm_chart_series(&d->chart,
                    rm_say(d->doc, "Published point: %.2f of the rate at %s QPs, %s", share,
                           rm_show_count(last->qps).text, lost),
                    (struct rm_look){ RM_INK, RM_STROKE_NONE, RM_MARK_DIAMOND });
    rm_chart_point(&d->chart, last->qps, y);
    /* The job's line would cross the label, and the legend says the same. */
    if (!(job_qps > last->qps && job_qps < 5 * last->qps))
        label(&d->chart, last->qps, y, false, RM_INK, lost);
}

/* The knee's label and the job's face apart at different heights, so neither is crossed. */
static void draw_knee(struct drawing *d, const struct rm_curve *curve, bool job_is_right)
{
    const struct rm_knee *knee = &curve->fit.knee;

    rm_chart_legend(&d->chart, "Knee's bracket", (struct rm_look){ RM_SHADE + 1 });
    rm_chart_box(&d->chart, knee->low, knee->high > 0 ? knee->high : d->chart.x.high, 0,
                 0.86 * d->chart.y.high, RM_SHADE + 1);
    mark(d, "knee", knee->qps, !job_is_right, job_is_right, RM_INK);
    add_row(d, rm_join(d->doc, ": ", "Knee", rm_knee_doubts[curve->knee_owner].mark), curve,
            knee->qps, NAN, NAN, NULL);
    add_row(d, "Knee, low end", curve, knee->low, NAN, NAN, NULL);
    if (knee->high > 0)
        add_row(d, "Knee, high end", curve, knee->high, NAN, NAN, NULL);
}

/*
 * The share that the budget states is of the peak at the job's message size. So it may lie above
 * the curve, and has no place among the curve's own rates.
 */
static void draw_job(struct drawing *d, const struct rm_curve *curve,
                     const struct rm_budget *budget)
{
    const char *conditions = rm_own(d->doc, rm_conditions_text(&curve->conditions));
    double share = rm_text_equal(conditions, budget->curve) ? budget->at.retained : NAN;
    double qps = (double)budget->at.qps.active;

    mark(d, "this job", qps, qps > curve->fit.knee.qps, qps <= curve->fit.knee.qps, RM_VERMILLION);
    add_row(d, "This job", curve, qps, share, NAN, NULL);
    if (isnan(share) || d->factor > 0)
        return;
    rm_chart_series(&d->chart,
                    rm_say(d->doc, "This job: %.0f%% of the peak at %s a message",
                           rm_percent_kept(share), rm_show_size(budget->message_size_bytes).text),
                    (struct rm_look){ RM_VERMILLION, RM_STROKE_NONE, RM_MARK_SQUARE });
    rm_chart_point(&d->chart, qps, 100 * share);
}

static void add_point_table(struct rm_document *doc, const struct rm_curve *curve)
{
    struct rm_sheet table = rm_sheet_make("QPs|Rate|Of the peak|Fit|Repeats");

    for (size_t i = 0; i < curve->fit.point_count; i++) {
        const struct rm_point *point = &curve->fit.points[i];

        rm_sheet_add(
            &table, rm_show_count(point->qps).text, rm_curve_show_rate(curve, point->rate).text,
            rm_show_share(point->rate / curve->fit.peak_rate).text,
            rm_show_share(rm_fit_rate(&curve->fit, point->qps) / curve->fit.peak_rate).text);
        rm_sheet_numbers(&table, point->repeats > 0 ? (double)point->repeats : NAN);
    }
    rm_doc_folded_table(doc, "Table: the curve's points", table);
}

/* Published curves are dashed. Among falls they take the colours of the curves that they repeat. */
static struct rm_look look_of(const struct rm_curve_plot *plot, size_t index)
{
    const struct rm_curve *curve = plot->items[index].curve;
    size_t earlier = 0;

    for (size_t i = 0; i < index; i++)
        earlier += is_published(plot->items[i].curve) == is_published(curve) &&
                   plot->items[i].curve->fit.vertex_count;
    if (!is_published(curve))
        return rm_series_look(earlier);
    if (!curve->fit.vertex_count)
        return (struct rm_look){ RM_MUTED, RM_STROKE_NONE, RM_MARK_TRIANGLE };
    return (struct rm_look){ plot->falls_only || index == 0 ? rm_series_look(earlier).colour
                             : earlier                      ? RM_SKY - (earlier - 1) % RM_HUE_COUNT
                                                            : RM_MUTED,
                             RM_STROKE_DASHED, RM_MARK_RING };
}

const char *rm_absolute_obstacle(const struct rm_curve *curve, const struct rm_curve *first)
{
    if (curve->unit == RM_RATE_RELATIVE)
        return "its rates are relative, so it cannot be drawn with absolute rates";
    return curve->unit == first->unit ? NULL
                                      : "a bandwidth and a message rate cannot share an axis";
}

/* A plot of relative rates keeps its shares. Any other leaves out the curves that do not fit. */
static void keep_absolute(struct rm_document *doc, struct rm_curve_plot *plot)
{
    const struct rm_curve *first = plot->items[0].curve;
    size_t kept = 0;

    for (size_t i = 0; i < plot->count; i++) {
        const char *obstacle = rm_absolute_obstacle(plot->items[i].curve, first);

        if (obstacle)
            rm_doc_aside(doc, "%s: %s.", plot->items[i].name, obstacle);
        else
            plot->items[kept++] = plot->items[i];
        if (!kept) {
            plot->absolute = false;
            return;
        }
    }
    plot->count = kept;
}

void rm_add_curves(struct rm_document *doc, const char *name, const char *title,
                   struct rm_curve_plot plot)
{
    if (plot.absolute)
        keep_absolute(doc, &plot);

    const struct rm_curve *first = plot.items[0].curve, *only = plot.falls_only ? NULL : first;
    const char *origin = rm_origin_line(first->origin, first->conditions.software);
    const struct rm_budget_point *job = plot.budget ? &plot.budget->at : NULL;
    double job_qps = job && job->nodes > 0 && job->qps.active > 0 ? (double)job->qps.active : NAN;
    struct drawing d = { doc };
    bool mixed = false;

    for (size_t i = 1; i < plot.count; i++) {
        const struct rm_curve *curve = plot.items[i].curve;

        bool differs = curve->origin != first->origin ||
                       curve->conditions.software != first->conditions.software;

        mixed |= differs;
        if (!is_published(curve))
            only = NULL;
        if (differs && !is_published(curve))
            origin = "Origin: mixed, as the legend says for each curve";
    }
    d.chart = rm_chart_make(name, title, origin);
    d.data = rm_sheet_make("series|origin|qps|share_of_peak|rate|min|max|repeats|unit|conditions");
    d.chart.height = 300;
    set_x_axis(&d.chart, &plot, job_qps);
    set_y_axis(&d, &plot, only);
    for (size_t i = 0; i < plot.count; i++) {
        rm_chart_legend(&d.chart, legend_of(&d, plot.items[i], mixed), look_of(&plot, i));
        draw_curve(&d, plot.items[i], look_of(&plot, i), !plot.falls_only);
        if (plot.items[i].marks_loss)
            draw_loss(&d, plot.items[i].curve, job_qps);
    }
    if (only && only->fit.knee.qps > 0)
        draw_knee(&d, only, job_qps > only->fit.knee.qps);
    if (job && job_qps > 0)
        draw_job(&d, first, plot.budget);
    rm_doc_chart(doc, &d.chart, &d.data);
    if (only)
        add_point_table(doc, only);
}
