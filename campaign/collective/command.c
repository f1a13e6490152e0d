#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/buffer.h"
#include "base/text.h"
#include "campaign/collective/collective.h"
#include "campaign/collective/launch.h"

static const char *const op_choices[] = { "all", "allreduce", "alltoall", NULL };
const char *const rm_collective_library_choices[] = { "all", "mpi", "nccl", NULL };

#define OPTION(name, kind, member) RM_OPTION(name, kind, struct rm_collective_options, member)

static const struct rm_option option_table[] = {
    { OPTION("output", TEXT, output), .letter = 'o', .value = "RUN",
      .help = "Add the samples to this run, which is created if it is new." },
    { OPTION("sizes", COUNTS, sizes), .value = "LIST", .min = 1, .max = RM_COLLECTIVE_MAX_BYTES,
      .help =
          "A rank's whole buffer, such as 8,1M. Without it: 8 B to 16 MiB, and 256 MiB on GPUs." },
    { OPTION("op", CHOICE, op), .preset = "all", .choices = op_choices, .help = "The operation." },
    { OPTION("library", CHOICE, library), .preset = "all", .choices = rm_collective_library_choices,
      .help = "MPI in host memory, or NCCL in GPU memory. With all, NCCL runs if libnccl.so.2 (2.7 "
              "or later) loads and each rank has its own GPU." },
    { OPTION("duration", TIME, duration_s), .value = "TIME", .preset = "0.3", .min = 1e-3,
      .help = "The length of one sample." },
    { OPTION("repeats", INT, repeats), .value = "N", .preset = "3", .min = 1, .max = 1000,
      .help = "Samples for each size." },
    { OPTION("timeout", TIME, timeout_s), .value = "TIME", .preset = "3m", .min = 1,
      .help = "End the job, keeping its samples, if start-up, or one step, takes this much longer "
              "than it should." },
    { OPTION("no-tcp", FLAG, no_tcp),
      .help = "Exclude TCP in OMPI_MCA_btl, UCX_TLS and FI_PROVIDER, and exit 1 if it still "
              "carries a collective." },
    { OPTION("json", FLAG, json), .help = "Print one JSON document, on one line." },
    { 0 },
};

/* Each variable lists the transports to use or, after a leading ^, those to avoid. */
static const struct {
    const char *variable;
    const char *over_tcp[3];
} transport_lists[] = {
    { "OMPI_MCA_btl", { "tcp" } },
    { "UCX_TLS", { "tcp" } },
    { "FI_PROVIDER", { "tcp", "sockets" } },
};

static void exclude(const char *variable, const char *const *names)
{
    const char *set = getenv(variable);
    char *copy = rm_strdup(set && strcmp(set, "all") != 0 ? set : ""), *rest = copy;
    struct rm_buffer list = { 0 };

    for (char *entry; (entry = strsep(&rest, ","));)
        if (*entry && rm_text_choice(entry, names) < 0)
            rm_buffer_join(&list, ",", entry);

    bool avoids = list.length == 0 || list.text[0] == '^';

    for (; avoids && *names; names++)
        rm_buffer_printf(&list, "%s%s", list.length ? "," : "^", *names);
    setenv(variable, rm_buffer_text(&list), 1);
    rm_buffer_clear(&list);
    free(copy);
}

static int run(const struct rm_command *command, void *values, const struct rm_words *operands,
               struct rm_error *err)
{
    const struct rm_collective_options *options = values;

    (void)command, (void)operands;
    for (size_t i = 0; options->no_tcp && i < RM_COUNT(transport_lists); i++)
        exclude(transport_lists[i].variable, transport_lists[i].over_tcp);
    return rm_collective_launch(options, err);
}

const struct rm_command rm_collective_command = {
    .name = RM_PROBE_COLLECTIVE,
    .summary = "all-reduce and all-to-all by size, through MPI and NCCL",
    .description =
        "Times both operations, checks their results, and gives bus bandwidth as nccl-tests does, "
        "beside what `railmap expect` gives. It records whether RDMA or TCP carried them.\n\n"
        "Launch it as you would a job: with the cluster's transports and a rank for each GPU. It "
        "adds its samples to a campaign's run.",
    .example = "mpirun -N 8 railmap exec -- railmap-probe collective -o runs/acceptance\n"
               "mpirun -N 8 railmap-probe collective --no-tcp --sizes 16M",
    .groups = (const struct rm_option_group[]){ { NULL, option_table, 0 }, { 0 } },
    .options_size = sizeof(struct rm_collective_options),
    .run = run,
};
