#include <ctype.h>
#include <stdlib.h>

#include "base/alloc.h"
#include "base/text.h"
#include "reports/sections/sections.h"
#include "reports/wording.h"

const char *rm_counted(struct rm_report *report, size_t count, const char *noun)
{
    return rm_say(report, "%s %s%s", rm_show_count((int64_t)count).text, noun, rm_plural(count));
}

const char *rm_capitalised(struct rm_report *report, const char *text)
{
    return *text ? rm_say(report, "%c%s", toupper((unsigned char)*text), text + 1) : "";
}

struct rm_figure rm_run_figure(struct rm_report *report, const char *name, const char *title,
                               const char *measure, enum rm_quantity quantity)
{
    enum rm_origin origin = report->run->origin;

    return (struct rm_figure){ .name = name,
                               .title = title,
                               .origin = rm_origin_line(origin, report->diagnosis->software),
                               .origin_name = rm_origin_names[origin],
                               .measure = measure,
                               .quantity = quantity };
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

static bool concludes(const struct rm_note *note, const char *probe)
{
    return (note->kind == RM_NOTE_SUMMARY || note->kind == RM_NOTE_LIMIT) &&
           note->finding.message && rm_text_equal(note->probe, probe);
}

void rm_add_conclusions(struct rm_report *report, const char *probe)
{
    enum { MOST_LISTED = 16 };
    struct rm_sheet rest = rm_sheet_make("Host|Conclusion");
    struct rm_names said = { 0 };

    for (size_t i = 0; i < report->run->note_count; i++) {
        const struct rm_note *note = &report->run->notes[i];

        if (!concludes(note, probe) || rm_names_find(&said, note->finding.message) >= 0)
            continue;
        if (rm_names_add(&said, note->finding.message) < MOST_LISTED) {
            rm_doc_item(&report->doc, NULL, "%s%s%s", note->finding.message,
                        note->finding.remedy ? " " : "",
                        note->finding.remedy ? note->finding.remedy : "");
        } else {
            rm_sheet_text(&rest, note->finding.host);
            rm_sheet_text(&rest, note->finding.message);
        }
    }
    rm_doc_folded_table(&report->doc, "Table: further conclusions", &rest);
    rm_names_clear(&said);
}

bool rm_begin_probe(struct rm_report *report, const char *probe, const char *title)
{
    if (!rm_next_sample(report, probe, NULL))
        return false;
    rm_doc_section(&report->doc, title);
    rm_add_conclusions(report, probe);
    return true;
}

const struct rm_note *rm_conclusion(const struct rm_report *report, const char *probe,
                                    const char *id)
{
    for (size_t i = report->run->note_count; i-- > 0;)
        if (concludes(&report->run->notes[i], probe) &&
            rm_text_equal(report->run->notes[i].finding.id, id))
            return &report->run->notes[i];
    return NULL;
}

void rm_add_warnings(struct rm_report *report, const struct rm_findings *warnings)
{
    for (size_t i = 0; i < warnings->count; i++) {
        const struct rm_finding *warning = &warnings->items[i];

        rm_doc_item(&report->doc, rm_say(report, "%s:", warning->id), "%s%s%s", warning->message,
                    warning->remedy ? " " : "", warning->remedy ? warning->remedy : "");
    }
}
