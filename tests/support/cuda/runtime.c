/* The calls of the CUDA runtime and driver that railmap uses. */
#include <cuda_runtime_api.h>
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/mman.h>
#include <unistd.h>

#include "tests/support/cuda/allocations.h"

enum { MOST_ALLOCATIONS = 64, MOST_GPUS = 16, HOST = -1, ADDRESS_LENGTH = 12 };

struct CUevent_st {
    double clock_s;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct allocation allocations[MOST_ALLOCATIONS];
static struct range {
    const char *start;
    size_t bytes;
} pinned[MOST_ALLOCATIONS];
static bool peer_enabled[MOST_GPUS][MOST_GPUS];
static _Thread_local int current;

const char *test_cuda_setting(const char *name, const char *otherwise)
{
    const char *value = getenv(name);

    return value ? value : otherwise;
}

static int gpu_count(void)
{
    return (int)((strlen(test_cuda_setting("TEST_CUDA_GPUS", "")) + 1) / (ADDRESS_LENGTH + 1));
}

static const char *gpu_address(int device)
{
    return test_cuda_setting("TEST_CUDA_GPUS", "") + device * (ADDRESS_LENGTH + 1);
}

static bool lists_way(const char *name, int from, int to)
{
    char way[] = { from == HOST ? 'h' : '0' + from, '>', to == HOST ? 'h' : '0' + to, '\0' };

    return strstr(test_cuda_setting(name, ""), way);
}

bool test_cuda_allows(const char *access)
{
    return strcmp(test_cuda_setting("TEST_CUDA_ACCESS", "peermem"), access) == 0;
}

bool test_cuda_find(const void *address, struct allocation *found)
{
    bool any = false;

    pthread_mutex_lock(&lock);
    for (int i = 0; !any && i < MOST_ALLOCATIONS; i++) {
        *found = allocations[i];
        any = (uintptr_t)address - (uintptr_t)found->device_view < found->bytes;
    }
    pthread_mutex_unlock(&lock);
    return any;
}

const char *cudaGetErrorString(cudaError_t error)
{
    if (error == cudaErrorIllegalAddress)
        return "an illegal memory access was encountered";
    return error == cudaErrorMemoryAllocation ? "out of memory" : "invalid argument";
}

cudaError_t cudaGetLastError(void)
{
    return cudaSuccess;
}

cudaError_t cudaRuntimeGetVersion(int *version)
{
    *version = CUDART_VERSION;
    return cudaSuccess;
}

cudaError_t cudaDriverGetVersion(int *version)
{
    *version = 0;
    return cudaSuccess;
}

cudaError_t cudaGetDeviceCount(int *count)
{
    if (!gpu_count())
        return cudaErrorNoDevice;
    *count = gpu_count();
    return cudaSuccess;
}

cudaError_t cudaDeviceGetPCIBusId(char *address, int room, int device)
{
    snprintf(address, room, "%.*s", ADDRESS_LENGTH, gpu_address(device));
    return cudaSuccess;
}

cudaError_t cudaDeviceGetByPCIBusId(int *device, const char *address)
{
    for (*device = 0; *device < gpu_count(); ++*device) {
        if (strncasecmp(address, gpu_address(*device), ADDRESS_LENGTH) == 0)
            return cudaSuccess;
    }
    return cudaErrorInvalidDevice;
}

cudaError_t cudaSetDevice(int device)
{
    current = device;
    return device >= 0 && device < gpu_count() ? cudaSuccess : cudaErrorInvalidDevice;
}

cudaError_t cudaMalloc(void **pointer, size_t bytes)
{
    struct allocation made = { .bytes = bytes, .device = current };
    int slot = 0;

    made.descriptor = memfd_create("gpu", MFD_CLOEXEC);
    if (made.descriptor < 0 || ftruncate(made.descriptor, (off_t)bytes) != 0)
        abort();
    made.private_view = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, made.descriptor, 0);
    *pointer = made.device_view = mmap(NULL, bytes, PROT_NONE, MAP_SHARED, made.descriptor, 0);
    pthread_mutex_lock(&lock);
    while (slot < MOST_ALLOCATIONS && allocations[slot].bytes)
        slot++;
    if (slot < MOST_ALLOCATIONS)
        allocations[slot] = made;
    pthread_mutex_unlock(&lock);

    /* So a caller that leaks soon fails. */
    return slot < MOST_ALLOCATIONS ? cudaSuccess : cudaErrorMemoryAllocation;
}

cudaError_t cudaFree(void *pointer)
{
    test_cuda_refuse_to_wait(__func__);
    pthread_mutex_lock(&lock);
    for (struct allocation *one = allocations; one < allocations + MOST_ALLOCATIONS; one++) {
        if (!one->bytes || one->device_view != pointer)
            continue;
        munmap(one->device_view, one->bytes);
        munmap(one->private_view, one->bytes);
        close(one->descriptor);
        *one = (struct allocation){ 0 };
    }
    pthread_mutex_unlock(&lock);
    return cudaSuccess;
}

bool test_cuda_open_to_kernel(void *address)
{
    struct allocation found;

    return test_cuda_find(address, &found) &&
           !mprotect(address, found.bytes, PROT_READ | PROT_WRITE);
}

/* Replaces the pinned range that holds `old`, unless `new` is NULL. A NULL `old` is a free entry.
 */
static cudaError_t find_pinned(const char *old, const struct range *new)
{
    struct range *range = pinned, *end = pinned + MOST_ALLOCATIONS;

    pthread_mutex_lock(&lock);
    while (range < end && old != range->start &&
           (uintptr_t)old - (uintptr_t)range->start >= range->bytes)
        range++;
    if (range < end && new)
        *range = *new;
    pthread_mutex_unlock(&lock);
    return range < end ? cudaSuccess : cudaErrorInvalidValue;
}

cudaError_t cudaHostRegister(void *pointer, size_t bytes, unsigned flags)
{
    if (flags & cudaHostRegisterIoMemory && getenv("TEST_CUDA_NO_IO"))
        return cudaErrorNotPermitted;
    if (find_pinned(pointer, NULL) == cudaSuccess)
        return cudaErrorHostMemoryAlreadyRegistered;
    return find_pinned(NULL, &(struct range){ pointer, bytes });
}

cudaError_t cudaHostUnregister(void *pointer)
{
    test_cuda_refuse_to_wait(__func__);
    return find_pinned(pointer, &(struct range){ 0 });
}

cudaError_t cudaHostGetDevicePointer(void **device, void *host, unsigned flags)
{
    *device = host;
    return find_pinned(host, NULL);
}

/* One end of a copy. */
struct side {
    char *view;
    int device;
};

static bool resolve(const void *address, size_t bytes, bool on_gpu, struct side *side)
{
    struct allocation found;

    *side = (struct side){ (char *)address, HOST };
    if (!test_cuda_find(address, &found))
        return !on_gpu;

    size_t offset = (const char *)address - found.device_view;

    *side = (struct side){ found.private_view + offset, found.device };
    return on_gpu && offset + bytes <= found.bytes;
}

static double bytes_per_s(struct side from, struct side to)
{
    double slowness = lists_way("TEST_CUDA_SLOW", from.device, to.device) ? 2 : 1;
    const void *host = from.device == HOST ? from.view : to.view;

    if (from.device != HOST && to.device != HOST)
        return (peer_enabled[from.device][to.device] ? 300e9 : 20e9) / slowness;
    return (find_pinned(host, NULL) == cudaSuccess ? 50e9 : 10e9) / slowness;
}

cudaError_t cudaMemcpyAsync(void *target, const void *source, size_t bytes,
                            enum cudaMemcpyKind kind, cudaStream_t stream)
{
    struct side from, to;

    if (!resolve(source, bytes, kind != cudaMemcpyHostToDevice, &from) ||
        !resolve(target, bytes, kind != cudaMemcpyDeviceToHost, &to))
        return cudaErrorInvalidValue;

    /* A stream's copies are all alike, so only the first needs doing. */
    if (!stream || stream->last_source != source)
        memcpy(to.view, from.view, bytes - lists_way("TEST_CUDA_LOSSY", from.device, to.device));
    if (stream) {
        stream->last_source = source;
        stream->clock_s += 2e-6 + bytes / bytes_per_s(from, to);
    }
    return cudaSuccess;
}

cudaError_t cudaMemcpy(void *target, const void *source, size_t bytes, enum cudaMemcpyKind kind)
{
    return cudaMemcpyAsync(target, source, bytes, kind, NULL);
}

cudaError_t cudaMemcpyPeerAsync(void *target, int target_device, const void *source,
                                int source_device, size_t bytes, cudaStream_t stream)
{
    struct side from, to;

    if (!resolve(source, bytes, true, &from) || from.device != source_device ||
        !resolve(target, bytes, true, &to) || to.device != target_device)
        return cudaErrorInvalidValue;
    return cudaMemcpyAsync(target, source, bytes, cudaMemcpyDeviceToDevice, stream);
}

cudaError_t cudaDeviceCanAccessPeer(int *can, int device, int peer)
{
    *can = !lists_way("TEST_CUDA_NO_PEER", device, peer);
    return cudaSuccess;
}

cudaError_t cudaDeviceEnablePeerAccess(int peer, unsigned flags)
{
    if (lists_way("TEST_CUDA_NO_PEER", current, peer))
        return cudaErrorPeerAccessUnsupported;
    if (peer_enabled[current][peer])
        return cudaErrorPeerAccessAlreadyEnabled;
    peer_enabled[current][peer] = true;
    return cudaSuccess;
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t *stream, unsigned flags)
{
    *stream = calloc(1, sizeof(**stream));
    return *stream ? cudaSuccess : cudaErrorMemoryAllocation;
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream)
{
    return cudaSuccess;
}

cudaError_t cudaStreamQuery(cudaStream_t stream)
{
    return stream->status;
}

cudaError_t cudaStreamDestroy(cudaStream_t stream)
{
    free(stream);
    return cudaSuccess;
}

cudaError_t cudaEventCreate(cudaEvent_t *event)
{
    *event = calloc(1, sizeof(**event));
    return *event ? cudaSuccess : cudaErrorMemoryAllocation;
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream)
{
    event->clock_s = stream->clock_s;
    return cudaSuccess;
}

cudaError_t cudaEventQuery(cudaEvent_t event)
{
    return cudaSuccess;
}

cudaError_t cudaEventElapsedTime(float *elapsed_ms, cudaEvent_t start, cudaEvent_t stop)
{
    *elapsed_ms = (float)((stop->clock_s - start->clock_s) * 1e3);
    return cudaSuccess;
}

cudaError_t cudaEventDestroy(cudaEvent_t event)
{
    free(event);
    return cudaSuccess;
}
