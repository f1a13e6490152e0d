/* A library that runs collectives of floats, behind one table. */
#pragma once

#include <mpi.h>

#include "campaign/collective/results.h"
#include "probes/engine/memory/memory.h"

struct rm_ranks {
    int rank, size, local_rank, hosts;
    MPI_Comm local; /* the ranks of this host */
};

/* True if `ok` is true on every rank. Otherwise every rank gets the first failed rank's error. */
bool rm_ranks_agree(const struct rm_ranks *ranks, bool ok, struct rm_error *err);

struct rm_bench_library {
    const char *name;
    bool on_gpus;

    /* Every rank calls every function. `find` locates the buffers, or says why it cannot run. */
    bool (*find)(const struct rm_ranks *ranks, struct rm_memory_location *location,
                 struct rm_error *err);

    /* Called after the buffers are allocated. May be NULL. */
    bool (*connect)(const struct rm_ranks *ranks, struct rm_error *err);

    /* Runs the operation `times` times on `count` floats, and returns when the last has ended. */
    bool (*run)(const struct rm_ranks *ranks, enum rm_collective_op op,
                const struct rm_memory *from, const struct rm_memory *to, size_t count,
                int64_t times, struct rm_error *err);

    /* May be NULL. */
    void (*disconnect)(void);
};

extern const struct rm_bench_library rm_collective_mpi, rm_collective_nccl;
