/* railmap numbers GPUs without CUDA. These tests ask CUDA in a process with the same variables. */
#include <cuda_runtime_api.h>
#include <sched.h>
#include <stdlib.h>

#include "base/buffer.h"
#include "base/json.h"
#include "base/text.h"
#include "tests/gpu/cases.h"
#include "tests/gpu/witness.h"
#include "topologies/cpu_list.h"

#define RANK_VIEW "railmap-gpu-tests --rank-view"

/* Prints CUDA's GPUs in its order, and the CPUs that the process has once CUDA has started. */
int print_rank_view(void)
{
    hwloc_bitmap_t cpus = rm_allocated(hwloc_bitmap_alloc());
    json_t *gpus = json_array();
    cpu_set_t affinity;
    int count = 0;
    char pci[32];

    cudaGetDeviceCount(&count);
    for (int i = 0; i < count && cudaDeviceGetPCIBusId(pci, sizeof(pci), i) == cudaSuccess; i++)
        json_array_append_new(gpus, json_string(witness_spelling(pci).text));
    sched_getaffinity(0, sizeof(affinity), &affinity);
    for (unsigned cpu = 0; cpu < CPU_SETSIZE; cpu++)
        if (CPU_ISSET(cpu, &affinity))
            hwloc_bitmap_set(cpus, cpu);
    rm_json_print_new(json_pack("{s:o, s:o}", "gpus", gpus, "cpus", rm_cpu_list_json(cpus)));
    hwloc_bitmap_free(cpus);
    return 0;
}

static const char *cuda_gpu(const json_t *view, size_t index)
{
    return rm_or_empty(json_string_value(json_array_get(json_object_get(view, "gpus"), index)));
}

static void compare_order(const char *visible)
{
    json_t *view = json_of(output_of(0, "CUDA_VISIBLE_DEVICES=%s " RANK_VIEW, visible));
    json_t *host = json_of(output_of(0, "CUDA_VISIBLE_DEVICES=%s railmap show --json", visible));
    json_t *gpus = json_object_get(host, "gpus"), *gpu;
    size_t i;

    print_message("CUDA_VISIBLE_DEVICES=%s\n", visible);
    assert_int_equal(json_array_size(gpus), json_array_size(json_object_get(view, "gpus")));
    json_array_foreach (gpus, i, gpu)
        assert_string_equal(text_at(gpu, "pci"),
                            cuda_gpu(view, (size_t)rm_json_get_count(gpu, "cuda_index")));
    json_decref(view);
    json_decref(host);
}

void gpus_are_numbered_as_cuda_numbers_them(void **state)
{
    struct rm_buffer uuids = { 0 }, indexes = { 0 };

    require_cuda();
    for (size_t i = witnessed_count; i--;) {
        rm_buffer_join(&uuids, ",", witnessed[i].uuid);
        rm_buffer_printf(&indexes, "%zu%s", i, i ? "," : "");
    }
    compare_order(uuids.text);
    compare_order(indexes.text);
    compare_order(witnessed[witnessed_count - 1].uuid);
    compare_order("");
    rm_buffer_clear(&uuids);
    rm_buffer_clear(&indexes);
}

void exec_binds_each_rank_for_the_gpu_that_cuda_gives_it(void **state)
{
    require_cuda();
    for (size_t rank = 0; rank < witnessed_count; rank++) {
        char *exec = rm_format("unset CUDA_DEVICE_ORDER; LOCAL_RANK=%zu LOCAL_WORLD_SIZE=%zu "
                               "railmap exec --strict",
                               rank, witnessed_count);
        json_t *planned = json_of(output_of(0, "%s --dry-run --json", exec));
        json_t *view = json_of(output_of(0, "%s -- " RANK_VIEW, exec));

        assert_same_gpu(text_at(planned, "gpu_pci"), &witnessed[rank]);
        assert_same_gpu(cuda_gpu(view, rank), &witnessed[rank]);
        assert_string_equal(text_at(view, "cpus"), text_at(planned, "cpus"));
        json_decref(planned);
        json_decref(view);
        free(exec);
    }
}
