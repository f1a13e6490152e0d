/* The report of several runs: the comparison, with a plot of each kind of trend. */
#include <string.h>

#include "reports/sections/sections.h"

enum { MOST_TICKS = 5, MOST_ROWS = 24 };

static const char *name_of(struct rm_document *doc, const struct rm_history *history)
{
    const char *name = rm_join(doc, " ", history->host, history->nic, history->id);

    return name ? name : "usual rate";
}

/* The runs are evenly spaced, in the order given. */
static struct rm_chart chart_of(struct rm_document *doc, const struct rm_trends *trends,
                                const char *name, const char *title)
{
    struct rm_chart chart =
        rm_chart_make(name, title, rm_origin_line(trends->comparison->origin, false));

    chart.x = (struct rm_chart_axis){ 0.5, (double)trends->run_count + 0.5, .label = "Run" };
    for (size_t at = 0; at < trends->run_count; at += (trends->run_count - 1) / MOST_TICKS + 1) {
        const char *started = trends->runs[at].started;

        rm_chart_tick(&chart, &chart.x, (double)at + 1,
                      rm_join(doc, ": ", rm_say(doc, "%zu", at + 1),
                              started ? rm_say(doc, "%.5s", started + strlen("2026-")) : NULL));
    }
    return chart;
}

static void add_rows(struct rm_document *doc, struct rm_sheet *data, const struct rm_trends *trends,
                     const struct rm_history *history)
{
    for (size_t at = 0; at < trends->run_count; at++) {
        rm_sheet_add(data, name_of(doc, history), trends->runs[at].path, trends->runs[at].started);
        rm_sheet_numbers(data, history->values[at]);
        rm_sheet_add(data, rm_origin_names[trends->comparison->origin]);
    }
}

/* Widens the y axis to hold the line. */
static void add_line(struct rm_document *doc, struct rm_chart *chart, size_t runs,
                     const struct rm_history *history, struct rm_look look, double factor)
{
    rm_chart_series(chart, name_of(doc, history), look);
    for (size_t at = 0; at < runs; at++) {
        rm_chart_point(chart, (double)at + 1, history->values[at] * factor);
        chart->y.low = fmin(chart->y.low, history->values[at] * factor * 0.99);
        chart->y.high = fmax(chart->y.high, history->values[at] * factor * 1.01);
    }
}

static void plot_rates(struct rm_document *doc, const struct rm_trends *trends)
{
    struct rm_chart chart =
        chart_of(doc, trends, "trends-rates", "Drifting ports, and the usual rate");
    struct rm_sheet data = rm_sheet_make("series|run|started|bytes_per_s|origin");

    chart.y = (struct rm_chart_axis){ INFINITY, 0, .grid = true, .label = "Rate (Gb/s)" };
    add_line(doc, &chart, trends->run_count, &trends->usual,
             (struct rm_look){ RM_MUTED, RM_STROKE_DASHED, RM_MARK_RING }, 8e-9);
    add_rows(doc, &data, trends, &trends->usual);
    for (size_t i = 0, drawn = 0; i < trends->drifting.count; i++) {
        const struct rm_history *port = &trends->drifting.items[i];

        if (port->host && drawn < RM_HUE_COUNT)
            add_line(doc, &chart, trends->run_count, port, rm_series_look(drawn++), 8e-9);
        if (port->host)
            add_rows(doc, &data, trends, port);
    }
    rm_doc_chart(doc, &chart, &data);
}

static void plot_counters(struct rm_document *doc, const struct rm_trends *trends)
{
    struct rm_chart chart = chart_of(doc, trends, "trends-counters", "Counters that keep rising");
    struct rm_sheet data = rm_sheet_make("series|run|started|rise|origin");

    chart.y = (struct rm_chart_axis){ .grid = true, .label = "Rise during the run" };
    for (size_t i = 0; i < trends->rising.count; i++) {
        if (i < RM_HUE_COUNT)
            add_line(doc, &chart, trends->run_count, &trends->rising.items[i], rm_series_look(i),
                     1);
        add_rows(doc, &data, trends, &trends->rising.items[i]);
    }
    rm_chart_linear_axis(&chart, &chart.y, 1.1 * chart.y.high);
    rm_doc_chart(doc, &chart, &data);
}

/* A row for each fault, with a box for each run that tested it. */
static void plot_faults(struct rm_document *doc, const struct rm_trends *trends)
{
    struct rm_chart chart = chart_of(doc, trends, "trends-faults", "Faults that return");
    struct rm_sheet data = rm_sheet_make("series|run|started|found|origin");
    size_t rows = RM_MIN(trends->returning.count, MOST_ROWS);

    chart.y = (struct rm_chart_axis){ (double)rows, 0, .own_ticks = true };
    chart.height = chart.top + chart.bottom + 44 * (int)rows;
    rm_chart_legend(&chart, "found", (struct rm_look){ RM_VERMILLION });
    rm_chart_legend(&chart, "tested, and gone", (struct rm_look){ RM_SKY });
    for (size_t i = 0; i < trends->returning.count; i++) {
        const struct rm_history *fault = &trends->returning.items[i];

        add_rows(doc, &data, trends, fault);
        if (i >= rows)
            continue;
        rm_chart_label(&chart, 0.55, (double)i + 0.25, RM_ANCHOR_START, RM_INK,
                       rm_chart_shorten(&chart, name_of(doc, fault), RM_LEGEND_WIDTH - 10));
        for (size_t at = 0; at < trends->run_count; at++)
            if (!isnan(fault->values[at]))
                rm_chart_box(&chart, (double)at + 0.55, (double)at + 1.45, (double)i + 0.5,
                             (double)i + 0.9, fault->values[at] > 0 ? RM_VERMILLION : RM_SKY);
    }
    rm_doc_chart(doc, &chart, &data);
}

void rm_add_trends_report(struct rm_document *doc, const struct rm_trends *trends)
{
    static const enum rm_tone tones[] = { RM_TONE_WARN, RM_TONE_GOOD, RM_TONE_BAD, RM_TONE_WARN };
    const struct rm_comparison *comparison = trends->comparison;
    struct rm_sheet runs = rm_sheet_make("Run|Path|Started|Usual rate");
    bool rated = false;

    RM_DOC(doc, TITLE, .text = "railmap compare");
    RM_DOC(doc, BANNER, .text = comparison->headline, .tone = tones[comparison->verdict]);
    RM_DOC(doc, NOTICE, .text = rm_origin_caveat(comparison->origin, false));
    for (size_t at = 0; at < trends->run_count; at++) {
        rated |= trends->usual.values[at] > 0;
        rm_sheet_add(&runs, rm_say(doc, "%zu", at + 1), trends->runs[at].path,
                     trends->runs[at].started, RM_IF_KNOWN(rm_show_gbps, trends->usual.values[at]));
    }
    if (rated && comparison->verdict != RM_COMPARE_INCOMPARABLE)
        plot_rates(doc, trends);
    if (trends->rising.count)
        plot_counters(doc, trends);
    if (trends->returning.count)
        plot_faults(doc, trends);
    if (RM_MAX(trends->drifting.count, trends->rising.count) > RM_HUE_COUNT ||
        trends->returning.count > MOST_ROWS)
        rm_doc_aside(doc, "The plots show the first of each list; their CSV files have them all.");
    rm_add_comparison(doc, trends, true);
    rm_add_warnings(doc, "Warnings", &comparison->warnings);
    rm_doc_section(doc, "Runs");
    rm_doc_table(doc, NULL, runs);
}
