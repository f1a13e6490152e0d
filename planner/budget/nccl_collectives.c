/*
 * The connections of NCCL's collective algorithms (graph/connect.cc, graph/trees.cc,
 * transport/generic.cc). Algorithms share a connection where channel, peer and direction agree, so
 * this builds NCCL's rings and double binary trees, and takes the busiest node.
 *
 * From 2.22 an algorithm connects on first use, and is counted if NCCL's tuning prefers it at some
 * size. A development version of 2.31 chose no NVLS tree on four nodes, so it may open fewer.
 */
#include <string.h>

#include "base/alloc.h"
#include "planner/budget/nccl_channels.h"

enum {
    NODES_TRIED = 8,    /* the trees repeat, so no later node has more neighbours */
    PAT_FROM_NODES = 6, /* on fewer, NCCL's tuning finds a ring faster at every size */
    MAX_EDGES = 16,
};

/* From most connections to fewest. */
enum algorithm { PAT, NVLS_TREE, TREE, RING, ALGORITHM_COUNT };

static const struct {
    const char *name, *what;
} algorithms[] = {
    { "PAT", "NCCL PAT" },
    { "NVLSTree", "NCCL NVLS trees" },
    { "Tree", "NCCL trees" },
    { "Ring", "NCCL rings" },
};

/* The GPUs at the two ends. A NIC's head is the GPU at which its channels enter the node. */
enum ends { BOTH_HEADS, PEER_HEAD, OWN_HEAD };

/* The connections to one remote GPU, with a bit for each channel. */
struct edge {
    int node;
    enum ends ends;
    uint64_t out, in;
};

/* One NIC of one node, and the connections made on it so far. */
struct graph {
    const struct rm_nccl_channels *channels;
    int nodes, node;
    bool lone_gpu, nvls_head;
    uint64_t own[2], partner; /* its channels in each tree; those of the NIC it alternates with */
    struct edge edges[MAX_EDGES];
    int edge_count;
    bool has_pat; /* whose peers include those of rings and trees */
    struct rm_nccl_connections added;
};

static void add_edge(struct graph *graph, int node, enum ends ends, uint64_t out, uint64_t in)
{
    struct edge *edge = graph->edges, *end = edge + graph->edge_count;

    ends = graph->lone_gpu ? BOTH_HEADS : ends;
    while (edge < end && (edge->node != node || edge->ends != ends))
        edge++;
    if (edge == end)
        graph->edges[graph->edge_count++] = (struct edge){ node, ends };
    graph->added.out += __builtin_popcountll(out & ~edge->out);
    graph->added.in += __builtin_popcountll(in & ~edge->in);
    edge->out |= out;
    edge->in |= in;
}

static void add_rings(struct graph *graph)
{
    int node = graph->node, next = (node + 1) % graph->nodes;
    int previous = (node + graph->nodes - 1) % graph->nodes;
    uint64_t own = graph->own[0] | graph->own[1];

    if (!graph->partner) {
        add_edge(graph, next, PEER_HEAD, own, 0);
        add_edge(graph, previous, OWN_HEAD, 0, own);
        return;
    }
    /* Odd nodes swap each pair of rings, so a hop between odd and even stays on its rail. */
    add_edge(graph, next, (node ^ next) & 1 ? BOTH_HEADS : PEER_HEAD,
             node & 1 ? own : graph->partner, 0);
    add_edge(graph, previous, (node ^ previous) & 1 ? BOTH_HEADS : OWN_HEAD, 0,
             node & 1 ? graph->partner : own);
}

/* The second tree is the first one mirrored, or on an odd number of nodes shifted by one. */
static int node_at(const struct graph *graph, int tree, int position, int shift)
{
    if (!tree)
        return position;
    return graph->nodes % 2 ? (position + graph->nodes + shift) % graph->nodes
                            : graph->nodes - 1 - position;
}

/* In a balanced tree, the GPU after the head serves the lower child. */
static void add_tree(struct graph *graph, int tree, uint64_t channels, bool balanced)
{
    int at = node_at(graph, tree, graph->node, -1);
    int level = at ? at & -at : 1 << rm_log2_up(graph->nodes), step = level / 2;
    int parent = at & 2 * level || at + level >= graph->nodes ? at - level : at + level;

    if (at)
        add_edge(graph, node_at(graph, tree, parent, 1),
                 balanced && at < parent ? OWN_HEAD : BOTH_HEADS, channels, channels);
    if (at && step)
        add_edge(graph, node_at(graph, tree, at - step, 1), balanced ? PEER_HEAD : BOTH_HEADS,
                 channels, channels);
    while (at + step >= graph->nodes)
        step /= 2;
    if (step)
        add_edge(graph, node_at(graph, tree, at + step, 1), BOTH_HEADS, channels, channels);
}

/* The nodes that lie a power of two away, in either direction round the ring. */
static int pat_peers(int nodes)
{
    int peers = 0;

    for (int distance = 1; distance < nodes; distance *= 2)
        peers += (nodes - distance) & (nodes - distance - 1) ? 2 : 1;
    return peers;
}

/* Returns the connections that the algorithm adds to those that the graph already has. */
static struct rm_nccl_connections add_algorithm(struct graph *graph, enum algorithm algorithm)
{
    const uint64_t even = 0x5555555555555555;
    uint64_t nvls = graph->nvls_head ? UINT64_MAX >> (64 - graph->channels->nvls) : 0;

    graph->added = (struct rm_nccl_connections){ 0 };
    if (graph->has_pat)
        return graph->added;
    if (algorithm == PAT) {
        int each_way =
            pat_peers(graph->nodes) * __builtin_popcountll(graph->own[0] | graph->own[1]);

        graph->has_pat = true;
        graph->added = (struct rm_nccl_connections){ each_way, each_way };
        for (int i = 0; i < graph->edge_count; i++) {
            graph->added.out -= __builtin_popcountll(graph->edges[i].out);
            graph->added.in -= __builtin_popcountll(graph->edges[i].in);
        }
    }
    for (int tree = 0; tree < 2 && algorithm == NVLS_TREE; tree++)
        add_tree(graph, tree, nvls & even << tree, false);
    for (int tree = 0; tree < 2 && algorithm == TREE; tree++)
        add_tree(graph, tree, graph->own[tree], graph->channels->balanced_trees);
    if (algorithm == RING)
        add_rings(graph);
    return graph->added;
}

/* The algorithms that connect. The first `used` of them carry traffic, one at a time. */
struct choice {
    enum algorithm order[ALGORITHM_COUNT];
    int used, count;
};

static bool is_allowed(struct rm_tally *tally, enum algorithm algorithm)
{
    const char *list = rm_setting(tally, "NCCL_ALGO"), *name = algorithms[algorithm].name;

    /* With per-collective lists ("allreduce:ring"), other collectives may use any algorithm. */
    if (!list || strchr(list, ':'))
        return true;
    return *list == '^' ? !rm_list_has(list + 1, name) : rm_list_has(list, name);
}

/* Which algorithms are fastest at some size is a summary of NCCL's tuning (graph/tuning.cc). */
static struct choice choose(struct rm_tally *tally, const struct rm_comm *comm,
                            const struct rm_nccl_channels *channels, enum rm_nccl_work work)
{
    bool exists[] = { tally->nccl_release >= RM_RELEASE(2, 23) && !tally->rccl &&
                          comm->size == comm->domains,
                      channels->nvls > 0, true, true };
    bool lazy = tally->nccl_release >= RM_RELEASE(2, 22) &&
                rm_setting_int(tally, "NCCL_RUNTIME_CONNECT", 1, 0, 1) &&
                rm_setting_int(tally, "NCCL_CUMEM_ENABLE", !tally->rccl, -2, 1);
    bool used[ALGORITHM_COUNT] = { 0 };
    struct choice choice = { 0 };

    if (work != RM_NCCL_SENDS) {
        bool forced = !is_allowed(tally, RING) && !is_allowed(tally, TREE);
        int nics = channels->device_count;

        used[PAT] = exists[PAT] && work == RM_NCCL_GATHERS && is_allowed(tally, PAT) &&
                    rm_setting_int(tally, "NCCL_PAT_ENABLE", 2, 0, 2) &&
                    (comm->domains >= PAT_FROM_NODES || !is_allowed(tally, RING));
        used[NVLS_TREE] = exists[NVLS_TREE] && is_allowed(tally, NVLS_TREE) &&
                          (forced || (comm->local_count > 2 && nics <= comm->local_count &&
                                      nics > (comm->domains == 2 ? 2 : 1)));
        used[TREE] = is_allowed(tally, TREE);

        bool outrun = used[NVLS_TREE] && used[TREE] && work == RM_NCCL_REDUCES && nics > 6 &&
                      (comm->domains == 2 || tally->nccl->blackwell);

        used[RING] = is_allowed(tally, RING) ? !outrun : !used[TREE] && !used[NVLS_TREE];
    }
    for (enum algorithm i = 0; i < ALGORITHM_COUNT; i++)
        if (used[i])
            choice.order[choice.count++] = i;
    choice.used = choice.count;
    for (enum algorithm i = 0; !lazy && i < ALGORITHM_COUNT; i++)
        if (exists[i] && !used[i])
            choice.order[choice.count++] = i;
    return choice;
}

/* The graph, still without edges, of the NIC at `index` among those that the channels use. */
static struct graph graph_of(const struct rm_tally *tally, const struct rm_comm *comm,
                             const struct rm_nccl_channels *channels, int index)
{
    int device = channels->devices[index], owner = tally->nccl->owners[device];
    struct graph graph = { channels, comm->domains, .lone_gpu = comm->size == comm->domains,
                           .nvls_head = channels->nvls && owner >= 0 &&
                                        tally->nccl->ranks[owner].devices[0] == device };

    for (int channel = 0; channel < channels->collective; channel++) {
        int nic = channel % channels->searched % channels->device_count;

        if (nic == index)
            graph.own[channel / channels->searched % 2] |= (uint64_t)1 << channel;
        if (nic == (index ^ 1) && channels->alternating_rings)
            graph.partner |= (uint64_t)1 << channel;
    }
    return graph;
}

/* Fills `most` with what each algorithm adds on the node that has the most connections. */
static void count_busiest_node(struct graph graph, struct choice choice,
                               struct rm_nccl_connections *most)
{
    int nodes = choice.order[0] == PAT ? 1 : RM_MIN(graph.nodes, NODES_TRIED);
    double best = 0;

    for (graph.node = 0; graph.node < nodes; graph.node++) {
        struct rm_nccl_connections added[ALGORITHM_COUNT] = { 0 };
        double qps = 0;

        graph.edge_count = 0;
        graph.has_pat = false;
        for (int i = 0; i < choice.count; i++) {
            added[i] = add_algorithm(&graph, choice.order[i]);
            qps += added[i].out + 2 * added[i].in;
        }
        if (qps > best) {
            best = qps;
            memcpy(most, added, sizeof(added));
        }
    }
}

void rm_nccl_count_algorithms(struct rm_tally *tally, const struct rm_comm *comm,
                              const struct rm_nccl_channels *channels, enum rm_nccl_work work)
{
    struct choice choice = choose(tally, comm, channels, work);

    for (int index = 0; choice.count && index < channels->device_count; index++) {
        struct graph graph = graph_of(tally, comm, channels, index);
        struct rm_nccl_connections added[ALGORITHM_COUNT] = { 0 };
        bool counted_active = !choice.used;

        count_busiest_node(graph, choice, added);
        for (int i = 0; i < choice.count; i++) {
            enum algorithm algorithm = choice.order[i];
            /* PAT gathers in one direction, and scatters in the other. */
            double busy = algorithm == PAT && comm->domains > 4 ? 0.5 : 1;
            int width = algorithm == NVLS_TREE ? channels->nvls
                                               : __builtin_popcountll(graph.own[0] | graph.own[1]);

            rm_nccl_add_connections(
                tally, channels->devices[index], added[i],
                (struct rm_nccl_use){ algorithms[algorithm].what, counted_active ? 0 : width,
                                      counted_active ? 0 : busy, !channels->confirmed });
            counted_active |= added[i].out > 0;
        }
    }
    if (choice.count > 1)
        rm_tally_note(tally, "Algorithms share a connection where channel and peer agree, and it "
                             "is listed under the first. Only one algorithm is active at a time.");
    if (choice.count > choice.used)
        rm_tally_note(tally, "This job connects every algorithm at the start, used or not.");
}
