/* The terminal back end. */
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>

#include "base/text.h"
#include "reports/document/document.h"
#include "reports/document/escape.h"

enum { INDENT = 2, COLUMN_GAP = 2, MAX_WIDTH = 100 };

/* For a table that wraps, where the screen's width is unknown, as it is under a launcher. */
enum { USUAL_WIDTH = 80 };

/* Long names make a table too wide, rather than leave its prose a word to a line. */
enum { NARROWEST_COLUMN = 14 };

struct terminal {
    FILE *stream;
    const char *label;
    size_t width;
    struct rm_buffer line;
};

/* All output passes through here, where its control characters are replaced. */
static void end_line(struct terminal *terminal)
{
    struct rm_buffer safe = { 0 };

    for (const char *at = rm_buffer_text(&terminal->line); *at;)
        at = rm_add_printable(&safe, at);
    while (safe.length > 0 && safe.text[safe.length - 1] == ' ')
        safe.text[--safe.length] = '\0';
    fprintf(terminal->stream, "%s%s\n", terminal->label, rm_buffer_text(&safe));
    rm_buffer_clear(&safe);
    rm_buffer_clear(&terminal->line);
}

/* Pads the line up to `column`, and then adds the text. */
static void put_at(struct terminal *terminal, size_t column, const char *text)
{
    size_t used = rm_text_width(rm_buffer_text(&terminal->line));

    rm_buffer_printf(&terminal->line, "%*s%s", used < column ? (int)(column - used) : 0, "", text);
}

/* A word that does not fit starts a new line, indented to `column`. */
static void put_words(struct terminal *terminal, size_t column, const char *text)
{
    for (const char *word = text; *word;) {
        size_t length = strcspn(word, " ");

        if (word > text && terminal->line.length + length > terminal->width) {
            end_line(terminal);
            put_at(terminal, column, "");
        }
        length += strspn(word + length, " ");
        rm_buffer_add_bytes(&terminal->line, word, length);
        word += length;
    }
}

/* A `lead_width` above 0 pads the lead, so that the texts of a group line up. */
static void print_line(struct terminal *terminal, const struct rm_block *block, size_t indent,
                       size_t lead_width)
{
    size_t column = lead_width ? indent + lead_width + 1 : indent;

    put_at(terminal, indent, block->kind == RM_BLOCK_ITEM ? "- " : "");
    if (block->lead)
        rm_buffer_printf(&terminal->line, "%s%s ", block->lead, block->value ? ":" : "");
    put_at(terminal, column, "");
    if (block->value)
        rm_buffer_printf(&terminal->line, "%s ", block->value);
    if (block->text)
        put_words(terminal, block->kind == RM_BLOCK_ITEM ? indent + 2 : column, block->text);
    if (block->code)
        rm_buffer_printf(&terminal->line, "%s%s", block->text ? " " : "", block->code);
    end_line(terminal);
}

/* The bytes of `text` that make its first line. A line ends after a space or a comma. */
static size_t line_length(const char *text, size_t width)
{
    size_t length = 0;

    while (text[length]) {
        size_t end = length + strcspn(text + length, " ,");

        end += text[end] == ',';
        if (length > 0 && end > width)
            break;
        length = end + strspn(text + end, " ");
    }
    return length;
}

/* The lines that the table takes with these widths, or SIZE_MAX if a word does not fit. */
static size_t table_height(const struct rm_sheet *sheet, const size_t *widths)
{
    size_t height = 0, tallest = 0;

    for (size_t i = 0; i < sheet->count; i++) {
        size_t width = widths[i % sheet->columns], lines = 0;

        for (const char *at = sheet->cells[i]; *at; lines++) {
            size_t length = line_length(at, width);

            if (length - (at[length - 1] == ' ') > width)
                return SIZE_MAX;
            at += length;
        }
        tallest = RM_MAX(tallest, lines);
        if ((i + 1) % sheet->columns == 0) {
            height += tallest;
            tallest = 0;
        }
    }
    return height;
}

/* Narrows the columns a character at a time, each time where that adds the fewest lines. */
static void fit_columns(const struct rm_sheet *sheet, size_t *widths, size_t room)
{
    size_t total = 0;

    for (size_t column = 0; column < sheet->columns; column++) {
        widths[column] = 0;
        for (size_t i = column; i < sheet->count; i += sheet->columns)
            for (const char *at = sheet->cells[i]; *at; at += line_length(at, room))
                widths[column] = RM_MAX(widths[column], line_length(at, room));
        total += widths[column] + (column ? COLUMN_GAP : 0);
    }
    for (; total > room; total--) {
        size_t best = 0, least = SIZE_MAX;

        for (size_t column = 0; column < sheet->columns; column++) {
            if (widths[column] <= NARROWEST_COLUMN)
                continue;
            widths[column]--;

            size_t height = table_height(sheet, widths);

            widths[column]++;
            if (height < least || (height == least && widths[column] > widths[best])) {
                best = column;
                least = height;
            }
        }
        if (least == SIZE_MAX)
            return;
        widths[best]--;
    }
}

static void print_row(struct terminal *terminal, const struct rm_sheet *sheet, size_t row,
                      const size_t *widths, const enum rm_column_kind *kinds, size_t indent)
{
    size_t *done = rm_alloc(sheet->columns, sizeof(*done));

    for (bool more = true; more; end_line(terminal)) {
        more = false;
        for (size_t column = 0, at = indent; column < sheet->columns; column++) {
            if (kinds[column] == RM_COLUMN_EMPTY)
                continue;

            const char *rest = sheet->cells[row * sheet->columns + column] + done[column];
            char *part =
                rm_strndup(rest, line_length(rest, sheet->wraps ? widths[column] : SIZE_MAX));
            bool right = kinds[column] == RM_COLUMN_FIGURES && !sheet->wraps;

            put_at(terminal, right ? at + widths[column] - rm_text_width(part) : at, part);
            at += widths[column] + COLUMN_GAP;
            done[column] += strlen(part);
            more |= rest[strlen(part)] != '\0';
            free(part);
        }
    }
    free(done);
}

/* A table with an empty header is a plain listing: it has no header line and no indentation. */
static void print_table(struct terminal *terminal, const struct rm_sheet *sheet)
{
    size_t *widths = rm_alloc(sheet->columns, sizeof(*widths));
    enum rm_column_kind *kinds = rm_sheet_kinds(sheet);
    size_t width =
        terminal->width == SIZE_MAX ? USUAL_WIDTH - strlen(terminal->label) : terminal->width;
    bool headed = false;

    for (size_t i = 0; i < sheet->count; i++) {
        size_t column = i % sheet->columns;

        widths[column] = RM_MAX(widths[column], rm_text_width(sheet->cells[i]));
        headed |= i < sheet->columns && *sheet->cells[i];
    }
    if (sheet->wraps)
        fit_columns(sheet, widths, RM_MAX(width, INDENT) - INDENT);
    for (size_t row = !headed; row <= rm_sheet_rows(sheet); row++)
        print_row(terminal, sheet, row, widths, kinds, headed ? INDENT : 0);
    free(widths);
    free(kinds);
}

static void print_group(struct terminal *terminal, const struct rm_block *first,
                        const struct rm_block *end, size_t indent)
{
    size_t lead_width = 0;

    for (const struct rm_block *block = first; block < end; block++)
        if (block->lead && block->kind >= RM_BLOCK_CARD_LINE && block->kind != RM_BLOCK_ITEM)
            lead_width = RM_MAX(lead_width, rm_text_width(block->lead) + (block->value != NULL));
    for (const struct rm_block *block = first; block < end; block++) {
        if (block->kind == RM_BLOCK_TABLE)
            print_table(terminal, &block->table);
        else if (block->kind == RM_BLOCK_CARD)
            print_line(terminal, block, indent, 0);
        else
            print_line(terminal, block, block->kind == RM_BLOCK_CARD_LINE ? indent + 4 : indent,
                       lead_width);
    }
}

static bool is_heading(const struct rm_block *block)
{
    return block->kind <= RM_BLOCK_SUBSECTION;
}

void rm_doc_print(struct rm_document *doc, FILE *stream)
{
    struct terminal terminal = { stream, rm_or_empty(doc->label), SIZE_MAX };
    struct winsize window;
    size_t indent = 0;

    if (ioctl(fileno(stream), TIOCGWINSZ, &window) == 0 && window.ws_col > 0)
        terminal.width = RM_MIN(window.ws_col - strlen(terminal.label), MAX_WIDTH);
    for (size_t i = 0, end; i < doc->count; i = end) {
        const struct rm_block *block = &doc->blocks[i];

        end = rm_doc_group_end(doc, i);
        if (i > 0 && !doc->label && !is_heading(block - 1) && block->kind != RM_BLOCK_ASIDE)
            end_line(&terminal);
        /* A terminal has one level of heading, so of two in a row only the second is printed. */
        if (!is_heading(block) || end == doc->count || !is_heading(block + 1))
            print_group(&terminal, block, doc->blocks + end, is_heading(block) ? 0 : indent);
        if (is_heading(block))
            indent = INDENT;
    }
    fflush(stream);
    rm_doc_clear(doc);
}

void rm_sheet_print(struct rm_sheet *sheet, FILE *stream)
{
    print_table(&(struct terminal){ stream, "", SIZE_MAX }, sheet);
    rm_sheet_clear(sheet);
}
