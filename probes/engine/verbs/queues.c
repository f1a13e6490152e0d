/*
 * Completion queues, doorbells and QPs, sized from the window.
 *
 * By those sizes, 16,384 QPs with a window of 32,768 and bursts of 32 lock under 96 MiB. The kernel
 * counts whole pages for each queue, so with 64 KiB pages they count as 1 GiB, unless they are
 * posted to directly, when the rings share pages.
 */
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/units.h"
#include "probes/engine/verbs/endpoint.h"
#include "probes/engine/verbs/mlx5/kernel.h"

enum { MELLANOX_OUI = 0x02c9, MELLANOX_PCI = 0x15b3 };

static int divide_up(int a, int b)
{
    return (a + b - 1) / b;
}

/*
 * Only mlx5 gains from the ibv_wr_* calls, by smaller requests. Others have had faults in them:
 * Broadcom's provider, in rdma-core 56 to 64, writes the header of only a chain's last request.
 */
static bool calls_help(const struct ibv_device_attr *device)
{
    return device->vendor_id == MELLANOX_OUI || device->vendor_id == MELLANOX_PCI;
}

static enum rm_poster_kind choose_poster(const struct rm_endpoint *endpoint)
{
    enum rm_poster_kind wanted = endpoint->request.poster;

    if (wanted == RM_POSTER_DIRECT && endpoint->port.options->post != RM_POST_DIRECT)
        return RM_POSTER_VERBS;
    return wanted != RM_POSTER_VERBS && calls_help(&endpoint->port.device->limits) &&
                   rm_mlx5_is_supported(endpoint->port.device)
               ? wanted
               : RM_POSTER_VERBS;
}

void rm_queues_plan(struct rm_endpoint *endpoint, int threads)
{
    const struct ibv_device_attr *limits = &endpoint->port.device->limits;
    const struct rm_end_request *request = &endpoint->request;

    /* A single active QP holds the whole window, so the window is capped at one QP's depth. */
    int max_chains = RM_MIN(limits->max_qp_wr / request->burst, limits->max_cqe);
    int thread_count = RM_MIN(threads, max_chains);
    enum rm_poster_kind poster = choose_poster(endpoint);

    endpoint->queues = (struct rm_queues){
        .per_thread = rm_alloc(thread_count, sizeof(struct rm_thread_queues)),
        .thread_count = thread_count,
        .burst = request->burst,
        .chains = RM_MAX(RM_MIN(request->window / request->burst, max_chains), thread_count),
        .extended = poster != RM_POSTER_VERBS ||
                    (endpoint->port.options->post != RM_POST_LIST && calls_help(limits)),
        .poster = poster,
        .arena = poster == RM_POSTER_VERBS ? NULL : rm_alloc(1, sizeof(struct rm_arena)),
        .inline_bytes = RM_MLX5_INLINE_BYTES,
    };
}

/*
 * The most chains that a QP can have outstanding. A QP is active only when all lower-numbered QPs
 * are, and shares the window with them. So one set of QPs serves every QP count, and the depths of
 * n QPs add up to about window * ln(n) + n * burst.
 */
static int max_chains_of(const struct rm_queues *queues, int qp)
{
    int threads = RM_MIN(qp + 1, queues->thread_count);

    return divide_up(divide_up(queues->chains, threads), qp / queues->thread_count + 1);
}

/* Threads that share a doorbell contend for its lock, which would look like a knee. */
static void open_doorbell(struct rm_endpoint *endpoint, struct rm_thread_queues *own)
{
    struct ibv_context *context = endpoint->domain->context;
    struct ibv_parent_domain_init_attr attr = { .pd = endpoint->domain };

    own->arena_user.arena = endpoint->queues.arena;
    if (endpoint->queues.arena)
        rm_arena_serve(&own->arena_user, &attr);
    attr.td = own->thread_domain = ibv_alloc_td(context, &(struct ibv_td_init_attr){ 0 });
    if (own->thread_domain)
        own->parent_domain = ibv_alloc_parent_domain(context, &attr);
}

static bool open_thread_queues(struct rm_endpoint *endpoint, int number)
{
    struct rm_queues *queues = &endpoint->queues;
    struct rm_thread_queues *own = &queues->per_thread[number];
    struct ibv_context *context = endpoint->domain->context;

    /* A QP that fails completes its unsignalled requests too. */
    int entries = RM_MIN(max_chains_of(queues, number) * queues->burst,
                         endpoint->port.device->limits.max_cqe);

    if (own->cq)
        return true;
    if (!own->thread_domain)
        open_doorbell(endpoint, own);
    if (!queues->arena)
        return (own->cq = ibv_create_cq(context, entries, NULL, NULL, 0));
    if (!own->parent_domain)
        return false;
    if (queues->poster == RM_POSTER_GPU &&
        !(own->mailbox = rm_arena_take(queues->arena, sizeof(*own->mailbox), 1)))
        return false;

    struct ibv_cq_init_attr_ex attr = { .cqe = entries,
                                        .comp_mask = IBV_CQ_INIT_ATTR_MASK_PD,
                                        .parent_domain = own->parent_domain };

    return (own->cq = ibv_cq_ex_to_cq(ibv_create_cq_ex(context, &attr)));
}

/*
 * Declaring only write and read shrinks an mlx5 WQE from 256 bytes to 64. sq_sig_all stays off:
 * with it mlx5 returns small reads inside the CQE, and the CPU would copy them to GPU memory.
 */
static struct ibv_qp *create_qp(const struct rm_endpoint *endpoint, int number)
{
    const struct rm_queues *queues = &endpoint->queues;
    const struct rm_thread_queues *own = &queues->per_thread[number % queues->thread_count];
    struct ibv_qp_init_attr_ex attr = {
        .qp_type = IBV_QPT_RC,
        .send_cq = own->cq,
        .recv_cq = own->cq,
        .cap = { .max_send_wr = max_chains_of(queues, number) * queues->burst,
                 .max_send_sge = 1,
                 .max_inline_data = queues->inline_bytes },
        .pd = own->parent_domain ? own->parent_domain : endpoint->domain,
        .comp_mask = IBV_QP_INIT_ATTR_PD,
    };

    if (queues->extended) {
        attr.comp_mask |= IBV_QP_INIT_ATTR_SEND_OPS_FLAGS;
        attr.send_ops_flags = IBV_QP_EX_WITH_RDMA_WRITE | IBV_QP_EX_WITH_RDMA_READ;
    }
    return ibv_create_qp_ex(endpoint->domain->context, &attr);
}

/* The first QP detects whether the device supports ibv_wr_* calls and inline data. */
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

static bool report_limit(const struct rm_endpoint *endpoint, int cause, struct rm_failure *failure)
{
    int count = endpoint->queues.count, max_qps = endpoint->port.device->limits.max_qp;

    /* Verbs may still work where a thread gets no doorbell of its own. */
    if (count == 0 || (endpoint->queues.arena && count < endpoint->queues.thread_count))
        return rm_flow_fail(failure, UNAVAILABLE, "create a reliable connection's queues: %s. %s",
                            strerror(cause),
                            rm_memlock_remedy(cause, "Check dmesg, and rdma resource show.").text);
    return rm_flow_fail(
        failure, QP_LIMIT, "only %s QPs could be created, of the device's %s: %s. %s",
        rm_show_count(count).text, rm_show_count(max_qps).text, strerror(cause),
        rm_memlock_remedy(cause, "See who holds the others with rdma resource show.").text);
}

bool rm_queues_grow(struct rm_endpoint *endpoint, struct rm_task *task)
{
    struct rm_queues *queues = &endpoint->queues;

    while (queues->count < endpoint->request.open_qps) {
        int number = queues->count;
        struct ibv_qp *qp = NULL;

        if (!rm_deadlines_check(task->deadlines, rm_now_s(), &task->failure))
            return false;
        if (open_thread_queues(endpoint, number % queues->thread_count))
            qp = number ? create_qp(endpoint, number) : create_first_qp(endpoint);
        if (!qp)
            return report_limit(endpoint, errno, &task->failure);
        *RM_APPEND(queues->qps, queues->count) = qp;
    }
    return true;
}

void rm_queues_clear(struct rm_queues *queues)
{
    for (int i = 0; i < queues->count; i++)
        ibv_destroy_qp(queues->qps[i]);
    for (int i = 0; i < queues->thread_count; i++) {
        struct rm_thread_queues *own = &queues->per_thread[i];

        if (own->cq)
            ibv_destroy_cq(own->cq);
        if (own->parent_domain)
            ibv_dealloc_pd(own->parent_domain);
        if (own->thread_domain)
            ibv_dealloc_td(own->thread_domain);
    }
    rm_arena_destroy(queues->arena);
    free(queues->per_thread);
    free(queues->qps);
    *queues = (struct rm_queues){ 0 };
}
