/* Successive shortest paths: each new rank may push earlier ones on to other targets. */
#include "planner/placement/assign.h"

#include <limits.h>
#include <stdlib.h>

#include "base/alloc.h"

enum { UNREACHED = INT_MAX };

struct search {
    const struct rm_assignment *problem;
    int *chosen;
    int *loads, *family_loads;
    int *costs;  /* by target: of the cheapest chain of moves that ends there */
    int *movers; /* by target: the rank that makes the last move of that chain */
};

/* Tries moving `rank` to each target, after a chain that costs `base`. True if any improved. */
static bool relax(struct search *search, size_t rank, int base)
{
    const int *row = &search->problem->costs[rank * search->problem->targets];
    bool improved = false;

    for (size_t target = 0; target < search->problem->targets; target++) {
        if (row[target] != RM_FORBIDDEN && base + row[target] < search->costs[target]) {
            search->costs[target] = base + row[target];
            search->movers[target] = (int)rank;
            improved = true;
        }
    }
    return improved;
}

static void find_chains(struct search *search, size_t new_rank)
{
    const struct rm_assignment *problem = search->problem;

    for (size_t target = 0; target < problem->targets; target++)
        search->costs[target] = UNREACHED;
    for (bool improved = relax(search, new_rank, 0); improved;) {
        improved = false;
        for (size_t rank = 0; rank < new_rank; rank++) {
            int held = search->chosen[rank];

            if (held >= 0 && search->costs[held] != UNREACHED)
                improved |= relax(search, rank,
                                  search->costs[held] -
                                      problem->costs[rank * problem->targets + (size_t)held]);
        }
    }
}

static bool is_better_end(const struct search *search, int a, int b)
{
    const int *families = search->problem->families;

    if (search->loads[a] != search->loads[b])
        return search->loads[a] < search->loads[b];
    if (search->costs[a] != search->costs[b])
        return search->costs[a] < search->costs[b];
    return search->family_loads[families[a]] < search->family_loads[families[b]];
}

static void add_rank(struct search *search, size_t new_rank)
{
    int end = -1;

    search->chosen[new_rank] = -1;
    find_chains(search, new_rank);
    for (int target = 0; target < (int)search->problem->targets; target++)
        if (search->costs[target] != UNREACHED && (end < 0 || is_better_end(search, target, end)))
            end = target;
    if (end < 0)
        return;
    search->loads[end]++;
    search->family_loads[search->problem->families[end]]++;
    while (end >= 0) {
        int mover = search->movers[end], left = search->chosen[mover];

        search->chosen[mover] = end;
        end = left;
    }
}

void rm_assign(const struct rm_assignment *problem, int *chosen)
{
    size_t targets = problem->targets;
    int *scratch = rm_alloc(4 * targets, sizeof(*scratch));
    struct search search = {
        problem, chosen, scratch, scratch + targets, scratch + 2 * targets, scratch + 3 * targets,
    };

    for (size_t rank = 0; rank < problem->ranks; rank++)
        add_rank(&search, rank);
    free(scratch);
}
