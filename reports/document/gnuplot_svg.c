#include "reports/document/gnuplot_svg.h"

#include <expat.h>
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/printable.h"
#include "base/text.h"
#include "base/units.h"

enum { MAX_DEPTH = 16 };

struct rewriter {
    struct rm_buffer *out;
    const char *prefix;
    const struct rm_names *texts;
    struct rm_buffer text;
    int depth, hidden_from; /* the depth of the element that is being left out, or 0 */
    struct {
        size_t start, content; /* where the open element and its content begin in `out` */
    } open[MAX_DEPTH];
};

static const char *attribute(const char **attributes, const char *name)
{
    for (; *attributes; attributes += 2)
        if (strcmp(attributes[0], name) == 0)
            return attributes[1];
    return NULL;
}

static bool is_wanted(const char *element, const char **attributes)
{
    static const char *const kept[] = { "g",       "defs", "path",  "rect", "circle",
                                        "polygon", "use",  "tspan", "text", NULL };
    const char *outline = attribute(attributes, "d");

    /* A path that only moves draws nothing; gnuplot writes these for ticks of length 0. */
    if (outline && !strpbrk(outline, "Lhvl"))
        return false;
    return rm_text_choice(element, kept) >= 0;
}

static void add_colour(struct rm_buffer *out, const char *value)
{
    unsigned long rgb = 0;
    const char *at = value + strlen("rgb");

    for (int part = 0; part < 3 && *at; part++) {
        char *end;

        rgb = rgb << 8 | (strtoul(at + 1, &end, 10) & 0xff);
        at = end;
    }
    if (rgb == 0)
        rm_buffer_add(out, "currentColor");
    else
        rm_buffer_printf(out, "#%06lx", rgb);
}

static void add_attribute(struct rewriter *rewriter, const char *name, const char *value)
{
    struct rm_buffer *out = rewriter->out;
    bool is_link = rm_text_ends(name, "href");

    /* The picture sets the font, and the page sets the text colour. */
    if (rm_text_starts(name, "font-") || strcmp(name, "class") == 0 ||
        (strcmp(name, "color") == 0 && !rm_text_starts(value, "rgb(")))
        return;
    rm_buffer_printf(out, " %s=\"", is_link ? "href" : name);
    if (is_link || strcmp(name, "id") == 0) {
        rm_buffer_printf(out, "%s%s-", is_link ? "#" : "", rewriter->prefix);
        rm_add_xml(out, value + (*value == '#'));
    } else if (rm_text_starts(value, "rgb(")) {
        add_colour(out, value);
    } else {
        rm_add_xml(out, strcmp(value, "black") == 0 ? "currentColor" : value);
    }
    rm_buffer_add(out, "\"");
}

static void XMLCALL start_element(void *data, const char *element, const char **attributes)
{
    struct rewriter *rewriter = data;
    int depth = ++rewriter->depth;

    if (depth == 1 || rewriter->hidden_from)
        return;
    if (depth >= MAX_DEPTH || !is_wanted(element, attributes)) {
        rewriter->hidden_from = depth;
        return;
    }
    rewriter->open[depth].start = rewriter->out->length;
    rm_buffer_printf(rewriter->out, "<%s", element);
    for (; *attributes; attributes += 2)
        if (strcmp(element, "g") != 0 || strcmp(attributes[0], "id") != 0)
            add_attribute(rewriter, attributes[0], attributes[1]);
    rm_buffer_add(rewriter->out, ">");
    rewriter->open[depth].content = rewriter->out->length;
    rm_buffer_clear(&rewriter->text);
}

static void add_text(struct rewriter *rewriter)
{
    char *whole = rm_buffer_take(&rewriter->text);
    const char *text = rm_text_trim(whole);
    int64_t index;

    if (rm_text_starts(text, RM_TOKEN) && rm_parse_int(text + strlen(RM_TOKEN), &index) &&
        index >= 0 && (size_t)index < rewriter->texts->count)
        text = rewriter->texts->items[index];
    rm_add_xml(rewriter->out, text);
    free(whole);
}

static void cut(struct rm_buffer *buffer, size_t length)
{
    buffer->length = length;
    buffer->text[length] = '\0';
}

static void XMLCALL end_element(void *data, const char *element)
{
    struct rewriter *rewriter = data;
    struct rm_buffer *out = rewriter->out;
    int depth = rewriter->depth--;

    if (depth == 1 || rewriter->hidden_from) {
        if (rewriter->hidden_from == depth)
            rewriter->hidden_from = 0;
        return;
    }
    add_text(rewriter);
    if (out->length > rewriter->open[depth].content) {
        rm_buffer_printf(out, "</%s>\n", element);
    } else if (strcmp(element, "g") == 0) {
        cut(out, rewriter->open[depth].start);
    } else {
        cut(out, out->length - 1);
        rm_buffer_add(out, "/>");
    }
}

static void XMLCALL characters(void *data, const char *bytes, int length)
{
    struct rewriter *rewriter = data;

    if (!rewriter->hidden_from)
        rm_buffer_add_bytes(&rewriter->text, bytes, length);
}

bool rm_add_gnuplot_svg(struct rm_buffer *out, const char *svg, const char *prefix,
                        const struct rm_names *texts, struct rm_error *err)
{
    struct rewriter rewriter = { .out = out, .prefix = prefix, .texts = texts };
    XML_Parser parser = rm_allocated(XML_ParserCreate(NULL));
    bool parsed;

    XML_SetUserData(parser, &rewriter);
    XML_SetElementHandler(parser, start_element, end_element);
    XML_SetCharacterDataHandler(parser, characters);
    parsed = XML_Parse(parser, svg, (int)strlen(svg), true) == XML_STATUS_OK ||
             rm_fail(err, "gnuplot wrote no SVG (%s)", XML_ErrorString(XML_GetErrorCode(parser)));
    XML_ParserFree(parser);
    rm_buffer_clear(&rewriter.text);
    return parsed;
}
