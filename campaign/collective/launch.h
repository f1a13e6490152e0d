/* One launch of the collective: its options, and the entry point that needs MPI. */
#pragma once

#include "base/options.h"
#include "campaign/collective/results.h"

/* Indexed by enum rm_collective_library. */
extern const char *const rm_collective_library_choices[];

enum rm_collective_library { RM_LIBRARY_ALL, RM_LIBRARY_MPI, RM_LIBRARY_NCCL };

enum { RM_COLLECTIVE_MAX_BYTES = 1 << 30 };

struct rm_collective_options {
    const char *output;
    struct rm_counts sizes;
    int op; /* 0 for both, else one more than an rm_collective_op */
    enum rm_collective_library library;
    double duration_s, timeout_s;
    int repeats;
    bool no_tcp, json;
};

/* Runs on every rank, and returns the exit status. Only the first rank prints, or sets err. */
int rm_collective_launch(const struct rm_collective_options *options, struct rm_error *err);
