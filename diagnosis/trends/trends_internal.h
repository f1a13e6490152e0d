/* The parts of rm_trends_of. */
#pragma once

#include "diagnosis/compare/verdicts.h"
#include "diagnosis/trends.h"
#include "results/cards.h"
#include "topologies/host.h"

/* A history while runs are being added. */
struct rm_track {
    struct rm_history history;
    struct rm_card card; /* of a port, the latest; of a fault, the one that it was last found on */
    size_t first_run;    /* of a port's present card */
    int port;            /* the track of a counter's or a fault's port, or -1 */
    size_t found_at;     /* the last run that found a fault */
    bool open;           /* no later run has shown that fault gone */
};

struct rm_tracks {
    struct rm_track *items;
    size_t count;
    struct rm_names keys;
};

struct rm_series {
    struct rm_trends *trends;
    struct rm_run **runs; /* NULL for those that are not held */
    struct rm_tracks ports, counters, faults;
    struct rm_names hosts;       /* those with a topology */
    struct rm_host **topologies; /* each one's first, whose port names are the keys of `ports` */
    struct rm_names *strings;    /* the comparison's */
};

/* tracks.c. Adds run number `at`, and lists its new cards among the changes. */
void rm_series_add(struct rm_series *series, size_t at);

/* Whether run `at` must be held, because a later run may retest a fault that it found. */
bool rm_series_needs(const struct rm_series *series, size_t at);
void rm_series_clear(struct rm_series *series);

/* Copies a history to a list of the result, with this message. */
RM_PRINTF(4)
void rm_series_report(struct rm_series *series, struct rm_histories *list,
                      const struct rm_track *track, const char *format, ...);

/* drift.c. Returns the number of ports whose history is too short to judge. */
size_t rm_find_drifts(struct rm_series *series);

/* repeats.c */
void rm_find_rising_counters(struct rm_series *series);
void rm_find_returning_faults(struct rm_series *series);
