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

#define PROBE(name, ...) extern const struct rm_probe rm_##name##_probe;
#include "probes/probes.def"
#undef PROBE
