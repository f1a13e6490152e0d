/*
 * Benchmarks print some lines about the test, a line of column names, and a row for each message
 * size. Each tool's file reads the first two kinds of line; the rows are read in one place.
 */
#pragma once

#include "results/imports/batch.h"

enum { RM_ROW_MOST_WORDS = 32 };

/* A figure's place among a row's words, and what turns it into a sample's unit. Zeroed: absent. */
struct rm_printed_column {
    size_t word;
    double factor;
};

struct rm_row {
    char *words[RM_ROW_MOST_WORDS];
    size_t count;
};

/* What one process has printed so far. */
struct rm_stream {
    struct rm_sample test;      /* what the rows of its table have in common */
    const struct rm_tool *tool; /* NULL until a line of column names */
    struct rm_printed_column bytes_per_s, bus_bytes_per_s, msgs_per_s, latency_ns;
    bool has_rows; /* since the test's title */
    bool commas;   /* part the columns: the output has been through a spreadsheet */
    bool doubled;  /* a server and its client print the same rows into one file */
    size_t last_decimals;

    struct {
        const char *memory, *local_address; /* the memory is that of the test to come */
        bool at_remote;
    } perftest;
    struct {
        size_t redop_word, wrong_word;
        int rank_lines, most_ranks;
        const char *op; /* of the table to come */
    } nccl;
};

struct rm_tool {
    const char *name;

    /* Learns what it can from a line that is no row. True if that was its line of column names. */
    bool (*read_line)(struct rm_batch *batch, struct rm_stream *stream, const char *line);

    /* Both may be NULL. The first mends a row's words, or says that they are no row. */
    bool (*align)(const struct rm_stream *stream, struct rm_row *row);
    void (*finish)(struct rm_batch *batch, struct rm_stream *stream, const struct rm_row *row,
                   struct rm_sample *sample);
};

extern const struct rm_tool rm_perftest_tool, rm_nccl_tests_tool, rm_osu_tool;

/* For a tool that has met its column names: forgets the last table's. */
void rm_stream_start_table(struct rm_stream *stream);

/* The whole number that follows `label` in the line, past spaces and punctuation; or -1. */
int rm_line_number_after(const char *line, const char *label);
