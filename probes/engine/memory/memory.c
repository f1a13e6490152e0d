#include "probes/engine/memory/memory.h"

#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/random.h"
#include "base/units.h"
#include "probes/engine/cores.h"

enum { CHUNK_BYTES = 1 << 20 };

static const struct rm_memory_ops *const kinds[] = {
    [RM_MEMORY_HOST] = &rm_host_memory_ops,
    [RM_MEMORY_GPU] = &rm_cuda_memory_ops,
};

size_t rm_round_up(size_t bytes, size_t unit)
{
    return (bytes + unit - 1) / unit * unit;
}

bool rm_memory_location_find(const struct rm_host *host, struct rm_place place,
                             struct rm_memory_location *location, struct rm_error *err)
{
    *location = (struct rm_memory_location){ .kind = place.kind, .numa = -1 };
    if (place.kind == RM_MEMORY_GPU) {
        if (place.index < 0 || (size_t)place.index >= host->gpu_count)
            return rm_fail(err, "this host has no GPU %d", place.index);
        location->pci = host->gpus[place.index].slot.pci;
        return true;
    }
    if (place.index >= 0 && !rm_host_numa(host, place.index))
        return rm_fail(err, "this job step has no NUMA node %d. Ask for the whole host.",
                       place.index);
    if (host->numa_count > 1) {
        location->numa = place.index;
        location->cpus = rm_cores_of_node(host, place.index);
    }
    return true;
}

bool rm_memory_allocate(struct rm_memory *memory, const struct rm_memory_location *location,
                        size_t size_bytes, struct rm_error *err)
{
    *memory = (struct rm_memory){ .ops = kinds[location->kind],
                                  .location = *location,
                                  .size_bytes = size_bytes };
    if (memory->ops->allocate(memory, err))
        return true;
    rm_memory_release(memory);
    return false;
}

void rm_memory_release(struct rm_memory *memory)
{
    if (memory->base)
        memory->ops->release(memory);
    *memory = (struct rm_memory){ 0 };
}

static size_t span_bytes(const struct rm_byte_pattern *pattern)
{
    return pattern->count ? (pattern->count - 1) * pattern->stride_bytes + pattern->size_bytes : 0;
}

static void generate(struct rm_random *random, uint64_t *words, size_t bytes, bool complement)
{
    for (size_t i = 0; i * sizeof(*words) < bytes; i++)
        words[i] = rm_random_next(random) ^ (complement ? UINT64_MAX : 0);
}

static void *alloc_chunk(size_t span)
{
    return rm_alloc(RM_MIN(span, CHUNK_BYTES) / sizeof(uint64_t) + 1, sizeof(uint64_t));
}

bool rm_memory_fill(const struct rm_memory *memory, const struct rm_byte_pattern *pattern,
                    bool complement, struct rm_error *err)
{
    struct rm_random random = { pattern->seed };
    size_t span = span_bytes(pattern);
    uint64_t *chunk = alloc_chunk(span);
    bool ok = true;

    for (size_t done = 0; ok && done < span; done += CHUNK_BYTES) {
        size_t bytes = RM_MIN(span - done, CHUNK_BYTES);

        generate(&random, chunk, bytes, complement);
        ok = memory->ops->put(memory, pattern->offset + done, chunk, bytes, err);
    }
    free(chunk);
    return ok;
}

struct differences {
    size_t wrong, untouched, first;
};

/* `start` is the chunk's offset in the pattern. The gaps between messages do not count. */
static void compare(const struct rm_byte_pattern *pattern, size_t start, const uint8_t *got,
                    const uint8_t *wanted, size_t bytes, struct differences *found)
{
    for (size_t at = 0; at < bytes;) {
        size_t within = (start + at) % pattern->stride_bytes;
        size_t end = RM_MIN(at + pattern->size_bytes - RM_MIN(within, pattern->size_bytes), bytes);

        if (memcmp(got + at, wanted + at, end - at) != 0) {
            for (size_t i = at; i < end; i++) {
                if (got[i] != wanted[i] && !found->wrong++)
                    found->first = start + i;
                found->untouched += (got[i] ^ wanted[i]) == UINT8_MAX;
            }
        }
        at += pattern->stride_bytes - within;
    }
}

bool rm_memory_check(const struct rm_memory *memory, const struct rm_byte_pattern *pattern,
                     struct rm_failure *failure)
{
    struct rm_random random = { pattern->seed };
    struct differences found = { 0 };
    size_t span = span_bytes(pattern), total = pattern->count * pattern->size_bytes;
    void *got = alloc_chunk(span), *wanted = alloc_chunk(span);
    bool ok = true;

    for (size_t done = 0; ok && done < span; done += CHUNK_BYTES) {
        size_t bytes = RM_MIN(span - done, CHUNK_BYTES);

        generate(&random, wanted, bytes, false);
        ok = memory->ops->get(memory, pattern->offset + done, got, bytes, &failure->err);
        if (ok)
            compare(pattern, done, got, wanted, bytes, &found);
    }
    free(got);
    free(wanted);
    if (!ok || !found.wrong)
        return ok;
    if (found.untouched == total)
        return rm_flow_fail(failure, CORRUPT,
                            "the transfers completed, but no byte arrived. Check ACS and the IOMMU "
                            "with railmap doctor; a device that moves no data needs --no-verify.");
    return rm_flow_fail(failure, CORRUPT,
                        "%s of %s delivered bytes are wrong, the first at offset %zu. Check the "
                        "kernel log for PCIe and memory errors.",
                        rm_show_count((int64_t)found.wrong).text,
                        rm_show_count((int64_t)total).text, found.first);
}
