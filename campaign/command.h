/* The probes, and the command of each and of the whole campaign, with the options that they take.
 */
#pragma once

#include "base/command.h"
#include "campaign/control/control.h"
#include "probes/engine/simulator.h"
#include "probes/probe.h"

enum { RM_MAX_PROBES = 8 };

struct rm_catalog_entry {
    const struct rm_probe *probe;
    bool quick;          /* the quick preset runs it; the full one runs all */
    bool needs_no_nic;   /* it can run on a host without one */
    bool judges;         /* it finds the faulty hosts, which later probes then avoid */
    bool rehearsal_only; /* on real hosts it needs a launch of its own */
    const char *const *campaign_flags; /* those of its options that the campaign takes, or NULL */
};

/* The most valuable first. It ends with a NULL probe. */
extern const struct rm_catalog_entry rm_catalog[];

/* The options of every measuring command. Each probe's own follow it in memory. */
struct rm_measure_options {
    /* These may differ when a run is resumed. */
    const char *output, *fabric, *marks;
    bool resume, dry_run;
    double time_limit_s, price, deadline_s;

    /* These may not. */
    enum rm_preset preset;
    const char *probes, *nics, *excluded_nics;
    double duration_s;
    int repeats, seed, host_pairs;
    struct rm_engine_options agent;
    struct rm_simulation simulation;
};

/* The command of one probe, or of the campaign. */
struct rm_measure_command {
    struct rm_command command;
    const struct rm_catalog_entry *alone; /* NULL for the campaign */
    struct rm_control *control;           /* set it before the command runs */

    struct rm_option_group groups[6 + RM_MAX_PROBES];
    const struct rm_option_group *settings; /* the groups that a run records and a resume keeps */
    size_t offsets[RM_MAX_PROBES];          /* of each probe's options, as in the catalog */
    struct rm_option *lent[RM_MAX_PROBES];  /* the rows of each that the campaign takes */
};

void rm_measure_command_init(struct rm_measure_command *command,
                             const struct rm_catalog_entry *alone);
void rm_measure_command_clear(struct rm_measure_command *command);

/* A probe's options, with those that the command does not take at their defaults. */
void *rm_probe_options(const struct rm_measure_command *command, struct rm_measure_options *options,
                       const struct rm_catalog_entry *entry);
