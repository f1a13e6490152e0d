/* A verdict's files, for vendors, schedulers and monitoring. */
#pragma once

#include "diagnosis/cluster.h"

/*
 * Writes ticket.md, drain.sh, metrics.prom and the files of rm_diagnosis_write_files into `folder`.
 * `runs` are those of the verdict. `fabric` overrides theirs, and may be NULL.
 */
bool rm_handover_write(const struct rm_diagnosis *diagnosis, const struct rm_runs *runs,
                       const struct rm_fabric *fabric, const char *folder, struct rm_error *err);
