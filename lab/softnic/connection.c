#include "lab/softnic/connection.h"

#include <errno.h>
#include <string.h>

#include "lab/softnic/nic.h"
#include "lab/softnic/port.h"
#include "lab/softnic/softnic.h"

enum { MAX_LEVEL = 15, MAX_TIMEOUT = 31 };

static int initialize(struct softnic_qp *qp, const struct ib_uverbs_modify_qp *request)
{
    const struct softnic_port *port = softnic_port(qp->device, request->port_num);

    if (!port || request->pkey_index >= port->attr.pkey_tbl_len)
        return EINVAL;
    qp->attr.port_num = request->port_num;
    qp->attr.pkey_index = request->pkey_index;
    qp->end->access = request->qp_access_flags;
    qp->end->pkey = port->pkeys[request->pkey_index];
    return 0;
}

static int make_ready_to_receive(struct softnic_qp *qp, const struct ib_uverbs_modify_qp *request)
{
    const struct softnic_port *port = softnic_port(qp->device, qp->attr.port_num);
    const struct ib_uverbs_qp_dest *route = &request->dest;
    struct softnic_end *end = qp->end;

    end->ethernet = port->attr.link_layer == IBV_LINK_LAYER_ETHERNET;
    end->needs_grh = port->attr.flags & IBV_QPF_GRH_REQUIRED;
    end->has_grh = route->is_global;
    end->own.lid = port->attr.lid;
    end->own.gid = port->gids[route->is_global ? route->sgid_index : 0];
    if (request->max_dest_rd_atomic > SOFTNIC_MAX_READS || route->sl > MAX_LEVEL ||
        (route->is_global ? !(end->own.gid.global.subnet_prefix | end->own.gid.global.interface_id)
                          : end->needs_grh))
        return EINVAL;
    if (route->is_global && route->sgid_index < softnic.first_gid)
        return ENODEV;
    end->sm_lid = port->attr.sm_lid;
    end->dead = port->attr.state != IBV_PORT_ACTIVE || request->path_mtu > port->attr.active_mtu ||
                (unsigned)softnic.dead_levels >> route->sl & 1;
    end->gbps = softnic.gbps;
    end->peer_number = request->dest_qp_num;
    end->peer = (struct softnic_address){ .psn = request->rq_psn, .lid = route->dlid };
    memcpy(&end->peer.gid, route->dgid, sizeof(route->dgid));
    qp->attr.dest = *route;
    qp->attr.path_mtu = request->path_mtu;
    return 0;
}

static int make_ready_to_send(struct softnic_qp *qp, const struct ib_uverbs_modify_qp *request)
{
    if (request->max_rd_atomic > SOFTNIC_MAX_READS || request->timeout > MAX_TIMEOUT)
        return EINVAL;
    qp->end->own.psn = request->sq_psn;
    qp->attr.timeout = request->timeout;
    qp->attr.retry_cnt = request->retry_cnt;
    qp->attr.max_rd_atomic = request->max_rd_atomic;
    softnic_counts.connected[qp->device] = qp->attr;
    return 0;
}

int softnic_modify_qp(const struct ib_uverbs_modify_qp *request)
{
    static const struct {
        int (*enter)(struct softnic_qp *qp, const struct ib_uverbs_modify_qp *request);
        unsigned needs;
    } steps[] = {
        [IBV_QPS_INIT] = { initialize, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS },
        [IBV_QPS_RTR] = { make_ready_to_receive, IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN |
                                                     IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC |
                                                     IBV_QP_MIN_RNR_TIMER },
        [IBV_QPS_RTS] = { make_ready_to_send, IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
                                                  IBV_QP_SQ_PSN | IBV_QP_MAX_QP_RD_ATOMIC },
    };
    struct softnic_qp *qp = softnic_object(request->qp_handle);
    enum ibv_qp_state state = request->qp_state;

    if (state == IBV_QPS_ERR) {
        softnic_flush(qp);
        return 0;
    }
    if (state > IBV_QPS_RTS || !steps[state].enter || state != qp->end->state + 1 ||
        steps[state].needs & ~request->attr_mask)
        return EINVAL;

    int cause = steps[state].enter(qp, request);

    if (!cause)
        qp->end->state = state;
    return cause;
}
