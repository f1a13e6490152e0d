#include "campaign/collective/launch.h"

#include <math.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/json.h"
#include "base/units.h"
#include "campaign/collective/mpi/timing.h"
#include "campaign/control/launch.h"
#include "reports/document/document.h"
#include "topologies/snapshot.h"
#include "topologies/source.h"

/* A default size is skipped if one operation would take longer than both this and a sample. */
static const double SLOW_OP_S = 1;

struct launch {
    const struct rm_collective_options *options;
    struct rm_ranks ranks;
    bool faulty;

    /* On the first rank alone. */
    struct rm_run *run;
    struct rm_run_mark since;
    struct rm_host *host; /* may be NULL */
};

static void on_deadline(int signal)
{
    static const char message[] =
        "railmap-probe collective: a step passed its deadline, so a rank or a link is stuck; "
        "`mpirun railmap-probe campaign` names it, and --timeout allows longer. The samples so far "
        "are kept.\n";

    (void)signal;
    (void)!write(STDERR_FILENO, message, sizeof(message) - 1);
    _exit(RM_UNFINISHED);
}

/* A blocked collective cannot be cancelled. Rank 0 times out first, so only it reports. */
static void renew_deadline(const struct launch *launch)
{
    const struct rm_collective_options *options = launch->options;

    alarm((unsigned)ceil(options->timeout_s + options->duration_s) + (launch->ranks.rank ? 10 : 0));
}

static struct rm_collective_shape shape_of(const struct launch *launch, bool on_gpus)
{
    return (struct rm_collective_shape){ launch->ranks.size, launch->ranks.hosts, on_gpus };
}

static bool has_software_rails(const struct rm_host *host)
{
    for (size_t i = 0; host && i < host->nic_count; i++)
        if (host->nics[i].software && rm_nic_is_usable(&host->nics[i]))
            return true;
    return false;
}

static bool record(struct launch *launch, const struct rm_bench *bench,
                   const struct rm_timing *timing, int repeat, struct rm_error *err)
{
    struct rm_sample sample =
        rm_collective_sample(bench->op, shape_of(launch, bench->library->on_gpus),
                             (int64_t)(bench->count * sizeof(float)), timing->op_s);
    struct rm_note corrupt = rm_note_finding(RM_ID_DATA_CORRUPT);
    char transport[32], host[MPI_MAX_PROCESSOR_NAME];
    int length;

    snprintf(transport, sizeof(transport), "%s-%s", bench->library->name,
             rm_carrier_names[timing->carrier]);
    MPI_Get_processor_name(host, &length);
    sample.host = launch->host && launch->host->name ? launch->host->name : host;
    sample.transport = transport;
    sample.repeat = repeat;
    sample.elapsed_s = timing->op_s * (double)bench->times;
    sample.loopback = launch->ranks.hosts == 1;
    sample.software = !sample.loopback && has_software_rails(launch->host);
    sample.verified = true;
    if (timing->wrong_ranks == 0)
        return rm_run_add_sample(launch->run, &sample, err);
    corrupt.finding.remedy =
        "Train on none of these hosts until `mpirun railmap-probe campaign` has passed them.";
    return rm_collective_note(launch->run, corrupt, err,
                              "%s of %s (%s) gave a wrong result on %d of %d ranks.", sample.op,
                              rm_show_size(sample.size_bytes).text, transport, timing->wrong_ranks,
                              launch->ranks.size);
}

static bool measure_size(struct launch *launch, struct rm_bench *bench, enum rm_collective_op op,
                         int64_t size_bytes, struct rm_timing *timing, struct rm_error *err)
{
    const struct rm_collective_options *options = launch->options;

    renew_deadline(launch);
    if (!rm_bench_prepare(bench, op, size_bytes, options->duration_s, err))
        return false;
    for (int repeat = 0; repeat < options->repeats && !timing->wrong_ranks; repeat++) {
        renew_deadline(launch);
        if (!rm_bench_measure(bench, timing, err) ||
            !rm_ranks_agree(&launch->ranks,
                            !launch->run || record(launch, bench, timing, repeat, err), err))
            return false;
        launch->faulty |=
            timing->wrong_ranks || (options->no_tcp && timing->carrier == RM_CARRIER_TCP);
    }
    return true;
}

static struct rm_counts sizes_for(const struct launch *launch,
                                  const struct rm_bench_library *library)
{
    if (launch->options->sizes.count)
        return launch->options->sizes;
    return (struct rm_counts){ (int64_t *)rm_collective_sizes,
                               RM_COLLECTIVE_SIZE_COUNT - !library->on_gpus };
}

static bool sweep(struct launch *launch, struct rm_bench *bench, enum rm_collective_op op,
                  struct rm_error *err)
{
    struct rm_counts sizes = sizes_for(launch, bench->library);
    double too_slow_s =
        launch->options->sizes.count ? INFINITY : fmax(SLOW_OP_S, launch->options->duration_s);
    struct rm_timing timing = { 0 };
    double fastest_s = INFINITY;
    int64_t last_bytes = 0;

    for (size_t i = 0; i < sizes.count && !timing.wrong_ranks; i++) {
        int64_t bytes = rm_collective_round_size(op, launch->ranks.size, sizes.items[i]);

        if (bytes == last_bytes)
            continue;
        /* Only the time beyond the latency grows with the size. */
        if (last_bytes &&
            (timing.op_s - fastest_s) * (double)bytes / (double)last_bytes > too_slow_s)
            return rm_ranks_agree(
                &launch->ranks,
                !launch->run ||
                    rm_collective_note(launch->run, rm_note_blank(RM_NOTE_SKIP, "slow-sizes"), err,
                                       "%s from %s: one would take over %s; --sizes asks for it.",
                                       rm_collective_op_names[op], rm_show_size(bytes).text,
                                       rm_show_time(too_slow_s).text),
                err);
        if (!measure_size(launch, bench, op, bytes, &timing, err))
            return false;
        fastest_s = fmin(fastest_s, timing.op_s);
        last_bytes = bytes;
    }
    return true;
}

static bool open_bench(const struct launch *launch, struct rm_bench *bench,
                       const struct rm_memory_location *location, struct rm_error *err)
{
    struct rm_counts sizes = sizes_for(launch, bench->library);
    const struct rm_ranks *ranks = &launch->ranks;
    int64_t bytes = rm_collective_round_size(RM_ALLTOALL, ranks->size, 1);

    for (size_t i = 0; i < sizes.count; i++)
        bytes = RM_MAX(bytes, sizes.items[i]);
    return rm_ranks_agree(ranks,
                          rm_memory_allocate(&bench->from, location, (size_t)bytes, err) &&
                              rm_memory_allocate(&bench->to, location, (size_t)bytes, err),
                          err) &&
           (!bench->library->connect ||
            rm_ranks_agree(ranks, bench->library->connect(ranks, err), err));
}

/* Skips NCCL where it cannot run, or fails if --library asked for it. */
static bool skip(struct launch *launch, const struct rm_error *absence, struct rm_error *err)
{
    if (launch->options->library != RM_LIBRARY_ALL)
        return rm_fail(err, "NCCL cannot run: %s", absence->text);
    return rm_ranks_agree(&launch->ranks,
                          !launch->run || rm_collective_note(launch->run,
                                                             rm_note_blank(RM_NOTE_SKIP, "no-nccl"),
                                                             err, "NCCL: %s", absence->text),
                          err);
}

static bool measure_library(struct launch *launch, const struct rm_bench_library *library,
                            struct rm_error *err)
{
    const struct rm_ranks *ranks = &launch->ranks;
    size_t first = launch->run ? launch->run->sample_count : 0;
    struct rm_bench bench = { ranks, library };
    struct rm_error absence = { 0 };
    struct rm_memory_location location;

    renew_deadline(launch);
    if (!rm_ranks_agree(ranks, library->find(ranks, &location, &absence), &absence))
        return skip(launch, &absence, err);

    bool ok = open_bench(launch, &bench, &location, err);

    for (enum rm_collective_op op = 0; ok && op < (int)RM_MEASURED_OP_COUNT; op++)
        if (launch->options->op == 0 || launch->options->op == (int)op + 1)
            ok = sweep(launch, &bench, op, err);
    /* After a failure the peers may never answer, and a disconnect would wait for them. */
    if (ok && library->disconnect)
        library->disconnect();
    rm_memory_release(&bench.from);
    rm_memory_release(&bench.to);
    return ok && rm_ranks_agree(ranks,
                                !launch->run ||
                                    rm_collective_conclude(launch->run, first, launch->host,
                                                           shape_of(launch, library->on_gpus), err),
                                err);
}

static bool measure(struct launch *launch, struct rm_error *err)
{
    enum rm_collective_library library = launch->options->library;

    if (launch->ranks.size == 1)
        return rm_collective_note(
            launch->run, rm_note_blank(RM_NOTE_SKIP, "one-rank"), err,
            "Collectives: they need two ranks; start this with mpirun or srun.");
    return (library == RM_LIBRARY_NCCL || measure_library(launch, &rm_collective_mpi, err)) &&
           (library == RM_LIBRARY_MPI || measure_library(launch, &rm_collective_nccl, err));
}

static bool open_run(struct launch *launch, struct rm_error *err)
{
    const char *tasks = getenv("SLURM_STEP_NUM_TASKS");

    if (launch->ranks.size == 1 && tasks && strtol(tasks, NULL, 10) > 1 &&
        !getenv("OMPI_COMM_WORLD_SIZE"))
        return rm_reject(err, "srun started %s tasks that MPI does not join; give it --mpi=pmix",
                         tasks);
    launch->run = rm_collective_open_run(launch->options->output, err);
    if (!launch->run)
        return false;
    launch->since = (struct rm_run_mark){ launch->run->sample_count, launch->run->note_count };
    if (!launch->host || !launch->host->name || launch->run->host_count)
        return true;

    json_t *topology = rm_host_to_anonymous_json(launch->host);
    bool added = rm_run_add_host(launch->run, launch->host->name, topology, NULL, err);

    json_decref(topology);
    return added;
}

static void print_table(const struct launch *launch)
{
    const struct rm_run *run = launch->run;

    if (run->sample_count == launch->since.samples)
        return;

    struct rm_sheet table = rm_sheet_make("Operation|Transport|Size|Time|Bus bandwidth");

    for (size_t i = launch->since.samples; i < run->sample_count; i++) {
        const struct rm_sample *sample = &run->samples[i];

        rm_sheet_add(&table, sample->op, sample->transport, rm_show_size(sample->size_bytes).text,
                     rm_show_time(sample->latency_ns / 1e9).text,
                     rm_show_bandwidth(sample->bus_bytes_per_s).text);
    }
    putchar('\n');
    rm_sheet_print(&table, stdout);
}

static void print_results(const struct launch *launch)
{
    if (!launch->options->json) {
        rm_collective_print_notes(launch->run, launch->since);
        print_table(launch);
        return;
    }

    json_t *document = rm_collective_to_json(launch->run, launch->since, RM_COLLECTIVE_FORMAT);

    json_object_set_new(document, "hosts", json_integer(launch->ranks.hosts));

    char *line = rm_json_line(document);

    fputs(line, stdout);
    free(line);
    json_decref(document);
}

static void join(struct rm_ranks *ranks)
{
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &ranks->rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks->size);
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &ranks->local);
    MPI_Comm_rank(ranks->local, &ranks->local_rank);
    ranks->hosts = ranks->local_rank == 0;
    MPI_Allreduce(MPI_IN_PLACE, &ranks->hosts, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
}

int rm_collective_launch(const struct rm_collective_options *options, struct rm_error *err)
{
    struct launch launch = { options };
    struct rm_launch started = rm_launch_detect();
    struct rm_error shared = { 0 };

    if (!rm_launch_load_mpi(err))
        return err->status;

    /* Discovery changes the environment, which MPI's threads would read. */
    launch.host = rm_host_live(&(struct rm_live_options){ .all_gpus = true, .quick = true }, NULL);
    signal(SIGALRM, on_deadline);
    renew_deadline(&launch);
    join(&launch.ranks);

    bool first = launch.ranks.rank == 0;
    bool ok = rm_launch_check_size(&started, launch.ranks.size, &shared) &&
              rm_ranks_agree(&launch.ranks, !first || open_run(&launch, &shared), &shared) &&
              measure(&launch, &shared);

    if (first && ok)
        rm_collective_note(launch.run, rm_note_blank(RM_NOTE_DONE, "done"), &shared, "Done.");
    if (launch.run && (ok || !options->json))
        print_results(&launch);
    fflush(stdout);
    rm_run_destroy(launch.run);
    rm_host_destroy(launch.host);
    renew_deadline(&launch);
    MPI_Comm_free(&launch.ranks.local);
    MPI_Finalize();
    alarm(0);
    /* Only rank 0 exits with an error: otherwise the launcher could kill it before it prints. */
    if (!first)
        return RM_OK;
    *err = shared;
    return err->status ? (int)err->status : launch.faulty ? RM_FAULT : RM_OK;
}
