/* The bandwidth of two rails of a host, alone and together, from the rails probe's samples. */
#include <math.h>

#include "base/text.h"
#include "model/model.h"
#include "results/repeats.h"

struct rm_rail_pair rm_rail_pair_fit(const struct rm_run *run, const char *host, const char *group)
{
    struct rm_bins alone = { 0 }, together = { 0 };

    for (const struct rm_sample *s = run->samples; s < run->samples + run->sample_count; s++) {
        if (!rm_text_equal(s->probe, RM_PROBE_RAILS) || !rm_text_equal(s->host, host))
            continue;
        if (rm_text_equal(s->variant, RM_VARIANT_ALONE))
            rm_bins_add_cell(&alone, s, s->bytes_per_s, s->nic, "");
        else if (rm_text_equal(s->variant, RM_VARIANT_PAIR) && rm_text_equal(s->group, group))
            rm_bins_add_cell(&together, s, s->bytes_per_s, s->nic, "");
    }

    double apart = together.count == 2 ? 0 : NAN, at_once = apart;

    for (size_t i = 0; i < together.count; i++) {
        apart += rm_repeats_median(&rm_bins_cell(&alone, together.rows.items[i], "")->values);
        at_once += rm_repeats_median(&together.items[i].values);
    }
    rm_bins_clear(&alone);
    rm_bins_clear(&together);
    return (struct rm_rail_pair){ apart, at_once, at_once / apart };
}
