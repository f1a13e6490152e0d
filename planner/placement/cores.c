/* Shares whole cores out among the ranks, each as near to its GPU as there is room. */
#include <stdlib.h>

#include "base/alloc.h"
#include "base/text.h"
#include "planner/placement/placement_internal.h"

/* The usable cores of one NUMA node. A core is in one pool, even if a file gives it two nodes. */
struct pool {
    const struct rm_numa *numa;
    const struct rm_core **cores;
    size_t core_count;
    size_t runs; /* `cores` holds this many runs of core_count, which are shared out alike */
    size_t ranks, served;
};

struct pools {
    struct rm_placing *placing;
    struct pool *items;
    size_t count;
    hwloc_bitmap_t usable;
};

/*
 * A source that lists only CPUs shows hardware threads as runs of equal length, "0-47,96-143",
 * with the threads of one core at the same place in each.
 */
static size_t count_thread_runs(const struct pool *pool)
{
    size_t length = 0;

    for (size_t i = 0; i < pool->core_count; i++) {
        bool starts = i > 0 && hwloc_bitmap_first(pool->cores[i]->cpus) !=
                                   hwloc_bitmap_first(pool->cores[i - 1]->cpus) + 1;

        if (starts && !length)
            length = i;
        if (pool->cores[i]->logical >= 0 || (length && starts != (i % length == 0)))
            return 1;
    }
    return length > 1 && pool->core_count % length == 0 ? pool->core_count / length : 1;
}

static void gather_pools(struct pools *pools)
{
    const struct rm_host *host = pools->placing->host;
    hwloc_bitmap_t free_cpus = rm_allocated(hwloc_bitmap_dup(pools->usable));

    for (size_t at = 0; at < host->numa_count; at++) {
        const struct rm_numa *numa = &host->numas[at];
        struct pool pool = { .numa = numa };

        if (!hwloc_bitmap_intersects(numa->cpus, free_cpus))
            continue;
        for (size_t i = 0; i < host->core_count; i++) {
            const struct rm_core *core = &host->cores[i];

            if (hwloc_bitmap_intersects(core->cpus, numa->cpus) &&
                hwloc_bitmap_intersects(core->cpus, free_cpus)) {
                *RM_APPEND(pool.cores, pool.core_count) = core;
                hwloc_bitmap_andnot(free_cpus, free_cpus, core->cpus);
            }
        }
        pool.runs = count_thread_runs(&pool);
        pool.core_count /= pool.runs;
        if (pool.core_count)
            pools->items[pools->count++] = pool;
    }
    hwloc_bitmap_free(free_cpus);
}

static struct pool *home_pool(const struct pools *pools, int id)
{
    const struct rm_numa *numa = rm_host_numa(pools->placing->host, id);

    for (size_t i = 0; i < pools->count; i++)
        if (pools->items[i].numa == numa)
            return &pools->items[i];
    for (size_t i = 0; numa && i < pools->count; i++)
        if (hwloc_bitmap_intersects(pools->items[i].numa->cpus, numa->cpus))
            return &pools->items[i];
    return NULL;
}

static bool has_room(const struct pool *pool)
{
    return pool->ranks < pool->core_count;
}

/* Whether one more rank would get more cores in `a` than in `b`. */
static bool is_roomier(const struct pool *a, const struct pool *b)
{
    return a->core_count * (b->ranks + 1) > b->core_count * (a->ranks + 1);
}

/* For a rank that cannot have a core on its own node: a free core first, then a near one. */
static struct pool *refuge(const struct pools *pools, int numa)
{
    struct pool *home = home_pool(pools, numa), *best = pools->items;
    int best_merit = -1;

    for (size_t i = 0; i < pools->count; i++) {
        struct pool *pool = &pools->items[i];
        int merit = 4 * has_room(pool) + 2 * (pool == home) +
                    rm_placing_same_socket(pools->placing, numa, pool->numa->id);

        if (merit > best_merit || (merit == best_merit && is_roomier(pool, best))) {
            best = pool;
            best_merit = merit;
        }
    }
    return best;
}

static void seat_near_gpus(const struct pools *pools, struct pool **seats)
{
    const struct rm_placing *placing = pools->placing;
    const struct rm_placement *placement = placing->placement;

    for (size_t i = 0; i < placement->rank_count; i++) {
        const struct rm_rank *rank = &placement->ranks[i];
        /* With no word of a GPU's node, bus order is the best guide to socket order. */
        size_t guess = (size_t)rank->gpu * pools->count / placing->host->gpu_count;
        struct pool *home =
            home_pool(pools, rank->numa >= 0 ? rank->numa : pools->items[guess].numa->id);

        if (home && has_room(home))
            (seats[i] = home)->ranks++;
    }
    for (size_t i = 0; i < placement->rank_count; i++)
        if (!seats[i])
            (seats[i] = refuge(pools, placement->ranks[i].numa))->ranks++;
}

/* Every node gets a rank, and the rest go by core count. Neighbouring ranks share a node. */
static void seat_in_blocks(const struct pools *pools, struct pool **seats)
{
    size_t ranks = pools->placing->placement->rank_count, next = 0;

    for (size_t i = 0; i < pools->count; i++)
        pools->items[i].ranks = 1;
    for (size_t i = pools->count; i < ranks; i++)
        refuge(pools, -1)->ranks++;
    for (size_t i = 0; i < pools->count; i++)
        for (size_t k = 0; k < pools->items[i].ranks; k++)
            seats[next++] = &pools->items[i];
}

/* Gives the rank the pool's next share, and returns the number of cores in it. */
static size_t serve(const struct pools *pools, struct pool *pool, struct rm_rank *rank)
{
    size_t first = pool->served * pool->core_count / pool->ranks;
    size_t end = RM_MAX(first + 1, (pool->served + 1) * pool->core_count / pool->ranks);

    pool->served++;
    for (size_t run = 0; run < pool->runs; run++)
        for (size_t i = first; i < end; i++)
            hwloc_bitmap_or(rank->cpus, rank->cpus, pool->cores[run * pool->core_count + i]->cpus);
    hwloc_bitmap_and(rank->cpus, rank->cpus, pools->usable);
    return end - first;
}

static const char *nearness(const struct pools *pools, const struct pool *pool,
                            const struct rm_rank *rank)
{
    if (rank->gpu < 0)
        return "";
    if (rank->numa < 0)
        return ", its GPU's being unknown";
    return home_pool(pools, rank->numa) == pool ? ", its GPU's" : ", as its GPU's has none free";
}

static void settle(const struct pools *pools, struct pool *pool, struct rm_rank *rank)
{
    struct rm_placing *placing = pools->placing;
    const struct pool *home = home_pool(pools, rank->numa);
    size_t cores = serve(pools, pool, rank);

    rank->cpu_reason =
        rm_names_keepf(&placing->placement->strings, "%zu %score%s of node %d%s", cores,
                       pool->ranks > pool->core_count ? "shared " : "", rm_plural(cores),
                       pool->numa->id, nearness(pools, pool, rank));
    /* Two nodes that claim the same cores leave it open which of them is the local memory. */
    if (home != pool || pool->numa->id == rank->numa)
        rank->memory_numa = pool->numa->id;
    /* A node without CPUs is stood in for by one on its socket. */
    if (rank->gpu < 0 || (!home && rm_placing_same_socket(placing, rank->numa, pool->numa->id)))
        rank->numa = pool->numa->id;
}

/* Fewer ranks than nodes, and no GPU to be near: each rank takes whole nodes. */
static void spread_over_nodes(const struct pools *pools)
{
    struct rm_placement *placement = pools->placing->placement;

    for (size_t i = 0; i < placement->rank_count; i++) {
        struct rm_rank *rank = &placement->ranks[i];
        size_t first = i * pools->count / placement->rank_count;
        size_t end = (i + 1) * pools->count / placement->rank_count, cores = 0;

        for (size_t k = first; k < end; k++) {
            pools->items[k].ranks = 1;
            cores += serve(pools, &pools->items[k], rank);
        }
        if (end - first == 1)
            rank->numa = rank->memory_numa = pools->items[first].numa->id;
        rank->cpu_reason =
            rm_names_keepf(&placement->strings, "%zu core%s: %zu whole node%s", cores,
                           rm_plural(cores), end - first, rm_plural(end - first));
    }
}

static void share_pools(const struct pools *pools)
{
    struct rm_placement *placement = pools->placing->placement;
    struct pool **seats = rm_alloc(placement->rank_count, sizeof(struct pool *));

    if (pools->placing->uses_gpus)
        seat_near_gpus(pools, seats);
    else
        seat_in_blocks(pools, seats);
    for (size_t i = 0; i < placement->rank_count; i++)
        settle(pools, seats[i], &placement->ranks[i]);
    for (size_t i = 0; i < pools->count; i++) {
        const struct pool *pool = &pools->items[i];

        if (pool->ranks > pool->core_count)
            rm_warn(&placement->warnings, RM_ID_CPUS_SHARED,
                    "%zu ranks share the %zu usable core%s of NUMA node %d.", pool->ranks,
                    pool->core_count, rm_plural(pool->core_count), pool->numa->id);
    }
    free(seats);
}

void rm_place_cores(struct rm_placing *placing)
{
    struct rm_placement *placement = placing->placement;
    struct pools pools = { placing, rm_alloc(placing->host->numa_count, sizeof(*pools.items)),
                           .usable = rm_allocated(hwloc_bitmap_alloc()) };

    for (size_t i = 0; i < placing->host->numa_count; i++)
        hwloc_bitmap_or(pools.usable, pools.usable, placing->host->numas[i].cpus);
    if (placing->input->cpus)
        hwloc_bitmap_and(pools.usable, pools.usable, placing->input->cpus);
    gather_pools(&pools);
    for (size_t i = 0; i < placement->rank_count; i++) {
        struct rm_rank *rank = &placement->ranks[i];

        rank->numa = rank->gpu >= 0 ? rm_placing_gpu_numa(placing, rank->gpu) : -1;
        rank->cpu_reason = "the topology names no usable CPU";
    }
    if (pools.count == 0)
        rm_warn(&placement->warnings, RM_ID_CPUS_UNKNOWN,
                "The topology names no usable CPU, so no rank is bound to cores.");
    else if (!placing->uses_gpus && placement->rank_count < pools.count)
        spread_over_nodes(&pools);
    else
        share_pools(&pools);
    for (size_t i = 0; i < pools.count; i++)
        free(pools.items[i].cores);
    free(pools.items);
    hwloc_bitmap_free(pools.usable);
}
