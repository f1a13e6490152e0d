/* The engine's GPU buffers, and the copies between them. */
#include <cuda_runtime_api.h>
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/text.h"
#include "probes/engine/memory/memory.h"
#include "results/run.h"
#include "tests/gpu/cases.h"
#include "tests/gpu/witness.h"

/* Not a whole number of pages. */
enum { BUFFER_BYTES = (5 << 20) + 3, RESERVED_BYTES = 6 << 20 };
enum { DMA_BUF_SUPPORTED = 124 }; /* CU_DEVICE_ATTRIBUTE_, which toolkits before 11.7 lack */

static struct rm_memory allocate_on(size_t gpu)
{
    struct rm_memory_location location = { RM_MEMORY_GPU, -1, .pci = witnessed[gpu].pci.text };
    struct rm_memory memory = { 0 };
    struct rm_error err = { 0 };

    rm_memory_allocate(&memory, &location, BUFFER_BYTES, &err);
    assert_string_equal(err.text, "");
    assert_int_equal(memory.cuda_device, gpu);
    return memory;
}

void gpu_memory_holds_a_pattern_and_shows_a_wrong_byte(void **state)
{
    require_cuda();
    for (size_t gpu = 0; gpu < witnessed_count; gpu++) {
        struct rm_byte_pattern pattern = { 0, 1, BUFFER_BYTES, BUFFER_BYTES, .seed = gpu };
        struct rm_memory memory = allocate_on(gpu);
        struct rm_failure failure = { 0 };
        char *last = memory.base + BUFFER_BYTES - 1, byte = 0;

        if (!rm_memory_fill(&memory, &pattern, false, &failure.err) ||
            !rm_memory_check(&memory, &pattern, &failure))
            fail_msg("%s", failure.err.text);

        assert_int_equal(cudaMemcpy(&byte, last, 1, cudaMemcpyDeviceToHost), cudaSuccess);
        byte ^= 1;
        assert_int_equal(cudaMemcpy(last, &byte, 1, cudaMemcpyHostToDevice), cudaSuccess);
        assert_false(rm_memory_check(&memory, &pattern, &failure));
        assert_int_equal(failure.status, RM_FLOW_CORRUPT);
        rm_memory_release(&memory);
    }
}

static void require_dma_buf(void)
{
    require_cuda();

    void *driver = dlopen("libcuda.so.1", RTLD_LAZY);
    int (*get_attribute)(int *value, int attribute, int device) =
        driver ? dlsym(driver, "cuDeviceGetAttribute") : NULL;
    int supported = 0;

    if (!get_attribute || get_attribute(&supported, DMA_BUF_SUPPORTED, 0) || !supported)
        skip_because("the driver exports no dma-buf; use NVIDIA's open kernel driver.");
}

/* The size of the dma-buf of a new buffer, or -1. */
static off_t exported_bytes(size_t gpu, bool over_pcie)
{
    struct rm_memory memory = allocate_on(gpu);
    int descriptor = memory.ops->export_dmabuf(&memory, over_pcie);
    off_t bytes = descriptor < 0 ? -1 : lseek(descriptor, 0, SEEK_END);

    if (descriptor >= 0)
        close(descriptor);
    rm_memory_release(&memory);
    return bytes;
}

void gpu_memory_is_exported_as_a_dma_buf(void **state)
{
    require_dma_buf();
    for (size_t gpu = 0; gpu < witnessed_count; gpu++)
        assert_int_equal(exported_bytes(gpu, false), RESERVED_BYTES);
}

void gpu_memory_is_exported_for_data_direct(void **state)
{
    require_dma_buf();
    if (exported_bytes(0, true) < 0 && !strstr(witnessed[0].model, "GB300"))
        skip_because("the driver has no separate PCIe mapping for this GPU; a GB300 has one.");
    for (size_t gpu = 0; gpu < witnessed_count; gpu++)
        assert_int_equal(exported_bytes(gpu, true), RESERVED_BYTES);
}

void peer_copies_on_every_route(void **state)
{
    struct rm_names routes = { 0 };

    require_cuda();
    fputs(output_of(0, "railmap-probe peer --size 16MiB -o '%s'", (char *)*state), stdout);

    struct rm_run *run = rm_run_load(*state, NULL);

    assert_non_null(run);
    assert_int_equal(run->failure_count, 0);
    for (const struct rm_sample *s = run->samples; s < run->samples + run->sample_count; s++) {
        /* Wide enough for any link, and narrow enough for a wrong unit to show. */
        if (s->variant) {
            assert_in_range(s->latency_ns, 200, 200000);
            continue;
        }
        assert_in_range(s->bytes_per_s, 2e8, 1e13);
        rm_names_addf(&routes, "%s %s", rm_text_starts(s->memory, "gpu") ? s->memory : "host",
                      rm_text_starts(s->peer_memory, "gpu") ? s->peer_memory : "host");
    }
    assert_int_equal(routes.count, (witnessed_count + 1) * witnessed_count);
    rm_names_clear(&routes);
    rm_run_destroy(run);
}
