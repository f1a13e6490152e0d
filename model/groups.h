/*
 * Which GPUs, NICs and NUMA nodes belong together, judged by measurements alone, and whether the
 * declared topology agrees. Experimental: nothing inferred here may be handed to NCCL.
 */
#pragma once

#include "results/run.h"
#include "topologies/host.h"

/* Devices that reach each other faster than they reach the rest: in practice, a socket. */
struct rm_group {
    int *gpus;         /* indexes in the topology, rising */
    int *numas;        /* the kernel's numbers, rising */
    const char **nics; /* labels, as rm_host_nic_label gives them */
    size_t gpu_count, numa_count, nic_count;
};

/* A GPU and one of the NICs that it reaches fastest: in practice, a PCIe switch. */
struct rm_closest {
    int gpu;
    const char *nic;
};

/* Starts zeroed, which means no groups. */
struct rm_groups {
    struct rm_group *items;     /* none, or at least two */
    struct rm_closest *closest; /* empty unless the samples distinguish a group's NICs */
    size_t count, closest_count;
    const char *host;     /* whose NICs' names they use */
    const char *declined; /* why there are no groups, as a sentence */
    double far_ratio;     /* the rate between groups, as a share of that inside one */
    bool unsteady;        /* repeats of a transfer differ too much to contradict a topology */
    struct rm_names strings;
};

/*
 * From the bandwidth, numa and rails samples of the hosts that declare this host's topology, or
 * with NULL the usual one. Where they give none, a host that measured all of its paths has its own.
 * Of the hosts that measured a part, only the first has groups.
 */
void rm_groups_infer(struct rm_groups *groups, const struct rm_run *run, const char *host);

/* The group's index, or -1. */
int rm_groups_of_gpu(const struct rm_groups *groups, int gpu);
int rm_groups_of_nic(const struct rm_groups *groups, const char *nic);
int rm_groups_of_numa(const struct rm_groups *groups, int numa);

/* PIX for the closest, NODE inside a group, SYS between groups, else unknown. */
enum rm_path rm_groups_path(const struct rm_groups *groups, int gpu, const char *nic);

/* What the topology has wrong, as a sentence that the caller frees; NULL if nothing. */
char *rm_groups_contradiction(const struct rm_groups *groups, const struct rm_host *declared);

/* The same for one host of a run, against the topology that the run records for it. */
char *rm_groups_check_host(const struct rm_run *run, const char *host);

json_t *rm_groups_to_json(const struct rm_groups *groups);

/* Accepts NULL and null. */
bool rm_groups_from_json(struct rm_groups *groups, const json_t *object, struct rm_error *err);

void rm_groups_clear(struct rm_groups *groups);
