/* Stubs for a build without nvcc. */
#include "probes/engine/verbs/posting.h"

#pragma GCC diagnostic ignored "-Wunused-parameter"

bool rm_gpu_map_queues(struct rm_endpoint *endpoint, struct rm_error *err)
{
    return rm_fail(err, "railmap-probe was built without its posting kernel. Install nvcc 11.5 or "
                        "later, with a C++ compiler that it accepts, and build it again.");
}

bool rm_post_from_gpu(struct rm_poster *poster)
{
    return rm_gpu_map_queues(NULL, &poster->failure.err);
}

bool rm_gpu_poster_run(struct rm_poster *poster, double duration_s, int64_t min_chains,
                       struct rm_traffic_phase *phase)
{
    return rm_post_from_gpu(poster);
}

void rm_gpu_poster_destroy(struct rm_gpu_poster *gpu)
{
}
