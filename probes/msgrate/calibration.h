/* How many threads and outstanding messages it takes to load a NIC. */
#pragma once

#include "probes/engine/host_pairs.h"

struct rm_load_level {
    int threads, window;
    bool cpu_limited; /* the rate was still rising when the cores ran out */
};

/*
 * Doubles the threads, then the window, until the rate stops rising. `flows` has one flow for each
 * of all the host pairs. A member of `level` that is not zero stays as it is. Nothing is recorded.
 */
bool rm_calibrate(struct rm_host_pairs *pairs, const struct rm_flow *flows,
                  struct rm_load_level *level, struct rm_error *err);
