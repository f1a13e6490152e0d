#include "base/host_index.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/text.h"

enum { NONE = -1, SEVERAL = -2 };

struct rm_host_key {
    int host;    /* that has this name */
    int longest; /* the key of its fullest name; SEVERAL if it is in two domains */
};

size_t rm_host_short_length(const char *name)
{
    size_t length = strlen(name) - rm_text_ends(name, ".");
    const char *last = memrchr(name, '.', length);

    return last && isalpha((unsigned char)last[1]) ? strcspn(name, ".") : length;
}

static char *key_of(const char *name)
{
    char *key = rm_strndup(name, strlen(name) - rm_text_ends(name, "."));

    for (char *at = key; *at; at++)
        *at = (char)tolower((unsigned char)*at);
    return key;
}

/* Cuts off the last part of the domain, if there is one. */
static bool shorten(char *key, size_t short_length)
{
    char *dot = strrchr(key + short_length, '.');

    if (dot)
        *dot = '\0';
    return dot;
}

void rm_host_index_add(struct rm_host_index *index, const char *name, int host)
{
    char *key = key_of(name);
    size_t short_length = rm_host_short_length(name), known = index->keys.count;
    int own = rm_names_add(&index->keys, key), replaced = NONE;

    if ((size_t)own == known) {
        *RM_APPEND(index->entries, known) = (struct rm_host_key){ host, own };
        while (shorten(key, short_length)) {
            int shorter = rm_names_add(&index->keys, key);

            if ((size_t)shorter == known)
                *RM_APPEND(index->entries, known) = (struct rm_host_key){ NONE, own };

            int *longest = &index->entries[shorter].longest;

            /* The new name either continues the fullest name so far, or is in another domain. */
            replaced = *longest == shorter ? shorter : replaced;
            *longest = *longest == own || *longest == replaced ? own : SEVERAL;
        }
    }

    int *named = &index->entries[own].host;

    *named = *named == NONE || *named == host ? host : SEVERAL;
    free(key);
}

/* The key that is equal to the name, or else a fullest name that the name continues; or NONE. */
static int find_key(const struct rm_host_index *index, const char *name)
{
    char *key = key_of(name);
    size_t short_length = rm_host_short_length(name);
    int equal = rm_names_find(&index->keys, key), found = equal;

    while (found < 0 && shorten(key, short_length))
        found = rm_names_find(&index->keys, key);
    free(key);
    return found == equal || index->entries[found].longest == found ? found : NONE;
}

int rm_host_index_find(const struct rm_host_index *index, const char *name)
{
    int key = index->entries ? find_key(index, name) : NONE;

    if (key >= 0 && index->entries[key].host == NONE)
        key = index->entries[key].longest;
    return key < 0 ? NONE : RM_MAX(index->entries[key].host, NONE);
}

void rm_host_index_clear(struct rm_host_index *index)
{
    rm_names_clear(&index->keys);
    free(index->entries);
    index->entries = NULL;
}

/* Fills an empty index when it is first needed. Aliases are indexed too. */
static int find_in(const struct rm_names *names, struct rm_host_index *index, const char *wanted)
{
    int equal = rm_names_find(names, wanted);
    const char *name;
    json_t *number;

    if (equal < 0 && !index->entries)
        json_object_foreach (names->index, name, number)
            rm_host_index_add(index, name, (int)json_integer_value(number));
    return equal >= 0 ? equal : rm_host_index_find(index, wanted);
}

int *rm_hosts_match(const struct rm_names *some, const struct rm_names *others)
{
    struct rm_host_index forward = { 0 }, back = { 0 };
    int *matches = rm_alloc(some->count, sizeof(*matches));

    for (size_t i = 0; i < some->count; i++) {
        int other = find_in(others, &forward, some->items[i]);

        matches[i] =
            other >= 0 && find_in(some, &back, others->items[other]) == (int)i ? other : -1;
    }
    rm_host_index_clear(&forward);
    rm_host_index_clear(&back);
    return matches;
}

int *rm_hosts_merge(const struct rm_names *names)
{
    struct rm_host_index index = { 0 };
    int *merged = rm_alloc(names->count, sizeof(*merged));

    for (size_t i = 0; i < names->count; i++)
        rm_host_index_add(&index, names->items[i], NONE);
    for (size_t i = 0; i < names->count; i++) {
        int key = find_key(&index, names->items[i]), longest = index.entries[key].longest;
        int *shortest = &index.entries[merged[i] = longest < 0 ? key : longest].host;

        if (*shortest < 0 || strlen(names->items[i]) < strlen(names->items[*shortest]))
            *shortest = (int)i;
    }
    for (size_t i = 0; i < names->count; i++)
        merged[i] = index.entries[merged[i]].host;
    rm_host_index_clear(&index);
    return merged;
}
