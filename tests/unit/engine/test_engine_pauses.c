/* A process that does not run gives a repeat or no result, and never a slow or a failed sample. */
#include <math.h>

#include "base/alloc.h"
#include "campaign/control/awake.h"
#include "probes/engine/agent/agent_internal.h"
#include "tests/unit/engine/rig.h"

/* One message for each tick of the clock. */
#define FULL_RATE (1 / RIG_TICK_S)

static struct rm_flow long_flow(const struct rig *rig, size_t from, size_t to)
{
    struct rm_flow flow = rig_flow(rig, from, to);

    flow.load.duration_s = 0.5;
    return flow;
}

static void pause_threads(int count, double at_s, double seconds)
{
    rig_jump.count = count;
    rig_jump.at_s = at_s;
    rig_jump.seconds = seconds;
}

static void pause_process(struct rig *rig, int host, const char *step, int count, double seconds)
{
    rig->late.host = host;
    rig->late.step = step;
    rig->late.count = count;
    rig->late.seconds = seconds;
}

static void a_pause_that_would_lower_a_sample_is_repeated(void **state)
{
    static const struct {
        bool software;
        double pause_s;
        size_t repeats;
    } cases[] = {
        { false, 0.005, 0 }, { false, 0.02, 1 }, { false, 3, 1 }, { true, 0.3, 1 }, { true, 10, 1 },
    };
    struct rig *rig = *state;

    rig_start(rig, 2);
    for (size_t i = 0; i < RM_COUNT(cases); i++) {
        rig->agents[0]->host->nics[rig_nic(rig, "soft0")].software = cases[i].software;
        rig->testbed->repeats = 0;
        pause_threads(1, 0.25, cases[i].pause_s);
        assert_near(rig_run(rig, long_flow(rig, 0, 1), RM_FLOW_OK).msgs_per_s, FULL_RATE, 0.02);
        assert_int_equal(rig->testbed->repeats, cases[i].repeats);
        rig_release(rig);
    }
}

static void the_short_gaps_of_software_rdma_are_no_pause(void **state)
{
    struct rig *rig = *state;

    rig_start(rig, 2);
    rig->agents[0]->host->nics[rig_nic(rig, "soft0")].software = true;
    pause_threads(100, 0.25, 0.15);
    rig_run(rig, long_flow(rig, 0, 1), RM_FLOW_OK);
    assert_int_equal(rig->testbed->repeats, 0);
}

static void a_suspended_job_fails_no_transfer(void **state)
{
    struct rig *rig = *state;

    rig_start(rig, 2);
    pause_threads(1, 0.25, 25);
    pause_process(rig, RIG_COORDINATOR, "run", 1, 25);

    struct rm_outcome outcome = rig_run(rig, long_flow(rig, 0, 1), RM_FLOW_OK);

    assert_near(outcome.msgs_per_s, FULL_RATE, 0.02);
    assert_true(outcome.verified);
    assert_int_equal(rig->testbed->repeats, 1);
}

static void a_pause_of_either_host_in_any_step_is_repeated(void **state)
{
    static const char *const steps[] = { "prepare", "connect", "run", "finish" };
    struct rig *rig = *state;

    rig->options.no_verify = true;
    rig_start(rig, 3);
    for (size_t i = 0; i < RM_COUNT(steps); i++) {
        for (int host = RIG_COORDINATOR; host < 3; host++) {
            rig->testbed->repeats = 0;
            pause_process(rig, host, steps[i], 1, 0.1);
            rig_run(rig, rig_flow(rig, 0, 1), RM_FLOW_OK);
            assert_int_equal(rig->testbed->repeats, host != 2);
            rig_release(rig);
        }
    }
}

static void a_dead_path_is_still_dead_after_a_pause(void **state)
{
    struct rig *rig = *state;

    rig_start(rig, 2);
    softnic.dead_levels = EVERY_LEVEL;
    pause_process(rig, 1, "run", 1, 10);
    rig_run(rig, rig_flow(rig, 0, 1), RM_FLOW_BROKEN);
    assert_int_equal(rig->testbed->repeats, 1);

    /* A second is too short to cause a timeout. */
    pause_process(rig, 1, "run", 100, 1);
    rig_run(rig, rig_flow(rig, 0, 1), RM_FLOW_BROKEN);
    assert_int_equal(rig->testbed->repeats, 1);
}

static void wrong_bytes_are_not_put_down_to_a_pause(void **state)
{
    struct rig *rig = *state;

    rig_start(rig, 2);
    softnic.corrupt = true;
    pause_process(rig, 1, "run", 1, 10);
    rig_run(rig, rig_flow(rig, 0, 1), RM_FLOW_CORRUPT);
    assert_int_equal(rig->testbed->repeats, 0);
}

static void an_overloaded_host_is_unknown_and_holds_up_nobody(void **state)
{
    struct rig *rig = *state;

    rig_start(rig, 4);

    struct rm_flow flows[] = { long_flow(rig, 0, 1), rig_flow(rig, 2, 3) };

    pause_threads(100, 0.25, 1);
    for (int call = 0; call < 2; call++) {
        rig_run_all(rig, flows, RM_COUNT(flows));
        assert_int_equal(flows[0].outcome.status, RM_FLOW_UNAVAILABLE);
        assert_contains(flows[0].outcome.message, "ant: railmap-probe was paused");
        assert_true(isnan(flows[0].outcome.bytes_per_s) && flows[1].outcome.verified);
        assert_int_equal(rig->testbed->repeats, 3);
    }
    pause_threads(0, 0, 0);
    rig_run(rig, flows[0], RM_FLOW_OK);
    pause_threads(1, 0.25, 1);
    rig_run(rig, flows[0], RM_FLOW_OK);
    assert_false(rig->testbed->hosts[0].silent);
}

static void heartbeats_that_are_always_a_little_late_cost_only_time(void **state)
{
    struct rig *rig = *state;

    rig_start(rig, 2);
    pause_process(rig, 1, "run", 100, 0.1);
    assert_true(rig_run(rig, rig_flow(rig, 0, 1), RM_FLOW_OK).verified);
    assert_int_equal(rig->testbed->repeats, 3);
}

/* The hosts have no GPU, so each copy fails for a reason of its own. */
static void a_copy_that_fails_in_a_pause_is_tried_again(void **state)
{
    struct rig *rig = *state;
    struct rm_copy copies[] = { { .host = 0, .size_bytes = 8 }, { .host = 1, .size_bytes = 8 } };

    rig_start(rig, 2);
    pause_process(rig, 1, "copy", 100, 30);
    assert_true(rig->testbed->ops->copy(rig->testbed, copies, RM_COUNT(copies), NULL));
    assert_contains(copies[0].message, "a copy needs a GPU");
    assert_contains(copies[1].message, "bee: railmap-probe was paused");
    assert_int_equal(rig->requests[1] - rig->requests[0], 3);
}

static void the_clock_for_deadlines_leaves_out_a_pause(void **state)
{
    struct rig *rig = *state;
    struct rm_awake_clock clock = { 0 };

    rig_start(rig, 1);

    double start_s = rm_awake_s(&clock);

    rig->round_trip_s = 25;
    rig_run(rig, rig_flow(rig, 0, 0), RM_FLOW_OK);
    assert_near(rm_awake_s(&clock) - start_s, 0.5, 1e-6);
    assert_near(clock.paused_s, 4 * 25 - 0.5, 0.001);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        rig_test(a_pause_that_would_lower_a_sample_is_repeated),
        rig_test(the_short_gaps_of_software_rdma_are_no_pause),
        rig_test(a_suspended_job_fails_no_transfer),
        rig_test(a_pause_of_either_host_in_any_step_is_repeated),
        rig_test(a_dead_path_is_still_dead_after_a_pause),
        rig_test(wrong_bytes_are_not_put_down_to_a_pause),
        rig_test(an_overloaded_host_is_unknown_and_holds_up_nobody),
        rig_test(heartbeats_that_are_always_a_little_late_cost_only_time),
        rig_test(a_copy_that_fails_in_a_pause_is_tried_again),
        rig_test(the_clock_for_deadlines_leaves_out_a_pause),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
