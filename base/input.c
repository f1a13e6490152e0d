#include "base/input.h"

#include <ctype.h>
#include <errno.h>
#include <iconv.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/buffer.h"
#include "base/text.h"
#include "base/units.h"

/* The length of the UTF-8 sequence at `bytes`, which ends with a NUL; 0 if it is not one. */
static size_t utf8_length(const unsigned char *bytes)
{
    static const uint32_t least[] = { 0, 0, 0x80, 0x800, 0x10000 };
    size_t length = bytes[0] >= 0xf0 ? 4 : bytes[0] >= 0xe0 ? 3 : 2;
    uint32_t point = bytes[0] & (0x7fu >> length);

    if (bytes[0] < 0x80)
        return 1;
    if (bytes[0] < 0xc2 || bytes[0] > 0xf4)
        return 0;
    for (size_t i = 1; i < length; i++) {
        if ((bytes[i] & 0xc0) != 0x80)
            return 0;
        point = point << 6 | (bytes[i] & 0x3f);
    }
    return point < least[length] || point > 0x10ffff || (point >> 11) == 0x1b ? 0 : length;
}

static const char *utf16_kind(const struct rm_buffer *raw)
{
    const unsigned char *bytes = (const unsigned char *)raw->text;

    if (raw->length < 4)
        return NULL;
    if ((bytes[0] == 0xff && bytes[1] == 0xfe) || (bytes[0] && !bytes[1] && bytes[2] && !bytes[3]))
        return "UTF-16LE";
    if ((bytes[0] == 0xfe && bytes[1] == 0xff) || (!bytes[0] && bytes[1] && !bytes[2] && bytes[3]))
        return "UTF-16BE";
    return NULL;
}

static bool convert_to_utf8(struct rm_buffer *raw, const char *encoding)
{
    iconv_t converter = iconv_open("UTF-8", encoding);

    if ((intptr_t)converter == -1)
        return false;

    size_t capacity = raw->length / 2 * 3 + 1, in_left = raw->length, out_left = capacity - 1;
    char *text = rm_alloc(capacity, 1), *in = raw->text, *out = text;
    bool whole = iconv(converter, &in, &in_left, &out, &out_left) != (size_t)-1;

    iconv_close(converter);
    free(raw->text);
    *raw = (struct rm_buffer){ .text = text, .length = (size_t)(out - text), .capacity = capacity };
    return whole;
}

/* Takes each byte that is no part of a UTF-8 sequence as Latin-1. */
static void mend_utf8(struct rm_buffer *raw)
{
    struct rm_buffer mended = { 0 };
    size_t copied = 0;

    for (size_t i = 0, length; i < raw->length; i += length) {
        const unsigned char *at = (const unsigned char *)raw->text + i;

        if ((length = utf8_length(at)))
            continue;

        const char pair[] = { (char)(0xc0 | *at >> 6), (char)(0x80 | (*at & 0x3f)) };

        rm_buffer_add_bytes(&mended, raw->text + copied, i - copied);
        rm_buffer_add_bytes(&mended, pair, 2);
        length = 1;
        copied = i + 1;
    }
    if (!copied)
        return;
    rm_buffer_add_bytes(&mended, raw->text + copied, raw->length - copied);
    free(raw->text);
    *raw = mended;
}

/* The length of the terminal escape sequence at `text`. */
static size_t escape_length(const char *text)
{
    size_t length = 2;

    if (text[1] == '(' && text[2])
        return 3;
    if (text[1] != '[')
        return 1;
    while (text[length] >= 0x20 && text[length] < 0x40)
        length++;
    return length + (text[length] >= 0x40 && text[length] < 0x7f);
}

/* The length of a line that is only a Markdown fence, as around a paste; else 0. */
static size_t fence_length(const char *line)
{
    size_t length = 3;

    if (!rm_text_starts(line, "```"))
        return 0;
    while (isalnum((unsigned char)line[length]))
        length++;
    return strchr("\r\n", line[length]) ? length : 0;
}

/* In place; returns the new length. */
static size_t drop_decoration(char *text)
{
    char *out = text;

    for (const char *in = text; *in;) {
        if (*in == '\033') {
            in += escape_length(in);
        } else if (*in == '\r') {
            in += strspn(in, "\r");
            if (*in != '\n')
                *out++ = '\n';
        } else if (*in == '\xef' && rm_text_starts(in, "\xef\xbb\xbf")) {
            in += 3;
        } else if (*in == '`' && (out == text || out[-1] == '\n') && fence_length(in)) {
            in += fence_length(in);
        } else if (*in == '\xc2' && in[1] == '\xa0') {
            *out++ = ' ';
            in += 2;
        } else {
            *out++ = *in++;
        }
    }
    *out = '\0';
    return (size_t)(out - text);
}

/* Zeroes may only pad the end, as they do in a file whose machine stopped while writing it. */
static bool is_text(const struct rm_buffer *raw)
{
    size_t length = strlen(raw->text);

    for (size_t i = length; i < raw->length; i++)
        if (raw->text[i] || length == 0)
            return false;
    return true;
}

/* Takes over `raw`. */
static bool decode(struct rm_input *input, const char *name, struct rm_buffer *raw,
                   struct rm_error *err)
{
    const char *encoding = utf16_kind(raw), *fault = NULL;

    if (rm_text_starts(raw->text, "\x1f\x8b"))
        fault = "it is compressed: unpack it with gunzip first";
    else if (rm_text_starts(raw->text, "PK\x03\x04"))
        fault = "it is a workbook or a zip archive: save it as text or CSV first";
    else if (encoding && !convert_to_utf8(raw, encoding))
        fault = "its UTF-16 is cut or damaged: save it as UTF-8";
    else if (!is_text(raw))
        fault = "it is not a text file";
    if (fault) {
        rm_buffer_clear(raw);
        return rm_reject(err, "%s: %s", name, fault);
    }
    mend_utf8(raw);
    input->name = rm_strdup(name);
    input->text = raw->text;
    input->length = drop_decoration(raw->text);
    return true;
}

bool rm_input_from_bytes(struct rm_input *input, const char *name, const char *bytes, size_t length,
                         struct rm_error *err)
{
    struct rm_buffer raw = { 0 };

    *input = (struct rm_input){ 0 };
    rm_buffer_add_bytes(&raw, bytes, length);
    return decode(input, name, &raw, err);
}

static bool read_all(FILE *file, const char *name, size_t limit_bytes, struct rm_buffer *raw,
                     struct rm_error *err)
{
    struct stat status;
    size_t size = fstat(fileno(file), &status) == 0 ? (size_t)status.st_size : 0;

    raw->capacity = RM_MAX(size + 2, 4096);
    while (size <= limit_bytes && raw->length <= limit_bytes) {
        raw->text = rm_resize(raw->text, raw->capacity, 1);
        raw->length += fread(raw->text + raw->length, 1, raw->capacity - raw->length - 1, file);
        raw->text[raw->length] = '\0';
        if (ferror(file))
            return rm_reject(err, "%s: cannot read it: %s", name, strerror(errno));
        if (feof(file) && raw->length <= limit_bytes)
            return true;
        raw->capacity = RM_MIN(raw->capacity * 2, limit_bytes + 2);
    }
    return rm_reject(err, "%s: it is larger than %s, the limit for this kind of file", name,
                     rm_show_size((int64_t)limit_bytes).text);
}

bool rm_input_load(struct rm_input *input, const char *path, size_t limit_bytes,
                   struct rm_error *err)
{
    bool piped = strcmp(path, "-") == 0;
    const char *name = piped ? "standard input" : path;
    FILE *file = piped ? stdin : fopen(path, "re");
    struct rm_buffer raw = { 0 };

    *input = (struct rm_input){ 0 };
    if (!file)
        return rm_reject(err, "%s: cannot open it: %s", name, strerror(errno));

    bool whole = read_all(file, name, limit_bytes, &raw, err);

    if (!piped)
        fclose(file);
    if (!whole)
        rm_buffer_clear(&raw);
    return whole && decode(input, name, &raw, err);
}

char *rm_input_line(struct rm_input *input)
{
    if (input->offset >= input->length)
        return NULL;

    char *line = input->text + input->offset, *end = strchrnul(line, '\n');

    *end = '\0';
    input->offset += (size_t)(end - line) + 1;
    input->line++;
    return line;
}

void rm_input_blame(const struct rm_input *input, struct rm_error *err, const char *format, ...)
{
    char cause[sizeof(err->text)];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(cause, sizeof(cause), format, arguments);
    va_end(arguments);
    rm_error_set(err, RM_BAD_INPUT, "%s:%zu: %s", input->name, RM_MAX(input->line, 1), cause);
}

void rm_input_clear(struct rm_input *input)
{
    free(input->name);
    free(input->text);
    *input = (struct rm_input){ 0 };
}
