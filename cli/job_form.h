/* The job's flags as the UI's form, which has none that can name a file, and as a command line. */
#pragma once

#include <jansson.h>

#include "base/buffer.h"
#include "library/job_options.h"

/* An array of {"name", "kind", "help", "choices", "value"}, with the values of `job`. */
json_t *rm_form_describe(const struct rm_job_options *job);

/*
 * Fills `job` from an object of flags, and takes the flags that are not part of the form from
 * `fixed`. It borrows from both. Release it with rm_options_clear, also on failure.
 */
bool rm_form_read(struct rm_job_options *job, const json_t *form,
                  const struct rm_job_options *fixed, struct rm_error *err);

/* Adds " --name value" for each flag that differs from its default, quoted for a shell. */
void rm_form_add_flags(struct rm_buffer *line, const struct rm_job_options *job);

/* Adds " --name value", unless the value is NULL. */
void rm_add_flag(struct rm_buffer *line, const char *name, const char *value);
