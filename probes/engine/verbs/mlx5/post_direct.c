/* A CPU writes mlx5's requests, and reads its completions, in place. */
#include "base/alloc.h"
#include "probes/engine/verbs/mlx5/barriers.h"
#include "probes/engine/verbs/posting.h"

/* How many QPs ahead a ring and its record are fetched. The NIC has read both since their last use.
 */
enum { AHEAD = 12 };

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

static int poll(struct rm_poster *poster, uint32_t *qps)
{
    const struct rm_mlx5_rings rings = poster->rings;
    uint32_t index = rings.consumed;
    int count = 0;

    for (; count < RM_POLLED; count++, index++) {
        uint64_t tail = rm_mlx5_read_tail(&rings, index);

        if (!rm_mlx5_has_arrived(&rings, index, tail))
            break;

        int sq = rm_mlx5_completed_sq(&rings, tail);

        if (sq < 0) {
            rm_order_loads();
            rm_mlx5_report_completion(poster, index);
            return -1;
        }
        qps[count] = (uint32_t)sq;
    }
    if (count) {
        rm_order_loads();
        rm_mlx5_record_consumed(&rings, poster->rings.consumed = index);
    }
    return count;
}

bool rm_post_directly(struct rm_poster *poster)
{
    poster->posting = RM_POSTING_DIRECT;
    poster->post = post;
    poster->poll = poll;
    return rm_mlx5_take_rings(poster);
}
