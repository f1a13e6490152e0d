/* Predicts the rate at a QP count and a message size from a fitted curve. */
#include <math.h>

#include "base/buffer.h"
#include "base/text.h"
#include "model/model.h"

/*
 * The wire overhead of one message. The published send-only rates at 128 B, 256 B and 4 KiB (18.12,
 * 21.00 and 24.68 GB/s on a 25 GB/s link) each give about this value.
 */
#define HEADER_BYTES 49.0

enum { USUAL_SIZE_BYTES = 8 };

static int64_t own_size(const struct rm_curve *curve)
{
    return curve->conditions.size_bytes > 0 ? curve->conditions.size_bytes : USUAL_SIZE_BYTES;
}

static double known_link(const struct rm_curve *curve, struct rm_demand demand)
{
    return demand.link_bytes_per_s > 0 ? demand.link_bytes_per_s : curve->link_bytes_per_s;
}

static double link_bytes_per_s(const struct rm_curve *curve, struct rm_demand demand)
{
    return known_link(curve, demand) > 0 ? known_link(curve, demand)
                                         : RM_ASSUMED_LINK_GBPS * 1e9 / 8;
}

/* The share of the curve's peak rate that the link can carry at this size; NaN if unknown. */
static double link_share(const struct rm_curve *curve, struct rm_demand demand)
{
    return link_bytes_per_s(curve, demand) / ((double)demand.size_bytes + HEADER_BYTES) /
           curve->peak_msgs_per_s;
}

static double share_at(const struct rm_fit *fit, double qps)
{
    return rm_fit_rate(fit, qps) / fit->peak_rate;
}

static double share_past_peak(const struct rm_fit *fit, double qps)
{
    return qps > fit->peak_qps ? share_at(fit, qps) : 1;
}

/* Whether the link already limited the sweep, so that smaller messages may lose more. */
static bool hides_loss(const struct rm_curve *curve)
{
    return !(link_share(curve, (struct rm_demand){ .size_bytes = own_size(curve) }) > 1.5);
}

struct rm_prediction rm_curve_predict(const struct rm_curve *curve, struct rm_demand demand)
{
    const struct rm_fit *fit = &curve->fit;
    bool larger = demand.size_bytes > own_size(curve);
    bool smaller = demand.size_bytes > 0 && demand.size_bytes < curve->conditions.size_bytes;
    double room = larger ? link_share(curve, demand) : 1, cap = room < 1 ? room : 1;
    double share = share_at(fit, demand.qps);
    double shift = fit->knee.low > 0 ? (double)fit->knee.qps / fit->knee.low : 1;
    double past_peak = share_past_peak(fit, demand.qps);

    return (struct rm_prediction){
        .retained = fmin(share / cap, 1),
        .past_peak = fmin(past_peak / cap, 1),
        .cautious = fmin(fmin(past_peak, share_past_peak(fit, demand.qps * shift)) / cap, 1),
        .msgs_per_s = fmin(share, cap) * curve->peak_msgs_per_s,
        .extrapolated = demand.qps < fit->line[0].qps ||
                        demand.qps > fit->line[fit->vertex_count - 1].qps ||
                        (smaller && own_size(curve) > 64 && hides_loss(curve)),
        .link_limited = cap < 1 && cap <= share,
        .link_assumed = larger && !isnan(room) && !(known_link(curve, demand) > 0),
        .size_unknown = isnan(room),
    };
}

int64_t rm_curve_harmless_size(const struct rm_curve *curve, struct rm_demand demand)
{
    double share = share_past_peak(&curve->fit, demand.qps);

    if (share >= RM_KNEE_KEEPS)
        return own_size(curve);

    double msgs_per_s = share * curve->peak_msgs_per_s;
    double size =
        floor(RM_KNEE_KEEPS * link_bytes_per_s(curve, demand) / msgs_per_s - HEADER_BYTES);

    return size < 1e15 ? (int64_t)fmax(size, (double)own_size(curve)) + 1 : -1;
}

struct rm_shown rm_curve_show_rate(const struct rm_curve *curve, double rate)
{
    struct rm_shown shown;

    if (curve->unit != RM_RATE_RELATIVE)
        return curve->unit == RM_RATE_MSGS_PER_S ? rm_show_rate(rate) : rm_show_gbps(rate);
    snprintf(shown.text, sizeof(shown.text), "%.4g", rate);
    return shown;
}

char *rm_curve_finding(const struct rm_curve *curve)
{
    const struct rm_fit *fit = &curve->fit;
    const char *kind =
        rm_text_equal(curve->conditions.variant, RM_VARIANT_IDLE) ? RM_VARIANT_IDLE : "active";
    int last = (int)fit->line[fit->vertex_count - 1].qps;
    struct rm_buffer text = { 0 };

    if (fit->knee.qps < 0) {
        rm_buffer_printf(&text, "There is no knee up to %s %s QPs", rm_show_count(last).text, kind);
    } else {
        rm_buffer_printf(&text, "The knee is at %s %s QPs (%s ", rm_show_count(fit->knee.qps).text,
                         kind, rm_show_count(fit->knee.low).text);
        if (fit->knee.high < 0)
            rm_buffer_add(&text, "or more");
        else
            rm_buffer_printf(&text, "to %s", rm_show_count(fit->knee.high).text);
        rm_buffer_printf(&text, "); at %s, %.0f%% of the peak rate remains",
                         rm_show_count(last).text, 100 * share_at(fit, last));
    }
    rm_buffer_printf(&text, "%s.", rm_or_empty(rm_knee_doubts[curve->knee_owner].ending));
    return rm_buffer_take(&text);
}
