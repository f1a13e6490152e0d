/* Parses a line into the tree of the line before it, which saves building and freeing a tree. */
#include <stdlib.h>
#include <string.h>

#include "base/json.h"

/* Each function returns the text after what it read, or NULL, and accepts NULL. */
static const char *past(const char *at, char wanted)
{
    while (at && *at == ' ')
        at++;
    return at && *at == wanted ? at + 1 : NULL;
}

/* Only ASCII without escapes. The string starts `*length` + 1 bytes before the result. */
static const char *past_string(const char *at, size_t *length)
{
    const char *start = at = past(at, '"');

    while (at && *at >= ' ' && *at <= '~' && *at != '"' && *at != '\\')
        at++;
    if (!at || *at != '"')
        return NULL;
    *length = (size_t)(at - start);
    return at + 1;
}

static const char *past_digits(const char *at)
{
    const char *start = at;

    while (at && *at >= '0' && *at <= '9')
        at++;
    return at == start ? NULL : at;
}

/* Only numbers from 0. strtod takes more forms than JSON has, so the form is checked first. */
static const char *refill_number(json_t *value, const char *at)
{
    const char *whole = past_digits(at), *end = whole;
    char *parsed;

    if (!whole || (*at == '0' && whole > at + 1) || whole > at + 15)
        return NULL;
    if (*end == '.')
        end = past_digits(end + 1);
    if (end && *end == 'e')
        end = past_digits(end + 1 + (end[1] == '-' || end[1] == '+'));
    if (end == whole)
        return json_integer_set(value, strtoll(at, NULL, 10)) == 0 ? end : NULL;
    return json_real_set(value, strtod(at, &parsed)) == 0 && parsed == end ? end : NULL;
}

static bool is_text(const char *text, const char *end, size_t length)
{
    return strncmp(text, end - length - 1, length) == 0 && !text[length];
}

static const char *refill(json_t *value, const char *at)
{
    const char *word = json_is_true(value) ? "true" : json_is_false(value) ? "false" : NULL;
    size_t length;

    while (at && *at == ' ')
        at++;
    if (!at)
        return NULL;
    if (json_is_number(value))
        return refill_number(value, at);
    if (word)
        return strncmp(at, word, strlen(word)) == 0 ? at + strlen(word) : NULL;
    if (json_is_array(value)) {
        at = past(at, '[');
        for (size_t i = 0; i < json_array_size(value); i++)
            at = refill(json_array_get(value, i), i ? past(at, ',') : at);
        return past(at, ']');
    }
    if (!json_is_string(value) || !(at = past_string(at, &length)))
        return NULL;
    if (is_text(json_string_value(value), at, length))
        return at;
    return json_string_setn_nocheck(value, at - length - 1, length) == 0 ? at : NULL;
}

bool rm_json_refill(json_t *object, const char *line)
{
    const char *at = line;
    size_t length;

    for (void *member = json_object_iter(object); member;
         member = json_object_iter_next(object, member)) {
        at = past_string(past(at, at == line ? '{' : ','), &length);
        if (!at || !is_text(json_object_iter_key(member), at, length) ||
            !(at = refill(json_object_iter_value(member), past(at, ':'))))
            return false;
    }
    return at != line && (at = past(at, '}')) && !*at;
}
