/* A table of pair results, src_host,src_nic,dst_host,dst_nic,gbps, as the samples of a run. */
#pragma once

#include "results/run.h"

bool rm_pairs_table_recognise(const struct rm_input *input);

/*
 * Adds a `pairs` sample of origin imported for each row, or a failure for a row that says so. It
 * consumes the input. A table that is refused adds nothing.
 */
bool rm_pairs_table_import(struct rm_run *run, struct rm_input *input, struct rm_error *err);

/* The table as a new run in memory, or NULL. The caller destroys it. */
struct rm_run *rm_pairs_table_parse(struct rm_input *input, struct rm_error *err);
