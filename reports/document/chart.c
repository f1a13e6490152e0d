/*
 * Names come from users' files, and gnuplot can run commands, so it never sees a name. It gets
 * numbers and numbered tokens, and gnuplot_svg.c puts the escaped names into the finished SVG.
 */
#include "reports/document/chart.h"

#include <math.h>
#include <stdlib.h>

#include "base/alloc.h"
#include "reports/document/assets.h"
#include "reports/document/escape.h"
#include "reports/document/gnuplot.h"
#include "reports/document/gnuplot_svg.h"

#define FAR_AWAY 1e30

struct rm_chart rm_chart_make(const char *name, const char *title, const char *origin)
{
    struct rm_chart chart = { .height = 270, .left = 52, .right = 30, .top = 28, .bottom = 48 };

    chart.name = rm_names_keep(&chart.texts, name);
    chart.title = rm_names_keep(&chart.texts, title);
    chart.origin = rm_names_keep(&chart.texts, origin);
    chart.y.grid = true;
    /* Each layer gets an off-screen item: gnuplot runs an empty loop once, and 5.4 can crash. */
    rm_chart_series(&chart, NULL, (struct rm_look){ RM_INK, RM_STROKE_SOLID, RM_MARK_DOT });
    rm_chart_point(&chart, FAR_AWAY, FAR_AWAY);
    for (size_t i = 0; i < RM_COUNT(chart.labels); i++)
        rm_chart_label(&chart, FAR_AWAY, FAR_AWAY, i, RM_INK, "");
    return chart;
}

const char *rm_chart_shorten(struct rm_chart *chart, const char *text, size_t width)
{
    char *shortened = rm_text_shorten(text, width);
    const char *kept = rm_names_keep(&chart->texts, shortened);

    free(shortened);
    return kept;
}

void rm_chart_tick(struct rm_chart *chart, struct rm_chart_axis *axis, double at, const char *text)
{
    axis->own_ticks = true;
    rm_buffer_printf(&axis->ticks, "%.9g " RM_TOKEN "%d\n", at, rm_names_add(&chart->texts, text));
}

void rm_chart_legend(struct rm_chart *chart, const char *name, struct rm_look look)
{
    *RM_APPEND(chart->legend, chart->legend_count) =
        (struct rm_legend_entry){ rm_names_keep(&chart->texts, name), look };
}

void rm_chart_box(struct rm_chart *chart, double x0, double x1, double y0, double y1,
                  enum rm_colour colour)
{
    if (isfinite(x0 + x1 + y0 + y1))
        rm_buffer_printf(&chart->boxes, "%.9g %.9g %.9g %.9g %u\n", x0, x1, y0, y1,
                         rm_colour_rgb(colour));
}

void rm_chart_rule(struct rm_chart *chart, double x0, double y0, double x1, double y1,
                   enum rm_colour colour)
{
    unsigned rgb = rm_colour_rgb(colour);

    if (isfinite(x0 + x1 + y0 + y1))
        rm_buffer_printf(&chart->rules, "%.9g %.9g %u\n%.9g %.9g %u\n\n", x0, y0, rgb, x1, y1, rgb);
}

void rm_chart_label(struct rm_chart *chart, double x, double y, enum rm_anchor anchor,
                    enum rm_colour colour, const char *text)
{
    if (isfinite(x + y))
        rm_buffer_printf(&chart->labels[anchor], "%.9g %.9g " RM_TOKEN "%d %u\n", x, y,
                         rm_names_add(&chart->texts, text), rm_colour_rgb(colour));
}

void rm_chart_series(struct rm_chart *chart, const char *name, struct rm_look look)
{
    if (name)
        rm_chart_legend(chart, name, look);
    chart->next = look;
    chart->series_is_new = true;
}

static void begin_series(struct rm_chart *chart, struct rm_look look)
{
    static const int point_types[] = {
        [RM_MARK_DOT] = 7,      [RM_MARK_SQUARE] = 5, [RM_MARK_TRIANGLE] = 9,
        [RM_MARK_DIAMOND] = 13, [RM_MARK_RING] = 6,   [RM_MARK_CROSS] = 2,
    };

    if (look.stroke != RM_STROKE_NONE)
        rm_buffer_printf(&chart->lines, "%zu %u %d\n", chart->series_count,
                         rm_colour_rgb(look.colour), look.stroke == RM_STROKE_DASHED ? 2 : 1);
    if (look.marker != RM_MARK_NONE)
        rm_buffer_printf(&chart->markers, "%zu %u %d\n", chart->series_count,
                         rm_colour_rgb(look.colour), point_types[look.marker]);
    /* Two empty lines start a data set. */
    rm_buffer_add(&chart->series, chart->series_count++ ? "\n\n" : "");
    chart->series_is_new = false;
}

void rm_chart_point(struct rm_chart *chart, double x, double y)
{
    if (!isfinite(x + y))
        return;
    if (chart->series_is_new)
        begin_series(chart, chart->next);
    rm_buffer_printf(&chart->series, "%.9g %.9g\n", x, y);
}

struct rm_look rm_series_look(size_t index)
{
    return (struct rm_look){
        .colour = RM_BLUE + index % RM_HUE_COUNT,
        .stroke = index / RM_HUE_COUNT % 2 ? RM_STROKE_DASHED : RM_STROKE_SOLID,
        .marker = RM_MARK_DOT + index % (RM_MARK_RING - RM_MARK_NONE),
    };
}

static void define_axis(struct rm_buffer *script, char letter, const struct rm_chart_axis *axis)
{
    bool drawable = isfinite(axis->high - axis->low) && axis->low != axis->high &&
                    (!axis->log || (axis->low > 0 && axis->high > 0));

    rm_buffer_printf(script, "%c_low = %.9e; %c_high = %.9e\n", letter, drawable ? axis->low : 1,
                     letter, drawable ? axis->high : 2);
    rm_buffer_printf(script, "%c_log = %d; %c_grid = %d; %c_own_ticks = %d\n", letter, axis->log,
                     letter, axis->grid, letter, axis->own_ticks);
    rm_buffer_printf(script, "$%c_ticks << END\n%sEND\n", letter, rm_buffer_text(&axis->ticks));
}

static char *script_for(const struct rm_chart *chart)
{
    const struct {
        const char *name;
        const struct rm_buffer *rows;
    } blocks[] = {
        { "boxes", &chart->boxes },
        { "rules", &chart->rules },
        { "series", &chart->series },
        { "lines", &chart->lines },
        { "markers", &chart->markers },
        { "starting", &chart->labels[RM_ANCHOR_START] },
        { "centred", &chart->labels[RM_ANCHOR_MIDDLE] },
        { "ending", &chart->labels[RM_ANCHOR_END] },
    };
    struct rm_buffer script = { 0 };

    rm_buffer_printf(&script, "width = %d.0; height = %d.0; font_size = %d\n", RM_PICTURE_WIDTH,
                     chart->height, RM_PICTURE_FONT);
    rm_buffer_printf(&script, "left = %d; right = %d; top = %d; bottom = %d; bare = %d\n",
                     chart->left, chart->right, chart->top, chart->bottom, chart->bare);
    rm_buffer_printf(&script, "muted = %u; grid_colour = %u\n", rm_colour_rgb(RM_MUTED),
                     rm_colour_rgb(RM_GRID));
    define_axis(&script, 'x', &chart->x);
    define_axis(&script, 'y', &chart->y);
    for (size_t i = 0; i < RM_COUNT(blocks); i++)
        rm_buffer_printf(&script, "$%s << END\n%sEND\n", blocks[i].name,
                         rm_buffer_text(blocks[i].rows));
    rm_buffer_add(&script, rm_asset_find(rm_report_assets, "chart.gp")->text);
    return rm_buffer_take(&script);
}

/* The y axis's label is horizontal and above the axis, which is easier to read. */
static void add_axis_labels(struct rm_buffer *body, const struct rm_chart *chart)
{
    if (chart->x.label)
        rm_svg_text(body, (chart->left + RM_PICTURE_WIDTH - chart->right) / 2.0, chart->height - 8,
                    RM_ANCHOR_MIDDLE, RM_MUTED, "", chart->x.label);
    if (chart->y.label)
        rm_svg_text(body, 8, 14, RM_ANCHOR_START, RM_MUTED, "", chart->y.label);
}

char *rm_chart_svg(const struct rm_chart *chart, struct rm_error *err)
{
    char *script = script_for(chart), *drawn = rm_gnuplot(script, err), *svg = NULL;
    struct rm_buffer body = { 0 };

    if (drawn && rm_add_gnuplot_svg(&body, drawn, chart->name, &chart->texts, err)) {
        add_axis_labels(&body, chart);
        svg = rm_picture_svg(&(struct rm_picture){ .title = chart->title,
                                                   .origin = chart->origin,
                                                   .legend = chart->legend,
                                                   .legend_count = chart->legend_count,
                                                   .body = rm_buffer_text(&body),
                                                   .body_height = chart->height });
    }
    rm_buffer_clear(&body);
    free(drawn);
    free(script);
    return svg;
}

void rm_chart_clear(struct rm_chart *chart)
{
    struct rm_buffer *buffers[] = { &chart->x.ticks, &chart->y.ticks, &chart->boxes,  &chart->rules,
                                    &chart->series,  &chart->lines,   &chart->markers };

    for (size_t i = 0; i < RM_COUNT(buffers); i++)
        rm_buffer_clear(buffers[i]);
    for (size_t i = 0; i < RM_COUNT(chart->labels); i++)
        rm_buffer_clear(&chart->labels[i]);
    free(chart->legend);
    rm_names_clear(&chart->texts);
    *chart = (struct rm_chart){ 0 };
}
