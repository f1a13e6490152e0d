/* Running the host pairs' steps in lockstep, and turning their flows into samples. */
#include "probes/engine/host_pairs.h"

#include <limits.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/text.h"

/* Each try at a far GPU may cost a stall timeout, and a host has dozens of such routes. */
enum { MAX_FAR_GPU_FAILURES = 2 };

/* One step of every host pair that has it. */
struct batch {
    struct rm_step **steps; /* by host pair; NULL for a pair with no step left */
    struct rm_flow *flows;
    size_t flow_count;
    bool counted;
};

static struct rm_sample labelled(struct rm_sample sample, const struct rm_step *step)
{
    sample.variant = step->variant;
    sample.group = step->group;
    sample.round = step->round;
    sample.repeat = step->repeat;
    sample.cpu_limited = step->cpu_limited;
    return sample;
}

static void add_peer(struct rm_sample *sum, struct rm_port_name *peers, struct rm_port_name peer)
{
    for (size_t i = 0; i < sum->peer_count; i++)
        if (peers[i].host == peer.host && strcmp(peers[i].nic, peer.nic) == 0)
            return;
    peers[sum->peer_count++] = peer;
}

/* The total that the first flow's host sent. Its QP count is that of the first flow's NIC. */
static struct rm_sample summed_sample(struct rm_session *session, const struct rm_step *step)
{
    const struct rm_end *first = &step->flows[0].from;
    struct rm_sample sum = labelled(rm_session_sample(session, &step->flows[0]), step);
    struct rm_port_name *peers = rm_session_peers(session, step->flow_count);
    double squares = 0, senders = 0;

    sum.peers = peers;
    sum.peer_count = 0;
    sum.qps = sum.threads = sum.window = sum.open_qps = 0;
    sum.bytes_per_s = 0;
    for (size_t i = 0; i < step->flow_count; i++) {
        const struct rm_flow *flow = &step->flows[i];

        if (rm_end_same_port(&flow->from, first) || rm_end_same_port(&flow->to, first)) {
            sum.qps += flow->load.qps;
            sum.open_qps += flow->outcome.open_qps;
        }
        sum.verified &= flow->outcome.verified;
        if (flow->from.host != first->host) {
            sum.direction = "two-way";
            continue;
        }
        if (flow->from.nic != first->nic)
            sum.nic = NULL;
        if (!rm_end_equal(&flow->from, first))
            sum.path = NULL;
        add_peer(&sum, peers, rm_session_describe(session, flow).peers[0]);
        sum.threads += flow->outcome.threads;
        sum.window += flow->outcome.window;
        sum.bytes_per_s += flow->outcome.bytes_per_s;
        squares += flow->outcome.bytes_per_s * flow->outcome.bytes_per_s;
        senders++;
    }
    sum.ranks = step->ranks;
    sum.nics = step->nics;
    sum.size_bytes = step->size_bytes ? step->size_bytes : sum.size_bytes;
    sum.msgs_per_s = sum.bytes_per_s / (double)sum.size_bytes;
    sum.fairness = squares > 0 ? sum.bytes_per_s * sum.bytes_per_s / (senders * squares) : NAN;
    return sum;
}

static size_t sample_count(const struct rm_step *step)
{
    return step->summed ? 1 : step->flow_count;
}

static struct rm_sample step_sample(struct rm_session *session, const struct rm_step *step,
                                    size_t i)
{
    return step->summed ? summed_sample(session, step)
                        : labelled(rm_session_sample(session, &step->flows[i]), step);
}

static bool repeats_failure(const struct rm_flow *failed, const struct rm_flow *flow)
{
    if (!rm_end_same_port(&failed->from, &flow->from) || !rm_end_same_port(&failed->to, &flow->to))
        return false;
    /* A failure from host memory rules out the whole path; one from a GPU, only that GPU. */
    if (failed->outcome.status != RM_FLOW_UNAVAILABLE)
        return failed->from.memory.kind == RM_MEMORY_HOST ||
               rm_end_equal(&failed->from, &flow->from);
    /* A flow with fewer QPs or smaller messages may still fit within the limit. */
    return rm_end_equal(&failed->from, &flow->from) && flow->load.qps >= failed->load.qps &&
           flow->load.size_bytes >= failed->load.size_bytes;
}

/* The path to a GPU's memory if it crosses a host bridge; else unknown. */
static enum rm_path far_gpu_path(const struct rm_session *session, const struct rm_end *end)
{
    const struct rm_host *host = session->testbed->hosts[end->host].topology;
    enum rm_path path = end->memory.kind == RM_MEMORY_GPU
                            ? rm_host_path(host, (size_t)end->memory.index, end->nic)
                            : RM_PATH_UNKNOWN;

    return path > RM_PATH_PXB ? path : RM_PATH_UNKNOWN;
}

static bool port_has_worked(const struct rm_run *run, const struct rm_sample *failure)
{
    for (size_t i = run->sample_count; i-- > 0;)
        if (!run->samples[i].loopback && rm_text_equal(run->samples[i].host, failure->host) &&
            rm_text_equal(run->samples[i].nic, failure->nic))
            return true;
    return false;
}

/*
 * Many healthy hosts forward no peer traffic between root ports: such requests fail, or complete
 * and move nothing. NCCL avoids these paths, so this is not a fault if the port works otherwise.
 */
static bool is_unreachable_gpu(const struct rm_session *session, const struct rm_flow *flow,
                               const struct rm_sample *failure)
{
    return (flow->outcome.status == RM_FLOW_BROKEN || flow->outcome.status == RM_FLOW_CORRUPT) &&
           far_gpu_path(session, &flow->from) != RM_PATH_UNKNOWN &&
           port_has_worked(session->run, failure);
}

static bool note_unreachable_gpu(struct rm_session *session, struct rm_host_pair *pair,
                                 const struct rm_flow *flow, const struct rm_sample *failure,
                                 struct rm_error *err)
{
    struct rm_note note = rm_note_warning(RM_ID_FAR_GPU_UNREACHABLE);

    note.finding.host = failure->host;
    return pair->far_gpu_failures[far_gpu_path(session, &flow->from)]++ ||
           rm_session_note(session, note, err,
                           "On %s, GPUDirect between %s and %s fails over their %s path: %s",
                           failure->host, failure->memory, failure->nic, failure->path,
                           failure->error);
}

static bool is_known_to_fail(const struct rm_host_pairs *pairs, const struct rm_host_pair *pair,
                             const struct rm_flow *flow)
{
    const struct rm_testbed_host *hosts = pairs->session->testbed->hosts;

    if (hosts[flow->from.host].silent || hosts[flow->to.host].silent ||
        pair->far_gpu_failures[far_gpu_path(pairs->session, &flow->from)] >= MAX_FAR_GPU_FAILURES)
        return true;
    for (size_t i = 0; i < pair->failed_count; i++) {
        if (repeats_failure(&pair->failed[i], flow))
            return true;
    }
    return false;
}

static bool needs_running(struct rm_host_pairs *pairs, const struct rm_host_pair *pair,
                          const struct rm_step *step)
{
    int qps = 0;

    for (size_t i = 0; i < step->flow_count; i++) {
        const struct rm_flow *flow = &step->flows[i];

        if (rm_end_same_port(&flow->from, &step->flows[0].from) ||
            rm_end_same_port(&flow->to, &step->flows[0].from))
            qps += flow->load.qps + flow->load.idle_qps;
        if (qps > pair->qp_limit || is_known_to_fail(pairs, pair, flow))
            return false;
    }
    for (size_t i = 0; step->flow_count && i < sample_count(step); i++) {
        struct rm_sample sample = step_sample(pairs->session, step, i);

        if (!rm_session_find_sample(pairs->session, &sample))
            return true;
    }
    return false;
}

bool rm_host_pair_handle_failure(struct rm_host_pairs *pairs, struct rm_host_pair *pair,
                                 const struct rm_flow *flow, struct rm_error *err)
{
    const struct rm_outcome *outcome = &flow->outcome;
    struct rm_note note = rm_note_blank(RM_NOTE_LIMIT, RM_FIGURE_MAX_QPS);

    if (outcome->status == RM_FLOW_OK || outcome->status == RM_FLOW_SILENT)
        return true;
    if (outcome->status != RM_FLOW_QP_LIMIT || outcome->open_qps < 1) {
        *RM_APPEND(pair->failed, pair->failed_count) = *flow;
        rm_error_set(&pairs->first_error, RM_UNFINISHED, "%s", outcome->message);
        return true;
    }
    /* Keep the first limit: in a step with several flows, each flow sees only its share of it. */
    if (pair->qp_limit != INT_MAX)
        return true;
    pair->qp_limit = outcome->open_qps;
    note.finding.host = pairs->session->testbed->hosts[pair->host].name;
    note.finding.nic = rm_host_nic_label(pair->topology, flow->from.nic);
    note.value = outcome->open_qps;
    return rm_session_note(pairs->session, note, err, "%s", outcome->message);
}

/* Adds each port's sent counter, times `sign`, to sent[host pair][NIC]. */
static bool add_counters(struct rm_host_pairs *pairs, double **sent, double sign,
                         struct rm_error *err)
{
    struct rm_testbed *testbed = pairs->session->testbed;
    struct rm_counters **counters = rm_alloc(testbed->host_count, sizeof(*counters));

    for (size_t i = 0; i < pairs->count; i++)
        counters[pairs->items[i].host] =
            rm_alloc(pairs->items[i].topology->nic_count, sizeof(**counters));

    bool read = testbed->ops->count(testbed, counters, err);

    for (size_t i = 0; i < pairs->count; i++) {
        const struct rm_host_pair *pair = &pairs->items[i];

        for (size_t nic = 0; nic < pair->topology->nic_count; nic++) {
            sent[i][nic] += sign * counters[pair->host][nic].sent;
            json_decref(counters[pair->host][nic].errors);
        }
        free(counters[pair->host]);
    }
    free(counters);
    return read;
}

static double port_share(const struct rm_host_pair *pair, const double *sent, size_t nic)
{
    double total = 0;

    for (size_t i = 0; i < pair->nic_count; i++)
        total += sent[pair->nics[i]];
    return total > 0 ? sent[nic] / total : NAN;
}

static bool record_step(struct rm_host_pairs *pairs, struct rm_host_pair *pair,
                        const struct rm_step *step, const double *sent, struct rm_error *err)
{
    struct rm_session *session = pairs->session;
    bool all_ok = true;

    for (size_t i = 0; i < step->flow_count; i++) {
        const struct rm_flow *flow = &step->flows[i];
        struct rm_sample failure = labelled(rm_session_sample(session, flow), step);

        if (flow->outcome.status == RM_FLOW_OK)
            continue;
        all_ok = false;
        if (!(is_unreachable_gpu(session, flow, &failure)
                  ? note_unreachable_gpu(session, pair, flow, &failure, err)
                  : rm_session_record(session, &failure, flow->outcome.status, err) &&
                        rm_host_pair_handle_failure(pairs, pair, flow, err)))
            return false;
    }
    /* If one flow failed, the others ran under less load than intended, so none is recorded. */
    for (size_t i = 0; all_ok && i < sample_count(step); i++) {
        struct rm_sample sample = step_sample(session, step, i);

        if (step->counted)
            sample.port_share = port_share(pair, sent, step->flows[i].from.nic);
        if (!rm_session_find_sample(session, &sample) &&
            !rm_run_add_sample(session->run, &sample, err))
            return false;
    }
    return true;
}

static bool run_batch(struct rm_host_pairs *pairs, struct batch *batch, struct rm_error *err)
{
    double **sent = rm_alloc(pairs->count, sizeof(*sent));

    for (size_t i = 0; i < pairs->count; i++)
        sent[i] = rm_alloc(pairs->items[i].topology->nic_count, sizeof(**sent));

    bool ok = (!batch->counted || add_counters(pairs, sent, -1, err)) &&
              rm_session_run(pairs->session, batch->flows, batch->flow_count, err) &&
              (!batch->counted || add_counters(pairs, sent, 1, err));

    for (size_t i = 0, next = 0; i < pairs->count; i++) {
        struct rm_step *step = batch->steps[i];

        for (size_t flow = 0; step && flow < step->flow_count; flow++)
            step->flows[flow] = batch->flows[next++];
        ok = ok && (!step || record_step(pairs, &pairs->items[i], step, sent[i], err));
        free(sent[i]);
    }
    free(sent);
    return ok;
}

/* Takes each host pair's next step that still needs running, and advances its cursor. */
static void gather_batch(struct rm_host_pairs *pairs, size_t *cursors, struct batch *batch)
{
    for (size_t i = 0; i < pairs->count; i++) {
        struct rm_host_pair *pair = &pairs->items[i];

        while (cursors[i] < pair->step_count &&
               !needs_running(pairs, pair, &pair->steps[cursors[i]]))
            cursors[i]++;
        if (cursors[i] == pair->step_count)
            continue;

        struct rm_step *step = batch->steps[i] = &pair->steps[cursors[i]++];

        batch->counted |= step->counted;
        for (size_t flow = 0; flow < step->flow_count; flow++)
            *RM_APPEND(batch->flows, batch->flow_count) = step->flows[flow];
    }
}

bool rm_host_pairs_run_steps(struct rm_host_pairs *pairs, struct rm_error *err)
{
    size_t *cursors = rm_alloc(pairs->count, sizeof(*cursors));
    bool ok = true;

    for (bool more = true; ok && more;) {
        struct batch batch = { .steps = rm_alloc(pairs->count, sizeof(*batch.steps)) };

        gather_batch(pairs, cursors, &batch);
        more = batch.flow_count > 0;
        ok = !more || run_batch(pairs, &batch, err);
        free(batch.steps);
        free(batch.flows);
    }
    for (size_t i = 0; i < pairs->count; i++) {
        struct rm_host_pair *pair = &pairs->items[i];

        while (pair->step_count)
            free(pair->steps[--pair->step_count].flows);
    }
    free(cursors);
    return ok;
}
