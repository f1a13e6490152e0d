/* The parts of rm_compare. */
#pragma once

#include "diagnosis/compare.h"
#include "diagnosis/compare/verdicts.h"

enum { BEFORE, AFTER, SIDES };

/* Returns the number of figures that both runs have, whether or not their noise is known. */
size_t rm_compare_figures(struct rm_comparison *comparison, const struct rm_run *const runs[SIDES],
                          const struct rm_verdicts verdicts[SIDES]);

void rm_compare_faults(struct rm_comparison *comparison, const struct rm_run *const runs[SIDES],
                       const struct rm_verdicts verdicts[SIDES]);
void rm_compare_knees(struct rm_comparison *comparison, const struct rm_run *const runs[SIDES]);
void rm_compare_setups(struct rm_comparison *comparison, const struct rm_run *const runs[SIDES]);

/* Adds a copy of the shift to the slower or the faster list, and takes over its peers. */
void rm_comparison_add_shift(struct rm_comparison *comparison, struct rm_shift shift);
