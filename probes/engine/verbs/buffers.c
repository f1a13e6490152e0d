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

enum {
    LINE_BYTES = 64,          /* QPs that write to one cache line wait for each other */
    AREA_BYTES = 2 << 20,     /* past this, QPs share slots */
    SMALLEST_BYTES = 4 << 10, /* to register */

    /* NCCL and perftest relax the ordering too. Only completions are trusted here. */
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

static bool register_host(struct rm_endpoint *endpoint, const struct rm_memory *memory,
                          struct rm_trouble *trouble)
{
    endpoint->buffers.region =
        ibv_reg_mr(endpoint->domain, memory->base, memory->size_bytes, ACCESS);
    if (endpoint->buffers.region)
        return true;

    int cause = errno;

    return rm_trouble(trouble, UNAVAILABLE, "register %s of memory: %s. %s",
                      rm_show_size((int64_t)memory->size_bytes).text, strerror(cause),
                      rm_memlock_remedy(cause, "Use a smaller --size, or free some memory.").text);
}

static bool by_dmabuf(struct rm_endpoint *endpoint, struct rm_trouble *trouble)
{
    const struct rm_memory *memory = &endpoint->buffers.memory;
    int descriptor = memory->ops->export_dmabuf(memory);

    if (descriptor < 0)
        return rm_trouble(trouble, UNAVAILABLE,
                          "the GPU's driver exports no dma-buf. Use NVIDIA's open kernel modules, "
                          "or leave out --gpu-access.");
    endpoint->buffers.region = ibv_reg_dmabuf_mr(endpoint->domain, 0, memory->size_bytes,
                                                 (uintptr_t)memory->base, descriptor, ACCESS);

    int cause = errno;

    close(descriptor);
    return endpoint->buffers.region ||
           rm_trouble(trouble, UNAVAILABLE,
                      "register a dma-buf: %s. It needs Linux 5.12 and a NIC that supports it; "
                      "else leave out --gpu-access.",
                      strerror(cause));
}

static bool by_peermem(struct rm_endpoint *endpoint, struct rm_trouble *trouble)
{
    const struct rm_memory *memory = &endpoint->buffers.memory;

    endpoint->buffers.region =
        ibv_reg_mr(endpoint->domain, memory->base, memory->size_bytes, ACCESS);
    if (endpoint->buffers.region)
        return true;

    int cause = errno;

    return rm_trouble(
        trouble, UNAVAILABLE, "register GPU memory: %s. %s", strerror(cause),
        rm_memlock_remedy(cause, "Run modprobe nvidia-peermem, or leave out --gpu-access.").text);
}

static bool by_staging(struct rm_endpoint *endpoint, struct rm_trouble *trouble)
{
    struct rm_buffers *buffers = &endpoint->buffers;
    struct rm_memory_location anywhere = { .kind = RM_MEMORY_HOST, .numa = -1 };

    return rm_memory_allocate(&buffers->bounce, &anywhere, buffers->memory.size_bytes,
                              &trouble->err) &&
           rm_cuda_pin(&buffers->bounce, &buffers->memory, &trouble->err) &&
           register_host(endpoint, &buffers->bounce, trouble);
}

static bool register_gpu(struct rm_endpoint *endpoint, struct rm_trouble *trouble)
{
    static const struct {
        enum rm_gpu_access option;
        enum rm_access access;
        bool (*attempt)(struct rm_endpoint *endpoint, struct rm_trouble *trouble);
    } ways[] = {
        { RM_GPU_DMABUF, RM_ACCESS_DMABUF, by_dmabuf },
        { RM_GPU_PEERMEM, RM_ACCESS_PEERMEM, by_peermem },
        { RM_GPU_STAGED, RM_ACCESS_STAGED, by_staging },
    };
    enum rm_gpu_access wanted = endpoint->port.options->gpu_access;

    for (size_t i = 0; i < RM_COUNT(ways); i++) {
        if (wanted != RM_GPU_AUTO && wanted != ways[i].option)
            continue;
        *trouble = (struct rm_trouble){ 0 };
        endpoint->buffers.access = ways[i].access;
        if (ways[i].attempt(endpoint, trouble))
            return true;
    }
    return false;
}

static bool reserve(struct rm_endpoint *endpoint, const struct rm_memory_location *location,
                    size_t bytes, struct rm_trouble *trouble)
{
    struct rm_buffers *buffers = &endpoint->buffers;

    if (buffers->region && buffers->memory.size_bytes >= bytes)
        return true;
    rm_buffers_clear(buffers);
    if (!rm_memory_allocate(&buffers->memory, location, rm_round_up(bytes, SMALLEST_BYTES),
                            &trouble->err))
        return false;
    return buffers->memory.ops->cpu_can_touch ? register_host(endpoint, &buffers->memory, trouble)
                                              : register_gpu(endpoint, trouble);
}

static bool has_source(const struct rm_end_request *order)
{
    return order->op == RM_OP_WRITE ? order->posts : order->peer_posts;
}

static bool has_sink(const struct rm_end_request *order)
{
    return order->op == RM_OP_WRITE ? order->peer_posts : order->posts;
}

/* Each end's source has bytes of its own, so a sink cannot be right by receiving the wrong one. */
static struct rm_byte_pattern pattern_of(const struct rm_endpoint *endpoint, bool sink)
{
    const struct rm_end_request *order = &endpoint->order;
    int sender = sink && !order->own_peer ? order->end ^ 1 : order->end;

    return (struct rm_byte_pattern){ .offset = sink ? endpoint->buffers.sink_offset : 0,
                                     .count = endpoint->buffers.slots,
                                     .size_bytes = order->size_bytes,
                                     .stride_bytes = endpoint->buffers.stride_bytes,
                                     .seed = (uint64_t)order->seed << 32 | (uint32_t)sender };
}

static size_t area_bytes(const struct rm_buffers *buffers)
{
    return buffers->slots * buffers->stride_bytes;
}

static bool fill(const struct rm_endpoint *endpoint, struct rm_error *err)
{
    const struct rm_buffers *buffers = &endpoint->buffers;
    const struct rm_memory *memory = &buffers->memory;
    const struct rm_end_request *order = &endpoint->order;
    struct rm_byte_pattern source = pattern_of(endpoint, false), sink = pattern_of(endpoint, true);
    bool staged = buffers->access == RM_ACCESS_STAGED;

    if (has_source(order) && !rm_memory_fill(memory, &source, false, err))
        return false;
    if (has_sink(order) && (!rm_memory_fill(memory, &sink, true, err) ||
                            (staged && !rm_memory_fill(&buffers->bounce, &sink, true, err))))
        return false;

    /* The end that is read from sees no message go by, so it stages its source beforehand. */
    return !staged || order->op != RM_OP_READ || !has_source(order) ||
           memory->ops->get(memory, 0, buffers->bounce.base, area_bytes(buffers), err);
}

bool rm_buffers_prepare(struct rm_endpoint *endpoint, const struct rm_memory_location *location,
                        struct rm_trouble *trouble)
{
    const struct rm_end_request *order = &endpoint->order;
    struct rm_buffers *buffers = &endpoint->buffers;
    size_t stride = rm_round_up(order->size_bytes, LINE_BYTES);
    size_t slots = RM_MIN((size_t)order->qps, RM_MAX(AREA_BYTES / stride, 1));

    if (!reserve(endpoint, location, (has_source(order) + has_sink(order)) * slots * stride,
                 trouble))
        return false;
    buffers->slots = slots;
    buffers->stride_bytes = stride;
    buffers->sink_offset = has_source(order) ? area_bytes(buffers) : 0;
    return endpoint->port.options->no_verify || fill(endpoint, &trouble->err);
}

bool rm_endpoint_verify(struct rm_endpoint *endpoint, struct rm_trouble *trouble)
{
    const struct rm_buffers *buffers = &endpoint->buffers;
    const struct rm_memory *memory = &buffers->memory;
    struct rm_byte_pattern sink = pattern_of(endpoint, true);

    if (!has_sink(&endpoint->order))
        return true;

    /* Nor does the end that is written to, so it brings the bytes to the GPU afterwards. */
    if (buffers->access == RM_ACCESS_STAGED && endpoint->order.op == RM_OP_WRITE &&
        !memory->ops->put(memory, sink.offset, buffers->bounce.base + sink.offset,
                          area_bytes(buffers), &trouble->err))
        return false;
    return rm_memory_check(memory, &sink, trouble);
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
