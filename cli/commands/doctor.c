#include <stdlib.h>
#include <string.h>

#include "base/hostlist.h"
#include "base/json.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/json_option.h"
#include "diagnosis/doctor.h"
#include "topologies/source.h"

enum { STATUS_WIDTH = 9, ID_WIDTH = 21, MOST_SUBJECT_CHARACTERS = 40 };

struct options {
    bool strict, quiet, json;
};

static const struct rm_option table[] = {
    { RM_OPTION("strict", FLAG, struct options, strict), .help = "Exit 1 on a warning too." },
    { RM_OPTION("quiet", FLAG, struct options, quiet), .letter = 'q',
      .help = "Leave out the checks that pass." },
    { 0 },
};

static const struct rm_option_group groups[] = {
    { NULL, table, 0 },
    { NULL, rm_json_option, offsetof(struct options, json) },
    { 0 },
};

static bool say_the_same(const struct rm_finding *a, const struct rm_finding *b)
{
    return rm_text_equal(a->id, b->id) && a->severity == b->severity &&
           rm_text_equal(a->message, b->message);
}

/* Prints one line for the check and for all later ones that say the same, unless an earlier did. */
static void print_check(const struct rm_doctor *doctor, size_t index)
{
    const struct rm_finding *check = &doctor->checks.items[index];
    struct rm_names subjects = { 0 };

    for (size_t i = 0; i < index; i++)
        if (say_the_same(check, &doctor->checks.items[i]))
            return;
    for (size_t i = index; i < doctor->checks.count; i++)
        if (doctor->checks.items[i].subject && say_the_same(check, &doctor->checks.items[i]))
            rm_names_add(&subjects, doctor->checks.items[i].subject);

    char *list = rm_hostlist_fold((const char *const *)subjects.items, subjects.count);

    printf("%-*s%-*s", STATUS_WIDTH, rm_severity_names[check->severity], ID_WIDTH, check->id);
    if (check->severity == RM_SEVERITY_PASS && strlen(list) > MOST_SUBJECT_CHARACTERS)
        printf("%zu devices: ", subjects.count);
    else if (subjects.count)
        printf("%s: ", list);
    puts(check->message);
    if (check->remedy)
        printf("%*s-> %s\n", STATUS_WIDTH + ID_WIDTH, "", check->remedy);
    free(list);
    rm_names_clear(&subjects);
}

static void print_doctor(const struct rm_doctor *doctor, const char *host, bool quiet)
{
    size_t counts[RM_SEVERITY_FAIL + 1] = { 0 };

    for (size_t i = 0; i < doctor->checks.count; i++)
        counts[doctor->checks.items[i].severity]++;
    printf("%s: %s (%zu failed, %zu warned, %zu unknown, %zu passed)\n\n",
           host ? host : "This host", rm_severity_names[doctor->verdict], counts[RM_SEVERITY_FAIL],
           counts[RM_SEVERITY_WARN], counts[RM_SEVERITY_UNKNOWN], counts[RM_SEVERITY_PASS]);
    for (int status = RM_SEVERITY_FAIL; status >= (quiet ? RM_SEVERITY_UNKNOWN : RM_SEVERITY_PASS);
         status--)
        for (size_t i = 0; i < doctor->checks.count; i++)
            if ((int)doctor->checks.items[i].severity == status)
                print_check(doctor, i);
}

static int run(const struct rm_command *command, void *values, const struct rm_words *operands,
               struct rm_error *err)
{
    const struct options *options = values;
    struct rm_host *host = rm_host_live(&(struct rm_live_options){ .all_gpus = true }, err);

    (void)command, (void)operands;
    if (!host)
        return err->status;

    struct rm_facts *facts = rm_facts_gather(host);
    struct rm_doctor *doctor = rm_doctor_examine(host, facts);
    bool faulty = doctor->verdict >= (options->strict ? RM_SEVERITY_WARN : RM_SEVERITY_FAIL);

    if (options->json)
        rm_json_print_new(rm_doctor_to_json(doctor));
    else
        print_doctor(doctor, host->name, options->quiet);
    rm_doctor_destroy(doctor);
    rm_facts_destroy(facts);
    rm_host_destroy(host);
    return faulty ? RM_FAULT : RM_OK;
}

const struct rm_command rm_doctor_command = {
    .name = "doctor",
    .summary = "say what this host, container or job step has and lacks",
    .description =
        "Checks the verbs library and devices, each port and PCIe link, GPUDirect, the job's "
        "limits, and the NCCL and UCX settings. Each line is pass, warn, fail or unknown, and has "
        "a "
        "remedy. It sends no traffic and needs no root.\n\n"
        "Run it where the job runs: limits, devices and settings differ between a login shell, a "
        "job step and a container. It exits 1 if a check fails.",
    .example = "railmap doctor\n"
               "srun --label railmap doctor --quiet",
    .groups = groups,
    .options_size = sizeof(struct options),
    .run = run,
};
