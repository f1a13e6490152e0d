/* Unique strings, numbered in the order they were added. Serves as a set, an index or a pool. */
#pragma once

#include <jansson.h>
#include <stdarg.h>
#include <stddef.h>

#include "base/error.h"

/* Starts zeroed. */
struct rm_names {
    char **items;
    size_t count;
    json_t *index;
};

/* The name's number, or -1. */
int rm_names_find(const struct rm_names *names, const char *name);

/* The name's number; it is added if it is new. */
int rm_names_add(struct rm_names *names, const char *name);

/* Makes `alias` find the name of that number too. It is no item of its own. */
void rm_names_alias(struct rm_names *names, const char *alias, int number);

void rm_names_add_each(struct rm_names *names, const char *const *items, size_t count);

/* Find and add with a printf-formatted name, such as a key of several parts. */
RM_PRINTF(2) int rm_names_findf(const struct rm_names *names, const char *format, ...);
RM_PRINTF(2) int rm_names_addf(struct rm_names *names, const char *format, ...);

/* A copy that lives until rm_names_clear. Equal strings give one pointer, and NULL gives NULL. */
const char *rm_names_keep(struct rm_names *names, const char *name);
RM_PRINTF(2) const char *rm_names_keepf(struct rm_names *names, const char *format, ...);
__attribute__((format(printf, 2, 0))) const char *
rm_names_vkeepf(struct rm_names *names, const char *format, va_list arguments);

void rm_names_clear(struct rm_names *names);
