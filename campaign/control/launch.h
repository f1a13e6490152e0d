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
 * Keeps MPI's own messages off the fabric that is to be measured: TCP, on one front-end interface.
 * It keeps the variables that the user has set, and interfaces that Open MPI's files configure:
 * given both a list to use and one to avoid, Open MPI turns TCP off.
 */
void rm_launch_tune_mpi(bool interfaces_configured);

/*
 * Call it just before aborting. Open MPI's mpirun then waits for every host's daemon, and for one
 * that has vanished that lasts until TCP gives up, with the whole allocation idle. If this process
 * descends from mpirun, it leaves a process behind that ends mpirun if it has not ended in 15 s.
 */
void rm_launch_bound_abort(void);

enum { RM_HOST_NAME_BYTES = 256 };

/*
 * This host's name without its domain, as schedulers write it; or $RAILMAP_HOST_NAME, for a pod
 * that should go by its node's name. The caller frees it.
 */
char *rm_launch_host_name(void);
