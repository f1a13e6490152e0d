/*
 * Whether a knee is the NIC's or the posting loop's.
 *
 * A loop's rate follows the number of threads, and a NIC's does not, so a sweep ends with samples
 * past the knee from another number of threads. The rate holds if half the threads keep 80% of it.
 * After a sweep with one thread, it holds if two gain less than 25% and win back less than half of
 * the fall, in logarithms.
 *
 * The knee is unconfirmed if noise hides the answer, the host has one core, the check was posted in
 * another way or lies past RM_KNEE_CHECK_REACH times the knee, or the run ended before it. It is
 * unchecked in the full preset's experiments, on software RDMA, in imported and published curves,
 * and in runs of 0.1.0.
 */
#include <math.h>

#include "model/fit/fit_internal.h"

/* The rate holds if fewer threads keep this share of it. At the loop's limit they keep half. */
static const double holding_share = 0.8, assumed_noise = 0.05;

const struct rm_knee_doubt rm_knee_doubts[] = {
    [RM_KNEE_LOOP] = { RM_ID_LOOP_KNEE,
                       "Past the knee the rate follows the number of threads, so the knee may be "
                       "the posting loop's and not the NIC's. The curve sets no budget.",
                       ". This knee may be the posting loop's, and not the NIC's",
                       "the knee may be the loop's" },
    [RM_KNEE_UNCONFIRMED] = { RM_ID_KNEE_UNCONFIRMED,
                              "Other numbers of threads did not show clearly whether the knee is "
                              "the NIC's or the posting loop's.",
                              ". This knee is not confirmed to be the NIC's", "knee unconfirmed" },
};

/* By how much the rate held, as a logarithm. Negative if it did not. */
static double margin(const struct rm_fit *fit, const struct rm_knee_check *check, double level)
{
    double swept = rm_fit_rate(fit, check->reading.qps), gain = check->reading.rate / level / swept;

    if (check->more_threads < 0)
        return log(gain / holding_share);
    /* More threads can win back no more than the fall, so half of a small fall counts as a rise. */
    return -log(gain * fmax(holding_share, sqrt(swept / fit->peak_rate)));
}

enum rm_knee_owner rm_knee_owner(const struct rm_fit *fit, const struct rm_knee_check *checks,
                                 size_t count, const double *levels)
{
    struct rm_values margins = { 0 };
    bool is_near = false;

    for (size_t i = 0; i < count; i++)
        is_near |= checks[i].reading.qps <= RM_KNEE_CHECK_REACH * fit->knee.qps;
    for (size_t i = 0; i < count; i++)
        if (checks[i].more_threads && checks[i].port >= 0 &&
            checks[i].reading.qps > fit->knee.qps && levels[checks[i].port] >= RM_SLOW_LEVEL)
            rm_values_add(&margins, margin(fit, &checks[i], levels[checks[i].port]));

    /* Two standard errors of the difference between two medians of that many readings. */
    double noise = isnan(fit->noise) ? assumed_noise : fit->noise;
    double doubt = 2 * 1.25 * noise * sqrt(2 / fmax((double)margins.count, 1));
    double median = rm_values_take_median(&margins);

    return median > doubt && is_near ? RM_KNEE_NIC
           : median < -doubt         ? RM_KNEE_LOOP
                                     : RM_KNEE_UNCONFIRMED;
}
