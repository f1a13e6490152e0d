/* Rows of text, which become a table in a document or a CSV file. */
#pragma once

#include "base/alloc.h"
#include "base/units.h"

/* Filled cell by cell, row after row; the first row is the header. */
struct rm_sheet {
    char **cells;
    size_t count, columns;
    bool wraps; /* it is made to fit a narrow screen, with cells of several lines */
};

/* `header` is the column names, separated by "|". */
struct rm_sheet rm_sheet_make(const char *header);

/* Adds a column. Call it before adding any cell. */
void rm_sheet_column(struct rm_sheet *sheet, const char *name);

/* Expands to two arguments: an array of the given strings, and its length. */
#define RM_TEXTS(...) (const char *[]){ __VA_ARGS__ }, RM_COUNT(((const char *[]){ __VA_ARGS__ }))

/* Adds a cell for each string. NULL gives an empty cell. */
#define rm_sheet_add(sheet, ...) rm_sheet_add_all(sheet, RM_TEXTS(__VA_ARGS__))
void rm_sheet_add_all(struct rm_sheet *sheet, const char *const *cells, size_t count);

/* Adds a cell for each number, written for a program to read. NaN gives an empty cell. */
#define rm_sheet_numbers(sheet, ...)                                                               \
    rm_sheet_add_numbers(sheet, (double[]){ __VA_ARGS__ }, RM_COUNT(((double[]){ __VA_ARGS__ })))
void rm_sheet_add_numbers(struct rm_sheet *sheet, const double *values, size_t count);

/* Not counting the header. */
size_t rm_sheet_rows(const struct rm_sheet *sheet);

/* The back ends leave out an empty column, and align a column of figures to the right. */
enum rm_column_kind { RM_COLUMN_EMPTY, RM_COLUMN_WORDS, RM_COLUMN_FIGURES };

/* The kind of each column. The caller frees the array. */
enum rm_column_kind *rm_sheet_kinds(const struct rm_sheet *sheet);

/* The caller frees it. A cell that a spreadsheet would run as a formula starts with "'". */
char *rm_sheet_csv(const struct rm_sheet *sheet);

void rm_sheet_clear(struct rm_sheet *sheet);
