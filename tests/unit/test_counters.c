/* The pairs probe on simulated hosts, one of whose ports has a scripted symbol_error counter. */
#include <stdlib.h>

#include "base/alloc.h"
#include "diagnosis/cluster.h"
#include "probes/engine/simulator.h"
#include "probes/probe.h"
#include "tests/unit/unit.h"

enum { UNREADABLE = -1 };

static const struct rm_testbed_ops *simulated;
static int first_value, later_value, readings;

static bool count(struct rm_testbed *testbed, struct rm_counters **by_host, struct rm_error *err)
{
    bool read = simulated->count(testbed, by_host, err);
    struct rm_counters *port =
        &by_host[1][rm_host_find_nic(testbed->hosts[1].topology, "mlx5_ib0")];
    int value = readings++ ? later_value : first_value;

    json_decref(port->errors);
    port->errors = value == UNREADABLE ? NULL : json_pack("{s:i}", "symbol_error", value);
    return read;
}

static void a_counter_is_judged_by_what_it_can_show(void **state)
{
    static const struct {
        int first, later;
        enum rm_finding_id finding;
        size_t good, skips;
    } cases[] = {
        { 5000, 5009, RM_ID_NONE, 4, 0 },
        { 5000, 5010, RM_ID_PORT_ERRORS, 3, 0 },
        { 5000, 0, RM_ID_NONE, 4, 1 },         /* cleared */
        { 5000, 10, RM_ID_PORT_ERRORS, 3, 1 }, /* cleared, and risen since */
        { 65535, 65535, RM_ID_COUNTERS_UNREAD, 3, 0 },
        { 65530, 65535, RM_ID_COUNTERS_UNREAD, 3, 0 },
        { 65000, 65535, RM_ID_PORT_ERRORS, 3, 0 },
        { 0, UNREADABLE, RM_ID_COUNTERS_UNREAD, 3, 0 },
        { UNREADABLE, UNREADABLE, RM_ID_NONE, 4, 1 },
    };
    struct rm_simulation simulation = { 0 };

    rm_options_preset(rm_simulation_option_table, &simulation);
    simulation.machine = "azure-ndv5";
    simulation.nodes = 4;
    for (size_t i = 0; i < RM_COUNT(cases); i++) {
        struct rm_testbed *testbed = rm_simulator_create(&simulation, NULL, 1, 10, NULL);
        struct rm_testbed_ops ops = *(simulated = testbed->ops);
        struct rm_run *run = rm_run_create(NULL, testbed->origin, NULL, NULL);
        struct rm_session session = { .testbed = testbed, .run = run, .probe = RM_PROBE_PAIRS };
        void *options = rm_alloc(1, rm_pairs_probe.options_size);

        ops.count = count;
        testbed->ops = &ops;
        first_value = cases[i].first;
        later_value = cases[i].later;
        readings = 0;
        assert_true(rm_pairs_probe.run(&session, options, NULL));

        struct rm_diagnosis *diagnosis =
            rm_diagnose(run, &(struct rm_criteria){ .machine = "azure-ndv5" });

        assert_int_equal(diagnosis->findings.count, cases[i].finding != RM_ID_NONE);
        assert_true(!cases[i].finding || rm_findings_have(&diagnosis->findings, cases[i].finding));
        assert_int_equal(diagnosis->good.count, cases[i].good);
        assert_int_equal(diagnosis->bad.count, cases[i].finding == RM_ID_PORT_ERRORS);
        assert_int_equal(diagnosis->skipped_count, cases[i].skips);
        rm_diagnosis_destroy(diagnosis);
        free(options);
        rm_session_clear(&session);
        rm_run_destroy(run);
        ops.destroy(testbed);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = { cmocka_unit_test(a_counter_is_judged_by_what_it_can_show) };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
