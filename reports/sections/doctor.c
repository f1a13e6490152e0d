/* Doctor's checks, worst first. */
#include <string.h>

#include "reports/sections/sections.h"

enum { LONGEST_SUBJECT_LIST = 40 };

static const enum rm_tone tones[] = {
    [RM_SEVERITY_PASS] = RM_TONE_GOOD,
    [RM_SEVERITY_UNKNOWN] = RM_TONE_PLAIN,
    [RM_SEVERITY_WARN] = RM_TONE_WARN,
    [RM_SEVERITY_FAIL] = RM_TONE_BAD,
};

static bool same_result(const struct rm_finding *a, const struct rm_finding *b)
{
    return rm_text_equal(a->id, b->id) && a->severity == b->severity &&
           rm_text_equal(a->message, b->message);
}

/* Adds a row for a terminal, or a card for a page. Checks with the same result share one. */
static void add_check(struct rm_document *doc, struct rm_sheet *table,
                      const struct rm_findings *checks, size_t index)
{
    const struct rm_finding *check = &checks->items[index];
    struct rm_names subjects = { 0 };

    for (size_t i = 0; i < index; i++)
        if (same_result(check, &checks->items[i]))
            return;
    for (size_t i = index; i < checks->count; i++)
        if (same_result(check, &checks->items[i]))
            rm_names_keep(&subjects, checks->items[i].subject);

    const char *list = rm_folded(doc, (const char *const *)subjects.items, subjects.count);

    if (check->severity == RM_SEVERITY_PASS && strlen(list) > LONGEST_SUBJECT_LIST)
        list = rm_counted(doc, subjects.count, "device");

    const char *status = rm_severity_names[check->severity];
    const char *message = rm_join(doc, ": ", subjects.count ? list : NULL, check->message);

    if (doc->brief) {
        rm_sheet_add(table, status, check->id, message);
        if (check->remedy)
            rm_sheet_add(table, NULL, NULL, rm_say(doc, "-> %s", check->remedy));
    } else {
        RM_DOC(doc, CARD, status, .text = check->id, .tone = tones[check->severity]);
        RM_DOC(doc, CARD_LINE, .text = message);
        RM_DOC(doc, CARD_LINE, "Remedy:", .text = check->remedy);
    }
    rm_names_clear(&subjects);
}

void rm_add_checks(struct rm_document *doc, const struct rm_findings *checks, bool quiet)
{
    struct rm_sheet table = rm_sheet_make("||");

    for (int severity = RM_SEVERITY_FAIL;
         severity >= (quiet ? RM_SEVERITY_UNKNOWN : RM_SEVERITY_PASS); severity--)
        for (size_t i = 0; i < checks->count; i++)
            if ((int)checks->items[i].severity == severity)
                add_check(doc, &table, checks, i);
    rm_doc_table(doc, NULL, table);
}

void rm_add_doctor(struct rm_document *doc, const struct rm_doctor *doctor, const char *host,
                   bool quiet)
{
    size_t counts[RM_SEVERITY_FAIL + 1] = { 0 };

    for (size_t i = 0; i < doctor->checks.count; i++)
        counts[doctor->checks.items[i].severity]++;
    RM_DOC(doc, BANNER,
           rm_say(doc, "%s: %s", host ? host : "This host", rm_severity_names[doctor->verdict]),
           .text = rm_say(doc, "(%zu failed, %zu warned, %zu unknown, %zu passed)",
                          counts[RM_SEVERITY_FAIL], counts[RM_SEVERITY_WARN],
                          counts[RM_SEVERITY_UNKNOWN], counts[RM_SEVERITY_PASS]),
           .tone = tones[doctor->verdict]);
    rm_add_checks(doc, &doctor->checks, quiet);
}
