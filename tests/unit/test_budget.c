/* Expected counts are worked out from the libraries' rules, which planner/budget/ states. */
#include <math.h>
#include <string.h>

#include "base/alloc.h"
#include "model/model.h"
#include "planner/budget.h"
#include "tests/unit/jobs.h"
#include "tests/unit/unit.h"
#include "topologies/source.h"

#define NO_PXN "NCCL_PXN_DISABLE=1"
#define IBGDA "NVSHMEM_IB_ENABLE_IBGDA=1"

struct row {
    struct rm_job job;
    const char *settings;
    int64_t open, active; /* an active count of 0 is not compared */
};

static struct rm_model *model;
static struct rm_host *ndv5;

static struct rm_budget *try_budget(const struct rm_host *host, struct rm_job job,
                                    const char *settings, struct rm_error *err)
{
    struct rm_placement *placement = unit_place(host, job.ranks_per_node);

    unit_set_variables(&job, settings);

    struct rm_budget *budget = rm_budget_create(host, placement, model, &job, err);

    rm_placement_destroy(placement);
    rm_job_clear(&job);
    return budget;
}

static struct rm_budget *budget_of(const struct rm_host *host, struct rm_job job,
                                   const char *settings)
{
    struct rm_error err = { 0 };
    struct rm_budget *budget = try_budget(host, job, settings, &err);

    assert_string_equal(err.text, "");
    return budget;
}

static struct rm_budget_point point_of(struct rm_job job, const char *settings)
{
    struct rm_budget *budget = budget_of(ndv5, job, settings);
    struct rm_budget_point point = budget->at;

    rm_budget_destroy(budget);
    return point;
}

static void check_rows(const struct rm_host *host, const struct row *rows, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        struct rm_budget *budget = budget_of(host, rows[i].job, rows[i].settings);
        struct rm_qp_counts got = budget->at.qps;
        int64_t sum = 0;

        for (size_t line = 0; line < budget->line_count; line++)
            sum += budget->lines[line].qps.open;
        rm_budget_destroy(budget);
        if (got.open != rows[i].open || (rows[i].active && got.active != rows[i].active))
            fail_msg("row %zu: %lld open and %lld active, wanted %lld and %lld", i,
                     (long long)got.open, (long long)got.active, (long long)rows[i].open,
                     (long long)rows[i].active);
        assert_int_equal(sum, got.open);
    }
}

static void check_machine(struct rm_host *host, const struct row *rows, size_t count)
{
    check_rows(host, rows, count);
    rm_host_destroy(host);
}

static void nccl_on_eight_h100s_opens_the_known_counts(void **state)
{
    static const int nodes[] = { 2, 16, 128, 1024 };
    static const struct {
        enum rm_pattern pattern;
        const char *settings;
        int64_t open[4], active[4];
    } table[] = {
        { RM_PATTERN_ALLTOALL, "", { 12, 45, 381, 3069 }, { 2, 30, 254, 2046 } },
        { RM_PATTERN_ALLTOALL, NO_PXN, { 96, 360, 3048, 24552 } },
        { RM_PATTERN_ALLTOALL, "NCCL_IB_QPS_PER_CONNECTION=4", { 36, 135, 1143, 9207 } },
        { RM_PATTERN_ALLTOALL, "NCCL_NCHANNELS_PER_NET_PEER=4", { 12, 180, 1524, 12276 } },
        { RM_PATTERN_ALLREDUCE, "NCCL_ALGO=Ring", { 6, 6, 6, 6 }, { 4, 4, 4, 4 } },
        { RM_PATTERN_ALLREDUCE, "NCCL_ALGO=Tree", { 6, 12, 12, 12 }, { 4, 8, 8, 8 } },
        { RM_PATTERN_ALLREDUCE, "NCCL_NVLS_ENABLE=0", { 10, 18, 18, 18 }, { 4, 8, 8, 8 } },
        /* NVLS trees on 16 channels hold the plain trees' connections on two nodes. */
        { RM_PATTERN_ALLREDUCE, "", { 48, 111, 111, 111 }, { 32, 64, 64, 64 } },
    };

    for (size_t i = 0; i < RM_COUNT(table); i++)
        for (size_t n = 0; n < RM_COUNT(nodes); n++)
            check_rows(ndv5,
                       &(struct row){ { nodes[n], .pattern = table[i].pattern },
                                      table[i].settings,
                                      table[i].open[n],
                                      table[i].active[n] },
                       1);
}

static void nccl_follows_its_variables(void **state)
{
    static const struct row rows[] = {
        { { 1 }, "", 0 },
        { { 4 }, "", 3 * 4 * 3 },
        { { 8 }, "", 3 * 2 * 7 },
        { { 16 }, "NCCL_P2P_PXN_LEVEL=0", 3 * 8 * 15 },
        { { 16 }, "NCCL_P2P_PXN_LEVEL=1", 3 * 15 },
        { { 16 }, "NCCL_NET_SHARED_COMMS=0", 3 * 8 * 15 },
        { { 16 }, "NCCL_NET_GDR_LEVEL=LOC", 3 * 8 * 15 },
        { { 16 }, "NCCL_P2P_DISABLE=1", 3 * 8 * 15 },
        { { 16 }, NO_PXN " NCCL_CROSS_NIC=0", 3 * 8 * 15 },
        { { 16 }, "NCCL_GDR_FLUSH_DISABLE=1", 2 * 15, 2 * 15 },
        { { 16 }, "NCCL_NET_FORCE_FLUSH=1", 3 * 15, 3 * 15 },
        { { 16 }, "NCCL_MIN_P2P_NCHANNELS=64", 3 * 4 * 15 },
        { { 16 }, "NCCL_MIN_NCHANNELS=32", 3 * 2 * 15 },
        { { 2 }, "NCCL_MAX_P2P_NCHANNELS=4", 3 * 2 },
        { { 16 }, "NCCL_P2P_MAX_PEERS=8", 3 * 4 * 15 },
        { { 2 }, "NCCL_P2P_PER_CHANNEL_NET_BW=24", 3 * 2 },
        { { 16 }, "NCCL_NCHANNELS_PER_NET_PEER=3", 3 * 4 * 15 },
        { { 16 }, "NCCL_NCHANNELS_PER_NET_PEER=64", 3 * 16 * 15 },
        { { 16 }, "NCCL_RUNTIME_CONNECT=0", 45 + 111, 30 },
        { { 16 }, "NCCL_IB_DISABLE=1", 0 },
        { { 16, .pattern = RM_PATTERN_ALLREDUCE }, "NCCL_ALGO=NVLSTree", 3 * 32, 2 * 32 },
        { { 16, .pattern = RM_PATTERN_ALLREDUCE },
          "NCCL_ALGO=NVLSTree NCCL_NVLS_NCHANNELS=4",
          3 * 8 },
        { { 16 }, "NCCL_IB_HCA==mlx5_ib0", 3 * 8 * 15 },
    };

    check_rows(ndv5, rows, RM_COUNT(rows));
}

static void nccl_rules_follow_its_version(void **state)
{
    static const struct row rows[] = {
        { { 4, .version = "2.28.9" }, "", 3 * 2 * 3 },
        { { 5, .version = "2.28.9" }, "", 3 * 1 * 4 },
        { { 4, .version = "v2.29.2-1" }, "", 3 * 4 * 3 },
        { { 4, .version = "2" }, "", 3 * 4 * 3 },
        /* Before 2.22, rings and trees connect whether they are used or not. */
        { { 128, .version = "2.21.5" }, "", 381 + 111, 254 },
        { { 128, .version = "2.18" }, "", 2 * 381 + 111, 254 },
        { { 4, .version = "2.32.7" }, "", 3 * 4 * 3 },
    };

    check_rows(ndv5, rows, RM_COUNT(rows));
}

static void one_gpu_a_node_has_four_channels(void **state)
{
    static const struct row rows[] = {
        { { 2, 1 }, "", 3 * 4 },
        { { 16, 1 }, "", 3 * 2 * 15 },
        { { 128, 1 }, "", 3 * 127 },
        { { 1024, 1 }, "", 3 * 1023 },
        { { 16, 1, RM_PATTERN_ALLREDUCE }, "NCCL_ALGO=Ring", 12 },
        { { 16, 1, RM_PATTERN_ALLREDUCE }, "NCCL_ALGO=Tree", 24 },
    };

    check_rows(ndv5, rows, RM_COUNT(rows));
}

static void nccl_counts_follow_the_machine(void **state)
{
    /* Two channels for 200 Gb/s, and an A100 uses its flush QP. */
    static const struct row ndv4[] = { { { 2 }, "", 3 * 2, 3 }, { { 128 }, "", 381, 381 } };
    static const struct row shared[] = { { { 128 }, "", 2 * 381 }, { { 128 }, NO_PXN, 2 * 3048 } };
    static const struct row no_nvlink[] = { { { 16 }, "", 3 * 8 * 15 } };
    /* Four channels for each peer at 2 nodes, one on each NIC; then one, on each NIC in turn. */
    static const struct row four_nics[] = { { { 2 }, "", 3 }, { { 129 }, "", 3 * 128 / 4 } };
    static const struct row merged[] = { { { 129 }, "", 3 * 128 },
                                         { { 129 }, "NCCL_IB_MERGE_NICS=0", 3 * 128 / 2 },
                                         { { 129 }, "NCCL_NET_MERGE_LEVEL=LOC", 3 * 128 / 2 } };
    static const struct row slow[] = { { { 2 }, "", 3 } };
    /* Racks of 18 hosts: only the other rack's are reached over the network. */
    static const struct row racks[] = { { { 18, .nvlink_domain_gpus = 72 }, "", 0 },
                                        { { 36, .nvlink_domain_gpus = 72 }, "", 3 * 18 },
                                        { { 20, .nvlink_domain_gpus = 72 }, "", 3 * 18 } };

    check_machine(rm_host_builtin("azure-ndv4", NULL), ndv4, RM_COUNT(ndv4));
    check_machine(unit_machine((struct unit_machine){ 4, 2, 1, 1, 400, true }), shared, 2);
    check_machine(unit_machine((struct unit_machine){ 8, 1, 1, 1, 400, false }), no_nvlink, 1);
    check_machine(unit_machine((struct unit_machine){ 8, 1, 4, 1, 100, true }), four_nics, 2);
    check_machine(unit_machine((struct unit_machine){ 8, 1, 1, 2, 200, true }), merged, 3);
    check_machine(unit_machine((struct unit_machine){ 8, 1, 1, 1, 100, true }), slow, 1);
    check_machine(unit_machine((struct unit_machine){ 4, 1, 1, 1, 400, true }), racks, 3);
}

static void a_send_takes_more_channels_as_it_grows(void **state)
{
#define SEND(bytes)                                                                                \
    { 160, .message_size_bytes = (bytes) }, "NCCL_NCHANNELS_PER_NET_PEER=4", 3 * 4 * 159
    /* The channels double until each has at most one chunk of 128 KiB. */
    static const struct row rows[] = {
        { SEND(0), 2 * 159 },
        { SEND(128 << 10), 2 * 159 },
        { SEND(256 << 10), 2 * 2 * 159 },
        { SEND(1 << 20), 4 * 2 * 159 },
        /* Two ranks have channels to spare, and use a second from 64 KiB. */
        { { 2, 1, .message_size_bytes = 64 << 10 }, "", 12, 2 },
        { { 2, 1, .message_size_bytes = 65 << 10 }, "", 12, 4 },
    };
    struct rm_job large = { 128, .message_size_bytes = 1 << 20 };

    check_rows(ndv5, rows, RM_COUNT(rows));
    assert_int_equal(point_of(large, NO_PXN).verdict, RM_BUDGET_OK);
    assert_int_equal(point_of(large, NO_PXN " NCCL_P2P_NET_CHUNKSIZE=512").verdict, RM_BUDGET_OVER);
}

static void the_cheap_point_is_the_budgets(void **state)
{
    struct rm_placement *placement = unit_place(ndv5, 0);
    struct rm_budget_point point =
        rm_budget_point_of(ndv5, placement, model, &(struct rm_job){ 128 });

    assert_int_equal(point.qps.open, 381);
    assert_int_equal(point.verdict, RM_BUDGET_OK);
    point = rm_budget_point_of(ndv5, placement, model, &(struct rm_job){ 4, .tp = 5 });
    assert_int_equal(point.verdict, RM_BUDGET_UNKNOWN);
    rm_placement_destroy(placement);
}

static void gin_opens_a_qp_for_each_context_and_rank(void **state)
{
    static const struct row rows[] = {
        { { 16, .gin_contexts = 4 }, "", 45 + 4 * 129 + 3, 30 + 4 * 120 },
        { { 16, .gin_contexts = 4, .gin_counters = true }, "", 45 + 4 * 129 + 2 * 4 * 128 + 3 },
        { { 16, .gin_contexts = 4 }, "NCCL_CROSS_NIC=0", 45 + 4 * 17 + 3 },
        { { 16, .gin_contexts = 4 }, "NCCL_GIN_TYPE=2", 45 + 3 * 4 * 128 + 3 },
        { { 16, .symmetric_windows = true }, "", 45 + 3 * 129 + 4 * 129 + 3, 30 },
        { { 16, .symmetric_windows = true },
          "NCCL_RMA_DISABLE=1 NCCL_SYM_GIN_KERNELS_ENABLE=0",
          45 },
        { { 16, .gin_contexts = 2, .symmetric_windows = true }, "", 45 + 3 * 129 + 6 * 129 + 3 },
    };

    check_rows(ndv5, rows, RM_COUNT(rows));
}

static void nvshmem_connects_every_pair_at_init(void **state)
{
    static const struct row rows[] = {
        { { 16, .stack = RM_STACK_NVSHMEM }, "", 2 * 128 + 1, 120 },
        { { 16, .stack = RM_STACK_NVSHMEM }, "NVSHMEM_IB_NUM_RC_PER_DEVICE=3", 4 * 128 + 1, 360 },
        { { 16, .stack = RM_STACK_NVSHMEM }, IBGDA, 514, 240 },
        { { 128, .stack = RM_STACK_NVSHMEM }, "NVSHMEM_IB_ENABLE_IBGDA=true", 4098, 2032 },
        { { 16, .stack = RM_STACK_NVSHMEM }, IBGDA " NVSHMEM_IBGDA_NUM_RC_PER_PE=0", 257 + 3, 3 },
        { { 16, .stack = RM_STACK_NVSHMEM }, IBGDA " NVSHMEM_IBGDA_NUM_DCI=0", 513 + 133 },
        { { 16, .stack = RM_STACK_NVSHMEM }, IBGDA " NVSHMEM_REMOTE_TRANSPORT=none", 254 + 3 },
        { { 16, .stack = RM_STACK_NVSHMEM }, "NVSHMEM_HCA_LIST=mlx5_ib3:1", 8 * 257 },
    };
    static const struct row shared[] = { { { 16, .stack = RM_STACK_NVSHMEM }, IBGDA, 2 * 514 } };

    check_rows(ndv5, rows, RM_COUNT(rows));
    check_machine(unit_machine((struct unit_machine){ 4, 2, 1, 1, 400, true }), shared, 1);
}

static void deepep_forces_its_own_qp_counts(void **state)
{
    static const struct row rows[] = {
        { { 16, .stack = RM_STACK_DEEPEP, "1.2.1" }, "", 396, 24 * 15 },
        { { 16, .stack = RM_STACK_DEEPEP, "1.2.1" }, "NVSHMEM_IBGDA_NUM_RC_PER_PE=1", 396 },
        { { 16, .stack = RM_STACK_DEEPEP, "1.2.1", .deepep_qps = 12 }, "", 12 * 15 + 3 + 33 },
        { { 16, .stack = RM_STACK_DEEPEP_LL, "1.2.1", .experts = 256 }, "", 514, 2 * 120 },
        { { 16, .stack = RM_STACK_DEEPEP_LL }, "", 24 * 127 + 3 + 257 },
        { { 16, .stack = RM_STACK_DEEPEP }, "", 16641 + 3 + 3 * 129, 129 * 15 },
        { { 16, .stack = RM_STACK_DEEPEP }, "NCCL_CROSS_NIC=0", 2193 + 3, 129 * 15 },
        { { 16, .stack = RM_STACK_DEEPEP, .deepep_direct = true }, "", 17 * 129 + 390, 17 * 120 },
    };
    static const struct row newer[] = { { { 16, .stack = RM_STACK_DEEPEP }, "", 65 * 129 + 390 } };
    struct rm_host *host = unit_machine((struct unit_machine){ 8, 1, 1, 1, 400, true });

    check_rows(ndv5, rows, RM_COUNT(rows));
    host->nics[0].model = "MT4131";
    check_machine(host, newer, 1);
}

/* Each count is what the kernel showed for OpenMPI 4.1 with UCX 1.13 on two Soft-RoCE hosts. */
static void ucx_matches_counts_on_software_rdma(void **state)
{
#define UCX(ranks)                                                                                 \
    {                                                                                              \
        2, ranks, .stack = RM_STACK_UCX, "1.13"                                                    \
    }
#define ONE "UCX_NET_DEVICES=rxe0:1 "
    static const struct row rows[] = {
        { UCX(2), ONE "UCX_TLS=rc_v", 2 * (4 + 1), 2 * 2 },
        { UCX(2), ONE "UCX_TLS=rc,sm,self", 2 * (4 + 1) },
        { UCX(3), ONE, 3 * (6 + 1) },
        { UCX(2), ONE "UCX_MAX_RNDV_RAILS=1", 2 * (2 + 1) },
        { UCX(2), ONE "UCX_IB_NUM_PATHS=2", 2 * (6 + 1) },
        { UCX(2), ONE "UCX_TLS=ud,sm,self", 2 },
        { UCX(2), ONE "UCX_NUM_EPS=100", 2 * (4 + 1) },
        { UCX(2), ONE "UCX_NUM_EPS=300", 2 },
        { UCX(2), ONE "UCX_NUM_EPS=300 UCX_TLS=rc,sm,self", 2 * (2 + 1) },
        { UCX(2), ONE "UCX_TLS=tcp,self", 0 },
    };

    check_machine(unit_machine((struct unit_machine){ 2, 0, 1, 1, 2.5, .software = true }), rows,
                  RM_COUNT(rows));
}

static void ucx_takes_two_paths_on_ndr_and_dc_at_scale(void **state)
{
    static const struct row rows[] = {
        { { 4, .stack = RM_STACK_UCX }, "", 2 * 24 + 8 + 1, 2 * 24 },
        { { 128, .stack = RM_STACK_UCX }, "", 2 * 32 + 1 + 1 },
        { { 128, .stack = RM_STACK_UCX, "1.17" }, "", 2 * 8 + 1 + 1 },
        { { 16, .stack = RM_STACK_UCX }, "UCX_TLS=rc_x,sm,self", 2 * 120 + 8 + 1 },
    };

    check_rows(ndv5, rows, RM_COUNT(rows));
}

static void communicators_add_up(void **state)
{
    /* With one GPU a node, PAT's 4 channels x 7 peers hold the rings' and trees' connections. */
    enum { SPARSE_16 = 4 * 7 * 3, RINGS_AND_TREES = 34, DENSE = 111 };
    static const struct row rows[] = {
        { { 16, .tp = 8 }, "", SPARSE_16, 4 * 7 },
        { { 16, .tp = 8 }, "NCCL_PAT_ENABLE=0", RINGS_AND_TREES, 16 },
        { { 16, .dp = 128 }, "", DENSE, 64 },
        { { 4, .tp = 8, .pp = 4 }, "", 3 * 4 * 2, 2 * 4 * 2 },
        { { 128, .ep = 64 }, "NCCL_PAT_ENABLE=0", 3 * 2 * 7 + DENSE + RINGS_AND_TREES, 64 + 16 },
        { { 128, .stack = RM_STACK_DEEPEP, "1.2.1", .ep = 64 },
          "",
          188 + DENSE + SPARSE_16,
          24 * 7 },
    };

    check_rows(ndv5, rows, RM_COUNT(rows));
}

static void the_verdict_turns_where_the_budget_says(void **state)
{
    struct rm_budget *budget = budget_of(ndv5, (struct rm_job){ 128 }, NO_PXN);
    int near = budget->near_from_nodes, over = budget->over_from_nodes;

    assert_int_equal(budget->at.verdict, RM_BUDGET_OVER);
    assert_true(1 < near && near < over);
    assert_int_equal(point_of((struct rm_job){ near - 1 }, NO_PXN).verdict, RM_BUDGET_OK);
    assert_int_equal(point_of((struct rm_job){ near }, NO_PXN).verdict, RM_BUDGET_NEAR);
    assert_int_equal(point_of((struct rm_job){ over - 1 }, NO_PXN).verdict, RM_BUDGET_NEAR);
    assert_int_equal(point_of((struct rm_job){ over }, NO_PXN).verdict, RM_BUDGET_OVER);

    struct rm_job large = { 128, .message_size_bytes = budget->loss_vanishes_bytes };

    assert_true(point_of(large, NO_PXN).retained >= 0.9);
    large.message_size_bytes /= 2;
    assert_true(point_of(large, NO_PXN).retained < 0.9);
    rm_budget_destroy(budget);
}

static void the_largest_job_needs_no_size(void **state)
{
    struct rm_budget *budget = budget_of(ndv5, (struct rm_job){ 0 }, "");

    /* Two active QPs for each other node. */
    assert_int_equal(budget->at.nodes, 0);
    assert_int_equal(budget->largest.nodes, (int)budget->knee_qps / 2 + 1);
    assert_int_equal(budget->largest.safe_nodes, (int)budget->knee_low_qps / 2 + 1);
    assert_int_equal(budget->largest.ranks, 8 * budget->largest.nodes);
    rm_budget_destroy(budget);
}

static void a_remedy_gives_the_count_that_it_promises(void **state)
{
    static const char settings[] = NO_PXN " NCCL_IB_QPS_PER_CONNECTION=4";
    struct rm_budget *budget = budget_of(ndv5, (struct rm_job){ 256 }, settings);
    struct rm_names strings = { 0 };

    /* Neither change is enough alone, so the two together come first. */
    assert_string_equal(budget->remedies[0].setting,
                        "NCCL_PXN_DISABLE=0 NCCL_IB_QPS_PER_CONNECTION=1");
    assert_int_equal(budget->remedies[0].result.qps.open, 3 * 255);
    for (size_t i = 0; i < budget->remedy_count; i++) {
        const struct rm_budget_remedy *remedy = &budget->remedies[i];
        const char *both = rm_names_keepf(&strings, "%s %s", settings, remedy->setting);

        if (remedy->setting[0] != '-')
            assert_int_equal(point_of((struct rm_job){ 256 }, both).qps.open,
                             remedy->result.qps.open);
    }
    rm_names_clear(&strings);
    rm_budget_destroy(budget);
}

static void a_hard_limit_is_over_at_any_message_size(void **state)
{
    struct rm_job job = { 128, .message_size_bytes = 1 << 20, .max_qps = 3 * 381 };

    assert_int_equal(point_of(job, "").verdict, RM_BUDGET_OK);
    job.max_qps = 2 * 381;
    assert_int_equal(point_of(job, "").verdict, RM_BUDGET_NEAR);
    job.max_qps = 381;
    assert_int_equal(point_of(job, "").verdict, RM_BUDGET_NEAR);
    job.max_qps = 380;
    assert_int_equal(point_of(job, "").verdict, RM_BUDGET_OVER);
    job.max_qps = 0;
    job.max_queue_bytes = 1 << 20;
    assert_int_equal(point_of(job, "").verdict, RM_BUDGET_OVER);
    model->max_qps = 300;
    assert_int_equal(point_of((struct rm_job){ 128 }, "").verdict, RM_BUDGET_OVER);
    model->max_qps = -1;
}

static void what_has_no_rules_is_unknown_and_says_so(void **state)
{
    static const struct row rows[] = {
        { { 16, .version = "2.10" } },
        { { 16, .stack = RM_STACK_RCCL, .gin_contexts = 4 } },
        { { 16, .version = "latest" } },
        { { 16, .stack = RM_STACK_UCX, "1.9" } },
        { { 16, .stack = RM_STACK_DEEPEP, .nccl_version = "2.27" } },
        { { 16, .stack = RM_STACK_NVSHMEM }, "NVSHMEM_REMOTE_TRANSPORT=libfabric" },
    };

    for (size_t i = 0; i < RM_COUNT(rows); i++) {
        struct rm_budget *budget = budget_of(ndv5, rows[i].job, rows[i].settings);

        assert_int_equal(budget->at.verdict, RM_BUDGET_UNKNOWN);
        assert_int_equal(budget->at.qps.open, -1);
        assert_int_equal(budget->largest.nodes, -1);
        assert_true(rm_findings_have(&budget->warnings, RM_ID_NO_RULES));
        rm_budget_destroy(budget);
    }
}

static void a_plug_in_and_an_inference_are_named(void **state)
{
    struct rm_host *p4d = rm_host_builtin("aws-p4d", NULL);
    struct rm_budget *plain = budget_of(ndv5, (struct rm_job){ 16 }, "");
    struct rm_budget *plugged = budget_of(ndv5, (struct rm_job){ 16 }, "NCCL_NET_PLUGIN=sharp");
    struct rm_budget *efa = budget_of(p4d, (struct rm_job){ 16 }, "");

    assert_false(plain->inferred || rm_findings_have(&plain->warnings, RM_ID_NCCL_PLUGIN));
    assert_true(rm_findings_have(&plugged->warnings, RM_ID_NCCL_PLUGIN));
    assert_true(efa->inferred && rm_findings_have(&efa->warnings, RM_ID_NCCL_PLUGIN));
    assert_int_equal(efa->at.qps.open, 2 * 45);
    assert_int_equal(efa->at.verdict, RM_BUDGET_UNKNOWN);
    rm_budget_destroy(plain);
    rm_budget_destroy(plugged);
    rm_budget_destroy(efa);
    rm_host_destroy(p4d);
}

static void a_setting_that_is_no_number_is_refused(void **state)
{
    struct rm_error err = { 0 };

    assert_null(try_budget(ndv5, (struct rm_job){ 16 }, "NCCL_IB_QPS_PER_CONNECTION=four", &err));
    assert_int_equal(err.status, RM_BAD_INPUT);
    assert_contains(err.text, "NCCL_IB_QPS_PER_CONNECTION=four (from --env)");
}

static void sharding_rests_on_the_curve_or_the_probe(void **state)
{
    struct rm_host *host = unit_machine((struct unit_machine){ 4, 2, 1, 1, 400, true });
    struct rm_budget *budget = budget_of(host, (struct rm_job){ 0 }, "");
    const struct rm_sharding *sharding = &budget->sharding;

    assert_string_equal(sharding->basis, "curve");
    assert_int_equal(sharding->ranks_per_nic, 2);
    assert_int_equal(sharding->max_qps, (int)budget->knee_low_qps / 2);
    assert_in_range(sharding->min_qps, 2, 8); /* the published rate peaks at 16 QPs */
    assert_in_range(sharding->best_qps, sharding->min_qps, sharding->max_qps);
    rm_budget_destroy(budget);

    *RM_APPEND(model->shards, model->shard_count) =
        (struct rm_shard_point){ "shared-nic", 2, 1, 8, 37 };
    budget = budget_of(host, (struct rm_job){ 0 }, "");
    model->shard_count = 0;
    assert_string_equal(budget->sharding.basis, "shard-probe");
    assert_int_equal(budget->sharding.best_qps, 37);
    rm_budget_destroy(budget);
    rm_host_destroy(host);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(nccl_on_eight_h100s_opens_the_known_counts),
        cmocka_unit_test(nccl_follows_its_variables),
        cmocka_unit_test(nccl_rules_follow_its_version),
        cmocka_unit_test(one_gpu_a_node_has_four_channels),
        cmocka_unit_test(nccl_counts_follow_the_machine),
        cmocka_unit_test(a_send_takes_more_channels_as_it_grows),
        cmocka_unit_test(the_cheap_point_is_the_budgets),
        cmocka_unit_test(gin_opens_a_qp_for_each_context_and_rank),
        cmocka_unit_test(nvshmem_connects_every_pair_at_init),
        cmocka_unit_test(deepep_forces_its_own_qp_counts),
        cmocka_unit_test(ucx_matches_counts_on_software_rdma),
        cmocka_unit_test(ucx_takes_two_paths_on_ndr_and_dc_at_scale),
        cmocka_unit_test(communicators_add_up),
        cmocka_unit_test(the_verdict_turns_where_the_budget_says),
        cmocka_unit_test(the_largest_job_needs_no_size),
        cmocka_unit_test(a_remedy_gives_the_count_that_it_promises),
        cmocka_unit_test(a_hard_limit_is_over_at_any_message_size),
        cmocka_unit_test(what_has_no_rules_is_unknown_and_says_so),
        cmocka_unit_test(a_plug_in_and_an_inference_are_named),
        cmocka_unit_test(a_setting_that_is_no_number_is_refused),
        cmocka_unit_test(sharding_rests_on_the_curve_or_the_probe),
    };

    model = rm_model_published();
    ndv5 = rm_host_builtin("azure-ndv5", NULL);

    int failures = cmocka_run_group_tests(tests, NULL, NULL);

    rm_model_destroy(model);
    rm_host_destroy(ndv5);
    return failures;
}
