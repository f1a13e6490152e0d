/*
 * The pairs of hosts in each round of one rail. They depend only on the hosts' numbers, their
 * leaves and a seed, so a resumed run makes the same pairs whichever hosts have gone.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

struct rm_pairing {
    size_t one, other; /* hosts */
};

/* The hosts in order of their leaves, and shuffled within each. */
struct rm_host_order {
    size_t *hosts;
    size_t *starts; /* of each leaf among the hosts, and then their end */
    size_t host_count, leaf_count;
};

/* `leaves` has each host's leaf. With NULL, all share one. */
void rm_host_order_make(struct rm_host_order *order, const int *leaves, size_t host_count,
                        uint64_t seed);
void rm_host_order_clear(struct rm_host_order *order);

/* The rounds that it takes to pair each of `count` hosts with every other once. */
size_t rm_rounds_for_all_pairs(size_t count);

/* Each fills `pairs`, which has room for half the hosts, with disjoint pairs, and counts them. */
typedef size_t rm_pairer(const struct rm_host_order *order, size_t round, struct rm_pairing *pairs);

/* Any host with any other. */
rm_pairer rm_pair_all;

/*
 * Each host as `one` with the next as `other`, in two rounds, or three if the count is odd. The
 * ring leaves each leaf only once.
 */
rm_pairer rm_pair_ring;

/* Only hosts of one leaf. */
rm_pairer rm_pair_inside_leaves;

/* Leaf against leaf, every `one` on the same side, so that the uplinks carry their full load. */
rm_pairer rm_pair_across_leaves;

/* One half of the leaves against the other. */
rm_pairer rm_pair_halves;
