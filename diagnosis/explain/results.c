/* Divides the imported rows into executions, and has each one judged. */
#include "diagnosis/explain/explain_internal.h"
#include "results/unlike.h"

#define USUAL_SIZE_BYTES ((int64_t)8 << 30)

/* The rows of one execution, and the slowest of those of the largest size. */
struct table {
    const struct rm_sample *largest;
    struct rm_sample_list rows;
};

void rm_explain_unjudged(struct rm_explanation *why, const struct rm_judged_result *result,
                         const char *reason)
{
    struct rm_finding finding = rm_finding_of(RM_ID_RESULT_UNJUDGED);

    finding.evidence = result->place;
    finding.message =
        rm_phrase(why, "A result cannot be judged: %s%s", reason, rm_full_stop(reason));
    rm_findings_add_once(&why->findings, &finding);
}

struct rm_finding rm_shortfall_finding(struct rm_explanation *why, enum rm_finding_id kind,
                                       const struct rm_judged_result *result)
{
    struct rm_shown (*show)(double) = result->collective ? rm_show_bandwidth : rm_show_gbps;
    struct rm_finding finding = rm_finding_of(kind);

    finding.severity = result->severity;
    finding.evidence = result->place;
    finding.bytes_per_s = result->bytes_per_s;
    finding.expected_bytes_per_s = result->expected_bytes_per_s;
    finding.message = rm_phrase(why, "%s reached %s: %.0f%% of the expected %s.", result->test,
                                show(result->bytes_per_s).text,
                                100 * result->bytes_per_s / result->expected_bytes_per_s,
                                show(result->expected_bytes_per_s).text);
    return finding;
}

static void judge(struct rm_explanation *why, const struct table *table)
{
    const struct rm_sample *row = table->largest;
    struct rm_judged_result result = {
        .place = row->line > 0 ? rm_phrase(why, "%s:%d", row->file, row->line) : NULL,
        .severity = RM_SEVERITY_UNKNOWN,
        .collective = rm_text_equal(row->probe, RM_PROBE_COLLECTIVE),
        .ranks = row->ranks,
        .nodes = row->hosts,
        .size_bytes = row->size_bytes,
        .bytes_per_s = row->bytes_per_s,
        .latency_ns = row->latency_ns,
        .expected_bytes_per_s = NAN,
        .low_bytes_per_s = NAN,
        .high_bytes_per_s = NAN,
    };

    for (size_t i = 0; i < table->rows.count; i++)
        *RM_APPEND(result.points, result.point_count) =
            (struct rm_result_point){ table->rows.items[i]->size_bytes,
                                      table->rows.items[i]->bytes_per_s, NAN };
    if (result.collective)
        rm_explain_collective(why, row, &table->rows, &result);
    else
        rm_explain_transfer(why, row, &result);
    rm_explain_sweep(why, &result);
    if (result.place || result.limit)
        *RM_APPEND(why->results, why->result_count) = result;
}

/* With no benchmark, it still says what one should give. */
static void expect_allreduce(struct rm_explanation *why)
{
    struct rm_sample row = rm_sample_blank();

    row.probe = RM_PROBE_COLLECTIVE;
    row.op = rm_collective_op_names[RM_ALLREDUCE];
    row.size_bytes = USUAL_SIZE_BYTES;
    if (!why->options.nodes && !why->audit.ranks)
        row.hosts = rm_explained_host(why)->nic_count ? 2 : 1;
    judge(why, &(struct table){ &row });
}

static int worst_first(const void *a, const void *b)
{
    const struct rm_judged_result *one = a, *other = b;
    int order = (int)other->severity - (int)one->severity;

    return order ? order : rm_text_natural_order(one->place, other->place);
}

/* Whether the row comes after one of another job of its size, by the table or a repeated size. */
static bool alternates(const struct table *table, const struct rm_sample *row)
{
    const struct rm_sample *before = row - 1;

    return row->ranks > 0 && before->ranks == row->ranks &&
           rm_text_equal(before->host, row->host) &&
           (before->table != row->table ||
            (before->size_bytes == row->size_bytes && row->size_bytes >= RM_LARGE_BYTES &&
             table->rows.items[0]->size_bytes < row->size_bytes));
}

void rm_explain_results(struct rm_explanation *why)
{
    struct rm_names keys = { 0 };
    struct table *tables = NULL;
    size_t count = 0, *latest = rm_alloc(why->run->sample_count, sizeof(*latest));

    for (size_t i = 0; i < why->run->sample_count; i++) {
        const struct rm_sample *row = &why->run->samples[i];

        if (!row->tool || row->line <= 0)
            continue;

        size_t known = keys.count,
               at = (size_t)rm_names_addf(&keys, "%d %s", row->table, row->file);
        /* A sweep that starts again is another execution, though its column names were not kept. */
        if (at == known || row->size_bytes < tables[latest[at]].largest->size_bytes) {
            latest[at] = count;
            RM_APPEND(tables, count)->largest = row;
        }

        struct table *table = &tables[latest[at]];

        if (row->size_bytes > table->largest->size_bytes ||
            rm_row_bytes_per_s(row) < rm_row_bytes_per_s(table->largest))
            table->largest = row;
        if (table->rows.count && alternates(table, row))
            rm_warn(&why->warnings, RM_ID_SEPARATE_JOBS,
                    "In %s the rows of several tests alternate, so they ran as separate jobs of %d "
                    "rank%s.",
                    row->file, row->ranks, rm_plural((size_t)row->ranks));
        rm_sample_list_add(&table->rows, row);
    }
    for (size_t i = 0; i < count; i++) {
        judge(why, &tables[i]);
        free((void *)tables[i].rows.items);
    }
    if (!count && rm_explained_host(why) && rm_explained_host(why)->gpu_count)
        expect_allreduce(why);
    rm_sort(why->results, why->result_count, sizeof(*why->results), worst_first);
    if (why->result_count && why->results->machine)
        why->machine = why->results->machine;
    free(tables);
    free(latest);
    rm_names_clear(&keys);
}
