/* Whether the knee of a connection curve moved. */
#include <math.h>
#include <stdlib.h>

#include "base/alloc.h"
#include "diagnosis/compare/compare_internal.h"
#include "model/model.h"

/* Where the knee may lie. A curve without one has it somewhere past its last point. */
static struct rm_interval knee_range(const struct rm_fit *fit)
{
    if (fit->knee.qps < 0)
        return (struct rm_interval){ NAN, fit->points[fit->point_count - 1].qps, INFINITY };
    return (struct rm_interval){ fit->knee.qps, fit->knee.low,
                                 fit->knee.high < 0 ? INFINITY : (double)fit->knee.high };
}

static void compare_knee(struct rm_comparison *comparison, const struct rm_curve *old_curve,
                         const struct rm_curve *new_curve)
{
    struct rm_interval a = knee_range(&old_curve->fit), b = knee_range(&new_curve->fit);
    struct rm_interval speed = { (isnan(b.value) ? b.low : b.value) /
                                     (isnan(a.value) ? a.low : a.value),
                                 b.low / a.high, b.high / a.low };
    double keeps = 1 - comparison->threshold;

    comparison->compared_count++;
    if (speed.high >= keeps && speed.low <= 1 / keeps)
        return;

    char *conditions = rm_conditions_text(&new_curve->conditions);
    bool loops = old_curve->knee_owner == RM_KNEE_LOOP || new_curve->knee_owner == RM_KNEE_LOOP;
    char *what =
        rm_format("the knee%s (%s)", loops ? ", which the posting loop may cause" : "", conditions);

    rm_comparison_add_shift(comparison, (struct rm_shift){ .probe = RM_PROBE_MSGRATE,
                                                           .what = what,
                                                           .unit = "qps",
                                                           .before = a.value,
                                                           .after = b.value,
                                                           .speed = speed });
    free(what);
    free(conditions);
}

/* Firmware is ignored here, so that the curves before and after an update are compared. */
static bool is_same_sweep(struct rm_conditions a, struct rm_conditions b)
{
    a.firmware = b.firmware = NULL;

    json_t *p = rm_fields_write(json_object(), &a, rm_conditions_fields);
    json_t *q = rm_fields_write(json_object(), &b, rm_conditions_fields);
    bool same = json_equal(p, q);

    json_decref(p);
    json_decref(q);
    return same;
}

void rm_compare_knees(struct rm_comparison *comparison, const struct rm_run *const runs[SIDES])
{
    struct rm_model *before = rm_model_fit_run(runs[BEFORE], NULL);
    struct rm_model *after = rm_model_fit_run(runs[AFTER], NULL);

    for (size_t i = 0; before && after && i < after->curve_count; i++) {
        const struct rm_curve *curve = &after->curves[i];
        size_t match = 0;

        while (match < before->curve_count &&
               !is_same_sweep(before->curves[match].conditions, curve->conditions))
            match++;
        if (match < before->curve_count)
            compare_knee(comparison, &before->curves[match], curve);
    }
    rm_model_destroy(before);
    rm_model_destroy(after);
}
