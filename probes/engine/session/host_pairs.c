/* Choosing the host pairs, and what their probes share. steps.c runs their steps. */
#include "probes/engine/host_pairs.h"

#include <limits.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/alloc.h"
#include "base/text.h"

static bool has_usable_nic(const struct rm_session *session, size_t host)
{
    const struct rm_host *topology = session->testbed->hosts[host].topology;

    for (size_t nic = 0; topology && nic < topology->nic_count; nic++)
        if (rm_session_can_use(session, host, nic))
            return true;
    return false;
}

bool rm_host_pairs_may_use(const struct rm_session *session, size_t host)
{
    return has_usable_nic(session, host) && !(session->avoided && session->avoided[host]);
}

static void add_pair(struct rm_host_pairs *pairs, size_t host, size_t peer)
{
    const struct rm_session *session = pairs->session;
    struct rm_host_pair pair = { host, peer, session->testbed->hosts[host].topology,
                                 .qp_limit = INT_MAX };

    for (size_t nic = 0; nic < pair.topology->nic_count; nic++) {
        int partner = rm_session_peer_nic(session, host, nic, peer);

        if (rm_session_can_use(session, host, nic) && partner >= 0 &&
            rm_session_can_use(session, peer, (size_t)partner))
            *RM_APPEND(pair.nics, pair.nic_count) = nic;
    }
    if (pair.nic_count)
        *RM_APPEND(pairs->items, pairs->count) = pair;
}

/*
 * Neighbours usually share a leaf, so the pairs do not compete for uplinks. The order depends on
 * the seed alone, so that a resumed run keeps the host pairs that still answer.
 */
static void add_neighbours(struct rm_host_pairs *pairs)
{
    const struct rm_session *session = pairs->session;
    size_t count = session->testbed->host_count / 2, *order = rm_alloc(count, sizeof(*order));
    struct rm_random random = { session->seed };

    for (size_t i = 0; i < count; i++)
        order[i] = 2 * i;
    rm_random_shuffle(&random, order, count, sizeof(*order));
    for (size_t i = 0; i < count && pairs->count < RM_MAX(session->pair_limit, 1); i++)
        if (rm_host_pairs_may_use(session, order[i]) &&
            rm_host_pairs_may_use(session, order[i] + 1))
            add_pair(pairs, order[i], order[i] + 1);
    free(order);
}

static void add_any(struct rm_host_pairs *pairs,
                    bool (*eligible)(const struct rm_session *, size_t), bool alone)
{
    size_t count = pairs->session->testbed->host_count;

    for (size_t host = 0; host < count && !pairs->count; host++) {
        if (!eligible(pairs->session, host))
            continue;
        if (alone)
            add_pair(pairs, host, host);
        for (size_t peer = host + 1; !alone && peer < count && !pairs->count; peer++)
            if (eligible(pairs->session, peer))
                add_pair(pairs, host, peer);
    }
}

static bool explain_no_pair(const struct rm_session *session, struct rm_error *err)
{
    for (size_t host = 0; host < session->testbed->host_count; host++) {
        const struct rm_testbed_host *member = &session->testbed->hosts[host];

        for (size_t nic = 0; member->topology && nic < member->topology->nic_count; nic++)
            if (rm_session_wants(session, host, nic) && member->ports[nic].unusable)
                return rm_fail(err, "%s %s: %s", member->name,
                               rm_host_nic_label(member->topology, nic),
                               member->ports[nic].unusable);
        if (member->no_nic)
            return rm_fail(err, "%s: %s", member->name, member->no_nic);
    }
    return rm_fail(err, "no host that answers has an RDMA port to measure: run `railmap doctor` "
                        "on one of them");
}

static bool choose_pairs(struct rm_host_pairs *pairs, struct rm_error *err)
{
    add_neighbours(pairs);
    add_any(pairs, rm_host_pairs_may_use, false);
    add_any(pairs, has_usable_nic, false);
    add_any(pairs, has_usable_nic, true);
    return pairs->count || explain_no_pair(pairs->session, err);
}

static bool all_lost(const struct rm_host_pairs *pairs)
{
    const struct rm_testbed_host *hosts = pairs->session->testbed->hosts;

    for (size_t i = 0; i < pairs->count; i++)
        if (!hosts[pairs->items[i].host].silent && !hosts[pairs->items[i].peer].silent)
            return false;
    return true;
}

static void clear_pairs(struct rm_host_pairs *pairs)
{
    for (size_t i = 0; i < pairs->count; i++) {
        struct rm_host_pair *pair = &pairs->items[i];

        for (size_t step = 0; step < pair->step_count; step++)
            free(pair->steps[step].flows);
        free(pair->steps);
        free(pair->nics);
        free(pair->failed);
    }
    free(pairs->items);
}

bool rm_host_pairs_measure(struct rm_session *session, const void *options,
                           bool (*measure)(struct rm_host_pairs *pairs, const void *options,
                                           struct rm_error *err),
                           struct rm_error *err)
{
    bool done, again;

    do {
        struct rm_host_pairs pairs = { .session = session };

        done = choose_pairs(&pairs, err) && measure(&pairs, options, err) &&
               rm_session_release(session, err);
        again = done && all_lost(&pairs);
        if (done && !again && pairs.first_error.status != RM_OK)
            done = rm_fail(err, "%s", pairs.first_error.text);
        clear_pairs(&pairs);
    } while (again);
    return done;
}

struct rm_flow rm_host_pair_flow(const struct rm_host_pairs *pairs, const struct rm_host_pair *pair,
                                 struct rm_end from, int64_t size_bytes, double duration_s)
{
    const struct rm_session *session = pairs->session;
    int partner = rm_session_peer_nic(session, pair->host, from.nic, pair->peer);

    return (struct rm_flow){
        .from = from,
        .to = rm_session_end(session, pair->peer, (size_t)partner),
        .load = rm_session_stream(session, &from, size_bytes, duration_s),
    };
}

bool rm_host_pair_first_on_node(const struct rm_host_pair *pair, size_t i)
{
    const struct rm_nic *nics = pair->topology->nics;

    for (size_t j = 0; j < i; j++)
        if (nics[pair->nics[j]].slot.numa == nics[pair->nics[i]].slot.numa)
            return false;
    return true;
}

struct rm_step *rm_host_pair_step(struct rm_host_pair *pair, const char *variant, int repeat)
{
    struct rm_step *step = RM_APPEND(pair->steps, pair->step_count);

    *step = (struct rm_step){
        .variant = variant, .round = -1, .repeat = repeat, .ranks = -1, .nics = -1
    };
    return step;
}

void rm_step_add(struct rm_step *step, struct rm_flow flow)
{
    *RM_APPEND(step->flows, step->flow_count) = flow;
}

const struct rm_sample *rm_host_pairs_next(const struct rm_host_pairs *pairs, const char *variant,
                                           const struct rm_sample *previous)
{
    const struct rm_run *run = pairs->session->run;

    for (size_t i = previous ? (size_t)(previous - run->samples) + 1 : 0; i < run->sample_count;
         i++)
        if (rm_text_equal(run->samples[i].probe, pairs->session->probe) &&
            rm_text_equal(run->samples[i].variant, variant))
            return &run->samples[i];
    return NULL;
}

bool rm_host_pairs_are_software(const struct rm_host_pairs *pairs)
{
    const struct rm_host_pair *pair = &pairs->items[0];

    return pair->topology->nics[pair->nics[0]].software;
}

bool rm_host_pairs_conclude(struct rm_host_pairs *pairs, const char *id, struct rm_interval figure,
                            struct rm_error *err, const char *format, ...)
{
    struct rm_note note = rm_note_blank(RM_NOTE_SUMMARY, id);
    char text[1024];
    va_list arguments;

    /* Other host pairs will be measured in their place. */
    if (all_lost(pairs))
        return true;
    va_start(arguments, format);
    vsnprintf(text, sizeof(text), format, arguments);
    va_end(arguments);
    note.value = figure.value;
    note.low = figure.low;
    note.high = figure.high;
    return rm_session_note(pairs->session, note, err, "%s%s", text,
                           rm_host_pairs_are_software(pairs) ? " (Software RDMA: no NIC's speed.)"
                                                             : "");
}

bool rm_host_pairs_skip(struct rm_host_pairs *pairs, const char *id, const char *what,
                        const char *reason, struct rm_error *err)
{
    return rm_session_note(pairs->session, rm_note_blank(RM_NOTE_SKIP, id), err, "%s: %s%s", what,
                           reason, rm_full_stop(reason));
}

const char *rm_host_pair_no_gpu(const struct rm_host_pairs *pairs, const struct rm_host_pair *pair)
{
    const char *reason = pairs->session->testbed->hosts[pair->host].no_gpu;

    return reason || pair->topology->gpu_count ? reason : "the host has no GPU";
}
