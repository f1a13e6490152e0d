/*
 * The job's demand on the fabric's shared links. While an axis is active, each of its ranks is
 * assumed to send as fast as its NIC can: an all-to-all evenly to its remote peers, the others to
 * the next host of the group.
 */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/text.h"
#include "planner/layout/layout_internal.h"

/* Traffic that gets less than this share of its NICs' rate gets a warning. */
static const double tolerated_share = 0.9;

struct traffic {
    const char *axis;
    struct rm_span span;
    bool alltoall;
};

/* A partition of the job's nodes. */
struct partition {
    int *part_of; /* by node */
    size_t part_count;
};

static size_t list_traffic(const struct rm_cluster *cluster, struct traffic *list)
{
    const struct rm_grid *grid = &cluster->grid;
    const struct rm_job *job = cluster->job;
    size_t count = 0;

    if (!grid->has_degrees)
        list[count++] = (struct traffic){ rm_pattern_names[job->pattern],
                                          { grid->ranks, 1 },
                                          job->pattern == RM_PATTERN_ALLTOALL };
    for (int axis = 0; axis < RM_AXIS_COUNT; axis++)
        if (grid->axes[axis].size > 1)
            list[count++] =
                (struct traffic){ rm_axis_names[axis], grid->axes[axis], axis == RM_AXIS_EP };
    return count;
}

/* Returns each node's NVLink domain. Traffic within a domain does not use the fabric. */
static int *find_domains(const struct rm_cluster *cluster)
{
    int nodes = cluster->grid.nodes, *domains = rm_alloc((size_t)nodes, sizeof(*domains));
    struct rm_names names = { 0 };

    for (int node = 0; node < nodes; node++) {
        const struct rm_fabric_host *host = &cluster->fabric->hosts[cluster->nodes[node]];

        domains[node] = cluster->has_domains
                            ? rm_names_add(&names, host->domain ? host->domain : host->name)
                            : node / cluster->grid.domain_nodes;
    }
    rm_names_clear(&names);
    return domains;
}

struct flow {
    int per_node;
    const int *domains, *part_of;
    int *in_domain, *in_part; /* a group's ranks in each; zero between groups */
    double *leaving;          /* by node: the share of its NICs' rate that leaves its part */
};

static void add_alltoall(const struct flow *flow, struct rm_span span, int first)
{
    for (int pass = 0; pass < 3; pass++) {
        for (int i = 0; i < span.size; i++) {
            int node = (first + i * span.stride) / flow->per_node;
            int *in_domain = &flow->in_domain[flow->domains[node]];
            int *in_part = &flow->in_part[flow->part_of[node]];

            if (pass == 1 && *in_domain < span.size)
                flow->leaving[node] +=
                    fmin((double)(span.size - *in_part) / (span.size - *in_domain), 1) /
                    flow->per_node;
            *in_domain = pass == 2 ? 0 : *in_domain + (pass == 0);
            *in_part = pass == 2 ? 0 : *in_part + (pass == 0);
        }
    }
}

static void add_ring(const struct flow *flow, struct rm_span span, int first)
{
    for (int i = 0, senders = 1; i < span.size; i++, senders++) {
        int node = (first + i * span.stride) / flow->per_node;
        int next = (first + (i + 1) % span.size * span.stride) / flow->per_node;

        if (node == next)
            continue;
        if (flow->part_of[node] != flow->part_of[next] &&
            flow->domains[node] != flow->domains[next])
            flow->leaving[node] += (double)senders / flow->per_node;
        senders = 0;
    }
}

/* Returns each node's share of its NICs' rate that leaves its part. The caller frees it. */
static double *find_leaving(const struct rm_cluster *cluster, struct traffic traffic,
                            const struct partition *partition)
{
    size_t nodes = (size_t)cluster->grid.nodes;
    int *domains = find_domains(cluster),
        *counts = rm_alloc(nodes + partition->part_count, sizeof(int));
    struct flow flow = { cluster->grid.per_node, domains,
                         partition->part_of,     counts,
                         counts + nodes,         rm_alloc(nodes, sizeof(double)) };

    for (int group = 0; group < cluster->grid.ranks / traffic.span.size; group++)
        (traffic.alltoall ? add_alltoall : add_ring)(&flow, traffic.span,
                                                     rm_span_start(traffic.span, group));
    free(domains);
    free(counts);
    return flow.leaving;
}

/* A host's rate: the total of the job's NICs, or of its cables in the fabric if that is lower. */
static double host_gbps(const struct rm_cluster *cluster, const struct rm_fabric_host *host)
{
    double cabled = 0;

    for (size_t i = 0; i < host->port_count; i++)
        cabled += host->ports[i].gbps;
    return fmin(cabled, rm_cluster_host_gbps(cluster));
}

/* Each switch's uplink rate. Where a leaf has none, --oversubscription gives it. */
static double *find_capacities(const struct rm_cluster *cluster)
{
    const struct rm_fabric *fabric = cluster->fabric;
    double *capacities = rm_alloc(fabric->switch_count, sizeof(*capacities));

    for (size_t i = 0; i < fabric->host_count; i++) {
        const struct rm_fabric_host *host = &fabric->hosts[i];

        for (size_t port = 0; port < host->port_count; port++)
            capacities[host->ports[port].leaf] +=
                host_gbps(cluster, host) / (double)host->port_count;
    }
    for (size_t i = 0; i < fabric->switch_count; i++) {
        bool derived = fabric->switches[i].level == 0 && cluster->job->oversubscription > 0 &&
                       isnan(fabric->switches[i].uplink_gbps);

        capacities[i] = derived ? capacities[i] / cluster->job->oversubscription
                                : fabric->switches[i].uplink_gbps;
    }
    return capacities;
}

/* The uplinks of a partition: one for each part, or with `by_leaf` one for each switch. */
struct exits {
    struct partition partition;
    bool by_leaf;
    struct rm_layout_uplink *links;
    size_t count;
    const double *capacities; /* by exit */
};

/* Sums each exit's demand from the nodes' `shares`. With NULL shares, counts its hosts instead. */
static void sum_exits(const struct rm_cluster *cluster, const struct exits *exits,
                      const double *shares, double *sums)
{
    memset(sums, 0, exits->count * sizeof(*sums));
    for (int node = 0; node < cluster->grid.nodes; node++) {
        const struct rm_fabric_host *host = &cluster->fabric->hosts[cluster->nodes[node]];
        size_t ways = exits->by_leaf ? host->port_count : 1;

        for (size_t way = 0; way < ways; way++) {
            int exit = exits->by_leaf ? host->ports[way].leaf : exits->partition.part_of[node];
            bool again = way && exit == host->ports[way - 1].leaf;

            if (!shares)
                sums[exit] += !again;
            else if (shares[node] > 0)
                sums[exit] += shares[node] * host_gbps(cluster, host) / (double)ways;
        }
    }
}

/* Also lowers each axis's fabric_share to what these exits leave it. */
static void load_exits(const struct rm_cluster *cluster, struct exits *exits,
                       struct rm_layout *layout)
{
    struct traffic traffic[RM_AXIS_COUNT + 1];
    size_t kinds = list_traffic(cluster, traffic);
    double *sums = rm_alloc(exits->count, sizeof(*sums));

    exits->links = rm_alloc(exits->count, sizeof(*exits->links));
    sum_exits(cluster, exits, NULL, sums);
    for (size_t i = 0; i < exits->count; i++)
        exits->links[i].hosts = (int)sums[i];
    for (size_t kind = 0; kind < kinds; kind++) {
        double *shares = find_leaving(cluster, traffic[kind], &exits->partition);

        sum_exits(cluster, exits, shares, sums);
        for (size_t i = 0; i < exits->count; i++) {
            if (kind < layout->group_count && exits->capacities[i] > 0 && sums[i] > 0)
                layout->groups[kind].fabric_share =
                    fmin(layout->groups[kind].fabric_share, exits->capacities[i] / sums[i]);
            if (sums[i] > exits->links[i].demand_gbps ||
                (isnan(sums[i]) && !exits->links[i].axis)) {
                exits->links[i].demand_gbps = sums[i];
                exits->links[i].axis = traffic[kind].axis;
            }
        }
        free(shares);
    }
    free(sums);
}

static struct partition partition_by_zone(const struct rm_cluster *cluster, int level)
{
    struct partition partition = { rm_alloc((size_t)cluster->grid.nodes, sizeof(int)),
                                   cluster->fabric->zone_count };

    for (int node = 0; node < cluster->grid.nodes; node++)
        partition.part_of[node] = rm_fabric_zone(cluster->fabric, cluster->nodes[node], level);
    return partition;
}

static int count_parts(const struct rm_cluster *cluster, int level)
{
    struct partition partition = partition_by_zone(cluster, level);
    bool *seen = rm_alloc(partition.part_count, sizeof(*seen));
    int count = 0;

    for (int node = 0; node < cluster->grid.nodes; node++) {
        count += !seen[partition.part_of[node]];
        seen[partition.part_of[node]] = true;
    }
    free(seen);
    free(partition.part_of);
    return count;
}

/* Returns the total uplink rate of each zone of this level. The caller frees the array. */
static double *zone_capacities(const struct rm_fabric *fabric, const double *capacities, int level)
{
    double *sums = rm_alloc(fabric->zone_count, sizeof(*sums));

    for (size_t i = 0; i < fabric->switch_count; i++)
        if (fabric->switches[i].level == level && fabric->switches[i].zone >= 0)
            sums[fabric->switches[i].zone] += capacities[i];
    for (size_t i = 0; i < fabric->zone_count; i++)
        sums[i] = sums[i] > 0 ? sums[i] : NAN;
    return sums;
}

static void add_level(const struct rm_cluster *cluster, const double *capacities, int level,
                      struct rm_layout *layout)
{
    const struct rm_fabric *fabric = cluster->fabric;
    struct exits exits = { partition_by_zone(cluster, level), level == 0,
                           .count = level ? fabric->zone_count : fabric->switch_count };
    double *zones = zone_capacities(fabric, capacities, level);

    exits.capacities = level ? zones : capacities;
    load_exits(cluster, &exits, layout);
    for (size_t i = 0; i < exits.count; i++) {
        struct rm_layout_uplink link = exits.links[i];

        if (!link.hosts)
            continue;
        link.name = rm_names_keep(&layout->strings,
                                  level ? fabric->zones[i].name : fabric->switches[i].name);
        link.kind = level == 0 ? "leaf" : level == 1 ? "pod" : "zone";
        link.capacity_gbps = exits.capacities[i];
        *RM_APPEND(layout->uplinks, layout->uplink_count) = link;
    }
    free(zones);
    free(exits.links);
    free(exits.partition.part_of);
}

/* Splits the job's zones of one level in half, in rank order, and keeps the busier direction. */
static void add_bisection(const struct rm_cluster *cluster, const double *capacities, int level,
                          struct rm_layout *layout)
{
    const struct rm_fabric *fabric = cluster->fabric;
    struct exits exits = { partition_by_zone(cluster, level), .count = 2 };
    int nodes = cluster->grid.nodes, *part_of = exits.partition.part_of, first_half = 0;
    int *sizes = rm_alloc(2 * fabric->zone_count, sizeof(*sizes)),
        *sides = sizes + fabric->zone_count;
    double *zones = zone_capacities(fabric, capacities, level), capacity[2] = { 0 };

    for (int node = 0; node < nodes; node++)
        sizes[part_of[node]]++;
    for (int node = 0; node < nodes; node++) {
        int zone = part_of[node], size = sizes[zone];

        if (size) {
            sides[zone] =
                first_half && (2 * first_half + size > nodes || first_half + size == nodes);
            first_half += sides[zone] ? 0 : size;
            /* A leaf group has no capacity of its own if its leaves belong to a larger group. */
            capacity[sides[zone]] += isnan(zones[zone]) ? 0 : zones[zone];
            sizes[zone] = 0;
        }
        part_of[node] = sides[zone];
    }
    capacity[0] = capacity[1] = fmin(capacity[0], capacity[1]);
    exits.capacities = capacity;
    load_exits(cluster, &exits, layout);

    struct rm_layout_uplink link =
        exits.links[exits.links[1].demand_gbps > exits.links[0].demand_gbps];

    link.name = link.kind = "bisection";
    link.capacity_gbps = capacity[0] > 0 ? capacity[0] : NAN;
    *RM_APPEND(layout->uplinks, layout->uplink_count) = link;
    free(sizes);
    free(zones);
    free(exits.links);
    free(part_of);
}

static double load_of(const struct rm_layout_uplink *link)
{
    return link->demand_gbps > 0 && link->capacity_gbps > 0
               ? link->demand_gbps / link->capacity_gbps
               : 0;
}

static int compare_loads(const void *left, const void *right)
{
    const struct rm_layout_uplink *a = left, *b = right;

    if (load_of(a) != load_of(b))
        return load_of(a) > load_of(b) ? -1 : 1;
    if (fmax(a->demand_gbps, 0) != fmax(b->demand_gbps, 0))
        return fmax(a->demand_gbps, 0) > fmax(b->demand_gbps, 0) ? -1 : 1;
    return rm_text_natural_order(a->name, b->name);
}

static void warn_of_overload(struct rm_layout *layout)
{
    const struct rm_layout_uplink *worst = &layout->uplinks[0];
    size_t overloaded = 0;

    for (size_t i = 0; i < layout->uplink_count; i++) {
        overloaded += load_of(&layout->uplinks[i]) * tolerated_share > 1;
        if (load_of(&layout->uplinks[i]) > load_of(worst))
            worst = &layout->uplinks[i];
    }
    if (overloaded)
        rm_findings_addf(
            &layout->warnings, rm_warning_about(RM_ID_UPLINK_OVERSUBSCRIBED, worst->axis, NULL),
            "The job's demand exceeds the capacity of %zu shared link%s. The worst is %s%s, where "
            "%s traffic gets %.0f%% of its NICs' rate.",
            overloaded, rm_plural(overloaded), worst == layout->uplinks ? "the " : "", worst->name,
            rm_traffic_title(worst->axis), 100 / load_of(worst));
}

void rm_layout_find_uplinks(const struct rm_cluster *cluster, struct rm_layout *layout)
{
    int levels = 0, top = cluster->fabric->levels - 1;

    layout->leaf_groups = count_parts(cluster, 0);
    layout->pods = count_parts(cluster, 1);
    if (count_parts(cluster, top) > 1)
        rm_warn(&layout->warnings, RM_ID_FABRIC_SPLIT,
                "The chosen hosts lie in %d parts of the fabric that no switch joins.",
                count_parts(cluster, top));
    while (levels <= top && count_parts(cluster, levels) > 1)
        levels++;
    if (!levels)
        return;

    double *capacities = find_capacities(cluster);

    add_bisection(cluster, capacities, levels - 1, layout);
    for (int level = 0; level < levels; level++)
        add_level(cluster, capacities, level, layout);
    rm_sort(layout->uplinks + 1, layout->uplink_count - 1, sizeof(*layout->uplinks), compare_loads);
    warn_of_overload(layout);
    free(capacities);
}
