/* The NCCL_TOPO_FILE of a rank on a VM that hides its PCIe switches. */
#pragma once

#include "cli/launch/binding.h"
#include "topologies/host.h"

/* Both do nothing if NCCL has a file already. `settings` is from rm_nccl_settings. */

/* Names the file that --topo gave as `source`, or that this snapshot was made with. */
void rm_binding_use_source_file(struct rm_binding *binding, const struct rm_variables *settings,
                                const struct rm_host *host, const char *source);

/* Names the file beside `plan_path`, or else `recorded`. Warns if this host has neither. */
void rm_binding_use_plan_file(struct rm_binding *binding, const struct rm_variables *settings,
                              const char *plan_path, const char *recorded);
