#include "tests/unit/unit.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/random.h"
#include "model/groups.h"
#include "planner/placement.h"
#include "planner/placement/assign.h"
#include "topologies/builder.h"
#include "topologies/cpu_list.h"

enum { NO_SWITCH = -1 };

/* Node n is socket n. Each CPU is a core whose threads are unknown. */
static struct rm_host *make_host(const char *const *cpu_lists)
{
    struct rm_host *host = rm_host_create("a test");

    for (int id = 0; cpu_lists[id]; id++) {
        struct rm_numa *numa = rm_host_add_numa(host, id);

        numa->socket = id;
        assert_true(rm_cpu_list_parse(cpu_lists[id], numa->cpus));
    }
    rm_host_fill_cores(host);
    return host;
}

static int add_switch(struct rm_host *host, int numa)
{
    rm_host_add_bridge(host, NULL, true)->slot.numa = numa;
    return (int)host->bridge_count - 1;
}

static void add_gpu(struct rm_host *host, int numa, int bridge)
{
    struct rm_gpu *gpu = rm_host_add_gpu(host, NULL);

    gpu->slot.numa = numa;
    gpu->slot.bridge = bridge;
}

static struct rm_nic *add_nic(struct rm_host *host, int numa, int bridge, double gbps)
{
    struct rm_nic *nic =
        rm_host_add_nic(host, rm_names_keepf(&host->strings, "nic%zu", host->nic_count), 1);

    nic->slot.numa = numa;
    nic->slot.bridge = bridge;
    nic->gbps = gbps;
    return nic;
}

static struct rm_placement *place(const struct rm_host *host, struct rm_placement_input input)
{
    struct rm_placement *placement = rm_place(host, &input, NULL);

    assert_non_null(placement);
    return placement;
}

static void assert_rank(const struct rm_placement *placement, const struct rm_host *host,
                        size_t rank, const char *nics, const char *cpus)
{
    char *got_nics = rm_rank_nic_list(&placement->ranks[rank], host);
    char *got_cpus = rm_rank_cpu_list(&placement->ranks[rank]);

    if (nics)
        assert_string_equal(got_nics, nics);
    if (cpus)
        assert_string_equal(got_cpus, cpus);
    free(got_nics);
    free(got_cpus);
}

static void finish(struct rm_placement *placement, struct rm_host *host)
{
    rm_placement_destroy(placement);
    rm_host_destroy(host);
}

/* Counts up in base `targets`. False once every combination has been seen. */
static bool next_choice(int *choice, size_t ranks, size_t targets)
{
    for (size_t i = 0; i < ranks; i++) {
        if (++choice[i] < (int)targets)
            return true;
        choice[i] = 0;
    }
    return false;
}

static int squared_loads(const int *choice, size_t ranks)
{
    int sum = 0;

    for (size_t i = 0; i < ranks; i++)
        for (size_t k = 0; k < ranks; k++)
            sum += choice[i] == choice[k];
    return sum;
}

/* Lower is better, and each term outweighs all of those after it. */
static double score(const struct rm_host *host, const struct rm_placement *placement,
                    const int *choice)
{
    double paths = 0, gbps = 0;

    for (size_t i = 0; i < placement->rank_count; i++) {
        size_t gpu = (size_t)placement->ranks[i].gpu, nic = (size_t)choice[i];

        if (!rm_nic_is_usable(&host->nics[nic]))
            return INFINITY;
        paths += rm_host_path(host, gpu, nic);
        gbps += round(fmin(host->nics[nic].gbps, rm_host_path_bytes_per_s(host, gpu, nic) * 8e-9));
    }
    return paths * 1e7 - gbps * 1e2 + squared_loads(choice, placement->rank_count);
}

static struct rm_host *random_host(struct rm_random *random)
{
    struct rm_host *host = make_host((const char *[]){ "0-7", "8-15", NULL });
    size_t gpus = 1 + rm_random_below(random, 4), nics = 1 + rm_random_below(random, 5);

    for (size_t i = 0; i < gpus; i++)
        add_gpu(host, (int)rm_random_below(random, 2), NO_SWITCH);
    /* Any matrix, which is harder than any tree: the ranks' candidates overlap freely. */
    for (size_t i = 0; i < nics; i++) {
        struct rm_nic *nic = add_nic(host, 0, NO_SWITCH, rm_random_below(random, 4) ? 400 : 200);

        if (i > 0 && rm_random_below(random, 6) == 0)
            nic->state = RM_PORT_DOWN;
        if (rm_random_below(random, 6) == 0)
            nic->slot.stated_bytes_per_s = 300e9 / 8;
        for (size_t gpu = 0; gpu < gpus; gpu++)
            nic->stated_paths[gpu] = (uint8_t[]){ RM_PATH_PIX, RM_PATH_PIX, RM_PATH_NODE,
                                                  RM_PATH_SYS }[rm_random_below(random, 4)];
    }
    return host;
}

static void no_assignment_beats_the_plan(void **state)
{
    struct rm_random random = { 7 };

    for (int trial = 0; trial < 1500; trial++) {
        struct rm_host *host = random_host(&random);
        struct rm_placement *placement =
            place(host, (struct rm_placement_input){ .ranks = (int)rm_random_below(&random, 6) });
        int planned[8] = { 0 }, other[8] = { 0 };
        double best = INFINITY;

        for (size_t i = 0; i < placement->rank_count; i++) {
            planned[i] = (int)placement->ranks[i].nics[0];
            for (size_t k = 0; k < i; k++)
                assert_false(
                    hwloc_bitmap_intersects(placement->ranks[i].cpus, placement->ranks[k].cpus));
        }
        do
            best = fmin(best, score(host, placement, other));
        while (next_choice(other, placement->rank_count, host->nic_count));
        assert_true(score(host, placement, planned) == best);
        finish(placement, host);
    }
}

enum { RANKS = 5, TARGETS = 4 };

static int assignment_score(const int *costs, const int *choice)
{
    int sum = 1000 * squared_loads(choice, RANKS);

    for (int i = 0; i < RANKS; i++)
        sum += costs[i * TARGETS + choice[i]] < 0 ? 1 << 20 : costs[i * TARGETS + choice[i]];
    return sum;
}

static void of_the_most_even_assignments_the_cheapest_wins(void **state)
{
    struct rm_random random = { 11 };

    for (int trial = 0; trial < 500; trial++) {
        int costs[RANKS * TARGETS], chosen[RANKS], other[RANKS] = { 0 };

        for (int cell = 0; cell < RANKS * TARGETS; cell++)
            costs[cell] = (cell % TARGETS ? RM_FORBIDDEN : 0) +
                          (int)(rm_random_below(&random, 2) * rm_random_below(&random, 20));
        rm_assign(&(struct rm_assignment){ RANKS, TARGETS, costs, (int[]){ 0, 0, 2, 2 } }, chosen);
        do
            assert_true(assignment_score(costs, chosen) <= assignment_score(costs, other));
        while (next_choice(other, RANKS, TARGETS));
    }
}

static void spare_nics_are_shared_out_and_storage_ones_left_out(void **state)
{
    struct rm_host *host = make_host((const char *[]){ "0-7", NULL });
    int bridge = add_switch(host, 0);

    add_gpu(host, 0, bridge);
    add_gpu(host, 0, bridge);
    for (int i = 0; i < 4; i++)
        add_nic(host, 0, bridge, 400);
    add_nic(host, 0, NO_SWITCH, 400);

    struct rm_placement *placement = place(host, (struct rm_placement_input){ 0 });

    assert_rank(placement, host, 0, "nic0,nic2", "0-3");
    assert_rank(placement, host, 1, "nic1,nic3", "4-7");
    assert_string_equal(placement->nccl_hca, "=nic0:1,nic1:1,nic2:1,nic3:1");
    assert_string_equal(rm_variables_get(&placement->ranks[1].env, "UCX_MAX_RNDV_RAILS"), "4");
    assert_string_equal(rm_variables_get(&placement->ranks[1].env, "NVSHMEM_HCA_LIST"), "nic1:1");
    finish(placement, host);
}

static void a_gpu_keeps_its_rail_when_its_neighbour_is_hidden(void **state)
{
    struct rm_host *host = make_host((const char *[]){ "0-7", NULL });
    int bridge = add_switch(host, 0);

    for (int i = 0; i < 2; i++) {
        add_gpu(host, 0, bridge);
        add_nic(host, 0, bridge, 400);
    }
    host->gpus[0].hidden = true;

    struct rm_placement *placement = place(host, (struct rm_placement_input){ 0 });

    assert_int_equal(placement->rank_count, 1);
    assert_rank(placement, host, 0, "nic1", "0-7");
    assert_string_equal(placement->nccl_hca, "=nic0:1,nic1:1");
    finish(placement, host);
}

static void threads_of_one_core_stay_with_one_rank(void **state)
{
    struct rm_host *host = make_host((const char *[]){ "0-3,8-11", "4-7,12-15", NULL });

    for (int i = 0; i < 4; i++)
        add_gpu(host, 1 - i / 2, NO_SWITCH);

    struct rm_placement *placement = place(host, (struct rm_placement_input){ 0 });

    assert_rank(placement, host, 0, NULL, "4-5,12-13");
    assert_rank(placement, host, 3, NULL, "2-3,10-11");
    finish(placement, host);
}

static void cores_come_from_farther_before_they_are_shared(void **state)
{
    struct rm_host *host = make_host((const char *[]){ "0", "1", NULL });

    add_gpu(host, 0, NO_SWITCH);

    struct rm_placement *two = place(host, (struct rm_placement_input){ .ranks = 2 });
    struct rm_placement *three = place(host, (struct rm_placement_input){ .ranks = 3 });

    assert_rank(two, host, 1, NULL, "1");
    assert_true(rm_findings_have(&two->warnings, RM_ID_CPUS_FAR));
    assert_false(rm_findings_have(&two->warnings, RM_ID_CPUS_SHARED));
    assert_rank(three, host, 2, NULL, "0");
    assert_true(rm_findings_have(&three->warnings, RM_ID_CPUS_SHARED));
    rm_placement_destroy(two);
    finish(three, host);
}

static void a_node_without_cpus_is_never_bound_to(void **state)
{
    struct rm_host *host = make_host((const char *[]){ "0-3", "4-7", "", NULL });

    host->numas[2].socket = 1;
    add_gpu(host, 2, NO_SWITCH);

    struct rm_placement *placement = place(host, (struct rm_placement_input){ 0 });

    assert_rank(placement, host, 0, NULL, "4-7");
    assert_int_equal(placement->ranks[0].numa, 1);
    assert_int_equal(placement->ranks[0].memory_numa, 1);
    finish(placement, host);
}

static void cpu_ranks_follow_the_rails_of_their_node(void **state)
{
    struct rm_host *host = make_host((const char *[]){ "0-3", "4-7", NULL });

    add_nic(host, 1, NO_SWITCH, 200);
    add_nic(host, 0, NO_SWITCH, 200);

    struct rm_placement *four = place(host, (struct rm_placement_input){ .ranks = 4 });
    struct rm_placement *one = place(host, (struct rm_placement_input){ .ranks = 1 });

    assert_rank(four, host, 1, "nic1", "2-3");
    assert_rank(four, host, 2, "nic0", "4-5");
    assert_int_equal(four->warnings.count, 0);
    assert_rank(one, host, 0, "nic0,nic1", "0-7");
    assert_int_equal(one->ranks[0].memory_numa, -1);
    rm_placement_destroy(four);
    finish(one, host);
}

static void measured_penalties_replace_path_classes(void **state)
{
    static const struct {
        double sys;
        const char *second;
        enum rm_placement_basis basis;
    } cases[] = { { NAN, "nic0", RM_BASIS_TOPOLOGY },
                  { 0.6, "nic0", RM_BASIS_MEASURED },
                  { 0.99, "nic1", RM_BASIS_MEASURED } };
    struct rm_host *host = make_host((const char *[]){ "0-3", "4-7", NULL });
    int bridge = add_switch(host, 0);

    add_gpu(host, 0, bridge);
    add_gpu(host, 0, bridge);
    add_nic(host, 0, bridge, 400);
    add_nic(host, 1, NO_SWITCH, 400);
    for (size_t i = 0; i < RM_COUNT(cases); i++) {
        double retained[RM_PATH_COUNT] = { NAN, NAN, 1, NAN, NAN, NAN, cases[i].sys };
        struct rm_placement *placement =
            place(host, (struct rm_placement_input){ .path_retained = retained });

        assert_rank(placement, host, 0, "nic0", NULL);
        assert_rank(placement, host, 1, cases[i].second, NULL);
        assert_int_equal(placement->basis, cases[i].basis);
        rm_placement_destroy(placement);
    }
    rm_host_destroy(host);
}

static void inferred_groups_place_ranks_and_reach_no_nccl_variable(void **state)
{
    struct rm_host *host = make_host((const char *[]){ "0-3", "4-7", NULL });
    struct rm_group items[] = { { (int[]){ 0 }, (int[]){ 1 }, (const char *[]){ "nic2" }, 1, 1, 1 },
                                { (int[]){ 1 }, (int[]){ 0 }, (const char *[]){ "nic0" }, 1, 1,
                                  1 } };
    struct rm_groups groups = { .items = items, .count = 2 };

    host->paths_hidden = true;
    for (int i = 0; i < 3; i++)
        add_nic(host, -1, NO_SWITCH, 400);
    add_gpu(host, -1, NO_SWITCH);
    add_gpu(host, -1, NO_SWITCH);

    struct rm_placement *blind = place(host, (struct rm_placement_input){ 0 });
    struct rm_placement *guided = place(host, (struct rm_placement_input){ .groups = &groups });

    assert_true(rm_findings_have(&blind->warnings, RM_ID_PATHS_UNKNOWN));
    assert_rank(guided, host, 0, "nic2", "4-7");
    assert_rank(guided, host, 1, "nic0", "0-3");
    assert_int_equal(guided->basis, RM_BASIS_INFERRED);
    assert_int_equal(guided->ranks[0].path, RM_PATH_UNKNOWN);
    assert_true(rm_findings_have(&guided->warnings, RM_ID_GROUPS_INFERRED));
    assert_string_equal(guided->nccl_hca, blind->nccl_hca);
    rm_placement_destroy(blind);
    finish(guided, host);
}

static void shared_and_narrow_links_are_named(void **state)
{
    struct rm_host *host = make_host((const char *[]){ "0-7", NULL });
    int bridge = add_switch(host, 0);

    host->bridges[bridge].slot.stated_bytes_per_s = 25e9;
    for (int i = 0; i < 2; i++) {
        add_gpu(host, 0, bridge);
        add_nic(host, 0, NO_SWITCH, 400);
    }

    struct rm_placement *two = place(host, (struct rm_placement_input){ 0 });
    struct rm_placement *one = place(host, (struct rm_placement_input){ .ranks = 1 });

    assert_true(rm_findings_have(&two->warnings, RM_ID_SHARED_UPLINK));
    assert_true(rm_findings_have(&two->warnings, RM_ID_NO_GPUDIRECT));
    assert_false(rm_findings_have(&one->warnings, RM_ID_SHARED_UPLINK));
    assert_true(rm_findings_have(&one->warnings, RM_ID_NARROW_UPLINK));
    rm_placement_destroy(one);
    finish(two, host);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(no_assignment_beats_the_plan),
        cmocka_unit_test(of_the_most_even_assignments_the_cheapest_wins),
        cmocka_unit_test(spare_nics_are_shared_out_and_storage_ones_left_out),
        cmocka_unit_test(a_gpu_keeps_its_rail_when_its_neighbour_is_hidden),
        cmocka_unit_test(threads_of_one_core_stay_with_one_rank),
        cmocka_unit_test(cores_come_from_farther_before_they_are_shared),
        cmocka_unit_test(a_node_without_cpus_is_never_bound_to),
        cmocka_unit_test(cpu_ranks_follow_the_rails_of_their_node),
        cmocka_unit_test(measured_penalties_replace_path_classes),
        cmocka_unit_test(inferred_groups_place_ranks_and_reach_no_nccl_variable),
        cmocka_unit_test(shared_and_narrow_links_are_named),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
