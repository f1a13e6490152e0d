/* The probes on simulated hosts that differ in ways that no fault can plant. */
#include <stdlib.h>

#include "base/alloc.h"
#include "base/text.h"
#include "model/model.h"
#include "probes/engine/simulator.h"
#include "probes/probe.h"
#include "tests/unit/unit.h"
#include "topologies/builder.h"
#include "topologies/snapshot.h"

static const struct rm_testbed_ops *simulated;
static struct rm_testbed_ops altered;

static struct rm_session open_session(int nodes)
{
    struct rm_simulation simulation = { 0 };

    rm_options_preset(rm_simulation_option_table, &simulation);
    simulation.machine = "azure-ndv5";
    simulation.nodes = nodes;

    struct rm_testbed *testbed = rm_simulator_create(&simulation, NULL, 1, 20, NULL);

    altered = *(simulated = testbed->ops);
    testbed->ops = &altered;
    return (struct rm_session){ testbed, rm_run_create(NULL, RM_ORIGIN_SIMULATED, NULL, NULL),
                                rm_simulator_fabric(testbed), .pair_limit = 2 };
}

static void close_session(struct rm_session *session)
{
    rm_session_clear(session);
    rm_run_destroy(session->run);
    session->testbed->ops->destroy(session->testbed);
}

static void run_probe(struct rm_session *session, const struct rm_probe *probe)
{
    void *options = rm_alloc(1, probe->options_size);
    struct rm_error err = { 0 };

    rm_options_preset(probe->options, options);
    session->probe = probe->name;
    assert_true(probe->run(session, options, &err));
    free(options);
}

/* The run's only note of that kind. */
static const struct rm_note *only_note(const struct rm_run *run, enum rm_note_kind kind)
{
    const struct rm_note *found = NULL;

    for (size_t i = 0; i < run->note_count; i++) {
        assert_true(run->notes[i].kind != kind || !found);
        found = run->notes[i].kind == kind ? &run->notes[i] : found;
    }
    assert_non_null(found);
    return found;
}

/* Each host pair keeps between 60% and all of every rate. */
static bool run_at_levels(struct rm_testbed *testbed, struct rm_flow *flows, size_t count,
                          struct rm_error *err)
{
    bool ok = simulated->run(testbed, flows, count, err);

    for (size_t i = 0; i < count; i++) {
        double level = 1 - 0.1 * (double)(flows[i].from.host / 2 % 5);

        flows[i].outcome.msgs_per_s *= level;
        flows[i].outcome.bytes_per_s *= level;
    }
    return ok;
}

static void the_levels_of_hosts_bend_no_penalty_and_no_group(void **state)
{
    struct rm_session session = open_session(128);

    altered.run = run_at_levels;
    run_probe(&session, &rm_bandwidth_probe);
    run_probe(&session, &rm_numa_probe);

    const struct rm_run *run = session.run;
    struct rm_model *model = rm_model_fit_run(run, NULL);
    size_t far_paths = 0;

    assert_near(rm_penalty_fit(&run, 1, "far-memory").ratio.value, 0.78, 0.02);
    assert_near(rm_penalty_fit(&run, 1, "far-gpu").ratio.value, 0.70, 0.02);
    for (const struct rm_path_fit *fit = model->paths; fit < model->paths + model->path_count;
         fit++) {
        if (fit->path == RM_PATH_SYS) {
            assert_near(fit->penalty.value, rm_text_equal(fit->memory, "gpu") ? 0.70 : 0.78, 0.02);
            far_paths++;
        }
    }
    assert_int_equal(far_paths, 4);
    for (int gpu = 0; gpu < 8; gpu++)
        assert_int_equal(rm_groups_of_gpu(&model->groups, gpu), gpu / 4);
    rm_model_destroy(model);
    close_session(&session);
}

static void hosts_that_name_their_nics_differently_share_the_work(void **state)
{
    enum { NODES = 64 };
    struct rm_session session = open_session(NODES);
    struct rm_host *machines[NODES];
    struct rm_names measured = { 0 };
    struct rm_groups groups;

    for (size_t i = 0; i < NODES; i++) {
        struct rm_testbed_host *member = &session.testbed->hosts[i];

        machines[i] = rm_host_copy(member->topology);
        for (size_t nic = 0; nic < 8; nic++)
            machines[i]->nics[nic].name = member->topology->nics[(nic + i / 2) % 8].name;
        member->topology = machines[i];

        json_t *snapshot = rm_host_to_anonymous_json(machines[i]);

        rm_run_add_host(session.run, member->name, snapshot, NULL, NULL);
        json_decref(snapshot);
    }
    run_probe(&session, &rm_bandwidth_probe);
    for (size_t i = 0; i < session.run->sample_count; i++)
        rm_names_add(&measured, session.run->samples[i].host);
    assert_int_equal(measured.count, NODES / 2);
    rm_groups_infer(&groups, session.run, NULL);

    const struct rm_host *named =
        machines[rm_run_host(session.run, groups.host) - session.run->hosts];

    for (int gpu = 0; gpu < 8; gpu++)
        assert_int_equal(rm_groups_path(&groups, gpu, named->nics[gpu].name), RM_PATH_PIX);
    rm_groups_clear(&groups);
    rm_names_clear(&measured);
    close_session(&session);
    for (size_t i = 0; i < NODES; i++)
        rm_host_destroy(machines[i]);
}

static bool copy_slowly_to_one_gpu(struct rm_testbed *testbed, struct rm_copy *copies, size_t count,
                                   struct rm_error *err)
{
    bool ok = simulated->copy(testbed, copies, count, err);

    for (struct rm_copy *copy = copies; copy < copies + count; copy++)
        if (copy->host == 289 && copy->from.kind == RM_MEMORY_HOST && copy->to.index == 5)
            copy->bytes_per_s *= 0.7;
    return ok;
}

static void a_slow_link_to_one_gpu_is_found_on_a_host_with_few_records(void **state)
{
    struct rm_session session = open_session(300);

    altered.copy = copy_slowly_to_one_gpu;
    run_probe(&session, &rm_peer_probe);

    const struct rm_finding *finding = &only_note(session.run, RM_NOTE_FINDING)->finding;

    assert_int_equal(finding->kind, RM_ID_HOST_GPU_SLOW);
    assert_string_equal(finding->host, "node290");
    assert_contains(finding->message, "numa1 to gpu5");
    close_session(&session);
}

static void a_host_that_cannot_use_its_gpus_leaves_a_gap(void **state)
{
    struct rm_session session = open_session(4);

    session.testbed->hosts[2].no_gpu = "CUDA does not start";
    run_probe(&session, &rm_peer_probe);
    assert_string_equal(only_note(session.run, RM_NOTE_GAP)->finding.message,
                        "The GPUs of node003 were not checked: CUDA does not start.");
    close_session(&session);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_levels_of_hosts_bend_no_penalty_and_no_group),
        cmocka_unit_test(hosts_that_name_their_nics_differently_share_the_work),
        cmocka_unit_test(a_slow_link_to_one_gpu_is_found_on_a_host_with_few_records),
        cmocka_unit_test(a_host_that_cannot_use_its_gpus_leaves_a_gap),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
