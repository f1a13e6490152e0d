/* The null device's QPs and completion queues. */
#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "tests/support/nullverbs/nullverbs.h"

enum { MISS_NS = 2000, PAGE_BYTES = 4096 };

struct null_qp {
    struct ibv_qp_ex verbs;
    uint32_t head, tail, depth; /* requests posted, and retired */
    int failure;                /* of the ibv_wr_* calls since wr_start */
    bool signals_all, reading, slow, dropped;
    char *remote;
    long last_visit, locked_bytes, laps; /* `laps` counts the times that `head` wrapped */
    struct ibv_qp_cap cap;
};

struct completion {
    struct null_qp *qp;
    uint64_t id;
    uint32_t head; /* all of the QP's requests before this are retired with it */
};

struct null_cq {
    struct ibv_cq verbs;
    uint32_t written, read, mask;
    struct null_qp *laggard;
    long polls;
    struct completion ring[];
};

struct ibv_qp_attr nullverbs_last_attr[NULLVERBS_MOST_DEVICES];

static long clock_ns(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000000L + now.tv_nsec;
}

/* A wait that another process lengthened shortens the next ones, so load does not move the knee. */
__attribute__((noinline)) static void take_time(struct null_qp *qp)
{
    static _Thread_local long visits, due_ns;
    long start_ns = clock_ns(), waited_ns = 0;

    due_ns += NULLVERBS_HIT_NS;
    if (!visits || qp->last_visit != visits) {
        bool cached =
            qp->last_visit && qp->last_visit < visits && visits - qp->last_visit < nullverbs.cache;

        due_ns += cached ? 0 : MISS_NS;
        nullverbs_counts.misses += !cached;
        qp->last_visit = ++visits;
    }
    while (waited_ns < due_ns)
        waited_ns = clock_ns() - start_ns;
    due_ns -= waited_ns;
}

static inline int accept_request(struct null_qp *qp, uint64_t id, unsigned flags)
{
    struct null_cq *cq = (struct null_cq *)qp->verbs.qp_base.send_cq;

    if (qp->head - qp->tail >= qp->depth)
        return ENOMEM;
    if (qp->slow)
        take_time(qp);
    qp->laps += ++qp->head == 0;
    if (!(flags & IBV_SEND_SIGNALED) && !qp->signals_all)
        return 0;
    if (cq->written - cq->read >= (uint32_t)cq->verbs.cqe) {
        fputs("nullverbs: a completion queue overflowed\n", stderr);
        abort();
    }
    cq->ring[cq->written++ & cq->mask] = (struct completion){ qp, id, qp->head };
    return 0;
}

/* One at a time, since QPs of several threads may share their memory. */
__attribute__((noinline)) static void deliver(struct null_qp *qp, char *local, size_t bytes)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    char *to = qp->reading ? local : qp->remote;

    pthread_mutex_lock(&lock);
    memcpy(to, qp->reading ? qp->remote : local, bytes);
    to[bytes - 1] ^= nullverbs.corrupt != 0;
    pthread_mutex_unlock(&lock);
}

static int post_send(struct ibv_qp *verbs, struct ibv_send_wr *request, struct ibv_send_wr **bad)
{
    struct null_qp *qp = (struct null_qp *)verbs;

    for (; request; request = request->next) {
        int cause = accept_request(qp, request->wr_id, request->send_flags);

        if (cause) {
            *bad = request;
            return cause;
        }
        if (nullverbs.deliver) {
            qp->reading = request->opcode == IBV_WR_RDMA_READ;
            qp->remote = (char *)(uintptr_t)request->wr.rdma.remote_addr;
            deliver(qp, (char *)(uintptr_t)request->sg_list->addr, request->sg_list->length);
        }
    }
    return 0;
}

static int post_recv(struct ibv_qp *qp, struct ibv_recv_wr *request, struct ibv_recv_wr **bad)
{
    *bad = request;
    return EOPNOTSUPP;
}

/* Moves the completions that are not yet due behind the others, and counts those others. */
__attribute__((noinline)) static uint32_t hold_back(struct null_cq *cq, uint32_t ready)
{
    bool due = ++cq->polls % nullverbs.lag == 0;
    uint32_t through = 0;

    if (ready && !cq->laggard)
        cq->laggard = cq->ring[cq->read & cq->mask].qp;
    for (uint32_t i = 0; i < ready; i++) {
        struct completion completion = cq->ring[(cq->read + i) & cq->mask];

        if (completion.qp == cq->laggard && !due)
            continue;
        if (completion.qp == cq->laggard) {
            nullverbs_counts.lagged++;
            due = false;
        }
        for (uint32_t at = cq->read + i; at != cq->read + through; at--)
            cq->ring[at & cq->mask] = cq->ring[(at - 1) & cq->mask];
        cq->ring[(cq->read + through++) & cq->mask] = completion;
    }
    return through;
}

static int poll_cq(struct ibv_cq *verbs, int most, struct ibv_wc *out)
{
    struct null_cq *cq = (struct null_cq *)verbs;
    enum ibv_wc_status status = nullverbs.refuse ? IBV_WC_RETRY_EXC_ERR : IBV_WC_SUCCESS;
    uint32_t ready = nullverbs.stall ? 0 : cq->written - cq->read;

    if (nullverbs.lag)
        ready = hold_back(cq, ready);

    int count = ready < (uint32_t)most ? (int)ready : most;

    for (int i = 0; i < count; i++) {
        const struct completion *completion = &cq->ring[(cq->read + i) & cq->mask];

        completion->qp->tail = completion->head;
        out[i].wr_id = completion->id;
        out[i].status = completion->qp->dropped ? IBV_WC_RETRY_EXC_ERR : status;
        out[i].opcode = IBV_WC_RDMA_WRITE;
        out[i].vendor_err = 0;
    }
    cq->read += count;
    return count;
}

const struct ibv_context_ops nullverbs_ops = { .post_send = post_send,
                                               .post_recv = post_recv,
                                               .poll_cq = poll_cq };

static void call_start(struct ibv_qp_ex *verbs)
{
    ((struct null_qp *)verbs)->failure = 0;
}

static int call_complete(struct ibv_qp_ex *verbs)
{
    return ((struct null_qp *)verbs)->failure;
}

static inline void call_operation(struct null_qp *qp, uint64_t remote, bool reading)
{
    qp->remote = (char *)(uintptr_t)remote;
    qp->reading = reading;
    qp->failure |= accept_request(qp, qp->verbs.wr_id, qp->verbs.wr_flags);
}

static void call_write(struct ibv_qp_ex *verbs, uint32_t key, uint64_t remote)
{
    call_operation((struct null_qp *)verbs, remote, false);
}

static void call_read(struct ibv_qp_ex *verbs, uint32_t key, uint64_t remote)
{
    call_operation((struct null_qp *)verbs, remote, true);
}

static void call_piece(struct ibv_qp_ex *verbs, uint32_t key, uint64_t local, uint32_t bytes)
{
    if (nullverbs.deliver)
        deliver((struct null_qp *)verbs, (char *)(uintptr_t)local, bytes);
}

static void call_pieces(struct ibv_qp_ex *verbs, size_t count, const struct ibv_sge *pieces)
{
    call_piece(verbs, pieces->lkey, pieces->addr, pieces->length);
}

static void call_inline(struct ibv_qp_ex *verbs, void *local, size_t bytes)
{
    call_piece(verbs, 0, (uintptr_t)local, bytes);
}

/* mlx5 rounds a send queue up to a power of two, and locks whole pages. */
static long locked_bytes(const struct ibv_qp_init_attr_ex *attr)
{
    uint64_t lean = IBV_QP_EX_WITH_RDMA_WRITE | IBV_QP_EX_WITH_RDMA_READ;
    bool small = attr->comp_mask & IBV_QP_INIT_ATTR_SEND_OPS_FLAGS &&
                 !(attr->send_ops_flags & ~lean) && attr->cap.max_inline_data <= 28;
    long bytes = PAGE_BYTES;

    while (bytes < attr->cap.max_send_wr * (small ? 64L : 256L))
        bytes *= 2;
    return bytes;
}

struct ibv_qp *nullverbs_create_qp(struct ibv_context *context, struct ibv_qp_init_attr_ex *attr)
{
    static atomic_uint numbers = 0x100;

    errno = EOPNOTSUPP;
    if (nullverbs.no_calls && attr->comp_mask & IBV_QP_INIT_ATTR_SEND_OPS_FLAGS)
        return NULL;

    bool too_many = ++nullverbs_counts.open_qps > nullverbs.qp_limit && nullverbs.qp_limit;
    struct null_qp *qp = too_many ? NULL : malloc(sizeof(*qp));

    if (!qp) {
        nullverbs_counts.open_qps--;
        errno = ENOMEM;
        return NULL;
    }
    *qp = (struct null_qp){
        .verbs = { .qp_base = { .context = context,
                                .pd = attr->pd,
                                .send_cq = attr->send_cq,
                                .recv_cq = attr->recv_cq,
                                .qp_num = numbers++,
                                .qp_type = attr->qp_type },
                   .wr_start = call_start,
                   .wr_rdma_write = call_write,
                   .wr_rdma_read = call_read,
                   .wr_set_sge = call_piece,
                   .wr_set_sge_list = call_pieces,
                   .wr_set_inline_data = call_inline,
                   .wr_complete = call_complete },
        .signals_all = attr->sq_sig_all,
        .slow = nullverbs.cache,
        .locked_bytes = locked_bytes(attr),
        .cap = attr->cap,
    };
    nullverbs_counts.created_qps++;
    nullverbs_counts.queue_bytes += qp->locked_bytes;
    return &qp->verbs.qp_base;
}

struct ibv_qp *ibv_create_qp(struct ibv_pd *domain, struct ibv_qp_init_attr *plain)
{
    struct ibv_qp_init_attr_ex attr = { .comp_mask = IBV_QP_INIT_ATTR_PD, .pd = domain };

    memcpy(&attr, plain, offsetof(struct ibv_qp_init_attr_ex, comp_mask));
    return nullverbs_create_qp(domain->context, &attr);
}

struct ibv_qp_ex *ibv_qp_to_qp_ex(struct ibv_qp *qp)
{
    return (struct ibv_qp_ex *)qp;
}

/* A QP takes requests only once it has been through INIT, RTR and RTS in turn. */
int ibv_modify_qp(struct ibv_qp *verbs, struct ibv_qp_attr *attr, int mask)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    struct null_qp *qp = (struct null_qp *)verbs;

    if (attr->qp_state <= IBV_QPS_RTS && attr->qp_state != verbs->state + 1)
        return EINVAL;
    verbs->state = attr->qp_state;
    if (mask & IBV_QP_AV)
        qp->dropped = nullverbs.dropped_levels >> attr->ah_attr.sl & 1;
    qp->depth = verbs->state == IBV_QPS_RTS ? qp->cap.max_send_wr : 0;
    pthread_mutex_lock(&lock);
    nullverbs_last_attr[nullverbs_device_number(verbs->context)] = *attr;
    pthread_mutex_unlock(&lock);
    return 0;
}

int ibv_query_qp(struct ibv_qp *verbs, struct ibv_qp_attr *attr, int mask,
                 struct ibv_qp_init_attr *created)
{
    attr->qp_state = verbs->state;
    attr->cap = created->cap = ((struct null_qp *)verbs)->cap;
    return 0;
}

int ibv_destroy_qp(struct ibv_qp *verbs)
{
    struct null_qp *qp = (struct null_qp *)verbs;

    nullverbs_counts.posted += (qp->laps << 32) + qp->head;
    nullverbs_counts.used_qps += qp->head != 0;
    nullverbs_counts.queue_bytes -= qp->locked_bytes;
    nullverbs_counts.open_qps--;
    free(qp);
    return 0;
}

struct ibv_cq *ibv_create_cq(struct ibv_context *context, int depth, void *user,
                             struct ibv_comp_channel *channel, int vector)
{
    uint32_t slots = 1;

    while (slots < (uint32_t)depth)
        slots *= 2;

    struct null_cq *cq = calloc(1, sizeof(*cq) + slots * sizeof(*cq->ring));

    if (!cq)
        return NULL;
    cq->verbs.context = context;
    cq->verbs.cqe = depth;
    cq->mask = slots - 1;
    return &cq->verbs;
}

int ibv_destroy_cq(struct ibv_cq *cq)
{
    free(cq);
    return 0;
}
