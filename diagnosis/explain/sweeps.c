/*
 * What a sweep shows below its largest size.
 *
 * A rate that falls below FALLS of a smaller size's (STALLS, below STEADY_FROM_BYTES) is a warning
 * if it recovers by the largest size. If it does not, the verdict is open, and a large collective
 * that keeps under COLLAPSES fails.
 */
#include "diagnosis/explain/explain_internal.h"

/* Shares of the best rate at a smaller size. */
static const double FALLS = 0.6, COLLAPSES = 1.0 / 3, STALLS = 0.1;

/* Below this size, a change of protocol often costs more than half. */
#define STEADY_FROM_BYTES (4 << 20)

/* Healthy sites differ several times in latency, so only a far longer one is worth a warning. */
static void check_latency(struct rm_explanation *why, const struct rm_judged_result *result)
{
    size_t small = 0, slow = 0;

    for (size_t i = 0; i < result->point_count && result->points[i].size_bytes < STEADY_FROM_BYTES;
         i++, small++)
        slow += result->points[i].bytes_per_s < STALLS * result->points[i].expected_bytes_per_s;
    if (2 * slow > small && result->severity != RM_SEVERITY_FAIL)
        rm_warn(&why->warnings, RM_ID_LONG_LATENCY,
                "At small sizes, %s takes over ten times the expected time (%s).", result->test,
                result->place);
}

void rm_explain_sweep(struct rm_explanation *why, struct rm_judged_result *result)
{
    const struct rm_result_point *peak = result->points, *before = NULL, *low = NULL;
    struct rm_shown (*show)(double) = result->collective ? rm_show_bandwidth : rm_show_gbps;
    struct rm_finding finding = rm_finding_of(RM_ID_RATE_FALLS);
    double least = FALLS;

    check_latency(why, result);

    for (size_t i = 1; i < result->point_count; i++) {
        const struct rm_result_point *point = &result->points[i];

        if (!(point->bytes_per_s <= peak->bytes_per_s)) {
            peak = point;
        } else if (point->size_bytes > peak->size_bytes &&
                   (point->size_bytes >= STEADY_FROM_BYTES ||
                    point->bytes_per_s < STALLS * peak->bytes_per_s) &&
                   point->bytes_per_s < least * peak->bytes_per_s) {
            least = point->bytes_per_s / peak->bytes_per_s;
            before = peak;
            low = point;
        }
    }
    if (!low)
        return;

    double left = result->bytes_per_s / peak->bytes_per_s;

    finding.severity =
        left < COLLAPSES && result->collective && result->size_bytes >= RM_LARGE_BYTES
            ? RM_SEVERITY_FAIL
        : left < FALLS ? RM_SEVERITY_UNKNOWN
                       : RM_SEVERITY_WARN;
    finding.evidence = result->place;
    finding.cause = "Another algorithm or protocol for large messages, or congestion or packet "
                    "loss under load.";
    if (left >= FALLS)
        finding.remedy = "A dip is usually a change of algorithm or protocol. Compare runs with "
                         "NCCL_ALGO and NCCL_PROTO set, or with another UCX_RNDV_THRESH.";
    else
        result->severity = RM_MAX(result->severity, finding.severity);
    rm_findings_addf(left < FALLS ? &why->findings : &why->warnings, finding,
                     "%s falls from %s at %s to %s at %s, and %s.", result->test,
                     show(before->bytes_per_s).text, rm_show_size(before->size_bytes).text,
                     show(low->bytes_per_s).text, rm_show_size(low->size_bytes).text,
                     left < FALLS ? "stays low" : "recovers");
}
