/* Host memory on a chosen NUMA node. */
#include <errno.h>
#include <limits.h>
#include <linux/mempolicy.h>
#include <pthread.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/units.h"
#include "probes/engine/cores.h"
#include "probes/engine/memory/memory.h"

enum { WORD_BITS = CHAR_BIT * sizeof(unsigned long) };

static size_t mapped_bytes(const struct rm_memory *memory)
{
    return rm_round_up(memory->size_bytes, RM_LARGE_PAGE_BYTES);
}

/* Large pages avoid misses in the NIC's translation cache, which would look like a knee. */
static char *map_large_pages(size_t bytes)
{
    char *start = mmap(NULL, bytes + RM_LARGE_PAGE_BYTES, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    if (start == MAP_FAILED)
        return NULL;

    size_t before = rm_round_up((uintptr_t)start, RM_LARGE_PAGE_BYTES) - (uintptr_t)start;

    if (before)
        munmap(start, before);
    munmap(start + before + bytes, RM_LARGE_PAGE_BYTES - before);
    madvise(start + before, bytes, MADV_HUGEPAGE);
    return start + before;
}

static bool bind_to_node(const struct rm_memory *memory)
{
    unsigned long nodes[RM_MAX_NUMA_NODES / WORD_BITS + 1] = { 0 };
    int node = memory->location.numa;

    nodes[node / WORD_BITS] = 1UL << node % WORD_BITS;
    return syscall(SYS_mbind, memory->base, mapped_bytes(memory), MPOL_BIND, nodes,
                   RM_MAX_NUMA_NODES + 1, 0) == 0;
}

static void *touch_from_node(void *argument)
{
    struct rm_memory *memory = argument;

    if (!rm_thread_bind(memory->location.cpus))
        return NULL;
    return memset(memory->base, 0, memory->size_bytes);
}

/* Containers often forbid mbind. First touch then decides a page's NUMA node. */
static bool place_by_touching(struct rm_memory *memory)
{
    pthread_t thread;
    void *touched = NULL;

    if (memory->location.cpus && pthread_create(&thread, NULL, touch_from_node, memory) == 0)
        pthread_join(thread, &touched);
    return touched;
}

static bool host_allocate(struct rm_memory *memory, struct rm_error *err)
{
    memory->base = map_large_pages(mapped_bytes(memory));
    if (!memory->base)
        return rm_fail(err, "allocate %s: %s. Use a smaller --size.",
                       rm_show_size((int64_t)memory->size_bytes).text, strerror(errno));
    if (memory->location.numa < 0 || bind_to_node(memory)) {
        memset(memory->base, 0, memory->size_bytes);
        return true;
    }

    int cause = errno;

    if ((cause == EPERM || cause == ENOSYS) && place_by_touching(memory))
        return true;
    return rm_fail(err,
                   "bind memory to NUMA node %d: %s. Ask for the whole host; in a container, add "
                   "the capability SYS_NICE.",
                   memory->location.numa, strerror(cause));
}

static void host_release(struct rm_memory *memory)
{
    munmap(memory->base, mapped_bytes(memory));
}

static bool host_put(const struct rm_memory *memory, size_t offset, const void *from, size_t bytes,
                     struct rm_error *err)
{
    (void)err;
    memcpy(memory->base + offset, from, bytes);
    return true;
}

static bool host_get(const struct rm_memory *memory, size_t offset, void *to, size_t bytes,
                     struct rm_error *err)
{
    (void)err;
    memcpy(to, memory->base + offset, bytes);
    return true;
}

const struct rm_memory_ops rm_host_memory_ops = {
    .cpu_can_touch = true,
    .allocate = host_allocate,
    .release = host_release,
    .put = host_put,
    .get = host_get,
};
