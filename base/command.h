/* Runs a program with subcommands: picks the command, parses its options and prints its error. */
#pragma once

#include "base/command_table.h"

/* Runs one command on argv[1] onwards. `title` is how the user called it: "railmap plan". */
int rm_command_main(const char *title, const struct rm_command *command, int argc, char **argv);

/* Runs the command that argv[1] names, or answers --help, --version, --man or --completion. */
int rm_program_main(const struct rm_program *program, int argc, char **argv);

/* The whole command line of this process, quoted for a shell. The caller frees it. */
char *rm_command_line(void);

/* Whether that line gives --NAME a value. */
bool rm_command_has_flag(const char *name);
