/* What a job did on one host while it ran, and what is wrong with that. Unknown is -1 or NaN. */
#pragma once

#include <stdint.h>

#include "base/names.h"
#include "findings/finding.h"

struct rm_observed_nic {
    const char *name;
    bool rail;                       /* a job is meant to use it */
    int peak_qps;                    /* of the job */
    int peak_rc_qps;                 /* the RC QPs among them */
    int peak_processes;              /* the processes that held them */
    int other_qps;                   /* the most that other processes held */
    double sent_bytes, sent_packets; /* by the whole host */
    double share;                    /* of what all the NICs sent; set by rm_observation_judge */
};

/* Starts zeroed. The watcher fills the first part. */
struct rm_observation {
    const char *host;
    double elapsed_s;
    int exit_status, polls;
    bool software;
    struct rm_observed_nic *nics;
    size_t nic_count;
    double ipoib_bytes;    /* sent over all IPoIB interfaces */
    const char *interface; /* the network interface that sent the most */
    double interface_bytes;
    bool tcp;                     /* the job had a TCP connection to another host */
    bool attached;                /* it already ran, and was watched for a time */
    bool ended_early, uses_verbs; /* of such a job; the second if it had a device open */
    int64_t predicted_qps;
    const char *prediction; /* describes the predicted job; NULL without one */

    int peak_qps; /* on the busiest NIC */
    struct rm_findings findings, warnings;
    struct rm_names strings;
};

void rm_observation_judge(struct rm_observation *observation);

/* The caller releases it. */
json_t *rm_observation_to_json(const struct rm_observation *observation);

void rm_observation_clear(struct rm_observation *observation);
