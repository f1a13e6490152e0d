#include "cli/launch/process.h"

#include <errno.h>
#include <limits.h>
#include <linux/mempolicy.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/alloc.h"
#include "topologies/host.h"
#include "topologies/live/sysfs.h"

enum { WORD_BITS = sizeof(unsigned long) * CHAR_BIT, CPU_WORDS = RM_MAX_CPUS / WORD_BITS };

struct rm_process rm_process_read(pid_t pid)
{
    struct rm_sysfs_text stat = rm_sysfs_read(rm_sysfs_path("/proc/%d", (int)pid).text, "stat");
    const char *open = strchr(stat.text, '('), *close = strrchr(stat.text, ')');
    struct rm_process process = { 0 };

    /* "PID (NAME) STATE PARENT ...", where the name may hold anything. */
    if (open && close > open && strlen(close) > strlen(") S ")) {
        memcpy(process.name, open + 1,
               RM_MIN((size_t)(close - open - 1), sizeof(process.name) - 1));
        process.parent = (pid_t)strtol(close + strlen(") S "), NULL, 10);
    }
    return process;
}

bool rm_process_has_variable(pid_t pid, const char *name, const char *value)
{
    FILE *file = fopen(rm_sysfs_path("/proc/%d/environ", (int)pid).text, "re");
    char *entry = NULL;
    size_t capacity = 0, length = strlen(name);
    bool found = false;

    while (file && getdelim(&entry, &capacity, '\0', file) > 0)
        if (strncmp(entry, name, length) == 0 && entry[length] == '=')
            found = !value || strcmp(entry + length + 1, value) == 0;
    free(entry);
    if (file)
        fclose(file);
    return found;
}

bool rm_process_affinity(pid_t pid, hwloc_bitmap_t cpus)
{
    unsigned long words[CPU_WORDS];

    if (sched_getaffinity(pid, sizeof(words), (cpu_set_t *)words) != 0)
        return false;
    hwloc_bitmap_from_ulongs(cpus, CPU_WORDS, words);
    return true;
}

bool rm_bind_cpus(hwloc_const_bitmap_t cpus)
{
    unsigned long words[CPU_WORDS];

    hwloc_bitmap_to_ulongs(cpus, CPU_WORDS, words);
    return sched_setaffinity(0, sizeof(words), (const cpu_set_t *)words) == 0;
}

/* Tries the mask and reads back what the kernel allowed, which needs no cgroup files. */
void rm_affinity_keep_reachable(hwloc_bitmap_t cpus)
{
    hwloc_bitmap_t before = rm_allocated(hwloc_bitmap_alloc());

    if (rm_process_affinity(0, before) && !hwloc_bitmap_isequal(before, cpus)) {
        rm_bind_cpus(cpus);
        rm_process_affinity(0, cpus);
        rm_bind_cpus(before);
    }
    hwloc_bitmap_free(before);
}

bool rm_bind_memory(int numa, enum rm_memory_policy policy)
{
    unsigned long nodes[RM_MAX_NUMA_NODES / WORD_BITS + 1] = { 0 };

    if (policy == RM_MEMORY_NONE || numa < 0 || numa >= RM_MAX_NUMA_NODES)
        return true;
    nodes[numa / WORD_BITS] = 1UL << (numa % WORD_BITS);
    /* The kernel reads only maxnode - 1 bits of the mask. */
    return syscall(SYS_set_mempolicy, policy == RM_MEMORY_BIND ? MPOL_BIND : MPOL_PREFERRED, nodes,
                   (unsigned long)numa + 2) == 0;
}

int rm_cannot_run(const char *program, struct rm_error *err)
{
    enum { CANNOT_EXECUTE = 126, NOT_FOUND = 127 };
    int status = errno == ENOENT ? NOT_FOUND : CANNOT_EXECUTE;

    rm_fail(err, "cannot run %s: %s", program, strerror(errno));
    return status;
}
