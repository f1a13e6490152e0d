/* A diagnosis, indexed by name, so that another run's findings and ports can be looked up in it. */
#pragma once

#include "diagnosis/cluster.h"

struct rm_verdicts {
    struct rm_diagnosis *diagnosis;
    struct rm_names findings, hosts, bad, unproven;
};

/* Diagnoses the run. `criteria` may be NULL. The caller clears the result. */
struct rm_verdicts rm_verdicts_of(const struct rm_run *run, const struct rm_criteria *criteria);
void rm_verdicts_clear(struct rm_verdicts *verdicts);

/* Whether the finding is about the route between its two suspects. */
bool rm_is_fault_of_a_pair(const struct rm_finding *finding);

/* Findings are alike, and have equal keys, if they share their id and subject. Free the key. */
char *rm_finding_key(const struct rm_finding *finding);
bool rm_findings_are_alike(const struct rm_finding *one, const struct rm_finding *other);

/* Whether it has a finding that is alike. */
bool rm_verdicts_have(const struct rm_verdicts *verdicts, const struct rm_finding *finding);

/* Absent, with no rate, if the run has no such port. */
struct rm_port_health rm_verdicts_port(const struct rm_verdicts *verdicts,
                                       struct rm_port_name port);
