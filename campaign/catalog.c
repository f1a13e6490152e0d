#include "campaign/catalog.h"

#include "campaign/collective/collective.h"

const struct rm_catalog_entry rm_catalog[] = {
#define PROBE(name, ...) { &rm_##name##_probe, RM_PRESET_##__VA_ARGS__ },
#include "probes/probes.def"
    { &rm_simulated_collective, RM_PRESET_FULL, .rehearsal_only = true },
};
