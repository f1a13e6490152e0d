/* Reaches a campaign's hosts, checks that they can be measured, and records them. */
#pragma once

#include "campaign/campaign.h"

/* Sets the campaign's testbed: the launch's hosts, or simulated ones. */
bool rm_hosts_open(struct rm_campaign *campaign, struct rm_error *err);

/* NULL if no host that answered has an RDMA device. */
const struct rm_testbed_host *rm_hosts_first_with_nic(const struct rm_testbed *testbed);

/* Refuses NIC names that no host has, and hosts on which nothing could be measured. */
bool rm_hosts_check(const struct rm_campaign *campaign, struct rm_error *err);

/* Adds the hosts that the run lacks, and the fabric. */
bool rm_hosts_record(struct rm_campaign *campaign, struct rm_error *err);

/* Whether a host that the run has as silent answers in this launch. */
bool rm_hosts_any_returned(const struct rm_campaign *campaign);

/*
 * Records and reports the hosts that have stopped answering since the last call. The first call has
 * no `probe`, and also takes back those that have returned.
 */
bool rm_hosts_note_silent(struct rm_campaign *campaign, const char *probe, struct rm_error *err);

/* The same, after polling every host for a hung or dead process. Call it between stages. */
bool rm_hosts_poll(struct rm_campaign *campaign, const char *probe, struct rm_error *err);
