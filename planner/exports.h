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
    struct rm_names omitted; /* for each file that was left out, a sentence that says why */
};

/* plan.json, and every other file that the plan has enough information for. */
void rm_plan_export(const struct rm_plan *plan, struct rm_exports *exports);

void rm_exports_clear(struct rm_exports *exports);
