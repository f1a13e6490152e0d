/*
 * perftest's --out_json. Older releases leave keys unquoted and commas dangling, and a run over all
 * sizes repeats the key "results", so no JSON parser reads it. This splits it into key: value.
 */
#include <math.h>
#include <string.h>

#include "base/text.h"
#include "base/units.h"
#include "results/imports/perftest.h"

#define MOST_FIGURE 1e12

enum { SIZE, BANDWIDTH, RATE, AVERAGE_TIME, TYPICAL_TIME, P99, P999, FIGURE_COUNT };
static const char *const figure_keys[] = { "MsgSize",   "BW_average",    "MsgRate",         "t_avg",
                                           "t_typical", "percentile_99", "percentile_99.9", NULL };

struct reader {
    struct rm_batch *batch;
    struct rm_sample test;
    bool has_test;
    size_t first_sample; /* of this test, whose results may come before its settings */
    double figures[FIGURE_COUNT];
    const char *title;
    int depth, test_depth;
};

bool rm_perftest_json_recognise(const struct rm_input *input)
{
    const char *key = strstr(input->text, "MsgSize");

    /* Searching in any letter case is slow, and a file of JSON alone is small. */
    if (!key && input->length < RM_MIB)
        key = strcasestr(input->text, "MsgSize");
    return key && key[7 + strspn(key + 7, "\" ")] == ':' && strchr(input->text, '{');
}

static void forget_figures(struct reader *reader)
{
    for (size_t i = 0; i < FIGURE_COUNT; i++)
        reader->figures[i] = NAN;
}

/* The file does not say whether --report_gbits was given, but its message rate shows it. */
static bool read_bandwidth(struct reader *reader, struct rm_sample *sample, struct rm_error *err)
{
    double printed = reader->figures[BANDWIDTH];
    double unit = sample->msgs_per_s * (double)sample->size_bytes / printed;

    if (!(printed > 0)) {
        sample->bytes_per_s = printed;
        return true;
    }
    if (!(unit > RM_PERFTEST_MB / 4 && unit < RM_PERFTEST_GBIT * 4)) {
        return rm_input_reject(reader->batch->input, err,
                               "MsgRate does not show whether BW_average %g is in Gb/s or MiB/s. "
                               "Import the text output instead",
                               printed);
    }
    sample->bytes_per_s =
        printed * (unit > 10 * RM_PERFTEST_MB ? RM_PERFTEST_GBIT : RM_PERFTEST_MB);
    return true;
}

static bool end_result(struct reader *reader, struct rm_error *err)
{
    const double *figures = reader->figures;
    struct rm_sample sample = rm_batch_blank(RM_PROBE_BANDWIDTH, RM_PERFTEST);

    if (isnan(figures[SIZE]))
        return true;
    sample.size_bytes = (int64_t)figures[SIZE];
    sample.msgs_per_s = figures[RATE] * 1e6;
    sample.latency_ns = figures[isnan(figures[AVERAGE_TIME]) ? TYPICAL_TIME : AVERAGE_TIME] * 1e3;
    sample.latency_p50_ns = figures[TYPICAL_TIME] * 1e3;
    sample.latency_p99_ns = figures[P99] * 1e3;
    sample.latency_p999_ns = figures[P999] * 1e3;
    if (!read_bandwidth(reader, &sample, err))
        return false;
    rm_perftest_finish(&sample);
    forget_figures(reader);
    if (isnan(sample.bytes_per_s) && isnan(sample.latency_ns)) {
        rm_batch_leave_out(reader->batch);
        return true;
    }
    if (reader->first_sample == reader->batch->count)
        rm_batch_start(reader->batch, RM_PERFTEST);
    sample.table = (int)reader->batch->execution_count - 1;
    return rm_batch_add(reader->batch, &sample, err);
}

static void end_test(struct reader *reader)
{
    struct rm_sample title = rm_batch_blank(NULL, NULL);
    const struct rm_sample *test = &reader->test;

    if (reader->title)
        rm_perftest_read_title(&title, reader->title);
    for (; reader->first_sample < reader->batch->count; reader->first_sample++) {
        struct rm_sample *sample = &reader->batch->samples[reader->first_sample];

        sample->op = title.op;
        sample->direction = title.direction;
        sample->both_ways_summed = title.both_ways_summed;
        sample->burst = test->burst > 0 ? test->burst : title.burst;
        sample->nic = test->nic;
        sample->software = test->software;
        sample->memory = test->memory;
        sample->qps = test->qps;
    }
    reader->test = rm_batch_blank(NULL, NULL);
    reader->title = NULL;
    reader->has_test = false;
}

static char *unquote(char *text)
{
    for (char *quote = text; (quote = strchr(quote, '"'));)
        *quote = ' ';
    return rm_text_trim(text);
}

static void read_setting(struct reader *reader, const char *key, const char *value)
{
    struct rm_sample *test = &reader->test;
    double number = -1;
    bool counts = rm_parse_real(value, &number) && number >= 0 && number < 100000000;

    if (!strcasecmp(key, "test_info")) {
        if (reader->has_test)
            end_test(reader);
        reader->has_test = true;
        reader->test_depth = reader->depth;
    } else if (!strcasecmp(key, "test")) {
        reader->title = value;
    } else if (!strcasecmp(key, "Device")) {
        rm_perftest_set_device(reader->batch, test, value);
    } else if (!strcasecmp(key, "Number_of_qps") && counts) {
        test->qps = (int)number;
    } else if (!strcasecmp(key, "Post_List") && counts) {
        test->burst = (int)number;
    } else if (!strcasecmp(key, "cuda_device") && counts && number < 1024) {
        test->memory = rm_names_keepf(&reader->batch->strings, "gpu%d", (int)number);
    } else if (!strcasecmp(key, "Use_ROCm_memory") && !strcasecmp(value, "ON")) {
        test->memory = "gpu";
    }
}

static bool read_member(struct reader *reader, char *member, struct rm_error *err)
{
    char *colon = strchr(member, ':');

    if (!colon)
        return true;
    *colon = '\0';

    const char *key = unquote(member), *value = unquote(colon + 1);
    int figure = rm_text_choice(key, figure_keys);
    double number;

    if (figure < 0) {
        read_setting(reader, key, value);
        return true;
    }
    if (!rm_parse_real(value, &number) || number < 0 || number > MOST_FIGURE) {
        return rm_input_reject(reader->batch->input, err,
                               "%s \"%.40s\" is not a number that perftest could have measured",
                               key, value);
    }
    reader->figures[figure] = number;
    return true;
}

static bool read_line(struct reader *reader, char *line, struct rm_error *err)
{
    for (char end = ','; end;) {
        size_t length = strcspn(line, ",{}");

        end = line[length];
        line[length] = '\0';
        if ((reader->depth > 0 && !read_member(reader, line, err)) ||
            (end == '}' && !end_result(reader, err)))
            return false;
        reader->depth += (end == '{') - (end == '}' && reader->depth > 0);
        if (end == '}' && reader->has_test && reader->depth < reader->test_depth)
            end_test(reader);
        line += length + 1;
    }
    return true;
}

bool rm_perftest_json_read(struct rm_batch *batch, struct rm_error *err)
{
    struct reader reader = { .batch = batch,
                             .test = rm_batch_blank(NULL, NULL),
                             .first_sample = batch->count };

    batch->format = batch->format ? batch->format : RM_PERFTEST;
    batch->input->line = 0;
    forget_figures(&reader);
    for (char *line; (line = rm_input_line(batch->input));) {
        if ((reader.depth || strchr(line, '{')) &&
            !read_line(&reader, rm_skip_launcher_prefix(line), err))
            return false;
    }
    if (!isnan(reader.figures[SIZE]))
        rm_batch_leave_out(batch);
    end_test(&reader);
    return true;
}
