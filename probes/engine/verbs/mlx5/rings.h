/*
 * mlx5's send and completion rings, for a CPU or a GPU that writes them itself. It compiles as C
 * and as CUDA, and orders no memory access: the caller has the barriers. The layout is that of
 * mlx5dv.h, whose fields are big-endian, as seen from a little-endian processor.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#ifdef __CUDACC__
#define RM_MLX5_INLINE static inline __device__
#else
#define RM_MLX5_INLINE static inline
#endif

enum {
    RM_MLX5_WRITE = 0x08,
    RM_MLX5_READ = 0x10,
    RM_MLX5_SIGNALLED = 0x08,
    RM_MLX5_INLINE_BYTES = 28, /* what fits in one block after the other segments */
    RM_MLX5_COMPLETED = 0x0,
    RM_MLX5_NO_COMPLETION = 0xf,
    RM_MLX5_CQE_BYTES = 64,
};

struct __attribute__((aligned(16))) rm_mlx5_control {
    uint32_t index_and_opcode, qp_and_size, flags, immediate;
};

/* A request of one block: control, remote address, and a data segment or inline bytes. */
struct rm_mlx5_wqe {
    struct rm_mlx5_control control;
    uint32_t remote_high, remote_low, remote_key, reserved;
    uint32_t byte_count;
    uint32_t data[RM_MLX5_INLINE_BYTES / 4]; /* the inline bytes, or the local key and address */
};

/* It sends one request again and again, so only the control segments of its ring ever change. */
struct rm_mlx5_sq {
    struct rm_mlx5_wqe *ring;
    volatile uint32_t *record;    /* the doorbell record: the index after the last request */
    uint32_t opcode, qp_and_size; /* as they stand in a control segment */
    uint32_t mask, number;
    uint32_t head;      /* the index of the next request; a GPU counts on from it */
    uint32_t completed; /* chains, as a GPU counts them */
};

/* A CQ, the send queues that complete on it, and the doorbell register that they share. */
struct rm_mlx5_rings {
    struct rm_mlx5_sq *sqs;
    uint32_t *by_number; /* a hash table of indexes into `sqs`, each counted from 1 */
    uint32_t sq_count, hash_shift;
    volatile uint64_t *doorbell;
    char *cqes; /* of a 128-byte entry, the second half */
    volatile uint32_t *cq_record;
    uint32_t cqe_count, cqe_stride, consumed;
};

RM_MLX5_INLINE uint32_t rm_mlx5_swap(uint32_t word)
{
#ifdef __CUDACC__
    return __byte_perm(word, 0, 0x0123);
#else
    return __builtin_bswap32(word);
#endif
}

struct rm_mlx5_transfer {
    uint32_t opcode, bytes, local_key, remote_key;
    const char *local;
    uint64_t remote;
    bool is_inline;
};

/* Puts the transfer into every slot of an idle ring. Inline bytes are copied now. */
RM_MLX5_INLINE void rm_mlx5_fill(struct rm_mlx5_sq *sq, struct rm_mlx5_transfer transfer)
{
    uint32_t segments = transfer.is_inline ? 2 + (4 + transfer.bytes + 15) / 16 : 3;
    uint64_t local = (uintptr_t)transfer.local;
    struct rm_mlx5_wqe wqe;

    sq->opcode = rm_mlx5_swap(transfer.opcode);
    sq->qp_and_size = rm_mlx5_swap(sq->number << 8 | segments);
    memset(&wqe, 0, sizeof(wqe));
    wqe.remote_high = rm_mlx5_swap((uint32_t)(transfer.remote >> 32));
    wqe.remote_low = rm_mlx5_swap((uint32_t)transfer.remote);
    wqe.remote_key = rm_mlx5_swap(transfer.remote_key);
    wqe.byte_count = rm_mlx5_swap((uint32_t)transfer.is_inline << 31 | transfer.bytes);
    if (transfer.is_inline) {
        memcpy(wqe.data, transfer.local, transfer.bytes);
    } else {
        wqe.data[0] = rm_mlx5_swap(transfer.local_key);
        wqe.data[1] = rm_mlx5_swap((uint32_t)(local >> 32));
        wqe.data[2] = rm_mlx5_swap((uint32_t)local);
    }
    for (uint32_t i = 0; i <= sq->mask; i++)
        sq->ring[i] = wqe;
}

/*
 * Writes `burst` requests from index `first` on, and signals the last. Returns the value that rings
 * the doorbell for them: the start of that last request.
 */
RM_MLX5_INLINE uint64_t rm_mlx5_write_chain(const struct rm_mlx5_sq *sq, uint32_t first,
                                            uint32_t burst)
{
    struct rm_mlx5_wqe *ring = sq->ring;
    uint32_t mask = sq->mask, opcode = sq->opcode;
    struct rm_mlx5_control control = { 0, sq->qp_and_size, 0, 0 };

    for (uint32_t i = 0; i < burst; i++) {
        control.index_and_opcode = opcode | rm_mlx5_swap(((first + i) & 0xffff) << 8);
        control.flags = i + 1 == burst ? rm_mlx5_swap(RM_MLX5_SIGNALLED) : 0;
        ring[(first + i) & mask].control = control;
    }
    return (uint64_t)control.qp_and_size << 32 | control.index_and_opcode;
}

RM_MLX5_INLINE void rm_mlx5_record_posted(const struct rm_mlx5_sq *sq, uint32_t end)
{
    *sq->record = rm_mlx5_swap(end & 0xffff);
}

RM_MLX5_INLINE void rm_mlx5_record_consumed(const struct rm_mlx5_rings *rings, uint32_t end)
{
    *rings->cq_record = rm_mlx5_swap(end & 0xffffff);
}

RM_MLX5_INLINE const volatile uint64_t *rm_mlx5_cqe(const struct rm_mlx5_rings *rings,
                                                    uint32_t index)
{
    return (const volatile uint64_t *)(rings->cqes + (size_t)(index & (rings->cqe_count - 1)) *
                                                         rings->cqe_stride);
}

/* A completion's last eight bytes hold its QP, its opcode and its owner, and are read as one. */
RM_MLX5_INLINE uint64_t rm_mlx5_read_tail(const struct rm_mlx5_rings *rings, uint32_t index)
{
    return rm_mlx5_cqe(rings, index)[7];
}

/* The owner bit changes with each pass over the ring. */
RM_MLX5_INLINE bool rm_mlx5_has_arrived(const struct rm_mlx5_rings *rings, uint32_t index,
                                        uint64_t tail)
{
    return tail >> 60 != RM_MLX5_NO_COMPLETION &&
           (tail >> 56 & 1) == ((index & rings->cqe_count) != 0);
}

RM_MLX5_INLINE size_t rm_mlx5_table_length(const struct rm_mlx5_rings *rings)
{
    return (size_t)1 << (32 - rings->hash_shift);
}

/* The entry of `by_number` that holds a QP, or the empty one where it belongs. */
RM_MLX5_INLINE uint32_t *rm_mlx5_entry_of(const struct rm_mlx5_rings *rings, uint32_t number)
{
    uint32_t at = number * 0x9e3779b1U >> rings->hash_shift;

    while (rings->by_number[at] && rings->sqs[rings->by_number[at] - 1].number != number)
        at = (at + 1) & (rm_mlx5_table_length(rings) - 1);
    return &rings->by_number[at];
}

/* The index of the send queue whose chain succeeded; -1 for an error, or for an unknown QP. */
RM_MLX5_INLINE int rm_mlx5_completed_sq(const struct rm_mlx5_rings *rings, uint64_t tail)
{
    if (tail >> 60 != RM_MLX5_COMPLETED)
        return -1;
    return (int)*rm_mlx5_entry_of(rings, rm_mlx5_swap((uint32_t)tail) & 0xffffff) - 1;
}
