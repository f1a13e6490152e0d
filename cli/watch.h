/* Runs a command as a child, and watches what it does with this host's NICs. */
#pragma once

#include <sys/types.h>

#include "diagnosis/observation.h"
#include "topologies/host.h"

struct rm_watch_options {
    const struct rm_host *host;
    char *const *command; /* NULL-terminated */
    pid_t root;           /* every process below it belongs to the job */
    double interval_s;
};

/*
 * Returns when the command has ended, with its wait status in `status`, and passes signals on to
 * it until then. False if it could not be started, with the reason in errno.
 */
bool rm_watch(const struct rm_watch_options *options, struct rm_observation *observation,
              int *status);
