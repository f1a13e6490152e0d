/* Runs a launcher, and reads the result that its first rank printed. */
#pragma once

#include <jansson.h>

#include "base/error.h"

/*
 * Runs the command, and returns the first JSON line of that format in its output, whatever its exit
 * status; or NULL with the cause in err. The caller releases it. Standard error passes through.
 */
json_t *rm_child_document(char *const *argv, const char *format, double timeout_s,
                          struct rm_error *err);
