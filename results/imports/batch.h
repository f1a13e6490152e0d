/* The samples of one imported file, held until all of it is read, and the format readers. */
#pragma once

#include "results/run.h"

struct rm_batch {
    struct rm_input *input;
    const char *format;
    struct rm_sample *samples;
    size_t count;
    size_t broken_rows, first_broken_line; /* cut short, and left out */
    size_t wrong_rows;                     /* where the tool reported wrong results */
    struct rm_names strings;
};

/* A blank sample of origin imported. */
struct rm_sample rm_batch_blank(const char *probe, const char *tool);

/* The sample's text must outlive the batch, or be kept in its strings. */
bool rm_batch_add(struct rm_batch *batch, const struct rm_sample *sample, struct rm_error *err);

/* Counts the input's current line among the broken rows. */
void rm_batch_leave_out(struct rm_batch *batch);

bool rm_rate_table_recognise(const struct rm_input *input);
bool rm_rate_table_read(struct rm_batch *batch, struct rm_error *err);

bool rm_perftest_json_recognise(const struct rm_input *input);
bool rm_perftest_json_read(struct rm_batch *batch, struct rm_error *err);

/* Reads the text of perftest, nccl-tests and OSU. `format` stays NULL if it finds no table. */
bool rm_printout_read(struct rm_batch *batch, struct rm_error *err);
