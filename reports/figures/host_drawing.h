/* A drawing of a host, which needs no gnuplot. */
#pragma once

#include "planner/placement.h"

/*
 * The SVG, which the caller frees. With a placement, each rank's route is a <path> of class "route"
 * with its number in data-rank, and the links that several routes cross are marked.
 */
char *rm_host_drawing(const struct rm_host *host, const struct rm_placement *placement);
