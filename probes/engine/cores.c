#include "probes/engine/cores.h"

#include <limits.h>
#include <sched.h>
#include <string.h>

#include "base/alloc.h"

bool rm_thread_bind(hwloc_const_bitmap_t cpus)
{
    /* The kernel restricts a full mask to the job step's cpuset. */
    unsigned long mask[RM_MAX_CPUS / (CHAR_BIT * sizeof(unsigned long))];

    if (cpus)
        hwloc_bitmap_to_ulongs(cpus, RM_COUNT(mask), mask);
    else
        memset(mask, 0xff, sizeof(mask));
    return sched_setaffinity(0, sizeof(mask), (cpu_set_t *)mask) == 0;
}

hwloc_const_bitmap_t rm_cores_of_node(const struct rm_host *host, int numa)
{
    const struct rm_numa *node = numa < 0 ? NULL : rm_host_numa(host, numa);

    return node && !hwloc_bitmap_iszero(node->cpus) ? node->cpus : NULL;
}

static bool is_on_node(const struct rm_host *host, size_t core, int numa)
{
    hwloc_const_bitmap_t node = rm_cores_of_node(host, numa);

    return numa < 0 || (node && hwloc_bitmap_intersects(node, host->cores[core].cpus));
}

int rm_cores_count(const struct rm_host *host, int numa)
{
    int count = 0;

    for (size_t core = 0; core < host->core_count; core++)
        count += is_on_node(host, core, numa);
    return count;
}

hwloc_const_bitmap_t rm_cores_take(const struct rm_host *host, int numa, int *uses)
{
    int here = sched_getcpu(), best = -1, best_cost = INT_MAX;

    /*
     * Ties go to the caller's core: the caller is about to sleep, and the scheduler chose an idle
     * core for it. Then they go to the last core, because the first takes most interrupts.
     */
    for (size_t core = 0; core < host->core_count; core++) {
        bool own = here >= 0 && hwloc_bitmap_isset(host->cores[core].cpus, here);
        int cost = 2 * uses[core] + !own;

        if (cost <= best_cost && is_on_node(host, core, numa)) {
            best = (int)core;
            best_cost = cost;
        }
    }
    if (best < 0)
        return NULL;
    uses[best]++;
    return host->cores[best].cpus;
}
