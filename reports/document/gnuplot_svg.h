/* Rewrites gnuplot's SVG for a page that holds several plots and may be dark. */
#pragma once

#include "base/buffer.h"
#include "base/names.h"

/* gnuplot is given this and a number in place of each text. */
#define RM_TOKEN "T"

/*
 * Adds the children of the root of `svg`. Each id gets `prefix`, colours become #rrggbb, each token
 * is replaced by its entry in `texts`, and invisible elements are dropped.
 */
bool rm_add_gnuplot_svg(struct rm_buffer *out, const char *svg, const char *prefix,
                        const struct rm_names *texts, struct rm_error *err);
