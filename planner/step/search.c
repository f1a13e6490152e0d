/* Tries every choice of degrees that divides the job, and keeps those that communicate least. */
#include <math.h>
#include <stdlib.h>

#include "base/alloc.h"
#include "base/units.h"
#include "planner/budget/rules.h"
#include "planner/layout/layout_internal.h"
#include "planner/step/step_internal.h"

/* So many of the best are timed again, with their connections and their layout. */
enum { FINALISTS = 12, WIDEST_TP = 72, WIDEST_CP = 64 };

/* A choice is practical if its pipeline idles at most this much, and it leaves some memory free. */
static const double MOST_IDLE = 0.2, MOST_MEMORY = 0.9;

/* Uneven stages are worth a mention if they take less than this share of the time. */
static const double MUCH_LESS = 0.8;

struct candidate {
    struct rm_degree_choice choice;
    int rank; /* 0 if it is practical; 1 if it only fits in memory; else 2 */
};

struct search {
    struct rm_step_case with;
    struct candidate *items;
    size_t count;
    struct rm_error error; /* of the model */
};

static void adopt(struct rm_job *job, const struct rm_degree_choice *choice)
{
    job->tp = choice->tp;
    job->cp = choice->cp;
    job->pp = choice->pp;
    job->ep = choice->ep;
    job->etp = choice->etp;
    job->nvlink_domain_gpus = choice->nvlink_domain_gpus;
}

/* Where nothing fits, the choice that needs least memory comes first. */
static int by_merit(const void *first, const void *second)
{
    const struct candidate *a = first, *b = second;
    double x = a->rank == 2 ? a->choice.memory_bytes : a->choice.time_s;
    double y = a->rank == 2 ? b->choice.memory_bytes : b->choice.time_s;

    return a->rank != b->rank ? a->rank - b->rank : (x > y) - (x < y);
}

static void consider(struct search *search, struct rm_degree_choice choice)
{
    const struct rm_plan *plan = search->with.plan;
    struct rm_training_step step;

    adopt(&search->with.job, &choice);
    if (!rm_step_list(&step, &search->with.job, plan->host, search->with.per_node, NULL))
        return;
    choice.dp = step.grid.axes[RM_AXIS_DP].size;
    choice.idle_share = step.idle_share;
    choice.memory_bytes = step.state_bytes + step.activation_bytes;
    *RM_APPEND(search->items, search->count) = (struct candidate){
        choice, choice.memory_bytes > MOST_MEMORY * (double)plan->job->training.gpu_memory_bytes
                    ? 2
                    : choice.idle_share > MOST_IDLE
    };
}

/* An expert is whole on one GPU, or is divided as the other layers are. */
static void consider_experts(struct search *search, struct rm_degree_choice choice, int stage_ranks)
{
    int experts = search->with.job.transformer.experts;
    bool legacy =
        search->with.job.stack == RM_STACK_DEEPEP && rm_job_uses_nvshmem(&search->with.job);

    if (!experts)
        consider(search, choice);
    for (choice.ep = 1; choice.ep <= RM_MIN(experts, stage_ranks); choice.ep++) {
        if (experts % choice.ep || stage_ranks % choice.ep ||
            (legacy && !rm_deepep_1_supports(choice.ep)))
            continue;
        choice.etp = 1;
        consider(search, choice);
        choice.etp = choice.tp;
        if (choice.tp > 1 && !rm_job_uses_deepep(&search->with.job))
            consider(search, choice);
    }
}

static void list_candidates(struct search *search, int ranks)
{
    int layers = search->with.job.transformer.layers;

    for (int tp = 1; tp <= WIDEST_TP; tp++)
        for (int cp = 1; cp <= WIDEST_CP && ranks % (tp * cp) == 0; cp *= 2)
            for (int pp = 1; pp <= RM_MIN(layers, ranks / tp / cp); pp++)
                if (ranks / tp / cp % pp == 0)
                    consider_experts(
                        search,
                        (struct rm_degree_choice){ tp, cp, .pp = pp,
                                                   .nvlink_domain_gpus =
                                                       search->with.plan->job->nvlink_domain_gpus },
                        ranks / pp);
}

static double time_choice(struct search *search, const struct rm_degree_choice *choice,
                          bool in_full, struct rm_grid *grid)
{
    const struct rm_plan *plan = search->with.plan;
    struct rm_layout *layout = NULL;
    struct rm_training_step step;

    adopt(&search->with.job, choice);
    if (in_full)
        layout = rm_layout_create(plan->host, plan->placement, &search->with.job, NULL);
    search->with.layout = layout;
    search->with.free_connections = !in_full;
    rm_step_time(&step, &search->with, &search->error);
    rm_layout_destroy(layout);
    *grid = step.grid;
    return step.time_s;
}

/* Times and sorts the first `count` candidates. Where Slurm picks hosts, it tries a segment too. */
static void time_candidates(struct search *search, size_t count, bool in_full)
{
    const struct rm_job *job = &search->with.job;

    for (size_t i = 0; i < count && !search->error.status; i++) {
        struct rm_degree_choice *choice = &search->items[i].choice, aligned = *choice;
        struct rm_grid grid;

        choice->time_s = time_choice(search, choice, in_full, &grid);

        int segment = in_full || job->fabric || job->hosts.count || grid.nodes <= grid.domain_nodes
                          ? 0
                          : rm_layout_segment(&grid);

        aligned.nvlink_domain_gpus = segment * (int)search->with.plan->host->gpu_count;
        if (segment &&
            (aligned.time_s = time_choice(search, &aligned, false, &grid)) < choice->time_s)
            *choice = aligned;
    }
    if (!search->error.status)
        rm_sort(search->items, count, sizeof(*search->items), by_merit);
}

/* Returns the number of candidates that are as practical as the best, which come first. */
static size_t run_search(struct search *search, int ranks)
{
    size_t kept = 0;

    list_candidates(search, ranks);
    rm_sort(search->items, search->count, sizeof(*search->items), by_merit);
    while (kept < search->count && search->items[kept].rank == search->items[0].rank)
        kept++;
    time_candidates(search, kept, false);
    time_candidates(search, RM_MIN(kept, FINALISTS), true);
    return RM_MIN(kept, RM_MOST_CHOICES);
}

static double time_with_uneven_stages(const struct rm_plan *plan, int ranks,
                                      const struct candidate *even)
{
    struct search search = { rm_step_case_of(plan) };
    double time_s = NAN;

    search.with.job.training.uneven_stages = true;
    if (!plan->job->training.uneven_stages && run_search(&search, ranks) &&
        search.items->rank < 2 &&
        (search.items->rank < even->rank ||
         search.items->choice.time_s < MUCH_LESS * even->choice.time_s))
        time_s = search.items->choice.time_s;
    free(search.items);
    return time_s;
}

bool rm_choose_degrees(struct rm_plan *plan, struct rm_error *err)
{
    struct search search = { rm_step_case_of(plan) };
    struct rm_degree_choices *best = &plan->times.choices;
    const struct rm_training *how = &plan->job->training;
    struct rm_grid grid;

    if (!rm_grid_make(&grid, plan->job, plan->host, search.with.per_node,
                      rm_job_nodes(plan->job, search.with.per_node), err))
        return false;
    best->count = run_search(&search, grid.ranks);
    best->tried = (int)search.count;
    for (size_t i = 0; i < best->count; i++)
        best->items[i] = search.items[i].choice;
    if (best->count && !search.error.status) {
        best->uneven_time_s = time_with_uneven_stages(plan, grid.ranks, search.items);
        adopt(&plan->completed, best->items);
    }
    free(search.items);
    if (!best->count)
        return rm_reject(err,
                         "no degrees divide %s ranks, the model's %d layers and %d heads, and "
                         "--global-batch %d of --micro-batch %d: change --nodes or the batch%s",
                         rm_show_count(grid.ranks).text, plan->job->transformer.layers,
                         plan->job->transformer.heads, how->global_batch, how->micro_batch,
                         how->uneven_stages ? "" : ", or add --uneven-stages");
    return !search.error.status ||
           rm_reject(err, "the degrees cannot be chosen: %s", search.error.text);
}
