#include "campaign/control/channel.h"

#include <limits.h>
#include <math.h>
#include <mpi.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/host_index.h"
#include "base/units.h"
#include "campaign/control/awake.h"
#include "campaign/control/mpi/mca_params.h"
#include "campaign/control/stop.h"

enum { NAME_BYTES = RM_HOST_NAME_BYTES, START_DEADLINE_S = 300 };

/* MPI's own waits spin at a full core, so these sleep between polls. */
static const double spare_sleep_s = 0.1, closing_sleep_s = 0.005;
static const double spare_heartbeat_s = 10, spare_timeout_s = 180, closing_deadline_s = 15;

struct transfer {
    MPI_Request request;
    struct rm_message message;
    bool incoming;
};

struct mpi_channel {
    struct rm_channel channel;
    MPI_Comm local, workers; /* the processes of this host; one process of each host */
    struct transfer *transfers;
    size_t transfer_count;
    double notified_s;
};

static void on_slow_start(int signal_number)
{
    static const char text[] =
        "railmap-probe: MPI did not start within 5 minutes: a host hangs, or the hosts cannot "
        "reach each other. Name an interface that they share in OMPI_MCA_btl_tcp_if_include\n";

    (void)signal_number;
    (void)!write(STDERR_FILENO, text, sizeof(text) - 1);
    _exit(RM_UNFINISHED);
}

static int name_colour(const char *name)
{
    unsigned hash = 5381;

    for (; *name; name++)
        hash = hash * 33 + (unsigned char)*name;
    return (int)(hash & INT_MAX);
}

/* A second host with the same name gets a number after it. */
static void add_name(struct rm_names *names, const char *name)
{
    char *unique = rm_strdup(name);

    for (int suffix = 2; rm_names_find(names, unique) >= 0; suffix++) {
        free(unique);
        unique = rm_format("%s+%d", name, suffix);
    }
    rm_names_add(names, unique);
    free(unique);
}

/* A host goes by its short name, unless that name is in two domains. */
static void gather_names(struct mpi_channel *mpi, const char *full)
{
    struct {
        char full[NAME_BYTES], brief[NAME_BYTES];
    } own = { 0 }, *all;
    char *brief = rm_launch_host_name(false);
    struct rm_host_index index = { 0 };
    int rank, size;

    MPI_Comm_rank(mpi->workers, &rank);
    MPI_Comm_size(mpi->workers, &size);
    mpi->channel.host = (size_t)rank;
    mpi->channel.count = (size_t)size;
    all = rm_alloc(rank == 0 ? (size_t)size : 0, sizeof(own));
    snprintf(own.full, NAME_BYTES, "%s", full);
    snprintf(own.brief, NAME_BYTES, "%s", brief);
    MPI_Gather(&own, sizeof(own), MPI_CHAR, all, sizeof(own), MPI_CHAR, 0, mpi->workers);
    for (int i = 0; rank == 0 && i < size; i++)
        rm_host_index_add(&index, all[i].full, i);
    for (int i = 0; rank == 0 && i < size; i++)
        add_name(&mpi->channel.names,
                 rm_host_index_find(&index, all[i].brief) == i ? all[i].brief : all[i].full);
    rm_host_index_clear(&index);
    free(brief);
    free(all);
}

/* Containers on one machine are hosts of their own if their names differ. */
static void elect_workers(struct mpi_channel *mpi, int world_rank)
{
    char *name = rm_launch_host_name(true);
    MPI_Comm machine;
    int local_rank;

    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, world_rank, MPI_INFO_NULL, &machine);
    MPI_Comm_split(machine, name_colour(name), world_rank, &mpi->local);
    MPI_Comm_free(&machine);
    MPI_Comm_rank(mpi->local, &local_rank);
    mpi->channel.spare = local_rank != 0;
    MPI_Comm_split(MPI_COMM_WORLD, mpi->channel.spare ? MPI_UNDEFINED : 0, world_rank,
                   &mpi->workers);
    if (!mpi->channel.spare) {
        gather_names(mpi, name);
        MPI_Comm_set_errhandler(mpi->workers, MPI_ERRORS_RETURN);
    }
    free(name);
}

struct rm_channel *rm_channel_open(const struct rm_launch *launch, struct rm_error *err)
{
    struct mpi_channel *mpi = NULL;
    int provided, rank, size;

    /* These are the only calls that every process must join, so one alarm guards them all. */
    rm_launch_tune_mpi(rm_mpi_names_interfaces());
    signal(SIGALRM, on_slow_start);
    alarm(START_DEADLINE_S + (launch->rank ? 10 : 0));
    MPI_Init_thread(NULL, NULL, MPI_THREAD_FUNNELED, &provided);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    if (rm_launch_check_size(launch, size, err)) {
        mpi = rm_alloc(1, sizeof(*mpi));
        elect_workers(mpi, rank);
    } else {
        MPI_Finalize();
    }
    alarm(0);
    return mpi ? &mpi->channel : NULL;
}

void rm_channel_send(struct rm_channel *channel, size_t host, enum rm_message_kind kind,
                     const char *text)
{
    struct mpi_channel *mpi = (struct mpi_channel *)channel;
    struct transfer *transfer = RM_APPEND(mpi->transfers, mpi->transfer_count);

    transfer->request = MPI_REQUEST_NULL;
    transfer->message.text = rm_strdup(text);
    MPI_Isend(transfer->message.text, (int)strlen(text), MPI_CHAR, (int)host, (int)kind,
              mpi->workers, &transfer->request);
}

static void notify_spares(const struct mpi_channel *mpi, enum rm_message_kind kind)
{
    MPI_Request request;
    int size;

    MPI_Comm_size(mpi->local, &size);
    for (int rank = 1; rank < size; rank++) {
        MPI_Isend(NULL, 0, MPI_CHAR, rank, (int)kind, mpi->local, &request);
        MPI_Request_free(&request);
    }
}

/* MPI_Recv could block for ever, if the sender of a long message hangs between its parts. */
static void accept_arrival(struct mpi_channel *mpi)
{
    MPI_Message handle;
    MPI_Status status;
    int found = 0, length;

    MPI_Improbe(MPI_ANY_SOURCE, MPI_ANY_TAG, mpi->workers, &found, &handle, &status);
    if (!found)
        return;

    struct transfer *transfer = RM_APPEND(mpi->transfers, mpi->transfer_count);

    MPI_Get_count(&status, MPI_CHAR, &length);
    transfer->incoming = true;
    transfer->message =
        (struct rm_message){ (size_t)status.MPI_SOURCE, (enum rm_message_kind)status.MPI_TAG,
                             rm_alloc((size_t)length + 1, 1) };
    MPI_Imrecv(transfer->message.text, length, MPI_CHAR, &handle, &transfer->request);
}

static bool take_finished(struct mpi_channel *mpi, struct rm_message *message)
{
    for (size_t i = mpi->transfer_count; i-- > 0;) {
        struct transfer transfer = mpi->transfers[i];
        int done = 0;
        bool failed = MPI_Test(&transfer.request, &done, MPI_STATUS_IGNORE) != MPI_SUCCESS;

        if (!done && !failed)
            continue;
        mpi->transfers[i] = mpi->transfers[--mpi->transfer_count];
        if (transfer.incoming && !failed) {
            *message = transfer.message;
            return true;
        }
        free(transfer.message.text);
    }
    return false;
}

bool rm_channel_receive(struct rm_channel *channel, struct rm_message *message)
{
    struct mpi_channel *mpi = (struct mpi_channel *)channel;

    if (rm_now_s() - mpi->notified_s > spare_heartbeat_s) {
        mpi->notified_s = rm_now_s();
        notify_spares(mpi, RM_MESSAGE_HEARTBEAT);
    }

    /* A probe that finds nothing still makes MPI progress, so a second may find a message. */
    for (int attempt = 0; attempt < 2; attempt++) {
        accept_arrival(mpi);
        if (take_finished(mpi, message))
            return true;
    }
    return false;
}

/* It counts sleeps, not elapsed time, so that a suspended job does not time out. */
static void sleep_as_spare(const struct mpi_channel *mpi)
{
    for (int sleeps = 0; sleeps * spare_sleep_s < spare_timeout_s; sleeps++) {
        MPI_Status status;
        int found = 0;

        for (int attempt = 0; attempt < 2 && !found; attempt++)
            MPI_Iprobe(0, MPI_ANY_TAG, mpi->local, &found, &status);
        if (!found) {
            rm_sleep_s(spare_sleep_s);
            continue;
        }
        MPI_Recv(NULL, 0, MPI_CHAR, 0, status.MPI_TAG, mpi->local, MPI_STATUS_IGNORE);
        if (status.MPI_TAG == RM_MESSAGE_END)
            return;
        sleeps = 0;
    }
    rm_channel_abort(RM_UNFINISHED);
}

/* MPI_Finalize would wait for ever for a process that hangs. */
static bool all_are_closing(struct mpi_channel *mpi, double timeout_s)
{
    struct rm_awake_clock clock = { 0 };
    double deadline_s = rm_awake_s(&clock) + timeout_s;
    struct rm_message late;
    MPI_Request barrier;
    int done = 0;

    MPI_Ibarrier(MPI_COMM_WORLD, &barrier);
    while (!done && rm_awake_s(&clock) < deadline_s) {
        while (!mpi->channel.spare && rm_channel_receive(&mpi->channel, &late))
            free(late.text);
        MPI_Test(&barrier, &done, MPI_STATUS_IGNORE);
        rm_sleep_s(closing_sleep_s);
    }
    return done;
}

void rm_channel_close(struct rm_channel *channel, int status)
{
    struct mpi_channel *mpi = (struct mpi_channel *)channel;
    bool coordinates = !channel->spare && channel->host == 0;

    if (channel->spare)
        sleep_as_spare(mpi);
    else
        notify_spares(mpi, RM_MESSAGE_END);
    mpi->notified_s = INFINITY;

    /* The coordinator gives up first, because it knows the verdict. */
    if (!all_are_closing(mpi, closing_deadline_s * (coordinates ? 1 : 2)))
        rm_channel_abort(coordinates ? status : RM_UNFINISHED);
    MPI_Finalize();
    for (size_t i = 0; i < mpi->transfer_count; i++)
        free(mpi->transfers[i].message.text);
    free(mpi->transfers);
    rm_names_clear(&channel->names);
    free(mpi);
}

void rm_channel_abort(int status)
{
    fflush(NULL);
    MPI_Abort(MPI_COMM_WORLD, status);
    _exit(status);
}
