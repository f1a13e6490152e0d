#include "planner/exports.h"

#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/buffer.h"
#include "base/json.h"
#include "base/text.h"
#include "planner/job_env.h"
#include "planner/layout.h"
#include "topologies/cpu_list.h"
#include "topologies/nccl_conf.h"
#include "topologies/nccl_xml.h"

static char *write_plan(const struct rm_plan *plan, struct rm_error *err)
{
    json_t *document = rm_plan_to_json(plan);
    char *text = rm_json_text(document);

    (void)err;
    json_decref(document);
    return text;
}

static bool has_cpus(const struct rm_placement *placement, struct rm_error *err)
{
    for (size_t i = 0; i < placement->rank_count; i++)
        if (hwloc_bitmap_iszero(placement->ranks[i].cpus))
            return rm_fail(err, "the topology names no CPUs");
    return true;
}

static bool numbers_cores(const struct rm_host *host)
{
    for (size_t i = 0; i < host->core_count; i++)
        if (host->cores[i].logical < 0)
            return false;
    return true;
}

static char *logical_cores(const struct rm_host *host, const struct rm_rank *rank)
{
    hwloc_bitmap_t cores = rm_allocated(hwloc_bitmap_alloc());

    for (size_t i = 0; i < host->core_count; i++)
        if (hwloc_bitmap_intersects(host->cores[i].cpus, rank->cpus))
            hwloc_bitmap_set(cores, (unsigned)host->cores[i].logical);

    char *list = rm_cpu_list_text(cores);

    hwloc_bitmap_free(cores);
    return list;
}

/* A rankfile's slots are hwloc's logical cores, or with `physical` the kernel's CPU numbers. */
static char *write_slots(const struct rm_plan *plan, bool physical)
{
    const struct rm_layout *layout = plan->layout;
    const struct rm_rank *ranks = plan->placement->ranks;
    size_t count = plan->placement->rank_count;
    char **slots = rm_alloc(count, sizeof(*slots));
    struct rm_buffer text = { 0 };

    for (size_t i = 0; i < count; i++)
        slots[i] = physical ? rm_rank_cpu_list(&ranks[i]) : logical_cores(plan->host, &ranks[i]);
    for (size_t node = 0; node < (size_t)RM_MAX(layout->nodes, 1); node++) {
        for (size_t i = 0; i < count; i++) {
            rm_buffer_printf(&text, "rank %zu=", node * count + i);
            if (node < layout->host_count)
                rm_buffer_add(&text, layout->hosts[node]);
            else if (layout->nodes <= 1) /* a relative name needs a scheduler's allocation */
                rm_buffer_add(&text, "localhost");
            else
                rm_buffer_printf(&text, "+n%zu", node);
            rm_buffer_printf(&text, " slot=%s\n", slots[i]);
        }
    }
    for (size_t i = 0; i < count; i++)
        free(slots[i]);
    free(slots);
    return text.text;
}

static char *write_rankfile(const struct rm_plan *plan, struct rm_error *err)
{
    if (has_cpus(plan->placement, err) && numbers_cores(plan->host))
        return write_slots(plan, false);
    rm_fail(err, "it needs hwloc's core numbers, which the topology does not give");
    return NULL;
}

static char *write_physical_rankfile(const struct rm_plan *plan, struct rm_error *err)
{
    (void)err;
    return !numbers_cores(plan->host) && has_cpus(plan->placement, NULL) ? write_slots(plan, true)
                                                                         : NULL;
}

static char *write_srun_flags(const struct rm_plan *plan, struct rm_error *err)
{
    const struct rm_placement *placement = plan->placement;
    struct rm_buffer text = { 0 };
    bool has_nodes = true;

    if (!has_cpus(placement, err))
        return NULL;
    rm_buffer_printf(&text, "--ntasks-per-node=%zu --cpu-bind=mask_cpu:", placement->rank_count);
    for (size_t i = 0; i < placement->rank_count; i++) {
        char *mask = NULL;

        hwloc_bitmap_taskset_asprintf(&mask, placement->ranks[i].cpus);
        rm_buffer_printf(&text, "%s%s", i ? "," : "", (char *)rm_allocated(mask));
        free(mask);
        has_nodes &= placement->ranks[i].memory_numa >= 0;
    }
    for (size_t i = 0; has_nodes && i < placement->rank_count; i++)
        rm_buffer_printf(&text, "%s%d",
                         i ? "," : " --mem-bind=prefer,map_mem:", placement->ranks[i].memory_numa);
    rm_buffer_add(&text, "\n");
    return text.text;
}

/* Copies the job's own NCCL variables, and NCCL_CROSS_NIC from any source. */
static void add_job_settings(struct rm_variables *settings, const struct rm_plan *plan)
{
    const struct rm_variables *env = &plan->placement->ranks[0].env;
    const char *cross = rm_variables_get(&plan->job->variables, "NCCL_CROSS_NIC");

    if (cross && !strpbrk(cross, "$`\n"))
        rm_variables_set(settings, "NCCL_CROSS_NIC", cross, "Given for this job.");
    for (size_t i = 0; i < env->count; i++) {
        const struct rm_variable *own = &env->items[i];

        if (rm_text_equal(own->source, RM_OWN_SETTING) && rm_text_starts(own->name, "NCCL_") &&
            !strchr(own->value, '\n'))
            rm_variables_set(settings, own->name, own->value, "Given for this job.");
    }
}

/* The plan's nccl.conf would override /etc/nccl.conf, and NCCL's default file. */
static void add_topology_file(struct rm_variables *settings, const struct rm_plan *plan)
{
    const char *path = rm_variables_get(&plan->placement->ranks[0].env, RM_NCCL_TOPO_FILE);
    const char *given = rm_variables_get(&plan->job->variables, RM_NCCL_TOPO_FILE);

    if (path && !strchr(path, '\n') &&
        (given ? strcmp(given, path) == 0
               : !rm_text_ends(rm_or_empty(plan->host->overlay), RM_NCCL_DEFAULT_TOPOLOGY)))
        rm_variables_set(
            settings, RM_NCCL_TOPO_FILE, path,
            "The VM hides its PCIe switches. Every host needs this file at this path.");
}

/* The plan's nccl.conf would override the site's, so a value that is set anywhere is kept. */
static void add_roce_settings(struct rm_variables *settings, const struct rm_plan *plan)
{
    static const char *const names[] = { "NCCL_IB_GID_INDEX", "NCCL_IB_TC", NULL };

    for (const char *const *name = names; *name; name++) {
        const char *value = rm_variables_get(&plan->placement->ranks[0].env, *name);

        if (value && !rm_variables_find(&plan->job->variables, *name))
            rm_variables_set(settings, *name, value, "As the machine's vendor sets it.");
    }
}

/* NCCL keeps a trailing comment as part of the value, so each comment gets its own line. */
static char *write_nccl_conf(const struct rm_plan *plan, struct rm_error *err)
{
    const char *interface = plan->host->socket_interface;
    struct rm_variables settings = { 0 };
    struct rm_buffer text = { 0 };

    (void)err;
    if (plan->placement->nccl_hca)
        rm_variables_set(&settings, "NCCL_IB_HCA", plan->placement->nccl_hca,
                         "Exactly the rails, and the same list for every rank of a host.");
    if (interface)
        rm_variables_set(&settings, "NCCL_SOCKET_IFNAME",
                         rm_names_keepf(&settings.strings, "=%s", interface),
                         "The front-end interface, for start-up traffic.");
    rm_variables_set(&settings, "NCCL_CROSS_NIC", "2",
                     "Matching NICs first. Use 0 if the rails cannot reach one another.");
    rm_variables_set(&settings, "NCCL_IGNORE_CPU_AFFINITY", "0",
                     "NCCL's threads stay on their rank's cores.");
    add_roce_settings(&settings, plan);
    add_topology_file(&settings, plan);
    add_job_settings(&settings, plan);
    for (size_t i = 0; i < settings.count; i++)
        rm_buffer_printf(&text, "# %s\n%s=%s\n", settings.items[i].source, settings.items[i].name,
                         settings.items[i].value);
    rm_variables_clear(&settings);
    return text.text;
}

static char *write_nccl_topology(const struct rm_plan *plan, struct rm_error *err)
{
    return rm_host_to_nccl_xml(plan->host, err);
}

static const struct format {
    const char *name, *purpose;
    /* Returns NULL with no error if the plan does not need the file. */
    char *(*write)(const struct rm_plan *plan, struct rm_error *err);
} formats[] = {
    { "plan.json", "railmap exec --plan plan.json -- COMMAND", write_plan },
    { "rankfile", "mpirun -rf rankfile (Open MPI 5: --map-by rankfile:file=rankfile)",
      write_rankfile },
    { "rankfile.physical",
      "mpirun --mca rmaps_rank_file_physical 1 -rf rankfile.physical (Open MPI 4)",
      write_physical_rankfile },
    { "srun.flags", "srun $(cat srun.flags) COMMAND", write_srun_flags },
    { "nccl.conf", "NCCL_CONF_FILE=nccl.conf", write_nccl_conf },
    { RM_EXPORTED_TOPOLOGY, "NCCL_TOPO_FILE=" RM_EXPORTED_TOPOLOGY, write_nccl_topology },
};

void rm_plan_name_topology_file(struct rm_plan *plan, const char *folder)
{
    const char *path = rm_names_keepf(&plan->strings, "%s/" RM_EXPORTED_TOPOLOGY, folder);
    char *text = rm_nccl_needs_topology(plan->host) ? write_nccl_topology(plan, NULL) : NULL;

    for (size_t i = 0; text && i < plan->placement->rank_count; i++)
        if (plan->placement->ranks[i].gpu >= 0 &&
            !rm_variables_find(&plan->placement->ranks[i].env, RM_NCCL_TOPO_FILE))
            rm_variables_set(&plan->placement->ranks[i].env, RM_NCCL_TOPO_FILE, path, "plan");
    free(text);
}

void rm_plan_export(const struct rm_plan *plan, struct rm_exports *exports)
{
    for (const struct format *format = formats; format < formats + RM_COUNT(formats); format++) {
        struct rm_error err = { 0 };
        char *text = format->write(plan, &err);

        if (text)
            *RM_APPEND(exports->items, exports->count) =
                (struct rm_export){ format->name, format->purpose, text };
        else if (err.status != RM_OK)
            rm_names_keepf(&exports->omitted, "There is no %s: %s.", format->name, err.text);
    }
    for (size_t i = 0; i < plan->layout->file_count; i++) {
        const struct rm_layout_file *file = &plan->layout->files[i];

        *RM_APPEND(exports->items, exports->count) =
            (struct rm_export){ file->name, file->purpose, rm_strdup(file->text) };
    }
}

void rm_exports_clear(struct rm_exports *exports)
{
    for (size_t i = 0; i < exports->count; i++)
        free(exports->items[i].text);
    free(exports->items);
    rm_names_clear(&exports->omitted);
    *exports = (struct rm_exports){ 0 };
}
