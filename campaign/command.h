/* The commands that measure, with their options and help: the campaign, and each probe alone. */
#pragma once

#include "base/command.h"
#include "campaign/catalog.h"
#include "campaign/control/control.h"
#include "probes/engine/simulator.h"

/* The options of every measuring command. Each probe's own follow it in memory. */
struct rm_measure_options {
    /* These may differ when a run is resumed. */
    const char *output, *fabric, *marks;
    struct rm_words retest;
    bool resume, dry_run;
    double time_limit_s, price, deadline_s;

    /* These must stay the same. */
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
    struct rm_control *control;

    struct rm_option_group groups[6 + RM_CATALOG_SIZE]; /* 5 common, the probes', and the end */
    const struct rm_option_group *settings; /* the groups that a run records and a resume keeps */
};

/* Fills in all but `control` and the command's `run`. */
void rm_measure_command_init(struct rm_measure_command *command,
                             const struct rm_catalog_entry *alone);

/* Returns a probe's options, after setting defaults for those that this command does not parse. */
void *rm_probe_options(const struct rm_measure_command *command, struct rm_measure_options *options,
                       const struct rm_catalog_entry *entry);
