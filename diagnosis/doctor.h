/* What a host, container or job step has and lacks, judged from facts gathered earlier. */
#pragma once

#include <jansson.h>

#include "topologies/facts.h"

struct rm_doctor {
    struct rm_findings checks; /* the subject is a port, a GPU or a variable */
    enum rm_severity verdict;  /* the worst severity of any check */
};

/*
 * The caller destroys the result. For this host:
 *     host = rm_host_live(&(struct rm_live_options){ .all_gpus = true }, err);
 *     facts = rm_facts_gather(host);
 */
struct rm_doctor *rm_doctor_examine(const struct rm_host *host, const struct rm_facts *facts);

/*
 * Adds what the ports' counters show since the state in `path` was saved, and replaces that state.
 * False if the file is no state or cannot be written. The checks are added even then.
 */
bool rm_doctor_recall(struct rm_doctor *doctor, const struct rm_host *host, const char *path,
                      struct rm_error *err);

/* The checks in Prometheus's text format. The caller frees it. */
char *rm_doctor_to_metrics(const struct rm_doctor *doctor);

/* Accepts NULL. */
void rm_doctor_destroy(struct rm_doctor *doctor);

/* {"format", "version", "verdict", "checks": [{"id", "subject", "status", "message", "remedy"}]} */
json_t *rm_doctor_to_json(const struct rm_doctor *doctor);

/* An array of the checks that did not pass, in the same form. */
json_t *rm_doctor_problems_to_json(const struct rm_doctor *doctor);

/* Adds the checks of such an array, which may be NULL. An unreadable status counts as unknown. */
void rm_doctor_problems_from_json(struct rm_findings *checks, const json_t *array);
