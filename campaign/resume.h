/* Records a run's settings, and resumes it only with the same settings and hardware. */
#pragma once

#include "base/buffer.h"
#include "campaign/campaign.h"

/* What a new run records. The caller releases it. */
json_t *rm_resume_settings(const struct rm_campaign *campaign);

/*
 * Opens the run, and takes over its settings, fabric and list of hosts. Refuses a setting that was
 * given and differs, and a host that the run does not have.
 */
bool rm_resume_open(struct rm_campaign *campaign, struct rm_error *err);

/*
 * Refuses a host whose hardware or kernel has changed, or keeps it out if the run has it as silent.
 * The hosts must be open.
 */
bool rm_resume_check_hosts(struct rm_campaign *campaign, struct rm_error *err);

/*
 * Takes each of a run's settings that the command line lacks, and borrows its text. Those that it
 * contradicts are described in `differences`, unless that is NULL.
 */
bool rm_resume_adopt(struct rm_campaign *campaign, const json_t *settings,
                     struct rm_buffer *differences, struct rm_error *err);
