#include "campaign/conclude.h"

#include <ctype.h>
#include <dirent.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/text.h"
#include "base/units.h"
#include "campaign/control/stop.h"
#include "campaign/progress.h"
#include "diagnosis/cluster.h"
#include "model/model.h"
#include "reports/report.h"

enum { MOST_FINDINGS_SHOWN = 12 };

static const double watch_s = 0.1;

static void print_warnings(const struct rm_findings *warnings, enum rm_origin origin)
{
    for (size_t i = 0; i < RM_MIN(warnings->count, MOST_FINDINGS_SHOWN); i++) {
        const struct rm_finding *warning = &warnings->items[i];

        fprintf(stderr, "%swarning [%s]: %s%s%s\n", rm_progress_label(origin), warning->id,
                warning->message, warning->remedy ? " " : "",
                warning->remedy ? warning->remedy : "");
    }
}

static void print_verdict(const struct rm_diagnosis *diagnosis)
{
    const char *label = rm_progress_label(diagnosis->origin);
    size_t shown = RM_MIN(diagnosis->findings.count, MOST_FINDINGS_SHOWN);

    print_warnings(&diagnosis->warnings, diagnosis->origin);
    printf("%s", label);
    for (const char *letter = rm_cluster_verdict_names[diagnosis->verdict]; *letter; letter++)
        putchar(toupper(*letter));
    printf(": %s\n", diagnosis->headline);
    for (size_t i = 0; i < shown; i++)
        printf("%s  %s: %s\n", label, diagnosis->findings.items[i].id,
               diagnosis->findings.items[i].message);
    if (shown < diagnosis->findings.count)
        printf("%s  and %zu more; `railmap diagnose` lists them.\n", label,
               diagnosis->findings.count - shown);
    fflush(stdout);
}

int rm_conclude_verdict(const struct rm_run *run)
{
    struct rm_diagnosis *diagnosis = rm_diagnose(run, NULL);
    enum rm_status status = rm_diagnosis_status(diagnosis);

    print_verdict(diagnosis);
    rm_diagnosis_destroy(diagnosis);
    return (int)status;
}

/* A run that cannot be fitted still gets its report. */
static struct rm_model *fit(const struct rm_run *run, struct rm_findings *notices)
{
    struct rm_error fault = { 0 };
    struct rm_model *model = rm_model_fit(&run, 1, &fault);

    if (!model)
        rm_warn(notices, RM_ID_NO_MODEL, "No model was fitted: %s.", fault.text);
    return model;
}

static bool write_results(const struct rm_run_results *results, struct rm_findings *notices,
                          struct rm_error *err)
{
    const char *folder = results->run->folder, *label = rm_progress_label(results->run->origin);
    char *model_path = rm_format("%s/" RM_MODEL_FILE, folder);
    bool written = rm_diagnosis_write_files(results->diagnosis, folder, err) &&
                   (!results->model || rm_model_save(results->model, model_path, err)) &&
                   rm_report_write_run(results, folder, notices, err);

    if (written)
        printf("%sReport: %s/" RM_REPORT_HTML "\n", label, folder);
    if (written && results->model)
        printf("%sModel:  %s\n", label, model_path);
    free(model_path);
    return written;
}

static int conclude(const struct rm_run *run, struct rm_error *err)
{
    struct rm_findings notices = { 0 };
    struct rm_diagnosis *diagnosis = rm_diagnose(run, NULL);
    enum rm_status status = rm_diagnosis_status(diagnosis);

    print_verdict(diagnosis);

    struct rm_model *model = fit(run, &notices);

    if (!write_results(&(struct rm_run_results){ run, diagnosis, model }, &notices, err))
        status = RM_UNFINISHED;
    print_warnings(&notices, run->origin);
    rm_findings_clear(&notices);
    rm_model_destroy(model);
    rm_diagnosis_destroy(diagnosis);
    return (int)status;
}

/* An watchdog that is still at work must not overwrite the report of a resumed run. */
static int lock_folder(const char *folder)
{
    int descriptor = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

    if (descriptor >= 0)
        flock(descriptor, LOCK_EX);
    return descriptor;
}

static void unlock_folder(int descriptor)
{
    if (descriptor >= 0)
        close(descriptor);
}

int rm_conclude(const struct rm_run *run, struct rm_error *err)
{
    int lock = lock_folder(run->folder), status = conclude(run, err);

    unlock_folder(lock);
    return status;
}

struct conclude_options {
    int parent;
};

/* MPI's sockets and the NICs' handles must close when the process that opened them ends. */
static void close_inherited(void)
{
    DIR *folder = opendir("/proc/self/fd");
    int64_t descriptor;

    for (const struct dirent *entry; folder && (entry = readdir(folder));)
        if (rm_parse_int(entry->d_name, &descriptor) && descriptor > STDERR_FILENO &&
            descriptor != dirfd(folder))
            close((int)descriptor);
    if (folder)
        closedir(folder);
}

static void outlive(pid_t parent)
{
    rm_stop_catch_signals();
    signal(SIGTTOU, SIG_IGN);
    close_inherited();
    while (getppid() == parent)
        rm_sleep_s(watch_s);
}

static int run_command(const struct rm_command *command, void *values,
                       const struct rm_words *operands, struct rm_error *err)
{
    const struct conclude_options *options = values;

    (void)command;
    if (options->parent)
        outlive(options->parent);

    int lock = lock_folder(operands->items[0]);
    struct rm_run *run = rm_run_load(operands->items[0], err);
    int status = run ? conclude(run, err) : RM_OK;

    rm_run_destroy(run);
    unlock_folder(lock);
    return status;
}

static const struct rm_option conclude_option_table[] = {
    { RM_OPTION("after-parent", INT, struct conclude_options, parent), .value = "PID", .min = 1,
      .help = "First wait for the parent process, which has this id, to end." },
    { 0 },
};

const struct rm_command rm_conclude_command = {
    .name = "conclude",
    .summary = "write the model, the diagnosis and the report of a run that was cut short",
    .description = "A campaign does this at its end, and leaves a process behind to do it if the "
                   "campaign is killed. Use it when that process was killed too. It measures "
                   "nothing, and its exit status is the verdict.",
    .example = "railmap-probe conclude runs/acceptance",
    .operands = "RUN",
    .min_operands = 1,
    .max_operands = 1,
    .groups = (const struct rm_option_group[]){ { NULL, conclude_option_table }, { 0 } },
    .options_size = sizeof(struct conclude_options),
    .run = run_command,
};

pid_t rm_watchdog_start(const char *folder)
{
    char *parent = rm_format("--after-parent=%ld", (long)getpid());
    char *words[] = { "railmap-probe", "conclude", parent, "--", (char *)folder, NULL };
    posix_spawnattr_t attributes;
    pid_t watchdog;

    /* Launchers kill a rank's whole process group, so it gets one of its own. */
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP);
    if (posix_spawn(&watchdog, "/proc/self/exe", NULL, &attributes, words, environ) != 0)
        watchdog = 0;
    posix_spawnattr_destroy(&attributes);
    free(parent);
    return watchdog;
}

void rm_watchdog_stop(pid_t watchdog)
{
    if (watchdog > 0 && kill(watchdog, SIGKILL) == 0)
        waitpid(watchdog, NULL, 0);
}
