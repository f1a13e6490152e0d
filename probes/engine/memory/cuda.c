/* GPU memory, through the CUDA runtime. */
#include <dlfcn.h>

#include "probes/engine/memory/cuda_call.h"
#include "probes/engine/memory/gpu.h"

/* From cuda.h. Named here so that toolkits before 12.8 still build. */
enum { ATTRIBUTE_DMA_BUF_SUPPORTED = 124, HANDLE_TYPE_DMA_BUF_FD = 1, MAPPING_TYPE_PCIE = 1 };

bool rm_cuda_call(cudaError_t status, const char *step, struct rm_error *err)
{
    if (status == cudaSuccess)
        return true;
    cudaGetLastError();
    return rm_fail(err, "%s: %s. Check nvidia-smi for other processes, and dmesg for Xid errors.",
                   step, cudaGetErrorString(status));
}

bool rm_cuda_list(struct rm_names *addresses, struct rm_error *err)
{
    int count = 0; /* left unwritten when there is no driver */
    cudaError_t status = cudaGetDeviceCount(&count);

    if (status == cudaErrorInsufficientDriver)
        return rm_fail(err,
                       "there is no NVIDIA driver, or it is too old for CUDA %d.%d. On a GPU host, "
                       "update it or build with an older toolkit; give a container --gpus all.",
                       CUDART_VERSION / 1000, CUDART_VERSION % 1000 / 10);
    if (status == cudaErrorNoDevice || (status == cudaSuccess && count == 0))
        return rm_fail(err, "CUDA sees no GPU. Ask the scheduler for the host's GPUs, and check "
                            "CUDA_VISIBLE_DEVICES.");
    if (!rm_cuda_call(status, "start CUDA", err))
        return false;
    for (int device = 0; device < count; device++) {
        char pci[32];

        if (!rm_cuda_call(cudaDeviceGetPCIBusId(pci, sizeof(pci), device), "list the GPUs", err))
            return false;
        rm_names_add(addresses, pci);
    }
    return true;
}

static void add_version(json_t *versions, const char *key, cudaError_t (*query)(int *))
{
    int version = 0;

    if (query(&version) == cudaSuccess && version > 0)
        json_object_set_new(versions, key,
                            json_sprintf("%d.%d", version / 1000, version % 1000 / 10));
}

void rm_cuda_add_versions(json_t *versions)
{
    add_version(versions, "cuda_runtime", cudaRuntimeGetVersion);
    add_version(versions, "cuda_driver", cudaDriverGetVersion);
}

/* The current device belongs to the thread, and buffers pass between threads. */
static bool select_gpu(const struct rm_memory *memory, struct rm_error *err)
{
    return rm_cuda_call(cudaSetDevice(memory->cuda_device), "open the GPU", err);
}

/* CUDA does not pool allocations of whole large pages, so they have the alignment dma-buf needs. */
static size_t reserved_bytes(const struct rm_memory *memory)
{
    return rm_round_up(memory->size_bytes, RM_LARGE_PAGE_BYTES);
}

bool rm_cuda_open(struct rm_memory *memory, struct rm_error *err)
{
    const char *pci = memory->location.pci;

    if (!pci || cudaDeviceGetByPCIBusId(&memory->cuda_device, pci) != cudaSuccess)
        return rm_fail(err,
                       "CUDA does not see the GPU at %s. Ask the scheduler for all of the host's "
                       "GPUs, and check CUDA_VISIBLE_DEVICES.",
                       pci ? pci : "an unknown address");
    return select_gpu(memory, err);
}

static bool cuda_allocate(struct rm_memory *memory, struct rm_error *err)
{
    void *base;

    if (!rm_cuda_open(memory, err) ||
        !rm_cuda_call(cudaMalloc(&base, reserved_bytes(memory)), "allocate GPU memory", err))
        return false;
    memory->base = base;
    return true;
}

static void cuda_release(struct rm_memory *memory)
{
    if (select_gpu(memory, NULL))
        cudaFree(memory->base);
}

/* cudaMemcpy may return before a copy from pageable memory ends, and the NIC would not wait. */
static bool cuda_put(const struct rm_memory *memory, size_t offset, const void *from, size_t bytes,
                     struct rm_error *err)
{
    const char *step = "copy to the GPU";

    return select_gpu(memory, err) &&
           rm_cuda_call(cudaMemcpy(memory->base + offset, from, bytes, cudaMemcpyHostToDevice),
                        step, err) &&
           rm_cuda_call(cudaStreamSynchronize(NULL), step, err);
}

static bool cuda_get(const struct rm_memory *memory, size_t offset, void *to, size_t bytes,
                     struct rm_error *err)
{
    return select_gpu(memory, err) &&
           rm_cuda_call(cudaMemcpy(to, memory->base + offset, bytes, cudaMemcpyDeviceToHost),
                        "copy from the GPU", err);
}

static int export_through(void *driver, const struct rm_memory *memory, bool over_pcie)
{
    int (*get_device)(int *device, int ordinal) = dlsym(driver, "cuDeviceGet");
    int (*get_attribute)(int *value, int attribute, int device) =
        dlsym(driver, "cuDeviceGetAttribute");
    int (*get_handle)(void *handle, unsigned long long address, size_t bytes, int type,
                      unsigned long long flags) = dlsym(driver, "cuMemGetHandleForAddressRange");
    int device, supported = 0, descriptor = -1;

    if (!get_device || !get_attribute || !get_handle || get_device(&device, memory->cuda_device) ||
        get_attribute(&supported, ATTRIBUTE_DMA_BUF_SUPPORTED, device) || !supported ||
        get_handle(&descriptor, (uintptr_t)memory->base, reserved_bytes(memory),
                   HANDLE_TYPE_DMA_BUF_FD, over_pcie ? MAPPING_TYPE_PCIE : 0))
        return -1;
    return descriptor;
}

/*
 * Only the driver exports memory. The runtime has loaded it by now, but the runtime's call for
 * looking up driver functions differs between toolkits, so dlsym is used.
 */
static int cuda_export_dmabuf(const struct rm_memory *memory, bool over_pcie)
{
    void *driver = select_gpu(memory, NULL) ? dlopen("libcuda.so.1", RTLD_LAZY) : NULL;

    if (!driver)
        return -1;

    int descriptor = export_through(driver, memory, over_pcie);

    dlclose(driver);
    return descriptor;
}

const struct rm_memory_ops rm_cuda_memory_ops = {
    .allocate = cuda_allocate,
    .release = cuda_release,
    .put = cuda_put,
    .get = cuda_get,
    .export_dmabuf = cuda_export_dmabuf,
};

bool rm_cuda_pin(struct rm_memory *host, const struct rm_memory *gpu, struct rm_error *err)
{
    host->cuda_device = gpu->cuda_device;
    host->cuda_pinned =
        select_gpu(gpu, err) &&
        rm_cuda_call(cudaHostRegister(host->base, host->size_bytes,
                                      cudaHostRegisterPortable | cudaHostRegisterMapped),
                     "pin host memory for the GPU", err);
    return host->cuda_pinned;
}

void rm_cuda_unpin(struct rm_memory *host)
{
    if (host->cuda_pinned && select_gpu(host, NULL))
        cudaHostUnregister(host->base);
    host->cuda_pinned = false;
}
