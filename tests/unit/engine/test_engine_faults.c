#include <dirent.h>
#include <math.h>
#include <pthread.h>
#include <sched.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/alloc.h"
#include "probes/engine/agent/agent_internal.h"
#include "probes/engine/verbs/port.h"
#include "tests/unit/engine/rig.h"
#include "topologies/builder.h"

static void no_device_is_explained(void **state)
{
    struct rig *rig = *state;

    devices_list(0);
    rig_start(rig, 1);
    assert_contains(rig->testbed->hosts[0].no_nic, "no RDMA device");
    assert_contains(rig->testbed->hosts[0].no_nic, "ibverbs-providers");
}

static void a_device_with_no_kernel_behind_it_is_software(void **state)
{
    struct rig *rig = *state;

    rig_start(rig, 1);

    const struct rm_engine *engine = rig->agents[0]->engine;
    struct ibv_context *context = engine->devices[0].context;
    struct rm_host *host = rm_host_create("test");
    int channel = context->cmd_fd;

    context->cmd_fd = -1;
    assert_true(rm_engine_add_ports(engine, host, NULL));
    context->cmd_fd = channel;
    assert_true(host->nics[0].software);
    assert_false(rig->agents[0]->host->nics[rig_nic(rig, "soft0")].software);
    rm_host_destroy(host);
}

static void a_port_that_goes_down_is_named_and_may_come_back(void **state)
{
    struct rig *rig = *state;

    devices_list(2);
    rig_start(rig, 2);

    struct rm_flow flow = rig_flow(rig, 0, 1);

    flow.to.nic = rig_nic(rig, "soft1");
    rig_run(rig, flow, RM_FLOW_OK);
    device_set(1, "state", "1: DOWN");
    assert_contains(rig_run(rig, flow, RM_FLOW_BROKEN).message, "bee soft1: the port is down");
    device_set(1, "state", "4: ACTIVE");
    assert_true(rig_run(rig, flow, RM_FLOW_OK).verified);
}

/* Once requests are under way, they stop completing and soft0 goes down. */
static void *pull_the_cable(void *unused)
{
    while (!softnic_counts.lagged)
        usleep(1000);
    device_set(0, "state", "1: DOWN");
    softnic.lag_s = INFINITY;
    return unused;
}

static void a_port_that_goes_down_during_a_sample_is_named(void **state)
{
    struct rig *rig = *state;
    pthread_t thread;

    rig->options.stall_timeout_s = 0.01;
    softnic.lag_s = 1e-6;
    devices_list(2);
    rig_start(rig, 2);

    struct rm_flow flow = rig_flow(rig, 0, 1);

    flow.to.nic = rig_nic(rig, "soft1");
    flow.load.duration_s = 1e6;
    pthread_create(&thread, NULL, pull_the_cable, NULL);
    assert_contains(rig_run(rig, flow, RM_FLOW_BROKEN).message, "ant soft0: the port is down");
    pthread_join(thread, NULL);
}

static void a_qp_limit_leaves_smaller_counts_working(void **state)
{
    struct rig *rig = *state;

    softnic.qp_limit = 300;
    rig_start(rig, 2);
    for (size_t peer = 0; peer < 2; peer++) {
        struct rm_flow flow = rig_flow(rig, 0, peer);

        flow.load.qps = 100;
        rig_run(rig, flow, RM_FLOW_OK);
        flow.load.qps = peer ? 200 : 400;

        struct rm_outcome outcome = rig_run(rig, flow, RM_FLOW_QP_LIMIT);

        /* Two ends share the one device's 300, however they race. */
        assert_in_range(outcome.open_qps, peer ? 100 : 300, peer ? 199 : 300);
        assert_contains(outcome.message, "QPs could be created, of the device's 131,072");
        flow.load.qps = 140;
        assert_true(rig_run(rig, flow, RM_FLOW_OK).verified);
        rig_release(rig);
    }
}

static void memory_that_cannot_be_locked_is_the_host_s_fault(void **state)
{
    struct rig *rig = *state;

    softnic.lockable = 1 << 20;
    rig_start(rig, 2);

    struct rm_flow flow = rig_flow(rig, 0, 1);

    flow.load.size_bytes = 8 << 20;
    assert_contains(rig_run(rig, flow, RM_FLOW_UNAVAILABLE).message, "register 8 MiB of memory");
    flow.load.size_bytes = 4096;
    rig_run(rig, flow, RM_FLOW_OK);
}

static void a_dead_path_ends_with_its_qps_closed(void **state)
{
    struct rig *rig = *state;

    rig->options.stall_timeout_s = 0.01;
    rig_start(rig, 2);
    softnic.dead_levels = EVERY_LEVEL;
    assert_contains(rig_run(rig, rig_flow(rig, 0, 1), RM_FLOW_BROKEN).message, "retry counter");
    softnic.dead_levels = 0;
    softnic.lag_s = INFINITY;
    assert_contains(rig_run(rig, rig_flow(rig, 0, 1), RM_FLOW_BROKEN).message,
                    "nothing completed for 10.0 ms");
    assert_int_equal(softnic_counts.open_qps, 0);
    assert_false(rig->testbed->hosts[0].silent || rig->testbed->hosts[1].silent);
}

static void what_the_nic_refuses_is_named(void **state)
{
    static const struct {
        const char *false_info, *cause;
    } cases[] = {
        { "{\"key\": 7}", "remote access error (vendor code 0x88)" },
        { "{\"sink\": 4096}", "remote access error (vendor code 0x88)" },
        { "{\"qp_numbers\": [7]}", "retry counter exceeded (vendor code 0x81). Check the peer" },
        { "{\"address\": {\"lid\": 99}}", "retry counter exceeded" },
    };
    struct rig *rig = *state;

    rig_start(rig, 2);
    for (size_t i = 0; i < RM_COUNT(cases); i++) {
        struct rm_flow flow = rig_flow(rig, 0, 1);

        /* The requests after the first are flushed, which must not hide its cause. */
        flow.load.burst = 4;
        rig->false_info = cases[i].false_info;
        assert_contains(rig_run(rig, flow, RM_FLOW_BROKEN).message, cases[i].cause);
    }
    rig->false_info = NULL;
    assert_true(rig_run(rig, rig_flow(rig, 0, 1), RM_FLOW_OK).verified);
}

static void a_host_that_dies_in_any_step_silences_only_itself(void **state)
{
    static const char *const steps[] = {
        "describe", "prepare", "connect", "ready", "run", "finish"
    };
    struct rig *rig = *state;

    for (size_t i = 0; i < RM_COUNT(steps); i++) {
        rig->dies_at[1] = steps[i];
        rig_start(rig, 4);

        struct rm_flow flows[] = { rig_flow(rig, 0, 1), rig_flow(rig, 2, 3), rig_flow(rig, 0, 2) };

        flows[0].load.two_way = true;
        rig_run_all(rig, flows, RM_COUNT(flows));
        assert_int_equal(flows[0].outcome.status, RM_FLOW_SILENT);
        assert_contains(flows[0].outcome.message, "bee stopped answering");
        assert_true(flows[1].outcome.verified && flows[2].outcome.verified);
        for (size_t host = 0; host < 4; host++)
            assert_int_equal(rig->testbed->hosts[host].silent, host == 1);

        int asked = rig->requests[1];

        rig_run(rig, flows[0], RM_FLOW_SILENT);
        rig_release(rig);
        assert_int_equal(rig->requests[1], asked);
        rig_stop(rig);
    }
}

static void an_interrupted_exchange_fails_the_call_and_blames_no_host(void **state)
{
    struct rig *rig = *state;
    struct rm_error err = { 0 };

    rig_start(rig, 2);

    struct rm_flow flow = rig_flow(rig, 0, 1);

    rig->dies_at[1] = "prepare";
    rig->transport.interrupted = true;
    assert_false(rig->testbed->ops->run(rig->testbed, &flow, 1, &err));
    assert_contains(err.text, "stopped");
    assert_false(rig->testbed->hosts[1].silent);
}

static void a_late_host_is_timed_under_its_partner_s_traffic(void **state)
{
    struct rig *rig = *state;

    rig_start(rig, 2);

    struct rm_flow flow = rig_flow(rig, 0, 1);

    flow.load.two_way = true;
    flow.load.duration_s = 0.02;
    rig->round_trip_s = 0.15;

    struct rm_outcome outcome = rig_run(rig, flow, RM_FLOW_OK);

    rig_release(rig);

    /* Each end posts for two round trips before its timed part, and for two after it. */
    assert_near(outcome.elapsed_s, 0.02, 0.02);
    assert_near(softnic_counts.executed * RIG_TICK_S, 2 * (0.3 + 0.02 + 0.3), 0.02);
}

static void an_agent_gives_up_when_its_budget_is_spent(void **state)
{
    struct rig *rig = *state;

    rig_start(rig, 1);

    struct rm_flow flow = rig_flow(rig, 0, 0);

    flow.load.duration_s = 1;
    rig->run_budget_s = 0.5;
    assert_contains(rig_run(rig, flow, RM_FLOW_BROKEN).message, "too slow to finish");
    assert_near(softnic_counts.executed * RIG_TICK_S, 0.5, 0.01);
}

static void deadlines_grow_with_the_work(void **state)
{
    struct rig *rig = *state;

    rig_start(rig, 1);

    struct rm_flow flow = rig_flow(rig, 0, 0);

    rig->longest_wait_s = 0;
    rig_run(rig, flow, RM_FLOW_OK);
    assert_in_range(rig->longest_wait_s, rig->options.stall_timeout_s, 20);
    flow.load.qps = 4096;
    rig_run(rig, flow, RM_FLOW_OK);
    assert_true(rig->longest_wait_s > 4096 * 0.01);
}

static void *cancel_soon(void *agent)
{
    usleep(50000);
    rm_agent_cancel(agent);
    return NULL;
}

static void cancelling_ends_a_long_sample_without_a_result(void **state)
{
    struct rig *rig = *state;
    pthread_t thread;

    rig_start(rig, 1);

    struct rm_flow flow = rig_flow(rig, 0, 0);

    flow.load.duration_s = 1e6;
    flow.load.threads = flow.load.qps = 2;
    pthread_create(&thread, NULL, cancel_soon, rig->agents[0]);
    assert_contains(rig_run(rig, flow, RM_FLOW_UNAVAILABLE).message, "interrupted");
    pthread_join(thread, NULL);
}

static void the_launcher_s_binding_is_undone(void **state)
{
    cpu_set_t before, one, after;

    sched_getaffinity(0, sizeof(before), &before);
    if (CPU_COUNT(&before) < 2)
        skip();
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    assert_int_equal(sched_setaffinity(0, sizeof(one), &one), 0);
    rig_start(*state, 1);
    sched_getaffinity(0, sizeof(after), &after);
    assert_true(CPU_COUNT(&after) >= CPU_COUNT(&before));
}

/* The number of the host's cores that some thread of this process is confined to. */
static int count_taken_cores(const struct rm_host *host)
{
    hwloc_bitmap_t taken = hwloc_bitmap_alloc(), allowed = hwloc_bitmap_alloc();
    DIR *threads = rm_allocated(opendir("/proc/self/task"));

    for (struct dirent *thread; (thread = readdir(threads));) {
        unsigned long mask[256] = { 0 };
        pid_t id = (pid_t)strtol(thread->d_name, NULL, 10);

        if (!id || sched_getaffinity(id, sizeof(mask), (cpu_set_t *)mask) != 0)
            continue;
        hwloc_bitmap_from_ulongs(allowed, RM_COUNT(mask), mask);
        for (unsigned core = 0; core < host->core_count; core++) {
            if (hwloc_bitmap_isequal(allowed, host->cores[core].cpus))
                hwloc_bitmap_set(taken, core);
        }
    }

    int count = hwloc_bitmap_weight(taken);

    closedir(threads);
    hwloc_bitmap_free(taken);
    hwloc_bitmap_free(allowed);
    return count;
}

/* Returns its argument if it saw two cores taken, else NULL. It cancels the traffic either way. */
static void *cancel_when_two_cores_are_taken(void *argument)
{
    struct rig *rig = argument;
    bool seen = false;

    for (int look = 0; !seen && look < 20000; look++) {
        seen = count_taken_cores(rig->testbed->hosts[0].topology) == 2;
        usleep(1000);
    }
    rm_agent_cancel(rig->agents[0]);
    return seen ? rig : NULL;
}

static void flows_that_run_together_get_a_core_each(void **state)
{
    struct rig *rig = *state;
    pthread_t thread;

    rig_start(rig, 1);
    if (rig->testbed->hosts[0].topology->core_count < 2)
        skip();

    struct rm_flow flows[] = { rig_flow(rig, 0, 0), rig_flow(rig, 0, 0) };
    void *seen;

    flows[0].load.duration_s = flows[1].load.duration_s = 1e6;
    pthread_create(&thread, NULL, cancel_when_two_cores_are_taken, rig);
    rig_run_all(rig, flows, RM_COUNT(flows));
    pthread_join(thread, &seen);
    assert_non_null(seen);
}

static void a_node_that_the_job_lacks_is_named(void **state)
{
    struct rig *rig = *state;

    rig_start(rig, 1);

    struct rm_flow flow = rig_flow(rig, 0, 0);

    flow.from.cpu_numa = 999;
    assert_contains(rig_run(rig, flow, RM_FLOW_UNAVAILABLE).message, "no core on NUMA node 999");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        rig_test(no_device_is_explained),
        rig_test(a_device_with_no_kernel_behind_it_is_software),
        rig_test(a_port_that_goes_down_is_named_and_may_come_back),
        rig_test(a_port_that_goes_down_during_a_sample_is_named),
        rig_test(a_qp_limit_leaves_smaller_counts_working),
        rig_test(memory_that_cannot_be_locked_is_the_host_s_fault),
        rig_test(a_dead_path_ends_with_its_qps_closed),
        rig_test(what_the_nic_refuses_is_named),
        rig_test(a_host_that_dies_in_any_step_silences_only_itself),
        rig_test(an_interrupted_exchange_fails_the_call_and_blames_no_host),
        rig_test(a_late_host_is_timed_under_its_partner_s_traffic),
        rig_test(an_agent_gives_up_when_its_budget_is_spent),
        rig_test(deadlines_grow_with_the_work),
        rig_test(cancelling_ends_a_long_sample_without_a_result),
        rig_test(the_launcher_s_binding_is_undone),
        rig_test(flows_that_run_together_get_a_core_each),
        rig_test(a_node_that_the_job_lacks_is_named),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
