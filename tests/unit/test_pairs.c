/* What the pairs probe does that no planted fault reaches. */
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "diagnosis/cluster.h"
#include "probes/engine/simulator.h"
#include "probes/pairs/schedule.h"
#include "probes/probe.h"
#include "tests/unit/unit.h"

enum { MOST_HOSTS = 24 };

static void every_pair_occurs_exactly_once(void **state)
{
    for (size_t hosts = 1; hosts <= MOST_HOSTS; hosts++) {
        int met[MOST_HOSTS][MOST_HOSTS] = { { 0 } };
        struct rm_pairing pairs[MOST_HOSTS / 2];
        struct rm_host_order order;

        rm_host_order_make(&order, NULL, hosts, hosts);
        for (size_t round = 0; round < rm_rounds_for_all_pairs(hosts); round++) {
            assert_int_equal(rm_pair_all(&order, round, pairs), hosts / 2);
            for (size_t i = 0; i < hosts / 2; i++)
                met[pairs[i].one][pairs[i].other]++;
        }
        for (size_t a = 0; a < hosts; a++)
            for (size_t b = 0; b < hosts; b++)
                assert_int_equal(met[a][b] + met[b][a], a != b);
        rm_host_order_clear(&order);
    }
}

static void rounds_are_disjoint_and_keep_to_their_tier(void **state)
{
    rm_pairer *const pairers[] = { rm_pair_inside_leaves, rm_pair_across_leaves, rm_pair_halves };
    struct rm_random random = { 1 };

    for (size_t trial = 0; trial < 900; trial++) {
        size_t hosts = 1 + rm_random_below(&random, MOST_HOSTS), kind = trial % 3;
        int leaves[MOST_HOSTS], uses[MOST_HOSTS] = { 0 };
        struct rm_pairing pairs[MOST_HOSTS / 2];
        struct rm_host_order order;

        for (size_t host = 0; host < hosts; host++)
            leaves[host] = (int)rm_random_below(&random, 5) - 1;
        rm_host_order_make(&order, leaves, hosts, trial);
        for (size_t i = pairers[kind](&order, trial % 7, pairs); i-- > 0;) {
            assert_int_equal(uses[pairs[i].one]++ + uses[pairs[i].other]++, 0);
            if (pairers[kind] != rm_pair_halves)
                assert_int_equal(leaves[pairs[i].one] != leaves[pairs[i].other], kind);
        }
        rm_host_order_clear(&order);
    }
}

/* Runs the probe with the fourth port of the first `odd` hosts as `unlike`. */
static struct rm_run *rehearse(int hosts, size_t odd, struct rm_port unlike)
{
    struct rm_simulation simulation = { 0 };
    struct rm_error err = { 0 };
    void *options = rm_alloc(1, rm_pairs_probe.options_size);

    rm_options_preset(rm_simulation_option_table, &simulation);
    simulation.machine = "azure-ndv5";
    simulation.nodes = hosts;

    struct rm_session session = { .testbed = rm_simulator_create(&simulation, NULL, 1, 10, &err),
                                  .run = rm_run_create(NULL, RM_ORIGIN_SIMULATED, NULL, &err),
                                  .probe = "pairs" };

    for (size_t host = 0; host < (size_t)hosts; host++)
        session.testbed->hosts[host].ports[3] =
            host < odd ? unlike : (struct rm_port){ .pkey = 0x8001, .subnet = "one" };
    assert_true(rm_pairs_probe.run(&session, options, &err));
    session.testbed->ops->destroy(session.testbed);
    rm_session_clear(&session);
    free(options);
    return session.run;
}

static void partitions_and_subnets_are_compared_before_blame(void **state)
{
    static const struct {
        size_t odd;
        struct rm_port port;
        const char *id;
        size_t bad_hosts;
    } cases[] = {
        { 1, { .pkey = 0x8002, .subnet = "one" }, "wrong-partition", 1 },
        { 1, { .pkey = 0x8001, .subnet = "two" }, "wrong-subnet", 1 },
        { 3, { .pkey = 0x8002, .subnet = "one" }, "split-rail", 0 },
        { 1, { .pkey = 0x0001, .subnet = NULL }, NULL, 0 }, /* a limited member of the same */
    };

    for (size_t i = 0; i < RM_COUNT(cases); i++) {
        struct rm_run *run = rehearse(6, cases[i].odd, cases[i].port);
        struct rm_diagnosis *diagnosis = rm_diagnose(run, NULL);

        assert_int_equal(diagnosis->findings.count, cases[i].id != NULL);
        assert_int_equal(diagnosis->bad.count, cases[i].bad_hosts);
        if (cases[i].id)
            assert_string_equal(diagnosis->findings.items[0].id, cases[i].id);
        rm_diagnosis_destroy(diagnosis);
        rm_run_destroy(run);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_pair_occurs_exactly_once),
        cmocka_unit_test(rounds_are_disjoint_and_keep_to_their_tier),
        cmocka_unit_test(partitions_and_subnets_are_compared_before_blame),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
