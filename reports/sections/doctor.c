/* Doctor's checks, worst first. */
#include <string.h>

#include "reports/sections/sections.h"

enum { LONGEST_SUBJECT_LIST = 40 };

static bool same_result(const struct rm_finding *a, const struct rm_finding *b)
{
    return rm_text_equal(a->id, b->id) && a->severity == b->severity &&
           rm_text_equal(a->message, b->message);
}

/* Checks with the same result share the row of the first, which lists their subjects. */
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
    rm_sheet_add(table, rm_severity_names[check->severity], check->id,
                 rm_join(doc, ": ", subjects.count ? list : NULL, check->message));
    if (check->remedy)
        rm_sheet_add(table, NULL, NULL, rm_say(doc, "-> %s", check->remedy));
    rm_names_clear(&subjects);
}

void rm_add_doctor(struct rm_document *doc, const struct rm_doctor *doctor, const char *host,
                   bool quiet)
{
    const struct rm_findings *checks = &doctor->checks;
    struct rm_sheet table = rm_sheet_make("||");
    size_t counts[RM_SEVERITY_FAIL + 1] = { 0 };

    for (size_t i = 0; i < checks->count; i++)
        counts[checks->items[i].severity]++;
    rm_doc_text(doc, "%s: %s (%zu failed, %zu warned, %zu unknown, %zu passed)",
                host ? host : "This host", rm_severity_names[doctor->verdict],
                counts[RM_SEVERITY_FAIL], counts[RM_SEVERITY_WARN], counts[RM_SEVERITY_UNKNOWN],
                counts[RM_SEVERITY_PASS]);
    for (int severity = RM_SEVERITY_FAIL;
         severity >= (quiet ? RM_SEVERITY_UNKNOWN : RM_SEVERITY_PASS); severity--)
        for (size_t i = 0; i < checks->count; i++)
            if ((int)checks->items[i].severity == severity)
                add_check(doc, &table, checks, i);
    rm_doc_table(doc, NULL, table);
}
