/* Makes any text safe for XML, HTML or a terminal, where it reads as it was written. */
#pragma once

#include <stdio.h>

#include "base/buffer.h"

/*
 * Adds the first character of `text`, and returns the next. A control character becomes a space.
 * One that XML forbids, or a byte that is not UTF-8, becomes a question mark.
 */
const char *rm_add_printable(struct rm_buffer *out, const char *text);

/* Adds all of `text` in that way, escaped for an element or an attribute. NULL adds nothing. */
void rm_add_xml(struct rm_buffer *out, const char *text);

/* Prints text in that way, unescaped, and ends the line. */
RM_PRINTF(2) void rm_print_line(FILE *stream, const char *format, ...);
