/* The software NIC refuses what a NIC would, so that the tests that run on it can fail. */
#include <errno.h>
#include <infiniband/verbs.h>
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "tests/unit/engine/devices.h"
#include "tests/unit/unit.h"

enum {
    BYTES = 64,
    DEPTH = 4,
    REMOTE = IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ,
    EVERY_RIGHT = IBV_ACCESS_LOCAL_WRITE | REMOTE,
};

/* One thing that is wrong with a request from soft0 to soft1. All zero is a correct write. */
struct mistake {
    enum ibv_wc_status status;
    bool reads, roce, other_domain, responder_unready, responder_destroyed, deregistered;
    int local_key, remote_key, local_offset, remote_offset;     /* added to the right one */
    int qp_number, return_qp_number, lid, return_lid, gid, psn; /* likewise */
    unsigned local_lacks, remote_lacks, responder_lacks;        /* access rights */
    const char *file, *own_text, *peer_text;                    /* of the ports */
};

struct side {
    struct ibv_context *context;
    struct ibv_pd *domain, *other_domain;
    struct ibv_cq *cq;
    struct ibv_qp *qp;
    struct ibv_mr *region;
    char memory[BYTES];
};

static struct ibv_qp *create_qp(const struct side *side)
{
    return ibv_create_qp(side->domain, &(struct ibv_qp_init_attr){
                                           .send_cq = side->cq,
                                           .recv_cq = side->cq,
                                           .cap = { .max_send_wr = DEPTH, .max_send_sge = 1 },
                                           .qp_type = IBV_QPT_RC });
}

static void open_side(struct side *side, int device, unsigned lacks, bool other_domain)
{
    struct ibv_device **list = ibv_get_device_list(NULL);
    int first = ibv_get_device_name(list[0])[strlen("soft")] - '0';

    side->context = rm_allocated(ibv_open_device(list[device != first]));
    ibv_free_device_list(list);
    assert_int_equal(ibv_query_port(side->context, 1, &(struct ibv_port_attr){ 0 }), 0);
    side->domain = ibv_alloc_pd(side->context);
    side->other_domain = ibv_alloc_pd(side->context);
    side->cq = ibv_create_cq(side->context, DEPTH, NULL, NULL, 0);
    side->qp = rm_allocated(create_qp(side));
    side->region = rm_allocated(ibv_reg_mr(other_domain ? side->other_domain : side->domain,
                                           side->memory, BYTES, EVERY_RIGHT & ~lacks));
    memset(side->memory, 'a' + device, BYTES);
}

static void close_side(struct side *side)
{
    if (side->qp)
        ibv_destroy_qp(side->qp);
    if (side->region)
        ibv_dereg_mr(side->region);
    ibv_destroy_cq(side->cq);
    ibv_dealloc_pd(side->other_domain);
    ibv_dealloc_pd(side->domain);
    ibv_close_device(side->context);
}

static struct ibv_qp_attr route_to(const struct side *peer, int device, bool global)
{
    return (struct ibv_qp_attr){
        .port_num = 1,
        .qp_access_flags = REMOTE,
        .path_mtu = IBV_MTU_4096,
        .dest_qp_num = peer->qp->qp_num,
        .timeout = 1,
        .retry_cnt = 7,
        .ah_attr = { .port_num = 1,
                     .dlid = device + 1,
                     .is_global = global,
                     .grh.dgid.raw = { 0xfe, 0x80, [15] = device + 1 } },
    };
}

static int connect_qp(struct ibv_qp *qp, struct ibv_qp_attr attr, enum ibv_qp_state last)
{
    static const int masks[] = {
        [IBV_QPS_INIT] = IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS,
        [IBV_QPS_RTR] = IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
                        IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER,
        [IBV_QPS_RTS] = IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_SQ_PSN |
                        IBV_QP_MAX_QP_RD_ATOMIC,
    };
    int cause = 0;

    for (attr.qp_state = qp->state + 1; !cause && attr.qp_state <= last; attr.qp_state++)
        cause = ibv_modify_qp(qp, &attr, IBV_QP_STATE | masks[attr.qp_state]);
    return cause;
}

static void connect_sides(struct side *own, struct side *peer, const struct mistake *mistake)
{
    struct ibv_qp_attr there = route_to(peer, 1, mistake->roce);
    struct ibv_qp_attr back = route_to(own, 0, mistake->roce);

    there.dest_qp_num += mistake->qp_number;
    there.ah_attr.dlid += mistake->lid;
    there.ah_attr.grh.dgid.raw[15] += mistake->gid;
    there.sq_psn += mistake->psn;
    back.dest_qp_num += mistake->return_qp_number;
    back.ah_attr.dlid += mistake->return_lid;
    back.qp_access_flags &= ~mistake->responder_lacks;
    assert_int_equal(connect_qp(own->qp, there, IBV_QPS_RTS), 0);
    assert_int_equal(
        connect_qp(peer->qp, back, mistake->responder_unready ? IBV_QPS_INIT : IBV_QPS_RTR), 0);
}

static void post(struct side *own, const struct side *peer, uint32_t remote_key,
                 const struct mistake *mistake, bool last)
{
    struct ibv_send_wr *refused, request = {
        .wr_id = last,
        .sg_list = &(struct ibv_sge){ (uintptr_t)own->memory + mistake->local_offset, BYTES,
                                      own->region->lkey + mistake->local_key },
        .num_sge = 1,
        .opcode = mistake->reads ? IBV_WR_RDMA_READ : IBV_WR_RDMA_WRITE,
        .send_flags = last ? IBV_SEND_SIGNALED : 0,
        .wr.rdma = { (uintptr_t)peer->memory + mistake->remote_offset,
                     remote_key + mistake->remote_key },
    };

    assert_int_equal(ibv_post_send(own->qp, &request, &refused), 0);
}

static void expect(const struct side *side, uint64_t id, enum ibv_wc_status status, size_t row)
{
    struct ibv_wc completion = { .status = IBV_WC_GENERAL_ERR };

    for (int polls = 0; polls < 1000 && !ibv_poll_cq(side->cq, 1, &completion);)
        polls++;
    if (completion.status != status || completion.wr_id != id)
        fail_msg("row %zu: request %d: %s", row, (int)completion.wr_id,
                 ibv_wc_status_str(completion.status));
}

/* An unsignalled request with the mistake, and then a signalled one without it. */
static void try_mistake(const struct mistake *mistake, size_t row)
{
    struct side own, peer;

    devices_reset();
    devices_list(2);
    softnic.no_retries = false;
    for (int device = 0; device < 2; device++) {
        if (mistake->roce)
            device_use_roce(device);
        if (mistake->file)
            device_set(device, mistake->file, device ? mistake->peer_text : mistake->own_text);
    }
    open_side(&own, 0, mistake->local_lacks, false);
    open_side(&peer, 1, mistake->remote_lacks, mistake->other_domain);
    connect_sides(&own, &peer, mistake);

    uint32_t key = peer.region->rkey;

    if (mistake->responder_destroyed && ibv_destroy_qp(peer.qp) == 0)
        peer.qp = NULL;
    if (mistake->deregistered && ibv_dereg_mr(peer.region) == 0)
        peer.region = NULL;
    post(&own, &peer, key, mistake, false);
    post(&own, &peer, key, &(struct mistake){ .reads = mistake->reads }, true);
    if (mistake->status)
        expect(&own, 0, mistake->status, row);
    expect(&own, 1, mistake->status ? IBV_WC_WR_FLUSH_ERR : IBV_WC_SUCCESS, row);
    assert_int_equal(own.memory[BYTES - 1], !mistake->status && mistake->reads ? 'b' : 'a');
    assert_int_equal(peer.memory[BYTES - 1], !mistake->status && !mistake->reads ? 'a' : 'b');
    close_side(&own);
    close_side(&peer);
}

static void a_wrong_request_fails_moves_nothing_and_flushes_the_next(void **state)
{
    static const struct mistake mistakes[] = {
        { IBV_WC_SUCCESS },
        { IBV_WC_SUCCESS, .reads = true },
        { IBV_WC_SUCCESS, .roce = true, .lid = 1 },
        { IBV_WC_SUCCESS, .file = "pkeys/0", "0x0123", "0x8123" },

        { IBV_WC_LOC_PROT_ERR, .local_key = 1 },
        { IBV_WC_LOC_PROT_ERR, .local_offset = 1 },
        { IBV_WC_LOC_PROT_ERR, .reads = true,
          .local_lacks = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE },

        { IBV_WC_REM_ACCESS_ERR, .remote_key = -1 },
        { IBV_WC_REM_ACCESS_ERR, .remote_offset = 1 },
        { IBV_WC_REM_ACCESS_ERR, .remote_offset = -1 },
        { IBV_WC_REM_ACCESS_ERR, .deregistered = true },
        { IBV_WC_REM_ACCESS_ERR, .other_domain = true },
        { IBV_WC_REM_ACCESS_ERR, .remote_lacks = IBV_ACCESS_REMOTE_WRITE },
        { IBV_WC_REM_ACCESS_ERR, .reads = true, .remote_lacks = IBV_ACCESS_REMOTE_READ },
        { IBV_WC_REM_INV_REQ_ERR, .responder_lacks = IBV_ACCESS_REMOTE_WRITE },

        { IBV_WC_RETRY_EXC_ERR, .qp_number = 1 },
        { IBV_WC_RETRY_EXC_ERR, .return_qp_number = 5 },
        { IBV_WC_RETRY_EXC_ERR, .responder_unready = true },
        { IBV_WC_RETRY_EXC_ERR, .responder_destroyed = true },
        { IBV_WC_RETRY_EXC_ERR, .lid = 1 },
        { IBV_WC_RETRY_EXC_ERR, .return_lid = 1 },
        { IBV_WC_RETRY_EXC_ERR, .roce = true, .gid = 1 },
        { IBV_WC_RETRY_EXC_ERR, .psn = 1 },
        { IBV_WC_RETRY_EXC_ERR, .file = "pkeys/0", "0x8123", "0x8124" },
        { IBV_WC_RETRY_EXC_ERR, .file = "pkeys/0", "0x7fff", "0x7fff" },
        { IBV_WC_RETRY_EXC_ERR, .file = "sm_lid", "1", "9" },
        { IBV_WC_RETRY_EXC_ERR, .file = "mtu", "4096", "1024" },
        { IBV_WC_RETRY_EXC_ERR, .file = "state", "4: ACTIVE", "1: DOWN" },
    };

    for (size_t i = 0; i < RM_COUNT(mistakes); i++)
        try_mistake(&mistakes[i], i);
}

static void the_kernel_refuses_a_qp_too_many_and_a_route_that_the_port_cannot_take(void **state)
{
    struct side side;

    devices_reset();
    device_use_roce(0);
    softnic.qp_limit = softnic.first_gid = 1;
    open_side(&side, 0, 0, false);
    assert_null(create_qp(&side));
    assert_int_equal(errno, ENOMEM);
    assert_int_equal(connect_qp(side.qp, route_to(&side, 0, false), IBV_QPS_RTS), EINVAL);
    assert_int_equal(connect_qp(side.qp, route_to(&side, 0, true), IBV_QPS_RTS), ENODEV);
    close_side(&side);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_wrong_request_fails_moves_nothing_and_flushes_the_next),
        cmocka_unit_test(the_kernel_refuses_a_qp_too_many_and_a_route_that_the_port_cannot_take),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
