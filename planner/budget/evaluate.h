/* Holding a count against the model's curve and the hard limits, at any size of the job. */
#pragma once

#include "model/model.h"
#include "planner/budget/count.h"

struct rm_judge {
    struct rm_counter counter;
    const struct rm_model *model;
    const struct rm_curve *curves[2]; /* for traffic that CPUs and that GPUs post; may be NULL */
    int64_t size_bytes;
    struct rm_budget_limit max_qps, max_queue; /* without `used`; the text names the source */
    int step, most_nodes; /* the sizes that are searched: multiples of one, up to the other */
};

struct rm_judge rm_judge_make(struct rm_counter counter, const struct rm_model *model);

/* What the job's traffic is like, in a curve's terms. */
struct rm_conditions rm_judge_conditions(const struct rm_judge *judge, bool gpu_posts);

struct rm_demand rm_judge_demand(const struct rm_judge *judge, const struct rm_count *count);

/* The QP count of a curve's last point. */
int rm_curve_reach(const struct rm_curve *curve);

bool rm_judge_exceeds_limits(const struct rm_judge *judge, const struct rm_count *count);

struct rm_budget_point rm_judge_count(const struct rm_judge *judge, int nodes,
                                      const struct rm_count *count);

/* Counts and judges. Unknown where the job cannot have that size or those changes. */
struct rm_budget_point rm_judge_job(const struct rm_judge *judge, int nodes,
                                    const struct rm_variables *changes);

/* Why the rules and the model give this count no verdict at any size, as a phrase; else NULL. */
const char *rm_judge_obstacle(const struct rm_judge *judge, const struct rm_count *count,
                              struct rm_names *strings);

/* Fills the sweep, the sizes at which the verdict turns, and the largest job. */
void rm_judge_sizes(const struct rm_judge *judge, const struct rm_curve *curve,
                    struct rm_budget *budget);

/* Ranks the remedies of a budget that has been judged. */
void rm_judge_remedies(const struct rm_judge *judge, struct rm_budget *budget);

/* Fills the budget's sharding advice. The curve may be NULL. */
void rm_judge_sharding(const struct rm_judge *judge, const struct rm_curve *curve,
                       struct rm_budget *budget);
