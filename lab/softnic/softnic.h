/*
 * Plays the kernel and a ConnectX NIC under the real libibverbs and libmlx5. tests/soft_nic.py sets
 * it up. The devices and their ports are those of the sysfs tree at $SYSFS_PATH. Processes that
 * name the same file in $SOFTNIC_FABRIC reach each other.
 *
 * It executes RDMA writes and reads on reliable connections, in the thread that polls the CQ. One
 * thread at a time may use a CQ and its QPs. It has no receives, events, rdma_cm, DEVX, DC or
 * port counters. Each protection domain gets the whole pace, so transfers do not compete for a
 * link. knobs.def lists the pace, the QP cache, the limits and the faults.
 *
 * A wrong key, range, protection domain or access right gives mlx5's error completion, and later
 * requests are flushed. A request runs out of retries if its peer QP is missing or not connected
 * back, if the LID, GID, PSN, subnet or partition is wrong, or if both ports are limited members.
 *
 * It cannot show a missing barrier in direct posting (direct.h). tests/support/cuda/launch.c runs
 * the GPU's posting kernel on it from CPU threads.
 *
 * The engine's unit tests link it, and command tests preload it:
 *
 *     hosts = [soft_nic(plain_host(tmp_path / name, "Ethernet"), cache=700) for name in "ab"]
 *     mpirun(hosts, CAMPAIGN, "-o", tmp_path / "run")     # passes, with a knee at 700 QPs
 */
#pragma once

#include <rdma/ib_user_verbs.h>
#include <stdatomic.h>

enum { SOFTNIC_MAX_DEVICES = 64 };

struct softnic_knobs {
#define KNOB(member, variable) double member;
#include "lab/softnic/knobs.def"
#undef KNOB
};

/* What this process has done. */
struct softnic_counts {
    atomic_long open_qps, created_qps;
    atomic_long queue_bytes;   /* the pages of the open QPs' send queues */
    atomic_long own_doorbells; /* open CQs whose QPs have a thread domain's doorbell register */
    atomic_long lagged;        /* requests that waited for `lag_s` */

    /* These are added as QPs are destroyed, which keeps shared counters out of the posting path. */
    atomic_long executed, used_qps;
    atomic_long misses; /* turns to a QP that was not in the cache */

    /* For each device, the last request that made a QP ready to send. */
    struct ib_uverbs_modify_qp connected[SOFTNIC_MAX_DEVICES];
};

/* The knobs start from the environment. A linked test may change them between transfers. */
extern struct softnic_knobs softnic;
extern struct softnic_counts softnic_counts;

/* For what a NIC could not report, and for what this one does not implement. */
_Noreturn void softnic_die(const char *why);
