#include "campaign/collective/mpi/traffic.h"

#include <linux/tcp.h>
#include <math.h>
#include <netinet/in.h>
#include <stdlib.h>
#include <sys/socket.h>

#include "base/alloc.h"
#include "topologies/live/sysfs.h"

/* Counters of sent packets: the standard InfiniBand one, then those of Soft-RoCE and EFA. */
static const char *const packet_counters[] = { "counters/port_xmit_packets",
                                               "hw_counters/sent_pkts", "hw_counters/tx_pkts" };

static void add_sockets(struct rm_traffic *traffic)
{
    struct rm_names descriptors = { 0 };

    rm_sysfs_list("/proc/self", "fd", &descriptors);
    for (size_t i = 0; i < descriptors.count; i++) {
        struct tcp_info info = { 0 };
        socklen_t length = sizeof(info);

        if (getsockopt((int)strtol(descriptors.items[i], NULL, 10), IPPROTO_TCP, TCP_INFO, &info,
                       &length) == 0) {
            traffic->tcp_bytes += (double)info.tcpi_bytes_acked;
            traffic->tcp_segments += info.tcpi_data_segs_out;
        }
    }
    rm_names_clear(&descriptors);
}

static void add_device(struct rm_traffic *traffic, const char *folder)
{
    struct rm_names ports = { 0 };

    rm_sysfs_list(folder, "ports", &ports);
    for (size_t i = 0; i < ports.count; i++) {
        struct rm_sysfs_text port = rm_sysfs_path("%s/ports/%s", folder, ports.items[i]);
        double packets = NAN;

        for (size_t k = 0; isnan(packets) && k < RM_COUNT(packet_counters); k++)
            packets = rm_sysfs_number(port.text, packet_counters[k]);
        traffic->rdma_packets += fmax(packets, 0);
    }
    rm_names_clear(&ports);
}

struct rm_traffic rm_traffic_read(void)
{
    struct rm_traffic traffic = { 0 };
    struct rm_names devices = { 0 };

    add_sockets(&traffic);
    rm_sysfs_list("/sys/class", "infiniband", &devices);
    for (size_t i = 0; i < devices.count; i++)
        add_device(&traffic, rm_sysfs_path("/sys/class/infiniband/%s", devices.items[i]).text);
    rm_names_clear(&devices);
    return traffic;
}
