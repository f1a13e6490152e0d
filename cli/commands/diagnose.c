#include <stdlib.h>
#include <string.h>

#include "base/file.h"
#include "base/json.h"
#include "cli/commands.h"
#include "cli/json_option.h"
#include "diagnosis/join.h"
#include "reports/handover.h"
#include "reports/results.h"
#include "results/pairs_table.h"
#include "topologies/fabric.h"
#include "topologies/source.h"

struct options {
    const char *output, *junit, *marks, *machine, *fabric;
    double link_gbps;
    bool all, json;
};

#define OPTION(name, kind, member) RM_OPTION(name, kind, struct options, member)

static const struct rm_option option_table[] = {
    { OPTION("output", TEXT, output), .letter = 'o', .value = "DIR",
      .help = "Write the host lists, ticket.md, drain.sh, metrics.prom, junit.xml and "
              "diagnosis.json there." },
    { OPTION("junit", TEXT, junit), .value = "FILE", .help = "Write only the JUnit XML." },
    { OPTION("link-gbps", REAL, link_gbps), .value = "GBPS", .min = 0.001, .max = 100000,
      .help = "The link rate of ports for which a table gives none." },
    { OPTION("machine", TEXT, machine), .value = "NAME",
      .help = "Judge by this built-in machine's link rate and pass marks." },
    { OPTION("marks", TEXT, marks), .value = "FILE",
      .help = "Your own pass marks, such as {\"pair_gbps\": 370}." },
    { OPTION("fabric", TEXT, fabric), .value = "FILE",
      .help = "Where each port plugs in, to distinguish a bad leaf or uplink from bad ports." },
    { OPTION("all", FLAG, all),
      .help = "Print every finding's evidence, and every untested port." },
    { 0 },
};

static struct rm_run *load_results(const char *path, struct rm_error *err)
{
    struct rm_input input = { 0 };
    struct rm_run *run = NULL;

    if (rm_file_is_folder(path))
        return rm_run_load(path, err);
    if (rm_input_load(&input, path, RM_RUN_LIMIT_BYTES, err))
        run = rm_run_recognise(&input) ? rm_run_parse(&input, err)
                                       : rm_pairs_table_parse(&input, err);
    rm_input_clear(&input);
    return run;
}

static void print_diagnosis(const struct rm_diagnosis *diagnosis, bool all)
{
    struct rm_document doc = { .brief = true };
    struct rm_findings warnings = { 0 };

    rm_print_first_screen(diagnosis, NULL, &warnings);
    putchar('\n');
    rm_add_diagnosis_details(&doc, diagnosis, all);
    rm_doc_print(&doc, stdout);
    rm_warnings_print(&warnings, stderr);
    rm_findings_clear(&warnings);
}

static bool write_files(const struct rm_diagnosis *diagnosis, const struct rm_runs *runs,
                        const struct rm_fabric *fabric, const struct options *options,
                        struct rm_error *err)
{
    char *junit = options->junit ? rm_diagnosis_to_junit(diagnosis) : NULL;
    bool written =
        (!junit || rm_file_write(options->junit, junit, strlen(junit), err)) &&
        (!options->output || rm_handover_write(diagnosis, runs, fabric, options->output, err));

    free(junit);
    return written;
}

static json_t *load_marks(const struct options *options, struct rm_error *err)
{
    struct rm_host *machine = options->machine ? rm_host_builtin(options->machine, err) : NULL;
    json_t *marks = options->marks ? rm_marks_load(options->marks, err) : json_object();

    if (marks && options->link_gbps > 0)
        json_object_set_new(marks, "link_gbps", json_real(options->link_gbps));
    rm_host_destroy(machine);
    return marks;
}

static int diagnose(const struct rm_command *command, void *values, const struct rm_words *operands,
                    struct rm_error *err)
{
    const struct options *options = values;
    json_t *marks = load_marks(options, err);
    struct rm_fabric *fabric = options->fabric ? rm_fabric_load(options->fabric, err) : NULL;
    struct rm_runs runs = { 0 };
    struct rm_diagnosis *diagnosis =
        !err->status && rm_runs_load(&runs, operands, load_results, err)
            ? rm_diagnose_runs(&runs, &(struct rm_criteria){ marks, options->machine, fabric })
            : NULL;
    enum rm_status status = err->status;

    (void)command;
    if (diagnosis) {
        if (options->json)
            rm_json_print_new(rm_diagnosis_to_json(diagnosis));
        else
            print_diagnosis(diagnosis, options->all);
        status = write_files(diagnosis, &runs, fabric, options, err)
                     ? rm_verdict_status(diagnosis->verdict)
                     : err->status;
    }
    rm_diagnosis_destroy(diagnosis);
    rm_runs_clear(&runs);
    rm_fabric_destroy(fabric);
    json_decref(marks);
    return (int)status;
}

const struct rm_command rm_diagnose_command = {
    .name = "diagnose",
    .summary = "give a cluster's verdict, and name the ports, hosts or switches at fault",
    .description =
        "INPUT is a run, or a table of pair results with the columns "
        "src_host,src_nic,dst_host,dst_nic,gbps. A port or a switch is blamed only if "
        "collisions and dips elsewhere in the fabric cannot explain its results. Several inputs, "
        "such as a campaign and its retests, give one verdict, in which a port's latest test "
        "counts.\n\n"
        "Results are judged against the cluster's own spread, 90% of the link rate and the "
        "machine's pass marks. The exit status is the verdict: 0 pass, 1 fail, 3 incomplete.",
    .example = "railmap diagnose runs/monday\n"
               "railmap diagnose runs/monday runs/retest\n"
               "railmap diagnose pairs.csv --link-gbps 400 -o verdict",
    .operands = "INPUT...",
    .min_operands = 1,
    .max_operands = RM_ANY_NUMBER,
    .groups = RM_GROUPS_WITH_JSON(option_table, struct options),
    .options_size = sizeof(struct options),
    .run = diagnose,
};
