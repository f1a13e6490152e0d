#include "results/pairs_table.h"

#include <ctype.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/table.h"
#include "base/text.h"

#define MOST_GBPS 100000.0

enum { SRC_HOST, SRC_NIC, DST_HOST, DST_NIC, GBPS, ROUND, LINK, SRC_LINK, DST_LINK };

static const struct rm_table_column columns[] = {
    [SRC_HOST] = { { "src_host", "source_host", "from_host" } },
    [SRC_NIC] = { { "src_nic", "source_nic", "from_nic" } },
    [DST_HOST] = { { "dst_host", "dest_host", "destination_host", "to_host" } },
    [DST_NIC] = { { "dst_nic", "dest_nic", "destination_nic", "to_nic" } },
    [GBPS] = { { "gbps", "gbit/s" }, RM_TABLE_REAL, .unit = "Gb/s" },
    [ROUND] = { { "round" }, RM_TABLE_WHOLE, .optional = true },
    [LINK] = { { "link_gbps" }, RM_TABLE_REAL, .optional = true, .unit = "Gb/s" },
    [SRC_LINK] = { { "src_link_gbps", "source_link_gbps", "from_link_gbps" },
                   RM_TABLE_REAL,
                   .optional = true,
                   .unit = "Gb/s" },
    [DST_LINK] = { { "dst_link_gbps", "dest_link_gbps", "destination_link_gbps", "to_link_gbps" },
                   RM_TABLE_REAL,
                   .optional = true,
                   .unit = "Gb/s" },
    { { NULL } },
};

/* What people write in place of a rate: for a pair that was left out, and for one that failed. */
static const char *const untested_words[] = { "",    "-",    "na",   "n/a",     "#n/a",
                                              "nan", "null", "none", "skipped", NULL };
static const char *const failed_words[] = { "fail", "failed", "error", "timeout", "down", NULL };

bool rm_pairs_table_recognise(const struct rm_input *input)
{
    return rm_table_recognise(input, columns);
}

/* The rate is NaN for a row that has none. */
static bool read_rate(const struct rm_table *table, size_t row, double *gbps, struct rm_error *err)
{
    const char *text = rm_table_text(table, row, GBPS);

    for (size_t i = SRC_HOST; i <= DST_NIC; i++)
        if (!*rm_table_text(table, row, i))
            return rm_table_reject(table, row, err, "%s is empty: every row needs both its ports",
                                   table->found[i]);
    *gbps = NAN;
    if (rm_text_choice(text, untested_words) >= 0 || rm_text_choice(text, failed_words) >= 0)
        return true;
    if (!rm_table_number(table, row, GBPS, gbps, err))
        return false;
    if (*gbps < 0 || *gbps > MOST_GBPS)
        return rm_table_reject(table, row, err,
                               "gbps \"%s\" is not from 0 to %.0f: give gigabits per second, and 0 "
                               "for a transfer that failed",
                               text, MOST_GBPS);
    return true;
}

/* The link rate of one end, from its own column or else the pair's; NaN if the row has none. */
static bool read_link(const struct rm_table *table, size_t row, size_t column, double *gbps,
                      struct rm_error *err)
{
    *gbps = NAN;
    if (rm_text_choice(rm_table_text(table, row, column), untested_words) >= 0)
        column = LINK;
    if (rm_text_choice(rm_table_text(table, row, column), untested_words) >= 0)
        return true;
    if (!rm_table_number(table, row, column, gbps, err))
        return false;
    return (*gbps >= 1 && *gbps <= MOST_GBPS) ||
           rm_table_reject(table, row, err,
                           "%s \"%s\" is not from 1 to %.0f: give the link's gigabits per second",
                           table->found[column], rm_table_text(table, row, column), MOST_GBPS);
}

/* NIC names that differ only in letter case are one name, spelled as the table first has it. */
struct spellings {
    struct rm_names folded;
    const char **first;
};

static const char *spell(struct spellings *spellings, const char *name)
{
    char folded[RM_TABLE_LONGEST_CELL + 1];
    size_t known = spellings->folded.count, length = 0;

    for (; name[length] && length < RM_TABLE_LONGEST_CELL; length++)
        folded[length] = (char)tolower((unsigned char)name[length]);
    folded[length] = '\0';

    size_t number = (size_t)rm_names_add(&spellings->folded, folded);

    if (number == known)
        *RM_APPEND(spellings->first, known) = name;
    return spellings->first[number];
}

struct reading {
    struct rm_table table;
    struct rm_names hosts;
    struct spellings nics;
};

struct transfer {
    struct rm_port_name from, to;
    double gbps, link_gbps, peer_link_gbps;
};

static bool read_row(struct reading *reading, size_t row, struct transfer *transfer,
                     struct rm_error *err)
{
    const struct rm_table *table = &reading->table;

    transfer->from.host = rm_names_keep(&reading->hosts, rm_table_text(table, row, SRC_HOST));
    transfer->from.nic = spell(&reading->nics, rm_table_text(table, row, SRC_NIC));
    transfer->to.host = rm_names_keep(&reading->hosts, rm_table_text(table, row, DST_HOST));
    transfer->to.nic = spell(&reading->nics, rm_table_text(table, row, DST_NIC));

    size_t hosts = reading->hosts.count, nics = reading->nics.folded.count;

    if (hosts * nics > RM_RUN_MAX_PORTS)
        return rm_table_reject(
            table, row, err,
            "%zu hosts with %zu NIC names are past the limit of %d hosts "
            "times names: split the table, or use the same NIC names on all hosts",
            hosts, nics, RM_RUN_MAX_PORTS);
    return read_rate(table, row, &transfer->gbps, err) &&
           read_link(table, row, SRC_LINK, &transfer->link_gbps, err) &&
           read_link(table, row, DST_LINK, &transfer->peer_link_gbps, err);
}

static bool add_row(struct rm_run *run, const struct rm_table *table, size_t row,
                    const struct transfer *transfer, struct rm_error *err)
{
    const char *rate = rm_table_text(table, row, GBPS);
    struct rm_sample sample = rm_sample_blank();
    double round;

    sample.probe = RM_PROBE_PAIRS;
    sample.origin = RM_ORIGIN_IMPORTED;
    sample.host = transfer->from.host;
    sample.nic = transfer->from.nic;
    sample.peers = &transfer->to;
    sample.peer_count = 1;
    sample.loopback = sample.host == transfer->to.host && sample.nic == transfer->to.nic;
    sample.bytes_per_s = transfer->gbps * 1e9 / 8;
    sample.link_gbps = transfer->link_gbps;
    sample.peer_link_gbps = transfer->peer_link_gbps;
    sample.error = rm_text_choice(rate, failed_words) >= 0 ? rate : NULL;
    /* Rounds are only labels, so a row is kept even if its round is not a number. */
    if (rm_table_number(table, row, ROUND, &round, NULL) && round >= 0 && round < 1e9)
        sample.round = (int)round;
    return rm_run_add_sample(run, &sample, err);
}

bool rm_pairs_table_import(struct rm_run *run, struct rm_input *input, struct rm_error *err)
{
    struct reading reading = { 0 };
    const struct rm_table *table = &reading.table;
    bool valid = rm_table_read(&reading.table, input, columns, err);
    struct transfer *transfers = rm_alloc(valid ? table->row_count : 0, sizeof(*transfers));

    if (valid && strcmp(table->headings[GBPS], "GBps") == 0)
        valid = rm_reject(err,
                          "%s:%zu: \"GBps\" may mean gigabytes: give gigabits per second, in a "
                          "column named gbps",
                          input->name, table->header_line);
    for (size_t row = 0; valid && row < table->row_count; row++)
        valid = read_row(&reading, row, &transfers[row], err);
    for (size_t row = 0; valid && row < table->row_count; row++)
        valid = add_row(run, table, row, &transfers[row], err);
    free(transfers);
    free((void *)reading.nics.first);
    rm_names_clear(&reading.hosts);
    rm_names_clear(&reading.nics.folded);
    rm_table_clear(&reading.table);
    return valid;
}

struct rm_run *rm_pairs_table_parse(struct rm_input *input, struct rm_error *err)
{
    struct rm_run *run = rm_run_create(NULL, RM_ORIGIN_IMPORTED, NULL, err);

    if (run && rm_pairs_table_import(run, input, err)) {
        rm_run_merge_hosts(run);
        return run;
    }
    rm_run_destroy(run);
    return NULL;
}
