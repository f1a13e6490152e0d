/* What this host's NICs and processes are doing right now. It needs neither root nor verbs. */
#pragma once

#include <sys/types.h>

#include "topologies/host.h"

/* A QP that a process owns. */
struct rm_open_qp {
    int nic;          /* an index into the host's NICs */
    pid_t thread;     /* the thread that created it */
    const char *type; /* "RC", "UD", ...; static */
};

/* Starts zeroed. */
struct rm_open_qps {
    struct rm_open_qp *items;
    size_t count;
};

/* Queries RDMA netlink, as `rdma resource show qp` does. The caller frees the items. */
bool rm_open_qps_list(const struct rm_host *host, struct rm_open_qps *qps, struct rm_error *err);

/* Totals since the port came up. Each is NaN if the port has no such counter. */
struct rm_port_traffic {
    double sent_bytes, sent_packets;
};

struct rm_port_traffic rm_port_traffic_read(const struct rm_nic *nic);

struct rm_interface_traffic {
    char name[32];
    bool ipoib;
    double sent_bytes;
};

/* Every network interface but the loopback. The caller frees the array. */
struct rm_interface_traffic *rm_interface_traffic_read(size_t *count);

/* Whether the thread's process is `root` or descends from it. */
bool rm_thread_descends_from(pid_t thread, pid_t root);

/* The thread's process, or -1 if it has gone. */
pid_t rm_thread_process(pid_t thread);

/* False once the process has exited, even if its parent has not yet waited for it. */
bool rm_process_runs(pid_t process);

/* Refuses a process that does not run, or whose open files this user may not see. */
bool rm_process_check(pid_t process, struct rm_error *err);

/* Whether a process below `root`, or `with_root` that one, has a TCP connection to another host. */
bool rm_descendants_use_tcp(pid_t root, bool with_root);

/* Whether `root` or a process below it has a verbs device open. */
bool rm_descendants_use_verbs(pid_t root);
