#include "results/sample_line.h"

#include <limits.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/text.h"

#define DIGITS "0123456789"

enum { LONGEST_TEXT = 128 };

static bool skip(const char **at, const char *text)
{
    size_t length = 0;

    while (text[length] && (*at)[length] == text[length])
        length++;
    *at += text[length] ? 0 : length;
    return !text[length];
}

/* A string of printable ASCII with no escape. */
static bool read_text(const char **at, char text[LONGEST_TEXT])
{
    size_t length = 0;

    if (!skip(at, "\""))
        return false;
    for (; length < LONGEST_TEXT - 1 && **at >= ' ' && **at <= '~' && **at != '"' && **at != '\\';)
        text[length++] = *(*at)++;
    text[length] = '\0';
    return skip(at, "\"");
}

static bool skip_digits(const char **at)
{
    size_t count = strspn(*at, DIGITS);

    *at += count;
    return count > 0 && count < 16;
}

/* One from 0, by JSON's grammar. */
static bool read_number(const char **at, bool whole, double *value)
{
    const char *start = *at;

    if (!skip(at, "0") && !skip_digits(at))
        return false;
    if (!whole && skip(at, ".") && !skip_digits(at))
        return false;
    if (!whole && skip(at, "e") && (skip(at, "-"), !skip_digits(at)))
        return false;
    *value = whole ? (double)strtoll(start, NULL, 10) : strtod(start, NULL);
    return isfinite(*value);
}

static bool read_value(const char **at, const struct rm_field *field, void *member,
                       struct rm_names *strings)
{
    char text[LONGEST_TEXT];
    double number;

    switch (field->kind) {
    case RM_FIELD_TEXT:
        return read_text(at, text) && (*(const char **)member = rm_names_keep(strings, text));
    case RM_FIELD_ENUM:
        return read_text(at, text) && (*(int *)member = rm_text_choice(text, field->names)) >= 0;
    case RM_FIELD_BOOL:
        return (*(bool *)member = skip(at, "true")) || skip(at, "false");
    case RM_FIELD_REAL:
        return read_number(at, false, member);
    default:
        if (!read_number(at, true, &number) || number > INT_MAX)
            return false;
        if (field->kind == RM_FIELD_INT)
            *(int *)member = (int)number;
        else
            *(int64_t *)member = (int64_t)number;
        return true;
    }
}

static bool skip_key(const char **at, const char *key)
{
    const char *past = *at;
    bool found = skip(&past, ",\"") && skip(&past, key) && skip(&past, "\":");

    *at = found ? past : *at;
    return found;
}

bool rm_run_take_plain_sample(struct rm_run *run, const char *line)
{
    struct rm_sample sample = rm_sample_blank();
    char peer[LONGEST_TEXT], *nic;
    bool has_origin = false;

    if (!skip(&line, "{\"record\":\"sample\""))
        return false;
    for (const struct rm_field *field = rm_sample_fields; field->key; field++) {
        if (!skip_key(&line, field->key))
            continue;
        if (!read_value(&line, field, (char *)&sample + field->offset, &run->strings))
            return false;
        has_origin |= field->offset == offsetof(struct rm_sample, origin);
    }
    if (skip(&line, ",\"loopback\":false"))
        sample.loopback = false;
    if (!sample.probe || !has_origin || sample.error || !skip(&line, ",\"peers\":[") ||
        !read_text(&line, peer) || strcmp(line, "]}") != 0 || !(nic = strchr(peer, ':')))
        return false;
    *nic++ = '\0';

    struct rm_port_name *peers = rm_alloc(1, sizeof(*peers));

    *peers = (struct rm_port_name){ rm_names_keep(&run->strings, peer),
                                    rm_names_keep(&run->strings, nic) };
    sample.peers = peers;
    sample.peer_count = 1;
    *RM_APPEND(run->samples, run->sample_count) = sample;
    return true;
}
