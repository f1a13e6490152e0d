/* What a posting kernel and the CPU thread that launches it share. It compiles as C and as CUDA. */
#pragma once

#include "probes/engine/verbs/mlx5/rings.h"

#define RM_KERNEL_NAME "rm_post_kernel"

enum { RM_KERNEL_LANES = 128, RM_KERNEL_DOORBELLS = 1024 };

enum rm_kernel_end {
    RM_KERNEL_RUNNING,
    RM_KERNEL_DRAINED,
    RM_KERNEL_STOPPED, /* on request, or at its deadline */
    RM_KERNEL_STALLED,
    RM_KERNEL_REFUSED, /* the completion after those counted in `completed` is no success */
};

/* In host memory. Each side writes a cache line of its own. */
struct rm_kernel_mailbox {
    volatile uint32_t stop, rung;

    __attribute__((aligned(128))) volatile uint32_t heartbeat; /* changes in each round */

    /* The doorbells that a CPU rings for the kernel: those from `rung` up to `queued`. */
    volatile uint32_t queued;
    volatile uint64_t doorbells[RM_KERNEL_DOORBELLS];

    /* The result. Times are on the GPU's clock. */
    uint32_t end;
    uint64_t completed, start_ns, stop_ns, end_ns, idle_ns;
};

/* One phase of one block's traffic. The pointers are the GPU's. */
struct rm_kernel_job {
    struct rm_mlx5_rings rings; /* without a doorbell, a CPU rings */
    struct rm_kernel_mailbox *mailbox;
    uint32_t burst, window, max_pending;
    uint64_t earlier; /* chains of earlier phases */
    uint64_t min_chains, duration_ns, stall_ns, deadline_ns, longest_gap_ns;
};
