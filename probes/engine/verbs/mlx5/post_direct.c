/*
 * A CPU writes mlx5's requests, and reads its completions, in place. The aim is to load the NIC,
 * not to cost what a library costs. The NIC gets libmlx5's requests byte for byte, and a doorbell
 * for each chain; no request is copied with its doorbell (BlueFlame). A ring is filled once for a
 * sample, so posting writes only a request's first 16 bytes.
 */
#include "base/alloc.h"
#include "probes/engine/verbs/mlx5/barriers.h"
#include "probes/engine/verbs/posting.h"

/* How many QPs ahead a ring and its record are fetched. The NIC has read both since their last use.
 */
enum { AHEAD = 12 };

/* Larger chains are too slow to be collected in groups. */
enum { MOST_GROUPED_BYTES = 64 << 10 };

/* Strict round-robin, with one doorbell for each chain, as through verbs. */
static int post(struct rm_poster *poster, int limit)
{
    struct rm_active_qp *active_qps = poster->active_qps;
    struct rm_mlx5_sq *sqs = poster->rings.sqs, *written[RM_BATCH];
    volatile uint64_t *doorbell = poster->rings.doorbell;
    uint32_t next = poster->next, count = poster->qp_count, max_pending = poster->max_pending;
    uint32_t burst = (uint32_t)poster->message.burst;
    uint64_t values[RM_BATCH];
    int chains = 0;

    for (; chains < limit && active_qps[next].pending < max_pending; chains++) {
        struct rm_mlx5_sq *sq = written[chains] = &sqs[next];

        if (count > AHEAD) {
            const struct rm_mlx5_sq *ahead =
                &sqs[next + AHEAD - (next + AHEAD < count ? 0 : count)];

            __builtin_prefetch(&ahead->ring[ahead->head & ahead->mask], 1);
            __builtin_prefetch((const void *)ahead->record, 1);
        }
        values[chains] = rm_mlx5_write_chain(sq, sq->head, burst);
        sq->head += burst;
        active_qps[next].pending++;
        next = next + 1 == count ? 0 : next + 1;
    }
    if (!chains)
        return 0;
    poster->next = next;
    poster->outstanding += (uint32_t)chains;
    rm_order_stores();
    for (int i = 0; i < chains; i++)
        rm_mlx5_record_posted(written[i], written[i]->head);
    rm_flush_stores();
    for (int i = 0; i < chains; i++) {
        *doorbell = values[i];
        rm_flush_stores();
    }
    return chains;
}

/*
 * Reading each completion as the NIC writes it would cost a cache miss for each. So it waits for
 * the last of a group, a quarter of what is outstanding, and then fetches them all at once.
 */
static int poll(struct rm_poster *poster, uint32_t *qps)
{
    const struct rm_mlx5_rings rings = poster->rings;
    bool grouped =
        (uint64_t)poster->message.size_bytes * poster->message.burst <= MOST_GROUPED_BYTES;
    uint32_t count = grouped ? RM_MIN(poster->outstanding / 4 + 1, RM_POLLED) : 1;
    uint32_t first = rings.consumed, last = first + count - 1;

    if (!rm_mlx5_has_arrived(&rings, last, rm_mlx5_read_tail(&rings, last)))
        return 0;
    for (uint32_t i = 0; i < count; i++)
        __builtin_prefetch((const void *)rm_mlx5_cqe(&rings, first + i));
    for (uint32_t i = 0; i < count; i++) {
        uint64_t tail = rm_mlx5_read_tail(&rings, first + i);

        /* Each has its own owner bit, and the last may arrive before the others. */
        if (!rm_mlx5_has_arrived(&rings, first + i, tail)) {
            count = i;
            break;
        }

        int sq = rm_mlx5_completed_sq(&rings, tail);

        if (sq < 0) {
            rm_order_loads();
            rm_mlx5_report_completion(poster, first + i);
            return -1;
        }
        qps[i] = (uint32_t)sq;
    }
    rm_order_loads();
    rm_mlx5_record_consumed(&rings, poster->rings.consumed += count);
    poster->outstanding -= count;
    return (int)count;
}

bool rm_post_directly(struct rm_poster *poster)
{
    poster->posting = RM_POSTING_DIRECT;
    poster->post = post;
    poster->poll = poll;
    return rm_mlx5_take_rings(poster);
}
