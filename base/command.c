#include "base/command.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/buffer.h"
#include "base/file.h"
#include "base/help.h"
#include "base/printable.h"
#include "base/text.h"

/* Prints any error and returns the exit status. A failed write to stdout is an error too. */
static int finish(const char *title, int status, struct rm_error *err)
{
    if (fflush(stdout) != 0 || ferror(stdout))
        rm_fail(err, "cannot write to standard output: %s", strerror(errno));
    if (err->status == RM_OK)
        return status;
    rm_print_line(stderr, "%s: %s", title, err->text);
    return status == RM_OK ? (int)err->status : status;
}

static bool check_operands(const char *title, const struct rm_command *command,
                           const struct rm_words *operands, struct rm_error *err)
{
    if (operands->count < (size_t)command->min_operands)
        return rm_reject(err, "it needs %s; see %s --help", command->operands, title);
    if (command->max_operands != RM_ANY_NUMBER && operands->count > (size_t)command->max_operands)
        return rm_reject(err, "unexpected argument '%s'; see %s --help",
                         operands->items[command->max_operands], title);
    return true;
}

/* A user who gave -o a name such as plan.json expected a file. */
static void note_folder(const struct rm_option *option, const char *values)
{
    static const char *const endings[] = {
        ".json", ".jsonl", ".md", ".html", ".csv", ".txt", NULL
    };

    while (option->name && option->letter != 'o')
        option++;

    const char *path =
        option->name ? *(const char *const *)(const void *)(values + option->offset) : NULL;
    const char *ending = path ? strrchr(path, '.') : NULL;

    if (ending && rm_text_choice(ending, endings) >= 0 && rm_file_is_folder(path))
        rm_print_line(stderr, "note: -o takes a folder and not a file, so the files are in %s/",
                      path);
}

int rm_command_main(const char *title, const struct rm_command *command, int argc, char **argv)
{
    char *options = rm_alloc(command->options_size, 1);
    const struct rm_option_group *group;
    struct rm_words operands = { 0 };
    struct rm_error err = { 0 };
    int status = RM_OK;
    bool help = false;

    for (group = command->groups; group && group->options; group++)
        rm_options_preset(group->options, options + group->offset);
    if (rm_options_parse(command->groups, options, argc, argv, command->wraps, &operands, &help,
                         &err)) {
        if (help)
            rm_help_command(title, command);
        else if (check_operands(title, command, &operands, &err))
            status = command->run(command, options, &operands, &err);
    }
    for (group = command->groups; group && group->options; group++) {
        if (!err.status && !help)
            note_folder(group->options, options + group->offset);
        rm_options_clear(group->options, options + group->offset);
    }
    free(operands.items);
    free(options);
    return finish(title, status, &err);
}

static void reject_command(const struct rm_program *program, const char *word, struct rm_error *err)
{
    const char **names = NULL;
    size_t count = 0;

    for (const struct rm_command *const *command = program->commands; *command; command++)
        *RM_APPEND(names, count) = (*command)->name;
    *RM_APPEND(names, count) = NULL;

    const char *nearest = rm_text_nearest(word, names);

    if (nearest)
        rm_reject(err, "unknown command '%s'; did you mean '%s'?", word, nearest);
    else
        rm_reject(err, "unknown command '%s'; see %s --help", word, program->name);
    free(names);
}

static int run_named(const struct rm_program *program, int argc, char **argv)
{
    struct rm_error err = { 0 };

    for (const struct rm_command *const *command = program->commands; *command; command++) {
        if (strcmp(argv[0], (*command)->name) == 0) {
            char title[64];

            snprintf(title, sizeof(title), "%s %s", program->name, argv[0]);
            return rm_command_main(title, *command, argc, argv);
        }
    }
    reject_command(program, argv[0], &err);
    return finish(program->name, RM_OK, &err);
}

int rm_program_main(const struct rm_program *program, int argc, char **argv)
{
    const char *word = argc > 1 ? argv[1] : "--help";
    struct rm_error err = { 0 };

    if (strcmp(word, "help") == 0 && argc > 2)
        return run_named(program, 2, (char *[]){ argv[2], "--help", NULL });
    if (strcmp(word, "help") == 0 || strcmp(word, "--help") == 0 || strcmp(word, "-h") == 0)
        rm_help_program(program);
    else if (strcmp(word, "--version") == 0)
        printf("%s %s\n", program->name, RM_VERSION);
    else if (strcmp(word, "--man") == 0)
        rm_help_man_page(program);
    else if (strcmp(word, "--completion") == 0)
        rm_help_completion(program);
    else
        return run_named(program, argc - 1, argv + 1);
    if (argc < 2)
        rm_reject(&err, "it needs a command");
    return finish(program->name, RM_OK, &err);
}

char *rm_command_line(void)
{
    FILE *file = fopen("/proc/self/cmdline", "re");
    struct rm_buffer line = { 0 };
    char *word = NULL;
    size_t capacity = 0;

    while (file && getdelim(&word, &capacity, '\0', file) > 0) {
        bool first = line.length == 0;

        rm_buffer_add(&line, first ? "" : " ");
        rm_buffer_add_shell_word(&line, first ? basename(word) : word);
    }
    free(word);
    if (file)
        fclose(file);
    return rm_buffer_take(&line);
}

bool rm_command_has_flag(const char *name)
{
    char *line = rm_command_line();
    char *spaced = rm_format(" --%s ", name), *joined = rm_format("--%s=", name);
    bool given = strstr(line, spaced) || strstr(line, joined);

    free(line);
    free(spaced);
    free(joined);
    return given;
}
