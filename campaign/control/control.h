/*
 * The control channel between the processes of one launch. One process works on each host, with MPI
 * on its main thread and the agent on another; the spare ones sleep. The first host's process runs
 * the coordinator on a third thread. With no launcher there is one process, and MPI never starts.
 */
#pragma once

#include "base/names.h"
#include "probes/engine/agent.h"
#include "probes/engine/transport.h"

struct rm_control;

/* Calls `coordinate` on the coordinator alone, and returns this process's exit status. */
int rm_control_main(int (*coordinate)(struct rm_control *control, void *argument), void *argument);

/* The hosts of the launch, the coordinator's first. */
const struct rm_names *rm_control_hosts(const struct rm_control *control);

/* On the clock of rm_now_s. */
double rm_control_started_s(const struct rm_control *control);

struct rm_control_config {
    const struct rm_engine_options *agent;
    const struct rm_names *hosts; /* in order; one that the launch lacks is silent */
    double deadline_s;            /* a host that sends nothing for this long is lost */
    double end_s;                 /* when to stop waiting for anything, on rm_now_s's clock */
};

/*
 * Starts every host's agent. Call it once. It borrows the config's hosts. NULL on failure.
 * A request to stop, or `end_s`, interrupts the transport.
 */
struct rm_transport *rm_control_transport(struct rm_control *control,
                                          const struct rm_control_config *config,
                                          struct rm_error *err);

/*
 * Waits for a heartbeat from each of the transport's hosts, and sets `missing` for those that miss
 * the deadline. After a request to stop, it waits less than a second: the launcher may be ending
 * the job because a process died.
 */
void rm_control_poll(struct rm_control *control, bool *missing);
