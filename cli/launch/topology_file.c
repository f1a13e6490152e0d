#include "cli/launch/topology_file.h"

#include <libgen.h>
#include <stdlib.h>

#include "base/alloc.h"
#include "base/text.h"
#include "planner/exports.h"
#include "topologies/live/sysfs.h"
#include "topologies/nccl_conf.h"
#include "topologies/nccl_xml.h"
#include "topologies/source.h"

static bool nccl_has_file(const struct rm_variables *settings)
{
    return rm_variables_find(settings, RM_NCCL_TOPO_FILE) ||
           rm_sysfs_has(rm_sysfs_root(), RM_NCCL_DEFAULT_TOPOLOGY);
}

/* NCCL's parser is stricter than railmap's, and a file that it refuses would stop the job. */
static char *usable_file(const char *path)
{
    char *absolute = realpath(path, NULL), *text = absolute ? rm_nccl_read_file(absolute) : NULL;

    if (!text || !*text || rm_nccl_xml_check(text).fatal) {
        free(absolute);
        absolute = NULL;
    }
    free(text);
    return absolute;
}

static char *usable_file_or_warn(const char *path, struct rm_findings *warnings)
{
    char *file = usable_file(path);

    if (!file)
        rm_warn_with(
            warnings, RM_ID_TOPOLOGY_FILE_UNUSABLE,
            "Put the folder that `railmap plan -o` writes on every host, and give its "
            "plan.json to --plan.",
            "%s is not a file on this host that NCCL can read, so NCCL_TOPO_FILE is not set.",
            path);
    return file;
}

static bool shows_switches(const struct rm_host *host)
{
    return host->gpu_count && !host->overlay && !host->paths_hidden;
}

static bool this_host(bool (*test)(const struct rm_host *host), const struct rm_variables *settings)
{
    struct rm_host *host = rm_host_live(
        &(struct rm_live_options){ .all_gpus = true, .quick = true, .settings = settings }, NULL);
    bool holds = host && test(host);

    rm_host_destroy(host);
    return holds;
}

char *rm_topology_file_of_source(const struct rm_variables *settings, const struct rm_host *host,
                                 const char *source, struct rm_findings *warnings)
{
    bool overlaid = rm_text_starts(rm_or_empty(host->overlay), "/");

    if (!(overlaid || rm_host_is_from_nccl_xml(host)) || !rm_nccl_needs_topology(host) ||
        nccl_has_file(settings) || this_host(shows_switches, settings))
        return NULL;
    return usable_file_or_warn(overlaid ? host->overlay : source, warnings);
}

char *rm_topology_file_of_plan(const struct rm_variables *settings, const char *plan_path,
                               const struct rm_saved_plan *saved, struct rm_findings *warnings)
{
    const char *recorded = rm_variables_get(&saved->ranks[0].env, RM_NCCL_TOPO_FILE);
    /* A plan of 0.1.0 has devices but no rails, and does not say if its host needs the file. */
    bool silent = saved->devices.count && !saved->rails;

    if (!(recorded || (silent && this_host(rm_nccl_needs_topology, settings))) ||
        nccl_has_file(settings))
        return NULL;

    char *plan = realpath(plan_path, NULL);
    char *beside = plan ? rm_format("%s/" RM_EXPORTED_TOPOLOGY, dirname(plan)) : NULL;
    char *file = beside ? usable_file(beside) : NULL;

    free(beside);
    free(plan);
    return file || !recorded ? file : usable_file_or_warn(recorded, warnings);
}
