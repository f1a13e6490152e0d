/* Counting a whole job: its libraries' rules, applied to all of its groups. */
#pragma once

#include "planner/budget/rules.h"

/* A job whose size and settings may vary. All of it is borrowed. */
struct rm_counter {
    const struct rm_host *host;
    const struct rm_placement *placement;
    const struct rm_job *job;
    const struct rm_library *library;
    int release, nccl_release;
    bool has_rules;
};

struct rm_count {
    struct rm_qp_counts qps; /* on the busiest NIC; -1 if the rules cannot count them */
    int nic;
    int64_t max_open; /* on any NIC */
    double queue_bytes;
    bool gpu_posts, uncertain;
};

/* Also names the budget's library and job, and warns of a version that has no rules. */
struct rm_counter rm_counter_make(const struct rm_host *host, const struct rm_placement *placement,
                                  const struct rm_job *job, struct rm_budget *budget);

/* `changes` may be NULL. With a `budget`, it adds the lines, notes, settings and warnings. */
bool rm_count_job(const struct rm_counter *counter, int nodes, const struct rm_variables *changes,
                  struct rm_budget *budget, struct rm_count *count, struct rm_error *err);
