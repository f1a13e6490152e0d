/* Whether a plan fits this host, by a few reads of sysfs, and discovery only if its NICs differ. */
#pragma once

#include "planner/saved_plan.h"

/*
 * `cpus` are the CPUs that the job may use. If the plan does not fit, err says what differs. If it
 * does, its rails now have this host's names.
 */
bool rm_saved_plan_fits(struct rm_saved_plan *plan, hwloc_const_bitmap_t cpus,
                        struct rm_error *err);

/* Takes over a loaded topology, or NULL, and returns it with this host's names for its ports. */
struct rm_host *rm_host_take_local_names(struct rm_host *host);

/* Whether this host has every CPU of a topology that was loaded from a file or built in. */
bool rm_host_cpus_are_here(const struct rm_host *host);

/* The first rail of the placement that this host lacks, or NULL. */
const char *rm_placement_missing_device(const struct rm_placement *placement,
                                        const struct rm_host *host);
