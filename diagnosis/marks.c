#include "diagnosis/marks.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/asset.h"
#include "base/fields.h"
#include "base/json.h"
#include "base/text.h"

#define FORMAT "railmap-marks"
#define MARK(member) RM_FIELD(struct rm_marks, member, REAL)

extern const struct rm_asset rm_marks_assets[];

static const struct rm_field fields[] = {
    MARK(link_gbps),     MARK(link_fraction),        MARK(least_drop),          MARK(pair_gbps),
    MARK(loopback_gbps), MARK(host_to_gpu_gb_per_s), MARK(gpu_to_gpu_gb_per_s), { 0 },
};

static bool is_fraction(const char *key)
{
    return strcmp(key, "link_fraction") == 0 || strcmp(key, "least_drop") == 0;
}

static bool is_in_range(const char *key, double value)
{
    return value > 0 && value <= (is_fraction(key) ? 1 : 1e6);
}

/* Keys of a later release are ignored, but a mistyped mark is refused. */
static bool take_mark(json_t *record, const char *key, json_t *value, struct rm_error *err)
{
    const char *keys[RM_COUNT(fields)];

    for (size_t i = 0; i < RM_COUNT(fields); i++)
        keys[i] = fields[i].key;

    int known = rm_text_choice(key, keys);
    const char *nearest = known < 0 ? rm_text_nearest(key, keys) : NULL;

    if (nearest)
        return rm_reject(err, "there is no mark \"%s\": did you mean \"%s\"?", key, nearest);
    if (known < 0)
        return true;
    if (!json_is_null(value) && !is_in_range(keys[known], json_number_value(value)))
        return rm_reject(err, "\"%s\" must be %s, or null for no such mark", key,
                         is_fraction(keys[known]) ? "a fraction above 0, such as 0.9"
                                                  : "a number above 0 and up to a million");
    json_object_set(record, keys[known], value);
    return true;
}

/* Takes over `document`, which may be NULL. */
static json_t *record_of(json_t *document, const char *name, struct rm_error *err)
{
    if (!document)
        return NULL;

    json_t *record = json_pack("{s:s}", "record", "marks"), *value;
    bool valid =
        !json_object_get(document, "format") || rm_json_check_format(document, FORMAT, 1, err);
    const char *key;

    json_object_foreach (document, key, value)
        valid = valid && take_mark(record, key, value, err);
    json_decref(document);
    if (valid && json_object_size(record) > 1)
        return record;
    if (valid)
        rm_reject(err, "it sets no mark: write one such as {\"pair_gbps\": 370}");
    rm_error_prefix(err, "%s", name);
    json_decref(record);
    return NULL;
}

json_t *rm_marks_parse(const struct rm_input *input, struct rm_error *err)
{
    return record_of(rm_json_parse(input, err), input->name, err);
}

json_t *rm_marks_load(const char *path, struct rm_error *err)
{
    return record_of(rm_json_load(path, RM_MIB, err), path, err);
}

void rm_marks_override(struct rm_marks *marks, const json_t *record)
{
    for (const struct rm_field *field = fields; field->key; field++) {
        double value = rm_json_get_real(record, field->key);

        if (json_object_get(record, field->key))
            *(double *)((char *)marks + field->offset) =
                is_in_range(field->key, value) ? value : NAN;
    }
}

static void apply_builtin(struct rm_marks *marks, const char *name)
{
    char *file = rm_format("%s.json", name);
    const struct rm_asset *asset = rm_asset_find(rm_marks_assets, file);
    json_t *record = asset ? json_loads(asset->text, 0, NULL) : NULL;

    rm_marks_override(marks, record);
    json_decref(record);
    free(file);
}

struct rm_marks rm_marks_builtin(const char *machine)
{
    struct rm_marks marks;

    rm_fields_reset(&marks, fields);
    apply_builtin(&marks, "general");
    if (machine)
        apply_builtin(&marks, machine);
    return marks;
}

json_t *rm_marks_to_json(const struct rm_marks *marks)
{
    return rm_fields_write(json_object(), marks, fields);
}
