/* A flow that fails when it is posted directly runs again through verbs, whose result stands. */
#include <stdlib.h>

#include "base/alloc.h"
#include "probes/engine/coordinator/coordinator_internal.h"

static bool may_be_the_posters_fault(const struct rm_outcome *outcome)
{
    return outcome->posting == RM_POSTING_DIRECT &&
           (outcome->status == RM_FLOW_BROKEN || outcome->status == RM_FLOW_CORRUPT ||
            outcome->status == RM_FLOW_UNAVAILABLE);
}

/* The flows that succeeded run again too, as its load, and so that they keep their QPs. */
static void fall_back(struct rm_coordinator *coordinator, struct rm_flow *flows, size_t count)
{
    struct rm_flow *again = rm_alloc(count, sizeof(*again));
    size_t *owners = rm_alloc(count, sizeof(*owners)), again_count = 0;

    for (size_t i = 0; i < count; i++) {
        if (flows[i].outcome.status == RM_FLOW_OK || may_be_the_posters_fault(&flows[i].outcome)) {
            again[again_count] = flows[i];
            if (flows[i].outcome.status != RM_FLOW_OK)
                again[again_count].load.poster = RM_POSTER_VERBS;
            owners[again_count++] = i;
        }
    }
    rm_coordinator_run_unpaused(coordinator, again, again_count);
    for (size_t i = 0; i < again_count; i++) {
        struct rm_flow *flow = &flows[owners[i]];

        if (flow->outcome.status != RM_FLOW_OK && again[i].outcome.status == RM_FLOW_OK) {
            again[i].outcome.direct_failure =
                rm_names_keep(&coordinator->strings, flow->outcome.message);
            coordinator->host_states[flow->from.host].no_direct =
                coordinator->host_states[flow->to.host].no_direct = true;
        }
        if (flow->outcome.status != RM_FLOW_OK || !may_be_the_posters_fault(&again[i].outcome))
            flow->outcome = again[i].outcome;
    }
    free(again);
    free(owners);
}

bool rm_coordinator_run(struct rm_testbed *testbed, struct rm_flow *flows, size_t count,
                        struct rm_error *err)
{
    struct rm_coordinator *coordinator = (struct rm_coordinator *)testbed;
    bool any = false;

    if (!rm_coordinator_check_flows(testbed, flows, count, err))
        return false;
    rm_coordinator_run_unpaused(coordinator, flows, count);
    for (size_t i = 0; i < count; i++)
        any |= may_be_the_posters_fault(&flows[i].outcome);
    if (any && !coordinator->transport->interrupted)
        fall_back(coordinator, flows, count);
    return rm_coordinator_completed(coordinator, err);
}
