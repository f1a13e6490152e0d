#include <stdlib.h>
#include <string.h>

#include "base/file.h"
#include "base/json.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/json_option.h"
#include "reports/results.h"
#include "topologies/source.h"

struct options {
    const char *state, *metrics;
    bool strict, quiet, json;
};

static const struct rm_option table[] = {
    { RM_OPTION("strict", FLAG, struct options, strict), .help = "Exit 1 on a warning too." },
    { RM_OPTION("quiet", FLAG, struct options, quiet), .letter = 'q',
      .help = "Leave out the checks that pass." },
    { RM_OPTION("state", TEXT, struct options, state), .value = "FILE",
      .help = "Report links that flapped and error counters that rose since FILE was saved, then "
              "update FILE." },
    { RM_OPTION("metrics", TEXT, struct options, metrics), .value = "FILE",
      .help = "Also write the checks for Prometheus. With -, print them in place of the report." },
    { 0 },
};

static int run(const struct rm_command *command, void *values, const struct rm_words *operands,
               struct rm_error *err)
{
    const struct options *options = values;
    bool prints_metrics = rm_text_equal(options->metrics, "-");
    struct rm_host *host = NULL;

    (void)command, (void)operands;
    if (prints_metrics && options->json)
        rm_reject(err, "--json and --metrics - would share standard output; give --metrics a file");
    else if (rm_text_equal(options->state, "") || rm_text_equal(options->state, "-") ||
             rm_text_equal(options->metrics, "") ||
             (options->state && rm_text_equal(options->state, options->metrics)))
        rm_reject(err, "--state and --metrics each need a file of their own");
    else
        host = rm_host_live(&(struct rm_live_options){ .all_gpus = true }, err);
    if (!host)
        return err->status;

    struct rm_facts *facts = rm_facts_gather(host);
    struct rm_doctor *doctor = rm_doctor_examine(host, facts);
    struct rm_document doc = { .brief = true };

    if (options->state)
        rm_doctor_recall(doctor, host, options->state, err);

    char *metrics = options->metrics ? rm_doctor_to_metrics(doctor) : NULL;
    bool faulty = doctor->verdict >= (options->strict ? RM_SEVERITY_WARN : RM_SEVERITY_FAIL);

    if (options->metrics && !prints_metrics)
        rm_file_write(options->metrics, metrics, strlen(metrics), err);
    if (prints_metrics)
        fputs(metrics, stdout);
    else if (options->json)
        rm_json_print_new(rm_doctor_to_json(doctor));
    else
        rm_add_doctor(&doc, doctor, host->name, options->quiet);
    rm_doc_print(&doc, stdout);
    free(metrics);
    rm_doctor_destroy(doctor);
    rm_facts_destroy(facts);
    rm_host_destroy(host);
    return faulty ? RM_FAULT : RM_OK;
}

const struct rm_command rm_doctor_command = {
    .name = "doctor",
    .summary = "say what this host, container or job step has and lacks",
    .description =
        "Checks the verbs library and devices, each port and PCIe link, GPUDirect, each GPU's "
        "NVLinks, memory and clocks, the job's limits, and the NCCL and UCX settings. Each line is "
        "pass, warn, fail or unknown (it cannot be seen from here), and all but a pass have a "
        "remedy. It sends no traffic and needs no root.\n\n"
        "Run it where the job runs: limits, devices and settings differ between a login shell, a "
        "job step and a container. It exits 1 if a check fails.",
    .example = "railmap doctor\n"
               "srun --label railmap doctor --quiet\n"
               "railmap doctor --state /var/lib/railmap/doctor.json --metrics doctor.prom",
    .groups = RM_GROUPS_WITH_JSON(table, struct options),
    .options_size = sizeof(struct options),
    .run = run,
};
