/* Options as JSON, keyed by name: for a run's settings, other hosts' agents and the UI's form. */
#pragma once

#include <jansson.h>

#include "base/options.h"

/* A new value; null for an option that was not given. */
json_t *rm_option_to_json(const struct rm_option *option, const void *values);

/* Sets an option, with the command line's checks. It borrows text from `value`, and skips null. */
bool rm_option_from_json(const struct rm_option *option, void *values, const json_t *value,
                         struct rm_error *err);

/* Both convert a whole table of options. Options that have no value are left out. */
void rm_options_to_json(const struct rm_option *options, const void *values, json_t *object);
bool rm_options_from_json(const struct rm_option *options, void *values, const json_t *object,
                          struct rm_error *err);
