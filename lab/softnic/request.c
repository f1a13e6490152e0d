#include "lab/softnic/request.h"

#include <endian.h>
#include <infiniband/mlx5dv.h>

#include "lab/softnic/memory.h"
#include "lab/softnic/softnic.h"

enum { SEGMENT_BYTES = 16, MAX_SEGMENTS = 63, COUNTER_MASK = 0xffffff };
enum { DATA_OFFSET = 2 * SEGMENT_BYTES, INLINE_OFFSET = DATA_OFFSET + 4 };

/* A request may wrap around the end of the queue. */
static const void *at(const struct softnic_qp *qp, uint32_t offset)
{
    return qp->ring +
           ((qp->done * SOFTNIC_BLOCK_BYTES + offset) & (qp->blocks * SOFTNIC_BLOCK_BYTES - 1));
}

struct softnic_request softnic_request_read(const struct softnic_qp *qp)
{
    const struct mlx5_wqe_ctrl_seg *control = at(qp, 0);
    const struct mlx5_wqe_raddr_seg *remote = at(qp, SEGMENT_BYTES);
    const struct mlx5_wqe_data_seg *data = at(qp, DATA_OFFSET);
    uint32_t head = be32toh(control->opmod_idx_opcode), size = be32toh(control->qpn_ds);
    uint32_t segments = size & MAX_SEGMENTS, count = segments > 2 ? be32toh(data->byte_count) : 0;
    struct softnic_request request = {
        .opcode = head & 0xff,
        .bytes = count & ~MLX5_INLINE_SEG,
        .local_key = be32toh(data->lkey),
        .remote_key = be32toh(remote->rkey),
        .blocks = segments ? (segments + 3) / 4 : 1,
        .local = be64toh(data->addr),
        .remote = be64toh(remote->raddr),
        .is_inline = count & MLX5_INLINE_SEG,
        .signalled = control->fm_ce_se & MLX5_WQE_CTRL_CQ_UPDATE,
    };
    bool writes = request.opcode == MLX5_OPCODE_RDMA_WRITE;

    request.malformed =
        size >> 8 != qp->end->number || (uint16_t)(head >> 8) != qp->done ||
        (!writes && request.opcode != MLX5_OPCODE_RDMA_READ) ||
        (request.is_inline ? !writes || INLINE_OFFSET + request.bytes > segments * SEGMENT_BYTES
                           : segments > 3);
    return request;
}

/* A responder that refuses a request enters the error state too. */
static int refuse(struct softnic_end *responder, int syndrome)
{
    responder->state = IBV_QPS_ERR;
    return syndrome;
}

int softnic_request_execute(const struct softnic_qp *qp, const struct softnic_request *request,
                            struct softnic_end *responder)
{
    bool reads = request->opcode == MLX5_OPCODE_RDMA_READ;
    unsigned access = reads ? IBV_ACCESS_REMOTE_READ : IBV_ACCESS_REMOTE_WRITE;
    char inlined[MAX_SEGMENTS * SEGMENT_BYTES], *local = inlined;

    if (request->malformed)
        return MLX5_CQE_SYNDROME_LOCAL_QP_OP_ERR;
    for (uint32_t i = 0; request->is_inline && i < request->bytes; i++)
        inlined[i] = *(const char *)at(qp, INLINE_OFFSET + i);
    if (request->bytes && !request->is_inline)
        local = softnic_translate(qp->end->owner, request->local_key, request->local,
                                  request->bytes, reads ? IBV_ACCESS_LOCAL_WRITE : 0);
    if (!local)
        return MLX5_CQE_SYNDROME_LOCAL_PROT_ERR;
    if (!responder)
        return MLX5_CQE_SYNDROME_TRANSPORT_RETRY_EXC_ERR;
    if (!(responder->access & access))
        return refuse(responder, MLX5_CQE_SYNDROME_REMOTE_INVAL_REQ_ERR);
    if (!request->bytes)
        return 0;

    char *remote = softnic_translate(responder->owner, request->remote_key, request->remote,
                                     request->bytes, access);

    if (!remote)
        return refuse(responder, MLX5_CQE_SYNDROME_REMOTE_ACCESS_ERR);
    return softnic_copy(local, responder->owner.process, remote, request->bytes, reads)
               ? 0
               : refuse(responder, MLX5_CQE_SYNDROME_TRANSPORT_RETRY_EXC_ERR);
}

static void complete(const struct softnic_qp *qp, const struct softnic_request *request,
                     int syndrome)
{
    /* The codes that ConnectX cards commonly give with each syndrome. */
    static const uint8_t vendor_codes[] = {
        [MLX5_CQE_SYNDROME_LOCAL_QP_OP_ERR] = 0x68,
        [MLX5_CQE_SYNDROME_LOCAL_PROT_ERR] = 0x51,
        [MLX5_CQE_SYNDROME_WR_FLUSH_ERR] = 0xf9,
        [MLX5_CQE_SYNDROME_REMOTE_INVAL_REQ_ERR] = 0x8a,
        [MLX5_CQE_SYNDROME_REMOTE_ACCESS_ERR] = 0x88,
        [MLX5_CQE_SYNDROME_TRANSPORT_RETRY_EXC_ERR] = 0x81,
    };
    struct softnic_cq *cq = qp->cq;
    void *slot = cq->ring + (cq->produced & (cq->entries - 1)) * cq->entry_bytes;
    struct mlx5_cqe64 *entry = slot;
    struct mlx5_err_cqe *error = slot;

    if (((cq->produced - be32toh(*cq->doorbell)) & COUNTER_MASK) >= cq->entries)
        softnic_die("a completion queue overran");
    *entry = (struct mlx5_cqe64){
        .srqn_uidx = htobe32(qp->user_index),
        .byte_cnt = htobe32(request->bytes),
        .sop_drop_qpn = htobe32(request->opcode << 24 | qp->end->number),
        .wqe_counter = htobe16(qp->done),
        .op_own =
            (syndrome ? MLX5_CQE_REQ_ERR : MLX5_CQE_REQ) << 4 | !!(cq->produced & cq->entries),
    };
    error->syndrome = syndrome;
    error->vendor_err_synd = vendor_codes[syndrome];
    cq->produced++;
}

void softnic_request_retire(struct softnic_qp *qp, const struct softnic_request *request,
                            int syndrome)
{
    if (syndrome || request->signalled)
        complete(qp, request, syndrome);
    qp->done += request->blocks;
    qp->executed += !syndrome;
}
