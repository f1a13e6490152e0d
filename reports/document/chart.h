/* A plot, described in layers: boxes, rules, series and labels. gnuplot draws it. */
#pragma once

#include "base/names.h"
#include "reports/document/picture.h"

struct rm_chart_axis {
    double low, high; /* `high` may be the smaller, to run downwards */
    bool log, grid;
    bool own_ticks; /* only those of rm_chart_tick, even if there are none */
    const char *label;
    struct rm_buffer ticks;
};

/* Made by rm_chart_make. All text is copied or a literal. */
struct rm_chart {
    const char *name; /* for its files and ids: lower-case letters, digits and dashes */
    const char *title, *origin;
    int height, left, right, top, bottom; /* the total height, and the four margins */
    bool bare;                            /* no axis line */
    struct rm_chart_axis x, y;

    struct rm_legend_entry *legend;
    size_t legend_count, series_count;
    struct rm_buffer boxes, rules, series, lines, markers, labels[3];
    struct rm_look next; /* of a series that has no point yet */
    bool series_is_new;
    struct rm_names texts; /* gnuplot sees only their numbers */
};

/* A chart with the usual size, and room for ticks and labels on both axes. */
struct rm_chart rm_chart_make(const char *name, const char *title, const char *origin);

/* Like rm_text_shorten, but the chart owns the result. */
const char *rm_chart_shorten(struct rm_chart *chart, const char *text, size_t width);

void rm_chart_tick(struct rm_chart *chart, struct rm_chart_axis *axis, double at, const char *text);
void rm_chart_legend(struct rm_chart *chart, const char *name, struct rm_look look);

/* Each of these ignores an unknown (NaN) coordinate. */
void rm_chart_box(struct rm_chart *chart, double x0, double x1, double y0, double y1,
                  enum rm_colour colour);
void rm_chart_rule(struct rm_chart *chart, double x0, double y0, double x1, double y1,
                   enum rm_colour colour);
void rm_chart_label(struct rm_chart *chart, double x, double y, enum rm_anchor anchor,
                    enum rm_colour colour, const char *text);

/* Starts a series, to which points are then added. A name puts it in the legend. */
void rm_chart_series(struct rm_chart *chart, const char *name, struct rm_look look);
void rm_chart_point(struct rm_chart *chart, double x, double y);

/* The look of series number `index`. Colour and marker both vary, so it also works in grey. */
struct rm_look rm_series_look(size_t index);

/* The SVG, which the caller frees. NULL if gnuplot is missing or fails. */
char *rm_chart_svg(const struct rm_chart *chart, struct rm_error *err);

void rm_chart_clear(struct rm_chart *chart);
