/*
 * Allocators for small structures, released with free(). They never return NULL: readers limit
 * their input, so running out of memory is fatal and calls rm_out_of_memory. Buffers whose size a
 * user chooses are allocated elsewhere, and fail with an rm_error.
 */
#pragma once

#include <stdarg.h>
#include <stddef.h>

#include "base/error.h"

#define RM_COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define RM_MIN(a, b) ((a) < (b) ? (a) : (b))
#define RM_MAX(a, b) ((a) > (b) ? (a) : (b))
#define RM_NEVER_NULL __attribute__((returns_nonnull))

/* Prints a message and exits with RM_UNFINISHED. librailmap links its own, which aborts. */
_Noreturn void rm_out_of_memory(void);

/* Returns zeroed memory. A count of 0 is allowed. */
RM_NEVER_NULL void *rm_alloc(size_t count, size_t size);
RM_NEVER_NULL void *rm_resize(void *memory, size_t count, size_t size);
RM_NEVER_NULL char *rm_strdup(const char *text);
RM_NEVER_NULL char *rm_strndup(const char *text, size_t length);
RM_NEVER_NULL RM_PRINTF(1) char *rm_format(const char *format, ...);
RM_NEVER_NULL __attribute__((format(printf, 1, 0))) char *rm_vformat(const char *format,
                                                                     va_list arguments);

/* Returns another allocator's result, or calls rm_out_of_memory if it is NULL. */
RM_NEVER_NULL void *rm_allocated(void *memory);

/* Makes room for item number `count`, and zeroes it. See RM_APPEND. */
RM_NEVER_NULL void *rm_grow(void *items, size_t count, size_t size);

/*
 * Appends a zeroed item to an array and returns a pointer to it, valid until the next append. The
 * array must start as NULL with a count of 0 and grow only through this macro, because its capacity
 * is derived from its count.
 */
#define RM_APPEND(items, count)                                                                    \
    ((items) = rm_grow(items, count, sizeof(*(items))), &(items)[(count)++])

/* qsort that accepts an empty, NULL array. */
void rm_sort(void *items, size_t count, size_t size, int (*compare)(const void *, const void *));
int rm_compare_ints(const void *a, const void *b);
