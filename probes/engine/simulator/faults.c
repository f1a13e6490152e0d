/* The faults that can be planted. A new one is a function and a row. */
#include <string.h>

#include "base/alloc.h"
#include "probes/engine/simulator/faults_internal.h"
#include "topologies/builder.h"

/* The least factor of a fault that only slows. */
static const double least_factor = 1e-3;

/* Gives a host topologies of its own, so that changing them leaves the other hosts alone. */
static void unshare_topologies(struct rm_sim_cluster *cluster, size_t host,
                               struct rm_host *views[2])
{
    struct rm_host **truth = &cluster->hosts[host].truth;
    struct rm_host **declared = &cluster->testbed.hosts[host].topology;

    views[0] = *truth = rm_sim_own(cluster, rm_host_copy(*truth));
    views[1] = *declared = rm_sim_own(cluster, rm_host_copy(*declared));
}

static void change_nic(const struct rm_sim_target *target, size_t host, size_t nic,
                       void (*change)(struct rm_nic *nic, double value))
{
    struct rm_host *views[2];

    unshare_topologies(target->cluster, host, views);
    change(&views[0]->nics[nic], target->value);
    change(&views[1]->nics[nic], target->value);
}

static struct rm_sim_port *port_at(const struct rm_sim_target *target, size_t host, size_t nic)
{
    return &target->cluster->hosts[host].ports[nic];
}

static void slow_down(const struct rm_sim_target *target, size_t host, size_t nic)
{
    port_at(target, host, nic)->factor *= target->value;
}

static void slow_cable(const struct rm_sim_target *target, size_t host, size_t nic)
{
    port_at(target, host, nic)->cable_factor *= target->value;
}

static void make_erratic(const struct rm_sim_target *target, size_t host, size_t nic)
{
    port_at(target, host, nic)->erratic_factor = RM_MAX(target->value, least_factor);
    port_at(target, host, nic)->erratic_share = target->share;
}

static void kill_port(const struct rm_sim_target *target, size_t host, size_t nic)
{
    port_at(target, host, nic)->down_share = 1;
}

static void flap(const struct rm_sim_target *target, size_t host, size_t nic)
{
    port_at(target, host, nic)->down_share = target->share;
}

static void stage(const struct rm_sim_target *target, size_t host, size_t nic)
{
    port_at(target, host, nic)->staged = true;
}

static void corrupt(const struct rm_sim_target *target, size_t host, size_t nic)
{
    port_at(target, host, nic)->corrupts = true;
}

static void count_errors(const struct rm_sim_target *target, size_t host, size_t nic)
{
    port_at(target, host, nic)->counts_errors = true;
}

static void replace_card(const struct rm_sim_target *target, size_t host, size_t nic)
{
    rm_sim_fit_card(target->cluster, host, nic, 1);
}

static void set_down(struct rm_nic *nic, double value)
{
    (void)value;
    nic->state = RM_PORT_DOWN;
}

static void take_down(const struct rm_sim_target *target, size_t host, size_t nic)
{
    change_nic(target, host, nic, set_down);
    target->cluster->testbed.hosts[host].ports[nic].unusable =
        "the port is down; check its cable and its switch port";
}

static void set_firmware(struct rm_nic *nic, double value)
{
    (void)value;
    nic->firmware = "simulated-1.0";
}

static void set_lanes(struct rm_nic *nic, double lanes)
{
    nic->slot.max_lanes = RM_MAX(nic->slot.max_lanes, nic->slot.lanes);
    nic->slot.lanes = (int)lanes;
}

static void set_gbps(struct rm_nic *nic, double gbps)
{
    nic->gbps = gbps;
}

static bool remove_nic(const struct rm_sim_target *target, struct rm_error *err)
{
    size_t host = (size_t)target->host, nic = (size_t)target->nics[0];
    struct rm_sim_port *planted = port_at(target, host, nic);
    struct rm_port *stated = &target->cluster->testbed.hosts[host].ports[nic];
    struct rm_host *views[2];

    (void)err;
    unshare_topologies(target->cluster, host, views);
    json_object_del(json_object_get(target->cluster->testbed.hosts[host].details, "identities"),
                    rm_host_nic_label(views[0], nic));
    rm_host_remove_nic(views[0], nic);
    rm_host_remove_nic(views[1], nic);
    memmove(planted, planted + 1, (views[0]->nic_count - nic) * sizeof(*planted));
    memmove(stated, stated + 1, (views[0]->nic_count - nic) * sizeof(*stated));
    return true;
}

static bool hang(const struct rm_sim_target *target, struct rm_error *err)
{
    (void)err;
    target->cluster->hosts[target->host].hangs_at_s = target->value;
    return true;
}

static bool fail_direct(const struct rm_sim_target *target, struct rm_error *err)
{
    (void)err;
    target->cluster->hosts[target->host].direct_fails_at_s = target->value;
    return true;
}

static bool fail_gpu_poster(const struct rm_sim_target *target, struct rm_error *err)
{
    (void)err;
    target->cluster->hosts[target->host].gpu_poster_fails_at_s = target->value;
    return true;
}

static bool slow_loop(const struct rm_sim_target *target, struct rm_error *err)
{
    (void)err;
    target->cluster->slow_loop_qps = target->value;
    return true;
}

static bool slow_messages(const struct rm_sim_target *target, struct rm_error *err)
{
    (void)err;
    target->cluster->hosts[target->host].msgs_factor *= RM_MAX(target->value, least_factor);
    return true;
}

static bool swap_cables(const struct rm_sim_target *target, struct rm_error *err)
{
    struct rm_sim_port *one = port_at(target, (size_t)target->host, (size_t)target->nics[0]);
    struct rm_sim_port *other = port_at(target, (size_t)target->host, (size_t)target->nics[1]);
    struct rm_sim_port was = *one;

    one->rail = other->rail;
    one->leaf = other->leaf;
    one->leaf_port = other->leaf_port;
    other->rail = was.rail;
    other->leaf = was.leaf;
    other->leaf_port = was.leaf_port;
    return one != other || rm_reject(err, "it needs two different NICs");
}

static bool slow_leaf(const struct rm_sim_target *target, struct rm_error *err)
{
    (void)err;
    target->cluster->leaves[target->leaf].factor *= target->value;
    return true;
}

static bool slow_links(const struct rm_sim_target *target, struct rm_error *err)
{
    struct rm_sim_leaf *leaf = &target->cluster->leaves[target->leaf];

    (void)err;
    for (int i = 0; i < target->count; i++)
        leaf->uplinks[i] *= target->value;
    return true;
}

static bool oversubscribe(const struct rm_sim_target *target, struct rm_error *err)
{
    struct rm_sim_target all = *target;

    all.count = target->cluster->leaves[target->leaf].uplink_count;
    return slow_links(&all, err);
}

static bool slow_uplink(const struct rm_sim_target *target, struct rm_error *err)
{
    target->cluster->leaves[target->leaf].uplink_factor *= target->value;
    return oversubscribe(target, err);
}

static bool degrade_gpu_pair(const struct rm_sim_target *target, struct rm_error *err)
{
    struct rm_sim_host *host = &target->cluster->hosts[target->host];
    bool cut_off = target->value < 0;

    *RM_APPEND(host->gpu_pairs, host->gpu_pair_count) =
        (struct rm_sim_gpu_pair){ target->gpus[0], target->gpus[1],
                                  cut_off ? 1 : RM_MAX(target->value, least_factor), cut_off };
    return target->gpus[0] != target->gpus[1] || rm_reject(err, "it needs two different GPUs");
}

static bool limit_qps(const struct rm_sim_target *target, struct rm_error *err)
{
    (void)err;
    target->cluster->qp_limit = (int)target->value;
    return true;
}

static bool swap_sockets(const struct rm_sim_target *target, struct rm_error *err)
{
    struct rm_sim_cluster *cluster = target->cluster;
    struct rm_host *before = NULL, *after = NULL;

    for (size_t i = 0; i < cluster->testbed.host_count; i++) {
        struct rm_testbed_host *member = &cluster->testbed.hosts[i];

        if (target->host >= 0 && i != (size_t)target->host)
            continue;
        if (member->topology != before) {
            before = member->topology;
            after = rm_sim_own(cluster, rm_host_copy(before));
            if (!rm_sim_swap_sockets(after))
                return rm_reject(err, "this machine has only one NUMA node with CPUs");
        }
        member->topology = after;
    }
    return true;
}

const struct rm_sim_fault rm_sim_faults[] = {
    { "slow-port", "HOST:NIC:FACTOR", "a port at that share of its rate, in loopback too",
      .plant_on_port = slow_down },
    { "slow-cable", "HOST:NIC:FACTOR", "a port that is slow over its cable, and fast in loopback",
      .plant_on_port = slow_cable },
    { "erratic-port", "HOST:NIC:FACTOR[:SHARE]",
      "a cable that is slow in a share of transfers, with no errors",
      .plant_on_port = make_erratic },
    { "dead-port", "HOST:NIC", "a port that looks active and passes nothing over its cable",
      .plant_on_port = kill_port },
    { "down-port", "HOST:NIC", "a port whose state is down", .plant_on_port = take_down },
    { "flapping-port", "HOST:NIC[:SHARE]", "a port that is down for a share of transfers",
      .plant_on_port = flap },
    { "corrupt-port", "HOST:NIC", "a port that delivers wrong bytes", .plant_on_port = corrupt },
    { "error-counters", "HOST:NIC", "symbol errors that rise with the traffic",
      .plant_on_port = count_errors },
    { "swapped-cables", "HOST:NIC:NIC", "two ports, each cabled to the other's rail", swap_cables },
    { "hung-node", "HOST[:TIME]", "a host that stops answering", hang },
    { "slow-host", "HOST:FACTOR", "every port of a host is slow", .plant_on_port = slow_down },
    { "slow-msgrate", "HOST:FACTOR", "a host with a low message rate and full bandwidth",
      slow_messages },
    { "slow-loop", "QPS", "posting threads that fall to half their rate at so many QPs",
      slow_loop },
    { "failing-direct", "HOST[:TIME]", "a host on which direct posting fails", fail_direct },
    { "failing-gpu-poster", "HOST[:TIME]", "a host on which the GPU's posting kernel fails",
      fail_gpu_poster },
    { "slow-rail", "RAIL:FACTOR", "the NIC of that name is slow on every host",
      .plant_on_port = slow_down },
    { "all-slow", "FACTOR", "every port of the cluster is slow", .plant_on_port = slow_down },
    { "slow-leaf", "LEAF:FACTOR", "every transfer through a leaf is slow", slow_leaf },
    { "slow-uplink", "LEAF:FACTOR", "every transfer that leaves a leaf is slow; 0 cuts it off",
      slow_uplink },
    { "slow-link", "LEAF:FACTOR[:COUNT]",
      "a leaf's first uplink, or first COUNT, is slow; 0 is dead", slow_links },
    { "oversubscribed", "LEAF:FACTOR", "uplinks at that share of capacity, seen only under load",
      oversubscribe },
    { "no-gpudirect", "HOST[:NIC]", "GPU memory is staged through the host",
      .plant_on_port = stage },
    { "odd-firmware", "HOST[:NIC]", "firmware that differs from the other hosts'",
      .edit_nic = set_firmware },
    { "new-card", "HOST[:NIC]", "a replaced card, with a new GUID and serial number; no fault",
      .plant_on_port = replace_card },
    { "pcie-width", "HOST:NIC:LANES", "a NIC with that many PCIe lanes", .edit_nic = set_lanes },
    { "port-rate", "HOST:NIC:GBPS", "a port that trained at that rate", .edit_nic = set_gbps },
    { "missing-nic", "HOST:NIC", "a NIC that is absent", remove_nic },
    { "slow-gpu-pair", "HOST:GPU:GPU:FACTOR", "slow copies between two GPUs", degrade_gpu_pair },
    { "no-peer-access", "HOST:GPU:GPU", "two GPUs that copy through host memory",
      degrade_gpu_pair },
    { "qp-limit", "QPS", "NICs that create no more QPs than that", limit_qps },
    { "swapped-sockets", "[:HOST]", "a topology that puts each device on the wrong NUMA node",
      swap_sockets },
    { NULL },
};

void rm_sim_plant_on_ports(const struct rm_sim_fault *fault, const struct rm_sim_target *target)
{
    const struct rm_sim_cluster *cluster = target->cluster;

    for (size_t host = 0; host < cluster->testbed.host_count; host++) {
        const struct rm_host *truth = cluster->hosts[host].truth;

        if (target->host >= 0 && host != (size_t)target->host)
            continue;
        for (size_t nic = 0; nic < truth->nic_count; nic++) {
            if ((target->nics[0] >= 0 && nic != (size_t)target->nics[0]) ||
                (target->rail && rm_host_find_nic(truth, target->rail) != (int)nic))
                continue;
            if (fault->edit_nic)
                change_nic(target, host, nic, fault->edit_nic);
            else
                fault->plant_on_port(target, host, nic);
        }
    }
}
