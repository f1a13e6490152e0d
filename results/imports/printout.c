/*
 * Reads benchmarks' text output as users keep it.
 *
 * - Launchers' prefixes, timestamps and quotation marks are skipped. A pdsh label names the host.
 * - One file may hold several tests and tools, with other text between them.
 * - Rows that a perftest server and its client both printed count once.
 * - A row that other output split is joined again, and one that is cut short is left out with a
 *   warning. A figure that is not a number is refused.
 */
#include "results/imports/printout.h"

#include <ctype.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/buffer.h"
#include "base/text.h"
#include "base/units.h"
#include "results/imports/failures.h"

#define MOST_FIGURE 1e15

enum { MOST_STREAMS = 4096, LONGEST_LINE = 4096, LONGEST_PREFIX = 128 };

static const struct rm_tool *const tools[] = { &rm_perftest_tool, &rm_nccl_tests_tool,
                                               &rm_osu_tool };

struct reader {
    struct rm_batch *batch;
    struct rm_stream *streams;
    size_t stream_count, current;
    struct rm_names prefixes, doubled_rows;
    bool ends_mid_line; /* the line that is being read has no line feed */

    /* A row into which other output broke. Its rest may come on a later line. */
    struct {
        char text[256];
        int table;
        size_t line, sample; /* the sample that it gave, counted from 1; or 0 */
    } split;
};

int rm_line_number_after(const char *line, const char *label)
{
    const char *at = strcasestr(line, label);

    if (!at)
        return -1;
    at += strlen(label);
    at += strspn(at, " \t:=.\"");
    return isdigit((unsigned char)*at) && strspn(at, "0123456789") < 9 ? (int)strtol(at, NULL, 10)
                                                                       : -1;
}

struct rm_execution *rm_stream_start(struct rm_batch *batch, struct rm_stream *stream,
                                     const char *probe, const char *tool)
{
    stream->test = rm_batch_blank(probe, tool);
    stream->test.table = rm_batch_start(batch, tool);
    stream->test.host = batch->executions[stream->test.table].host = stream->host;
    stream->tool = NULL;
    stream->doubled = stream->inherited = false;
    return &batch->executions[stream->test.table];
}

struct rm_execution *rm_stream_execution(struct rm_batch *batch, const struct rm_stream *stream,
                                         const char *tool)
{
    return tool && rm_text_equal(stream->test.tool, tool) ? &batch->executions[stream->test.table]
                                                          : NULL;
}

const char *rm_stream_keep_words(struct rm_batch *batch, const char *text)
{
    char words[64];

    snprintf(words, sizeof(words), "%.*s", (int)RM_MIN(strcspn(text, "]"), 63), text);
    text = rm_text_trim(words);
    return *text ? rm_names_keep(&batch->strings, text) : NULL;
}

void rm_stream_start_table(struct rm_stream *stream)
{
    stream->bytes_per_s = stream->bus_bytes_per_s = (struct rm_printed_column){ 0 };
    stream->msgs_per_s = stream->latency_ns = (struct rm_printed_column){ 0 };
    memset(stream->perftest.percentiles, 0, sizeof(stream->perftest.percentiles));
    stream->last_decimals = 0;
}

/* The length of the "host: " label that pdsh and clush put before a line, or 0. */
static size_t host_label_length(const char *line)
{
    size_t length = strcspn(line, " \t:\n");

    if (!length || line[length] != ':' || line[length + 1] != ' ' ||
        !strncasecmp(line, "GID:", 4) || !strncasecmp(line, "VALIDATION:", 11) ||
        !isalpha((unsigned char)*line))
        return 0;
    return length + 1;
}

/* The length of a timestamp as `kubectl logs --timestamps` and CI logs print it, or 0. */
static size_t timestamp_length(const char *line)
{
    bool dated =
        strspn(line, "0123456789") == 4 && line[4] == '-' && strspn(line, "0123456789-") == 10;

    return dated && line[10] == 'T' ? strcspn(line, " \t\n") : 0;
}

/* Where the line's prefix starts, after any quote marks and timestamp, and where its own text does.
 */
struct line {
    char *prefix, *text;
    bool labelled; /* the prefix is a host's name */
};

static struct line divide(char *whole)
{
    struct line line = { whole + strspn(whole, " \t>") };

    line.prefix += timestamp_length(line.prefix);
    line.prefix += strspn(line.prefix, " \t");
    line.text = rm_skip_launcher_prefix(line.prefix);
    line.labelled = line.text == line.prefix && host_label_length(line.text);
    line.text += line.labelled ? host_label_length(line.text) : 0;
    return line;
}

/*
 * Ranks that run tests side by side each have a stream, named by their prefix. A new stream
 * copies the previous one, because some prefixes change with every line.
 */
static struct rm_stream *follow_prefix(struct reader *reader, const struct line *line)
{
    int length = (int)RM_MIN(line->text - line->prefix, LONGEST_PREFIX - 1);
    char prefix[LONGEST_PREFIX];

    snprintf(prefix, sizeof(prefix), "%.*s", length, line->prefix);
    rm_text_trim(prefix);
    if (reader->stream_count < MOST_STREAMS || rm_names_find(&reader->prefixes, prefix) >= 0) {
        struct rm_stream last = reader->streams[reader->current];

        reader->current = (size_t)rm_names_add(&reader->prefixes, prefix);
        if (reader->current == reader->stream_count) {
            last.inherited = true;
            last.host = line->labelled
                            ? rm_names_keepf(&reader->batch->strings, "%.*s", length - 1, prefix)
                            : NULL;
            *RM_APPEND(reader->streams, reader->stream_count) = last;
        }
    }
    return &reader->streams[reader->current];
}

static void blank_out(char *line, const char *separators)
{
    while ((line = strpbrk(line, separators)))
        *line = ' ';
}

/* A row ends in the first word with a colon, where other output such as NCCL's log broke in. */
static size_t row_length(const struct rm_stream *stream, const char *line)
{
    size_t at = strspn(line, " ");

    for (size_t word = 0; line[at]; word++) {
        size_t length = strcspn(line + at, " :");

        if (line[at + length] == ':')
            return at + (stream->tool && stream->tool->own_length
                             ? stream->tool->own_length(stream, word, line + at)
                             : 0);
        at += length + strspn(line + at + length, " ");
    }
    return at;
}

/* No benchmark groups thousands, so a comma is the decimal mark of the user's locale. */
static bool read_number(char *word, double *value)
{
    char *comma = strchr(word, ',');

    if (comma && !strchr(word, '.') && !strchr(comma + 1, ','))
        *comma = '.';
    return rm_parse_real(word, value);
}

double rm_row_number(const struct rm_row *row, size_t word)
{
    double value;

    return word < row->count && read_number(row->words[word], &value) ? value : NAN;
}

static size_t last_figure_word(const struct rm_stream *stream)
{
    return RM_MAX(RM_MAX(stream->bytes_per_s.word, stream->bus_bytes_per_s.word),
                  RM_MAX(stream->msgs_per_s.word, stream->latency_ns.word));
}

/* A file cut inside its last number still parses, so compare decimals with the previous row. */
static bool is_cut(struct reader *reader, struct rm_stream *stream, const struct rm_row *row)
{
    size_t last = last_figure_word(stream), before = stream->last_decimals;

    if (row->count <= last)
        return true;
    stream->last_decimals = strlen(row->words[last] + strcspn(row->words[last], ".,"));
    return reader->ends_mid_line && row->count == last + 1 && stream->last_decimals < before;
}

static bool read_figures(struct rm_batch *batch, const struct rm_stream *stream,
                         const struct rm_row *row, struct rm_sample *sample, struct rm_error *err)
{
    const struct {
        struct rm_printed_column figure;
        double *value;
    } figures[] = {
        { stream->bytes_per_s, &sample->bytes_per_s },
        { stream->bus_bytes_per_s, &sample->bus_bytes_per_s },
        { stream->msgs_per_s, &sample->msgs_per_s },
        { stream->latency_ns, &sample->latency_ns },
    };

    for (size_t i = 0; i < RM_COUNT(figures); i++) {
        size_t word = figures[i].figure.word;
        double value;

        if (!word)
            continue;
        if (!read_number(row->words[word], &value) || value < 0 || value > MOST_FIGURE) {
            return rm_input_reject(batch->input, err,
                                   "\"%.40s\" in column %zu is not a number that %s could have "
                                   "measured. Correct or delete the row",
                                   row->words[word], word + 1, stream->tool->name);
        }
        *figures[i].value = value * figures[i].figure.factor;
    }
    return true;
}

static bool was_printed_before(struct reader *reader, const struct rm_stream *stream,
                               const struct rm_sample *sample)
{
    size_t known = reader->doubled_rows.count;

    if (stream->doubled) {
        rm_names_keepf(&reader->doubled_rows, "%zu %d %lld %a %a %a", reader->current, sample->qps,
                       (long long)sample->size_bytes, sample->bytes_per_s, sample->msgs_per_s,
                       sample->latency_ns);
    }
    return stream->doubled && reader->doubled_rows.count == known;
}

/* Logs have other lines that start with a number: "2 total processes failed to start". */
static bool is_sentence(const struct rm_stream *stream, const struct rm_row *row)
{
    bool fits = row->count == last_figure_word(stream) + 1;
    double second;

    if (row->count < 2 || read_number(row->words[1], &second))
        return false;
    return !fits || (stream->bytes_per_s.word != 1 && stream->latency_ns.word != 1);
}

static bool read_row(struct reader *reader, struct rm_stream *stream, struct rm_row *row,
                     struct rm_sample *earlier, struct rm_error *err)
{
    struct rm_batch *batch = reader->batch;
    int64_t size_bytes;

    if (!row->count || !rm_parse_int(row->words[0], &size_bytes))
        return true;
    for (size_t i = 0; i < RM_COUNT(tools); i++) {
        if (tools[i] != stream->tool && tools[i]->guess_columns &&
            tools[i]->guess_columns(batch, stream, row))
            stream->tool = tools[i];
    }
    if (!stream->tool || is_sentence(stream, row) ||
        (stream->tool->align && !stream->tool->align(stream, row)))
        return true;
    if (is_cut(reader, stream, row)) {
        rm_batch_leave_out(batch);
        return true;
    }

    struct rm_sample sample = stream->test;

    sample.size_bytes = size_bytes;
    if (!read_figures(batch, stream, row, &sample, err))
        return false;
    stream->tool->finish(batch, stream, row, &sample);
    if (!earlier)
        return was_printed_before(reader, stream, &sample) || rm_batch_add(batch, &sample, err);
    sample.line = earlier->line;
    *earlier = sample;
    return true;
}

/* The rest of a row starts with a time and a rate, where a row has its size and a whole count. */
static bool is_rest_of_row(const char *line)
{
    line += strcspn(line, " ");
    line += strspn(line, " ");
    return isdigit((unsigned char)*line) && strspn(line + strspn(line, "0123456789"), ".,") == 1;
}

/* Reads a row, or the rest of one. `*other` is set to any other output that follows it. */
static bool read_figures_line(struct reader *reader, struct rm_stream *stream, const char *line,
                              const char **other, struct rm_error *err)
{
    struct rm_batch *batch = reader->batch;
    bool joins =
        *reader->split.text && reader->split.table == stream->test.table && is_rest_of_row(line);
    char text[LONGEST_LINE + sizeof(reader->split.text)], words[sizeof(text)];
    size_t whole = (size_t)snprintf(text, sizeof(text), "%s%s%s", joins ? reader->split.text : "",
                                    joins ? " " : "", line);
    size_t length = row_length(stream, text), number = batch->input->line;
    size_t count = batch->count, earlier = joins ? reader->split.sample : 0;
    struct rm_row row = { .text = text };

    *other = line + strlen(line) - (whole - length);
    text[length] = '\0';
    row.count = rm_text_words(memcpy(words, text, length + 1), row.words, RM_ROW_MOST_WORDS - 1);
    batch->broken_rows -= joins && !earlier;
    batch->input->line = joins ? reader->split.line : number;

    size_t broken = batch->broken_rows;
    bool read = read_row(reader, stream, &row, earlier ? &batch->samples[earlier - 1] : NULL, err);
    bool taken = earlier || batch->count > count || batch->broken_rows > broken;

    if (taken || joins)
        *reader->split.text = '\0';
    if (taken && length < RM_MIN(whole, sizeof(reader->split.text)) && stream->tool->own_length) {
        memcpy(reader->split.text, text, length + 1);
        reader->split.table = stream->test.table;
        reader->split.line = batch->input->line;
        reader->split.sample = batch->count > count ? batch->count : earlier;
    }
    batch->input->line = number;
    return read;
}

/* Any rank of nccl-tests reports its failure, and a launcher any test's, in a stream of its own. */
static void read_failure(struct rm_batch *batch, struct rm_stream *stream, const char *line)
{
    const struct rm_tool_error *failure = *line ? rm_tool_error_in(line) : NULL;

    if (!failure)
        return;

    struct rm_execution *execution = rm_stream_execution(batch, stream, failure->tool);
    bool collective = rm_text_equal(failure->tool, RM_NCCL_TESTS);

    if ((collective || !failure->tool) && batch->execution_count)
        execution = &batch->executions[batch->execution_count - 1];
    if (!failure->tool && (!execution || execution->ending == RM_ENDING_REACHED))
        return;
    if (failure->tool &&
        (!execution || !rm_text_equal(execution->tool, failure->tool) ||
         (!collective && execution->ending == RM_ENDING_REACHED && !execution->failure)))
        execution = rm_stream_start(
            batch, stream, collective ? RM_PROBE_COLLECTIVE : RM_PROBE_BANDWIDTH, failure->tool);
    rm_tool_error_record(batch, execution, failure, line);
}

/* A comma between digits, as in "99,9% percentile", is a decimal mark. */
static bool is_comma_separated(const char *header)
{
    for (const char *at = header; (at = strchr(at, ',')); at++)
        if (at == header || !isdigit((unsigned char)at[-1]) || !isdigit((unsigned char)at[1]))
            return true;
    return false;
}

static bool read_line(struct reader *reader, char *whole, struct rm_error *err)
{
    struct line parts = divide(whole);
    struct rm_stream *stream = follow_prefix(reader, &parts);
    char *line = parts.text;

    blank_out(line, ";|\"\t");
    line += strspn(line, " ");
    if (isdigit((unsigned char)*line)) {
        const char *other;

        blank_out(line, stream->commas ? "," : "");
        if (!read_figures_line(reader, stream, line, &other, err))
            return false;
        read_failure(reader->batch, stream, other);
        return true;
    }
    read_failure(reader->batch, stream, parts.labelled ? parts.prefix : line);

    bool commas = is_comma_separated(line);

    blank_out(line, ",");
    for (size_t i = 0; i < RM_COUNT(tools); i++) {
        if (tools[i]->read_line(reader->batch, stream, line)) {
            stream->tool = tools[i];
            stream->commas = commas;
            reader->batch->executions[stream->test.table].has_columns = true;
        }
    }
    return true;
}

/* Most lines of a job's log are not a benchmark's, and their first word shows it. */
static bool may_matter(const char *first_words, char *whole)
{
    const char *text = divide(whole).text;
    char word[16] = " ";
    size_t length = 0;

    text += strspn(text, " \t;|\",[");
    if (isdigit((unsigned char)*text))
        return strspn(text + strspn(text, "0123456789"), " \t;|\",.\n") ||
               !text[strspn(text, "0123456789")];
    for (; length < sizeof(word) - 3 && isalpha((unsigned char)text[length]); length++)
        word[length + 1] = (char)(text[length] | 0x20);
    word[length + 1] = ' ';
    return length ? !isdigit((unsigned char)text[length]) && strstr(first_words, word)
                  : (*text == '#' && !isdigit((unsigned char)text[1])) ||
                        rm_text_starts(text, "-----");
}

bool rm_printout_read(struct rm_batch *batch, struct rm_error *err)
{
    /* These count anywhere in a line: a command's words, and a failure of nccl-tests. */
    static const char *const cues[] = { "_perf", "-use_", ": Test " };
    struct rm_input *input = batch->input;
    struct reader reader = { .batch = batch };
    struct rm_buffer first_words = { 0 };
    const char *next[RM_COUNT(cues)];
    bool read = true;

    rm_buffer_printf(&first_words, " %s", rm_tool_error_first_words);
    for (size_t i = 0; i < RM_COUNT(tools); i++)
        rm_buffer_add(&first_words, tools[i]->first_words);
    for (size_t i = 0; i < RM_COUNT(cues); i++)
        next[i] = strstr(input->text, cues[i]);
    rm_names_add(&reader.prefixes, "");
    RM_APPEND(reader.streams, reader.stream_count)->test = rm_batch_blank(NULL, NULL);
    input->line = 0;
    for (char *at = input->text, *end; *at && read; at = end + (*end != '\0')) {
        char line[LONGEST_LINE];
        bool cued = false;

        end = strchrnul(at, '\n');
        input->line++;
        for (size_t i = 0; i < RM_COUNT(cues); i++) {
            if (next[i] && next[i] < end) {
                cued = true;
                next[i] = strstr(end, cues[i]);
            }
        }
        if (end - at >= LONGEST_LINE || !(cued || may_matter(first_words.text, at)))
            continue;
        *(char *)mempcpy(line, at, (size_t)(end - at)) = '\0';
        reader.ends_mid_line = !*end;
        read = read_line(&reader, rm_text_trim(line), err);
    }
    free(reader.streams);
    rm_buffer_clear(&first_words);
    rm_names_clear(&reader.prefixes);
    rm_names_clear(&reader.doubled_rows);
    return read;
}
