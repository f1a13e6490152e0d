/* What a host, container or job step has and lacks, judged from facts gathered earlier. */
#pragma once

#include <jansson.h>

#include "topologies/facts.h"

/* From best to worst. */
enum rm_doctor_status { RM_DOCTOR_PASS, RM_DOCTOR_UNKNOWN, RM_DOCTOR_WARN, RM_DOCTOR_FAIL };

/* "pass", "unknown", "warn", "fail". */
extern const char *const rm_doctor_status_names[];

struct rm_doctor_check {
    const char *id;      /* stable, for scripts: "port-state" */
    const char *subject; /* a port, a GPU or a variable; NULL for the whole host */
    enum rm_doctor_status status;
    const char *message; /* a sentence */
    const char *remedy;  /* a sentence; NULL for a pass */
};

struct rm_doctor {
    struct rm_doctor_check *checks;
    size_t count;
    enum rm_doctor_status verdict; /* the worst of them */
    struct rm_names strings;
};

/*
 * The caller destroys the result. For this host:
 *     host = rm_host_live(&(struct rm_live_options){ .all_gpus = true }, err);
 *     facts = rm_facts_gather(host);
 */
struct rm_doctor *rm_doctor_examine(const struct rm_host *host, const struct rm_facts *facts);

/* Accepts NULL. */
void rm_doctor_destroy(struct rm_doctor *doctor);

/* {"format", "version", "verdict", "checks": [{"id", "subject", "status", "message", "remedy"}]} */
json_t *rm_doctor_to_json(const struct rm_doctor *doctor);

/* An array of the checks that did not pass, in the same form. */
json_t *rm_doctor_problems_to_json(const struct rm_doctor *doctor);
