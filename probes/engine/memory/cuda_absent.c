/* Stubs for a build without the CUDA toolkit. */
#include "probes/engine/memory/gpu.h"

#pragma GCC diagnostic ignored "-Wunused-parameter"

static bool absent(struct rm_error *err)
{
    return rm_fail(err, "railmap-probe was built without CUDA. Install the CUDA toolkit and build "
                        "it again.");
}

static bool absent_allocate(struct rm_memory *memory, struct rm_error *err)
{
    return absent(err);
}

const struct rm_memory_ops rm_cuda_memory_ops = { .allocate = absent_allocate };

bool rm_cuda_list(struct rm_names *addresses, struct rm_error *err)
{
    return absent(err);
}

void rm_cuda_add_versions(json_t *versions)
{
}

bool rm_cuda_pin(struct rm_memory *host, const struct rm_memory *gpu, struct rm_error *err)
{
    return absent(err);
}

void rm_cuda_unpin(struct rm_memory *host)
{
}

bool rm_cuda_time_copies(const struct rm_memory *from, const struct rm_memory *to,
                         double duration_s, struct rm_task *task)
{
    return absent(&task->failure.err);
}
