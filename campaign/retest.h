/* --retest: a run on the bad and unproven hosts of earlier runs, beside a few good ones. */
#pragma once

#include "campaign/campaign.h"

/*
 * Loads the earlier runs, takes their settings and their fabric, and chooses the hosts, which it
 * prints. In a dry run away from those hosts it leaves the campaign with none.
 */
bool rm_retest_open(struct rm_campaign *campaign, struct rm_error *err);

/* Refuses hosts or settings that would give a run which cannot be joined to the earlier ones. */
bool rm_retest_check(const struct rm_campaign *campaign, struct rm_error *err);
