/* A sweep of message rate over QP counts, on the first NIC of every host pair. */
#pragma once

#include "base/options.h"
#include "model/model.h"
#include "probes/msgrate/calibration.h"

enum rm_sweep_kind {
    RM_SWEEP_PLAIN,
    RM_SWEEP_IDLE,  /* few QPs carry traffic, and the count is of the idle ones */
    RM_SWEEP_PAPER, /* each direction has QPs of its own, and the count is for one direction */
    RM_SWEEP_PEERS, /* the QPs are spread over several peers; the first host pair alone */
};

struct rm_sweep {
    enum rm_sweep_kind kind;
    enum rm_op op;
    bool two_way;
    int64_t size_bytes;
    int burst, repeats;
    double duration_s;
    struct rm_load_level level;
};

/* The host pair's flow for this sweep, at one QP count. */
struct rm_flow rm_sweep_flow(const struct rm_host_pairs *pairs, const struct rm_host_pair *pair,
                             const struct rm_sweep *sweep, int qps);

/* How many peers a sweep of RM_SWEEP_PEERS would have. */
size_t rm_sweep_peer_count(const struct rm_host_pairs *pairs);

/* Measures the counts, each repeat in an order of its own. `round` labels the samples. */
bool rm_sweep_counts(struct rm_host_pairs *pairs, const struct rm_sweep *sweep,
                     const struct rm_counts *counts, int round, struct rm_error *err);

/* Measures the powers of two up to `max_qps`, then narrows the knee up to `bisections` times. */
bool rm_sweep_adaptive(struct rm_host_pairs *pairs, const struct rm_sweep *sweep, int max_qps,
                       int bisections, struct rm_error *err);

/* The sweep's samples in the run, of rounds below `round`. The caller frees the array. */
struct rm_reading *rm_sweep_readings(const struct rm_host_pairs *pairs,
                                     const struct rm_sweep *sweep, int round, size_t *count);

/* The model's fit of this sweep, or NULL if it has none. Borrowed. */
const struct rm_fit *rm_sweep_fit(const struct rm_host_pairs *pairs, const struct rm_sweep *sweep,
                                  const struct rm_model *model);
