/* How this process was started, and what must be set up before MPI starts. */
#pragma once

#include <stdbool.h>

struct rm_launch {
    const char *launcher; /* NULL if no launcher started it beside other processes */
    int rank;
    int size; /* -1 if the launcher does not say */
};

struct rm_launch rm_launch_detect(void);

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
