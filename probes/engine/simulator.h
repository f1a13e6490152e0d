/*
 * A simulated cluster that implements the testbed interface, with a clock of its own. It is for
 * rehearsals: its figures are plausible, and say nothing about any real machine.
 */
#pragma once

#include "base/options.h"
#include "probes/engine/testbed.h"

struct rm_fabric;

enum { RM_SIMULATOR_MAX_NODES = 16384 };

/* Unless one is given, routing is adaptive. */
enum rm_routing { RM_ROUTING_NOT_GIVEN, RM_ROUTING_ADAPTIVE, RM_ROUTING_STATIC, RM_ROUTING_ECMP };

/* Fill it with rm_options_preset or rm_options_parse: some defaults are not zero. */
struct rm_simulation {
    const char *machine; /* a built-in machine or a topology file */
    int nodes;           /* 0: those of the fabric, or else two */
    int leaf_hosts;      /* on each leaf of a generated fabric */
    double noise;        /* the relative deviation of every result */
    struct rm_words faults;
    bool shuffle_devices, flat_topology, uniform_paths;
    enum rm_routing routing;
    double tenants;         /* the share of uplinks that other jobs load */
    double dips;            /* the share of transfers between ports that are slow by chance */
    int adaptive_sl;        /* a service level that routes adaptively; -1 for none */
    int service_level;      /* the job's, from --sl; below 0 it is 0 */
    double stall_timeout_s; /* from --stall-timeout; 0 for its default */
    bool hide_fabric;       /* for the caller, who then keeps the fabric from the probes */
};

extern const struct rm_option rm_simulation_option_table[];

/* The form and the effect of every --fault, a line each. The caller frees it. */
char *rm_simulator_fault_list(void);

/*
 * Borrows `fabric`; for NULL it generates a rail-optimised one. A host that hangs
 * costs `deadline_s`. NULL on failure. Free it with its `destroy` operation.
 */
struct rm_testbed *rm_simulator_create(const struct rm_simulation *simulation,
                                       const struct rm_fabric *fabric, uint64_t seed,
                                       double deadline_s, struct rm_error *err);

/*
 * A simulated copy of the hosts of `model`, with no faults and a clock at zero, for estimating how
 * long a probe will take. It borrows from both arguments; the fabric may be NULL.
 */
struct rm_testbed *rm_simulator_clone(const struct rm_testbed *model,
                                      const struct rm_fabric *fabric);

/* Takes all other hosts out of it, before its first use. Fails if it lacks one of these. */
bool rm_simulator_keep(struct rm_testbed *testbed, const struct rm_names *hosts,
                       struct rm_error *err);

/* The fabric that it runs on, given or generated. Borrowed. */
const struct rm_fabric *rm_simulator_fabric(const struct rm_testbed *testbed);

/* For tests only: a host's true topology, and the true knee. */
const struct rm_host *rm_simulator_truth(const struct rm_testbed *testbed, size_t host);
double rm_simulator_knee_qps(double kept); /* the QP count that keeps this share of the peak */
