#include <math.h>
#include <stdlib.h>

#include "reports/document/escape.h"
#include "reports/figures/figures.h"

enum { LABEL_WIDTH = 28, BAR_HEIGHT = 24, MOST_BARS = 64 };

static void draw_bar(struct rm_chart *chart, const struct rm_bar *bar, double y,
                     struct rm_scale scale)
{
    double low = bar->size.low * scale.factor, high = bar->size.high * scale.factor;
    double end = bar->size.value * scale.factor, limit = chart->x.high * 0.88;
    char *label = rm_text_shorten(bar->label, LABEL_WIDTH);

    if (bar->kind.name && rm_names_find(&chart->texts, bar->kind.name) < 0)
        rm_chart_legend(chart, bar->kind.name, bar->kind.look);
    chart->left = RM_MAX(chart->left, 18 + (int)(7.0 * rm_text_width(label)));
    rm_chart_tick(chart, &chart->y, y, label);
    rm_chart_box(chart, 0, end, y - 0.34, y + 0.34, bar->kind.look.colour);
    rm_chart_rule(chart, low, y, high > limit ? limit : high, y, RM_INK);
    rm_chart_rule(chart, low, y - 0.15, low, y + 0.15, RM_INK);
    if (high <= limit)
        rm_chart_rule(chart, high, y - 0.15, high, y + 0.15, RM_INK);
    rm_chart_label(chart, fmin(fmax(end, high), limit) + 0.015 * chart->x.high, y, RM_ANCHOR_START,
                   RM_INK, rm_scale_show(scale, bar->size.value).text);
    free(label);
}

void rm_add_bars(struct rm_document *doc, const struct rm_figure *figure, const struct rm_bar *bars,
                 size_t count)
{
    size_t drawn = RM_MIN(count, MOST_BARS);
    struct rm_sheet data, table;
    struct rm_chart chart;
    struct rm_scale scale;
    double largest = 0;

    if (count == 0)
        return;
    for (size_t i = 0; i < drawn; i++)
        largest = fmax(largest, bars[i].size.value);
    scale = rm_scale_for(figure->quantity, largest);
    chart = rm_chart_make(figure->name, figure->title, figure->origin);
    chart.top = 4;
    chart.height = chart.top + chart.bottom + BAR_HEIGHT * (int)drawn;
    chart.x.grid = true;
    rm_chart_linear_axis(&chart, &chart.x, 1.2 * largest * scale.factor);
    chart.x.label = rm_names_keepf(&chart.texts, "%s (%s)", figure->measure, scale.unit);
    chart.y = (struct rm_chart_axis){ .low = drawn - 0.5, .high = -0.5 };

    data = rm_sheet_make(rm_say(doc, "case|origin|%s|low|high", scale.column));
    table = rm_sheet_make(rm_say(doc, "Case|%s|95%% interval", chart.x.label));
    for (size_t i = 0; i < count; i++) {
        struct rm_interval size = bars[i].size;
        const char *interval = rm_say(doc, "%s to %s", rm_scale_show(scale, size.low).text,
                                      rm_scale_show(scale, size.high).text);

        if (i < drawn)
            draw_bar(&chart, &bars[i], (double)i, scale);
        rm_sheet_add(&data, bars[i].label, figure->origin_name);
        rm_sheet_numbers(&data, size.value, size.low, size.high);
        rm_sheet_add(&table, bars[i].label, rm_scale_show(scale, size.value).text,
                     isfinite(size.low + size.high) ? interval : NULL);
    }
    rm_doc_chart(doc, &chart, &data);
    rm_doc_folded_table(doc, "Table: these numbers", table);
}
