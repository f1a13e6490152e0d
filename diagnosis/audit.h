/* What a job really used, and why it died, by its logs. */
#pragma once

#include "base/input.h"
#include "base/names.h"
#include "base/variables.h"
#include "findings/finding.h"
#include "topologies/host.h"

#define RM_LOG_LIMIT_BYTES (256 * RM_MIB)

struct rm_log_facts;

struct rm_audit_nic {
    const char *name;          /* first, for rm_text_by_name */
    size_t hosts, connections; /* the hosts that list it, and the connections over it */
};

/* A port that one host's log names. A merged device is split into its ports. */
struct rm_audit_port {
    const char *host, *nic;
    const char *place; /* "FILE:LINE" of its first connection, else of where it is listed */
    enum rm_link_layer layer;
    double gbps;   /* NaN unless the log gives it */
    uint64_t gpus; /* a bit for each GPU that moves data through it; with PXN, the relaying GPU */
};

/* Starts zeroed. Read every log of one job, then conclude once. */
struct rm_audit {
    enum rm_status status; /* RM_FAULT, RM_OK, or RM_UNFINISHED if the logs cannot tell */
    const char *headline;
    bool job_failed;                       /* it ended in an error, and there is a fault */
    struct rm_findings findings, warnings; /* causes first; `suspects` are all a finding's hosts */
    size_t host_count;
    size_t rdma_connections, tcp_connections, local_connections; /* as the logs list them */
    size_t unnamed_connections; /* over merged devices whose ports the logs do not name */
    struct rm_audit_nic *nics;
    size_t nic_count;
    struct rm_audit_port *ports; /* none of a host that uses a device which its log does not name */
    size_t port_count;
    struct rm_variables settings;         /* that the logs report; a source is "FILE:LINE" */
    size_t library_lines;                 /* recognised so far */
    int ranks, nodes, nvlink_domain_gpus; /* of the largest communicator; 0 if unknown */
    const char *network;                  /* "ib", "roce", "efa", "slingshot", "tcpx", or NULL */

    struct rm_log_facts *facts;
    struct rm_names strings;
};

/* Consumes the input. A log with nothing that it recognises adds a warning. */
bool rm_audit_read(struct rm_audit *audit, struct rm_input *input, struct rm_error *err);

/* Fails if no log had anything that it recognises. */
bool rm_audit_conclude(struct rm_audit *audit, struct rm_error *err);

/* The caller releases it. */
json_t *rm_audit_to_json(const struct rm_audit *audit);

void rm_audit_clear(struct rm_audit *audit);
