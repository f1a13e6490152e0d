/* Direct posting: when it is used, and how verbs takes over. */
#include <stdlib.h>

#include "base/alloc.h"
#include "tests/unit/engine/rig.h"

static struct rm_flow direct_flow(const struct rig *rig, size_t from, size_t to)
{
    struct rm_flow flow = rig_flow(rig, from, to);

    flow.load.poster = RM_POSTER_DIRECT;
    flow.load.qps = 5;
    return flow;
}

static void the_user_and_the_device_can_rule_it_out_without_a_warning(void **state)
{
    static const struct {
        enum rm_post post;
        int vendor;
        enum rm_posting posting;
    } cases[] = { { RM_POST_DIRECT, 0, RM_POSTING_DIRECT },
                  { RM_POST_CALLS, 0, RM_POSTING_CALLS },
                  { RM_POST_DIRECT, 0x14e4, RM_POSTING_LIST } };
    struct rig *rig = *state;

    for (size_t i = 0; i < RM_COUNT(cases); i++) {
        rig->options.post = cases[i].post;
        softnic.vendor = cases[i].vendor;
        rig_start(rig, 2);

        struct rm_outcome outcome = rig_run(rig, direct_flow(rig, 0, 1), RM_FLOW_OK);

        assert_int_equal(outcome.posting, cases[i].posting);
        assert_null(outcome.direct_failure);
        rig_stop(rig);
    }
}

static void assert_verbs_took_over(struct rm_outcome outcome, const char *cause)
{
    assert_true(outcome.verified);
    assert_int_equal(outcome.posting, RM_POSTING_CALLS);
    assert_non_null(outcome.direct_failure);
    assert_contains(outcome.direct_failure, cause);
}

static void a_failed_self_test_leaves_those_hosts_to_verbs(void **state)
{
    struct rig *rig = *state;

    rig_start(rig, 4);
    softnic.no_direct = true;
    assert_verbs_took_over(rig_run(rig, direct_flow(rig, 0, 1), RM_FLOW_OK),
                           "ant soft0: in its self-test, libmlx5 does not give");
    softnic.no_direct = false;
    softnic_counts.created_qps = 0;
    assert_int_equal(rig_run(rig, direct_flow(rig, 0, 1), RM_FLOW_OK).posting, RM_POSTING_CALLS);
    assert_int_equal(softnic_counts.created_qps, 0);
    assert_int_equal(rig_run(rig, direct_flow(rig, 2, 3), RM_FLOW_OK).posting, RM_POSTING_DIRECT);
}

static void a_failure_after_the_self_test_is_no_fault_either(void **state)
{
    struct rig *rig = *state;

    rig->options.stall_timeout_s = 0.5;
    rig_start(rig, 4);

    struct rm_flow flows[] = { direct_flow(rig, 0, 1), rig_flow(rig, 2, 3) };

    rig_run_all(rig, flows, 2);
    assert_int_equal(flows[0].outcome.posting, RM_POSTING_DIRECT);
    softnic.deaf_to_direct = true;
    rig_run_all(rig, flows, 2);
    assert_verbs_took_over(flows[0].outcome, "ant soft0: nothing completed");
    assert_true(flows[1].outcome.verified && !flows[1].outcome.direct_failure);
}

static void a_fault_that_verbs_meets_too_is_the_ports(void **state)
{
    struct rig *rig = *state;

    rig_start(rig, 2);
    softnic.corrupt = true;
    assert_null(rig_run(rig, direct_flow(rig, 0, 1), RM_FLOW_CORRUPT).direct_failure);
    softnic.corrupt = false;
    assert_int_equal(rig_run(rig, direct_flow(rig, 0, 1), RM_FLOW_OK).posting, RM_POSTING_DIRECT);
    rig->false_info = "{\"key\": 999}";
    assert_contains(rig_run(rig, direct_flow(rig, 0, 1), RM_FLOW_BROKEN).message,
                    "remote access error");
}

/* Each sample starts from the records that the last one left, whose indexes have 16 bits. */
static void a_sweep_goes_on_past_the_end_of_an_index(void **state)
{
    struct rig *rig = *state;

    for (int wide = 0; wide <= 1; wide++) {
        setenv("MLX5_CQE_SIZE", wide ? "128" : "64", 1);
        rig_start(rig, 1);

        struct rm_flow flow = direct_flow(rig, 0, 0);

        flow.load.burst = 3;
        flow.load.window = 999;
        flow.load.duration_s = 0.01;
        for (double messages = 0; messages < 3 * 70000;) {
            flow.load.qps = flow.load.qps % 3 + 1;

            struct rm_outcome outcome = rig_run(rig, flow, RM_FLOW_OK);

            assert_int_equal(outcome.posting, RM_POSTING_DIRECT);
            messages += outcome.msgs_per_s * outcome.elapsed_s;
        }
        rig_stop(rig);
    }
    unsetenv("MLX5_CQE_SIZE");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        rig_test(the_user_and_the_device_can_rule_it_out_without_a_warning),
        rig_test(a_failed_self_test_leaves_those_hosts_to_verbs),
        rig_test(a_failure_after_the_self_test_is_no_fault_either),
        rig_test(a_fault_that_verbs_meets_too_is_the_ports),
        rig_test(a_sweep_goes_on_past_the_end_of_an_index),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
