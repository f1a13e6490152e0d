/* The probes that a campaign can run: the rows of probes/probes.def, then the collective. */
#pragma once

#include "probes/probe.h"

struct rm_catalog_entry {
    const struct rm_probe *probe;
    enum rm_preset preset; /* the smallest that runs it */
    bool needs_no_nic;     /* it can run on a host without one */
    bool finds_faults;     /* later probes avoid the hosts that it did not find healthy */
    bool starts_early;     /* it lists all of its steps at once, so spare host pairs can run them */
    bool rehearsal_only;   /* on real hosts it needs a launch of its own */
    const struct rm_probe *options_of; /* an earlier probe, whose options it gets; or NULL */
};

enum {
#define PROBE(name, ...) RM_ROW_##name,
#include "probes/probes.def"
#undef PROBE
    RM_ROW_COLLECTIVE,
    RM_CATALOG_SIZE
};

extern const struct rm_catalog_entry rm_catalog[RM_CATALOG_SIZE];
