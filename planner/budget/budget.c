#include "planner/budget.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/buffer.h"
#include "base/text.h"
#include "planner/budget/evaluate.h"

const char *const rm_budget_verdict_names[] = { "unknown", "ok", "near", "over", NULL };

#define ONLY_TINY "Only messages under"

enum {
    TINY_MESSAGE_BYTES = 32 << 10, /* NCCL's smallest chunk of a large send */
    FEWEST_QPS_FAILED = 3 * 699,   /* an NCCL all-to-all on 700 nodes could not create its CQs */
};

double rm_percent_kept(double share)
{
    return floor(100 * share + 1e-6);
}

static const char *keep_new(struct rm_budget *budget, char *text)
{
    const char *kept = rm_names_keep(&budget->strings, text);

    free(text);
    return kept;
}

static void name_curve(const struct rm_evaluator *evaluator, bool gpu_posts,
                       struct rm_budget *budget)
{
    const struct rm_curve *curve = evaluator->curves[gpu_posts];
    struct rm_conditions wanted = rm_job_conditions(evaluator, gpu_posts);

    budget->origin = rm_origin_names[curve ? curve->origin : evaluator->model->origin];
    if (!curve)
        return;
    budget->curve_index = (int)(curve - evaluator->model->curves);
    budget->curve = keep_new(budget, rm_conditions_text(&curve->conditions));
    budget->difference = keep_new(budget, rm_conditions_difference(&curve->conditions, &wanted));
    if (curve->conditions.experimental)
        rm_warn(&budget->warnings, RM_ID_GPU_POSTER_EXPERIMENTAL,
                "The budget rests on the GPU-posted curve, which is experimental.");
    if (curve->cpu_limited)
        rm_warn(&budget->warnings, RM_ID_CPU_LIMITED, RM_LIMITED_LOAD);
    if (curve->knee_owner == RM_KNEE_UNCONFIRMED)
        rm_warn(&budget->warnings, RM_ID_KNEE_UNCONFIRMED, "%s",
                rm_knee_doubts[RM_KNEE_UNCONFIRMED].warning);
    if (curve->fit.knee.qps >= 0) {
        budget->knee_qps = curve->fit.knee.qps;
        budget->knee_low_qps = curve->fit.knee.low;
    }
}

static void add_limit(struct rm_budget *budget, struct rm_hard_limit hard, double used,
                      const char *what, struct rm_shown (*show)(int64_t))
{
    bool exceeded = used > hard.limit, near = !exceeded && used >= hard.near;
    const char *bound = rm_names_keep(&budget->strings, show((int64_t)hard.limit).text);
    const char *relation =
        hard.assumed && !exceeded && !near
            ? rm_names_keepf(&budget->strings, "the real limit is unknown, and %s is assumed",
                             bound)
            : rm_names_keepf(&budget->strings, "%s %s limit of %s",
                             exceeded ? "past"
                             : near   ? "near"
                                      : "below",
                             hard.assumed ? "an assumed" : "the", bound);
    const char *text = rm_names_keepf(&budget->strings, "%s %s on one NIC: %s (%s).",
                                      show((int64_t)used).text, what, relation, hard.source);

    *RM_APPEND(budget->limits, budget->limit_count) =
        (struct rm_budget_limit){ hard.id, text, used, hard.limit, exceeded, near };
}

/* The limit that the job passes, or else one that it is near; or NULL. */
static const struct rm_budget_limit *pressing_limit(const struct rm_budget *budget)
{
    const struct rm_budget_limit *found = NULL;

    for (size_t i = 0; i < budget->limit_count; i++)
        if (budget->limits[i].exceeded ? !found || found->near : !found && budget->limits[i].near)
            found = &budget->limits[i];
    return found;
}

static const char *why_unknown(const struct rm_evaluator *evaluator, const struct rm_count *count,
                               struct rm_budget *budget)
{
    const char *reason = rm_why_no_verdict(evaluator, count, &budget->strings);

    if (reason)
        return reason;
    if (isnan(budget->at.retained))
        return "the model's rates are relative, so it cannot say what this message size changes";
    return "the count lies past the curve's last point";
}

/* The size below which messages are slowed, if it is tiny and the job gave no size; else 0. */
static int64_t tiny_message_bytes(const struct rm_evaluator *evaluator,
                                  const struct rm_count *count, const struct rm_budget *budget)
{
    int64_t bytes = budget->loss_vanishes_bytes;

    if (evaluator->counter.job->message_size_bytes || budget->at.verdict < RM_BUDGET_NEAR ||
        bytes < 0)
        return 0;
    if (budget->at.verdict == RM_BUDGET_NEAR)
        bytes = rm_count_ok_size(evaluator, count);
    return bytes > evaluator->size_bytes && bytes <= TINY_MESSAGE_BYTES ? bytes : 0;
}

static const char *summarise(const struct rm_evaluator *evaluator, const struct rm_count *count,
                             struct rm_budget *budget)
{
    const struct rm_budget_point *at = &budget->at;
    const struct rm_budget_limit *limit = pressing_limit(budget);
    struct rm_names *strings = &budget->strings;
    bool near = at->verdict == RM_BUDGET_NEAR;

    if (at->verdict == RM_BUDGET_UNKNOWN)
        return rm_names_keepf(strings, "There is no verdict: %s.",
                              why_unknown(evaluator, count, budget));
    if (limit && (limit->exceeded || near))
        return rm_names_keepf(strings, "The job needs %s", limit->text);
    if (!at->qps.active)
        return "No QP carries traffic between hosts.";

    int64_t tiny = tiny_message_bytes(evaluator, count, budget);
    const char *opening = tiny
                              ? rm_names_keepf(strings, ONLY_TINY " %s are %s: with",
                                               rm_show_size(tiny).text, near ? "at risk" : "slowed")
                              : "With";
    const char *caution = near ? ", with little room to spare" : "";

    if (at->verdict == RM_BUDGET_OK && at->retained < RM_KNEE_KEEPS)
        caution = ": these are too few QPs to reach the peak, not too many";
    return rm_names_keepf(strings,
                          "%s %s active QPs, the busiest NIC keeps %s%.0f%% of its peak rate at "
                          "%s a message%s%s.",
                          opening, rm_show_count(at->qps.active).text,
                          at->extrapolated ? "at most " : "", rm_percent_kept(at->retained),
                          rm_show_size(evaluator->size_bytes).text, caution,
                          at->extrapolated ? " (the count is past the curve's last point)" : "");
}

static void evaluate_own_size(const struct rm_evaluator *evaluator, int nodes,
                              const struct rm_count *count, struct rm_budget *budget)
{
    const struct rm_curve *curve = evaluator->curves[count->gpu_posts];

    budget->at = rm_evaluate_count(evaluator, nodes, count);
    if (count->qps.open > 0) {
        budget->nic = rm_names_keep(&budget->strings,
                                    rm_host_nic_label(evaluator->counter.host, (size_t)count->nic));
        add_limit(budget, evaluator->max_qps, (double)count->max_open, "open QPs", rm_show_count);
        add_limit(budget, evaluator->max_queue, count->queue_bytes,
                  "of pinned queues, by estimate,", rm_show_size);
    }
    if (count->max_open >= FEWEST_QPS_FAILED && !count->uncertain && evaluator->model->max_qps <= 0)
        *RM_APPEND(budget->notes, budget->note_count) =
            "No run has shown that this NIC can open so many QPs. Public jobs have failed to "
            "create queues at half of max_qp, and in an all-to-all on 700 nodes (about 2,100 QPs).";
    if (curve && count->qps.active > 0 && !count->uncertain)
        budget->loss_vanishes_bytes =
            rm_curve_harmless_size(curve, rm_count_demand(evaluator, count));
    budget->summary = summarise(evaluator, count, budget);
}

static bool was_read(const struct rm_budget *budget, const char *name)
{
    for (size_t i = 0; i < budget->setting_count; i++)
        if (strcmp(budget->settings[i].name, name) == 0)
            return true;
    return false;
}

/* Notes each --env variable that no rule read, because its name may be mistyped. */
static void note_unread_settings(const struct rm_job *job, struct rm_budget *budget)
{
    struct rm_buffer names = { 0 };

    for (size_t i = 0; i < job->variables.count; i++) {
        const struct rm_variable *given = &job->variables.items[i];

        if (rm_text_equal(given->source, "--env") && *given->value &&
            !was_read(budget, given->name))
            rm_buffer_join(&names, ", ", given->name);
    }
    if (names.length)
        *RM_APPEND(budget->notes, budget->note_count) =
            rm_names_keepf(&budget->strings,
                           "No rule for this job reads %s, so the counts ignore that.", names.text);
    rm_buffer_clear(&names);
}

/* The best remedy as flags to add to the command; NULL if there is none. */
static const char *remedy_text(struct rm_budget *budget, bool tiny)
{
    const char *best = budget->remedy_count ? budget->remedies[0].setting : "";
    struct rm_buffer text = { 0 };

    if (rm_text_starts(best, "--")) {
        rm_buffer_printf(&text, "The best remedy is %s.", best);
    } else if (*best) {
        rm_buffer_add(&text, "The best remedy is to add");
        for (size_t length; *best; best += length + (best[length] == ' ')) {
            length = strcspn(best, " ");
            rm_buffer_printf(&text, " --env %.*s", (int)length, best);
        }
        rm_buffer_add(&text, ".");
    }
    if (tiny)
        rm_buffer_join(&text, " ", "With --workload, the job is judged at its real message sizes.");
    return text.length ? keep_new(budget, rm_buffer_take(&text)) : NULL;
}

static void warn_about_verdict(struct rm_budget *budget, bool uncertain)
{
    const struct rm_budget_limit *limit = pressing_limit(budget);
    enum rm_budget_verdict verdict = budget->at.verdict;
    bool limit_near = limit && limit->near && !uncertain;

    if (verdict == RM_BUDGET_OVER || (verdict == RM_BUDGET_NEAR && !limit_near))
        rm_warn_with(
            &budget->warnings, verdict == RM_BUDGET_OVER ? RM_ID_BUDGET_OVER : RM_ID_BUDGET_NEAR,
            remedy_text(budget, rm_text_starts(budget->summary, ONLY_TINY)), "%s", budget->summary);
    if (limit_near)
        rm_warn_with(&budget->warnings, RM_ID_LIMIT_NEAR, remedy_text(budget, false),
                     "The job needs %s Creating QPs has failed at about half of a NIC's max_qp.",
                     limit->text);
}

/* Whether GPUs post the messages. Counts the largest job, since a small one may open no QPs. */
static bool count_for_curve(const struct rm_evaluator *evaluator, int nodes, struct rm_count *count,
                            struct rm_budget *budget)
{
    struct rm_error fault = { 0 };
    int largest = evaluator->max_nodes - evaluator->max_nodes % evaluator->step;

    *count = (struct rm_count){ 0 };
    if (largest && !rm_count_job(&evaluator->counter, largest, NULL, NULL, count, &fault) && !nodes)
        rm_warn_with(&budget->warnings, RM_ID_SETTING_IGNORED, "Correct it, or unset it.",
                     "%s; the budget uses its default.", fault.text);
    return count->gpu_posts;
}

struct rm_budget *rm_budget_create(const struct rm_host *host, const struct rm_placement *placement,
                                   const struct rm_model *model, const struct rm_job *job,
                                   struct rm_error *err)
{
    struct rm_budget *budget = rm_alloc(1, sizeof(*budget));
    int nodes = rm_job_nodes(job, (int)placement->rank_count);
    struct rm_job resizable = *job;
    struct rm_count count;

    *budget = (struct rm_budget){
        .ranks_per_node = (int)placement->rank_count,
        .curve_index = -1,
        .knee_qps = NAN,
        .knee_low_qps = NAN,
        .largest = { .nodes = -1, .safe_nodes = -1, .ranks = -1, .active_qps = -1 },
        .at = { .qps = { -1, -1, -1 }, .retained = NAN },
        .loss_vanishes_bytes = -1,
    };

    struct rm_evaluator evaluator =
        rm_evaluator_make(rm_counter_make(host, placement, job, budget), model);

    if (nodes && !rm_count_job(&evaluator.counter, nodes, NULL, budget, &count, err)) {
        rm_budget_destroy(budget);
        return NULL;
    }
    if (nodes)
        evaluate_own_size(&evaluator, nodes, &count, budget);
    if (budget->at.qps.open > 0)
        note_unread_settings(job, budget);

    /* Let DP vary with the size. Setting TP to 1 keeps rm_job_has_degrees true without DP. */
    resizable.dp = 0;
    resizable.tp = job->dp ? RM_MAX(job->tp, 1) : job->tp;
    evaluator.counter.job = &resizable;

    bool gpu_posts = count_for_curve(&evaluator, nodes, &count, budget);

    budget->message_size_bytes = evaluator.size_bytes;
    name_curve(&evaluator, gpu_posts, budget);
    rm_evaluate_sizes(&evaluator, evaluator.curves[gpu_posts], budget);
    rm_evaluate_sharding(&evaluator, evaluator.curves[gpu_posts], budget);
    if (budget->at.verdict >= RM_BUDGET_NEAR)
        rm_evaluate_remedies(&evaluator, budget);
    warn_about_verdict(budget, count.uncertain);
    return budget;
}

struct rm_budget_point rm_budget_point_of(const struct rm_host *host,
                                          const struct rm_placement *placement,
                                          const struct rm_model *model, const struct rm_job *job)
{
    int nodes = rm_job_nodes(job, (int)placement->rank_count);
    struct rm_evaluator evaluator =
        rm_evaluator_make(rm_counter_make(host, placement, job, NULL), model);

    if (!nodes)
        return (struct rm_budget_point){ 0, { -1, -1, -1 }, NAN };
    return rm_evaluate_job(&evaluator, nodes, NULL);
}

void rm_budget_destroy(struct rm_budget *budget)
{
    if (!budget)
        return;
    free(budget->sweep);
    free(budget->lines);
    free(budget->remedies);
    free(budget->limits);
    free(budget->settings);
    free(budget->notes);
    rm_findings_clear(&budget->warnings);
    rm_names_clear(&budget->strings);
    free(budget);
}
