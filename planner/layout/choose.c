/*
 * Choosing hosts. They are sorted along the fabric's tree, and bundled: first into the hosts of one
 * tensor group, those into expert groups, and those into pipelines. Each bundle is cut from the
 * smallest part of the tree that still holds one, so that as few as possible leave their tier.
 */
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "planner/layout/layout_internal.h"

/* Depths in the tree: an NVLink domain, the fabric's zones from the leaf groups up, the whole. */
enum { DOMAIN, LEAF, POD, MOST_DEPTHS = RM_FABRIC_MAX_LEVELS + 2 };

struct spot {
    int parts[MOST_DEPTHS]; /* that hold it, at each depth */
    int candidate;
};

/* Equal numbers of spots each, listed in `spots` one bundle after another. */
struct bundles {
    int *spots;
    int *depths; /* of the smallest part that holds each */
    int count, size;
};

struct tree {
    struct spot *spots;
    int top; /* the depth of the whole */
};

struct run {
    int start, count;
};

static int compare_spots(const void *left, const void *right)
{
    const struct spot *a = left, *b = right;

    for (int depth = MOST_DEPTHS - 1; depth >= 0; depth--)
        if (a->parts[depth] != b->parts[depth])
            return a->parts[depth] - b->parts[depth];
    return a->candidate - b->candidate;
}

static int compare_ints(const void *a, const void *b)
{
    return *(const int *)a - *(const int *)b;
}

/* A domain stays whole: all of its hosts go where its first one is. */
static struct tree make_tree(const struct rm_cluster *cluster, const int *candidates, size_t count)
{
    const struct rm_fabric *fabric = cluster->fabric;
    struct tree tree = { rm_alloc(count, sizeof(*tree.spots)), fabric->levels + 1 };
    int *leaders = rm_alloc(count, sizeof(*leaders));
    struct rm_names domains = { 0 };

    for (size_t i = 0; i < count; i++) {
        const char *domain = cluster->has_domains ? fabric->hosts[candidates[i]].domain : NULL;
        struct spot *spot = &tree.spots[i];
        int leader = (int)i;

        if (domain) {
            size_t known = domains.count;
            int number = rm_names_add(&domains, domain);

            if (domains.count > known)
                leaders[number] = leader;
            leader = leaders[number];
        }
        spot->candidate = (int)i;
        spot->parts[DOMAIN] = leader;
        for (int level = 0; level < fabric->levels; level++)
            spot->parts[LEAF + level] = rm_fabric_zone(fabric, candidates[leader], level);
    }
    rm_sort(tree.spots, count, sizeof(*tree.spots), compare_spots);
    rm_names_clear(&domains);
    free(leaders);
    return tree;
}

static struct bundles make_bundles(int count, int size)
{
    return (struct bundles){ rm_alloc((size_t)count * (size_t)size, sizeof(int)),
                             rm_alloc((size_t)count, sizeof(int)), 0, size };
}

static void free_bundles(struct bundles *bundles)
{
    free(bundles->spots);
    free(bundles->depths);
}

/* A bundle lies where its first spot does. */
static int part_of(const struct tree *tree, const struct bundles *bundles, int bundle, int depth)
{
    return tree->spots[bundles->spots[(size_t)bundle * (size_t)bundles->size]].parts[depth];
}

/* How many of `items`, from the first on, lie in one part of that depth. */
static int run_length(const struct tree *tree, const struct bundles *bundles, const int *items,
                      int count, int depth)
{
    int length = 1;

    while (length < count &&
           part_of(tree, bundles, items[length], depth) == part_of(tree, bundles, items[0], depth))
        length++;
    return length;
}

/* Adds one bundle, made of `count` smaller ones. */
static void add_bundle(struct bundles *to, const struct bundles *from, const int *items, int count,
                       int depth)
{
    size_t size = (size_t)from->size;
    int *spots = to->spots + (size_t)to->count * (size_t)to->size;

    for (int i = 0; i < count; i++) {
        memcpy(spots + (size_t)i * size, from->spots + (size_t)items[i] * size,
               size * sizeof(*spots));
        depth = RM_MAX(depth, from->depths[items[i]]);
    }
    to->depths[to->count++] = depth;
}

static int *all_items(int count)
{
    int *items = rm_alloc((size_t)count, sizeof(*items));

    for (int i = 0; i < count; i++)
        items[i] = i;
    return items;
}

/* Replaces the bundles by those listed, in the order of the tree. */
static void keep_only(struct bundles *bundles, const int *items, int count)
{
    struct bundles kept = make_bundles(count, bundles->size);
    int(*order)[2] = rm_alloc((size_t)count, sizeof(*order));

    for (int i = 0; i < count; i++) {
        order[i][0] = bundles->spots[(size_t)items[i] * (size_t)bundles->size];
        order[i][1] = items[i];
    }
    rm_sort(order, (size_t)count, sizeof(*order), compare_ints);
    for (int i = 0; i < count; i++)
        add_bundle(&kept, bundles, &order[i][1], 1, 0);
    free(order);
    free_bundles(bundles);
    *bundles = kept;
}

/* Joins each `fan` bundles into one. What a part has left over goes on to the part above it. */
static void carve(const struct tree *tree, struct bundles *bundles, int fan)
{
    struct bundles larger = make_bundles(bundles->count / fan, bundles->size * fan);
    int *items = all_items(bundles->count), count = bundles->count;

    for (int depth = 0; depth <= tree->top; depth++) {
        int left = 0;

        for (int start = 0, length; start < count; start += length) {
            int spare;

            length = run_length(tree, bundles, items + start, count - start, depth);
            spare = length % fan;
            for (int at = start; at < start + length - spare; at += fan)
                add_bundle(&larger, bundles, items + at, fan, depth);
            memmove(items + left, items + start + length - spare, (size_t)spare * sizeof(*items));
            left += spare;
        }
        count = left;
    }
    free_bundles(bundles);
    free(items);
    *bundles = larger;
    items = all_items(larger.count);
    keep_only(bundles, items, larger.count);
    free(items);
}

/* Keeps the bundles that lie within `wanted`, and as few wider ones as make up the need. */
static void drop_widest(const struct tree *tree, struct bundles *bundles, int need, int wanted)
{
    int *items = rm_alloc((size_t)bundles->count, sizeof(*items)), count = 0;

    for (int depth = RM_MIN(wanted, tree->top); depth <= tree->top && count < need; depth++) {
        bool has_better = count > 0;

        for (int i = 0; i < bundles->count && (!has_better || count < need); i++)
            if (has_better ? bundles->depths[i] == depth : bundles->depths[i] <= depth)
                items[count++] = i;
    }
    keep_only(bundles, items, count);
    free(items);
}

static int compare_longest_first(const void *left, const void *right)
{
    const struct run *a = left, *b = right;

    return a->count != b->count ? b->count - a->count : a->start - b->start;
}

/* The runs of one depth, the longest first. The caller frees them. */
static struct run *find_runs(const struct tree *tree, const struct bundles *bundles,
                             const int *items, int count, int depth, size_t *run_count)
{
    struct run *runs = rm_alloc((size_t)count, sizeof(*runs));

    *run_count = 0;
    for (int start = 0; start < count; start += runs[(*run_count)++].count)
        runs[*run_count] =
            (struct run){ start, run_length(tree, bundles, items + start, count - start, depth) };
    rm_sort(runs, *run_count, sizeof(*runs), compare_longest_first);
    return runs;
}

/* The shortest of the runs that are long enough, the first of which must be. */
static struct run best_fit(const struct run *runs, size_t count, int need)
{
    struct run best = runs[0];

    for (size_t i = 1; i < count && runs[i].count >= need; i++)
        if (runs[i].count < best.count)
            best = runs[i];
    return best;
}

/*
 * Narrows `items` to the tightest part that holds `need` of them, which leaves larger parts to
 * other jobs. Returns its depth.
 */
static int narrow(const struct tree *tree, const struct bundles *bundles, const int **items,
                  int *count, int need)
{
    for (int depth = 0;; depth++) {
        size_t run_count;
        struct run *runs = find_runs(tree, bundles, *items, *count, depth, &run_count);
        struct run best = best_fit(runs, run_count, need);

        free(runs);
        if (best.count >= need || depth == tree->top) {
            *items += best.start;
            *count = best.count;
            return depth;
        }
    }
}

/* Keeps `need` bundles, from as few parts as it can: whole ones, the largest first. */
static void keep_compact(const struct tree *tree, struct bundles *bundles, int need)
{
    int *all = all_items(bundles->count), *taken = rm_alloc((size_t)need, sizeof(*taken));
    int count = bundles->count, have = 0;
    const int *items = all;

    for (int depth; have < need && (depth = narrow(tree, bundles, &items, &count, need - have));) {
        size_t run_count, next = 0;
        struct run *runs = find_runs(tree, bundles, items, count, depth - 1, &run_count);

        for (; next < run_count && runs[next].count <= need - have; next++) {
            memcpy(taken + have, items + runs[next].start,
                   (size_t)runs[next].count * sizeof(*taken));
            have += runs[next].count;
        }
        if (have < need) {
            struct run rest = best_fit(runs + next, run_count - next, need - have);

            items += rest.start;
            count = rest.count;
        }
        free(runs);
    }
    memcpy(taken + have, items, (size_t)(need - have) * sizeof(*taken));
    keep_only(bundles, taken, need);
    free(taken);
    free(all);
}

/*
 * Puts pipelines in Megatron's order, a stage at a time. Those of one pod are dealt anew, so that a
 * stage's hosts, which exchange the most, lie side by side.
 */
static void deal_stages(const struct tree *tree, struct bundles *pipelines, int stages)
{
    struct bundles dealt = make_bundles(pipelines->count, pipelines->size);
    size_t piece = (size_t)(pipelines->size / stages), count = (size_t)pipelines->count;
    int pod = RM_MIN(POD, tree->top);

    for (size_t start = 0, end; start < count; start = end) {
        const int *spots = pipelines->spots + start * (size_t)pipelines->size;

        for (end = start + 1;
             end < count && pipelines->depths[start] <= pod && pipelines->depths[end] <= pod &&
             part_of(tree, pipelines, (int)end, pod) == part_of(tree, pipelines, (int)start, pod);)
            end++;
        for (size_t stage = 0, width = (end - start) * piece; stage < (size_t)stages; stage++)
            memcpy(dealt.spots + (stage * count + start) * piece, spots + stage * width,
                   width * sizeof(*spots));
    }
    dealt.count = pipelines->count;
    free_bundles(pipelines);
    *pipelines = dealt;
}

/* Grows the bundles to `size` hosts, which is a multiple of their present size. */
static void bundle_up(const struct tree *tree, struct bundles *bundles, int size, int nodes,
                      int wanted)
{
    if (size == bundles->size)
        return;
    carve(tree, bundles, size / bundles->size);
    drop_widest(tree, bundles, nodes / size, wanted);
}

/* The fewest hosts, as a multiple of `size`, that hold whole groups of an axis. */
static int hosts_for(const struct rm_grid *grid, enum rm_axis axis, int size)
{
    int64_t ranks = (int64_t)grid->axes[axis].size * grid->axes[axis].stride;

    if (grid->axes[axis].size == 1)
        return size;
    return (int)(rm_least_multiple(ranks, (int64_t)size * grid->per_node) / grid->per_node);
}

int *rm_layout_choose(const struct rm_cluster *cluster, const int *candidates, size_t count)
{
    static const enum rm_axis inner_axes[] = { RM_AXIS_TP, RM_AXIS_EP, RM_AXIS_CP };
    const struct rm_grid *grid = &cluster->grid;
    struct tree tree = make_tree(cluster, candidates, count);
    struct bundles bundles = { all_items((int)count), rm_alloc(count, sizeof(int)), (int)count, 1 };
    int stages = grid->axes[RM_AXIS_PP].size;

    for (size_t i = 0; i < RM_COUNT(inner_axes); i++)
        bundle_up(&tree, &bundles, hosts_for(grid, inner_axes[i], bundles.size), grid->nodes,
                  cluster->has_domains ? DOMAIN : LEAF);

    bool deals = cluster->job->order == RM_ORDER_DP_PP &&
                 grid->nodes % ((int64_t)bundles.size * stages) == 0;

    if (deals || cluster->job->order == RM_ORDER_PP_DP)
        bundle_up(&tree, &bundles,
                  deals ? bundles.size * stages : hosts_for(grid, RM_AXIS_PP, bundles.size),
                  grid->nodes, POD);
    keep_compact(&tree, &bundles, grid->nodes / bundles.size);
    if (deals)
        deal_stages(&tree, &bundles, stages);
    for (int node = 0; node < grid->nodes; node++)
        bundles.spots[node] = tree.spots[bundles.spots[node]].candidate;
    free(bundles.depths);
    free(tree.spots);
    return bundles.spots;
}
