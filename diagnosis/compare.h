/* Two runs side by side: what got faster or slower beyond the noise, and what changed. */
#pragma once

#include "base/stats.h"
#include "findings/finding.h"
#include "results/run.h"

enum rm_compare_verdict {
    RM_COMPARE_INCOMPARABLE,
    RM_COMPARE_NO_REGRESSION,
    RM_COMPARE_REGRESSION,
    RM_COMPARE_INCOMPLETE, /* nothing got worse, but the second run left something untested */
};

extern const char *const rm_compare_verdict_names[];

/* A figure that changed significantly between the runs. */
struct rm_shift {
    const char *probe;
    const char *what;         /* "bandwidth write, 8 MiB, GPU memory, PIX" */
    const char *host, *nic;   /* NULL for a figure over all ports */
    struct rm_names peers;    /* "host:nic" of other hosts that may as well be the cause */
    const char *unit;         /* bytes_per_s, msgs_per_s, latency_ns, relative_rate or qps */
    double before, after;     /* NaN for a knee that one run does not have */
    struct rm_interval speed; /* after / before, and the inverse for a latency: below 1 is worse */
};

/* One difference in the machines or the settings, with everywhere that it was seen. */
struct rm_change {
    const char *what, *before, *after; /* a value is NULL if that run lacks it */
    struct rm_names hosts, devices;    /* both are empty for the run's own settings */
};

struct rm_comparison {
    enum rm_compare_verdict verdict;
    const char *headline; /* a sentence */
    enum rm_origin origin;
    double threshold;
    bool all_mended; /* the caller knows that retests in between cleared the first run's faults */
    size_t compared_count; /* figures that both runs have, with a known noise */

    struct rm_shift *slower, *faster; /* the largest first */
    struct rm_findings new_faults, fixed_faults, gaps;
    struct rm_change *changes;
    size_t slower_count, faster_count, change_count;

    struct rm_findings warnings;
    struct rm_names strings; /* owns all of the text above */
};

/*
 * A figure counts as changed if it moved by more than `threshold`, a fraction, and beyond the
 * noise. Noise alone raises a false alarm in 1 comparison of 200. `comparison` comes from rm_alloc,
 * and may hold changes already.
 */
void rm_compare(struct rm_comparison *comparison, const struct rm_run *before,
                const struct rm_run *after, double threshold);

/* Why the runs cannot be compared, as a clause that `strings` owns; or NULL. */
const char *rm_compare_obstacle(struct rm_names *strings, const struct rm_run *before,
                                const struct rm_run *after);
bool rm_run_is_software(const struct rm_run *run);

json_t *rm_comparison_to_json(const struct rm_comparison *comparison);
enum rm_status rm_comparison_status(const struct rm_comparison *comparison);

/* Accepts NULL. */
void rm_comparison_destroy(struct rm_comparison *comparison);
