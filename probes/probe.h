/* A probe is a schedule of transfers and a conclusion. Only the coordinator runs it. */
#pragma once

#include "base/options.h"
#include "probes/engine/session.h"

struct rm_probe {
    const char *name;
    const char *summary;     /* one line, with no full stop */
    const char *description; /* for its help */
    const char *example;

    /* Both fill one struct, and may be NULL. The campaign takes only `campaign_options`. */
    const struct rm_option *options, *campaign_options;
    size_t options_size;

    /*
     * Measures, and ends with a summary or skip note. False if it could not finish: the reason is
     * in err, or the session was stopped. Its samples are in the run either way.
     */
    bool (*run)(struct rm_session *session, const void *options, struct rm_error *err);
};

/* The largest of a list of sizes or QP counts; 0 if it is empty. */
static inline int64_t rm_largest_count(struct rm_counts counts)
{
    int64_t largest = 0;

    for (size_t i = 0; i < counts.count; i++)
        largest = counts.items[i] > largest ? counts.items[i] : largest;
    return largest;
}

#define PROBE(name, ...) extern const struct rm_probe rm_##name##_probe;
#include "probes/probes.def"
#undef PROBE
