#include "reports/figures/scale.h"

#include <math.h>
#include <stdio.h>

#include "base/alloc.h"

struct rm_scale rm_scale_for(enum rm_quantity quantity, double largest)
{
    /* From the largest unit down. */
    static const struct rm_scale scales[][3] = {
        [RM_NETWORK_RATE] = { { "Gb/s", 8e-9 }, { "Mb/s", 8e-6 }, { "kb/s", 8e-3 } },
        [RM_MEMORY_RATE] = { { "GB/s", 1e-9 }, { "MB/s", 1e-6 }, { "kB/s", 1e-3 } },
        [RM_MESSAGE_RATE] = { { "M msg/s", 1e-6 }, { "k msg/s", 1e-3 }, { "msg/s", 1 } },
        [RM_LATENCY] = { { "µs", 1e-3 }, { "ns", 1 } },
        [RM_SHARE] = { { "%", 100 } },
    };
    static const char *const columns[] = { "bytes_per_s", "bytes_per_s", "msgs_per_s", "latency_ns",
                                           "share" };
    const struct rm_scale *choices = scales[quantity];
    size_t i = 0;

    while (i + 1 < RM_COUNT(scales[0]) && choices[i + 1].unit && largest > 0 &&
           largest * choices[i].factor < 1)
        i++;
    return (struct rm_scale){ choices[i].unit, choices[i].factor, columns[quantity] };
}

struct rm_shown rm_scale_show(struct rm_scale scale, double value)
{
    double scaled = value * scale.factor, size = fabs(scaled);
    struct rm_shown shown = { "" };

    if (size >= 1e15 || (size > 0 && size < 0.01))
        snprintf(shown.text, sizeof(shown.text), "%.2g", scaled);
    else if (size >= 99.95 || size == 0)
        shown = rm_show_count(llround(scaled));
    else if (isfinite(size))
        snprintf(shown.text, sizeof(shown.text), "%.*f", size >= 9.995 ? 1 : 2, scaled);
    return shown;
}

struct rm_shown rm_show_share(double share)
{
    struct rm_shown shown = { "unknown" };

    if (isfinite(share))
        snprintf(shown.text, sizeof(shown.text), "%.0f%%", fmin(100 * share, 1e9));
    return shown;
}

void rm_chart_linear_axis(struct rm_chart *chart, struct rm_chart_axis *axis, double high)
{
    enum { MOST_STEPS = 6 };
    double step = pow(10, floor(log10(high / MOST_STEPS)));
    double steps = high / step;

    step *= steps < MOST_STEPS ? 1 : steps < 2 * MOST_STEPS ? 2 : steps < 5 * MOST_STEPS ? 5 : 10;
    axis->low = 0;
    axis->high = high;
    for (int i = 0; i <= MOST_STEPS && i * step <= high; i++)
        rm_chart_tick(chart, axis, i * step,
                      step >= 1 && high < 1e7 ? rm_show_count(llround(i * step)).text
                                              : rm_names_keepf(&chart->texts, "%g", i * step));
}

void rm_chart_doubling_axis(struct rm_chart *chart, double low, double high, bool sizes)
{
    enum { MOST_TICKS = 8 };
    int first = (int)floor(log2(fmin(fmax(low, 1), 0x1p60)));
    int last = RM_MAX(first + 1, (int)ceil(log2(fmin(fmax(high, 1), 0x1p61))));
    int step = (last - first) / MOST_TICKS + 1;

    chart->x.log = true;
    chart->x.low = exp2(first - 0.02 * (last - first));
    chart->x.high = exp2(last + 0.02 * (last - first));
    for (int power = last - last % step; power >= first; power -= step) {
        int64_t at = (int64_t)1 << power;

        rm_chart_tick(chart, &chart->x, (double)at,
                      sizes ? rm_show_size(at).text : rm_show_count(at).text);
    }
}
