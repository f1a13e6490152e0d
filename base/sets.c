#include "base/sets.h"

#include "base/alloc.h"

int *rm_sets_make(size_t count)
{
    int *sets = rm_alloc(count, sizeof(*sets));

    for (size_t i = 0; i < count; i++)
        sets[i] = (int)i;
    return sets;
}

int rm_sets_root(int *sets, int item)
{
    while (sets[item] != item)
        item = sets[item] = sets[sets[item]];
    return item;
}

void rm_sets_join(int *sets, int one, int other)
{
    one = rm_sets_root(sets, one);
    other = rm_sets_root(sets, other);
    sets[RM_MAX(one, other)] = RM_MIN(one, other);
}
