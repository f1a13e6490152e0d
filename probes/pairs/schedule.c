#include "probes/pairs/schedule.h"

#include <stdlib.h>

#include "base/alloc.h"
#include "base/random.h"

struct sort_key {
    int leaf;
    uint64_t random;
    size_t host;
};

static int by_leaf_then_random(const void *a, const void *b)
{
    const struct sort_key *one = a, *other = b;

    if (one->leaf != other->leaf)
        return one->leaf < other->leaf ? -1 : 1;
    return (one->random > other->random) - (one->random < other->random);
}

void rm_host_order_make(struct rm_host_order *order, const int *leaves, size_t host_count,
                        uint64_t seed)
{
    struct sort_key *keys = rm_alloc(host_count, sizeof(*keys));
    struct rm_random random = { seed };

    for (size_t host = 0; host < host_count; host++)
        keys[host] = (struct sort_key){ leaves ? leaves[host] : 0, rm_random_next(&random), host };
    rm_sort(keys, host_count, sizeof(*keys), by_leaf_then_random);
    *order = (struct rm_host_order){ .hosts = rm_alloc(host_count, sizeof(size_t)),
                                     .starts = rm_alloc(host_count + 1, sizeof(size_t)),
                                     .host_count = host_count };
    for (size_t i = 0; i < host_count; i++) {
        order->hosts[i] = keys[i].host;
        if (i == 0 || keys[i].leaf != keys[i - 1].leaf)
            order->starts[order->leaf_count++] = i;
    }
    order->starts[order->leaf_count] = host_count;
    free(keys);
}

void rm_host_order_clear(struct rm_host_order *order)
{
    free(order->hosts);
    free(order->starts);
    *order = (struct rm_host_order){ 0 };
}

size_t rm_rounds_for_all_pairs(size_t count)
{
    return count < 2 ? 0 : count - 1 + count % 2;
}

/*
 * A tournament's circle method: positions with the same sum are paired. The one that would be
 * paired with itself gets the last position, or sits out if the count is odd.
 */
static size_t circle(size_t count, size_t round, struct rm_pairing *pairs)
{
    size_t ring = rm_rounds_for_all_pairs(count), made = 0;

    if (!ring)
        return 0;
    round %= ring;
    if (ring < count)
        pairs[made++] = (struct rm_pairing){ round, ring };
    for (size_t step = 1; step <= ring / 2; step++)
        pairs[made++] = (struct rm_pairing){ (round + step) % ring, (round + ring - step) % ring };
    return made;
}

static size_t pair_among(const size_t *hosts, size_t count, size_t round, struct rm_pairing *pairs)
{
    size_t made = circle(count, round, pairs);

    for (size_t i = 0; i < made; i++)
        pairs[i] = (struct rm_pairing){ hosts[pairs[i].one], hosts[pairs[i].other] };
    return made;
}

size_t rm_pair_all(const struct rm_host_order *order, size_t round, struct rm_pairing *pairs)
{
    return pair_among(order->hosts, order->host_count, round, pairs);
}

size_t rm_pair_ring(const struct rm_host_order *order, size_t round, struct rm_pairing *pairs)
{
    size_t count = order->host_count, made = 0;

    for (size_t i = 0; count > 1 && i < count; i++)
        if (round == (count % 2 && i == count - 1 ? 0 : count % 2 + i % 2))
            pairs[made++] = (struct rm_pairing){ order->hosts[i], order->hosts[(i + 1) % count] };
    return made;
}

static size_t leaf_size(const struct rm_host_order *order, size_t leaf)
{
    return order->starts[leaf + 1] - order->starts[leaf];
}

size_t rm_pair_inside_leaves(const struct rm_host_order *order, size_t round,
                             struct rm_pairing *pairs)
{
    size_t made = 0;

    for (size_t leaf = 0; leaf < order->leaf_count; leaf++)
        made += pair_among(order->hosts + order->starts[leaf], leaf_size(order, leaf), round,
                           pairs + made);
    return made;
}

static size_t host_at(const struct rm_host_order *order, size_t leaf, size_t position)
{
    return order->hosts[order->starts[leaf] + position % leaf_size(order, leaf)];
}

size_t rm_pair_across_leaves(const struct rm_host_order *order, size_t round,
                             struct rm_pairing *pairs)
{
    struct rm_pairing *leaves = rm_alloc(order->leaf_count / 2, sizeof(*leaves));
    size_t matches = circle(order->leaf_count, round, leaves), made = 0;

    for (size_t i = 0; i < matches; i++) {
        size_t one = leaves[i].one, other = leaves[i].other;
        size_t count = RM_MIN(leaf_size(order, one), leaf_size(order, other));

        /* The offsets rotate, so the larger leaf's hosts take turns and partners change. */
        for (size_t k = 0; k < count; k++)
            pairs[made++] = (struct rm_pairing){ host_at(order, one, round * count + k),
                                                 host_at(order, other, round * (count + 1) + k) };
    }
    free(leaves);
    return made;
}

size_t rm_pair_halves(const struct rm_host_order *order, size_t round, struct rm_pairing *pairs)
{
    size_t half = order->host_count / 2;
    const size_t *far = order->hosts + order->host_count - half;

    for (size_t i = 0; i < half; i++)
        pairs[i] = (struct rm_pairing){ order->hosts[i], far[(half - 1 - i + round) % half] };
    return half;
}
