/* How this process was started, and what must be set up before MPI starts. */
#pragma once

#include <sys/types.h>

#include "base/error.h"

struct rm_launch {
    const char *launcher; /* NULL if no launcher started it beside other processes */
    int rank;
    int size; /* -1 if the launcher does not say */
};

struct rm_launch rm_launch_detect(void);

/* The nearest ancestor that is Open MPI's mpirun or, if `or_daemon`, one of its daemons; or 0. */
pid_t rm_launch_find_ancestor(bool or_daemon);

#define RM_FOR_ANOTHER_MPI                                                                         \
    "For another MPI, build railmap from its source: cmake -S . -B build "                         \
    "-DMPI_C_COMPILER=mpicc && cmake --build build"

/* Call it before any function of MPI. It can fail on one host and succeed on the others. */
bool rm_launch_load_mpi(struct rm_error *err);

/* Fails if MPI counts other processes than the launcher started, because the two do not match. */
bool rm_launch_check_size(const struct rm_launch *launch, int mpi_size, struct rm_error *err);

/*
 * Keeps MPI's own messages off the measured fabric, by using TCP on one front-end interface. It
 * leaves the user's variables alone, and interfaces that Open MPI's files configure, because Open
 * MPI turns TCP off if it gets both an include list and an exclude list.
 */
void rm_launch_tune_mpi(bool interfaces_configured);

/*
 * Call it just before aborting. Open MPI's mpirun then waits for every host's daemon, and waits for
 * a vanished host until TCP times out, while the allocation idles. If mpirun is an ancestor of this
 * process, this forks a child that kills mpirun if it is still running after 15 s.
 */
void rm_launch_bound_abort(void);

enum { RM_HOST_NAME_BYTES = 256 };

/*
 * This host's name, in full or without its domain as schedulers write it; or $RAILMAP_HOST_NAME,
 * for a pod that should go by its node's name. The caller frees it.
 */
char *rm_launch_host_name(bool full);
