/* What a collective should reach, and how that was worked out. */
#include "reports/sections/sections.h"
#include "topologies/published.h"

static const char *range_of(struct rm_document *doc, const struct rm_expectation *e)
{
    return rm_say(doc, "%s to %s", rm_show_bandwidth(e->low_bytes_per_s).text,
                  rm_show_bandwidth(e->high_bytes_per_s).text);
}

static void add_arithmetic(struct rm_document *doc, const struct rm_expectations *all,
                           const struct rm_expectation *e)
{
    struct rm_shown latency = rm_show_time(e->latency_s), time = rm_show_time(e->time_s);
    struct rm_shown transfer = rm_show_time(e->moved_bytes / e->rate_bytes_per_s);

    rm_doc_text(doc, "At %s:", rm_show_size(e->size_bytes).text);
    if (e->local_link)
        rm_doc_field(doc, "GPUs:", "%s carries %s for each %s", e->local_link,
                     rm_show_bandwidth(e->local_bytes_per_s).text, e->gpu ? e->gpu : "GPU");
    if (e->network)
        rm_doc_field(
            doc, "Network:", "%s carries %s for each of %s, with %s on a node%s", e->network,
            rm_show_bandwidth(e->network_bytes_per_s).text,
            rm_counted(doc, e->domains, e->domains < all->job->nodes ? "NVLink domain" : "node"),
            rm_counted(doc, e->nics, "NIC"),
            e->measured_rates
                ? rm_say(doc, " at their %s rate", rm_origin_names[all->job->model->origin])
                : "");
    if (e->retained < 1)
        rm_doc_field(doc, "Connections:", "the NICs keep %.0f%% of their rate with so many QPs",
                     100 * e->retained);
    rm_doc_field(doc, "Transfer:", "%s on the limiting link / %s = %s",
                 rm_show_size((int64_t)e->moved_bytes).text,
                 rm_show_bandwidth(e->rate_bytes_per_s).text, transfer.text);
    if (e->overlap == 1)
        rm_doc_field(doc, "Time:", "%s + %s of latency = %s", transfer.text, latency.text,
                     time.text);
    else
        rm_doc_field(doc, "Time:", "((%s)^%g + (%s of latency)^%g)^(1/%g) = %s", transfer.text,
                     e->overlap, latency.text, e->overlap, e->overlap, time.text);
    rm_doc_field(doc, "Bus bandwidth:", "%s / %s x %.4g = %s", rm_show_size(e->size_bytes).text,
                 time.text, rm_collective_bus_factor(all->op, e->ranks),
                 rm_show_bandwidth(e->bus_bytes_per_s).text);
}

static void add_pass_mark(struct rm_document *doc, const struct rm_expectations *all)
{
    struct rm_published published = rm_published_of(all->job->host);
    const struct rm_pass_mark *mark =
        rm_pass_mark_find(&published, rm_collective_op_names[all->op], all->job->nodes,
                          all->items->ranks, all->items->domains);

    if (mark)
        rm_doc_text(doc, "Published pass mark: %s, from %s.", mark->text, mark->source);
    rm_published_clear(&published);
}

void rm_add_expectations(struct rm_document *doc, const struct rm_expectations *all)
{
    struct rm_sheet table =
        rm_sheet_make("Size|Time|Bus bandwidth|Usual range|A fault below|Algorithm|Limit|");
    const struct rm_expectation *largest = all->items;
    struct rm_names caveats = { 0 };

    for (const struct rm_expectation *e = all->items; e < all->items + all->count; e++) {
        if (e->size_bytes > largest->size_bytes)
            largest = e;
        rm_names_keep(&caveats, e->beyond);
        rm_sheet_add(&table, rm_show_size(e->size_bytes).text, rm_show_time(e->time_s).text,
                     rm_show_bandwidth(e->bus_bytes_per_s).text, range_of(doc, e),
                     RM_IF_KNOWN(rm_show_bandwidth, e->slow_bytes_per_s),
                     rm_join(doc, ", ", e->algorithm, e->protocol), e->limit,
                     e->beyond ? "*" : NULL);
    }
    rm_doc_text(doc, "Expect %s of bus bandwidth (%s) for %s of %s on %s of %s, limited by %s.",
                rm_show_bandwidth(largest->bus_bytes_per_s).text, range_of(doc, largest),
                rm_collective_op_names[all->op], rm_show_size(largest->size_bytes).text,
                rm_counted(doc, largest->ranks, "rank"), rm_counted(doc, all->job->nodes, "node"),
                largest->limit);
    add_pass_mark(doc, all);
    rm_doc_table(doc, NULL, table);
    add_arithmetic(doc, all, largest);
    for (size_t i = 0; i < caveats.count; i++)
        rm_doc_text(doc, "* Less certain: %s", caveats.items[i]);
    rm_doc_text(doc, "These are predictions for %s, not measurements.", all->job->host->source);
    rm_names_clear(&caveats);
}
