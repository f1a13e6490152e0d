/*
 * Benchmarks print some lines about the test, a line of column names, and a row for each message
 * size. Each tool's file reads the first two kinds of line; the rows are read in one place.
 */
#pragma once

#include "results/imports/batch.h"

enum { RM_ROW_MOST_WORDS = 32 };

/* A figure's index among a row's words, and the factor to a sample's unit. Zeroed if absent. */
struct rm_printed_column {
    size_t word;
    double factor;
};

struct rm_row {
    char *words[RM_ROW_MOST_WORDS];
    size_t count;
    const char *text; /* as printed */
};

/* What one process has printed so far. */
struct rm_stream {
    struct rm_sample test;      /* what the rows of its table have in common */
    const struct rm_tool *tool; /* NULL until a line of column names */
    struct rm_printed_column bytes_per_s, bus_bytes_per_s, msgs_per_s, latency_ns;
    const char *host; /* of the label that pdsh puts before its lines */
    bool inherited;   /* `test` was started by another stream */
    bool commas;      /* the columns are comma-separated, as a spreadsheet saves them */
    bool doubled;     /* a server and its client print the same rows into one file */
    size_t last_decimals;

    struct {
        const char *memory, *gpu_model; /* of the next test */
        const char *local_address;
        bool at_remote;
        size_t percentiles[3]; /* the words of the 50th, 99th and 99.9th; 0 if absent */
    } perftest;
    struct {
        size_t checks[2]; /* the words that count wrong values; 0 if absent */
        bool has_redop, closed;
        double most_bytes;
        const char *op, *settings; /* of the next table */
    } nccl;
};

struct rm_tool {
    const char *name;

    /* The words that its lines start with, other than #, each in lower case and with a space. */
    const char *first_words;

    /* Reads a line that is not a row. True if it is this tool's line of column names. */
    bool (*read_line)(struct rm_batch *batch, struct rm_stream *stream, const char *line);

    /* Starts a table if the row alone shows that it is this tool's. May be NULL. */
    bool (*guess_columns)(struct rm_batch *batch, struct rm_stream *stream,
                          const struct rm_row *row);

    /* How much of a word into which other output broke is still the row's. May be NULL. */
    size_t (*own_length)(const struct rm_stream *stream, size_t word, const char *text);

    /* Moves a row's words into their columns, or returns false to skip the row. May be NULL. */
    bool (*align)(const struct rm_stream *stream, struct rm_row *row);
    void (*finish)(struct rm_batch *batch, struct rm_stream *stream, const struct rm_row *row,
                   struct rm_sample *sample);
};

extern const struct rm_tool rm_perftest_tool, rm_nccl_tests_tool, rm_osu_tool;

/* Starts a test, which has no columns yet. The result is valid until the next one starts. */
struct rm_execution *rm_stream_start(struct rm_batch *batch, struct rm_stream *stream,
                                     const char *probe, const char *tool);

/* The stream's test if it is that tool's; else NULL. */
struct rm_execution *rm_stream_execution(struct rm_batch *batch, const struct rm_stream *stream,
                                         const char *tool);

/* The text up to a closing bracket, trimmed and kept in the batch; NULL if it is empty. */
const char *rm_stream_keep_words(struct rm_batch *batch, const char *text);

/* NaN if the word is missing, or is not a number. */
double rm_row_number(const struct rm_row *row, size_t word);

/* Forgets the last table's columns. A tool calls it when it finds new column names. */
void rm_stream_start_table(struct rm_stream *stream);

/* The whole number that follows `label` in the line, past spaces and punctuation; or -1. */
int rm_line_number_after(const char *line, const char *label);
