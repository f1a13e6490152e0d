/* Each host's state, for the pictures that show every host. Its ports alone do not tell it. */
#pragma once

#include "diagnosis/analysis.h"
#include "reports/document/picture.h"

enum rm_host_verdict { RM_HOST_GOOD, RM_HOST_UNPROVEN, RM_HOST_FAILED, RM_HOST_STATE_COUNT };

/* The name and the colour of each state. */
extern const struct rm_legend_entry rm_host_classes[RM_HOST_STATE_COUNT];

/* A host that no finding blames still fails with its leaf, its rail, its partner or its job. */
struct rm_host_result {
    enum rm_host_verdict state;
    bool blamed;
    const struct rm_finding *reason; /* the first finding that failed it, or NULL; borrowed */
};

/* One for each of the diagnosis's hosts. The caller frees the array. */
struct rm_host_result *rm_host_results(const struct rm_analysis *analysis);
