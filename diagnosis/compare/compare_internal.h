/* The parts of rm_compare. */
#pragma once

#include "diagnosis/compare.h"
#include "diagnosis/compare/verdicts.h"
#include "results/machines.h"

enum { BEFORE, AFTER, SIDES };

/* Returns the number of figures that both runs have, whether or not their noise is known. */
size_t rm_compare_figures(struct rm_comparison *comparison, const struct rm_run *const runs[SIDES],
                          const struct rm_verdicts verdicts[SIDES]);

void rm_compare_faults(struct rm_comparison *comparison, const struct rm_run *const runs[SIDES],
                       const struct rm_verdicts verdicts[SIDES]);
void rm_compare_knees(struct rm_comparison *comparison, const struct rm_run *const runs[SIDES]);
void rm_compare_setups(struct rm_comparison *comparison, const struct rm_run *const runs[SIDES]);

/* A view of a run, in which each host's ports have the names that they have in another. */
struct rm_renamed_run {
    struct rm_run run; /* borrows from the original */
    struct rm_run_machines machines;
    struct rm_host **hosts; /* by the run's hosts; NULL where no name differs */
    bool differs;           /* else the view has no arrays of its own */
};

struct rm_renamed_run rm_rename_ports(const struct rm_run *run, const struct rm_run *other);
void rm_renamed_run_clear(struct rm_renamed_run *view);

/* Adds a copy of the shift to the slower or the faster list, and takes over its peers. */
void rm_comparison_add_shift(struct rm_comparison *comparison, struct rm_shift shift);
