/* What a job really used, by its NCCL and UCX logs. */
#pragma once

#include "base/input.h"
#include "base/names.h"
#include "findings/finding.h"

#define RM_LOG_LIMIT_BYTES (256 * RM_MIB)

struct rm_log_facts;

struct rm_audit_nic {
    const char *name;          /* first, for rm_text_by_name */
    size_t hosts, connections; /* that offered or used it, and that went through it */
};

/* Starts zeroed. Read every log of one job, then conclude once. */
struct rm_audit {
    enum rm_status status; /* a fault was found, or no log shows a connection, or all is well */
    const char *headline;
    struct rm_findings findings, warnings;
    size_t host_count;
    size_t rdma_connections, tcp_connections, local_connections; /* as the logs list them */
    struct rm_audit_nic *nics;
    size_t nic_count;

    struct rm_log_facts *facts;
    struct rm_names strings;
};

/* Uses up the input. A log with no line of either library is only a warning until the end. */
bool rm_audit_read(struct rm_audit *audit, struct rm_input *input, struct rm_error *err);

/* Refuses logs none of which has a line of NCCL or UCX. */
bool rm_audit_conclude(struct rm_audit *audit, struct rm_error *err);

/* The caller releases it. */
json_t *rm_audit_to_json(const struct rm_audit *audit);

void rm_audit_clear(struct rm_audit *audit);
