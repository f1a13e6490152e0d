/* The verdict on a cluster, and the faults that explain a run's results. */
#pragma once

#include "diagnosis/marks.h"
#include "findings/finding.h"
#include "results/runs.h"

struct rm_fabric;

enum rm_cluster_verdict { RM_CLUSTER_INCOMPLETE, RM_CLUSTER_PASS, RM_CLUSTER_FAIL };

/* Both are indexed by their enum: "pass", "slow". */
extern const char *const rm_cluster_verdict_names[], *const rm_health_names[];

struct rm_port_health {
    const char *nic; /* its name on its host, which need not be its rail's */
    enum rm_health health;
    int tests;          /* the transfers that it sent or received over its cable */
    double bytes_per_s; /* of its better results, which the fabric did not disturb; or NaN */
    double share;       /* bytes_per_s over the usual rate; NaN on software RDMA */
    size_t run;         /* in a verdict on several runs, the index of the one that this is from */
};

struct rm_host_list {
    const char **names;
    size_t count;
};

/* What the results were judged against. Unknown is NULL or NaN. */
struct rm_baseline {
    const char *text; /* all of the following, in a sentence or two */
    const char *machine;
    double usual_bytes_per_s;
    double spread;                 /* the robust deviation of one result, as a fraction */
    double slow_below_bytes_per_s; /* where a typical port starts to count as slow */
    double link_gbps;
    struct rm_marks marks;
};

struct rm_skip {
    const char *probe, *message;
};

/* Something that the run did not test, such as "gpu-links": "GPU-to-GPU links on node[3-4]". */
struct rm_omission {
    const char *id, *text;
};

/* Why a retest is wanted, the most urgent first. */
enum rm_retest_need {
    RM_RETEST_DOUBT,   /* a port is in doubt */
    RM_RETEST_ROUTE,   /* a route is in doubt */
    RM_RETEST_LOOK,    /* a cleared port has few results, or some bad ones */
    RM_RETEST_CONFIRM, /* a port is blamed already */
    RM_RETEST_SAMPLE,  /* one of many slow routes, of which the likeliest faults come first */
};

/* A transfer that would help the diagnosis, if it ran with the rest of the fabric quiet. */
struct rm_wanted_retest {
    struct rm_port_name port, partner; /* a partner with no host means any healthy port */
    enum rm_retest_need need;
};

/* A run that a verdict rests on. Unknown is NULL or NaN. */
struct rm_source_run {
    const char *folder, *started;
    double started_s;
    size_t ports; /* whose health is from this run */
};

struct rm_diagnosis {
    enum rm_cluster_verdict verdict;
    const char *headline; /* a summary that does not repeat the verdict's name */
    enum rm_origin origin;
    bool software; /* software RDMA: judged on whether it works, never on its speed */
    struct rm_baseline basis;

    struct rm_findings findings; /* faults first, then gaps in the tests */
    struct rm_findings warnings;
    struct rm_skip *skipped;
    size_t skipped_count;
    struct rm_omission *not_tested; /* what the verdict says nothing about */
    size_t not_tested_count;
    struct rm_names left_out; /* the ports that make the omission "ports", by their names */

    /* A row of ports for each host and a column for each rail, both in natural order. A rail has
     * the name of its port on the first host with the most rails. */
    const char **hosts, **rails;
    struct rm_port_health *ports;
    size_t host_count, rail_count;
    size_t port_count; /* those that are not absent */
    size_t test_count; /* the transfers between ports that were judged */
    struct rm_port_name *untested;
    size_t untested_count;

    /* Each host is in one list: safe to train on, blamed by a finding, or untested or in doubt. */
    struct rm_host_list good, bad, unproven;

    struct rm_source_run *runs;     /* the oldest first */
    struct rm_host_list repaired;   /* good, and bad in an earlier run */
    struct rm_port_name *new_cards; /* ports whose card was replaced between the runs */
    size_t run_count, new_card_count;

    /* For the pairs probe. */
    struct rm_wanted_retest *retests;
    size_t retest_count;
    bool collides;     /* transfers of a full round slow each other, or may do so */
    int service_level; /* another level at which they did not, or -1 */

    struct rm_names strings; /* owns all of the text above */
};

/* Overrides for what the run records. A NULL member overrides nothing. */
struct rm_criteria {
    const json_t *marks; /* from rm_marks_load */
    const char *machine; /* a built-in machine, whose marks apply */
    const struct rm_fabric *fabric;
    const json_t *fleet; /* from rm_fleet_record */
};

/* Never NULL, and borrows nothing from the run. `criteria` may be NULL. The caller destroys it. */
struct rm_diagnosis *rm_diagnose(const struct rm_run *run, const struct rm_criteria *criteria);

/* Accepts NULL. */
void rm_diagnosis_destroy(struct rm_diagnosis *diagnosis);

/* The last steps of a diagnosis, which a joint one shares. `hosts` indexes the diagnosis's. */
void rm_diagnosis_add_run(struct rm_diagnosis *diagnosis, const struct rm_run *run);
void rm_diagnosis_sort(struct rm_diagnosis *diagnosis);
void rm_diagnosis_list_hosts(struct rm_diagnosis *diagnosis, const struct rm_names *hosts);
enum rm_cluster_verdict rm_verdict_of(const struct rm_findings *sorted);

/* Whether it is a fault that blames no host, such as one of a spine, a rail or all hosts. */
bool rm_is_cluster_fault(const struct rm_finding *finding);

/* Whether the port is one that the fault names, or is behind its switch. The fabric may be NULL. */
bool rm_fault_covers(const struct rm_finding *fault, struct rm_port_name port,
                     const struct rm_fabric *fabric);

/* Whether its `not_tested` has this id. */
bool rm_diagnosis_omits(const struct rm_diagnosis *diagnosis, const char *id);

/* The exit status for the verdict. */
enum rm_status rm_verdict_status(enum rm_cluster_verdict verdict);

/* The caller releases the JSON and frees the XML. */
json_t *rm_diagnosis_to_json(const struct rm_diagnosis *diagnosis);
json_t *rm_verdict_findings_json(const struct rm_findings *findings);
char *rm_diagnosis_to_junit(const struct rm_diagnosis *diagnosis);

/* Writes diagnosis.json, junit.xml and the host lists for Slurm and mpirun into `folder`. */
bool rm_diagnosis_write_files(const struct rm_diagnosis *diagnosis, const char *folder,
                              struct rm_error *err);
