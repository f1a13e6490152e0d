/* The kernel's counts of sent traffic, which show the transport without any library's log. */
#pragma once

/* Running totals, as doubles so that MPI can sum the struct as an array. */
struct rm_traffic {
    double tcp_bytes, tcp_segments; /* on this process's sockets */
    double rdma_packets;            /* on all of this host's ports */
};

struct rm_traffic rm_traffic_read(void);
