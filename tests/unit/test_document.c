#include "tests/unit/unit.h"

#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/random.h"
#include "base/text.h"
#include "reports/document/document.h"
#include "reports/document/escape.h"
#include "reports/document/gnuplot_svg.h"
#include "reports/figures/figures.h"

/* What cmark makes of plain text. */
static char *as_html(const char *text)
{
    struct rm_buffer out = { 0 };

    for (; text && *text; text++) {
        const char *entity = *text == '&'   ? "&amp;"
                             : *text == '<' ? "&lt;"
                             : *text == '>' ? "&gt;"
                             : *text == '"' ? "&quot;"
                                            : NULL;

        rm_buffer_add_bytes(&out, entity ? entity : text, entity ? strlen(entity) : 1);
    }
    return rm_buffer_take(&out);
}

static void assert_wrapped(const char *page, const char *before, const char *text,
                           const char *after)
{
    char *inside = as_html(text), *wanted = rm_format("%s%s%s", before, inside, after);

    assert_contains(page, wanted);
    free(wanted);
    free(inside);
}

static void any_text_reads_as_it_was_written(void **state)
{
    static const char *const pieces[] = {
        "*",     "**", "_", "__", "`", "```", "[", "](x)", "![", "<", "<b>", ">", "|", "&",
        "&amp;", "\\", "#", "~~", "-", "+",   "=", "1.",   "2)", "a", "a b", "é", "\""
    };
    struct rm_random random = { 7 };

    for (int trial = 0; trial < 1500; trial++) {
        struct rm_sheet sheet = rm_sheet_make("Name");
        struct rm_document doc = { 0 };
        struct rm_buffer joined = { 0 };
        char *text, *page;

        for (size_t n = 1 + rm_random_below(&random, 6); n > 0; n--)
            rm_buffer_add(&joined, pieces[rm_random_below(&random, RM_COUNT(pieces))]);
        text = rm_buffer_take(&joined);
        rm_doc_text(&doc, "%s", text);
        rm_doc_subsection(&doc, text);
        rm_doc_item(&doc, text, "%s", text);
        RM_DOC(&doc, CODE, .code = text);
        RM_DOC(&doc, ITEM, "Run", .code = text);
        rm_sheet_add(&sheet, text);
        rm_doc_table(&doc, NULL, sheet);

        page = rm_doc_html(&doc);
        assert_wrapped(page, "<p>", text, "</p>");
        assert_wrapped(page, "<h3>", text, "</h3>");
        assert_wrapped(page, "<li><strong>", text, "</strong> ");
        assert_wrapped(page, "</strong> ", text, "</li>");
        assert_wrapped(page, "<pre><code>", text, "\n</code></pre>");
        assert_wrapped(page, "</strong> <code>", text, "</code></li>");
        assert_wrapped(page, "<td>", text, "</td>");
        free(page);
        free(text);
        rm_doc_clear(&doc);
    }
}

static void escaping_spares_ordinary_names_and_replaces_bad_bytes(void **state)
{
    struct rm_buffer markdown = { 0 }, xml = { 0 };

    rm_add_markdown(&markdown, "\n  gpu-001 mlx5_10 (1.5)\n# www.x http://y");
    assert_string_equal(markdown.text, "gpu-001 mlx5_10 (1.5) \\# www\\.x http\\://y");
    rm_add_xml(&xml, "é\x01\xff\xc0\xaf\xed\xa0\x80<'");
    assert_string_equal(xml.text, "é ??????&lt;&#39;");
    rm_buffer_clear(&markdown);
    rm_buffer_clear(&xml);
}

static void a_long_name_keeps_both_ends(void **state)
{
    char *shortened = rm_text_shorten("ééécluster-node-0047", 9),
         *whole = rm_text_shorten("ééé", 3);

    assert_string_equal(shortened, "éééc…0047");
    assert_string_equal(whole, "ééé");
    free(shortened);
    free(whole);
}

/* Clears the document. The caller frees the text. */
static char *printed(struct rm_document *doc)
{
    char *text = NULL;
    size_t length;
    FILE *stream = open_memstream(&text, &length);

    rm_doc_print(doc, stream);
    fclose(stream);
    return text;
}

static void a_table_drops_empty_columns_and_aligns_figures(void **state)
{
    struct rm_sheet sheet = rm_sheet_make("Host|Note|Rate");
    struct rm_document doc = { 0 };
    char *markdown, *text;

    rm_sheet_add(&sheet, "é", NULL);
    rm_sheet_numbers(&sheet, 12345678);
    rm_sheet_add(&sheet, "b", NULL, "9");
    rm_doc_table(&doc, NULL, sheet);
    markdown = rm_doc_markdown(&doc);
    text = printed(&doc);
    assert_string_equal(markdown, "| Host | Rate |\n|---|--:|\n| é | 12345678 |\n| b | 9 |\n");
    assert_string_equal(text, "  Host      Rate\n  é     12345678\n  b            9\n");
    free(markdown);
    free(text);
}

static void no_control_character_reaches_a_terminal(void **state)
{
    static const char odd[] = "a\033[2J\r\n\x7f\xc2\x9bz";
    struct rm_document doc = { .brief = true, .label = "> " };
    struct rm_sheet sheet = rm_sheet_make("Name");
    char *text;

    rm_doc_text(&doc, "%s", odd);
    RM_DOC(&doc, FIELD, "Next:", .code = odd);
    rm_sheet_add(&sheet, odd);
    rm_doc_table(&doc, odd, sheet);
    text = printed(&doc);
    assert_string_equal(text, "> a [2J    z\n> Next: a [2J    z\n> a [2J    z\n>   Name\n"
                              ">   a [2J    z\n");
    free(text);
}

static void gnuplots_svg_gets_its_text_ids_and_colours(void **state)
{
    struct rm_names texts = { 0 };
    struct rm_buffer out = { 0 };
    struct rm_error err = { 0 };

    rm_names_add(&texts, "<a&b>");
    assert_true(rm_add_gnuplot_svg(&out,
                                   "<svg><title>x</title><g></g><circle id='p' fill='black'/>"
                                   "<use xlink:href='#p' color='rgb(  0, 114, 178)'/>"
                                   "<text>T0</text><text>T1</text></svg>",
                                   "ports", &texts, &err));
    assert_string_equal(out.text, "<circle id=\"ports-p\" fill=\"currentColor\"/>"
                                  "<use href=\"#ports-p\" color=\"#0072b2\"/>"
                                  "<text>&lt;a&amp;b&gt;</text>\n<text>T1</text>\n");
    assert_false(rm_add_gnuplot_svg(&out, "<svg><g>", "ports", &texts, &err));
    rm_names_clear(&texts);
    rm_buffer_clear(&out);
}

static void a_line_plot_gives_medians_in_order_of_size(void **state)
{
    struct rm_figure figure = { "x", "Title", "", "measured", "Bandwidth", RM_NETWORK_RATE };
    struct rm_document doc = { .no_plots = { RM_UNFINISHED } };
    struct rm_bins bins = { 0 };
    char *markdown;

    rm_bins_add_at(&bins, 1e9, 4096, "=PIX");
    rm_bins_add_at(&bins, 9e9, 4096, "=PIX");
    rm_bins_add_at(&bins, 2e9, 4096, "=PIX");
    rm_bins_add_at(&bins, 5e8, 512, "=PIX");
    rm_add_lines(&doc, &figure, NULL, &bins);
    markdown = rm_doc_markdown(&doc);
    assert_contains(doc.blocks[0].csv, ",512,500000000,1,measured\n");
    assert_contains(doc.blocks[0].csv, ",4096,2000000000,3,measured\n");
    assert_null(strstr(doc.blocks[0].csv, "\n="));
    assert_contains(markdown, "| 512 B | 4.00 |\n| 4 KiB | 16.0 |\n");
    free(markdown);
    rm_doc_clear(&doc);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(any_text_reads_as_it_was_written),
        cmocka_unit_test(escaping_spares_ordinary_names_and_replaces_bad_bytes),
        cmocka_unit_test(a_long_name_keeps_both_ends),
        cmocka_unit_test(a_table_drops_empty_columns_and_aligns_figures),
        cmocka_unit_test(no_control_character_reaches_a_terminal),
        cmocka_unit_test(gnuplots_svg_gets_its_text_ids_and_colours),
        cmocka_unit_test(a_line_plot_gives_medians_in_order_of_size),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
