#include "reports/document/picture.h"

#include <stdlib.h>
#include <string.h>

#include "reports/document/escape.h"

enum { MARGIN = 8, LINE = 19, SWATCH = 22 };

void rm_svg_text(struct rm_buffer *out, double x, double y, enum rm_anchor anchor,
                 enum rm_colour colour, const char *attributes, const char *text)
{
    static const char *const anchors[] = { "", " text-anchor=\"middle\"", " text-anchor=\"end\"" };

    rm_buffer_printf(out, "<text x=\"%.1f\" y=\"%.1f\" fill=\"#%06x\"%s%s%s>", x, y,
                     rm_colour_rgb(colour), anchors[anchor], *attributes ? " " : "", attributes);
    rm_add_xml(out, text);
    rm_buffer_add(out, "</text>");
}

static void add_swatch(struct rm_buffer *out, double x, double y, struct rm_look look)
{
    static const char *const shapes[] = {
        [RM_MARK_NONE] = "",
        [RM_MARK_DOT] = "<circle r=\"3\"/>",
        [RM_MARK_SQUARE] = "<path d=\"M-3,-3h6v6h-6z\"/>",
        [RM_MARK_TRIANGLE] = "<path d=\"M0,-4l4,6h-8z\"/>",
        [RM_MARK_DIAMOND] = "<path d=\"M0,-4l4,4l-4,4l-4,-4z\"/>",
        [RM_MARK_RING] = "<circle r=\"3\" fill=\"none\"/>",
        [RM_MARK_CROSS] = "<path d=\"M-3,-3l6,6m0,-6l-6,6\"/>",
    };
    unsigned rgb = rm_colour_rgb(look.colour);

    rm_buffer_printf(out, "<g transform=\"translate(%.1f,%.1f)\" fill=\"#%06x\" stroke=\"#%06x\">",
                     x + SWATCH / 2.0, y, rgb, rgb);
    if (look.stroke != RM_STROKE_NONE)
        rm_buffer_printf(out, "<path d=\"M-11,0h22\" stroke-width=\"2\"%s/>",
                         look.stroke == RM_STROKE_DASHED ? " stroke-dasharray=\"5,3.5\"" : "");
    else if (look.marker == RM_MARK_NONE)
        rm_buffer_add(out, "<path d=\"M-4,-6h13v12h-13z\" stroke=\"none\"/>");
    rm_buffer_printf(out, "%s</g>", shapes[look.marker]);
}

/* Returns the baseline of the last line. */
static int add_legend(struct rm_buffer *out, const struct rm_picture *picture, int y)
{
    double x = RM_PICTURE_WIDTH;

    for (size_t i = 0; i < picture->legend_count; i++) {
        char *name = rm_text_shorten(picture->legend[i].name, RM_LEGEND_WIDTH);
        double width = SWATCH + 4 + 6.8 * rm_text_width(name);

        if (x + width > RM_PICTURE_WIDTH - MARGIN) {
            x = MARGIN;
            y += i == 0 ? LINE + 4 : LINE;
        }
        add_swatch(out, x, y - 4, picture->legend[i].look);
        rm_svg_text(out, x + SWATCH + 4, y, RM_ANCHOR_START, RM_INK, "font-size=\"12\"", name);
        x += width + 10;
        free(name);
    }
    return y;
}

char *rm_picture_svg(const struct rm_picture *picture)
{
    struct rm_buffer head = { 0 }, out = { 0 };
    char *origin = rm_text_shorten(picture->origin, 80);
    int top, height;

    rm_svg_text(&head, MARGIN, LINE, RM_ANCHOR_START, RM_INK, "font-weight=\"bold\"",
                picture->title);
    rm_svg_text(&head, MARGIN, 2 * LINE, RM_ANCHOR_START, RM_MUTED, "font-size=\"12\"", origin);
    top = add_legend(&head, picture, 2 * LINE) + 8;
    height = top + picture->body_height;

    rm_buffer_printf(&out,
                     "<svg xmlns=\"http://www.w3.org/2000/svg\" viewBox=\"0 0 %d %d\" width=\"%d\" "
                     "height=\"%d\" font-family=\"system-ui,sans-serif\" font-size=\"%d\" "
                     "color=\"#%06x\" role=\"img\" aria-label=\"",
                     RM_PICTURE_WIDTH, height, RM_PICTURE_WIDTH, height, RM_PICTURE_FONT,
                     rm_colour_rgb(RM_INK));
    rm_add_xml(&out, picture->title);
    rm_buffer_printf(&out, "\">\n<rect width=\"100%%\" height=\"100%%\" fill=\"#%06x\"/>\n%s\n",
                     rm_colour_rgb(RM_PAPER), rm_buffer_text(&head));
    rm_buffer_printf(&out, "<g transform=\"translate(0,%d)\">\n%s</g>\n</svg>\n", top,
                     picture->body);
    rm_buffer_clear(&head);
    free(origin);
    return rm_buffer_take(&out);
}

char *rm_picture_file(const char *svg)
{
    const char *inside = strchr(svg, '\n') + 1;
    struct rm_buffer out = { 0 };

    rm_buffer_add_bytes(&out, svg, inside - svg);
    rm_buffer_add(&out, "<style>");
    rm_add_dark_colours(&out);
    rm_buffer_printf(&out, "</style>\n%s", inside);
    return rm_buffer_take(&out);
}
