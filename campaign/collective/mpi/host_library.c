/* MPI's own collectives, in host memory. MPI ends the job itself if one of them fails. */
#include "campaign/collective/mpi/library.h"

bool rm_ranks_agree(const struct rm_ranks *ranks, bool ok, struct rm_error *err)
{
    int first = ok ? ranks->size : ranks->rank;

    MPI_Allreduce(MPI_IN_PLACE, &first, 1, MPI_INT, MPI_MIN, MPI_COMM_WORLD);
    if (first == ranks->size)
        return true;
    if (first == ranks->rank && first > 0)
        rm_error_prefix(err, "rank %d", first);
    MPI_Bcast(err, sizeof(*err), MPI_BYTE, first, MPI_COMM_WORLD);
    return false;
}

/* It picks no NUMA node, because `gain` measures where the binding puts the pages. */
static bool find(const struct rm_ranks *ranks, struct rm_memory_location *location,
                 struct rm_error *err)
{
    (void)ranks;
    (void)err;
    *location = (struct rm_memory_location){ .kind = RM_MEMORY_HOST, .numa = -1 };
    return true;
}

static bool run(const struct rm_ranks *ranks, enum rm_collective_op op,
                const struct rm_memory *from, const struct rm_memory *to, size_t count,
                int64_t times, struct rm_error *err)
{
    int each = (int)count / ranks->size;

    (void)err;
    for (int64_t i = 0; i < times; i++) {
        if (op == RM_ALLREDUCE)
            MPI_Allreduce(from->base, to->base, (int)count, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD);
        else
            MPI_Alltoall(from->base, each, MPI_FLOAT, to->base, each, MPI_FLOAT, MPI_COMM_WORLD);
    }
    return true;
}

const struct rm_bench_library rm_collective_mpi = { .name = "mpi", .find = find, .run = run };
