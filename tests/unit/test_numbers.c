#include "tests/unit/unit.h"

#include <math.h>

#include "base/alloc.h"
#include "base/histogram.h"
#include "base/random.h"
#include "base/stats.h"
#include "base/units.h"

static void sizes_and_times_take_their_units(void **state)
{
    static const char *const bad[] = { "", "-1", "1.5", "4X", "0x10", "nan", "1e30", "4 K B" };
    int64_t bytes;
    double seconds;

    assert_true(rm_parse_size("4K", &bytes) && bytes == 4096);
    assert_true(rm_parse_size("1.5 mib", &bytes) && bytes == 1572864);
    for (size_t i = 0; i < RM_COUNT(bad); i++)
        assert_false(rm_parse_size(bad[i], &bytes));
    assert_true(rm_parse_time("10m", &seconds) && seconds == 600);
    assert_true(rm_parse_time("250ms", &seconds) && seconds == 0.25);
    assert_false(rm_parse_time("inf", &seconds));
}

static void numbers_are_shown_with_three_digits(void **state)
{
    assert_string_equal(rm_show_count(-1234567).text, "-1,234,567");
    assert_string_equal(rm_show_size(1572864).text, "1.5 MiB");
    assert_string_equal(rm_show_gbps(48.9e9).text, "391 Gb/s");
    assert_string_equal(rm_show_rate(999960).text, "1.00 M msg/s");
    assert_string_equal(rm_show_time(119.7).text, "2 min 0 s");
    assert_string_equal(rm_show_time(NAN).text, "unknown");
}

static void the_median_and_its_spread_ignore_an_outlier(void **state)
{
    const double values[] = { 9, 1e9, 11, 10, 8 };

    assert_near(rm_median(values, 5), 10, 0);
    assert_near(rm_robust_deviation(values, 5), 1.4826, 1e-9);
    assert_true(isnan(rm_median(values, 0)));
}

static void a_ratio_interval_holds_the_truth_19_times_in_20(void **state)
{
    struct rm_random random = { 1 };
    int held = 0;

    for (int trial = 0; trial < 2000; trial++) {
        struct rm_values above = { 0 }, below = { 0 };

        for (int i = 0; i < 6; i++) {
            rm_values_add(&above, 70 * exp(0.1 * rm_random_normal(&random)));
            rm_values_add(&below, 100 * exp(0.03 * rm_random_normal(&random)));
        }

        struct rm_interval ratio = rm_ratio(&above, &below);

        held += ratio.low <= 0.7 && 0.7 <= ratio.high;
        rm_values_clear(&above);
        rm_values_clear(&below);
    }
    assert_in_range(held, 1870, 1950);
}

static void one_repeat_gives_a_ratio_and_no_interval(void **state)
{
    struct rm_interval ratio = rm_ratio(&(struct rm_values){ (double[]){ 3 }, 1 },
                                        &(struct rm_values){ (double[]){ 4, 4 }, 2 });

    assert_near(ratio.value, 0.75, 1e-12);
    assert_true(isnan(ratio.low) && isnan(ratio.high));
}

static void a_histogram_gives_the_quantiles_that_it_has_values_for(void **state)
{
    static struct rm_histogram histogram;

    assert_true(isnan(rm_histogram_quantile(&histogram, 0.5)));
    for (int i = 10000; i > 0; i--) {
        assert_true(isnan(rm_histogram_quantile(&histogram, 0.999)));
        rm_histogram_add(&histogram, i * 1e-7);
    }
    assert_near(rm_histogram_quantile(&histogram, 0.5), 5000e-7, 0.004);
    assert_near(rm_histogram_quantile(&histogram, 0.99), 9900e-7, 0.004);
    assert_near(rm_histogram_quantile(&histogram, 0.999), 9990e-7, 0.004);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(sizes_and_times_take_their_units),
        cmocka_unit_test(numbers_are_shown_with_three_digits),
        cmocka_unit_test(the_median_and_its_spread_ignore_an_outlier),
        cmocka_unit_test(a_ratio_interval_holds_the_truth_19_times_in_20),
        cmocka_unit_test(a_histogram_gives_the_quantiles_that_it_has_values_for),
        cmocka_unit_test(one_repeat_gives_a_ratio_and_no_interval),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
