#include "lab/softnic/nic.h"

#include <endian.h>
#include <infiniband/mlx5dv.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "lab/softnic/request.h"
#include "lab/softnic/softnic.h"

enum {
    MISS_MESSAGES = 2,
    LOST_REQUEST = 200,
    POLL_BYTES = 1 << 20, /* copied in one poll, so that a backlog does not hold up the caller */
};

static bool is_paced(void)
{
    return softnic.gbps || softnic.msgs_per_s;
}

static void make_room(struct softnic_cq *cq)
{
    uint32_t capacity = cq->capacity ? 2 * cq->capacity : 64;

    if (!(cq->rung = realloc(cq->rung, capacity * sizeof(*cq->rung))))
        softnic_die("out of memory");
    memcpy(cq->rung + cq->capacity, cq->rung, cq->first * sizeof(*cq->rung));
    cq->capacity = capacity;
}

void softnic_ring_until(struct softnic_qp *qp, uint16_t until)
{
    struct softnic_cq *cq = qp->cq;

    softnic_clock_join(&cq->domain->meeting);
    if (cq->count == cq->capacity)
        make_room(cq);
    cq->rung[(cq->first + cq->count++) & (cq->capacity - 1)] = (struct softnic_doorbell){
        .qp = qp->handle,
        .until = until,
        .rung_s = is_paced() ? softnic_now_s() : 0,
    };

    /* An idle link owes nothing, even to a thread whose virtual clock ran ahead. */
    if (cq->count == 1)
        cq->free_s = 0;
}

void softnic_ring(struct softnic_qp *qp)
{
    softnic_ring_until(qp, qp->cq->direct_count ? qp->taken : be32toh(qp->doorbell[MLX5_SND_DBR]));
}

static void wait_for(struct softnic_qp *qp, double seconds)
{
    qp->waits = true;
    qp->resume_s = softnic_now_s() + seconds;
    TAILQ_INSERT_TAIL(&qp->cq->waiting, qp, waiting);
}

static void resume(struct softnic_qp *qp)
{
    if (qp->waits)
        TAILQ_REMOVE(&qp->cq->waiting, qp, waiting);
    qp->waits = false;
    softnic_ring(qp);
}

void softnic_flush(struct softnic_qp *qp)
{
    qp->end->state = IBV_QPS_ERR;
    if (qp->done != (uint16_t)be32toh(qp->doorbell[MLX5_SND_DBR]))
        resume(qp);
}

/* How long the next request waits to run or fail. A NIC takes twice the nominal timeout. */
static double delay_s(struct softnic_qp *qp, bool answered)
{
    static atomic_long requests;
    double timeout_s = qp->attr.timeout ? 2 * 4.096e-6 * (1U << qp->attr.timeout) : INFINITY;

    if (!answered)
        return softnic.no_retries ? 0 : timeout_s * (qp->attr.retry_cnt + 1);
    if (softnic.loss && ++requests == LOST_REQUEST)
        return timeout_s;
    return qp->lags ? softnic.lag_s : 0;
}

/* Exact for QPs that take turns. */
static bool misses_cache(const struct softnic_qp *qp)
{
    long age = qp->cq->visits - qp->last_visit;

    return softnic.cache && (!qp->last_visit || age * qp->cq->domain->cq_count >= softnic.cache);
}

static double duration_s(const struct softnic_qp *qp, const struct softnic_end *responder,
                         uint32_t bytes)
{
    double gbps = responder->gbps ? fmin(responder->gbps, qp->end->gbps) : qp->end->gbps;
    double message_s = softnic.msgs_per_s ? 1 / softnic.msgs_per_s : 0;

    return qp->cq->domain->cq_count *
           fmax(gbps ? bytes * 8e-9 / gbps : 0, message_s * (1 + MISS_MESSAGES * misses_cache(qp)));
}

/* Takes the link for a request. False if the request would not have ended by now. */
static bool transmit(struct softnic_qp *qp, const struct softnic_end *responder, uint32_t bytes,
                     double rung_s)
{
    struct softnic_cq *cq = qp->cq;

    if (is_paced()) {
        double end_s = fmax(cq->free_s, rung_s) + duration_s(qp, responder, bytes);

        if (end_s > softnic_now_s()) {
            cq->due_s = end_s;
            return false;
        }
        cq->free_s = end_s;
    }
    qp->misses += misses_cache(qp);
    if (!qp->last_visit || qp->last_visit != cq->visits)
        qp->last_visit = ++cq->visits;
    return true;
}

/* Runs a QP's next request, or makes the QP wait. False if the link is busy. */
static bool advance(struct softnic_qp *qp, double rung_s, long *moved_bytes)
{
    struct softnic_request request = softnic_request_read(qp);
    int syndrome = MLX5_CQE_SYNDROME_WR_FLUSH_ERR;

    if (qp->end->state == IBV_QPS_RTS) {
        struct softnic_end *responder = softnic_fabric_responder(qp->end);
        double wait_s = qp->has_waited ? 0 : delay_s(qp, responder);

        qp->has_waited = true;
        if (wait_s) {
            softnic_counts.lagged += wait_s == softnic.lag_s;
            wait_for(qp, wait_s);
            return true;
        }
        if (responder && !transmit(qp, responder, request.bytes, rung_s))
            return false;
        syndrome = softnic_request_execute(qp, &request, responder);
        *moved_bytes += softnic.no_copy ? 0 : request.bytes;
    }
    qp->has_waited = false;
    if (syndrome)
        qp->end->state = IBV_QPS_ERR;
    softnic_request_retire(qp, &request, syndrome);
    return true;
}

/* A doorbell that was rung before its QP resumed may lie behind the next request. */
static bool has_work(const struct softnic_qp *qp, uint16_t until)
{
    return qp && !qp->waits && (uint16_t)(until - qp->done - 1) < qp->blocks;
}

void softnic_serve(struct softnic_cq *cq)
{
    long moved_bytes = 0;

    softnic_clock_tick();
    while (!TAILQ_EMPTY(&cq->waiting) && TAILQ_FIRST(&cq->waiting)->resume_s <= softnic_now_s())
        resume(TAILQ_FIRST(&cq->waiting));
    if (cq->due_s && cq->due_s > softnic_now_s())
        return;
    cq->due_s = 0;
    for (; cq->count; cq->count--, cq->first = (cq->first + 1) & (cq->capacity - 1)) {
        struct softnic_doorbell doorbell = cq->rung[cq->first];
        struct softnic_qp *qp = softnic_object(doorbell.qp);

        while (has_work(qp, doorbell.until)) {
            if (moved_bytes >= POLL_BYTES || !advance(qp, doorbell.rung_s, &moved_bytes))
                return;
        }
    }
}
