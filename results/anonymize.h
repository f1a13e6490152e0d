/* Keeps what is known to be harmless in a run's records, so that the run can be shared. */
#pragma once

#include "results/run.h"

struct rm_anonymizer;

/* Learns the run's names. The caller destroys the result. */
struct rm_anonymizer *rm_anonymizer_create(struct rm_run *run);

/*
 * A new copy of a record, or NULL for one of an unknown kind. Unknown keys are dropped, and any
 * other text gets a placeholder. Equal texts get the same one, so the run is judged as before.
 */
json_t *rm_anonymize_record(struct rm_anonymizer *anonymizer, json_t *record);

/* Accepts NULL. */
void rm_anonymizer_destroy(struct rm_anonymizer *anonymizer);
