#include "results/repeats.h"

#include <math.h>
#include <stdlib.h>

#include "base/alloc.h"
#include "base/text.h"

#define SLOW_BELOW 0.85

/* Smaller messages are limited by the CPU, whose rate varies by itself. */
enum { LEAST_STEADY_BYTES = 64 << 10 };

double rm_repeats_floor(const struct rm_values *rates)
{
    return SLOW_BELOW * rm_quantile(rates->items, rates->count, 0.75);
}

double rm_repeats_median(const struct rm_values *rates)
{
    double least = rm_repeats_floor(rates);
    struct rm_values kept = { 0 };

    for (size_t i = 0; i < rates->count; i++)
        rm_values_add(&kept, rates->items[i] < least ? NAN : rates->items[i]);
    return rm_values_take_median(&kept);
}

double rm_repeats_slow_share(const struct rm_bins *bins)
{
    double repeats = 0, slow = 0;

    for (size_t i = 0; i < bins->count; i++) {
        const struct rm_values *rates = &bins->items[i].values;
        double least = rm_repeats_floor(rates);

        for (size_t j = 0; j < rates->count && rates->count > 1; j++) {
            repeats++;
            slow += rates->items[j] < least;
        }
    }
    return repeats > 0 ? slow / repeats : NAN;
}

/* NaN for a probe that is not judged. */
static double most_slow(const char *probe)
{
    if (rm_text_equal(probe, RM_PROBE_BANDWIDTH) || rm_text_equal(probe, RM_PROBE_NUMA))
        return RM_MOST_SLOW_OF_MANY;
    if (rm_text_equal(probe, RM_PROBE_RAILS) || rm_text_equal(probe, RM_PROBE_SHARD))
        return RM_MOST_SLOW_OF_FEW;
    return NAN;
}

/*
 * Returns the sample's bin. An uplink can stay busy for all of a host's repeats, so hosts that may
 * have crossed one count as repeats of each other. Inside a leaf each has its own level.
 */
static size_t add_repeat(struct rm_bins *bins, const struct rm_sample *s)
{
    if (s->size_bytes < LEAST_STEADY_BYTES || s->software || s->tool ||
        rm_text_equal(s->variant, RM_VARIANT_LATENCY))
        return rm_bins_add(bins, s, NAN, "others");
    return rm_bins_add(bins, s, s->bytes_per_s, "%s\n%s\n%s\n%s\n%s\n%s\n%s\n%lld %d %d %d",
                       s->in_leaf ? rm_or_empty(s->host) : "", rm_or_empty(s->variant),
                       rm_or_empty(s->group), rm_or_empty(s->nic), rm_or_empty(s->memory),
                       rm_or_empty(s->path), rm_or_empty(s->op), (long long)s->size_bytes, s->qps,
                       s->ranks, s->nics);
}

bool rm_probe_is_disturbed(const struct rm_run *run, const char *probe)
{
    struct rm_bins bins = { 0 };

    for (size_t i = 0; i < run->sample_count && !isnan(most_slow(probe)); i++)
        if (rm_text_equal(run->samples[i].probe, probe))
            add_repeat(&bins, &run->samples[i]);

    bool disturbed = rm_repeats_slow_share(&bins) > most_slow(probe);

    rm_bins_clear(&bins);
    return disturbed;
}

void rm_probe_add_steady(struct rm_sample_list *list, const struct rm_run *run, const char *probe)
{
    size_t *bin_of = rm_alloc(run->sample_count, sizeof(*bin_of));
    struct rm_bins bins = { 0 };

    for (size_t i = 0; i < run->sample_count; i++)
        if (rm_text_equal(run->samples[i].probe, probe))
            bin_of[i] = add_repeat(&bins, &run->samples[i]);

    double *floors = rm_alloc(bins.count, sizeof(*floors));
    bool disturbed = rm_repeats_slow_share(&bins) > most_slow(probe);

    for (size_t i = 0; i < bins.count; i++)
        floors[i] = rm_repeats_floor(&bins.items[i].values);
    for (size_t i = 0; i < run->sample_count && !disturbed; i++)
        if (rm_text_equal(run->samples[i].probe, probe) &&
            !(run->samples[i].bytes_per_s < floors[bin_of[i]]))
            rm_sample_list_add(list, &run->samples[i]);
    rm_bins_clear(&bins);
    free(floors);
    free(bin_of);
}
