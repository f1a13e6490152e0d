#include "base/json.h"
#include "cli/commands.h"
#include "cli/json_option.h"
#include "reports/results.h"

static int audit_logs(const struct rm_command *command, void *json, const struct rm_words *logs,
                      struct rm_error *err)
{
    struct rm_audit audit = { 0 };
    struct rm_document doc = { .brief = true };
    bool valid = true;

    (void)command;
    for (size_t i = 0; valid && i < logs->count; i++) {
        struct rm_input input;

        valid = rm_input_load(&input, logs->items[i], RM_LOG_LIMIT_BYTES, err) &&
                rm_audit_read(&audit, &input, err);
        rm_input_clear(&input);
    }
    valid = valid && rm_audit_conclude(&audit, err);
    if (valid && *(bool *)json) {
        rm_json_print_new(rm_audit_to_json(&audit));
    } else if (valid) {
        rm_add_audit(&doc, &audit);
        rm_doc_print(&doc, stdout);
        rm_warnings_print(&audit.warnings, stderr);
    }

    enum rm_status status = valid ? audit.status : err->status;

    rm_audit_clear(&audit);
    return (int)status;
}

const struct rm_command rm_audit_command = {
    .name = "audit",
    .summary = "read a job's logs: why it died, and whether it really used RDMA",
    .description =
        "It finds the error that ended a job, with its host, NIC, peer and likely cause, missing "
        "ranks, and hosts that differ. It also finds a fallback to TCP, GPU data that is copied "
        "through the host, unused NICs, and peers in one node that talk over the network. Give all "
        "the logs of one job, written with NCCL_DEBUG=INFO or UCX_LOG_LEVEL=info; - reads standard "
        "input.\n\n"
        "The exit status is 1 for a finding, and 3 if the logs show no connection, or an error "
        "that is not recognised in a job that may have survived it.",
    .example = "railmap audit slurm-4242.out\n"
               "kubectl logs --prefix -l job=train --tail=-1 | railmap audit -",
    .operands = "LOG...",
    .min_operands = 1,
    .max_operands = RM_ANY_NUMBER,
    .groups = (const struct rm_option_group[]){ { NULL, rm_json_option, 0 }, { 0 } },
    .options_size = sizeof(bool),
    .run = audit_logs,
};
