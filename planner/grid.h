/* A job's ranks as Megatron arranges them: which ranks form a group, and which share NVLink. */
#pragma once

#include "planner/job.h"
#include "planner/placement.h"

enum rm_axis {
    RM_AXIS_TP,
    RM_AXIS_CP,
    RM_AXIS_EP,
    RM_AXIS_PP,
    RM_AXIS_DP,
    RM_AXIS_ETP,
    RM_AXIS_EDP,
    RM_AXIS_COUNT,
};

/* "tp" for keys, and "TP" for people. */
extern const char *const rm_axis_names[], *const rm_axis_titles[];

/* The title for the name of an axis or a pattern: "TP", "all-to-all". */
const char *rm_traffic_title(const char *name);

/* A group is `size` ranks whose numbers lie `stride` apart. */
struct rm_span {
    int size, stride;
};

struct rm_grid {
    int nodes, per_node, ranks;
    int domain_nodes; /* hosts in one NVLink domain */
    bool has_degrees;
    struct rm_span axes[RM_AXIS_COUNT]; /* of size 1 where the job has no such groups */
};

/* Fails, with the cause, where the degrees do not divide the job. */
bool rm_grid_make(struct rm_grid *grid, const struct rm_job *job, const struct rm_host *host,
                  int per_node, int nodes, struct rm_error *err);

/* The job's degrees fit a node count, for some DP, only if it is a multiple of this step. */
int64_t rm_grid_node_step(const struct rm_job *job, int per_node);

/* The lowest rank of the group that holds `rank`. */
int rm_span_first(struct rm_span span, int rank);

/* The lowest rank of group number `group`. */
int rm_span_start(struct rm_span span, int group);

int64_t rm_least_multiple(int64_t a, int64_t b);

/* Whether NVLink is assumed, because the topology does not say if there is any. */
bool rm_nvlink_assumed(const struct rm_host *host);

/* The NVLinks that two local ranks can use between them. */
int rm_rank_nvlinks(const struct rm_host *host, const struct rm_rank *a, const struct rm_rank *b);

/* Whether the host looks like one tray of a rack such as an NVL72, whose NVLink spans hosts. */
bool rm_is_rack_tray(const struct rm_host *host);
