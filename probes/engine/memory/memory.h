/* Buffers in host or GPU memory, behind one table of operations. */
#pragma once

#include "probes/engine/protocol.h"

struct rm_memory;

/* The NUMA node or GPU that holds a buffer. The pointers are borrowed from the host. */
struct rm_memory_location {
    enum rm_memory_kind kind;
    int numa;                  /* of host memory; -1 for any */
    hwloc_const_bitmap_t cpus; /* of that node, or NULL */
    const char *pci;           /* of a GPU */
    bool data_direct;          /* the NIC has a DMA function on this GPU's switch */
};

struct rm_memory_ops {
    bool cpu_can_touch;

    /* Sets `base`. The caller has set `size_bytes` and `location`. */
    bool (*allocate)(struct rm_memory *memory, struct rm_error *err);
    void (*release)(struct rm_memory *memory);

    /* Copy from and to ordinary memory, and return when the copy is complete. */
    bool (*put)(const struct rm_memory *memory, size_t offset, const void *from, size_t bytes,
                struct rm_error *err);
    bool (*get)(const struct rm_memory *memory, size_t offset, void *to, size_t bytes,
                struct rm_error *err);

    /*
     * A dma-buf that starts at `base`, which the caller closes, or -1. NULL for host memory. A GPU
     * beside Grace is mapped through C2C, unless `over_pcie`.
     */
    int (*export_dmabuf)(const struct rm_memory *memory, bool over_pcie);
};

/* Starts zeroed. */
struct rm_memory {
    const struct rm_memory_ops *ops;
    struct rm_memory_location location;
    char *base;
    size_t size_bytes;
    int cuda_device;
    bool cuda_pinned;
};

extern const struct rm_memory_ops rm_host_memory_ops, rm_cuda_memory_ops;

/* Both kinds are reserved in whole pages of this size. */
enum { RM_LARGE_PAGE_BYTES = 2 << 20 };

size_t rm_round_up(size_t bytes, size_t unit);

bool rm_memory_location_find(const struct rm_host *host, struct rm_place place,
                             struct rm_memory_location *location, struct rm_error *err);

bool rm_memory_allocate(struct rm_memory *memory, const struct rm_memory_location *location,
                        size_t size_bytes, struct rm_error *err);

/* Accepts a zeroed one, and leaves it zeroed. */
void rm_memory_release(struct rm_memory *memory);

/* `count` messages, `stride_bytes` apart, whose content follows from a seed. */
struct rm_byte_pattern {
    size_t offset, count, size_bytes, stride_bytes;
    uint64_t seed;
};

/* Writes the pattern, or its complement, in which every byte is wrong. */
bool rm_memory_fill(const struct rm_memory *memory, const struct rm_byte_pattern *pattern,
                    bool complement, struct rm_error *err);

/* Checks that the pattern has overwritten its complement. A difference is RM_FLOW_CORRUPT. */
bool rm_memory_check(const struct rm_memory *memory, const struct rm_byte_pattern *pattern,
                     struct rm_failure *failure);
