/* What Soft-RoCE would forgive and a fabric would not: the attributes that QPs are given. */
#include <infiniband/verbs.h>
#include <stdlib.h>

#include "base/alloc.h"
#include "base/json.h"
#include "tests/unit/engine/rig.h"

enum { OWN, PEER };

static const struct ib_uverbs_modify_qp *const attr = &softnic_counts.connected[OWN];
static const struct ib_uverbs_modify_qp *const peer_attr = &softnic_counts.connected[PEER];

static void set_pkeys(int device, const char *const pkeys[4])
{
    static const char *const files[] = { "pkeys/0", "pkeys/1", "pkeys/2", "pkeys/3" };

    for (size_t i = 0; i < RM_COUNT(files); i++)
        device_set(device, files[i], pkeys[i]);
}

/* From soft0 to soft1. */
static struct rm_outcome join(struct rig *rig, enum rm_flow_status wanted)
{
    devices_list(2);
    rig_stop(rig);
    rig_start(rig, 1);

    struct rm_flow flow = rig_flow(rig, 0, 0);

    flow.to.nic = rig_nic(rig, "soft1");
    return rig_run(rig, flow, wanted);
}

static const struct rm_port *port(const struct rig *rig, const char *name)
{
    return &rig->testbed->hosts[0].ports[rig_nic(rig, name)];
}

static void infiniband_is_addressed_by_lid_at_the_smaller_mtu(void **state)
{
    struct rig *rig = *state;

    device_set(PEER, "lid", "77");
    device_set(PEER, "mtu", "2048");
    rig->options.service_level = 3;
    join(rig, RM_FLOW_OK);
    assert_int_equal(attr->dest.dlid, 77);
    assert_false(attr->dest.is_global);
    assert_int_equal(attr->dest.sl, 3);
    assert_int_equal(attr->path_mtu, IBV_MTU_2048);
    assert_int_equal(attr->max_rd_atomic, 16);

    json_t *details = rig->testbed->hosts[0].details;

    assert_int_equal(rm_json_get_count(json_object_get(details, "settings"), "service_level"), 3);
    assert_int_equal(
        rm_json_get_count(json_object_get(json_object_get(details, "ports"), "soft1"), "lid"), 77);
}

static void a_grh_is_added_where_a_port_needs_one(void **state)
{
    device_set(OWN, "grh_required", "1");
    join(*state, RM_FLOW_OK);
    assert_true(attr->dest.is_global);
    assert_int_equal(attr->dest.dgid[15], PEER + 1);
}

static void another_subnet_is_reached_through_its_routed_lid(void **state)
{
    device_set(PEER, "gids/0", "fe80:0000:c001:0002:0000:0000:0000:0005");
    join(*state, RM_FLOW_OK);
    assert_true(attr->dest.is_global);
    assert_int_equal(attr->dest.dlid, 0xc001);
}

static void subnets_that_share_a_prefix_are_told_apart_by_their_managers(void **state)
{
    struct rig *rig = *state;

    join(rig, RM_FLOW_OK);
    assert_string_equal(port(rig, "soft0")->subnet, port(rig, "soft1")->subnet);
    device_set(PEER, "sm_lid", "9");
    assert_contains(join(rig, RM_FLOW_BROKEN).message, "another InfiniBand subnet");
    assert_string_not_equal(port(rig, "soft0")->subnet, port(rig, "soft1")->subnet);
}

static void the_first_full_member_is_the_partition_whatever_its_index(void **state)
{
    struct rig *rig = *state;

    set_pkeys(OWN, (const char *[]){ "0x7fff", "0x8000", "0x800a", "0x800b" });
    set_pkeys(PEER, (const char *[]){ "0x800a", "0x7fff", "0x0000", "0x800b" });
    join(rig, RM_FLOW_OK);
    assert_int_equal(attr->pkey_index, 2);
    assert_int_equal(peer_attr->pkey_index, 0);
    assert_int_equal(port(rig, "soft0")->pkey, 0x800a);

    device_set(PEER, "pkeys/0", "0x800c");
    assert_contains(join(rig, RM_FLOW_BROKEN).message, "P_Key is 0x800a and its peer's 0x800c");
    rig->options.pkey = "0x800b";
    join(rig, RM_FLOW_OK);
    assert_int_equal(attr->pkey_index, 3);
    rig->options.pkey = "0x8123";
    assert_contains(join(rig, RM_FLOW_UNAVAILABLE).message, "not in the partition 0x8123");
    rig->options.pkey = "0x7fff";
    assert_contains(join(rig, RM_FLOW_UNAVAILABLE).message, "both ends are limited members");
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

    device_set(OWN, "grh_required", "1");
    setenv("NCCL_IB_SL", "2", 1);
    setenv("NCCL_IB_TC", "0x6a", 1);
    join(rig, RM_FLOW_OK);
    assert_int_equal(attr->dest.sl, 2);
    assert_int_equal(attr->dest.traffic_class, 106);

    rig->options.service_level = 0;
    setenv("NCCL_IB_TC", "-1", 1);
    join(rig, RM_FLOW_OK);
    assert_int_equal(attr->dest.sl + attr->dest.traffic_class, 0);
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
    devices_list(2);
    rig_start(rig, 2);

    struct rm_flow flow = rig_flow(rig, 0, 1);

    flow.to.nic = rig_nic(rig, "soft1");
    for (size_t i = 0; i < RM_COUNT(steps); i++) {
        long created = softnic_counts.created_qps;

        flow.load.sets_service_level = steps[i].sets;
        flow.load.service_level = steps[i].level;
        rig_run(rig, flow, RM_FLOW_OK);
        assert_int_equal(attr->dest.sl, steps[i].used);
        assert_int_equal(peer_attr->dest.sl, steps[i].used);
        assert_int_equal(softnic_counts.created_qps - created, steps[i].new_qps);
    }
}

static void a_level_that_is_not_carried_fails_only_its_flow(void **state)
{
    struct rig *rig = *state;
    struct rm_error err = { 0 };

    softnic.dead_levels = 1 << 7;
    rig_start(rig, 2);

    struct rm_flow flows[] = { rig_flow(rig, 0, 1), rig_flow(rig, 0, 1) };

    flows[0].load.sets_service_level = true;
    flows[0].load.service_level = 7;
    rig_run_all(rig, flows, RM_COUNT(flows));
    assert_int_equal(flows[0].outcome.status, RM_FLOW_BROKEN);
    assert_contains(flows[0].outcome.message, "nothing arrived on service level 7");
    assert_true(flows[1].outcome.verified);
    assert_int_equal(softnic_counts.open_qps, 2);

    flows[0].load.service_level = 16;
    assert_false(rig->testbed->ops->run(rig->testbed, flows, 1, &err));
    assert_contains(err.text, "service level 16");
}

static void roce_labels_each_new_connection_afresh_and_keeps_its_priority(void **state)
{
    struct rig *rig = *state;
    uint32_t labels[8];

    device_use_roce(OWN);
    device_use_roce(PEER);
    devices_list(2);
    rig->options.service_level = 3;
    rig_start(rig, 2);

    struct rm_flow flow = rig_flow(rig, 0, 1);

    flow.to.nic = rig_nic(rig, "soft1");
    flow.load.sets_service_level = true;
    for (size_t i = 0; i < RM_COUNT(labels); i++) {
        flow.load.qps = 1 + (int)i % 2;
        if (flow.load.qps == 1)
            rig_release(rig);
        rig_run(rig, flow, RM_FLOW_OK);
        labels[i] = attr->dest.flow_label;
        assert_in_range(labels[i], 1, 0xfffff);
        assert_int_equal(peer_attr->dest.flow_label, labels[i]);
        assert_int_equal(attr->dest.sl, 3);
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
    device_set(PEER, "mtu", "512");
    assert_contains(join(rig, RM_FLOW_UNAVAILABLE).message, "--mtu 1024 is above");
    assert_contains(port(rig, "soft1")->unusable, "active MTU of 512");
}

static void infiniband_cannot_meet_ethernet(void **state)
{
    device_use_roce(PEER);
    assert_contains(join(*state, RM_FLOW_BROKEN).message, "InfiniBand and the other Ethernet");
}

static void the_port_flag_leaves_other_ports_out(void **state)
{
    struct rig *rig = *state;

    rig->options.port = 2;
    rig_start(rig, 1);
    assert_int_equal(rig->testbed->hosts[0].topology->nics[rig_nic(rig, "soft0")].role,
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
