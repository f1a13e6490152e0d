#include "base/buffer.h"

#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/text.h"

void rm_buffer_add_bytes(struct rm_buffer *buffer, const char *bytes, size_t length)
{
    if (!buffer->text || buffer->length + length >= buffer->capacity) {
        buffer->capacity = RM_MAX(buffer->capacity * 2, buffer->length + length + 64);
        buffer->text = rm_resize(buffer->text, buffer->capacity, 1);
    }
    if (length)
        memcpy(buffer->text + buffer->length, bytes, length);
    buffer->length += length;
    buffer->text[buffer->length] = '\0';
}

void rm_buffer_add(struct rm_buffer *buffer, const char *text)
{
    rm_buffer_add_bytes(buffer, text, strlen(text));
}

void rm_buffer_printf(struct rm_buffer *buffer, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    char *text = rm_vformat(format, arguments);
    va_end(arguments);
    rm_buffer_add(buffer, text);
    free(text);
}

void rm_buffer_join(struct rm_buffer *buffer, const char *separator, const char *item)
{
    if (buffer->length)
        rm_buffer_add(buffer, separator);
    rm_buffer_add(buffer, item);
}

void rm_buffer_add_shell_word(struct rm_buffer *buffer, const char *word)
{
    static const char plain[] =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+=.,:/@%";

    /* zsh expands a leading equals sign. */
    if (*word && *word != '=' && !word[strspn(word, plain)]) {
        rm_buffer_add(buffer, word);
        return;
    }
    rm_buffer_add(buffer, "'");
    for (; *word; word++) {
        if (*word == '\'')
            rm_buffer_add(buffer, "'\\''");
        else
            rm_buffer_add_bytes(buffer, word, 1);
    }
    rm_buffer_add(buffer, "'");
}

const char *rm_buffer_text(const struct rm_buffer *buffer)
{
    return rm_or_empty(buffer->text);
}

char *rm_buffer_take(struct rm_buffer *buffer)
{
    char *text = buffer->text ? buffer->text : rm_strdup("");

    *buffer = (struct rm_buffer){ 0 };
    return text;
}

void rm_buffer_clear(struct rm_buffer *buffer)
{
    free(buffer->text);
    *buffer = (struct rm_buffer){ 0 };
}
