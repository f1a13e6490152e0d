/* How hard a run loaded the links above each port. */
#pragma once

#include "results/run.h"

struct rm_fabric;

/* The links of one rail that leave a port's leaf, or its pod. */
enum rm_load_tier { RM_LOAD_LEAF, RM_LOAD_POD, RM_LOAD_COUNT };

struct rm_loads {
    const struct rm_fabric *fabric; /* a port that it lacks shares its links with its whole rail */
    struct rm_names links;
    size_t *peaks;
};

/*
 * Counts the pair tests of each round, failed ones too. A round counts on some links only if a
 * transfer over them reached `least_bytes_per_s`, which may be NaN. Borrows the fabric, which may
 * be NULL. The caller clears the result.
 */
struct rm_loads rm_loads_of(const struct rm_run *run, const struct rm_fabric *fabric,
                            double least_bytes_per_s);
void rm_loads_clear(struct rm_loads *loads);

/* The most transfers that crossed those links at once, in one direction. */
size_t rm_loads_peak(const struct rm_loads *loads, struct rm_port_name port,
                     enum rm_load_tier tier);
