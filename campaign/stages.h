/* Runs a campaign's stages, and records in the run which are done and which are not. */
#pragma once

#include "campaign/campaign.h"

/*
 * Runs each stage that is not done. One that fails, is stopped or does not fit leaves a gap in the
 * run. False if the run could not be written, or if a single probe failed.
 */
bool rm_stages_run(struct rm_campaign *campaign, struct rm_error *err);
