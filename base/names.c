#include "base/names.h"

#include <stdarg.h>
#include <stdlib.h>

#include "base/alloc.h"

int rm_names_find(const struct rm_names *names, const char *name)
{
    const json_t *number = json_object_get(names->index, name);

    return number ? (int)json_integer_value(number) : -1;
}

void rm_names_alias(struct rm_names *names, const char *alias, int number)
{
    if (!names->index)
        names->index = rm_allocated(json_object());
    if (json_object_set_new_nocheck(names->index, alias, json_integer(number)) != 0)
        rm_out_of_memory();
}

int rm_names_add(struct rm_names *names, const char *name)
{
    int number = rm_names_find(names, name);

    if (number >= 0)
        return number;
    number = (int)names->count;
    rm_names_alias(names, name, number);
    *RM_APPEND(names->items, names->count) = rm_strdup(name);
    return number;
}

int rm_names_findf(const struct rm_names *names, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    char *name = rm_vformat(format, arguments);
    va_end(arguments);

    int number = rm_names_find(names, name);

    free(name);
    return number;
}

int rm_names_addf(struct rm_names *names, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    const char *name = rm_names_vkeepf(names, format, arguments);
    va_end(arguments);
    return rm_names_find(names, name);
}

const char *rm_names_keep(struct rm_names *names, const char *name)
{
    if (!name)
        return NULL;

    int number = rm_names_add(names, name);

    return names->items[number];
}

const char *rm_names_vkeepf(struct rm_names *names, const char *format, va_list arguments)
{
    char *text = rm_vformat(format, arguments);
    const char *kept = rm_names_keep(names, text);

    free(text);
    return kept;
}

const char *rm_names_keepf(struct rm_names *names, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    const char *kept = rm_names_vkeepf(names, format, arguments);
    va_end(arguments);
    return kept;
}

void rm_names_clear(struct rm_names *names)
{
    for (size_t i = 0; i < names->count; i++)
        free(names->items[i]);
    free(names->items);
    json_decref(names->index);
    *names = (struct rm_names){ 0 };
}

void rm_names_add_each(struct rm_names *names, const char *const *items, size_t count)
{
    for (size_t i = 0; i < count; i++)
        rm_names_add(names, items[i]);
}
