#include "probes/engine/verbs/mlx5/arena.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/alloc.h"
#include "probes/engine/memory/gpu.h"

enum { LINE_BYTES = 64, RECORD_BYTES = 8, RECORDS_BYTES = 512 /* that a thread takes at once */ };

atomic_bool rm_kernel_abandoned;

void *rm_arena_take(struct rm_arena *arena, size_t bytes, size_t alignment)
{
    const struct rm_memory_location here = { RM_MEMORY_HOST, .numa = -1 };
    struct rm_memory chunk;

    /* A ring starts a page or lies inside one, so that every kernel can tell the NIC its offset. */
    alignment = RM_MAX(alignment, LINE_BYTES);
    while (alignment < RM_MIN(bytes, (size_t)getpagesize()))
        alignment *= 2;

    size_t start = rm_round_up(arena->used_bytes, alignment);

    if (!arena->chunk_count || start + bytes > arena->chunks[arena->chunk_count - 1].size_bytes) {
        if (!rm_memory_allocate(&chunk, &here, rm_round_up(bytes, RM_LARGE_PAGE_BYTES), NULL)) {
            errno = ENOMEM;
            return NULL;
        }
        *RM_APPEND(arena->chunks, arena->chunk_count) = chunk;
        start = 0;
    }
    arena->used_bytes = start + bytes;
    return arena->chunks[arena->chunk_count - 1].base + start;
}

static void *take(struct ibv_pd *domain, void *context, size_t bytes, size_t alignment,
                  uint64_t kind)
{
    struct rm_arena_user *user = context;
    char *record = user->next_record;

    (void)domain, (void)kind;
    if (bytes != RECORD_BYTES)
        return rm_arena_take(user->arena, bytes, alignment);
    if ((uintptr_t)record % RECORDS_BYTES == 0)
        record = rm_arena_take(user->arena, RECORDS_BYTES, RECORDS_BYTES);
    user->next_record = record ? record + RECORD_BYTES : NULL;
    return record;
}

static void keep(struct ibv_pd *domain, void *context, void *memory, uint64_t kind)
{
    (void)domain, (void)context, (void)memory, (void)kind;
}

void rm_arena_serve(struct rm_arena_user *user, struct ibv_parent_domain_init_attr *attr)
{
    attr->comp_mask |=
        IBV_PARENT_DOMAIN_INIT_ATTR_ALLOCATORS | IBV_PARENT_DOMAIN_INIT_ATTR_PD_CONTEXT;
    attr->alloc = take;
    attr->free = keep;
    attr->pd_context = user;
}

void rm_arena_destroy(struct rm_arena *arena)
{
    if (!arena)
        return;
    for (size_t i = 0; i < arena->chunk_count; i++) {
        if (rm_kernel_abandoned && arena->chunks[i].cuda_pinned)
            continue;
        rm_cuda_unpin(&arena->chunks[i]);
        rm_memory_release(&arena->chunks[i]);
    }
    free(arena->chunks);
    free(arena);
}
