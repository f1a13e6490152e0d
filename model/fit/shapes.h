/*
 * log rate = level + rise + fall, fitted with each kind of fall. No one kind suits every NIC, so
 * the curve is their average, weighted by the Bayesian information criterion.
 */
#pragma once

#include "model/fit/points.h"

enum { RM_SHAPE_PARAMETERS = 6, RM_SHAPE_COUNT = 10 };

struct rm_shape {
    const struct rm_fall *fall;
    bool rises; /* the rate rises at first, because a few QPs cannot load the NIC */
    double parameters[RM_SHAPE_PARAMETERS];
    double weight;
};

struct rm_blend {
    struct rm_shape shapes[RM_SHAPE_COUNT];
    bool falls;       /* falling shapes have most of the weight; if not, they are dropped */
    const char *name; /* of the likeliest fall */
};

void rm_blend_fit(struct rm_blend *blend, const struct rm_log_point *points, size_t count);

/* The log rate at a log QP count. */
double rm_blend_at(const struct rm_blend *blend, double x);
