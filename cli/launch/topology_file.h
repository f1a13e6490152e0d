/*
 * The NCCL_TOPO_FILE of a rank on a VM that hides its PCIe switches: an absolute path, which the
 * caller frees. NULL if NCCL needs none or has one by `settings`, and NULL with a warning if this
 * host lacks the file or NCCL could not parse it.
 */
#pragma once

#include "base/variables.h"
#include "planner/saved_plan.h"

/* The file that --topo gave as `source`, or that this snapshot was made with. */
char *rm_topology_file_of_source(const struct rm_variables *settings, const struct rm_host *host,
                                 const char *source, struct rm_findings *warnings);

/* The file beside `plan_path`, or else the one that the plan records. */
char *rm_topology_file_of_plan(const struct rm_variables *settings, const char *plan_path,
                               const struct rm_saved_plan *saved, struct rm_findings *warnings);
