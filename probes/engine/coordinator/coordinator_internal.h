/* What the files of the real testbed share. */
#pragma once

#include "probes/engine/coordinator.h"
#include "probes/engine/protocol.h"

/* A flow whose QPs are open at both of its ends. */
struct rm_connection {
    struct rm_end from, to;
    int burst, threads, window; /* what its queues were sized for */
    enum rm_poster_kind poster;
    int service_level; /* -1 for the job's */
    int id, connected_qps;
    size_t next; /* the next one from the same host, counted from 1; 0 ends the list */
    bool claimed;
};

/* What the coordinator remembers of a host. */
struct rm_host_state {
    bool verifies;
    bool no_direct;    /* direct posting failed here where verbs worked */
    double teardown_s; /* the time that closing its ends may take; 0 if it holds none */
    size_t first_connection;
    double paused_before_s; /* when the current try began */
    bool overloaded;        /* its last call gave up on it, because it paused in every try */
};

struct rm_coordinator {
    struct rm_testbed testbed;
    struct rm_transport *transport;
    struct rm_host_state *host_states;
    struct rm_connection *connections;
    size_t connection_count;
    int next_id;
    int64_t calls;
    double stall_s, start_s;
    struct rm_names strings;
};

/* One request to each of some hosts, and their answers. */
struct rm_round {
    struct rm_coordinator *coordinator;
    const char *step;
    json_t **requests, **answers;
    double *work_s; /* by host: the time that its items may take on a slow but healthy machine */
    size_t asked;
};

void rm_round_begin(struct rm_round *round, struct rm_coordinator *coordinator, const char *step);

/* Includes the host unless it is silent. Takes `item`, which may be NULL, and returns its index. */
size_t rm_round_add(struct rm_round *round, size_t host, json_t *item, double work_s);

/* The deadline is `base_s` plus the slowest host's work. Hosts that miss it are marked silent. */
void rm_round_exchange(struct rm_round *round, double base_s);

/* NULL if the host did not answer. Borrowed. */
json_t *rm_round_item(const struct rm_round *round, size_t host, size_t index);

void rm_round_end(struct rm_round *round);

/* False if the transport was interrupted, which voids the call's results. */
bool rm_coordinator_completed(const struct rm_coordinator *coordinator, struct rm_error *err);

/* The time that starting CUDA on one GPU may take. */
enum { RM_GPU_START_S = 10 };

/* Follows the name of a host that missed a deadline. */
#define RM_SILENT_MESSAGE "stopped answering. Check the host, and resume the run."

/* fall_back.c and repeat.c: the testbed's operations. */
bool rm_coordinator_run(struct rm_testbed *testbed, struct rm_flow *flows, size_t count,
                        struct rm_error *err);
bool rm_coordinator_copy(struct rm_testbed *testbed, struct rm_copy *copies, size_t count,
                         struct rm_error *err);

/* Runs the flows, and again while a pause spoils one. */
void rm_coordinator_run_unpaused(struct rm_coordinator *coordinator, struct rm_flow *flows,
                                 size_t count);

/* Whether the posting threads of each end paused while they were timed. */
struct rm_paused_ends {
    bool from, to;
};

bool rm_coordinator_check_flows(const struct rm_testbed *testbed, const struct rm_flow *flows,
                                size_t count, struct rm_error *err);

/* One try. Both fill an entry of `paused` for each flow or copy. */
void rm_coordinator_run_once(struct rm_coordinator *coordinator, struct rm_flow *flows,
                             struct rm_paused_ends *paused, size_t count);
void rm_coordinator_copy_once(struct rm_coordinator *coordinator, struct rm_copy *const *copies,
                              bool *paused, size_t count);
