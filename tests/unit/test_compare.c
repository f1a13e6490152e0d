#include <math.h>

#include "base/alloc.h"
#include "base/random.h"
#include "diagnosis/compare.h"
#include "tests/unit/unit.h"

struct cluster {
    int hosts, repeats;
    double noise, slowed_share;
    double factor, last_host_factor; /* of every rate, and further of one host's */
};

/* Eight sizes on each host. */
static struct rm_run *measure(struct rm_random *random, struct cluster cluster)
{
    struct rm_run *run = rm_run_create(NULL, RM_ORIGIN_MEASURED, NULL, NULL);
    struct rm_sample sample = rm_sample_blank();

    sample.probe = "bandwidth";
    sample.nic = "mlx5_0";
    for (int i = 0; i < cluster.hosts * 8 * cluster.repeats; i++) {
        int host = i / 8 % cluster.hosts;

        sample.host = rm_names_keepf(&run->strings, "node%d", host);
        sample.size_bytes = 4096 << i % 8;
        sample.bytes_per_s = 4e10 * cluster.factor * exp(cluster.noise * rm_random_normal(random));
        if (host == cluster.hosts - 1)
            sample.bytes_per_s *= cluster.last_host_factor;
        if (rm_random_uniform(random) < cluster.slowed_share)
            sample.bytes_per_s *= 0.3 + 0.5 * rm_random_uniform(random);
        assert_true(rm_run_add_sample(run, &sample, NULL));
    }
    return run;
}

static struct rm_comparison *compare(struct rm_random *random, struct cluster after,
                                     double threshold)
{
    struct cluster before = after;

    before.factor = before.last_host_factor = 1;

    struct rm_run *a = measure(random, before), *b = measure(random, after);
    struct rm_comparison *comparison = rm_alloc(1, sizeof(*comparison));

    rm_compare(comparison, a, b, threshold);

    rm_run_destroy(a);
    rm_run_destroy(b);
    return comparison;
}

/* With no threshold to hide behind, a test of each figure at 95% would fail nearly every time. */
static void noise_alone_is_no_regression_however_many_the_figures(void **state)
{
    static const struct cluster clusters[] = {
        { 1, 2, 0.05, 0, 1, 1 },  { 2, 1, 0.05, 0, 1, 1 },     { 32, 1, 0.1, 0, 1, 1 },
        { 32, 3, 0.05, 0, 1, 1 }, { 16, 5, 0.05, 0.05, 1, 1 },
    };
    struct rm_random random = { 1 };
    int alarms = 0;

    for (int i = 0; i < 200; i++) {
        struct rm_comparison *comparison = compare(&random, clusters[i % 5], 0);

        assert_true(comparison->compared_count >= 8);
        alarms += comparison->verdict != RM_COMPARE_NO_REGRESSION;
        rm_comparison_destroy(comparison);
    }
    assert_in_range(alarms, 0, 2);
}

static void one_slower_host_among_many_is_named(void **state)
{
    struct rm_random random = { 2 };
    struct rm_comparison *comparison =
        compare(&random, (struct cluster){ 64, 3, 0.02, 0, 1, 0.85 }, 0.05);

    assert_int_equal(comparison->verdict, RM_COMPARE_REGRESSION);
    assert_int_equal(comparison->slower_count, 8);
    for (size_t i = 0; i < comparison->slower_count; i++) {
        const struct rm_shift *shift = &comparison->slower[i];

        assert_string_equal(shift->host, "node63");
        assert_true(shift->speed.low < 0.85 && 0.85 < shift->speed.high);
    }
    rm_comparison_destroy(comparison);
}

static void a_loss_on_every_host_is_told_once_for_each_size(void **state)
{
    struct rm_random random = { 3 };
    struct rm_comparison *comparison =
        compare(&random, (struct cluster){ 64, 3, 0.02, 0, 0.92, 1 }, 0.05);

    assert_int_equal(comparison->slower_count, 8);
    assert_null(comparison->slower[0].host);
    assert_near(comparison->slower[0].speed.value, 0.92, 0.01);
    rm_comparison_destroy(comparison);
}

static void a_sure_change_below_the_threshold_does_not_count(void **state)
{
    struct rm_random random = { 4 };
    struct cluster after = { 8, 5, 0.005, 0, 0.97, 1 };
    struct rm_comparison *lenient = compare(&random, after, 0.05),
                         *strict = compare(&random, after, 0.01);

    assert_int_equal(lenient->verdict, RM_COMPARE_NO_REGRESSION);
    assert_int_equal(strict->verdict, RM_COMPARE_REGRESSION);
    rm_comparison_destroy(lenient);
    rm_comparison_destroy(strict);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(noise_alone_is_no_regression_however_many_the_figures),
        cmocka_unit_test(one_slower_host_among_many_is_named),
        cmocka_unit_test(a_loss_on_every_host_is_told_once_for_each_size),
        cmocka_unit_test(a_sure_change_below_the_threshold_does_not_count),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
