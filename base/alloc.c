#include "base/alloc.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

__attribute__((weak)) void rm_out_of_memory(void)
{
    fputs("railmap: out of memory: raise the limit (ulimit -v), or give less input\n", stderr);
    exit(RM_UNFINISHED);
}

void *rm_allocated(void *memory)
{
    if (!memory)
        rm_out_of_memory();
    return memory;
}

void *rm_alloc(size_t count, size_t size)
{
    return rm_allocated(calloc(count ? count : 1, size));
}

void *rm_resize(void *memory, size_t count, size_t size)
{
    return rm_allocated(reallocarray(memory, count ? count : 1, size));
}

char *rm_strdup(const char *text)
{
    return rm_allocated(strdup(text));
}

char *rm_strndup(const char *text, size_t length)
{
    return rm_allocated(strndup(text, length));
}

char *rm_vformat(const char *format, va_list arguments)
{
    char *text;

    return rm_allocated(vasprintf(&text, format, arguments) < 0 ? NULL : text);
}

char *rm_format(const char *format, ...)
{
    va_list arguments;
    char *text;

    va_start(arguments, format);
    text = rm_vformat(format, arguments);
    va_end(arguments);
    return text;
}

void *rm_grow(void *items, size_t count, size_t size)
{
    bool full = (count & (count - 1)) == 0;

    if (full)
        items = rm_resize(items, count * 2, size);
    memset((char *)items + count * size, 0, size);
    return items;
}

void rm_sort(void *items, size_t count, size_t size, int (*compare)(const void *, const void *))
{
    if (count > 1)
        qsort(items, count, size, compare);
}

int rm_compare_ints(const void *a, const void *b)
{
    int x = *(const int *)a, y = *(const int *)b;

    return (x > y) - (x < y);
}
