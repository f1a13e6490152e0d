/* How a NIC reaches the test runtime's memory: as nvidia-peermem or a dma-buf would let it. */
#include <cuda.h>
#include <dlfcn.h>
#include <errno.h>
#include <infiniband/verbs.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tests/support/cuda/allocations.h"

CUresult cuDeviceGet(CUdevice *device, int ordinal)
{
    *device = ordinal;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute attribute, CUdevice device)
{
    *value = attribute == CU_DEVICE_ATTRIBUTE_DMA_BUF_SUPPORTED &&
             (test_cuda_allows("dmabuf") || test_cuda_allows("dmabuf-pcie"));
    return CUDA_SUCCESS;
}

CUresult cuMemGetHandleForAddressRange(void *handle, CUdeviceptr start, size_t bytes,
                                       CUmemRangeHandleType type, unsigned long long flags)
{
    struct allocation found;

    if (type != CU_MEM_RANGE_HANDLE_TYPE_DMA_BUF_FD || !test_cuda_find((void *)start, &found) ||
        (char *)start != found.device_view || bytes > found.bytes || bytes % getpagesize())
        return CUDA_ERROR_INVALID_VALUE;
    if (!test_cuda_allows(flags == 1 ? "dmabuf-pcie" : "dmabuf"))
        return CUDA_ERROR_NOT_SUPPORTED;
    *(int *)handle = dup(found.descriptor);
    return CUDA_SUCCESS;
}

static struct ibv_mr *register_plainly(struct ibv_pd *domain, void *start, size_t bytes,
                                       unsigned access)
{
    struct ibv_mr *(*real)(struct ibv_pd *, void *, size_t, uint64_t, unsigned) =
        dlsym(RTLD_NEXT, "ibv_reg_mr_iova2");

    return real(domain, start, bytes, (uintptr_t)start, access);
}

/* The kernel pins only pages that the process may touch, and keeps them after it no longer may. */
static struct ibv_mr *register_device_view(struct ibv_pd *domain, const struct allocation *memory,
                                           void *start, size_t bytes, unsigned access)
{
    mprotect(memory->device_view, memory->bytes, PROT_READ | PROT_WRITE);

    struct ibv_mr *region = register_plainly(domain, start, bytes, access);

    mprotect(memory->device_view, memory->bytes, PROT_NONE);
    return region;
}

struct ibv_mr *ibv_reg_mr_iova2(struct ibv_pd *domain, void *start, size_t bytes, uint64_t iova,
                                unsigned access)
{
    struct allocation found;

    if (!test_cuda_find(start, &found))
        return register_plainly(domain, start, bytes, access);
    errno = EFAULT;
    return test_cuda_allows("peermem") ? register_device_view(domain, &found, start, bytes, access)
                                       : NULL;
}

struct ibv_mr *ibv_reg_dmabuf_mr(struct ibv_pd *domain, uint64_t offset, size_t bytes,
                                 uint64_t iova, int descriptor, int access)
{
    struct allocation found;
    struct stat given, own;

    if (!test_cuda_find((void *)iova, &found) || (char *)iova != found.device_view + offset ||
        fstat(descriptor, &given) != 0 || fstat(found.descriptor, &own) != 0 ||
        given.st_ino != own.st_ino) {
        errno = EINVAL;
        return NULL;
    }
    return register_device_view(domain, &found, (void *)iova, bytes, access);
}
