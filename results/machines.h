/* The topologies of a run's hosts. Identical hosts share a snapshot, which is parsed once. */
#pragma once

#include "results/run.h"
#include "topologies/host.h"

/* Starts zeroed, and may serve several runs. */
struct rm_run_machines {
    struct rm_host **items; /* NULL for a snapshot that cannot be read */
    size_t count;
    struct rm_names addresses;
};

/* Borrowed; NULL if the host has none. Sets err the first time that a snapshot cannot be read. */
const struct rm_host *rm_run_machine(struct rm_run_machines *machines, const struct rm_run *run,
                                     const char *host, struct rm_error *err);
const struct rm_host *rm_run_snapshot(struct rm_run_machines *machines, const json_t *snapshot,
                                      struct rm_error *err);
void rm_run_machines_clear(struct rm_run_machines *machines);
