/* The sections of the rails and shard probes. */
#include "reports/sections/sections.h"

static bool is(const struct rm_sample *sample, const char *variant)
{
    return rm_text_equal(sample->variant, variant);
}

static void add_alone_and_together(struct rm_report *report)
{
    static const struct rm_legend_entry kinds[] = { { RM_VARIANT_ALONE, { RM_SHADE + 2 } },
                                                    { RM_VARIANT_TOGETHER, { RM_BLUE } } };
    struct rm_figure figure = rm_run_figure(report, "rails", "Each rail alone, and all together",
                                            "Bandwidth", RM_NETWORK_RATE);
    struct rm_bins rates = { 0 };
    struct rm_bar *bars = NULL;
    size_t count = 0;

    RM_EACH_SAMPLE (s, report, RM_PROBE_RAILS)
        if (is(s, RM_VARIANT_ALONE) || is(s, RM_VARIANT_TOGETHER))
            rm_bins_add_cell(&rates, s, s->bytes_per_s, s->nic, s->variant);
    rm_bins_sort(&rates.rows);
    for (size_t i = 0; i < rates.rows.count * RM_COUNT(kinds); i++) {
        const struct rm_legend_entry *kind = &kinds[i % RM_COUNT(kinds)];
        const char *nic = rates.rows.items[i / RM_COUNT(kinds)];
        double rate = rm_bin_median(rm_bins_cell(&rates, nic, kind->name));

        if (isfinite(rate))
            *RM_APPEND(bars, count) = (struct rm_bar){
                rm_say(report->doc, "%s %s", nic, kind->name), { rate, NAN, NAN }, *kind
            };
    }
    rm_add_bars(report->doc, &figure, bars, count);
    rm_bins_clear(&rates);
    free(bars);
}

static void add_rail_pairs(struct rm_report *report)
{
    struct rm_sheet table = rm_sheet_make("Host|Rails|Each alone, summed|Both at once|Kept");
    struct rm_bins pairs = { 0 };

    RM_EACH_SAMPLE (s, report, RM_PROBE_RAILS)
        if (is(s, RM_VARIANT_PAIR))
            rm_bins_add_cell(&pairs, s, s->bytes_per_s, s->host, s->group);
    for (size_t i = 0; i < RM_MIN(pairs.count, 256); i++) {
        const struct rm_sample *s = pairs.items[i].first;
        struct rm_rail_pair pair = rm_rail_pair_fit(report->run, s->host, s->group);

        rm_sheet_add(&table, s->host, s->group, rm_show_gbps(pair.alone_bytes_per_s).text,
                     rm_show_gbps(pair.together_bytes_per_s).text, rm_show_share(pair.share).text);
    }
    rm_doc_folded_table(report->doc, "Table: pairs of rails that share an uplink or a socket",
                        table);
    rm_bins_clear(&pairs);
}

void rm_section_rails(struct rm_report *report)
{
    struct rm_bins totals = { 0 };
    struct rm_figure figure =
        rm_run_figure(report, "striping", "Striping against a rail for each rank",
                      "The host's bandwidth", RM_NETWORK_RATE);

    if (!rm_begin_probe(report, RM_PROBE_RAILS, "Rails"))
        return;
    add_alone_and_together(report);
    add_rail_pairs(report);
    RM_EACH_SAMPLE (s, report, RM_PROBE_RAILS) {
        if (is(s, RM_VARIANT_STRIPED))
            rm_bins_add_at(&totals, s->bytes_per_s, s->size_bytes, "striped over all rails");
        else if (is(s, RM_VARIANT_RAIL_PER_RANK))
            rm_bins_add_at(&totals, s->bytes_per_s, s->size_bytes, "a rail for each rank");
    }
    rm_add_lines(report->doc, &figure, NULL, &totals);
}

/* A shared NIC is plotted at the smallest message size, and several NICs at the largest. */
static void add_shard_plot(struct rm_report *report, bool spread)
{
    const char *variant = spread ? RM_VARIANT_SPREAD : RM_VARIANT_SHARED_NIC;
    struct rm_bins rates = { 0 };
    struct rm_figure figure;
    int64_t size = -1;

    RM_EACH_SAMPLE (s, report, RM_PROBE_SHARD)
        if (is(s, variant) && (size < 0 || (spread ? s->size_bytes > size : s->size_bytes < size)))
            size = s->size_bytes;
    RM_EACH_SAMPLE (s, report, RM_PROBE_SHARD) {
        if (!is(s, variant) || s->size_bytes != size || s->ranks < 1 || s->nics < 1)
            continue;
        if (spread)
            rm_bins_add_at(&rates, s->bytes_per_s, s->qps, rm_counted(report->doc, s->nics, "NIC"));
        else
            rm_bins_add_at(&rates, s->msgs_per_s, s->qps / s->ranks,
                           rm_counted(report->doc, s->ranks, "sender"));
    }
    figure =
        rm_run_figure(report, variant,
                      rm_say(report->doc, "%s, in %s messages",
                             spread ? "One sender over several NICs" : "Several senders on one NIC",
                             rm_show_size(size).text),
                      "Total rate", spread ? RM_NETWORK_RATE : RM_MESSAGE_RATE);
    rm_bins_sort(&rates.columns);
    rm_add_lines(report->doc, &figure, spread ? "QPs on each NIC" : "QPs for each sender", &rates);
}

void rm_section_shards(struct rm_report *report)
{
    if (!rm_begin_probe(report, RM_PROBE_SHARD, "Sharding"))
        return;
    add_shard_plot(report, false);
    add_shard_plot(report, true);
    rm_doc_folded_table(report->doc, "Table: the best point of each case, and its fairness",
                        rm_shard_table(report->model));
}
