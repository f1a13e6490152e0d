/* JSON documents: the `format` and `version` that each carries, and values that may be unknown. */
#pragma once

#include <jansson.h>
#include <stdint.h>

#include "base/error.h"
#include "base/input.h"

/* An object that starts with its format and version. */
json_t *rm_json_document(const char *format, int version);

/* Fails if the document has another format, or a version newer than `newest`. */
bool rm_json_check_format(const json_t *document, const char *format, int newest,
                          struct rm_error *err);

/* The most memory that one file's JSON may take once it is parsed. */
#define RM_JSON_LIMIT_BYTES (384 * RM_MIB)

/* Estimates the memory needed to parse this text, which can be many times its length. */
size_t rm_json_parsed_bytes(const char *text);

/*
 * The document may be pasted with a title, a fence or launchers' prefixes. NULL on failure, with
 * the name, line and cause in err.
 */
json_t *rm_json_parse(const struct rm_input *input, struct rm_error *err);
json_t *rm_json_load(const char *path, size_t limit_bytes, struct rm_error *err);

/* Indented, or on one line; both end with a line feed. The caller frees the text. */
char *rm_json_text(const json_t *value);
char *rm_json_line(const json_t *value);

bool rm_json_save(const json_t *value, const char *path, struct rm_error *err);

/* Prints a new value on standard output, and releases it. */
void rm_json_print_new(json_t *value);

/* These give null for an unknown: NULL, NaN or a negative count. Invalid UTF-8 becomes '?'. */
json_t *rm_json_string(const char *text);
json_t *rm_json_real(double value);
json_t *rm_json_count(int64_t count);

/* A new array of these strings. */
json_t *rm_json_strings(const char *const *texts, size_t count);

/* A member of an object; NULL, NaN or -1 if it is missing or of another type. */
const char *rm_json_get_string(const json_t *object, const char *key);
double rm_json_get_real(const json_t *object, const char *key);
int64_t rm_json_get_count(const json_t *object, const char *key);
