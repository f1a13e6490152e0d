/* A run's probes and their conclusions. No probe is named here, so a new one needs no change. */
#include "reports/sections/sections.h"
#include "results/repeats.h"

struct rm_names rm_probes_of(const struct rm_run *run)
{
    struct rm_names probes = { 0 };

    for (size_t i = 0; i < run->sample_count; i++)
        rm_names_keep(&probes, run->samples[i].probe);
    for (size_t i = 0; i < run->failure_count; i++)
        rm_names_keep(&probes, run->failures[i].probe);
    for (size_t i = 0; i < run->note_count; i++)
        if (!rm_text_equal(run->notes[i].probe, RM_PROBE_CAMPAIGN))
            rm_names_keep(&probes, run->notes[i].probe);
    return probes;
}

struct rm_figure rm_run_figure(struct rm_report *report, const char *name, const char *title,
                               const char *measure, enum rm_quantity quantity)
{
    enum rm_origin origin = report->run->origin;
    const char *line = rm_origin_line(origin, report->diagnosis->software);

    return (struct rm_figure){ name, title, line, rm_origin_names[origin], measure, quantity };
}

const struct rm_sample *rm_next_sample(const struct rm_report *report, const char *probe,
                                       const struct rm_sample *after)
{
    const struct rm_run *run = report->run;

    for (size_t i = after ? (size_t)(after - run->samples) + 1 : 0; i < run->sample_count; i++)
        if (rm_text_equal(run->samples[i].probe, probe))
            return &run->samples[i];
    return NULL;
}

static bool concludes(const struct rm_note *note)
{
    return note->finding.message && (note->kind == RM_NOTE_SUMMARY || note->kind == RM_NOTE_LIMIT ||
                                     note->kind == RM_NOTE_WARNING);
}

static void add_messages(struct rm_names *messages, const struct rm_findings *findings)
{
    for (size_t i = 0; i < findings->count; i++)
        rm_names_keep(messages, findings->items[i].message);
}

void rm_add_conclusions(struct rm_report *report, const char *probe, const char *title)
{
    enum { MOST_LISTED = 16 };
    struct rm_document *doc = report->doc;
    struct rm_sheet rest = rm_sheet_make("Host|Conclusion");
    struct rm_names seen = { 0 };
    size_t count = 0;

    /* These warnings are listed under Findings. */
    add_messages(&seen, &report->diagnosis->warnings);
    if (report->model)
        add_messages(&seen, &report->model->warnings);
    for (size_t i = 0; i < report->run->note_count; i++) {
        const struct rm_note *note = &report->run->notes[i];
        const struct rm_finding *finding = &note->finding;

        if (!concludes(note) || !rm_text_equal(note->probe, probe) ||
            rm_names_find(&seen, finding->message) >= 0)
            continue;
        rm_names_add(&seen, finding->message);
        if (count++ == 0)
            rm_doc_section(doc, title);
        if (count <= MOST_LISTED)
            rm_doc_item(doc, note->kind == RM_NOTE_WARNING ? "Warning:" : NULL, "%s",
                        rm_join(doc, " ", finding->message, finding->remedy));
        else
            rm_sheet_add(&rest, finding->host, finding->message);
    }
    rm_doc_folded_table(doc, "Table: further conclusions", rest);
    rm_names_add(&report->concluded, probe);
    rm_names_clear(&seen);
}

bool rm_begin_probe(struct rm_report *report, const char *probe, const char *title)
{
    if (!rm_next_sample(report, probe, NULL))
        return false;
    rm_doc_section(report->doc, title);
    rm_add_conclusions(report, probe, NULL);
    if (!rm_probe_is_disturbed(report->run, probe))
        return true;
    rm_doc_text(report->doc, "No figure is shown: the repeats disagree, as under other traffic.");
    return false;
}

void rm_section_other_probes(struct rm_report *report)
{
    struct rm_names probes = rm_probes_of(report->run);

    for (size_t i = 0; i < probes.count; i++)
        if (rm_names_find(&report->concluded, probes.items[i]) < 0)
            rm_add_conclusions(report, probes.items[i],
                               rm_say(report->doc, "The %s probe", probes.items[i]));
    rm_names_clear(&probes);
}

const struct rm_note *rm_conclusion(const struct rm_report *report, const char *probe,
                                    const char *id)
{
    for (size_t i = report->run->note_count; i-- > 0;) {
        const struct rm_note *note = &report->run->notes[i];

        if (concludes(note) && rm_text_equal(note->probe, probe) &&
            rm_text_equal(note->finding.id, id))
            return note;
    }
    return NULL;
}

void rm_add_run_conclusions(struct rm_document *doc, const struct rm_run *run)
{
    for (const struct rm_note *note = run->notes; note < run->notes + run->note_count; note++)
        if (note->kind == RM_NOTE_SUMMARY && note->finding.message)
            rm_doc_text(doc, "%s", rm_join(doc, ": ", note->probe, note->finding.message));
}
