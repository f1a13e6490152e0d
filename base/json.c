#include "base/json.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistr.h>

#include "base/alloc.h"
#include "base/buffer.h"
#include "base/file.h"
#include "base/text.h"

json_t *rm_json_document(const char *format, int version)
{
    return rm_allocated(json_pack("{s:s, s:i}", "format", format, "version", version));
}

bool rm_json_check_format(const json_t *document, const char *format, int newest,
                          struct rm_error *err)
{
    const char *found = rm_json_get_string(document, "format");
    int64_t version = rm_json_get_count(document, "version");

    if (!found)
        return rm_reject(err, "it is not a %s file: it has no \"format\" key", format);
    if (!rm_text_equal(found, format))
        return rm_reject(err, "it is a %.60s file, and a %s file is needed", found, format);
    if (version < 1)
        return rm_reject(err, "its \"version\" is missing, or is not a whole number from 1");
    if (version > newest)
        return rm_reject(err,
                         "it is %s version %lld, and this railmap reads up to version %d: "
                         "upgrade railmap",
                         format, (long long)version, newest);
    return true;
}

size_t rm_json_parsed_bytes(const char *text)
{
    static const uint8_t costs[256] = {
        ['{'] = 255, ['['] = 160, [':'] = 80, [','] = 48, ['"'] = 16
    };
    size_t bytes = 0;

    for (; *text; text++)
        bytes += 1u + costs[(unsigned char)*text];
    return bytes;
}

static json_t *parse(const struct rm_input *input, struct rm_error *err)
{
    json_t *value = NULL;
    json_error_t fault;

    if (!input->text[strspn(input->text, " \t\n")])
        rm_reject(err, "%s:1: it is empty, and JSON is needed", input->name);
    else if (rm_json_parsed_bytes(input->text) > RM_JSON_LIMIT_BYTES)
        rm_reject(
            err,
            "%s: it holds too many JSON values: they would pass the limit of %zu MiB in memory",
            input->name, RM_JSON_LIMIT_BYTES / RM_MIB);
    else if (!(value = json_loadb(input->text, input->length, 0, &fault)))
        rm_reject(err, "%s:%d: it is not valid JSON, or it is cut short: %s", input->name,
                  fault.line, fault.text);
    return value;
}

/* Blanks the text before the object, keeping line numbers, and drops the text after it. */
static void blank_surroundings(struct rm_input *input)
{
    rm_input_drop_prefixes(input);

    const char *start = rm_input_find_object(input), *end = strrchr(start, '}');

    for (char *at = input->text; at < start; at++)
        *at = *at == '\n' ? '\n' : ' ';
    /* A quote after the last brace means a truncated document: keep it for the parse error. */
    if (end && !strchr(end, '"'))
        input->length = (size_t)(end + 1 - input->text);
}

json_t *rm_json_parse(const struct rm_input *input, struct rm_error *err)
{
    const char *start = rm_input_find_object(input);

    if (!start || start == input->text + strspn(input->text, " \t\n"))
        return parse(input, err);

    struct rm_input copy = { input->name, rm_strdup(input->text), input->length };

    blank_surroundings(&copy);

    json_t *value = parse(&copy, err);

    free(copy.text);
    return value;
}

json_t *rm_json_load(const char *path, size_t limit_bytes, struct rm_error *err)
{
    struct rm_input input;
    json_t *value =
        rm_input_load(&input, path, limit_bytes, err) ? rm_json_parse(&input, err) : NULL;

    rm_input_clear(&input);
    return value;
}

static int collect(const char *bytes, size_t length, void *buffer)
{
    rm_buffer_add_bytes(buffer, bytes, length);
    return 0;
}

static char *dump(const json_t *value, size_t flags)
{
    struct rm_buffer text = { 0 };

    json_dump_callback(value, collect, &text, flags | JSON_ENCODE_ANY | JSON_REAL_PRECISION(10));
    rm_buffer_add(&text, "\n");
    return rm_buffer_take(&text);
}

char *rm_json_text(const json_t *value)
{
    return dump(value, JSON_INDENT(2));
}

char *rm_json_line(const json_t *value)
{
    return dump(value, JSON_COMPACT);
}

bool rm_json_save(const json_t *value, const char *path, struct rm_error *err)
{
    char *text = rm_json_text(value);
    bool written = rm_file_write(path, text, strlen(text), err);

    free(text);
    return written;
}

void rm_json_print_new(json_t *value)
{
    char *text = rm_json_text(value);

    fputs(text, stdout);
    free(text);
    json_decref(value);
}

json_t *rm_json_string(const char *text)
{
    if (!text)
        return json_null();

    char *plain = rm_strdup(text);
    uint8_t *bad = (uint8_t *)plain, *end = bad + strlen(plain);

    while ((bad = (uint8_t *)u8_check(bad, (size_t)(end - bad))))
        *bad = '?';

    json_t *value = json_string_nocheck(plain);

    free(plain);
    return rm_allocated(value);
}

json_t *rm_json_real(double value)
{
    return isfinite(value) ? json_real(value) : json_null();
}

json_t *rm_json_count(int64_t count)
{
    return count >= 0 ? json_integer(count) : json_null();
}

json_t *rm_json_strings(const char *const *texts, size_t count)
{
    json_t *array = json_array();

    for (size_t i = 0; i < count; i++)
        json_array_append_new(array, rm_json_string(texts[i]));
    return array;
}

const char *rm_json_get_string(const json_t *object, const char *key)
{
    return json_string_value(json_object_get(object, key));
}

double rm_json_get_real(const json_t *object, const char *key)
{
    const json_t *value = json_object_get(object, key);

    return json_is_number(value) ? json_number_value(value) : NAN;
}

int64_t rm_json_get_count(const json_t *object, const char *key)
{
    double value = rm_json_get_real(object, key);

    /* Tools such as pandas write 1 back as 1.0. */
    return value >= 0 && value <= 0x1p53 && value == floor(value) ? (int64_t)value : -1;
}
