/* A sweep of message rate over QP counts, on the first NIC of every host pair. */
#pragma once

#include "base/options.h"
#include "model/model.h"
#include "probes/msgrate/calibration.h"

enum rm_sweep_kind {
    RM_SWEEP_PLAIN,
    RM_SWEEP_IDLE,  /* few QPs carry traffic, and the count is of the idle ones */
    RM_SWEEP_PAPER, /* each direction has QPs of its own, and the count is for one direction */
    RM_SWEEP_PEERS, /* the QPs are spread over several peers; the first site alone */
    RM_SWEEP_CHECK, /* one count past a plain sweep's knee, with other threads */
};

struct rm_sweep {
    enum rm_sweep_kind kind;
    enum rm_op op;
    bool two_way, gpu_posts;
    int64_t size_bytes;
    int burst, repeats;
    double duration_s;
    struct rm_load_level level;
    struct rm_counts counts; /* borrowed; the first round measures these */
    int usual_end;  /* unless 0: larger counts are left out if the knee lies below half of this */
    bool checked;   /* it ends with a sweep of RM_SWEEP_CHECK, if it has a knee */
    int bisections; /* how often the gap that holds the knee is then halved */
    bool adaptive;  /* the counts are not the user's, so a QP limit is measured too */
};

/* The host pair's flow for this sweep, at one QP count. */
struct rm_flow rm_sweep_flow(const struct rm_host_pairs *pairs, const struct rm_host_pair *pair,
                             const struct rm_sweep *sweep, int qps);

/* How many peers a sweep of RM_SWEEP_PEERS would have. */
size_t rm_sweep_peer_count(const struct rm_host_pairs *pairs);

/* The user's repeats, else at least so many: more if some pairs would otherwise sit out a turn. */
int rm_sweep_repeats(const struct rm_host_pairs *pairs, int least);

/* How many of the sweeps, from the first on, have host pairs enough to run at once: at least 1. */
size_t rm_sweeps_at_once(const struct rm_host_pairs *pairs, const struct rm_sweep *sweeps,
                         size_t count);

/* Measures the sweeps side by side: their counts shuffled, then around and past the knees. */
bool rm_sweeps_run(struct rm_host_pairs *pairs, const struct rm_sweep *sweeps, size_t count,
                   struct rm_error *err);

/* The sweep's samples of rounds below `round`, with the hosts at one level. The caller frees it. */
struct rm_reading *rm_sweep_readings(const struct rm_host_pairs *pairs,
                                     const struct rm_sweep *sweep, int round, size_t *count);

/* The model's curve of this sweep, or NULL if it has none. Borrowed. */
const struct rm_curve *rm_sweep_curve(const struct rm_host_pairs *pairs,
                                      const struct rm_sweep *sweep, const struct rm_model *model);

/* Names each host pair whose level is far below the others'. Either of its hosts may be slow. */
bool rm_sweep_warn_of_slow_pairs(const struct rm_host_pairs *pairs, const struct rm_sweep *sweep,
                                 struct rm_error *err);
