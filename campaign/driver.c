#include "campaign/driver.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/option_json.h"
#include "campaign/conclude.h"
#include "campaign/dry_run.h"
#include "campaign/hosts.h"
#include "campaign/progress.h"
#include "campaign/resume.h"
#include "campaign/retest.h"
#include "campaign/schedule.h"
#include "campaign/stages.h"
#include "diagnosis/marks.h"

#define RUNS_FOLDER "runs"
#define DRY_RUN_MACHINE "azure-ndv5"

static bool take_operand(struct rm_measure_options *options, const struct rm_words *operands,
                         struct rm_error *err)
{
    if (!operands->count)
        return true;
    if (!options->resume || options->output)
        return rm_reject(err, "unexpected argument '%s'; name a new run's folder with -o",
                         operands->items[0]);
    options->output = operands->items[0];
    return true;
}

/* Prints the faults and fails, if "list" is given as one. */
static bool list_faults_if_asked(const struct rm_words *faults, struct rm_error *err)
{
    for (size_t i = 0; i < faults->count; i++) {
        if (strcmp(faults->items[i], "list") != 0)
            continue;

        char *list = rm_simulator_fault_list();

        fputs(list, stdout);
        fflush(stdout);
        free(list);
        return rm_reject(err, "--fault: choose from the faults above");
    }
    return true;
}

static bool read_files(struct rm_campaign *campaign, struct rm_error *err)
{
    const struct rm_measure_options *options = campaign->options;

    if (options->fabric) {
        if (!(campaign->fabric = campaign->own_fabric = rm_fabric_load(options->fabric, err)))
            return false;
        rm_warnings_print(&campaign->fabric->warnings, stderr);
    }
    return !options->marks || (campaign->marks = rm_marks_load(options->marks, err));
}

/* Without --simulate, --noise and --leaf-hosts are ignored, and the other flags are refused. */
static bool check_rehearsal_flags(const struct rm_simulation *simulation, struct rm_error *err)
{
    struct rm_simulation defaults = { 0 };
    bool valid = true;

    if (simulation->machine)
        return true;
    if (simulation->nodes)
        return rm_reject(err,
                         "--nodes needs --simulate MACHINE; real hosts come from mpirun or srun");
    rm_options_preset(rm_simulation_option_table, &defaults);
    defaults.noise = simulation->noise;
    defaults.leaf_hosts = simulation->leaf_hosts;
    for (const struct rm_option *option = rm_simulation_option_table; valid && option->name;
         option++) {
        json_t *given = rm_option_to_json(option, simulation);
        json_t *preset = rm_option_to_json(option, &defaults);

        valid = json_equal(given, preset) ||
                rm_reject(err, "--%s is for a rehearsal: add --simulate MACHINE", option->name);
        json_decref(given);
        json_decref(preset);
    }
    return valid;
}

/* Someone who tries --dry-run on a login node still wants to see the stages. */
static bool open_hosts(struct rm_campaign *campaign, struct rm_error *err)
{
    struct rm_measure_options *options = campaign->options;

    if (!rm_hosts_open(campaign, err))
        return false;
    if (!options->dry_run || options->resume || rm_hosts_first_with_nic(campaign->testbed))
        return true;
    rm_progress_log(campaign,
                    "There is no RDMA device here, so these times are for simulated "
                    "hosts. Choose them with --simulate MACHINE --nodes N; this is " DRY_RUN_MACHINE
                    ".");
    campaign->testbed->ops->destroy(campaign->testbed);
    campaign->testbed = NULL;
    options->simulation.machine = DRY_RUN_MACHINE;
    return rm_hosts_open(campaign, err);
}

static bool check_fabric(struct rm_campaign *campaign, struct rm_error *err)
{
    const struct rm_testbed *testbed = campaign->testbed;
    const char *example = NULL;
    size_t missing = 0;

    for (size_t i = testbed->host_count; campaign->fabric && i-- > 0;) {
        if (rm_fabric_find_host(campaign->fabric, testbed->hosts[i].name) < 0) {
            example = testbed->hosts[i].name;
            missing++;
        }
    }
    return !missing || rm_reject(err,
                                 "%s lacks %zu of the %zu hosts, such as %s; add them, or "
                                 "leave --fabric out",
                                 campaign->fabric->source, missing, testbed->host_count, example);
}

/* A host that is back must still take the tests that every host takes. */
static void find_done_stages(struct rm_campaign *campaign)
{
    bool returned = rm_hosts_any_returned(campaign);

    for (size_t i = 0; i < campaign->stage_count; i++) {
        const char *name = campaign->stages[i].entry->probe->name;

        campaign->stages[i].done =
            rm_run_finished(campaign->run, name) && !(returned && rm_probe_tests_every_host(name));
    }
}

static bool prepare(struct rm_campaign *campaign, struct rm_error *err)
{
    const struct rm_measure_options *options = campaign->options;

    if ((options->resume && !rm_resume_open(campaign, err)) ||
        !check_rehearsal_flags(&options->simulation, err) || !rm_schedule_choose(campaign, err) ||
        !open_hosts(campaign, err) || (options->resume && !rm_resume_check_hosts(campaign, err)) ||
        !check_fabric(campaign, err) || (campaign->fleet && !rm_retest_check(campaign, err)) ||
        !rm_hosts_check(campaign, err))
        return false;
    if (options->resume)
        find_done_stages(campaign);
    return rm_schedule_estimate(campaign, err);
}

/* mkdir is atomic, so two launches in the same second get different folders. */
static char *create_folder(const struct rm_campaign *campaign)
{
    const char *kind = campaign->options->simulation.machine ? "simulated-" : "";
    const char *name = campaign->command->command.name;
    time_t now = time(NULL);
    struct tm parts;
    char stamp[32];

    strftime(stamp, sizeof(stamp), "%Y%m%d-%H%M%S", localtime_r(&now, &parts));
    rm_folder_create(RUNS_FOLDER, NULL);

    char *folder = rm_format(RUNS_FOLDER "/%s-%s%s", stamp, kind, name);

    for (int suffix = 2; mkdir(folder, 0777) != 0 && errno == EEXIST; suffix++) {
        free(folder);
        folder = rm_format(RUNS_FOLDER "/%s-%s%s-%d", stamp, kind, name, suffix);
    }
    return folder;
}

static bool create_run(struct rm_campaign *campaign, struct rm_error *err)
{
    const char *output = campaign->options->output;
    char *folder = output ? rm_strdup(output) : create_folder(campaign);
    json_t *settings = rm_resume_settings(campaign);

    campaign->run = rm_run_create(folder, campaign->testbed->origin, settings, err);
    json_decref(settings);
    free(folder);
    return campaign->run;
}

static bool note_duration(struct rm_campaign *campaign, struct rm_error *err)
{
    struct rm_note note = rm_note_blank(RM_NOTE_SUMMARY, RM_FIGURE_DURATION);
    char *cost = rm_schedule_cost_text(campaign, note.value = rm_campaign_clock_s(campaign));
    char *message =
        rm_format("%s %s %s.", campaign->options->resume ? "The resumed part" : "Measuring",
                  campaign->run->origin == RM_ORIGIN_SIMULATED ? "would take" : "took", cost);

    note.probe = RM_PROBE_CAMPAIGN;
    note.finding.message = message;
    printf("%s%s\n", rm_progress_label(campaign->run->origin), message);

    bool added = rm_run_add_note(campaign->run, &note, err);

    free(message);
    free(cost);
    return added;
}

/* A probe that measured nothing, as when it is skipped, has not passed. */
static int single_probe_status(const struct rm_campaign *campaign, const struct rm_runs *runs)
{
    const struct rm_run *run = campaign->run;
    const struct rm_catalog_entry *entry = campaign->command->alone;
    int status = RM_OK;

    if (entry->finds_faults)
        return rm_conclude_verdict(runs);
    if (!run->sample_count || campaign->silent.count || !rm_run_finished(run, entry->probe->name))
        status = RM_UNFINISHED;
    for (size_t i = 0; i < run->note_count; i++)
        if (run->notes[i].kind == RM_NOTE_FINDING)
            status = RM_FAULT;
    if (run->failure_count) {
        printf("%s%s: FAULT: %zu of %zu transfers failed. The first: %s\n",
               rm_progress_label(run->origin), entry->probe->name, run->failure_count,
               run->failure_count + run->sample_count, run->failures[0].error);
        status = RM_FAULT;
    }
    return status;
}

static int finish(struct rm_campaign *campaign, struct rm_error *err)
{
    const struct rm_run *run = campaign->run;

    if (campaign->options->resume && !rm_runs_add_earlier(&campaign->earlier, run, err))
        return RM_UNFINISHED;

    struct rm_runs runs = { rm_alloc(campaign->earlier.count + 1, sizeof(*runs.items)) };
    int status = RM_UNFINISHED;

    for (; runs.count < campaign->earlier.count; runs.count++)
        runs.items[runs.count] = campaign->earlier.items[runs.count];
    runs.items[runs.count++] = campaign->run;
    if (campaign->command->alone) {
        status = single_probe_status(campaign, &runs);
        printf("%sSamples: %s/" RM_RUN_FILE "\n", rm_progress_label(run->origin), run->folder);
    } else if (note_duration(campaign, err) && rm_runs_check(runs.items[0], run, err)) {
        status = rm_conclude(&runs, err);
    }
    free((void *)runs.items);
    return status;
}

static int measure(struct rm_campaign *campaign, struct rm_error *err)
{
    if (!(campaign->run || create_run(campaign, err)) || !rm_hosts_record(campaign, err))
        return RM_OK;

    const struct rm_run *run = campaign->run;
    bool reports = !campaign->command->alone && run->origin == RM_ORIGIN_MEASURED;
    pid_t watchdog = reports ? rm_watchdog_start(run->folder) : 0;

    rm_progress_log(campaign, "%s %s", campaign->options->resume ? "Resuming" : "Writing",
                    run->folder);

    int status = rm_stages_run(campaign, err) ? finish(campaign, err) : RM_OK;

    if (run->unwritable)
        rm_error_prefix(err, "stopped, with %zu samples kept for --resume", run->sample_count);
    rm_watchdog_stop(watchdog);
    return status;
}

int rm_campaign_run(const struct rm_command *command, void *options,
                    const struct rm_words *operands, struct rm_error *err)
{
    struct rm_campaign campaign = { .command = command->context, .options = options };
    int status = RM_OK;
    bool opened = take_operand(options, operands, err) &&
                  list_faults_if_asked(&campaign.options->simulation.faults, err) &&
                  read_files(&campaign, err) &&
                  (!campaign.options->retest.count || rm_retest_open(&campaign, err));

    /* Away from its hosts, the dry run of a retest only names them. */
    if (opened && (!campaign.fleet || campaign.host_names.count) && prepare(&campaign, err)) {
        if (campaign.options->dry_run)
            rm_dry_run_print(&campaign);
        else
            status = measure(&campaign, err);
    }
    rm_campaign_clear(&campaign);
    return status;
}
