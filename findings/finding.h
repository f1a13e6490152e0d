/* A finding: a fault, a warning, a gap in the evidence or the result of a check. */
#pragma once

#include <stdio.h>

#include "base/names.h"
#include "findings/kinds.h"

struct rm_port_name {
    const char *host, *nic; /* the NIC may be NULL */
};

/* What does not apply is NULL or NaN. */
struct rm_finding {
    enum rm_finding_id kind;
    const char *id; /* the kind's id, or one that was read from a file */
    enum rm_severity severity;
    const char *host, *nic; /* what it blames; a NIC with no host is a whole rail */
    const char *peer;       /* the other end of a connection that failed: a host or an address */
    const char *subject;    /* what else it is about: a switch, a device or a variable */
    const char *message, *evidence, *cause, *remedy; /* sentences; the cause is the likely one */
    const char *command;                             /* to run next, as a line for a shell */
    struct rm_port_name *suspects; /* ports that it puts in doubt, without blame */
    size_t suspect_count;
    double bytes_per_s, expected_bytes_per_s;
    size_t run; /* in a verdict on several runs, the index of the one that found it */
};

/* A finding with its kind's id, severity, cause and remedy, and no message yet. */
struct rm_finding rm_finding_of(enum rm_finding_id kind);

/* The same as a warning about `subject`, which may be NULL. A NULL remedy means the kind's. */
struct rm_finding rm_warning_about(enum rm_finding_id kind, const char *subject,
                                   const char *remedy);

/* Starts zeroed. It owns its findings' text and their arrays of suspects. */
struct rm_findings {
    struct rm_finding *items;
    size_t count;
    struct rm_names strings;
};

/* Both add a copy, with no suspects, and return a pointer that is valid until the next addition. */
struct rm_finding *rm_findings_add(struct rm_findings *list, const struct rm_finding *finding);
RM_PRINTF(3)
struct rm_finding *rm_findings_addf(struct rm_findings *list, struct rm_finding finding,
                                    const char *message_format, ...);

/*
 * Adds a finding of severity warn, unless the list is NULL or has the same one. The remedy is the
 * kind's, unless rm_warn_with gives another.
 */
#define rm_warn(list, kind, ...) rm_warn_with(list, kind, NULL, __VA_ARGS__)
RM_PRINTF(4)
void rm_warn_with(struct rm_findings *list, enum rm_finding_id kind, const char *remedy,
                  const char *message_format, ...);

/* Both leave out a finding whose id and message the list has. The first accepts a NULL list. */
void rm_findings_add_once(struct rm_findings *list, const struct rm_finding *finding);
void rm_findings_add_all(struct rm_findings *list, const struct rm_findings *more);

bool rm_findings_have(const struct rm_findings *list, enum rm_finding_id kind);
void rm_findings_clear(struct rm_findings *list);

/* These print, write and read each finding's id, message and remedy. `array` may be NULL. */
void rm_warnings_print(const struct rm_findings *warnings, FILE *stream);
json_t *rm_warnings_to_json(const struct rm_findings *warnings);
void rm_warnings_add_json(struct rm_findings *warnings, const json_t *array);
