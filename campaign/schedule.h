/* Which stages a campaign takes, how long they will be, and what fits into its time limit. */
#pragma once

#include "campaign/campaign.h"

/* Sets the stages by the command, the preset and --probes, and the preset's timeouts. */
bool rm_schedule_choose(struct rm_campaign *campaign, struct rm_error *err);

/*
 * Times the stages that are not done, by running their probes on a simulated copy of the hosts.
 * False if a probe refuses its options: that must be known before any cluster time is spent.
 */
bool rm_schedule_estimate(struct rm_campaign *campaign, struct rm_error *err);

/* Whether the stage is a long probe, for host pairs: those follow the tests of every host. */
bool rm_schedule_is_long(const struct rm_stage *stage);

/* Lets the stages after this one list their steps, for the host pairs that it will leave spare. */
void rm_schedule_list_later(const struct rm_campaign *campaign, struct rm_session *session,
                            size_t stage);

/* The time allowed for the model, the diagnosis and the report. */
double rm_schedule_report_s(const struct rm_campaign *campaign, size_t host_count);

/* When measuring must end to leave time for the report. Infinite with no time limit. */
double rm_schedule_cutoff_s(const struct rm_campaign *campaign, size_t host_count);

/* "4 min 10 s", and with --price what that costs. The caller frees it. */
char *rm_schedule_cost_text(const struct rm_campaign *campaign, double seconds);
