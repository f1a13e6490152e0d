/* The routes inside a host: the bandwidth, numa and peer probes. */
#include <math.h>
#include <stdlib.h>

#include "base/alloc.h"
#include "base/text.h"
#include "reports/document/escape.h"
#include "reports/sections/sections.h"

static bool is_gpu(const char *memory)
{
    return memory && rm_text_starts(memory, "gpu");
}

/* Samples that differ in any of these are never drawn as one line. */
static const char *series_of(struct rm_report *report, const struct rm_sample *sample, bool with_op)
{
    const char *parts[] = {
        sample->tool,
        with_op ? sample->op : NULL,
        !sample->memory          ? NULL
        : is_gpu(sample->memory) ? "GPU"
                                 : "host",
        sample->path,
        rm_text_equal(sample->access, "staged") ? "staged" : NULL,
        sample->both_ways_summed ? "both ways summed" : NULL,
        sample->tool && sample->qps > 1 ? rm_counted(report, sample->qps, "QP") : NULL,
        sample->tool && sample->ranks > 1 ? rm_counted(report, sample->ranks, "rank") : NULL,
    };
    struct rm_buffer name = { 0 };
    const char *kept;

    for (size_t i = 0; i < RM_COUNT(parts); i++)
        if (parts[i])
            rm_buffer_join(&name, ", ", parts[i]);
    kept = rm_names_keep(&report->strings, name.text ? name.text : "all samples");
    rm_buffer_clear(&name);
    return kept;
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
                      imported ? "Latency" : "Round trip", RM_LATENCY),
    };
    struct rm_pivot pivots[KINDS] = { 0 };
    const struct rm_sample **samples = NULL;
    size_t count = 0;

    for (const struct rm_sample *s = NULL; (s = rm_next_sample(report, RM_PROBE_BANDWIDTH, s));)
        *RM_APPEND(samples, count) = s;
    rm_sort(samples, count, sizeof(*samples), by_nearness);
    for (size_t i = 0; i < count; i++) {
        const struct rm_sample *s = samples[i];
        const char *series = series_of(report, s, imported);
        bool inwards = !imported && rm_text_equal(s->op, "read");

        if (!inwards)
            rm_pivot_add_at(&pivots[LATENCY], s->size_bytes, series, s->latency_ns);
        if (!rm_text_equal(s->variant, RM_VARIANT_LATENCY))
            rm_pivot_add_at(&pivots[inwards ? IN : OUT], s->size_bytes, series, s->bytes_per_s);
    }
    for (int kind = 0; kind < KINDS; kind++) {

        rm_add_lines(&report->doc, &figures[kind], NULL, &pivots[kind]);
        rm_pivot_clear(&pivots[kind]);
    }
    free(samples);
}

/* A matrix that is being filled, with the path class of each of its cells. */
struct cells {
    struct rm_pivot pivot;
    const char **paths;
    size_t path_count;
};

static void add_cell(struct cells *cells, const char *row, const char *column, const char *path,
                     double value)
{
    if (row && column)
        rm_pivot_add(&cells->pivot, row, column, value);
    if (cells->path_count < cells->pivot.cell_count)
        *RM_APPEND(cells->paths, cells->path_count) = path;
}

static void add_cells(struct rm_report *report, struct rm_figure figure, const char *corner,
                      struct cells *cells)
{
    bool noted = false;

    for (size_t i = 0; i < cells->path_count; i++)
        noted = noted || cells->paths[i];
    rm_add_matrix(&report->doc, &figure, corner, &cells->pivot, noted ? cells->paths : NULL);
    rm_pivot_clear(&cells->pivot);
    free(cells->paths);
}

static int64_t largest_size(const struct rm_report *report, const char *probe)
{
    int64_t largest = -1;

    for (const struct rm_sample *s = NULL; (s = rm_next_sample(report, probe, s));)
        largest = RM_MAX(largest, s->size_bytes);
    return largest;
}

static void add_nic_matrix(struct rm_report *report)
{
    int64_t size_bytes = largest_size(report, RM_PROBE_BANDWIDTH);
    struct cells cells = { 0 };

    for (const struct rm_sample *s = NULL; (s = rm_next_sample(report, RM_PROBE_BANDWIDTH, s));)
        if (s->size_bytes == size_bytes && rm_text_equal(s->op, "write") && !s->variant && !s->tool)
            add_cell(&cells, s->memory, s->nic, s->path, s->bytes_per_s);
    add_cells(report,
              rm_run_figure(report, "gpu-nic",
                            rm_say(report, "From each memory through each NIC, in %s writes",
                                   rm_show_size(size_bytes).text),
                            "Bandwidth", RM_NETWORK_RATE),
              "Memory", &cells);
}

static void add_path_fits(struct rm_report *report)
{
    struct rm_sheet table =
        rm_sheet_make("Memory|Operation|Path|Bandwidth|Of the nearest|Latency|Half speed at");

    for (size_t i = 0; report->model && i < report->model->path_count; i++) {
        const struct rm_path_fit *fit = &report->model->paths[i];

        if (!is_gpu(fit->memory) && !rm_text_equal(fit->memory, "host"))
            continue;
        rm_sheet_text(&table, is_gpu(fit->memory) ? "GPU" : fit->memory);
        rm_sheet_text(&table, fit->op);
        rm_sheet_text(&table, rm_path_name(fit->path));
        rm_sheet_text(&table, rm_show_gbps(fit->bytes_per_s).text);
        rm_sheet_text(&table,
                      isnan(fit->penalty.value) ? NULL : rm_show_share(fit->penalty.value).text);
        rm_sheet_text(&table,
                      isnan(fit->latency_ns) ? NULL : rm_show_time(fit->latency_ns * 1e-9).text);
        rm_sheet_text(&table, fit->half_size_bytes >= 1 && fit->half_size_bytes < 1e15
                                  ? rm_show_size((int64_t)fit->half_size_bytes).text
                                  : NULL);
    }
    if (rm_sheet_rows(&table) > 0)
        rm_doc_subsection(&report->doc, "The fit for each path class");
    rm_doc_table(&report->doc, &table);
}

void rm_section_bandwidth(struct rm_report *report)
{
    if (!rm_begin_probe(report, RM_PROBE_BANDWIDTH, "Bandwidth and latency"))
        return;
    if (report->run->origin != RM_ORIGIN_IMPORTED)
        rm_doc_aside(
            &report->doc,
            "Path classes, from near to far: PIX, one PCIe switch; PXB, several; PHB, one "
            "host bridge; NODE, one NUMA node; SYS, between NUMA nodes. Each figure is the "
            "median over the hosts that were sampled.");
    add_nic_matrix(report);
    add_by_size(report);
    add_path_fits(report);
}

void rm_section_sockets(struct rm_report *report)
{
    static const char *const cases[][2] = {
        { RM_VARIANT_FAR_MEMORY, "Memory far" },
        { RM_VARIANT_FAR_THREAD, "Thread far" },
        { "far-thread-small", "Thread far, small messages" },
        { RM_VARIANT_FAR_BOTH, "Thread and memory far" },
        { RM_VARIANT_FAR_GPU, "GPU far" },
    };
    struct rm_figure figure = rm_run_figure(report, "sockets", "The cost of crossing sockets",
                                            "Rate, as a share of the near case", RM_SHARE);
    struct rm_bar bars[RM_COUNT(cases) + 1] = {
        { "All near the NIC", { 1, NAN, NAN }, { NULL, { RM_SHADE + 2 } } },
    };
    size_t count = 1;

    if (!rm_begin_probe(report, RM_PROBE_NUMA, "Crossing sockets"))
        return;
    for (size_t i = 0; i < RM_COUNT(cases); i++) {
        const struct rm_note *note = rm_conclusion(report, RM_PROBE_NUMA, cases[i][0]);
        struct rm_interval ratio = { NAN };

        for (size_t p = 0; report->model && p < report->model->penalty_count; p++)
            if (rm_text_equal(report->model->penalties[p].id, cases[i][0]))
                ratio = report->model->penalties[p].ratio;
        if (note)
            ratio = (struct rm_interval){ note->value, note->low, note->high };
        if (isfinite(ratio.value))
            bars[count++] = (struct rm_bar){ cases[i][1], ratio, { NULL, { RM_SHADE + 4 } } };
    }
    rm_add_bars(&report->doc, &figure, bars, count > 1 ? count : 0);
}

/* Of one host, or with NULL the median of all. `tag` sets its files' names apart. */
static void add_copies(struct rm_report *report, const char *host, const char *tag)
{
    enum { COPIES, FROM_HOST, LATENCIES, KINDS };
    static const char *const names[KINDS][2] = {
        { "gpu-gpu", "Copies from each GPU (rows) to each other" },
        { "host-gpu", "Copies from host memory to each GPU" },
        { "gpu-latency", "Latency from each GPU (rows) to each other" },
    };
    int64_t size_bytes = largest_size(report, RM_PROBE_PEER);
    char *shown = host ? rm_text_shorten(host, 20) : NULL;
    struct cells cells[KINDS] = { 0 };

    for (const struct rm_sample *s = NULL; (s = rm_next_sample(report, RM_PROBE_PEER, s));) {
        if (!is_gpu(s->peer_memory) || (host && !rm_text_equal(s->host, host)))
            continue;
        if (is_gpu(s->memory) && !host)
            add_cell(&cells[LATENCIES], s->memory, s->peer_memory, NULL, s->latency_ns);
        if (s->size_bytes == size_bytes && !s->variant)
            add_cell(&cells[is_gpu(s->memory) ? COPIES : FROM_HOST], s->memory, s->peer_memory,
                     s->path, s->bytes_per_s);
    }
    for (int kind = 0; kind < KINDS; kind++)
        add_cells(report,
                  rm_run_figure(report, rm_say(report, "%s%s", names[kind][0], tag),
                                host ? rm_say(report, "%s, on %s", names[kind][1], shown)
                                     : names[kind][1],
                                kind == LATENCIES ? "Latency" : "Bandwidth",
                                kind == LATENCIES ? RM_LATENCY : RM_MEMORY_RATE),
                  "From", &cells[kind]);
    free(shown);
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

        if (note->kind == RM_NOTE_FINDING && note->finding.host &&
            rm_text_equal(note->probe, RM_PROBE_PEER))
            rm_names_add(&faulty, note->finding.host);
    }
    for (size_t i = 0; i < RM_MIN(faulty.count, MOST_HOSTS); i++) {
        rm_doc_subsection(&report->doc, rm_say(report, "%s, which has a finding", faulty.items[i]));
        add_copies(report, faulty.items[i], rm_say(report, "-%zu", i + 1));
    }
    rm_names_clear(&faulty);
}
