/* A diagnosis while it is being made. Only the files of this folder use it. */
#pragma once

#include "base/alloc.h"
#include "diagnosis/cluster.h"
#include "diagnosis/spread.h"
#include "results/machines.h"

/* Where a fault can be. If two scopes explain the same results, the earlier one is blamed. */
enum rm_scope {
    RM_SCOPE_PORT,
    RM_SCOPE_SENDER, /* a port, in one direction */
    RM_SCOPE_RECEIVER,
    RM_SCOPE_HOST,
    RM_SCOPE_RAIL,
    RM_SCOPE_LEAF,
    RM_SCOPE_RAIL_SPINE, /* all of a rail's traffic between leaves */
    RM_SCOPE_UPLINK,
    RM_SCOPE_SPINE,
    RM_SCOPE_BETWEEN_RAILS,
    RM_SCOPE_COUNT,
};

/* One transfer between two ports. A port's number is host * rail_count + rail. */
struct rm_test {
    int ends[2]; /* the sender, then the receiver */
    int cause;   /* the index of the cause that explains it, -1, or RM_EXPLAINED */
    bool light;  /* a retest, which leaves the uplinks idle */
    bool cross;  /* a test against another rail: it can clear a port, but never blame one */
    double bytes_per_s;
    double share;    /* of the usual rate */
    double expected; /* the share to expect, given the causes found so far */
    const char *error;
};

enum { RM_EXPLAINED = -2 }; /* a finding about a pair or about cabling accounts for the test */
enum { RM_MOST_WARNINGS = 64 };

struct rm_cause {
    enum rm_scope scope;
    int index;       /* of the port, host, rail or switch */
    double level;    /* the share of the usual rate that its transfers reach */
    int alternative; /* another index in its scope that fits equally well, or -1 */
    bool erratic;    /* only some of its transfers are bad, as with a flapping port */
    bool dropped;
};

struct rm_port_context {
    int leaf;         /* -1 if unknown */
    int cause;        /* the port's own or its host's, or -1 */
    bool present;     /* it should have been tested */
    bool known_fault; /* from evidence of its own, such as an error counter */
    bool looped;      /* it passed its loopback test */
};

/* The tests of each member of a scope: items[starts[i]] up to items[starts[i + 1]]. */
struct rm_test_index {
    int *starts, *items;
    size_t count;
};

struct rm_cluster_context {
    const struct rm_run *run;
    struct rm_diagnosis *diagnosis;
    const struct rm_fabric *fabric;
    struct rm_names hosts, rails;

    struct rm_run_machines machines;
    const struct rm_host **topologies; /* by host; an entry may be NULL */
    bool *silent;                      /* by host */
    bool alone;                        /* the run has one host, and so no pair to test */
    struct rm_port_context *ports;
    size_t port_count;

    struct rm_test *tests;
    struct rm_cause *causes;
    size_t test_count, cause_count;
    struct rm_test_index by[RM_SCOPE_COUNT];

    /* The deviation and the drops are fractions of the usual rate. */
    double deviation;    /* of one result */
    double least_drop;   /* a port is slow if its mean drops this much */
    double low_drop;     /* a result that drops this much needs a cause */
    double sure_drop;    /* a result that drops this much is a fault by itself */
    double *rail_scales; /* each rail's link rate, as a fraction of the fastest */
};

/* gather.c: the hosts, rails, ports and tests of the run. */
void rm_context_gather(struct rm_cluster_context *context);
int rm_context_port(const struct rm_cluster_context *context, const char *host, const char *nic);
struct rm_port_name rm_context_port_name(const struct rm_cluster_context *context, int port);

static inline int rm_host_of(const struct rm_cluster_context *context, int port)
{
    return port / (int)RM_MAX(context->rails.count, 1);
}

static inline int rm_rail_of(const struct rm_cluster_context *context, int port)
{
    return port % (int)RM_MAX(context->rails.count, 1);
}

/* scopes.c: which member of a scope holds one end of a test, or -1. */
int rm_scope_member(const struct rm_cluster_context *context, enum rm_scope scope,
                    const struct rm_test *test, int end);
void rm_scopes_index(struct rm_cluster_context *context);

/* Runs the statement that follows with `test` as each test of one member of a scope. */
#define RM_EACH_TEST(test, context, scope, member)                                                 \
    for (const int *at_ = (context)->by[scope].items + (context)->by[scope].starts[member],        \
                   *end_ = (context)->by[scope].items + (context)->by[scope].starts[(member) + 1]; \
         at_ < end_ && ((test) = &(context)->tests[*at_]); at_++)

static inline int rm_other_end(const struct rm_test *test, int port)
{
    return test->ends[test->ends[0] == port];
}

/* Whether the test has no cause yet, and is slower than expected by more than `drop`. */
static inline bool rm_is_low(const struct rm_test *test, double drop)
{
    return test->cause == -1 && !test->cross && test->share < test->expected * (1 - drop);
}

/* baseline.c: the usual rate, the thresholds, and the verdict on the cluster's own level. */
void rm_baseline_choose(struct rm_cluster_context *context, const struct rm_criteria *criteria);
void rm_baseline_apply(struct rm_cluster_context *context);

/* The stages that add findings, in their order. */
void rm_find_in_notes(struct rm_cluster_context *context);
void rm_find_odd_hosts(struct rm_cluster_context *context);
void rm_find_slow_intra_node(struct rm_cluster_context *context);
void rm_find_swapped_cables(struct rm_cluster_context *context);
void rm_find_steady_causes(struct rm_cluster_context *context);
void rm_find_erratic_causes(struct rm_cluster_context *context);
void rm_describe_causes(struct rm_cluster_context *context);
void rm_find_bad_pairs(struct rm_cluster_context *context);
void rm_find_doubtful_ports(struct rm_cluster_context *context);
void rm_find_other_failures(struct rm_cluster_context *context);

/* causes.c: adds a cause, and returns its number. */
int rm_cause_add(struct rm_cluster_context *context, struct rm_cause cause);
void rm_cause_find_alternative(struct rm_cluster_context *context, int number);

/* findings.c: rm_cluster_report adds a finding, and returns it as rm_findings_add does. */
#define rm_cluster_report(context, kind, host, nic, ...)                                           \
    rm_findings_addf(&(context)->diagnosis->findings, rm_cluster_blame(context, kind, host, nic),  \
                     __VA_ARGS__)
struct rm_finding rm_cluster_blame(struct rm_cluster_context *context, enum rm_finding_id kind,
                                   const char *host, const char *nic);
void rm_finding_suspect(struct rm_finding *finding, struct rm_port_name suspect);
void rm_cluster_mark_ports(struct rm_cluster_context *context);
void rm_cluster_finish(struct rm_cluster_context *context);
void rm_health_worsen(struct rm_cluster_context *context, int port, enum rm_health health);

/* Text that lives as long as the diagnosis. */
#define RM_TEXT(context, ...) rm_names_keepf(&(context)->diagnosis->strings, __VA_ARGS__)

/* health.c: each port's health, and the lists of hosts. */
void rm_health_assess(struct rm_cluster_context *context);
void rm_health_list_hosts(struct rm_cluster_context *context);

/* coverage.c: what the run did not test. It needs the ports' health and the lists of hosts. */
void rm_find_omissions(struct rm_cluster_context *context);
