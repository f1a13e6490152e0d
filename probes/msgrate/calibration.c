/*
 * Doubles the threads, and then the window, until the rate gains under 5%. A thread posts more
 * slowly to many QPs, so both are tried again at 1,024 QPs, where more threads must gain 11%.
 *
 * If the cores run out first, the knee is found at too many QPs. A rehearsal of azure-ndv2 shows
 * it: 20 cores post 132 M msg/s of the NIC's 152, and the knee is found near 1,820 QPs, where the
 * NIC's own is at 1,461.
 */
#include "probes/msgrate/calibration.h"

#include <math.h>
#include <stdlib.h>

#include "base/alloc.h"
#include "model/knee.h"

enum {
    MOST_THREADS = 64,
    QPS_PER_THREAD = 4, /* past the rise of the curve, and far below any knee */
    MANY_QPS =
        1024, /* where a loop has slowed, and a ConnectX-7 has not; each try opens them anew */
    WINDOW_PER_THREAD = 128,
    GPU_WINDOW_PER_THREAD = 512, /* such a thread is a block, which posts 128 chains at a time */
    SOFTWARE_WINDOW_PER_THREAD = 32,
    WINDOW_DOUBLINGS = 3,
    TRIES = 2,      /* noise only lowers a rate, so the best try counts */
    MANY_PAIRS = 8, /* their median is steady after one short try, and more would add nothing */
};

static const double worthwhile_gain = 1.05;
static const double clear_gain = 1 / RM_KNEE_KEEPS; /* a smaller loss cannot look like a knee */
static const double longest_try_s = 0.2, short_try_s = 0.03;

struct calibration {
    struct rm_host_pairs *pairs;
    const struct rm_flow *flows;
    struct rm_error *err;
    double *first_rates;        /* by host pair; 0 before its first try */
    struct rm_load_level fixed; /* by the caller */
    int qps;                    /* of each try; 0 for a few to each thread */
    bool failed;
    int threads_given;  /* the fewest that a host could supply in the last try */
    int first_threads;  /* of the first try at these QPs; the host need not run more */
    int threads_worked; /* the most that gave a rate at these QPs */
};

static int window_for(const struct calibration *state, const struct rm_load_level *level,
                      int threads)
{
    const struct rm_load *load = &state->flows[0].load;
    int each = load->poster == RM_POSTER_GPU              ? GPU_WINDOW_PER_THREAD
               : rm_host_pairs_are_software(state->pairs) ? SOFTWARE_WINDOW_PER_THREAD
                                                          : WINDOW_PER_THREAD;

    return state->fixed.window ? state->fixed.window
                               : RM_MAX(level->window, threads * RM_MAX(each, 4 * load->burst));
}

/* The sweep does not try a failed path again, so the failure is recorded here. */
static bool handle_failure(struct calibration *state, struct rm_host_pair *pair,
                           const struct rm_flow *flow)
{
    struct rm_session *session = state->pairs->session;
    struct rm_sample failure = rm_session_sample(session, flow);
    bool kept = flow->outcome.status == RM_FLOW_CORRUPT ||
                (failure.error && state->fixed.threads && state->fixed.window);

    return (!kept || rm_session_record(session, &failure, flow->outcome.status, state->err)) &&
           rm_host_pair_handle_failure(state->pairs, pair, flow, state->err);
}

/* The median over the host pairs of the rate as a multiple of the pair's first, or NaN. */
static double try_once(struct calibration *state, int threads, int window)
{
    struct rm_host_pairs *pairs = state->pairs;
    struct rm_flow flows[MANY_PAIRS];
    struct rm_host_pair *owners[MANY_PAIRS];
    struct rm_values rates = { 0 };
    size_t count = 0;

    state->first_threads = state->first_threads ? state->first_threads : threads;
    for (size_t i = 0; i < pairs->total && count < MANY_PAIRS; i++) {
        struct rm_flow flow = state->flows[i];

        flow.load.threads = threads;
        flow.load.window = window;
        flow.load.tentative = threads > state->first_threads;
        flow.load.qps =
            RM_MIN(state->qps ? state->qps : threads * QPS_PER_THREAD, pairs->items[i].qp_limit);
        flow.load.duration_s =
            fmin(flow.load.duration_s, pairs->total < MANY_PAIRS ? longest_try_s : short_try_s);
        flow.load.warmup_s = fmin(flow.load.warmup_s, flow.load.duration_s / 4);
        if (!pairs->items[i].failed_count && !rm_host_pairs_gave_up(pairs, &flow.load) &&
            !rm_host_pair_is_lost(pairs, &pairs->items[i])) {
            owners[count] = &pairs->items[i];
            flows[count++] = flow;
        }
    }
    state->failed |= !rm_host_pairs_run_flows(pairs, flows, count, state->err);
    state->threads_given = threads;
    for (size_t i = 0; !state->failed && i < count; i++) {
        if (flows[i].outcome.status == RM_FLOW_OK) {
            double *first = &state->first_rates[owners[i] - pairs->items];

            *first = *first > 0 ? *first : flows[i].outcome.msgs_per_s;
            rm_values_add(&rates, flows[i].outcome.msgs_per_s / *first);
            state->threads_given = RM_MIN(state->threads_given, flows[i].outcome.threads);
        }
        state->failed |= !handle_failure(state, owners[i], &flows[i]);
    }
    if (rates.count)
        state->threads_worked = RM_MAX(state->threads_worked, state->threads_given);
    else if (count && flows->load.tentative)
        state->threads_given = state->threads_worked;
    return rm_values_take_median(&rates);
}

static double try_level(struct calibration *state, int threads, int window)
{
    int tries = state->pairs->total < MANY_PAIRS ? TRIES : 1;
    double best = NAN;

    for (int i = 0; i < tries && !state->failed; i++)
        best = fmax(best, try_once(state, threads, window));
    return best;
}

/* Starts from half of the threads found so far, so that half will do for the check of a knee. */
static void find_threads(struct calibration *state, struct rm_load_level *level)
{
    double best = 0, gain = state->qps ? clear_gain : worthwhile_gain;
    int reached = 0;
    bool rising = true;

    level->threads = RM_MAX(level->threads, 1);
    for (int threads = (level->threads + 1) / 2; threads <= MOST_THREADS; threads *= 2) {
        double rate = try_level(state, threads, window_for(state, level, threads));
        int given = state->threads_given;

        if (given <= reached)
            break;
        /* For headroom, even a doubling that gains nothing is kept, unless it cuts the rate. */
        if (rate * gain > best && (rate > best * gain || !rm_host_pairs_are_software(state->pairs)))
            level->threads = RM_MAX(level->threads, given);
        if (!(rate > best * gain))
            return;

        /* At the CPU's limit the rate follows the threads. Half of that gain is beyond noise. */
        rising = !reached || rate > best * sqrt((double)given / reached);
        best = rate;
        reached = given;
        if (given < threads)
            break;
    }
    level->cpu_limited = rising;
}

/* Whether twice the user's threads gain. Where the host has no more, whether half of them lose. */
static bool are_too_few(struct calibration *state, const struct rm_load_level *level)
{
    double rate = try_level(state, level->threads, level->window);
    int given = state->threads_given;
    double more = try_level(state, 2 * given, window_for(state, level, 2 * given));

    if (state->threads_given > given)
        return more > rate * clear_gain;
    return rate > (given > 1 ? clear_gain * try_level(state, given / 2, level->window) : 0);
}

static bool is_too_small(struct calibration *state, const struct rm_load_level *level)
{
    double rate = try_level(state, level->threads, level->window);

    return try_level(state, level->threads, 2 * level->window) > rate * M_SQRT2;
}

static void find_window(struct calibration *state, struct rm_load_level *level)
{
    level->window = window_for(state, level, level->threads);

    double best = try_level(state, level->threads, level->window);

    for (int i = 0; i < WINDOW_DOUBLINGS; i++) {
        double rate = try_level(state, level->threads, 2 * level->window);

        if (!(rate > best * worthwhile_gain))
            return;
        best = rate;
        level->window *= 2;
    }
}

static void find_level(struct calibration *state, struct rm_load_level *level)
{
    if (!state->fixed.threads && !level->cpu_limited)
        find_threads(state, level);
    if (!state->fixed.window)
        find_window(state, level);
    if (level->cpu_limited || rm_host_pairs_are_software(state->pairs))
        return;
    level->small_window = state->fixed.window && is_too_small(state, level);
    level->cpu_limited = level->small_window || (state->fixed.threads && are_too_few(state, level));
}

bool rm_calibrate(struct rm_host_pairs *pairs, const struct rm_flow *flows,
                  struct rm_load_level *level, struct rm_error *err)
{
    struct calibration state = { pairs, flows, err, rm_alloc(pairs->total, sizeof(double)),
                                 *level };

    find_level(&state, level);
    state.first_threads = state.threads_worked = 0;
    state.qps = RM_MIN(MANY_QPS, flows[0].load.qps);
    if (state.qps > 2 * level->threads * QPS_PER_THREAD && !rm_host_pairs_are_software(pairs))
        find_level(&state, level);
    free(state.first_rates);
    return !state.failed && rm_session_release(pairs->session, err);
}
