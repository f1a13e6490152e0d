/*
 * One block posts as one CPU thread does: to its own QPs in strict round-robin order, with its own
 * CQ and doorbell register. Each access to host memory takes microseconds, so in each round the
 * lanes poll many completions at once, and then write many chains at once.
 *
 * The tests compile this file as C, with their own forms of what the #ifdef holds.
 */
#include "probes/engine/verbs/mlx5/kernel.h"

#ifdef __CUDACC__
static __device__ uint64_t now_ns(void)
{
    uint64_t ns;

    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(ns));
    return ns;
}

/* Other stores to one address may be merged, which would lose a doorbell. */
static __device__ void ring_doorbell(volatile uint64_t *doorbell, uint64_t value)
{
#if __CUDA_ARCH__ >= 700 && __CUDACC_VER_MAJOR__ * 100 + __CUDACC_VER_MINOR__ >= 1202
    asm volatile("st.mmio.relaxed.sys.global.b64 [%0], %1;" ::"l"(doorbell), "l"(value) : "memory");
#else
    *doorbell = value;
    __threadfence_system();
#endif
}
#endif

#define EACH_LANE(i, count) for (uint32_t i = threadIdx.x; (i) < (count); (i) += blockDim.x)

/* In shared memory. Only lane 0 writes it, except where a comment says otherwise. */
struct block {
    uint64_t posted, completed, start_ns, stop_ns, seen_ns, now_ns, idle_ns;
    uint32_t open, end;
    uint32_t polled, room;  /* how many completions to look at, and chains to try, in this round */
    uint32_t done, written; /* any lane lowers them to the first that is missing, or has no room */
    uint32_t refused;       /* any lane lowers it to the first completion that is no success */
    uint32_t next, round;   /* the next QP, and how often it has been posted to */
    uint32_t sq[RM_KERNEL_LANES];        /* each lane's own */
    uint64_t doorbells[RM_KERNEL_LANES]; /* likewise */
};

static __device__ uint32_t least(uint64_t a, uint64_t b)
{
    return (uint32_t)(a < b ? a : b);
}

static __device__ uint32_t cq_index(const struct rm_kernel_job *job, const struct block *block)
{
    return job->rings.consumed + (uint32_t)(job->earlier + block->completed);
}

static __device__ void poll(const struct rm_kernel_job *job, struct block *block)
{
    EACH_LANE (i, block->polled) {
        uint32_t index = cq_index(job, block) + i;
        uint64_t tail = rm_mlx5_read_tail(&job->rings, index);

        if (!rm_mlx5_has_arrived(&job->rings, index, tail)) {
            atomicMin(&block->done, i);
            continue;
        }

        int sq = rm_mlx5_completed_sq(&job->rings, tail);

        block->sq[i] = (uint32_t)sq;
        if (sq < 0)
            atomicMin(&block->refused, i);
    }
    __syncthreads();
    EACH_LANE (i, least(block->done, block->refused))
        atomicAdd(&job->rings.sqs[block->sq[i]].completed, 1U);
}

/* Counts the completions, and decides whether to end or how much to post. */
static __device__ void plan(const struct rm_kernel_job *job, struct block *block)
{
    uint64_t now = now_ns(), gap = now - block->now_ns;
    uint32_t done = least(block->done, block->refused);

    block->now_ns = now;
    job->mailbox->heartbeat = (uint32_t)now;
    if (gap > job->longest_gap_ns) {
        block->idle_ns += gap;
        block->seen_ns += gap;
    }
    if (done) {
        block->completed += done;
        block->open = least(block->open + done, job->window);
        block->seen_ns = now;
        rm_mlx5_record_consumed(&job->rings, cq_index(job, block));
    }
    if (!block->stop_ns && now - block->start_ns >= job->duration_ns &&
        block->posted >= job->min_chains)
        block->stop_ns = now;

    uint64_t outstanding = block->posted - block->completed;

    if (block->refused < block->done)
        block->end = RM_KERNEL_REFUSED;
    else if (block->stop_ns && !outstanding)
        block->end = RM_KERNEL_DRAINED;
    else if (job->mailbox->stop || now - block->start_ns > job->deadline_ns)
        block->end = RM_KERNEL_STOPPED;
    else if (now - block->seen_ns > job->stall_ns)
        block->end = RM_KERNEL_STALLED;
    block->room =
        block->end || block->stop_ns ? 0 : least(block->open - outstanding, RM_KERNEL_LANES);
    if (!job->rings.doorbell)
        block->room = least(block->room,
                            RM_KERNEL_DOORBELLS - ((uint32_t)block->posted - job->mailbox->rung));
    block->written = block->room;
}

static __device__ struct rm_mlx5_sq *sq_of(const struct rm_kernel_job *job,
                                           const struct block *block, uint32_t lane)
{
    return &job->rings.sqs[(block->next + lane) % job->rings.sq_count];
}

/* How many chains the lane's QP has had before this one. */
static __device__ uint32_t round_of(const struct rm_kernel_job *job, const struct block *block,
                                    uint32_t lane)
{
    return block->round + (block->next + lane) / job->rings.sq_count;
}

/* The NIC must see requests before their record, and a record before its doorbell. */
static __device__ void post(const struct rm_kernel_job *job, struct block *block)
{
    EACH_LANE (i, block->room) {
        if (round_of(job, block, i) - sq_of(job, block, i)->completed >= job->max_pending)
            atomicMin(&block->written, i);
    }
    __syncthreads();
    EACH_LANE (i, block->written) {
        const struct rm_mlx5_sq *sq = sq_of(job, block, i);

        block->doorbells[i] =
            rm_mlx5_write_chain(sq, sq->head + round_of(job, block, i) * job->burst, job->burst);
        __threadfence_system();
    }
    __syncthreads();
    EACH_LANE (i, block->written) {
        const struct rm_mlx5_sq *sq = sq_of(job, block, i);

        if (i + job->rings.sq_count >= block->written)
            rm_mlx5_record_posted(sq, sq->head + (round_of(job, block, i) + 1) * job->burst);
        if (!job->rings.doorbell)
            job->mailbox->doorbells[(block->posted + i) % RM_KERNEL_DOORBELLS] =
                block->doorbells[i];
        __threadfence_system();
    }
}

/* One lane rings for all: a QP's doorbells must not pass each other. */
static __device__ void finish_round(const struct rm_kernel_job *job, struct block *block)
{
    uint32_t written = block->written;

    for (uint32_t i = 0; job->rings.doorbell && i < written; i++)
        ring_doorbell(job->rings.doorbell, block->doorbells[i]);
    block->posted += written;
    if (written && !job->rings.doorbell)
        job->mailbox->queued = (uint32_t)block->posted;
    block->round = round_of(job, block, written);
    block->next = (block->next + written) % job->rings.sq_count;
    block->polled = least(block->posted - block->completed, RM_KERNEL_LANES);
    block->done = block->refused = block->polled;
}

static __device__ void begin(const struct rm_kernel_job *job, struct block *block)
{
    memset(block, 0, sizeof(*block));
    block->start_ns = block->seen_ns = block->now_ns = now_ns();
    block->open = 1;
    block->next = (uint32_t)(job->earlier % job->rings.sq_count);
    block->round = (uint32_t)(job->earlier / job->rings.sq_count);
}

static __device__ void report(struct rm_kernel_mailbox *mailbox, const struct block *block)
{
    mailbox->end = block->end;
    mailbox->completed = block->completed;
    mailbox->start_ns = block->start_ns;
    mailbox->stop_ns = block->stop_ns;
    mailbox->end_ns = block->now_ns;
    mailbox->idle_ns = block->idle_ns;
}

/* No step of a round waits for the NIC or the CPU, and each round looks at the clock. */
static __device__ void run_block(const struct rm_kernel_job *job, struct block *block)
{
    bool leads = threadIdx.x == 0;

    if (leads)
        begin(job, block);
    for (;;) {
        __syncthreads();
        poll(job, block);
        __syncthreads();
        if (leads)
            plan(job, block);
        __syncthreads();
        if (block->end)
            break;
        post(job, block);
        __syncthreads();
        if (leads)
            finish_round(job, block);
    }
    if (leads)
        report(job->mailbox, block);
}

#ifdef __CUDACC__
extern "C" __global__ void rm_post_kernel(struct rm_kernel_job job)
{
    __shared__ struct block block;

    run_block(&job, &block);
}
#endif
