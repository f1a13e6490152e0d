/* A joint verdict while it is being made. Only the files of this folder use it. */
#pragma once

#include "diagnosis/compare/retests.h"
#include "diagnosis/join.h"

/* One of the runs, diagnosed by itself. */
struct rm_join_part {
    const struct rm_run *run; /* its ports have the names that later runs give them */
    struct rm_verdicts verdicts;
};

struct rm_join {
    struct rm_join_part *parts;
    size_t count;
    struct rm_diagnosis *joint;
    struct rm_names hosts;          /* the joint verdict's */
    const struct rm_fabric *fabric; /* the latest; may be NULL */
};

/* ports.c: each port's latest health, and the cards that are new. */
void rm_join_ports(struct rm_join *join);

/* Keeps the ports that a finding of the joint verdict is about as bad as its run found them. */
void rm_join_hold_ports(struct rm_join *join, const struct rm_finding *finding);

/* findings.c: adds the findings that no later run settles. */
void rm_join_findings(struct rm_join *join);

#define RM_JOIN_TEXT(join, ...) rm_names_keepf(&(join)->joint->strings, __VA_ARGS__)
