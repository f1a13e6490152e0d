/*
 * The real testbed over agents in this process, which all see the software NIC. The clock is
 * simulated, so no result depends on the machine's load: each thread's clock starts at zero and
 * advances by RIG_TICK_S whenever that thread reads it.
 */
#pragma once

#include "probes/engine/agent.h"
#include "probes/engine/coordinator.h"
#include "tests/unit/engine/devices.h"
#include "tests/unit/unit.h"

enum { RIG_MOST_HOSTS = 4 };

/* At this rate a posting thread reads the clock after every burst. */
#define RIG_TICK_S 1e-4

/* The clocks of the next `count` agents' threads to reach `at_s` jump by `seconds`. */
struct rig_jump {
    atomic_int count;
    double at_s, seconds;
};

extern struct rig_jump rig_jump;

enum { RIG_COORDINATOR = -1 };

struct rig {
    struct rm_transport transport;
    struct rm_engine_options options;
    struct rm_agent *agents[RIG_MOST_HOSTS];
    struct rm_testbed *testbed;

    const char *dies_at[RIG_MOST_HOSTS]; /* the step from which a host answers no more */
    int requests[RIG_MOST_HOSTS];

    /* The transport sees a pause of this host, or of the coordinator, in so many of these steps. */
    struct {
        const char *step;
        int host, count;
        double seconds;
    } late;
    double paused_s[RIG_MOST_HOSTS];

    /* JSON that replaces parts of the connection info that each end gets about its peer. */
    const char *false_info;

    double round_trip_s;   /* added to every exchange */
    double run_budget_s;   /* if set, replaces the time that the coordinator allows for traffic */
    double longest_wait_s; /* the longest timeout of any exchange */
};

/* `*state` is a rig that has not started, so that a test can set knobs and options first. */
int rig_setup(void **state);

/* Fails if a QP was left open. */
int rig_teardown(void **state);

#define rig_test(function) cmocka_unit_test_setup_teardown(function, rig_setup, rig_teardown)

void rig_start(struct rig *rig, size_t host_count);
void rig_stop(struct rig *rig);

/* A short stream of 8-byte writes over one QP, from one host's soft0 to another's. */
struct rm_flow rig_flow(const struct rig *rig, size_t from, size_t to);

/* The index of a device among a host's NICs. */
size_t rig_nic(const struct rig *rig, const char *name);

void rig_run_all(struct rig *rig, struct rm_flow *flows, size_t count);

/* Runs one flow, and insists on its status. */
struct rm_outcome rig_run(struct rig *rig, struct rm_flow flow, enum rm_flow_status wanted);

void rig_release(struct rig *rig);
