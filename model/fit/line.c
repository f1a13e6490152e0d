#include "model/fit/line.h"

#include <math.h>

/* Vertices above this share of the peak rate form a plateau, whose last vertex is the peak. */
#define PLATEAU 0.9999

/* Between two vertices the line is straight on logarithmic axes. */
static double crossing(const struct rm_vertex *from, double rate)
{
    const struct rm_vertex *to = from + 1;

    return from->qps *
           pow(to->qps / from->qps, log(rate / from->rate) / log(to->rate / from->rate));
}

double rm_fit_rate(const struct rm_fit *fit, double qps)
{
    const struct rm_vertex *from = fit->line, *to = fit->line + fit->vertex_count - 1;

    if (!(qps > from->qps))
        return from->rate;
    if (qps >= to->qps)
        return to->rate;
    while (to - from > 1) {
        const struct rm_vertex *middle = from + (to - from) / 2;

        *(middle->qps <= qps ? &from : &to) = middle;
    }
    return from->rate * pow(to->rate / from->rate, log(qps / from->qps) / log(to->qps / from->qps));
}

/* The bracket runs from the last point clearly above `mark` to the first clearly below it. */
static struct rm_knee bracket(const struct rm_fit *fit, int qps, double mark)
{
    struct rm_knee knee = { qps, -1, -1 };
    const struct rm_point *best = fit->points;

    for (size_t i = 0; i < fit->point_count && knee.high < 0; i++) {
        const struct rm_point *point = &fit->points[i];

        if (point->qps <= qps && point->low > mark)
            knee.low = point->qps;
        if (point->qps <= qps && point->rate > best->rate)
            best = point;
        if (point->qps > qps && point->high < mark)
            knee.high = point->qps;
    }
    if (knee.low < 0)
        knee.low = best->qps;
    return knee;
}

static size_t find_peak(struct rm_fit *fit)
{
    size_t peak = 0;

    for (size_t i = 0; i < fit->vertex_count; i++) {
        if (fit->line[i].rate > fit->line[peak].rate)
            peak = i;
    }
    fit->peak_rate = fit->line[peak].rate;
    while (peak + 1 < fit->vertex_count && fit->line[peak + 1].rate >= PLATEAU * fit->peak_rate)
        peak++;
    fit->peak_qps = (int)fit->line[peak].qps;
    return peak;
}

void rm_fit_read_line(struct rm_fit *fit)
{
    const struct rm_vertex *line = fit->line;
    size_t peak = find_peak(fit), first = 0, last = peak;
    double mark = RM_KNEE_KEEPS * fit->peak_rate;

    while (line[first].rate < mark)
        first++;
    fit->saturate_qps = (int)(first ? ceil(crossing(&line[first - 1], mark)) : line[0].qps);

    fit->floor = 1;
    for (size_t i = peak + 1; i < fit->vertex_count; i++)
        fit->floor = fmin(fit->floor, line[i].rate / fit->peak_rate);

    /* A curve that dips and ends near its peak has no knee. */
    fit->knee = (struct rm_knee){ -1, -1, -1 };
    if (line[fit->vertex_count - 1].rate >= mark)
        return;
    while (line[last + 1].rate >= mark)
        last++;
    fit->knee = bracket(fit, (int)crossing(&line[last], mark), mark);
}
