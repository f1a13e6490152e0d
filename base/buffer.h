/* A string that grows. */
#pragma once

#include <stddef.h>

#include "base/error.h"

/* Starts zeroed. `text` is NULL until something is added, and then ends with a NUL. */
struct rm_buffer {
    char *text;
    size_t length, capacity;
};

void rm_buffer_add(struct rm_buffer *buffer, const char *text);
void rm_buffer_add_bytes(struct rm_buffer *buffer, const char *bytes, size_t length);
RM_PRINTF(2) void rm_buffer_printf(struct rm_buffer *buffer, const char *format, ...);

/* Adds `item`, after `separator` unless the buffer is empty. */
void rm_buffer_join(struct rm_buffer *buffer, const char *separator, const char *item);

/* Adds `word` so that a POSIX shell reads it back as one word. */
void rm_buffer_add_shell_word(struct rm_buffer *buffer, const char *word);

/* Returns the text, which the buffer still owns; "" for an empty buffer. */
const char *rm_buffer_text(const struct rm_buffer *buffer);

/* Returns the text, never NULL, for the caller to free, and leaves the buffer empty. */
char *rm_buffer_take(struct rm_buffer *buffer);

/* Frees the text, and leaves the buffer empty. */
void rm_buffer_clear(struct rm_buffer *buffer);
