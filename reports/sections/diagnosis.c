/* A cluster's first screen, the evidence below it, and findings of any kind. */
#include <time.h>

#include "reports/sections/sections.h"

enum {
    MOST_LEADING_WARNINGS = 3,
    MOST_OF_A_KIND = 5,
    MOST_SUSPECTS = 32,
    MOST_CARDS = 8,
    DAY_S = 86400
};

static void add_verdict(struct rm_document *doc, const struct rm_diagnosis *diagnosis)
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

/* A row says too little of a gap that names no place, so its message follows the table. */
static bool is_told_in_full(const struct rm_finding *finding)
{
    return finding->severity != RM_SEVERITY_FAIL && !finding->host && !finding->nic &&
           !finding->subject && !finding->suspect_count;
}

void rm_add_warning_line(struct rm_document *doc, const struct rm_finding *warning)
{
    RM_DOC(doc, NOTICE, rm_say(doc, "%s [%s]:", doc->brief ? "warning" : "Warning", warning->id),
           .text = rm_join(doc, " ", warning->message, warning->remedy));
}

/*
 * One warning of each kind leads: all that state a cost to jobs, then others up to a few. Those go
 * into `doc` and the others into `rest`, either of which may be NULL.
 */
static void add_leading_warnings(struct rm_document *doc, const struct rm_diagnosis *diagnosis,
                                 struct rm_findings *rest)
{
    struct rm_names ids = { 0 };

    for (int costly = 1; costly >= 0; costly--) {
        for (size_t i = 0; i < diagnosis->warnings.count; i++) {
            const struct rm_finding *warning = &diagnosis->warnings.items[i];

            if (rm_finding_kinds[warning->kind].slows_jobs != costly)
                continue;
            if (rm_names_find(&ids, warning->id) >= 0 ||
                (!costly && ids.count >= MOST_LEADING_WARNINGS)) {
                rm_findings_add_once(rest, warning);
                continue;
            }
            rm_names_add(&ids, warning->id);
            if (doc)
                rm_add_warning_line(doc, warning);
        }
    }
    rm_names_clear(&ids);
}

const char *rm_on_runs(struct rm_document *doc, const char *command, const char *before_each,
                       const struct rm_diagnosis *diagnosis)
{
    for (size_t i = 0; i < diagnosis->run_count; i++)
        command = rm_say(
            doc, "%s%s%s", command, before_each,
            rm_shell_word(doc, diagnosis->runs[i].folder ? diagnosis->runs[i].folder : "RUN"));
    return command;
}

/* "2026-01-31 09:00 UTC, 12 days ago", or NULL. A page is read later, so it has no such age. */
static const char *dated(struct rm_document *doc, const struct rm_source_run *run, double now_s)
{
    double days = floor((now_s - run->started_s) / DAY_S);
    const char *age = days >= 1 ? rm_say(doc, "%s %s", rm_counted(doc, (size_t)days, "day"),
                                         doc->brief ? "ago" : "before the latest")
                                : NULL;

    return run->started
               ? rm_join(doc, ", ", rm_say(doc, "%.10s %.5s UTC", run->started, run->started + 11),
                         age)
               : NULL;
}

static void add_history(struct rm_document *doc, const struct rm_diagnosis *diagnosis)
{
    const struct rm_source_run *runs = diagnosis->runs;
    double now_s = doc->brief ? (double)time(NULL) : runs[diagnosis->run_count - 1].started_s;
    const char *cards = NULL;

    if (diagnosis->repaired.count)
        RM_DOC(doc, FIELD, "Repaired:",
               .code = rm_folded(doc, diagnosis->repaired.names, diagnosis->repaired.count));
    for (size_t i = 0; i < RM_MIN(diagnosis->new_card_count, MOST_CARDS); i++)
        cards =
            rm_join(doc, ", ", cards,
                    rm_join(doc, ":", diagnosis->new_cards[i].host, diagnosis->new_cards[i].nic));
    if (diagnosis->new_card_count > MOST_CARDS)
        cards = rm_say(doc, "%s and %zu more", cards, diagnosis->new_card_count - MOST_CARDS);
    RM_DOC(doc, FIELD, "New cards:", .text = cards);
    if (diagnosis->run_count == 1 && now_s - runs->started_s >= DAY_S)
        RM_DOC(doc, FIELD, "Run started:", .text = dated(doc, runs, now_s));
    for (size_t i = 0; diagnosis->run_count > 1 && i < diagnosis->run_count; i++)
        if (runs[i].ports)
            RM_DOC(doc, FIELD, rm_say(doc, "Run %zu:", i + 1),
                   .text = rm_join(doc, "; ", runs[i].folder, dated(doc, &runs[i], now_s),
                                   rm_counted(doc, runs[i].ports, "port")));
}

void rm_add_first_screen(struct rm_document *doc, const struct rm_diagnosis *diagnosis)
{
    const struct rm_findings *findings = &diagnosis->findings;
    const char *omitted = NULL;

    add_verdict(doc, diagnosis);
    rm_add_fault_table(doc, findings);
    for (size_t i = 0; i < findings->count; i++)
        if (is_told_in_full(&findings->items[i]))
            RM_DOC(doc, ITEM, .text = findings->items[i].message);
    for (size_t i = 0; i < diagnosis->not_tested_count; i++)
        omitted = rm_join(doc, ", ", omitted, diagnosis->not_tested[i].text);
    if (omitted)
        RM_DOC(doc, TEXT, "Not tested:", .text = rm_say(doc, "%s.", omitted));
    if (diagnosis->run_count)
        add_history(doc, diagnosis);
    if (!doc->brief)
        add_leading_warnings(doc, diagnosis, NULL);
}

void rm_print_first_screen(const struct rm_diagnosis *diagnosis, const char *label,
                           struct rm_findings *rest)
{
    struct rm_document doc = { .brief = true, .label = label };

    rm_add_first_screen(&doc, diagnosis);
    rm_doc_print(&doc, stdout);
    add_leading_warnings(&doc, diagnosis, rest);
    rm_doc_print(&doc, stderr);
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

static void add_card(struct rm_document *doc, const struct rm_finding *finding, const char *title)
{
    RM_DOC(doc, CARD, .text = title,
           .tone = finding->severity == RM_SEVERITY_FAIL ? RM_TONE_BAD : RM_TONE_WARN);
}

void rm_add_findings(struct rm_document *doc, const struct rm_findings *findings)
{
    for (size_t i = 0; i < findings->count; i++) {
        const struct rm_finding *finding = &findings->items[i];

        add_card(doc, finding, rm_say(doc, "%s [%s]", finding->message, finding->id));
        RM_DOC(doc, CARD_LINE, "Likely cause:", .text = finding->cause);
        RM_DOC(doc, CARD_LINE, "Remedy:", .text = finding->remedy);
        RM_DOC(doc, CARD_LINE, "Next:", .code = finding->command);
        RM_DOC(doc, CARD_LINE, "Evidence:", .text = finding->evidence);
    }
}

/* One card for the findings that have this id. Those past the first `most` go into `rest`. */
static void add_kind(struct rm_document *doc, const struct rm_findings *findings, const char *id,
                     size_t most, struct rm_sheet *rest)
{
    const char *cause = NULL;
    size_t count = 0;

    for (size_t i = 0; i < findings->count; i++) {
        const struct rm_finding *finding = &findings->items[i];

        if (!rm_text_equal(finding->id, id))
            continue;

        const char *evidence = rm_join(doc, " ", is_told_in_full(finding) ? NULL : finding->message,
                                       finding->evidence);

        if (!evidence && !finding->cause && !finding->command)
            continue;
        if (count++ >= most) {
            rm_sheet_add(rest, id, evidence, finding->cause, finding->command);
            continue;
        }
        if (count == 1)
            add_card(doc, finding, id);
        if (!rm_text_equal(cause, finding->cause))
            RM_DOC(doc, CARD_LINE, "Likely cause:", .text = cause = finding->cause);
        RM_DOC(doc, CARD_LINE, "Evidence:", .text = evidence);
        if (finding->host || finding->subject)
            RM_DOC(doc, CARD_LINE, "In doubt:", .text = suspects_of(doc, finding));
        RM_DOC(doc, CARD_LINE, "Next:", .code = finding->command);
    }
}

void rm_add_evidence(struct rm_document *doc, const struct rm_findings *findings, bool all)
{
    struct rm_sheet rest = rm_sheet_make("Fault|Evidence|Likely cause|Next");
    struct rm_names ids = { 0 };

    for (size_t i = 0; i < findings->count; i++)
        rm_names_add(&ids, findings->items[i].id);
    for (size_t i = 0; i < ids.count; i++)
        add_kind(doc, findings, ids.items[i], all ? SIZE_MAX : MOST_OF_A_KIND, &rest);

    const char *more = rm_counted(doc, rm_sheet_rows(&rest), "more finding");

    if (doc->brief && rm_sheet_rows(&rest) > 0)
        rm_doc_text(doc, "--all gives the evidence for %s.", more);
    rm_doc_folded_table(doc, rm_say(doc, "Table: %s", more), rest);
    rm_names_clear(&ids);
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

void rm_add_diagnosis_details(struct rm_document *doc, const struct rm_diagnosis *diagnosis,
                              bool all)
{
    rm_add_evidence(doc, &diagnosis->findings, all);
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
    struct rm_document *doc = report->doc;
    size_t before = doc->count;

    add_leading_warnings(NULL, report->diagnosis, &warnings);
    if (report->model)
        rm_findings_add_all(&warnings, &report->model->warnings);
    rm_doc_section(doc, findings->count ? "Findings" : "Warnings");
    rm_add_evidence(doc, findings, false);
    rm_add_warnings(doc, findings->count ? "Warnings, which do not change the verdict" : NULL,
                    &warnings);
    /* The first screen may have said everything, which leaves only the heading. */
    if (doc->count == before + 1)
        doc->count = before;
    rm_findings_clear(&warnings);
}
