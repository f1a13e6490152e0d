#include "base/hostlist.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/buffer.h"

enum { LONGEST_NAME = 255, MOST_DIGITS = 9 };

static const char digits[] = "0123456789";

struct expansion {
    struct rm_names *hosts;
    char name[LONGEST_NAME + MOST_DIGITS + 1];
    size_t made; /* names generated, repeats included, to bound the running time */
    const char *fault;
};

/* Reads "7" or "007-012", and returns what follows; NULL if it is neither. */
static const char *read_range(const char *text, long *first, long *last, int *width)
{
    size_t length = strspn(text, digits);

    if (!length || length > MOST_DIGITS)
        return NULL;
    *width = (int)length;
    *first = *last = strtol(text, NULL, 10);
    text += length;
    if (*text != '-')
        return text;
    length = strspn(++text, digits);
    if (!length || length > MOST_DIGITS)
        return NULL;
    *last = strtol(text, NULL, 10);
    return *last >= *first ? text + length : NULL;
}

/* Expands `pattern`, appending to the first `length` characters of state->name. */
static void expand(struct expansion *state, size_t length, const char *pattern)
{
    size_t plain = strcspn(pattern, "[]");
    const char *range = pattern + plain, *close = strchr(range, ']');

    if (length + plain > LONGEST_NAME) {
        state->fault = "a name is longer than 255 characters";
        return;
    }
    memcpy(state->name + length, pattern, plain);
    length += plain;
    state->name[length] = '\0';
    if (!*range) {
        if (++state->made > RM_MAX_HOSTS || state->hosts->count >= RM_MAX_HOSTS)
            state->fault = "it names more than 262,144 hosts, which is the limit";
        else
            rm_names_add(state->hosts, state->name);
        return;
    }
    if (*range == ']' || !close)
        state->fault = "its brackets do not match";
    while (!state->fault && range != close) {
        long first, last;
        int width;

        range = read_range(range + 1, &first, &last, &width);
        if (!range || (*range != ',' && *range != ']')) {
            state->fault = "a range must ascend, and look like [001-004,007]";
            return;
        }
        for (long n = first; n <= last && !state->fault; n++) {
            int added = snprintf(state->name + length, MOST_DIGITS + 1, "%0*ld", width, n);

            expand(state, length + (size_t)added, close + 1);
        }
    }
}

bool rm_hostlist_expand(const char *text, struct rm_names *hosts, struct rm_error *err)
{
    struct expansion state = { .hosts = hosts };

    while (*(text += strspn(text, ", \t\n"))) {
        size_t length = 0;

        for (bool inside = false; text[length] && (inside || !strchr(", \t\n", text[length]));
             length++)
            inside = text[length] == '[' || (inside && text[length] != ']');

        char *pattern = rm_strndup(text, length);

        expand(&state, 0, pattern);
        free(pattern);
        if (state.fault)
            return rm_reject(err, "host list '%.*s': %s", (int)RM_MIN(length, 80), text,
                             state.fault);
        text += length;
    }
    return true;
}

/* A name split into a stem and a trailing number. `width` is 0 if there is no number. */
struct numbered {
    int stem, width;
    long number;
};

static struct numbered split(const char *name)
{
    int length = (int)strlen(name), stem = length;

    while (stem > 0 && length - stem < MOST_DIGITS && isdigit((unsigned char)name[stem - 1]))
        stem--;
    return (struct numbered){ stem, length - stem, strtol(name + stem, NULL, 10) };
}

static bool same_stem(const char *a, const char *b)
{
    struct numbered x = split(a), y = split(b);

    return x.width && y.width && x.stem == y.stem && strncmp(a, b, (size_t)x.stem) == 0;
}

/* Whether the number in `next` is that of `first` plus `steps`, with the same zero padding. */
static bool continues(const char *first, const char *next, size_t steps)
{
    struct numbered start = split(first);
    char number[32];

    snprintf(number, sizeof(number), "%0*ld", start.width, start.number + (long)steps);
    return strcmp(next + start.stem, number) == 0;
}

static void add_ranges(struct rm_buffer *list, const char *const *hosts, size_t count)
{
    int stem = split(hosts[0]).stem;

    rm_buffer_printf(list, "%.*s", stem, hosts[0]);
    for (size_t i = 0, end; i < count; i = end) {
        for (end = i + 1; end < count && continues(hosts[i], hosts[end], end - i);)
            end++;
        rm_buffer_printf(list, "%c%s", i ? ',' : '[', hosts[i] + stem);
        if (end - i > 1)
            rm_buffer_printf(list, "-%s", hosts[end - 1] + stem);
    }
    rm_buffer_add(list, "]");
}

char *rm_hostlist_fold(const char *const *hosts, size_t count)
{
    struct rm_buffer list = { 0 };

    for (size_t i = 0, end; i < count; i = end) {
        for (end = i + 1; end < count && same_stem(hosts[i], hosts[end]);)
            end++;
        rm_buffer_add(&list, i ? "," : "");
        if (end - i > 1)
            add_ranges(&list, hosts + i, end - i);
        else
            rm_buffer_add(&list, hosts[i]);
    }
    return rm_buffer_take(&list);
}
