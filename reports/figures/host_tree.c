#include "reports/figures/host_tree.h"

#include "base/alloc.h"

int rm_host_tree_find(const struct rm_host_tree *tree, enum rm_node_kind kind, int item)
{
    for (size_t i = 0; i < tree->count; i++)
        if (tree->nodes[i].kind == kind && tree->nodes[i].item == item)
            return (int)i;
    return -1;
}

static int add(struct rm_host_tree *tree, enum rm_node_kind kind, int item, int parent)
{
    int depth = parent < 0 ? 0 : tree->nodes[parent].depth + 1;

    *RM_APPEND(tree->nodes, tree->count) = (struct rm_node){ kind, item, parent, depth };
    if (kind == RM_NODE_BRIDGE)
        tree->bridge_levels = RM_MAX(tree->bridge_levels, depth - 1);
    return (int)tree->count - 1;
}

static int numa_node(struct rm_host_tree *tree, int id)
{
    int found = rm_host_tree_find(tree, RM_NODE_NUMA, id);

    return found >= 0 ? found : add(tree, RM_NODE_NUMA, id, 0);
}

/* The parent node of a slot. Bridges beyond any real machine's depth are left out. */
static int parent_of(struct rm_host_tree *tree, const struct rm_host *host,
                     const struct rm_slot *slot, int levels_left)
{
    int found;

    if (slot->bridge < 0 || levels_left == 0)
        return numa_node(tree, slot->numa);
    found = rm_host_tree_find(tree, RM_NODE_BRIDGE, slot->bridge);
    if (found >= 0)
        return found;
    found = parent_of(tree, host, &host->bridges[slot->bridge].slot, levels_left - 1);
    return add(tree, RM_NODE_BRIDGE, slot->bridge, found);
}

static bool share_a_switch(const struct rm_host *host, size_t gpu, size_t nic)
{
    enum rm_path path = rm_host_path(host, gpu, nic);

    return path == RM_PATH_PIX || path == RM_PATH_PXB;
}

/* The GPU's parent in a topology with no bridges. Devices with a PIX or PXB path get a switch. */
static int implied_switch(struct rm_host_tree *tree, const struct rm_host *host, size_t gpu)
{
    int above = numa_node(tree, host->gpus[gpu].slot.numa);

    for (size_t nic = 0; nic < host->nic_count; nic++) {
        if (!share_a_switch(host, gpu, nic))
            continue;
        for (size_t other = 0; other < gpu; other++)
            if (share_a_switch(host, other, nic))
                return tree->nodes[rm_host_tree_find(tree, RM_NODE_GPU, (int)other)].parent;
        return add(tree, RM_NODE_BRIDGE, -1, above);
    }
    return above;
}

static int nic_parent(struct rm_host_tree *tree, const struct rm_host *host, size_t nic)
{
    for (size_t gpu = 0; gpu < host->gpu_count && host->bridge_count == 0; gpu++)
        if (share_a_switch(host, gpu, nic))
            return tree->nodes[rm_host_tree_find(tree, RM_NODE_GPU, (int)gpu)].parent;
    return parent_of(tree, host, rm_nic_gpu_slot(&host->nics[nic]), 12);
}

/* Returns the first row after the node. A NUMA node takes at least two rows, for its label. */
static int place_rows(struct rm_host_tree *tree, int index, int row)
{
    struct rm_node *node = &tree->nodes[index];

    node->first_row = row;
    for (size_t i = index + 1; i < tree->count; i++)
        if (tree->nodes[i].parent == index)
            row = place_rows(tree, (int)i, row);
    node->rows = RM_MAX(row - node->first_row, node->kind == RM_NODE_NUMA ? 2 : 1);
    return node->first_row + node->rows;
}

struct rm_host_tree rm_host_tree_make(const struct rm_host *host)
{
    struct rm_host_tree tree = { 0 };

    add(&tree, RM_NODE_ROOT, -1, -1);
    for (size_t i = 0; i < host->numa_count; i++)
        if (host->numas[i].cpus && !hwloc_bitmap_iszero(host->numas[i].cpus))
            numa_node(&tree, host->numas[i].id);
    for (size_t i = 0; i < host->gpu_count; i++)
        add(&tree, RM_NODE_GPU, (int)i,
            host->bridge_count ? parent_of(&tree, host, &host->gpus[i].slot, 12)
                               : implied_switch(&tree, host, i));
    for (size_t i = 0; i < host->nic_count; i++)
        add(&tree, RM_NODE_NIC, (int)i, nic_parent(&tree, host, i));
    place_rows(&tree, 0, 0);
    return tree;
}
