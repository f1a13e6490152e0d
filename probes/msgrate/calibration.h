/* How many threads and outstanding messages it takes to load a NIC. */
#pragma once

#include "probes/engine/host_pairs.h"

struct rm_load_level {
    int threads, window;
    bool cpu_limited;  /* more threads, or a larger window, might have raised the rate */
    bool small_window; /* the caller's window did limit it */
};

/*
 * Doubles the threads, then the window, until the rate stops rising: at few QPs, and again at many.
 * `flows` has one flow for each of all the host pairs, at the sweep's largest count. Threads or a
 * window that are not zero stay as they are. No sample is added.
 */
bool rm_calibrate(struct rm_host_pairs *pairs, const struct rm_flow *flows,
                  struct rm_load_level *level, struct rm_error *err);
