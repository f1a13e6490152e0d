/*
 * The site's libibverbs and librdmacm, for a portable build. Where one is missing, the function
 * that begins every use of it fails with ELIBACC, and dlerror() says why.
 */
#include "base/late.h"

#include <errno.h>
#include <infiniband/verbs.h>
#include <rdma/rdma_cma.h>

/* clang-format off */
#define VERBS(X) \
    X(ibv_alloc_pd) X(ibv_close_device) X(ibv_create_cq) X(ibv_create_qp) X(ibv_dealloc_pd) \
    X(ibv_dereg_mr) X(ibv_destroy_cq) X(ibv_destroy_qp) X(ibv_free_device_list) \
    X(ibv_get_device_name) X(ibv_modify_qp) X(ibv_open_device) X(ibv_qp_to_qp_ex) \
    X(ibv_query_device) X(ibv_query_gid) X(ibv_query_pkey) X(ibv_query_port) X(ibv_reg_mr) \
    X(ibv_reg_mr_iova2) X(ibv_wc_status_str)
#define RDMACM(X) \
    X(rdma_accept) X(rdma_ack_cm_event) X(rdma_bind_addr) X(rdma_connect) X(rdma_create_id) \
    X(rdma_destroy_event_channel) X(rdma_destroy_id) X(rdma_establish) X(rdma_event_str) \
    X(rdma_get_cm_event) X(rdma_get_src_port) X(rdma_init_qp_attr) X(rdma_listen) X(rdma_reject) \
    X(rdma_resolve_addr) X(rdma_resolve_route)

VERBS(RM_LATE_FUNCTION) RM_LATE_POINTER(ibv_get_device_list)
RDMACM(RM_LATE_FUNCTION) RM_LATE_POINTER(rdma_create_event_channel)

static const struct rm_late_symbol
    verbs[] = { VERBS(RM_LATE_SYMBOL) RM_LATE_SYMBOL(ibv_get_device_list) { 0 } },
    rdmacm[] = { RDMACM(RM_LATE_SYMBOL) RM_LATE_SYMBOL(rdma_create_event_channel) { 0 } };
/* clang-format on */

#define HIDDEN __attribute__((visibility("hidden")))
#define CALL(name, ...) ((__typeof__(&name))rm_late_##name)(__VA_ARGS__)

static bool has_rdmacm;

/* No sooner than this, because MPI may bring an rdma-core of its own, and work with no other. */
HIDDEN struct ibv_device **ibv_get_device_list(int *count)
{
    bool has_verbs = rm_late_load("libibverbs.so.1", verbs);

    has_rdmacm = has_verbs && rm_late_load("librdmacm.so.1", rdmacm);
    errno = ELIBACC;
    return has_verbs ? CALL(ibv_get_device_list, count) : NULL;
}

HIDDEN struct rdma_event_channel *rdma_create_event_channel(void)
{
    errno = ELIBACC;
    return has_rdmacm ? CALL(rdma_create_event_channel) : NULL;
}
