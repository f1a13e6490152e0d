/* A table with the columns qps,rate: a row for each repeat of a sweep. */
#include <math.h>

#include "base/table.h"
#include "base/text.h"
#include "base/units.h"
#include "results/imports/batch.h"

enum { QPS, RATE, SIZE, BURST, DIRECTION, OP, POSTER, HOST, NIC };

static const struct rm_table_column columns[] = {
    [QPS] = { { "qps", "active_qps", "num_qps", "qp_count", "connections" }, RM_TABLE_WHOLE },
    [RATE] = { { "msgs_per_s", "mpps", "mops", "gbps", "rate" }, RM_TABLE_REAL },
    [SIZE] = { { "size_bytes", "size" }, .optional = true },
    [BURST] = { { "burst" }, RM_TABLE_WHOLE, .optional = true },
    [DIRECTION] = { { "direction" }, .optional = true },
    [OP] = { { "op", "opcode" }, .optional = true },
    [POSTER] = { { "poster" }, .optional = true },
    [HOST] = { { "host" }, .optional = true },
    [NIC] = { { "nic" }, .optional = true },
    { { NULL } },
};

static const struct unit {
    const char *column;
    size_t offset;
    double factor;
} units[] = {
    { "msgs_per_s", offsetof(struct rm_sample, msgs_per_s), 1 },
    { "mpps", offsetof(struct rm_sample, msgs_per_s), 1e6 },
    { "mops", offsetof(struct rm_sample, msgs_per_s), 1e6 },
    { "gbps", offsetof(struct rm_sample, bytes_per_s), 1e9 / 8 },
    { "rate", offsetof(struct rm_sample, relative_rate), 1 },
};

bool rm_rate_table_recognise(const struct rm_input *input)
{
    return rm_table_recognise(input, columns);
}

static bool read_count(const struct rm_table *table, size_t row, size_t column, int *count,
                       struct rm_error *err)
{
    double value;

    if (!rm_table_number(table, row, column, &value, err))
        return false;
    if (isnan(value) && columns[column].optional)
        return true;
    if (!(value >= 1 && value <= RM_READING_MAX_QPS) || value != floor(value)) {
        return rm_table_reject(table, row, err, "%s \"%s\" is not a whole number from 1 to %s",
                               table->found[column], rm_table_text(table, row, column),
                               rm_show_count(RM_READING_MAX_QPS).text);
    }
    *count = (int)value;
    return true;
}

static bool read_rate(const struct rm_table *table, size_t row, struct rm_sample *sample,
                      struct rm_error *err)
{
    const struct unit *unit = units;
    double rate;

    while (!rm_text_equal(unit->column, table->found[RATE]))
        unit++;
    if (!rm_table_number(table, row, RATE, &rate, err))
        return false;
    if (!rm_reading_usable((struct rm_reading){ sample->qps, rate * unit->factor })) {
        return rm_table_reject(
            table, row, err,
            "%s \"%s\" is not a positive number that could be a rate. Correct or "
            "delete the row",
            unit->column, rm_table_text(table, row, RATE));
    }
    *(double *)(void *)((char *)sample + unit->offset) = rate * unit->factor;
    if (sample->size_bytes > 0 && isnan(sample->bytes_per_s))
        sample->bytes_per_s = sample->msgs_per_s * (double)sample->size_bytes;
    else if (sample->size_bytes > 0)
        sample->msgs_per_s = sample->bytes_per_s / (double)sample->size_bytes;
    return true;
}

static const char *name_in(const struct rm_table *table, size_t row, size_t column)
{
    const char *text = rm_table_text(table, row, column);

    return *text ? text : NULL;
}

/* A condition's usual spelling if it is one of `choices`, in any letter case. */
static const char *choice_in(const struct rm_table *table, size_t row, size_t column,
                             const char *const *choices)
{
    int choice = rm_text_choice(rm_table_text(table, row, column), choices);

    return choice < 0 ? name_in(table, row, column) : choices[choice];
}

static bool read_row(struct rm_batch *batch, const struct rm_table *table, size_t row,
                     struct rm_error *err)
{
    static const char *const words[] = { "one-way", "two-way", "write", "read",
                                         "send",    "cpu",     "gpu",   NULL };
    struct rm_sample sample = rm_batch_blank(RM_PROBE_MSGRATE, NULL);
    const char *size = name_in(table, row, SIZE);

    sample.direction = choice_in(table, row, DIRECTION, words);
    sample.op = choice_in(table, row, OP, words);
    sample.poster = choice_in(table, row, POSTER, words);
    sample.host = name_in(table, row, HOST);
    sample.nic = name_in(table, row, NIC);
    rm_fields_keep(&sample, rm_sample_fields, &batch->strings);
    if (size && !rm_parse_size(size, &sample.size_bytes))
        return rm_table_reject(table, row, err, "size \"%s\" is not bytes, such as 8 or 4K", size);
    return read_count(table, row, QPS, &sample.qps, err) &&
           read_count(table, row, BURST, &sample.burst, err) &&
           read_rate(table, row, &sample, err) && rm_batch_add(batch, &sample, err);
}

bool rm_rate_table_read(struct rm_batch *batch, struct rm_error *err)
{
    /* Its rows mix points, fitted lines and origins, and would all pass for imported repeats. */
    if (rm_text_starts(batch->input->text, "series,origin,qps,share_of_peak,"))
        return rm_reject(
            err, "%s is a figure's data, and not a sweep: give the run that it was drawn from",
            batch->input->name);

    struct rm_table table = { 0 };
    bool read = rm_table_read(&table, batch->input, columns, err);

    batch->format = "table of rates by QP count";
    for (size_t row = 0; row < table.row_count && read; row++)
        read = read_row(batch, &table, row, err);
    rm_table_clear(&table);
    return read;
}
