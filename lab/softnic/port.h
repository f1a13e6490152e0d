/*
 * Devices and ports, as the tree at $SYSFS_PATH describes them now. Device N is uverbsN. A port's
 * folder may have two files that the kernel's lacks: `mtu`, in bytes, and `grh_required`.
 */
#pragma once

#include <infiniband/verbs.h>
#include <rdma/ib_user_verbs.h>

int softnic_port_count(int device);

/* Returns 0 or an errno. */
int softnic_port_query(int device, int port, struct ib_uverbs_query_port_resp *answer);

/* An entry that does not exist is zero. */
uint16_t softnic_port_pkey(int device, int port, int index);
union ibv_gid softnic_port_gid(int device, int port, int index);
