/*
 * The processes of one launch. On each host one of them works: MPI stays on its main thread, and
 * the agent has another. The first host's also coordinates, on a third. Spare ones sleep.
 * With no launcher the crew is this process alone, and MPI is never started.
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

struct rm_control_terms {
    const struct rm_engine_options *agent;
    const struct rm_names
        *hosts; /* the transport's, in order; one that the launch lacks is silent */
    const struct rm_names *left_out; /* silent too, though the launch has them; may be NULL */
    double deadline_s;               /* a host that gives no sign of life for so long is given up */
    double end_s;                    /* when to stop waiting for anything, on rm_now_s's clock */
};

/* Starts every host's agent; only once. It borrows the terms' hosts. NULL on failure. */
struct rm_transport *rm_control_transport(struct rm_control *control,
                                          const struct rm_control_terms *terms,
                                          struct rm_error *err);

/*
 * Waits for a sign of life from each of the transport's hosts, and sets the entry of those that
 * pass their deadline. A request to stop may be the launcher's answer to a process that died, so
 * after one the deadline is less than a second.
 */
void rm_control_roll_call(struct rm_control *control, bool *missing);
