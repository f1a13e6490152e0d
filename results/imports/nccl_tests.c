/* The output of nccl-tests and rccl-tests. The out-of-place columns come first. */
#include <ctype.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/text.h"
#include "base/units.h"
#include "results/imports/printout.h"

#define NCCL_TESTS "nccl-tests"

enum { COUNT_WORD = 1, TYPE_WORD = 2 };

/* A name that is a suffix of another comes after it, so that the longer one matches. */
static const struct {
    const char *program, *op;
} programs[] = {
    { "all_reduce_perf", "allreduce" }, { "alltoall_perf", "alltoall" },
    { "all_gather_perf", "allgather" }, { "reduce_scatter_perf", "reducescatter" },
    { "broadcast_perf", "broadcast" },  { "sendrecv_perf", "sendrecv" },
    { "hypercube_perf", "hypercube" },  { "alltoallv_perf", "alltoallv" },
    { "reduce_perf", "reduce" },        { "scatter_perf", "scatter" },
    { "gather_perf", "gather" },
};

static void read_preamble(struct rm_stream *stream, const char *line)
{
    int rank = *line == '#' && strcasestr(line, " Pid ") ? rm_line_number_after(line, "Rank") : -1;

    if (rank >= 0) {
        stream->nccl.rank_lines++;
        stream->nccl.most_ranks = RM_MAX(stream->nccl.most_ranks, rank + 1);
    }
    if (!strcasestr(line, "_perf") || strcasestr(line, "concluded"))
        return;
    for (size_t i = RM_COUNT(programs); i-- > 0;) {
        if (strcasestr(line, programs[i].program))
            stream->nccl.op = programs[i].op;
    }
}

static size_t find_word(char *const *words, size_t count, const char *name)
{
    for (size_t i = 0; i < count; i++) {
        if (!strcasecmp(words[i], name))
            return i;
    }
    return 0;
}

static void read_columns(struct rm_stream *stream, const char *line)
{
    char *copy = rm_strdup(line + strspn(line, "# \t")), *words[RM_ROW_MOST_WORDS - 1];
    size_t count = rm_text_words(copy, words, RM_COUNT(words));
    size_t algbw = find_word(words, count, "algbw");
    /* The first release called its size column "bytes", and timed in milliseconds. */
    double time_ns = count && !strcasecmp(words[0], "bytes") ? 1e6 : 1e3;

    rm_stream_start_table(stream);
    if (algbw > TYPE_WORD) {
        stream->latency_ns = (struct rm_printed_column){ algbw - 1, time_ns };
        stream->bytes_per_s = (struct rm_printed_column){ algbw, 1e9 };
        stream->bus_bytes_per_s =
            (struct rm_printed_column){ find_word(words, count, "busbw"), 1e9 };
    }
    stream->nccl.redop_word =
        RM_MAX(find_word(words, count, "redop"), find_word(words, count, "op"));
    stream->nccl.wrong_word = find_word(words, count, "#wrong");
    free(copy);
}

static bool read_line(struct rm_batch *batch, struct rm_stream *stream, const char *line)
{
    (void)batch;
    read_preamble(stream, line);
    if (!strcasestr(line, "algbw") || !strcasestr(line, "busbw") || !strcasestr(line, "type"))
        return false;
    read_columns(stream, line);
    stream->test = rm_batch_blank(RM_PROBE_COLLECTIVE, NCCL_TESTS);
    stream->test.op = stream->nccl.op;
    /* Users often trim the list of ranks, so only a complete list gives the rank count. */
    if (stream->nccl.rank_lines > 1 && stream->nccl.rank_lines == stream->nccl.most_ranks)
        stream->test.ranks = stream->nccl.most_ranks;
    stream->nccl.op = NULL;
    stream->nccl.rank_lines = stream->nccl.most_ranks = 0;
    stream->doubled = false;
    stream->tool = NULL;
    return stream->bus_bytes_per_s.word;
}

/* Old releases leave the redop column blank for a collective that reduces nothing. */
static bool align(const struct rm_stream *stream, struct rm_row *row)
{
    static char none[] = "none";
    size_t redop = stream->nccl.redop_word;

    /* NCCL's log can split a row. Skip the second half, which has a number in the type column. */
    if (row->count > TYPE_WORD && !isalpha((unsigned char)*row->words[TYPE_WORD]))
        return false;
    if (!redop || row->count <= redop || isalpha((unsigned char)*row->words[redop]))
        return true;
    memmove(&row->words[redop + 1], &row->words[redop], (row->count - redop) * sizeof(char *));
    row->words[redop] = none;
    row->count++;
    return true;
}

/* Recognises an all-reduce without the program's name: it is a reduction with no root. */
static bool is_allreduce(const struct rm_stream *stream, const struct rm_row *row,
                         int64_t size_bytes)
{
    static const char *const reductions[] = { "sum", "prod", "max", "min", "avg", "mulsum", NULL };
    size_t redop = stream->nccl.redop_word, time = stream->latency_ns.word;
    int64_t count = 0;

    if (!redop || redop >= time || rm_text_choice(row->words[redop], reductions) < 0 ||
        (redop + 1 < time && strcmp(row->words[redop + 1], "-1") != 0))
        return false;

    /* A reduce-scatter has no root either, but its count is that of one rank's part. */
    const char *type = row->words[TYPE_WORD];
    int64_t element_bytes = !strcasecmp(type, "double") || strcasestr(type, "64") ? 8
                            : !strcasecmp(type, "half") || strcasestr(type, "16") ? 2
                            : strchr(type, '8')                                   ? 1
                                                                                  : 4;

    return rm_parse_int(row->words[COUNT_WORD], &count) && count > 0 &&
           size_bytes / element_bytes == count;
}

static void finish(struct rm_batch *batch, struct rm_stream *stream, const struct rm_row *row,
                   struct rm_sample *sample)
{
    size_t wrong_word = stream->nccl.wrong_word;
    double wrong = NAN;

    if (!sample->op && is_allreduce(stream, row, sample->size_bytes))
        sample->op = "allreduce";
    if (wrong_word && wrong_word < row->count)
        rm_parse_real(row->words[wrong_word], &wrong);
    sample->verified = wrong == 0;
    batch->wrong_rows += wrong > 0;
    /* Two decimals of a GB/s round a small message's rate to 0, so that rate is unknown. */
    if (sample->bytes_per_s == 0)
        sample->bytes_per_s = NAN;
    if (sample->bus_bytes_per_s == 0)
        sample->bus_bytes_per_s = NAN;
}

const struct rm_tool rm_nccl_tests_tool = { NCCL_TESTS, read_line, align, finish };
