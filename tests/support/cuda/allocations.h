/*
 * A CUDA runtime for tests, whose memory the CPU cannot touch. Each allocation is a memfd that is
 * mapped twice: the pointer that callers get is PROT_NONE, and copies go through a private view.
 * Soft-RoCE still moves the bytes once they are registered, and an inline send crashes.
 *
 * Its events run on a made-up clock, so a copy's rate follows from these variables:
 *   TEST_CUDA_GPUS      the GPUs' PCI addresses in CUDA's order, comma-separated
 *   TEST_CUDA_ACCESS    for a NIC: "dmabuf", "dmabuf-pcie", "peermem" (the default), "none"
 *   TEST_CUDA_NO_IO     if set, no other device's registers can be mapped
 *   TEST_CUDA_SLOW      ways at half speed, as "0>1 1>0 h>2", where h is the host
 *   TEST_CUDA_NO_PEER   ways without peer access, in the same form
 *   TEST_CUDA_LOSSY     ways whose copies lose their last byte
 * Between GPUs it copies 300 GB/s, and with pinned host memory 50 GB/s, after 2 us for each copy.
 */
#pragma once

#include <cuda_runtime_api.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>

struct allocation {
    char *device_view, *private_view;
    size_t bytes;
    int descriptor, device;
};

/* Finds the allocation that holds the address. */
bool test_cuda_find(const void *address, struct allocation *found);

bool test_cuda_allows(const char *access);

const char *test_cuda_setting(const char *name, const char *otherwise);

/* Lets the CPU touch the allocation that starts here, as a kernel would. False if there is none. */
bool test_cuda_open_to_kernel(void *address);

/* Aborts while a kernel runs. */
void test_cuda_refuse_to_wait(const char *call);

struct CUstream_st {
    double clock_s;
    const void *last_source;
    _Atomic cudaError_t status; /* of its last kernel */
};
