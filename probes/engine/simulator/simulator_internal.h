/* The simulator's true state, faults included. Only this folder sees it. */
#pragma once

#include "base/random.h"
#include "probes/engine/simulator.h"

enum { OUTWARD, INWARD, DIRECTIONS };
enum { RM_SIM_MAX_UPLINKS = 512, RM_SIM_ANY_SPINE = -1 };

struct rm_sim_port {
    int rail;            /* the network plane that it is cabled to; planes are not connected */
    int leaf;            /* -1 if the fabric does not say */
    int leaf_port;       /* its number among the hosts' ports on that leaf */
    double factor;       /* the share of its link's rate that it reaches */
    double cable_factor; /* the same, but not for transfers to itself */
    double erratic_factor, erratic_share; /* a cable_factor for that share of transfers */
    double down_share; /* the share of transfers that find it down; 1 for a dead port */
    bool staged, corrupts, counts_errors;
    double sent_bytes, symbol_errors, link_downs;
};

struct rm_sim_gpu_pair {
    int one, other;
    double factor;
    bool no_peer_access;
};

/* The QPs that a flow left open. */
struct rm_sim_open_qps {
    struct rm_end from, to;
    struct rm_load load;
    int qps;
    uint64_t seed; /* gives each its path under ECMP */
};

struct rm_sim_host {
    struct rm_host *truth; /* may differ from the topology that the probes see */
    struct rm_sim_port *ports;
    double hangs_at_s, direct_fails_at_s, gpu_poster_fails_at_s;
    double msgs_factor; /* scales the message rate of its flows */
    struct rm_sim_gpu_pair *gpu_pairs;
    struct rm_sim_open_qps *kept;
    size_t gpu_pair_count, kept_count;
    bool gpu_started[RM_MAX_GPUS];
    size_t first_link; /* see rm_sim_number_links */
};

struct rm_sim_leaf {
    double factor;        /* scales the rate of every port on it */
    double uplink_factor; /* scales the rate of each flow that leaves it */
    int port_count, uplink_count;
    double ports_bytes_per_s; /* of all the hosts' ports on it */
    double stated_port_gbps;  /* the fabric's fastest port on it; NaN if it gives no rate */
    double *uplinks;          /* each cable's bytes per second, in one direction */
    size_t first_link;
};

struct rm_sim_cluster {
    struct rm_testbed testbed;
    struct rm_sim_host *hosts;
    const struct rm_fabric *fabric; /* may be NULL */
    struct rm_sim_leaf *leaves;     /* by the fabric's switches */
    size_t leaf_count;
    double clock_s, noise, deadline_s, stall_timeout_s;
    int qp_limit;         /* where creating QPs fails, below what the device states; 0 for none */
    double slow_loop_qps; /* the count at which a thread posts half as fast; 0 for none */
    bool uniform_paths;
    enum rm_routing routing;
    double tenants, dips;
    int adaptive_sl, service_level;
    uint64_t seed;
    struct rm_random random, qp_seeds;
    size_t link_count;

    struct rm_fabric *generated;
    struct rm_host **machines; /* every topology that it owns; identical hosts share one */
    size_t machine_count;
    struct rm_names strings;
};

extern const struct rm_testbed_ops rm_sim_ops;

static inline struct rm_sim_port *rm_sim_port(const struct rm_sim_cluster *cluster,
                                              const struct rm_end *end)
{
    return &cluster->hosts[end->host].ports[end->nic];
}

/* cluster.c */
struct rm_host *rm_sim_own(struct rm_sim_cluster *cluster, struct rm_host *machine);
void rm_sim_destroy(struct rm_testbed *testbed);

/* Gives a port the identity of its slot's card number `card`, the same in every rehearsal. */
void rm_sim_fit_card(struct rm_sim_cluster *cluster, size_t host, size_t nic, int card);

/* fault_specs.c */
bool rm_sim_plant(struct rm_sim_cluster *cluster, const char *spec, struct rm_error *err);

/* declared_topology.c: each changes a topology in place. */
void rm_sim_shuffle_devices(struct rm_host *host, struct rm_random *random);
void rm_sim_flatten(struct rm_host *host);
bool rm_sim_swap_sockets(struct rm_host *host);

/* nic.c: the limits of one NIC and its CPU threads, without contention. */
double rm_sim_link_bytes_per_s(const struct rm_nic *nic);
double rm_sim_wire_overhead(int64_t size_bytes);
double rm_sim_posting_msgs_per_s(const struct rm_load *load, int threads, bool far);
double rm_sim_nic_msgs_per_s(const struct rm_nic *nic, bool both_ways, bool gpu_posts,
                             int active_qps, int burst);
double rm_sim_pcie_bytes_per_s(const struct rm_slot *slot);

/* sharing.c */
struct rm_sim_use {
    size_t flow, link;
    double capacity; /* of the link, in any unit */
    double cost;     /* in that unit, of one byte per second of the flow */
    bool soft;       /* noise may carry a rate past it */
};

/*
 * Lowers each of `rates` from its own ceiling to its max-min fair share of the links. `headroom`
 * gets the factor by which all the flows of its fullest link could rise.
 */
void rm_sim_share(double *rates, double *headroom, size_t flow_count, const struct rm_sim_use *uses,
                  size_t use_count, size_t link_count);

/* uplinks.c. A leaf's cable N goes to spine N; with fewer cables than spines, the numbers wrap. */
struct rm_sim_path {
    int spine_there, spine_back; /* for packets to the flow's `to` end, and to its `from` end */
    double share;                /* of the flow's QPs */
};

/*
 * Divides `gbps`, or if it is unknown the rate of the leaf's ports, into cables as fast as a port.
 * For NICs that are faster than the fabric states, the cables are as much faster.
 */
void rm_sim_lay_uplinks(struct rm_sim_leaf *leaf, double gbps);

/* The link of one cable, and what tenants leave of it now. RM_SIM_ANY_SPINE means all of them. */
size_t rm_sim_uplink_link(const struct rm_sim_leaf *leaf, int spine, int direction);
double rm_sim_uplink_bytes_per_s(const struct rm_sim_cluster *cluster,
                                 const struct rm_sim_leaf *leaf, int spine, int direction);

bool rm_sim_crosses_spine(const struct rm_sim_cluster *cluster, const struct rm_flow *flow);
int rm_sim_service_level(const struct rm_sim_cluster *cluster, const struct rm_load *load);

/* Fills in the paths of a flow whose QPs have that seed, and returns how many there are. */
size_t rm_sim_paths(const struct rm_sim_cluster *cluster, const struct rm_flow *flow,
                    uint64_t qp_seed, struct rm_sim_path paths[RM_SIM_MAX_UPLINKS]);

/* False if a QP's data or acknowledgements are routed over a dead cable. */
bool rm_sim_uplinks_carry(const struct rm_sim_cluster *cluster, const struct rm_flow *flow,
                          uint64_t qp_seed);

/* traffic.c */
void rm_sim_number_links(struct rm_sim_cluster *cluster);

/* Sets the outcome of the flows whose status is still RM_FLOW_OK. Each flow has its QPs' seed. */
void rm_sim_compute_rates(struct rm_sim_cluster *cluster, struct rm_flow *flows,
                          const uint64_t *qp_seeds, size_t count);
bool rm_sim_crosses_cable(const struct rm_flow *flow);

/* noise.c */
bool rm_sim_happens(struct rm_sim_cluster *cluster, double share);
double rm_sim_noisy(struct rm_sim_cluster *cluster, double rate, double ceiling);
double rm_sim_left_by_dip(struct rm_sim_cluster *cluster); /* 1 for most transfers */

/* copies.c */
void rm_sim_copy(struct rm_sim_cluster *cluster, struct rm_copy *copy);
