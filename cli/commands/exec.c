#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/buffer.h"
#include "base/json.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/json_option.h"
#include "cli/launch/binding.h"
#include "cli/launch/process.h"
#include "planner/placement.h"

/* As a shell reports them. */
enum { CANNOT_EXECUTE = 126, NOT_FOUND = 127 };

struct options {
    struct rm_seat_options seat;
    enum rm_memory_policy memory;
    bool strict, dry_run, json;
};

static const char *const memory_names[] = { "prefer", "bind", "none", NULL };

static const struct rm_option option_table[] = {
    { RM_OPTION("mem", CHOICE, struct options, memory), .value = "POLICY", .preset = "prefer",
      .choices = memory_names,
      .help = "How to use the rank's NUMA node. With bind, a job that outgrows it is killed." },
    { RM_OPTION("strict", FLAG, struct options, strict),
      .help = "Exit 3, and do not run the command, if the rank cannot be placed." },
    { RM_OPTION("dry-run", FLAG, struct options, dry_run),
      .help = "Show what would be done, and do nothing." },
    { 0 },
};

static void bind_rank(struct rm_seat *seat, enum rm_memory_policy policy)
{
    bool bound = hwloc_bitmap_iszero(seat->cpus) || rm_bind_cpus(seat->cpus) ||
                 rm_fail(&seat->unplaced, "binding to CPUs %s: %s",
                         rm_variables_get(&seat->env, RM_CPUS_VARIABLE), strerror(errno));

    /* Containers often forbid the call. First touch from local cores then does much the same. */
    if (bound && !rm_bind_memory(seat->memory_numa, policy) && policy == RM_MEMORY_BIND)
        bound = rm_fail(&seat->unplaced,
                        "binding memory to node %d: %s; a container needs CAP_SYS_NICE for it",
                        seat->memory_numa, strerror(errno));
    seat->complains |= !bound;
    for (size_t i = 0; i < seat->env.count; i++)
        setenv(seat->env.items[i].name, seat->env.items[i].value, 1);
}

/* All the ranks of a host's one launcher would inherit the cores and the NIC of a single rank. */
static void stand_aside(struct rm_seat *seat, const char *launcher)
{
    hwloc_bitmap_zero(seat->cpus);
    seat->gpu = seat->memory_numa = -1;
    seat->planned_cpus = NULL;
    rm_variables_clear(&seat->env);
    rm_warnings_clear(&seat->warnings);
    seat->unplaced = (struct rm_error){ 0 };
    rm_fail(&seat->unplaced,
            "%s starts the ranks, so `railmap exec --` belongs after it, in front of the program%s",
            launcher, rm_text_starts(launcher, "torch") ? " (with --no-python)" : "");
}

static void print_dry_run(const struct rm_seat *seat, const struct options *options,
                          const struct rm_words *words)
{
    const char *cpus = rm_variables_get(&seat->env, RM_CPUS_VARIABLE);
    struct rm_buffer line = { 0 };

    if (seat->launcher.rank >= 0)
        printf("# local rank %d, from %s\n", seat->launcher.rank, seat->launcher.name);
    if (seat->gpu >= 0)
        printf("# GPU: %d %s\n", seat->gpu, seat->gpu_pci ? seat->gpu_pci : "");
    printf("# CPUs: %s", cpus ? cpus : "as inherited");
    if (seat->planned_cpus && !rm_text_equal(cpus, seat->planned_cpus))
        printf(", where the plan has %s", seat->planned_cpus);
    putchar('\n');
    if (seat->memory_numa >= 0 && options->memory != RM_MEMORY_NONE)
        printf("# memory: %s node %d\n", memory_names[options->memory], seat->memory_numa);
    else
        printf("# memory: as inherited\n");
    rm_seat_print_exports(seat);
    for (size_t i = 0; i < words->count; i++) {
        rm_buffer_add(&line, i ? " " : "exec ");
        rm_buffer_add_shell_word(&line, words->items[i]);
    }
    if (line.length)
        puts(line.text);
    rm_buffer_clear(&line);
}

/* Adds to the seat's warnings, or with --strict fails, if the rank has no place. */
static bool judge(struct rm_seat *seat, bool strict, struct rm_error *err)
{
    char host[256] = "", rank[32] = "this rank";

    if (seat->unplaced.status == RM_OK)
        return true;
    gethostname(host, sizeof(host) - 1);
    if (seat->launcher.rank >= 0)
        snprintf(rank, sizeof(rank), "local rank %d", seat->launcher.rank);
    if (strict)
        return rm_fail(err, "cannot place %s on %s: %s", rank, host, seat->unplaced.text);
    if (!seat->speaks && !seat->complains)
        return true;
    if (!seat->speaks)
        rm_warnings_clear(&seat->warnings);
    rm_warn(&seat->warnings, "not-placed", "The command runs all the same; --strict would stop it.",
            "Cannot place %s on %s: %s.", rank, host, seat->unplaced.text);
    return true;
}

static int become(const struct rm_words *words, struct rm_error *err)
{
    execvp(words->items[0], words->items);

    int cause = errno;

    rm_fail(err, "cannot run %s: %s", words->items[0], strerror(cause));
    return cause == ENOENT ? NOT_FOUND : CANNOT_EXECUTE;
}

static int run(const struct rm_command *command, void *values, const struct rm_words *operands,
               struct rm_error *err)
{
    const struct options *options = values;
    struct rm_seat seat = { 0 };

    (void)command;
    if (!options->dry_run && (operands->count == 0 || options->json)) {
        rm_reject(err, options->json ? "--json goes with --dry-run"
                                     : "it needs a command after --; see railmap exec --help");
        return RM_BAD_INPUT;
    }

    bool found = rm_seat_find(&seat, &options->seat, true, err);
    const char *inner = operands->count ? rm_launcher_run_by(operands->items) : NULL;

    if (found && inner && !options->seat.local_rank && seat.launcher.size <= 1 &&
        seat.launcher.rank <= 0)
        stand_aside(&seat, inner);
    seat.speaks |= options->dry_run;
    if (found && !options->dry_run)
        bind_rank(&seat, options->memory);
    found = found && judge(&seat, options->strict, err);
    if (found && options->json)
        rm_json_print_new(rm_seat_to_json(&seat));
    else if (found && (seat.speaks || seat.complains))
        rm_warnings_print(&seat.warnings, stderr);
    if (found && options->dry_run && !options->json)
        print_dry_run(&seat, options, operands);
    rm_seat_clear(&seat);
    return found && !options->dry_run ? become(operands, err) : (int)err->status;
}

const struct rm_command rm_exec_command = {
    .name = "exec",
    .summary = "bind this rank to its NIC, cores and memory, then become a command",
    .description =
        "Put it between the launcher and the program. It finds the local rank under torchrun, "
        "Open MPI, MPICH, MVAPICH, PALS, Flux or Slurm, binds it to cores near its GPU, prefers "
        "their memory, and tells NCCL, UCX and NVSHMEM which NICs to use.\n\n"
        "It undoes mpirun's binding, and never leaves a cpuset or a scheduler's allocation. It "
        "hides no GPU, and keeps any variable that is already set. It is silent when all is well.",
    .example = "mpirun railmap exec -- ./train\n"
               "srun railmap exec --plan plan/plan.json -- ./train\n"
               "torchrun --nproc-per-node 8 --no-python railmap exec -- python train.py\n"
               "railmap exec --local-rank 0 --dry-run",
    .operands = "-- COMMAND...",
    .max_operands = RM_ANY_NUMBER,
    .wraps = true,
    .groups =
        (const struct rm_option_group[]){
            { NULL, rm_seat_option_table, offsetof(struct options, seat) },
            { NULL, option_table, 0 },
            { NULL, rm_json_option, offsetof(struct options, json) },
            { 0 },
        },
    .options_size = sizeof(struct options),
    .run = run,
};
