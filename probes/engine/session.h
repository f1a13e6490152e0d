/* What every probe needs: the testbed, the run, the hosts and rails to use, and a way to record. */
#pragma once

#include "base/random.h"
#include "probes/engine/testbed.h"
#include "results/run.h"

struct rm_fabric;
struct rm_host_pairs;

enum rm_preset { RM_PRESET_QUICK, RM_PRESET_FULL, RM_PRESET_PROLOG };

/* When the prolog preset aims to end, on the testbed's clock. */
#define RM_PROLOG_S 15.0

/* The driver fills the first part of a zeroed session, and later calls rm_session_clear. */
struct rm_session {
    struct rm_testbed *testbed;
    struct rm_run *run;
    const struct rm_fabric *fabric; /* may be NULL */
    const char *probe;              /* the one that is running */
    enum rm_preset preset;
    bool in_campaign;  /* and not the probe's own command */
    double duration_s; /* for each sample; 0 leaves it to the probe */
    int repeats;       /* 0 leaves it to the probe */
    uint64_t seed;
    const char *nics, *excluded_nics; /* comma-separated names, or NULL */
    size_t pair_limit;                /* the sites: how many times each long sweep is taken */
    const bool *avoided;              /* by host, or NULL: faulty ones, kept out of long sweeps */
    size_t earlier_notes;             /* how many of the run's notes are from earlier launches */

    /* Called before each transfer, if set. Returning false stops the session. */
    bool (*proceed)(struct rm_session *session);
    void *driver;

    /* While set, a probe's rm_host_pairs_run_steps puts its steps into `later`, and is false. */
    bool listing;

    struct rm_host_pairs *later;
    size_t later_count;
    bool *uncontended; /* by host: its pair kept its rate among all the others; NULL until tried */
    bool stopped;
    struct rm_names done; /* the keys of the samples and failures in the run */
    struct rm_recalled *recalled;
    size_t indexed_samples, indexed_failures;
    struct rm_names strings;
    struct rm_port_name **peers;
    size_t peer_count;
};

void rm_session_clear(struct rm_session *session);

/* The user's choice, else the probe's own for the preset. */
double rm_session_duration_s(const struct rm_session *session, double quick_s, double full_s);
int rm_session_repeats(const struct rm_session *session, int quick, int full);

/* Whether the user's lists select this NIC; without a list, whether it is on the fabric. */
bool rm_session_wants(const struct rm_session *session, size_t host, size_t nic);

/* Whether the NIC is selected and can carry traffic. */
bool rm_session_can_use(const struct rm_session *session, size_t host, size_t nic);

/* The NIC of `peer` on the same rail: by PCI address, else by name, else by position; or -1. */
int rm_session_peer_nic(const struct rm_session *session, size_t host, size_t nic, size_t peer);

/* An end with its memory and its threads on the NIC's own NUMA node. */
struct rm_end rm_session_end(const struct rm_session *session, size_t host, size_t nic);

/* Why the host cannot use a GPU, or NULL. */
const char *rm_session_no_gpu(const struct rm_session *session, size_t host);

/* As rm_session_end, but in the memory of the nearest GPU if the host can use one. */
struct rm_end rm_session_gpu_end(const struct rm_session *session, size_t host, size_t nic);

/* Whether a PCIe link between the end's GPU and its NIC is slower than the NIC's port. */
bool rm_session_gpu_limits_port(const struct rm_session *session, const struct rm_end *end);

/* A GPU's path to a NIC as a number, where lower is nearer. An unknown path counts as NODE. */
int rm_session_distance(const struct rm_session *session, size_t host, size_t gpu, size_t nic);

/* Another NUMA node with cores, on another socket if there is one; else -1. */
int rm_far_node(const struct rm_host *host, int near_id);

bool rm_session_is_software(const struct rm_session *session, const struct rm_end *end);

/* A one-way load of writes that fills a link with messages of this size, on software RDMA too. */
struct rm_load rm_session_stream(const struct rm_session *session, const struct rm_end *from,
                                 int64_t size_bytes, double duration_s);

/* The size that shows a port's full bandwidth: 8 MiB, and far less on software RDMA. */
int64_t rm_session_large_size(const struct rm_session *session, const struct rm_end *from);

/* A flow with the labels of its sample. */
struct rm_trial {
    struct rm_flow flow;
    const char *variant, *group;
    int round, repeat; /* -1 where they do not apply */
};

/*
 * Runs the trials at the same time, and adds a sample, or a failure for a broken or corrupt flow,
 * for each. A trial that is already in the run takes its outcome from there, and is not repeated.
 * False if the session was stopped, or the testbed or the disk failed.
 */
bool rm_session_measure(struct rm_session *session, struct rm_trial *trials, size_t count,
                        struct rm_error *err);

/* Runs flows at the same time and adds no sample: for calibration, and for sums of flows. */
bool rm_session_run(struct rm_session *session, struct rm_flow *flows, size_t count,
                    struct rm_error *err);

/* Closes the QPs and memory that earlier flows kept. */
bool rm_session_release(struct rm_session *session, struct rm_error *err);

/* The sample of a flow, without and with its result. Valid until the session ends. */
struct rm_sample rm_session_describe(struct rm_session *session, const struct rm_flow *flow);
struct rm_sample rm_session_sample(struct rm_session *session, const struct rm_flow *flow);

/* Allocates an array for a sample's peers. Valid until the session ends. */
struct rm_port_name *rm_session_peers(struct rm_session *session, size_t count);

/* Adds the sample of a flow that ended with `status`, if it is OK, broken or corrupt. */
bool rm_session_record(struct rm_session *session, const struct rm_sample *sample,
                       enum rm_flow_status status, struct rm_error *err);

/* The run's sample or failure for the same step, or NULL. Valid until the next addition. */
const struct rm_sample *rm_session_find_sample(struct rm_session *session,
                                               const struct rm_sample *sample);

/* Asks the driver whether to continue. Only probes that call the testbed directly need it. */
bool rm_session_proceed(struct rm_session *session);

/* Adds `note` under this probe's name with the given message, unless the run has the same one. */
RM_PRINTF(4)
bool rm_session_note(struct rm_session *session, struct rm_note note, struct rm_error *err,
                     const char *format, ...);

/* "numa0" or "gpu3". Valid until the session ends. */
const char *rm_session_place_name(struct rm_session *session, struct rm_place place);
