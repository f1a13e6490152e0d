#include <math.h>
#include <stdlib.h>

#include "base/alloc.h"
#include "model/model.h"
#include "tests/unit/unit.h"

static void the_published_curves_follow_the_paper(void **state)
{
    struct rm_model *model = rm_model_published();
    struct rm_conditions wanted = rm_conditions_blank();
    const struct rm_curve *curve = rm_model_nearest(model, &wanted, true);

    assert_string_equal(curve->conditions.poster, "gpu");
    assert_near(rm_curve_predict(curve, (struct rm_demand){ .qps = 1984 }).retained, 0.82, 1e-9);
    assert_false(rm_curve_predict(curve, (struct rm_demand){ .qps = 2976 }).extrapolated);
    assert_true(rm_curve_predict(curve, (struct rm_demand){ .qps = 2977 }).extrapolated);

    wanted.poster = "cpu";
    wanted.direction = "two-way";
    curve = rm_model_nearest(model, &wanted, true);
    assert_int_equal(curve->fit.knee.low, 1024);
    assert_int_equal(curve->fit.knee.high, 2048);

    wanted.direction = "one-way";
    assert_int_equal(rm_model_nearest(model, &wanted, true)->fit.knee.qps, -1);
    wanted.variant = "few-qps";
    assert_in_range(rm_model_nearest(model, &wanted, false)->fit.saturate_qps, 3, 16);
    rm_model_destroy(model);
}

/* The file's curve falls from 100 to 50 M msg/s between 1,000 and 2,000 QPs, on a 50 GB/s link. */
static int load_model(void **state)
{
    *state = rm_model_load(FIXTURES "/model/every-part.json", NULL);
    return !*state;
}

static int destroy_model(void **state)
{
    rm_model_destroy(*state);
    return 0;
}

static void the_link_hides_the_loss_of_large_messages(void **state)
{
    const struct rm_curve *curve = ((struct rm_model *)*state)->curves;
    static const struct {
        struct rm_demand demand;
        double retained;
    } cases[] = {
        { { 2000, 8, 0 }, 0.5 },
        { { 2000, 451, 0 }, 0.5 }, /* 500 B on the wire: the link just carries the peak */
        { { 2000, 751, 0 }, 0.8 }, /* the link carries 62.5 M msg/s */
        { { 2000, 951, 0 }, 1 },   /* and here 50 */
        { { 2000, 451, 25e9 }, 1 },
    };

    for (size_t i = 0; i < RM_COUNT(cases); i++)
        assert_near(rm_curve_predict(curve, cases[i].demand).retained, cases[i].retained, 1e-9);
    assert_in_range(rm_curve_harmless_size(curve, cases[0].demand), 900 - 49, 900 - 48);
}

static void too_few_qps_lose_rate_but_cost_no_budget(void **state)
{
    const struct rm_curve *curve = ((struct rm_model *)*state)->curves;
    struct rm_prediction few = rm_curve_predict(curve, (struct rm_demand){ .qps = 2 });
    struct rm_prediction edge = rm_curve_predict(curve, (struct rm_demand){ .qps = 1050 });

    assert_near(few.retained, 0.2, 1e-9);
    assert_near(few.past_peak, 1, 0);
    assert_true(edge.past_peak > 0.9 && edge.cautious < 0.9);
}

static void a_model_is_the_same_after_a_save(void **state)
{
    json_t *saved = rm_model_to_json(*state);
    struct rm_model *loaded = rm_model_from_json(saved, NULL);
    json_t *again = rm_model_to_json(loaded);

    assert_true(json_equal(saved, again));
    assert_int_equal(loaded->max_qps, 9000);
    assert_near(rm_model_path_factor(loaded, RM_PATH_SYS, true), 0.5, 0);
    assert_true(isnan(rm_model_path_factor(loaded, RM_PATH_SYS, false)));
    assert_int_equal(rm_model_shard(loaded, "spread", 4, 64)->qps_each, 4);
    assert_null(rm_model_shard(loaded, "shared-nic", 2, 8));
    assert_int_equal(rm_groups_path(&loaded->groups, 0, "mlx5_0"), RM_PATH_PIX);
    assert_int_equal(rm_groups_path(&loaded->groups, 0, "mlx5_1"), RM_PATH_NODE);
    assert_int_equal(rm_groups_path(&loaded->groups, 0, "mlx5_2"), RM_PATH_SYS);
    json_decref(saved);
    json_decref(again);
    rm_model_destroy(loaded);
}

static void a_difference_in_conditions_is_named(void **state)
{
    const struct rm_conditions *has = &((struct rm_model *)*state)->curves->conditions;
    struct rm_conditions wanted = rm_conditions_blank();

    wanted.nic = "MT2910 Family [ConnectX-7 Virtual Function]";
    wanted.size_bytes = 4096;
    assert_null(rm_conditions_difference(has, &wanted));
    wanted.nic = "ConnectX-6 Dx";
    wanted.burst = 16;

    char *difference = rm_conditions_difference(has, &wanted);

    assert_string_equal(difference, "NIC ConnectX-7, not ConnectX-6 Dx; burst 1, not 16");
    free(difference);
}

static void a_curve_states_every_field_that_sets_it_apart(void **state)
{
    struct rm_conditions conditions = rm_conditions_blank();
    json_t *stated = rm_fields_write(json_object(), &conditions, rm_conditions_fields);
    enum { STEP = 0, FIGURE = 0, CURVE = 1 };

#define FIELD(name, kind, identity) assert_true(!(identity) || json_object_get(stated, #name));
#include "results/sample_fields.def"
    json_decref(stated);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_published_curves_follow_the_paper),
        cmocka_unit_test(the_link_hides_the_loss_of_large_messages),
        cmocka_unit_test(too_few_qps_lose_rate_but_cost_no_budget),
        cmocka_unit_test(a_model_is_the_same_after_a_save),
        cmocka_unit_test(a_difference_in_conditions_is_named),
        cmocka_unit_test(a_curve_states_every_field_that_sets_it_apart),
    };

    return cmocka_run_group_tests(tests, load_model, destroy_model);
}
