#include "results/imports/batch.h"

#include "base/alloc.h"
#include "base/units.h"

struct rm_sample rm_batch_blank(const char *probe, const char *tool)
{
    struct rm_sample sample = rm_sample_blank();

    sample.probe = probe;
    sample.tool = tool;
    sample.origin = RM_ORIGIN_IMPORTED;
    return sample;
}

bool rm_batch_add(struct rm_batch *batch, const struct rm_sample *sample, struct rm_error *err)
{
    if (batch->count == RM_IMPORT_MOST_SAMPLES) {
        return rm_reject(err, "%s: more than %s results. Split the file", batch->input->name,
                         rm_show_count(RM_IMPORT_MOST_SAMPLES).text);
    }
    *RM_APPEND(batch->samples, batch->count) = *sample;
    return true;
}

void rm_batch_leave_out(struct rm_batch *batch)
{
    if (!batch->broken_rows++)
        batch->first_broken_line = batch->input->line;
}
