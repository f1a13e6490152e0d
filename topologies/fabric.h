/*
 * A fabric, from any source: its switches, the cables between them, and the leaf that each host's
 * rails plug into. Unknown values are NULL, -1 or NaN. Indexes refer to the fabric's arrays.
 */
#pragma once

#include "base/host_index.h"
#include "base/input.h"
#include "base/names.h"
#include "findings/finding.h"

#define RM_FABRIC_LIMIT_BYTES (256 * RM_MIB)

enum {
    RM_FABRIC_MAX_SWITCHES = 1 << 18,
    RM_FABRIC_MAX_LINKS = 1 << 21,
    RM_FABRIC_MAX_PORTS = 128, /* of one host */
    RM_FABRIC_MAX_LEVELS = 16,
};

#define RM_FABRIC_PAST_LIMITS                                                                      \
    "it is past the limit of 262,144 hosts or switches, or 2,097,152 links"

struct rm_fabric_port {
    const char *nic; /* NULL where the source gives one leaf for all of a host's rails */
    int leaf;
    double gbps;
    int leaf_port; /* the number of the leaf's port, from 1 */
};

struct rm_fabric_host {
    const char *name;
    struct rm_fabric_port *ports; /* sorted by name */
    size_t port_count;
    const char *domain; /* its Slurm block or NVLink clique */
    const char *alias;  /* its kubernetes.io/hostname label */
    int group;          /* the zone of the hosts that share its leaf on every rail */
};

struct rm_switch {
    const char *name;
    const char *guid;
    const char *label;  /* the Kubernetes label whose value is its name */
    int level;          /* 0 for a leaf, 1 above the leaves, and so on; -1 if no host reaches it */
    int zone;           /* its zone; for a leaf, the largest leaf group that uses it */
    double uplink_gbps; /* all of its cables to the level above, in one direction */
};

struct rm_fabric_link {
    int lower, upper; /* switches */
    double gbps;      /* all of the cables between the two */
};

/*
 * The fabric as a tree. A zone of level 0 is a leaf group: hosts that share their leaf on every
 * rail. One of level 1 is a pod: hosts that reach each other through one level of spines.
 */
struct rm_zone {
    const char *name;
    int level;
    int parent; /* -1 at the top level, whose zones have no route between them */
    int host_count;
};

struct rm_fabric {
    const char *source;       /* a file's name */
    const char *kind;         /* "slurm-tree", "slurm-block", "ibnetdiscover", "kubernetes", ... */
    const char *domain_label; /* the Kubernetes label that gave the hosts' domains */
    const char *block_sizes;  /* Slurm's BlockSizes */
    bool ranked;              /* the source says which end of each link is the lower one */

    struct rm_fabric_host *hosts;
    struct rm_switch *switches;
    struct rm_fabric_link *links;
    struct rm_zone *zones; /* by level, the leaf groups first */
    size_t host_count, switch_count, link_count, zone_count;
    int levels;       /* of zones */
    int domain_hosts; /* in the largest domain; 0 if there are none */

    struct rm_findings warnings;
    struct rm_names strings, host_names, switch_names;
    struct rm_host_index host_index;
};

/*
 * Reads Slurm's topology.conf or topology.yaml, the output of ibnetdiscover or of
 * `kubectl get nodes -o json`, or railmap's own JSON, told apart by content. NULL on failure.
 */
struct rm_fabric *rm_fabric_load(const char *path, struct rm_error *err);
struct rm_fabric *rm_fabric_parse(struct rm_input *input, struct rm_error *err);

/* Accepts NULL. */
void rm_fabric_destroy(struct rm_fabric *fabric);

/* A new "railmap-fabric" document. With "record": "fabric" it is also a record of a run. */
json_t *rm_fabric_to_json(const struct rm_fabric *fabric);
struct rm_fabric *rm_fabric_from_json(const json_t *document, struct rm_error *err);

/* Whether both have the same switches and cables, whatever their files, GUIDs and port numbers. */
bool rm_fabric_same_cabling(const struct rm_fabric *one, const struct rm_fabric *other);

/* Slurm's topology.conf for the whole fabric. The caller frees the text. */
char *rm_fabric_slurm_conf(const struct rm_fabric *fabric);

/* Building one: create it, attach hosts and link switches in any order, then finish it. */
struct rm_fabric *rm_fabric_create(const char *source, const char *kind);

/* The index of the switch or host of that name, which is added if it is new. */
int rm_fabric_add_switch(struct rm_fabric *fabric, const char *name);
int rm_fabric_add_host(struct rm_fabric *fabric, const char *name);

/* Plugs a host's NIC, or with NULL all of its NICs, into a leaf. */
void rm_fabric_attach(struct rm_fabric *fabric, const char *host, struct rm_fabric_port port);

/* Adds one cable, or several as their sum. Which end is the upper one is worked out later. */
void rm_fabric_link(struct rm_fabric *fabric, int one, int other, double gbps);

/* Works out levels, zones and capacities. Refuses a fabric with no host, or past a limit. */
bool rm_fabric_finish(struct rm_fabric *fabric, struct rm_error *err);

/* Whether a host's name is safe in a host file, a host list and a command line. */
bool rm_fabric_name_is_plain(const char *name);

/* By its short or its full name. -1 if the fabric has no such host. */
int rm_fabric_find_host(const struct rm_fabric *fabric, const char *name);

/* Where a host's NIC plugs in, or NULL; and its switch, or -1. "HCA-6" in a source is mlx5_5. */
const struct rm_fabric_port *rm_fabric_port(const struct rm_fabric *fabric, const char *host,
                                            const char *nic);
int rm_fabric_leaf(const struct rm_fabric *fabric, const char *host, const char *nic);

/* The zone above a leaf switch's own, or -1. */
int rm_fabric_pod(const struct rm_fabric *fabric, int leaf);

/* The zone of that level, or of the top level if there are fewer, that holds a host. */
int rm_fabric_zone(const struct rm_fabric *fabric, int host, int level);
