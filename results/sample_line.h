/* A short cut past the JSON parser for the lines that fill a large run. */
#pragma once

#include "results/run.h"

/*
 * Adds the sample if the line is a valid one with a single peer, just as railmap writes it. For
 * any other line it returns false and adds nothing: the parser then reads it, or says what is
 * wrong.
 */
bool rm_run_take_plain_sample(struct rm_run *run, const char *line);
