/* Units and axes. All figures of one plot or table share a unit, so that they can be compared. */
#pragma once

#include "base/units.h"
#include "reports/document/chart.h"

enum rm_quantity {
    RM_NETWORK_RATE, /* bytes/s, shown in bits as links are rated */
    RM_MEMORY_RATE,  /* bytes/s */
    RM_MESSAGE_RATE,
    RM_LATENCY, /* ns */
    RM_SHARE,   /* from 0 to 1, shown in per cent */
};

struct rm_scale {
    const char *unit;   /* "Gb/s" */
    double factor;      /* from the quantity's own unit to that one */
    const char *column; /* for CSV, which holds the quantity's own unit: "bytes_per_s" */
};

/* The unit that suits values up to `largest`. */
struct rm_scale rm_scale_for(enum rm_quantity quantity, double largest);

/* Three digits or so, without the unit; empty for NaN. */
struct rm_shown rm_scale_show(struct rm_scale scale, double value);

/* "41%", or "unknown". */
struct rm_shown rm_show_share(double share);

/* Makes the axis run from 0 to `high`, with a few round ticks. */
void rm_chart_linear_axis(struct rm_chart *chart, struct rm_chart_axis *axis, double high);

/* Makes x a logarithmic axis of counts, or of sizes in bytes, with ticks at powers of two. */
void rm_chart_doubling_axis(struct rm_chart *chart, double low, double high, bool sizes);
