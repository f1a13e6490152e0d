/* A host as JSON: what `railmap show --json` prints, and what runs, models and plans carry. */
#pragma once

#include <jansson.h>

#include "topologies/host.h"

#define RM_SNAPSHOT_FORMAT "railmap-topology"
#define RM_SNAPSHOT_VERSION 1

/* Writes every member of the host. The caller releases the result. */
json_t *rm_host_to_json(const struct rm_host *host);

/* The same without the host's name and its GPUs' UUIDs, so that identical hosts give equal JSON. */
json_t *rm_host_to_anonymous_json(const struct rm_host *host);

/* The caller destroys the result. NULL on failure, with the reason in err. */
struct rm_host *rm_host_from_json(const json_t *snapshot, struct rm_error *err);
