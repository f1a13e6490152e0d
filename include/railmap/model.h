/* A NIC's message rate against its active QPs. common.h has the rules for errors and text. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include <railmap/common.h>

#ifdef __cplusplus
extern "C" {
#endif

struct railmap_model;

enum railmap_origin {
    RAILMAP_ORIGIN_UNKNOWN = 0,
    RAILMAP_ORIGIN_MEASURED = 1,
    RAILMAP_ORIGIN_IMPORTED = 2, /* another tool's figures, or the caller's points */
    RAILMAP_ORIGIN_PUBLISHED = 3,
    RAILMAP_ORIGIN_SIMULATED = 4,
    RAILMAP_ORIGIN_SOFTWARE = 5 /* measured on software RDMA, so not a real NIC's speed */
};

/*
 * Fits what `railmap fit` takes: runs, other tools' output and tables. Inputs without a sweep over
 * QP counts give a model with no curve. The caller destroys the result; NULL on failure.
 */
struct railmap_model *railmap_model_fit_files(const char *const *paths, size_t count,
                                              struct railmap_error *err);

/*
 * Fits `count` rates, measured with messages of `size_bytes`. It needs four different QP counts,
 * and each may be repeated. The caller destroys the result; NULL on failure.
 */
struct railmap_model *railmap_model_fit_points(const int64_t *qps, const double *msgs_per_s,
                                               size_t count, int64_t size_bytes,
                                               struct railmap_error *err);

/* Reads a fitted.json or a run folder's model. The caller destroys it; NULL on failure. */
struct railmap_model *railmap_model_load(const char *path, struct railmap_error *err);

/* The published ConnectX-7 figures. The caller destroys the result; NULL on failure. */
struct railmap_model *railmap_model_published(struct railmap_error *err);

/* Writes a fitted.json, which replaces a file at `path` atomically. 0, or -1 on failure. */
int railmap_model_save(const struct railmap_model *model, const char *path,
                       struct railmap_error *err);

void railmap_model_destroy(struct railmap_model *model);

enum railmap_origin railmap_model_origin(const struct railmap_model *model);

/*
 * The most active QPs that keep 90% of the main curve's peak rate; -1 if it shows no knee. The ends
 * of the knee's bracket go to `low_qps` and `high_qps`, -1 if unknown. Either may be NULL.
 */
int64_t railmap_model_knee_qps(const struct railmap_model *model, int64_t *low_qps,
                               int64_t *high_qps);

/*
 * Predicts as `railmap predict` does, for `qps` active QPs on one NIC. A size of 0 means the main
 * curve's message size. `retained` gets the fraction of the peak rate that remains. `msgs_per_s`
 * gets the rate, or NaN if the model's rates are relative. `extrapolated` gets 1 outside the
 * measured range, where the real rate may be lower. Each may be NULL. Returns 0, or -1 on failure,
 * which leaves the outputs unchanged.
 */
int railmap_model_predict(const struct railmap_model *model, int64_t qps, int64_t size_bytes,
                          double *retained, double *msgs_per_s, int *extrapolated,
                          struct railmap_error *err);

#ifdef __cplusplus
}
#endif
