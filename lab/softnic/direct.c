#include "lab/softnic/direct.h"

#include <endian.h>
#include <errno.h>
#include <infiniband/mlx5dv.h>
#include <stdlib.h>
#include <string.h>

#include "lab/softnic/nic.h"
#include "lab/softnic/real.h"
#include "lab/softnic/softnic.h"

/* How many polls a reading of the clock stands for, when the thread has rung no doorbell. */
enum { POLLS_WHILE_BUSY = 60, POLLS_WHILE_STUCK = 500 };

/* Among more QPs, the NIC waits for the one whose turn it is. */
enum { MOST_OUT_OF_TURN = 64 };

static _Thread_local long own_handle = -1;

static struct softnic_cq *own_cq(void)
{
    return own_handle < 0 ? NULL : softnic_object((uint32_t)own_handle);
}

static __attribute__((noinline)) const char *own_file(void)
{
    static const char marker;
    Dl_info self;

    return dladdr(&marker, &self) ? self.dli_fname : NULL;
}

/*
 * A lookup in libmlx5's own handle would miss this library, whose handle also leads to libmlx5. The
 * call is a tail call, so that other libraries are still found by their caller's search path.
 */
void *dlopen(const char *file, int flags)
{
    return REAL(dlopen)(file && strcmp(file, "libmlx5.so.1") == 0 ? own_file() : file, flags);
}

int mlx5dv_init_obj(struct mlx5dv_obj *object, uint64_t kind)
{
    static __typeof__(&mlx5dv_init_obj) _Atomic real;

    if (!real)
        real = REAL_VERSION(mlx5dv_init_obj, "MLX5_1.2");

    int cause = softnic.no_direct ? EOPNOTSUPP : real(object, kind);
    struct softnic_cq *own = own_cq();

    if (!cause && kind == MLX5DV_OBJ_CQ) {
        own_handle = object->cq.in->handle;
        own = own_cq();
        own->direct = realloc(own->direct, own->qp_count * sizeof(*own->direct));
        own->direct_count = own->direct_next = 0;
    } else if (!cause && kind == MLX5DV_OBJ_QP && own) {
        own->direct[own->direct_count++] = softnic_object(object->qp.in->handle);
        own->doorbell_register = object->qp.out->bf.reg;
        *own->doorbell_register = 0; /* it may have had an earlier user */
    }
    return cause;
}

static const struct mlx5_wqe_ctrl_seg *request_at(const struct softnic_qp *qp, uint16_t index)
{
    return (const void *)(qp->ring + (size_t)(index & (qp->blocks - 1)) * SOFTNIC_BLOCK_BYTES);
}

/* Takes a QP's next chain. False if its record has none. */
static bool take_chain(struct softnic_qp *qp)
{
    uint16_t recorded = be32toh(qp->doorbell[MLX5_SND_DBR]);

    if (qp->taken == recorded)
        return false;
    atomic_thread_fence(memory_order_acquire);
    while (!(request_at(qp, qp->taken++)->fm_ce_se & MLX5_WQE_CTRL_CQ_UPDATE) &&
           qp->taken != recorded)
        ;
    softnic_ring_until(qp, qp->taken);
    return true;
}

/* The register holds only the last doorbell. Those before it are taken to have come in turn. */
static void take_chains(struct softnic_cq *cq)
{
    int skippable = cq->direct_count <= MOST_OUT_OF_TURN ? cq->direct_count : 1;

    for (int at = cq->direct_next, idle = 0; idle < skippable;) {
        idle = take_chain(cq->direct[at]) ? 0 : idle + 1;
        at = at + 1 == cq->direct_count ? 0 : at + 1;
        cq->direct_next = idle ? cq->direct_next : at;
    }
}

static void check_doorbell(const struct softnic_cq *cq, uint64_t rung)
{
    uint16_t index = be32toh((uint32_t)rung) >> 8;

    for (int back = cq->direct_count; back-- > 0;) {
        const struct softnic_qp *qp = cq->direct[(cq->direct_next + back) % cq->direct_count];

        if (qp->end->number == be32toh(rung >> 32) >> 8 && (int16_t)(qp->taken - index - 1) >= 0)
            return;
    }
    softnic_die("a doorbell names no request that a doorbell record covers");
}

void softnic_serve_direct(void)
{
    struct softnic_cq *own = own_cq();

    if (!own || !own->direct_count)
        return;

    uint64_t rung = __atomic_exchange_n(own->doorbell_register, 0, __ATOMIC_ACQUIRE);

    if (rung && !softnic.deaf_to_direct) {
        take_chains(own);
        check_doorbell(own, rung);
    }

    bool stuck = softnic.deaf_to_direct || !TAILQ_EMPTY(&own->waiting);
    int polls = rung ? 0 : own->count ? POLLS_WHILE_BUSY : stuck ? POLLS_WHILE_STUCK : 0;

    for (int i = 0; i < polls; i++)
        softnic_clock_tick();
    softnic_serve(own);
}
