/* What `railmap explain` says: the verdict, its causes, what to do next, then the results. */
#include "reports/sections/sections.h"

/* What fits one screen, and how many tables a report plots. */
enum { MOST_RESULTS = 5, MOST_FINDINGS = 4, MOST_PLOTS = 8 };

static void add_result(struct rm_document *doc, const struct rm_judged_result *result, bool lowered)
{
    static const char *const verdicts[] = { [RM_SEVERITY_PASS] = "Normal:",
                                            [RM_SEVERITY_UNKNOWN] = "Unsure:",
                                            [RM_SEVERITY_FAIL] = "Slow:" };
    struct rm_shown (*show)(double) = result->collective ? rm_show_bandwidth : rm_show_gbps;
    const char *test =
        rm_say(doc, "%s, at %s", result->test, rm_show_size(result->size_bytes).text);

    if (result->place)
        rm_doc_field(doc, verdicts[result->severity], "%s for %s (%s)",
                     isnan(result->bytes_per_s) ? rm_show_time(result->latency_ns / 1e9).text
                                                : show(result->bytes_per_s).text,
                     test, result->place);
    if (result->limit)
        rm_doc_field(
            doc, "Expected:", "%s (%s to %s)%s%s, limited by %s",
            show(result->expected_bytes_per_s).text, show(result->low_bytes_per_s).text,
            show(result->high_bytes_per_s).text, result->place ? "" : rm_say(doc, " for %s", test),
            lowered && result->collective ? " with the job's settings" : "", result->limit);
}

static void add_plot(struct rm_document *doc, const struct rm_judged_result *result, size_t number)
{
    struct rm_figure figure = { rm_say(doc, "result-%zu", number),
                                rm_say(doc, "%s (%s)", result->test, result->place),
                                rm_origin_line(RM_ORIGIN_IMPORTED, false),
                                rm_origin_names[RM_ORIGIN_IMPORTED],
                                result->collective ? "Bus bandwidth" : "Bandwidth",
                                RM_MEMORY_RATE };
    struct rm_bins rates = { 0 };

    for (size_t i = 0; i < result->point_count; i++) {
        const struct rm_result_point *point = &result->points[i];

        rm_bins_add_at(&rates, point->bytes_per_s, point->size_bytes, "this job");
        rm_bins_add_at(&rates, point->expected_bytes_per_s, point->size_bytes,
                       "this job" RM_EXPECTED_SERIES);
    }
    rm_add_lines(doc, &figure, NULL, &rates);
}

void rm_add_explanation(struct rm_document *doc, const struct rm_explanation *why)
{
    static const struct {
        const char *lead;
        enum rm_tone tone;
    } verdicts[] = { [RM_CLUSTER_INCOMPLETE] = { "INCOMPLETE:", RM_TONE_WARN },
                     [RM_CLUSTER_PASS] = { "PASS:", RM_TONE_GOOD },
                     [RM_CLUSTER_FAIL] = { "FAIL:", RM_TONE_BAD } };
    size_t results = doc->brief ? RM_MIN(why->result_count, MOST_RESULTS) : why->result_count;

    size_t hidden = why->result_count - results;

    RM_DOC(doc, BANNER, verdicts[why->verdict].lead, .text = why->headline,
           .tone = verdicts[why->verdict].tone);
    for (size_t i = 0; i < why->findings.count; i++) {
        struct rm_findings shown = { &why->findings.items[i], 1 };

        if (!doc->brief || i < MOST_FINDINGS || shown.items->kind == RM_ID_INPUT_UNREAD)
            rm_add_findings(doc, &shown);
        else
            hidden++;
    }
    if (why->next)
        rm_doc_text(doc, "Next, give railmap %s.", why->next);
    for (size_t i = 0; i < results; i++)
        add_result(doc, &why->results[i], rm_findings_have(&why->findings, RM_ID_COSTLY_SETTING));
    RM_DOC(doc, FIELD, "Each host:", .text = why->machine);
    if (hidden)
        rm_doc_text(
            doc, "Not shown: %zu more of the results and findings. See them with -o DIR or --json.",
            hidden);
    rm_add_warnings(doc, "Assumptions and warnings", &why->warnings);
    for (size_t i = 0; !doc->brief && i < RM_MIN(why->result_count, MOST_PLOTS); i++)
        if (why->results[i].point_count > 1)
            add_plot(doc, &why->results[i], i + 1);
}
