#include "results/imports/printout.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/text.h"
#include "base/units.h"

#define MOST_FIGURE 1e15

enum { MOST_STREAMS = 4096, LONGEST_LINE = 4096, LONGEST_PREFIX = 128 };

static const struct rm_tool *const tools[] = { &rm_perftest_tool, &rm_nccl_tests_tool,
                                               &rm_osu_tool };

struct reader {
    struct rm_batch *batch;
    struct rm_stream *streams;
    size_t stream_count, current;
    struct rm_names prefixes, doubled_rows;
    bool ends_mid_line;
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

void rm_stream_start_table(struct rm_stream *stream)
{
    stream->bytes_per_s = stream->bus_bytes_per_s = (struct rm_printed_column){ 0 };
    stream->msgs_per_s = stream->latency_ns = (struct rm_printed_column){ 0 };
    stream->last_decimals = 0;
}

/* The length of the "host: " label that pdsh and clush put before a line, or 0. */
static size_t host_label_length(const char *line)
{
    size_t length = strcspn(line, " \t:");

    if (!length || line[length] != ':' || line[length + 1] != ' ' ||
        !strncasecmp(line, "GID:", 4) || !isalpha((unsigned char)*line))
        return 0;
    return length + 1;
}

/* The length of a timestamp as `kubectl logs --timestamps` and CI logs print it, or 0. */
static size_t timestamp_length(const char *line)
{
    bool dated =
        strspn(line, "0123456789") == 4 && line[4] == '-' && strspn(line, "0123456789-") == 10;

    return dated && line[10] == 'T' ? strcspn(line, " \t") : 0;
}

/*
 * Ranks that run tests side by side each have a stream, named by their prefix. A new stream
 * copies the previous one, because some prefixes change with every line.
 */
static char *follow_prefix(struct reader *reader, char *line)
{
    char *start = rm_text_trim(line), *rest, prefix[LONGEST_PREFIX];

    start += timestamp_length(start);
    start += strspn(start, " \t");
    rest = rm_skip_launcher_prefix(start);
    rest += rest == start ? host_label_length(start) : 0;
    snprintf(prefix, sizeof(prefix), "%.*s", (int)RM_MIN(rest - start, LONGEST_PREFIX - 1), start);
    rm_text_trim(prefix);
    if (reader->stream_count < MOST_STREAMS || rm_names_find(&reader->prefixes, prefix) >= 0) {
        struct rm_stream last = reader->streams[reader->current];

        reader->current = (size_t)rm_names_add(&reader->prefixes, prefix);
        if (reader->current == reader->stream_count)
            *RM_APPEND(reader->streams, reader->stream_count) = last;
    }
    return rest;
}

static void blank_out(char *line, const char *separators)
{
    while ((line = strpbrk(line, separators)))
        *line = ' ';
}

/* A row ends at the first word with a colon, where other output such as NCCL's log broke in. */
static struct rm_row split_row(char *line)
{
    struct rm_row row;

    row.count = rm_text_words(line, row.words, RM_ROW_MOST_WORDS - 1);
    for (size_t i = 0; i < row.count; i++) {
        if (strchr(row.words[i], ':'))
            row.count = i;
    }
    return row;
}

/* No benchmark groups thousands, so a comma is the decimal mark of the user's locale. */
static bool read_number(char *word, double *value)
{
    char *comma = strchr(word, ',');

    if (comma && !strchr(word, '.') && !strchr(comma + 1, ','))
        *comma = '.';
    return rm_parse_real(word, value);
}

static size_t last_figure_word(const struct rm_stream *stream)
{
    return RM_MAX(RM_MAX(stream->bytes_per_s.word, stream->bus_bytes_per_s.word),
                  RM_MAX(stream->msgs_per_s.word, stream->latency_ns.word));
}

/* A file cut inside its last number still parses, so compare decimals with the previous row. */
static bool is_cut(struct reader *reader, struct rm_stream *stream, const struct rm_row *row)
{
    const struct rm_input *input = reader->batch->input;
    size_t last = last_figure_word(stream), before = stream->last_decimals;

    if (row->count <= last)
        return true;
    stream->last_decimals = strlen(row->words[last] + strcspn(row->words[last], ".,"));
    return reader->ends_mid_line && input->offset >= input->length && row->count == last + 1 &&
           stream->last_decimals < before;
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

static bool read_row(struct reader *reader, struct rm_stream *stream, char *line,
                     struct rm_error *err)
{
    struct rm_sample sample = stream->test;
    struct rm_row row = split_row(line);

    if (!row.count || !rm_parse_int(row.words[0], &sample.size_bytes) || is_sentence(stream, &row))
        return true;
    if (stream->tool->align && !stream->tool->align(stream, &row))
        return true;
    if (is_cut(reader, stream, &row)) {
        rm_batch_leave_out(reader->batch);
        return true;
    }
    if (!read_figures(reader->batch, stream, &row, &sample, err))
        return false;
    stream->has_rows = true;
    stream->tool->finish(reader->batch, stream, &row, &sample);
    return was_printed_before(reader, stream, &sample) || rm_batch_add(reader->batch, &sample, err);
}

/* A comma between digits, as in "99,9% percentile", is a decimal mark. */
static bool is_comma_separated(const char *header)
{
    for (const char *at = header; (at = strchr(at, ',')); at++)
        if (at == header || !isdigit((unsigned char)at[-1]) || !isdigit((unsigned char)at[1]))
            return true;
    return false;
}

static bool read_line(struct reader *reader, char *line, struct rm_error *err)
{
    line = follow_prefix(reader, line);

    struct rm_stream *stream = &reader->streams[reader->current];

    blank_out(line, ";|\"\t");
    line += strspn(line, " \t");
    if (isdigit((unsigned char)*line)) {
        blank_out(line, stream->commas ? "," : "");
        return !stream->tool || read_row(reader, stream, line, err);
    }

    bool commas = is_comma_separated(line);

    blank_out(line, ",");
    for (size_t i = 0; i < RM_COUNT(tools); i++) {
        if (tools[i]->read_line(reader->batch, stream, line)) {
            stream->tool = tools[i];
            stream->commas = commas;
            reader->batch->format = tools[i]->name;
        }
    }
    return true;
}

bool rm_printout_read(struct rm_batch *batch, struct rm_error *err)
{
    struct rm_input *input = batch->input;
    struct reader reader = {
        .batch = batch,
        .ends_mid_line = input->length && input->text[input->length - 1] != '\n',
    };
    bool read = true;

    rm_names_add(&reader.prefixes, "");
    RM_APPEND(reader.streams, reader.stream_count)->test = rm_batch_blank(NULL, NULL);
    for (char *line; read && (line = rm_input_line(input));) {
        if (*line && strnlen(line, LONGEST_LINE) < LONGEST_LINE)
            read = read_line(&reader, line, err);
    }
    free(reader.streams);
    rm_names_clear(&reader.prefixes);
    rm_names_clear(&reader.doubled_rows);
    return read;
}
