/* The agent's CUDA calls, other than for buffers. In a build without CUDA they return an error. */
#pragma once

#include "probes/engine/memory/memory.h"

/* Adds the PCI address of each GPU that this process can use. Fails if there is none. */
bool rm_cuda_list(struct rm_names *addresses, struct rm_error *err);

/* Adds "cuda_runtime" and "cuda_driver" to the object, where they are known. */
void rm_cuda_add_versions(json_t *versions);

/* Sets `cuda_device` from the location, and makes it the thread's. Not in a build without CUDA. */
bool rm_cuda_open(struct rm_memory *memory, struct rm_error *err);

/* Locks host memory, and maps it to the GPU that holds `gpu`. Unpin before releasing it. */
bool rm_cuda_pin(struct rm_memory *host, const struct rm_memory *gpu, struct rm_error *err);
void rm_cuda_unpin(struct rm_memory *host);

/*
 * Copies all of `from` to `to` repeatedly, for about `duration_s` by the GPU's own clock. Sets
 * the result's messages, elapsed_s and peer_access. At least one buffer must be on a GPU.
 */
bool rm_cuda_time_copies(const struct rm_memory *from, const struct rm_memory *to,
                         double duration_s, struct rm_task *task);
