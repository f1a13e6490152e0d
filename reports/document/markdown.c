/* The Markdown back end, in GitHub's flavour. */
#include <stdlib.h>

#include "reports/document/document.h"
#include "reports/document/escape.h"

static void add_bold(struct rm_buffer *out, const char *text)
{
    rm_buffer_add(out, "**");
    rm_add_markdown(out, text);
    /* Bold cannot end after a space. */
    while (out->text[out->length - 1] == ' ')
        out->text[--out->length] = '\0';
    rm_buffer_add(out, "**");
}

static void add_line(struct rm_buffer *out, const struct rm_block *block)
{
    static const char *const markers[RM_BLOCK_CODE] = {
        [RM_BLOCK_TITLE] = "# ",  [RM_BLOCK_SECTION] = "## ", [RM_BLOCK_SUBSECTION] = "### ",
        [RM_BLOCK_BANNER] = "> ", [RM_BLOCK_CARD] = "### ",   [RM_BLOCK_ITEM] = "- ",
        [RM_BLOCK_TILE] = "- ",
    };
    const char *marker = markers[block->kind], *bold = block->value ? block->value : block->lead;

    rm_buffer_add(out, marker ? marker : out->length ? "\n" : "");
    if (block->value) {
        rm_add_markdown(out, block->lead);
        rm_buffer_add(out, ": ");
    }
    if (bold)
        add_bold(out, bold);
    if (block->text && *block->text) {
        rm_buffer_add(out, bold ? " " : "");
        rm_add_sentence(out, block->text);
    }
    if (block->code && marker) {
        rm_buffer_add(out, " ");
        rm_add_code_span(out, block->code);
    }
    rm_buffer_add(out, "\n");
    if (block->code && !marker) {
        rm_buffer_add(out, "\n");
        rm_add_code_block(out, block->code);
    }
}

static void add_table(struct rm_buffer *out, const struct rm_sheet *sheet)
{
    static const char *const rules[] = { "", "|---", "|--:" };
    enum rm_column_kind *kinds = rm_sheet_kinds(sheet);

    for (size_t row = 0; row <= rm_sheet_rows(sheet); row++) {
        for (size_t column = 0; column < sheet->columns; column++) {
            if (kinds[column] == RM_COLUMN_EMPTY)
                continue;
            rm_buffer_add(out, "| ");
            rm_add_markdown(out, sheet->cells[row * sheet->columns + column]);
            rm_buffer_add(out, " ");
        }
        rm_buffer_add(out, "|\n");
        for (size_t column = 0; row == 0 && column < sheet->columns; column++)
            rm_buffer_add(out, rules[kinds[column]]);
        rm_buffer_add(out, row == 0 ? "|\n" : "");
    }
    free(kinds);
}

static void add_figure(struct rm_buffer *out, const struct rm_block *block)
{
    rm_buffer_add(out, block->svg ? "![" : "");
    rm_add_markdown(out, block->text);
    if (block->svg)
        rm_buffer_printf(out, "](%s.svg)", block->name);
    if (block->csv)
        rm_buffer_printf(out, "\n\nData: [%s.csv](%s.csv)", block->name, block->name);
    rm_buffer_add(out, "\n");
}

char *rm_doc_group_markdown(const struct rm_document *doc, size_t first)
{
    struct rm_buffer out = { 0 }, code = { 0 };

    for (size_t i = first, end = rm_doc_group_end(doc, first); i < end; i++) {
        const struct rm_block *block = &doc->blocks[i];

        if (block->kind == RM_BLOCK_TABLE)
            add_table(&out, &block->table);
        else if (block->kind == RM_BLOCK_FIGURE)
            add_figure(&out, block);
        else if (block->kind == RM_BLOCK_CODE)
            rm_buffer_join(&code, "\n", block->code);
        else
            add_line(&out, block);
    }
    if (code.text)
        rm_add_code_block(&out, code.text);
    rm_buffer_clear(&code);
    return rm_buffer_take(&out);
}

char *rm_doc_markdown(const struct rm_document *doc)
{
    struct rm_buffer out = { 0 };

    for (size_t i = 0; i < doc->count; i = rm_doc_group_end(doc, i)) {
        char *group = rm_doc_group_markdown(doc, i);

        rm_buffer_add(&out, i ? "\n" : "");
        if (doc->blocks[i].kind == RM_BLOCK_TABLE && doc->blocks[i].text) {
            add_bold(&out, doc->blocks[i].text);
            rm_buffer_add(&out, "\n\n");
        }
        rm_buffer_add(&out, group);
        free(group);
    }
    return rm_buffer_take(&out);
}
