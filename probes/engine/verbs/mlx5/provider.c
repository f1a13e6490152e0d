/* Takes the rings from libmlx5. From then on, no verb may post to those QPs or poll their CQ. */
#include <infiniband/mlx5dv.h>

#include "base/alloc.h"
#include "probes/engine/verbs/mlx5/barriers.h"
#include "probes/engine/verbs/posting.h"
#include "topologies/live/library.h"

_Static_assert(sizeof(struct rm_mlx5_wqe) == MLX5_SEND_WQE_BB &&
                   sizeof(struct mlx5_cqe64) == RM_MLX5_CQE_BYTES &&
                   offsetof(struct mlx5_cqe64, sop_drop_qpn) == RM_MLX5_CQE_BYTES - 8 &&
                   (int)RM_MLX5_COMPLETED == MLX5_CQE_REQ &&
                   (int)RM_MLX5_NO_COMPLETION == MLX5_CQE_INVALID,
               "rings.h differs from mlx5dv.h");

struct provider {
    __typeof__(&mlx5dv_is_supported) is_supported;
    __typeof__(&mlx5dv_init_obj) init_obj;
};

static bool open_provider(struct provider *provider)
{
    static const struct rm_symbol symbols[] = {
        { "mlx5dv_is_supported", offsetof(struct provider, is_supported) },
        { "mlx5dv_init_obj", offsetof(struct provider, init_obj) },
        { 0 },
    };

    return rm_library_open("libmlx5.so.1", symbols, provider);
}

bool rm_mlx5_is_supported(const struct rm_device *device)
{
    struct provider provider;

    return RM_HAVE_BARRIERS && open_provider(&provider) &&
           provider.is_supported(device->context->device);
}

static bool take_cq(const struct provider *provider, struct rm_poster *poster)
{
    struct mlx5dv_cq cq = { 0 };
    struct rm_mlx5_rings *rings = &poster->rings;

    if (provider->init_obj(&(struct mlx5dv_obj){ .cq = { poster->cq, &cq } }, MLX5DV_OBJ_CQ))
        return false;
    rings->cqes = (char *)cq.buf + cq.cqe_size - RM_MLX5_CQE_BYTES;
    rings->cqe_count = cq.cqe_cnt;
    rings->cqe_stride = cq.cqe_size;
    rings->cq_record = cq.dbrec;
    rings->consumed = rm_mlx5_swap(*rings->cq_record);
    return true;
}

static bool take_sq(const struct provider *provider, struct rm_poster *poster, uint32_t index)
{
    const struct rm_request_template *message = &poster->message;
    const struct rm_active_qp *active = &poster->active_qps[index];
    struct ibv_qp *verbs_qp = active->qp;
    struct rm_mlx5_rings *rings = &poster->rings;
    struct mlx5dv_qp qp = { 0 };
    struct rm_mlx5_transfer transfer = {
        .opcode = poster->endpoint->request.op == RM_OP_READ ? RM_MLX5_READ : RM_MLX5_WRITE,
        .bytes = message->size_bytes,
        .local_key = message->local_key,
        .remote_key = message->remote_key,
        .local = message->local + active->offset,
        .remote = message->remote + active->offset,
        .is_inline = message->is_inline,
    };

    if (provider->init_obj(&(struct mlx5dv_obj){ .qp = { verbs_qp, &qp } }, MLX5DV_OBJ_QP) ||
        qp.sq.stride != MLX5_SEND_WQE_BB || qp.sq.wqe_cnt < poster->max_pending * message->burst ||
        (index && qp.bf.reg != rings->doorbell))
        return false;
    rings->doorbell = qp.bf.reg;
    rings->sqs[index] = (struct rm_mlx5_sq){ .ring = qp.sq.buf,
                                             .record = &qp.dbrec[MLX5_SND_DBR],
                                             .mask = qp.sq.wqe_cnt - 1,
                                             .number = verbs_qp->qp_num,
                                             .head = rm_mlx5_swap(qp.dbrec[MLX5_SND_DBR]) };
    rm_mlx5_fill(&rings->sqs[index], transfer);
    *rm_mlx5_entry_of(rings, verbs_qp->qp_num) = index + 1;
    return true;
}

bool rm_mlx5_take_rings(struct rm_poster *poster)
{
    struct rm_mlx5_rings *rings = &poster->rings;
    struct provider provider;
    bool ok = open_provider(&provider) && take_cq(&provider, poster);

    /* The table is at most half full. */
    rings->hash_shift = (uint32_t)__builtin_clz(2 * poster->qp_count - 1);
    rings->by_number = rm_alloc(rm_mlx5_table_length(rings), sizeof(*rings->by_number));
    rings->sq_count = poster->qp_count;
    rings->sqs = rm_alloc(rings->sq_count, sizeof(*rings->sqs));
    for (uint32_t i = 0; ok && i < rings->sq_count; i++)
        ok = take_sq(&provider, poster, i);
    return ok || rm_flow_fail(&poster->failure, UNAVAILABLE,
                              "libmlx5 does not give its queues in the form that railmap writes.");
}

void rm_mlx5_report_completion(struct rm_poster *poster, uint32_t index)
{
    static const enum ibv_wc_status statuses[UINT8_MAX + 1] = {
        [MLX5_CQE_SYNDROME_LOCAL_LENGTH_ERR] = IBV_WC_LOC_LEN_ERR,
        [MLX5_CQE_SYNDROME_LOCAL_QP_OP_ERR] = IBV_WC_LOC_QP_OP_ERR,
        [MLX5_CQE_SYNDROME_LOCAL_PROT_ERR] = IBV_WC_LOC_PROT_ERR,
        [MLX5_CQE_SYNDROME_WR_FLUSH_ERR] = IBV_WC_WR_FLUSH_ERR,
        [MLX5_CQE_SYNDROME_REMOTE_INVAL_REQ_ERR] = IBV_WC_REM_INV_REQ_ERR,
        [MLX5_CQE_SYNDROME_REMOTE_ACCESS_ERR] = IBV_WC_REM_ACCESS_ERR,
        [MLX5_CQE_SYNDROME_REMOTE_OP_ERR] = IBV_WC_REM_OP_ERR,
        [MLX5_CQE_SYNDROME_TRANSPORT_RETRY_EXC_ERR] = IBV_WC_RETRY_EXC_ERR,
    };
    const volatile struct mlx5_err_cqe *cqe =
        (const volatile void *)rm_mlx5_cqe(&poster->rings, index);
    bool known = cqe->op_own >> 4 == MLX5_CQE_REQ_ERR && statuses[cqe->syndrome];

    rm_report_completion(poster, known ? statuses[cqe->syndrome] : IBV_WC_GENERAL_ERR,
                         cqe->vendor_err_synd);
}
