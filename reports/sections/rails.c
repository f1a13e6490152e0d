/* Sharing the NICs: the rails and shard probes. */
#include <math.h>
#include <stdlib.h>

#include "base/alloc.h"
#include "base/text.h"
#include "reports/sections/sections.h"

static bool is(const struct rm_sample *sample, const char *variant)
{
    return rm_text_equal(sample->variant, variant);
}

static void add_alone_and_together(struct rm_report *report)
{
    static const struct rm_legend_entry kinds[] = { { "alone", { RM_SHADE + 2 } },
                                                    { RM_VARIANT_TOGETHER, { RM_BLUE } } };
    struct rm_figure figure = rm_run_figure(report, "rails", "Each rail alone, and all together",
                                            "Bandwidth", RM_NETWORK_RATE);
    struct rm_pivot rates = { 0 };
    struct rm_bar *bars = NULL;
    size_t count = 0;

    for (const struct rm_sample *s = NULL; (s = rm_next_sample(report, RM_PROBE_RAILS, s));)
        if (s->nic && (is(s, RM_VARIANT_ALONE) || is(s, RM_VARIANT_TOGETHER)))
            rm_pivot_add(&rates, s->nic, s->variant, s->bytes_per_s);
    rm_names_sort(&rates.rows);
    for (size_t i = 0; i < rates.rows.count * RM_COUNT(kinds); i++) {
        const struct rm_legend_entry *kind = &kinds[i % RM_COUNT(kinds)];
        const char *nic = rates.rows.items[i / RM_COUNT(kinds)];
        double rate = rm_pivot_median(&rates, nic, kind->name);

        if (isfinite(rate))
            *RM_APPEND(bars, count) = (struct rm_bar){ rm_say(report, "%s %s", nic, kind->name),
                                                       { rate, NAN, NAN },
                                                       *kind };
    }
    rm_add_bars(&report->doc, &figure, bars, count);
    rm_pivot_clear(&rates);
    free(bars);
}

static void add_rail_pairs(struct rm_report *report)
{
    struct rm_sheet table = rm_sheet_make("Rails|Each alone, summed|Both at once|Kept");
    struct rm_pivot paired = { 0 }, alone = { 0 };

    for (const struct rm_sample *s = NULL; (s = rm_next_sample(report, RM_PROBE_RAILS, s));) {
        if (s->nic && s->group && is(s, RM_VARIANT_PAIR))
            rm_pivot_add(&paired, s->group, s->nic, s->bytes_per_s);
        else if (s->nic && is(s, RM_VARIANT_ALONE))
            rm_pivot_add(&alone, s->nic, "", s->bytes_per_s);
    }
    for (size_t i = 0; i < RM_MIN(paired.rows.count, 256); i++) {
        double apart = 0, at_once = 0;

        for (size_t nic = 0; nic < paired.columns.count; nic++) {
            double rate = rm_pivot_median(&paired, paired.rows.items[i], paired.columns.items[nic]);

            if (isfinite(rate)) {
                at_once += rate;
                apart += rm_pivot_median(&alone, paired.columns.items[nic], "");
            }
        }
        rm_sheet_text(&table, paired.rows.items[i]);
        rm_sheet_text(&table, rm_show_gbps(apart).text);
        rm_sheet_text(&table, rm_show_gbps(at_once).text);
        rm_sheet_text(&table, rm_show_share(at_once / apart).text);
    }
    rm_doc_folded_table(&report->doc, "Table: pairs of rails that share an uplink or a socket",
                        &table);
    rm_pivot_clear(&paired);
    rm_pivot_clear(&alone);
}

void rm_section_rails(struct rm_report *report)
{
    struct rm_pivot totals = { 0 };
    struct rm_figure figure;

    if (!rm_begin_probe(report, RM_PROBE_RAILS, "Rails"))
        return;
    add_alone_and_together(report);
    add_rail_pairs(report);
    for (const struct rm_sample *s = NULL; (s = rm_next_sample(report, RM_PROBE_RAILS, s));)
        if (is(s, "striped") || is(s, "rail-per-rank"))
            rm_pivot_add_at(&totals, s->size_bytes,
                            is(s, "striped") ? "striped over all rails" : "a rail for each rank",
                            s->bytes_per_s);
    figure = rm_run_figure(report, "striping", "Striping against a rail for each rank",
                           "The host's bandwidth", RM_NETWORK_RATE);
    rm_add_lines(&report->doc, &figure, NULL, &totals);
    rm_pivot_clear(&totals);
}

/* Sharing a NIC shows in the rate of small messages, and more NICs in the bandwidth of large. */
static void add_shard_plot(struct rm_report *report, bool spread)
{
    const char *variant = spread ? RM_VARIANT_SPREAD : RM_VARIANT_SHARED_NIC;
    struct rm_pivot rates = { 0 };
    struct rm_figure figure;
    int64_t size = -1;

    for (const struct rm_sample *s = NULL; (s = rm_next_sample(report, RM_PROBE_SHARD, s));)
        if (is(s, variant) && (size < 0 || (spread ? s->size_bytes > size : s->size_bytes < size)))
            size = s->size_bytes;
    for (const struct rm_sample *s = NULL; (s = rm_next_sample(report, RM_PROBE_SHARD, s));) {
        if (!is(s, variant) || s->size_bytes != size || s->ranks < 1 || s->nics < 1)
            continue;
        rm_pivot_add_at(&rates, spread ? s->qps : s->qps / s->ranks,
                        spread ? rm_counted(report, s->nics, "NIC")
                               : rm_counted(report, s->ranks, "sender"),
                        spread ? s->bytes_per_s : s->msgs_per_s);
    }
    figure =
        rm_run_figure(report, variant,
                      rm_say(report, "%s, in %s messages",
                             spread ? "One sender over several NICs" : "Several senders on one NIC",
                             rm_show_size(size).text),
                      "Total rate", spread ? RM_NETWORK_RATE : RM_MESSAGE_RATE);
    rm_names_sort(&rates.columns);
    rm_add_lines(&report->doc, &figure, spread ? "QPs on each NIC" : "QPs for each sender", &rates);
    rm_pivot_clear(&rates);
}

void rm_section_shards(struct rm_report *report)
{
    struct rm_sheet table;

    if (!rm_begin_probe(report, RM_PROBE_SHARD, "Sharding"))
        return;
    add_shard_plot(report, false);
    add_shard_plot(report, true);
    table = rm_sheet_make("Senders|NICs|Message size|QPs each|Message rate|Bandwidth|Fairness");
    for (size_t i = 0; report->model && i < report->model->shard_count; i++) {
        const struct rm_shard_point *point = &report->model->shards[i];

        rm_sheet_number(&table, point->ranks);
        rm_sheet_number(&table, point->nics);
        rm_sheet_text(&table, rm_show_size(point->size_bytes).text);
        rm_sheet_number(&table, point->qps_each);
        rm_sheet_text(&table, rm_show_rate(point->msgs_per_s).text);
        rm_sheet_text(&table, rm_show_gbps(point->bytes_per_s).text);
        rm_sheet_number(&table, round(point->fairness * 100) / 100);
    }
    rm_doc_folded_table(&report->doc, "Table: the best point of each case, and its fairness",
                        &table);
}
