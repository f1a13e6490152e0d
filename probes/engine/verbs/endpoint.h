/* The parts of an endpoint, shared by the files of this folder. */
#pragma once

#include "probes/engine/verbs/engine.h"
#include "probes/engine/verbs/mlx5/arena.h"
#include "probes/engine/verbs/port.h"

/* What one posting thread owns. QP number i belongs to thread i % thread_count. */
struct rm_thread_queues {
    struct ibv_td *thread_domain; /* a private doorbell, where the device has them */
    struct ibv_pd *parent_domain;
    struct ibv_cq *cq;
    struct rm_arena_user arena_user;
    struct rm_kernel_mailbox *mailbox; /* where a GPU posts */
};

struct rm_queues {
    struct rm_thread_queues *per_thread;
    int thread_count;
    int burst;
    int chains; /* outstanding over all threads: the window, in chains of `burst` messages */
    struct ibv_qp **qps;
    int count;
    bool extended; /* the QPs support ibv_wr_* calls */
    int inline_bytes;
    enum rm_poster_kind poster; /* who really posts */
    struct rm_arena *arena;     /* holds the rings, unless verbs posts */
};

/* The source and then the sink, each of `slots` messages. QP number i uses slot i % slots. */
struct rm_buffers {
    struct rm_memory memory;
    struct rm_memory bounce; /* the host buffer that the NIC uses, if `memory` is staged */
    struct ibv_mr *region;
    enum rm_access access;
    struct rm_failure no_data_direct; /* why a slower way to the GPU was taken */
    size_t slots, stride_bytes, sink_offset;
};

struct rm_cm;

struct rm_endpoint {
    struct rm_verbs_port port;
    bool software;
    struct ibv_pd *domain;
    struct rm_end_request request;
    struct rm_queues queues;
    struct rm_buffers buffers;
    const char *poster_pci; /* of the GPU that posts */
    struct rm_cm *cm;       /* NULL unless it connects through librdmacm */
};

/* The peer's connection info. */
struct rm_peer {
    struct rm_address address;
    uint64_t source, sink;
    uint32_t key;
    const json_t *qp_numbers; /* of its new QPs */
    const json_t *listener;
};

/* queues.c */
void rm_queues_plan(struct rm_endpoint *endpoint, int threads);
bool rm_queues_grow(struct rm_endpoint *endpoint, struct rm_task *task);
void rm_queues_clear(struct rm_queues *queues);

/* mlx5/provider.c: whether this machine can write the device's rings itself. */
bool rm_mlx5_is_supported(const struct rm_device *device);

/* mlx5/post_gpu.c: shows the arena to the GPU that posts. Call it after the queues have grown. */
bool rm_gpu_map_queues(struct rm_endpoint *endpoint, struct rm_error *err);

/* buffers.c */
bool rm_buffers_prepare(struct rm_endpoint *endpoint, const struct rm_memory_location *location,
                        struct rm_failure *failure);
void rm_buffers_clear(struct rm_buffers *buffers);

/* The start of the memory that the NIC reaches. */
char *rm_buffers_base(const struct rm_buffers *buffers);

/* A sentence on the memlock limit if that may explain the error, else `otherwise`. */
struct rm_remedy {
    char text[160];
};
struct rm_remedy rm_memlock_remedy(int cause, const char *otherwise);

/* connect.c */
bool rm_connect_directly(struct rm_endpoint *endpoint, const struct rm_peer *peer,
                         struct rm_task *task);

/* Whether the flow has a service level of its own, in place of the job's. */
bool rm_connect_sets_level(const struct rm_endpoint *endpoint);

/* Sets what both ways of connecting share: MTU, timers, read depths and the service level. */
void rm_connect_tune(const struct rm_endpoint *endpoint, const struct rm_peer *peer,
                     struct ibv_qp_attr *attr);
bool rm_connect_move(struct ibv_qp *qp, struct ibv_qp_attr *attr, int mask,
                     struct rm_failure *failure);

/* rdmacm.c: the end with bit 0 set listens, and the other connects to it. */
struct rm_cm *rm_cm_create(const struct rm_endpoint *endpoint, struct rm_failure *failure);
json_t *rm_cm_to_json(const struct rm_cm *cm);
bool rm_cm_connect(struct rm_endpoint *endpoint, const struct rm_peer *peer, struct rm_task *task);
void rm_cm_destroy(struct rm_cm *cm);

/* traffic.c */
bool rm_traffic_run(struct rm_endpoint *endpoint, const struct rm_peer *peer,
                    const hwloc_const_bitmap_t *cores, double margin_s, struct rm_task *task);
