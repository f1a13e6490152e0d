#include "reports/document/document.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "reports/document/escape.h"

static struct rm_block *new_block(struct rm_document *doc, enum rm_block_kind kind)
{
    struct rm_block *block = RM_APPEND(doc->blocks, doc->count);

    block->kind = kind;
    return block;
}

/* The last block if it is of this kind, else a new one. */
static struct rm_buffer *continued(struct rm_document *doc, enum rm_block_kind kind)
{
    if (doc->count > 0 && doc->blocks[doc->count - 1].kind == kind)
        return &doc->blocks[doc->count - 1].markdown;
    return &new_block(doc, kind)->markdown;
}

static void add_line(struct rm_buffer *out, const char *marker, const char *lead, const char *text)
{
    rm_buffer_add(out, marker);
    if (lead) {
        rm_buffer_add(out, "**");
        rm_add_markdown(out, lead);
        /* Bold cannot end after a space. */
        while (out->text[out->length - 1] == ' ')
            out->text[--out->length] = '\0';
        rm_buffer_add(out, *text ? "** " : "**");
    }
    rm_add_sentence(out, text);
    rm_buffer_add(out, "\n");
}

__attribute__((format(printf, 4, 0))) static void
add_formatted(struct rm_buffer *out, const char *marker, const char *lead, const char *format,
              va_list arguments)
{
    char *text;

    text = rm_vformat(format, arguments);
    add_line(out, marker, lead, text);
    free(text);
}

static void add_heading(struct rm_block *block, const char *marker, const char *text)
{
    block->title = rm_strdup(text);
    add_line(&block->markdown, marker, NULL, text);
}

void rm_doc_title(struct rm_document *doc, const char *text)
{
    add_heading(new_block(doc, RM_BLOCK_TITLE), "# ", text);
}

void rm_doc_section(struct rm_document *doc, const char *text)
{
    add_heading(new_block(doc, RM_BLOCK_SECTION), "## ", text);
}

void rm_doc_subsection(struct rm_document *doc, const char *text)
{
    add_line(&new_block(doc, RM_BLOCK_TEXT)->markdown, "### ", NULL, text);
}

void rm_doc_text(struct rm_document *doc, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    add_formatted(&new_block(doc, RM_BLOCK_TEXT)->markdown, "", NULL, format, arguments);
    va_end(arguments);
}

void rm_doc_aside(struct rm_document *doc, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    add_formatted(&new_block(doc, RM_BLOCK_ASIDE)->markdown, "", NULL, format, arguments);
    va_end(arguments);
}

void rm_doc_item(struct rm_document *doc, const char *lead, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    add_formatted(continued(doc, RM_BLOCK_LIST), "- ", lead, format, arguments);
    va_end(arguments);
}

void rm_doc_code_item(struct rm_document *doc, const char *lead, const char *code)
{
    struct rm_buffer *out = continued(doc, RM_BLOCK_LIST);

    rm_buffer_add(out, "- **");
    rm_add_markdown(out, lead);
    rm_buffer_add(out, "** ");
    rm_add_code_span(out, code);
    rm_buffer_add(out, "\n");
}

void rm_doc_code(struct rm_document *doc, const char *text)
{
    rm_add_code_block(&new_block(doc, RM_BLOCK_TEXT)->markdown, text);
}

void rm_doc_banner(struct rm_document *doc, enum rm_tone tone, const char *lead, const char *text)
{
    struct rm_block *block = new_block(doc, RM_BLOCK_BANNER);

    block->tone = tone;
    add_line(&block->markdown, "> ", lead, text);
}

void rm_doc_notice(struct rm_document *doc, const char *lead, const char *text)
{
    add_line(&new_block(doc, RM_BLOCK_NOTICE)->markdown, "", lead, text);
}

void rm_doc_tile(struct rm_document *doc, const char *label, const char *value, const char *detail)
{
    struct rm_buffer *out = continued(doc, RM_BLOCK_TILES);

    rm_buffer_add(out, "- ");
    rm_add_markdown(out, label);
    add_line(out, ": ", value, detail);
}

void rm_doc_card(struct rm_document *doc, enum rm_tone tone, const char *title)
{
    struct rm_block *block = new_block(doc, RM_BLOCK_CARD);

    block->tone = tone;
    add_line(&block->markdown, "### ", NULL, title);
}

void rm_doc_card_line(struct rm_document *doc, const char *label, const char *text)
{
    if (text)
        add_line(continued(doc, RM_BLOCK_CARD), "\n", label, text);
}

void rm_doc_card_code(struct rm_document *doc, const char *text)
{
    if (!text)
        return;
    rm_buffer_add(continued(doc, RM_BLOCK_CARD), "\n");
    rm_add_code_block(continued(doc, RM_BLOCK_CARD), text);
}

void rm_doc_folded_table(struct rm_document *doc, const char *title, struct rm_sheet *sheet)
{
    if (rm_sheet_rows(sheet) > 0) {
        struct rm_block *block = new_block(doc, RM_BLOCK_TABLE);

        block->title = title ? rm_strdup(title) : NULL;
        rm_sheet_add_markdown(sheet, &block->markdown);
    }
    rm_sheet_clear(sheet);
}

void rm_doc_table(struct rm_document *doc, struct rm_sheet *sheet)
{
    rm_doc_folded_table(doc, NULL, sheet);
}

static void add_figure(struct rm_document *doc, const char *name, const char *title, char *svg,
                       char *csv)
{
    struct rm_block *block = new_block(doc, RM_BLOCK_FIGURE);
    struct rm_buffer *out = &block->markdown;

    block->name = rm_format("report-%s", name);
    block->title = rm_strdup(title);
    block->svg = svg;
    block->csv = csv;
    rm_buffer_add(out, svg ? "![" : "");
    rm_add_markdown(out, title);
    if (svg)
        rm_buffer_printf(out, "](%s.svg)", block->name);
    if (csv)
        rm_buffer_printf(out, "\n\nData: [%s.csv](%s.csv)", block->name, block->name);
    rm_buffer_add(out, "\n");
}

void rm_doc_chart(struct rm_document *doc, struct rm_chart *chart, struct rm_sheet *data)
{
    char *svg = doc->no_plots.status == RM_OK ? rm_chart_svg(chart, &doc->no_plots) : NULL;

    add_figure(doc, chart->name, chart->title, svg, rm_sheet_csv(data));
    rm_chart_clear(chart);
    rm_sheet_clear(data);
}

void rm_doc_data(struct rm_document *doc, const char *name, const char *title,
                 struct rm_sheet *data)
{
    add_figure(doc, name, title, NULL, rm_sheet_csv(data));
    rm_sheet_clear(data);
}

void rm_doc_drawing(struct rm_document *doc, const char *name, const char *title, char *svg)
{
    add_figure(doc, name, title, svg, NULL);
}

void rm_doc_finish(struct rm_document *doc, struct rm_findings *notices)
{
    static const char remedy[] = "Install gnuplot 5.4 or later (the package gnuplot-nox or "
                                 "gnuplot), and write the report again.";
    struct rm_block notice;
    size_t at = 0;
    char *text;

    if (doc->no_plots.status == RM_OK)
        return;
    rm_warn_with(notices, RM_ID_NO_PLOTS, remedy, "The report has tables in place of plots: %s.",
                 doc->no_plots.text);
    text = rm_format("%s, so tables stand in for them. %s", doc->no_plots.text, remedy);
    rm_doc_notice(doc, "No plots:", text);
    free(text);

    while (at + 2 < doc->count && doc->blocks[at].kind != RM_BLOCK_BANNER)
        at++;
    notice = doc->blocks[doc->count - 1];
    at++;
    memmove(&doc->blocks[at + 1], &doc->blocks[at], (doc->count - 1 - at) * sizeof(notice));
    doc->blocks[at] = notice;
}

char *rm_doc_markdown(const struct rm_document *doc)
{
    struct rm_buffer out = { 0 };

    for (size_t i = 0; i < doc->count; i++) {
        const struct rm_block *block = &doc->blocks[i];

        rm_buffer_add(&out, i ? "\n" : "");
        if (block->kind == RM_BLOCK_TABLE && block->title) {
            add_line(&out, "", block->title, "");
            rm_buffer_add(&out, "\n");
        }
        rm_buffer_add(&out, rm_buffer_text(&block->markdown));
    }
    return rm_buffer_take(&out);
}

void rm_doc_clear(struct rm_document *doc)
{
    for (size_t i = 0; i < doc->count; i++) {
        rm_buffer_clear(&doc->blocks[i].markdown);
        free(doc->blocks[i].title);
        free(doc->blocks[i].name);
        free(doc->blocks[i].svg);
        free(doc->blocks[i].csv);
    }
    free(doc->blocks);
    *doc = (struct rm_document){ 0 };
}
