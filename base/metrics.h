/* Prometheus's text format, as node_exporter's textfile collector reads it. */
#pragma once

#include "base/buffer.h"

/* Starts a metric. All of its samples must follow before the next one starts. */
void rm_metric_start(struct rm_buffer *out, const char *name, const char *type, const char *help);

/*
 * Adds a sample, unless the value is NaN. `labels` has names and values in turn, and ends with a
 * NULL name. A label whose value is NULL is left out.
 */
void rm_metric_add(struct rm_buffer *out, const char *name, const char *const *labels,
                   double value);

#define RM_LABELS(...) ((const char *const[]){ __VA_ARGS__, NULL })
