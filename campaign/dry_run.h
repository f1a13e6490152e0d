/* What --dry-run prints: the stages of a campaign and their estimated times. */
#pragma once

#include "campaign/campaign.h"

void rm_dry_run_print(const struct rm_campaign *campaign);
