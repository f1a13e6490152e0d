#include <math.h>

#include "reports/document/escape.h"
#include "reports/figures/figures.h"

enum { LABEL_WIDTH = 14, MOST_SIDE = 128 };

struct matrix {
    const struct rm_figure *figure;
    const struct rm_bins *bins;
    bool has_paths;
    struct rm_scale scale;
    double high, cell_width;
    size_t rows, columns;
    struct rm_chart chart;
    struct rm_sheet data, table;
};

/* The shades cover the upper half of the range, so that a loss of a tenth is visible. */
static enum rm_colour shade(double share)
{
    static const double from[RM_SHADE_COUNT] = { 0, 0.5, 0.65, 0.8, 0.93 };
    int step = RM_SHADE_COUNT - 1;

    while (step > 0 && !(share >= from[step]))
        step--;
    return RM_SHADE + step;
}

static void add_cell(struct matrix *matrix, size_t row, size_t column)
{
    const char *row_name = matrix->bins->rows.items[row];
    const char *column_name = matrix->bins->columns.items[column];
    const struct rm_bin *bin = rm_bins_cell(matrix->bins, row_name, column_name);
    const char *note = bin->first ? bin->first->path : NULL;
    double median = rm_bin_median(bin), x = (double)column, y = (double)row;
    struct rm_shown shown = rm_scale_show(matrix->scale, median);
    bool noted = note && matrix->cell_width >= 40;

    rm_sheet_add(&matrix->table,
                 note ? rm_names_keepf(&matrix->chart.texts, "%s %s", shown.text, note)
                      : shown.text);
    rm_chart_box(&matrix->chart, x - 0.48, x + 0.48, y - 0.46, y + 0.46,
                 bin->values.count ? shade(median / matrix->high) : RM_PANEL);
    if (bin->values.count == 0)
        return;
    if (matrix->cell_width >= 28)
        rm_chart_label(&matrix->chart, x, noted ? y - 0.2 : y, RM_ANCHOR_MIDDLE, RM_INK,
                       shown.text);
    if (noted)
        rm_chart_label(&matrix->chart, x, y + 0.2, RM_ANCHOR_MIDDLE, RM_INK, note);
    rm_sheet_add(&matrix->data, row_name, column_name, note, matrix->figure->origin_name);
    rm_sheet_numbers(&matrix->data, median);
}

static size_t widest(const struct rm_names *names)
{
    size_t width = 0;

    for (size_t i = 0; i < names->count; i++)
        width = RM_MAX(width, rm_text_width(names->items[i]));
    return RM_MIN(width, LABEL_WIDTH);
}

/* Column names that are wider than their cells are staggered over several lines. */
static void lay_out(struct matrix *matrix)
{
    struct rm_chart *chart = &matrix->chart;
    int row_height, lines;

    chart->left = 18 + (int)(RM_CHARACTER_WIDTH * widest(&matrix->bins->rows));
    chart->right = 16;
    matrix->cell_width = (double)(RM_PICTURE_WIDTH - chart->left - chart->right) / matrix->columns;
    row_height = matrix->has_paths && matrix->cell_width >= 40 ? 38 : matrix->rows > 16 ? 16 : 27;
    lines =
        (int)ceil(RM_CHARACTER_WIDTH * (widest(&matrix->bins->columns) + 1) / matrix->cell_width);
    chart->top = 26 + 16 * RM_MIN(lines, 4);
    chart->bottom = 6;
    chart->height = chart->top + chart->bottom + row_height * (int)matrix->rows;
    chart->bare = true;
    chart->x =
        (struct rm_chart_axis){ .low = -0.5, .high = matrix->columns - 0.5, .own_ticks = true };
    chart->y = (struct rm_chart_axis){ .low = matrix->rows - 0.5, .high = -0.5 };
    /* The names lie inside the plot, above its first row. */
    chart->y.high -= (chart->top - 22.0) / row_height;
    chart->top = 22;
    for (size_t i = 0; i < matrix->columns; i++) {
        const char *name = rm_chart_shorten(chart, matrix->bins->columns.items[i], LABEL_WIDTH);
        int line = (int)i % RM_MAX(lines, 1);

        if (line < 4)
            rm_chart_label(chart, (double)i, -0.5 - (10.0 + 16 * line) / row_height,
                           RM_ANCHOR_MIDDLE, RM_MUTED, name);
    }
    for (size_t i = 0; i < matrix->rows; i++)
        rm_chart_tick(chart, &chart->y, (double)i,
                      rm_chart_shorten(chart, matrix->bins->rows.items[i], LABEL_WIDTH));
}

void rm_add_matrix(struct rm_document *doc, const struct rm_figure *figure, const char *corner,
                   struct rm_bins *bins)
{
    struct matrix matrix = { .figure = figure, .bins = bins, .high = rm_bins_range(bins).high };

    if (bins->count == 0)
        return;
    rm_bins_sort(&bins->rows);
    rm_bins_sort(&bins->columns);
    for (size_t i = 0; i < bins->count; i++)
        matrix.has_paths |= bins->items[i].first && bins->items[i].first->path;
    matrix.rows = RM_MIN(bins->rows.count, MOST_SIDE);
    matrix.columns = RM_MIN(bins->columns.count, MOST_SIDE);
    matrix.scale = rm_scale_for(figure->quantity, matrix.high);
    matrix.chart = rm_chart_make(figure->name, figure->title, figure->origin);
    matrix.data = rm_sheet_make("from|to|path|origin");
    rm_sheet_column(&matrix.data, matrix.scale.column);
    matrix.table = rm_sheet_make(corner);
    lay_out(&matrix);
    matrix.chart.y.label = rm_names_keepf(&matrix.chart.texts, "%s (%s); a stronger blue is higher",
                                          figure->measure, matrix.scale.unit);

    for (size_t column = 0; column < matrix.columns; column++)
        rm_sheet_column(&matrix.table, bins->columns.items[column]);
    for (size_t row = 0; row < matrix.rows; row++) {
        rm_sheet_add(&matrix.table, bins->rows.items[row]);
        for (size_t column = 0; column < matrix.columns; column++)
            add_cell(&matrix, row, column);
    }
    rm_doc_chart(doc, &matrix.chart, &matrix.data);
    rm_doc_folded_table(doc, rm_say(doc, "Table: these numbers (%s)", matrix.scale.unit),
                        matrix.table);
    rm_bins_clear(bins);
}
