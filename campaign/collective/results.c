/*
 * For n ranks, a buffer of S bytes and the slowest rank's time t, bus bandwidth is S/t * (n - 1)/n
 * as in nccl-tests, and twice that for all-reduce.
 *
 * The predicted figure is for the first host's topology and NCCL's default settings. There is none
 * for software RDMA, for MPI on one host, or where the topology lacks the GPU or the port rates.
 *
 * A run gets the summaries OP-host or OP-gpu, whose value is the best size's median bus bandwidth,
 * and predicted-OP for that size.
 */
#include "campaign/collective/results.h"

#include <math.h>
#include <stdlib.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/json.h"
#include "base/printable.h"
#include "base/text.h"
#include "base/units.h"
#include "results/bins.h"

const char *const rm_carrier_names[] = { "unknown", "local", "tcp", "rdma", NULL };
const int64_t rm_collective_sizes[] = { 8, 1 << 10, 32 << 10, 1 << 20, 16 << 20, 256 << 20 };

int64_t rm_collective_round_size(enum rm_collective_op op, int ranks, int64_t size_bytes)
{
    int64_t unit = (int64_t)sizeof(float) * (op == RM_ALLTOALL ? ranks : 1);

    return RM_MAX(size_bytes / unit, 1) * unit;
}

struct rm_sample rm_collective_sample(enum rm_collective_op op, struct rm_collective_shape shape,
                                      int64_t size_bytes, double op_s)
{
    struct rm_sample sample = rm_sample_blank();

    sample.probe = RM_PROBE_COLLECTIVE;
    sample.op = rm_collective_op_names[op];
    sample.memory = shape.on_gpus ? "gpu" : "host";
    sample.ranks = shape.ranks;
    sample.hosts = shape.hosts;
    sample.size_bytes = size_bytes;
    sample.latency_ns = op_s * 1e9;
    sample.bytes_per_s = (double)size_bytes / op_s;
    sample.bus_bytes_per_s = sample.bytes_per_s * rm_collective_bus_factor(op, shape.ranks);
    return sample;
}

bool rm_sample_has_carrier(const struct rm_sample *sample, enum rm_carrier carrier)
{
    return sample->transport && rm_text_ends(sample->transport, rm_carrier_names[carrier]);
}

struct rm_collective_job rm_collective_job_of(const struct rm_host *host,
                                              struct rm_collective_shape shape)
{
    return (struct rm_collective_job){ .host = host,
                                       .nodes = shape.hosts,
                                       .ranks_per_node = (shape.ranks - 1) / shape.hosts + 1,
                                       .host_memory = !shape.on_gpus };
}

bool rm_collective_add_note(struct rm_run *run, struct rm_note note, char *message,
                            struct rm_error *err)
{
    note.probe = RM_PROBE_COLLECTIVE;
    note.finding.message = message;

    bool added = rm_run_add_note(run, &note, err);

    free(message);
    return added;
}

/* The size with the best median. Its `bus_bytes_per_s` is that median, or NaN if there is none. */
static struct rm_sample find_peak(const struct rm_run *run, size_t first, enum rm_collective_op op)
{
    struct rm_sample peak = rm_sample_blank();
    struct rm_bins sizes = { 0 };

    for (size_t i = first; i < run->sample_count; i++)
        if (rm_text_equal(run->samples[i].op, rm_collective_op_names[op]))
            rm_bins_add(&sizes, &run->samples[i], run->samples[i].bus_bytes_per_s, "%lld",
                        (long long)run->samples[i].size_bytes);
    for (size_t i = 0; i < sizes.count; i++) {
        if (rm_bin_median(&sizes.items[i]) > fmax(peak.bus_bytes_per_s, 0)) {
            peak = *sizes.items[i].first;
            peak.bus_bytes_per_s = rm_bin_median(&sizes.items[i]);
        }
    }
    rm_bins_clear(&sizes);
    return peak;
}

static const char *caveat(const struct rm_sample *peak, bool predicted, int hosts)
{
    if (hosts == 1)
        return " The ranks share one host, so this says nothing of the network.";
    if (peak->software)
        return " The rails are software RDMA, so this shows only that it works.";
    return predicted ? "" : " The topology says too little to give an expected figure.";
}

static bool conclude_op(struct rm_run *run, const struct rm_sample *peak,
                        const struct rm_collective_job *job, enum rm_collective_op op,
                        struct rm_error *err)
{
    struct rm_note measured = rm_note_blank(
        RM_NOTE_SUMMARY, rm_names_keepf(&run->strings, "%s-%s", peak->op, peak->memory));
    struct rm_note prediction = rm_note_blank(
        RM_NOTE_SUMMARY, rm_names_keepf(&run->strings, RM_FIGURE_PREDICTED "%s", peak->op));
    struct rm_expectation expected = { 0 };
    bool predicted =
        job->host && rm_collective_expect(job, op, peak->size_bytes, &expected, NULL, NULL);

    measured.value = peak->bus_bytes_per_s;
    prediction.value = expected.bus_bytes_per_s;
    if (measured.value < expected.low_bytes_per_s)
        prediction.finding.remedy =
            "Try a larger size, look for a slow port with `railmap diagnose`, and "
            "try the plan's binding with `railmap-probe gain`.";
    return rm_collective_note(
               run, measured, err, "%s on %d ranks (%s) reaches %s of bus bandwidth at %s.%s",
               peak->op, peak->ranks, peak->transport,
               rm_show_bandwidth(peak->bus_bytes_per_s).text, rm_show_size(peak->size_bytes).text,
               caveat(peak, predicted, job->nodes)) &&
           (!predicted ||
            rm_collective_note(
                run, prediction, err,
                "%s in %s memory reaches %.0f%% of the predicted %s (range %s to %s).", peak->op,
                job->host_memory ? "host" : "GPU", 100 * measured.value / prediction.value,
                rm_show_bandwidth(prediction.value).text,
                rm_show_bandwidth(expected.low_bytes_per_s).text,
                rm_show_bandwidth(expected.high_bytes_per_s).text));
}

bool rm_collective_conclude(struct rm_run *run, size_t first, const struct rm_host *host,
                            struct rm_collective_shape shape, struct rm_error *err)
{
    struct rm_collective_job job = rm_collective_job_of(host, shape);
    struct rm_note fallback = rm_note_warning(RM_ID_TCP_FALLBACK);
    bool used_tcp = false;

    for (enum rm_collective_op op = 0; op < (int)RM_MEASURED_OP_COUNT; op++) {
        struct rm_sample peak = find_peak(run, first, op);

        if (peak.op && !conclude_op(run, &peak, &job, op, err))
            return false;
        used_tcp |= rm_sample_has_carrier(&peak, RM_CARRIER_TCP);
    }
    fallback.finding.remedy =
        shape.on_gpus ? "Run with NCCL_DEBUG=INFO, and give the log to `railmap audit`."
                      : "Choose an RDMA transport (Open MPI: --mca pml ucx), and prove it with "
                        "--no-tcp.";
    return !used_tcp || shape.hosts == 1 ||
           rm_collective_note(run, fallback, err, "%s carried the collective over TCP, not RDMA.",
                              shape.on_gpus ? "NCCL" : "MPI");
}

struct rm_run *rm_collective_open_run(const char *folder, struct rm_error *err)
{
    char *path = rm_format("%s/" RM_RUN_FILE, rm_or_empty(folder));
    json_t *settings = json_pack("{s:s}", "probe", RM_PROBE_COLLECTIVE);
    struct rm_run *run = folder && rm_file_exists(path)
                             ? rm_run_reopen(folder, err)
                             : rm_run_create(folder, RM_ORIGIN_MEASURED, settings, err);

    if (run && run->origin != RM_ORIGIN_MEASURED) {
        rm_reject(err, "%s is %s, and measurements are never mixed into that; give another folder",
                  folder, rm_origin_names[run->origin]);
        rm_run_destroy(run);
        run = NULL;
    }
    json_decref(settings);
    free(path);
    return run;
}

json_t *rm_collective_to_json(const struct rm_run *run, struct rm_run_mark since,
                              const char *format)
{
    json_t *document = rm_json_document(format, 1), *samples = json_array(), *notes = json_array();

    for (size_t i = since.samples; i < run->sample_count; i++)
        json_array_append_new(
            samples, rm_fields_write_known(json_object(), &run->samples[i], rm_sample_fields));
    for (size_t i = since.notes; i < run->note_count; i++)
        json_array_append_new(notes,
                              rm_fields_write_known(json_object(), &run->notes[i], rm_note_fields));
    json_object_set_new(document, "origin", json_string(rm_origin_names[run->origin]));
    json_object_set_new(document, "samples", samples);
    json_object_set_new(document, "notes", notes);
    return document;
}

void rm_collective_print_notes(const struct rm_run *run, struct rm_run_mark since)
{
    for (size_t i = since.notes; i < run->note_count; i++) {
        const struct rm_note *note = &run->notes[i];

        if (note->kind == RM_NOTE_DONE)
            continue;
        if (note->kind == RM_NOTE_SKIP)
            printf("Skipped ");
        else if (note->kind != RM_NOTE_SUMMARY)
            printf("%s [%s]: ", note->kind == RM_NOTE_FINDING ? "fault" : "warning",
                   note->finding.id);
        rm_print_line(stdout, "%s", note->finding.message);
        if (note->finding.remedy)
            rm_print_line(stdout, "    %s", note->finding.remedy);
    }
}
