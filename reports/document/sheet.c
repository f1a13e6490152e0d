#include "reports/document/sheet.h"

#include <ctype.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/table.h"

struct rm_sheet rm_sheet_make(const char *header)
{
    struct rm_sheet sheet = { 0 };

    for (const char *at = header;; at++) {
        size_t length = strcspn(at, "|");

        *RM_APPEND(sheet.cells, sheet.count) = rm_strndup(at, length);
        sheet.columns++;
        at += length;
        if (!*at)
            return sheet;
    }
}

void rm_sheet_column(struct rm_sheet *sheet, const char *name)
{
    rm_sheet_add(sheet, name);
    sheet->columns++;
}

void rm_sheet_add_all(struct rm_sheet *sheet, const char *const *cells, size_t count)
{
    for (size_t i = 0; i < count; i++)
        *RM_APPEND(sheet->cells, sheet->count) = rm_strdup(cells[i] ? cells[i] : "");
}

void rm_sheet_add_numbers(struct rm_sheet *sheet, const double *values, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        bool whole = values[i] == round(values[i]) && fabs(values[i]) < 1e15;

        *RM_APPEND(sheet->cells, sheet->count) =
            isfinite(values[i]) ? rm_format(whole ? "%.0f" : "%.6g", values[i]) : rm_strdup("");
    }
}

size_t rm_sheet_rows(const struct rm_sheet *sheet)
{
    return sheet->columns ? sheet->count / sheet->columns - 1 : 0;
}

static enum rm_column_kind kind_of(const struct rm_sheet *sheet, size_t column)
{
    enum { LONGEST_FIGURE = 20 };
    size_t figures = 0, words = 0;

    for (size_t i = sheet->columns + column; i < sheet->count; i += sheet->columns) {
        const char *cell = sheet->cells[i];

        /* Ranges, lists and figures with a remark start with a digit, but read as words. */
        if (strlen(cell) > LONGEST_FIGURE || (*cell && strpbrk(cell + 1, "-(")) ||
            strstr(cell, ", "))
            return RM_COLUMN_WORDS;
        if (isdigit((unsigned char)*cell))
            figures++;
        else if (*cell)
            words++;
    }
    if (figures + words == 0)
        return RM_COLUMN_EMPTY;
    return column > 0 && figures > 3 * words ? RM_COLUMN_FIGURES : RM_COLUMN_WORDS;
}

enum rm_column_kind *rm_sheet_kinds(const struct rm_sheet *sheet)
{
    enum rm_column_kind *kinds = rm_alloc(sheet->columns, sizeof(*kinds));

    for (size_t column = 0; column < sheet->columns; column++)
        kinds[column] = kind_of(sheet, column);
    return kinds;
}

char *rm_sheet_csv(const struct rm_sheet *sheet)
{
    struct rm_buffer out = { 0 };

    for (size_t i = 0; i < sheet->count; i++) {
        rm_table_add_cell(&out, sheet->cells[i]);
        rm_buffer_add(&out, (i + 1) % sheet->columns ? "," : "\n");
    }
    return rm_buffer_take(&out);
}

void rm_sheet_clear(struct rm_sheet *sheet)
{
    for (size_t i = 0; i < sheet->count; i++)
        free(sheet->cells[i]);
    free(sheet->cells);
    *sheet = (struct rm_sheet){ 0 };
}
