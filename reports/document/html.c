/* The HTML back end. cmark-gfm renders each group of blocks from its Markdown. */
#include <cmark-gfm-core-extensions.h>
#include <cmark-gfm.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "reports/document/assets.h"
#include "reports/document/document.h"
#include "reports/document/escape.h"

static const char *const kind_classes[] = {
    [RM_BLOCK_TITLE] = "title", [RM_BLOCK_SECTION] = "section", [RM_BLOCK_TEXT] = "text",
    [RM_BLOCK_ASIDE] = "aside", [RM_BLOCK_BANNER] = "banner",   [RM_BLOCK_NOTICE] = "notice",
    [RM_BLOCK_TILE] = "tiles",  [RM_BLOCK_ITEM] = "list",       [RM_BLOCK_CARD] = "card",
    [RM_BLOCK_TABLE] = "table", [RM_BLOCK_SUBSECTION] = "text", [RM_BLOCK_FIELD] = "text",
    [RM_BLOCK_CODE] = "text",
};
static const char *const tone_classes[] = { "", " good", " warn", " bad" };

/* Frees `markdown`. With `wraps`, a line may end after any comma, as a host list needs. */
static void add_rendered(struct rm_buffer *out, char *markdown, bool wraps)
{
    cmark_parser *parser = cmark_parser_new(CMARK_OPT_DEFAULT);
    cmark_node *root;
    char *html;

    cmark_gfm_core_extensions_ensure_registered();
    cmark_parser_attach_syntax_extension(parser, cmark_find_syntax_extension("table"));
    cmark_parser_feed(parser, markdown, strlen(markdown));
    root = cmark_parser_finish(parser);
    html = cmark_render_html(root, CMARK_OPT_DEFAULT, cmark_parser_get_syntax_extensions(parser));
    for (const char *at = html; *at;) {
        size_t length = strcspn(at, wraps ? "," : "");

        rm_buffer_add_bytes(out, at, length);
        rm_buffer_add(out, at[length] ? ",<wbr>" : "");
        at += length + (at[length] != '\0');
    }
    free(html);
    cmark_node_free(root);
    cmark_parser_free(parser);
    free(markdown);
}

/* The CSV data is embedded, because the page is often forwarded alone. */
static void add_figure(struct rm_buffer *out, const struct rm_block *block)
{
    rm_buffer_printf(out, "<figure id=\"%s\"%s>\n%s", block->name,
                     block->svg ? "" : " class=\"undrawn\"", rm_or_empty(block->svg));
    if (block->csv) {
        rm_buffer_add(out, "<figcaption>");
        if (!block->svg)
            rm_add_xml(out, block->text);
        rm_buffer_printf(out, " <a download=\"%s.csv\" href=\"data:text/csv;charset=utf-8,",
                         block->name);
        rm_add_percent_encoded(out, block->csv);
        rm_buffer_add(out, "\">Data as CSV</a></figcaption>\n");
    }
    rm_buffer_add(out, "</figure>\n");
}

static void add_group(struct rm_buffer *out, const struct rm_document *doc, size_t index)
{
    const struct rm_block *block = &doc->blocks[index];
    bool folded = block->kind == RM_BLOCK_TABLE && block->text;

    if (block->kind == RM_BLOCK_FIGURE) {
        add_figure(out, block);
        return;
    }
    if (folded) {
        rm_buffer_printf(out, "<details%s><summary>", doc->no_plots.status ? " open" : "");
        rm_add_xml(out, block->text);
        rm_buffer_add(out, "</summary>\n");
    }
    rm_buffer_printf(out, "<div class=\"%s%s%s\"", kind_classes[block->kind],
                     block->table.wraps ? " wraps" : "", tone_classes[block->tone]);
    if (block->kind == RM_BLOCK_SECTION)
        rm_buffer_printf(out, " id=\"section-%zu\"", index);
    rm_buffer_add(out, ">\n");
    add_rendered(out, rm_doc_group_markdown(doc, index), block->table.wraps);
    rm_buffer_add(out, folded ? "</div></details>\n" : "</div>\n");
}

char *rm_doc_html_body(const struct rm_document *doc)
{
    struct rm_buffer out = { 0 };

    for (size_t i = 0; i < doc->count; i = rm_doc_group_end(doc, i))
        add_group(&out, doc, i);
    return rm_buffer_take(&out);
}

static void add_contents(struct rm_buffer *out, const struct rm_document *doc)
{
    rm_buffer_add(out, "<nav aria-label=\"Contents\">\n<a href=\"#top\">Summary</a>\n");
    for (size_t i = 0; i < doc->count; i++) {
        if (doc->blocks[i].kind != RM_BLOCK_SECTION)
            continue;
        rm_buffer_printf(out, "<a href=\"#section-%zu\">", i);
        rm_add_xml(out, doc->blocks[i].text);
        rm_buffer_add(out, "</a>\n");
    }
    rm_buffer_add(out, "</nav>\n");
}

char *rm_doc_html(const struct rm_document *doc)
{
    char *body = rm_doc_html_body(doc);
    struct rm_buffer out = { 0 };

    rm_buffer_add(&out,
                  "<!DOCTYPE html>\n<html lang=\"en\">\n<head>\n<meta charset=\"utf-8\">\n"
                  "<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n"
                  "<meta http-equiv=\"Content-Security-Policy\" "
                  "content=\"default-src 'none'; style-src 'unsafe-inline'; img-src data:\">\n"
                  "<meta name=\"generator\" content=\"railmap " RM_VERSION "\">\n"
                  "<link rel=\"icon\" href=\"data:,\">\n<title>");
    rm_add_xml(&out, doc->count > 0 && doc->blocks[0].text ? doc->blocks[0].text : "railmap");
    rm_buffer_printf(&out, "</title>\n<style>\n%s%s",
                     rm_asset_find(rm_report_assets, "base.css")->text,
                     rm_asset_find(rm_report_assets, "report.css")->text);
    rm_add_dark_colours(&out);
    rm_buffer_add(&out, "</style>\n</head>\n<body>\n");
    add_contents(&out, doc);
    rm_buffer_printf(&out, "<main id=\"top\">\n%s</main>\n</body>\n</html>\n", body);
    free(body);
    return rm_buffer_take(&out);
}
