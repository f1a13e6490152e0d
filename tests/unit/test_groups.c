#include <math.h>
#include <stdlib.h>

#include "base/random.h"
#include "model/groups.h"
#include "tests/unit/unit.h"
#include "topologies/source.h"

/* Eight GPUs and NICs, a pair on each switch and four on each socket, as on azure-ndv5. */
struct machine {
    double same_socket, far, noise; /* the first two are shares of the rate through one switch */
    int swap;                       /* 1 exchanges the NUMA nodes */
    int slow_gpu, slow_nic;         /* counted from 1; 0 for none */
    int unprobed_nic;               /* likewise: it has no bandwidth samples */
};

static const char *const nics[] = { "mlx5_ib0", "mlx5_ib1", "mlx5_ib2", "mlx5_ib3",
                                    "mlx5_ib4", "mlx5_ib5", "mlx5_ib6", "mlx5_ib7" };

static struct rm_sample blank(const char *probe, int nic, double share)
{
    struct rm_sample sample = rm_sample_blank();

    sample.probe = probe;
    sample.host = "node1";
    sample.nic = nics[nic];
    sample.size_bytes = 1 << 23;
    sample.bytes_per_s = 4e10 * share;
    return sample;
}

/* Memories 0 to 7 are the GPUs, and 8 and 9 the NUMA nodes. */
static double share_of(const struct machine *machine, int memory, int nic)
{
    int socket = memory < 8 ? memory / 4 : (memory - 8) ^ machine->swap;
    double share = socket != nic / 4 ? machine->far : memory == nic ? 1 : machine->same_socket;

    if (memory + 1 == machine->slow_gpu)
        share *= 0.3;
    return nic + 1 == machine->slow_nic ? 0.1 : share;
}

static struct rm_run *measure(struct rm_random *random, struct machine machine)
{
    struct rm_run *run = rm_run_create(NULL, RM_ORIGIN_MEASURED, NULL, NULL);

    for (int i = 0; i < 2 * 10 * 8; i++) {
        int nic = i % 8, memory = i / 8 % 10;
        double wobble = exp(machine.noise * rm_random_normal(random));
        struct rm_sample sample = blank("bandwidth", nic, share_of(&machine, memory, nic) * wobble);

        sample.memory = rm_names_keepf(&run->strings, memory < 8 ? "gpu%d" : "numa%d", memory % 8);
        if (nic + 1 != machine.unprobed_nic)
            rm_run_add_sample(run, &sample, NULL);
    }
    return run;
}

static struct rm_groups infer(struct rm_random *random, struct machine machine)
{
    struct rm_run *run = measure(random, machine);
    struct rm_groups groups;

    rm_groups_infer(&groups, run, NULL);
    rm_run_destroy(run);
    return groups;
}

static void sockets_and_switches_are_recovered(void **state)
{
    struct rm_random random = { 1 };

    for (int round = 0; round < 20; round++) {
        struct rm_groups groups =
            infer(&random, (struct machine){ .same_socket = 0.8, .far = 0.55, .noise = 0.02 });

        assert_int_equal(groups.count, 2);
        assert_int_equal(rm_groups_of_numa(&groups, 1), rm_groups_of_gpu(&groups, 7));
        for (int i = 0; i < 64; i++) {
            int gpu = i / 8, nic = i % 8;
            enum rm_path path = gpu == nic           ? RM_PATH_PIX
                                : gpu / 4 == nic / 4 ? RM_PATH_NODE
                                                     : RM_PATH_SYS;

            assert_int_equal(rm_groups_path(&groups, gpu, nics[nic]), path);
        }
        rm_groups_clear(&groups);
    }
}

static void nothing_is_claimed_where_paths_do_not_differ(void **state)
{
    struct rm_random random = { 2 };

    for (int round = 0; round < 100; round++) {
        struct machine machine = { 1, 1, round % 2 ? 0.02 : 0.1, .slow_gpu = round % 3,
                                   .slow_nic = round % 5 };
        struct rm_groups groups = infer(&random, machine);

        assert_int_equal(groups.count, 0);
        assert_contains(groups.declined, "do not separate");
        rm_groups_clear(&groups);
    }
}

static void a_slow_device_is_left_out_and_spoils_nothing(void **state)
{
    struct rm_random random = { 3 };
    struct rm_groups groups =
        infer(&random, (struct machine){ 1, 0.7, 0.02, .slow_gpu = 2, .slow_nic = 7 });

    assert_int_equal(groups.count, 2);
    assert_int_equal(groups.closest_count, 0);
    assert_int_equal(rm_groups_of_gpu(&groups, 1), -1);
    assert_int_equal(rm_groups_of_nic(&groups, nics[6]), -1);
    assert_near(groups.far_ratio, 0.7, 0.02);
    rm_groups_clear(&groups);
}

static void a_rail_joins_the_group_that_it_contends_with(void **state)
{
    struct rm_random random = { 4 };
    struct rm_run *run = measure(&random, (struct machine){ 1, 0.7, 0.02, .unprobed_nic = 8 });
    struct rm_groups groups;

    for (int i = 0; i < 4; i++) {
        struct rm_sample sample = blank("rails", 6 + i % 2, i < 2 ? 1 : 0.6);

        sample.variant = i < 2 ? "alone" : "pair";
        sample.group = i < 2 ? NULL : "mlx5_ib6+mlx5_ib7";
        rm_run_add_sample(run, &sample, NULL);
    }
    rm_groups_infer(&groups, run, "node1");
    assert_int_equal(rm_groups_path(&groups, 4, nics[7]), RM_PATH_NODE);
    rm_groups_clear(&groups);
    rm_run_destroy(run);
}

static void swapped_sockets_contradict_the_topology(void **state)
{
    struct rm_random random = { 5 };
    struct rm_host *declared = rm_host_load("azure-ndv5", NULL);
    struct rm_groups right = infer(&random, (struct machine){ 0.8, 0.55, 0.02, .swap = 0 });
    struct rm_groups swapped = infer(&random, (struct machine){ 0.8, 0.55, 0.02, .swap = 1 });
    char *contradiction = rm_groups_contradiction(&swapped, declared);

    assert_null(rm_groups_contradiction(&right, declared));
    assert_contains(contradiction,
                    "mlx5_ib0 is declared on NUMA node 0 but is fastest from node 1");
    free(contradiction);
    rm_groups_clear(&right);
    rm_groups_clear(&swapped);
    rm_host_destroy(declared);
}

/*
 * Each NIC is measured on four of 32 hosts, whose levels differ. Every `odd`th host has its GPUs
 * and NUMA nodes in an order of its own.
 */
static struct rm_groups infer_shared(struct rm_random *random, int odd)
{
    struct machine machine = { 0.85, 0.65, 0.02 };
    struct rm_run *run = rm_run_create(NULL, RM_ORIGIN_MEASURED, NULL, NULL);
    struct rm_groups groups;

    for (int host = 0; host < 32; host++) {
        int order[] = { 0, 1, 2, 3, 4, 5, 6, 7, 8, 9 }, nic = host / 4;
        double level = 0.5 + 0.5 * rm_random_uniform(random);

        if (host % odd == odd - 1) {
            rm_random_shuffle(random, order, 8, sizeof(*order));
            rm_random_shuffle(random, order + 8, 2, sizeof(*order));
        }
        for (int memory = 0; memory < 10; memory++) {
            double wobble = exp(machine.noise * rm_random_normal(random));
            struct rm_sample sample =
                blank("bandwidth", nic, level * share_of(&machine, order[memory], nic) * wobble);

            sample.host = rm_names_keepf(&run->strings, "node%d", host);
            sample.memory =
                rm_names_keepf(&run->strings, memory < 8 ? "gpu%d" : "numa%d", memory % 8);
            rm_run_add_sample(run, &sample, NULL);
        }
    }
    rm_groups_infer(&groups, run, NULL);
    rm_run_destroy(run);
    return groups;
}

static void hosts_that_shared_the_paths_give_the_groups_despite_an_odd_one(void **state)
{
    struct rm_random random = { 6 };

    for (int round = 0; round < 20; round++) {
        struct rm_groups groups = infer_shared(&random, 20);

        assert_int_equal(groups.count, 2);
        assert_near(groups.far_ratio, 0.65 / 0.85, 0.03);
        for (int i = 0; i < 8; i++) {
            int of_nic = rm_groups_of_nic(&groups, nics[i]);

            assert_int_equal(rm_groups_of_gpu(&groups, i), i / 4);
            assert_true(of_nic == i / 4 || (i == 19 / 4 && of_nic < 0));
        }
        rm_groups_clear(&groups);
    }
}

static void hosts_that_are_wired_differently_give_no_groups(void **state)
{
    struct rm_random random = { 7 };

    for (int round = 0; round < 100; round++) {
        struct rm_groups groups = infer_shared(&random, 1 + round % 2);

        assert_int_equal(groups.count, 0);
        assert_contains(groups.declined, "different groups");
        rm_groups_clear(&groups);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(sockets_and_switches_are_recovered),
        cmocka_unit_test(nothing_is_claimed_where_paths_do_not_differ),
        cmocka_unit_test(a_slow_device_is_left_out_and_spoils_nothing),
        cmocka_unit_test(a_rail_joins_the_group_that_it_contends_with),
        cmocka_unit_test(swapped_sockets_contradict_the_topology),
        cmocka_unit_test(hosts_that_shared_the_paths_give_the_groups_despite_an_odd_one),
        cmocka_unit_test(hosts_that_are_wired_differently_give_no_groups),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
