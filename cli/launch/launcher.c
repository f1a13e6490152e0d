#include "cli/launch/launcher.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/text.h"
#include "base/units.h"
#include "cli/launch/process.h"

/* Shells and container runtimes may stand between a launcher and its rank. */
enum { MAX_ANCESTORS = 12 };

struct rm_launcher_kind {
    const char *name;
    const char *rank_variable, *size_variable;
    int (*derive_size)(void);
    const char *daemons[7]; /* programs that start and bind its ranks, and stay unbound */
    const char *setting;    /* a variable to set to 0, or the MPI would bind again */
};

/* -1 if it is unset, or not a non-negative integer. */
static int getenv_count(const char *variable)
{
    const char *text = variable ? getenv(variable) : NULL;
    int64_t value;

    return text && rm_parse_int(text, &value) && value >= 0 && value <= INT_MAX ? (int)value : -1;
}

/* This node's entry in a list such as "8(x2),4". */
static int slurm_size(void)
{
    const char *rest = getenv("SLURM_STEP_TASKS_PER_NODE");
    long node = RM_MAX(getenv_count("SLURM_NODEID"), 0);

    while (rest) {
        char *end;
        long tasks = strtol(rest, &end, 10), nodes = 1;

        if (rm_text_starts(end, "(x")) {
            nodes = strtol(end + 2, &end, 10);
            end += *end == ')';
        }
        if (tasks < 1 || tasks > INT_MAX || nodes < 1 || (*end && *end != ','))
            return -1;
        if (node < nodes)
            return (int)tasks;
        node -= nodes;
        rest = *end ? end + 1 : NULL;
    }
    return -1;
}

/* Flux gives no local size, but by default it spreads the tasks evenly over the nodes. */
static int flux_size(void)
{
    int tasks = getenv_count("FLUX_JOB_SIZE"), nodes = getenv_count("FLUX_JOB_NNODES");

    return tasks > 0 && nodes > 0 ? (tasks - 1) / nodes + 1 : -1;
}

static int deepspeed_size(void)
{
    return getenv_count("LOCAL_SIZE");
}

/* Innermost first: a launcher may run under a later one, and then inherits its variables. */
static const struct rm_launcher_kind kinds[] = {
    { "torchrun", "LOCAL_RANK", "LOCAL_WORLD_SIZE", deepspeed_size },
    { "Open MPI", "OMPI_COMM_WORLD_LOCAL_RANK", "OMPI_COMM_WORLD_LOCAL_SIZE",
      .daemons = { "mpirun", "mpiexec", "orterun", "orted", "prterun", "prted" } },
    { "MVAPICH", "MV2_COMM_WORLD_LOCAL_RANK", "MV2_COMM_WORLD_LOCAL_SIZE",
      .daemons = { "mpispawn", "hydra_pmi_proxy" }, .setting = "MV2_ENABLE_AFFINITY" },
    { "MPICH", "MPI_LOCALRANKID", "MPI_LOCALNRANKS", .daemons = { "hydra_pmi_proxy" } },
    { "PALS", "PALS_LOCAL_RANKID", "PALS_LOCAL_SIZE", .daemons = { "palsd" } },
    { "Flux", "FLUX_TASK_LOCAL_ID", NULL, flux_size, .daemons = { "flux-shell" } },
    { "Slurm", "SLURM_LOCALID", NULL, slurm_size },
};

static const struct rm_launcher_kind *const torchrun = &kinds[0], *const open_mpi = &kinds[1];
static const struct rm_launcher_kind *const slurm = &kinds[RM_COUNT(kinds) - 1];

static struct rm_launcher read_from(const struct rm_launcher_kind *kind)
{
    for (; kind < kinds + RM_COUNT(kinds); kind++) {
        const char *rank = getenv(kind->rank_variable);
        int size = getenv_count(kind->size_variable);

        if (!rank || !*rank)
            continue;
        if (size < 1 && kind->derive_size)
            size = kind->derive_size();
        return (struct rm_launcher){ kind, kind->name, getenv_count(kind->rank_variable),
                                     size > 0 ? size : -1, kind->setting };
    }
    return (struct rm_launcher){ .rank = -1, .size = -1 };
}

bool rm_launcher_detect(struct rm_launcher *launcher, struct rm_error *err)
{
    *launcher = read_from(kinds);
    if (launcher->kind == torchrun && !getenv("TORCHELASTIC_RUN_ID")) {
        struct rm_launcher outer = read_from(torchrun + 1);

        /* Job scripts copy their launcher's rank into LOCAL_RANK for PyTorch's sake. */
        if (outer.size > 1 && outer.rank == launcher->rank &&
            (launcher->size < 0 || launcher->size == outer.size))
            *launcher = outer;
    }
    if (launcher->kind && launcher->rank < 0)
        return rm_reject(err, "%s is '%.40s', which is not a valid rank",
                         launcher->kind->rank_variable, getenv(launcher->kind->rank_variable));
    return true;
}

pid_t rm_launcher_process(const struct rm_launcher *launcher)
{
    pid_t ancestor = getppid();

    for (int i = 0; launcher->kind && i < MAX_ANCESTORS && ancestor > 0; i++) {
        if (!rm_process_has_variable(ancestor, launcher->kind->rank_variable, NULL))
            return ancestor;
        ancestor = rm_process_read(ancestor).parent;
    }
    return -1;
}

bool rm_launcher_shares(const struct rm_launcher *launcher, const char *variable)
{
    pid_t process = rm_launcher_process(launcher);
    const char *value = getenv(variable);

    return value && process > 0 && rm_process_has_variable(process, variable, value);
}

/* The launcher's daemon is not bound, so its affinity is all of the job's CPUs on this host. */
static bool read_daemon_cpus(const struct rm_launcher_kind *kind, hwloc_bitmap_t cpus)
{
    pid_t ancestor = getppid();

    for (int i = 0; kind->daemons[0] && i < MAX_ANCESTORS && ancestor > 0; i++) {
        struct rm_process process = rm_process_read(ancestor);

        for (const char *const *daemon = kind->daemons; *daemon; daemon++)
            if (rm_text_starts(process.name, *daemon))
                return rm_process_affinity(ancestor, cpus);
        ancestor = process.parent;
    }
    return false;
}

static bool in_scheduled_job(void)
{
    return getenv("SLURM_JOB_ID") || getenv("PBS_JOBID") || getenv("LSB_JOBID") ||
           getenv("FLUX_JOB_ID");
}

/* Adds the masks that srun gave this node's tasks. False if it bound them in another way. */
static bool add_slurm_masks(const char *list, hwloc_bitmap_t cpus)
{
    const char *type = getenv("SLURM_CPU_BIND_TYPE");
    hwloc_bitmap_t mask = rm_allocated(hwloc_bitmap_alloc());
    char *copy = rm_strdup(list), *rest = copy;
    bool valid = type && strstr(type, "mask_cpu");

    for (char *entry; valid && (entry = strsep(&rest, ","));) {
        entry[strcspn(entry, "*")] = '\0';
        valid = rm_text_starts(entry, "0x") && entry[2] &&
                !entry[2 + strspn(entry + 2, "0123456789abcdefABCDEF")] &&
                hwloc_bitmap_taskset_sscanf(mask, entry) == 0;
        if (valid)
            hwloc_bitmap_or(cpus, cpus, mask);
    }
    hwloc_bitmap_free(mask);
    free(copy);
    return valid;
}

/* Slurm may enforce an allocation by affinity alone, so stay within the union of its masks. */
static void merge_slurm_masks(struct rm_allocation *allocation)
{
    const char *list = getenv("SLURM_CPU_BIND_LIST");
    hwloc_bitmap_t all = rm_allocated(hwloc_bitmap_alloc());

    if (list && *list) {
        allocation->own = true;
        if (add_slurm_masks(list, all) && hwloc_bitmap_isincluded(allocation->cpus, all)) {
            bool one_mask = hwloc_bitmap_isequal(all, allocation->cpus);

            rm_affinity_keep_reachable(all);
            allocation->own = !one_mask && hwloc_bitmap_isequal(all, allocation->cpus);
            hwloc_bitmap_copy(allocation->cpus, all);
        }
    }
    hwloc_bitmap_free(all);
}

static void undo_binding(const struct rm_launcher *binder, struct rm_allocation *allocation)
{
    bool bound = binder->kind == open_mpi && getenv("OMPI_MCA_orte_bound_at_launch");

    if (binder->kind == slurm) {
        merge_slurm_masks(allocation);
    } else if (binder->kind == open_mpi &&
               (getenv("OMPI_MCA_hwloc_base_cpu_set") || getenv("OMPI_MCA_hwloc_base_cpu_list"))) {
        /* The user restricted the job's CPUs, and the affinity of mpirun's daemon ignores that. */
        allocation->own = hwloc_bitmap_weight(allocation->cpus) < binder->size;
    } else if (read_daemon_cpus(binder->kind, allocation->cpus)) {
        rm_affinity_keep_reachable(allocation->cpus);
    } else if (bound && !in_scheduled_job()) {
        /* A container hides the daemon. With no scheduler, the job may use its whole cpuset. */
        hwloc_bitmap_fill(allocation->cpus);
        rm_affinity_keep_reachable(allocation->cpus);
    }
}

struct rm_allocation rm_launcher_allocation(const struct rm_launcher *launcher)
{
    struct rm_allocation allocation = { rm_allocated(hwloc_bitmap_alloc()) };
    struct rm_launcher binder = *launcher;

    rm_process_affinity(0, allocation.cpus);
    /* torchrun binds nothing, but mpirun may have bound the one torchrun of this host. */
    if (launcher->kind == torchrun) {
        binder = read_from(torchrun + 1);
        if (binder.size != 1 || binder.kind == slurm)
            return allocation;
    }
    if (binder.kind)
        undo_binding(&binder, &allocation);
    return allocation;
}

const char *rm_launcher_run_by(char *const *words)
{
    static const char *const launchers[] = { "torchrun",
                                             "torch.distributed.run",
                                             "torch.distributed.launch",
                                             "deepspeed",
                                             "accelerate",
                                             "mpirun",
                                             "mpiexec",
                                             "srun",
                                             NULL };
    const char *program = basename(words[0]);

    /* python -u -m torch.distributed.run */
    for (size_t i = 1; rm_text_starts(basename(words[0]), "python") && words[i] && *words[i] == '-';
         i++)
        if (strcmp(words[i], "-m") == 0 && words[i + 1])
            program = words[i + 1];

    int found = rm_text_choice(program, launchers);

    return found < 0 ? NULL : launchers[found];
}
