/* The cables from each leaf to the spines: which of them a flow takes, and what they carry. */
#include <math.h>

#include "base/alloc.h"
#include "probes/engine/simulator/simulator_internal.h"

/* Each cable gets or loses its tenant this often. A tenant leaves this share of the cable. */
static const double tenant_period_s = 2, least_left = 0.3, most_left = 0.8;

void rm_sim_lay_uplinks(struct rm_sim_leaf *leaf, double gbps)
{
    double port = leaf->ports_bytes_per_s / RM_MAX(leaf->port_count, 1);
    double speedup = fmax(port / (leaf->stated_port_gbps * 1e9 / 8), 1);
    double total = gbps > 0 ? speedup * gbps * 1e9 / 8 : leaf->ports_bytes_per_s;
    double count = port > 0 ? total / port : 1;

    leaf->uplink_count = (int)fmin(fmax(round(count), 1), RM_SIM_MAX_UPLINKS);
    leaf->uplinks = rm_alloc((size_t)leaf->uplink_count, sizeof(*leaf->uplinks));
    for (int i = 0; i < leaf->uplink_count; i++)
        leaf->uplinks[i] = total / leaf->uplink_count;
}

size_t rm_sim_uplink_link(const struct rm_sim_leaf *leaf, int spine, int direction)
{
    size_t cable = spine == RM_SIM_ANY_SPINE ? 0 : 1 + (size_t)(spine % leaf->uplink_count);

    return leaf->first_link + DIRECTIONS * cable + (size_t)direction;
}

/* The same seed and key always give the same numbers. */
static struct rm_random keyed(uint64_t seed, uint64_t key)
{
    struct rm_random mixer = { key };

    return (struct rm_random){ seed ^ rm_random_next(&mixer) };
}

static double left_by_tenants(const struct rm_sim_cluster *cluster, size_t link)
{
    struct rm_random cable = keyed(cluster->seed, link);
    double period = cluster->clock_s / tenant_period_s + rm_random_uniform(&cable);
    struct rm_random now = keyed(cable.state, (uint64_t)period);

    if (rm_random_uniform(&now) >= cluster->tenants)
        return 1;
    return least_left + (most_left - least_left) * rm_random_uniform(&now);
}

double rm_sim_uplink_bytes_per_s(const struct rm_sim_cluster *cluster,
                                 const struct rm_sim_leaf *leaf, int spine, int direction)
{
    int first = spine == RM_SIM_ANY_SPINE ? 0 : spine % leaf->uplink_count;
    int end = spine == RM_SIM_ANY_SPINE ? leaf->uplink_count : first + 1;
    double sum = 0;

    for (int i = first; i < end; i++)
        sum +=
            leaf->uplinks[i] *
            (cluster->tenants > 0 ? left_by_tenants(cluster, rm_sim_uplink_link(leaf, i, direction))
                                  : 1);
    return sum;
}

bool rm_sim_crosses_spine(const struct rm_sim_cluster *cluster, const struct rm_flow *flow)
{
    int one = rm_sim_port(cluster, &flow->from)->leaf,
        other = rm_sim_port(cluster, &flow->to)->leaf;

    return one >= 0 && other >= 0 && one != other;
}

int rm_sim_service_level(const struct rm_sim_cluster *cluster, const struct rm_load *load)
{
    return load->sets_service_level ? load->service_level : cluster->service_level;
}

/* Each QP hashes to one spine, which it takes in both directions. */
static size_t hash_qps(int qps, int spines, uint64_t qp_seed, struct rm_sim_path *paths)
{
    struct rm_random random = { qp_seed };
    int on_spine[RM_SIM_MAX_UPLINKS] = { 0 };
    size_t count = 0;

    for (int qp = 0; qp < qps; qp++)
        on_spine[rm_random_below(&random, (size_t)spines)]++;
    for (int spine = 0; spine < spines; spine++)
        if (on_spine[spine])
            paths[count++] = (struct rm_sim_path){ spine, spine, (double)on_spine[spine] / qps };
    return count;
}

size_t rm_sim_paths(const struct rm_sim_cluster *cluster, const struct rm_flow *flow,
                    uint64_t qp_seed, struct rm_sim_path paths[RM_SIM_MAX_UPLINKS])
{
    const struct rm_sim_port *from = rm_sim_port(cluster, &flow->from);
    const struct rm_sim_port *to = rm_sim_port(cluster, &flow->to);

    paths[0] = (struct rm_sim_path){ RM_SIM_ANY_SPINE, RM_SIM_ANY_SPINE, 1 };
    if (!rm_sim_crosses_spine(cluster, flow) ||
        rm_sim_service_level(cluster, &flow->load) == cluster->adaptive_sl)
        return 1;
    if (cluster->routing == RM_ROUTING_STATIC)
        paths[0] = (struct rm_sim_path){ to->leaf_port, from->leaf_port, 1 };
    if (cluster->routing != RM_ROUTING_ECMP)
        return 1;
    return hash_qps(
        RM_MAX(flow->load.qps, 1),
        RM_MAX(cluster->leaves[from->leaf].uplink_count, cluster->leaves[to->leaf].uplink_count),
        qp_seed, paths);
}

static bool reaches(const struct rm_sim_cluster *cluster, const struct rm_end *end,
                    const struct rm_sim_path *path)
{
    const struct rm_sim_leaf *leaf = &cluster->leaves[rm_sim_port(cluster, end)->leaf];

    return rm_sim_uplink_bytes_per_s(cluster, leaf, path->spine_there, OUTWARD) > 0 &&
           rm_sim_uplink_bytes_per_s(cluster, leaf, path->spine_back, OUTWARD) > 0;
}

bool rm_sim_uplinks_carry(const struct rm_sim_cluster *cluster, const struct rm_flow *flow,
                          uint64_t qp_seed)
{
    struct rm_sim_path paths[RM_SIM_MAX_UPLINKS];

    if (!rm_sim_crosses_spine(cluster, flow))
        return true;
    for (size_t i = rm_sim_paths(cluster, flow, qp_seed, paths); i-- > 0;)
        if (!reaches(cluster, &flow->from, &paths[i]) || !reaches(cluster, &flow->to, &paths[i]))
            return false;
    return true;
}
