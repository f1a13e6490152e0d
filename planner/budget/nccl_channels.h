/* How many channels a communicator of NCCL has (graph/connect.cc, graph/paths.cc). */
#pragma once

#include "planner/budget/nccl_host.h"

struct rm_nccl_channels {
    int per_device; /* of rings and trees */
    int per_peer;   /* of sends and receives */
    bool used[RM_NCCL_MAX_DEVICES];
    bool switched;  /* NVLink joins every pair of its local GPUs */
    bool confirmed; /* NCCL's graph search was run for a machine of this kind */
};

/* Chooses the group's devices, and fills `channels`. False if the group opens no QPs. */
bool rm_nccl_channels(struct rm_tally *tally, const struct rm_comm *comm,
                      struct rm_nccl_channels *channels);
