/* The collective probe, and imported nccl-tests. */
#include <math.h>
#include <stdlib.h>

#include "base/alloc.h"
#include "base/text.h"
#include "reports/sections/sections.h"

/* Samples that differ in any of these are never drawn as one line. */
static const char *series_of(struct rm_report *report, const struct rm_sample *sample)
{
    struct rm_buffer name = { 0 };
    const char *kept;

    rm_buffer_add(&name, sample->op ? sample->op : "collective");
    if (sample->ranks > 0)
        rm_buffer_join(&name, ", ", rm_counted(report, sample->ranks, "rank"));
    if (sample->transport)
        rm_buffer_join(&name, ", ", sample->transport);
    if (sample->variant)
        rm_buffer_join(&name, ", ", sample->variant);
    kept = rm_names_keep(&report->strings, name.text);
    rm_buffer_clear(&name);
    return kept;
}

/* A launch notes each operation's best result, and directly after it what the path map predicts. */
static void add_predictions(struct rm_report *report)
{
    struct rm_figure figure =
        rm_run_figure(report, "predictions", "The best result, beside the path map's prediction",
                      "Bus bandwidth", RM_MEMORY_RATE);
    const struct rm_note *notes = report->run->notes;
    struct rm_bar *bars = NULL;
    size_t count = 0;

    for (size_t i = 1; i < report->run->note_count; i++) {
        const struct rm_note *result = &notes[i - 1];

        if (!rm_text_equal(notes[i].probe, RM_PROBE_COLLECTIVE) || !notes[i].finding.id ||
            !result->finding.id || !rm_text_starts(notes[i].finding.id, "predicted-") ||
            !isfinite(result->value + notes[i].value))
            continue;
        *RM_APPEND(bars, count) = (struct rm_bar){ result->finding.id,
                                                   { result->value, NAN, NAN },
                                                   { "reached", { RM_BLUE } } };
        *RM_APPEND(bars, count) =
            (struct rm_bar){ rm_say(report, "%s, predicted", result->finding.id),
                             { notes[i].value, NAN, NAN },
                             { "predicted from link rates", { RM_SHADE + 2 } } };
    }
    rm_add_bars(&report->doc, &figure, bars, count);
    free(bars);
}

void rm_section_collectives(struct rm_report *report)
{
    struct rm_pivot rates = { 0 };
    struct rm_figure figure;

    if (!rm_begin_probe(report, RM_PROBE_COLLECTIVE, "Collectives"))
        return;
    for (const struct rm_sample *s = NULL; (s = rm_next_sample(report, RM_PROBE_COLLECTIVE, s));)
        rm_pivot_add_at(&rates, s->size_bytes, series_of(report, s), s->bus_bytes_per_s);
    figure = rm_run_figure(report, "collectives", "Collectives, by message size", "Bus bandwidth",
                           RM_MEMORY_RATE);
    rm_add_lines(&report->doc, &figure, NULL, &rates);
    rm_pivot_clear(&rates);
    add_predictions(report);
}
