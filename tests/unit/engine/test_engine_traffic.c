#include <math.h>
#include <sys/resource.h>

#include "base/alloc.h"
#include "base/random.h"
#include "tests/unit/engine/rig.h"

static void random_loads_deliver_their_bytes(void **state)
{
    static const int64_t sizes[] = { 1, 8, 28, 29, 100, 4096, 70001, (1 << 20) + 3 };
    static const enum rm_posting postings[] = { RM_POSTING_CALLS, RM_POSTING_LIST, RM_POSTING_LIST,
                                                RM_POSTING_DIRECT };
    struct rig *rig = *state;
    struct rm_random random = { 7 };

    for (int way = 0; way < 4; way++) {
        rig->options.post = way == 1 ? RM_POST_LIST : RM_POST_DIRECT;
        softnic.no_calls = way == 2;
        rig_start(rig, 2);
        for (int trial = 0; trial < 25; trial++) {
            struct rm_flow flow = rig_flow(rig, 0, rm_random_below(&random, 2));
            struct rm_load *load = &flow.load;

            load->poster = way % 2 == 0 ? RM_POSTER_VERBS : RM_POSTER_DIRECT;
            load->op = (enum rm_op)rm_random_below(&random, 2);
            load->two_way = rm_random_below(&random, 2);
            load->size_bytes = sizes[rm_random_below(&random, RM_COUNT(sizes))];
            load->qps = 1 + (int)rm_random_below(&random, load->size_bytes > 4096 ? 5 : 700);
            load->burst = 1 + (int)rm_random_below(&random, 5);
            load->threads = 1 + (int)rm_random_below(&random, 3);
            load->window = 1 + (int)rm_random_below(&random, 300);

            struct rm_outcome outcome = rig_run(rig, flow, RM_FLOW_OK);

            assert_true(outcome.verified);
            assert_int_equal(outcome.posting, postings[way]);
            assert_near(outcome.bytes_per_s, outcome.msgs_per_s * load->size_bytes, 1e-9);
        }
        rig_stop(rig);
    }
}

static void one_wrong_bit_is_caught(void **state)
{
    struct rig *rig = *state;

    softnic.corrupt = true;
    rig_start(rig, 2);

    struct rm_flow flow = rig_flow(rig, 0, 1);

    flow.load.qps = 3;
    flow.load.size_bytes = 1000;

    struct rm_outcome written = rig_run(rig, flow, RM_FLOW_CORRUPT);

    assert_contains(written.message, "bee soft0: 3 of 3,000 delivered bytes are wrong");
    assert_contains(written.message, "offset 999");
    assert_false(written.verified);
    assert_true(isnan(written.msgs_per_s));
    flow.load.op = RM_OP_READ;
    assert_contains(rig_run(rig, flow, RM_FLOW_CORRUPT).message, "ant soft0");
}

static void bytes_left_by_an_earlier_sample_do_not_pass(void **state)
{
    struct rig *rig = *state;

    rig_start(rig, 2);
    rig_run(rig, rig_flow(rig, 0, 1), RM_FLOW_OK);
    softnic.no_copy = true;
    assert_contains(rig_run(rig, rig_flow(rig, 0, 1), RM_FLOW_CORRUPT).message, "no byte arrived");
}

static void without_verifying_nothing_is_called_verified(void **state)
{
    struct rig *rig = *state;

    softnic.no_copy = true;
    rig->options.no_verify = true;
    rig_start(rig, 1);
    assert_false(rig_run(rig, rig_flow(rig, 0, 0), RM_FLOW_OK).verified);
}

/* libmlx5 refuses a request past a QP's depth, and the NIC aborts when a CQ overflows. */
static void a_shuffled_sweep_creates_each_qp_once(void **state)
{
    static const int counts[] = { 64, 1, 1000, 3, 257, 2, 999, 5, 31 };
    struct rig *rig = *state;

    rig_start(rig, 2);
    for (size_t i = 0; i < RM_COUNT(counts); i++) {
        struct rm_flow flow = rig_flow(rig, 0, 1);

        flow.load.two_way = true;
        flow.load.threads = 2;
        flow.load.burst = 4;
        flow.load.window = 500;
        flow.load.qps = counts[i];

        struct rm_outcome outcome = rig_run(rig, flow, RM_FLOW_OK);
        int cores = (int)rig->testbed->hosts[0].topology->core_count;

        assert_int_equal(outcome.window, 500);
        assert_int_equal(outcome.threads, RM_MIN(RM_MIN(2, cores), counts[i]));
        assert_int_equal(outcome.open_qps, i < 2 ? 64 : 1000);
        assert_int_equal(softnic_counts.own_doorbells, 2 * RM_MIN(2, cores));
    }
    assert_int_equal(softnic_counts.created_qps, 2000);
    rig_release(rig);
    assert_int_equal(softnic_counts.open_qps, 0);
}

static void every_active_qp_and_no_idle_one_carries_traffic(void **state)
{
    struct rig *rig = *state;

    rig_start(rig, 1);

    struct rm_flow flow = rig_flow(rig, 0, 0);

    flow.load.qps = 3000;
    flow.load.idle_qps = 500;
    flow.load.duration_s = 1e-9;

    struct rm_outcome outcome = rig_run(rig, flow, RM_FLOW_OK);
    double messages = outcome.msgs_per_s * outcome.elapsed_s;

    rig_release(rig);
    assert_int_equal(outcome.open_qps, 3500);
    assert_int_equal(softnic_counts.used_qps, 3000);
    assert_true(messages > 2999 && messages < softnic_counts.executed - 2999);
}

/* In round-robin order, QPs that fit the cache miss it once; more QPs miss it on every burst. */
static void qps_post_round_robin_a_burst_at_a_time(void **state)
{
    static const struct {
        int qps, burst;
    } cases[] = { { 90, 1 }, { 110, 1 }, { 110, 2 } };
    struct rig *rig = *state;

    softnic.cache = 100;
    softnic.no_copy = true;
    rig->options.no_verify = true;
    rig_start(rig, 1);
    for (size_t i = 0; i < RM_COUNT(cases); i++) {
        struct rm_flow flow = rig_flow(rig, 0, 0);

        flow.load.qps = cases[i].qps;
        flow.load.burst = cases[i].burst;
        flow.load.window = 4096;
        flow.load.warmup_s = 0.001;
        softnic_counts.executed = softnic_counts.misses = 0;
        rig_run(rig, flow, RM_FLOW_OK);
        rig_release(rig);

        long bursts = softnic_counts.executed / cases[i].burst;

        assert_true(bursts >= 2 * cases[i].qps);
        assert_int_equal(softnic_counts.misses,
                         cases[i].qps < softnic.cache ? cases[i].qps : bursts);
    }
}

static void a_qp_that_lags_holds_up_small_messages_but_no_stream(void **state)
{
    struct rig *rig = *state;

    softnic.lag_s = 100e-6; /* 100 polls */
    softnic.no_copy = true;
    rig->options.no_verify = true;
    rig_start(rig, 1);
    for (int large = 0; large <= 1; large++) {
        struct rm_flow flow = rig_flow(rig, 0, 0);

        flow.load.size_bytes = large ? 1 << 20 : 8;
        flow.load.qps = 4;
        flow.load.window = 8;
        flow.load.duration_s = 1;
        softnic_counts.executed = softnic_counts.lagged = 0;
        while (softnic_counts.lagged < 500)
            rig_run(rig, flow, RM_FLOW_OK);
        rig_release(rig);
        if (large)
            assert_true(softnic_counts.executed > 40 * softnic_counts.lagged);
        else
            assert_true(softnic_counts.executed <= 4 * softnic_counts.lagged);
    }
}

static void latency_is_one_message_at_a_time(void **state)
{
    struct rig *rig = *state;

    rig_start(rig, 2);

    struct rm_flow flow = rig_flow(rig, 0, 1);

    assert_true(isnan(rig_run(rig, flow, RM_FLOW_OK).latency_ns));
    flow.load.latency = true;

    struct rm_outcome outcome = rig_run(rig, flow, RM_FLOW_OK);

    assert_int_equal(outcome.window, 1);
    assert_near(outcome.latency_ns, 1e9 * RIG_TICK_S, 1e-3);
    assert_near(outcome.latency_ns, 1e9 / outcome.msgs_per_s, 1e-9);
    assert_true(isnan(outcome.latency_p99_ns));
}

static void a_slow_round_trip_moves_the_mean_and_not_the_median(void **state)
{
    struct rig *rig = *state;

    rig_start(rig, 2);
    rig_jump = (struct rig_jump){ 1, 100 * RIG_TICK_S, 15 * RIG_TICK_S };

    struct rm_flow flow = rig_flow(rig, 0, 1);

    flow.load.latency = true;
    flow.load.duration_s = 1115 * RIG_TICK_S;

    struct rm_outcome outcome = rig_run(rig, flow, RM_FLOW_OK);

    assert_near(outcome.latency_ns, 1e9 * RIG_TICK_S * 1115 / 1100, 2e-3);
    assert_near(outcome.latency_p50_ns, 1e9 * RIG_TICK_S, 4e-3);
    assert_near(outcome.latency_p99_ns, 1e9 * RIG_TICK_S, 4e-3);
    assert_true(isnan(outcome.latency_p999_ns));
}

static void sixteen_thousand_qps_need_far_less_than_a_gibibyte(void **state)
{
    struct rig *rig = *state;
    struct rusage usage;

    rig_start(rig, 1);

    struct rm_flow flow = rig_flow(rig, 0, 0);

    flow.load.qps = 16384;
    flow.load.threads = 16;
    flow.load.burst = 32;
    flow.load.window = 32768;
    flow.load.size_bytes = 4096;
    for (; flow.load.poster <= RM_POSTER_DIRECT; flow.load.poster++) {
        assert_int_equal(rig_run(rig, flow, RM_FLOW_OK).window, 32768);
        getrusage(RUSAGE_SELF, &usage);

        /* A page for each QP, and a little more for the first few hundred. */
        assert_in_range(softnic_counts.queue_bytes, 64 << 20, 96 << 20);
        assert_true(softnic_counts.queue_bytes + usage.ru_maxrss * 1024 < 1 << 30);
    }
}

/* The calls show in the size of a request: 64 bytes, where a list needs 256. */
static void only_mlx5_is_posted_to_with_calls(void **state)
{
    static const struct {
        int vendor, request_bytes;
    } cases[] = { { 0x02c9, 64 }, { 0x15b3, 64 }, { 0x14e4, 256 } };
    struct rig *rig = *state;

    for (size_t i = 0; i < RM_COUNT(cases); i++) {
        softnic.vendor = cases[i].vendor;
        rig_start(rig, 2);

        struct rm_flow flow = rig_flow(rig, 0, 1);

        flow.load.window = 1024;
        assert_true(rig_run(rig, flow, RM_FLOW_OK).verified);
        assert_int_equal(softnic_counts.queue_bytes, 2 * 1024 * cases[i].request_bytes);
        rig_stop(rig);
    }
}

static void a_window_past_the_device_s_depth_is_cut(void **state)
{
    struct rig *rig = *state;

    rig_start(rig, 1);

    struct rm_flow flow = rig_flow(rig, 0, 0);

    flow.load.window = 100000;
    assert_int_equal(rig_run(rig, flow, RM_FLOW_OK).window, 32768);
    flow.load.burst = 40000;
    assert_contains(rig_run(rig, flow, RM_FLOW_UNAVAILABLE).message, "--burst");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        rig_test(sixteen_thousand_qps_need_far_less_than_a_gibibyte),
        rig_test(random_loads_deliver_their_bytes),
        rig_test(one_wrong_bit_is_caught),
        rig_test(bytes_left_by_an_earlier_sample_do_not_pass),
        rig_test(without_verifying_nothing_is_called_verified),
        rig_test(a_shuffled_sweep_creates_each_qp_once),
        rig_test(every_active_qp_and_no_idle_one_carries_traffic),
        rig_test(qps_post_round_robin_a_burst_at_a_time),
        rig_test(a_qp_that_lags_holds_up_small_messages_but_no_stream),
        rig_test(latency_is_one_message_at_a_time),
        rig_test(a_slow_round_trip_moves_the_mean_and_not_the_median),
        rig_test(only_mlx5_is_posted_to_with_calls),
        rig_test(a_window_past_the_device_s_depth_is_cut),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
