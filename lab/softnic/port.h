/*
 * Devices and ports, as the tree at $SYSFS_PATH describes them. Device N is uverbsN. A port's
 * folder may have two files that the kernel's lacks: `mtu`, in bytes, and `grh_required`.
 */
#pragma once

#include <infiniband/verbs.h>
#include <rdma/ib_user_verbs.h>

enum { SOFTNIC_MAX_PORTS = 4, SOFTNIC_TABLE_LENGTH = 256 };

/* Entries past the end of a table are zero. */
struct softnic_port {
    struct ib_uverbs_query_port_resp attr;
    uint16_t pkeys[SOFTNIC_TABLE_LENGTH];
    union ibv_gid gids[SOFTNIC_TABLE_LENGTH];
};

int softnic_port_count(int device);

/* Reads the port from sysfs again. Returns 0 or an errno. */
int softnic_port_query(int device, int number, struct ib_uverbs_query_port_resp *answer);

/* The port as it was last queried. NULL if there is none. */
const struct softnic_port *softnic_port(int device, int number);
