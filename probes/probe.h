/* A probe is a schedule of transfers and a conclusion. It runs on the coordinator alone. */
#pragma once

#include "base/options.h"
#include "probes/engine/session.h"

struct rm_probe {
    const char *name;
    const char *summary;     /* one line, with no full stop */
    const char *description; /* for its help */
    const char *example;
    const struct rm_option *options; /* its own; NULL if it has none */
    size_t options_size;

    /*
     * Measures, and ends with a summary or skip note. False if it could not finish: the reason is
     * in err, or the session was stopped. Its samples are in the run either way.
     */
    bool (*run)(struct rm_session *session, const void *options, struct rm_error *err);
};

extern const struct rm_probe rm_msgrate_probe, rm_bandwidth_probe, rm_numa_probe, rm_pairs_probe,
    rm_rails_probe, rm_shard_probe, rm_peer_probe;
