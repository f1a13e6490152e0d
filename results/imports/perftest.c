/*
 * The text output of ib_write_bw and the other perftest programs.
 *
 * It takes the average bandwidth and message rate, or the average latency and its percentiles,
 * which a timed run (-D) does not print. "MB/sec" is 2^20 bytes. Two figures stand as printed: a
 * bidirectional rate, which is marked both_ways_summed, and a write's or send's latency, which is
 * half a round trip.
 */
#include "results/imports/perftest.h"

#include <math.h>
#include <string.h>

#include "base/alloc.h"
#include "base/text.h"
#include "results/imports/printout.h"

bool rm_perftest_read_title(struct rm_sample *test, const char *title)
{
    static const struct {
        const char *start, *op;
    } verbs[] = {
        { "RDMA_Write", "write" }, { "RDMA Write", "write" }, { "RDMA_Read", "read" },
        { "RDMA Read", "read" },   { "Send", "send" },        { "Atomic", "atomic" },
    };

    if (!strcasestr(title, "Test") || !(strcasestr(title, "BW") || strcasestr(title, "Latency")))
        return false;
    for (size_t i = 0; i < RM_COUNT(verbs); i++) {
        if (!strncasecmp(title, verbs[i].start, strlen(verbs[i].start))) {
            test->op = verbs[i].op;
            test->both_ways_summed = strcasestr(title, "Bidirectional");
            test->direction = test->both_ways_summed ? "two-way" : "one-way";
            test->burst = 1;
            return true;
        }
    }
    return false;
}

void rm_perftest_set_device(struct rm_batch *batch, struct rm_sample *test, const char *device)
{
    device += strspn(device, " \t:");
    test->nic =
        rm_names_keepf(&batch->strings, "%.*s", (int)RM_MIN(strcspn(device, " \t"), 64), device);
    test->software = rm_text_starts(device, "rxe") || rm_text_starts(device, "siw");
}

void rm_perftest_finish(struct rm_sample *sample)
{
    double size = (double)sample->size_bytes;

    if (!isnan(sample->latency_ns)) {
        sample->variant = RM_VARIANT_LATENCY;
    } else if (!(sample->bytes_per_s > 0) && sample->msgs_per_s > 0) {
        sample->bytes_per_s = sample->msgs_per_s * size;
    } else if (!(sample->msgs_per_s > 0) && size > 0) {
        sample->msgs_per_s = sample->bytes_per_s / size;
    }
}

/* The lines that set up a GPU come before the title. */
static void read_memory(struct rm_batch *batch, struct rm_stream *stream, const char *line)
{
    static const char *const labels[] = { "use_cuda=", "use_rocm=", "Picking device No",
                                          "Picking GPU number", "Using ROCm Device with ID" };

    for (size_t i = 0; i < RM_COUNT(labels); i++) {
        int gpu = rm_line_number_after(line, labels[i]);

        if (gpu >= 0 && gpu < 1024)
            stream->perftest.memory = rm_names_keepf(&batch->strings, "gpu%d", gpu);
    }

    const char *name = strcasestr(line, "device name = [");

    if (name && batch->strings.count < RM_IMPORT_MOST_SAMPLES)
        stream->perftest.gpu_model = rm_stream_keep_words(batch, strchr(name, '[') + 1);
}

/* On RoCE the LID is 0, and the GID on the next line is the address. */
static void read_address(struct rm_batch *batch, struct rm_stream *stream, const char *line)
{
    const char *lid = strcasestr(line, "address: LID ");
    char address[64];

    if (lid)
        stream->perftest.at_remote = strcasestr(line, "remote");
    if (sscanf(lid ? lid + strlen("address: ") : line, "%*[LGIDlgid:] %63s", address) != 1 ||
        !(lid || !strncasecmp(line, "GID:", 4)) || !strcmp(address, "0000"))
        return;
    if (stream->perftest.at_remote)
        stream->test.loopback = rm_text_equal(address, stream->perftest.local_address);
    else if (batch->strings.count < RM_IMPORT_MOST_SAMPLES)
        stream->perftest.local_address = rm_names_keep(&batch->strings, address);
}

/* Settings that change a rate, and that no other field of a sample holds. */
static void read_other_settings(struct rm_batch *batch, struct rm_sample *test, const char *line)
{
    static const char *const labels[] = { "Connection type", "Link type", "Mtu", "TX depth" };
    const char *colon = strchr(line, ':'), *before = rm_or_empty(test->settings);
    char value[16];

    /* Only a client prints its depth, so the default must not set it apart from its server. */
    if (rm_line_number_after(line, "TX depth") == 128)
        return;
    for (size_t i = 0; i < RM_COUNT(labels) && colon; i++) {
        if (!strncasecmp(line, labels[i], strlen(labels[i])) && !strstr(before, labels[i]) &&
            sscanf(colon + 1, " %15[A-Za-z0-9]", value) == 1)
            test->settings = rm_names_keepf(&batch->strings, "%s%s%s %s", before,
                                            *before ? ", " : "", labels[i], value);
    }
    if (!test->memory && colon && strcasestr(line, "Use ROCm memory") && strcasestr(colon, "ON"))
        test->memory = "gpu";
}

static void read_settings(struct rm_batch *batch, struct rm_stream *stream, const char *line)
{
    const char *device = strcasestr(line, "Device");
    int qps = rm_line_number_after(line, "Number of qps");
    int burst = strcasestr(line, "Recv Post") ? -1 : rm_line_number_after(line, "Post List");

    if (device && strcasestr(line, "Dual-port"))
        rm_perftest_set_device(batch, &stream->test, device + strlen("Device"));
    if (qps > 0)
        stream->test.qps = qps;
    if (burst > 0)
        stream->test.burst = burst;
    batch->executions[stream->test.table].nic = stream->test.nic;
    read_other_settings(batch, &stream->test, line);
    read_address(batch, stream, line);
}

static void read_column(struct rm_stream *stream, size_t word, const char *name)
{
    /* A spreadsheet may have saved 99.9% as 99,9%, and a header's commas become spaces. */
    const char *const percentiles[] = { "t_typical", "99%", strchr(name, '.') ? "99.9%" : "99 9%" };

    for (size_t i = 0; i < RM_COUNT(percentiles); i++)
        if (strcasestr(name, percentiles[i]))
            stream->perftest.percentiles[i] = word;
    if (strcasestr(name, "BW average")) {
        stream->bytes_per_s =
            (struct rm_printed_column){ word, strcasestr(name, "Gb") ? RM_PERFTEST_GBIT
                                                                     : RM_PERFTEST_MB };
    } else if (strcasestr(name, "MsgRate") && !strcasestr(name, "Port")) {
        stream->msgs_per_s = (struct rm_printed_column){ word, 1e6 };
    } else if (strcasestr(name, "t_avg") || strcasestr(name, "t_typical")) {
        /* t_avg overrides t_typical, which comes first. Old releases print only t_typical. */
        stream->latency_ns = (struct rm_printed_column){ word, 1e3 };
    }
}

/* A column's name is a word such as #bytes, or runs to the end of its unit: BW peak[Gb/sec]. */
static void read_columns(struct rm_stream *stream, const char *line)
{
    rm_stream_start_table(stream);
    for (size_t word = 0; *line && word < RM_ROW_MOST_WORDS - 1; word++) {
        size_t length = *line == '#' ? strcspn(line, " \t") : strcspn(line, "]");
        char name[64];

        snprintf(name, sizeof(name), "%.*s", (int)RM_MIN(length, sizeof(name) - 1), line);
        read_column(stream, word, name);
        line += length + strspn(line + length, "] \t");
    }
}

static void start(struct rm_batch *batch, struct rm_stream *stream)
{
    rm_stream_start(batch, stream, RM_PROBE_BANDWIDTH, RM_PERFTEST);
    stream->test.memory = stream->perftest.memory;
    stream->test.gpu_model = stream->perftest.gpu_model;
    stream->perftest.memory = stream->perftest.gpu_model = NULL;
}

static bool read_line(struct rm_batch *batch, struct rm_stream *stream, const char *line)
{
    struct rm_execution *test = rm_stream_execution(batch, stream, RM_PERFTEST);
    struct rm_sample title = { 0 };

    if (rm_perftest_read_title(&title, line)) {
        /* A server and its client may both print the title, before either prints its columns. */
        if (!test || stream->tool || test->failure || stream->inherited)
            start(batch, stream);
        rm_perftest_read_title(&stream->test, line);
        return false;
    }
    read_memory(batch, stream, line);
    if (test && !test->row_count)
        read_settings(batch, stream, line);
    if (test && test->row_count && rm_text_starts(line, "-----"))
        test->ending = RM_ENDING_REACHED;
    if (!strncasecmp(line, "VALIDATION: FAILED", 18)) {
        if (!test)
            start(batch, stream);
        rm_batch_doubt_all(batch, stream->test.table, line);
    }
    if (strncasecmp(line, "#bytes", 6) != 0 || !strcasestr(line, "#iterations"))
        return false;
    if (!test) {
        start(batch, stream);
    } else if (test->row_count) {
        /* Another table, pasted without its first lines, is taken for the same kind of test. */
        stream->test.table = rm_batch_start(batch, RM_PERFTEST);
    } else {
        stream->doubled |= stream->tool == &rm_perftest_tool;
    }
    read_columns(stream, line);
    stream->tool = NULL;
    return stream->bytes_per_s.word || stream->latency_ns.word;
}

/* Without its column names, a row's message rate shows the unit of its bandwidth. */
static bool guess_columns(struct rm_batch *batch, struct rm_stream *stream,
                          const struct rm_row *row)
{
    double unit = row->count != 5
                      ? NAN
                      : rm_row_number(row, 0) * rm_row_number(row, 4) * 1e6 / rm_row_number(row, 3);
    bool gbits = fabs(unit / RM_PERFTEST_GBIT - 1) < 0.01;

    if (!(gbits || fabs(unit / RM_PERFTEST_MB - 1) < 0.01) || strpbrk(row->words[1], ".,") ||
        !(rm_row_number(row, 1) >= 5))
        return false;
    if (!rm_stream_execution(batch, stream, RM_PERFTEST))
        start(batch, stream);
    rm_stream_start_table(stream);
    stream->bytes_per_s =
        (struct rm_printed_column){ 3, gbits ? RM_PERFTEST_GBIT : RM_PERFTEST_MB };
    stream->msgs_per_s = (struct rm_printed_column){ 4, 1e6 };
    return true;
}

/* A row keeps its mean without its percentiles. A last word without two decimals may be cut. */
static double percentile_ns(const struct rm_row *row, size_t word)
{
    double us = word ? rm_row_number(row, word) : NAN;
    bool cut =
        word + 1 == row->count && strlen(row->words[word] + strcspn(row->words[word], ".,")) < 3;

    return us > 0 && us < 1e12 && !cut ? us * 1e3 : NAN;
}

/* -a doubles the size from 2 B to 8 MiB, or to the MTU, where only a closing rule shows its end. */
static void finish(struct rm_batch *batch, struct rm_stream *stream, const struct rm_row *row,
                   struct rm_sample *sample)
{
    struct rm_execution *test = &batch->executions[sample->table];

    sample->latency_p50_ns = percentile_ns(row, stream->perftest.percentiles[0]);
    sample->latency_p99_ns = percentile_ns(row, stream->perftest.percentiles[1]);
    sample->latency_p999_ns = percentile_ns(row, stream->perftest.percentiles[2]);
    if (sample->size_bytes == 4 && test->last_size_bytes == 2)
        test->ending = RM_ENDING_AWAITED;
    else if (sample->size_bytes >= 8 << 20 && test->ending == RM_ENDING_AWAITED)
        test->ending = RM_ENDING_REACHED;
    rm_perftest_finish(sample);
}

const struct rm_tool rm_perftest_tool = {
    RM_PERFTEST,
    "rdma send atomic dual number connection link mtu tx post local remote gid picking using use "
    "pid validation ",
    read_line,
    guess_columns,
    .finish = finish,
};
