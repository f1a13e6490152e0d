#include "base/printable.h"

#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <unistr.h>

#include "base/alloc.h"

const char *rm_add_printable(struct rm_buffer *out, const char *text)
{
    ucs4_t code;
    int length = u8_strmbtouc(&code, (const uint8_t *)text);

    if (length <= 0 || code == 0xfffe || code == 0xffff)
        rm_buffer_add(out, "?");
    else if (code < ' ' || (code >= 0x7f && code < 0xa0))
        rm_buffer_add(out, " ");
    else
        rm_buffer_add_bytes(out, text, (size_t)length);
    return text + (length > 0 ? length : 1);
}

void rm_add_xml(struct rm_buffer *out, const char *text)
{
    static const char special[] = "&<>\"'";
    static const char *const entities[] = { "&amp;", "&lt;", "&gt;", "&quot;", "&#39;" };

    while (text && *text) {
        const char *found = strchr(special, *text);

        if (found)
            rm_buffer_add(out, entities[found - special]);
        text = found ? text + 1 : rm_add_printable(out, text);
    }
}

void rm_print_line(FILE *stream, const char *format, ...)
{
    struct rm_buffer line = { 0 };
    va_list arguments;

    va_start(arguments, format);

    char *text = rm_vformat(format, arguments);

    va_end(arguments);
    for (const char *at = text; *at;)
        at = rm_add_printable(&line, at);
    fprintf(stream, "%s\n", rm_buffer_text(&line));
    rm_buffer_clear(&line);
    free(text);
}
