/* Whether the second run tested again what a fault of the first was about, and what it found. */
#pragma once

#include "diagnosis/compare/compare_internal.h"

/* For a fault with several parts, the greatest of theirs holds. */
enum rm_retest {
    RM_RETEST_NOTHING_TO_TEST,
    RM_RETEST_HEALTHY,
    RM_RETEST_MISSING,
    RM_RETEST_STILL_BAD,
};

struct rm_retests;

/*
 * Borrows the runs and their verdicts. If `after` is NULL, the second run is judged by the first
 * one's marks. The caller destroys the result.
 */
struct rm_retests *rm_retests_create(const struct rm_run *const runs[SIDES],
                                     const struct rm_verdicts *before,
                                     const struct rm_verdicts *after);

/* Whether it is a fault of switches, which may show only under a full load. */
bool rm_fault_needs_load(const struct rm_finding *fault);

/* `fault` is a finding of the first run. */
enum rm_retest rm_retest_of(const struct rm_retests *retests, const struct rm_finding *fault);

/* Accepts NULL. */
void rm_retests_destroy(struct rm_retests *retests);
