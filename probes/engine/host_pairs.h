/*
 * The long probes' host pairs. A site is a host pair for which a probe lists one whole sweep; there
 * are --sites of them. Its steps are divided into blocks, which are shared out among many similar
 * pairs, and all pairs run their steps in lockstep.
 *
 * Hosts differ in speed, so samples that are compared with each other go into one block. A host's
 * speed then drops out of the ratios within a block, or for msgrate is found by the fit.
 */
#pragma once

#include "base/stats.h"
#include "probes/engine/session.h"

/* Flows that run at the same time. */
struct rm_step {
    struct rm_flow *flows;
    size_t flow_count;
    const char *variant, *group;
    int round, repeat;
    bool counted; /* read the ports' counters around it; its NICs' names are the default group */
    bool cpu_limited;

    /* One sample for all the flows that leave the host pair's host, rather than one for each. */
    bool summed;
    int ranks, nics;    /* recorded in that sample */
    int64_t size_bytes; /* the message size, if a message is split across the flows; else 0 */
};

/* Steps whose samples are compared with each other, so that one host pair must run them all. */
struct rm_step_block {
    size_t first, next, end;     /* in the site's steps */
    struct rm_host_pair *runner; /* NULL until a pair takes it */
    bool pinned;                 /* it involves further hosts, so it stays with the site's pair */
};

/* The host under test, and the peer that it sends to. A lone host is its own peer. */
struct rm_host_pair {
    size_t host, peer;
    const struct rm_host *topology;
    size_t *nics, *peer_nics; /* the rails that both can use, in one order for all similar pairs */
    size_t nic_count;
    int qp_limit; /* the most QPs that could be created; INT_MAX until a creation fails */

    struct rm_flow *failed; /* not retried, since each attempt costs a timeout */
    size_t failed_count;

    /* Of a site only. */
    struct rm_step *steps;
    struct rm_step_block *blocks;
    size_t step_count, block_count;
    int far_gpu_failures[RM_PATH_COUNT]; /* by path class */
};

struct rm_host_pairs {
    struct rm_session *session;
    const char *probe;

    /* The first `count` of the `total` are the sites. Pair i runs the blocks of site i % count. */
    struct rm_host_pair *items;
    size_t count, total;
    bool inside_leaves;          /* no transfer of theirs takes an uplink */
    struct rm_error first_error; /* the first step that failed; the other steps still run */
};

/*
 * Chooses the host pairs and calls `measure`, and repeats with other pairs if every pair lost a
 * host. Fails if there is no pair, if `measure` fails, or at the end if a step failed.
 */
bool rm_host_pairs_measure(struct rm_session *session, const void *options,
                           bool (*measure)(struct rm_host_pairs *pairs, const void *options,
                                           struct rm_error *err),
                           struct rm_error *err);

/* Whether a long probe may use this host: it answers, has a usable NIC and is not known faulty. */
bool rm_host_pairs_may_use(const struct rm_session *session, size_t host);

/* A stream of writes from `from` to the peer's host memory, on the same rail. */
struct rm_flow rm_host_pair_flow(const struct rm_host_pairs *pairs, const struct rm_host_pair *pair,
                                 struct rm_end from, int64_t size_bytes, double duration_s);

/* Whether pair->nics[i] is the first of the pair's NICs on its NUMA node. */
bool rm_host_pair_first_on_node(const struct rm_host_pair *pair, size_t i);

/*
 * Starts a site's next block. Without it, all of a site's steps are one block. Where a site has
 * pairs enough, its nth block goes to its nth pair, in every call of rm_host_pairs_run_steps.
 */
void rm_host_pair_block(struct rm_host_pair *pair);

/* Adds an empty step to a site. The pointer is valid until the next one is added. */
struct rm_step *rm_host_pair_step(struct rm_host_pair *pair, const char *variant, int repeat);
void rm_step_add(struct rm_step *step, struct rm_flow flow);

/*
 * Runs, records and clears every site's steps. Steps that are already in the run are skipped. A
 * block whose pair loses a host starts again on another. Spare pairs run the session's later
 * probes.
 */
bool rm_host_pairs_run_steps(struct rm_host_pairs *pairs, struct rm_error *err);

/* Runs flows and records nothing of them, while the other hosts run the later probes' steps. */
bool rm_host_pairs_run_flows(struct rm_host_pairs *pairs, struct rm_flow *flows, size_t count,
                             struct rm_error *err);

/* Forgets the steps that a later probe listed. For NULL, those of all. */
void rm_host_pairs_drop_later(struct rm_session *session, const char *probe);

bool rm_host_pair_is_lost(const struct rm_host_pairs *pairs, const struct rm_host_pair *pair);

/* A GPU that failed to post is not tried again, on any of the probe's hosts. */
static inline bool rm_host_pairs_gave_up(const struct rm_host_pairs *pairs,
                                         const struct rm_load *load)
{
    return load->poster == RM_POSTER_GPU && pairs->first_error.status != RM_OK;
}

/* Handles a failed flow: records a QP limit, or saves the error to be reported at the end. */
bool rm_host_pair_handle_failure(struct rm_host_pairs *pairs, struct rm_host_pair *pair,
                                 const struct rm_flow *flow, struct rm_error *err);

/* The next of this probe's samples of one variant, starting from NULL; NULL after the last. */
const struct rm_sample *rm_host_pairs_next(const struct rm_host_pairs *pairs, const char *variant,
                                           const struct rm_sample *previous);

/* Records the probe's conclusion, labelled for software RDMA, unless traffic disturbed the probe.
 */
RM_PRINTF(5)
bool rm_host_pairs_conclude(struct rm_host_pairs *pairs, const char *id, struct rm_interval figure,
                            struct rm_error *err, const char *format, ...);

/* Records that a measurement was skipped for lack of hardware. */
bool rm_host_pairs_skip(struct rm_host_pairs *pairs, const char *id, const char *what,
                        const char *reason, struct rm_error *err);

/* Why the host pair cannot use GPU memory, or NULL. */
const char *rm_host_pair_no_gpu(const struct rm_host_pairs *pairs, const struct rm_host_pair *pair);

/* Whether the first host pair's NICs are software RDMA. */
bool rm_host_pairs_are_software(const struct rm_host_pairs *pairs);
