/*
 * Measures the plan's gain. A process binds and starts MPI once, so each sample is a new launch.
 * The gain is the ratio of the geometric means of the planned and unplanned launches, with Welch's
 * 95% interval. The plan helps, or hurts, only if that interval leaves out 1.
 */
#include <math.h>
#include <stdlib.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/json.h"
#include "base/stats.h"
#include "base/text.h"
#include "base/units.h"
#include "campaign/collective/child.h"
#include "campaign/collective/collective.h"
#include "campaign/collective/launch.h"

struct options {
    const char *output, *plan;
    int64_t size_bytes;
    int op;
    enum rm_collective_library library;
    double duration_s, timeout_s;
    int repeats;
    bool cpu_only, json;
};

#define OPTION(name, kind, member) RM_OPTION(name, kind, struct options, member)

static const struct rm_option option_table[] = {
    { OPTION("output", TEXT, output), .letter = 'o', .value = "RUN",
      .help = "Add the samples to this run, which is created if it is new." },
    { OPTION("plan", TEXT, plan), .value = "FILE",
      .help = "The plan.json to try, at this path on every host. Without it, each host plans." },
    { OPTION("cpu-only", FLAG, cpu_only), .help = "Place the ranks as a job that uses no GPU." },
    { OPTION("size", SIZE, size_bytes), .value = "BYTES", .preset = "16M", .min = 1,
      .max = RM_COLLECTIVE_MAX_BYTES, .help = "A rank's whole buffer." },
    { OPTION("op", CHOICE, op), .preset = "allreduce",
      .choices = (const char *const[]){ "allreduce", "alltoall", NULL }, .help = "The operation." },
    { OPTION("library", CHOICE, library), .preset = "all", .choices = rm_collective_library_choices,
      .help = "MPI in host memory, or NCCL in GPU memory. With all, NCCL runs where it can." },
    { OPTION("duration", TIME, duration_s), .value = "TIME", .preset = "1", .min = 1e-3,
      .help = "The length of one sample." },
    { OPTION("repeats", INT, repeats), .value = "N", .preset = "6", .min = 2, .max = 1000,
      .help = "Launches of each kind." },
    { OPTION("timeout", TIME, timeout_s), .value = "TIME", .preset = "5m", .min = 1,
      .help = "Stop a launch that takes this much longer than its samples." },
    { OPTION("json", FLAG, json), .help = "Print one JSON document." },
    { 0 },
};

enum launch_kind { UNPLANNED, PLANNED, WITHOUT_TCP };

static const char *const variants[] = { RM_VARIANT_UNPLANNED, RM_VARIANT_PLANNED,
                                        RM_VARIANT_NO_TCP };

struct gain {
    const struct options *options;
    const struct rm_words *launcher;
    struct rm_run *run;
    struct rm_run_mark since;
    struct rm_names strings;
    int64_t hosts;
    bool faulty;
};

static void add_words(struct gain *gain, struct rm_words *line, const char *const *words)
{
    for (; *words; words++)
        *RM_APPEND(line->items, line->count) = (char *)rm_names_keep(&gain->strings, *words);
}

/* The caller frees the array. */
static char **command_line(struct gain *gain, enum launch_kind kind)
{
    const struct options *options = gain->options;
    char *railmap = rm_sibling_program("railmap"), *probe = rm_sibling_program("railmap-probe");
    struct rm_names *strings = &gain->strings;
    struct rm_words line = { 0 };

    add_words(gain, &line, (const char *const *)gain->launcher->items);
    if (kind != UNPLANNED) {
        add_words(gain, &line,
                  (const char *[]){ railmap, "exec", "--strict",
                                    options->cpu_only ? "--cpu-only" : NULL, NULL });
        add_words(gain, &line,
                  (const char *[]){ options->plan ? "--plan" : NULL, options->plan, NULL });
        add_words(gain, &line, (const char *[]){ "--", NULL });
    }
    add_words(gain, &line,
              (const char *[]){ probe, RM_PROBE_COLLECTIVE, "--json", "--repeats", "1", "--op",
                                rm_collective_op_names[options->op], "--library",
                                rm_collective_library_choices[options->library], "--sizes",
                                rm_names_keepf(strings, "%lld", (long long)options->size_bytes),
                                "--duration", rm_names_keepf(strings, "%f", options->duration_s),
                                "--timeout", rm_names_keepf(strings, "%f", options->timeout_s),
                                kind == WITHOUT_TCP ? "--no-tcp" : NULL, NULL });
    *RM_APPEND(line.items, line.count) = NULL;
    free(railmap);
    free(probe);
    return line.items;
}

static json_t *launch(struct gain *gain, enum launch_kind kind, struct rm_error *err)
{
    const struct options *options = gain->options;
    char **argv = command_line(gain, kind);
    /* Allow four durations: a warm-up and a sample for MPI, and the same for NCCL. */
    json_t *document = rm_child_document(argv, RM_COLLECTIVE_FORMAT,
                                         options->timeout_s + 4 * options->duration_s, err);

    gain->hosts = RM_MAX(gain->hosts, rm_json_get_count(document, "hosts"));
    free(argv);
    return document;
}

static bool keep_samples(struct gain *gain, const json_t *document, enum launch_kind kind,
                         int repeat, struct rm_error *err)
{
    const json_t *samples = json_object_get(document, "samples");

    for (size_t i = 0; i < json_array_size(samples); i++) {
        struct rm_sample sample = rm_sample_blank();

        if (!rm_fields_read(json_array_get(samples, i), &sample, rm_sample_fields, &gain->strings,
                            err))
            return false;
        sample.variant = variants[kind];
        sample.repeat = repeat;
        if (!rm_run_add_sample(gain->run, &sample, err))
            return false;
    }
    return true;
}

/* Copies each finding, warning and skip once. Summaries are dropped: each covers one sample. */
static bool keep_notes(struct gain *gain, const json_t *document, struct rm_error *err)
{
    const json_t *notes = json_object_get(document, "notes");

    for (size_t i = 0; i < json_array_size(notes); i++) {
        struct rm_note note = rm_note_blank(RM_NOTE_OTHER, NULL);

        if (!rm_fields_read(json_array_get(notes, i), &note, rm_note_fields, &gain->strings, err))
            return false;

        bool wanted = note.kind != RM_NOTE_SUMMARY && note.kind != RM_NOTE_DONE;

        for (size_t k = gain->since.notes; k < gain->run->note_count; k++)
            wanted = wanted && !rm_text_equal(gain->run->notes[k].finding.id, note.finding.id);
        gain->faulty |= note.kind == RM_NOTE_FINDING;
        if (wanted && !rm_run_add_note(gain->run, &note, err))
            return false;
    }
    return true;
}

/* Launches in the order ABBA, so that a steady drift affects both kinds equally. */
static bool alternate(struct gain *gain, struct rm_error *err)
{
    int launches = 2 * gain->options->repeats;

    for (int i = 0; i < launches; i++) {
        enum launch_kind kind = (i + 1) / 2 % 2 ? PLANNED : UNPLANNED;
        size_t before = gain->run->sample_count;

        fprintf(stderr, "launch %d of %d: %s\n", i + 1, launches, variants[kind]);

        json_t *document = launch(gain, kind, err);
        bool kept = document && keep_samples(gain, document, kind, i / 2, err) &&
                    keep_notes(gain, document, err);

        json_decref(document);
        if (!kept) {
            rm_error_prefix(err, "the %s launch", variants[kind]);
            return false;
        }
        if (gain->run->sample_count == before && !gain->faulty)
            return rm_reject(err, "the launch gave no sample; have it start two ranks or more");
        if (gain->faulty)
            break;
    }
    return true;
}

static bool note_gain(struct gain *gain, const struct rm_sample *example, struct rm_values rates[],
                      struct rm_error *err)
{
    struct rm_interval ratio = rm_ratio(&rates[PLANNED], &rates[UNPLANNED]);
    struct rm_note note =
        rm_note_blank(RM_NOTE_SUMMARY, rm_names_keepf(&gain->strings, "gain-%s", example->memory));
    const char *finding = ratio.low > 1    ? "The plan helps"
                          : ratio.high < 1 ? "The plan hurts"
                                           : "No gain shows beyond the noise";

    note.value = ratio.value;
    note.low = ratio.low;
    note.high = ratio.high;
    return isnan(ratio.low) ||
           rm_collective_note(
               gain->run, note, err,
               "%s: %s of %s in %s memory changes by %+.1f%% (95%% interval %+.1f%% to %+.1f%%), "
               "with a median of %s of bus bandwidth against %s unplanned, over %zu launches each.",
               finding, example->op, rm_show_size(example->size_bytes).text, example->memory,
               100 * (ratio.value - 1), 100 * (ratio.low - 1), 100 * (ratio.high - 1),
               rm_show_bandwidth(rm_median(rates[PLANNED].items, rates[PLANNED].count)).text,
               rm_show_bandwidth(rm_median(rates[UNPLANNED].items, rates[UNPLANNED].count)).text,
               rates[PLANNED].count);
}

static bool compare(struct gain *gain, const char *memory, struct rm_error *err)
{
    const struct rm_run *run = gain->run;
    struct rm_values rates[2] = { { 0 } };
    const struct rm_sample *example = NULL;

    for (size_t i = gain->since.samples; i < run->sample_count; i++) {
        if (rm_text_equal(run->samples[i].memory, memory)) {
            example = &run->samples[i];
            rm_values_add(&rates[rm_text_equal(example->variant, variants[PLANNED])],
                          example->bus_bytes_per_s);
        }
    }

    bool added = !example || note_gain(gain, example, rates, err);

    rm_values_clear(&rates[PLANNED]);
    rm_values_clear(&rates[UNPLANNED]);
    return added;
}

static bool all_carried_by(const struct rm_run *run, size_t first, enum rm_carrier carrier)
{
    for (size_t i = first; i < run->sample_count; i++)
        if (!rm_sample_has_carrier(&run->samples[i], carrier))
            return false;
    return run->sample_count > first;
}

static bool prove_rdma(struct gain *gain, struct rm_error *err)
{
    struct rm_run *run = gain->run;
    struct rm_note unproven = rm_note_warning(RM_ID_RDMA_NOT_ENGAGED);
    struct rm_error cause = { 0 };
    size_t first = run->sample_count;

    if (gain->hosts < 2)
        return rm_collective_note(run, rm_note_blank(RM_NOTE_SKIP, "one-host"), err,
                                  "RDMA check: the ranks share one host.");
    fprintf(stderr, "last launch: planned, with TCP excluded\n");

    json_t *document = launch(gain, WITHOUT_TCP, &cause);
    bool kept =
        keep_samples(gain, document, WITHOUT_TCP, 0, err) && keep_notes(gain, document, err);

    json_decref(document);
    if (!kept)
        return false;
    if (all_carried_by(run, first, RM_CARRIER_RDMA))
        return rm_collective_note(run, rm_note_blank(RM_NOTE_SUMMARY, "rdma-engaged"), err,
                                  "RDMA is engaged: with TCP excluded the results were right, and "
                                  "the RDMA ports' counters rose.");
    gain->faulty = true;
    return rm_collective_note(
        run, unproven, err, "RDMA could not be confirmed: with TCP excluded, %s.",
        cause.status ? cause.text : "the counters do not show that RDMA carried the data");
}

static int run(const struct rm_command *command, void *values, const struct rm_words *operands,
               struct rm_error *err)
{
    const struct options *options = values;
    struct gain gain = { options, operands, rm_collective_open_run(options->output, err) };

    (void)command;
    if (!gain.run)
        return (int)err->status;
    gain.since = (struct rm_run_mark){ gain.run->sample_count, gain.run->note_count };

    bool done = alternate(&gain, err) && compare(&gain, "gpu", err) &&
                compare(&gain, "host", err) && (gain.faulty || prove_rdma(&gain, err));

    if (done && options->json)
        rm_json_print_new(rm_collective_to_json(gain.run, gain.since, "railmap-gain"));
    else if (!options->json)
        rm_collective_print_notes(gain.run, gain.since);
    rm_run_destroy(gain.run);
    rm_names_clear(&gain.strings);
    return !done ? (int)err->status : gain.faulty ? RM_FAULT : RM_OK;
}

const struct rm_command rm_gain_command = {
    .name = "gain",
    .summary = "whether the plan's binding makes a collective faster",
    .description =
        "Give it the launcher's command line with no program. It launches `railmap-probe "
        "collective` in alternation with and without `railmap exec`, and reports the gain with its "
        "95% interval, or that there is none.\n\n"
        "A last launch, with TCP excluded, proves that RDMA is engaged; if it does not, the exit "
        "status is 1. Both programs must be at the same path on every host.",
    .example = "railmap-probe gain -- mpirun -N 8 --hostfile hosts\n"
               "railmap-probe gain -o runs/acceptance -- srun --ntasks-per-node 8",
    .operands = "-- LAUNCHER...",
    .min_operands = 1,
    .max_operands = RM_ANY_NUMBER,
    .wraps = true,
    .groups = (const struct rm_option_group[]){ { NULL, option_table, 0 }, { 0 } },
    .options_size = sizeof(struct options),
    .run = run,
};
