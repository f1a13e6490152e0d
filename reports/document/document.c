#include "reports/document/document.h"

#include <stdlib.h>
#include <string.h>

void rm_doc_add(struct rm_document *doc, struct rm_block block)
{
    if ((!block.text && !block.code) || (doc->brief && block.kind == RM_BLOCK_TITLE))
        return;
    block.lead = rm_names_keep(&doc->strings, block.lead);
    block.value = rm_names_keep(&doc->strings, block.value);
    block.text = rm_names_keep(&doc->strings, block.text);
    block.code = rm_names_keep(&doc->strings, block.code);
    *RM_APPEND(doc->blocks, doc->count) = block;
}

void rm_doc_folded_table(struct rm_document *doc, const char *title, struct rm_sheet sheet)
{
    if (rm_sheet_rows(&sheet) == 0 || (doc->brief && title))
        rm_sheet_clear(&sheet);
    else
        *RM_APPEND(doc->blocks, doc->count) =
            (struct rm_block){ RM_BLOCK_TABLE, .text = rm_names_keep(&doc->strings, title),
                               .table = sheet };
}

void rm_doc_table(struct rm_document *doc, const char *title, struct rm_sheet sheet)
{
    if (rm_sheet_rows(&sheet) > 0)
        rm_doc_subsection(doc, title);
    rm_doc_folded_table(doc, NULL, sheet);
}

void rm_doc_figure(struct rm_document *doc, const char *name, const char *title, char *svg,
                   char *csv)
{
    RM_DOC(doc, FIGURE, .text = title, .name = rm_say(doc, "report-%s", name), .svg = svg,
           .csv = csv);
}

void rm_doc_chart(struct rm_document *doc, struct rm_chart *chart, struct rm_sheet *data)
{
    char *svg = doc->no_plots.status == RM_OK ? rm_chart_svg(chart, &doc->no_plots) : NULL;

    rm_doc_figure(doc, chart->name, chart->title, svg, rm_sheet_csv(data));
    rm_chart_clear(chart);
    rm_sheet_clear(data);
}

void rm_doc_finish(struct rm_document *doc, const char *redraw, struct rm_findings *notices)
{
    const char *remedy = redraw
                             ? "To draw them, copy the run's folder to a machine that has gnuplot "
                               "5.4 or later, and run this in the copy:"
                             : "To draw them, run the same command on a machine that has "
                               "gnuplot 5.4 or later.";
    struct rm_block notice;
    size_t at = 0;

    if (doc->no_plots.status == RM_OK)
        return;
    rm_warn_with(notices, RM_ID_NO_PLOTS, redraw ? rm_say(doc, "%s `%s`", remedy, redraw) : remedy,
                 "The report has tables in place of plots: %s.", doc->no_plots.text);
    RM_DOC(doc, NOTICE, "No plots:",
           .text = rm_say(doc, "%s, so tables replace them. %s", doc->no_plots.text, remedy),
           .code = redraw);

    while (at + 1 < doc->count && doc->blocks[at].kind != RM_BLOCK_SECTION)
        at++;
    notice = doc->blocks[doc->count - 1];
    memmove(&doc->blocks[at + 1], &doc->blocks[at], (doc->count - 1 - at) * sizeof(notice));
    doc->blocks[at] = notice;
}

size_t rm_doc_group_end(const struct rm_document *doc, size_t first)
{
    enum rm_block_kind kind = doc->blocks[first].kind;
    size_t end = first + 1;

    if (kind == RM_BLOCK_CARD)
        kind = RM_BLOCK_CARD_LINE;
    while (kind >= RM_BLOCK_CARD_LINE && end < doc->count && doc->blocks[end].kind == kind)
        end++;
    return end;
}

const char *rm_own(struct rm_document *doc, char *text)
{
    const char *kept = rm_names_keep(&doc->strings, text);

    free(text);
    return kept;
}

const char *rm_join_all(struct rm_document *doc, const char *separator, const char *const *parts,
                        size_t count)
{
    struct rm_buffer joined = { 0 };

    for (size_t i = 0; i < count; i++)
        if (parts[i])
            rm_buffer_join(&joined, separator, parts[i]);
    return rm_own(doc, joined.text);
}

void rm_doc_clear(struct rm_document *doc)
{
    for (size_t i = 0; i < doc->count; i++) {
        rm_sheet_clear(&doc->blocks[i].table);
        free(doc->blocks[i].svg);
        free(doc->blocks[i].csv);
    }
    free(doc->blocks);
    rm_names_clear(&doc->strings);
    *doc = (struct rm_document){ doc->brief, doc->label };
}
