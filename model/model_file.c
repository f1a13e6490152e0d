/* fitted.json. docs/reference/predictions.md gives its keys. */
#include <stdlib.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/json.h"
#include "model/model.h"

enum { VERSION = 1 };

static const char *const unit_names[] = { "relative", "msgs_per_s", "bytes_per_s", NULL };
static const char *const owner_names[] = { "unchecked", "nic", "loop", "unconfirmed", NULL };

static const struct rm_field model_fields[] = {
    RM_ENUM_FIELD(struct rm_model, origin, rm_origin_names),
    RM_FIELD(struct rm_model, software, BOOL),
    RM_FIELD(struct rm_model, source, TEXT),
    RM_FIELD(struct rm_model, nic, TEXT),
    RM_FIELD(struct rm_model, max_qps, INT),
    { 0 },
};

static const struct rm_field curve_fields[] = {
    RM_ENUM_FIELD(struct rm_curve, origin, rm_origin_names),
    RM_FIELD(struct rm_curve, source, TEXT),
    RM_ENUM_FIELD(struct rm_curve, knee_owner, owner_names),
    RM_FIELD(struct rm_curve, sets_budget, BOOL),
    RM_FIELD(struct rm_curve, caveat, TEXT),
    RM_FIELD(struct rm_curve, cpu_limited, BOOL),
    RM_FIELD(struct rm_curve, nic_count, INT),
    RM_ENUM_FIELD(struct rm_curve, unit, unit_names),
    RM_FIELD(struct rm_curve, peak_msgs_per_s, REAL),
    RM_FIELD(struct rm_curve, link_bytes_per_s, REAL),
    RM_KEYED_FIELD("shape", struct rm_curve, fit.shape, TEXT),
    RM_KEYED_FIELD("noise", struct rm_curve, fit.noise, REAL),
    RM_KEYED_FIELD("misfit", struct rm_curve, fit.misfit, REAL),
    RM_KEYED_FIELD("r_squared", struct rm_curve, fit.r_squared, REAL),
    { 0 },
};

/* These are written for other programs. railmap recomputes them from the line when it loads. */
static const struct rm_field derived_fields[] = {
    RM_FIELD(struct rm_fit, peak_rate, REAL),
    RM_FIELD(struct rm_fit, peak_qps, INT),
    RM_FIELD(struct rm_fit, saturate_qps, INT),
    RM_FIELD(struct rm_fit, floor, REAL),
    { 0 },
};

static const struct rm_field knee_fields[] = {
    RM_FIELD(struct rm_knee, qps, INT),
    RM_FIELD(struct rm_knee, low, INT),
    RM_FIELD(struct rm_knee, high, INT),
    { 0 },
};

static const struct rm_field point_fields[] = {
    RM_FIELD(struct rm_point, qps, INT),   RM_FIELD(struct rm_point, repeats, INT),
    RM_FIELD(struct rm_point, rate, REAL), RM_FIELD(struct rm_point, low, REAL),
    RM_FIELD(struct rm_point, high, REAL), RM_FIELD(struct rm_point, min, REAL),
    RM_FIELD(struct rm_point, max, REAL),  { 0 },
};

static const struct rm_field path_fields[] = {
    RM_FIELD(struct rm_path_fit, memory, TEXT),
    RM_FIELD(struct rm_path_fit, op, TEXT),
    RM_ENUM_FIELD(struct rm_path_fit, path, rm_path_names),
    RM_FIELD(struct rm_path_fit, tool, TEXT),
    RM_FIELD(struct rm_path_fit, label, TEXT),
    RM_FIELD(struct rm_path_fit, ranks, INT),
    RM_FIELD(struct rm_path_fit, qps, INT),
    RM_FIELD(struct rm_path_fit, both_ways_summed, BOOL),
    RM_FIELD(struct rm_path_fit, bytes_per_s, REAL),
    RM_FIELD(struct rm_path_fit, half_size_bytes, REAL),
    RM_FIELD(struct rm_path_fit, latency_ns, REAL),
    RM_KEYED_FIELD("ratio", struct rm_path_fit, penalty.value, REAL),
    RM_KEYED_FIELD("ratio_low", struct rm_path_fit, penalty.low, REAL),
    RM_KEYED_FIELD("ratio_high", struct rm_path_fit, penalty.high, REAL),
    RM_FIELD(struct rm_path_fit, sample_count, INT),
    { 0 },
};

static const struct rm_field penalty_fields[] = {
    RM_FIELD(struct rm_penalty, id, TEXT),
    RM_KEYED_FIELD("ratio", struct rm_penalty, ratio.value, REAL),
    RM_KEYED_FIELD("ratio_low", struct rm_penalty, ratio.low, REAL),
    RM_KEYED_FIELD("ratio_high", struct rm_penalty, ratio.high, REAL),
    RM_FIELD(struct rm_penalty, size_bytes, COUNT),
    RM_KEYED_FIELD("small_ratio", struct rm_penalty, small_ratio.value, REAL),
    RM_KEYED_FIELD("small_ratio_low", struct rm_penalty, small_ratio.low, REAL),
    RM_KEYED_FIELD("small_ratio_high", struct rm_penalty, small_ratio.high, REAL),
    { 0 },
};

static const struct rm_field shard_fields[] = {
    RM_FIELD(struct rm_shard_point, variant, TEXT),
    RM_FIELD(struct rm_shard_point, ranks, INT),
    RM_FIELD(struct rm_shard_point, nics, INT),
    RM_FIELD(struct rm_shard_point, size_bytes, COUNT),
    RM_FIELD(struct rm_shard_point, qps_each, INT),
    RM_FIELD(struct rm_shard_point, msgs_per_s, REAL),
    RM_FIELD(struct rm_shard_point, bytes_per_s, REAL),
    RM_FIELD(struct rm_shard_point, fairness, REAL),
    { 0 },
};

/* An array of plain records under one key. */
struct list {
    const char *key;
    const struct rm_field *fields;
    size_t item_size;
};

static const struct list point_list = { "points", point_fields, sizeof(struct rm_point) },
                         path_list = { "paths", path_fields, sizeof(struct rm_path_fit) },
                         penalty_list = { "penalties", penalty_fields, sizeof(struct rm_penalty) },
                         shard_list = { "shards", shard_fields, sizeof(struct rm_shard_point) };

static void write_list(json_t *object, const struct list *list, const void *items, size_t count)
{
    json_object_set_new(object, list->key,
                        rm_fields_write_list(items, count, list->item_size, list->fields));
}

json_t *rm_knee_to_json(struct rm_knee knee)
{
    return knee.qps < 0 ? json_null() : rm_fields_write(json_object(), &knee, knee_fields);
}

static json_t *curve_to_json(const struct rm_curve *curve)
{
    const struct rm_fit *fit = &curve->fit;
    json_t *object = json_object(), *line = json_array();

    json_object_set_new(object, "knee", rm_knee_to_json(fit->knee));
    json_object_set_new(object, "conditions",
                        rm_fields_write(json_object(), &curve->conditions, rm_conditions_fields));
    rm_fields_write(object, curve, curve_fields);
    rm_fields_write(object, fit, derived_fields);
    write_list(object, &point_list, fit->points, fit->point_count);
    for (size_t i = 0; i < fit->vertex_count; i++) {
        json_array_append_new(line,
                              json_pack("[If]", (json_int_t)fit->line[i].qps, fit->line[i].rate));
    }
    json_object_set_new(object, "line", line);
    return object;
}

json_t *rm_model_to_json(const struct rm_model *model)
{
    json_t *document = rm_json_document(RM_MODEL_FORMAT, VERSION), *curves = json_array();

    rm_fields_write(document, model, model_fields);
    json_object_set_new(document, "warnings", rm_warnings_to_json(&model->warnings));
    for (size_t i = 0; i < model->curve_count; i++)
        json_array_append_new(curves, curve_to_json(&model->curves[i]));
    json_object_set_new(document, "curves", curves);
    write_list(document, &path_list, model->paths, model->path_count);
    write_list(document, &penalty_list, model->penalties, model->penalty_count);
    write_list(document, &shard_list, model->shards, model->shard_count);
    json_object_set_new(document, "groups", rm_groups_to_json(&model->groups));
    json_object_set(document, "topology", model->topology ? model->topology : json_null());
    return document;
}

bool rm_model_save(const struct rm_model *model, const char *path, struct rm_error *err)
{
    json_t *document = rm_model_to_json(model);
    bool saved = rm_json_save(document, path, err);

    json_decref(document);
    return saved;
}

/* The records, or NULL with `err` set. A missing list is empty. */
static void *read_list(const json_t *object, const struct list *list, size_t *count,
                       struct rm_names *strings, struct rm_error *err)
{
    const json_t *array = json_object_get(object, list->key);

    if (array && (!json_is_array(array) || json_array_size(array) > RM_MODEL_MOST_ENTRIES)) {
        rm_error_set(err, RM_BAD_INPUT, "\"%s\" must be a list of at most %d entries", list->key,
                     RM_MODEL_MOST_ENTRIES);
        return NULL;
    }

    char *items = rm_alloc(json_array_size(array), list->item_size);

    for (size_t i = 0; i < json_array_size(array); i++) {
        if (!rm_fields_read(json_array_get(array, i), items + i * list->item_size, list->fields,
                            strings, err)) {
            rm_error_prefix(err, "%s[%zu]", list->key, i);
            free(items);
            return NULL;
        }
    }
    *count = json_array_size(array);
    return items;
}

static bool read_line(struct rm_fit *fit, const json_t *line, struct rm_error *err)
{
    double before = 0;

    for (size_t i = 0; i < json_array_size(line); i++) {
        const json_t *pair = json_array_get(line, i);
        double qps = json_number_value(json_array_get(pair, 0));
        double rate = json_number_value(json_array_get(pair, 1));

        if (qps < before + 1 || qps > RM_READING_MAX_QPS ||
            !rm_reading_usable((struct rm_reading){ (int)qps, rate }))
            return rm_reject(err, "line[%zu] must be [QPs, rate], with rising QPs", i);
        *RM_APPEND(fit->line, fit->vertex_count) = (struct rm_vertex){ qps, rate };
        before = qps;
    }
    return fit->vertex_count || rm_reject(err, "it has no \"line\"");
}

static bool check_points(struct rm_fit *fit, struct rm_error *err)
{
    for (size_t i = 0; i < fit->point_count; i++) {
        struct rm_point *point = &fit->points[i];
        double *ends[] = { &point->low, &point->high, &point->min, &point->max };

        if (!rm_reading_usable((struct rm_reading){ point->qps, point->rate }) ||
            (i && point->qps <= point[-1].qps))
            return rm_reject(err, "points[%zu] needs a rate, and more QPs than the one before", i);
        for (size_t end = 0; end < RM_COUNT(ends); end++)
            *ends[end] = *ends[end] > 0 ? *ends[end] : point->rate;
    }
    return fit->point_count || rm_reject(err, "it has no \"points\"");
}

/* The file's knee is kept, because rounding the line for the file can move it by a QP. */
static bool read_knee(struct rm_knee *knee, const json_t *object, struct rm_names *strings,
                      struct rm_error *err)
{
    if (json_is_null(object))
        rm_fields_reset(knee, knee_fields);
    if (!object || json_is_null(object))
        return true;
    if (!rm_fields_read(object, knee, knee_fields, strings, err))
        return false;
    if (knee->low < 1 || knee->low > knee->qps || (knee->high >= 0 && knee->high < knee->qps))
        return rm_reject(err, "the knee must lie between its \"low\" and its \"high\"");
    return true;
}

static bool read_curve(struct rm_curve *curve, const json_t *object, struct rm_names *strings,
                       struct rm_error *err)
{
    const json_t *conditions = json_object_get(object, "conditions");
    struct rm_fit *fit = &curve->fit;

    curve->conditions = rm_conditions_blank();
    if (!rm_fields_read(object, curve, curve_fields, strings, err) ||
        (conditions &&
         !rm_fields_read(conditions, &curve->conditions, rm_conditions_fields, strings, err)) ||
        !(fit->points = read_list(object, &point_list, &fit->point_count, strings, err)) ||
        !check_points(fit, err) || !read_line(fit, json_object_get(object, "line"), err))
        return false;
    if (curve->peak_msgs_per_s <= 0 || curve->link_bytes_per_s <= 0)
        return rm_reject(err, "its peak rate and its link's rate must be positive or null");
    if (!fit->shape)
        fit->shape = "interpolated";
    rm_fit_read_line(fit);
    return read_knee(&fit->knee, json_object_get(object, "knee"), strings, err);
}

static bool read_curves(struct rm_model *model, const json_t *curves, struct rm_error *err)
{
    if (!json_is_array(curves) || json_array_size(curves) > RM_MODEL_MOST_CURVES)
        return rm_reject(err, "\"curves\" must be a list of at most %d", RM_MODEL_MOST_CURVES);
    for (size_t i = 0; i < json_array_size(curves); i++) {
        struct rm_curve *curve = RM_APPEND(model->curves, model->curve_count);

        if (!read_curve(curve, json_array_get(curves, i), &model->strings, err)) {
            rm_error_prefix(err, "curves[%zu]", i);
            return false;
        }
        curve->origin = model->origin;
    }
    return true;
}

static bool read_model(struct rm_model *model, const json_t *document, struct rm_error *err)
{
    struct rm_names *strings = &model->strings;
    json_t *topology = json_object_get(document, "topology");

    if (!rm_json_check_format(document, RM_MODEL_FORMAT, VERSION, err) ||
        !rm_fields_read(document, model, model_fields, strings, err))
        return false;
    if (!rm_json_get_string(document, "origin"))
        return rm_reject(err, "it does not give the \"origin\" of its numbers");
    model->topology = json_is_object(topology) ? json_incref(topology) : NULL;
    rm_warnings_add_json(&model->warnings, json_object_get(document, "warnings"));
    return read_curves(model, json_object_get(document, "curves"), err) &&
           (model->paths = read_list(document, &path_list, &model->path_count, strings, err)) &&
           (model->penalties =
                read_list(document, &penalty_list, &model->penalty_count, strings, err)) &&
           (model->shards = read_list(document, &shard_list, &model->shard_count, strings, err)) &&
           rm_groups_from_json(&model->groups, json_object_get(document, "groups"), err);
}

struct rm_model *rm_model_from_json(const json_t *document, struct rm_error *err)
{
    struct rm_model *model = rm_alloc(1, sizeof(*model));

    if (read_model(model, document, err))
        return model;
    rm_model_destroy(model);
    return NULL;
}

struct rm_model *rm_model_load(const char *path, struct rm_error *err)
{
    char *file = rm_file_is_folder(path) ? rm_format("%s/" RM_MODEL_FILE, path) : rm_strdup(path);
    json_t *document = rm_json_load(file, RM_MODEL_LIMIT_BYTES, err);
    struct rm_model *model = document ? rm_model_from_json(document, err) : NULL;

    if (document && !model)
        rm_error_prefix(err, "%s", file);
    json_decref(document);
    free(file);
    return model;
}
