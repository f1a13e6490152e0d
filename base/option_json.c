#include "base/option_json.h"

#include "base/buffer.h"
#include "base/json.h"

static json_t *list_to_json(const struct rm_option *option, const void *member)
{
    const struct rm_words *words = member;
    const struct rm_counts *counts = member;
    bool of_words = option->kind == RM_OPTION_WORDS;
    size_t count = of_words ? words->count : counts->count;
    json_t *list = count ? json_array() : json_null();

    for (size_t i = 0; i < count; i++)
        json_array_append_new(list, of_words ? rm_json_string(words->items[i])
                                             : json_integer(counts->items[i]));
    return list;
}

/* In an option with no default, zero means that it was not given. */
static json_t *number_to_json(const struct rm_option *option, double number, bool whole)
{
    if (number == 0 && !option->preset)
        return json_null();
    return whole ? json_integer((json_int_t)number) : json_real(number);
}

json_t *rm_option_to_json(const struct rm_option *option, const void *values)
{
    const void *member = (const char *)values + option->offset;

    switch (option->kind) {
    case RM_OPTION_FLAG:
        return *(const bool *)member ? json_true() : json_null();
    case RM_OPTION_TEXT:
        return rm_json_string(*(const char *const *)member);
    case RM_OPTION_INT:
        return number_to_json(option, *(const int *)member, true);
    case RM_OPTION_SIZE:
        return number_to_json(option, (double)*(const int64_t *)member, true);
    case RM_OPTION_REAL:
    case RM_OPTION_TIME:
        return number_to_json(option, *(const double *)member, false);
    case RM_OPTION_WORDS:
    case RM_OPTION_COUNTS:
        return list_to_json(option, member);
    case RM_OPTION_CHOICE:
        break;
    }

    const char *choice = option->choices[*(const int *)member];

    return rm_json_string(*choice ? choice : NULL);
}

static void add_number(struct rm_buffer *text, const json_t *number)
{
    if (json_is_number(number))
        rm_buffer_printf(text, "%s%.17g", text->length ? "," : "", json_number_value(number));
}

static bool set_text(const struct rm_option *option, void *values, const json_t *text,
                     struct rm_error *err)
{
    return json_is_string(text) ? rm_option_set(option, values, json_string_value(text), err)
                                : rm_reject(err, "--%s takes text", option->name);
}

bool rm_option_from_json(const struct rm_option *option, void *values, const json_t *value,
                         struct rm_error *err)
{
    struct rm_buffer text = { 0 };
    bool valid = true;

    if (!value || json_is_null(value) || json_is_false(value))
        return true;
    if (option->kind == RM_OPTION_WORDS && json_is_array(value)) {
        for (size_t i = 0; valid && i < json_array_size(value); i++)
            valid = set_text(option, values, json_array_get(value, i), err);
        return valid;
    }
    if (json_is_string(value) || option->kind == RM_OPTION_TEXT || option->kind == RM_OPTION_WORDS)
        return set_text(option, values, value, err);
    add_number(&text, value);
    for (size_t i = 0; i < json_array_size(value); i++)
        add_number(&text, json_array_get(value, i));
    valid = rm_option_set(option, values, rm_buffer_text(&text), err);
    rm_buffer_clear(&text);
    return valid;
}

void rm_options_to_json(const struct rm_option *options, const void *values, json_t *object)
{
    for (; options->name; options++) {
        json_t *value = rm_option_to_json(options, values);

        if (!json_is_null(value))
            json_object_set_new(object, options->name, value);
    }
}

bool rm_options_from_json(const struct rm_option *options, void *values, const json_t *object,
                          struct rm_error *err)
{
    for (; options->name; options++)
        if (!rm_option_from_json(options, values, json_object_get(object, options->name), err))
            return false;
    return true;
}
