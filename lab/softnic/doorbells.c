/*
 * A NIC sees each write to its doorbell register and works on its own. This one is told after the
 * provider has posted, and works just before the provider polls, so it needs no core of its own.
 */
#include <infiniband/verbs.h>

#include "lab/softnic/nic.h"
#include "lab/softnic/real.h"
#include "lab/softnic/softnic.h"

static struct ibv_context_ops provider;
static int (*_Atomic provider_complete)(struct ibv_qp_ex *qp);

static int post_send(struct ibv_qp *qp, struct ibv_send_wr *request, struct ibv_send_wr **refused)
{
    int cause = provider.post_send(qp, request, refused);

    softnic_ring(softnic_object(qp->handle));
    return cause;
}

static int complete_calls(struct ibv_qp_ex *qp)
{
    int cause = provider_complete(qp);

    softnic_ring(softnic_object(qp->qp_base.handle));
    return cause;
}

static int poll_cq(struct ibv_cq *cq, int most, struct ibv_wc *completions)
{
    softnic_serve(softnic_object(cq->handle));
    return provider.poll_cq(cq, most, completions);
}

struct ibv_context *ibv_open_device(struct ibv_device *device)
{
    struct ibv_context *context = REAL_VERSION(ibv_open_device, "IBVERBS_1.1")(device);

    if (!context)
        return NULL;
    provider = context->ops;
    context->ops.post_send = post_send;
    context->ops.poll_cq = poll_cq;
    if (softnic.no_calls)
        verbs_get_ctx(context)->create_qp_ex = NULL;
    return context;
}

/* The provider sets wr_complete as a QP becomes ready to send. */
int ibv_modify_qp(struct ibv_qp *plain, struct ibv_qp_attr *attr, int mask)
{
    int cause = REAL_VERSION(ibv_modify_qp, "IBVERBS_1.1")(plain, attr, mask);
    bool ready = !cause && plain->state == IBV_QPS_RTS;
    struct ibv_qp_ex *qp = ready ? REAL(ibv_qp_to_qp_ex)(plain) : NULL;

    if (qp && qp->wr_complete != complete_calls) {
        provider_complete = qp->wr_complete;
        qp->wr_complete = complete_calls;
    }
    return cause;
}
