/*
 * The rates of concurrent flows: each flow's own limit, then its max-min fair share of the ports,
 * the PCIe uplinks, the link between the sockets and the leaves' uplinks. Congestion control and
 * the links above the first spines are not modelled. Direct posting is no faster than verbs, and
 * latency has no percentiles.
 */
#include <math.h>
#include <stdlib.h>

#include "base/alloc.h"
#include "probes/engine/simulator/simulator_internal.h"

/* A host's links are numbered: the inter-socket link, then NICs, GPUs and bridges, by direction. */
enum {
    NIC_PORT = 0,
    NIC_CABLE = DIRECTIONS,
    NIC_PCIE = 2 * DIRECTIONS,
    NIC_ENGINE = 3 * DIRECTIONS,
    NIC_LINKS
};

/*
 * Across sockets, GPU memory keeps 27.54 of 39.07 GB/s in dranet's nixl-kv-transfer example, and
 * staging 25 of 46 in another of its examples. The other shares are invented.
 */
static const double gpu_path_shares[RM_PATH_COUNT] = {
    [RM_PATH_UNKNOWN] = 1, [RM_PATH_NVL] = 1,     [RM_PATH_PIX] = 1,    [RM_PATH_PXB] = 0.99,
    [RM_PATH_PHB] = 0.88,  [RM_PATH_NODE] = 0.88, [RM_PATH_SYS] = 0.70,
};
static const double staged_share = 0.55, far_memory_share = 0.78, read_message_cost = 1.6;
static const double between_sockets_bytes_per_s = 120e9;
static const double base_ns = 1900, switch_ns = 260, gpu_ns = 500, far_ns = 280, staged_ns = 9000;
static const double software_ns = 2e5;

/* The total load on one NIC. */
struct nic_load {
    int active_qps, burst;
    bool sends, receives;
};

/* A flow's own limits, before any link is shared. */
struct limits {
    double bytes_per_s;
    double ceiling; /* which noise cannot pass either */
    size_t first_part, end_part;
};

/*
 * The links are shared among parts: the QPs of one flow that take one path. A part carries its
 * rate times its share of the QPs, so that a flow gains nothing by having many parts.
 */
struct traffic {
    struct rm_sim_cluster *cluster;
    struct nic_load *nics; /* by the number of the NIC's engine */
    struct rm_sim_use *uses;
    double *rates, *shares; /* by part; uses are added for the last */
    size_t use_count, part_count;
};

void rm_sim_number_links(struct rm_sim_cluster *cluster)
{
    size_t next = 0;

    for (size_t i = 0; i < cluster->testbed.host_count; i++) {
        const struct rm_host *host = cluster->hosts[i].truth;

        cluster->hosts[i].first_link = next;
        if (host)
            next += NIC_LINKS * host->nic_count +
                    DIRECTIONS * (1 + host->gpu_count + host->bridge_count);
    }
    for (size_t i = 0; i < cluster->leaf_count; i++) {
        cluster->leaves[i].first_link = next;
        next += DIRECTIONS * (1 + (size_t)cluster->leaves[i].uplink_count);
    }
    cluster->link_count = next;
}

static size_t nic_link(const struct rm_sim_host *host, size_t nic)
{
    return host->first_link + DIRECTIONS + NIC_LINKS * nic;
}

static size_t gpu_link(const struct rm_sim_host *host, size_t gpu)
{
    return nic_link(host, host->truth->nic_count) + DIRECTIONS * gpu;
}

static size_t bridge_link(const struct rm_sim_host *host, int bridge)
{
    return gpu_link(host, host->truth->gpu_count) + DIRECTIONS * (size_t)bridge;
}

static const struct rm_nic *nic_of(const struct rm_sim_cluster *cluster, const struct rm_end *end)
{
    return &cluster->hosts[end->host].truth->nics[end->nic];
}

static struct nic_load *load_of(const struct traffic *traffic, const struct rm_end *end)
{
    return &traffic->nics[nic_link(&traffic->cluster->hosts[end->host], end->nic) + NIC_ENGINE];
}

bool rm_sim_crosses_cable(const struct rm_flow *flow)
{
    return !rm_end_same_port(&flow->from, &flow->to);
}

static bool in_gpu(const struct rm_end *end)
{
    return end->memory.kind == RM_MEMORY_GPU;
}

static bool is_staged(const struct rm_sim_cluster *cluster, const struct rm_end *end)
{
    return in_gpu(end) && rm_sim_port(cluster, end)->staged;
}

static bool is_direct(const struct rm_sim_cluster *cluster, const struct rm_end *end)
{
    return !is_staged(cluster, end) &&
           rm_place_is_data_direct(cluster->hosts[end->host].truth, end->memory, end->nic);
}

static bool is_far(const struct rm_sim_cluster *cluster, const struct rm_end *end, int numa)
{
    int home = nic_of(cluster, end)->slot.numa;

    return !cluster->uniform_paths && numa >= 0 && home >= 0 && numa != home;
}

static int memory_numa(const struct rm_sim_cluster *cluster, const struct rm_end *end)
{
    return in_gpu(end) ? cluster->hosts[end->host].truth->gpus[end->memory.index].slot.numa
                       : end->memory.index;
}

/* The share of the link's rate that the path between memory and NIC allows. */
static double path_share(const struct rm_sim_cluster *cluster, const struct rm_end *end)
{
    if (is_staged(cluster, end))
        return staged_share;
    if (!in_gpu(end) || cluster->uniform_paths)
        return is_far(cluster, end, memory_numa(cluster, end)) ? far_memory_share : 1;
    return gpu_path_shares[rm_host_path(cluster->hosts[end->host].truth, (size_t)end->memory.index,
                                        end->nic)];
}

static double end_bytes_per_s(const struct rm_sim_cluster *cluster, const struct rm_end *end)
{
    return rm_sim_link_bytes_per_s(nic_of(cluster, end)) * path_share(cluster, end);
}

static double end_ns(const struct rm_sim_cluster *cluster, const struct rm_end *end)
{
    return (in_gpu(end) ? gpu_ns : 0) + (is_staged(cluster, end) ? staged_ns : 0) +
           (is_far(cluster, end, memory_numa(cluster, end)) ? far_ns : 0) +
           (nic_of(cluster, end)->software ? software_ns : 0);
}

static double round_trip_ns(const struct rm_sim_cluster *cluster, const struct rm_flow *flow)
{
    int switches = rm_sim_crosses_spine(cluster, flow) ? 3 : rm_sim_crosses_cable(flow);

    return base_ns + switches * switch_ns + end_ns(cluster, &flow->from) +
           end_ns(cluster, &flow->to) +
           (is_far(cluster, &flow->from, flow->from.cpu_numa) ? far_ns : 0);
}

static int posting_threads(const struct rm_sim_cluster *cluster, const struct rm_flow *flow)
{
    const struct rm_host *host = cluster->hosts[flow->from.host].truth;
    const struct rm_numa *numa = rm_host_numa(host, flow->from.cpu_numa);
    int cores = numa ? hwloc_bitmap_weight(numa->cpus) : (int)host->core_count;
    int threads = RM_MIN(flow->load.threads, flow->load.qps);

    return RM_MAX(1, cores > 0 ? RM_MIN(threads, cores) : threads);
}

static double msgs_factor(const struct rm_sim_cluster *cluster, const struct rm_flow *flow)
{
    return fmin(cluster->hosts[flow->from.host].msgs_factor,
                cluster->hosts[flow->to.host].msgs_factor);
}

/* The share of a transfer's rate that remains after cable and uplink faults at this end. */
static double end_factor(struct rm_sim_cluster *cluster, const struct rm_flow *flow,
                         const struct rm_end *end)
{
    const struct rm_sim_port *port = rm_sim_port(cluster, end);
    double factor =
        rm_sim_crosses_spine(cluster, flow) ? cluster->leaves[port->leaf].uplink_factor : 1;

    if (rm_sim_crosses_cable(flow) && rm_sim_happens(cluster, port->erratic_share))
        return fmin(factor, port->erratic_factor);
    return factor;
}

/* The limits from path, posting rate and window. */
static struct limits own_limits(struct rm_sim_cluster *cluster, const struct rm_flow *flow)
{
    const struct rm_load *load = &flow->load;
    double size = (double)load->size_bytes, from_factor = end_factor(cluster, flow, &flow->from);
    double factor = fmin(from_factor, end_factor(cluster, flow, &flow->to)) /
                    rm_sim_wire_overhead(load->size_bytes);
    double link = factor * fmin(rm_sim_link_bytes_per_s(nic_of(cluster, &flow->from)),
                                rm_sim_link_bytes_per_s(nic_of(cluster, &flow->to)));
    double bytes =
        factor * fmin(end_bytes_per_s(cluster, &flow->from), end_bytes_per_s(cluster, &flow->to));
    double msgs = msgs_factor(cluster, flow) *
                  rm_sim_posting_msgs_per_s(load, flow->outcome.threads,
                                            is_far(cluster, &flow->from, flow->from.cpu_numa));
    double wait_s = round_trip_ns(cluster, flow) / 1e9 / msgs_factor(cluster, flow);

    if (cluster->slow_loop_qps > 0)
        msgs /= 1 + load->qps / cluster->slow_loop_qps;
    if (!load->latency)
        msgs = fmin(msgs, flow->outcome.window / (wait_s + size / bytes));
    return (struct limits){ fmin(bytes, msgs * size), link };
}

static struct rm_sim_use *add_use(struct traffic *traffic, size_t link, double capacity,
                                  double cost)
{
    size_t part = traffic->part_count - 1;
    struct rm_sim_use *added = RM_APPEND(traffic->uses, traffic->use_count);

    *added = (struct rm_sim_use){ part, link, capacity, cost * traffic->shares[part] };
    return added;
}

static void use(struct traffic *traffic, size_t link, double capacity, double cost)
{
    if (isfinite(capacity))
        add_use(traffic, link, capacity, cost);
}

/* The uplinks of the PCIe switches from `bridge` up to `top`, exclusive. */
static void use_bridges(struct traffic *traffic, const struct rm_sim_host *host, int bridge,
                        int top, int direction)
{
    for (; bridge >= 0 && bridge != top; bridge = host->truth->bridges[bridge].slot.bridge)
        if (host->truth->bridges[bridge].is_switch)
            use(traffic, bridge_link(host, bridge) + (size_t)direction,
                rm_sim_pcie_bytes_per_s(&host->truth->bridges[bridge].slot), 1);
}

/* The path between an end's memory and its NIC. */
static void use_host(struct traffic *traffic, const struct rm_end *end, int direction)
{
    const struct rm_sim_cluster *cluster = traffic->cluster;
    const struct rm_sim_host *host = &cluster->hosts[end->host];
    const struct rm_nic *nic = nic_of(cluster, end);
    const struct rm_slot *slot = is_direct(cluster, end) ? rm_nic_gpu_slot(nic) : &nic->slot;
    int top = -1, numa = memory_numa(cluster, end);

    if (!is_direct(cluster, end))
        use(traffic, nic_link(host, end->nic) + NIC_PCIE + (size_t)direction,
            rm_sim_pcie_bytes_per_s(slot), 1);
    if (cluster->uniform_paths)
        return;
    if (in_gpu(end)) {
        const struct rm_slot *gpu = &host->truth->gpus[end->memory.index].slot;

        top = is_staged(cluster, end) ? -1 : rm_host_common_bridge(host->truth, gpu, slot);
        use(traffic, gpu_link(host, (size_t)end->memory.index) + (size_t)direction,
            rm_sim_pcie_bytes_per_s(gpu), 1);
        use_bridges(traffic, host, gpu->bridge, top, !direction);
    }
    use_bridges(traffic, host, slot->bridge, top, direction);
    if (is_far(cluster, end, numa))
        use(traffic, host->first_link + (size_t)((numa < slot->numa) ^ direction),
            between_sockets_bytes_per_s, 1);
}

static void use_uplink(struct traffic *traffic, const struct rm_sim_leaf *leaf, int spine,
                       int direction, double cost)
{
    use(traffic, rm_sim_uplink_link(leaf, spine, direction),
        rm_sim_uplink_bytes_per_s(traffic->cluster, leaf, spine, direction), cost);
}

/* The path between an end's NIC and the spine. */
static void use_fabric(struct traffic *traffic, const struct rm_flow *flow,
                       const struct rm_end *end, int spine, int direction)
{
    const struct rm_sim_cluster *cluster = traffic->cluster;
    const struct rm_sim_port *port = rm_sim_port(cluster, end);
    size_t link = nic_link(&cluster->hosts[end->host], end->nic) + (size_t)direction;
    double capacity = rm_sim_link_bytes_per_s(nic_of(cluster, end)) * port->factor;
    double cost = rm_sim_wire_overhead(flow->load.size_bytes);
    double cable = port->cable_factor * (port->leaf >= 0 ? cluster->leaves[port->leaf].factor : 1);

    use(traffic, link + NIC_PORT, capacity, cost);
    if (cable < 1 && rm_sim_crosses_cable(flow))
        use(traffic, link + NIC_CABLE, capacity * cable, cost);
    if (!rm_sim_crosses_spine(cluster, flow))
        return;

    /* Adaptive flows get what those with a fixed path leave of all the cables. */
    use_uplink(traffic, &cluster->leaves[port->leaf], RM_SIM_ANY_SPINE, direction, cost);
    if (spine != RM_SIM_ANY_SPINE)
        use_uplink(traffic, &cluster->leaves[port->leaf], spine, direction, cost);
}

/* Charges the poster's NIC for the requests, and each link on the route for the data. */
static void use_route(struct traffic *traffic, const struct rm_flow *flow,
                      const struct rm_sim_path *path, const struct rm_end *poster,
                      const struct rm_end *target)
{
    bool reads = flow->load.op == RM_OP_READ;
    const struct rm_end *source = reads ? target : poster, *sink = reads ? poster : target;
    const struct nic_load *load = load_of(traffic, poster);
    int spine = sink == &flow->to ? path->spine_there : path->spine_back;
    double msgs_per_s =
        rm_sim_nic_msgs_per_s(nic_of(traffic->cluster, poster), load->sends && load->receives,
                              flow->load.poster == RM_POSTER_GPU, load->active_qps, load->burst);
    double cost = (reads ? read_message_cost : 1) / msgs_factor(traffic->cluster, flow) /
                  (double)flow->load.size_bytes;

    add_use(traffic, (size_t)(load - traffic->nics), msgs_per_s, cost)->soft = true;
    use_host(traffic, source, OUTWARD);
    use_fabric(traffic, flow, source, spine, OUTWARD);
    use_fabric(traffic, flow, sink, spine, INWARD);
    use_host(traffic, sink, INWARD);
}

/* `own_link` holds the parts, taken together, to the flow's own limit. */
static struct limits add_parts(struct traffic *traffic, const struct rm_flow *flow,
                               uint64_t qp_seed, size_t own_link)
{
    struct rm_sim_path paths[RM_SIM_MAX_UPLINKS];
    size_t count = rm_sim_paths(traffic->cluster, flow, qp_seed, paths);
    struct limits limits = own_limits(traffic->cluster, flow);

    limits.first_part = traffic->part_count;
    limits.end_part = traffic->part_count + count;
    for (const struct rm_sim_path *path = paths; path < paths + count; path++) {
        size_t part = traffic->part_count;

        *RM_APPEND(traffic->shares, part) = path->share;
        *RM_APPEND(traffic->rates, traffic->part_count) = limits.bytes_per_s / path->share;
        if (count > 1)
            add_use(traffic, own_link, limits.bytes_per_s, 1)->soft = true;
        use_route(traffic, flow, path, &flow->from, &flow->to);
        if (flow->load.two_way && rm_sim_crosses_cable(flow))
            use_route(traffic, flow, path, &flow->to, &flow->from);
    }
    return limits;
}

static void load_nics(struct traffic *traffic, const struct rm_flow *flow)
{
    struct nic_load *from = load_of(traffic, &flow->from), *to = load_of(traffic, &flow->to);

    from->active_qps += flow->load.qps;
    to->active_qps += to == from ? 0 : flow->load.qps;
    from->burst = to->burst = RM_MAX(flow->load.burst, 1);
    from->sends = to->receives = true;
    from->receives |= flow->load.two_way;
    to->sends |= flow->load.two_way;
}

static void count_traffic(struct rm_sim_cluster *cluster, const struct rm_flow *flow)
{
    const struct rm_load *load = &flow->load;
    double bytes = flow->outcome.bytes_per_s * (load->duration_s + load->warmup_s) *
                   rm_sim_wire_overhead(load->size_bytes);
    struct rm_sim_port *from = rm_sim_port(cluster, &flow->from),
                       *to = rm_sim_port(cluster, &flow->to);

    from->sent_bytes += load->two_way || load->op == RM_OP_WRITE ? bytes : 0;
    to->sent_bytes += load->two_way || load->op == RM_OP_READ ? bytes : 0;
    from->symbol_errors += from->counts_errors ? ceil(bytes / 1e8) : 0;
    to->symbol_errors += to->counts_errors ? ceil(bytes / 1e8) : 0;
}

static void set_outcome(struct rm_sim_cluster *cluster, struct rm_flow *flow, double bytes_per_s,
                        double ceiling)
{
    struct rm_outcome *outcome = &flow->outcome;
    double size = (double)flow->load.size_bytes;

    if (flow->load.latency)
        bytes_per_s = size / (round_trip_ns(cluster, flow) / 1e9 + size / bytes_per_s);
    outcome->bytes_per_s = rm_sim_noisy(cluster, bytes_per_s, ceiling);
    if (rm_sim_crosses_cable(flow))
        outcome->bytes_per_s *= rm_sim_left_by_dip(cluster);
    if (flow->load.latency)
        outcome->latency_ns = 1e9 * size / outcome->bytes_per_s;
    outcome->msgs_per_s = outcome->bytes_per_s / size;
    outcome->elapsed_s = flow->load.duration_s;
    outcome->verified = true;
    if (is_staged(cluster, &flow->from) || is_staged(cluster, &flow->to))
        outcome->access = RM_ACCESS_STAGED;
    else if (in_gpu(&flow->from) || in_gpu(&flow->to))
        outcome->access = is_direct(cluster, &flow->from) == in_gpu(&flow->from) &&
                                  is_direct(cluster, &flow->to) == in_gpu(&flow->to)
                              ? RM_ACCESS_DATA_DIRECT
                              : RM_ACCESS_DMABUF;
    count_traffic(cluster, flow);
}

static void set_outcomes(const struct traffic *traffic, struct rm_flow *flows,
                         const struct limits *limits, size_t count)
{
    double *headroom = rm_alloc(traffic->part_count, sizeof(*headroom));

    rm_sim_share(traffic->rates, headroom, traffic->part_count, traffic->uses, traffic->use_count,
                 traffic->cluster->link_count + count);
    for (size_t i = 0; i < count; i++) {
        double rate = 0, ceiling = 0;

        for (size_t part = limits[i].first_part; part < limits[i].end_part; part++) {
            rate += traffic->rates[part] * traffic->shares[part];
            ceiling += traffic->rates[part] * traffic->shares[part] * headroom[part];
        }
        if (flows[i].outcome.status == RM_FLOW_OK)
            set_outcome(traffic->cluster, &flows[i], rate, fmin(ceiling, limits[i].ceiling));
    }
    free(headroom);
}

void rm_sim_compute_rates(struct rm_sim_cluster *cluster, struct rm_flow *flows,
                          const uint64_t *qp_seeds, size_t count)
{
    struct traffic traffic = { cluster, rm_alloc(cluster->link_count, sizeof(struct nic_load)) };
    struct limits *limits = rm_alloc(count, sizeof(*limits));

    for (size_t i = 0; i < count; i++)
        if (flows[i].outcome.status == RM_FLOW_OK)
            load_nics(&traffic, &flows[i]);
    for (size_t i = 0; i < count; i++) {
        struct rm_flow *flow = &flows[i];

        if (flow->outcome.status != RM_FLOW_OK)
            continue;
        flow->outcome.threads = posting_threads(cluster, flow);
        flow->outcome.window = flow->load.latency ? 1 : RM_MAX(flow->load.window, 1);
        limits[i] = add_parts(&traffic, flow, qp_seeds[i], cluster->link_count + i);
    }
    if (traffic.rates)
        set_outcomes(&traffic, flows, limits, count);
    free(limits);
    free(traffic.rates);
    free(traffic.shares);
    free(traffic.uses);
    free(traffic.nics);
}
