/* The records of samples.jsonl, to and from a run's arrays. Private to the run. */
#pragma once

#include "results/sample.h"

struct rm_run;

#define RM_RUN_FORMAT "railmap-run"
#define RM_RUN_VERSION 1

json_t *rm_sample_record(const struct rm_sample *sample);
void rm_run_keep_sample(struct rm_run *run, const struct rm_sample *sample);

/* Adds a record of any kind but the header to the run in memory. */
bool rm_run_take_record(struct rm_run *run, json_t *record, struct rm_error *err);
