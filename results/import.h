/* Imports other tools' output, and tables, into a run. The format is detected from the content. */
#pragma once

#include "results/run.h"

#define RM_IMPORT_LIMIT_BYTES (64 * RM_MIB)

/* Values for what the file does not state. Each may be NULL, and none overrides the file. */
struct rm_import_hints {
    const char *host, *nic, *op;
};

/*
 * Adds samples of origin imported, and warning notes for what it left out. It consumes the input.
 * Returns what the file was, such as "perftest"; or NULL with the reason in err, having added
 * nothing if the file was refused.
 */
const char *rm_import(struct rm_run *run, struct rm_input *input,
                      const struct rm_import_hints *hints, struct rm_error *err);

/* Loads a run's folder or samples file, or imports any other file. The caller destroys the run. */
struct rm_run *rm_run_load_or_import(const char *path, struct rm_error *err);
