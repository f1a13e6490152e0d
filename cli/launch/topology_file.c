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

static bool lacks_file(const struct rm_binding *binding, const struct rm_variables *settings)
{
    return binding->gpu >= 0 && !rm_variables_find(settings, RM_NCCL_TOPO_FILE) &&
           !rm_sysfs_has(rm_sysfs_root(), RM_NCCL_DEFAULT_TOPOLOGY);
}

/* NCCL's parser is stricter than railmap's, and a file that it refuses would stop the job. */
static bool use_file(struct rm_binding *binding, const char *path)
{
    char *absolute = realpath(path, NULL), *text = absolute ? rm_nccl_read_file(absolute) : NULL;
    bool usable = text && *text && !rm_nccl_xml_check(text).fatal;

    if (usable)
        rm_variables_set(&binding->env, RM_NCCL_TOPO_FILE, absolute, "plan");
    free(text);
    free(absolute);
    return usable;
}

static void warn_unusable(struct rm_binding *binding, const char *path)
{
    rm_warn_with(&binding->warnings, RM_ID_TOPOLOGY_FILE_UNUSABLE,
                 "Put the folder that `railmap plan -o` writes on every host, and give its "
                 "plan.json to --plan.",
                 "%s is not a file on this host that NCCL can read, so NCCL_TOPO_FILE is not set.",
                 path);
}

static bool this_host_shows_its_switches(const struct rm_variables *settings)
{
    struct rm_host *host = rm_host_live(
        &(struct rm_live_options){ .all_gpus = true, .quick = true, .settings = settings }, NULL);
    bool shows = host && host->gpu_count && !host->overlay && !host->paths_hidden;

    rm_host_destroy(host);
    return shows;
}

void rm_binding_use_source_file(struct rm_binding *binding, const struct rm_variables *settings,
                                const struct rm_host *host, const char *source)
{
    const char *path = rm_text_starts(rm_or_empty(host->overlay), "/") ? host->overlay
                       : rm_host_is_from_nccl_xml(host)                ? source
                                                                       : NULL;

    if (path && lacks_file(binding, settings) && rm_nccl_needs_topology(host) &&
        !this_host_shows_its_switches(settings) && !use_file(binding, path))
        warn_unusable(binding, path);
}

void rm_binding_use_plan_file(struct rm_binding *binding, const struct rm_variables *settings,
                              const char *plan_path, const char *recorded)
{
    if (!recorded || !lacks_file(binding, settings))
        return;

    char *plan = realpath(plan_path, NULL);
    char *beside = plan ? rm_format("%s/" RM_EXPORTED_TOPOLOGY, dirname(plan)) : NULL;

    if (!(beside && use_file(binding, beside)) && !use_file(binding, recorded))
        warn_unusable(binding, recorded);
    free(beside);
    free(plan);
}
