/* An error is a message and the exit status that goes with it. */
#pragma once

#include <stdbool.h>

#define RM_PRINTF(format_index) __attribute__((format(printf, format_index, (format_index) + 1)))

/* The exit statuses of every command. */
enum rm_status {
    RM_OK = 0,
    RM_FAULT = 1,      /* the work was done, and found a fault */
    RM_BAD_INPUT = 2,  /* bad usage or input */
    RM_UNFINISHED = 3, /* the work could not be finished */
};

/* Starts zeroed. The first error wins; later ones leave it as it is. */
struct rm_error {
    enum rm_status status;
    char text[1024];
};

/* Accepts a NULL err. */
RM_PRINTF(3)
void rm_error_set(struct rm_error *err, enum rm_status status, const char *format, ...);

/* Puts "<context>: " before the text of an error that is already set. */
RM_PRINTF(2) void rm_error_prefix(struct rm_error *err, const char *format, ...);

/* A call, unlike a bare `false`, draws no warning when the macros' value is unused. */
static inline bool rm_error_failed(void)
{
    return false;
}

/* Both evaluate to false, so that a function can end with `return rm_fail(...)`. */
#define rm_fail(err, ...) (rm_error_set(err, RM_UNFINISHED, __VA_ARGS__), rm_error_failed())
#define rm_reject(err, ...) (rm_error_set(err, RM_BAD_INPUT, __VA_ARGS__), rm_error_failed())
