/* A job's layout: its hosts in rank order, each parallel group's tier, and the fabric's load. */
#pragma once

#include "planner/job.h"
#include "topologies/host.h"

struct rm_placement;

/* The smallest part of the cluster that holds a group. Known tiers go from small to large. */
enum rm_tier {
    RM_TIER_UNKNOWN, /* it spans hosts, and no fabric says where they are */
    RM_TIER_NVLINK,
    RM_TIER_HOST, /* one host, without NVLink */
    RM_TIER_LEAF, /* hosts that share their leaf on every rail */
    RM_TIER_POD,
    RM_TIER_FABRIC,
};

extern const char *const rm_tier_names[];

/* All of the groups along one axis. */
struct rm_layout_group {
    const char *axis;          /* "tp", "cp", "ep", "pp", "dp", "etp", "edp" */
    int size, stride;          /* a group's ranks, and the step between their numbers */
    int count;                 /* the number of groups */
    int nodes;                 /* the most hosts that one group spans */
    enum rm_tier wanted, tier; /* `tier` is that of the worst group */
    int outside;               /* groups that leave the wanted tier; -1 if unknown */

    /* The share of its NICs' rate that the most loaded uplink leaves it; 1 if that is unknown. */
    double fabric_share;
};

/* The uplinks of one part of the fabric. Rates are for one direction, and NaN if unknown. */
struct rm_layout_uplink {
    const char *name; /* a leaf, a pod, or "bisection" */
    const char *kind; /* "leaf", "pod", "bisection" */
    int hosts;        /* the job's hosts below it */
    const char *axis; /* the axis that loads it most; NULL if no traffic crosses it */
    double demand_gbps, capacity_gbps;
};

struct rm_layout_file {
    const char *name;    /* "hostfile", "sbatch.flags", "topology.conf", "affinity.yaml", ... */
    const char *purpose; /* how to use it, in one line */
    char *text;
};

struct rm_layout {
    int nodes, ranks_per_node;
    const char **hosts; /* each once, in rank order; empty if neither hosts nor a fabric is known */
    struct rm_layout_group *groups;
    struct rm_layout_uplink *uplinks; /* the bisection, then the most loaded first */
    struct rm_layout_file *files;     /* for the plan's folder */
    size_t host_count, group_count, uplink_count, file_count;
    int leaf_groups, pods; /* how many the hosts span; -1 without a fabric */
    int segment_nodes; /* Slurm's --segment that keeps groups in their racks; 0 if none is needed */
    const char *summary; /* a sentence; NULL if there is nothing to lay out */

    struct rm_findings warnings;
    struct rm_names strings; /* owns all of the text above, except the files' contents */
};

/*
 * The result keeps no pointer to the arguments, and is empty for a job with no size. Returns NULL
 * if the degrees do not divide the job, there are too few hosts, or the fabric lacks a host.
 */
struct rm_layout *rm_layout_create(const struct rm_host *host, const struct rm_placement *placement,
                                   const struct rm_job *job, struct rm_error *err);

/* Accepts NULL. */
void rm_layout_destroy(struct rm_layout *layout);

/*
 * Sets a plan's keys "hosts", where there are any, and "layout" (null if there is nothing to lay
 * out). The caller adds the warnings.
 */
void rm_layout_add_json(const struct rm_layout *layout, json_t *plan);
