/* Escapes untrusted text for XML, HTML or a terminal. */
#pragma once

#include <stdio.h>

#include "base/buffer.h"

/*
 * Adds the first character of `text`, and returns a pointer past it. A control character becomes a
 * space. A character that XML forbids, or a byte that is not UTF-8, becomes a question mark.
 */
const char *rm_add_printable(struct rm_buffer *out, const char *text);

/* Adds all of `text` as rm_add_printable does, and escapes XML's markup. NULL adds nothing. */
void rm_add_xml(struct rm_buffer *out, const char *text);

/* Prints one line, with its characters filtered by rm_add_printable. */
RM_PRINTF(2) void rm_print_line(FILE *stream, const char *format, ...);
