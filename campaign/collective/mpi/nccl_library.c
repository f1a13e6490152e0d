/* NCCL's collectives, in GPU memory. The library is loaded at run time, and needs no header. */
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "campaign/collective/mpi/library.h"
#include "probes/engine/memory/gpu.h"

/* From nccl.h, where they have not changed since 2.0. */
enum { NCCL_FLOAT = 7, NCCL_SUM = 0, UNIQUE_ID_BYTES = 128 };

enum { PCI_BYTES = 32 };

struct unique_id {
    char bytes[UNIQUE_ID_BYTES];
};

static struct {
    const char *(*error_text)(int status);
    int (*get_unique_id)(struct unique_id *id);
    int (*init_rank)(void **comm, int ranks, struct unique_id id, int rank);
    int (*destroy)(void *comm);
    int (*all_reduce)(const void *from, void *to, size_t count, int type, int op, void *comm,
                      void *stream);
    int (*send)(const void *from, size_t count, int type, int peer, void *comm, void *stream);
    int (*receive)(void *to, size_t count, int type, int peer, void *comm, void *stream);
    int (*group_start)(void);
    int (*group_end)(void);

    void *comm;
    char pci[PCI_BYTES];
} nccl;

static const struct {
    const char *name;
    void *function;
} symbols[] = {
    { "ncclGetErrorString", &nccl.error_text },
    { "ncclGetUniqueId", &nccl.get_unique_id },
    { "ncclCommInitRank", &nccl.init_rank },
    { "ncclCommDestroy", &nccl.destroy },
    { "ncclAllReduce", &nccl.all_reduce },
    { "ncclSend", &nccl.send },
    { "ncclRecv", &nccl.receive },
    { "ncclGroupStart", &nccl.group_start },
    { "ncclGroupEnd", &nccl.group_end },
};

/* It stays loaded, because its threads may outlive a communicator. */
static bool load(struct rm_error *err)
{
    void *library = dlopen("libnccl.so.2", RTLD_NOW);

    if (!library)
        return rm_fail(err, "%s. Put NCCL's folder in LD_LIBRARY_PATH.", dlerror());
    for (size_t i = 0; i < RM_COUNT(symbols); i++) {
        void *address = dlsym(library, symbols[i].name);

        if (!address)
            return rm_fail(err, "libnccl.so.2 has no %s. Use NCCL 2.7 or later.", symbols[i].name);
        memcpy(symbols[i].function, &address, sizeof(address));
    }
    return true;
}

static bool has_own_gpu(const struct rm_ranks *ranks, struct rm_error *err)
{
    int local_size, sharers = 0;

    MPI_Comm_size(ranks->local, &local_size);

    char(*all)[PCI_BYTES] = rm_alloc((size_t)local_size, PCI_BYTES);

    MPI_Allgather(nccl.pci, PCI_BYTES, MPI_CHAR, all, PCI_BYTES, MPI_CHAR, ranks->local);
    for (int i = 0; i < local_size; i++)
        sharers += strcmp(all[i], nccl.pci) == 0;
    free(all);
    return sharers == 1 ||
           rm_fail(err, "%d ranks share the GPU at %s. Launch one rank for each GPU.", sharers,
                   nccl.pci);
}

static bool find(const struct rm_ranks *ranks, struct rm_memory_location *location,
                 struct rm_error *err)
{
    struct rm_names gpus = { 0 };
    bool found = rm_cuda_list(&gpus, err) && load(err);

    if (found)
        snprintf(nccl.pci, sizeof(nccl.pci), "%s",
                 gpus.items[(size_t)ranks->local_rank % gpus.count]);
    rm_names_clear(&gpus);
    *location = (struct rm_memory_location){ .kind = RM_MEMORY_GPU, .numa = -1, .pci = nccl.pci };
    return rm_ranks_agree(ranks, found, err) && has_own_gpu(ranks, err);
}

static bool call(int status, const char *step, struct rm_error *err)
{
    return status == 0 || rm_fail(err, "NCCL: %s: %s. NCCL_DEBUG=WARN shows the cause.", step,
                                  nccl.error_text(status));
}

/* Allocating the buffers has made this rank's GPU the current one. */
static bool connect(const struct rm_ranks *ranks, struct rm_error *err)
{
    struct unique_id id = { 0 };

    if (!rm_ranks_agree(ranks, ranks->rank > 0 || call(nccl.get_unique_id(&id), "start", err), err))
        return false;
    MPI_Bcast(&id, sizeof(id), MPI_BYTE, 0, MPI_COMM_WORLD);
    return call(nccl.init_rank(&nccl.comm, ranks->size, id, ranks->rank), "connect", err);
}

static int all_to_all(const struct rm_ranks *ranks, const float *from, float *to, size_t count)
{
    size_t each = count / (size_t)ranks->size;
    int status = nccl.group_start();

    for (int peer = 0; status == 0 && peer < ranks->size; peer++) {
        status = nccl.send(from + (size_t)peer * each, each, NCCL_FLOAT, peer, nccl.comm, NULL);
        if (status == 0)
            status =
                nccl.receive(to + (size_t)peer * each, each, NCCL_FLOAT, peer, nccl.comm, NULL);
    }

    int ended = nccl.group_end();

    return status ? status : ended;
}

static bool run(const struct rm_ranks *ranks, enum rm_collective_op op,
                const struct rm_memory *from, const struct rm_memory *to, size_t count,
                int64_t times, struct rm_error *err)
{
    int status = 0;
    float first;

    for (int64_t i = 0; status == 0 && i < times; i++) {
        if (op == RM_ALLREDUCE)
            status =
                nccl.all_reduce(from->base, to->base, count, NCCL_FLOAT, NCCL_SUM, nccl.comm, NULL);
        else
            status = all_to_all(ranks, (const float *)from->base, (float *)to->base, count);
    }
    /* The work is on the default stream, so a copy from the GPU waits for all of it. */
    return call(status, rm_collective_op_names[op], err) &&
           to->ops->get(to, 0, &first, sizeof(first), err);
}

static void disconnect(void)
{
    if (nccl.comm)
        nccl.destroy(nccl.comm);
    nccl.comm = NULL;
}

const struct rm_bench_library rm_collective_nccl = { "nccl", true, find, connect, run, disconnect };
