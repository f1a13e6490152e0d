/* The routes inside a host: the bandwidth and peer probes. */
#include "reports/document/escape.h"
#include "reports/sections/sections.h"
#include "results/latency.h"
#include "results/unlike.h"

static bool is_gpu(const char *memory)
{
    return memory && rm_text_starts(memory, "gpu");
}

/* Samples that differ in any of these are never drawn as one line. */
static const char *series_of(struct rm_document *doc, const struct rm_sample *s, bool with_op,
                             const char *label)
{
    const char *name =
        rm_join(doc, ", ", s->tool, with_op ? s->op : NULL,
                is_gpu(s->memory) ? "GPU" : rm_memory_kind(s->memory), s->path,
                rm_text_equal(s->access, "staged") ? "staged" : NULL,
                s->both_ways_summed ? "both ways summed" : NULL,
                s->tool && s->qps > 1 ? rm_counted(doc, s->qps, "QP") : NULL,
                s->tool && s->ranks > 1 ? rm_counted(doc, s->ranks, "rank") : NULL, label);

    return name ? name : "all samples";
}

/* The order of the lines: GPU memory first, and then from near to far. */
static int nearness(const struct rm_sample *sample)
{
    int path = sample->path ? rm_text_choice(sample->path, rm_path_names) : 0;

    return (is_gpu(sample->memory) ? 0 : RM_PATH_COUNT) + RM_MAX(path, 0);
}

static int by_nearness(const void *a, const void *b)
{
    const struct rm_sample *const *first = a, *const *second = b;
    int order = nearness(*first) - nearness(*second);

    return order ? order : (*first > *second) - (*first < *second);
}

/* Adds the row of a set of like samples. */
static void add_percentile_row(struct rm_sheet *table, const char *series,
                               struct rm_sample_list *like)
{
    const struct rm_sample *s = rm_typical_latency(like);
    /* An old perftest prints only the median, which then stands in for the mean. */
    bool no_mean = s->tool && s->latency_ns == s->latency_p50_ns && isnan(s->latency_p99_ns);
    double ns[] = { no_mean ? NAN : s->latency_ns, s->latency_p50_ns, s->latency_p99_ns,
                    s->latency_p999_ns, NAN };

    for (size_t i = 0; like->count > 1 && i < like->count; i++)
        ns[4] = fmax(ns[4], like->items[i]->latency_p99_ns);
    rm_sheet_add(table, series, rm_show_size(s->size_bytes).text);
    for (size_t i = 0; i < RM_COUNT(ns); i++)
        rm_sheet_add(table, RM_IF_KNOWN(rm_show_time, ns[i] * 1e-9));
    rm_sheet_numbers(table, (double)like->count);
}

/* The smallest size is shown, and the larger ones are folded. */
static void add_percentiles(struct rm_report *report, const struct rm_sample_list *samples,
                            const struct rm_unlike *unlike)
{
    static const char header[] = "Transfer|Size|Mean|p50|p99|p99.9|Worst p99|Samples";
    struct rm_sheet tables[] = { rm_sheet_make(header), rm_sheet_make(header) };
    struct rm_document *doc = report->doc;
    struct rm_bins bins = { 0 }; /* of indexes into `samples` */

    for (size_t i = 0; i < samples->count; i++) {
        const struct rm_sample *s = samples->items[i];

        if (s->latency_ns > 0 &&
            fmax(s->latency_p50_ns, fmax(s->latency_p99_ns, s->latency_p999_ns)) > 0)
            rm_bins_add_at(&bins, (double)i, s->size_bytes,
                           series_of(doc, s, true, unlike->items[s - report->run->samples].label));
    }
    rm_bins_sort(&bins.rows);
    for (size_t column = 0; column < RM_MIN(bins.columns.count, 64); column++) {
        for (size_t row = 0, shown = 0; row < bins.rows.count; row++) {
            const char *series = bins.columns.items[column];
            const struct rm_values *at = &rm_bins_cell(&bins, bins.rows.items[row], series)->values;
            struct rm_sample_list like = { 0 };

            for (size_t i = 0; i < at->count; i++)
                rm_sample_list_add(&like, samples->items[(size_t)at->items[i]]);
            if (like.count)
                add_percentile_row(&tables[shown++ > 0], series, &like);
            free(like.items);
        }
    }
    rm_doc_table(doc, "Latency percentiles", tables[0]);
    if (bins.count)
        rm_doc_aside(doc, "Percentiles are never averaged. A row has those of the one sample whose "
                          "mean is the median, and the worst p99 of all its samples.");
    rm_doc_folded_table(doc, "Table: percentiles at larger sizes", tables[1]);
    rm_bins_clear(&bins);
}

static void add_by_size(struct rm_report *report)
{
    enum { OUT, IN, LATENCY, KINDS };
    bool imported = report->run->origin == RM_ORIGIN_IMPORTED;
    const struct rm_figure figures[KINDS] = {
        rm_run_figure(report, "bandwidth",
                      imported ? "Bandwidth by message size"
                               : "Writes out of memory, by message size and path class",
                      "Bandwidth", RM_NETWORK_RATE),
        rm_run_figure(report, "reads", "Reads into memory, by message size and path class",
                      "Bandwidth", RM_NETWORK_RATE),
        rm_run_figure(report, "latency",
                      imported ? "Latency by message size"
                               : "Latency of a write, by message size and path class",
                      imported ? "Latency" : "Mean round trip", RM_LATENCY),
    };
    struct rm_bins bins[KINDS] = { 0 };
    struct rm_unlike unlike = rm_unlike_in(report->run);
    const struct rm_sample **samples = NULL;
    size_t count = 0;

    RM_EACH_SAMPLE (s, report, RM_PROBE_BANDWIDTH)
        *RM_APPEND(samples, count) = s;
    rm_sort(samples, count, sizeof(*samples), by_nearness);
    for (size_t i = 0; i < count; i++) {
        const struct rm_sample *s = samples[i];
        const char *series =
            series_of(report->doc, s, imported, unlike.items[s - report->run->samples].label);
        bool inwards = !imported && rm_text_equal(s->op, "read");

        if (!inwards)
            rm_bins_add_at(&bins[LATENCY], s->latency_ns, s->size_bytes, series);
        if (!rm_text_equal(s->variant, RM_VARIANT_LATENCY))
            rm_bins_add_at(&bins[inwards ? IN : OUT], s->bytes_per_s, s->size_bytes, series);
    }
    for (int kind = 0; kind < KINDS; kind++)
        rm_add_lines(report->doc, &figures[kind], NULL, &bins[kind]);
    add_percentiles(report, &(struct rm_sample_list){ samples, count }, &unlike);
    rm_unlike_clear(&unlike);
    free(samples);
}

static int64_t largest_size(const struct rm_report *report, const char *probe)
{
    int64_t largest = -1;

    RM_EACH_SAMPLE (s, report, probe)
        largest = RM_MAX(largest, s->size_bytes);
    return largest;
}

static void add_nic_matrix(struct rm_report *report)
{
    int64_t size_bytes = largest_size(report, RM_PROBE_BANDWIDTH);
    const char *title = rm_say(report->doc, "From each memory through each NIC, in %s writes",
                               rm_show_size(size_bytes).text);
    struct rm_figure figure = rm_run_figure(report, "gpu-nic", title, "Bandwidth", RM_NETWORK_RATE);
    struct rm_bins cells = { 0 };

    RM_EACH_SAMPLE (s, report, RM_PROBE_BANDWIDTH)
        if (s->size_bytes == size_bytes && rm_text_equal(s->op, "write") && !s->variant && !s->tool)
            rm_bins_add_cell(&cells, s, s->bytes_per_s, s->memory, s->nic);
    rm_add_matrix(report->doc, &figure, "Memory", &cells);
}

void rm_section_bandwidth(struct rm_report *report)
{
    if (!rm_begin_probe(report, RM_PROBE_BANDWIDTH, "Bandwidth and latency"))
        return;
    if (report->run->origin != RM_ORIGIN_IMPORTED)
        rm_doc_aside(
            report->doc,
            "Path classes, from near to far: PIX, one PCIe switch; PXB, several; PHB, one "
            "host bridge; NODE, one NUMA node; SYS, between NUMA nodes. Each figure is the "
            "median over the hosts that were sampled.");
    add_nic_matrix(report);
    add_by_size(report);
    if (report->model)
        rm_doc_table(report->doc, "The fit for each path class",
                     rm_path_table(report->doc, report->model));
}

/* Adds one host's matrices, or for NULL the median of all hosts. `tag` ends the file names. */
static void add_copies(struct rm_report *report, const char *host, const char *tag)
{
    enum { COPIES, FROM_HOST, LATENCIES, KINDS };
    static const char *const names[KINDS][2] = {
        { "gpu-gpu", "Copies from each GPU (rows) to each other" },
        { "host-gpu", "Copies from host memory to each GPU" },
        { "gpu-latency", "Latency from each GPU (rows) to each other" },
    };
    int64_t size_bytes = largest_size(report, RM_PROBE_PEER);
    const char *shown = host ? rm_own(report->doc, rm_text_shorten(host, 20)) : NULL;
    struct rm_bins cells[KINDS] = { 0 };

    RM_EACH_SAMPLE (s, report, RM_PROBE_PEER) {
        if (!is_gpu(s->peer_memory) || (host && !rm_text_equal(s->host, host)))
            continue;
        if (is_gpu(s->memory) && !host)
            rm_bins_add_cell(&cells[LATENCIES], NULL, s->latency_ns, s->memory, s->peer_memory);
        if (s->size_bytes == size_bytes && !s->variant)
            rm_bins_add_cell(&cells[is_gpu(s->memory) ? COPIES : FROM_HOST], s, s->bytes_per_s,
                             s->memory, s->peer_memory);
    }
    for (int kind = 0; kind < KINDS; kind++) {
        struct rm_figure figure =
            rm_run_figure(report, rm_say(report->doc, "%s%s", names[kind][0], tag),
                          rm_join(report->doc, ", on ", names[kind][1], shown),
                          kind == LATENCIES ? "Latency" : "Bandwidth",
                          kind == LATENCIES ? RM_LATENCY : RM_MEMORY_RATE);

        rm_add_matrix(report->doc, &figure, "From", &cells[kind]);
    }
}

/* A median would hide a faulty host, so the first few of those are shown by themselves. */
void rm_section_peers(struct rm_report *report)
{
    enum { MOST_HOSTS = 3 };
    struct rm_names faulty = { 0 };

    if (!rm_begin_probe(report, RM_PROBE_PEER, "GPU to GPU"))
        return;
    add_copies(report, NULL, "");
    for (size_t i = 0; i < report->run->note_count && report->run->host_count > 1; i++) {
        const struct rm_note *note = &report->run->notes[i];

        if (note->kind == RM_NOTE_FINDING && rm_text_equal(note->probe, RM_PROBE_PEER))
            rm_names_keep(&faulty, note->finding.host);
    }
    for (size_t i = 0; i < RM_MIN(faulty.count, MOST_HOSTS); i++) {
        rm_doc_subsection(report->doc,
                          rm_say(report->doc, "%s, which has a finding", faulty.items[i]));
        add_copies(report, faulty.items[i], rm_say(report->doc, "-%zu", i + 1));
    }
    rm_names_clear(&faulty);
}
