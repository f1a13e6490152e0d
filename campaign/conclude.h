/* The end of a campaign: the model, the diagnosis with its host lists, and the report. */
#pragma once

#include <sys/types.h>

#include "base/command.h"
#include "results/runs.h"

/* Writes them into the run's folder, prints the verdict, and returns its exit status. */
int rm_conclude(const struct rm_runs *runs, struct rm_error *err);

/* Only prints the verdict, and returns its exit status. */
int rm_conclude_verdict(const struct rm_runs *runs);

/* The same as rm_conclude, for a run that was cut short. */
extern const struct rm_command rm_conclude_command;

/*
 * Starts a process that concludes the run if this one dies first: mpirun kills a second after its
 * SIGTERM, and MPI may abort with no warning. 0 if it could not be started.
 */
pid_t rm_watchdog_start(const char *folder);

/* Accepts 0. */
void rm_watchdog_stop(pid_t watchdog);
