/* Takes a measuring command from its options to its exit status. */
#pragma once

#include "base/command.h"

/* The `run` of every struct rm_measure_command. */
int rm_campaign_run(const struct rm_command *command, void *options,
                    const struct rm_words *operands, struct rm_error *err);
