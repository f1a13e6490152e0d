/* Works out which switches are leaves, and the level of each switch above them. */
#include <stdlib.h>

#include "base/alloc.h"
#include "topologies/fabric/fabric_internal.h"

static int compare_links(const void *left, const void *right)
{
    const struct rm_fabric_link *a = left, *b = right;

    return a->lower != b->lower ? a->lower - b->lower : a->upper - b->upper;
}

static void flip(struct rm_fabric_link *link)
{
    *link = (struct rm_fabric_link){ link->upper, link->lower, link->gbps };
}

static void merge_links(struct rm_fabric *fabric)
{
    struct rm_fabric_link *links = fabric->links;
    size_t kept = 0;

    for (size_t i = 0; i < fabric->link_count; i++)
        if (!fabric->ranked && links[i].lower > links[i].upper)
            flip(&links[i]);
    rm_sort(links, fabric->link_count, sizeof(*links), compare_links);
    for (size_t i = 0; i < fabric->link_count; i++) {
        if (kept && compare_links(&links[kept - 1], &links[i]) == 0)
            links[kept - 1].gbps += links[i].gbps;
        else if (fabric->ranked || links[i].lower != links[i].upper)
            links[kept++] = links[i];
    }
    fabric->link_count = kept;
}

/*
 * A switch with hosts is a leaf, unless two or more of its neighbours have at least twice as many
 * hosts. Such a switch is a spine with a management or storage host attached.
 */
static void mark_leaves(struct rm_fabric *fabric)
{
    int *hosts = rm_alloc(2 * fabric->switch_count, sizeof(*hosts));
    int *fuller_neighbours = hosts + fabric->switch_count;

    for (size_t i = 0; i < fabric->host_count; i++)
        for (size_t port = 0; port < fabric->hosts[i].port_count; port++)
            hosts[fabric->hosts[i].ports[port].leaf]++;
    for (size_t i = 0; !fabric->ranked && i < fabric->link_count; i++) {
        int a = fabric->links[i].lower, b = fabric->links[i].upper;

        fuller_neighbours[a] += hosts[b] >= 2 * hosts[a];
        fuller_neighbours[b] += hosts[a] >= 2 * hosts[b];
    }
    for (size_t i = 0; i < fabric->switch_count; i++)
        fabric->switches[i].level = hosts[i] && fuller_neighbours[i] < 2 ? 0 : -1;
    free(hosts);
}

/* Marks the switches just above `level` with the next level. Returns one of them, or -1. */
static int mark_next_level(struct rm_fabric *fabric, int level)
{
    struct rm_switch *switches = fabric->switches;
    int raised = -1;

    for (size_t i = 0; i < fabric->link_count; i++) {
        struct rm_fabric_link *link = &fabric->links[i];

        if (!fabric->ranked && switches[link->upper].level == level &&
            switches[link->lower].level < 0)
            flip(link);
        if (switches[link->lower].level == level &&
            switches[link->upper].level <= (fabric->ranked ? level : -1)) {
            switches[link->upper].level = level + 1;
            raised = link->upper;
        }
    }
    return raised;
}

static void add_uplink(struct rm_switch *lower, double gbps, bool *seen)
{
    lower->uplink_gbps = *seen ? lower->uplink_gbps + gbps : gbps;
    *seen = true;
}

static void sum_uplinks(struct rm_fabric *fabric)
{
    bool *seen = rm_alloc(fabric->switch_count, sizeof(*seen));

    for (size_t i = 0; i < fabric->link_count; i++) {
        struct rm_fabric_link *link = &fabric->links[i];

        if (!fabric->ranked &&
            fabric->switches[link->lower].level > fabric->switches[link->upper].level)
            flip(link);

        struct rm_switch *lower = &fabric->switches[link->lower];
        struct rm_switch *upper = &fabric->switches[link->upper];

        /* A cable between two leaves counts as an uplink of both. */
        if (lower->level < upper->level || upper->level == 0)
            add_uplink(lower, link->gbps, &seen[link->lower]);
        if (lower->level == 0 && upper->level == 0)
            add_uplink(upper, link->gbps, &seen[link->upper]);
    }
    free(seen);
}

bool rm_fabric_set_levels(struct rm_fabric *fabric, struct rm_error *err)
{
    merge_links(fabric);
    mark_leaves(fabric);
    for (int level = 0, raised; (raised = mark_next_level(fabric, level)) >= 0; level++)
        if (level + 1 == RM_FABRIC_MAX_LEVELS)
            return rm_reject(
                err, "switch %.80s lies in a loop of switches, or past the limit of %d levels",
                fabric->switches[raised].name, RM_FABRIC_MAX_LEVELS);
    sum_uplinks(fabric);
    return true;
}
