/*
 * The kernel's view of this process and of its ancestors. These are bare system calls, because
 * hwloc binds only after a discovery that costs more than the rest of `exec --plan`.
 */
#pragma once

#include <hwloc/bitmap.h>
#include <sys/types.h>

#include "base/error.h"

/* Zeroed if the process cannot be seen. */
struct rm_process {
    char name[16];
    pid_t parent;
};

struct rm_process rm_process_read(pid_t pid);

/*
 * Whether the process started with this variable and, unless `value` is NULL, with this value.
 * False if its environment cannot be read.
 */
bool rm_process_has_variable(pid_t pid, const char *name, const char *value);

/* A pid of 0 means this process. On failure `cpus` stays as it was. */
bool rm_process_affinity(pid_t pid, hwloc_bitmap_t cpus);

/* Restricts `cpus` to those that the cpuset lets this process run on. */
void rm_affinity_keep_reachable(hwloc_bitmap_t cpus);

enum rm_memory_policy { RM_MEMORY_PREFER, RM_MEMORY_BIND, RM_MEMORY_NONE };

/* Both persist across exec, and set errno on failure. */
bool rm_bind_cpus(hwloc_const_bitmap_t cpus);
bool rm_bind_memory(int numa, enum rm_memory_policy policy);

/* Reports errno after a failed exec, and returns the exit status that a shell would. */
int rm_cannot_run(const char *program, struct rm_error *err);
