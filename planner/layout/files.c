/* A layout in the forms that mpirun, Slurm and Kubernetes take. */
#include <stdlib.h>

#include "base/alloc.h"
#include "base/buffer.h"
#include "base/hostlist.h"
#include "base/json.h"
#include "base/text.h"
#include "planner/layout/layout_internal.h"

/* Past this, a file with a line for each rank is too large to keep in every plan. */
enum { MAX_LISTED_RANKS = 1 << 20 };

static void add_file(struct rm_layout *layout, const char *name, const char *purpose, char *text)
{
    *RM_APPEND(layout->files, layout->file_count) = (struct rm_layout_file){ name, purpose, text };
}

static char *openmpi_hostfile(const struct rm_layout *layout)
{
    struct rm_buffer text = { 0 };

    for (size_t i = 0; i < layout->host_count; i++)
        rm_buffer_printf(&text, "%s slots=%d\n", layout->hosts[i], layout->ranks_per_node);
    return rm_buffer_take(&text);
}

static char *slurm_hostfile(const struct rm_layout *layout)
{
    struct rm_buffer text = { 0 };

    for (size_t i = 0; i < layout->host_count; i++) {
        for (int rank = 0; rank < layout->ranks_per_node; rank++) {
            rm_buffer_add(&text, layout->hosts[i]);
            rm_buffer_add(&text, "\n");
        }
    }
    return rm_buffer_take(&text);
}

/* Slurm's --segment: that for racks, else the hosts of the widest inner group in one block; or 0.
 */
static int segment_nodes(const struct rm_layout *layout, bool has_blocks)
{
    int nodes = 0;

    /* Slurm could never start a job whose listed hosts do not form segments. */
    if (layout->host_count &&
        (!has_blocks || rm_findings_have(&layout->warnings, RM_ID_GROUP_STRADDLES_RACKS)))
        return 0;
    if (layout->segment_nodes || !has_blocks)
        return layout->segment_nodes;
    for (size_t i = 0; i < layout->group_count; i++) {
        const struct rm_layout_group *groups = &layout->groups[i];

        if (groups->wanted <= RM_TIER_LEAF && groups->tier <= RM_TIER_LEAF && groups->nodes > 1 &&
            layout->nodes % groups->nodes == 0)
            nodes = RM_MAX(nodes, groups->nodes);
    }
    return nodes;
}

static char *sbatch_flags(const struct rm_cluster *cluster, const struct rm_layout *layout)
{
    bool has_blocks = cluster->fabric && rm_text_equal(cluster->fabric->kind, "slurm-block");
    int segment = segment_nodes(layout, has_blocks);
    int gpus = RM_MIN(layout->ranks_per_node, (int)cluster->host->gpu_count);
    struct rm_buffer text = { 0 };

    rm_buffer_printf(&text, "--nodes=%d --ntasks-per-node=%d", layout->nodes,
                     layout->ranks_per_node);
    if (cluster->placement->ranks[0].gpu >= 0)
        rm_buffer_printf(&text, " --gpus-per-node=%d", gpus);
    if (segment)
        rm_buffer_printf(&text, " --segment=%d", segment);
    else if (cluster->fabric && !has_blocks)
        rm_buffer_printf(&text, " --switches=%d", layout->leaf_groups);
    if (layout->host_count) {
        char *list = rm_hostlist_fold(layout->hosts, layout->host_count);

        rm_buffer_printf(&text, " --nodelist=%s", list);
        free(list);
    }
    rm_buffer_add(&text, "\n");
    return rm_buffer_take(&text);
}

/* Any JSON string is also a valid YAML string. */
static void add_yaml_string(struct rm_buffer *text, const char *before, const char *value)
{
    json_t *string = rm_json_string(value);
    char *line = rm_json_line(string);

    rm_buffer_printf(text, "%s%s", before, line);
    free(line);
    json_decref(string);
}

static char *kubernetes_affinity(const struct rm_cluster *cluster, const struct rm_layout *layout)
{
    struct rm_buffer text = { 0 };

    rm_buffer_add(&text, "# For a pod's spec. The hosts are in rank order, which affinity does not "
                         "enforce.\n"
                         "affinity:\n"
                         "  nodeAffinity:\n"
                         "    requiredDuringSchedulingIgnoredDuringExecution:\n"
                         "      nodeSelectorTerms:\n"
                         "        - matchExpressions:\n"
                         "            - key: kubernetes.io/hostname\n"
                         "              operator: In\n"
                         "              values:\n");
    for (size_t i = 0; i < layout->host_count; i++) {
        const char *alias =
            cluster->fabric ? cluster->fabric->hosts[cluster->nodes[i]].alias : NULL;

        add_yaml_string(&text, "                - ", alias ? alias : layout->hosts[i]);
    }
    return rm_buffer_take(&text);
}

void rm_layout_make_files(const struct rm_cluster *cluster, struct rm_layout *layout)
{
    add_file(layout, "sbatch.flags", "sbatch $(cat sbatch.flags) SCRIPT",
             sbatch_flags(cluster, layout));
    if (layout->host_count) {
        add_file(layout, "hostfile", "mpirun --hostfile hostfile, started on its first host",
                 openmpi_hostfile(layout));
        if (cluster->grid.ranks <= MAX_LISTED_RANKS)
            add_file(layout, "slurm.hostfile",
                     "SLURM_HOSTFILE=slurm.hostfile srun --distribution=arbitrary COMMAND",
                     slurm_hostfile(layout));
        add_file(layout, "affinity.yaml", "a pod's node affinity, which cannot order the hosts",
                 kubernetes_affinity(cluster, layout));
    }
    if (cluster->fabric)
        add_file(layout, "topology.conf", "the whole fabric, for Slurm",
                 rm_fabric_slurm_conf(cluster->fabric));
}
