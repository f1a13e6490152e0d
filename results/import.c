#include "results/import.h"

#include <stdlib.h>

#include "base/file.h"
#include "base/text.h"
#include "results/imports/batch.h"
#include "results/pairs_table.h"

static bool read_batch(struct rm_batch *batch, struct rm_error *err)
{
    const char *name = batch->input->name;

    if (rm_run_recognise(batch->input))
        return rm_reject(err, "%s is already a railmap run: give it to `fit` or `report`", name);
    if (rm_rate_table_recognise(batch->input))
        return rm_rate_table_read(batch, err);
    if (!(rm_perftest_json_recognise(batch->input) ? rm_perftest_json_read(batch, err)
                                                   : rm_printout_read(batch, err)))
        return false;
    if (!batch->format) {
        return rm_reject(err,
                         "%s: found no results. Expected the output of perftest, nccl-tests or OSU "
                         "with its line of column names, or a table with the columns qps,rate or "
                         "src_host,src_nic,dst_host,dst_nic,gbps",
                         name);
    }
    return batch->count || rm_reject(err,
                                     "%s: this %s output ends before its first whole result. "
                                     "Check that the test ran",
                                     name, batch->format);
}

static bool add_notes(struct rm_run *run, struct rm_batch *batch, struct rm_error *err)
{
    struct rm_note broken = rm_note_warning(RM_ID_ROWS_LEFT_OUT);
    struct rm_note wrong = rm_note_finding(RM_ID_WRONG_RESULTS);

    broken.finding.message = rm_names_keepf(
        &batch->strings, "%s: left out %zu row%s cut short, from line %zu.", batch->input->name,
        batch->broken_rows, rm_plural(batch->broken_rows), batch->first_broken_line);
    wrong.finding.message =
        rm_names_keepf(&batch->strings, "%s: nccl-tests found wrong results in %zu row%s.",
                       batch->input->name, batch->wrong_rows, rm_plural(batch->wrong_rows));
    wrong.probe = RM_PROBE_COLLECTIVE;
    return (!batch->broken_rows || rm_run_add_note(run, &broken, err)) &&
           (!batch->wrong_rows || rm_run_add_note(run, &wrong, err));
}

/* A job's log may hold the output of one tool after another's. */
static const char *name_format(const struct rm_batch *batch)
{
    for (size_t i = 1; i < batch->count; i++)
        if (batch->samples[0].tool &&
            !rm_text_equal(batch->samples[i].tool, batch->samples[0].tool))
            return "several tools";
    return batch->format;
}

const char *rm_import(struct rm_run *run, struct rm_input *input,
                      const struct rm_import_hints *hints, struct rm_error *err)
{
    if (rm_pairs_table_recognise(input))
        return rm_pairs_table_import(run, input, err) ? "table of pair results" : NULL;

    struct rm_batch batch = { .input = input };
    bool added = read_batch(&batch, err);

    for (size_t i = 0; i < batch.count && added; i++) {
        struct rm_sample *sample = &batch.samples[i];

        sample->host = sample->host ? sample->host : hints->host;
        sample->nic = sample->nic ? sample->nic : hints->nic;
        sample->op = sample->op ? sample->op : hints->op;
        added = rm_run_add_sample(run, sample, err);
    }
    added = added && add_notes(run, &batch, err);
    batch.format = name_format(&batch);
    free(batch.samples);
    rm_names_clear(&batch.strings);
    return added ? batch.format : NULL;
}

struct rm_run *rm_run_load_or_import(const char *path, struct rm_error *err)
{
    struct rm_input input = { 0 };
    struct rm_run *run = NULL;

    if (rm_file_is_folder(path))
        return rm_run_load(path, err);
    if (!rm_input_load(&input, path, RM_RUN_LIMIT_BYTES, err)) {
        /* The reason is in err. */
    } else if (rm_run_recognise(&input)) {
        run = rm_run_parse(&input, err);
    } else if (input.length > RM_IMPORT_LIMIT_BYTES) {
        rm_error_set(err, RM_BAD_INPUT, "%s: larger than the %zu MiB that can be imported", path,
                     RM_IMPORT_LIMIT_BYTES / RM_MIB);
    } else {
        run = rm_run_create(NULL, RM_ORIGIN_IMPORTED, NULL, err);
        if (!rm_import(run, &input, &(struct rm_import_hints){ 0 }, err)) {
            rm_run_destroy(run);
            run = NULL;
        }
    }
    rm_input_clear(&input);
    return run;
}
