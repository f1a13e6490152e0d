/* Runs a list of transfers between ports, one batch of rails after another. */
#include <stdio.h>
#include <stdlib.h>

#include "base/alloc.h"
#include "probes/pairs/pairs_internal.h"

void rm_meetings_add(struct rm_meetings *meetings, size_t from_host, size_t from_rail,
                     size_t to_host, size_t to_rail)
{
    *RM_APPEND(meetings->items, meetings->count) =
        (struct rm_meeting){ from_host, from_rail, to_host, to_rail };
}

static bool is_loopback(const struct rm_meeting *meeting)
{
    return meeting->from_host == meeting->to_host && meeting->from_rail == meeting->to_rail;
}

static void count_miss(int *misses, enum rm_flow_status status)
{
    if (status == RM_FLOW_OK)
        *misses = -1;
    else if (status == RM_FLOW_BROKEN && *misses >= 0)
        ++*misses;
}

static void take_outcome(struct rm_pairs *pairs, struct rm_meeting *meeting,
                         const struct rm_outcome *outcome)
{
    bool carried = outcome->status == RM_FLOW_OK;

    meeting->bytes_per_s = carried ? outcome->bytes_per_s : 0;
    meeting->staged = carried && outcome->access == RM_ACCESS_STAGED;
    pairs->carried += carried;
    if (!is_loopback(meeting)) {
        count_miss(&pairs->rails[meeting->from_rail].misses[meeting->from_host], outcome->status);
        count_miss(&pairs->rails[meeting->to_rail].misses[meeting->to_host], outcome->status);
    }
    if ((outcome->status == RM_FLOW_UNAVAILABLE || outcome->status == RM_FLOW_QP_LIMIT) &&
        !pairs->refused++)
        snprintf(pairs->refusal, sizeof(pairs->refusal), "%s", outcome->message);
}

/* A port with no GPU of its own borrows another port's for its loopback, and so goes after it. */
static size_t shift_of(const struct rm_pairs *pairs, const struct rm_meeting *meeting)
{
    const struct rm_rail *rail = &pairs->rails[meeting->from_rail];
    const struct rm_end *end = &rail->ends[meeting->from_host];
    bool borrows =
        is_loopback(meeting) &&
        rm_session_gpu_end(pairs->session, end->host, end->nic).memory.kind != end->memory.kind;

    return rail->shift + (borrows ? pairs->shift_count : 0);
}

static bool send_shift(struct rm_pairs *pairs, struct rm_meetings *meetings, size_t shift,
                       struct rm_trial labels, struct rm_error *err)
{
    struct rm_session *session = pairs->session;
    struct rm_trial *trials = rm_alloc(meetings->count, sizeof(*trials));
    size_t *owners = rm_alloc(meetings->count, sizeof(*owners)), count = 0;

    for (size_t i = 0; i < meetings->count; i++) {
        const struct rm_meeting *meeting = &meetings->items[i];
        const struct rm_end *from = &pairs->rails[meeting->from_rail].ends[meeting->from_host];

        if (!rm_pairs_can_use(pairs, meeting->from_host, meeting->from_rail) ||
            !rm_pairs_can_use(pairs, meeting->to_host, meeting->to_rail) ||
            shift_of(pairs, meeting) != shift)
            continue;
        labels.flow = (struct rm_flow){
            *from,
            pairs->rails[meeting->to_rail].ends[meeting->to_host],
            rm_session_stream(session, from, rm_session_large_size(session, from),
                              pairs->duration_s),
        };
        if (is_loopback(meeting))
            labels.flow.from = labels.flow.to = rm_session_gpu_end(session, from->host, from->nic);
        owners[count] = i;
        trials[count++] = labels;
    }

    bool going = rm_session_measure(session, trials, count, err);

    for (size_t i = 0; going && i < count; i++)
        take_outcome(pairs, &meetings->items[owners[i]], &trials[i].flow.outcome);
    free(trials);
    free(owners);
    return going;
}

bool rm_pairs_send(struct rm_pairs *pairs, struct rm_meetings *meetings, struct rm_trial labels,
                   struct rm_error *err)
{
    for (size_t shift = 0; shift < 2 * pairs->shift_count; shift++)
        if (!send_shift(pairs, meetings, shift, labels, err))
            return false;
    return true;
}

bool rm_pairs_exchange(struct rm_pairs *pairs, struct rm_meetings *meetings, struct rm_trial labels,
                       struct rm_error *err)
{
    if (!rm_pairs_send(pairs, meetings, labels, err))
        return false;
    for (size_t i = 0; i < meetings->count; i++) {
        struct rm_meeting was = meetings->items[i];

        meetings->items[i] =
            (struct rm_meeting){ was.to_host, was.to_rail, was.from_host, was.from_rail };
    }
    return rm_pairs_send(pairs, meetings, labels, err);
}
