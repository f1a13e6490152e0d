#include "base/xml.h"

#include <string.h>
#include <unistr.h>

const char *rm_add_printable(struct rm_buffer *out, const char *text)
{
    ucs4_t code;
    int length = u8_strmbtouc(&code, (const uint8_t *)text);

    if (length <= 0 || code == 0xfffe || code == 0xffff)
        rm_buffer_add(out, "?");
    else if (code < ' ' || code == 0x7f)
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
