/* What the reading of a --fault and its planting share. */
#pragma once

#include "probes/engine/simulator/simulator_internal.h"

/* A fault's parsed arguments. An omitted host or NIC is -1, which means all. */
struct rm_sim_target {
    struct rm_sim_cluster *cluster;
    int host, leaf, nics[2], gpus[2];
    const char *rail;
    double value, share;
    int count;
};

struct rm_sim_fault {
    const char *name;
    const char *arguments; /* colon-separated; those after a '[' are optional */
    const char *effect;
    bool (*plant)(const struct rm_sim_target *target, struct rm_error *err);
    void (*plant_on_port)(const struct rm_sim_target *target, size_t host, size_t nic);
    void (*edit_nic)(struct rm_nic *nic, double value); /* edits the true and declared topology */
};

/* Ends with a NULL name. */
extern const struct rm_sim_fault rm_sim_faults[];

/* Plants a fault that has no `plant` on each port that the target names. */
void rm_sim_plant_on_ports(const struct rm_sim_fault *fault, const struct rm_sim_target *target);
