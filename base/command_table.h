/* Tables that describe a program and its commands. They drive both dispatch and the help. */
#pragma once

#include "base/options.h"

enum { RM_ANY_NUMBER = -1 };

struct rm_command {
    const char *name;
    const char *summary;     /* one line, with no full stop */
    const char *description; /* paragraphs, separated by blank lines; may be NULL */
    const char *example;     /* command lines, separated by line feeds */
    const char *operands;    /* for the usage line, such as "FILE..."; NULL if it takes none */
    int min_operands, max_operands;
    bool wraps; /* the operands are another command, which keeps its own options */
    const struct rm_option_group *groups;
    size_t options_size;
    const void *context; /* for a `run` that serves several commands */

    /* Returns the exit status. If it sets `err`, the text is printed. */
    int (*run)(const struct rm_command *command, void *options, const struct rm_words *operands,
               struct rm_error *err);
};

struct rm_program {
    const char *name;
    const char *summary;
    const char *example;
    const struct rm_command *const *commands; /* NULL-terminated */
};
