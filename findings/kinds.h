/* The kinds of finding, which kinds.def lists. An id that is not there does not compile. */
#pragma once

#include <stdbool.h>

/* From best to worst. What could not be seen or was not finished is unknown. */
enum rm_severity { RM_SEVERITY_PASS, RM_SEVERITY_UNKNOWN, RM_SEVERITY_WARN, RM_SEVERITY_FAIL };

extern const char *const rm_severity_names[];

/* The state of a port, from best to worst. */
enum rm_health {
    RM_HEALTH_ABSENT, /* the host has no such port, or it was not chosen for testing */
    RM_HEALTH_UNTESTED,
    RM_HEALTH_GOOD,
    RM_HEALTH_SUSPECT, /* in doubt, or slowed by a fault in the fabric */
    RM_HEALTH_SLOW,
    RM_HEALTH_FAULTY, /* it flaps, counts errors, is miswired, or differs from the others */
    RM_HEALTH_DEAD,
};

enum rm_finding_id {
    RM_ID_NONE, /* for an id that was read from a file, and that this release does not know */
#define KIND(constant, ...) RM_ID_##constant,
#include "findings/kinds.def"
#undef KIND
    RM_ID_COUNT,
};

/* A port's finding of this rank or higher merges into a finding about its whole host. */
enum { RM_RANK_MINOR = 30 };

struct rm_finding_kind {
    const char *id;
    enum rm_severity severity;  /* unless the code that reports it sets another */
    const char *cause, *remedy; /* sentences, or NULL */
    const char *meaning;        /* for the manual, in place of a long or absent remedy */

    /* For a cluster's verdict. */
    const char *command;   /* %n is the NIC, %s the suspects' hosts; "%h: " runs it on the host */
    enum rm_health health; /* of the port that it blames */
    int rank;        /* a port's findings merge into the one of lowest rank; rank 0 never merges */
    bool slows_jobs; /* a warning that states a cost: it leads the others, and a plan repeats it */
};

extern const struct rm_finding_kind rm_finding_kinds[RM_ID_COUNT];

/* The kind of an id that was read from a file, or RM_ID_NONE. Accepts NULL. */
enum rm_finding_id rm_finding_id_named(const char *id);
