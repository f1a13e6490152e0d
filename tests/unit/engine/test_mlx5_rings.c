/* railmap's mlx5 requests and completions, held against those of the real libmlx5. */
#include <infiniband/mlx5dv.h>
#include <math.h>
#include <stdlib.h>

#include "base/alloc.h"
#include "base/random.h"
#include "probes/engine/verbs/endpoint.h"
#include "probes/engine/verbs/mlx5/rings.h"
#include "tests/unit/engine/devices.h"
#include "tests/unit/unit.h"

enum { DEPTH = 8, MOST_BYTES = 300 };

/* One QP that is its own peer, made as the engine makes it for verbs. */
struct bench {
    struct rm_engine_options options;
    struct rm_engine *engine;
    struct rm_endpoint *endpoint;
    struct mlx5dv_qp qp;
    struct mlx5dv_cq cq;
};

static void open_bench(struct bench *bench, enum rm_post post)
{
    struct rm_end_request request = { .own_peer = true,
                                      .posts = true,
                                      .peer_posts = true,
                                      .size_bytes = MOST_BYTES,
                                      .qps = 1,
                                      .open_qps = 1,
                                      .burst = 1,
                                      .window = DEPTH,
                                      .service_level = -1 };
    static atomic_bool never;
    struct rm_deadlines deadlines = { INFINITY, 1, &never };
    struct rm_task task = rm_task_begin(&deadlines);

    devices_reset();
    rm_options_preset(rm_engine_option_table, &bench->options);
    bench->options.post = post;
    bench->options.service_level = 0;
    bench->engine = rm_engine_create(&bench->options, -1);
    bench->endpoint = rm_endpoint_create(
        bench->engine, &(struct rm_nic){ .name = "soft0", .port = 1 }, &request, 1, &task.failure);
    assert_non_null(bench->endpoint);

    json_t *info = rm_endpoint_prepare(bench->endpoint, &request,
                                       &(struct rm_memory_location){ .numa = -1 }, NULL, &task);
    struct rm_queues *queues = &bench->endpoint->queues;
    struct mlx5dv_obj objects = { .qp = { queues->qps[0], &bench->qp },
                                  .cq = { queues->per_thread->cq, &bench->cq } };

    assert_true(rm_endpoint_connect(bench->endpoint, info, &task));
    assert_int_equal(mlx5dv_init_obj(&objects, MLX5DV_OBJ_QP | MLX5DV_OBJ_CQ), 0);
    json_decref(info);
}

static void post_by_provider(const struct bench *bench, struct rm_mlx5_transfer transfer, int burst)
{
    struct ibv_sge sge = { (uintptr_t)transfer.local, transfer.bytes, transfer.local_key };
    struct ibv_qp *plain = bench->endpoint->queues.qps[0];
    struct ibv_send_wr chain[DEPTH], *refused;
    bool reads = transfer.opcode == RM_MLX5_READ;

    for (int i = 0; i < burst; i++)
        chain[i] = (struct ibv_send_wr){
            .next = i + 1 < burst ? &chain[i + 1] : NULL,
            .sg_list = &sge,
            .num_sge = 1,
            .opcode = reads ? IBV_WR_RDMA_READ : IBV_WR_RDMA_WRITE,
            .send_flags = (i + 1 < burst ? 0 : IBV_SEND_SIGNALED) |
                          (transfer.is_inline ? IBV_SEND_INLINE : 0),
            .wr.rdma = { transfer.remote, transfer.remote_key },
        };
    if (!bench->endpoint->queues.extended) {
        assert_int_equal(ibv_post_send(plain, chain, &refused), 0);
        return;
    }

    struct ibv_qp_ex *qp = ibv_qp_to_qp_ex(plain);

    ibv_wr_start(qp);
    for (int i = 0; i < burst; i++) {
        qp->wr_flags = chain[i].send_flags & IBV_SEND_SIGNALED;
        (reads ? ibv_wr_rdma_read : ibv_wr_rdma_write)(qp, transfer.remote_key, transfer.remote);
        if (transfer.is_inline)
            ibv_wr_set_inline_data(qp, (void *)transfer.local, transfer.bytes);
        else
            ibv_wr_set_sge(qp, sge.lkey, sge.addr, sge.length);
    }
    assert_int_equal(ibv_wr_complete(qp), 0);
}

static struct rm_mlx5_transfer random_transfer(const struct rm_buffers *buffers,
                                               struct rm_random *random)
{
    uint64_t kind = rm_random_below(random, 3);
    uint32_t bytes =
        1 + (uint32_t)rm_random_below(random, kind ? MOST_BYTES : RM_MLX5_INLINE_BYTES);
    char *base = rm_buffers_base(buffers) + rm_random_below(random, MOST_BYTES - bytes + 1);

    return (struct rm_mlx5_transfer){ kind == 2 ? RM_MLX5_READ : RM_MLX5_WRITE,
                                      bytes,
                                      buffers->region->lkey,
                                      buffers->region->rkey,
                                      base,
                                      (uintptr_t)base + buffers->sink_offset,
                                      !kind };
}

/* Chains of every length cross the end of the ring, and the 16-bit index starts again. */
static void compare_with_provider(enum rm_post post)
{
    struct bench bench = { 0 };
    struct rm_random random = { 16 };

    open_bench(&bench, post);

    size_t ring_bytes = (size_t)bench.qp.sq.wqe_cnt * bench.qp.sq.stride;
    uint32_t record, consumed, by_number[2] = { 0 };
    struct rm_mlx5_sq sq = { .ring = rm_alloc(1, ring_bytes),
                             .record = &record,
                             .mask = bench.qp.sq.wqe_cnt - 1,
                             .number = bench.endpoint->queues.qps[0]->qp_num };
    struct rm_mlx5_rings rings = {
        &sq, by_number, 1, 31, NULL, bench.cq.buf, &consumed, bench.cq.cqe_cnt, bench.cq.cqe_size
    };
    struct ibv_wc completion;

    *rm_mlx5_entry_of(&rings, sq.number) = 1;
    for (; sq.head < 70000; rings.consumed++) {
        struct rm_mlx5_transfer transfer = random_transfer(&bench.endpoint->buffers, &random);
        uint32_t burst = 1 + (uint32_t)rm_random_below(&random, DEPTH);

        /* libmlx5 leaves as they were the bytes that the NIC ignores. */
        memset(bench.qp.sq.buf, 0, ring_bytes);
        post_by_provider(&bench, transfer, (int)burst);
        rm_mlx5_fill(&sq, transfer);

        uint64_t doorbell = rm_mlx5_write_chain(&sq, sq.head, burst);

        for (uint32_t i = 0; i < burst; i++, sq.head++)
            assert_memory_equal(&sq.ring[sq.head & sq.mask],
                                (char *)bench.qp.sq.buf +
                                    sq.head % bench.qp.sq.wqe_cnt * bench.qp.sq.stride,
                                bench.qp.sq.stride);
        rm_mlx5_record_posted(&sq, sq.head);
        assert_int_equal(record, bench.qp.dbrec[MLX5_SND_DBR]);

        /* It uses the two halves of the register in turn. */
        assert_memory_equal(&doorbell,
                            (char *)bench.qp.bf.reg + rings.consumed % 2 * bench.qp.bf.size,
                            sizeof(doorbell));
        assert_false(
            rm_mlx5_has_arrived(&rings, rings.consumed, rm_mlx5_read_tail(&rings, rings.consumed)));
        assert_int_equal(ibv_poll_cq(bench.endpoint->queues.per_thread->cq, 1, &completion), 1);
        assert_int_equal(completion.status, IBV_WC_SUCCESS);

        uint64_t tail = rm_mlx5_read_tail(&rings, rings.consumed);

        assert_true(rm_mlx5_has_arrived(&rings, rings.consumed, tail));
        assert_int_equal(rm_mlx5_completed_sq(&rings, tail), 0);
        rm_mlx5_record_consumed(&rings, rings.consumed + 1);
        assert_int_equal(consumed, bench.cq.dbrec[0]);
    }
    free(sq.ring);
    rm_endpoint_destroy(bench.endpoint);
    rm_engine_destroy(bench.engine);
}

static void requests_equal_those_of_the_calls(void **state)
{
    compare_with_provider(RM_POST_CALLS);
}

static void requests_equal_those_of_a_list(void **state)
{
    compare_with_provider(RM_POST_LIST);
}

static void completions_find_their_qp_however_it_is_numbered(void **state)
{
    enum { QPS = 256 };
    struct rm_mlx5_sq sqs[QPS];
    struct rm_random random = { 3 };

    for (uint32_t stride = 1; stride < 1 << 16; stride *= 3) {
        uint32_t by_number[2 * QPS] = { 0 };
        struct rm_mlx5_rings rings = { sqs, by_number, QPS, 32 - 9 };

        for (uint32_t i = 0; i < QPS; i++) {
            sqs[i].number = 1 + i * stride + (uint32_t)rm_random_below(&random, stride);
            *rm_mlx5_entry_of(&rings, sqs[i].number) = i + 1;
        }
        for (int i = -1; i < QPS; i++) {
            struct mlx5_cqe64 cqe = { .sop_drop_qpn = htobe32(MLX5_OPCODE_RDMA_WRITE << 24 |
                                                              (i < 0 ? 0 : sqs[i].number)) };
            uint64_t tail;

            memcpy(&tail, (char *)&cqe + sizeof(cqe) - sizeof(tail), sizeof(tail));
            assert_int_equal(rm_mlx5_completed_sq(&rings, tail), i);
            assert_int_equal(rm_mlx5_completed_sq(&rings, tail | (uint64_t)MLX5_CQE_REQ_ERR << 60),
                             -1);
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(requests_equal_those_of_the_calls),
        cmocka_unit_test(requests_equal_those_of_a_list),
        cmocka_unit_test(completions_find_their_qp_however_it_is_numbered),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
