#include "cli/job_form.h"

#include <string.h>

#include "base/option_json.h"
#include "base/text.h"

enum { MOST_WORDS = 256 };

/* A text flag could name a file, so the form has only the text flags that are listed here. */
static bool is_in_form(const struct rm_option *option)
{
    static const char *const harmless[] = { "stack", "nccl-version", "env", NULL };

    if (option->kind == RM_OPTION_TEXT || option->kind == RM_OPTION_WORDS)
        return rm_text_choice(option->name, harmless) >= 0;
    return true;
}

/* The flag's value as a user would type it: a string, a list of strings, true, or null if unset. */
static json_t *value_of(const struct rm_job_options *job, const struct rm_option *option)
{
    json_t *value = rm_option_to_json(option, job), *typed;

    if (json_is_number(value))
        typed = json_sprintf(json_is_integer(value) ? "%.0f" : "%.15g", json_number_value(value));
    else if (option->choices && rm_text_equal(json_string_value(value), option->choices[0]))
        typed = json_null();
    else if (option->kind == RM_OPTION_WORDS && json_is_null(value))
        typed = json_array();
    else
        return value;
    json_decref(value);
    return typed;
}

json_t *rm_form_describe(const struct rm_job_options *job)
{
    json_t *fields = json_array();

    for (const struct rm_option *option = rm_job_option_table; option->name; option++) {
        const char *const *choices =
            strcmp(option->name, "stack") == 0 ? rm_stack_names : option->choices;
        const char *kind = option->kind == RM_OPTION_FLAG    ? "flag"
                           : option->kind == RM_OPTION_WORDS ? "lines"
                           : choices                         ? "choice"
                                                             : "text";
        json_t *names;

        if (!is_in_form(option))
            continue;
        names = json_array();
        for (; choices && *choices; choices++)
            json_array_append_new(names, json_string(*choices));
        json_array_append_new(fields, json_pack("{s:s, s:s, s:s, s:o, s:o}", "name", option->name,
                                                "kind", kind, "help", option->help, "choices",
                                                names, "value", value_of(job, option)));
    }
    return fields;
}

static bool is_form_value(const struct rm_option *option, const json_t *value)
{
    if (json_is_array(value))
        return option->kind == RM_OPTION_WORDS && json_array_size(value) <= MOST_WORDS;
    return json_is_null(value) || json_is_false(value) ||
           (option->kind == RM_OPTION_FLAG ? json_is_true(value) : json_is_string(value));
}

bool rm_form_read(struct rm_job_options *job, const json_t *form,
                  const struct rm_job_options *fixed, struct rm_error *err)
{
    const struct rm_option *option;
    const char *name;
    json_t *value;

    *job = (struct rm_job_options){ 0 };
    rm_options_preset(rm_job_option_table, job);
    for (option = rm_job_option_table; option->name; option++) {
        const char *const *text = (const void *)((const char *)fixed + option->offset);

        if (!is_in_form(option) && option->kind == RM_OPTION_TEXT && *text)
            rm_option_set(option, job, *text, err);
    }
    json_object_foreach ((json_t *)form, name, value) {
        for (option = rm_job_option_table; option->name && strcmp(option->name, name) != 0;)
            option++;
        if (!option->name || !is_in_form(option))
            return rm_reject(err, "the page cannot set --%.40s", name);
        if (!is_form_value(option, value))
            return rm_reject(err, "--%s cannot take that value", option->name);
        if (!rm_option_from_json(option, job, value, err))
            return false;
    }
    return true;
}

void rm_add_flag(struct rm_buffer *line, const char *name, const char *value)
{
    if (!value)
        return;
    rm_buffer_printf(line, " --%s ", name);
    rm_buffer_add_shell_word(line, value);
}

void rm_form_add_flags(struct rm_buffer *line, const struct rm_job_options *job)
{
    for (const struct rm_option *option = rm_job_option_table; option->name; option++) {
        json_t *value = value_of(job, option), *word;
        size_t i;

        if (json_is_true(value))
            rm_buffer_printf(line, " --%s", option->name);
        rm_add_flag(line, option->name, json_string_value(value));
        json_array_foreach (value, i, word)
            rm_add_flag(line, option->name, json_string_value(word));
        json_decref(value);
    }
}
