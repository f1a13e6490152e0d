/* Makes any text safe to place in Markdown, where it reads as it was written. */
#pragma once

#include "base/printable.h"

/* Turns control characters into spaces, and bytes that are not UTF-8 into question marks. */
void rm_add_markdown(struct rm_buffer *out, const char *text);

/* Markdown in which a quoted command of railmap's own, such as `railmap exec`, stays code. */
void rm_add_sentence(struct rm_buffer *out, const char *text);

/* A span and a fenced block that nothing in `text` can close. */
void rm_add_code_span(struct rm_buffer *out, const char *text);
void rm_add_code_block(struct rm_buffer *out, const char *text);

/* For a data: URL. */
void rm_add_percent_encoded(struct rm_buffer *out, const char *text);

/* The length in characters, not bytes. */
size_t rm_text_width(const char *text);

/* At most `width` characters: a longer text loses its middle. The caller frees the result. */
char *rm_text_shorten(const char *text, size_t width);
