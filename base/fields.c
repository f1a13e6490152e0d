#include "base/fields.h"

#include <limits.h>
#include <math.h>
#include <stdint.h>

#include "base/json.h"
#include "base/text.h"

static void reset_field(void *member, enum rm_field_kind kind)
{
    switch (kind) {
    case RM_FIELD_TEXT:
        *(const char **)member = NULL;
        break;
    case RM_FIELD_INT:
        *(int *)member = -1;
        break;
    case RM_FIELD_COUNT:
        *(int64_t *)member = -1;
        break;
    case RM_FIELD_REAL:
        *(double *)member = NAN;
        break;
    case RM_FIELD_BOOL:
        *(bool *)member = false;
        break;
    case RM_FIELD_ENUM:
        *(int *)member = 0;
        break;
    }
}

void rm_fields_reset(void *record, const struct rm_field *fields)
{
    for (; fields->key; fields++)
        reset_field((char *)record + fields->offset, fields->kind);
}

static json_t *field_value(const void *record, const struct rm_field *field)
{
    const void *member = (const char *)record + field->offset;

    switch (field->kind) {
    case RM_FIELD_TEXT:
        return rm_json_string(*(const char *const *)member);
    case RM_FIELD_INT:
        return rm_json_count(*(const int *)member);
    case RM_FIELD_COUNT:
        return rm_json_count(*(const int64_t *)member);
    case RM_FIELD_REAL:
        return rm_json_real(*(const double *)member);
    case RM_FIELD_BOOL:
        return json_boolean(*(const bool *)member);
    case RM_FIELD_ENUM:
        break;
    }

    const char *name = field->names[*(const int *)member];

    return rm_json_string(*name ? name : NULL);
}

json_t *rm_fields_write(json_t *object, const void *record, const struct rm_field *fields)
{
    for (; fields->key; fields++)
        json_object_set_new_nocheck(object, fields->key, field_value(record, fields));
    return object;
}

json_t *rm_fields_write_known(json_t *object, const void *record, const struct rm_field *fields)
{
    for (; fields->key; fields++) {
        json_t *value = field_value(record, fields);

        if (!json_is_null(value) && !json_is_false(value))
            json_object_set_new_nocheck(object, fields->key, value);
    }
    return object;
}

json_t *rm_fields_write_list(const void *records, size_t count, size_t size,
                             const struct rm_field *fields)
{
    json_t *array = json_array();

    for (size_t i = 0; i < count; i++)
        json_array_append_new(
            array, rm_fields_write(json_object(), (const char *)records + i * size, fields));
    return array;
}

static bool read_whole(const json_t *value, const char *key, double most, int64_t *whole,
                       struct rm_error *err)
{
    double number = json_number_value(value);

    if (!json_is_number(value) || number < 0 || number > most || number != floor(number))
        return rm_reject(err, "\"%s\" must be a whole number from 0 to %.0f", key, most);
    *whole = (int64_t)number;
    return true;
}

static bool read_field(const json_t *value, void *member, const struct rm_field *field,
                       struct rm_names *strings, struct rm_error *err)
{
    const char *text = json_string_value(value);
    int64_t whole;

    switch (field->kind) {
    case RM_FIELD_TEXT:
        *(const char **)member = rm_names_keep(strings, text);
        return text || rm_reject(err, "\"%s\" must be a string", field->key);
    case RM_FIELD_INT:
        if (!read_whole(value, field->key, INT_MAX, &whole, err))
            return false;
        *(int *)member = (int)whole;
        return true;
    case RM_FIELD_COUNT:
        return read_whole(value, field->key, 0x1p53, member, err);
    case RM_FIELD_REAL:
        *(double *)member = json_number_value(value);
        return json_is_number(value) || rm_reject(err, "\"%s\" must be a number", field->key);
    case RM_FIELD_BOOL:
        *(bool *)member = json_is_true(value);
        return json_is_boolean(value) || rm_reject(err, "\"%s\" must be true or false", field->key);
    case RM_FIELD_ENUM:
        break;
    }

    int choice = text ? rm_text_choice(text, field->names) : -1;

    if (choice < 0)
        return rm_reject(err, "\"%s\" cannot be %.60s", field->key, text ? text : "of that type");
    *(int *)member = choice;
    return true;
}

bool rm_fields_read(const json_t *object, void *record, const struct rm_field *fields,
                    struct rm_names *strings, struct rm_error *err)
{
    rm_fields_reset(record, fields);
    if (!json_is_object(object))
        return rm_reject(err, "an object with keys such as \"%s\" is needed", fields->key);
    for (; fields->key; fields++) {
        const json_t *value = json_object_get(object, fields->key);

        if (value && !json_is_null(value) &&
            !read_field(value, (char *)record + fields->offset, fields, strings, err))
            return false;
    }
    return true;
}

void rm_fields_keep(void *record, const struct rm_field *fields, struct rm_names *strings)
{
    for (; fields->key; fields++) {
        if (fields->kind == RM_FIELD_TEXT) {
            const char **text = (const char **)((char *)record + fields->offset);

            *text = rm_names_keep(strings, *text);
        }
    }
}
