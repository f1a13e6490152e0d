/* A host, from any source. Unknown values are NULL, -1, NaN or an enum's first value. */
#pragma once

#include <hwloc/bitmap.h>
#include <stdint.h>

#include "base/names.h"
#include "findings/finding.h"

/* The largest host that any source may describe. */
enum {
    RM_MAX_GPUS = 128,
    RM_MAX_NICS = 1024,
    RM_MAX_BRIDGES = 4096,
    RM_MAX_NUMA_NODES = 1024,
    RM_MAX_CPUS = 16384,
};

/* Path classes. After RM_PATH_UNKNOWN they go from best to worst. */
enum rm_path {
    RM_PATH_UNKNOWN,
    RM_PATH_NVL,  /* NVLink or XGMI: only between GPUs */
    RM_PATH_PIX,  /* one switch */
    RM_PATH_PXB,  /* several switches */
    RM_PATH_PHB,  /* one host bridge */
    RM_PATH_NODE, /* one NUMA node */
    RM_PATH_SYS,  /* between NUMA nodes */
    RM_PATH_COUNT,
};

/* For field and option tables. The unknown's name is empty. */
extern const char *const rm_path_names[];

/* "PIX", or "unknown". */
const char *rm_path_name(enum rm_path path);

enum rm_tristate { RM_UNSEEN, RM_NO, RM_YES };
enum rm_link_layer { RM_LAYER_UNKNOWN, RM_LAYER_INFINIBAND, RM_LAYER_ETHERNET };
enum rm_port_state { RM_PORT_UNKNOWN, RM_PORT_DOWN, RM_PORT_INIT, RM_PORT_ACTIVE };
enum rm_role { RM_ROLE_FABRIC, RM_ROLE_OTHER };

/* For field tables, as above. */
extern const char *const rm_tristate_names[];
extern const char *const rm_link_layer_names[];
extern const char *const rm_port_state_names[];
extern const char *const rm_role_names[];

/* The position of a device or a bridge, and its link towards the CPU. */
struct rm_slot {
    const char *pci; /* "0000:1b:00.0" */
    int numa;        /* the kernel's number for the node */
    int bridge;      /* the parent, as an index into the host's bridges */
    int lanes, max_lanes;
    double gt_per_s, max_gt_per_s; /* for a GPU, the speed under load: it slows when idle */
    double stated_bytes_per_s;     /* from a source that gives neither lanes nor speed */
    const char *pci_id;            /* vendor and device: "15b3:1021" */
};

struct rm_bridge {
    struct rm_slot slot;
    bool is_switch; /* else a host bridge */
};

/* The model of a GPU of which only the maker is known. */
#define RM_SOME_AMD_GPU "AMD"

struct rm_gpu {
    struct rm_slot slot;
    const char *model, *uuid;
    const char *serial; /* of a live host's GPU; not stored */
    bool mig, mig_known;
    bool c2c;       /* as the source states it; rm_gpu_has_c2c also checks the model */
    bool hidden;    /* this process cannot use it: see rm_live_options.all_gpus */
    int cuda_index; /* CUDA's number for it in this process; -1 if read from a file */

    /* By the other GPU's index; read them with rm_host_nvlinks and rm_host_gpu_path. */
    uint8_t nvlinks[RM_MAX_GPUS], stated_paths[RM_MAX_GPUS];
};

/* One port. */
struct rm_nic {
    struct rm_slot slot;
    const char *name; /* the verbs device, or the PCI address where the source names none */
    int port;
    bool named;              /* `name` is a verbs device */
    enum rm_role role;       /* a rail that is down keeps its role: look at `state` too */
    const char *role_reason; /* why it is not a rail, as a phrase: "slower than the rails" */
    enum rm_port_state state;
    enum rm_link_layer layer;
    const char *subnet; /* on InfiniBand, its prefix and its manager's LID: "fe80::0000/1" */
    double gbps;
    int max_qps; /* the device's max_qp, known once a probe has opened it */
    const char *model, *firmware, *driver, *netdev;
    enum rm_tristate gpudirect;
    bool nvswitch_management; /* its card leads to the host's NVSwitches, and to no network */
    bool software;            /* Soft-RoCE or Soft-iWARP */
    bool virtual_function;    /* an SR-IOV function whose physical function is on this host */
    const char *physfn;       /* that function's PCI address */
    bool hidden;      /* listed, but this process may not open it; its role is then RM_ROLE_OTHER */
    bool data_direct; /* it reaches GPUs through a DMA function, and host memory cannot fill it */
    struct rm_slot dma; /* that function; its `pci` is NULL where it could not be identified */
    const char *place;  /* "FILE:LINE" where ibstat or a similar tool printed it; not stored */

    uint8_t stated_paths[RM_MAX_GPUS]; /* a matrix's cells, by GPU; read them with rm_host_path */
};

struct rm_numa {
    int id, socket;
    hwloc_bitmap_t cpus; /* those that may be used: empty on a memory-only node */
};

struct rm_core {
    int logical; /* hwloc's number on the whole machine, which a rankfile takes */
    hwloc_bitmap_t cpus;
};

/* The prefix of `source` for a host that was read live. */
#define RM_LIVE_SOURCE "this host"

struct rm_host {
    const char *name;             /* the host's own */
    const char *machine;          /* the built-in machine that it is, such as "azure-ndv5" */
    const char *source;           /* where the description came from, in words */
    const char *socket_interface; /* the front-end network interface */
    int nvlink_domain_gpus;       /* above gpu_count where NVLink spans hosts */
    bool nvlinks_known;           /* if false, zero links means unknown */
    const char *overlay;          /* the built-in machine or file applied to the live devices */
    bool paths_hidden;            /* a VM's flat tree: within a NUMA node, paths are unknown */

    struct rm_numa *numas;
    struct rm_core *cores;     /* each CPU is a core if hardware threads are unknown */
    struct rm_bridge *bridges; /* each after its parent */
    struct rm_gpu *gpus;       /* in PCI order, or a matrix's row order */
    struct rm_nic *nics;
    size_t numa_count, core_count, bridge_count, gpu_count, nic_count;

    struct rm_findings warnings;
    struct rm_names strings; /* owns all of the text above */
};

/* Accepts NULL. */
void rm_host_destroy(struct rm_host *host);

/* The path class from a GPU to a NIC, or to another GPU. Arguments index the host's arrays. */
enum rm_path rm_host_path(const struct rm_host *host, size_t gpu, size_t nic);
enum rm_path rm_host_gpu_path(const struct rm_host *host, size_t gpu, size_t other_gpu);

/* Whether a GPU and a NIC are under one PCIe switch, or may be by an unidentified DMA function. */
bool rm_host_is_close(const struct rm_host *host, size_t gpu, size_t nic);

/* The number of NVLinks (or XGMI links) between two GPUs, direct or through switches. */
int rm_host_nvlinks(const struct rm_host *host, size_t gpu, size_t other_gpu);

/* Where a NIC's traffic with GPUs enters the PCI tree: its DMA function if known, else its slot. */
const struct rm_slot *rm_nic_gpu_slot(const struct rm_nic *nic);

/* The class of the PCI route between any two slots, such as those of two NICs. */
enum rm_path rm_host_slot_path(const struct rm_host *host, const struct rm_slot *a,
                               const struct rm_slot *b);

/* The narrowest known PCIe link that data crosses between a GPU and a NIC. */
double rm_host_path_bytes_per_s(const struct rm_host *host, size_t gpu, size_t nic);

/* The one-way bandwidth of a slot's PCIe link. */
double rm_slot_bytes_per_s(const struct rm_slot *slot);

/* The lowest bridge above both slots, or -1. */
int rm_host_common_bridge(const struct rm_host *host, const struct rm_slot *a,
                          const struct rm_slot *b);

/* By the kernel's number. NULL if the host has no such node. */
const struct rm_numa *rm_host_numa(const struct rm_host *host, int id);

/* Whether two NUMA nodes are known to be on one socket. */
bool rm_host_same_socket(const struct rm_host *host, int numa, int other_numa);

/* The name that samples and flags use: "mlx5_0", or "mlx5_0/2" for a port past the first. */
const char *rm_host_nic_label(const struct rm_host *host, size_t nic);

/* By label, or as "mlx5_0:1". -1 if the host has no such port. */
int rm_host_find_nic(const struct rm_host *host, const char *label);

/* By PCI address, in any of its spellings. -1 if the host has no such GPU. */
int rm_host_find_gpu(const struct rm_host *host, const char *pci);

/* The GPU that CUDA numbers `cuda_index`, or -1. If CUDA's order is unknown, the host's is used. */
int rm_host_cuda_gpu(const struct rm_host *host, int cuda_index);

/* Whether a job can use the port: it is a rail, and is not known to be down. */
bool rm_nic_is_usable(const struct rm_nic *nic);

/* Whether two ports are of one card, and so share its PCIe link. */
bool rm_nic_same_card(const struct rm_nic *a, const struct rm_nic *b);

/* Whether two ports are one physical port: a virtual function counts as its physical one. */
bool rm_nic_same_port(const struct rm_nic *a, const struct rm_nic *b);

/* Whether NVLink-C2C joins the GPU to a Grace CPU. Its narrow PCIe link then carries no data. */
bool rm_gpu_has_c2c(const struct rm_gpu *gpu);
