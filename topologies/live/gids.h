/*
 * A port's GIDs, for `doctor` and the probes alike. They are read from sysfs, which hides those of
 * other network namespaces. The verbs calls list them all, although a QP cannot use them.
 */
#pragma once

#include "topologies/host.h"

enum rm_gid_kind {
    RM_GID_UNSEEN,
    RM_GID_NONE,
    RM_GID_LINK_LOCAL, /* link-local or RoCE v1: neither crosses a router */
    RM_GID_ROUTABLE,   /* RoCE v2, with an IP address */
    RM_GID_INFINIBAND,
};

struct rm_gid {
    enum rm_gid_kind kind;
    int index;
    int merit; /* 0 for an empty entry */
    bool roce_v2;
};

struct rm_gid rm_gid_at(const struct rm_nic *nic, int64_t index);

/* RoCE v2 comes before v1, then a routable address, then IPv4. The index is -1 if there is none. */
struct rm_gid rm_gid_choose(const struct rm_nic *nic);
