/* Help, man pages and shell completion, printed on standard output from the command tables. */
#pragma once

#include "base/command_table.h"

void rm_help_program(const struct rm_program *program);
void rm_help_command(const char *title, const struct rm_command *command);
void rm_help_man_page(const struct rm_program *program);

/* For bash, and for zsh after bashcompinit. */
void rm_help_completion(const struct rm_program *program);
