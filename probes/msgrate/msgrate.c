/*
 * A NIC's message rate against its active QP count, on the first of --nics.
 *
 * 1. calibration.c finds the threads and the window that load the NIC. Both then stay fixed.
 * 2. sweep.c measures 1, 2, 4, ... QPs, two-way, because one-way traffic hides the knee.
 * 3. It fits the curve, and bisects the gap that holds the knee.
 * 4. It measures once past the knee with half the threads and the same window. From that the fit
 * decides whether the knee is the NIC's or the posting loop's.
 *
 * Opening and closing QPs cannot be shared among host pairs: for 16,384 it is 25 s of each sweep,
 * at the simulator's assumed costs. So without --max-qps a campaign ends some sweeps sooner, if the
 * knee lies below half of that end.
 *
 * The full preset then changes one thing at a time: see `experiments`. arXiv:2610.01380 does not
 * say whether its two directions share QPs. The main sweep shares them and the variant `paper` does
 * not, so the two bracket it. A sweep that a GPU posts runs none of the experiments.
 */
#include <limits.h>
#include <math.h>
#include <stdlib.h>

#include "base/alloc.h"
#include "base/text.h"
#include "base/units.h"
#include "probes/msgrate/sweep.h"
#include "probes/probe.h"

enum { MAX_QPS = 16384, SOFTWARE_MAX_QPS = 256, BISECTIONS = 5, EXPERIMENT_BISECTIONS = 3 };

/* Where a campaign's sweeps usually end: quick's, and those that full runs after the others. */
enum { QUICK_END_QPS = 8192, LATE_END_QPS = 4096 };

struct options {
    struct rm_counts qps;
    int max_qps, threads, window, burst;
    int64_t size_bytes;
    enum rm_op op;
    int two_way, gpu_posts;
    bool optional; /* a failure is only a warning */
};

#define OPTION(name, kind, member) RM_OPTION(name, kind, struct options, member)

static const struct rm_option campaign_options[] = {
    { OPTION("qps", COUNTS, qps), .value = "LIST", .min = 1, .max = RM_READING_MAX_QPS,
      .help = "Measure these QP counts, instead of the adaptive sweep." },
    { OPTION("max-qps", INT, max_qps), .value = "N", .min = 1, .max = RM_READING_MAX_QPS,
      .help = "End the adaptive sweep here. Default: 16384, or 256 on software RDMA." },
    { OPTION("threads", INT, threads), .value = "N", .min = 1, .max = 1024,
      .help = "Post from this many threads. Default: as many as it takes to load the NIC." },
    { 0 },
};

static const struct rm_option option_table[] = {
    { OPTION("size", SIZE, size_bytes), .value = "BYTES", .preset = "8", .min = 1, .max = 1 << 30,
      .help = "The size of a message." },
    { OPTION("window", INT, window), .value = "N", .min = 1, .max = 1 << 20,
      .help = "Keep this many messages outstanding in all. Default: as many as load the NIC." },
    { OPTION("burst", INT, burst), .value = "N", .preset = "1", .min = 1, .max = 8192,
      .help = "Messages posted to one QP at a time, as one chain. QPs take turns." },
    { OPTION("op", CHOICE, op), .preset = "write",
      .choices = (const char *const[]){ "write", "read", NULL }, .help = "The RDMA operation." },
    { OPTION("direction", CHOICE, two_way), .preset = "two-way",
      .choices = (const char *const[]){ "one-way", "two-way", NULL },
      .help = "Whether the NIC also receives. One-way traffic may show no knee." },
    { OPTION("poster", CHOICE, gpu_posts), .preset = "cpu",
      .choices = (const char *const[]){ "cpu", "gpu", NULL },
      .help = "Who posts. gpu is experimental: a kernel on the GPU nearest the NIC, on mlx5." },
    { 0 },
};

/* Each changes one thing about the main sweep. Zero leaves a member as it is. */
static const struct experiment {
    const char *id, *words;
    enum rm_sweep_kind kind;
    bool other_direction, other_op;
    int burst;
    int64_t size_bytes;
} experiments[] = {
    { "direction", "With the other direction of traffic", .other_direction = true },
    { "burst", "With bursts of 16 messages", .burst = 16 },
    { "size-256", "With 256 B messages", .size_bytes = 256 },
    { "size-4096", "With 4 KiB messages", .size_bytes = 4096 },
    { "op", "With the other operation", .other_op = true },
    { RM_VARIANT_IDLE, "With 64 active QPs and a rising number of idle ones", RM_SWEEP_IDLE },
    { "paper-one-way", "Repeating the published experiment with one sender", RM_SWEEP_PAPER },
    { RM_VARIANT_PAPER,
      "Repeating the published experiment with two senders, and counting the QPs of both",
      RM_SWEEP_PAPER, .other_direction = true },
    { RM_VARIANT_PEERS, "Over several peers", RM_SWEEP_PEERS },
};

/* A baseline of 64 QPs, then the QPs per direction in arXiv:2610.01380's host-verbs experiment. */
static int64_t paper_counts[] = { 64, 256, 512, 1024, 2048, 4096, 7168 };

/* The main sweep, which has no experiment's id, and then those of the full preset. */
struct plan {
    struct rm_sweep sweeps[1 + RM_COUNT(experiments)];
    struct experiment experiments[1 + RM_COUNT(experiments)];
    size_t count;
    bool hurried; /* it is a campaign's, and the user chose no counts and no end */
};

/* A resumed sweep keeps the threads and window that it began with. */
static void recall_level(const struct rm_host_pairs *pairs, struct rm_load_level *level)
{
    for (const struct rm_sample *s = NULL; (s = rm_host_pairs_next(pairs, NULL, s));) {
        level->threads = RM_MAX(level->threads, s->threads);
        level->window = RM_MAX(level->window, s->window);
        level->cpu_limited |= s->cpu_limited;
    }
}

static bool find_level(struct rm_host_pairs *pairs, struct rm_sweep *sweep, struct rm_error *err)
{
    bool fixed = sweep->level.threads > 0;
    struct rm_flow *flows = rm_alloc(pairs->total, sizeof(*flows));
    int64_t largest = rm_largest_count(sweep->counts);

    for (size_t i = 0; i < pairs->total; i++)
        flows[i] = rm_sweep_flow(pairs, &pairs->items[i], sweep, (int)largest);
    recall_level(pairs, &sweep->level);

    /* With too few counts for a knee, the user's own threads and window need no check. */
    bool given = fixed && sweep->level.window && sweep->counts.count < RM_KNEE_MIN_COUNTS;
    bool found = given || rm_host_pairs_next(pairs, NULL, NULL) ||
                 rm_calibrate(pairs, flows, &sweep->level, err);
    struct rm_note note = rm_note_warning(RM_ID_CPU_LIMITED);

    free(flows);
    if (!found || !sweep->level.cpu_limited || rm_host_pairs_are_software(pairs))
        return found;
    if (sweep->level.small_window) {
        note.finding.remedy = "Raise --window or leave it out.";
        return rm_session_note(pairs->session, note, err,
                               "%sThe window of %d was the limit: twice that raised the rate, so "
                               "the real knee may lie at fewer QPs.",
                               sweep->gpu_posts ? RM_GPU_POSTED : "", sweep->level.window);
    }
    note.finding.remedy =
        fixed ? "Raise --threads or leave it out, or post in chains with --burst."
              : "Give the job more cores on the NIC's NUMA node, or post in chains with --burst.";
    return rm_session_note(pairs->session, note, err,
                           "%sThe CPU may be the limit, so the real knee may lie at fewer QPs. The "
                           "rate had not levelled off at %d thread%s, the most that %s.",
                           sweep->gpu_posts ? RM_GPU_POSTED : "", sweep->level.threads,
                           rm_plural((size_t)sweep->level.threads),
                           fixed ? "--threads allows" : "the host could give");
}

/* The powers of two up to the sweep's end, and the end itself. The caller frees the items. */
static struct rm_counts make_grid(const struct rm_host_pairs *pairs, const struct options *options)
{
    int end = rm_host_pairs_are_software(pairs) ? SOFTWARE_MAX_QPS : MAX_QPS;
    struct rm_counts grid = { 0 };

    end = options->max_qps ? options->max_qps : end;
    for (int64_t qps = 1; qps < end; qps *= 2)
        *RM_APPEND(grid.items, grid.count) = qps;
    *RM_APPEND(grid.items, grid.count) = end;
    return grid;
}

static bool conclude_unfitted(struct rm_host_pairs *pairs, const struct rm_sweep *sweep,
                              struct rm_error *err)
{
    size_t count;
    struct rm_reading *readings = rm_sweep_readings(pairs, sweep, INT_MAX, &count), best = { 0 };

    for (size_t i = 0; i < count; i++)
        if (readings[i].rate > best.rate)
            best = readings[i];
    free(readings);
    return !count ||
           rm_host_pairs_conclude(
               pairs, "rate", (struct rm_interval){ best.rate, NAN, NAN }, err,
               "%sThe best rate was %s, at %s QP%s. Measure at least %d QP counts "
               "to find a knee.",
               sweep->gpu_posts ? RM_GPU_POSTED : "", rm_show_rate(best.rate).text,
               rm_show_count(best.qps).text, rm_plural((size_t)best.qps), RM_KNEE_MIN_COUNTS);
}

static bool conclude_fitted(struct rm_host_pairs *pairs, const struct rm_curve *curve,
                            const char *id, const char *words, const char *advice,
                            struct rm_error *err)
{
    const struct rm_fit *fit = &curve->fit;
    const char *label = curve->conditions.experimental ? RM_GPU_POSTED : "";
    const struct rm_point *last = &fit->points[fit->point_count - 1];
    struct rm_interval knee = { fit->knee.qps, fit->knee.low,
                                fit->knee.high < 0 ? NAN : (double)fit->knee.high };

    if (fit->knee.qps < 0)
        return rm_host_pairs_conclude(pairs, id, (struct rm_interval){ NAN, NAN, NAN }, err,
                                      "%s%s, the rate peaks at %s and has no knee up to %s QPs.",
                                      label, words, rm_show_rate(fit->peak_rate).text,
                                      rm_show_count(last->qps).text);
    return rm_host_pairs_conclude(
        pairs, id, knee, err,
        "%s%s, the rate peaks at %s, has its knee at %s QPs and keeps %.0f%% at %s%s.", label,
        words, rm_show_rate(fit->peak_rate).text, rm_show_count(fit->knee.qps).text,
        100 * rm_fit_rate(fit, last->qps) / fit->peak_rate, rm_show_count(last->qps).text, advice);
}

static bool conclude(struct rm_host_pairs *pairs, const struct rm_model *model,
                     const struct rm_sweep *sweep, const struct experiment *experiment,
                     struct rm_error *err)
{
    bool alone = pairs->items[0].host == pairs->items[0].peer;
    const char *advice = alone ? ". Such QPs cross no cable: run on two hosts for a budget"
                               : ": keep a job's active QPs per NIC below the knee";
    const struct rm_curve *curve = rm_sweep_curve(pairs, sweep, model);
    const char *words = experiment->id ? experiment->words
                        : alone        ? "With each QP connected to itself"
                                       : "Between hosts";

    if (curve && curve->disturbed)
        return rm_session_note(pairs->session, rm_note_warning(RM_ID_DISTURBED_PROBE), err,
                               "%s, the msgrate probe has no result: its repeats disagree, perhaps "
                               "because of other jobs' traffic.",
                               words);
    if (!experiment->id && !rm_sweep_warn_of_slow_pairs(pairs, sweep, err))
        return false;
    if (!curve)
        return experiment->id || conclude_unfitted(pairs, sweep, err);
    if (experiment->id)
        return conclude_fitted(pairs, curve, experiment->id, words, "", err);

    const struct rm_knee_doubt *doubt = &rm_knee_doubts[curve->knee_owner];

    if (doubt->id)
        return conclude_fitted(pairs, curve, "knee", words, doubt->ending, err) &&
               rm_session_note(pairs->session, rm_note_warning(doubt->id), err, "%s%s",
                               sweep->gpu_posts ? RM_GPU_POSTED : "", doubt->warning);
    return conclude_fitted(pairs, curve, "knee", words,
                           rm_host_pairs_are_software(pairs) ? "" : advice, err);
}

/* The published experiment has one sender, then two, with separate QPs for each direction. */
static void follow_paper(struct rm_sweep *sweep, bool two_way)
{
    int64_t max_qps = sweep->counts.items[sweep->counts.count - 1];

    sweep->op = RM_OP_WRITE;
    sweep->two_way = two_way;
    sweep->size_bytes = 8;
    sweep->burst = 1;
    sweep->counts = (struct rm_counts){ paper_counts, RM_COUNT(paper_counts) };
    while (sweep->counts.count && 2 * paper_counts[sweep->counts.count - 1] > max_qps)
        sweep->counts.count--;
}

static bool plan_experiment(struct rm_host_pairs *pairs, struct plan *plan,
                            struct experiment experiment, struct rm_error *err)
{
    struct rm_sweep sweep = plan->sweeps[0];

    if (experiment.kind == RM_SWEEP_PEERS && rm_sweep_peer_count(pairs) < 2)
        return rm_host_pairs_skip(pairs, "peers", "The sweep over several peers",
                                  "it needs three healthy hosts", err);
    if (experiment.kind == RM_SWEEP_PAPER && pairs->items[0].host == pairs->items[0].peer)
        return rm_host_pairs_skip(pairs, "paper", "The published experiment", "it needs two hosts",
                                  err);
    sweep.kind = experiment.kind;
    sweep.checked = false;
    sweep.usual_end = sweep.kind == RM_SWEEP_PEERS && plan->hurried ? LATE_END_QPS : 0;
    sweep.repeats = rm_sweep_repeats(pairs, 3);
    sweep.duration_s = rm_session_duration_s(pairs->session, 0.25, 0.25);
    sweep.burst = experiment.burst ? experiment.burst : sweep.burst;
    sweep.size_bytes = experiment.size_bytes ? experiment.size_bytes : sweep.size_bytes;
    sweep.bisections =
        sweep.kind == RM_SWEEP_IDLE || sweep.kind == RM_SWEEP_PAPER ? 0 : EXPERIMENT_BISECTIONS;
    if (sweep.kind == RM_SWEEP_PAPER) {
        follow_paper(&sweep, experiment.other_direction);
    } else if (experiment.other_direction) {
        sweep.two_way = !sweep.two_way;
        experiment.words = sweep.two_way ? "With two-way traffic" : "With one-way traffic";
    } else if (experiment.other_op) {
        sweep.op = sweep.op == RM_OP_READ ? RM_OP_WRITE : RM_OP_READ;
        experiment.words = sweep.op == RM_OP_READ ? "With reads" : "With writes";
    }
    plan->sweeps[plan->count] = sweep;
    plan->experiments[plan->count++] = experiment;
    return true;
}

static bool run_sweeps(struct rm_host_pairs *pairs, const struct plan *plan, size_t first,
                       size_t end, struct rm_error *err)
{
    bool ok = true;

    for (size_t i = first; i < end; i++)
        if (plan->sweeps[i].kind == RM_SWEEP_IDLE)
            ok = rm_session_release(pairs->session, err);
    if (!ok || !rm_sweeps_run(pairs, &plan->sweeps[first], end - first, err))
        return false;
    if (plan->sweeps[first].gpu_posts && pairs->first_error.status != RM_OK)
        return true;

    struct rm_model *model = rm_model_fit_run(pairs->session->run, err);

    ok = model != NULL;
    for (size_t i = first; ok && i < end; i++)
        ok = conclude(pairs, model, &plan->sweeps[i], &plan->experiments[i], err);
    rm_model_destroy(model);
    return ok;
}

static bool measure(struct rm_host_pairs *pairs, const void *values, struct rm_error *err)
{
    const struct options *options = values;
    const struct rm_session *session = pairs->session;

    for (size_t i = 0; options->gpu_posts && i < 2 * pairs->count; i++) {
        const struct rm_host_pair *site = &pairs->items[i / 2];
        const char *reason = rm_session_no_gpu(session, i % 2 ? site->peer : site->host);

        if (reason)
            return rm_host_pairs_skip(pairs, "gpu-poster", "The experimental GPU-posted sweep",
                                      reason, err);
    }

    struct rm_counts grid = make_grid(pairs, options);
    bool adaptive = !options->qps.count, full = adaptive && session->preset == RM_PRESET_FULL;
    struct plan plan = { .count = 1,
                         .hurried = session->in_campaign && adaptive && !options->max_qps };
    int usual_end = options->gpu_posts ? LATE_END_QPS : full ? 0 : QUICK_END_QPS;

    plan.sweeps[0] = (struct rm_sweep){
        .op = options->op,
        .two_way = options->two_way,
        .gpu_posts = options->gpu_posts,
        .size_bytes = options->size_bytes,
        .burst = options->burst,
        .repeats = rm_sweep_repeats(
            pairs, rm_host_pairs_are_software(pairs) && session->preset == RM_PRESET_QUICK ? 3 : 5),
        .duration_s = rm_session_duration_s(session, 0.25, 0.5),
        .level = { options->threads, options->window },
        .counts = adaptive ? grid : options->qps,
        .usual_end = plan.hurried ? usual_end : 0,
        .checked = !rm_host_pairs_are_software(pairs),
        .bisections = adaptive ? BISECTIONS : 0,
        .adaptive = adaptive,
    };

    bool ok = find_level(pairs, &plan.sweeps[0], err);

    for (size_t i = 0; ok && full && !options->gpu_posts && i < RM_COUNT(experiments); i++)
        ok = plan_experiment(pairs, &plan, experiments[i], err);
    for (size_t first = 0, end; ok && first < plan.count; first = end) {
        end = first + rm_sweeps_at_once(pairs, &plan.sweeps[first], plan.count - first);
        ok = run_sweeps(pairs, &plan, first, end, err);
    }
    free(grid.items);
    if (ok && options->optional && pairs->first_error.status != RM_OK) {
        ok = rm_session_note(pairs->session, rm_note_warning(RM_ID_GPU_POSTER_FAILED), err,
                             "The experimental GPU-posted sweep failed: %s%s",
                             pairs->first_error.text, rm_full_stop(pairs->first_error.text));
        pairs->first_error.status = RM_OK;
    }
    return ok;
}

static bool run(struct rm_session *session, const void *values, struct rm_error *err)
{
    const struct options *options = values;

    if (options->window && options->window < options->burst * RM_MAX(options->threads, 1))
        return rm_reject(err, "--window %d is too small: each thread needs room for a burst of %d",
                         options->window, options->burst);
    return rm_host_pairs_measure(session, options, measure, err);
}

const struct rm_probe rm_msgrate_probe = {
    .name = RM_PROBE_MSGRATE,
    .summary = "a NIC's message rate against its active QP count",
    .description =
        "Finds how many threads and outstanding messages load the NIC, holds both fixed, "
        "and measures powers of two in shuffled order, then bisects around the knee. "
        "A knee is the NIC's only if the rate past it holds with half the threads. "
        "On one host, each QP is connected to itself. The full preset repeats the sweep "
        "with another direction, burst, size and operation, with idle QPs and over "
        "several peers.",
    .example = "mpirun -H node1,node2 railmap-probe msgrate --nic mlx5_ib0 -o runs/knee\n"
               "railmap-probe msgrate --qps 1,64,4096 --size 256",
    .options = option_table,
    .campaign_options = campaign_options,
    .options_size = sizeof(struct options),
    .run = run,
};

/* It takes msgrate's counts, and calibrates its own threads. */
static bool run_on_gpu(struct rm_session *session, const void *values, struct rm_error *err)
{
    struct options options = *(const struct options *)values;

    options.threads = 0;
    options.gpu_posts = true;
    options.optional = session->in_campaign;
    return run(session, &options, err);
}

const struct rm_probe rm_gpurate_probe = {
    .name = RM_PROBE_GPURATE,
    .summary = "msgrate's sweep, posted by a GPU (experimental)",
    .description = "The last step of the full preset, where its failure is only a warning. "
                   "`msgrate --poster gpu` is the same sweep, with options.",
    .example = "mpirun -H node1,node2 railmap-probe gpurate --nic mlx5_ib0",
    .run = run_on_gpu,
};
