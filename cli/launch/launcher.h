/* Detects this process's launcher, local rank and allocation. */
#pragma once

#include <hwloc/bitmap.h>
#include <sys/types.h>

#include "base/error.h"

struct rm_launcher_kind;

struct rm_launcher {
    const struct rm_launcher_kind *kind; /* NULL if there is none */
    const char *name;
    int rank, size;      /* on this host; -1 if unknown */
    const char *setting; /* a variable to set to 0 so that MPI does not rebind; may be NULL */
};

/* Finds the innermost launcher. Fails if its rank variable is not a number. */
bool rm_launcher_detect(struct rm_launcher *launcher, struct rm_error *err);

/* Whether the variable comes unchanged from the launcher, and so is the same in all ranks. */
bool rm_launcher_shares(const struct rm_launcher *launcher, const char *variable);

/* The launcher's process on this host: the nearest ancestor with no rank variable; or -1. */
pid_t rm_launcher_process(const struct rm_launcher *launcher);

/* The CPUs that this host's ranks share. */
struct rm_allocation {
    hwloc_bitmap_t cpus;
    bool own; /* these are only this rank's CPUs, because the others' are unknown or unreachable */
};

/*
 * Returns the inherited affinity, widened to undo the launcher's binding, but never beyond the
 * job's allocation. The caller frees `cpus`.
 */
struct rm_allocation rm_launcher_allocation(const struct rm_launcher *launcher);

/* The launcher that a command line runs, such as "torchrun"; or NULL. `words` ends with NULL. */
const char *rm_launcher_run_by(char *const *words);
