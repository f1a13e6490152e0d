#include <stdlib.h>

#include "base/columns.h"
#include "base/file.h"
#include "base/json.h"
#include "base/text.h"
#include "cli/budget_text.h"
#include "cli/commands.h"
#include "cli/job_options.h"
#include "cli/json_option.h"
#include "cli/plan_request.h"
#include "planner/exports.h"
#include "reports/report.h"

struct options {
    struct rm_source_options sources;
    struct rm_job_options job;
    const char *output;
    bool json, strict;
};

static const struct rm_option option_table[] = {
    { RM_OPTION("output", TEXT, struct options, output), .letter = 'o', .value = "DIR",
      .help = "Also write plan.json, a rankfile, srun's flags, NCCL's files and a report there." },
    { RM_OPTION("strict", FLAG, struct options, strict),
      .help = "Exit 1 if there is a warning, or if the job's budget is not ok." },
    { 0 },
};

static const char *const basis_phrases[] = {
    [RM_BASIS_UNKNOWN] = "",
    [RM_BASIS_TOPOLOGY] = ", placed by path class",
    [RM_BASIS_MEASURED] = ", placed by the model's bandwidth for each path class",
    [RM_BASIS_INFERRED] = ", placed by groups inferred from measurements (experimental)",
};

static void add_number(struct rm_columns *table, int number)
{
    if (number < 0)
        rm_columns_cell(table, "-");
    else
        rm_columns_cell(table, "%d", number);
}

static void add_rank(struct rm_columns *table, const struct rm_plan *plan, size_t local_rank)
{
    const struct rm_rank *rank = &plan->placement->ranks[local_rank];
    char *nics = rm_rank_nic_list(rank, plan->host), *cpus = rm_rank_cpu_list(rank);

    add_number(table, (int)local_rank);
    add_number(table, rank->gpu);
    rm_columns_cell(table, "%s", nics ? nics : "-");
    rm_columns_cell(table, "%s", nics ? rm_path_name(rank->path) : "-");
    rm_columns_cell(table, "%s", cpus ? cpus : "-");
    add_number(table, rank->numa);
    rm_columns_cell(table, "%s", rank->nic_reason);
    rm_columns_cell(table, "%s", rank->cpu_reason);
    rm_columns_end_row(table);
    free(nics);
    free(cpus);
}

static void print_left_out(const struct rm_plan *plan)
{
    const struct rm_placement *placement = plan->placement;
    struct rm_columns table = { 0 };
    size_t next_rail = 0;

    for (size_t i = 0; i < plan->host->nic_count; i++) {
        const struct rm_nic *nic = &plan->host->nics[i];
        const char *reason = rm_nic_is_usable(nic) ? "no GPU's nearest" : "its port is not active";

        if (next_rail < placement->rail_count && placement->rails[next_rail] == i) {
            next_rail++;
            continue;
        }
        if (nic->role != RM_ROLE_FABRIC)
            reason = nic->role_reason ? nic->role_reason : "not a rail";
        rm_columns_row(&table, (const char *[]){ rm_host_nic_label(plan->host, i), reason, NULL });
    }
    if (table.count)
        printf("\nNICs left out\n");
    rm_columns_print(&table, 2, stdout);
}

static void print_plan(const struct rm_plan *plan)
{
    const struct rm_placement *placement = plan->placement;
    struct rm_columns table = { 0 };

    printf("%zu rank%s a host on %zu rail%s%s.\nHost: %s\n\n", placement->rank_count,
           rm_plural(placement->rank_count), placement->rail_count,
           rm_plural(placement->rail_count), basis_phrases[placement->basis], plan->host->source);
    rm_columns_row(&table, (const char *[]){ "rank", "GPU", "NIC", "path", "CPUs", "NUMA",
                                             "why this NIC", "why these CPUs", NULL });
    for (size_t i = 0; i < placement->rank_count; i++)
        add_rank(&table, plan, i);
    rm_columns_print(&table, 2, stdout);
    if (placement->nccl_hca)
        printf("\nEvery rank gets NCCL_IB_HCA=%s\n", placement->nccl_hca);
    print_left_out(plan);
    rm_layout_print(plan->layout, stdout);
    rm_budget_print(plan->budget, stdout);
    printf("\n%s\n", plan->provenance);
}

/* Lists the files on `stream`. */
static bool write_folder(const struct rm_plan *plan, const char *folder, FILE *stream,
                         struct rm_error *err)
{
    struct rm_exports exports = { 0 };
    struct rm_findings notices = { 0 };
    struct rm_columns table = { 0 };
    char *command = rm_command_line();
    bool written = true;

    rm_plan_export(plan, &exports);
    for (size_t i = 0; written && i < exports.count; i++)
        written = rm_file_write_in(folder, exports.items[i].name, exports.items[i].text, err);
    written = written && rm_report_write_plan(plan, command, folder, &notices, err);
    if (written) {
        for (const struct rm_export *file = exports.items; file < exports.items + exports.count;
             file++)
            rm_columns_row(&table, (const char *[]){ file->name, file->purpose, NULL });
        rm_columns_row(&table, (const char *[]){ RM_REPORT_HTML, "this plan, to pass on", NULL });
        fprintf(stream, "\nWrote in %s\n", folder);
        rm_columns_print(&table, 2, stream);
        for (size_t i = 0; i < exports.omitted.count; i++)
            fprintf(stream, "%s\n", exports.omitted.items[i]);
        rm_warnings_print(&notices, stderr);
    }
    free(command);
    rm_findings_clear(&notices);
    rm_exports_clear(&exports);
    return written;
}

static int present(const struct rm_plan *plan, const struct options *options, struct rm_error *err)
{
    const struct rm_budget_point *job = &plan->budget->at;

    if (options->json)
        rm_json_print_new(rm_plan_to_json(plan));
    else
        print_plan(plan);
    if (options->output &&
        !write_folder(plan, options->output, options->json ? stderr : stdout, err))
        return (int)err->status;
    fflush(stdout);
    if (!options->json)
        rm_warnings_print(&plan->warnings, stderr);
    if (options->strict && (plan->warnings.count || (job->nodes && job->verdict != RM_BUDGET_OK)))
        return RM_FAULT;
    return RM_OK;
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
        "a fabric or a run it picks and orders the hosts.",
    .example = "railmap plan\n"
               "railmap plan --topo azure-ndv5 --nodes 128\n"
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
