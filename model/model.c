#include "model/model.h"

#include <math.h>
#include <stdlib.h>

#include "base/alloc.h"
#include "base/asset.h"
#include "base/text.h"

/* A ratio is significant only this far from 1: with a confidence interval, and without one. */
#define LEAST_PENALTY 0.03
#define LEAST_UNREPEATED_PENALTY 0.15

extern const struct rm_asset rm_published_models[];

struct rm_model *rm_model_published(void)
{
    const struct rm_asset *file = rm_published_models;
    json_t *document = rm_allocated(json_loadb(file->text, file->length, 0, NULL));
    struct rm_model *model = rm_allocated(rm_model_from_json(document, NULL));

    json_decref(document);
    return model;
}

void rm_model_destroy(struct rm_model *model)
{
    if (!model)
        return;
    for (size_t i = 0; i < model->curve_count; i++)
        rm_fit_clear(&model->curves[i].fit);
    free(model->curves);
    free(model->paths);
    free(model->penalties);
    free(model->shards);
    json_decref(model->topology);
    rm_groups_clear(&model->groups);
    rm_findings_clear(&model->warnings);
    rm_names_clear(&model->strings);
    free(model);
}

double rm_sure_ratio(struct rm_interval ratio)
{
    double off = fabs(ratio.value - 1);
    bool sure = isnan(ratio.low) ? off > LEAST_UNREPEATED_PENALTY
                                 : off > LEAST_PENALTY && (ratio.high < 1 || ratio.low > 1);

    return sure ? ratio.value : 1;
}

double rm_model_path_factor(const struct rm_model *model, enum rm_path path, bool gpu)
{
    double factor = NAN;

    /* A job sends and receives, so the slower of writing and reading limits it. */
    for (size_t i = 0; i < model->path_count && !model->software; i++) {
        const struct rm_path_fit *fit = &model->paths[i];

        if (fit->path == path && fit->penalty.value > 0 &&
            rm_text_equal(fit->memory, gpu ? "gpu" : "host"))
            factor = fmin(factor, rm_sure_ratio(fit->penalty));
    }
    return factor;
}

const struct rm_shard_point *rm_model_shard(const struct rm_model *model, const char *variant,
                                            int ways, int64_t size_bytes)
{
    const struct rm_shard_point *nearest = NULL;
    double least = INFINITY;

    for (size_t i = 0; i < model->shard_count; i++) {
        const struct rm_shard_point *point = &model->shards[i];
        double has_ways = RM_MAX(RM_MAX(point->ranks, point->nics), 1);
        double cost =
            1000 * fabs(log(has_ways / RM_MAX(ways, 1))) +
            fabs(log((double)RM_MAX(point->size_bytes, 1) / (double)RM_MAX(size_bytes, 1)));

        if (rm_text_equal(point->variant, variant) && cost < least) {
            least = cost;
            nearest = point;
        }
    }
    return nearest;
}
