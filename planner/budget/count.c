#include "planner/budget/count.h"

#include <ctype.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/text.h"

/* Where groups straddle hosts unevenly, this many hosts are counted to find the busiest. */
enum { UNEVEN_HOSTS = 36 };

static const struct rm_library *const libraries[] = {
    [RM_STACK_NCCL] = &rm_nccl_library,     [RM_STACK_NVSHMEM] = &rm_nvshmem_library,
    [RM_STACK_DEEPEP] = &rm_deepep_library, [RM_STACK_DEEPEP_LL] = &rm_deepep_ll_library,
    [RM_STACK_UCX] = &rm_ucx_library,       [RM_STACK_RCCL] = &rm_rccl_library,
};

/* Expert groups have no rule here: they use the rule of the job's stack. */
static const struct {
    rm_comm_rule *rule;
    enum rm_phase phase;
} axis_uses[RM_AXIS_COUNT] = {
    [RM_AXIS_TP] = { rm_nccl_count_collectives, RM_PHASE_LAYERS },
    [RM_AXIS_CP] = { rm_nccl_count_neighbours, RM_PHASE_LAYERS },
    [RM_AXIS_EP] = { NULL, RM_PHASE_LAYERS },
    [RM_AXIS_PP] = { rm_nccl_count_neighbours, RM_PHASE_LAYERS },
    [RM_AXIS_DP] = { rm_nccl_count_collectives, RM_PHASE_GRADIENTS },
    [RM_AXIS_ETP] = { rm_nccl_count_collectives, RM_PHASE_LAYERS },
    [RM_AXIS_EDP] = { rm_nccl_count_collectives, RM_PHASE_GRADIENTS },
};

enum rm_pattern rm_tally_pattern(const struct rm_tally *tally)
{
    return tally->axis ? RM_PATTERN_ALLTOALL : tally->job->pattern;
}

/* Parses "2.21.5-1" or "v2.21" as release 2.21, and "2" as the newest 2.x. 0 if invalid. */
static int parse_release(const struct rm_library *library, const char *version)
{
    char *end;
    long major = strtol(version + (*version == 'v'), &end, 10), minor = 999;

    if (*end == '.' && isdigit((unsigned char)end[1]))
        minor = strtol(end + 1, &end, 10);
    else if (major == library->last_release / 1000)
        minor = library->last_release % 1000;
    if (major < 1 || major > 999 || minor > 999 || !strchr(".-+", *end))
        return 0;
    return RM_RELEASE((int)major, (int)minor);
}

/* Returns the release whose rules apply. A release newer than the rules gets the newest. */
static int find_rules(struct rm_counter *counter, const struct rm_library *library,
                      const char *version, struct rm_findings *warnings)
{
    int release = parse_release(library, version ? version : library->newest);
    int first = library->first_release, last = library->last_release;

    if (!release)
        rm_warn_with(warnings, RM_ID_NO_RULES, "Give the version as numbers, or leave it out.",
                     "\"%.40s\" is not a version of %s such as %s, so the job's QPs are unknown.",
                     version, library->name, library->newest);
    else if (release < first)
        rm_warn_with(warnings, RM_ID_NO_RULES,
                     "Name the nearest version that has rules, or count the real job's QPs with "
                     "`railmap observe`.",
                     "There are no rules for %s %.40s, only from %d.%d on, so its QPs are unknown.",
                     library->name, version, first / 1000, first % 1000);
    else if (release > last)
        rm_warn(warnings, RM_ID_RULES_INFERRED,
                "%s %.40s is newer than the rules, so its QPs are inferred from those of %s.",
                library->name, version, library->newest);
    counter->has_rules &= release >= first;
    counter->inferred |= release > last || library == &rm_rccl_library;
    return RM_MIN(release, last);
}

static bool has_amd_gpus(const struct rm_host *host)
{
    return host->gpu_count && (rm_text_starts(rm_or_empty(host->gpus[0].slot.pci_id), "1002:") ||
                               rm_text_starts(rm_or_empty(host->gpus[0].model), RM_SOME_AMD_GPU));
}

static const char *describe_job(const struct rm_counter *counter, struct rm_budget *budget)
{
    static const char *const patterns[] = { "all-to-all", "all-reduce" };
    const struct rm_job *job = counter->job;
    const char *traffic = counter->library->traffic;

    if (job->ep)
        return rm_names_keepf(&budget->strings, "%s %s in expert groups of %d", budget->library,
                              traffic ? traffic : patterns[RM_PATTERN_ALLTOALL], job->ep);
    if (rm_job_has_degrees(job) && counter->library == counter->nccl)
        return rm_names_keepf(&budget->strings, "%s in parallel groups", budget->library);
    return rm_names_keepf(&budget->strings, "%s %s", budget->library,
                          traffic ? traffic : patterns[job->pattern]);
}

struct rm_counter rm_counter_make(const struct rm_host *host, const struct rm_placement *placement,
                                  const struct rm_job *job, struct rm_budget *budget)
{
    bool rccl = job->stack == RM_STACK_RCCL || has_amd_gpus(host);
    struct rm_counter counter = { host,
                                  placement,
                                  job,
                                  libraries[job->stack],
                                  rccl ? &rm_rccl_library : &rm_nccl_library,
                                  .has_rules = true };
    struct rm_findings *warnings = budget ? &budget->warnings : NULL;
    const char *version = job->version;

    if (job->stack == RM_STACK_NCCL)
        counter.library = counter.nccl;
    if (counter.library == counter.nccl && !version)
        version = job->nccl_version;
    counter.release = find_rules(&counter, counter.library, version, warnings);
    counter.nccl_release = counter.library == counter.nccl
                               ? counter.release
                               : find_rules(&counter, counter.nccl, job->nccl_version, warnings);
    if (!budget)
        return counter;
    budget->library = rm_names_keepf(&budget->strings, "%s %.40s", counter.library->name,
                                     version ? version : counter.library->newest);
    budget->job = describe_job(&counter, budget);
    return counter;
}

static void count_node(struct rm_tally *tally, const struct rm_library *library, int node)
{
    const struct rm_grid *grid = &tally->grid;

    memset(tally->nics, 0, tally->host->nic_count * sizeof(*tally->nics));
    tally->node = node;
    tally->axis = NULL;
    tally->phase = RM_PHASE_LAYERS;
    if (!grid->has_degrees || (!tally->job->ep && library->count != rm_nccl_library.count))
        rm_tally_groups(tally, (struct rm_span){ grid->ranks, 1 }, library->count);
    for (int axis = 0; axis < RM_AXIS_COUNT; axis++) {
        struct rm_span span = grid->axes[axis], context = grid->axes[RM_AXIS_CP];

        /* Gradients are also reduced across the context-parallel ranks. */
        if (axis == RM_AXIS_DP && span.stride == context.stride * context.size)
            span = (struct rm_span){ span.size * context.size, context.stride };
        tally->axis = rm_axis_titles[axis];
        tally->phase = axis_uses[axis].phase;
        rm_tally_groups(tally, span, axis_uses[axis].rule ? axis_uses[axis].rule : library->count);
    }
}

static bool hosts_are_symmetric(const struct rm_grid *grid)
{
    int64_t domain = (int64_t)grid->per_node * grid->domain_nodes;

    for (int axis = 0; axis < RM_AXIS_COUNT; axis++) {
        int64_t stride = grid->axes[axis].stride, width = stride * grid->axes[axis].size;

        if ((width % domain && domain % width) || (stride % domain && domain % stride))
            return false;
    }
    return true;
}

/* Returns whether the tally's node has a busier NIC than any before it. */
static bool take_busiest(const struct rm_tally *tally, struct rm_count *count)
{
    bool busier = false;

    for (size_t nic = 0; nic < tally->host->nic_count; nic++) {
        const struct rm_nic_tally *sum = &tally->nics[nic];
        int phase = sum->active[RM_PHASE_GRADIENTS] > sum->active[RM_PHASE_LAYERS];

        count->max_open = RM_MAX(count->max_open, sum->open);
        count->queue_bytes = fmax(count->queue_bytes, sum->queue_bytes);
        if (sum->active[phase] > count->qps.active ||
            (sum->active[phase] == count->qps.active && sum->open > count->qps.open)) {
            count->qps =
                (struct rm_qp_counts){ sum->open, sum->active[phase], sum->sending[phase] };
            count->nic = (int)nic;
            busier = true;
        }
    }
    return busier;
}

static int find_busiest_node(struct rm_tally *tally, const struct rm_library *library,
                             struct rm_count *count)
{
    int nodes = tally->grid.nodes, busiest = 0;
    int tried = hosts_are_symmetric(&tally->grid) ? 1 : RM_MIN(nodes, UNEVEN_HOSTS);

    /* The last host may lie in a part-filled NVLink domain, and so have the most remote peers. */
    for (int i = 0; i < tried + (nodes % tally->grid.domain_nodes != 0); i++) {
        int node = i < tried ? i : nodes - 1;

        count_node(tally, library, node);
        if (take_busiest(tally, count))
            busiest = node;
    }
    return busiest;
}

/* Merges identical lines, which come from ranks or groups that share the NIC. */
static void merge_lines(struct rm_budget *budget)
{
    size_t kept = 0;

    for (size_t i = 0; i < budget->line_count; i++) {
        struct rm_budget_line line = budget->lines[i];
        int times = 1;

        for (size_t j = i + 1; line.what && j < budget->line_count; j++) {
            struct rm_budget_line *other = &budget->lines[j];

            if (other->what != line.what || other->arithmetic != line.arithmetic)
                continue;
            line.qps.open += other->qps.open;
            line.qps.active += other->qps.active;
            line.qps.sending += other->qps.sending;
            other->what = NULL;
            times++;
        }
        if (times > 1)
            line.arithmetic = rm_names_keepf(&budget->strings, "%d sharing the NIC x (%s)", times,
                                             line.arithmetic);
        if (line.what)
            budget->lines[kept++] = line;
        budget->inferred |= line.inferred;
    }
    budget->line_count = kept;
}

static void confine_to_hosts(struct rm_tally *tally)
{
    if (tally->job->stack != RM_STACK_UCX && !rm_job_uses_nvshmem(tally->job) &&
        !rm_setting_int(tally, "NCCL_MNNVL_ENABLE", 1, 0, 2))
        tally->grid.domain_nodes = 1;
}

static void explain(struct rm_tally *tally, const struct rm_library *library, int node,
                    struct rm_budget *budget)
{
    /* Rebuild NCCL's view of the host, so that the settings that it reads are listed too. */
    free(tally->nccl);
    tally->nccl = NULL;
    tally->budget = budget;
    tally->warnings = &budget->warnings;
    confine_to_hosts(tally);
    count_node(tally, library, node);
    merge_lines(budget);
    if (tally->grid.has_degrees)
        rm_tally_note(tally,
                      "Open QPs add up over the communicators. Active ones are those of the "
                      "busier phase: the layers (TP, CP, EP, PP) or the gradients (DP, EDP).");
    if (tally->grid.domain_nodes > 1)
        rm_tally_note(tally, "Every %d consecutive hosts are assumed to share one NVLink domain.",
                      tally->grid.domain_nodes);
}

/* Warns if the NIC has no RC or DC QPs, unless NCCL's rules have already warned of it. */
static void check_fabric(struct rm_tally *tally)
{
    const struct rm_host *host = tally->host;
    const char *non_verbs = rm_non_verbs_fabric(host, &host->nics[tally->placement->rails[0]]);

    if (!non_verbs || tally->uncertain)
        return;
    tally->uncertain = true;
    rm_warn(tally->warnings, RM_ID_NO_RULES,
            "%s has no RC or DC QPs. The counts are those that a verbs NIC would have.", non_verbs);
}

bool rm_count_job(const struct rm_counter *counter, int nodes, const struct rm_variables *changes,
                  struct rm_budget *budget, struct rm_count *count, struct rm_error *err)
{
    const struct rm_count unknown = { { -1, -1, -1 }, -1, -1, NAN };
    struct rm_tally tally = { counter->host,
                              counter->placement,
                              counter->job,
                              changes,
                              counter->release,
                              counter->nccl_release,
                              counter->nccl == &rm_rccl_library,
                              counter->inferred };

    *count = unknown;
    if (!rm_grid_make(&tally.grid, counter->job, counter->host, (int)counter->placement->rank_count,
                      nodes, err))
        return false;
    if (!counter->has_rules || !counter->placement->rail_count)
        return true;
    confine_to_hosts(&tally);
    tally.nics = rm_alloc(counter->host->nic_count, sizeof(*tally.nics));

    int node = find_busiest_node(&tally, counter->library, count);

    tally.watched_nic = tally.uncounted ? -1 : count->nic;
    if (budget)
        explain(&tally, counter->library, node, budget);
    if (count->qps.open > 0)
        check_fabric(&tally);
    if (tally.uncounted)
        *count = unknown;
    count->chunk_bytes = tally.chunk_bytes;
    count->gpu_posts = tally.gpu_posts;
    count->uncertain = tally.uncertain;
    free(tally.nics);
    free(tally.nccl);
    return !tally.error.status || rm_reject(err, "%s", tally.error.text);
}
