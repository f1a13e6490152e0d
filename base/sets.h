/* Disjoint sets of the numbers from 0 to a count. */
#pragma once

#include <stddef.h>

/* Each number starts in a set of its own. The caller frees the array. */
int *rm_sets_make(size_t count);

/* The lowest number in the item's set. */
int rm_sets_root(int *sets, int item);
void rm_sets_join(int *sets, int one, int other);
