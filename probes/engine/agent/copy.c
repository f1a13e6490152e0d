/* Timed copies inside one host, with their bytes compared. */
#include "base/alloc.h"
#include "base/units.h"
#include "probes/engine/agent/agent_internal.h"
#include "probes/engine/memory/gpu.h"

/* Only the end of a copy is compared: checking all of it would take far longer than the copy. */
enum { COMPARED_BYTES = 1 << 20 };

static bool allocate(const struct rm_agent *agent, struct rm_place place, size_t bytes,
                     struct rm_memory *memory, struct rm_error *err)
{
    struct rm_memory_location location;

    return rm_memory_location_find(agent->host, place, &location, err) &&
           rm_memory_allocate(memory, &location, bytes, err);
}

/* A copy from pageable memory would measure CUDA's staging instead of the link. */
static bool pin_host_side(struct rm_memory *from, struct rm_memory *to, struct rm_error *err)
{
    if (from->location.kind == RM_MEMORY_HOST && to->location.kind == RM_MEMORY_HOST)
        return rm_fail(err, "a copy needs a GPU at one end");
    if (from->location.kind == RM_MEMORY_HOST)
        return rm_cuda_pin(from, to, err);
    return to->location.kind != RM_MEMORY_HOST || rm_cuda_pin(to, from, err);
}

static bool time_and_check(const struct rm_agent *agent, const struct rm_copy *copy,
                           const struct rm_memory *from, const struct rm_memory *to,
                           struct rm_task *task)
{
    size_t compared_bytes = RM_MIN(copy->size_bytes, COMPARED_BYTES);
    struct rm_byte_pattern pattern = { .offset = copy->size_bytes - compared_bytes,
                                       .count = agent->options.no_verify ? 0 : 1,
                                       .size_bytes = compared_bytes,
                                       .stride_bytes = compared_bytes,
                                       .seed = (uint64_t)(task->deadlines->deadline_s * 1e6) };

    return rm_memory_fill(from, &pattern, false, &task->failure.err) &&
           rm_memory_fill(to, &pattern, true, &task->failure.err) &&
           rm_cuda_time_copies(from, to, copy->duration_s, task) &&
           rm_memory_check(to, &pattern, &task->failure);
}

static json_t *copy_one(const struct rm_agent *agent, const json_t *item,
                        const struct rm_deadlines *deadlines)
{
    struct rm_task task = rm_task_begin(deadlines);
    struct rm_memory from = { 0 }, to = { 0 };
    struct rm_copy copy;

    if (rm_deadlines_check(deadlines, rm_now_s(), &task.failure) &&
        rm_fields_read(item, &copy, rm_copy_request_fields, NULL, &task.failure.err) &&
        allocate(agent, copy.from, copy.size_bytes, &from, &task.failure.err) &&
        allocate(agent, copy.to, copy.size_bytes, &to, &task.failure.err) &&
        pin_host_side(&from, &to, &task.failure.err))
        time_and_check(agent, &copy, &from, &to, &task);
    rm_cuda_unpin(&from);
    rm_cuda_unpin(&to);
    rm_memory_release(&from);
    rm_memory_release(&to);
    return rm_task_to_json(&task);
}

json_t *rm_agent_copy(struct rm_agent *agent, const json_t *request,
                      const struct rm_deadlines *deadlines)
{
    const json_t *items = json_object_get(request, "items");
    json_t *results = json_array();

    for (size_t i = 0; i < json_array_size(items); i++)
        json_array_append_new(results, copy_one(agent, json_array_get(items, i), deadlines));
    return results;
}
