/* A cluster's verdict and host lists, and findings of any kind. */
#include "reports/sections/sections.h"

enum { MOST_CARDS = 25, MOST_SUSPECTS = 32 };

void rm_add_verdict(struct rm_document *doc, const struct rm_diagnosis *diagnosis)
{
    static const struct {
        const char *word;
        enum rm_tone tone;
    } verdicts[] = {
        [RM_CLUSTER_INCOMPLETE] = { "INCOMPLETE", RM_TONE_WARN },
        [RM_CLUSTER_PASS] = { "PASS", RM_TONE_GOOD },
        [RM_CLUSTER_FAIL] = { "FAIL", RM_TONE_BAD },
    };
    const char *lead = rm_say(doc, "Verdict: %s.", rm_cluster_verdict_names[diagnosis->verdict]);
    const char *word = verdicts[diagnosis->verdict].word;
    const char *origin = rm_origin_names[diagnosis->origin];
    bool software = diagnosis->software;

    /* On a terminal, the origin is in the line's label or in the lead, and needs no notice. */
    if (doc->label)
        lead = rm_say(doc, "%s:", word);
    else if (doc->brief)
        lead = rm_say(doc, "%s (%s%s):", word, origin, software ? ", software RDMA" : "");
    RM_DOC(doc, BANNER, lead, .text = rm_or_empty(diagnosis->headline),
           .tone = verdicts[diagnosis->verdict].tone);
    if (software && diagnosis->origin == RM_ORIGIN_MEASURED)
        origin = "software RDMA";
    if (!doc->brief)
        RM_DOC(doc, NOTICE, rm_say(doc, "%s.", rm_capitalised(doc, origin)),
               .text = rm_origin_caveat(diagnosis->origin, software));
}

void rm_add_culprits(struct rm_document *doc, const struct rm_diagnosis *diagnosis, size_t most)
{
    const struct rm_findings *findings = &diagnosis->findings;
    size_t shown = findings->count > most ? most - 1 : findings->count;

    if (shown > 0)
        rm_doc_subsection(doc, diagnosis->verdict == RM_CLUSTER_FAIL ? "What is wrong"
                                                                     : "What is missing");
    for (size_t i = 0; i < shown; i++)
        rm_doc_item(doc, rm_say(doc, "%s:", findings->items[i].id), "%s",
                    findings->items[i].message);
    if (shown < findings->count)
        rm_doc_item(doc, NULL, "And %zu more, %s.", findings->count - shown,
                    doc->brief ? "which `railmap diagnose` lists" : "under Findings");
}

static const char *suspects_of(struct rm_document *doc, const struct rm_finding *finding)
{
    struct rm_buffer list = { 0 };

    for (size_t i = 0; i < RM_MIN(finding->suspect_count, MOST_SUSPECTS); i++)
        rm_buffer_join(&list, ", ",
                       rm_join(doc, ":", finding->suspects[i].host, finding->suspects[i].nic));
    if (finding->suspect_count > MOST_SUSPECTS)
        rm_buffer_printf(&list, " and %zu more", finding->suspect_count - MOST_SUSPECTS);
    return rm_own(doc, list.text);
}

void rm_add_findings(struct rm_document *doc, const struct rm_findings *findings, size_t most)
{
    struct rm_sheet rest = rm_sheet_make("Finding|Evidence|Likely cause|Remedy|Next");

    for (size_t i = 0; i < findings->count; i++) {
        const struct rm_finding *finding = &findings->items[i];

        if (i >= most) {
            rm_sheet_add(&rest, finding->message, finding->evidence, finding->cause,
                         finding->remedy, finding->command);
            continue;
        }
        RM_DOC(doc, CARD, .text = rm_say(doc, "%s [%s]", finding->message, finding->id),
               .tone = finding->severity == RM_SEVERITY_FAIL ? RM_TONE_BAD : RM_TONE_WARN);
        RM_DOC(doc, CARD_LINE, "Evidence:", .text = finding->evidence);
        RM_DOC(doc, CARD_LINE, "Likely cause:", .text = finding->cause);
        RM_DOC(doc, CARD_LINE, "In doubt:", .text = suspects_of(doc, finding));
        RM_DOC(doc, CARD_LINE, "Remedy:", .text = finding->remedy);
        RM_DOC(doc, CARD_LINE, "Next:", .code = finding->command);
    }

    const char *more = rm_counted(doc, rm_sheet_rows(&rest), "more finding");

    if (doc->brief && findings->count > most)
        rm_doc_text(doc, "%s not shown: give --all.", more);
    rm_doc_folded_table(doc, rm_say(doc, "Table: %s", more), rest);
}

void rm_add_warnings(struct rm_document *doc, const char *title, const struct rm_findings *warnings)
{
    for (size_t i = 0; i < warnings->count && !doc->brief; i++) {
        const struct rm_finding *warning = &warnings->items[i];

        rm_doc_subsection(doc, i == 0 ? title : NULL);
        RM_DOC(doc, ITEM, rm_say(doc, "%s:", warning->id),
               .text = rm_join(doc, " ", warning->message, warning->remedy));
    }
}

void rm_add_host_lists(struct rm_document *doc, const struct rm_diagnosis *diagnosis)
{
    static const char *const names[] = { "Good", "Bad", "Unproven" };
    const struct rm_host_list lists[] = { diagnosis->good, diagnosis->bad, diagnosis->unproven };

    for (size_t i = 0; i < RM_COUNT(lists); i++)
        if (lists[i].count > 0)
            RM_DOC(doc, FIELD, rm_say(doc, "%s hosts (%zu):", names[i], lists[i].count),
                   .code = rm_folded(doc, lists[i].names, lists[i].count));
}

void rm_add_diagnosis(struct rm_document *doc, const struct rm_diagnosis *diagnosis, bool all)
{
    rm_add_verdict(doc, diagnosis);
    rm_add_findings(doc, &diagnosis->findings, all ? SIZE_MAX : MOST_CARDS);
    for (size_t i = 0; all && i < diagnosis->untested_count; i++)
        RM_DOC(doc, CODE,
               .code = rm_join(doc, " ", "Untested:", diagnosis->untested[i].host,
                               diagnosis->untested[i].nic));
    rm_add_host_lists(doc, diagnosis);
    rm_doc_text(doc, "Judged %s between %s. %s", rm_counted(doc, diagnosis->test_count, "transfer"),
                rm_counted(doc, diagnosis->port_count, "port"), diagnosis->basis.text);
    for (size_t i = 0; i < diagnosis->skipped_count; i++)
        RM_DOC(doc, FIELD, "Skipped:", .text = diagnosis->skipped[i].message);
}

void rm_section_findings(struct rm_report *report)
{
    const struct rm_findings *findings = &report->diagnosis->findings;
    struct rm_findings warnings = { 0 };

    rm_findings_add_all(&warnings, &report->diagnosis->warnings);
    if (report->model)
        rm_findings_add_all(&warnings, &report->model->warnings);
    if (findings->count + warnings.count > 0)
        rm_doc_section(report->doc, findings->count ? "Findings" : "Warnings");
    rm_add_findings(report->doc, findings, MOST_CARDS);
    rm_add_warnings(report->doc,
                    findings->count ? "Warnings, which do not change the verdict" : NULL,
                    &warnings);
    rm_findings_clear(&warnings);
}
