#include "campaign/conclude.h"

#include <dirent.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/units.h"
#include "campaign/control/stop.h"
#include "campaign/progress.h"
#include "diagnosis/join.h"
#include "reports/handover.h"
#include "reports/report.h"
#include "reports/results.h"
#include "reports/wording.h"

static const double watch_s = 0.1;

/* Returns the verdict's exit status. */
static int print_verdict(const struct rm_diagnosis *diagnosis)
{
    struct rm_document doc = { .brief = true, .label = rm_progress_label(diagnosis->origin) };
    struct rm_findings rest = { 0 };

    rm_print_first_screen(diagnosis, doc.label, &rest);
    if (diagnosis->findings.count + rest.count > 0)
        RM_DOC(&doc, FIELD,
               rest.count
                   ? rm_say(&doc, "Evidence, and %s:", rm_counted(&doc, rest.count, "more warning"))
                   : "Evidence:",
               .code = rm_on_runs(&doc, "railmap diagnose", " ", diagnosis));
    rm_doc_print(&doc, stdout);
    rm_findings_clear(&rest);
    return (int)rm_verdict_status(diagnosis->verdict);
}

int rm_conclude_verdict(const struct rm_runs *runs)
{
    struct rm_diagnosis *diagnosis = rm_diagnose_runs(runs, NULL);
    int status = print_verdict(diagnosis);

    rm_diagnosis_destroy(diagnosis);
    return status;
}

/* A run that cannot be fitted still gets its report. */
static int conclude(const struct rm_runs *runs, struct rm_error *err)
{
    const struct rm_run *run = runs->items[runs->count - 1];
    struct rm_document doc = { .brief = true, .label = rm_progress_label(run->origin) };
    const char *model_path = rm_say(&doc, "%s/" RM_MODEL_FILE, run->folder);
    struct rm_analysis *analysis = rm_analyze(runs, NULL);
    struct rm_findings notices = { 0 };
    int status = print_verdict(analysis->diagnosis);

    if (!analysis->model)
        rm_warn(&notices, RM_ID_NO_MODEL, "No model was fitted: %s.", analysis->unfitted.text);
    if (rm_handover_write(analysis->diagnosis, runs, NULL, run->folder, err) &&
        (!analysis->model || rm_model_save(analysis->model, model_path, err)) &&
        rm_report_write_run(analysis, (struct rm_report_style){ 0 }, run->folder, &notices, err)) {
        RM_DOC(&doc, FIELD, "Report:", .code = rm_say(&doc, "%s/" RM_REPORT_HTML, run->folder));
        RM_DOC(&doc, FIELD, "Model:", .code = analysis->model ? model_path : NULL);
    } else {
        status = RM_UNFINISHED;
    }
    rm_doc_print(&doc, stdout);
    for (size_t i = 0; i < notices.count; i++)
        rm_add_warning_line(&doc, &notices.items[i]);
    rm_doc_print(&doc, stderr);
    rm_findings_clear(&notices);
    rm_analysis_destroy(analysis);
    return status;
}

/* A watchdog that is still running must not overwrite the report of a resumed run. */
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

int rm_conclude(const struct rm_runs *runs, struct rm_error *err)
{
    int lock = lock_folder(runs->items[runs->count - 1]->folder), status = conclude(runs, err);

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

static void wait_for_parent(pid_t parent)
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
        wait_for_parent(options->parent);

    int lock = lock_folder(operands->items[0]);
    struct rm_runs runs = { 0 };
    const struct rm_run *run =
        rm_runs_load(&runs, operands, rm_run_load, err) ? runs.items[runs.count - 1] : NULL;

    /* A campaign prints each probe's conclusions as it goes, so its watchdog does not repeat them.
     */
    if (run && !options->parent) {
        struct rm_document doc = { .brief = true, .label = rm_progress_label(run->origin) };

        rm_add_run_conclusions(&doc, run);
        rm_doc_print(&doc, stdout);
    }

    int status = run ? conclude(&runs, err) : RM_OK;

    rm_runs_clear(&runs);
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
