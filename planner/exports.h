/* A plan as the files that launchers and libraries read. */
#pragma once

#include "planner/plan.h"

#define RM_EXPORTED_TOPOLOGY "nccl-topo.xml"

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

/*
 * For a plan whose files will be written in this absolute `folder`: if its host needs a topology
 * file, adds NCCL_TOPO_FILE to the variables of each rank that has a GPU.
 */
void rm_plan_name_topology_file(struct rm_plan *plan, const char *folder);

/* plan.json, and every other file that the plan has enough information for. */
void rm_plan_export(const struct rm_plan *plan, struct rm_exports *exports);

void rm_exports_clear(struct rm_exports *exports);
