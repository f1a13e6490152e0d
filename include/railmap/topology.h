/* One host's GPUs and NICs, each numbered from 0. common.h has the rules for errors and text. */
#pragma once

#include <railmap/common.h>

#ifdef __cplusplus
extern "C" {
#endif

struct railmap_topology;

/* What lies between a GPU and a NIC. Among known paths, a smaller value is nearer. */
enum railmap_path {
    RAILMAP_PATH_UNKNOWN = 0,
    RAILMAP_PATH_PIX = 10,  /* one PCIe switch */
    RAILMAP_PATH_PXB = 20,  /* several switches */
    RAILMAP_PATH_PHB = 30,  /* one host bridge */
    RAILMAP_PATH_NODE = 40, /* one NUMA node */
    RAILMAP_PATH_SYS = 50   /* the link between NUMA nodes */
};

/*
 * `source` is what `railmap --topo` takes: a built-in machine, such as "azure-ndv5", or a file in
 * any supported format, a fitted.json too. The caller destroys the result; NULL on failure.
 */
struct railmap_topology *railmap_topology_load(const char *source, struct railmap_error *err);

/*
 * Discovers this host, limited to the CPUs of the caller's cpuset. CUDA_VISIBLE_DEVICES and
 * NCCL_TOPO_FILE are read only with RAILMAP_USE_ENVIRONMENT. Only one thread may call this function
 * at a time. The caller destroys the result; NULL on failure.
 */
struct railmap_topology *railmap_topology_discover(unsigned flags, struct railmap_error *err);

void railmap_topology_destroy(struct railmap_topology *topology);

/* GPUs are in PCI order. An address reads "0000:1b:00.0", and a NUMA node is the kernel's. */
int railmap_topology_gpu_count(const struct railmap_topology *topology);
const char *railmap_topology_gpu_pci(const struct railmap_topology *topology, int gpu);
int railmap_topology_gpu_numa(const struct railmap_topology *topology, int gpu);

/* Each port counts as a NIC: "mlx5_0", "mlx5_0/2". A NIC with no name gets its PCI address. */
int railmap_topology_nic_count(const struct railmap_topology *topology);
const char *railmap_topology_nic_name(const struct railmap_topology *topology, int nic);
const char *railmap_topology_nic_pci(const struct railmap_topology *topology, int nic);
int railmap_topology_nic_numa(const struct railmap_topology *topology, int nic);

/* 1 for a port of the job fabric that is not known to be down, else 0; -1 for no such NIC. */
int railmap_topology_nic_usable(const struct railmap_topology *topology, int nic);

enum railmap_path railmap_topology_path(const struct railmap_topology *topology, int gpu, int nic);

/* "PIX", or "unknown". The text is static, and never NULL. */
const char *railmap_path_name(enum railmap_path path);

#ifdef __cplusplus
}
#endif
