#include "reports/document/escape.h"

#include <ctype.h>
#include <string.h>
#include <unistr.h>

#include "base/alloc.h"
#include "base/text.h"

static bool is_alphanumeric(char character)
{
    return isalnum((unsigned char)character);
}

/* Escapes sparingly, because report.md is also read as plain text. */
static bool could_be_markup(const char *start, const char *at)
{
    switch (*at) {
    case '_': /* inside a word, as in mlx5_10, it is never emphasis */
        return at == start || !is_alphanumeric(at[-1]) || !is_alphanumeric(at[1]);
    case '-':
    case '+':
    case '=':
        return at == start;
    case ':': /* GitHub and GitLab turn URLs into links */
        return at[1] == '/';
    case '.':
    case ')': /* the marker of a numbered list, or the start of a web address */
        return (at > start && at == start + strspn(start, "0123456789") &&
                (unsigned char)at[1] <= ' ') ||
               (at - start >= 3 && strncasecmp(at - 3, "www", 3) == 0);
    default:
        return strchr("\\`*[]<>|&~#$", *at) != NULL;
    }
}

/* The length of a railmap command in backticks at `at`, with the space before it; else 0. */
static size_t command_length(const char *at)
{
    size_t length;

    if (!rm_text_starts(at, " `railmap") && !rm_text_starts(at, " `mpirun railmap-probe campaign"))
        return 0;
    length = 2 + strspn(at + 2, "abcdefghijklmnopqrstuvwxyz -/.");
    return at[length] == '`' && strchr(" .,;:)", at[length + 1]) ? length + 1 : 0;
}

static void add_escaped(struct rm_buffer *out, const char *text, bool with_commands)
{
    while (*text && ((unsigned char)*text <= ' ' || *text == 0x7f))
        text++;
    for (const char *at = text; *at;) {
        size_t command = with_commands ? command_length(at) : 0;

        if (command) {
            rm_buffer_add_bytes(out, at, command);
            at += command;
            continue;
        }
        if (could_be_markup(text, at))
            rm_buffer_add(out, "\\");
        at = rm_add_printable(out, at);
    }
}

void rm_add_markdown(struct rm_buffer *out, const char *text)
{
    add_escaped(out, text, false);
}

void rm_add_sentence(struct rm_buffer *out, const char *text)
{
    add_escaped(out, text, true);
}

/* Adds more backticks than `text` has in a row, and at least `least`. */
static void add_fence(struct rm_buffer *out, const char *text, size_t least)
{
    for (size_t run = 0; *text; text++) {
        run = *text == '`' ? run + 1 : 0;
        least = RM_MAX(least, run + 1);
    }
    while (least-- > 0)
        rm_buffer_add(out, "`");
}

void rm_add_code_span(struct rm_buffer *out, const char *text)
{
    const char *padding = strchr(text, '`') ? " " : "";

    add_fence(out, text, 1);
    rm_buffer_add(out, padding);
    for (const char *at = text; *at;)
        at = rm_add_printable(out, at);
    rm_buffer_add(out, padding);
    add_fence(out, text, 1);
}

void rm_add_code_block(struct rm_buffer *out, const char *text)
{
    add_fence(out, text, 3);
    rm_buffer_add(out, "\n");
    for (const char *at = text; *at;) {
        if (*at == '\n')
            rm_buffer_add_bytes(out, at++, 1);
        else
            at = rm_add_printable(out, at);
    }
    if (!rm_text_ends(text, "\n"))
        rm_buffer_add(out, "\n");
    add_fence(out, text, 3);
    rm_buffer_add(out, "\n");
}

void rm_add_percent_encoded(struct rm_buffer *out, const char *text)
{
    for (; *text; text++) {
        if (is_alphanumeric(*text) || strchr(",.-_+/", *text))
            rm_buffer_add_bytes(out, text, 1);
        else
            rm_buffer_printf(out, "%%%02X", (unsigned char)*text);
    }
}

size_t rm_text_width(const char *text)
{
    return u8_mbsnlen((const uint8_t *)text, strlen(text));
}

static const char *skip_characters(const char *text, size_t count)
{
    for (ucs4_t code; *text && count > 0; count--)
        text += u8_mbtouc(&code, (const uint8_t *)text, strnlen(text, 4));
    return text;
}

char *rm_text_shorten(const char *text, size_t width)
{
    size_t whole = rm_text_width(text), head = (width - 1) / 2;

    if (whole <= width)
        return rm_strdup(text);
    return rm_format("%.*s…%s", (int)(skip_characters(text, head) - text), text,
                     skip_characters(text, whole - (width - 1 - head)));
}
