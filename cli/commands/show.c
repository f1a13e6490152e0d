#include "base/json.h"
#include "cli/commands.h"
#include "cli/json_option.h"
#include "reports/results.h"
#include "topologies/published.h"
#include "topologies/snapshot.h"
#include "topologies/source.h"

struct options {
    const char *topo;
    bool all, json;
};

static const struct rm_option table[] = {
    { RM_OPTION("topo", TEXT, struct options, topo), .value = "T",
      .help = "A topology file, - for standard input, a built-in machine such as azure-ndv5, "
              "or a description such as gpus=8xH100,nics=8x400,network=ib. "
              "Without it, this host." },
    { RM_OPTION("all", FLAG, struct options, all),
      .help = "On this host, also show the GPUs that this process cannot use." },
    { 0 },
};

static json_t *to_json(const struct rm_host *host)
{
    json_t *snapshot = rm_host_to_json(host);
    struct rm_published published = rm_published_of(host);

    json_object_set_new(snapshot, "pass_marks",
                        rm_pass_marks_to_json(published.marks, published.mark_count));
    rm_published_clear(&published);
    return snapshot;
}

static int run(const struct rm_command *command, void *values, const struct rm_words *operands,
               struct rm_error *err)
{
    const struct options *options = values;
    struct rm_live_options live = { .all_gpus = options->all };
    struct rm_document doc = { .brief = true };
    struct rm_host *host =
        options->topo ? rm_host_load(options->topo, err) : rm_host_live(&live, err);

    (void)command, (void)operands;
    if (!host)
        return err->status;
    if (options->json)
        rm_json_print_new(to_json(host));
    else
        rm_add_host(&doc, host);
    rm_doc_print(&doc, stdout);
    rm_warnings_print(&host->warnings, stderr);
    rm_host_destroy(host);
    return RM_OK;
}

const struct rm_command rm_show_command = {
    .name = "show",
    .summary = "show a host's GPUs, NICs, NUMA nodes and the paths between them",
    .description =
        "Draws a host's PCI tree and path matrix. On this host, it shows what the cpuset, the "
        "device cgroup and CUDA_VISIBLE_DEVICES let this process use.\n\n"
        "--topo takes NCCL or RCCL XML, hwloc XML, a snapshot (which is what --json prints), or "
        "pasted output of `nvidia-smi topo -m`, `rocm-smi --showtopo`, `amd-smi topology`, ibstat, "
        "ibstatus or ibv_devinfo. The built-in machines are " RM_MACHINE_NAMES ".",
    .example = "railmap show --topo azure-ndv5\n"
               "railmap show --json > host.json\n"
               "nvidia-smi topo -m | railmap show --topo -",
    .groups = RM_GROUPS_WITH_JSON(table, struct options),
    .options_size = sizeof(struct options),
    .run = run,
};
