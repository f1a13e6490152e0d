/* One table maps a struct to a JSON object and back, with types and ranges checked. */
#pragma once

#include <jansson.h>
#include <stddef.h>

#include "base/error.h"
#include "base/names.h"

/* Each comment gives the kind's C type, then the value that means unknown (null in JSON). */
enum rm_field_kind {
    RM_FIELD_TEXT,  /* const char *; NULL */
    RM_FIELD_INT,   /* int, from 0; -1 */
    RM_FIELD_COUNT, /* int64_t, from 0; -1 */
    RM_FIELD_REAL,  /* double; NaN */
    RM_FIELD_BOOL,  /* bool; a missing one is false */
    RM_FIELD_ENUM,  /* an enum that indexes `names`; 0 when missing, and null if its name is "" */
};

/* A table of these ends with a NULL key. */
struct rm_field {
    const char *key;
    enum rm_field_kind kind;
    size_t offset;
    const char *const *names; /* NULL-terminated */
};

/* Rows of a table. The key is the member's name, unless it is given. */
// clang-format off
#define RM_FIELD(type, member, kind) { #member, RM_FIELD_##kind, offsetof(type, member), NULL }
#define RM_KEYED_FIELD(key, type, member, kind) { key, RM_FIELD_##kind, offsetof(type, member), NULL }
#define RM_ENUM_FIELD(type, member, names) { #member, RM_FIELD_ENUM, offsetof(type, member), names }
// clang-format on

/* Sets every field to unknown. */
void rm_fields_reset(void *record, const struct rm_field *fields);

/* Both add the fields to `object` and return it. The second omits unknown and false values. */
json_t *rm_fields_write(json_t *object, const void *record, const struct rm_field *fields);
json_t *rm_fields_write_known(json_t *object, const void *record, const struct rm_field *fields);

/* A new array with an object for each of `count` records of `size` bytes. */
json_t *rm_fields_write_list(const void *records, size_t count, size_t size,
                             const struct rm_field *fields);

/* Missing keys are unknown, and other keys are ignored. Text is kept in `strings`. */
bool rm_fields_read(const json_t *object, void *record, const struct rm_field *fields,
                    struct rm_names *strings, struct rm_error *err);

/* Points every text field at its copy in `strings`. */
void rm_fields_keep(void *record, const struct rm_field *fields, struct rm_names *strings);
