#include "probes/msgrate/calibration.h"

#include <math.h>
#include <stdlib.h>

#include "base/alloc.h"

enum {
    MOST_THREADS = 64,
    QPS_PER_THREAD = 4, /* past the rise of the curve, and far below any knee */
    WINDOW_PER_THREAD = 128,
    SOFTWARE_WINDOW_PER_THREAD = 32,
    WINDOW_DOUBLINGS = 3,
    TRIES = 2,      /* noise only lowers a rate, so the best try counts */
    MANY_PAIRS = 8, /* their median is steady after one short try, and more would add nothing */
};

static const double worthwhile_gain = 1.05;
static const double longest_try_s = 0.2, short_try_s = 0.03;

struct calibration {
    struct rm_host_pairs *pairs;
    const struct rm_flow *flows;
    struct rm_error *err;
    double *first_rates; /* by host pair; 0 before its first try */
    bool failed;
    int threads_given; /* the fewest that a host could supply in the last try */
};

static int first_window(const struct calibration *state, int threads)
{
    int each =
        rm_host_pairs_are_software(state->pairs) ? SOFTWARE_WINDOW_PER_THREAD : WINDOW_PER_THREAD;

    return threads * RM_MAX(each, 4 * state->flows[0].load.burst);
}

/* The median over the host pairs of the rate as a multiple of the pair's first, or NaN. */
static double try_once(struct calibration *state, int threads, int window)
{
    struct rm_host_pairs *pairs = state->pairs;
    struct rm_flow flows[MANY_PAIRS];
    struct rm_host_pair *owners[MANY_PAIRS];
    struct rm_values rates = { 0 };
    size_t count = 0;

    for (size_t i = 0; i < pairs->total && count < MANY_PAIRS; i++) {
        struct rm_flow flow = state->flows[i];

        flow.load.threads = threads;
        flow.load.window = window;
        flow.load.qps = RM_MIN(threads * QPS_PER_THREAD, pairs->items[i].qp_limit);
        flow.load.duration_s =
            fmin(flow.load.duration_s, pairs->total < MANY_PAIRS ? longest_try_s : short_try_s);
        flow.load.warmup_s = fmin(flow.load.warmup_s, flow.load.duration_s / 4);
        if (!pairs->items[i].failed_count && !rm_host_pair_is_lost(pairs, &pairs->items[i])) {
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
        state->failed |= !rm_host_pair_handle_failure(pairs, owners[i], &flows[i], state->err);
    }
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

static void find_threads(struct calibration *state, struct rm_load_level *level)
{
    double best = 0;

    level->threads = 1;
    for (int threads = 1; threads <= MOST_THREADS; threads *= 2) {
        double rate =
            try_level(state, threads, level->window ? level->window : first_window(state, threads));
        bool short_of_cores = state->threads_given < threads;

        if (short_of_cores && state->threads_given <= level->threads)
            break;
        if (!(rate > best * worthwhile_gain)) {
            /*
             * A thread slows as its QPs outgrow the CPU's caches, which would look like the NIC's
             * knee. For headroom, keep this last doubling of threads unless it cut the rate.
             */
            if (rate * worthwhile_gain > best && !rm_host_pairs_are_software(state->pairs))
                level->threads = state->threads_given;
            return;
        }
        best = rate;
        level->threads = state->threads_given;
        if (short_of_cores)
            break;
    }
    level->cpu_limited = true;
}

static void find_window(struct calibration *state, struct rm_load_level *level)
{
    level->window = first_window(state, level->threads);

    double best = try_level(state, level->threads, level->window);

    for (int i = 0; i < WINDOW_DOUBLINGS; i++) {
        double rate = try_level(state, level->threads, 2 * level->window);

        if (!(rate > best * worthwhile_gain))
            return;
        best = rate;
        level->window *= 2;
    }
}

bool rm_calibrate(struct rm_host_pairs *pairs, const struct rm_flow *flows,
                  struct rm_load_level *level, struct rm_error *err)
{
    struct calibration state = { pairs, flows, err, rm_alloc(pairs->total, sizeof(double)) };

    if (!level->threads)
        find_threads(&state, level);
    if (!level->window)
        find_window(&state, level);
    free(state.first_rates);
    return !state.failed && rm_session_release(pairs->session, err);
}
