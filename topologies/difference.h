/* How two hosts differ. A value that is unknown on either host is not a difference. */
#pragma once

#include "topologies/host.h"

/* Combined with |. */
enum rm_host_aspect {
    RM_ASPECT_LAYOUT = 1,   /* the GPUs and rails, with their NUMA nodes and paths */
    RM_ASPECT_CPUS = 2,     /* the CPUs that may be used */
    RM_ASPECT_LINKS = 4,    /* port state and rate, PCIe width and speed, MIG */
    RM_ASPECT_FIRMWARE = 8, /* firmware and driver */
    RM_ASPECT_ALL = 15,
};

struct rm_host_change {
    enum rm_host_aspect aspect;
    const char *subject; /* "mlx5_0" or "GPU 3"; NULL for the whole host */
    int nic;             /* the subject among the later host's NICs, or -1 */
    const char *what;    /* "firmware", "PCIe width" */
    const char *before, *after;
};

/* Starts zeroed. */
struct rm_host_changes {
    struct rm_host_change *items;
    size_t count;
    struct rm_names strings;
};

/* Adds every difference in the chosen aspects. */
void rm_host_compare(const struct rm_host *before, const struct rm_host *after, unsigned aspects,
                     struct rm_host_changes *changes);
void rm_host_changes_clear(struct rm_host_changes *changes);

/* Whether the hosts differ in none of the chosen aspects, apart from the names of their NICs. */
bool rm_host_alike(const struct rm_host *one, const struct rm_host *other, unsigned aspects);

/*
 * The first few differences as a phrase, "GPU count was 8, is 4; mlx5_0 rail was present, is
 * missing", which the caller frees. NULL if there is none.
 */
char *rm_host_difference(const struct rm_host *before, const struct rm_host *after,
                         unsigned aspects);
