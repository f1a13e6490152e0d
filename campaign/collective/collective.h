/* Collectives need their own launch, with the cluster's usual transports and a rank per GPU. */
#pragma once

#include "base/command.h"
#include "probes/probe.h"

/* Starts MPI itself, so nothing may have tuned or started it before. */
extern const struct rm_command rm_collective_command;

/* Launches the collective with and without the plan's binding. It uses no MPI itself. */
extern const struct rm_command rm_gain_command;

/* Adds simulated samples to a rehearsal, from its topology and the rates of its pairs. */
extern const struct rm_probe rm_simulated_collective;
