/* What a user sees while a campaign runs: progress on stderr, and results on stdout. */
#pragma once

#include "campaign/campaign.h"

/* What every line starts with: "[simulated] " in a rehearsal, else nothing. */
const char *rm_progress_label(enum rm_origin origin);

/* A line of its own on standard error. */
RM_PRINTF(2) void rm_progress_log(struct rm_campaign *campaign, const char *format, ...);

/* Corrects an estimated time by the pace so far. */
double rm_progress_adjust_s(const struct rm_progress *progress, double expected_s);

void rm_progress_begin_stage(struct rm_campaign *campaign, size_t stage);
void rm_progress_count_transfer(struct rm_campaign *campaign);

/* Returns the time that the stage took. */
double rm_progress_end_stage(struct rm_campaign *campaign);

/* Prints the current probe's conclusions, from the run's notes. */
void rm_progress_print_notes(const struct rm_campaign *campaign);
