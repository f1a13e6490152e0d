#include <math.h>

#include "base/alloc.h"
#include "probes/engine/simulator.h"
#include "tests/unit/unit.h"

/* A 400 Gb/s port that spends 49 bytes on each packet of 4,096. */
static const double port_bytes_per_s = 50e9 * 4096 / (4096 + 49);
static const double deadline_s = 20;

static struct rm_testbed *try_cluster(const char *machine, int nodes, const char *fault,
                                      struct rm_error *err)
{
    char *faults[] = { (char *)fault };
    struct rm_simulation simulation = {
        .machine = machine, .nodes = nodes, .leaf_hosts = 4, .faults = { faults, fault != NULL }
    };

    return rm_simulator_create(&simulation, NULL, 1, deadline_s, err);
}

static struct rm_testbed *cluster(int nodes, const char *fault)
{
    struct rm_testbed *testbed = try_cluster("azure-ndv5", nodes, fault, NULL);

    assert_non_null(testbed);
    return testbed;
}

/* From a GPU to its twin on another host, each through the NIC beside it. */
static struct rm_flow stream(size_t from, size_t to, size_t rail)
{
    struct rm_place gpu = { RM_MEMORY_GPU, (int)rail };

    return (struct rm_flow){
        { from, rail, gpu, -1 },
        { to, rail, gpu, -1 },
        { .size_bytes = 8 << 20,
          .qps = 4,
          .burst = 1,
          .threads = 1,
          .window = 64,
          .duration_s = 1 },
    };
}

static struct rm_outcome carry(struct rm_testbed *testbed, struct rm_flow flow)
{
    assert_true(testbed->ops->run(testbed, &flow, 1, NULL));
    return flow.outcome;
}

static double small_rate(struct rm_testbed *testbed, bool two_way, int qps, int burst, int size)
{
    struct rm_flow flow = stream(0, 1, 0);

    flow.load = (struct rm_load){ .two_way = two_way,
                                  .size_bytes = size,
                                  .qps = qps,
                                  .burst = burst,
                                  .threads = 48,
                                  .window = 8192,
                                  .duration_s = 1 };
    return carry(testbed, flow).msgs_per_s;
}

static void each_fault_slows_the_flows_that_meet_it_and_no_other(void **state)
{
    static const struct {
        const char *fault;
        double inside_leaf, over_spine, other_rail, other_hosts;
    } cases[] = {
        { NULL, 1, 1, 1, 1 },
        { "slow-port:node001:mlx5_ib0:0.8", 0.8, 0.8, 1, 1 },
        { "slow-cable:node001:mlx5_ib0:0.8", 0.8, 0.8, 1, 1 },
        { "erratic-port:node001:mlx5_ib0:0.6:1", 0.6, 0.6, 1, 1 },
        { "slow-msgrate:node001:0.5", 1, 1, 1, 1 },
        { "slow-link:leaf01-rail0:0", 1, 1, 1, 1 },
        { "slow-link:leaf01-rail0:0.2:4", 1, 0.8, 1, 1 },
        { "slow-host:node001:0.5", 0.5, 0.5, 0.5, 1 },
        { "slow-rail:mlx5_ib0:0.7", 0.7, 0.7, 1, 0.7 },
        { "all-slow:0.6", 0.6, 0.6, 0.6, 0.6 },
        { "slow-leaf:leaf01-rail0:0.4", 0.4, 0.4, 1, 1 },
        { "slow-uplink:leaf01-rail0:0.5", 1, 0.5, 1, 1 },
        { "oversubscribed:leaf01-rail0:0.5", 1, 1, 1, 1 },
        { "port-rate:node001:mlx5_ib0:200", 0.5, 0.5, 1, 1 },
        { "no-gpudirect:node001:mlx5_ib0", 0.55, 0.55, 1, 1 },
    };

    for (size_t i = 0; i < RM_COUNT(cases); i++) {
        struct rm_testbed *testbed = cluster(8, cases[i].fault);
        const double shares[] = { cases[i].inside_leaf, cases[i].over_spine, cases[i].other_rail,
                                  cases[i].other_hosts };
        const struct rm_flow flows[] = { stream(1, 0, 0), stream(0, 4, 0), stream(0, 1, 1),
                                         stream(6, 7, 0) };

        for (size_t j = 0; j < RM_COUNT(flows); j++)
            assert_near(carry(testbed, flows[j]).bytes_per_s, shares[j] * port_bytes_per_s, 1e-3);
        testbed->ops->destroy(testbed);
    }
}

static void flows_share_a_link_fairly_and_leave_nothing_unused(void **state)
{
    struct rm_testbed *testbed = cluster(4, "slow-port:node002:mlx5_ib0:0.2");
    struct rm_flow flows[] = { stream(1, 0, 0), stream(2, 0, 0), stream(3, 0, 0), stream(0, 3, 0) };
    const double shares[] = { 0.2, 0.4, 0.4, 1 };

    assert_true(testbed->ops->run(testbed, flows, RM_COUNT(flows), NULL));
    for (size_t i = 0; i < RM_COUNT(flows); i++)
        assert_near(flows[i].outcome.bytes_per_s, shares[i] * port_bytes_per_s, 1e-3);
    testbed->ops->destroy(testbed);
}

static void an_oversubscribed_uplink_shows_under_load(void **state)
{
    struct rm_testbed *testbed = cluster(8, "oversubscribed:leaf01-rail0:0.5");
    struct rm_flow flows[] = { stream(0, 4, 0), stream(1, 5, 0), stream(2, 6, 0), stream(3, 7, 0) };

    assert_true(testbed->ops->run(testbed, flows, RM_COUNT(flows), NULL));
    for (size_t i = 0; i < RM_COUNT(flows); i++)
        assert_near(flows[i].outcome.bytes_per_s, port_bytes_per_s / 2, 1e-3);
    testbed->ops->destroy(testbed);
}

static void two_nics_on_one_pcie_switch_share_its_uplink_to_host_memory(void **state)
{
    struct rm_testbed *testbed = try_cluster("azure-ndv4", 2, NULL, NULL);
    struct rm_flow flows[] = { stream(0, 1, 0), stream(0, 1, 1) };
    double gen4_x16_bytes_per_s = 16 * 16e9 / 8;

    assert_true(testbed->ops->run(testbed, flows, 2, NULL));
    assert_near(flows[0].outcome.bytes_per_s, port_bytes_per_s / 2, 1e-3);
    flows[0].from.memory = flows[1].from.memory = (struct rm_place){ RM_MEMORY_HOST, -1 };
    assert_true(testbed->ops->run(testbed, flows, 2, NULL));
    assert_true(flows[0].outcome.bytes_per_s + flows[1].outcome.bytes_per_s < gen4_x16_bytes_per_s);
    testbed->ops->destroy(testbed);
}

static void only_small_two_way_messages_lose_to_many_qps(void **state)
{
    struct rm_testbed *testbed = cluster(2, NULL);
    double peak = small_rate(testbed, true, 64, 1, 8);

    assert_near(small_rate(testbed, true, (int)rm_simulator_knee_qps(0.9), 1, 8), 0.9 * peak, 1e-3);
    assert_true(small_rate(testbed, true, 4096, 1, 8) < 0.3 * peak);
    assert_true(small_rate(testbed, true, 4096, 8192, 8) > 0.85 * peak);
    assert_true(small_rate(testbed, true, 1, 1, 8) < 0.1 * peak);
    assert_near(small_rate(testbed, false, 16384, 1, 8), small_rate(testbed, false, 64, 1, 8),
                1e-9);
    assert_near(small_rate(testbed, true, 4096, 1, 4096), port_bytes_per_s / 4096, 1e-3);
    testbed->ops->destroy(testbed);
}

static void swapped_cables_reach_the_other_rail(void **state)
{
    struct rm_testbed *testbed = cluster(2, "swapped-cables:node002:mlx5_ib0:mlx5_ib1");
    struct rm_flow crossed = stream(0, 1, 0);

    crossed.to = stream(0, 1, 1).to;
    assert_int_equal(carry(testbed, stream(0, 1, 0)).status, RM_FLOW_BROKEN);
    assert_int_equal(carry(testbed, crossed).status, RM_FLOW_OK);
    assert_int_equal(carry(testbed, stream(1, 1, 0)).status, RM_FLOW_OK);
    testbed->ops->destroy(testbed);
}

static double time_s(struct rm_testbed *testbed, struct rm_flow flow)
{
    double before_s = testbed->ops->clock_s(testbed);

    carry(testbed, flow);
    return testbed->ops->clock_s(testbed) - before_s;
}

static void a_hung_host_costs_one_deadline(void **state)
{
    struct rm_testbed *testbed = cluster(3, "hung-node:node002");

    assert_false(testbed->hosts[1].silent);
    assert_near(time_s(testbed, stream(0, 1, 0)), deadline_s, 0.01);
    assert_true(testbed->hosts[1].silent);
    assert_true(time_s(testbed, stream(2, 1, 0)) < 0.1);
    assert_int_equal(carry(testbed, stream(0, 1, 0)).status, RM_FLOW_SILENT);
    assert_int_equal(carry(testbed, stream(0, 2, 0)).status, RM_FLOW_OK);
    testbed->ops->destroy(testbed);
}

static void qps_are_paid_for_once_and_end_at_the_limit(void **state)
{
    struct rm_testbed *testbed = cluster(2, "qp-limit:5000");
    struct rm_flow flow = stream(0, 1, 0);

    flow.load.qps = 4096;
    assert_true(time_s(testbed, flow) > flow.load.duration_s + 4);
    assert_near(time_s(testbed, flow), flow.load.duration_s, 0.1);
    flow.load.qps = 8192;
    assert_int_equal(carry(testbed, flow).status, RM_FLOW_QP_LIMIT);
    assert_int_equal(carry(testbed, flow).open_qps, 5000);
    testbed->ops->destroy(testbed);
}

static void counters_move_on_the_ports_that_carried_traffic(void **state)
{
    struct rm_testbed *testbed = cluster(2, "error-counters:node002:mlx5_ib3");
    struct rm_counters counters[8], *by_host[] = { NULL, counters };

    carry(testbed, stream(1, 0, 3));
    assert_true(testbed->ops->count(testbed, by_host, NULL));
    for (size_t nic = 0; nic < RM_COUNT(counters); nic++) {
        json_t *errors = json_object_get(counters[nic].errors, "symbol_error");

        assert_true(fabs(counters[nic].sent - (nic == 3 ? 50e9 : 0)) < 1e6);
        assert_int_equal(json_integer_value(errors) > 0, nic == 3);
        json_decref(counters[nic].errors);
    }
    testbed->ops->destroy(testbed);
}

static void a_wrong_map_changes_what_a_host_says_and_not_what_it_does(void **state)
{
    struct rm_testbed *testbed = cluster(2, "swapped-sockets:node001");
    struct rm_flow flow = stream(0, 1, 0);

    assert_int_equal(testbed->hosts[0].topology->nics[0].slot.numa, 1);
    assert_int_equal(testbed->hosts[1].topology->nics[0].slot.numa, 0);
    flow.from.memory = (struct rm_place){ RM_MEMORY_HOST, 0 };
    assert_near(carry(testbed, flow).bytes_per_s, port_bytes_per_s, 1e-3);
    flow.from.memory.index = 1;
    assert_true(carry(testbed, flow).bytes_per_s < 0.85 * port_bytes_per_s);
    testbed->ops->destroy(testbed);
}

static void a_flat_shuffled_host_hides_seats_that_still_count(void **state)
{
    struct rm_simulation simulation = { "azure-ndv5", 2, 4, .shuffle_devices = true,
                                        .flat_topology = true };
    struct rm_testbed *testbed = rm_simulator_create(&simulation, NULL, 7, deadline_s, NULL);
    size_t in_order = 0;

    for (size_t i = 0; i < 8; i++) {
        bool beside = rm_host_path(rm_simulator_truth(testbed, 0), i, i) == RM_PATH_PIX;

        assert_int_equal(rm_host_path(testbed->hosts[0].topology, i, i), RM_PATH_UNKNOWN);
        assert_int_equal(carry(testbed, stream(0, 1, i)).bytes_per_s > 0.99 * port_bytes_per_s,
                         beside);
        in_order += beside;
    }
    assert_true(in_order < 8);
    testbed->ops->destroy(testbed);
}

static void a_slow_cable_leaves_its_port_fast_to_itself(void **state)
{
    struct rm_testbed *testbed = cluster(2, "slow-cable:node001:mlx5_ib0:0");

    assert_near(carry(testbed, stream(0, 0, 0)).bytes_per_s, port_bytes_per_s, 1e-3);
    assert_int_equal(carry(testbed, stream(1, 0, 0)).status, RM_FLOW_BROKEN);
    testbed->ops->destroy(testbed);
    testbed = cluster(2, "slow-port:node001:mlx5_ib0:0.5");
    assert_near(carry(testbed, stream(0, 0, 0)).bytes_per_s, port_bytes_per_s / 2, 1e-3);
    testbed->ops->destroy(testbed);
}

static void a_slow_message_rate_is_lower_at_every_qp_count(void **state)
{
    struct rm_testbed *healthy = cluster(2, NULL), *slow = cluster(2, "slow-msgrate:node002:0.7");

    for (int qps = 1; qps <= 4096; qps *= 4)
        assert_near(small_rate(slow, true, qps, 1, 8), 0.7 * small_rate(healthy, true, qps, 1, 8),
                    1e-3);
    healthy->ops->destroy(healthy);
    slow->ops->destroy(slow);
}

/* Three leaves of eight hosts, and so of eight uplinks. */
enum { LEAF = 8, TRIES = 2000 };

static struct rm_testbed *routed(struct rm_simulation simulation, const char *fault)
{
    char *faults[] = { (char *)fault };

    simulation.machine = "azure-ndv5";
    simulation.nodes = 3 * LEAF;
    simulation.leaf_hosts = LEAF;
    simulation.adaptive_sl = 5;
    simulation.faults = (struct rm_words){ faults, fault != NULL };
    return rm_simulator_create(&simulation, NULL, 1, deadline_s, NULL);
}

static double share_of_port(const struct rm_flow *flow)
{
    return flow->outcome.bytes_per_s / port_bytes_per_s;
}

/* The first leaf's hosts send to the second's. */
static void send_across(struct rm_testbed *testbed, struct rm_flow flows[LEAF], int qps, int level)
{
    for (size_t i = 0; i < LEAF; i++) {
        flows[i] = stream(i, LEAF + i, 0);
        flows[i].load.qps = qps;
        flows[i].load.sets_service_level = level >= 0;
        flows[i].load.service_level = level;
    }
    assert_true(testbed->ops->run(testbed, flows, LEAF, NULL));
}

static double mean_share(const struct rm_flow flows[LEAF])
{
    double sum = 0;

    for (size_t i = 0; i < LEAF; i++)
        sum += share_of_port(&flows[i]);
    return sum / LEAF;
}

static void static_routes_collide_where_destinations_share_an_uplink(void **state)
{
    struct rm_testbed *testbed = routed((struct rm_simulation){ .routing = RM_ROUTING_STATIC },
                                        "slow-link:leaf01-rail0:0.3");
    struct rm_flow flows[] = { stream(0, LEAF + 1, 0), stream(1, 2 * LEAF + 1, 0),
                               stream(2, LEAF + 2, 0), stream(3, LEAF, 0), stream(4, 0, 0) };
    const double shares[] = { 0.5, 0.5, 1, 0.3, 1 };

    assert_true(testbed->ops->run(testbed, flows, RM_COUNT(flows), NULL));
    for (size_t i = 0; i < RM_COUNT(flows); i++)
        assert_near(share_of_port(&flows[i]), shares[i], 1e-3);
    testbed->ops->destroy(testbed);
}

static void ecmp_collides_as_often_as_chance_says(void **state)
{
    struct rm_testbed *testbed = routed((struct rm_simulation){ .routing = RM_ROUTING_ECMP }, NULL);
    struct rm_flow flows[LEAF];
    double alone = 0, one_qp = 0, many_qps = 0;

    for (int i = 0; i < TRIES; i++) {
        send_across(testbed, flows, 1, -1);
        one_qp += mean_share(flows);
        for (size_t j = 0; j < LEAF; j++)
            alone += share_of_port(&flows[j]) > 0.99;
        testbed->ops->release(testbed, NULL);
    }
    send_across(testbed, flows, 256, -1);
    many_qps = mean_share(flows);

    /* A flow is alone if the seven others miss its cable, and a cable is full unless all eight do.
     */
    assert_near(alone / TRIES / LEAF, pow(7.0 / 8, 7), 0.04);
    assert_near(one_qp / TRIES, 1 - pow(7.0 / 8, 8), 0.02);
    assert_near(many_qps, 1, 0.01);
    testbed->ops->destroy(testbed);
}

static void qps_keep_their_paths_until_the_service_level_changes(void **state)
{
    struct rm_simulation simulation = { .routing = RM_ROUTING_ECMP, .service_level = 2 };
    struct rm_testbed *testbed = routed(simulation, NULL);
    struct rm_flow first[LEAF], later[LEAF];
    size_t moved = 0;

    send_across(testbed, first, 1, -1);
    send_across(testbed, later, 1, 2);
    for (size_t i = 0; i < LEAF; i++)
        assert_near(share_of_port(&later[i]), share_of_port(&first[i]), 1e-9);
    send_across(testbed, later, 1, 3);
    for (size_t i = 0; i < LEAF; i++)
        moved += fabs(share_of_port(&later[i]) - share_of_port(&first[i])) > 0.01;
    assert_true(moved > 0 && mean_share(later) < 0.9);
    send_across(testbed, later, 1, 5);
    assert_near(mean_share(later), 1, 1e-3);
    testbed->ops->destroy(testbed);
}

static void a_dead_uplink_drops_only_what_is_routed_over_it(void **state)
{
    struct rm_simulation simulation = { .routing = RM_ROUTING_STATIC };
    struct rm_testbed *testbed = routed(simulation, "slow-link:leaf01-rail0:0:2");
    struct rm_flow flows[LEAF];
    double lost = 0;

    send_across(testbed, flows, 4, -1);
    for (size_t i = 0; i < LEAF; i++)
        assert_int_equal(flows[i].outcome.status, i < 2 ? RM_FLOW_BROKEN : RM_FLOW_OK);
    send_across(testbed, flows, 4, 5);
    assert_near(mean_share(flows), 6.0 / 8, 1e-3);
    testbed->ops->destroy(testbed);

    simulation.routing = RM_ROUTING_ECMP;
    testbed = routed(simulation, "slow-link:leaf01-rail0:0:2");
    for (int i = 0; i < TRIES; i++) {
        lost += carry(testbed, stream(0, LEAF, 0)).status == RM_FLOW_BROKEN;
        testbed->ops->release(testbed, NULL);
    }
    assert_near(lost / TRIES, 1 - pow(6.0 / 8, 4), 0.05);
    testbed->ops->destroy(testbed);
}

static void tenants_dips_and_erratic_ports_slow_their_share_of_transfers(void **state)
{
    static const struct {
        struct rm_simulation simulation;
        const char *fault;
        size_t to;
        double slowed, least, most;
    } cases[] = {
        { { .dips = 0.3 }, NULL, 1, 0.3, 0.5, 0.95 },
        { { .dips = 0.3 }, NULL, 0, 0 },
        { { .routing = RM_ROUTING_STATIC, .tenants = 0.3 }, NULL, LEAF, 1 - 0.7 * 0.7, 0.3, 0.8 },
        { { .routing = RM_ROUTING_STATIC, .tenants = 0.3 }, NULL, 1, 0 },
        { { .tenants = 0.3 }, NULL, LEAF, 0 },
        { { 0 }, "erratic-port:node002:mlx5_ib0:0.6", 1, 0.4, 0.6, 0.6 },
    };

    for (size_t i = 0; i < RM_COUNT(cases); i++) {
        struct rm_testbed *testbed = routed(cases[i].simulation, cases[i].fault);
        double slowed = 0;

        for (int j = 0; j < TRIES; j++) {
            double share = carry(testbed, stream(0, cases[i].to, 0)).bytes_per_s / port_bytes_per_s;

            slowed += share < 0.999;
            assert_true(share >= 0.999 ||
                        (share > cases[i].least - 1e-3 && share < cases[i].most + 1e-3));
        }
        assert_true(fabs(slowed / TRIES - cases[i].slowed) < 0.04);
        testbed->ops->destroy(testbed);
    }
}

static void noise_takes_no_rate_past_its_link(void **state)
{
    struct rm_testbed *testbed = routed((struct rm_simulation){ .noise = 0.5 }, NULL);
    double top = 0;

    for (int i = 0; i < TRIES; i++) {
        struct rm_flow flows[] = { stream(0, 1, 0), stream(2, 4, 0), stream(3, 4, 0),
                                   stream(5, 6, 0), stream(7, 7, 0) };

        flows[3].from.memory.index = 7;
        flows[4].load.latency = true;
        assert_true(testbed->ops->run(testbed, flows, RM_COUNT(flows), NULL));
        for (size_t j = 0; j < RM_COUNT(flows); j++)
            assert_true(share_of_port(&flows[j]) <= 1);
        assert_true(share_of_port(&flows[1]) + share_of_port(&flows[2]) <= 1);
        top += share_of_port(&flows[0]) > 0.999;
    }
    assert_true(top < 0.02 * TRIES);
    testbed->ops->destroy(testbed);
}

static void the_default_noise_leaves_a_healthy_port_above_its_pass_mark(void **state)
{
    struct rm_testbed *testbed = routed((struct rm_simulation){ .noise = 0.02 }, NULL);

    for (int i = 0; i < TRIES; i++)
        assert_true(carry(testbed, stream(0, 0, 0)).bytes_per_s * 8 > 380e9);
    testbed->ops->destroy(testbed);
}

static void a_fault_that_is_wrongly_written_is_refused_with_the_cause(void **state)
{
    static const char *const cases[][2] = {
        { "slow-prot:node001", "no fault 'slow-prot'; --fault list" },
        { "slow-port:node001:mlx5_ib0", "slow-port:HOST:NIC:FACTOR" },
        { "dead-port:node001:mlx5_ib0:1", "its form is" },
        { "hung-node", "its form is" },
        { "hung-node:node009", "node001 to node002" },
        { "dead-port:node001:eth0", "mlx5_ib0, mlx5_ib1" },
        { "all-slow:1.5", "from 0 to 1" },
        { "slow-leaf:top:0.5", "leaf01-rail0" },
        { "slow-link:leaf01-rail0:0.5:3", "the leaf's 2 uplinks" },
        { "erratic-port:node001:mlx5_ib0:0.5:2", "from 0 to 1" },
        { "slow-gpu-pair:node001:0:8:0.5", "no GPU '8'" },
        { "swapped-cables:node001:mlx5_ib0:mlx5_ib0", "two different" },
    };

    for (size_t i = 0; i < RM_COUNT(cases); i++) {
        struct rm_error err = { 0 };

        assert_null(try_cluster("azure-ndv5", 2, cases[i][0], &err));
        assert_int_equal(err.status, RM_BAD_INPUT);
        assert_contains(err.text, cases[i][1]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_fault_slows_the_flows_that_meet_it_and_no_other),
        cmocka_unit_test(flows_share_a_link_fairly_and_leave_nothing_unused),
        cmocka_unit_test(an_oversubscribed_uplink_shows_under_load),
        cmocka_unit_test(two_nics_on_one_pcie_switch_share_its_uplink_to_host_memory),
        cmocka_unit_test(only_small_two_way_messages_lose_to_many_qps),
        cmocka_unit_test(swapped_cables_reach_the_other_rail),
        cmocka_unit_test(a_hung_host_costs_one_deadline),
        cmocka_unit_test(qps_are_paid_for_once_and_end_at_the_limit),
        cmocka_unit_test(counters_move_on_the_ports_that_carried_traffic),
        cmocka_unit_test(a_wrong_map_changes_what_a_host_says_and_not_what_it_does),
        cmocka_unit_test(a_flat_shuffled_host_hides_seats_that_still_count),
        cmocka_unit_test(a_slow_cable_leaves_its_port_fast_to_itself),
        cmocka_unit_test(a_slow_message_rate_is_lower_at_every_qp_count),
        cmocka_unit_test(static_routes_collide_where_destinations_share_an_uplink),
        cmocka_unit_test(ecmp_collides_as_often_as_chance_says),
        cmocka_unit_test(qps_keep_their_paths_until_the_service_level_changes),
        cmocka_unit_test(a_dead_uplink_drops_only_what_is_routed_over_it),
        cmocka_unit_test(tenants_dips_and_erratic_ports_slow_their_share_of_transfers),
        cmocka_unit_test(noise_takes_no_rate_past_its_link),
        cmocka_unit_test(the_default_noise_leaves_a_healthy_port_above_its_pass_mark),
        cmocka_unit_test(a_fault_that_is_wrongly_written_is_refused_with_the_cause),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
