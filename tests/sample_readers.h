/* A run's sample lines have two readers, which must agree. */
#pragma once

#include "results/run_records.h"
#include "results/sample_line.h"

enum agreement { DECLINED, AGREED, DISAGREED };

static inline bool samples_are_equal(const struct rm_sample *one, const struct rm_sample *other)
{
    json_t *records[] = { rm_sample_record(one), rm_sample_record(other) };
    bool equal = json_equal(records[0], records[1]);

    json_decref(records[0]);
    json_decref(records[1]);
    return equal;
}

/* Whatever line the short cut takes, the JSON parser must take too, and as the same sample. */
static inline enum agreement compare_sample_readers(const char *line)
{
    struct rm_run *run = rm_run_create(NULL, RM_ORIGIN_SIMULATED, NULL, NULL);
    enum agreement agreement = DECLINED;

    if (rm_run_take_plain_sample(run, line)) {
        json_t *record = json_loads(line, 0, NULL);
        bool both = record && rm_run_take_record(run, record, NULL) && run->sample_count == 2;

        agreement = both && samples_are_equal(run->samples, run->samples + 1) ? AGREED : DISAGREED;
        json_decref(record);
    } else if (run->sample_count) {
        agreement = DISAGREED;
    }
    rm_run_destroy(run);
    return agreement;
}
