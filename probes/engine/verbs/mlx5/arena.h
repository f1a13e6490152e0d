/*
 * Memory for an endpoint's rings and doorbell records. libmlx5 would give each ring a page of its
 * own: thousands of pages to map to a GPU, whose first lines also compete for the same cache sets.
 */
#pragma once

#include <infiniband/verbs.h>

#include "probes/engine/memory/memory.h"

/* Starts zeroed. Nothing is given back before the end. */
struct rm_arena {
    struct rm_memory *chunks;
    size_t chunk_count;
    size_t used_bytes; /* of the last chunk */
};

/* Zeroed memory, or NULL with errno set. */
void *rm_arena_take(struct rm_arena *arena, size_t bytes, size_t alignment);

/* One thread's use of an arena. Its doorbell records share cache lines, with no other thread's. */
struct rm_arena_user {
    struct rm_arena *arena;
    char *next_record;
};

/* Makes a parent domain take its queues from the arena. Borrows the user. */
void rm_arena_serve(struct rm_arena_user *user, struct ibv_parent_domain_init_attr *attr);

/* Stays set once a kernel has failed to end. It may still write, and CUDA's calls may wait for it.
 */
extern atomic_bool rm_kernel_abandoned;

/* Destroy the queues first. What is mapped to a GPU stays after such a kernel. Accepts NULL. */
void rm_arena_destroy(struct rm_arena *arena);
