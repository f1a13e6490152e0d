/* The facts that `railmap doctor` checks, beyond the topology. Gathering them needs no root. */
#pragma once

#include <jansson.h>

#include "base/variables.h"
#include "topologies/live/gids.h"
#include "topologies/live/gpu_health.h"

enum rm_iommu { RM_IOMMU_UNSEEN, RM_IOMMU_OFF, RM_IOMMU_PASSTHROUGH, RM_IOMMU_TRANSLATING };

struct rm_port_facts {
    enum rm_tristate opens;
    const char *open_fault; /* why it does not open */
    enum rm_tristate dmabuf;
    enum rm_gid_kind gid; /* the best in its table */
    int gid_index;
    enum rm_gid_kind chosen_gid; /* the one at NCCL_IB_GID_INDEX */

    bool pkeys_seen;
    int pkey;            /* the one that NCCL uses, or -1 if the table has no such entry */
    int full_pkey_index; /* NCCL's if that is a full member, else the first that is, or -1 */
    enum rm_tristate data_direct; /* the driver names the port's DMA function */
};

enum { RM_PKEY_PARTITION_BITS = 0x7fff };

struct rm_interface {
    const char *name;
    bool up, has_address;
};

struct rm_facts {
    const char *kernel, *gpu_driver, *rdma_driver; /* versions */
    bool virtual_machine;

    bool verbs_library;
    const char *verbs_fault;     /* why it did not load */
    struct rm_port_facts *ports; /* one for each of the host's NICs */
    bool data_direct_library;    /* libmlx5 has the calls for it */
    long pkey_index;             /* the one that NCCL uses */

    struct rm_gpu_health *gpus; /* one for each of the host's GPUs */

    size_t bare_adapters; /* InfiniBand, ConnectX or EFA cards with no verbs device */

    enum rm_tristate acs;   /* a bridge above a GPU or a rail redirects peer-to-peer traffic */
    const char *acs_bridge; /* the first that does */
    enum rm_iommu iommu;
    bool peermem;
    enum rm_tristate gpu_dmabuf;   /* the GPU driver can export its memory */
    enum rm_tristate peer_mapping; /* NVIDIA's driver has PeerMappingOverride */
    bool gdrcopy;

    double memlock_bytes;  /* infinite if there is no limit */
    bool memlock_exempt;   /* this process has CAP_IPC_LOCK */
    double shm_free_bytes; /* in /dev/shm */

    struct rm_interface *interfaces;
    size_t interface_count;

    const char *topology_file;       /* the bytes of NCCL_TOPO_FILE */
    const char *topology_file_fault; /* why it is set and could not be read */
    bool topology_file_is_special;

    struct rm_variables settings; /* as NCCL sees them, the whole environment included */
    struct rm_names strings;
};

/* `host` is the live host. The caller destroys the result. */
struct rm_facts *rm_facts_gather(const struct rm_host *host);

/* Accepts NULL. */
void rm_facts_destroy(struct rm_facts *facts);

/* {"kernel", "versions": {...}, "settings": {...}}, with only the network libraries' settings. */
json_t *rm_facts_to_json(const struct rm_facts *facts);
