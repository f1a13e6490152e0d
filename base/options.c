#include "base/options.h"

#include <float.h>
#include <getopt.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/buffer.h"
#include "base/text.h"
#include "base/units.h"

enum { FIRST_LONG_CODE = 256, OPERAND_CODE = 1 };

static bool in_range(const struct rm_option *option, const char *text, double value, double largest,
                     struct rm_error *err)
{
    double max = option->max ? option->max : largest;

    if (value < option->min)
        return rm_reject(err, "--%s %s: it must be at least %.15g", option->name, text,
                         option->min);
    if (value > max)
        return rm_reject(err, "--%s %s: it must be at most %.15g", option->name, text, max);
    return true;
}

static bool malformed(const struct rm_option *option, const char *text, const char *wanted,
                      struct rm_error *err)
{
    return rm_reject(err, "--%s '%s': it takes %s", option->name, text, wanted);
}

static bool set_counts(const struct rm_option *option, struct rm_counts *counts, const char *text,
                       struct rm_error *err)
{
    char *copy = rm_strdup(text), *rest = copy;
    bool valid = true;

    free(counts->items);
    *counts = (struct rm_counts){ 0 };
    for (char *item; valid && (item = strsep(&rest, ","));) {
        int64_t *count = RM_APPEND(counts->items, counts->count);

        valid = rm_parse_size(item, count)
                    ? in_range(option, item, (double)*count, 0x1p53, err)
                    : malformed(option, text, "a list of whole numbers, such as 1,64,4K", err);
    }
    free(copy);
    return valid;
}

static bool set_choice(const struct rm_option *option, int *choice, const char *text,
                       struct rm_error *err)
{
    int found = *text ? rm_text_choice(text, option->choices) : -1;
    struct rm_buffer list = { 0 };

    if (found >= 0) {
        *choice = found;
        return true;
    }
    for (const char *const *name = option->choices; *name; name++)
        if (**name)
            rm_buffer_join(&list, name[1] ? ", " : " or ", *name);
    malformed(option, text, rm_buffer_text(&list), err);
    rm_buffer_clear(&list);
    return false;
}

bool rm_option_set(const struct rm_option *option, void *values, const char *text,
                   struct rm_error *err)
{
    void *member = (char *)values + option->offset;
    struct rm_words *words = member;
    int64_t whole;

    switch (option->kind) {
    case RM_OPTION_FLAG:
        *(bool *)member = true;
        return true;
    case RM_OPTION_TEXT:
        *(const char **)member = text;
        return *text || rm_reject(err, "--%s: its value is empty", option->name);
    case RM_OPTION_WORDS:
        *RM_APPEND(words->items, words->count) = (char *)text;
        return true;
    case RM_OPTION_INT:
        if (!rm_parse_int(text, &whole))
            return malformed(option, text, "a whole number", err);
        *(int *)member = (int)whole;
        return in_range(option, text, (double)whole, INT_MAX, err);
    case RM_OPTION_REAL:
        if (!rm_parse_real(text, member))
            return malformed(option, text, "a number, such as 0.5", err);
        return in_range(option, text, *(double *)member, DBL_MAX, err);
    case RM_OPTION_SIZE:
        if (!rm_parse_size(text, member))
            return malformed(option, text, "a size, such as 8, 4K or 1MiB", err);
        return in_range(option, text, (double)*(int64_t *)member, 0x1p53, err);
    case RM_OPTION_TIME:
        if (!rm_parse_time(text, member))
            return malformed(option, text, "a time, such as 0.5, 90s or 10m", err);
        return in_range(option, text, *(double *)member, 1e8, err);
    case RM_OPTION_COUNTS:
        return set_counts(option, member, text, err);
    case RM_OPTION_CHOICE:
        break;
    }
    return set_choice(option, member, text, err);
}

void rm_options_preset(const struct rm_option *options, void *values)
{
    for (; options && options->name; options++)
        if (options->preset)
            rm_option_set(options, values, options->preset, NULL);
}

void rm_options_clear(const struct rm_option *options, void *values)
{
    for (; options && options->name; options++) {
        void *member = (char *)values + options->offset;

        if (options->kind == RM_OPTION_WORDS) {
            free(((struct rm_words *)member)->items);
            *(struct rm_words *)member = (struct rm_words){ 0 };
        } else if (options->kind == RM_OPTION_COUNTS) {
            free(((struct rm_counts *)member)->items);
            *(struct rm_counts *)member = (struct rm_counts){ 0 };
        }
    }
}

/* Every group's options, as getopt_long wants them. Entry i has the code FIRST_LONG_CODE + i. */
struct parser {
    struct entry {
        const struct rm_option *option;
        void *values;
    } * entries;
    size_t count;
    struct option *longs;
    const char **names;
    struct rm_buffer letters;
};

static void parser_init(struct parser *parser, const struct rm_option_group *groups, void *values,
                        bool wraps)
{
    rm_buffer_add(&parser->letters, wraps ? "+:h" : "-:h");
    for (; groups && groups->options; groups++)
        for (const struct rm_option *option = groups->options; option->name; option++)
            *RM_APPEND(parser->entries, parser->count) =
                (struct entry){ option, (char *)values + groups->offset };
    parser->longs = rm_alloc(parser->count + 2, sizeof(*parser->longs));
    parser->names = rm_alloc(parser->count + 2, sizeof(*parser->names));
    for (size_t i = 0; i < parser->count; i++) {
        const struct rm_option *option = parser->entries[i].option;
        bool valued = option->kind != RM_OPTION_FLAG;

        parser->longs[i] = (struct option){ option->name, valued, NULL, FIRST_LONG_CODE + (int)i };
        parser->names[i] = option->name;
        if (option->letter)
            rm_buffer_printf(&parser->letters, "%c%s", option->letter, valued ? ":" : "");
    }
    parser->longs[parser->count] = (struct option){ "help", no_argument, NULL, 'h' };
    parser->names[parser->count] = "help";
}

static bool is_known(const struct parser *parser, const char *name)
{
    int found = rm_text_choice(name, parser->names);

    return found >= 0 && strcmp(parser->names[found], name) == 0;
}

/* Checks the word for which getopt_long has just returned `code`. */
static bool check_word(const struct parser *parser, const char *word, int code,
                       struct rm_error *err)
{
    const char *start = word + strspn(word, "-");
    char *name = rm_strndup(start, strcspn(start, "="));
    const char *nearest = strlen(name) > 1 ? rm_text_nearest(name, parser->names) : NULL;
    bool is_long = rm_text_starts(word, "--"), valid = false;

    if (is_long ? !is_known(parser, name) : code == '?' || is_known(parser, name))
        rm_reject(err, "unknown option %.*s%s%s%s", (int)strcspn(word, "="), word,
                  nearest ? "; did you mean --" : "; see --help", rm_or_empty(nearest),
                  nearest ? "?" : "");
    else if (code == ':')
        rm_reject(err, "%s needs a value", word);
    else if (code == '?')
        rm_reject(err, "--%s takes no value", name);
    else
        valid = true;
    free(name);
    return valid;
}

static bool take_option(const struct parser *parser, int code, struct rm_error *err)
{
    for (size_t i = 0; i < parser->count; i++) {
        const struct entry *entry = &parser->entries[i];

        if (code == FIRST_LONG_CODE + (int)i || code == entry->option->letter)
            return rm_option_set(entry->option, entry->values, optarg, err);
    }
    return true;
}

bool rm_options_parse(const struct rm_option_group *groups, void *values, int argc, char **argv,
                      bool wraps, struct rm_words *operands, bool *help, struct rm_error *err)
{
    struct parser parser = { 0 };
    bool valid = true;

    parser_init(&parser, groups, values, wraps);
    optind = 0; /* makes getopt start afresh */
    for (*help = false; valid && !*help;) {
        int position = RM_MAX(optind, 1);
        int code = getopt_long(argc, argv, parser.letters.text, parser.longs, NULL);

        if (code == -1)
            break;
        if (code == OPERAND_CODE) {
            *RM_APPEND(operands->items, operands->count) = optarg;
            continue;
        }
        valid = check_word(&parser, argv[position], code, err) && take_option(&parser, code, err);
        *help = valid && code == 'h';
    }
    for (int i = optind; i < argc; i++)
        *RM_APPEND(operands->items, operands->count) = argv[i];
    /* A wrapped command is passed to exec as it stands, so the array ends with NULL. */
    operands->items = rm_grow(operands->items, operands->count, sizeof(*operands->items));
    free(parser.entries);
    free(parser.longs);
    free(parser.names);
    rm_buffer_clear(&parser.letters);
    return valid;
}
