#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/json.h"
#include "cli/commands.h"
#include "cli/launch/launcher.h"
#include "cli/launch/process.h"
#include "cli/plan_request.h"
#include "cli/watch.h"
#include "library/job_options.h"
#include "planner/budget.h"
#include "reports/results.h"
#include "topologies/activity.h"
#include "topologies/source.h"

struct options {
    const char *output;
    struct rm_counts pids;
    double interval_s, duration_s;
    bool json, strict;
    struct rm_source_options sources;
    struct rm_job_options job;
};

#define OPTION(name, kind, member) RM_OPTION(name, kind, struct options, member)

static const struct rm_option option_table[] = {
    { OPTION("output", TEXT, output), .letter = 'o', .value = "FILE",
      .help = "Also write the result there as JSON; %h in the name stands for the host." },
    { OPTION("pid", COUNTS, pids), .value = "LIST", .min = 1, .max = INT32_MAX,
      .help = "Watch these running processes and all below them, in place of a command." },
    { OPTION("duration", TIME, duration_s), .value = "TIME", .min = 0.001,
      .help = "How long to watch with --pid. Default: 10s." },
    { OPTION("interval", TIME, interval_s), .value = "TIME", .preset = "0.1", .min = 0.001,
      .max = 3600, .help = "How often the QPs are counted." },
    { OPTION("strict", FLAG, strict), .help = "Exit 1 on a finding, if the command exits 0." },
    { OPTION("json", FLAG, json), .help = "Print the result as JSON, after the command's output." },
    { 0 },
};

static bool predict(const struct options *options, struct rm_observation *observation,
                    struct rm_error *err)
{
    struct rm_plan_sources sources = { 0 };
    struct rm_plan_request request = { 0 };
    bool wanted = options->job.job.nodes > 0 || options->job.hosts;

    observation->predicted_qps = -1;
    if (!wanted)
        return !options->job.stack ||
               rm_reject(err, "a prediction needs the job's size: give --nodes");

    bool made = rm_plan_sources_load(&sources, &options->sources, err) &&
                rm_plan_request_resolve(&request, &sources, NULL, &options->job, err);
    const struct rm_budget *budget = made ? request.plan->budget : NULL;

    if (budget) {
        observation->predicted_qps = budget->at.qps.open;
        observation->prediction =
            rm_names_keepf(&observation->strings, "%s on %d nodes", budget->job, budget->at.nodes);
    }
    rm_plan_request_clear(&request);
    rm_plan_sources_clear(&sources);
    return made;
}

static void report(const struct options *options, const struct rm_observation *observation,
                   struct rm_error *err)
{
    struct rm_document doc = { .brief = true };
    json_t *document = rm_observation_to_json(observation);
    const char *mark = options->output ? strstr(options->output, "%h") : NULL;
    char *path = mark ? rm_format("%.*s%s%s", (int)(mark - options->output), options->output,
                                  observation->host ? observation->host : "host", mark + 2)
                      : NULL;

    if (options->output)
        rm_json_save(document, path ? path : options->output, err);
    if (options->json) {
        rm_json_print_new(json_incref(document));
    } else {
        rm_add_observation(&doc, observation);
        rm_doc_print(&doc, observation->attached ? stdout : stderr);
        rm_warnings_print(&observation->warnings, stderr);
    }
    json_decref(document);
    free(path);
}

/* Raises the signal that killed the command, so that a launcher sees it. Dumps no core. */
static void die_by(int signal_number)
{
    sigset_t only;

    fflush(stdout);
    setrlimit(RLIMIT_CORE, &(struct rlimit){ 0, 0 });
    signal(signal_number, SIG_DFL);
    sigemptyset(&only);
    sigaddset(&only, signal_number);
    sigprocmask(SIG_UNBLOCK, &only, NULL);
    raise(signal_number);
}

static int watch_command(const struct options *options, struct rm_watch_options *watch,
                         struct rm_observation *observation, struct rm_error *err)
{
    int status;

    if (!rm_watch(watch, observation, &status))
        return rm_cannot_run(watch->command[0], err);
    rm_observation_judge(observation);
    report(options, observation, err);
    if (WIFSIGNALED(status))
        die_by(WTERMSIG(status));
    if (observation->exit_status || !options->strict)
        return observation->exit_status;
    return observation->findings.count ? RM_FAULT : (int)err->status;
}

static int watch_running(const struct options *options, struct rm_error *err)
{
    struct rm_observation observation = { 0 };
    struct rm_host *host = NULL;
    int status = RM_OK;

    for (size_t i = 0; i < options->pids.count; i++)
        if (!rm_process_check((pid_t)options->pids.items[i], err))
            return (int)err->status;
    if (predict(options, &observation, err) &&
        (host = rm_host_live(&(struct rm_live_options){ .quick = true }, err))) {
        rm_watch_running(
            &(struct rm_watch_options){ host, NULL, options->pids, options->interval_s },
            options->duration_s ? options->duration_s : 10, &observation);
        rm_observation_judge(&observation);
        report(options, &observation, err);
        if (observation.findings.count)
            status = RM_FAULT;
        else if (rm_findings_have(&observation.warnings, RM_ID_WATCH_INCOMPLETE))
            status = RM_UNFINISHED;
    }
    rm_observation_clear(&observation);
    rm_host_destroy(host);
    return status;
}

static int observe(const struct rm_command *command, void *values, const struct rm_words *operands,
                   struct rm_error *err)
{
    const struct options *options = values;

    if (!options->pids.count == !operands->count || (options->duration_s && operands->count)) {
        rm_reject(err, "give either -- CMD... or --pid LIST; --duration goes only with --pid");
        return (int)err->status;
    }
    if (options->pids.count)
        return watch_running(options, err);

    char **words = rm_alloc(operands->count + 1, sizeof(*words));
    struct rm_observation observation = { 0 };
    struct rm_launcher launcher = { 0 };
    struct rm_host *host = NULL;
    int status;

    (void)command;
    memcpy(words, operands->items, operands->count * sizeof(*words));
    rm_launcher_detect(&launcher, &(struct rm_error){ 0 });
    /* Only local rank 0 watches. It sees all the ranks, which descend from one process. */
    if (launcher.rank > 0) {
        execvp(words[0], words);
        status = rm_cannot_run(words[0], err);
    } else if (predict(options, &observation, err) &&
               (host = rm_host_live(&(struct rm_live_options){ .quick = true }, err))) {
        pid_t parent = rm_launcher_process(&launcher);
        int64_t root = parent > 1 ? parent : getpid();
        struct rm_watch_options watch = { host, words, { &root, 1 }, options->interval_s };

        status = watch_command(options, &watch, &observation, err);
    } else {
        status = (int)err->status;
    }
    rm_observation_clear(&observation);
    rm_host_destroy(host);
    free(words);
    return status;
}

const struct rm_command rm_observe_command = {
    .name = "observe",
    .summary = "run or watch a job, and report the QPs that it opens and the rails that it uses",
    .description =
        "It runs CMD and reports, on standard error, the peak count of QPs on each of this host's "
        "NICs, each rail's share of the traffic, an idle rail, traffic over IPoIB and a fallback "
        "to TCP. With --nodes and the job's other flags, the predicted count is shown too.\n\n"
        "The command's output, signals and exit status pass through. As `mpirun railmap observe`, "
        "the first rank of each host reports for that host. As `railmap observe -- mpirun`, it "
        "sees this host only. It needs no root.\n\n"
        "With --pid it watches a job that already runs, and only reads. It then exits 1 on a "
        "finding, and 3 if it saw too little to judge.",
    .example = "mpirun railmap observe -- ./train\n"
               "railmap observe --pid 4242 --duration 30s\n"
               "railmap observe --stack ucx --nodes 2 --ranks-per-node 8 -- mpirun ./alltoall",
    .operands = "[-- CMD...]",
    .max_operands = RM_ANY_NUMBER,
    .wraps = true,
    .groups =
        (const struct rm_option_group[]){
            { NULL, option_table, 0 },
            { "Machine, for the prediction", rm_source_option_table,
              offsetof(struct options, sources) },
            { "Job, for the prediction", rm_job_option_table, offsetof(struct options, job) },
            { 0 } },
    .options_size = sizeof(struct options),
    .run = observe,
};
