/* The state of one launch of the campaign, or of a single probe, which this folder's files share.
 */
#pragma once

#include "base/stats.h"
#include "campaign/command.h"
#include "results/runs.h"
#include "topologies/fabric.h"

struct rm_stage {
    const struct rm_catalog_entry *entry;
    void *options;
    bool done; /* before this launch */

    /* From a run on simulated hosts like these. */
    struct rm_values starts_s; /* the time into the stage at which each transfer starts */
    double expected_s;
    bool open_ended; /* it was too long to simulate whole, and will take more than that */
    char *skip;      /* why it will be skipped, or NULL */
};

struct rm_progress {
    size_t stage, transfers;
    double stage_started_s, shown_s;
    double transfer_started_s;
    size_t failures;            /* failed transfers and silent hosts, when that one started */
    double spent_s, expected_s; /* over transfers with no failure; their ratio is the pace */
    bool line_open;
};

struct rm_campaign {
    const struct rm_measure_command *command;
    struct rm_measure_options *options;
    struct rm_stage stages[RM_CATALOG_SIZE];
    size_t stage_count;
    bool one_by_one; /* not all stages fit into the time limit, so none may start early */

    struct rm_run *run;
    struct rm_runs earlier;    /* those that this run retests */
    json_t *inherited, *fleet; /* their settings, and the record of the hosts that it leaves out */
    json_t *marks;
    struct rm_fabric *own_fabric;
    const struct rm_fabric *fabric;     /* own_fabric, the simulation's, or NULL */
    struct rm_names host_names, silent; /* every host, in order; the hosts recorded as silent */
    struct rm_testbed *testbed;
    bool *avoided;

    struct rm_progress progress;
};

/* A session with the user's choices, which the caller clears. */
struct rm_session rm_campaign_session(const struct rm_campaign *campaign,
                                      struct rm_testbed *testbed, struct rm_run *run);

/* The time since the launch. In a rehearsal it is the simulated cluster's. */
double rm_campaign_clock_s(const struct rm_campaign *campaign);

void rm_campaign_clear(struct rm_campaign *campaign);
