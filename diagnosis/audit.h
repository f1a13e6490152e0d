/* What a job really used, by its NCCL and UCX logs. */
#pragma once

#include "base/input.h"
#include "base/names.h"
#include "findings/finding.h"

#define RM_LOG_LIMIT_BYTES (256 * RM_MIB)

struct rm_log_facts;

struct rm_audit_nic {
    const char *name;          /* first, for rm_text_by_name */
    size_t hosts, connections; /* the hosts that list it, and the connections over it */
};

/* Starts zeroed. Read every log of one job, then conclude once. */
struct rm_audit {
    enum rm_status status; /* RM_FAULT, RM_OK, or RM_UNFINISHED if no log shows a connection */
    const char *headline;
    struct rm_findings findings, warnings;
    size_t host_count;
    size_t rdma_connections, tcp_connections, local_connections; /* as the logs list them */
    struct rm_audit_nic *nics;
    size_t nic_count;

    struct rm_log_facts *facts;
    struct rm_names strings;
};

/* Consumes the input. A log with no NCCL or UCX line adds a warning. */
bool rm_audit_read(struct rm_audit *audit, struct rm_input *input, struct rm_error *err);

/* Fails if no log had an NCCL or UCX line. */
bool rm_audit_conclude(struct rm_audit *audit, struct rm_error *err);

/* The caller releases it. */
json_t *rm_audit_to_json(const struct rm_audit *audit);

void rm_audit_clear(struct rm_audit *audit);
