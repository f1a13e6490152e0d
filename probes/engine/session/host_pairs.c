/* The life of a probe's host pairs, and what their probes share. */
#include "probes/engine/session/host_pairs_internal.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/alloc.h"
#include "base/text.h"
#include "results/repeats.h"

bool rm_host_pair_is_lost(const struct rm_host_pairs *pairs, const struct rm_host_pair *pair)
{
    const struct rm_testbed_host *hosts = pairs->session->testbed->hosts;

    return hosts[pair->host].silent || hosts[pair->peer].silent;
}

static bool all_lost(const struct rm_host_pairs *pairs)
{
    for (size_t i = 0; i < pairs->total; i++)
        if (!rm_host_pair_is_lost(pairs, &pairs->items[i]))
            return false;
    return true;
}

void rm_host_pair_clear_steps(struct rm_host_pair *pair)
{
    while (pair->step_count)
        free(pair->steps[--pair->step_count].flows);
    free(pair->steps);
    free(pair->blocks);
    pair->steps = NULL;
    pair->blocks = NULL;
    pair->block_count = 0;
}

void rm_host_pair_clear(struct rm_host_pair *pair)
{
    rm_host_pair_clear_steps(pair);
    free(pair->nics);
    free(pair->peer_nics);
    free(pair->failed);
}

static void clear_pairs(struct rm_host_pairs *pairs)
{
    for (size_t i = 0; i < pairs->total; i++)
        rm_host_pair_clear(&pairs->items[i]);
    free(pairs->items);
    *pairs = (struct rm_host_pairs){ 0 };
}

void rm_host_pairs_drop_later(struct rm_session *session, const char *probe)
{
    for (size_t i = 0; i < session->later_count; i++)
        if (!probe || rm_text_equal(session->later[i].probe, probe))
            clear_pairs(&session->later[i]);
    if (!probe) {
        free(session->later);
        session->later = NULL;
        session->later_count = 0;
    }
}

/* A step that failed beside an earlier probe is not run again, so its error is taken over. */
static void take_over(struct rm_host_pairs *pairs)
{
    struct rm_session *session = pairs->session;

    for (size_t i = 0; i < session->later_count; i++)
        if (rm_text_equal(session->later[i].probe, pairs->probe))
            pairs->first_error = session->later[i].first_error;
    rm_host_pairs_drop_later(session, pairs->probe);
}

static bool warn_if_disturbed(struct rm_session *session, struct rm_error *err)
{
    return !rm_probe_is_disturbed(session->run, session->probe) ||
           rm_session_note(session, rm_note_warning(RM_ID_DISTURBED_PROBE), err,
                           "The %s probe has no result: its repeats disagree, perhaps because of "
                           "other jobs' traffic.",
                           session->probe);
}

bool rm_host_pairs_measure(struct rm_session *session, const void *options,
                           bool (*measure)(struct rm_host_pairs *pairs, const void *options,
                                           struct rm_error *err),
                           struct rm_error *err)
{
    bool done, again;

    do {
        struct rm_host_pairs pairs = { .session = session, .probe = session->probe };

        take_over(&pairs);
        done = rm_host_pairs_choose(&pairs, err) && measure(&pairs, options, err) &&
               rm_session_release(session, err);
        again = done && all_lost(&pairs);
        done = done && (again || warn_if_disturbed(session, err));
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

void rm_host_pair_block(struct rm_host_pair *pair)
{
    size_t at = pair->step_count;

    *RM_APPEND(pair->blocks, pair->block_count) = (struct rm_step_block){ at, at, at };
}

struct rm_step *rm_host_pair_step(struct rm_host_pair *pair, const char *variant, int repeat)
{
    if (!pair->block_count)
        rm_host_pair_block(pair);
    pair->blocks[pair->block_count - 1].end++;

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

    /* If all are lost, other host pairs will be measured in their place. */
    if (all_lost(pairs) || rm_probe_is_disturbed(pairs->session->run, pairs->session->probe))
        return true;
    va_start(arguments, format);
    vsnprintf(text, sizeof(text), format, arguments);
    va_end(arguments);
    note.value = figure.value;
    note.low = figure.low;
    note.high = figure.high;
    return rm_session_note(
        pairs->session, note, err, "%s%s", text,
        rm_host_pairs_are_software(pairs) ? " (Software RDMA: not a NIC's speed.)" : "");
}

bool rm_host_pairs_skip(struct rm_host_pairs *pairs, const char *id, const char *what,
                        const char *reason, struct rm_error *err)
{
    return rm_session_note(pairs->session, rm_note_blank(RM_NOTE_SKIP, id), err, "%s: %s%s", what,
                           reason, rm_full_stop(reason));
}

const char *rm_host_pair_no_gpu(const struct rm_host_pairs *pairs, const struct rm_host_pair *pair)
{
    return rm_session_no_gpu(pairs->session, pair->host);
}
