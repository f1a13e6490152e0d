/* Several runs of one cluster, and when each was measured. */
#pragma once

#include "base/options.h"
#include "results/run.h"

/* Starts zeroed. The oldest is first, and a host has one name in all. */
struct rm_runs {
    struct rm_run **items;
    size_t count;
    struct rm_names hosts; /* the names to use, if it is filled before the first run is added */
};

/* Refuses two runs that cannot be joined, and names the difference. */
bool rm_runs_check(const struct rm_run *one, const struct rm_run *other, struct rm_error *err);

/* Adds the run in its place. Takes it over, also if it is refused. */
bool rm_runs_add(struct rm_runs *runs, struct rm_run *run, struct rm_error *err);

/* Adds the runs that came before a retest, from the folders that it records, if they are there. */
bool rm_runs_add_earlier(struct rm_runs *runs, const struct rm_run *retest, struct rm_error *err);

/* The latest retest that lacks a run before it, or NULL. It hides the faults left standing. */
const struct rm_run *rm_runs_orphan(const struct rm_runs *runs);

/*
 * Adds the run that `load` gives for each path, and those before a retest. Clear `runs` whether or
 * not this succeeds.
 */
bool rm_runs_load(struct rm_runs *runs, const struct rm_words *paths,
                  struct rm_run *(*load)(const char *path, struct rm_error *err),
                  struct rm_error *err);
void rm_runs_clear(struct rm_runs *runs);

/* The one to take a model and a topology from: the latest with a sweep, else the widest. */
const struct rm_run *rm_runs_main(const struct rm_runs *runs);

/* As rm_run_other, from the latest run that has such a record. */
json_t *rm_runs_other(const struct rm_runs *runs, const char *kind);

/* How many runs came before a retest; 0 for any other run. */
size_t rm_run_retests(const struct rm_run *run);

/* A borrowed view of one run, which must not be cleared. */
#define RM_ONE_RUN(run) (&(struct rm_runs){ (struct rm_run *[]){ (struct rm_run *)(run) }, 1 })

/*
 * When it was measured, as "2026-01-31T09:00:00Z" and in seconds since 1970. NULL and NaN if that
 * is unknown, as it is for imported results.
 */
const char *rm_run_started(const struct rm_run *run);
double rm_run_started_s(const struct rm_run *run);
