/* Posts and polls through libibverbs. */
#include <string.h>

#include "base/alloc.h"
#include "probes/engine/verbs/posting.h"

#define ALWAYS_INLINE inline __attribute__((always_inline))

enum payload { WRITE_INLINE, WRITE, READ };

static ALWAYS_INLINE void add_request(struct ibv_qp_ex *qp,
                                      const struct rm_request_template *message, uint32_t offset,
                                      enum payload payload)
{
    if (payload == READ)
        ibv_wr_rdma_read(qp, message->remote_key, message->remote + offset);
    else
        ibv_wr_rdma_write(qp, message->remote_key, message->remote + offset);
    if (payload == WRITE_INLINE)
        ibv_wr_set_inline_data(qp, message->local + offset, message->size_bytes);
    else
        ibv_wr_set_sge(qp, message->local_key, (uintptr_t)message->local + offset,
                       message->size_bytes);
}

/* Posts one chain. Only its last request is signalled, and its completion retires the others. */
static ALWAYS_INLINE int post_chain_by_calls(const struct rm_request_template *message,
                                             const struct rm_active_qp *active_qp, uint64_t id,
                                             enum payload payload)
{
    struct ibv_qp_ex *qp = active_qp->qp;
    uint32_t offset = active_qp->offset;

    ibv_wr_start(qp);
    qp->wr_id = id;
    qp->wr_flags = 0;
    for (int i = message->burst; i > 1; i--)
        add_request(qp, message, offset, payload);
    qp->wr_flags = IBV_SEND_SIGNALED;
    add_request(qp, message, offset, payload);
    return ibv_wr_complete(qp);
}

static ALWAYS_INLINE int post_chain_by_list(const struct rm_request_template *message,
                                            const struct rm_active_qp *active_qp, uint64_t id)
{
    struct ibv_send_wr *refused;

    message->sge->addr = (uintptr_t)message->local + active_qp->offset;
    for (int i = 0; i < message->burst; i++) {
        message->chain[i].wr_id = id;
        message->chain[i].wr.rdma.remote_addr = message->remote + active_qp->offset;
    }
    return ibv_post_send(active_qp->qp, message->chain, &refused);
}

/* Strict round-robin: a QP that lags stalls the others, so all QPs send equally often. */
static ALWAYS_INLINE int post_round_robin(struct rm_poster *poster, int limit, bool by_list,
                                          enum payload payload)
{
    const struct rm_request_template message = poster->message;
    struct rm_active_qp *active_qps = poster->active_qps;
    uint32_t next = poster->next, count = poster->qp_count, max_pending = poster->max_pending;
    int posted_now = 0;

    for (; posted_now < limit && active_qps[next].pending < max_pending; posted_now++) {
        int cause = by_list ? post_chain_by_list(&message, &active_qps[next], next)
                            : post_chain_by_calls(&message, &active_qps[next], next, payload);

        if (cause) {
            rm_failure_set(&poster->failure, RM_FLOW_BROKEN,
                           "post a request: %s. Check dmesg for driver errors.", strerror(cause));
            return -1;
        }
        active_qps[next].pending++;
        next = next + 1 == count ? 0 : next + 1;
    }
    poster->next = next;
    return posted_now;
}

static int post_inline(struct rm_poster *poster, int limit)
{
    return post_round_robin(poster, limit, false, WRITE_INLINE);
}

static int post_write(struct rm_poster *poster, int limit)
{
    return post_round_robin(poster, limit, false, WRITE);
}

static int post_read(struct rm_poster *poster, int limit)
{
    return post_round_robin(poster, limit, false, READ);
}

static int post_list(struct rm_poster *poster, int limit)
{
    return post_round_robin(poster, limit, true, WRITE); /* the prebuilt list has the real opcode */
}

static void build_chain(struct rm_request_template *message, enum payload payload)
{
    message->sge = rm_alloc(1, sizeof(*message->sge));
    message->sge->length = message->size_bytes;
    message->sge->lkey = message->local_key;
    message->chain = rm_alloc(message->burst, sizeof(*message->chain));
    for (int i = 0; i < message->burst; i++) {
        bool last = i + 1 == message->burst;

        message->chain[i] = (struct ibv_send_wr){
            .next = last ? NULL : &message->chain[i + 1],
            .sg_list = message->sge,
            .num_sge = 1,
            .opcode = payload == READ ? IBV_WR_RDMA_READ : IBV_WR_RDMA_WRITE,
            .send_flags =
                (last ? IBV_SEND_SIGNALED : 0) | (payload == WRITE_INLINE ? IBV_SEND_INLINE : 0),
            .wr.rdma.rkey = message->remote_key,
        };
    }
}

static int poll_cq(struct rm_poster *poster, uint32_t *qps)
{
    struct ibv_wc completions[RM_POLLED];
    int count = ibv_poll_cq(poster->cq, RM_POLLED, completions);

    if (count < 0)
        rm_failure_set(&poster->failure, RM_FLOW_BROKEN,
                       "the completion queue failed. Check dmesg for driver errors.");
    for (int i = 0; i < count; i++) {
        if (completions[i].status != IBV_WC_SUCCESS) {
            rm_report_completion(poster, completions[i].status, completions[i].vendor_err);
            return -1;
        }
        qps[i] = (uint32_t)completions[i].wr_id;
    }
    return count;
}

void rm_report_completion(struct rm_poster *poster, enum ibv_wc_status status, uint32_t vendor_code)
{
    const char *remedy = status == IBV_WC_RETRY_EXC_ERR
                             ? "Check the peer, and the cables and switches between them."
                             : "Check dmesg on both hosts, and ACS with railmap doctor.";

    rm_failure_set(&poster->failure, RM_FLOW_BROKEN, "a request failed: %s (vendor code 0x%x). %s",
                   ibv_wc_status_str(status), vendor_code, remedy);
}

void rm_post_by_verbs(struct rm_poster *poster)
{
    static int (*const by_calls[])(struct rm_poster *, int) = {
        [WRITE_INLINE] = post_inline, [WRITE] = post_write, [READ] = post_read
    };
    enum payload payload = poster->message.is_inline                    ? WRITE_INLINE
                           : poster->endpoint->request.op == RM_OP_READ ? READ
                                                                        : WRITE;

    poster->poll = poll_cq;
    if (!poster->endpoint->queues.extended) {
        poster->posting = RM_POSTING_LIST;
        poster->post = post_list;
        build_chain(&poster->message, payload);
        return;
    }
    poster->posting = RM_POSTING_CALLS;
    poster->post = by_calls[payload];
    for (uint32_t i = 0; i < poster->qp_count; i++)
        poster->active_qps[i].qp = ibv_qp_to_qp_ex(poster->active_qps[i].qp);
}
