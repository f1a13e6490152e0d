/* Copies between GPUs, and between a GPU and the host, timed with events. */
#include <math.h>
#include <sched.h>

#include "base/units.h"
#include "probes/engine/memory/cuda_call.h"
#include "probes/engine/memory/gpu.h"

/* Queueing more copies could block, and a blocked call cannot be timed out. */
enum { MAX_QUEUED = 512 };

struct copier {
    const struct rm_memory *from, *to;
    bool between_gpus;
    cudaStream_t stream;
    cudaEvent_t start, stop;
    struct rm_task *task;
    double copy_s; /* the time of one copy, as last measured */
    double idle_s; /* how long the GPU had nothing to copy, because this thread did not run */
};

static bool enable_peer(int device, int peer, bool *possible, struct rm_error *err)
{
    int can = 0;

    if (!rm_cuda_call(cudaDeviceCanAccessPeer(&can, device, peer), "ask for peer access", err))
        return false;
    *possible = can;
    if (!can)
        return true;
    if (!rm_cuda_call(cudaSetDevice(device), "open the GPU", err))
        return false;

    cudaError_t status = cudaDeviceEnablePeerAccess(peer, 0);

    if (status != cudaErrorPeerAccessAlreadyEnabled)
        return rm_cuda_call(status, "enable peer access", err);
    cudaGetLastError();
    return true;
}

/* Without peer access the runtime still copies, through the host. */
static bool enable_peer_both_ways(int a, int b, enum rm_tristate *access, struct rm_error *err)
{
    bool forward, back;

    if (!enable_peer(a, b, &forward, err) || !enable_peer(b, a, &back, err))
        return false;
    *access = forward ? RM_YES : RM_NO;
    return true;
}

static cudaError_t queue_copy(const struct copier *copier)
{
    const struct rm_memory *from = copier->from, *to = copier->to;

    if (copier->between_gpus)
        return cudaMemcpyPeerAsync(to->base, to->cuda_device, from->base, from->cuda_device,
                                   from->size_bytes, copier->stream);
    return cudaMemcpyAsync(to->base, from->base, from->size_bytes,
                           to->ops->cpu_can_touch ? cudaMemcpyDeviceToHost : cudaMemcpyHostToDevice,
                           copier->stream);
}

/* The events also time a pause in the queueing, once the copies before it have finished. */
static cudaError_t queue_batch(struct copier *copier, int copies)
{
    double before_s = rm_now_s();
    cudaError_t status = cudaEventRecord(copier->start, copier->stream);

    for (int i = 0; i <= copies && status == cudaSuccess; i++) {
        status = i < copies ? queue_copy(copier) : cudaEventRecord(copier->stop, copier->stream);

        double gap_s = rm_now_s() - before_s;

        if (gap_s > RM_LONGEST_GAP_S)
            copier->idle_s += fmax(gap_s - (i + 1) * copier->copy_s, 0);
        before_s += gap_s;
    }
    return status;
}

static bool time_batch(struct copier *copier, int copies, double *elapsed_s)
{
    cudaError_t status = queue_batch(copier, copies);
    float elapsed_ms = 0;

    if (status == cudaSuccess) {
        while ((status = cudaEventQuery(copier->stop)) == cudaErrorNotReady) {
            if (rm_now_s() > copier->task->deadlines->deadline_s)
                return rm_flow_fail(
                    &copier->task->failure, BROKEN,
                    "a copy did not finish in time. Check dmesg for Xid errors, and "
                    "ACS and the IOMMU with railmap doctor.");
            sched_yield();
        }
    }
    if (status == cudaSuccess)
        status = cudaEventElapsedTime(&elapsed_ms, copier->start, copier->stop);
    *elapsed_s = elapsed_ms / 1e3;
    copier->copy_s = *elapsed_s / copies;
    return rm_cuda_call(status, "copy", &copier->task->failure.err);
}

static bool time_batches(struct copier *copier, double duration_s, struct rm_result *result)
{
    double batch_s;

    /* The first copy maps the buffers and wakes the link, and does not count. */
    if (!time_batch(copier, 1, &batch_s))
        return false;
    result->messages = 0;
    result->elapsed_s = copier->idle_s = 0;
    for (int copies = 1; copies > 0;) {
        if (!time_batch(copier, copies, &batch_s))
            return false;
        result->messages += copies;
        result->elapsed_s += batch_s;

        double left = (duration_s - result->elapsed_s) / result->elapsed_s * result->messages;

        copies = rm_now_s() > copier->task->deadlines->deadline_s
                     ? 0
                     : (int)fmin(ceil(left), MAX_QUEUED);
    }
    rm_result_set_idle(result, copier->idle_s);
    return true;
}

bool rm_cuda_time_copies(const struct rm_memory *from, const struct rm_memory *to,
                         double duration_s, struct rm_task *task)
{
    struct copier copier = { .from = from,
                             .to = to,
                             .between_gpus = !from->ops->cpu_can_touch && !to->ops->cpu_can_touch,
                             .task = task };
    struct rm_error *err = &task->failure.err;
    int device = from->ops->cpu_can_touch ? to->cuda_device : from->cuda_device;

    if (copier.between_gpus && device != to->cuda_device &&
        !enable_peer_both_ways(device, to->cuda_device, &task->result.peer_access, err))
        return false;

    bool ok = rm_cuda_call(cudaSetDevice(device), "open the GPU", err) &&
              rm_cuda_call(cudaStreamCreateWithFlags(&copier.stream, cudaStreamNonBlocking),
                           "create a stream", err) &&
              rm_cuda_call(cudaEventCreate(&copier.start), "create an event", err) &&
              rm_cuda_call(cudaEventCreate(&copier.stop), "create an event", err) &&
              time_batches(&copier, duration_s, &task->result);

    if (copier.stop)
        cudaEventDestroy(copier.stop);
    if (copier.start)
        cudaEventDestroy(copier.start);
    if (copier.stream)
        cudaStreamDestroy(copier.stream);
    return ok;
}
