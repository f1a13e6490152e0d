/* Completion queues, doorbells and QPs, sized from the window. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/units.h"
#include "probes/engine/verbs/endpoint.h"

/* What fits in mlx5's smallest request, of 64 bytes, beside the control and address parts. */
enum { INLINE_BYTES = 28 };

static int divide_up(int a, int b)
{
    return (a + b - 1) / b;
}

void rm_queues_plan(struct rm_endpoint *endpoint, int threads)
{
    const struct ibv_device_attr *limits = &endpoint->port.device->limits;
    const struct rm_end_request *order = &endpoint->order;

    /* With one QP active it holds the whole window, which therefore fits one QP at every count. */
    int most_visits = RM_MIN(limits->max_qp_wr / order->burst, limits->max_cqe);
    int lane_count = RM_MIN(threads, most_visits);

    endpoint->queues = (struct rm_queues){
        .lanes = rm_alloc(lane_count, sizeof(struct rm_lane)),
        .lane_count = lane_count,
        .burst = order->burst,
        .visits = RM_MAX(RM_MIN(order->window / order->burst, most_visits), lane_count),
        .extended = endpoint->port.options->post != RM_POST_LIST,
        .inline_bytes = INLINE_BYTES,
    };
}

/*
 * The most visits that a QP can have outstanding. It is active only when all before it are, and
 * then shares the window with them. So one set of QPs serves every count, and the depths of n QPs
 * add up to about window * ln(n) + n * burst.
 */
static int visits_of(const struct rm_queues *queues, int qp)
{
    int lanes = RM_MIN(qp + 1, queues->lane_count);

    return divide_up(divide_up(queues->visits, lanes), qp / queues->lane_count + 1);
}

static bool open_lane(struct rm_endpoint *endpoint, int number)
{
    struct rm_lane *lane = &endpoint->queues.lanes[number];
    struct ibv_context *context = endpoint->domain->context;

    if (lane->cq)
        return true;

    /* A QP that fails completes its unsignalled requests too. */
    int messages = visits_of(&endpoint->queues, number) * endpoint->queues.burst;

    lane->cq = ibv_create_cq(context, RM_MIN(messages, endpoint->port.device->limits.max_cqe), NULL,
                             NULL, 0);
    if (!lane->cq)
        return false;

    /* Threads that share a doorbell take its lock, and that makes a false knee. */
    lane->thread_domain = ibv_alloc_td(context, &(struct ibv_td_init_attr){ 0 });
    if (lane->thread_domain) {
        struct ibv_parent_domain_init_attr attr = { .pd = endpoint->domain,
                                                    .td = lane->thread_domain };

        lane->parent_domain = ibv_alloc_parent_domain(context, &attr);
    }
    return true;
}

/*
 * Naming the two operations shrinks an mlx5 request from 256 bytes to 64. sq_sig_all stays off:
 * with it mlx5 delivers small reads through the completion, and the CPU would write to GPU memory.
 */
static struct ibv_qp *create_qp(const struct rm_endpoint *endpoint, int number)
{
    const struct rm_queues *queues = &endpoint->queues;
    const struct rm_lane *lane = &queues->lanes[number % queues->lane_count];
    struct ibv_qp_init_attr_ex attr = {
        .qp_type = IBV_QPT_RC,
        .send_cq = lane->cq,
        .recv_cq = lane->cq,
        .cap = { .max_send_wr = visits_of(queues, number) * queues->burst,
                 .max_send_sge = 1,
                 .max_inline_data = queues->inline_bytes },
        .pd = lane->parent_domain ? lane->parent_domain : endpoint->domain,
        .comp_mask = IBV_QP_INIT_ATTR_PD,
    };

    if (queues->extended) {
        attr.comp_mask |= IBV_QP_INIT_ATTR_SEND_OPS_FLAGS;
        attr.send_ops_flags = IBV_QP_EX_WITH_RDMA_WRITE | IBV_QP_EX_WITH_RDMA_READ;
    }
    return ibv_create_qp_ex(endpoint->domain->context, &attr);
}

/* The first QP finds out what the device lacks. */
static struct ibv_qp *create_first_qp(struct rm_endpoint *endpoint)
{
    struct rm_queues *queues = &endpoint->queues;
    struct ibv_qp *qp = create_qp(endpoint, 0);

    if (!qp && errno != ENOMEM && queues->extended) {
        queues->extended = false;
        qp = create_qp(endpoint, 0);
    }
    if (!qp && errno != ENOMEM) {
        queues->inline_bytes = 0;
        qp = create_qp(endpoint, 0);
    }
    return qp;
}

static bool report_limit(const struct rm_endpoint *endpoint, int cause, struct rm_trouble *trouble)
{
    int count = endpoint->queues.count, most = endpoint->port.device->limits.max_qp;

    if (count == 0)
        return rm_trouble(trouble, UNAVAILABLE, "create a reliable connection's queues: %s. %s",
                          strerror(cause),
                          rm_memlock_remedy(cause, "Check dmesg, and rdma resource show.").text);
    return rm_trouble(
        trouble, QP_LIMIT, "only %s QPs could be created, of the device's %s: %s. %s",
        rm_show_count(count).text, rm_show_count(most).text, strerror(cause),
        rm_memlock_remedy(cause, "See who holds the others with rdma resource show.").text);
}

bool rm_queues_grow(struct rm_endpoint *endpoint, const struct rm_bounds *bounds,
                    struct rm_trouble *trouble)
{
    struct rm_queues *queues = &endpoint->queues;

    while (queues->count < endpoint->order.open_qps) {
        int number = queues->count;
        struct ibv_qp *qp = NULL;

        if (!rm_bounds_allow(bounds, rm_now_s(), trouble))
            return false;
        if (open_lane(endpoint, number % queues->lane_count))
            qp = number ? create_qp(endpoint, number) : create_first_qp(endpoint);
        if (!qp)
            return report_limit(endpoint, errno, trouble);
        *RM_APPEND(queues->qps, queues->count) = qp;
    }
    return true;
}

void rm_queues_clear(struct rm_queues *queues)
{
    for (int i = 0; i < queues->count; i++)
        ibv_destroy_qp(queues->qps[i]);
    for (int i = 0; i < queues->lane_count; i++) {
        struct rm_lane *lane = &queues->lanes[i];

        if (lane->parent_domain)
            ibv_dealloc_pd(lane->parent_domain);
        if (lane->thread_domain)
            ibv_dealloc_td(lane->thread_domain);
        if (lane->cq)
            ibv_destroy_cq(lane->cq);
    }
    free(queues->lanes);
    free(queues->qps);
    *queues = (struct rm_queues){ 0 };
}
