#include <stdlib.h>

#include "base/alloc.h"
#include "library/api/api_internal.h"
#include "results/import.h"
#include "results/imports/batch.h"

/* Makes a handle that owns `model`. Returns NULL if `model` is NULL. */
static struct railmap_model *wrap(struct rm_model *model, const char *source)
{
    if (!model)
        return NULL;

    struct railmap_model *handle = rm_alloc(1, sizeof(*handle));

    *handle = (struct railmap_model){ model, source ? rm_strdup(source) : NULL };
    return handle;
}

struct railmap_model *railmap_model_fit_files(const char *const *paths, size_t count,
                                              struct railmap_error *err)
{
    RM_CALL(call, err);
    bool valid = (paths && count) || rm_reject(&call.err, "a fit needs at least one path");
    struct rm_run **runs = NULL;
    size_t loaded = 0;

    for (size_t i = 0; valid && i < count; i++)
        valid = rm_call_check_path(&call, paths[i]) &&
                (*RM_APPEND(runs, loaded) = rm_run_load_or_import(paths[i], &call.err));

    struct rm_model *model =
        valid ? rm_model_fit((const struct rm_run *const *)runs, count, &call.err) : NULL;

    while (loaded)
        rm_run_destroy(runs[--loaded]);
    free(runs);
    return model ? wrap(model, paths[0]) : NULL;
}

static bool add_point(struct rm_run *run, int64_t qps, double msgs_per_s, int64_t size_bytes,
                      struct rm_error *err)
{
    struct rm_sample sample = rm_batch_blank(RM_PROBE_MSGRATE, NULL);

    if (qps < 1 || qps > RM_READING_MAX_QPS ||
        !rm_reading_usable((struct rm_reading){ (int)qps, msgs_per_s }))
        return rm_reject(err, "point %zu: it needs 1 to %d QPs and a positive, finite rate",
                         run->sample_count, RM_READING_MAX_QPS);
    sample.qps = (int)qps;
    sample.size_bytes = size_bytes;
    sample.msgs_per_s = msgs_per_s;
    sample.bytes_per_s = msgs_per_s * (double)size_bytes;
    return rm_run_add_sample(run, &sample, err);
}

static bool check_size(struct rm_call *call, int64_t size_bytes, int least)
{
    return (size_bytes >= least && size_bytes <= INT64_C(1) << 53) ||
           rm_reject(&call->err, "size_bytes must be from %d to 2^53", least);
}

struct railmap_model *railmap_model_fit_points(const int64_t *qps, const double *msgs_per_s,
                                               size_t count, int64_t size_bytes,
                                               struct railmap_error *err)
{
    RM_CALL(call, err);
    struct rm_run *run = rm_run_create(NULL, RM_ORIGIN_IMPORTED, NULL, &call.err);
    bool valid = rm_call_has(&call, qps) && rm_call_has(&call, msgs_per_s) &&
                 check_size(&call, size_bytes, 1);

    for (size_t i = 0; valid && i < count; i++)
        valid = add_point(run, qps[i], msgs_per_s[i], size_bytes, &call.err);

    struct rm_model *model = valid ? rm_model_fit_run(run, &call.err) : NULL;

    if (model && !model->curve_count) {
        rm_reject(&call.err, "a fit needs %d different QP counts", RM_KNEE_MIN_COUNTS);
        rm_model_destroy(model);
        model = NULL;
    }
    rm_run_destroy(run);
    return wrap(model, "memory");
}

struct railmap_model *railmap_model_load(const char *path, struct railmap_error *err)
{
    RM_CALL(call, err);

    return rm_call_check_path(&call, path) ? wrap(rm_model_load(path, &call.err), path) : NULL;
}

struct railmap_model *railmap_model_published(struct railmap_error *err)
{
    RM_CALL(call, err);

    return wrap(rm_model_published(), NULL);
}

int railmap_model_save(const struct railmap_model *model, const char *path,
                       struct railmap_error *err)
{
    RM_CALL(call, err);

    if (rm_call_has(&call, model) && rm_call_check_path(&call, path))
        rm_model_save(model->model, path, &call.err);
    return call.err.status ? -1 : 0;
}

void railmap_model_destroy(struct railmap_model *model)
{
    if (!model)
        return;
    rm_model_destroy(model->model);
    free(model->source);
    free(model);
}

enum railmap_origin railmap_model_origin(const struct railmap_model *model)
{
    static const enum railmap_origin origins[] = {
        [RM_ORIGIN_MEASURED] = RAILMAP_ORIGIN_MEASURED,
        [RM_ORIGIN_IMPORTED] = RAILMAP_ORIGIN_IMPORTED,
        [RM_ORIGIN_PUBLISHED] = RAILMAP_ORIGIN_PUBLISHED,
        [RM_ORIGIN_SIMULATED] = RAILMAP_ORIGIN_SIMULATED,
    };

    if (!model)
        return RAILMAP_ORIGIN_UNKNOWN;
    return model->model->software ? RAILMAP_ORIGIN_SOFTWARE : origins[model->model->origin];
}

int64_t railmap_model_knee_qps(const struct railmap_model *model, int64_t *low_qps,
                               int64_t *high_qps)
{
    struct rm_knee knee = { -1, -1, -1 };

    if (model && model->model->curve_count)
        knee = model->model->curves[0].fit.knee;
    if (low_qps)
        *low_qps = knee.low;
    if (high_qps)
        *high_qps = knee.high;
    return knee.qps;
}

/* Predicts from the curve whose conditions best match the main curve's at this message size. */
static struct rm_prediction predict(const struct rm_model *model, int64_t qps, int64_t size_bytes)
{
    struct rm_conditions wanted = model->curves[0].conditions;

    if (size_bytes)
        wanted.size_bytes = size_bytes;
    return rm_curve_predict(rm_model_choose(model, &wanted),
                            (struct rm_demand){ .qps = (double)qps, .size_bytes = size_bytes });
}

int railmap_model_predict(const struct railmap_model *model, int64_t qps, int64_t size_bytes,
                          double *retained, double *msgs_per_s, int *extrapolated,
                          struct railmap_error *err)
{
    RM_CALL(call, err);

    if (qps < 1 || qps > RM_READING_MAX_QPS) {
        rm_reject(&call.err, "qps must be from 1 to %d", RM_READING_MAX_QPS);
    } else if (model && !model->model->curve_count) {
        rm_reject(&call.err, "the model has no curve of rate against QPs");
    } else if (rm_call_has(&call, model) && check_size(&call, size_bytes, 0)) {
        struct rm_prediction prediction = predict(model->model, qps, size_bytes);

        if (retained)
            *retained = prediction.retained;
        if (msgs_per_s)
            *msgs_per_s = prediction.msgs_per_s;
        if (extrapolated)
            *extrapolated = prediction.extrapolated;
    }
    return call.err.status ? -1 : 0;
}
