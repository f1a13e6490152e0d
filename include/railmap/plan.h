/* A job, its ranks' placement and its QP budget. common.h has the rules for errors and text. */
#pragma once

#include <railmap/model.h>
#include <railmap/topology.h>

#ifdef __cplusplus
extern "C" {
#endif

struct railmap_job;
struct railmap_plan;

/* Only RAILMAP_VERDICT_OK is a pass. */
enum railmap_verdict {
    RAILMAP_VERDICT_UNKNOWN = 0, /* the job has no size, or no curve or rule covers it */
    RAILMAP_VERDICT_OK = 1,
    RAILMAP_VERDICT_NEAR = 2, /* OVER with 25% more QPs, or if the knee is at its low bound */
    RAILMAP_VERDICT_OVER = 3  /* less than 90% of the rate remains, or a hard limit is passed */
};

enum railmap_qps {
    RAILMAP_QPS_OPEN = 0,    /* all that exist */
    RAILMAP_QPS_ACTIVE = 1,  /* those that carry traffic in the job's busiest phase */
    RAILMAP_QPS_SENDING = 2, /* the active ones that write payload */
    RAILMAP_QPS_KNEE = 3,    /* the active QP count at the model's knee */
    RAILMAP_QPS_LIMIT = 4    /* the NIC's maximum; -1 if the job opens none, as on one node */
};

/*
 * Creates the default job: an NCCL all-to-all with no node count. Without RAILMAP_USE_ENVIRONMENT,
 * its variables come only from "env" and "env-file". The caller destroys it; NULL on failure.
 */
struct railmap_job *railmap_job_create(unsigned flags, struct railmap_error *err);

/*
 * Sets a job option of `railmap plan`, or "cpu-only", by its name without dashes: ("nodes", "128").
 * `value` is NULL for a flag. "env" may be repeated; any other option replaces its earlier value.
 * Returns 0, or -1 on failure, which leaves the job unchanged. Numbers and choices are checked
 * here; railmap_plan_create checks other text, and reads the files that options name.
 */
int railmap_job_set(struct railmap_job *job, const char *option, const char *value,
                    struct railmap_error *err);

void railmap_job_destroy(struct railmap_job *job);

/*
 * Plans the job on hosts of this topology. The arguments may be destroyed before the plan. The
 * caller destroys the result; NULL on failure.
 */
struct railmap_plan *railmap_plan_create(const struct railmap_topology *topology,
                                         const struct railmap_model *model,
                                         const struct railmap_job *job, struct railmap_error *err);

void railmap_plan_destroy(struct railmap_plan *plan);

/* The whole plan, as `railmap plan --json` prints it and `railmap exec --plan` reads it. */
const char *railmap_plan_json(const struct railmap_plan *plan);

/* The number of ranks on one host. The functions below take a local `rank`, from 0. */
int railmap_plan_rank_count(const struct railmap_plan *plan);

/* The topology's number for the rank's GPU; -1 in a job without GPUs. */
int railmap_plan_rank_gpu(const struct railmap_plan *plan, int rank);

/* The topology's number for one of the rank's NICs, the main one at index 0; -1 past the last. */
int railmap_plan_rank_nic(const struct railmap_plan *plan, int rank, int index);

/* The CPUs to bind the rank to, as "0-11,48-59"; NULL if the topology names none. */
const char *railmap_plan_rank_cpus(const struct railmap_plan *plan, int rank);

/* The NUMA node for the rank's memory; -1 if the rank has no CPUs, or they span several nodes. */
int railmap_plan_rank_memory_numa(const struct railmap_plan *plan, int rank);

/* The name of the rank's variable number `index`, or NULL. `value`, if given, gets its value. */
const char *railmap_plan_rank_env(const struct railmap_plan *plan, int rank, int index,
                                  const char **value);

/* The budget of the busiest NIC. The fraction retained is of its peak rate, from 0 to 1. */
enum railmap_verdict railmap_plan_verdict(const struct railmap_plan *plan);
int64_t railmap_plan_qps_per_nic(const struct railmap_plan *plan, enum railmap_qps which);
double railmap_plan_retained(const struct railmap_plan *plan);

/*
 * A warning's stable id, such as "cross-socket"; NULL past the last. `message` and `remedy` get
 * sentences for people, or NULL if there is none. Either pointer may be NULL.
 */
const char *railmap_plan_warning(const struct railmap_plan *plan, int index, const char **message,
                                 const char **remedy);

#ifdef __cplusplus
}
#endif
