/* A fitted curve: its points, its line, and the peak, knee and floor that follow from them. */
#pragma once

#include "results/sample.h"

/* The knee is the largest QP count that keeps this much of the peak rate. */
#define RM_KNEE_KEEPS 0.9

/* The repeats of one QP count. */
struct rm_point {
    int qps, repeats;
    double rate;      /* their geometric mean, without outliers */
    double low, high; /* two standard errors around it */
    double min, max;
};

struct rm_vertex {
    double qps, rate;
};

/* All are -1 if there is no knee. Only `high` is -1 if no point is clearly past the knee. */
struct rm_knee {
    int qps, low, high;
};

struct rm_fit {
    struct rm_point *points; /* by rising QP count */
    struct rm_vertex *line;  /* the fitted curve from the first point to the last */
    size_t point_count, vertex_count;
    const char *shape; /* the likeliest fall: none, cache, hill, cliff, power; or interpolated */
    struct rm_knee knee;
    double peak_rate;
    int peak_qps;     /* where the line is highest */
    int saturate_qps; /* the fewest QPs that reach RM_KNEE_KEEPS of the peak */
    double floor;     /* the least share of the peak that remains past it, within the points */
    double noise;     /* the relative deviation between repeats; NaN without any */
    double misfit;    /* the root mean square of the points' relative distance from the shape */
    double r_squared; /* of the log rate; NaN for a flat curve */
};

/* The line's rate. Outside the points it stays at the nearest end, and is never extrapolated. */
double rm_fit_rate(const struct rm_fit *fit, double qps);

/* Computes the peak, saturation point, floor and knee from the line and the points. */
void rm_fit_read_line(struct rm_fit *fit);
