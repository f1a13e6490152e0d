/* What a user sees while a campaign runs: progress on standard error, and results on output. */
#pragma once

#include "campaign/campaign.h"

/* What every line starts with: "[simulated] " in a rehearsal, else nothing. */
const char *rm_progress_label(enum rm_origin origin);

/* A line of its own on standard error. */
RM_PRINTF(2) void rm_progress_say(struct rm_campaign *campaign, const char *format, ...);

/* Corrects an estimated time by the pace so far. */
double rm_progress_adjust_s(const struct rm_progress *progress, double expected_s);

void rm_progress_begin_step(struct rm_campaign *campaign, size_t step);
void rm_progress_count_transfer(struct rm_campaign *campaign);

/* Returns the time that the step took. */
double rm_progress_end_step(struct rm_campaign *campaign);

/* Prints the current probe's conclusions, from the run's notes. */
void rm_progress_print_notes(const struct rm_campaign *campaign);
