#include "probes/msgrate/sweep.h"

#include <limits.h>
#include <math.h>
#include <stdlib.h>

#include "base/alloc.h"
#include "base/text.h"
#include "results/bins.h"

enum { MOST_PEERS = 4, ACTIVE_BESIDE_IDLE = 64 };

/* A host takes the largest count and at least this many others, so that its level can be found. */
enum { LEAST_SHARE_OF_COUNTS = 3 };

static const char *const variants[] = { NULL, RM_VARIANT_IDLE, RM_VARIANT_PAPER, RM_VARIANT_PEERS,
                                        RM_VARIANT_KNEE_CHECK };

/*
 * A knee is checked at the last count within this factor of it: further on, the cause may differ.
 * With no threads to spare, half of them can hold only a rate that has fallen further.
 */
static const double check_reach = 2.5, cpu_limited_reach = RM_KNEE_CHECK_REACH;

struct rm_flow rm_sweep_flow(const struct rm_host_pairs *pairs, const struct rm_host_pair *pair,
                             const struct rm_sweep *sweep, int qps)
{
    struct rm_end from = rm_session_end(pairs->session, pair->host, pair->nics[0]);
    struct rm_flow flow =
        rm_host_pair_flow(pairs, pair, from, sweep->size_bytes, sweep->duration_s);

    flow.load.op = sweep->op;
    flow.load.poster = sweep->gpu_posts ? RM_POSTER_GPU : RM_POSTER_DIRECT;
    if (sweep->gpu_posts) {
        flow.from.poster_gpu = rm_session_gpu_end(pairs->session, from.host, from.nic).memory.index;
        flow.to.poster_gpu =
            rm_session_gpu_end(pairs->session, flow.to.host, flow.to.nic).memory.index;
    }
    flow.load.tentative = sweep->kind == RM_SWEEP_CHECK;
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

/* The host pairs that each site has at least. */
static size_t pairs_a_site(const struct rm_host_pairs *pairs)
{
    return pairs->total / pairs->count;
}

int rm_sweep_repeats(const struct rm_host_pairs *pairs, int least)
{
    int at_once = (int)RM_MIN(pairs_a_site(pairs), (size_t)least);

    return pairs->session->repeats ? pairs->session->repeats
                                   : (least + at_once - 1) / at_once * at_once;
}

size_t rm_sweeps_at_once(const struct rm_host_pairs *pairs, const struct rm_sweep *sweeps,
                         size_t count)
{
    size_t taken = 1, blocks = (size_t)sweeps[0].repeats;

    while (taken < count && sweeps[taken].kind != RM_SWEEP_PEERS &&
           (blocks += (size_t)sweeps[taken].repeats) <= pairs_a_site(pairs))
        taken++;
    return taken;
}

/* Among how many host pairs each repeat is divided. */
static size_t count_parts(const struct rm_host_pairs *pairs, const struct rm_sweep *sweeps,
                          size_t count)
{
    size_t parts = pairs_a_site(pairs) / (size_t)sweeps->repeats;

    if (count > 1 || sweeps->kind == RM_SWEEP_IDLE || sweeps->kind == RM_SWEEP_PEERS)
        return 1;
    return RM_MAX(1, RM_MIN(parts, sweeps->counts.count / LEAST_SHARE_OF_COUNTS));
}

/* QPs stay open between steps, so a host takes the counts of an idle sweep in rising order. */
static void add_idle(const struct rm_host_pairs *pairs, struct rm_host_pair *site,
                     const struct rm_sweep *sweep, struct rm_counts counts, int round)
{
    int together = (size_t)sweep->repeats <= pairs_a_site(pairs) ? 1 : sweep->repeats;

    for (int first = 0; first < sweep->repeats; first += together) {
        rm_host_pair_block(site);
        for (size_t i = 0; i < counts.count; i++)
            for (int repeat = first; repeat < first + together; repeat++)
                add_step(pairs, site, sweep, (int)counts.items[i], round, repeat);
    }
}

/*
 * Deals each repeat's counts, shuffled, to `parts` blocks of one length: a host that sat out a step
 * would close its QPs while the others wait. In the first round every block starts with the
 * largest count, so that all hosts open their QPs at one time, and have a count in common.
 * A round without counts has its blocks too, so that later sweeps keep their hosts and open QPs.
 */
static void add_counts(const struct rm_host_pairs *pairs, struct rm_host_pair *site,
                       const struct rm_sweep *sweep, struct rm_counts counts, size_t parts,
                       int round)
{
    struct rm_random random = { pairs->session->seed + (uint64_t)round +
                                ((uint64_t)(site - pairs->items) << 32) };
    int *order = rm_alloc(counts.count, sizeof(*order));
    size_t dealt = counts.count - (round == 0 && counts.count);

    for (size_t i = 0; i < counts.count; i++)
        order[i] = (int)counts.items[i];
    rm_sort(order, counts.count, sizeof(*order), rm_compare_ints);
    for (int repeat = 0; repeat < sweep->repeats; repeat++) {
        rm_random_shuffle(&random, order, dealt, sizeof(*order));
        for (size_t part = 0; part < parts; part++) {
            rm_host_pair_block(site);
            if (dealt < counts.count)
                add_step(pairs, site, sweep, order[dealt], round, repeat);
            for (size_t i = 0; i < dealt; i += parts)
                add_step(pairs, site, sweep, order[(i + part) % dealt], round, repeat);
        }
    }
    free(order);
}

static void add_round(struct rm_host_pairs *pairs, const struct rm_sweep *sweep,
                      struct rm_counts counts, size_t parts, int round)
{
    if (sweep->kind == RM_SWEEP_PEERS) {
        size_t few = 0;

        /* With fewer QPs than peers, some peers' QPs would be closed, so those counts go first. */
        while (few < counts.count && counts.items[few] < MOST_PEERS)
            few++;
        add_counts(pairs, pairs->items, sweep, (struct rm_counts){ counts.items, few }, 1, round);
        add_counts(pairs, pairs->items, sweep,
                   (struct rm_counts){ counts.items + few, counts.count - few }, 1, round);
        return;
    }
    for (size_t i = 0; i < pairs->count; i++) {
        if (sweep->kind == RM_SWEEP_IDLE)
            add_idle(pairs, &pairs->items[i], sweep, counts, round);
        else
            add_counts(pairs, &pairs->items[i], sweep, counts, parts, round);
    }
}

/* `hosts` gets a bin for each host and way of posting, whose one value is its level. */
static struct rm_reading *level(const struct rm_host_pairs *pairs, const struct rm_sweep *sweep,
                                int round, size_t *count, struct rm_bins *hosts)
{
    struct rm_flow flow = rm_sweep_flow(pairs, &pairs->items[0], sweep, 1);
    struct rm_sample example = rm_session_describe(pairs->session, &flow);
    struct rm_reading *readings = NULL;
    struct rm_source *sources = NULL;
    size_t source_count = 0;

    *count = 0;
    for (const struct rm_sample *s = NULL;
         (s = rm_host_pairs_next(pairs, variants[sweep->kind], s));) {
        struct rm_reading reading = { sweep->kind == RM_SWEEP_IDLE ? s->idle_qps : s->qps,
                                      s->msgs_per_s };

        if (s->round < round && s->size_bytes == example.size_bytes && s->burst == example.burst &&
            s->loopback == example.loopback && rm_text_equal(s->op, example.op) &&
            rm_text_equal(s->direction, example.direction) &&
            rm_text_equal(s->poster, example.poster) && rm_reading_usable(reading)) {
            size_t port =
                rm_bins_add(hosts, s, NAN, "%s\n%s", rm_or_empty(s->host), rm_or_empty(s->posting));

            *RM_APPEND(readings, *count) = reading;
            *RM_APPEND(sources, source_count) = (struct rm_source){ (int)port, s->posting };
        }
    }

    double *levels = rm_level_readings(readings, sources, *count, hosts->count);

    for (size_t i = 0; i < hosts->count; i++)
        rm_values_add(&hosts->items[i].values, levels[i]);
    free(levels);
    free(sources);
    return readings;
}

struct rm_reading *rm_sweep_readings(const struct rm_host_pairs *pairs,
                                     const struct rm_sweep *sweep, int round, size_t *count)
{
    struct rm_bins hosts = { 0 };
    struct rm_reading *readings = level(pairs, sweep, round, count, &hosts);

    rm_bins_clear(&hosts);
    return readings;
}

/* Whether any host that posts in the same way as `sample` is far above `level`. */
static bool has_faster_host(const struct rm_bins *hosts, const struct rm_sample *sample,
                            double level)
{
    for (size_t i = 0; i < hosts->count; i++)
        if (rm_text_equal(hosts->items[i].first->posting, sample->posting) &&
            rm_bin_median(&hosts->items[i]) * RM_SLOW_LEVEL > level)
            return true;
    return false;
}

bool rm_sweep_warn_of_slow_pairs(const struct rm_host_pairs *pairs, const struct rm_sweep *sweep,
                                 struct rm_error *err)
{
    struct rm_note note = rm_note_warning(RM_ID_SLOW_MSGRATE);
    struct rm_bins hosts = { 0 };
    size_t count;
    bool ok = true;

    free(level(pairs, sweep, INT_MAX, &count, &hosts));
    for (size_t i = 0; ok && i < hosts.count; i++) {
        const struct rm_sample *s = hosts.items[i].first;

        note.value = rm_bin_median(&hosts.items[i]);
        note.finding.host = s->host;
        if (note.value < RM_SLOW_LEVEL && s->peer_count && !s->software &&
            has_faster_host(&hosts, s, note.value))
            ok = rm_session_note(pairs->session, note, err,
                                 "%s and %s reach %.0f%% of the other host pairs' message rate, "
                                 "and are left out of the curve.",
                                 s->host, s->peers[0].host, 100 * note.value);
    }
    rm_bins_clear(&hosts);
    return ok;
}

const struct rm_curve *rm_sweep_curve(const struct rm_host_pairs *pairs,
                                      const struct rm_sweep *sweep, const struct rm_model *model)
{
    struct rm_flow flow = rm_sweep_flow(pairs, &pairs->items[0], sweep, 1);
    struct rm_sample example = rm_session_describe(pairs->session, &flow);

    for (size_t i = 0; i < model->curve_count; i++) {
        const struct rm_conditions *has = &model->curves[i].conditions;

        if (rm_text_equal(has->variant, variants[sweep->kind]) &&
            has->size_bytes == example.size_bytes && has->burst == example.burst &&
            has->loopback == example.loopback && rm_text_equal(has->op, example.op) &&
            rm_text_equal(has->direction, example.direction) &&
            rm_text_equal(has->poster, "gpu") == sweep->gpu_posts)
            return &model->curves[i];
    }
    return NULL;
}

/* Where a NIC refused a QP below an adaptive sweep's end, the last count that it gave is added. */
static bool measure_limit(struct rm_host_pairs *pairs, const struct rm_sweep *sweeps, size_t count,
                          size_t parts, struct rm_error *err)
{
    int64_t limit = INT_MAX;

    for (size_t i = 0; i < pairs->total; i++)
        limit = RM_MIN(limit, pairs->items[i].qp_limit);
    for (const struct rm_sweep *sweep = sweeps; sweep && sweep < sweeps + count; sweep++) {
        bool cut = sweep->adaptive && sweep->kind == RM_SWEEP_PLAIN &&
                   limit < sweep->counts.items[sweep->counts.count - 1];

        add_round(pairs, sweep, (struct rm_counts){ &limit, cut }, parts, 0);
    }
    return rm_host_pairs_run_steps(pairs, err);
}

/* The fit of the rounds below `round`, up to `most_qps`. Its knee is negative if it has none. */
static struct rm_fit fit_so_far(const struct rm_host_pairs *pairs, const struct rm_sweep *sweep,
                                int round, int most_qps)
{
    struct rm_fit fit = { 0 };
    size_t count;
    struct rm_reading *readings = rm_sweep_readings(pairs, sweep, round, &count);

    for (size_t i = 0; i < count; i++)
        readings[i].rate = readings[i].qps > most_qps ? NAN : readings[i].rate;
    if (!rm_fit_readings(&fit, readings, count, NULL))
        fit.knee.qps = -1;
    free(readings);
    return fit;
}

/* The counts up to the sweep's usual end, which are the first of its rising list. */
static struct rm_counts usual_counts(const struct rm_sweep *sweep)
{
    struct rm_counts counts = sweep->counts;

    while (sweep->usual_end && counts.items[counts.count - 1] > sweep->usual_end)
        counts.count--;
    return counts;
}

/* Opening QPs takes most of the time, so the largest counts wait until they are known to matter. */
static void add_largest(struct rm_host_pairs *pairs, const struct rm_sweep *sweep, size_t parts)
{
    size_t usual = usual_counts(sweep).count;
    struct rm_counts rest = { sweep->counts.items + usual, sweep->counts.count - usual };

    if (rest.count) {
        struct rm_fit fit = fit_so_far(pairs, sweep, 1, sweep->usual_end);

        rest.count *= fit.knee.qps < 0 || fit.knee.qps > sweep->usual_end / 2;
        rm_fit_clear(&fit);
    }
    add_round(pairs, sweep, rest, parts, 0);
}

/* Adds a count past the knee with half of the threads, or with two in place of one. */
static void add_check(struct rm_host_pairs *pairs, const struct rm_sweep *sweep, size_t parts,
                      int round)
{
    struct rm_fit fit = fit_so_far(pairs, sweep, round, INT_MAX);
    struct rm_sweep check = *sweep;
    double reach =
        sweep->level.cpu_limited && sweep->level.threads > 1 ? cpu_limited_reach : check_reach;
    int64_t qps = 0;
    int used = 1;

    for (size_t i = 0; fit.knee.qps > 0 && i < fit.point_count; i++)
        if (qps <= fit.knee.qps || fit.points[i].qps <= reach * fit.knee.qps)
            qps = fit.points[i].qps;
    for (const struct rm_sample *s = NULL; (s = rm_host_pairs_next(pairs, NULL, s));)
        used = s->qps == qps ? RM_MAX(used, s->threads) : used;
    check.kind = RM_SWEEP_CHECK;
    check.level.threads = used > 1 ? (used + 1) / 2 : RM_MIN(2, check.level.window / check.burst);
    add_round(pairs, &check, (struct rm_counts){ &qps, qps > 0 }, parts, round);
    rm_fit_clear(&fit);
}

/* Adds a count for each part, at even ratios across the gap that holds the knee. */
static void add_near_knee(struct rm_host_pairs *pairs, const struct rm_sweep *sweep, size_t parts,
                          int round)
{
    struct rm_counts counts = { rm_alloc(parts, sizeof(*counts.items)) };
    struct rm_fit fit = fit_so_far(pairs, sweep, sweep->bisections ? round : 0, INT_MAX);

    for (size_t part = 1; part <= parts; part++) {
        int next = rm_fit_next_qps(&fit, (double)part / (double)(parts + 1));

        if (next && (!counts.count || next > counts.items[counts.count - 1]))
            counts.items[counts.count++] = next;
    }
    add_round(pairs, sweep, counts, parts, round);
    rm_fit_clear(&fit);
    free(counts.items);
}

/* All sweeps take as many rounds as the longest, so that their hosts close their QPs at one time.
 */
bool rm_sweeps_run(struct rm_host_pairs *pairs, const struct rm_sweep *sweeps, size_t count,
                   struct rm_error *err)
{
    size_t parts = count_parts(pairs, sweeps, count);
    int bisections = 0, round = 1;

    for (size_t i = 0; i < count; i++) {
        add_round(pairs, &sweeps[i], usual_counts(&sweeps[i]), parts, 0);
        bisections = RM_MAX(bisections, sweeps[i].bisections);
    }

    bool ok = rm_host_pairs_run_steps(pairs, err);

    for (size_t i = 0; ok && i < count; i++)
        add_largest(pairs, &sweeps[i], parts);
    ok = ok && rm_host_pairs_run_steps(pairs, err) &&
         measure_limit(pairs, sweeps, count, parts, err);
    for (; ok && (round - 1) * log2((double)parts + 1) < bisections; round++) {
        for (size_t i = 0; i < count; i++)
            add_near_knee(pairs, &sweeps[i], parts, round);
        ok = rm_host_pairs_run_steps(pairs, err);
    }
    if (ok && sweeps->checked)
        add_check(pairs, sweeps, parts, round);
    return ok && rm_host_pairs_run_steps(pairs, err);
}
