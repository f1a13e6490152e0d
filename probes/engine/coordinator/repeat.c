/*
 * Repeats the transfers and copies during which a process did not run: the job was suspended, a
 * virtual machine was paused, or other work took its core. There are two signs of that:
 *
 * - The timing thread was away and the device was left idle: see rm_result_set_idle.
 * - The host's heartbeats were late. That voids its successful transfers and, after a long pause,
 *   its failed ones too.
 *
 * A transfer that is spoiled in every try has no result, so its ports end untested and never
 * blamed.
 */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/alloc.h"
#include "probes/engine/coordinator/coordinator_internal.h"

enum { MOST_TRIES = 4 };

/* In place of the host whose pause spoiled a result. */
enum { NOBODY = -1, UNTRIED = -2 };

/* Every timeout is at least the stall timeout, so a pause below this share of it fails nothing. */
static const double HARMLESS_SHARE = 0.25;

/* A pause of the coordinator counts for every host, because it hides theirs. */
static double paused_s(const struct rm_coordinator *coordinator, size_t host)
{
    return coordinator->transport->own_paused_s + coordinator->transport->paused_s[host];
}

static void begin_try(struct rm_coordinator *coordinator, int attempt)
{
    coordinator->testbed.repeats += attempt > 1;
    for (size_t host = 0; host < coordinator->testbed.host_count; host++)
        coordinator->host_states[host].paused_before_s = paused_s(coordinator, host);
}

static bool is_last_try(const struct rm_coordinator *coordinator, size_t host, int attempt)
{
    return attempt == MOST_TRIES || coordinator->host_states[host].overloaded;
}

/*
 * `timer_paused` comes from the thread that timed the result, and is certain. The transport sees
 * only late heartbeats, which a busy management network also causes, so the last try lets a short
 * pause pass. No pause explains wrong bytes or a limit.
 */
static bool spoils(const struct rm_coordinator *coordinator, size_t host,
                   enum rm_flow_status status, bool timer_paused, int attempt)
{
    double pause_s = paused_s(coordinator, host) - coordinator->host_states[host].paused_before_s;
    bool is_long = pause_s > HARMLESS_SHARE * coordinator->stall_s;

    if (status == RM_FLOW_OK)
        return timer_paused || is_long || (pause_s > 0 && !is_last_try(coordinator, host, attempt));
    return is_long && (status == RM_FLOW_BROKEN || status == RM_FLOW_UNAVAILABLE);
}

/* The host gets no more repeats until it has given a result, so that it cannot hold up the rest. */
static enum rm_flow_status give_up(struct rm_coordinator *coordinator, size_t host, char *message,
                                   size_t size)
{
    coordinator->host_states[host].overloaded = true;
    snprintf(message, size,
             "%s: railmap-probe was paused or starved of CPU in every try, so there is no result. "
             "Give the job whole hosts, and look for other load on this one.",
             coordinator->testbed.hosts[host].name);
    return RM_FLOW_UNAVAILABLE;
}

static int find_culprit(const struct rm_coordinator *coordinator, const struct rm_flow *flow,
                        struct rm_paused_ends paused, int attempt)
{
    if (spoils(coordinator, flow->from.host, flow->outcome.status, paused.from, attempt))
        return (int)flow->from.host;
    if (spoils(coordinator, flow->to.host, flow->outcome.status, paused.to, attempt))
        return (int)flow->to.host;
    return NOBODY;
}

/*
 * The flows that have a result run again too, since they are each other's load. Each keeps its
 * latest unspoiled result. Returns whether another try is wanted.
 */
static bool try_flows(struct rm_coordinator *coordinator, struct rm_flow *flows, int *culprits,
                      size_t count, int attempt)
{
    struct rm_flow *tried = rm_alloc(count, sizeof(*tried));
    struct rm_paused_ends *paused = rm_alloc(count, sizeof(*paused));
    size_t *owners = rm_alloc(count, sizeof(*owners)), tried_count = 0;
    bool again = false;

    for (size_t i = 0; i < count; i++) {
        if (culprits[i] != NOBODY || flows[i].outcome.status == RM_FLOW_OK) {
            owners[tried_count] = i;
            tried[tried_count++] = flows[i];
        }
    }
    begin_try(coordinator, attempt);
    rm_coordinator_run_once(coordinator, tried, paused, tried_count);
    for (size_t i = 0; i < tried_count; i++) {
        int culprit = find_culprit(coordinator, &tried[i], paused[i], attempt);

        if (culprit != NOBODY && culprits[owners[i]] == NOBODY)
            continue;
        flows[owners[i]].outcome = tried[i].outcome;
        culprits[owners[i]] = culprit;
        again |= culprit != NOBODY && !is_last_try(coordinator, (size_t)culprit, attempt);
    }
    free(tried);
    free(paused);
    free(owners);
    return again && !coordinator->transport->interrupted;
}

static int *untried(size_t count)
{
    int *culprits = rm_alloc(count, sizeof(*culprits));

    for (size_t i = 0; i < count; i++)
        culprits[i] = UNTRIED;
    return culprits;
}

void rm_coordinator_run_unpaused(struct rm_coordinator *coordinator, struct rm_flow *flows,
                                 size_t count)
{
    int *culprits = untried(count);

    for (int attempt = 1; try_flows(coordinator, flows, culprits, count, attempt);)
        attempt++;
    for (size_t i = 0; i < count; i++)
        coordinator->host_states[flows[i].from.host].overloaded =
            coordinator->host_states[flows[i].to.host].overloaded = false;
    for (size_t i = 0; i < count; i++) {
        struct rm_outcome *outcome = &flows[i].outcome;

        if (culprits[i] == NOBODY)
            continue;
        *outcome = (struct rm_outcome){ .msgs_per_s = NAN, .bytes_per_s = NAN, .latency_ns = NAN };
        outcome->status =
            give_up(coordinator, (size_t)culprits[i], outcome->message, sizeof(outcome->message));
    }
    free(culprits);
}

/* A host's copies run one after another, so only the spoiled ones run again. */
static bool try_copies(struct rm_coordinator *coordinator, struct rm_copy *copies, int *culprits,
                       size_t count, int attempt)
{
    struct rm_copy **tried = rm_alloc(count, sizeof(*tried));
    bool *paused = rm_alloc(count, sizeof(*paused)), again = false;
    size_t tried_count = 0;

    for (size_t i = 0; i < count; i++)
        if (culprits[i] != NOBODY)
            tried[tried_count++] = &copies[i];
    begin_try(coordinator, attempt);
    rm_coordinator_copy_once(coordinator, tried, paused, tried_count);
    for (size_t i = 0; i < tried_count; i++) {
        bool spoiled = spoils(coordinator, tried[i]->host, tried[i]->status, paused[i], attempt);

        culprits[tried[i] - copies] = spoiled ? (int)tried[i]->host : NOBODY;
        again |= spoiled && !is_last_try(coordinator, tried[i]->host, attempt);
    }
    free(tried);
    free(paused);
    return again && !coordinator->transport->interrupted;
}

bool rm_coordinator_copy(struct rm_testbed *testbed, struct rm_copy *copies, size_t count,
                         struct rm_error *err)
{
    struct rm_coordinator *coordinator = (struct rm_coordinator *)testbed;
    int *culprits = untried(count);

    for (int attempt = 1; try_copies(coordinator, copies, culprits, count, attempt);)
        attempt++;
    for (size_t i = 0; i < count; i++)
        coordinator->host_states[copies[i].host].overloaded = false;
    for (struct rm_copy *copy = copies; copy && copy < copies + count; copy++) {
        if (culprits[copy - copies] == NOBODY)
            continue;
        copy->bytes_per_s = copy->latency_ns = NAN;
        copy->status = give_up(coordinator, copy->host, copy->message, sizeof(copy->message));
    }
    free(culprits);
    return rm_coordinator_completed(coordinator, err);
}
