/* Any number of runs: the first beside the last, and what only the whole series shows. */
#pragma once

#include "diagnosis/compare.h"

enum { RM_TRENDS_LEAST_RUNS = 3 };

/* A port's rate, the rises of one of its counters, or a fault, from run to run. */
struct rm_history {
    const char *host, *nic; /* as in a finding; both NULL for the usual rate of all ports */
    const char *id;         /* the counter's name, or the fault's latest id */
    const char *message;
    double *values; /* by run: bytes/s, the rise, or 1 for found and 0 for gone; NaN if untested */
    double before, after; /* of a drift: the fitted rates in its first and last runs */
    bool blames_port;     /* of a counter: it counts faults of the port's own link */
    bool new_card;        /* of a fault: it returned on another card */
    bool current;         /* it makes the verdict a regression */
};

struct rm_histories {
    struct rm_history *items;
    size_t count;
};

struct rm_trend_run {
    const char *path, *started; /* the time may be NULL */
    bool prolog;
};

struct rm_trends {
    struct rm_comparison *comparison; /* of the first run and the last, with the verdict on all */
    struct rm_trend_run *runs;
    size_t run_count;
    size_t first, last; /* the two that are compared: no prolog or retest, where there are others */
    size_t judged_ports; /* those with enough runs to show a drift */
    struct rm_histories drifting, rising, returning;
    struct rm_history usual;
};

/*
 * Reads two runs or more, oldest first. Beside those that it compares, it holds only runs with a
 * fault that still stands, and the first run's retests. NULL if one cannot be read. The caller
 * destroys the result.
 */
struct rm_trends *rm_trends_of(const char *const *paths, size_t count, double threshold,
                               struct rm_error *err);

json_t *rm_trends_to_json(const struct rm_trends *trends);

/* Accepts NULL. */
void rm_trends_destroy(struct rm_trends *trends);
