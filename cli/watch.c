#include "cli/watch.h"

#include <errno.h>
#include <math.h>
#include <signal.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/units.h"
#include "topologies/activity.h"

/* A poll is followed by a pause of 9 times its CPU time, so it uses at most a tenth of a core. */
#define REST_PER_POLL 9.0

static const int passed_signals[] = { SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGALRM };

struct counters {
    struct rm_port_traffic *ports;
    struct rm_interface_traffic *interfaces;
    size_t interface_count;
};

struct watch {
    const struct rm_watch_options *options;
    struct rm_observation *observation;
    struct counters before;
    bool started;
    bool uses_verbs; /* a job that already runs has a device open */
    double sockets_due_s;
    struct rm_names foreign; /* the threads whose QPs are known not to be the job's */
    struct rm_error fault;   /* why QPs could not be listed */
};

static struct counters read_counters(const struct rm_host *host)
{
    struct counters counters = { rm_alloc(host->nic_count, sizeof(*counters.ports)) };

    for (size_t i = 0; i < host->nic_count; i++)
        counters.ports[i] = rm_port_traffic_read(&host->nics[i]);
    counters.interfaces = rm_interface_traffic_read(&counters.interface_count);
    return counters;
}

/* A counter that fell was reset, so its rise is unknown. */
static double rise(double before, double after)
{
    return after >= before ? after - before : NAN;
}

static void take_traffic(struct watch *watch)
{
    struct rm_observation *observation = watch->observation;
    struct counters before = watch->before, after = read_counters(watch->options->host);

    for (size_t i = 0; i < observation->nic_count; i++) {
        observation->nics[i].sent_bytes =
            rise(before.ports[i].sent_bytes, after.ports[i].sent_bytes);
        observation->nics[i].sent_packets =
            rise(before.ports[i].sent_packets, after.ports[i].sent_packets);
    }
    observation->ipoib_bytes = observation->interface_bytes = 0;
    for (size_t i = 0; i < after.interface_count; i++) {
        const struct rm_interface_traffic *now = &after.interfaces[i];
        double sent = 0;

        for (size_t j = 0; j < before.interface_count; j++)
            if (strcmp(before.interfaces[j].name, now->name) == 0)
                sent = fmax(now->sent_bytes - before.interfaces[j].sent_bytes, 0);
        observation->ipoib_bytes += now->ipoib ? sent : 0;
        if (sent > observation->interface_bytes) {
            observation->interface_bytes = sent;
            observation->interface = rm_names_keep(&observation->strings, now->name);
        }
    }
    free(after.ports);
    free(after.interfaces);
}

static int by_thread(const void *a, const void *b)
{
    return ((const struct rm_open_qp *)a)->thread - ((const struct rm_open_qp *)b)->thread;
}

/*
 * The kernel records only the thread that created a QP, and a library's set-up thread soon exits.
 * An exited thread's QPs count as the job's, unless that thread was seen outside the job earlier.
 */
static bool belongs_to_job(struct watch *watch, pid_t thread, pid_t process)
{
    const struct rm_counts *roots = &watch->options->roots;

    for (size_t i = 0; process > 0 && i < roots->count; i++)
        if (rm_thread_descends_from(process, (pid_t)roots->items[i]))
            return true;
    if (!watch->options->command && process <= 0 && !watch->uses_verbs)
        return false;
    if (!watch->started || rm_thread_process(thread) > 0)
        rm_names_addf(&watch->foreign, "%d", thread);
    return rm_names_findf(&watch->foreign, "%d", thread) < 0;
}

static void count_qps(struct watch *watch, struct rm_open_qps *qps, struct rm_observed_nic *now)
{
    struct rm_names holders = { 0 };
    pid_t process = -1;
    bool ours = false;

    rm_sort(qps->items, qps->count, sizeof(*qps->items), by_thread);
    for (size_t i = 0; i < qps->count; i++) {
        const struct rm_open_qp *qp = &qps->items[i];
        size_t known = holders.count;

        if (i == 0 || qp->thread != qp[-1].thread) {
            process = rm_thread_process(qp->thread);
            ours = belongs_to_job(watch, qp->thread, process);
        }
        if (ours && process <= 0 && !watch->options->command)
            rm_warn(
                &watch->observation->warnings, RM_ID_QPS_UNKNOWN,
                "QPs of threads that have exited are counted as this job's, but may be another's.");
        now[qp->nic].other_qps += !ours;
        now[qp->nic].peak_qps += ours;
        now[qp->nic].peak_rc_qps += ours && strcmp(qp->type, "RC") == 0;
        if (ours && process > 0)
            rm_names_keepf(&holders, "%d %d", qp->nic, process);
        now[qp->nic].peak_processes += holders.count > known;
    }
    rm_names_clear(&holders);
}

static void poll_qps(struct watch *watch)
{
    struct rm_observation *observation = watch->observation;
    struct rm_observed_nic *now = rm_alloc(observation->nic_count, sizeof(*now));
    struct rm_open_qps qps = { 0 };

    if (observation->nic_count && rm_open_qps_list(watch->options->host, &qps, &watch->fault)) {
        count_qps(watch, &qps, now);
        for (size_t i = 0; i < observation->nic_count; i++) {
            struct rm_observed_nic *nic = &observation->nics[i];

            nic->other_qps = RM_MAX(nic->other_qps, now[i].other_qps);
            if (now[i].peak_qps <= nic->peak_qps)
                continue;
            nic->peak_qps = now[i].peak_qps;
            nic->peak_rc_qps = now[i].peak_rc_qps;
            nic->peak_processes = now[i].peak_processes;
        }
    }
    free(qps.items);
    free(now);
}

/* The poll's cost is measured in CPU time, so that a job that fills every core does not slow it. */
static double next_poll_s(const struct watch *watch, clock_t began)
{
    double spent_s = (double)(clock() - began) / CLOCKS_PER_SEC;

    return rm_now_s() + fmax(watch->options->interval_s, REST_PER_POLL * spent_s);
}

/* Returns the time of the next poll. */
static double poll_once(struct watch *watch)
{
    clock_t began = clock();

    if (watch->started && rm_now_s() >= watch->sockets_due_s) {
        bool attached = !watch->options->command, *tcp = &watch->observation->tcp;

        for (size_t i = 0; i < watch->options->roots.count; i++) {
            pid_t root = (pid_t)watch->options->roots.items[i];

            *tcp = *tcp || rm_descendants_use_tcp(root, attached);
            watch->uses_verbs = watch->uses_verbs || (attached && rm_descendants_use_verbs(root));
        }
        watch->sockets_due_s = next_poll_s(watch, began);
        began = clock();
    }
    poll_qps(watch);
    watch->observation->polls++;
    return next_poll_s(watch, began);
}

static struct timespec time_until(double then_s)
{
    double wait_s = fmax(then_s - rm_now_s(), 0);

    return (struct timespec){ (time_t)wait_s, (long)(fmod(wait_s, 1) * 1e9) };
}

static int follow(struct watch *watch, pid_t child, const sigset_t *signals)
{
    double next_s = rm_now_s() + watch->options->interval_s;
    int status = 0;

    while (waitpid(child, &status, WNOHANG) == 0) {
        struct timespec timeout = time_until(next_s);
        siginfo_t signal;

        if (sigtimedwait(signals, &signal, &timeout) < 0)
            next_s = poll_once(watch);
        /* A signal from the terminal (SI_KERNEL) has already reached the command. */
        else if (signal.si_signo != SIGCHLD && signal.si_code != SI_KERNEL)
            kill(child, signal.si_signo);
    }
    return status;
}

static void list_nics(struct rm_observation *observation, const struct rm_host *host)
{
    observation->host = rm_names_keep(&observation->strings, host->name);
    for (size_t i = 0; i < host->nic_count; i++) {
        *RM_APPEND(observation->nics, observation->nic_count) = (struct rm_observed_nic){
            .name = rm_names_keep(&observation->strings, rm_host_nic_label(host, i)),
            .rail = rm_nic_is_usable(&host->nics[i]),
            .peak_qps = -1,
            .peak_rc_qps = -1,
            .peak_processes = -1,
            .other_qps = -1,
        };
        observation->software |= host->nics[i].software;
    }
}

/* Blocks the signals, and starts the command with the earlier mask. Returns 0 or an errno. */
static int start(char *const *command, sigset_t *signals, pid_t *child)
{
    posix_spawnattr_t attributes;
    sigset_t inherited;

    sigemptyset(signals);
    sigaddset(signals, SIGCHLD);
    for (size_t i = 0; i < RM_COUNT(passed_signals); i++)
        sigaddset(signals, passed_signals[i]);
    signal(SIGCHLD, SIG_DFL);
    sigprocmask(SIG_BLOCK, signals, &inherited);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &inherited);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);

    int code = posix_spawnp(child, command[0], NULL, &attributes, command, environ);

    posix_spawnattr_destroy(&attributes);
    /* A launcher would end the job if a report with no reader killed this process. */
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    return code;
}

static void finish(struct watch *watch)
{
    if (watch->fault.status)
        rm_warn(&watch->observation->warnings, RM_ID_QPS_UNKNOWN, "QPs could not be counted: %s.",
                watch->fault.text);
    free(watch->before.ports);
    free(watch->before.interfaces);
    rm_names_clear(&watch->foreign);
}

bool rm_watch(const struct rm_watch_options *options, struct rm_observation *observation,
              int *status)
{
    struct watch watch = { options, observation, read_counters(options->host) };
    sigset_t signals;
    pid_t child;

    list_nics(observation, options->host);
    poll_once(&watch);

    double start_s = rm_now_s();
    int code = start(options->command, &signals, &child);

    watch.started = true;
    if (!code) {
        *status = follow(&watch, child, &signals);
        observation->elapsed_s = rm_now_s() - start_s;
        observation->exit_status =
            WIFSIGNALED(*status) ? 128 + WTERMSIG(*status) : WEXITSTATUS(*status);
        take_traffic(&watch);
    }
    finish(&watch);
    errno = code;
    return !code;
}

static bool any_runs(const struct rm_counts *processes)
{
    for (size_t i = 0; i < processes->count; i++)
        if (rm_process_runs((pid_t)processes->items[i]))
            return true;
    return false;
}

void rm_watch_running(const struct rm_watch_options *options, double duration_s,
                      struct rm_observation *observation)
{
    struct watch watch = { options, observation, read_counters(options->host), .started = true };
    double start_s = rm_now_s(), end_s = start_s + duration_s;

    list_nics(observation, options->host);
    do {
        double next_s = fmin(poll_once(&watch), end_s);
        struct timespec pause = time_until(next_s);

        nanosleep(&pause, NULL);
        observation->ended_early = !any_runs(&options->roots);
    } while (!observation->ended_early && rm_now_s() < end_s);
    observation->attached = true;
    observation->uses_verbs = watch.uses_verbs;
    observation->elapsed_s = rm_now_s() - start_s;
    observation->exit_status = -1;
    take_traffic(&watch);
    finish(&watch);
}
