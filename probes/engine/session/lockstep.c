/* Sharing the sites' blocks out among the host pairs, and running a step of each at a time. */
#include <math.h>
#include <stdlib.h>

#include "base/alloc.h"
#include "probes/engine/session/host_pairs_internal.h"

/* Where most pairs are busy, a later probe's step may last at most this many times as long. */
static const double most_later_length = 1.5;

/* A block's next step, moved to the hosts of the pair that runs it. */
struct turn {
    struct rm_host_pairs *pairs;
    struct rm_step_block *block;
    struct rm_step step; /* owns its flows */
    double *sent;        /* by NIC, for a counted step */
};

/* What runs at one time. No host is in two turns. */
struct batch {
    struct rm_session *session;
    bool *busy; /* by host */
    struct turn *turns;
    struct rm_flow *flows; /* the caller's own, and then those of the turns */
    size_t turn_count, flow_count;
    double longest_s, limit_s;
    bool counted;
};

static struct rm_end moved_end(const struct rm_host_pair *site, const struct rm_host_pair *pair,
                               struct rm_end end)
{
    bool peer = end.host != site->host;
    const size_t *from = peer ? site->peer_nics : site->nics;
    const size_t *to = peer ? pair->peer_nics : pair->nics;
    size_t rail = 0;

    if (pair == site)
        return end;
    while (rail + 1 < site->nic_count && from[rail] != end.nic)
        rail++;
    end.host = peer ? pair->peer : pair->host;
    end.nic = to[rail];
    return end;
}

/* One of the site's steps as `pair` would run it. The caller frees its flows. */
static struct rm_step moved_step(struct rm_host_pairs *pairs, const struct rm_host_pair *pair,
                                 size_t index)
{
    const struct rm_host_pair *site = rm_site_of(pairs, pair);
    const struct rm_step *listed = &site->steps[index];
    struct rm_step step = *listed;

    step.flows = rm_alloc(step.flow_count, sizeof(*step.flows));
    for (size_t i = 0; i < step.flow_count; i++) {
        step.flows[i] =
            (struct rm_flow){ moved_end(site, pair, listed->flows[i].from),
                              moved_end(site, pair, listed->flows[i].to), listed->flows[i].load };
        if (step.counted && !listed->group)
            step.group = rm_names_keepf(&pairs->session->strings, "%s%s%s", i ? step.group : "",
                                        i ? "+" : "",
                                        rm_host_nic_label(pair->topology, step.flows[i].from.nic));
    }
    return step;
}

static bool involves_others(const struct rm_host_pair *site, const struct rm_step_block *block)
{
    for (const struct rm_step *step = &site->steps[block->first]; step < site->steps + block->end;
         step++)
        for (const struct rm_flow *flow = step->flows;
             flow && flow < step->flows + step->flow_count; flow++)
            if ((flow->from.host != site->host && flow->from.host != site->peer) ||
                (flow->to.host != site->host && flow->to.host != site->peer))
                return true;
    return false;
}

/* How many of the block's steps, from its first on, the run has from this pair. */
static size_t recorded_steps(struct rm_host_pairs *pairs, const struct rm_host_pair *pair,
                             const struct rm_step_block *block)
{
    size_t index = block->first;

    for (bool recorded = true; recorded && index < block->end; index += recorded) {
        struct rm_step step = moved_step(pairs, pair, index);

        recorded = rm_step_is_recorded(pairs, &step);
        free(step.flows);
    }
    return index - block->first;
}

/* A block that was begun, in an earlier launch or beside another probe, stays with its pair. */
static void recall_runner(struct rm_host_pairs *pairs, size_t site, size_t index)
{
    struct rm_step_block *block = &pairs->items[site].blocks[index];
    size_t most = 0;

    if (block->first == block->end)
        return;
    if ((block->pinned = involves_others(&pairs->items[site], block))) {
        block->runner = &pairs->items[site];
        return;
    }
    for (size_t i = site; i < pairs->total; i += pairs->count) {
        size_t recorded = recorded_steps(pairs, &pairs->items[i], block);

        if (recorded > most || (recorded && recorded == most && i / pairs->count == index)) {
            most = recorded;
            block->runner = &pairs->items[i];
        }
    }
    block->next += most;
}

static void restart_lost_blocks(struct rm_host_pairs *pairs)
{
    for (struct rm_host_pair *site = pairs->items; site && site < pairs->items + pairs->count;
         site++) {
        for (size_t i = 0; i < site->block_count; i++) {
            struct rm_step_block *block = &site->blocks[i];

            if (block->runner && block->next < block->end && !block->pinned &&
                rm_host_pair_is_lost(pairs, block->runner)) {
                block->runner = NULL;
                block->next = block->first;
            }
        }
    }
}

static bool has_room(const struct batch *batch, const struct rm_step *step)
{
    for (const struct rm_flow *flow = step->flows; flow && flow < step->flows + step->flow_count;
         flow++)
        if (batch->busy[flow->from.host] || batch->busy[flow->to.host] ||
            flow->load.duration_s > batch->limit_s)
            return false;
    return true;
}

static void add_flows(struct batch *batch, const struct rm_flow *flows, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        const struct rm_flow *flow = &flows[i];

        *RM_APPEND(batch->flows, batch->flow_count) = *flow;
        batch->busy[flow->from.host] = batch->busy[flow->to.host] = true;
        batch->longest_s = fmax(batch->longest_s, flow->load.duration_s);
    }
}

/* Adds the block's next step that needs running on this pair, if the batch has room for it. */
static void offer(struct batch *batch, struct rm_host_pairs *pairs, struct rm_host_pair *pair,
                  struct rm_step_block *block)
{
    for (; block->next < block->end; block->next++) {
        struct rm_step step = moved_step(pairs, pair, block->next);
        bool fits = has_room(batch, &step);

        block->runner = fits ? pair : block->runner;
        if (fits && rm_step_can_work(pairs, pair, &step) && !rm_step_is_recorded(pairs, &step)) {
            *RM_APPEND(batch->turns, batch->turn_count) =
                (struct turn){ pairs, block, step,
                               rm_alloc(pair->topology->nic_count, sizeof(double)) };
            batch->counted |= step.counted;
            add_flows(batch, step.flows, step.flow_count);
            return;
        }
        free(step.flows);
        if (!fits)
            return;
    }
}

/* Each pair goes on with its blocks, or takes the one of its own number, or else any that is left.
 */
static void add_turns(struct batch *batch, struct rm_host_pairs *pairs)
{
    enum { BEGUN, NUMBERED, ANY, PASSES };

    batch->session->probe = pairs->probe;
    restart_lost_blocks(pairs);
    for (int pass = 0; pass < PASSES; pass++) {
        for (size_t i = 0; i < pairs->total; i++) {
            struct rm_host_pair *pair = &pairs->items[i], *site = rm_site_of(pairs, pair);

            for (size_t n = 0; n < site->block_count && !batch->busy[pair->host] &&
                               !rm_host_pair_is_lost(pairs, pair);
                 n++)
                if (site->blocks[n].runner == (pass == BEGUN ? pair : NULL) &&
                    (pass != NUMBERED || n == i / pairs->count))
                    offer(batch, pairs, pair, &site->blocks[n]);
        }
    }
}

/* Adds the sent counters of the counted steps' hosts, times `sign`, to their turns. */
static bool add_counters(struct batch *batch, double sign, struct rm_error *err)
{
    struct rm_testbed *testbed = batch->session->testbed;
    struct rm_counters **counters = rm_alloc(testbed->host_count, sizeof(*counters));
    struct turn *turn, *end = batch->turns ? batch->turns + batch->turn_count : NULL;

    for (turn = batch->turns; turn < end; turn++)
        if (turn->step.counted)
            counters[turn->block->runner->host] =
                rm_alloc(turn->block->runner->topology->nic_count, sizeof(**counters));

    bool read = testbed->ops->count(testbed, counters, err);

    for (turn = batch->turns; turn < end; turn++) {
        const struct rm_host_pair *pair = turn->block->runner;

        for (size_t nic = 0; turn->step.counted && nic < pair->topology->nic_count; nic++) {
            turn->sent[nic] += sign * counters[pair->host][nic].sent;
            json_decref(counters[pair->host][nic].errors);
        }
        free(counters[pair->host]);
    }
    free(counters);
    return read;
}

/* Fills the spare pairs with the later probes' steps, runs the batch, and records every turn. */
static bool run_batch(struct batch *batch, const struct rm_host_pairs *pairs, size_t own_flows,
                      struct rm_error *err)
{
    struct rm_session *session = batch->session;
    const char *probe = pairs->probe;
    const struct rm_flow *result;

    /* The last probes come first: their blocks are few and long, and gain most by an early start.
     */
    if (2 * (own_flows + batch->turn_count) > pairs->total)
        batch->limit_s = most_later_length * batch->longest_s;
    for (size_t i = session->later_count; i-- > 0;)
        add_turns(batch, &session->later[i]);
    session->probe = probe;

    bool ok = (!batch->counted || add_counters(batch, -1, err)) &&
              rm_session_run(session, batch->flows, batch->flow_count, err) &&
              (!batch->counted || add_counters(batch, 1, err));

    result = batch->flows + own_flows;
    for (size_t i = 0; i < batch->turn_count; i++) {
        struct turn *turn = &batch->turns[i];
        struct rm_host_pair *pair = turn->block->runner;

        for (size_t flow = 0; flow < turn->step.flow_count; flow++)
            turn->step.flows[flow] = *result++;
        session->probe = turn->pairs->probe;
        ok = ok && rm_step_record(turn->pairs, pair, &turn->step, turn->sent, err);
        turn->block->next += !rm_host_pair_is_lost(turn->pairs, pair);
        free(turn->step.flows);
        free(turn->sent);
    }
    session->probe = probe;
    return ok;
}

static struct batch empty_batch(struct rm_session *session)
{
    return (struct batch){ session, rm_alloc(session->testbed->host_count, sizeof(bool)),
                           .limit_s = INFINITY };
}

static void clear_batch(struct batch *batch)
{
    free(batch->busy);
    free(batch->turns);
    free(batch->flows);
}

bool rm_host_pairs_run_flows(struct rm_host_pairs *pairs, struct rm_flow *flows, size_t count,
                             struct rm_error *err)
{
    struct batch batch = empty_batch(pairs->session);

    add_flows(&batch, flows, count);

    bool ok = !count || run_batch(&batch, pairs, count, err);

    for (size_t i = 0; i < count; i++)
        flows[i] = batch.flows[i];
    clear_batch(&batch);
    return ok;
}

bool rm_host_pairs_run_steps(struct rm_host_pairs *pairs, struct rm_error *err)
{
    struct rm_session *session = pairs->session;
    bool ok = true;

    for (size_t site = 0; site < pairs->count; site++)
        for (size_t i = 0; i < pairs->items[site].block_count; i++)
            recall_runner(pairs, site, i);
    if (session->listing) {
        *RM_APPEND(session->later, session->later_count) = *pairs;
        *pairs = (struct rm_host_pairs){ .session = session };
        return false;
    }
    for (bool more = true; ok && more;) {
        struct batch batch = empty_batch(session);

        add_turns(&batch, pairs);
        more = batch.turn_count > 0;
        ok = !more || run_batch(&batch, pairs, 0, err);
        clear_batch(&batch);
    }
    for (size_t i = 0; i < pairs->count; i++)
        rm_host_pair_clear_steps(&pairs->items[i]);
    return ok;
}
