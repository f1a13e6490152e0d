/* Command-line options. One table gives the parser, the help, the man page and the completion. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "base/error.h"

/* The words point into argv. */
struct rm_words {
    char **items;
    size_t count;
};

struct rm_counts {
    int64_t *items;
    size_t count;
};

/* The type of the member that an option fills. */
enum rm_option_kind {
    RM_OPTION_FLAG,   /* bool */
    RM_OPTION_TEXT,   /* const char * */
    RM_OPTION_WORDS,  /* struct rm_words: the option may be repeated */
    RM_OPTION_INT,    /* int */
    RM_OPTION_REAL,   /* double */
    RM_OPTION_SIZE,   /* int64_t: bytes */
    RM_OPTION_TIME,   /* double: seconds */
    RM_OPTION_COUNTS, /* struct rm_counts: "1,64,4K" */
    RM_OPTION_CHOICE, /* an int or enum that indexes `choices` */
};

/* A table of these ends with a NULL name. */
struct rm_option {
    const char *name; /* without its dashes */
    enum rm_option_kind kind;
    size_t offset;
    const char *value; /* what the help calls its value, such as "FILE" */
    const char *help;  /* a sentence */
    char letter;
    const char *preset; /* the default, as a user would type it; without one the member is zero */
    double min, max;    /* of a number; a max of 0 is the largest that fits */
    const char *const *choices; /* NULL-terminated; an empty name cannot be chosen */
};

/* Starts a row: { RM_OPTION("size", SIZE, struct options, size_bytes), .value = "BYTES", ... } */
#define RM_OPTION(option, type, record, member)                                                    \
    .name = (option), .kind = RM_OPTION_##type, .offset = offsetof(record, member)

/* An option table and its struct's offset in a command's options. NULL `options` ends a list. */
struct rm_option_group {
    const char *title;
    const struct rm_option *options;
    size_t offset;
};

/* Gives zeroed `values` their presets. Accepts a NULL table. */
void rm_options_preset(const struct rm_option *options, void *values);

/* Sets one option as the command line would. `text` is borrowed, or NULL for a flag. */
bool rm_option_set(const struct rm_option *option, void *values, const char *text,
                   struct rm_error *err);

/* Frees the arrays of WORDS and COUNTS options. Accepts a NULL table. */
void rm_options_clear(const struct rm_option *options, void *values);

/*
 * Parses argv[1] onwards, and gathers the other words in `operands`, whose array the caller frees.
 * With `wraps`, the first operand ends the options. Abbreviations are refused, because a new option
 * would break the scripts that use them. Stops at -h or --help, and sets `help`.
 */
bool rm_options_parse(const struct rm_option_group *groups, void *values, int argc, char **argv,
                      bool wraps, struct rm_words *operands, bool *help, struct rm_error *err);
