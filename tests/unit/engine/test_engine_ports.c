/* What Soft-RoCE would forgive and a fabric would not: the attributes that QPs are given. */
#include <arpa/inet.h>
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/json.h"
#include "tests/unit/engine/rig.h"

static struct nullverbs_port *const own = &nullverbs.ports[0], *const peer = &nullverbs.ports[1];
static const struct ibv_qp_attr *const attr = &nullverbs_last_attr[0];

static struct ibv_gid_entry gid(const char *text, enum ibv_gid_type type)
{
    struct ibv_gid_entry entry = { .gid_type = type };

    assert_int_equal(inet_pton(AF_INET6, text, entry.gid.raw), 1);
    return entry;
}

/* From null0 to null1. */
static struct rm_outcome join(struct rig *rig, enum rm_flow_status wanted)
{
    nullverbs.devices = 2;
    rig_stop(rig);
    rig_start(rig, 1);

    struct rm_flow flow = rig_flow(rig, 0, 0);

    flow.to.nic = rig_nic(rig, "null1");
    return rig_run(rig, flow, wanted);
}

static const struct rm_port *port(const struct rig *rig, const char *name)
{
    return &rig->testbed->hosts[0].ports[rig_nic(rig, name)];
}

static void infiniband_is_addressed_by_lid_at_the_smaller_mtu(void **state)
{
    struct rig *rig = *state;

    peer->lid = 77;
    peer->mtu = IBV_MTU_2048;
    rig->options.service_level = 3;
    join(rig, RM_FLOW_OK);
    assert_int_equal(attr->ah_attr.dlid, 77);
    assert_false(attr->ah_attr.is_global);
    assert_int_equal(attr->ah_attr.sl, 3);
    assert_int_equal(attr->path_mtu, IBV_MTU_2048);
    assert_int_equal(attr->max_rd_atomic, 16);

    json_t *details = rig->testbed->hosts[0].details;

    assert_int_equal(rm_json_get_count(json_object_get(details, "settings"), "service_level"), 3);
    assert_int_equal(
        rm_json_get_count(json_object_get(json_object_get(details, "ports"), "null1"), "lid"), 77);
}

static void a_grh_is_added_where_a_port_needs_one(void **state)
{
    own->needs_grh = true;
    join(*state, RM_FLOW_OK);
    assert_true(attr->ah_attr.is_global);
    assert_memory_equal(&attr->ah_attr.grh.dgid, &peer->gids[0].gid, sizeof(union ibv_gid));
}

static void another_subnet_is_reached_through_its_routed_lid(void **state)
{
    peer->gids[0] = gid("fe80:0:c001:2::5", IBV_GID_TYPE_IB);
    join(*state, RM_FLOW_OK);
    assert_true(attr->ah_attr.is_global);
    assert_int_equal(attr->ah_attr.dlid, 0xc001);
}

static void subnets_that_share_a_prefix_are_told_apart_by_their_managers(void **state)
{
    struct rig *rig = *state;

    join(rig, RM_FLOW_OK);
    assert_string_equal(port(rig, "null0")->subnet, port(rig, "null1")->subnet);
    peer->manager_lid = 9;
    nullverbs.refuse = true;
    assert_contains(join(rig, RM_FLOW_BROKEN).message, "another InfiniBand subnet");
    assert_string_not_equal(port(rig, "null0")->subnet, port(rig, "null1")->subnet);
}

static void the_first_full_member_is_the_partition_whatever_its_index(void **state)
{
    struct rig *rig = *state;

    memcpy(own->pkeys, (uint16_t[]){ 0x7fff, 0x8000, 0x800a, 0x800b }, sizeof(own->pkeys));
    memcpy(peer->pkeys, (uint16_t[]){ 0x800a, 0x7fff, 0, 0x800b }, sizeof(own->pkeys));
    join(rig, RM_FLOW_OK);
    assert_int_equal(attr->pkey_index, 2);
    assert_int_equal(nullverbs_last_attr[1].pkey_index, 0);
    assert_int_equal(port(rig, "null0")->pkey, 0x800a);

    peer->pkeys[0] = 0x800c;
    assert_contains(join(rig, RM_FLOW_BROKEN).message, "P_Key is 0x800a and its peer's 0x800c");
    rig->options.pkey = "0x800b";
    join(rig, RM_FLOW_OK);
    assert_int_equal(attr->pkey_index, 3);
    rig->options.pkey = "0x8123";
    assert_contains(join(rig, RM_FLOW_UNAVAILABLE).message, "not in the partition 0x8123");
}

static void a_partition_key_that_is_no_number_is_refused(void **state)
{
    static const char *const bad[] = { "", "blue", "0x10000", "-1", "0", "0x8000", "1,2" };
    struct rig *rig = *state;

    for (size_t i = 0; i < RM_COUNT(bad); i++) {
        struct rm_error err = { 0 };

        rig->options.pkey = bad[i];
        assert_null(rm_agent_create(&rig->options, NULL, &err));
        assert_int_equal(err.status, RM_BAD_INPUT);
    }
}

static void the_classes_are_nccl_s_unless_a_flag_says_otherwise(void **state)
{
    struct rig *rig = *state;

    own->needs_grh = true;
    setenv("NCCL_IB_SL", "2", 1);
    setenv("NCCL_IB_TC", "0x6a", 1);
    join(rig, RM_FLOW_OK);
    assert_int_equal(attr->ah_attr.sl, 2);
    assert_int_equal(attr->ah_attr.grh.traffic_class, 106);

    rig->options.service_level = 0;
    setenv("NCCL_IB_TC", "-1", 1);
    join(rig, RM_FLOW_OK);
    assert_int_equal(attr->ah_attr.sl + attr->ah_attr.grh.traffic_class, 0);
    unsetenv("NCCL_IB_SL");
    unsetenv("NCCL_IB_TC");
}

static void a_flow_s_own_service_level_gets_qps_of_its_own(void **state)
{
    static const struct {
        bool sets;
        int level, used, new_qps;
    } steps[] = {
        { false, 5, 3, 2 }, { true, 5, 5, 2 },  { true, 5, 5, 0 },
        { true, 0, 0, 2 },  { false, 0, 3, 2 },
    };
    struct rig *rig = *state;

    rig->options.service_level = 3;
    nullverbs.devices = 2;
    rig_start(rig, 2);

    struct rm_flow flow = rig_flow(rig, 0, 1);

    flow.to.nic = rig_nic(rig, "null1");
    for (size_t i = 0; i < RM_COUNT(steps); i++) {
        long created = nullverbs_counts.created_qps;

        flow.load.sets_service_level = steps[i].sets;
        flow.load.service_level = steps[i].level;
        rig_run(rig, flow, RM_FLOW_OK);
        assert_int_equal(nullverbs_last_attr[0].ah_attr.sl, steps[i].used);
        assert_int_equal(nullverbs_last_attr[1].ah_attr.sl, steps[i].used);
        assert_int_equal(nullverbs_counts.created_qps - created, steps[i].new_qps);
    }
}

static void a_level_that_is_not_carried_fails_only_its_flow(void **state)
{
    struct rig *rig = *state;
    struct rm_error err = { 0 };

    nullverbs.dropped_levels = 1 << 7;
    rig_start(rig, 2);

    struct rm_flow flows[] = { rig_flow(rig, 0, 1), rig_flow(rig, 0, 1) };

    flows[0].load.sets_service_level = true;
    flows[0].load.service_level = 7;
    rig_run_all(rig, flows, RM_COUNT(flows));
    assert_int_equal(flows[0].outcome.status, RM_FLOW_BROKEN);
    assert_contains(flows[0].outcome.message, "nothing arrived on service level 7");
    assert_true(flows[1].outcome.verified);
    assert_int_equal(nullverbs_counts.open_qps, 2);

    flows[0].load.service_level = 16;
    assert_false(rig->testbed->ops->run(rig->testbed, flows, 1, &err));
    assert_contains(err.text, "service level 16");
}

static void roce_labels_each_new_connection_afresh_and_keeps_its_priority(void **state)
{
    struct rig *rig = *state;
    uint32_t labels[8];

    own->ethernet = peer->ethernet = true;
    nullverbs.devices = 2;
    rig->options.service_level = 3;
    rig_start(rig, 2);

    struct rm_flow flow = rig_flow(rig, 0, 1);

    flow.to.nic = rig_nic(rig, "null1");
    flow.load.sets_service_level = true;
    for (size_t i = 0; i < RM_COUNT(labels); i++) {
        flow.load.qps = 1 + (int)i % 2;
        if (flow.load.qps == 1)
            rig_release(rig);
        rig_run(rig, flow, RM_FLOW_OK);
        labels[i] = attr->ah_attr.grh.flow_label;
        assert_in_range(labels[i], 1, 0xfffff);
        assert_int_equal(nullverbs_last_attr[1].ah_attr.grh.flow_label, labels[i]);
        assert_int_equal(attr->ah_attr.sl, 3);
        for (size_t earlier = 0; earlier < i; earlier++)
            assert_int_not_equal(labels[earlier], labels[i]);
    }
}

static void the_mtu_flag_may_lower_it_but_not_raise_it(void **state)
{
    struct rig *rig = *state;

    rig->options.mtu = IBV_MTU_1024;
    join(rig, RM_FLOW_OK);
    assert_int_equal(attr->path_mtu, IBV_MTU_1024);
    peer->mtu = IBV_MTU_512;
    assert_contains(join(rig, RM_FLOW_UNAVAILABLE).message, "--mtu 1024 is above");
    assert_contains(port(rig, "null1")->unusable, "active MTU of 512");
}

static void infiniband_cannot_meet_ethernet(void **state)
{
    peer->ethernet = true;
    assert_contains(join(*state, RM_FLOW_BROKEN).message, "InfiniBand and the other Ethernet");
}

static void the_port_flag_leaves_other_ports_out(void **state)
{
    struct rig *rig = *state;

    rig->options.port = 2;
    rig_start(rig, 1);
    assert_int_equal(rig->testbed->hosts[0].topology->nics[rig_nic(rig, "null0")].role,
                     RM_ROLE_OTHER);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        rig_test(infiniband_is_addressed_by_lid_at_the_smaller_mtu),
        rig_test(a_grh_is_added_where_a_port_needs_one),
        rig_test(another_subnet_is_reached_through_its_routed_lid),
        rig_test(subnets_that_share_a_prefix_are_told_apart_by_their_managers),
        rig_test(the_first_full_member_is_the_partition_whatever_its_index),
        rig_test(a_partition_key_that_is_no_number_is_refused),
        rig_test(the_classes_are_nccl_s_unless_a_flag_says_otherwise),
        rig_test(a_flow_s_own_service_level_gets_qps_of_its_own),
        rig_test(a_level_that_is_not_carried_fails_only_its_flow),
        rig_test(roce_labels_each_new_connection_afresh_and_keeps_its_priority),
        rig_test(the_mtu_flag_may_lower_it_but_not_raise_it),
        rig_test(infiniband_cannot_meet_ethernet),
        rig_test(the_port_flag_leaves_other_ports_out),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
