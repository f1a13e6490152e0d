/*
 * A verbs device in user space, for LD_PRELOAD or for linking before libibverbs. A request
 * completes as it is posted, so a program's rate on it is the rate of the program's own loop. It
 * enforces queue depths and QP states. It has no receives, events, sysfs entry or rdma_cm, and
 * threads must not share a CQ.
 *
 * A linked test sets the knobs directly. Otherwise those with a variable's name come from there.
 */
#pragma once

#include <infiniband/verbs.h>
#include <stdatomic.h>
#include <stdbool.h>

enum { NULLVERBS_MOST_DEVICES = 8, NULLVERBS_TABLE = 4, NULLVERBS_HIT_NS = 1000 };

struct nullverbs_port {
    bool down, ethernet, needs_grh;
    int lid, manager_lid;
    enum ibv_mtu mtu;
    uint16_t pkeys[NULLVERBS_TABLE];
    struct ibv_gid_entry gids[NULLVERBS_TABLE]; /* an all-zero GID is an empty entry */
};

struct nullverbs_knobs {
    long devices;  /* NULLVERBS_DEVICES: null0, null1, ...; one by default */
    long qp_limit; /* NULLVERBS_QP_LIMIT: creating a QP fails while this many exist */

    /*
     * NULLVERBS_CACHE: a known knee. A message takes 1 us, and turning to a QP that was not among
     * the thread's last so many visited takes 2 us more.
     */
    long cache;

    long deliver;  /* NULLVERBS_DELIVER: requests move their bytes, within this process */
    long corrupt;  /* NULLVERBS_CORRUPT: and the last bit of each arrives flipped */
    long stall;    /* NULLVERBS_STALL: nothing ever completes */
    long lag;      /* the first QP to use a CQ completes a request only once in so many polls */
    long refuse;   /* NULLVERBS_REFUSE: every request completes with "retries exceeded" */
    long no_calls; /* NULLVERBS_NO_CALLS: QPs cannot have the ibv_wr_* interface */
    long lockable; /* NULLVERBS_LOCKABLE: the most bytes in one registration */
    long dropped_levels; /* a bit for each service level on which no request gets through */
    struct nullverbs_port ports[NULLVERBS_MOST_DEVICES]; /* NULLVERBS_DOWN=1 downs the first */
};

/* What the device has seen. */
struct nullverbs_counts {
    atomic_long open_qps, created_qps, thread_domains;
    atomic_long queue_bytes; /* that mlx5 would lock for the open QPs */

    /* Added as QPs are destroyed, which keeps shared counters out of the posting path. */
    atomic_long posted, used_qps;
    atomic_long misses; /* turns to a QP that was not in the cache */
    atomic_long lagged; /* completions of a QP that lags */
};

extern struct nullverbs_knobs nullverbs;
extern struct nullverbs_counts nullverbs_counts;

/* What the calling process last set on any QP of the device. Read it while nothing connects. */
extern struct ibv_qp_attr nullverbs_last_attr[NULLVERBS_MOST_DEVICES];

/* Back to one healthy InfiniBand device, with nothing counted. */
void nullverbs_reset(void);

/* Between its own files. */
int nullverbs_device_number(const struct ibv_context *context);
struct ibv_qp *nullverbs_create_qp(struct ibv_context *context, struct ibv_qp_init_attr_ex *attr);
extern const struct ibv_context_ops nullverbs_ops;
