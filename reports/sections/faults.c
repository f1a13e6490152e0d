/* The table of host, port, fault and action. Each finding is in exactly one row. */
#include "reports/sections/sections.h"

enum { MOST_SPELLED_OUT = 3 };
enum axis { HOSTS, PORTS, AXES };

struct row {
    const struct rm_finding *first;
    struct rm_names names[AXES];
    size_t findings;
    int kind;         /* its id's number, in order of first appearance */
    const char *rail; /* set if its hosts are too many to order it by */
    double low, high; /* the range of their rates, as shares of the expected ones */
};

struct rows {
    struct row *items;
    size_t count;
};

static struct row row_of(const struct rm_finding *finding)
{
    double share = finding->bytes_per_s / finding->expected_bytes_per_s;
    struct row row = { finding, .findings = 1 };

    row.low = row.high = share > 0 && share < 1 ? share : NAN;
    rm_names_keep(&row.names[HOSTS], finding->host ? finding->host : finding->subject);
    rm_names_keep(&row.names[PORTS], finding->nic);
    for (size_t i = 0; !finding->host && !finding->subject && i < finding->suspect_count; i++) {
        rm_names_keep(&row.names[HOSTS], finding->suspects[i].host);
        rm_names_keep(&row.names[PORTS], finding->nic ? NULL : finding->suspects[i].nic);
    }
    return row;
}

static void row_clear(struct row *row)
{
    rm_names_clear(&row->names[HOSTS]);
    rm_names_clear(&row->names[PORTS]);
}

static void rows_clear(struct rows *rows)
{
    for (size_t i = 0; i < rows->count; i++)
        row_clear(&rows->items[i]);
    free(rows->items);
}

/* "n1, n7", or "n[1-4,7]" for more than a few. */
static const char *listed(struct rm_document *doc, const struct rm_names *names)
{
    const char **sorted = rm_alloc(names->count, sizeof(*sorted));

    for (size_t i = 0; i < names->count; i++)
        sorted[i] = names->items[i];
    rm_sort((void *)sorted, names->count, sizeof(*sorted), rm_text_by_name);

    const char *text = names->count > MOST_SPELLED_OUT
                           ? rm_folded(doc, sorted, names->count)
                           : rm_join_all(doc, ", ", sorted, names->count);

    free((void *)sorted);
    return text ? text : "-";
}

static const char *action_of(const struct rm_finding *finding)
{
    return finding->remedy ? finding->remedy : rm_finding_kinds[finding->kind].remedy;
}

/* Merges the rows that differ only in their names along `axis`. */
static void fold(struct rm_document *doc, struct rows *rows, enum axis axis)
{
    struct rm_names keys = { 0 };
    size_t kept = 0;

    for (size_t i = 0; i < rows->count; i++) {
        struct row row = rows->items[i];
        size_t at = (size_t)rm_names_addf(
            &keys, "%s\n%s\n%d\n%s", row.first->id, rm_or_empty(action_of(row.first)),
            row.names[axis].count > 0, listed(doc, &row.names[!axis]));
        struct row *same = &rows->items[at];

        if (at == kept) {
            rows->items[kept++] = row;
            continue;
        }
        for (size_t name = 0; name < row.names[axis].count; name++)
            rm_names_add(&same->names[axis], row.names[axis].items[name]);
        same->findings += row.findings;
        same->low = fmin(same->low, row.low);
        same->high = fmax(same->high, row.high);
        row_clear(&row);
    }
    rows->count = kept;
    rm_names_clear(&keys);
}

static struct rows folded_rows(struct rm_document *doc, const struct rm_findings *findings,
                               enum axis first)
{
    struct rows rows = { rm_alloc(findings->count, sizeof(struct row)), findings->count };

    for (size_t i = 0; i < findings->count; i++)
        rows.items[i] = row_of(&findings->items[i]);
    fold(doc, &rows, first);
    fold(doc, &rows, !first);
    return rows;
}

static int by_kind(const void *a, const void *b)
{
    const struct row *one = a, *other = b;
    int order = one->kind - other->kind;

    order = order ? order : rm_text_natural_order(one->rail, other->rail);
    return order ? order : (int)(one->first - other->first);
}

static void sort_rows(struct rm_document *doc, struct rows *rows)
{
    struct rm_names ids = { 0 };

    for (struct row *row = rows->items; row && row < rows->items + rows->count; row++) {
        row->kind = rm_names_add(&ids, row->first->id);
        row->rail =
            row->names[HOSTS].count > MOST_SPELLED_OUT ? listed(doc, &row->names[PORTS]) : "";
    }
    rm_sort(rows->items, rows->count, sizeof(*rows->items), by_kind);
    rm_names_clear(&ids);
}

/* "slow-port at 50-80% (x12)", or "silent-host (no verdict)". */
static const char *fault_of(struct rm_document *doc, const struct row *row)
{
    double low = round(100 * row->low), high = round(100 * row->high);
    const char *rate = isnan(low)   ? NULL
                       : low < high ? rm_say(doc, "at %.0f-%.0f%%", low, high)
                                    : rm_say(doc, "at %.0f%%", low);

    const char *remark =
        rm_join(doc, ", ", row->first->severity == RM_SEVERITY_FAIL ? NULL : "no verdict",
                row->findings > 1 ? rm_say(doc, "x%zu", row->findings) : NULL);

    return rm_join(doc, " ", row->first->id, rate, remark ? rm_say(doc, "(%s)", remark) : NULL);
}

void rm_add_fault_table(struct rm_document *doc, const struct rm_findings *findings)
{
    /* A few bad hosts fold best by their ports, and many scattered faults by their hosts. */
    struct rows by[] = { folded_rows(doc, findings, PORTS), folded_rows(doc, findings, HOSTS) };
    struct rows *rows = &by[by[1].count < by[0].count];
    struct rm_sheet table = rm_sheet_make("Host|Port|Fault|Action");

    table.wraps = true;
    sort_rows(doc, rows);
    for (const struct row *row = rows->items; row && row < rows->items + rows->count; row++)
        rm_sheet_add(&table, listed(doc, &row->names[HOSTS]), listed(doc, &row->names[PORTS]),
                     fault_of(doc, row), action_of(row->first));
    rm_doc_table(doc, NULL, table);
    rows_clear(&by[0]);
    rows_clear(&by[1]);
}
