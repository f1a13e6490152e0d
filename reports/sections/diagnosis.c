/* Each fault with its evidence, and what the run left undone. */
#include "base/alloc.h"
#include "base/text.h"
#include "reports/sections/sections.h"

enum { MOST_CARDS = 24, MOST_SUSPECTS = 32 };

static const char *suspects_of(struct rm_report *report, const struct rm_finding *finding)
{
    struct rm_buffer list = { 0 };
    const char *text;

    if (finding->suspect_count == 0)
        return NULL;
    for (size_t i = 0; i < RM_MIN(finding->suspect_count, MOST_SUSPECTS); i++) {
        rm_buffer_join(&list, ", ", finding->suspects[i].host);
        if (finding->suspects[i].nic)
            rm_buffer_printf(&list, ":%s", finding->suspects[i].nic);
    }
    if (finding->suspect_count > MOST_SUSPECTS)
        rm_buffer_printf(&list, " and %zu more", finding->suspect_count - MOST_SUSPECTS);
    text = rm_names_keep(&report->strings, list.text);
    rm_buffer_clear(&list);
    return text;
}

static void add_card(struct rm_report *report, const struct rm_finding *finding)
{
    struct rm_document *doc = &report->doc;

    rm_doc_card(doc, finding->severity == RM_SEVERITY_FAIL ? RM_TONE_BAD : RM_TONE_WARN,
                finding->message);
    rm_doc_card_line(doc, "Evidence:", finding->evidence);
    rm_doc_card_line(doc, "Likely cause:", finding->cause);
    rm_doc_card_line(doc, "In doubt:", suspects_of(report, finding));
    rm_doc_card_line(doc, "Run next:", finding->command ? "" : NULL);
    rm_doc_card_code(doc, finding->command);
}

void rm_section_findings(struct rm_report *report)
{
    const struct rm_diagnosis *diagnosis = report->diagnosis;
    struct rm_findings warnings = { 0 };
    struct rm_sheet rest = rm_sheet_make("Finding|Evidence|Likely cause|Run next");

    rm_findings_add_all(&warnings, &diagnosis->warnings);
    if (report->model)
        rm_findings_add_all(&warnings, &report->model->warnings);
    if (diagnosis->findings.count + warnings.count > 0)
        rm_doc_section(&report->doc, diagnosis->findings.count ? "Findings" : "Warnings");
    for (size_t i = 0; i < diagnosis->findings.count; i++) {
        const struct rm_finding *finding = &diagnosis->findings.items[i];

        if (i < MOST_CARDS) {
            add_card(report, finding);
            continue;
        }
        rm_sheet_text(&rest, finding->message);
        rm_sheet_text(&rest, finding->evidence);
        rm_sheet_text(&rest, finding->cause);
        rm_sheet_text(&rest, finding->command);
    }
    if (rm_sheet_rows(&rest) > 0)
        rm_doc_subsection(&report->doc, rm_counted(report, rm_sheet_rows(&rest), "more finding"));
    rm_doc_table(&report->doc, &rest);
    if (warnings.count > 0 && diagnosis->findings.count > 0)
        rm_doc_subsection(&report->doc, "Warnings, which do not change the verdict");
    rm_add_warnings(report, &warnings);
    rm_findings_clear(&warnings);
}

static bool was_skipped(const struct rm_diagnosis *diagnosis, const char *probe)
{
    for (size_t i = 0; i < diagnosis->skipped_count; i++)
        if (rm_text_equal(diagnosis->skipped[i].probe, probe))
            return true;
    return false;
}

bool rm_is_unfinished(const struct rm_report *report)
{
    for (size_t i = 0; i < report->diagnosis->findings.count; i++)
        if (rm_text_equal(report->diagnosis->findings.items[i].id, "unfinished"))
            return true;
    return false;
}

void rm_section_omissions(struct rm_report *report)
{
    static const char *const probes[] = { RM_PROBE_PAIRS, RM_PROBE_MSGRATE,   RM_PROBE_BANDWIDTH,
                                          RM_PROBE_NUMA,  RM_PROBE_RAILS,     RM_PROBE_SHARD,
                                          RM_PROBE_PEER,  RM_PROBE_COLLECTIVE };
    const struct rm_diagnosis *diagnosis = report->diagnosis;
    struct rm_buffer absent = { 0 };

    for (size_t i = 0; i < RM_COUNT(probes); i++)
        if (!rm_next_sample(report, probes[i], NULL) && !was_skipped(diagnosis, probes[i]))
            rm_buffer_join(&absent, ", ", probes[i]);
    rm_doc_section(&report->doc, "What was skipped");
    if (diagnosis->skipped_count == 0 && !absent.text && diagnosis->untested_count == 0 &&
        !rm_is_unfinished(report))
        rm_doc_text(&report->doc, "Nothing: every probe gave samples.");
    else
        rm_doc_text(&report->doc, "None of this counts as a pass.");
    for (size_t i = 0; i < diagnosis->skipped_count; i++)
        rm_doc_item(&report->doc,
                    diagnosis->skipped[i].probe ? rm_say(report, "%s:", diagnosis->skipped[i].probe)
                                                : NULL,
                    "%s", diagnosis->skipped[i].message ? diagnosis->skipped[i].message : "");
    for (size_t i = 0; i < diagnosis->findings.count; i++)
        if (rm_text_equal(diagnosis->findings.items[i].id, "unfinished"))
            rm_doc_item(&report->doc, "Unfinished:", "%s", diagnosis->findings.items[i].message);
    if (diagnosis->untested_count > 0)
        rm_doc_item(&report->doc, "Untested:", "%s, marked under Ports.",
                    rm_counted(report, diagnosis->untested_count, "port"));
    if (absent.text)
        rm_doc_item(&report->doc, "Probes with no samples in this run:", "%s.", absent.text);
    rm_buffer_clear(&absent);
}
