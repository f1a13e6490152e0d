#include "base/help.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/buffer.h"
#include "base/text.h"

enum { WIDTH = 96, HELP_COLUMN = 28 };

static const char exit_statuses[] = "0 fine, 1 a fault was found, 2 bad usage or input, "
                                    "3 the work could not be finished.";

/* Word-wraps text at WIDTH. The caller has already moved the cursor to column `indent`. */
static void print_wrapped(const char *text, int indent)
{
    int column = indent;

    while (*text) {
        int length = (int)strcspn(text, " \n");

        if (column > indent && column + 1 + length > WIDTH)
            column = printf("\n%*s", indent, "") - 1;
        column += printf("%s%.*s", column > indent ? " " : "", length, text);
        text += length;
        if (*text == '\n')
            column = printf("\n%*s", indent, "") - 1;
        text += *text != '\0';
    }
    putchar('\n');
}

static void print_examples(const char *lines)
{
    printf("\nExample:\n");
    while (lines && *lines) {
        int length = (int)strcspn(lines, "\n");

        printf("  %.*s\n", length, lines);
        lines += length + (lines[length] != '\0');
    }
}

static void join_choices(struct rm_buffer *list, const struct rm_option *option,
                         const char *separator)
{
    for (const char *const *choice = option->choices; choice && *choice; choice++)
        if (**choice)
            rm_buffer_join(list, separator, *choice);
}

/* "-o, --output DIR". The caller frees it. */
static char *option_usage(const struct rm_option *option)
{
    struct rm_buffer usage = { 0 }, choices = { 0 };

    if (option->letter)
        rm_buffer_printf(&usage, "-%c, ", option->letter);
    rm_buffer_printf(&usage, "--%s", option->name);
    join_choices(&choices, option, "|");
    if (option->value || choices.text)
        rm_buffer_join(&usage, " ", option->value ? option->value : choices.text);
    rm_buffer_clear(&choices);
    return rm_buffer_take(&usage);
}

static char *option_help(const struct rm_option *option)
{
    return option->preset ? rm_format("%s Default: %s.", option->help, option->preset)
                          : rm_strdup(option->help);
}

static char *command_usage(const char *title, const struct rm_command *command)
{
    return rm_format("%s [OPTIONS]%s%s", title, command->operands ? " " : "",
                     rm_or_empty(command->operands));
}

void rm_help_program(const struct rm_program *program)
{
    printf("%s: %s\n\nUsage: %s COMMAND [OPTIONS]\n\nCommands:\n", program->name, program->summary,
           program->name);
    for (const struct rm_command *const *command = program->commands; *command; command++)
        printf("  %-11s %s\n", (*command)->name, (*command)->summary);
    print_examples(program->example);
    printf("\n`%s COMMAND --help` explains a command. Also: --version, --man, --completion.\n"
           "Exit status: %s\n",
           program->name, exit_statuses);
}

void rm_help_command(const char *title, const struct rm_command *command)
{
    char *usage = command_usage(title, command);

    printf("%s: %s\n\nUsage: %s\n", title, command->summary, usage);
    free(usage);
    if (command->description) {
        putchar('\n');
        print_wrapped(command->description, 0);
    }
    for (const struct rm_option_group *group = command->groups; group && group->options; group++) {
        if (group->title || group == command->groups)
            printf("\n%s:\n", group->title ? group->title : "Options");
        for (const struct rm_option *option = group->options; option->name; option++) {
            char *name = option_usage(option), *help = option_help(option);

            if (printf("  %-*s", HELP_COLUMN - 3, name) >= HELP_COLUMN)
                printf("\n%*s", HELP_COLUMN - 1, "");
            putchar(' ');
            print_wrapped(help, HELP_COLUMN);
            free(name);
            free(help);
        }
    }
    print_examples(command->example);
}

/* Prints a roff request on its own line, followed by the escaped text. */
static void print_roff(const char *request, const char *text)
{
    printf("%s\n\\&", request);
    for (; text && *text; text++) {
        if (*text == '\\')
            fputs("\\e", stdout);
        else if (*text == '-')
            fputs("\\-", stdout);
        else if (*text == '\n')
            fputs("\n.br\n\\&", stdout);
        else
            putchar(*text);
    }
    putchar('\n');
}

static void print_command_roff(const struct rm_program *program, const struct rm_command *command)
{
    char *title = rm_format("%s %s", program->name, command->name);
    char *usage = command_usage(title, command);

    print_roff(".SS", usage);
    print_roff(".PP", command->description ? command->description : command->summary);
    for (const struct rm_option_group *group = command->groups; group && group->options; group++) {
        for (const struct rm_option *option = group->options; option->name; option++) {
            char *name = option_usage(option), *help = option_help(option);

            print_roff(".TP\n.B", name);
            print_roff(".", help);
            free(name);
            free(help);
        }
    }
    print_roff(".PP\nExample:\n.RS", command->example);
    puts(".RE");
    free(usage);
    free(title);
}

void rm_help_man_page(const struct rm_program *program)
{
    printf(".TH %s 1 \"\" \"railmap %s\"\n.SH NAME\n%s \\- %s\n", program->name, RM_VERSION,
           program->name, program->summary);
    printf(".SH SYNOPSIS\n.B %s\nCOMMAND [OPTIONS]\n.SH COMMANDS\n", program->name);
    for (const struct rm_command *const *command = program->commands; *command; command++)
        print_command_roff(program, *command);
    print_roff(".SH EXIT STATUS", exit_statuses);
    print_roff(".SH EXAMPLES", program->example);
}

static void print_command_completion(const struct rm_command *command)
{
    struct rm_buffer flags = { 0 };

    for (const struct rm_option_group *group = command->groups; group && group->options; group++) {
        for (const struct rm_option *option = group->options; option->name; option++) {
            struct rm_buffer choices = { 0 };

            rm_buffer_printf(&flags, "--%s ", option->name);
            join_choices(&choices, option, " ");
            if (choices.text)
                printf("    %s:--%s:*) words='%s' ;;\n", command->name, option->name, choices.text);
            rm_buffer_clear(&choices);
        }
    }
    printf("    %s:*:-*) words='%s--help' ;;\n", command->name, rm_buffer_text(&flags));
    rm_buffer_clear(&flags);
}

void rm_help_completion(const struct rm_program *program)
{
    const struct rm_command *const *command;

    printf("_%s() {\n"
           "    local word=${COMP_WORDS[COMP_CWORD]} command=${COMP_WORDS[1]} words=\n"
           "    [[ $COMP_CWORD == 1 ]] && command=\n"
           "    [[ $1 == *%s-plan ]] && command=plan\n"
           "    case $command:${COMP_WORDS[COMP_CWORD - 1]}:$word in\n"
           "    :*) words='",
           program->name, program->name);
    for (command = program->commands; *command; command++)
        printf("%s ", (*command)->name);
    printf("--help --version' ;;\n");
    for (command = program->commands; *command; command++)
        print_command_completion(*command);
    printf("    esac\n"
           "    COMPREPLY=($(compgen -W \"$words\" -- \"$word\"))\n"
           "}\n"
           "complete -o default -F _%s %s\n",
           program->name, program->name);
    for (command = program->commands; *command; command++)
        if (strcmp((*command)->name, "plan") == 0)
            printf("complete -o default -F _%s %s-plan\n", program->name, program->name);
}
