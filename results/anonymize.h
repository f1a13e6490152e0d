/* Replaces what identifies a cluster in a run's records, so that the run can be shared. */
#pragma once

#include "results/run.h"

struct rm_anonymizer;

/* Learns the names of the run's hosts and switches. The caller destroys the result. */
struct rm_anonymizer *rm_anonymizer_create(const struct rm_run *run);

/*
 * Returns a copy without those names, GUIDs, GIDs, UUIDs, network addresses or users' paths. A name
 * always gets the same placeholder, so the run still shows which ports were paired.
 */
json_t *rm_anonymize_json(struct rm_anonymizer *anonymizer, json_t *value);

/* Accepts NULL. */
void rm_anonymizer_destroy(struct rm_anonymizer *anonymizer);
