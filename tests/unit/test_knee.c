#include <math.h>

#include "base/alloc.h"
#include "base/stats.h"
#include "tests/unit/planted_curves.h"
#include "tests/unit/unit.h"

static const struct planted_sweep noisy = {
    .noise = 0.05, .slowed_share = 0.05, .repeats = 5, .bisections = 4
};

static void planted_knees_are_found_and_bracketed(void **state)
{
    enum { CURVES = 60 };
    struct rm_random random = { 1 };
    struct rm_values errors = { 0 }, widths = { 0 };
    int held = 0;

    for (int i = 0; i < CURVES; i++) {
        struct planted_curve curve = planted_draw(&random, (enum planted_fall)(i % FALL_COUNT));
        struct rm_fit fit = planted_fit(&random, &curve, noisy);
        double truth = planted_knee(&curve), high = fit.knee.high < 0 ? 1e9 : fit.knee.high;

        assert_true(fit.knee.low <= fit.knee.qps && fit.knee.qps <= high && fit.knee.low > 0);
        assert_near(rm_fit_rate(&fit, fit.knee.qps), 0.95 * fit.peak_rate, 0.053);
        rm_values_add(&errors, fabs(log(fit.knee.qps / truth)));
        rm_values_add(&widths, high / fit.knee.low);
        held += fit.knee.low <= 1.01 * truth && truth <= 1.01 * high;
        rm_fit_clear(&fit);
    }
    assert_true(rm_median(errors.items, errors.count) < 0.03);
    assert_true(rm_quantile(errors.items, errors.count, 0.9) < 0.15);
    assert_true(rm_median(widths.items, widths.count) < 1.7);
    assert_true(held >= 0.9 * CURVES);
    rm_values_clear(&errors);
    rm_values_clear(&widths);
}

static void a_curve_that_never_falls_has_no_knee(void **state)
{
    struct rm_random random = { 2 };
    int false_knees = 0;

    for (int i = 0; i < 100; i++) {
        struct planted_curve curve = planted_draw(&random, NO_FALL);
        struct planted_sweep sweep = { i % 2 ? 0.05 : 0.002, 0.05, 5, 0 };
        struct rm_fit fit = planted_fit(&random, &curve, sweep);

        false_knees += fit.knee.qps >= 0;
        rm_fit_clear(&fit);
    }
    assert_in_range(false_knees, 0, 1);
}

static void four_bisections_find_any_cliff_within_five_percent(void **state)
{
    struct rm_random random = { 3 };

    for (int onset = 150; onset < 4000; onset += onset / 5) {
        struct planted_curve curve = { .fall = CLIFF, .onset = onset, .floor = 1 / 3.0 };
        struct rm_fit fit = planted_fit(&random, &curve, (struct planted_sweep){ 0.02, 0, 5, 4 });

        assert_near(fit.knee.qps, onset, 0.05);
        assert_near(fit.floor, 1 / 3.0, 0.06);
        rm_fit_clear(&fit);
    }
}

/* One reading at each power of two. */
static struct rm_fit fit_rates(const double *rates, size_t count)
{
    struct rm_reading readings[16];
    struct rm_fit fit;

    for (size_t i = 0; i < count; i++)
        readings[i] = (struct rm_reading){ 1 << i, rates[i] };
    assert_true(rm_fit_readings(&fit, readings, count, NULL));
    return fit;
}

static void one_disturbed_count_does_not_move_the_knee(void **state)
{
    const double rates[] = { 10, 10, 10, 5, 10, 10, 10, 10, 4, 4, 4 };
    struct rm_fit fit = fit_rates(rates, RM_COUNT(rates));

    assert_in_range(fit.knee.qps, 128, 255);
    assert_int_equal(rm_fit_next_qps(&fit, 0.5), 181);
    assert_int_equal(rm_fit_next_qps(&fit, 0.25), 152);
    rm_fit_clear(&fit);
}

static void the_knee_never_lies_past_a_lasting_fall(void **state)
{
    const double rates[] = { 2, 8, 30, 60, 56, 53, 44, 49, 34, 20 };
    struct rm_fit fit = fit_rates(rates, RM_COUNT(rates));

    assert_in_range(fit.knee.qps, 8, 63);
    rm_fit_clear(&fit);
}

static void a_rise_gives_the_count_that_loads_the_nic(void **state)
{
    const double rates[] = { 10, 20, 40, 80, 160, 160, 160, 160, 160 };
    struct rm_fit fit = fit_rates(rates, RM_COUNT(rates));

    assert_in_range(fit.saturate_qps, 14, 17);
    assert_int_equal(fit.knee.qps, -1);
    assert_int_equal(rm_fit_next_qps(&fit, 0.5), 0);
    assert_near(rm_fit_rate(&fit, 1e6), 160, 0.02);
    rm_fit_clear(&fit);
}

static void every_count_up_to_thousands_is_pooled(void **state)
{
    static struct rm_reading readings[5000];
    struct planted_curve curve = { .fall = POWER, .onset = 700, .shape = 0.5 };
    struct rm_fit fit;

    for (int i = 0; i < 5000; i++)
        readings[i] = (struct rm_reading){ i + 1, planted_rate(&curve, i + 1) };
    assert_true(rm_fit_readings(&fit, readings, RM_COUNT(readings), NULL));
    assert_near(fit.knee.qps, 700 / 0.9, 0.02);
    rm_fit_clear(&fit);
}

static void unusable_readings_do_not_count_as_points(void **state)
{
    const struct rm_reading readings[] = { { 1, 5 },   { 2, 5 },  { 2, 6 }, { 4, 5 },
                                           { 8, NAN }, { 16, 0 }, { 0, 5 } };
    struct rm_error err = { 0 };
    struct rm_fit fit;

    assert_false(rm_fit_readings(&fit, readings, RM_COUNT(readings), &err));
    assert_contains(err.text, "3 different QP counts");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(planted_knees_are_found_and_bracketed),
        cmocka_unit_test(a_curve_that_never_falls_has_no_knee),
        cmocka_unit_test(four_bisections_find_any_cliff_within_five_percent),
        cmocka_unit_test(one_disturbed_count_does_not_move_the_knee),
        cmocka_unit_test(the_knee_never_lies_past_a_lasting_fall),
        cmocka_unit_test(a_rise_gives_the_count_that_loads_the_nic),
        cmocka_unit_test(every_count_up_to_thousands_is_pooled),
        cmocka_unit_test(unusable_readings_do_not_count_as_points),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
