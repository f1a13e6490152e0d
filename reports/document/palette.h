/* The colours of plots and drawings. The hues are Okabe and Ito's, for colour-blind readers. */
#pragma once

#include "base/buffer.h"

enum rm_colour {
    RM_INK,
    RM_PAPER,
    RM_MUTED,
    RM_GRID,
    RM_PANEL,
    RM_BLUE, /* the first of RM_HUE_COUNT for series */
    RM_VERMILLION,
    RM_GREEN,
    RM_PURPLE,
    RM_ORANGE,
    RM_SKY,
    RM_SHADE, /* the first of RM_SHADE_COUNT, from light to strong; text is legible on all */
    RM_LOSS = RM_SHADE + 5, /* the first of three, from a slight loss to a heavy one */
    RM_COLOUR_COUNT = RM_LOSS + 3,
};

enum { RM_HUE_COUNT = RM_SHADE - RM_BLUE, RM_SHADE_COUNT = RM_LOSS - RM_SHADE };

/* As 0xRRGGBB on a light page. */
unsigned rm_colour_rgb(enum rm_colour colour);

/* Adds the CSS that recolours an SVG's fill, stroke and color attributes on a dark screen. */
void rm_add_dark_colours(struct rm_buffer *css);
