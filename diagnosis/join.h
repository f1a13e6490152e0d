/* One verdict from several runs of a cluster, and the retest that would complete it. */
#pragma once

#include "diagnosis/cluster.h"

/*
 * As rm_diagnose, for one run or more. A port's latest test counts, and a finding stands until a
 * later run repeats the tests that showed it and passes them.
 */
struct rm_diagnosis *rm_diagnose_runs(const struct rm_runs *runs,
                                      const struct rm_criteria *criteria);

/*
 * A new "fleet" record for a run on `hosts` that follows `earlier`: the cluster's other hosts as
 * they were last seen, the rate below which `basis` calls a port slow, and those of `hosts` that
 * are not `trusted` to show what the cluster should be like.
 */
json_t *rm_fleet_record(const struct rm_runs *earlier, const struct rm_names *hosts,
                        const struct rm_names *trusted, const struct rm_baseline *basis);

/* The hosts of a retest, in natural order. The caller clears it. */
struct rm_retest_plan {
    struct rm_names hosts;
    struct rm_names missing; /* bad or unproven, and not available */
    size_t partners;         /* how many of `hosts` are known to be good */
    bool all_pairs;          /* a route between two of them is in question */
};

/*
 * The bad and unproven hosts, those of `available` that the diagnosis does not know, and a few good
 * ones. A NULL `available` means all that it knows. The fabric may be NULL.
 */
struct rm_retest_plan rm_retest_plan_of(const struct rm_diagnosis *diagnosis,
                                        const struct rm_fabric *fabric,
                                        const struct rm_names *available);
void rm_retest_plan_clear(struct rm_retest_plan *plan);
