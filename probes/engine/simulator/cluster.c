/*
 * Makes the simulated cluster: its hosts, their cables and the fabric. With a given fabric, a NIC
 * that it does not name is on no leaf, and faults that it shows, such as swapped cables, are found
 * in the rehearsal too.
 */
#include "probes/engine/simulator/simulator_internal.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "probes/engine/options.h"
#include "topologies/builder.h"
#include "topologies/fabric.h"
#include "topologies/source.h"

enum { DEFAULT_PKEY = 0xffff, DEFAULT_NODES = 2 };

/* For the launcher, and for each host to describe itself. */
static const double launch_s = 6, launch_per_host_s = 0.005;

/* Enough noise for probes to take the same branches in a time estimate as on real results. */
static const double estimate_noise = 0.01;

#define OPTION(name, kind, member) RM_OPTION(name, kind, struct rm_simulation, member)

static const char *const routing_names[] = { "", "adaptive", "static", "ecmp", NULL };

const struct rm_option rm_simulation_option_table[] = {
    { OPTION("simulate", TEXT, machine), .value = "MACHINE",
      .help = "Rehearse on simulated hosts of this kind: a built-in machine such as azure-ndv5, "
              "or a topology file. It needs no launcher and no hardware." },
    { OPTION("nodes", INT, nodes), .value = "N", .min = 1, .max = RM_SIMULATOR_MAX_NODES,
      .help = "How many hosts to simulate: node001, node002 and so on. Default: 2, or those of "
              "--fabric." },
    { OPTION("fault", WORDS, faults), .value = "SPEC",
      .help = "Plant a fault, such as slow-port:node007:mlx5_ib3:0.8, dead-port:HOST:NIC or "
              "hung-node:HOST. May be repeated; --fault list explains them all." },
    { OPTION("noise", REAL, noise), .value = "SHARE", .preset = "0.02", .max = 0.5,
      .help = "The relative deviation of simulated results. At a link's limit it is smaller, and "
              "only lowers the rate." },
    { OPTION("leaf-hosts", INT, leaf_hosts), .value = "N", .preset = "32", .min = 1,
      .help = "Hosts on each leaf switch of the generated fabric. Each rail has its own leaves, "
              "named leaf01-rail0 and so on, and its own spine." },
    { OPTION("routing", CHOICE, routing), .value = "WAY", .choices = routing_names,
      .help = "How a leaf chooses an uplink. adaptive: all of them. static: one by destination. "
              "ecmp: one for each QP. Default: adaptive." },
    { OPTION("adaptive-sl", INT, adaptive_sl), .value = "N", .preset = "-1", .min = -1,
      .max = RM_MAX_SERVICE_LEVEL,
      .help = "A service level that routes adaptively whatever --routing says; -1 for none." },
    { OPTION("tenants", REAL, tenants), .value = "SHARE", .max = 1,
      .help = "The share of uplinks of which other jobs take 20 to 70%, drawn again every 2 s." },
    { OPTION("dips", REAL, dips), .value = "SHARE", .max = 1,
      .help = "The share of transfers between ports that lose 5 to 50% by chance." },
    { OPTION("hide-fabric", FLAG, hide_fabric),
      .help = "Keep the generated fabric from the probes and the run, as in a real run without "
              "--fabric." },
    { OPTION("shuffle-devices", FLAG, shuffle_devices),
      .help = "Shuffle the GPUs and NICs, so that their names do not reveal their position." },
    { OPTION("flat-topology", FLAG, flat_topology),
      .help = "Hide the PCI tree and the devices' NUMA nodes, as a virtual machine does." },
    { OPTION("uniform-paths", FLAG, uniform_paths),
      .help = "Make every path inside a host equally fast." },
    { 0 },
};

struct rm_host *rm_sim_own(struct rm_sim_cluster *cluster, struct rm_host *machine)
{
    return *RM_APPEND(cluster->machines, cluster->machine_count) = machine;
}

static void release_host(struct rm_sim_cluster *cluster, size_t i)
{
    free(cluster->testbed.hosts[i].ports);
    json_decref(cluster->testbed.hosts[i].details);
    free(cluster->hosts[i].ports);
    free(cluster->hosts[i].gpu_pairs);
    free(cluster->hosts[i].kept);
}

void rm_sim_destroy(struct rm_testbed *testbed)
{
    struct rm_sim_cluster *cluster = (struct rm_sim_cluster *)testbed;

    for (size_t i = 0; i < testbed->host_count; i++)
        release_host(cluster, i);
    for (size_t i = 0; i < cluster->machine_count; i++)
        rm_host_destroy(cluster->machines[i]);
    for (size_t i = 0; i < cluster->leaf_count; i++)
        free(cluster->leaves[i].uplinks);
    free(cluster->machines);
    free(testbed->hosts);
    free(cluster->hosts);
    free(cluster->leaves);
    rm_fabric_destroy(cluster->generated);
    rm_names_clear(&cluster->strings);
    free(cluster);
}

static struct rm_sim_cluster *create_cluster(size_t host_count, const struct rm_fabric *fabric)
{
    struct rm_sim_cluster *cluster = rm_alloc(1, sizeof(*cluster));

    cluster->testbed = (struct rm_testbed){
        .ops = &rm_sim_ops,
        .origin = RM_ORIGIN_SIMULATED,
        .hosts = rm_alloc(host_count, sizeof(struct rm_testbed_host)),
        .host_count = host_count,
    };
    cluster->hosts = rm_alloc(host_count, sizeof(*cluster->hosts));
    cluster->fabric = fabric;
    return cluster;
}

/* Rails are numbered by position, since hosts may name their NICs differently. */
static void connect_host(struct rm_sim_cluster *cluster, size_t index)
{
    struct rm_sim_host *host = &cluster->hosts[index];
    int rails = 0;

    host->hangs_at_s = host->direct_fails_at_s = host->gpu_poster_fails_at_s = INFINITY;
    host->msgs_factor = 1;
    host->ports = rm_alloc(host->truth->nic_count, sizeof(*host->ports));
    for (size_t i = 0; i < host->truth->nic_count; i++) {
        const struct rm_nic *nic = &host->truth->nics[i];
        const char *label = rm_host_nic_label(host->truth, i);
        struct rm_sim_port *port = &host->ports[i];

        port->rail = nic->role == RM_ROLE_FABRIC ? rails++ : -1;
        port->factor = port->cable_factor = 1;
        port->leaf =
            cluster->fabric && port->rail >= 0
                ? rm_fabric_leaf(cluster->fabric, cluster->testbed.hosts[index].name, label)
                : -1;
        if (port->leaf >= 0) {
            port->leaf_port = cluster->leaves[port->leaf].port_count++;
            cluster->leaves[port->leaf].ports_bytes_per_s += rm_sim_link_bytes_per_s(nic);
        }
    }
}

static void connect_hosts(struct rm_sim_cluster *cluster)
{
    size_t switches = cluster->fabric ? cluster->fabric->switch_count : 0;

    cluster->leaf_count = switches;
    cluster->leaves = rm_alloc(switches, sizeof(*cluster->leaves));
    for (size_t i = 0; i < switches; i++)
        cluster->leaves[i] =
            (struct rm_sim_leaf){ .factor = 1, .uplink_factor = 1, .stated_port_gbps = NAN };
    for (size_t i = 0; switches && i < cluster->fabric->host_count; i++) {
        const struct rm_fabric_host *host = &cluster->fabric->hosts[i];

        for (size_t port = 0; port < host->port_count; port++) {
            double *fastest = &cluster->leaves[host->ports[port].leaf].stated_port_gbps;

            *fastest = fmax(*fastest, host->ports[port].gbps);
        }
    }
    for (size_t i = 0; i < cluster->testbed.host_count; i++)
        if (cluster->hosts[i].truth)
            connect_host(cluster, i);
    for (size_t i = 0; i < switches; i++)
        rm_sim_lay_uplinks(&cluster->leaves[i], cluster->fabric->switches[i].uplink_gbps);
    rm_sim_number_links(cluster);
}

/* Each rail has leaves and a spine of its own, with as much capacity up as down. */
static bool generate_fabric(struct rm_sim_cluster *cluster, const struct rm_host *machine,
                            size_t leaf_hosts, struct rm_error *err)
{
    struct rm_fabric *fabric = rm_fabric_create("the simulated fabric", "simulated");
    size_t count = cluster->testbed.host_count, rail = 0;

    cluster->fabric = cluster->generated = fabric;
    for (size_t nic = 0; nic < machine->nic_count; nic++) {
        double gbps = rm_sim_link_bytes_per_s(&machine->nics[nic]) * 8 / 1e9;

        if (machine->nics[nic].role != RM_ROLE_FABRIC)
            continue;
        for (size_t first = 0; first < count; first += leaf_hosts) {
            int leaf =
                rm_fabric_add_switch(fabric, rm_names_keepf(&cluster->strings, "leaf%02zu-rail%zu",
                                                            first / leaf_hosts + 1, rail));

            for (size_t i = first; i < RM_MIN(first + leaf_hosts, count); i++)
                rm_fabric_attach(fabric, cluster->testbed.hosts[i].name,
                                 (struct rm_fabric_port){ rm_host_nic_label(machine, nic), leaf,
                                                          gbps, (int)(i - first) + 1 });
            if (count > leaf_hosts)
                rm_fabric_link(fabric, leaf,
                               rm_fabric_add_switch(fabric, rm_names_keepf(&cluster->strings,
                                                                           "spine-rail%zu", rail)),
                               gbps * (double)leaf_hosts);
        }
        rail++;
    }
    if (!rail)
        return rm_reject(err, "--simulate: that machine has no RDMA NIC; try azure-ndv5");
    return rm_fabric_finish(fabric, err);
}

/* A vendor's file states no port rate, but the built-in machine that it describes does. */
static double usual_gbps(const struct rm_host *host)
{
    struct rm_host *builtin = host->machine ? rm_host_builtin(host->machine, NULL) : NULL;
    double gbps = NAN;

    for (size_t i = 0; builtin && i < builtin->nic_count; i++)
        gbps = fmax(gbps, builtin->nics[i].gbps);
    rm_host_destroy(builtin);
    return gbps;
}

/* Puts a data-direct port's function, at a made-up address, on a switch with its GPU. */
static void add_dma_function(struct rm_host *machine, size_t nic)
{
    struct rm_slot *gpu = &machine->gpus[nic * machine->gpu_count / machine->nic_count].slot;

    if (gpu->bridge < 0 || !machine->bridges[gpu->bridge].is_switch) {
        struct rm_bridge *bridge = rm_host_add_bridge(machine, NULL, true);

        if (!bridge)
            return;
        bridge->slot.numa = gpu->numa;
        bridge->slot.bridge = gpu->bridge;
        gpu->bridge = (int)machine->bridge_count - 1;
    }
    machine->nics[nic].dma.pci = rm_names_keepf(&machine->strings, "%04zx:ff:00.0", 0xf000 + nic);
    machine->nics[nic].dma.numa = gpu->numa;
    machine->nics[nic].dma.bridge = gpu->bridge;
}

/* Fills in what a live host would know, and a file does not say. */
static void fill_live_details(struct rm_host *machine)
{
    double gbps = usual_gbps(machine);

    machine->name = NULL;
    machine->source = rm_names_keepf(&machine->strings, "a simulation of %s", machine->source);
    for (size_t i = 0; i < machine->nic_count; i++) {
        struct rm_nic *nic = &machine->nics[i];

        nic->state = RM_PORT_ACTIVE;
        nic->firmware = rm_names_keep(&machine->strings, "simulated-2.0");
        nic->gpudirect = machine->gpu_count ? RM_YES : RM_UNSEEN;
        nic->gbps = nic->gbps > 0 ? nic->gbps : gbps;
        if (nic->data_direct && !nic->dma.pci && machine->gpu_count)
            add_dma_function(machine, i);
        if (!nic->software)
            nic->gbps = rm_sim_link_bytes_per_s(nic) * 8 / 1e9;
    }
}

/* Hosts are node001, node002 and so on as far as the fabric has those, and then its others. */
static void name_hosts(struct rm_sim_cluster *cluster)
{
    const struct rm_fabric *fabric = cluster->fabric;
    bool *taken = rm_alloc(fabric ? fabric->host_count : 0, sizeof(*taken));
    size_t named = 0;

    for (; named < cluster->testbed.host_count; named++) {
        const char *name = rm_names_keepf(&cluster->strings, "node%03zu", named + 1);
        int index = fabric ? rm_fabric_find_host(fabric, name) : 0;

        if (index < 0)
            break;
        if (fabric)
            taken[index] = true;
        cluster->testbed.hosts[named].name = name;
    }
    for (size_t i = 0; fabric && named < cluster->testbed.host_count; i++)
        if (!taken[i])
            cluster->testbed.hosts[named++].name = fabric->hosts[i].name;
    free(taken);
}

void rm_sim_fit_card(struct rm_sim_cluster *cluster, size_t host, size_t nic, int card)
{
    const struct rm_testbed_host *member = &cluster->testbed.hosts[host];
    const char *label = rm_host_nic_label(cluster->hosts[host].truth, nic);
    char *slot =
        rm_format("%.*s %s %d", (int)strcspn(member->name, "."), member->name, label, card);
    struct rm_random hash = { 0 };

    for (const char *at = slot; *at; at++)
        hash.state = rm_random_next(&hash) ^ (unsigned char)*at;
    free(slot);

    uint64_t bits = rm_random_next(&hash);

    json_object_set_new(json_object_get(member->details, "identities"), label,
                        json_pack("{s:o, s:o}", "guid", json_sprintf("sim-%08x", (unsigned)bits),
                                  "serial", json_sprintf("SIM%08X", (unsigned)(bits >> 32))));
}

static void add_hosts(struct rm_sim_cluster *cluster, struct rm_host *truth,
                      struct rm_host *declared)
{
    json_t *details = json_pack("{s:s, s:{}, s:{}, s:[]}", "kernel", "simulated", "versions",
                                "settings", "doctor");

    for (size_t i = 0; i < cluster->testbed.host_count; i++) {
        struct rm_testbed_host *member = &cluster->testbed.hosts[i];

        cluster->hosts[i].truth = truth;
        member->topology = declared;
        member->details = json_copy(details);
        json_object_set_new(member->details, "identities", json_object());
        member->no_gpu = truth->gpu_count ? NULL : "the simulated machine has no GPU";
        member->ports = rm_alloc(truth->nic_count, sizeof(*member->ports));
        for (size_t nic = 0; nic < truth->nic_count; nic++) {
            member->ports[nic] = (struct rm_port){ .pkey = DEFAULT_PKEY };
            rm_sim_fit_card(cluster, i, nic, 0);
        }
    }
    json_decref(details);
}

static bool populate(struct rm_sim_cluster *cluster, const struct rm_simulation *simulation,
                     struct rm_error *err)
{
    struct rm_host *truth = rm_sim_own(cluster, rm_host_load(simulation->machine, err));
    struct rm_host *declared = truth;

    if (!truth)
        return false;
    fill_live_details(truth);
    if (simulation->shuffle_devices)
        rm_sim_shuffle_devices(truth, &cluster->random);
    if (simulation->flat_topology)
        rm_sim_flatten(declared = rm_sim_own(cluster, rm_host_copy(truth)));
    name_hosts(cluster);
    add_hosts(cluster, truth, declared);
    if (!cluster->fabric && !generate_fabric(cluster, truth, (size_t)simulation->leaf_hosts, err))
        return false;
    connect_hosts(cluster);
    for (size_t i = 0; i < simulation->faults.count; i++)
        if (!rm_sim_plant(cluster, simulation->faults.items[i], err))
            return false;
    return true;
}

struct rm_testbed *rm_simulator_create(const struct rm_simulation *simulation,
                                       const struct rm_fabric *fabric, uint64_t seed,
                                       double deadline_s, struct rm_error *err)
{
    size_t most = fabric ? RM_MIN(fabric->host_count, RM_SIMULATOR_MAX_NODES) : DEFAULT_NODES;
    size_t count = simulation->nodes ? (size_t)simulation->nodes : most;

    if (fabric && simulation->hide_fabric) {
        rm_reject(err, "--hide-fabric hides the generated fabric; leave it or --fabric out");
        return NULL;
    }
    if (fabric && count > most) {
        rm_reject(err, "--nodes %zu: %s has only %zu hosts", count, fabric->source, most);
        return NULL;
    }

    struct rm_sim_cluster *cluster = create_cluster(count, fabric);

    cluster->random.state = cluster->seed = seed;
    cluster->qp_seeds.state = ~seed;
    cluster->routing = simulation->routing;
    cluster->adaptive_sl = simulation->adaptive_sl;
    cluster->service_level = RM_MAX(simulation->service_level, 0);
    cluster->tenants = simulation->tenants;
    cluster->dips = simulation->dips;
    cluster->noise = simulation->noise;
    cluster->uniform_paths = simulation->uniform_paths;
    cluster->deadline_s = deadline_s;
    cluster->stall_timeout_s = simulation->stall_timeout_s;
    cluster->clock_s = launch_s + launch_per_host_s * (double)count;
    if (populate(cluster, simulation, err))
        return &cluster->testbed;
    rm_sim_destroy(&cluster->testbed);
    return NULL;
}

struct rm_testbed *rm_simulator_clone(const struct rm_testbed *model,
                                      const struct rm_fabric *fabric)
{
    struct rm_sim_cluster *cluster = create_cluster(model->host_count, fabric);

    cluster->noise = estimate_noise;
    for (size_t i = 0; i < model->host_count; i++) {
        struct rm_testbed_host *member = &cluster->testbed.hosts[i];
        size_t nics = model->hosts[i].topology ? model->hosts[i].topology->nic_count : 0;

        *member = model->hosts[i];
        json_incref(member->details);
        member->ports = rm_alloc(nics, sizeof(*member->ports));
        for (size_t nic = 0; nic < nics; nic++)
            member->ports[nic] = model->hosts[i].ports[nic];
        cluster->hosts[i].truth = member->topology;
    }
    connect_hosts(cluster);

    /* The real cabling is unknown, so all ports go on one rail and can reach each other. */
    for (size_t i = 0; i < model->host_count; i++)
        for (size_t nic = 0; cluster->hosts[i].truth && nic < cluster->hosts[i].truth->nic_count;
             nic++)
            cluster->hosts[i].ports[nic].rail = 0;
    return &cluster->testbed;
}

bool rm_simulator_keep(struct rm_testbed *testbed, const struct rm_names *hosts,
                       struct rm_error *err)
{
    struct rm_sim_cluster *cluster = (struct rm_sim_cluster *)testbed;
    size_t kept = 0;

    for (size_t i = 0; i < testbed->host_count; i++) {
        if (rm_names_find(hosts, testbed->hosts[i].name) < 0) {
            release_host(cluster, i);
            continue;
        }
        testbed->hosts[kept] = testbed->hosts[i];
        cluster->hosts[kept++] = cluster->hosts[i];
    }
    testbed->host_count = kept;
    cluster->clock_s = launch_s + launch_per_host_s * (double)kept;
    return kept == hosts->count ||
           rm_reject(err,
                     "the simulated cluster lacks %zu of the hosts to test: give the run's --nodes",
                     hosts->count - kept);
}

const struct rm_fabric *rm_simulator_fabric(const struct rm_testbed *testbed)
{
    return ((const struct rm_sim_cluster *)testbed)->fabric;
}

const struct rm_host *rm_simulator_truth(const struct rm_testbed *testbed, size_t host)
{
    return ((const struct rm_sim_cluster *)testbed)->hosts[host].truth;
}
