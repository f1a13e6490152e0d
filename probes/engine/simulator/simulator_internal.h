/* The simulator's true state, faults included. Only this folder sees it. */
#pragma once

#include "base/random.h"
#include "probes/engine/simulator.h"

struct rm_sim_port {
    int rail;          /* the network plane that it is cabled to; planes are not connected */
    int leaf;          /* -1 if the fabric does not say */
    double factor;     /* the share of its link's rate that it reaches */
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
};

struct rm_sim_host {
    struct rm_host *truth; /* may differ from the topology that the probes see */
    struct rm_sim_port *ports;
    double hangs_at_s;
    struct rm_sim_gpu_pair *gpu_pairs;
    struct rm_sim_open_qps *kept;
    size_t gpu_pair_count, kept_count;
    bool gpu_started[RM_MAX_GPUS];
    size_t first_link; /* see rm_sim_number_links */
};

struct rm_sim_leaf {
    double factor;         /* scales the rate of every port on it */
    double uplink_factor;  /* scales the rate of each flow that leaves it */
    double uplink_share;   /* the remaining share of its uplink capacity */
    double downlinks_gbps; /* used if the fabric gives no uplink rate */
};

struct rm_sim_cluster {
    struct rm_testbed testbed;
    struct rm_sim_host *hosts;
    const struct rm_fabric *fabric; /* may be NULL */
    struct rm_sim_leaf *leaves;     /* by the fabric's switches */
    double clock_s, noise, deadline_s;
    int qp_limit; /* where creating QPs fails, below what the device states; 0 for none */
    bool uniform_paths;
    struct rm_random random;
    size_t first_leaf_link, link_count;

    struct rm_fabric *generated;
    struct rm_host **machines; /* every topology that it owns; identical hosts share one */
    size_t machine_count;
    struct rm_names strings;
};

extern const struct rm_testbed_ops rm_sim_ops;

/* cluster.c */
struct rm_host *rm_sim_own(struct rm_sim_cluster *cluster, struct rm_host *machine);
void rm_sim_destroy(struct rm_testbed *testbed);

/* faults.c */
bool rm_sim_plant(struct rm_sim_cluster *cluster, const char *spec, struct rm_error *err);

/* declared_topology.c: each changes a topology in place. */
void rm_sim_shuffle_devices(struct rm_host *host, struct rm_random *random);
void rm_sim_flatten(struct rm_host *host);
bool rm_sim_swap_sockets(struct rm_host *host);

/* nic.c: the limits of one NIC and its CPU threads, without contention. */
double rm_sim_link_bytes_per_s(const struct rm_nic *nic);
double rm_sim_wire_overhead(int64_t size_bytes);
double rm_sim_posting_msgs_per_s(const struct rm_load *load, int threads, bool far);
double rm_sim_nic_msgs_per_s(const struct rm_nic *nic, bool both_ways, int active_qps, int burst);
double rm_sim_pcie_bytes_per_s(const struct rm_slot *slot);

/* sharing.c */
struct rm_sim_use {
    size_t flow, link;
    double capacity; /* of the link, in any unit */
    double cost;     /* in that unit, of one byte per second of the flow */
};

/* Lowers each of `rates` from its own ceiling to its max-min fair share of the links. */
void rm_sim_share(double *rates, size_t flow_count, const struct rm_sim_use *uses, size_t use_count,
                  size_t link_count);

/* traffic.c */
void rm_sim_number_links(struct rm_sim_cluster *cluster);

/* Sets the outcome of the flows whose status is still RM_FLOW_OK. */
void rm_sim_compute_rates(struct rm_sim_cluster *cluster, struct rm_flow *flows, size_t count);
bool rm_sim_crosses_cable(const struct rm_flow *flow);
double rm_sim_noisy(struct rm_sim_cluster *cluster, double value);

/* copies.c */
void rm_sim_copy(struct rm_sim_cluster *cluster, struct rm_copy *copy);
