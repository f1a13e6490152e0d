/*
 * Launches the posting kernel, and watches it. Experimental: it has not driven a real NIC.
 *
 * It posts as IBGDA and GIN do, but its rings and messages are in host memory, so it needs no
 * GPUDirect. A kernel that does not run for the stall timeout is asked to stop, and then abandoned
 * with its memory; the process launches no more. The CPU cannot ring doorbells for the kernel under
 * CUDA_LAUNCH_BLOCKING=1.
 */
#include <math.h>
#include <sched.h>
#include <stdlib.h>

#include "base/alloc.h"
#include "base/asset.h"
#include "probes/engine/memory/cuda_call.h"
#include "probes/engine/memory/gpu.h"
#include "probes/engine/verbs/mlx5/barriers.h"
#include "probes/engine/verbs/mlx5/kernel.h"
#include "probes/engine/verbs/posting.h"
#include "topologies/live/library.h"

/* How long a kernel gets to end, once it has been asked to. */
static const double GRACE_S = 1;

/* Asking the runtime takes microseconds, in which no doorbell is rung. */
static const double QUERY_S = 200e-6;

extern const struct rm_asset rm_kernel_images[];

/* The driver loads and launches the kernel, so that the probe needs no C++ runtime. */
struct driver {
    int (*load)(void **module, const void *image);
    int (*find)(void **function, void *module, const char *name);
    int (*launch)(void *function, unsigned, unsigned, unsigned, unsigned lanes, unsigned, unsigned,
                  unsigned shared_bytes, cudaStream_t stream, void **arguments, void **extra);
    int (*unload)(void *module);
};

struct rm_gpu_poster {
    struct driver driver;
    void *module, *function;
    cudaStream_t stream;
    void *doorbell; /* the CPU's address of the register, if this poster mapped it */
    struct rm_kernel_job job;
};

bool rm_gpu_map_queues(struct rm_endpoint *endpoint, struct rm_error *err)
{
    struct rm_arena *arena = endpoint->queues.arena;
    struct rm_memory gpu = { .location.pci = endpoint->poster_pci };
    bool ok = rm_kernel_abandoned
                  ? rm_fail(err, "an earlier posting kernel has not ended. Check nvidia-smi.")
                  : rm_cuda_open(&gpu, err);

    for (size_t i = 0; ok && i < arena->chunk_count; i++)
        ok = arena->chunks[i].cuda_pinned || rm_cuda_pin(&arena->chunks[i], &gpu, err);
    return ok;
}

static bool load_kernel(struct rm_gpu_poster *gpu, struct rm_error *err)
{
    static const struct rm_symbol symbols[] = {
        { "cuModuleLoadData", offsetof(struct driver, load) },
        { "cuModuleGetFunction", offsetof(struct driver, find) },
        { "cuLaunchKernel", offsetof(struct driver, launch) },
        { "cuModuleUnload", offsetof(struct driver, unload) },
        { 0 },
    };
    int status = -1;

    if (rm_library_open("libcuda.so.1", symbols, &gpu->driver) &&
        !(status = gpu->driver.load(&gpu->module, rm_kernel_images->text)))
        status = gpu->driver.find(&gpu->function, gpu->module, RM_KERNEL_NAME);
    return !status || rm_fail(err,
                              "load the posting kernel: driver error %d. Build railmap with a CUDA "
                              "toolkit that supports this GPU and its driver.",
                              status);
}

/* The GPU's address of mapped host memory; NULL if it has none. */
static void *on_gpu(const volatile void *host, bool *ok)
{
    void *device = NULL;

    *ok &= cudaHostGetDevicePointer(&device, (void *)host, 0) == cudaSuccess;
    return device;
}

static void *upload(const struct rm_gpu_poster *gpu, const void *from, size_t bytes,
                    struct rm_error *err)
{
    const char *step = "copy the queues' state to the GPU";
    void *device = NULL;

    if (rm_cuda_call(cudaMalloc(&device, bytes), step, err) &&
        rm_cuda_call(cudaMemcpyAsync(device, from, bytes, cudaMemcpyHostToDevice, gpu->stream),
                     step, err))
        rm_cuda_call(cudaStreamSynchronize(gpu->stream), step, err);
    return device;
}

/* NVIDIA's driver maps another device's registers only for root, or with PeerMappingOverride=1. */
static volatile uint64_t *map_doorbell(struct rm_gpu_poster *gpu, volatile uint64_t *doorbell)
{
    unsigned flags = cudaHostRegisterPortable | cudaHostRegisterMapped | cudaHostRegisterIoMemory;
    cudaError_t status = cudaHostRegister((void *)doorbell, sizeof(*doorbell), flags);

    /* Without BlueFlame, as in many virtual machines, all threads have the same register. */
    bool ok = status == cudaSuccess || status == cudaErrorHostMemoryAlreadyRegistered;

    gpu->doorbell = status == cudaSuccess ? (void *)doorbell : NULL;
    doorbell = ok ? on_gpu(doorbell, &ok) : NULL;
    cudaGetLastError();
    return doorbell;
}

static bool place_rings(struct rm_poster *poster, struct rm_error *err)
{
    struct rm_gpu_poster *gpu = poster->gpu;
    struct rm_mlx5_rings *own = &poster->rings, *rings = &gpu->job.rings;
    bool ok = true;

    for (uint32_t i = 0; i < own->sq_count; i++) {
        own->sqs[i].ring = on_gpu(own->sqs[i].ring, &ok);
        own->sqs[i].record = on_gpu(own->sqs[i].record, &ok);
    }
    *rings = *own;
    rings->cqes = on_gpu(own->cqes, &ok);
    rings->cq_record = on_gpu(own->cq_record, &ok);
    rings->sqs = upload(gpu, own->sqs, own->sq_count * sizeof(*own->sqs), err);
    rings->by_number =
        upload(gpu, own->by_number, rm_mlx5_table_length(own) * sizeof(*own->by_number), err);
    rings->doorbell = map_doorbell(gpu, own->doorbell);
    gpu->job.mailbox = on_gpu(poster->mailbox, &ok);
    poster->posting = rings->doorbell ? RM_POSTING_GPU : RM_POSTING_GPU_CPU_DOORBELL;
    return err->status == RM_OK &&
           (ok ||
            rm_fail(err, "the GPU cannot reach the NIC's queues. Unset any MLX5_ variables."));
}

bool rm_post_from_gpu(struct rm_poster *poster)
{
    struct rm_gpu_poster *gpu = poster->gpu = rm_alloc(1, sizeof(*gpu));
    struct rm_memory device = { .location.pci = poster->endpoint->poster_pci };
    struct rm_error *err = &poster->failure.err;

    gpu->job = (struct rm_kernel_job){ .burst = (uint32_t)poster->message.burst,
                                       .window = (uint32_t)poster->window,
                                       .max_pending = poster->max_pending,
                                       .stall_ns = (uint64_t)(poster->deadlines->stall_s * 1e9),
                                       .longest_gap_ns = (uint64_t)(poster->longest_gap_s * 1e9) };
    return rm_mlx5_take_rings(poster) && rm_cuda_open(&device, err) &&
           rm_cuda_call(cudaStreamCreateWithFlags(&gpu->stream, cudaStreamNonBlocking),
                        "create a stream", err) &&
           load_kernel(gpu, err) && place_rings(poster, err);
}

/* Returns whether there were any. */
static bool ring_for_kernel(struct rm_poster *poster)
{
    struct rm_kernel_mailbox *mailbox = poster->mailbox;
    uint32_t queued = mailbox->queued, rung = mailbox->rung;

    if (rung == queued)
        return false;
    rm_order_loads();
    for (; rung != queued; rung++) {
        *poster->rings.doorbell = mailbox->doorbells[rung % RM_KERNEL_DOORBELLS];
        rm_flush_stores();
    }
    mailbox->rung = rung;
    return true;
}

/* Never calls what would wait for the kernel. */
static bool watch(struct rm_poster *poster)
{
    struct rm_kernel_mailbox *mailbox = poster->mailbox;
    double queried_s = rm_now_s(), beat_s = queried_s, give_up_s = INFINITY;
    uint32_t heartbeat = mailbox->heartbeat;
    cudaError_t status = cudaErrorNotReady;

    while (status == cudaErrorNotReady) {
        if (!ring_for_kernel(poster))
            sched_yield();

        double now_s = rm_now_s();

        if (now_s < queried_s + QUERY_S)
            continue;
        queried_s = now_s;
        status = cudaStreamQuery(poster->gpu->stream);
        beat_s = heartbeat == mailbox->heartbeat ? beat_s : now_s;
        heartbeat = mailbox->heartbeat;
        if (now_s > beat_s + poster->deadlines->stall_s)
            rm_failure_set(&poster->failure, RM_FLOW_UNAVAILABLE,
                           "the posting kernel does not run. Check nvidia-smi for other processes, "
                           "and dmesg for Xid errors.");
        if (poster->failure.status != RM_FLOW_OK || *poster->aborted ||
            !rm_deadlines_check(poster->deadlines, now_s, &poster->failure)) {
            mailbox->stop = true;
            give_up_s = fmin(give_up_s, now_s + GRACE_S);
        }
        if (status == cudaErrorNotReady && now_s > give_up_s) {
            rm_kernel_abandoned = true;
            return false;
        }
    }
    ring_for_kernel(poster);
    return rm_cuda_call(status, "run the posting kernel", &poster->failure.err) && !mailbox->stop;
}

bool rm_gpu_poster_run(struct rm_poster *poster, double duration_s, int64_t min_chains,
                       struct rm_traffic_phase *phase)
{
    struct rm_gpu_poster *gpu = poster->gpu;
    struct rm_kernel_mailbox *mailbox = poster->mailbox;
    struct rm_kernel_job *job = &gpu->job;

    mailbox->stop = mailbox->rung = mailbox->queued = 0;
    mailbox->end = RM_KERNEL_RUNNING;
    job->min_chains = (uint64_t)min_chains;
    job->duration_ns = (uint64_t)(duration_s * 1e9);
    job->deadline_ns = (uint64_t)(fmax(poster->deadlines->deadline_s - rm_now_s(), 0) * 1e9);

    int status = gpu->driver.launch(gpu->function, 1, 1, 1, RM_KERNEL_LANES, 1, 1, 0, gpu->stream,
                                    (void *[]){ job }, NULL);

    if (status)
        return rm_fail(&poster->failure.err,
                       "launch the posting kernel: driver error %d. Check dmesg for Xid errors.",
                       status);
    if (!watch(poster))
        return false;
    job->earlier += mailbox->completed;
    *phase = (struct rm_traffic_phase){ .start_s = (double)mailbox->start_ns / 1e9,
                                        .stop_s = (double)mailbox->stop_ns / 1e9,
                                        .end_s = (double)mailbox->end_ns / 1e9,
                                        .idle_s = (double)mailbox->idle_ns / 1e9,
                                        .chains = (int64_t)mailbox->completed };
    if (mailbox->end == RM_KERNEL_STALLED)
        return rm_poster_stalled(poster);
    if (mailbox->end == RM_KERNEL_REFUSED)
        rm_mlx5_report_completion(poster, poster->rings.consumed + (uint32_t)job->earlier);
    return mailbox->end == RM_KERNEL_DRAINED ||
           rm_deadlines_check(poster->deadlines, INFINITY, &poster->failure);
}

void rm_gpu_poster_destroy(struct rm_gpu_poster *gpu)
{
    /* Each of these would wait for a kernel that does not end. */
    if (gpu && gpu->stream && !rm_kernel_abandoned) {
        if (gpu->doorbell)
            cudaHostUnregister(gpu->doorbell);
        cudaFree(gpu->job.rings.sqs);
        cudaFree(gpu->job.rings.by_number);
        if (gpu->module)
            gpu->driver.unload(gpu->module);
        cudaStreamDestroy(gpu->stream);
    }
    free(gpu);
}
