/* The verbs calls are declared here, so that railmap builds and starts without rdma-core. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct rm_verbs {
    void **(*list)(int *count);
    void (*free_list)(void **devices);
    const char *(*name)(void *device);
    void *(*open)(void *device), *(*alloc_pd)(void *context);
    int (*close)(void *context), (*free_pd)(void *pd);
    void *(*register_dmabuf)(void *pd, uint64_t offset, size_t length, uint64_t iova, int fd,
                             int access);

    /* libmlx5's; the first is only looked for. */
    void *(*register_direct)(void);
    int (*direct_path)(void *context, char *path, size_t size);
};

/* Fill libibverbs' calls, and libmlx5's for data-direct. On failure, dlerror() says why. */
bool rm_verbs_load(struct rm_verbs *verbs);
bool rm_verbs_load_data_direct(struct rm_verbs *verbs);
