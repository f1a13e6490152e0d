/*
 * Runs the posting kernel's own source, with a CPU thread for each of a block's few lanes.
 *   TEST_CUDA_LANES     how many; 2 by default
 *   TEST_CUDA_LAUNCHED  a file that each launch creates
 *   TEST_CUDA_KERNEL    "faults"; "hangs"; "second-hangs", of two at once; or "blocking", where the
 *                       launching thread is the only lane and has the software NIC's virtual clock
 */
#include <cuda.h>
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <time.h>

#include "probes/engine/verbs/mlx5/kernel.h"
#include "tests/support/cuda/allocations.h"

static _Thread_local struct {
    uint32_t x;
} threadIdx, blockDim;

struct barrier {
    atomic_uint arrived, passed;
};

static _Thread_local struct barrier *barrier;

#undef __device__
#define __device__
#define __threadfence_system() atomic_thread_fence(memory_order_seq_cst)
#define atomicAdd(place, value) __atomic_fetch_add(place, value, __ATOMIC_RELAXED)
#define __syncthreads wait_for_lanes

static void wait_for_lanes(void)
{
    unsigned passed = barrier->passed;

    if (++barrier->arrived == blockDim.x) {
        barrier->arrived = 0;
        barrier->passed++;
    }
    while (barrier->passed == passed)
        sched_yield();
}

static void atomicMin(uint32_t *place, uint32_t value)
{
    for (uint32_t seen = UINT32_MAX; value < seen;)
        if (__atomic_compare_exchange_n(place, &seen, value, false, __ATOMIC_RELAXED,
                                        __ATOMIC_RELAXED))
            return;
}

static uint64_t now_ns(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

static void ring_doorbell(volatile uint64_t *doorbell, uint64_t value)
{
    *doorbell = value;
}

#include "probes/engine/verbs/mlx5/kernel.cu" /* NOLINT(bugprone-suspicious-include) */

struct launch {
    struct rm_kernel_job job;
    struct block block;
    struct barrier barrier;
    struct CUstream_st *stream;
    uint32_t lanes;
    atomic_uint started, ended;
};

static atomic_int running;

void test_cuda_refuse_to_wait(const char *call)
{
    if (running) {
        fprintf(stderr, "%s would wait for a running kernel, and hold up every other call\n", call);
        abort();
    }
}

static void *run_lane(void *argument)
{
    struct launch *launch = argument;
    uint32_t lanes = launch->lanes;

    threadIdx.x = launch->started++;
    blockDim.x = lanes;
    barrier = &launch->barrier;
    run_block(&launch->job, &launch->block);
    if (++launch->ended == lanes) {
        running--;
        launch->stream->status = cudaSuccess;
        free(launch);
    }
    return NULL;
}

CUresult cuLaunchKernel(CUfunction function, unsigned blocks, unsigned grid_y, unsigned grid_z,
                        unsigned lanes, unsigned block_y, unsigned block_z, unsigned shared_bytes,
                        CUstream stream, void **arguments, void **extra)
{
    const char *way = test_cuda_setting("TEST_CUDA_KERNEL", "");
    const struct rm_kernel_job *job = arguments[0];
    bool blocking = strcmp(way, "blocking") == 0;

    if (blocks * grid_y * grid_z * block_y * block_z != 1 || lanes != RM_KERNEL_LANES)
        return CUDA_ERROR_INVALID_VALUE;
    if (strcmp(way, "faults") == 0 || !test_cuda_open_to_kernel(job->rings.sqs) ||
        !test_cuda_open_to_kernel(job->rings.by_number)) {
        stream->status = cudaErrorIllegalAddress;
        return CUDA_SUCCESS;
    }
    stream->status = cudaErrorNotReady;
    mknod(test_cuda_setting("TEST_CUDA_LAUNCHED", ""), S_IFREG | 0600, 0);
    running++;
    if (strcmp(way, "hangs") == 0 || (strcmp(way, "second-hangs") == 0 && running == 2))
        return CUDA_SUCCESS;
    lanes = blocking ? 1 : (unsigned)strtoul(test_cuda_setting("TEST_CUDA_LANES", "2"), NULL, 10);

    struct launch *launch = malloc(sizeof(*launch));
    pthread_t thread;

    *launch = (struct launch){ .job = *job, .stream = stream, .lanes = lanes };
    if (blocking)
        run_lane(launch);
    for (unsigned i = 0; !blocking && i < lanes; i++)
        if (pthread_create(&thread, NULL, run_lane, launch) || pthread_detach(thread))
            abort();
    return CUDA_SUCCESS; /* NOLINT(clang-analyzer-unix.Malloc): the last lane frees it */
}

/* The image must be what nvcc makes, although the source is run in its place. */
CUresult cuModuleLoadData(CUmodule *module, const void *image)
{
    test_cuda_refuse_to_wait(__func__);
    *module = (CUmodule)image;
    return *(const uint32_t *)image == 0xba55ed50 ? CUDA_SUCCESS : CUDA_ERROR_INVALID_IMAGE;
}

CUresult cuModuleGetFunction(CUfunction *function, CUmodule module, const char *name)
{
    *function = (CUfunction)module;
    return CUDA_SUCCESS;
}

CUresult cuModuleUnload(CUmodule module)
{
    return CUDA_SUCCESS;
}
