#include "base/metrics.h"

#include <math.h>

#include "base/printable.h"

void rm_metric_start(struct rm_buffer *out, const char *name, const char *type, const char *help)
{
    rm_buffer_printf(out, "# HELP %s %s\n# TYPE %s %s\n", name, help, name, type);
}

void rm_metric_add(struct rm_buffer *out, const char *name, const char *const *labels, double value)
{
    size_t written = 0;

    if (isnan(value))
        return;
    rm_buffer_add(out, name);
    for (; labels && *labels; labels += 2) {
        if (!labels[1])
            continue;
        rm_buffer_printf(out, "%c%s=\"", written++ ? ',' : '{', labels[0]);
        for (const char *at = labels[1]; *at; at = rm_add_printable(out, at))
            rm_buffer_add(out, *at == '"' || *at == '\\' ? "\\" : "");
        rm_buffer_add(out, "\"");
    }
    rm_buffer_printf(out, "%s %.15g\n", written ? "}" : "", value);
}
