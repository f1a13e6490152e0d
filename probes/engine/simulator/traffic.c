/* The rates of concurrent flows: each flow's own limit, then its share of the links. */
#include <math.h>
#include <stdlib.h>

#include "base/alloc.h"
#include "probes/engine/simulator/simulator_internal.h"
#include "topologies/fabric.h"

/* A host's links are numbered: the inter-socket link, then NICs, GPUs and bridges, by direction. */
enum { OUTWARD, INWARD, DIRECTIONS };
enum { NIC_WIRE = 0, NIC_PCIE = DIRECTIONS, NIC_ENGINE = 2 * DIRECTIONS, NIC_LINKS };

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

struct traffic {
    struct rm_sim_cluster *cluster;
    struct nic_load *nics; /* by the number of the NIC's engine */
    struct rm_sim_use *uses;
    size_t use_count, flow;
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
    cluster->first_leaf_link = next;
    cluster->link_count = next + (cluster->fabric ? DIRECTIONS * cluster->fabric->switch_count : 0);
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

static struct rm_sim_port *port_of(const struct rm_sim_cluster *cluster, const struct rm_end *end)
{
    return &cluster->hosts[end->host].ports[end->nic];
}

static struct nic_load *load_of(const struct traffic *traffic, const struct rm_end *end)
{
    return &traffic->nics[nic_link(&traffic->cluster->hosts[end->host], end->nic) + NIC_ENGINE];
}

bool rm_sim_crosses_cable(const struct rm_flow *flow)
{
    return !rm_end_same_port(&flow->from, &flow->to);
}

double rm_sim_noisy(struct rm_sim_cluster *cluster, double value)
{
    return value * exp(cluster->noise * rm_random_normal(&cluster->random));
}

static bool in_gpu(const struct rm_end *end)
{
    return end->memory.kind == RM_MEMORY_GPU;
}

static bool is_staged(const struct rm_sim_cluster *cluster, const struct rm_end *end)
{
    return in_gpu(end) && port_of(cluster, end)->staged;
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

static bool crosses_spine(const struct rm_sim_cluster *cluster, const struct rm_flow *flow)
{
    int one = port_of(cluster, &flow->from)->leaf, other = port_of(cluster, &flow->to)->leaf;

    return one >= 0 && other >= 0 && one != other;
}

static double round_trip_ns(const struct rm_sim_cluster *cluster, const struct rm_flow *flow)
{
    int switches = crosses_spine(cluster, flow) ? 3 : rm_sim_crosses_cable(flow);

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

/* The flow's rate before any link is shared: its limit from path, posting rate and window. */
static double uncontended_rate(const struct rm_sim_cluster *cluster, const struct rm_flow *flow)
{
    const struct rm_load *load = &flow->load;
    double size = (double)load->size_bytes;
    double bytes = fmin(end_bytes_per_s(cluster, &flow->from), end_bytes_per_s(cluster, &flow->to));
    double msgs = rm_sim_posting_msgs_per_s(load, flow->outcome.threads,
                                            is_far(cluster, &flow->from, flow->from.cpu_numa));

    if (crosses_spine(cluster, flow))
        bytes *= fmin(cluster->leaves[port_of(cluster, &flow->from)->leaf].uplink_factor,
                      cluster->leaves[port_of(cluster, &flow->to)->leaf].uplink_factor);
    bytes /= rm_sim_wire_overhead(load->size_bytes);
    if (!load->latency)
        msgs =
            fmin(msgs, flow->outcome.window / (round_trip_ns(cluster, flow) / 1e9 + size / bytes));
    return fmin(bytes, msgs * size);
}

static void use(struct traffic *traffic, size_t link, double capacity, double cost)
{
    if (isfinite(capacity))
        *RM_APPEND(traffic->uses, traffic->use_count) =
            (struct rm_sim_use){ traffic->flow, link, capacity, cost };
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
    const struct rm_slot *slot = &nic_of(cluster, end)->slot;
    int top = -1, numa = memory_numa(cluster, end);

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

/* The path between an end's NIC and the spine. */
static void use_fabric(struct traffic *traffic, const struct rm_flow *flow,
                       const struct rm_end *end, int direction)
{
    const struct rm_sim_cluster *cluster = traffic->cluster;
    const struct rm_sim_port *port = port_of(cluster, end);
    double cost = rm_sim_wire_overhead(flow->load.size_bytes), factor = port->factor;

    if (port->leaf >= 0 && rm_sim_crosses_cable(flow))
        factor *= cluster->leaves[port->leaf].factor;
    use(traffic, nic_link(&cluster->hosts[end->host], end->nic) + NIC_WIRE + (size_t)direction,
        rm_sim_link_bytes_per_s(nic_of(cluster, end)) * factor, cost);
    if (!crosses_spine(cluster, flow))
        return;

    const struct rm_sim_leaf *leaf = &cluster->leaves[port->leaf];
    double gbps = cluster->fabric->switches[port->leaf].uplink_gbps;

    use(traffic, cluster->first_leaf_link + (size_t)(DIRECTIONS * port->leaf + direction),
        (gbps > 0 ? gbps : leaf->downlinks_gbps) * 1e9 / 8 * leaf->uplink_share, cost);
}

/* Charges the poster's NIC for the requests, and each link on the route for the data. */
static void use_route(struct traffic *traffic, const struct rm_flow *flow,
                      const struct rm_end *poster, const struct rm_end *target)
{
    bool reads = flow->load.op == RM_OP_READ;
    const struct rm_end *source = reads ? target : poster, *sink = reads ? poster : target;
    const struct nic_load *load = load_of(traffic, poster);

    use(traffic, (size_t)(load - traffic->nics),
        rm_sim_nic_msgs_per_s(nic_of(traffic->cluster, poster), load->sends && load->receives,
                              load->active_qps, load->burst),
        (reads ? read_message_cost : 1) / (double)flow->load.size_bytes);
    use_host(traffic, source, OUTWARD);
    use_fabric(traffic, flow, source, OUTWARD);
    use_fabric(traffic, flow, sink, INWARD);
    use_host(traffic, sink, INWARD);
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
    struct rm_sim_port *from = port_of(cluster, &flow->from), *to = port_of(cluster, &flow->to);

    from->sent_bytes += load->two_way || load->op == RM_OP_WRITE ? bytes : 0;
    to->sent_bytes += load->two_way || load->op == RM_OP_READ ? bytes : 0;
    from->symbol_errors += from->counts_errors ? ceil(bytes / 1e8) : 0;
    to->symbol_errors += to->counts_errors ? ceil(bytes / 1e8) : 0;
}

static void set_outcome(struct rm_sim_cluster *cluster, struct rm_flow *flow, double bytes_per_s)
{
    struct rm_outcome *outcome = &flow->outcome;
    double size = (double)flow->load.size_bytes;

    if (flow->load.latency) {
        outcome->latency_ns =
            rm_sim_noisy(cluster, round_trip_ns(cluster, flow) + 1e9 * size / bytes_per_s);
        outcome->bytes_per_s = 1e9 * size / outcome->latency_ns;
    } else {
        outcome->bytes_per_s = rm_sim_noisy(cluster, bytes_per_s);
    }
    outcome->msgs_per_s = outcome->bytes_per_s / size;
    outcome->elapsed_s = flow->load.duration_s;
    outcome->verified = true;
    if (is_staged(cluster, &flow->from) || is_staged(cluster, &flow->to))
        outcome->access = RM_ACCESS_STAGED;
    else if (in_gpu(&flow->from) || in_gpu(&flow->to))
        outcome->access = RM_ACCESS_DMABUF;
    count_traffic(cluster, flow);
}

void rm_sim_compute_rates(struct rm_sim_cluster *cluster, struct rm_flow *flows, size_t count)
{
    struct traffic traffic = { cluster, rm_alloc(cluster->link_count, sizeof(struct nic_load)) };
    double *rates = rm_alloc(count, sizeof(*rates));

    for (size_t i = 0; i < count; i++)
        if (flows[i].outcome.status == RM_FLOW_OK)
            load_nics(&traffic, &flows[i]);
    for (size_t i = 0; i < count; i++) {
        struct rm_flow *flow = &flows[i];

        if (flow->outcome.status != RM_FLOW_OK)
            continue;
        traffic.flow = i;
        flow->outcome.threads = posting_threads(cluster, flow);
        flow->outcome.window = flow->load.latency ? 1 : RM_MAX(flow->load.window, 1);
        rates[i] = uncontended_rate(cluster, flow);
        use_route(&traffic, flow, &flow->from, &flow->to);
        if (flow->load.two_way && rm_sim_crosses_cable(flow))
            use_route(&traffic, flow, &flow->to, &flow->from);
    }
    rm_sim_share(rates, count, traffic.uses, traffic.use_count, cluster->link_count);
    for (size_t i = 0; i < count; i++)
        if (flows[i].outcome.status == RM_FLOW_OK)
            set_outcome(cluster, &flows[i], rates[i]);
    free(rates);
    free(traffic.uses);
    free(traffic.nics);
}
