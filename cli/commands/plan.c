#include <stdlib.h>

#include "base/file.h"
#include "base/json.h"
#include "cli/commands.h"
#include "cli/json_option.h"
#include "cli/plan_request.h"
#include "library/job_options.h"
#include "planner/exports.h"
#include "reports/report.h"
#include "reports/results.h"

struct options {
    struct rm_source_options sources;
    struct rm_job_options job;
    const char *output;
    bool json, strict, all;
};

static const struct rm_option option_table[] = {
    { RM_OPTION("output", TEXT, struct options, output), .letter = 'o', .value = "DIR",
      .help = "Also write plan.json, a rankfile, srun's flags, NCCL's files and a report there." },
    { RM_OPTION("all", FLAG, struct options, all),
      .help = "Always print the layout and the QP budget's arithmetic." },
    { RM_OPTION("strict", FLAG, struct options, strict),
      .help = "Exit 1 if there is a warning, or if the job's budget is not ok." },
    { 0 },
};

/* Writes the plan's files and its report, and lists them in `doc`. */
static bool write_folder(const struct rm_plan *plan, const char *folder, struct rm_document *doc,
                         struct rm_findings *notices, struct rm_error *err)
{
    struct rm_exports exports = { 0 };
    bool written = true;

    rm_plan_export(plan, &exports);
    for (size_t i = 0; written && i < exports.count; i++)
        written = rm_file_write_in(folder, exports.items[i].name, exports.items[i].text, err);
    if (written &&
        rm_report_write_plan(plan, rm_own(doc, rm_command_line()), folder, notices, err)) {
        struct rm_sheet files = rm_sheet_make("File|Use");

        for (size_t i = 0; i < exports.count; i++)
            rm_sheet_add(&files, exports.items[i].name, exports.items[i].purpose);
        rm_sheet_add(&files, RM_REPORT_HTML, "this plan, to share");
        rm_doc_table(doc, rm_say(doc, "Wrote in %s", folder), files);
        for (size_t i = 0; i < exports.omitted.count; i++)
            RM_DOC(doc, ITEM, .text = exports.omitted.items[i]);
    }
    rm_exports_clear(&exports);
    return err->status == RM_OK;
}

/* A folder that cannot be made is reported when the files are written. */
static void name_topology_file(struct rm_plan *plan, const char *folder)
{
    char *absolute = rm_folder_create(folder, NULL) ? realpath(folder, NULL) : NULL;

    if (absolute)
        rm_plan_name_topology_file(plan, absolute);
    free(absolute);
}

static int present(struct rm_plan *plan, const struct options *options, struct rm_error *err)
{
    struct rm_document doc = { .brief = true };
    struct rm_findings notices = { 0 };

    if (options->output)
        name_topology_file(plan, options->output);
    if (options->json)
        rm_json_print_new(rm_plan_to_json(plan));
    else
        rm_add_plan(&doc, plan, options->all);

    bool written = !options->output || write_folder(plan, options->output, &doc, &notices, err);

    rm_doc_print(&doc, options->json ? stderr : stdout);
    rm_warnings_print(&notices, stderr);
    rm_findings_clear(&notices);
    if (!written)
        return (int)err->status;
    if (!options->json)
        rm_warnings_print(&plan->warnings, stderr);
    return options->strict && rm_plan_verdict(plan) != RM_PLAN_OK ? RM_FAULT : RM_OK;
}

static int run(const struct rm_command *command, void *values, const struct rm_words *operands,
               struct rm_error *err)
{
    const struct options *options = values;
    struct rm_plan_sources sources = { 0 };
    struct rm_plan_request request = { 0 };
    int status = RM_OK;

    (void)command;
    (void)operands;
    if (rm_plan_sources_load(&sources, &options->sources, err) &&
        rm_plan_request_resolve(&request, &sources, NULL, &options->job, err))
        status = present(request.plan, options, err);
    rm_plan_request_clear(&request);
    rm_plan_sources_clear(&sources);
    return status;
}

const struct rm_command rm_plan_command = {
    .name = "plan",
    .summary = "choose each rank's NIC, cores and memory, and count a job's connections",
    .description =
        "Gives each rank of a host its GPU, NICs, cores and NUMA node, and says why. A NIC is "
        "chosen by its path, then its bandwidth, then even load.\n\n"
        "With --nodes it also counts the queue pairs (QPs) that the job opens on its busiest NIC, "
        "and says whether they pass the knee of that NIC's message rate, and what to change. With "
        "a fabric or a run it picks and orders the hosts.\n\n"
        "With --workload it predicts how long each parallel group communicates in a training step, "
        "and what each warning costs.",
    .example = "railmap plan\n"
               "railmap plan --topo azure-ndv5 --nodes 128\n"
               "railmap plan --topo dgx-b200 --nodes 32 --workload config.json --seq-len 4096 "
               "--global-batch 1024\n"
               "nvidia-smi topo -m | railmap plan --topo -\n"
               "railmap plan --run runs/acceptance --nodes 120 -o plan",
    .groups =
        (const struct rm_option_group[]){
            { "Sources", rm_source_option_table, offsetof(struct options, sources) },
            { "Job", rm_job_option_table, offsetof(struct options, job) },
            { "Output", option_table, 0 },
            { NULL, rm_json_option, offsetof(struct options, json) },
            { 0 },
        },
    .options_size = sizeof(struct options),
    .run = run,
};
