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
};

/* What one process has printed so far. */
struct rm_stream {
    struct rm_sample test;      /* what the rows of its table have in common */
    const struct rm_tool *tool; /* NULL until a line of column names */
    struct rm_printed_column bytes_per_s, bus_bytes_per_s, msgs_per_s, latency_ns;
    bool has_rows; /* since the test's title */
    bool commas;   /* the columns are comma-separated, as a spreadsheet saves them */
    bool doubled;  /* a server and its client print the same rows into one file */
    size_t last_decimals;

    struct {
        const char *memory, *local_address; /* the memory applies to the next test */
        bool at_remote;
    } perftest;
    struct {
        size_t redop_word, wrong_word;
        int rank_lines, most_ranks;
        const char *op; /* of the next table */
    } nccl;
};

struct rm_tool {
    const char *name;

    /* Reads a line that is not a row. True if it is this tool's line of column names. */
    bool (*read_line)(struct rm_batch *batch, struct rm_stream *stream, const char *line);

    /* Moves a row's words into their columns, or returns false to skip the row. May be NULL. */
    bool (*align)(const struct rm_stream *stream, struct rm_row *row);
    void (*finish)(struct rm_batch *batch, struct rm_stream *stream, const struct rm_row *row,
                   struct rm_sample *sample);
};

extern const struct rm_tool rm_perftest_tool, rm_nccl_tests_tool, rm_osu_tool;

/* Forgets the last table's columns. A tool calls it when it finds new column names. */
void rm_stream_start_table(struct rm_stream *stream);

/* The whole number that follows `label` in the line, past spaces and punctuation; or -1. */
int rm_line_number_after(const char *line, const char *label);
