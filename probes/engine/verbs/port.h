/* An open device, and the choice of one port's address, partition and MTU. */
#pragma once

#include <infiniband/verbs.h>

#include "probes/engine/options.h"
#include "probes/engine/protocol.h"

struct rm_device {
    char *name;
    struct ibv_context *context; /* NULL if it would not open, because of `open_error` */
    int open_error;
    struct ibv_device_attr limits;
};

struct rm_engine {
    const struct rm_engine_options *options;
    int pkey;
    struct rm_device *devices;
    size_t device_count;
    int list_error;
    struct rm_error unloaded; /* why a portable build has no libibverbs */
};

/* What a peer must know of a port. */
struct rm_address {
    bool infiniband, needs_grh;
    int lid, sm_lid;
    int pkey; /* -1 on RoCE, which has one partition */
    int mtu;  /* an enum ibv_mtu */
    int max_reads;
    union ibv_gid gid;
};

struct rm_verbs_port {
    const struct rm_device *device;
    const struct rm_engine_options *options;
    int number, gid_index, pkey_index;
    bool roce_v2;
    int64_t max_message_bytes;
    struct rm_address address;
};

/* Reads the port as it is now. A port that is down is RM_FLOW_BROKEN. */
bool rm_port_choose(const struct rm_engine *engine, const struct rm_nic *nic,
                    struct rm_verbs_port *port, struct rm_failure *failure);

/* Whether a port that was chosen earlier is still active. */
bool rm_port_check(const struct rm_verbs_port *port, struct rm_failure *failure);

/* Fails if two ports differ in link layer, partition or IP version. */
bool rm_address_matches(const struct rm_address *own, const struct rm_address *peer,
                        struct rm_failure *failure);

/* Whether both are known to be on different InfiniBand subnets. */
bool rm_address_subnets_differ(const struct rm_address *a, const struct rm_address *b);

/* The address vector from this port to the peer's. */
struct ibv_ah_attr rm_port_route(const struct rm_verbs_port *port, const struct rm_address *peer);

/* A new object with the members of rm_port, and "settings". */
json_t *rm_port_to_json(const struct rm_verbs_port *port);

json_t *rm_address_to_json(const struct rm_address *address);
bool rm_address_from_json(const json_t *object, struct rm_address *address);
