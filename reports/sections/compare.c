/* Runs, compared. */
#include "reports/sections/sections.h"

enum { MOST_SHOWN = 12, MOST_DEVICES_NAMED = 3 };

/* A port's rate is in Gb/s. Copies and collectives are in GB/s, as their own tools give them. */
static struct rm_shown show_figure(const struct rm_shift *shift, double value)
{
    const char *unit = shift->unit;
    bool in_bytes = rm_text_equal(shift->probe, RM_PROBE_PEER) ||
                    rm_text_equal(shift->probe, RM_PROBE_COLLECTIVE);
    struct rm_shown shown = { "none" };

    if (rm_text_equal(unit, "bytes_per_s"))
        return in_bytes ? rm_show_bandwidth(value) : rm_show_gbps(value);
    if (rm_text_equal(unit, "msgs_per_s"))
        return rm_show_rate(value);
    if (rm_text_equal(unit, "latency_ns"))
        return rm_show_time(value / 1e9);
    if (!isnan(value))
        snprintf(shown.text, sizeof(shown.text), rm_text_equal(unit, "qps") ? "%.0f QPs" : "%.4g",
                 value);
    return shown;
}

/* Adds a list's title, and returns how many of its entries to show. */
static size_t start_list(struct rm_document *doc, const char *title, size_t count, bool all)
{
    size_t shown = all ? count : RM_MIN(count, MOST_SHOWN);

    if (shown < count)
        title = rm_say(doc, "%s (%zu of %zu; --all lists the rest)", title, shown, count);
    if (count > 0)
        rm_doc_subsection(doc, title);
    return shown;
}

static void add_shifts(struct rm_document *doc, const char *title, const struct rm_shift *shifts,
                       size_t count, bool all)
{
    struct rm_sheet table = rm_sheet_make("Speed|Before|After|Where|What");

    for (size_t i = 0, shown = start_list(doc, title, count, all); i < shown; i++) {
        const struct rm_shift *shift = &shifts[i];
        const struct rm_names *peers = &shift->peers;
        const char *others =
            peers->count > MOST_DEVICES_NAMED
                ? rm_counted(doc, peers->count, "peer")
                : rm_join_all(doc, " or ", (const char *const *)peers->items, peers->count);
        const char *where =
            rm_join(doc, " or ", rm_join(doc, ":", shift->host, shift->nic), others);

        rm_sheet_add(&table, rm_say(doc, "%+.0f%%", 100 * (shift->speed.value - 1)),
                     show_figure(shift, shift->before).text, show_figure(shift, shift->after).text,
                     where ? where : "overall", shift->what);
    }
    rm_doc_table(doc, NULL, table);
}

static void add_faults(struct rm_document *doc, const char *title, const struct rm_findings *faults,
                       bool all)
{
    for (size_t i = 0, shown = start_list(doc, title, faults->count, all); i < shown; i++)
        rm_doc_item(doc, NULL, "%s [%s]", faults->items[i].message, faults->items[i].id);
}

static void add_change(struct rm_document *doc, const struct rm_change *change)
{
    const struct rm_names *names = &change->devices;
    const char *devices =
        names->count > MOST_DEVICES_NAMED
            ? rm_counted(doc, names->count, "device")
            : rm_join_all(doc, ", ", (const char *const *)names->items, names->count);
    const char *hosts =
        rm_folded(doc, (const char *const *)change->hosts.items, change->hosts.count);

    rm_doc_item(doc, NULL, "%s: %s -> %s", change->what, change->before ? change->before : "(none)",
                rm_join(doc, ", ", change->after ? change->after : "(none)", devices,
                        *hosts ? rm_say(doc, "on %s", hosts) : NULL));
}

static void add_histories(struct rm_document *doc, const char *title,
                          const struct rm_histories *list, bool all)
{
    for (size_t i = 0, shown = start_list(doc, title, list->count, all); i < shown; i++)
        rm_doc_item(doc, NULL, "%s", list->items[i].message);
}

void rm_add_comparison(struct rm_document *doc, const struct rm_trends *trends, bool all)
{
    const struct rm_comparison *comparison = trends->comparison;
    const struct rm_trend_run *first = &trends->runs[trends->first],
                              *last = &trends->runs[trends->last];

    if (comparison->verdict != RM_COMPARE_INCOMPARABLE) {
        if (doc->brief)
            rm_doc_text(doc, "%s The numbers are %s.", comparison->headline,
                        rm_origin_names[comparison->origin]);
        if (trends->run_count > 2)
            rm_doc_text(doc, "The first run is %s, and the last is %s%s.",
                        rm_join(doc, " of ", first->path, first->started),
                        rm_join(doc, " of ", last->path, last->started),
                        trends->first || trends->last + 1 < trends->run_count
                            ? ", apart from prologs and retests"
                            : "");
        add_histories(doc, "Drifting", &trends->drifting, all);
        add_histories(doc, "Counters that keep rising", &trends->rising, all);
        add_histories(doc, "Faults that return", &trends->returning, all);
        add_faults(doc, "New faults", &comparison->new_faults, all);
        add_shifts(doc, "Slower", comparison->slower, comparison->slower_count, all);
        add_faults(doc, "Gaps in the evidence", &comparison->gaps, all);
        add_shifts(doc, "Faster", comparison->faster, comparison->faster_count, all);
        add_faults(doc, "Faults that are gone", &comparison->fixed_faults, all);
    }

    size_t shown = start_list(doc, "What changed", comparison->change_count, all);

    for (size_t i = 0; i < shown; i++)
        add_change(doc, &comparison->changes[i]);
}
