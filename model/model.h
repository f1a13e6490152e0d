/* The fitted model (fitted.json). An unknown is NULL, -1 or NaN. */
#pragma once

#include "base/stats.h"
#include "base/units.h"
#include "findings/finding.h"
#include "model/groups.h"
#include "model/knee.h"
#include "results/run.h"

#define RM_MODEL_FILE "fitted.json"
#define RM_MODEL_FORMAT "railmap-model"
#define RM_MODEL_LIMIT_BYTES (16 * RM_MIB)

enum { RM_MODEL_MOST_CURVES = 500, RM_MODEL_MOST_ENTRIES = 4096 /* in each other list */ };

/* The conditions of a curve: the NIC, and the fields that sample_fields.def marks CURVE. */
struct rm_conditions {
    const char *nic, *firmware; /* the NIC's model, such as "ConnectX-7" */
    const char *direction;      /* one-way, two-way */
    const char *op;             /* write, read, send */
    const char *poster;         /* cpu, gpu */
    const char *memory;         /* host, gpu */
    const char *variant;        /* NULL for a plain sweep; "idle" varies the idle QPs instead */
    const char *tool;           /* that imported figures came from */
    int64_t size_bytes;
    int burst;
    bool loopback, software;
    bool experimental; /* railmap's own GPU kernel posted */
};

/* The start of a message about such a curve. */
#define RM_GPU_POSTED "GPU-posted (experimental): "

/* The warning about a curve that is `cpu_limited`. */
#define RM_LIMITED_LOAD                                                                            \
    "The sweep's threads or window limited its rate, so the NIC may lose more, and sooner, than "  \
    "the curve shows."

/* Conditions with everything unknown. */
struct rm_conditions rm_conditions_blank(void);

extern const struct rm_field rm_conditions_fields[];

/* "ConnectX-7, two-way 8 B writes, burst 1, posted by a CPU". The caller frees it. */
char *rm_conditions_text(const struct rm_conditions *conditions);

enum rm_rate_unit { RM_RATE_RELATIVE, RM_RATE_MSGS_PER_S, RM_RATE_BYTES_PER_S };

/* What measuring past the knee with other threads showed. */
enum rm_knee_owner { RM_KNEE_UNCHECKED, RM_KNEE_NIC, RM_KNEE_LOOP, RM_KNEE_UNCONFIRMED };

/* By owner; zeroed where there is no doubt. `ending` goes before the full stop of a finding. */
extern const struct rm_knee_doubt {
    enum rm_finding_id id;
    const char *warning, *ending;
    const char *mark; /* for a legend */
} rm_knee_doubts[];

/* A NIC's rate against its active QP count. */
struct rm_curve {
    struct rm_conditions conditions;
    enum rm_origin origin;
    enum rm_rate_unit unit;  /* of every rate in `fit` */
    struct rm_fit fit;       /* the points, the line, the knee and its bracket, the floor */
    double peak_msgs_per_s;  /* to compare with the link's limit */
    double link_bytes_per_s; /* of the port that it was measured on */
    int nic_count;           /* ports whose sweeps it pools */
    enum rm_knee_owner knee_owner;
    bool cpu_limited;
    bool disturbed; /* its repeats disagree, as under other traffic; not stored */
    bool sets_budget;
    const char *caveat; /* why it sets no budget, as a sentence; else NULL */
    const char *source; /* of a published curve */
};

/* The latency and bandwidth of one kind of transfer over one path class. */
struct rm_path_fit {
    const char *memory; /* host or gpu: to or from a NIC. peer: copies to a GPU. collective */
    const char *op;
    enum rm_path path;
    const char *tool;  /* that imported figures came from */
    const char *label; /* what sets them apart from others of their kind: see results/unlike.h */
    int ranks;         /* of a collective, whose bytes_per_s is bus bandwidth */
    int qps;           /* of an imported figure */
    bool both_ways_summed;
    double bytes_per_s;         /* what large messages reach */
    double half_size_bytes;     /* the message size that reaches half of that */
    double latency_ns;          /* of the smallest message; a round trip, for a NIC */
    struct rm_interval penalty; /* its bandwidth as a share of the nearest measured class's */
    int sample_count;
};

/* Far memory costs bandwidth, but a far thread shows only in the rate of small messages. */
enum { RM_PENALTY_SMALL_BYTES = 8 };

/* The cost of crossing sockets: a far variant of the numa probe, as a share of its near one. */
struct rm_penalty {
    const char *id;                 /* far-thread, far-memory, far-both, far-gpu */
    int64_t size_bytes;             /* the largest that was measured */
    struct rm_interval ratio;       /* at that size */
    struct rm_interval small_ratio; /* at RM_PENALTY_SMALL_BYTES */
};

/* The penalty of one far variant in these runs, as rm_model_fit gives it. Borrows `variant`. */
struct rm_penalty rm_penalty_fit(const struct rm_run *const *runs, size_t count,
                                 const char *variant);

/* The ratio's value if it differs significantly from 1; else 1. */
double rm_sure_ratio(struct rm_interval ratio);

/* The summed bandwidth of the two rails in one of a host's groups; NaN if one was not measured. */
struct rm_rail_pair {
    double alone_bytes_per_s, together_bytes_per_s, share;
};

struct rm_rail_pair rm_rail_pair_fit(const struct rm_run *run, const char *host, const char *group);

/* The best way to shard that was measured, for one number of ranks, NICs and message size. */
struct rm_shard_point {
    const char *variant; /* shared-nic, spread */
    int ranks, nics;
    int64_t size_bytes;
    int qps_each; /* for each rank on each NIC: the fewest within the noise of the best rate */
    double msgs_per_s, bytes_per_s, fairness;
};

struct rm_model {
    enum rm_origin origin;
    bool software;      /* from software RDMA, which says nothing of any NIC's speed */
    const char *source; /* of the published model */
    const char *nic;    /* the model of the measured NICs */
    json_t *topology;   /* the measured machine's snapshot, or NULL */
    int max_qps;        /* where creating QPs failed */

    struct rm_curve *curves; /* the main sweep's comes first */
    struct rm_path_fit *paths;
    struct rm_penalty *penalties;
    struct rm_shard_point *shards;
    size_t curve_count, path_count, penalty_count, shard_count;
    struct rm_groups groups;

    struct rm_findings warnings;
    struct rm_names strings; /* owns all of the text above */
};

/*
 * Each gives a model that the caller destroys, or NULL with the reason in err. A run without a
 * sweep, or with too short a one, gives a model with no curves. Runs of different origins are
 * refused.
 */
struct rm_model *rm_model_fit(const struct rm_run *const *runs, size_t count, struct rm_error *err);
struct rm_model *rm_model_fit_run(const struct rm_run *run, struct rm_error *err);
struct rm_model *rm_model_load(const char *path, struct rm_error *err); /* or a run's folder */
struct rm_model *rm_model_from_json(const json_t *document, struct rm_error *err);

/* The ConnectX-7 figures that are built in. Never NULL; the caller destroys it. */
struct rm_model *rm_model_published(void);

json_t *rm_knee_to_json(struct rm_knee knee);
json_t *rm_model_to_json(const struct rm_model *model);
bool rm_model_save(const struct rm_model *model, const char *path, struct rm_error *err);

/* Accepts NULL. */
void rm_model_destroy(struct rm_model *model);

/*
 * The curve nearest to `wanted`, whose unknown fields match anything; NULL if there is none. With
 * `for_budget`, it considers only curves that set a budget, and an experimental one only for its
 * own poster. Borrowed.
 */
const struct rm_curve *rm_model_nearest(const struct rm_model *model,
                                        const struct rm_conditions *wanted, bool for_budget);

/* The curve to predict from: the nearest, else the main one. The model must have a curve. */
const struct rm_curve *rm_model_choose(const struct rm_model *model,
                                       const struct rm_conditions *wanted);

/* "NIC ConnectX-7, not ConnectX-6; burst 16, not 1", or NULL if equal. The caller frees it. */
char *rm_conditions_difference(const struct rm_conditions *curve,
                               const struct rm_conditions *wanted);

/* Whether two descriptions name one kind of NIC: "MT2910 Family [ConnectX-7]" and "ConnectX-7". */
bool rm_nic_models_alike(const char *a, const char *b);

enum { RM_ASSUMED_LINK_GBPS = 400 };

struct rm_demand {
    double qps;              /* active on one NIC */
    int64_t size_bytes;      /* 0 or less: the curve's own */
    double link_bytes_per_s; /* 0 or NaN: the curve's own */
};

struct rm_prediction {
    double retained;   /* of the peak rate at this size, from 0 to 1; too few QPs also lose */
    double past_peak;  /* the same, but 1 below the peak: what too many QPs cost */
    double cautious;   /* `past_peak` if the knee lay at the low end of its bracket */
    double msgs_per_s; /* NaN for a curve of relative rates */
    bool extrapolated; /* outside what was measured: the nearest measured value is used */
    bool link_limited; /* the link sets the rate at this size, and not the QP count */
    bool link_assumed; /* nothing gave the link's rate, so RM_ASSUMED_LINK_GBPS is used */
    bool size_unknown; /* the curve has no message rate, so the size was ignored */
};

struct rm_prediction rm_curve_predict(const struct rm_curve *curve, struct rm_demand demand);

/* The smallest message size from which `past_peak` is RM_KNEE_KEEPS or more, or -1 if unknown. */
int64_t rm_curve_harmless_size(const struct rm_curve *curve, struct rm_demand demand);

/* "21.0 M msg/s", "391 Gb/s" or a bare number, by the curve's unit. */
struct rm_shown rm_curve_show_rate(const struct rm_curve *curve, double rate);

/* The finding as a sentence: "The knee is at 1,480 QPs (1,400 to 1,530); ...". Caller frees. */
char *rm_curve_finding(const struct rm_curve *curve);

/*
 * The measured bandwidth between a NIC and GPU memory (or host memory, without `gpu`) over this
 * path class, as a share of the nearest measured class's. 1 if the difference is not significant.
 * NaN if it was not measured, and for software RDMA.
 */
double rm_model_path_factor(const struct rm_model *model, enum rm_path path, bool gpu);

/* The point of that variant nearest in ranks or NICs (`ways`), then in size, or NULL. Borrowed. */
const struct rm_shard_point *rm_model_shard(const struct rm_model *model, const char *variant,
                                            int ways, int64_t size_bytes);
