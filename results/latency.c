#include "results/latency.h"

#include "base/alloc.h"
#include "base/buffer.h"
#include "base/units.h"

static int by_mean(const void *a, const void *b)
{
    const struct rm_sample *const *p = a, *const *q = b;

    return ((*p)->latency_ns > (*q)->latency_ns) - ((*p)->latency_ns < (*q)->latency_ns);
}

const struct rm_sample *rm_typical_latency(struct rm_sample_list *like)
{
    rm_sort(like->items, like->count, sizeof(*like->items), by_mean);
    return like->count ? like->items[like->count / 2] : NULL;
}

char *rm_percentiles_text(const struct rm_sample *sample)
{
    static const char *const names[] = { "p50", "p99", "p99.9" };
    const double ns[] = { sample->latency_p50_ns, sample->latency_p99_ns, sample->latency_p999_ns };
    struct rm_buffer text = { 0 };

    for (size_t i = 0; i < RM_COUNT(ns); i++)
        if (ns[i] > 0)
            rm_buffer_printf(&text, "%s%s %s", text.length ? ", " : "", names[i],
                             rm_show_time(ns[i] * 1e-9).text);
    return text.text;
}
