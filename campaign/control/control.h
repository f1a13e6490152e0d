/*
 * The processes of one launch. On each host one of them works: MPI stays on its main thread, and
 * the station has another. The first host's also coordinates, on a third. Spare ones sleep.
 * With no launcher the crew is this process alone, and MPI is never started.
 */
#pragma once

#include "base/names.h"
#include "probes/engine/agent.h"
#include "probes/engine/transport.h"

struct rm_crew;

/* Calls `coordinate` on the coordinator alone, and returns this process's exit status. */
int rm_crew_main(int (*coordinate)(struct rm_crew *crew, void *argument), void *argument);

/* The hosts of the launch, the coordinator's first. */
const struct rm_names *rm_crew_hosts(const struct rm_crew *crew);

/* On the clock of rm_now_s. */
double rm_crew_started_s(const struct rm_crew *crew);

struct rm_crew_terms {
    const struct rm_station_options *station;
    const struct rm_names *hosts; /* the courier's, in order; one that the launch lacks is silent */
    const struct rm_names *left_out; /* silent too, though the launch has them; may be NULL */
    double deadline_s;               /* a host that gives no sign of life for so long is given up */
    double end_s;                    /* when to stop waiting for anything, on rm_now_s's clock */
};

/* Starts every host's station; only once. It borrows the terms' hosts. NULL on failure. */
struct rm_courier *rm_crew_courier(struct rm_crew *crew, const struct rm_crew_terms *terms,
                                   struct rm_error *err);

/* Whether an exchange was cut short by a request to stop or by `end_s`: no host's fault. */
bool rm_crew_interrupted(const struct rm_crew *crew);

/*
 * Waits for a sign of life from each of the courier's hosts, and sets the entry of those that pass
 * their deadline. A request to stop may be the launcher's answer to a process that died, so after
 * one the deadline is less than a second.
 */
void rm_crew_roll_call(struct rm_crew *crew, bool *missing);
