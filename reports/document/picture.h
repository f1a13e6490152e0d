/* An SVG picture: a title, the origin of its numbers and a legend, above a body. */
#pragma once

#include "reports/document/palette.h"

enum { RM_PICTURE_WIDTH = 560, RM_PICTURE_FONT = 13, RM_LEGEND_WIDTH = 70 /* characters */ };

/* The width of a character of that font, in pixels, rounded up. */
#define RM_CHARACTER_WIDTH 7.4

enum rm_anchor { RM_ANCHOR_START, RM_ANCHOR_MIDDLE, RM_ANCHOR_END };
enum rm_marker {
    RM_MARK_NONE,
    RM_MARK_DOT,
    RM_MARK_SQUARE,
    RM_MARK_TRIANGLE,
    RM_MARK_DIAMOND,
    RM_MARK_RING,
    RM_MARK_CROSS,
};
enum rm_stroke { RM_STROKE_NONE, RM_STROKE_SOLID, RM_STROKE_DASHED };

/* With neither stroke nor marker, it is a filled area. */
struct rm_look {
    enum rm_colour colour;
    enum rm_stroke stroke;
    enum rm_marker marker;
};

struct rm_legend_entry {
    const char *name;
    struct rm_look look;
};

/* All borrowed. */
struct rm_picture {
    const char *title, *origin;
    const struct rm_legend_entry *legend;
    size_t legend_count;
    const char *body; /* SVG elements */
    int body_height;
};

/* The <svg> element, which the caller frees. */
char *rm_picture_svg(const struct rm_picture *picture);

/* Makes that element a standalone file by adding the dark-mode CSS. The caller frees it. */
char *rm_picture_file(const char *svg);

/* Adds a <text> element; `attributes` is markup. */
void rm_svg_text(struct rm_buffer *out, double x, double y, enum rm_anchor anchor,
                 enum rm_colour colour, const char *attributes, const char *text);
