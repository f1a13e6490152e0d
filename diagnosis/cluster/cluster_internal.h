/*
 * A diagnosis while it is being made. Only the files of this folder use it.
 *
 * A transfer runs at the rate of the slowest part of its path, so a result at full rate clears both
 * its ports. Slow results between cleared ports measure how much the fabric itself disturbs. A
 * port, a switch or a route is at fault only if that disturbance cannot explain its results.
 */
#pragma once

#include <math.h>

#include "base/alloc.h"
#include "diagnosis/cluster.h"
#include "diagnosis/spread.h"
#include "results/machines.h"

enum { RM_MOST_WARNINGS = 64 };

/* How often a port or a pair is retested: to confirm a fault, and at most to settle a doubt. */
enum { RM_RETESTS_TO_CONFIRM = 2, RM_RETESTS_TO_SETTLE = 8 };

/* Of a slow cluster or rail, so many ports are retested, in case it is slow only under load. */
enum { RM_SAMPLED_PORTS = 4 };

/* The kinds of route. The fabric disturbs each to a degree of its own. */
enum rm_way {
    RM_WAY_LEAF,    /* inside one leaf, where transfers cannot collide */
    RM_WAY_QUIET,   /* any other, in a retest with the rest of the fabric quiet */
    RM_WAY_SPINE,   /* between the leaves of one pod */
    RM_WAY_CORE,    /* between pods, or between rails */
    RM_WAY_UNKNOWN, /* no fabric file places both ends */
    RM_WAY_COUNT,
};

/* One transfer between two ports. A port's number is host * rail_count + rail. */
struct rm_test {
    int ends[2]; /* the sender, then the receiver */
    int pair;    /* equal for the tests of two ports, in either direction */
    enum rm_way way;
    int service_level; /* -1 for the job's own */
    bool retest;
    bool cross;         /* the probe tried another rail: it can clear a port, but never blame one */
    bool between_rails; /* the ends' hosts have each other's rails */
    double bytes_per_s;
    double design; /* the share of the rate that uplinks allow, as the fabric was built */
    const char *error;

    double share;   /* of the rate to expect */
    bool slow;      /* below the level that clears a port */
    bool bad;       /* too slow to be noise */
    bool witness;   /* both ends are cleared by other tests, so it measures the fabric */
    bool control;   /* a witness that involves no host in question */
    bool explained; /* a finding accounts for it */
};

/* Every list is in the order of the tests' pairs. Starts zeroed; the owner frees `items`. */
struct rm_tests {
    struct rm_test **items;
    size_t count;
};

/* Runs the statement that follows with `test` as each test of a list. */
#define RM_EACH_TEST(test, tests)                                                                  \
    for (size_t at_ = 0; at_ < (tests)->count && ((test) = (tests)->items[at_]); at_++)

/* Makes `into` the tests of `from` that can still blame something, and meet the condition. */
#define RM_SELECT(into, test, from, condition)                                                     \
    do {                                                                                           \
        (into)->count = 0;                                                                         \
        RM_EACH_TEST (test, from)                                                                  \
            if (!(test)->explained && !(test)->cross && (condition))                               \
                rm_tests_add(into, test);                                                          \
    } while (0)

/* What a port's unexplained tests show of it in one direction. */
struct rm_standing {
    int tests, fast;
    double level; /* of its better results, as a share of the port's usual rate */
    bool cleared;
};

struct rm_port_context {
    int leaf;         /* an index into the context's leaves, or -1 */
    bool present;     /* it should have been tested */
    bool known_fault; /* a finding blames it */
    bool looped;      /* it passed its loopback test */
    bool loopback_is_slow;
    bool lacks_data_direct; /* so its transfers have no rate to judge */
    double link_gbps;       /* NaN if unknown */
    double scale;           /* its link's rate, as a fraction of the fastest */
    double usual_bytes_per_s, floor_bytes_per_s;
    double loopback_bytes_per_s; /* NaN if unknown */
    double blamed_bytes_per_s;   /* the rate for which it was blamed, or NaN */
    struct rm_tests tests;
    struct rm_standing as[2]; /* a sender, and a receiver */
    int retests_wanted;
};

/* The ports of one rail on one leaf switch. */
struct rm_leaf {
    int index; /* among the fabric's switches */
    int rail, port_count;
    bool bad_uplink, uplink_is_proven;
    struct rm_tests tests;
};

/* The witnesses of one kind of route. */
struct rm_disturbance {
    double tests, bad, slow_pairs;
    struct rm_values slow; /* the slow ones' shares, sorted */
};

struct rm_cluster_context {
    const struct rm_run *run;
    struct rm_diagnosis *diagnosis;
    const struct rm_fabric *fabric;
    struct rm_names hosts, rails;

    /* The hosts that a retest left out count when hosts are compared. They follow the run's own
     * in `topologies` and `slower_by_design`, and their ports have their rails' names. */
    const json_t *fleet; /* may be NULL */
    size_t fleet_count;  /* those, and the run's own */
    bool
        *in_question; /* by host: a retest's new or blamed one, which has no say in what is usual */

    struct rm_run_machines machines;
    const struct rm_host **topologies; /* by host; an entry may be NULL */
    bool *silent;                      /* by host */
    bool *slower_by_design;            /* by host */
    bool alone;                        /* the run has one host, and so no pair to test */
    bool spine_is_cut,
        spine_is_slow; /* a fault between leaves, which no choice of leaf is known to avoid */
    struct rm_port_context *ports;
    struct rm_leaf *leaves;
    size_t port_count, leaf_count;

    struct rm_test *store;
    size_t store_count, pair_count;
    struct rm_tests tests, *rail_tests;
    struct rm_tests level_tests; /* at other service levels, and in no other list */
    struct rm_tests chosen;      /* scratch space for one stage's selection */

    double cleared_state; /* a sum that changes with all that rm_clear_ports depends on */
    double deviation;     /* of one result, as a fraction of the usual rate */
    struct rm_disturbance (*disturbances)[RM_WAY_COUNT]; /* for each rail, and then for all */
};

/* gather.c: the hosts, rails, ports, leaves and tests of the run. */
void rm_context_gather(struct rm_cluster_context *context);

/* `nic` is the port's name on its host, or else its rail's. -1 if there is no such port. */
int rm_context_port(const struct rm_cluster_context *context, const char *host, const char *nic);
struct rm_port_name rm_context_port_name(const struct rm_cluster_context *context, int port);

/* As its host's topology has it, or NULL. */
const struct rm_nic *rm_context_nic(const struct rm_cluster_context *context, int port);

static inline void rm_tests_add(struct rm_tests *tests, struct rm_test *test)
{
    *RM_APPEND(tests->items, tests->count) = test;
}

static inline int rm_host_of(const struct rm_cluster_context *context, int port)
{
    return port / (int)RM_MAX(context->rails.count, 1);
}

static inline int rm_rail_of(const struct rm_cluster_context *context, int port)
{
    return port % (int)RM_MAX(context->rails.count, 1);
}

static inline int rm_other_end(const struct rm_test *test, int port)
{
    return test->ends[test->ends[0] == port];
}

static inline int rm_leaf_at(const struct rm_cluster_context *context, const struct rm_test *test,
                             int end)
{
    return context->ports[test->ends[end]].leaf;
}

/* Whether the test may have shared links between switches with the rest of its round. */
static inline bool rm_is_loaded(const struct rm_test *test)
{
    return test->way >= RM_WAY_SPINE;
}

/* links.c: each port's link rate, and what the uplinks were built to carry. */
void rm_links_choose(struct rm_cluster_context *context, const char *machine);

/* baseline.c: the marks, the rate to expect of each port, and the verdict on a slow cluster. */
void rm_baseline_choose(struct rm_cluster_context *context, const struct rm_criteria *criteria);
void rm_baseline_apply(struct rm_cluster_context *context);

/* The level of the upper group of results, as a share of their ports' usual rate; or NaN. */
double rm_level_of(const struct rm_cluster_context *context, const struct rm_tests *tests,
                   double healthy);

/* The rate of the test's slower port when it is healthy. */
double rm_usual_bytes_per_s(const struct rm_cluster_context *context, const struct rm_test *test);

/* The share of its usual rate below which a port is slow, judged by the mean of so many results. */
double rm_slow_below(const struct rm_cluster_context *context, int port, double results);

/*
 * clearing.c: works out every test's share, which ports are cleared, and the disturbances. Returns
 * false at once if no test was explained and no usual rate changed since the last call.
 */
bool rm_clear_ports(struct rm_cluster_context *context);

/* Whether other results show that this end of the test is healthy. */
bool rm_is_vouched_for(const struct rm_cluster_context *context, const struct rm_test *test,
                       int end);

/*
 * disturbance.c. A surprise is minus the logarithm of the chance that the fabric's own disturbance
 * makes some tests as slow as they are. `rail` is theirs, or -1 if they are a whole rail's.
 */
void rm_measure_disturbances(struct rm_cluster_context *context);
double rm_port_surprise(const struct rm_cluster_context *context, int port); /* the chosen tests */
double rm_route_surprise(const struct rm_cluster_context *context, const struct rm_tests *tests,
                         int rail);
double rm_fabric_surprise(const struct rm_cluster_context *context, const struct rm_tests *tests,
                          int rail);

/* Whether the tests are still a surprise without the worst host other than `own_host`, or -1. */
bool rm_is_shared(const struct rm_cluster_context *context, const struct rm_tests *tests, int rail,
                  int own_host);

/* The fabric's surprise, or 0 if one host accounts for it. */
double rm_shared_surprise(const struct rm_cluster_context *context, const struct rm_tests *tests,
                          int rail);

/* The surprise that chance gives one of so many parts in 1 cluster of 100, and of 10,000. */
#define RM_SUSPICIOUS(parts) log(100.0 * (double)(parts))
#define RM_SURE(parts) log(10000.0 * (double)(parts))

/* Ten transfers would have to share a link to leave one less than this share of its rate. */
#define RM_DEEP_SHARE 0.105

/* Hashing flows onto links at random leaves them 1 - 1/e of the rate, on average. */
#define RM_COLLISIONS_LEAVE 0.6

/* Bad results are a passing matter up to this share of the witnesses. */
#define RM_CALM_SHARE 0.05

/* Whether the rest of a port's rail is that little disturbed under load. */
bool rm_is_calm(const struct rm_cluster_context *context, int port);

/* describe.c: what a list of tests shows. The rates are medians of the slow ones. */
struct rm_evidence {
    int tests, slow, bad, deep, failed, slow_pairs;
    double mean; /* of the shares */
    bool steady; /* the slow ones differ by no more than noise, unlike collisions and other jobs'
                    traffic */
    double bytes_per_s, usual_bytes_per_s;
    const char *error;
};

struct rm_evidence rm_evidence_of(const struct rm_cluster_context *context,
                                  const struct rm_tests *tests);

/* disturbance.c: the surprise of a mean this low, if only noise disturbs the fabric; else 0. */
double rm_noise_surprise(const struct rm_cluster_context *context,
                         const struct rm_evidence *evidence);

/* "carries no traffic", or "is slow: 312 Gb/s, 80% of the usual 390 Gb/s". */
const char *rm_state_of(struct rm_cluster_context *context, const struct rm_evidence *evidence);

/* Gives a finding its evidence and its rates. `more` continues the evidence's sentence. */
void rm_give_evidence(struct rm_cluster_context *context, struct rm_finding *finding,
                      const struct rm_evidence *evidence, const char *more);

/* Narrows a finding's likely cause by the loopback tests of every `step`th port of a range. */
void rm_cause_by_loopback(const struct rm_cluster_context *context, struct rm_finding *finding,
                          int first_port, int step, int end_port);

/* Asks for a retest of a port with a partner, which may be itself, or -1 for any healthy one. */
void rm_ask_retest(struct rm_cluster_context *context, int port, int partner,
                   enum rm_retest_need need);

/* switches.c. One finding serves all the rails that a leaf's switch carries. */
const char *rm_leaf_name(const struct rm_cluster_context *context, int leaf);
struct rm_finding *rm_report_leaf(struct rm_cluster_context *context, enum rm_finding_id kind,
                                  const struct rm_leaf *leaf, const char *message);

/* ports.c */
enum { RM_SENDS = 1, RM_RECEIVES = 2, RM_BOTH = RM_SENDS | RM_RECEIVES };

/* The directions in which a port was tested and not cleared. RM_BOTH if it passed neither. */
int rm_uncleared(const struct rm_port_context *port);

/* Chooses the port's tests in those directions: all, or only those with healthy partners. */
struct rm_evidence rm_choose_tests(struct rm_cluster_context *context, int port, int directions,
                                   bool vouched);

/* Whether, in a calm fabric, most other ports of the host are erratic. Its cables would not. */
bool rm_has_busy_routes(const struct rm_cluster_context *context, int port);

/* The surprise of a cleared port's results: never sure if one partner accounts for it. */
double rm_erratic_surprise(struct rm_cluster_context *context, int port,
                           struct rm_evidence *evidence);

/* The stages that add findings, in their order. */
void rm_find_in_notes(struct rm_cluster_context *context);
void rm_find_odd_hosts(struct rm_cluster_context *context);
void rm_find_slow_intra_node(struct rm_cluster_context *context);
void rm_find_bad_cabling(struct rm_cluster_context *context);
void rm_find_slow_switches(struct rm_cluster_context *context);
void rm_find_slow_uplinks(struct rm_cluster_context *context);
void rm_find_groups(struct rm_cluster_context *context);
void rm_find_bad_ports(struct rm_cluster_context *context);
void rm_find_uneven_rails(struct rm_cluster_context *context);
void rm_find_bad_pairs(struct rm_cluster_context *context);
void rm_find_doubtful_ports(struct rm_cluster_context *context);
void rm_report_disturbance(struct rm_cluster_context *context);
void rm_find_other_failures(struct rm_cluster_context *context);
void rm_find_unlike_results(struct rm_cluster_context *context);
void rm_show_congestion(struct rm_cluster_context *context);

/* collisions.c: a service level at which a rail's slow pairs were fast, or -1. Rail -1 is all. */
int rm_better_service_level(const struct rm_cluster_context *context, int rail);

/* reach.c: leaves as good only hosts that are known to reach each other. */
void rm_check_reach(struct rm_cluster_context *context);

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
int rm_retests_of(const struct rm_cluster_context *context, int port); /* as a sender */
bool rm_host_is_proven(const struct rm_diagnosis *diagnosis, size_t host);

/* coverage.c: what the run did not test. It needs the ports' health and the lists of hosts. */
void rm_find_omissions(struct rm_cluster_context *context);
