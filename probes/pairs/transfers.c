/* Runs a list of transfers between ports, one batch of rails after another. */
#include <stdio.h>
#include <stdlib.h>

#include "base/alloc.h"
#include "probes/pairs/pairs_internal.h"

void rm_transfers_add(struct rm_transfers *transfers, size_t from_host, size_t from_rail,
                      size_t to_host, size_t to_rail)
{
    *RM_APPEND(transfers->items, transfers->count) =
        (struct rm_transfer){ from_host, from_rail, to_host, to_rail };
}

static bool is_loopback(const struct rm_transfer *transfer)
{
    return transfer->from_host == transfer->to_host && transfer->from_rail == transfer->to_rail;
}

static void count_failure(int *failures, enum rm_flow_status status)
{
    if (status == RM_FLOW_OK)
        *failures = -1;
    else if (status == RM_FLOW_BROKEN && *failures >= 0)
        ++*failures;
}

static void take_outcome(struct rm_pairs *pairs, struct rm_transfer *transfer,
                         const struct rm_outcome *outcome)
{
    bool carried = outcome->status == RM_FLOW_OK;
    struct rm_best_rates *from = &pairs->rails[transfer->from_rail].best[transfer->from_host];
    struct rm_best_rates *to = &pairs->rails[transfer->to_rail].best[transfer->to_host];

    transfer->bytes_per_s = carried ? outcome->bytes_per_s : 0;
    transfer->staged = carried && outcome->access == RM_ACCESS_STAGED;
    pairs->carried += carried;
    if (carried && *outcome->message)
        snprintf(pairs->no_data_direct, sizeof(pairs->no_data_direct), "%s", outcome->message);
    if (is_loopback(transfer))
        from->looped = RM_MAX(from->looped, transfer->bytes_per_s);
    if (!is_loopback(transfer) && pairs->service_level < 0) {
        from->sent = RM_MAX(from->sent, transfer->bytes_per_s);
        to->received = RM_MAX(to->received, transfer->bytes_per_s);
        count_failure(&pairs->rails[transfer->from_rail].failures[transfer->from_host],
                      outcome->status);
        count_failure(&pairs->rails[transfer->to_rail].failures[transfer->to_host],
                      outcome->status);
    }
    if ((outcome->status == RM_FLOW_UNAVAILABLE || outcome->status == RM_FLOW_QP_LIMIT) &&
        !pairs->refused++)
        snprintf(pairs->refusal, sizeof(pairs->refusal), "%s", outcome->message);
}

/* A port with no near GPU borrows another port's GPU for its loopback, in a later batch. */
static size_t batch_of(const struct rm_pairs *pairs, const struct rm_transfer *transfer)
{
    const struct rm_rail *rail = &pairs->rails[transfer->from_rail];
    const struct rm_end *end = &rail->ends[transfer->from_host];
    bool shares_gpu =
        is_loopback(transfer) &&
        rm_session_gpu_end(pairs->session, end->host, end->nic).memory.kind != end->memory.kind;

    return rail->batch + (shares_gpu ? pairs->batch_count : 0);
}

static bool send_batch(struct rm_pairs *pairs, struct rm_transfers *transfers, size_t batch,
                       struct rm_trial labels, struct rm_error *err)
{
    struct rm_session *session = pairs->session;
    struct rm_trial *trials = rm_alloc(transfers->count, sizeof(*trials));
    size_t *owners = rm_alloc(transfers->count, sizeof(*owners)), count = 0;

    for (size_t i = 0; i < transfers->count; i++) {
        const struct rm_transfer *transfer = &transfers->items[i];
        const struct rm_end *from = &pairs->rails[transfer->from_rail].ends[transfer->from_host];

        if (!rm_pairs_can_use(pairs, transfer->from_host, transfer->from_rail) ||
            !rm_pairs_can_use(pairs, transfer->to_host, transfer->to_rail) ||
            batch_of(pairs, transfer) != batch)
            continue;
        labels.flow = (struct rm_flow){
            *from,
            pairs->rails[transfer->to_rail].ends[transfer->to_host],
            rm_session_stream(session, from, rm_session_large_size(session, from),
                              pairs->duration_s),
        };
        labels.flow.load.sets_service_level = pairs->service_level >= 0;
        labels.flow.load.service_level = RM_MAX(pairs->service_level, 0);
        if (is_loopback(transfer))
            labels.flow.from = labels.flow.to = rm_session_gpu_end(session, from->host, from->nic);
        owners[count] = i;
        trials[count++] = labels;
    }

    bool ok = rm_session_measure(session, trials, count, err);

    for (size_t i = 0; ok && i < count; i++)
        take_outcome(pairs, &transfers->items[owners[i]], &trials[i].flow.outcome);
    free(trials);
    free(owners);
    return ok;
}

bool rm_pairs_send(struct rm_pairs *pairs, struct rm_transfers *transfers, struct rm_trial labels,
                   struct rm_error *err)
{
    for (size_t batch = 0; batch < 2 * pairs->batch_count; batch++)
        if (!send_batch(pairs, transfers, batch, labels, err))
            return false;
    return true;
}

bool rm_pairs_exchange(struct rm_pairs *pairs, struct rm_transfers *transfers,
                       struct rm_trial labels, struct rm_error *err)
{
    if (!rm_pairs_send(pairs, transfers, labels, err))
        return false;
    for (size_t i = 0; i < transfers->count; i++) {
        struct rm_transfer was = transfers->items[i];

        transfers->items[i] =
            (struct rm_transfer){ was.to_host, was.to_rail, was.from_host, was.from_rail };
    }
    return rm_pairs_send(pairs, transfers, labels, err);
}
