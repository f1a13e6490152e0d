/* The memory that an endpoint sends from and receives into: its registration and its content. */
#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/units.h"
#include "probes/engine/memory/gpu.h"
#include "probes/engine/verbs/endpoint.h"
#include "topologies/live/library.h"

enum {
    LINE_BYTES = 64,          /* a slot's alignment: writes to one cache line are serialized */
    AREA_BYTES = 2 << 20,     /* past this, QPs share slots */
    SMALLEST_BYTES = 4 << 10, /* the smallest registration */
    MLX5_DATA_DIRECT = 1,     /* from mlx5dv.h, which lacks it before rdma-core 54 */

    /* Relaxed ordering, as in NCCL and perftest, is safe because nothing polls the data. */
    ACCESS = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ |
             IBV_ACCESS_RELAXED_ORDERING,
};

struct rm_remedy rm_memlock_remedy(int cause, const char *otherwise)
{
    struct rm_remedy remedy;
    struct rlimit limit;

    if ((cause == ENOMEM || cause == EPERM || cause == EAGAIN) &&
        getrlimit(RLIMIT_MEMLOCK, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY)
        snprintf(remedy.text, sizeof(remedy.text),
                 "The memlock limit is %s: raise it inside the job (ulimit -l unlimited; docker "
                 "--ulimit memlock=-1).",
                 rm_show_size((int64_t)limit.rlim_cur).text);
    else
        snprintf(remedy.text, sizeof(remedy.text), "%s", otherwise);
    return remedy;
}

/* Registers host memory, or GPU memory through nvidia-peermem. */
static bool register_memory(struct rm_endpoint *endpoint, const struct rm_memory *memory,
                            struct rm_failure *failure)
{
    endpoint->buffers.region =
        ibv_reg_mr(endpoint->domain, memory->base, memory->size_bytes, ACCESS);
    if (endpoint->buffers.region)
        return true;

    int cause = errno;

    if (!memory->ops->cpu_can_touch)
        return rm_flow_fail(
            failure, UNAVAILABLE, "register GPU memory: %s. %s", strerror(cause),
            rm_memlock_remedy(cause, "Run modprobe nvidia-peermem, or leave out --gpu-access.")
                .text);
    return rm_flow_fail(
        failure, UNAVAILABLE, "register %s of memory: %s. %s",
        rm_show_size((int64_t)memory->size_bytes).text, strerror(cause),
        rm_memlock_remedy(cause, "Use a smaller --size, or free some memory.").text);
}

/* Old rdma-core lacks both calls, so they are looked up. */
static bool register_dmabuf(struct rm_endpoint *endpoint, bool direct, struct rm_failure *failure)
{
    const struct rm_symbol symbols[] = { { direct ? "mlx5dv_reg_dmabuf_mr" : "ibv_reg_dmabuf_mr" },
                                         { 0 } };
    union {
        struct ibv_mr *(*plain)(struct ibv_pd *, uint64_t, size_t, uint64_t, int, int);
        struct ibv_mr *(*mlx5)(struct ibv_pd *, uint64_t, size_t, uint64_t, int, int, int);
    } call;
    const struct rm_memory *memory = &endpoint->buffers.memory;
    const char *otherwise = direct ? "" : ", or leave out --gpu-access";

    if (!rm_library_open(direct ? "libmlx5.so.1" : NULL, symbols, &call))
        return rm_flow_fail(failure, UNAVAILABLE,
                            "there is no %s. Install rdma-core %d or later%s.", symbols->name,
                            direct ? 54 : 34, otherwise);

    int descriptor = memory->ops->export_dmabuf(memory, direct);

    if (descriptor < 0)
        return rm_flow_fail(
            failure, UNAVAILABLE,
            "the GPU's driver exports no dma-buf%s. Use NVIDIA's open kernel modules%s.",
            direct ? " over PCIe" : "", direct ? ", 570 or later" : otherwise);
    endpoint->buffers.region =
        direct ? call.mlx5(endpoint->domain, 0, memory->size_bytes, (uintptr_t)memory->base,
                           descriptor, ACCESS, MLX5_DATA_DIRECT)
               : call.plain(endpoint->domain, 0, memory->size_bytes, (uintptr_t)memory->base,
                            descriptor, ACCESS);

    int cause = errno;

    close(descriptor);
    return endpoint->buffers.region ||
           rm_flow_fail(
               failure, UNAVAILABLE,
               "register a dma-buf: %s. Use Linux %s or DOCA, and a NIC that supports it%s.",
               strerror(cause), direct ? "6.12" : "5.12", otherwise);
}

static bool by_dmabuf(struct rm_endpoint *endpoint, struct rm_failure *failure)
{
    return register_dmabuf(endpoint, false, failure);
}

static bool by_peermem(struct rm_endpoint *endpoint, struct rm_failure *failure)
{
    return register_memory(endpoint, &endpoint->buffers.memory, failure);
}

static bool by_staging(struct rm_endpoint *endpoint, struct rm_failure *failure)
{
    struct rm_buffers *buffers = &endpoint->buffers;
    struct rm_memory_location anywhere = { .kind = RM_MEMORY_HOST, .numa = -1 };

    return rm_memory_allocate(&buffers->bounce, &anywhere, buffers->memory.size_bytes,
                              &failure->err) &&
           rm_cuda_pin(&buffers->bounce, &buffers->memory, &failure->err) &&
           register_memory(endpoint, &buffers->bounce, failure);
}

static bool register_gpu(struct rm_endpoint *endpoint, struct rm_failure *failure)
{
    static const struct {
        enum rm_gpu_access option;
        enum rm_access access;
        bool (*attempt)(struct rm_endpoint *endpoint, struct rm_failure *failure);
    } ways[] = {
        { RM_GPU_DMABUF, RM_ACCESS_DMABUF, by_dmabuf },
        { RM_GPU_PEERMEM, RM_ACCESS_PEERMEM, by_peermem },
        { RM_GPU_STAGED, RM_ACCESS_STAGED, by_staging },
    };
    enum rm_gpu_access wanted = endpoint->port.options->gpu_access;

    endpoint->buffers.access = RM_ACCESS_DATA_DIRECT;
    if (wanted == RM_GPU_AUTO && endpoint->buffers.memory.location.data_direct &&
        register_dmabuf(endpoint, true, &endpoint->buffers.no_data_direct))
        return true;
    for (size_t i = 0; i < RM_COUNT(ways); i++) {
        if (wanted != RM_GPU_AUTO && wanted != ways[i].option)
            continue;
        *failure = (struct rm_failure){ 0 };
        endpoint->buffers.access = ways[i].access;
        if (ways[i].attempt(endpoint, failure))
            return true;
    }
    return false;
}

static bool reserve(struct rm_endpoint *endpoint, const struct rm_memory_location *location,
                    size_t bytes, struct rm_failure *failure)
{
    struct rm_buffers *buffers = &endpoint->buffers;

    if (buffers->region && buffers->memory.size_bytes >= bytes)
        return true;
    rm_buffers_clear(buffers);
    if (!rm_memory_allocate(&buffers->memory, location, rm_round_up(bytes, SMALLEST_BYTES),
                            &failure->err))
        return false;
    return buffers->memory.ops->cpu_can_touch ? register_memory(endpoint, &buffers->memory, failure)
                                              : register_gpu(endpoint, failure);
}

static bool has_source(const struct rm_end_request *request)
{
    return request->op == RM_OP_WRITE ? request->posts : request->peer_posts;
}

static bool has_sink(const struct rm_end_request *request)
{
    return request->op == RM_OP_WRITE ? request->peer_posts : request->posts;
}

/* Each end sends different bytes, so data from the wrong sender fails verification. */
static struct rm_byte_pattern pattern_of(const struct rm_endpoint *endpoint, bool sink)
{
    const struct rm_end_request *request = &endpoint->request;
    int sender = sink && !request->own_peer ? request->end ^ 1 : request->end;

    return (struct rm_byte_pattern){ .offset = sink ? endpoint->buffers.sink_offset : 0,
                                     .count = endpoint->buffers.slots,
                                     .size_bytes = request->size_bytes,
                                     .stride_bytes = endpoint->buffers.stride_bytes,
                                     .seed = (uint64_t)request->seed << 32 | (uint32_t)sender };
}

static size_t area_bytes(const struct rm_buffers *buffers)
{
    return buffers->slots * buffers->stride_bytes;
}

static bool fill(const struct rm_endpoint *endpoint, struct rm_error *err)
{
    const struct rm_buffers *buffers = &endpoint->buffers;
    const struct rm_memory *memory = &buffers->memory;
    const struct rm_end_request *request = &endpoint->request;
    struct rm_byte_pattern source = pattern_of(endpoint, false), sink = pattern_of(endpoint, true);
    bool staged = buffers->access == RM_ACCESS_STAGED;

    if (has_source(request) && !rm_memory_fill(memory, &source, false, err))
        return false;
    if (has_sink(request) && (!rm_memory_fill(memory, &sink, true, err) ||
                              (staged && !rm_memory_fill(&buffers->bounce, &sink, true, err))))
        return false;

    /* The target of a read gets no completions, so it stages its source in advance. */
    return !staged || request->op != RM_OP_READ || !has_source(request) ||
           memory->ops->get(memory, 0, buffers->bounce.base, area_bytes(buffers), err);
}

bool rm_buffers_prepare(struct rm_endpoint *endpoint, const struct rm_memory_location *location,
                        struct rm_failure *failure)
{
    const struct rm_end_request *request = &endpoint->request;
    struct rm_buffers *buffers = &endpoint->buffers;
    size_t stride = rm_round_up(request->size_bytes, LINE_BYTES);
    size_t slots = RM_MIN((size_t)request->qps, RM_MAX(AREA_BYTES / stride, 1));

    if (!reserve(endpoint, location, (has_source(request) + has_sink(request)) * slots * stride,
                 failure))
        return false;
    buffers->slots = slots;
    buffers->stride_bytes = stride;
    buffers->sink_offset = has_source(request) ? area_bytes(buffers) : 0;
    return endpoint->port.options->no_verify || fill(endpoint, &failure->err);
}

bool rm_endpoint_verify(struct rm_endpoint *endpoint, struct rm_failure *failure)
{
    const struct rm_buffers *buffers = &endpoint->buffers;
    const struct rm_memory *memory = &buffers->memory;
    struct rm_byte_pattern sink = pattern_of(endpoint, true);

    if (!has_sink(&endpoint->request))
        return true;

    /* The target of a write gets no completions, so it copies the data to the GPU only now. */
    if (buffers->access == RM_ACCESS_STAGED && endpoint->request.op == RM_OP_WRITE &&
        !memory->ops->put(memory, sink.offset, buffers->bounce.base + sink.offset,
                          area_bytes(buffers), &failure->err))
        return false;
    return rm_memory_check(memory, &sink, failure);
}

char *rm_buffers_base(const struct rm_buffers *buffers)
{
    return buffers->access == RM_ACCESS_STAGED ? buffers->bounce.base : buffers->memory.base;
}

void rm_buffers_clear(struct rm_buffers *buffers)
{
    if (buffers->region)
        ibv_dereg_mr(buffers->region);
    rm_cuda_unpin(&buffers->bounce);
    rm_memory_release(&buffers->bounce);
    rm_memory_release(&buffers->memory);
    *buffers = (struct rm_buffers){ 0 };
}
