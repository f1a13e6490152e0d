#include "probes/msgrate/sweep.h"

#include <limits.h>
#include <stdlib.h>

#include "base/alloc.h"
#include "base/text.h"

enum { MOST_PEERS = 4, ACTIVE_BESIDE_IDLE = 64 };

static const char *const variants[] = { NULL, RM_VARIANT_IDLE, RM_VARIANT_PAPER, RM_VARIANT_PEERS };

struct rm_flow rm_sweep_flow(const struct rm_host_pairs *pairs, const struct rm_host_pair *pair,
                             const struct rm_sweep *sweep, int qps)
{
    struct rm_end from = rm_session_end(pairs->session, pair->host, pair->nics[0]);
    struct rm_flow flow =
        rm_host_pair_flow(pairs, pair, from, sweep->size_bytes, sweep->duration_s);

    flow.load.op = sweep->op;
    flow.load.two_way = sweep->two_way;
    flow.load.qps = qps;
    flow.load.burst = sweep->burst;
    flow.load.threads = sweep->level.threads;
    flow.load.window = sweep->level.window;
    return flow;
}

/* Finds up to MOST_PEERS ends on the first host pair's rail, starting with the pair's own peer. */
static size_t find_peers(const struct rm_host_pairs *pairs, struct rm_end *ends)
{
    const struct rm_session *session = pairs->session;
    const struct rm_host_pair *pair = &pairs->items[0];
    size_t count = 0, hosts = session->testbed->host_count;

    for (size_t i = 0; i < hosts && count < MOST_PEERS; i++) {
        size_t peer = (pair->peer + i) % hosts;
        int nic = rm_session_peer_nic(session, pair->host, pair->nics[0], peer);

        if (peer != pair->host && rm_host_pairs_may_use(session, peer) && nic >= 0 &&
            rm_session_can_use(session, peer, (size_t)nic))
            ends[count++] = rm_session_end(session, peer, (size_t)nic);
    }
    return count;
}

size_t rm_sweep_peer_count(const struct rm_host_pairs *pairs)
{
    struct rm_end ends[MOST_PEERS];

    return find_peers(pairs, ends);
}

static int share(int total, int parts, int part)
{
    return RM_MAX(1, total / parts + (part < total % parts));
}

static void spread_over_peers(const struct rm_host_pairs *pairs, struct rm_step *step,
                              struct rm_flow whole)
{
    struct rm_end ends[MOST_PEERS];
    int parts = RM_MIN((int)find_peers(pairs, ends), whole.load.qps);

    for (int i = 0; i < parts; i++) {
        struct rm_flow flow = whole;

        flow.to = ends[i];
        flow.load.qps = share(whole.load.qps, parts, i);
        flow.load.threads = share(whole.load.threads, parts, i);
        flow.load.window = share(whole.load.window, parts, i);
        rm_step_add(step, flow);
    }
}

static void add_step(const struct rm_host_pairs *pairs, struct rm_host_pair *pair,
                     const struct rm_sweep *sweep, int count, int round, int repeat)
{
    struct rm_step *step = rm_host_pair_step(pair, variants[sweep->kind], repeat);
    struct rm_flow flow = rm_sweep_flow(pairs, pair, sweep, count);

    step->round = round;
    step->cpu_limited = sweep->level.cpu_limited;
    step->summed = sweep->kind == RM_SWEEP_PAPER || sweep->kind == RM_SWEEP_PEERS;
    if (sweep->kind == RM_SWEEP_PEERS) {
        spread_over_peers(pairs, step, flow);
        return;
    }
    if (sweep->kind == RM_SWEEP_IDLE) {
        flow.load.qps = ACTIVE_BESIDE_IDLE;
        flow.load.idle_qps = count;
    }
    flow.load.two_way &= sweep->kind != RM_SWEEP_PAPER;
    rm_step_add(step, flow);
    if (sweep->kind == RM_SWEEP_PAPER && sweep->two_way)
        rm_step_add(step, (struct rm_flow){ .from = flow.to, .to = flow.from, .load = flow.load });
}

bool rm_sweep_counts(struct rm_host_pairs *pairs, const struct rm_sweep *sweep,
                     const struct rm_counts *counts, int round, struct rm_error *err)
{
    struct rm_random random = { pairs->session->seed + (uint64_t)round };
    size_t pair_count = sweep->kind == RM_SWEEP_PEERS ? 1 : pairs->count;
    size_t total = counts->count * (size_t)sweep->repeats, *order = rm_alloc(total, sizeof(*order));

    /* QPs stay open between steps, so an idle sweep must take its counts in rising order. */
    for (size_t i = 0; i < total; i++)
        order[i] = sweep->kind == RM_SWEEP_IDLE
                       ? i % (size_t)sweep->repeats * counts->count + i / (size_t)sweep->repeats
                       : i;
    for (size_t i = 0; sweep->kind != RM_SWEEP_IDLE && i < total; i += counts->count)
        rm_random_shuffle(&random, order + i, counts->count, sizeof(*order));
    for (size_t pair = 0; pair < pair_count; pair++)
        for (size_t i = 0; i < total; i++)
            add_step(pairs, &pairs->items[pair], sweep,
                     (int)counts->items[order[i] % counts->count], round,
                     (int)(order[i] / counts->count));
    free(order);
    return rm_host_pairs_run_steps(pairs, err);
}

struct rm_reading *rm_sweep_readings(const struct rm_host_pairs *pairs,
                                     const struct rm_sweep *sweep, int round, size_t *count)
{
    struct rm_flow flow = rm_sweep_flow(pairs, &pairs->items[0], sweep, 1);
    struct rm_sample example = rm_session_describe(pairs->session, &flow);
    struct rm_reading *readings = NULL;

    *count = 0;
    for (const struct rm_sample *s = NULL;
         (s = rm_host_pairs_next(pairs, variants[sweep->kind], s));)
        if (s->round < round && s->size_bytes == example.size_bytes && s->burst == example.burst &&
            s->loopback == example.loopback && rm_text_equal(s->op, example.op) &&
            rm_text_equal(s->direction, example.direction))
            *RM_APPEND(readings, *count) =
                (struct rm_reading){ sweep->kind == RM_SWEEP_IDLE ? s->idle_qps : s->qps,
                                     s->msgs_per_s };
    return readings;
}

const struct rm_fit *rm_sweep_fit(const struct rm_host_pairs *pairs, const struct rm_sweep *sweep,
                                  const struct rm_model *model)
{
    struct rm_flow flow = rm_sweep_flow(pairs, &pairs->items[0], sweep, 1);
    struct rm_sample example = rm_session_describe(pairs->session, &flow);

    for (size_t i = 0; i < model->curve_count; i++) {
        const struct rm_conditions *has = &model->curves[i].conditions;

        if (rm_text_equal(has->variant, variants[sweep->kind]) &&
            has->size_bytes == example.size_bytes && has->burst == example.burst &&
            has->loopback == example.loopback && rm_text_equal(has->op, example.op) &&
            rm_text_equal(has->direction, example.direction))
            return &model->curves[i].fit;
    }
    return NULL;
}

static int least_qp_limit(const struct rm_host_pairs *pairs)
{
    int limit = INT_MAX;

    for (size_t i = 0; i < pairs->count; i++)
        limit = RM_MIN(limit, pairs->items[i].qp_limit);
    return limit;
}

static bool sweep_one(struct rm_host_pairs *pairs, const struct rm_sweep *sweep, int64_t qps,
                      int round, struct rm_error *err)
{
    return rm_sweep_counts(pairs, sweep, &(struct rm_counts){ &qps, 1 }, round, err);
}

bool rm_sweep_adaptive(struct rm_host_pairs *pairs, const struct rm_sweep *sweep, int max_qps,
                       int bisections, struct rm_error *err)
{
    struct rm_counts grid = { 0 };

    for (int64_t qps = 1; qps < max_qps; qps *= 2)
        *RM_APPEND(grid.items, grid.count) = qps;
    *RM_APPEND(grid.items, grid.count) = max_qps;

    bool ok = rm_sweep_counts(pairs, sweep, &grid, 0, err);

    free(grid.items);
    if (ok && least_qp_limit(pairs) < max_qps && sweep->kind == RM_SWEEP_PLAIN)
        ok = sweep_one(pairs, sweep, least_qp_limit(pairs), 0, err);
    for (int round = 1; ok && round <= bisections; round++) {
        size_t count;
        struct rm_reading *readings = rm_sweep_readings(pairs, sweep, round, &count);
        int next = rm_knee_next_qps(readings, count);

        free(readings);
        if (!next)
            break;
        ok = sweep_one(pairs, sweep, next, round, err);
    }
    return ok;
}
