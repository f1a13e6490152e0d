/* Watches what a command, or a job that already runs, does with this host's NICs. */
#pragma once

#include <sys/types.h>

#include "base/options.h"
#include "diagnosis/observation.h"
#include "topologies/host.h"

struct rm_watch_options {
    const struct rm_host *host;
    char *const *command;   /* NULL-terminated; NULL for a job that already runs */
    struct rm_counts roots; /* every process below these belongs to the job */
    double interval_s;
};

/*
 * Returns when the command has ended, with its wait status in `status`, and passes signals on to
 * it until then. False if it could not be started, with the reason in errno.
 */
bool rm_watch(const struct rm_watch_options *options, struct rm_observation *observation,
              int *status);

/* Returns after `duration_s`, or when all the roots have ended. It only reads. */
void rm_watch_running(const struct rm_watch_options *options, double duration_s,
                      struct rm_observation *observation);
