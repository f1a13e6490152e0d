/* What the ports' counters rose by, and how much of a run they were read over. */
#pragma once

#include "results/run.h"

/* One counter of one port, over the notes of every reading and every launch. */
struct rm_counter_sum {
    const struct rm_note *note; /* the first, which names the port and the counter */
    double rise;
    const char *stuck; /* why it cannot show the port's errors, or NULL */
};

/* The caller frees the array. */
struct rm_counter_sum *rm_counters_sum(const struct rm_run *run, size_t *count);

/* Records that the counters were read over every result that the run holds, or over none. */
bool rm_counters_mark(struct rm_run *run, bool read, struct rm_error *err);

/*
 * Iterates over the pair tests that came after the last reading. `*cursor` starts at 0, and NULL is
 * the end. Loopback tests count only in a run of one host, which has no others.
 */
const struct rm_sample *rm_counters_next_unread(const struct rm_run *run, size_t *cursor);
