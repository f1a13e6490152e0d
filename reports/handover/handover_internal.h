/* What the files of this folder share. */
#pragma once

#include "reports/handover.h"
#include "reports/wording.h"
#include "results/machines.h"
#include "topologies/fabric.h"

/* A test between two ports, or of one with itself. The ends index the diagnosis's ports. */
struct rm_tested_pair {
    const struct rm_sample *sample;
    size_t run, ends[2];
};

struct rm_handover {
    const struct rm_diagnosis *diagnosis;
    const struct rm_runs *runs;
    const struct rm_fabric *fabric; /* may be NULL */
    struct rm_document doc;         /* the ticket, which also keeps everyone's strings */

    struct rm_tested_pair *pairs;
    size_t pair_count;
    const char *gpu_access; /* the way in which those transfers reached GPUs, if any did */

    struct rm_run_machines machines;
};

/* Each gives a file's text, which the caller frees. */
char *rm_ticket_text(struct rm_handover *handover);
char *rm_drain_script_text(struct rm_handover *handover);
char *rm_cluster_metrics_text(struct rm_handover *handover);

/* Fills `pairs`, from which the second adds the commands that repeat a finding's transfer. */
void rm_perftest_gather(struct rm_handover *handover);
void rm_perftest_add(struct rm_handover *handover, const struct rm_finding *finding);
