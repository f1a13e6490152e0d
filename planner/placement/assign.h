/* An exact solver for assigning targets, such as NICs, evenly to ranks. */
#pragma once

#include <stddef.h>

enum { RM_FORBIDDEN = -1 };

struct rm_assignment {
    size_t ranks, targets;
    const int *costs;    /* a row for each rank: from 0, or RM_FORBIDDEN */
    const int *families; /* by target, each below `targets`: ties go to the least used family */
};

/*
 * Gives each rank one target, or -1 if all are forbidden to it. The loads are as even as they can
 * be (the least sum of squares), and among such answers the total cost is the least.
 */
void rm_assign(const struct rm_assignment *problem, int *chosen);
