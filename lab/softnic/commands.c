#include "lab/softnic/commands.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <rdma/mlx5-abi.h>
#include <string.h>

#include "lab/softnic/connection.h"
#include "lab/softnic/memory.h"
#include "lab/softnic/port.h"
#include "lab/softnic/queues.h"
#include "lab/softnic/softnic.h"

enum { MELLANOX = 0x02c9, CONNECTX_7 = 4129, MAX_DEPTH = 1 << 15 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

void softnic_lock(void)
{
    pthread_mutex_lock(&lock);
}

void softnic_unlock(void)
{
    pthread_mutex_unlock(&lock);
}

static int get_context(int device, struct ib_uverbs_get_context_resp *answer)
{
    answer->async_fd = open("/dev/null", O_RDONLY | O_CLOEXEC);
    answer->num_comp_vectors = 1;
    *(struct mlx5_ib_alloc_ucontext_resp *)(answer + 1) = (struct mlx5_ib_alloc_ucontext_resp){
        .qp_tab_size = SOFTNIC_MAX_QPS,
        .bf_reg_size = 512,
        .tot_bfregs = 16,
        .cache_line_size = 64,
        .max_sq_desc_sz = 1024,
        .max_rq_desc_sz = 512,
        .max_send_wqebb = MAX_DEPTH,
        .max_recv_wr = MAX_DEPTH,
        .max_srq_recv_wr = MAX_DEPTH,
        .num_ports = softnic_port_count(device),
        .cqe_version = 1,
        .log_uar_size = 12,
        .num_uars_per_page = 1,
        .num_dyn_bfregs = 1024,
    };
    return 0;
}

static int query_device(int device, struct ib_uverbs_query_device_resp *answer)
{
    *answer = (struct ib_uverbs_query_device_resp){
        .vendor_id = softnic.vendor ? (uint32_t)softnic.vendor : MELLANOX,
        .vendor_part_id = CONNECTX_7,
        .max_mr_size = UINT64_MAX,
        .max_qp = SOFTNIC_MAX_QPS,
        .max_qp_wr = MAX_DEPTH,
        .max_sge = 30,
        .max_cq = SOFTNIC_MAX_QPS,
        .max_cqe = (1 << 22) - 1,
        .max_qp_rd_atom = SOFTNIC_MAX_READS,
        .max_qp_init_rd_atom = SOFTNIC_MAX_READS,
        .max_pkeys = 128,
        .phys_port_cnt = softnic_port_count(device),
    };
    return 0;
}

static int register_memory(const struct ib_uverbs_reg_mr *request,
                           struct ib_uverbs_reg_mr_resp *answer)
{
    int cause = softnic_register(request->pd_handle, (void *)request->start, request->length,
                                 request->hca_va, request->access_flags, &answer->mr_handle);

    answer->lkey = answer->rkey = answer->mr_handle;
    return cause;
}

/* A request that has an answer starts with the answer's address. */
static int run_with_answer(int device, unsigned command, const void *request)
{
    void *answer = *(void *const *)request;

    switch (command) {
    case IB_USER_VERBS_CMD_GET_CONTEXT:
        return get_context(device, answer);
    case IB_USER_VERBS_CMD_QUERY_DEVICE:
        return query_device(device, answer);
    case IB_USER_VERBS_CMD_QUERY_PORT:
        return softnic_port_query(device, ((const struct ib_uverbs_query_port *)request)->port_num,
                                  answer);
    case IB_USER_VERBS_CMD_ALLOC_PD:
        return softnic_alloc_pd(answer);
    case IB_USER_VERBS_CMD_REG_MR:
        return register_memory(request, answer);
    case IB_USER_VERBS_CMD_CREATE_CQ:
        return softnic_create_cq(request, answer);
    case IB_USER_VERBS_CMD_CREATE_QP:
        return softnic_create_qp(device, request, answer);
    case IB_USER_VERBS_CMD_DESTROY_CQ:
        memset(answer, 0, sizeof(struct ib_uverbs_destroy_cq_resp));
        return softnic_destroy_cq(((const struct ib_uverbs_destroy_cq *)request)->cq_handle);
    case IB_USER_VERBS_CMD_DESTROY_QP:
        memset(answer, 0, sizeof(struct ib_uverbs_destroy_qp_resp));
        return softnic_destroy_qp(((const struct ib_uverbs_destroy_qp *)request)->qp_handle);
    default:
        return EOPNOTSUPP; /* libibverbs then falls back from an extended command to a plain one */
    }
}

int softnic_command(int device, const struct ib_uverbs_cmd_hdr *header)
{
    const void *request = header + 1;

    switch (header->command) {
    case IB_USER_VERBS_CMD_MODIFY_QP:
        return softnic_modify_qp(request);
    case IB_USER_VERBS_CMD_DEREG_MR:
        return softnic_deregister(((const struct ib_uverbs_dereg_mr *)request)->mr_handle);
    case IB_USER_VERBS_CMD_DEALLOC_PD:
        return softnic_dealloc_pd(((const struct ib_uverbs_dealloc_pd *)request)->pd_handle);
    default:
        return header->out_words ? run_with_answer(device, header->command, request) : EOPNOTSUPP;
    }
}
