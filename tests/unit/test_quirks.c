/* What healthy hardware does and the simulator does not: the probes must find no fault in it. */
#include <stdlib.h>

#include "base/alloc.h"
#include "base/text.h"
#include "diagnosis/cluster.h"
#include "probes/engine/simulator.h"
#include "probes/probe.h"
#include "tests/unit/unit.h"
#include "topologies/builder.h"
#include "topologies/snapshot.h"

typedef void quirk(const struct rm_testbed *testbed, struct rm_flow *flows, size_t count);

static struct {
    const struct rm_testbed_ops *plain;
    quirk *alter;
    enum rm_flow_status status;
    int altered;
} cluster;

static bool run_altered(struct rm_testbed *testbed, struct rm_flow *flows, size_t count,
                        struct rm_error *err)
{
    bool ran = cluster.plain->run(testbed, flows, count, err);

    cluster.alter(testbed, flows, count);
    return ran;
}

static struct rm_session open_session(const struct rm_probe *probe, int hosts, char *fault)
{
    struct rm_simulation simulation = { 0 };

    rm_options_preset(rm_simulation_option_table, &simulation);
    simulation.machine = "azure-ndv5";
    simulation.nodes = hosts;
    simulation.faults = (struct rm_words){ &fault, fault != NULL };
    return (struct rm_session){ .testbed = rm_simulator_create(&simulation, NULL, 1, 10, NULL),
                                .run = rm_run_create(NULL, RM_ORIGIN_SIMULATED, NULL, NULL),
                                .probe = probe->name };
}

static bool run_probe(const struct rm_probe *probe, struct rm_session *session)
{
    void *options = rm_alloc(1, probe->options_size);
    bool done = probe->run(session, options, &(struct rm_error){ 0 });

    free(options);
    rm_session_clear(session);
    return done;
}

static struct rm_run *rehearse(const struct rm_probe *probe, int hosts, quirk *alter, bool *done)
{
    struct rm_session session = open_session(probe, hosts, NULL);
    struct rm_testbed_ops ops = *session.testbed->ops;

    cluster.plain = session.testbed->ops;
    cluster.alter = alter;
    cluster.altered = 0;
    ops.run = run_altered;
    session.testbed->ops = &ops;
    *done = run_probe(probe, &session);
    ops.destroy(session.testbed);
    return session.run;
}

static size_t count_notes(const struct rm_run *run, const char *id)
{
    size_t count = 0;

    for (size_t i = 0; i < run->note_count; i++)
        count += rm_text_equal(run->notes[i].finding.id, id);
    return count;
}

static size_t count_gpu_samples(const struct rm_run *run, const char *path)
{
    size_t count = 0;

    for (size_t i = 0; i < run->sample_count; i++)
        count += rm_text_starts(run->samples[i].memory, "gpu") &&
                 rm_text_equal(run->samples[i].path, path);
    return count;
}

static void fail_gpus_over(enum rm_path path, const struct rm_testbed *testbed,
                           struct rm_flow *flows, size_t count)
{
    for (struct rm_flow *flow = flows; count--; flow++) {
        const struct rm_end *end = &flow->from;

        if (end->memory.kind == RM_MEMORY_GPU &&
            rm_host_path(testbed->hosts[end->host].topology, end->memory.index, end->nic) == path) {
            flow->outcome = (struct rm_outcome){ cluster.status, .message = "no byte arrived." };
            cluster.altered++;
        }
    }
}

static void fail_across_sockets(const struct rm_testbed *testbed, struct rm_flow *flows,
                                size_t count)
{
    fail_gpus_over(RM_PATH_SYS, testbed, flows, count);
}

static void fail_below_a_switch(const struct rm_testbed *testbed, struct rm_flow *flows,
                                size_t count)
{
    fail_gpus_over(RM_PATH_PIX, testbed, flows, count);
}

static void no_gpudirect_across_sockets_is_a_warning_and_costs_two_tries(void **state)
{
    for (cluster.status = RM_FLOW_BROKEN; cluster.status <= RM_FLOW_CORRUPT; cluster.status++) {
        bool done;
        struct rm_run *run = rehearse(&rm_bandwidth_probe, 2, fail_across_sockets, &done);

        assert_true(done);
        assert_int_equal(cluster.altered, 2);
        assert_int_equal(run->failure_count + count_notes(run, "data-corrupt"), 0);
        assert_int_equal(count_notes(run, "far-gpu-unreachable"), 1);
        assert_true(count_gpu_samples(run, "PIX") > 0);
        assert_int_equal(count_gpu_samples(run, "PHB"), 3 * count_gpu_samples(run, "PIX"));
        rm_run_destroy(run);
    }
}

static void wrong_bytes_from_the_nearest_gpu_stay_a_fault(void **state)
{
    bool done;

    cluster.status = RM_FLOW_CORRUPT;

    struct rm_run *run = rehearse(&rm_bandwidth_probe, 2, fail_below_a_switch, &done);

    assert_false(done);
    assert_int_equal(count_notes(run, "data-corrupt"), 8);
    assert_int_equal(count_notes(run, "far-gpu-unreachable"), 0);
    rm_run_destroy(run);
}

/* A copy whose NICs are mlx5_0 to mlx5_8, with the front-end NIC at that place among the rails. */
static struct rm_host *renumbered(const struct rm_host *host, size_t front_end)
{
    json_t *snapshot = rm_host_to_json(host);
    struct rm_host *copy = rm_host_from_json(snapshot, NULL);

    for (size_t i = 0; i < copy->nic_count; i++)
        copy->nics[i].name = rm_names_keepf(&copy->strings, "mlx5_%zu", i + (i >= front_end));
    rm_host_add_nic(copy, rm_names_keepf(&copy->strings, "mlx5_%zu", front_end), 1)->role =
        RM_ROLE_OTHER;
    json_decref(snapshot);
    return copy;
}

/* The simulated rails are separate networks, so a pair of namesakes would carry nothing. */
static struct rm_run *test_renumbered_hosts(size_t hosts, char *fault)
{
    struct rm_session session = open_session(&rm_pairs_probe, (int)hosts, fault);
    struct rm_testbed_host *members = session.testbed->hosts;
    struct rm_host *usual = members->topology;

    for (size_t i = 0; i < hosts; i++) {
        members[i].topology = renumbered(usual, 4 * i % 9);

        json_t *snapshot = rm_host_to_anonymous_json(members[i].topology);

        assert_true(rm_run_add_host(session.run, members[i].name, snapshot, NULL, NULL));
        json_decref(snapshot);
    }
    assert_true(run_probe(&rm_pairs_probe, &session));
    for (size_t i = 0; i < hosts; i++) {
        rm_host_destroy(members[i].topology);
        members[i].topology = usual;
    }
    session.testbed->ops->destroy(session.testbed);
    return session.run;
}

static void hosts_may_number_their_nics_differently(void **state)
{
    static const struct {
        size_t hosts;
        char *fault;
    } cases[] = { { 2 }, { 12 }, { 12, "slow-port:node002:mlx5_ib5:0.8" } };

    for (size_t i = 0; i < RM_COUNT(cases); i++) {
        struct rm_run *run = test_renumbered_hosts(cases[i].hosts, cases[i].fault);
        struct rm_diagnosis *diagnosis = rm_diagnose(run, NULL);
        size_t faults = cases[i].fault != NULL;

        assert_int_equal(diagnosis->findings.count, faults);
        assert_int_equal(diagnosis->good.count, cases[i].hosts - faults);
        assert_true(rm_findings_have(&diagnosis->warnings, RM_ID_HOSTS_DIFFER));
        if (faults) /* the second host's front-end NIC is mlx5_4, so its sixth rail is mlx5_6 */
            assert_contains(diagnosis->findings.items->message, "node002 mlx5_6");
        rm_diagnosis_destroy(diagnosis);
        rm_run_destroy(run);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(no_gpudirect_across_sockets_is_a_warning_and_costs_two_tries),
        cmocka_unit_test(wrong_bytes_from_the_nearest_gpu_stay_a_fault),
        cmocka_unit_test(hosts_may_number_their_nics_differently),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
