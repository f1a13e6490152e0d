#include "lab/softnic/queues.h"

#include <errno.h>
#include <rdma/mlx5-abi.h>
#include <stdlib.h>
#include <unistd.h>

#include "lab/softnic/softnic.h"

enum { MAX_OBJECTS = 4 * SOFTNIC_MAX_QPS };

static void *objects[MAX_OBJECTS];
static int open_cqs;

void *softnic_object(uint32_t handle)
{
    return objects[handle];
}

/* A zeroed object. Handles are not soon used again. */
static void *add_object(size_t bytes, uint32_t *handle)
{
    static uint32_t next;

    do
        *handle = next++ % MAX_OBJECTS;
    while (objects[*handle]);
    if (!(objects[*handle] = calloc(1, bytes)))
        softnic_die("out of memory");
    return objects[*handle];
}

static int remove_object(uint32_t handle)
{
    free(objects[handle]);
    objects[handle] = NULL;
    return 0;
}

int softnic_alloc_pd(struct ib_uverbs_alloc_pd_resp *answer)
{
    add_object(sizeof(struct softnic_domain), &answer->pd_handle);
    ((struct mlx5_ib_alloc_pd_resp *)(answer + 1))->pdn = answer->pd_handle;
    return 0;
}

int softnic_dealloc_pd(uint32_t handle)
{
    const struct softnic_domain *domain = objects[handle];

    return domain->cq_count ? EBUSY : remove_object(handle);
}

int softnic_create_cq(const struct ib_uverbs_create_cq *request,
                      struct ib_uverbs_create_cq_resp *answer)
{
    if (softnic.most_cqs && open_cqs >= softnic.most_cqs)
        return ENOMEM;
    open_cqs++;

    const struct mlx5_ib_create_cq *queue = (const void *)(request + 1);
    struct softnic_cq *cq = add_object(sizeof(*cq), &answer->cq_handle);

    cq->entry_bytes = queue->cqe_size;
    cq->ring = (char *)queue->buf_addr + cq->entry_bytes - SOFTNIC_BLOCK_BYTES;
    cq->doorbell = (void *)queue->db_addr;
    cq->entries = request->cqe + 1;
    TAILQ_INIT(&cq->waiting);
    answer->cqe = request->cqe;
    ((struct mlx5_ib_create_cq_resp *)(answer + 1))->cqn = answer->cq_handle;
    return 0;
}

int softnic_destroy_cq(uint32_t handle)
{
    struct softnic_cq *cq = objects[handle];

    if (cq->qp_count)
        return EBUSY;
    open_cqs--;
    free(cq->rung);
    free(cq->direct);
    return remove_object(handle);
}

static long locked_bytes(const struct softnic_qp *qp)
{
    long bytes = (long)qp->blocks * SOFTNIC_BLOCK_BYTES;

    return bytes > getpagesize() ? bytes : getpagesize();
}

int softnic_create_qp(int device, const struct ib_uverbs_create_qp *request,
                      struct ib_uverbs_create_qp_resp *answer)
{
    const struct mlx5_ib_create_qp *queue = (const void *)(request + 1);
    struct softnic_cq *cq = objects[request->send_cq_handle];

    if (request->qp_type != IBV_QPT_RC)
        return EOPNOTSUPP;
    if (softnic_counts.open_qps >= (softnic.qp_limit ? softnic.qp_limit : SOFTNIC_MAX_QPS))
        return ENOMEM;

    struct softnic_end *end = softnic_fabric_add_end();
    uint32_t handle;

    if (!end)
        return ENOMEM;

    struct softnic_qp *qp = add_object(sizeof(*qp), &handle);

    *qp = (struct softnic_qp){
        .cq = cq,
        .end = end,
        .ring = (char *)queue->buf_addr + ((size_t)queue->rq_wqe_count << queue->rq_wqe_shift),
        .doorbell = (void *)queue->db_addr,
        .handle = handle,
        .blocks = queue->sq_wqe_count,
        .user_index = queue->uidx,
        .lags = !cq->qp_count,
        .device = device,
    };
    end->owner = (struct softnic_owner){ getpid(), request->pd_handle };
    if (!cq->qp_count++) {
        cq->domain = objects[request->pd_handle];
        cq->domain->cq_count++;
        cq->own_doorbell = queue->flags & (MLX5_QP_FLAG_BFREG_INDEX | MLX5_QP_FLAG_UAR_PAGE_INDEX);
        softnic_counts.own_doorbells += cq->own_doorbell;
    }
    softnic_counts.open_qps++;
    softnic_counts.created_qps++;
    softnic_counts.queue_bytes += locked_bytes(qp);
    *answer = (struct ib_uverbs_create_qp_resp){
        .qp_handle = handle,
        .qpn = end->number,
        .max_send_wr = request->max_send_wr,
        .max_recv_wr = request->max_recv_wr,
        .max_send_sge = request->max_send_sge,
        .max_recv_sge = request->max_recv_sge,
        .max_inline_data = request->max_inline_data,
    };
    ((struct mlx5_ib_create_qp_resp *)(answer + 1))->bfreg_index = 1;
    return 0;
}

int softnic_destroy_qp(uint32_t handle)
{
    struct softnic_qp *qp = objects[handle];
    struct softnic_cq *cq = qp->cq;

    if (qp->waits)
        TAILQ_REMOVE(&cq->waiting, qp, waiting);
    if (!--cq->qp_count) {
        cq->domain->cq_count--;
        softnic_counts.own_doorbells -= cq->own_doorbell;
    }
    qp->end->state = IBV_QPS_RESET;
    qp->end->number = 0;
    softnic_counts.open_qps--;
    softnic_counts.queue_bytes -= locked_bytes(qp);
    softnic_counts.executed += qp->executed;
    softnic_counts.used_qps += qp->executed > 0;
    softnic_counts.misses += qp->misses;
    return remove_object(handle);
}
