/* Connects QPs with the addresses that came through the coordinator. */
#include <errno.h>
#include <math.h>
#include <string.h>

#include "base/alloc.h"
#include "base/random.h"
#include "base/units.h"
#include "probes/engine/verbs/endpoint.h"

enum {
    /* NCCL's ACK timeout is 4.3 s. Software RDMA drops packets routinely, and gets 0.27 s. */
    NCCL_TIMEOUT = 20,
    SOFTWARE_TIMEOUT = 16,
    RETRIES = 7,
    RNR_TIMER = 12,
    MAX_READS = 128,
    MAX_FLOW_LABEL = 0xfffff,

    TO_INIT = IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS,
    TO_RTR = IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
             IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER,
    TO_RTS = IBV_QP_STATE | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_SQ_PSN |
             IBV_QP_MAX_QP_RD_ATOMIC,
};

bool rm_connect_sets_level(const struct rm_endpoint *endpoint)
{
    return endpoint->port.address.infiniband && endpoint->request.service_level >= 0;
}

/*
 * The ACK timeout is 4.096 us * 2^n, and a NIC may wait up to four times as long. All its tries
 * nominally fit in the stall timeout, so a path is called dead only after several of them.
 */
static int ack_timeout(const struct rm_endpoint *endpoint)
{
    int fitting = ilogb(endpoint->port.options->stall_timeout_s / (RETRIES + 1) / 4.096e-6);

    return RM_MIN(fitting, endpoint->software ? SOFTWARE_TIMEOUT : NCCL_TIMEOUT);
}

void rm_connect_tune(const struct rm_endpoint *endpoint, const struct rm_peer *peer,
                     struct ibv_qp_attr *attr)
{
    const struct ibv_device_attr *limits = &endpoint->port.device->limits;
    int served = RM_MIN(peer->address.max_reads, MAX_READS);

    attr->path_mtu = RM_MIN(endpoint->port.address.mtu, peer->address.mtu);
    attr->qp_access_flags = IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ;
    attr->max_dest_rd_atomic = RM_MIN(limits->max_qp_rd_atom, MAX_READS);
    attr->max_rd_atomic = RM_MIN(limits->max_qp_init_rd_atom, served);
    attr->timeout = ack_timeout(endpoint);
    attr->retry_cnt = attr->rnr_retry = RETRIES;
    attr->min_rnr_timer = RNR_TIMER;
    if (rm_connect_sets_level(endpoint))
        attr->ah_attr.sl = endpoint->request.service_level;
}

/*
 * ECMP hashes a RoCE packet's UDP source port, which the kernel takes from the flow label. Without
 * a label it takes the two QP numbers, which a device may use again as soon as they are free. So
 * each new connection gets a label of its own, the same at both ends. rdmacm does this itself.
 */
static uint32_t flow_label(const struct rm_end_request *request, int qp)
{
    struct rm_random random = { (uint64_t)(request->end / 2) << 32 | (uint32_t)qp };

    return 1 + (uint32_t)rm_random_below(&random, MAX_FLOW_LABEL);
}

bool rm_connect_move(struct ibv_qp *qp, struct ibv_qp_attr *attr, int mask,
                     struct rm_failure *failure)
{
    int cause = ibv_modify_qp(qp, attr, mask);

    if (!cause)
        return true;

    /* On RoCE this is where the kernel looks up the peer's MAC address. */
    if (cause == ETIMEDOUT || cause == ENETUNREACH || cause == EHOSTUNREACH)
        return rm_flow_fail(failure, BROKEN,
                            "no route to its peer: %s. Check that both rails' interfaces are up, "
                            "and ping one from the other.",
                            strerror(cause));
    return rm_flow_fail(
        failure, UNAVAILABLE,
        "connect a QP: %s. Check dmesg, and any --gid-index, --pkey, --mtu or --sl.",
        strerror(cause));
}

static bool move_to(struct ibv_qp *qp, struct ibv_qp_attr attr, enum ibv_qp_state state, int mask,
                    struct rm_failure *failure)
{
    attr.qp_state = state;
    return rm_connect_move(qp, &attr, mask, failure);
}

bool rm_connect_directly(struct rm_endpoint *endpoint, const struct rm_peer *peer,
                         struct rm_task *task)
{
    const struct rm_verbs_port *port = &endpoint->port;
    int first = endpoint->request.connected_qps;

    /* Both ends derive the PSN from the seed, so a late packet for an earlier QP is dropped. */
    uint32_t psn = (uint32_t)endpoint->request.seed * 0x9e3779b1U >> 8;
    struct ibv_qp_attr attr = { .port_num = port->number,
                                .pkey_index = port->pkey_index,
                                .ah_attr = rm_port_route(port, &peer->address),
                                .rq_psn = psn,
                                .sq_psn = psn };

    rm_connect_tune(endpoint, peer, &attr);
    for (int i = first; i < endpoint->queues.count; i++) {
        struct ibv_qp *qp = endpoint->queues.qps[i];

        attr.dest_qp_num = json_integer_value(json_array_get(peer->qp_numbers, i - first));
        if (!port->address.infiniband)
            attr.ah_attr.grh.flow_label = flow_label(&endpoint->request, i);
        if (!rm_deadlines_check(task->deadlines, rm_now_s(), &task->failure) ||
            !move_to(qp, attr, IBV_QPS_INIT, TO_INIT, &task->failure) ||
            !move_to(qp, attr, IBV_QPS_RTR, TO_RTR, &task->failure) ||
            !move_to(qp, attr, IBV_QPS_RTS, TO_RTS, &task->failure))
            return false;
    }
    return true;
}
