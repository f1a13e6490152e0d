/* A plan as the files that launchers and libraries read. */
#pragma once

#include "planner/plan.h"

struct rm_export {
    const char *name;    /* "rankfile" */
    const char *purpose; /* how to use it, in one line */
    char *text;
};

/* Starts zeroed. */
struct rm_exports {
    struct rm_export *items;
    size_t count;
    struct rm_names omitted; /* a sentence for each file that is not among them, with the reason */
};

/* plan.json, and each other file that the plan has the facts for. */
void rm_plan_export(const struct rm_plan *plan, struct rm_exports *exports);

void rm_exports_clear(struct rm_exports *exports);
