/* Several runs of one cluster, and when each was measured. */
#pragma once

#include "results/run.h"

/* The oldest first. */
struct rm_runs {
    struct rm_run **items;
    size_t count;
};

/* A borrowed view of one run, which must not be cleared. */
#define RM_ONE_RUN(run) (&(struct rm_runs){ (struct rm_run *[]){ (struct rm_run *)(run) }, 1 })

/*
 * When it was measured, as "2026-01-31T09:00:00Z" and in seconds since 1970. NULL and NaN if that
 * is unknown, as it is for imported results.
 */
const char *rm_run_started(const struct rm_run *run);
double rm_run_started_s(const struct rm_run *run);
