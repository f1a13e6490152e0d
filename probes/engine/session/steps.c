/* Whether a host pair's step is worth running, and its samples and failures once it has run. */
#include "probes/engine/session/host_pairs_internal.h"

#include <limits.h>
#include <math.h>
#include <string.h>

#include "base/alloc.h"
#include "base/text.h"

/* Each try at a far GPU may cost a stall timeout, and a host has dozens of such routes. */
enum { MAX_FAR_GPU_FAILURES = 2 };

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

static bool note_unreachable_gpu(struct rm_session *session, struct rm_host_pair *site,
                                 const struct rm_flow *flow, const struct rm_sample *failure,
                                 struct rm_error *err)
{
    struct rm_note note = rm_note_warning(RM_ID_FAR_GPU_UNREACHABLE);

    note.finding.host = failure->host;
    return site->far_gpu_failures[far_gpu_path(session, &flow->from)]++ ||
           rm_session_note(session, note, err,
                           "On %s, GPUDirect between %s and %s fails over their %s path: %s",
                           failure->host, failure->memory, failure->nic, failure->path,
                           failure->error);
}

static bool is_known_to_fail(const struct rm_host_pairs *pairs, const struct rm_host_pair *pair,
                             const struct rm_flow *flow)
{
    const struct rm_testbed_host *hosts = pairs->session->testbed->hosts;
    const int *far_failures = rm_site_of(pairs, pair)->far_gpu_failures;

    if (rm_host_pairs_gave_up(pairs, &flow->load) || hosts[flow->from.host].silent ||
        hosts[flow->to.host].silent ||
        far_failures[far_gpu_path(pairs->session, &flow->from)] >= MAX_FAR_GPU_FAILURES)
        return true;
    for (size_t i = 0; i < pair->failed_count; i++) {
        if (repeats_failure(&pair->failed[i], flow))
            return true;
    }
    return false;
}

bool rm_step_can_work(const struct rm_host_pairs *pairs, const struct rm_host_pair *pair,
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
    return true;
}

bool rm_step_is_recorded(struct rm_host_pairs *pairs, const struct rm_step *step)
{
    for (size_t i = 0; step->flow_count && i < sample_count(step); i++) {
        struct rm_sample sample = step_sample(pairs->session, step, i);

        if (!rm_session_find_sample(pairs->session, &sample))
            return false;
    }
    return true;
}

bool rm_host_pair_handle_failure(struct rm_host_pairs *pairs, struct rm_host_pair *pair,
                                 const struct rm_flow *flow, struct rm_error *err)
{
    const struct rm_outcome *outcome = &flow->outcome;
    struct rm_note note = rm_note_blank(RM_NOTE_LIMIT, RM_FIGURE_MAX_QPS);

    if (outcome->status == RM_FLOW_OK || outcome->status == RM_FLOW_SILENT ||
        (outcome->status == RM_FLOW_UNAVAILABLE && flow->load.tentative && !outcome->kernel_failed))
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
    for (const struct rm_host_pair *other = pairs->items; other < pair; other++)
        if (other->qp_limit == pair->qp_limit)
            return true;
    note.finding.host = pairs->session->testbed->hosts[pair->host].name;
    note.finding.nic = rm_host_nic_label(pair->topology, flow->from.nic);
    note.value = outcome->open_qps;
    return rm_session_note(pairs->session, note, err, "%s", outcome->message);
}

static double port_share(const struct rm_host_pair *pair, const double *sent, size_t nic)
{
    double total = 0;

    for (size_t i = 0; i < pair->nic_count; i++)
        total += sent[pair->nics[i]];
    return total > 0 ? sent[nic] / total : NAN;
}

/*
 * Many healthy hosts forward no peer traffic between root ports: such requests fail, or complete
 * and move nothing. NCCL avoids these paths, so this is not a fault if the port works otherwise.
 */
static bool record_failure(struct rm_host_pairs *pairs, struct rm_host_pair *pair,
                           const struct rm_step *step, const struct rm_flow *flow,
                           struct rm_error *err)
{
    struct rm_session *session = pairs->session;
    struct rm_sample failure = labelled(rm_session_sample(session, flow), step);
    bool far =
        (flow->outcome.status == RM_FLOW_BROKEN || flow->outcome.status == RM_FLOW_CORRUPT) &&
        far_gpu_path(session, &flow->from) != RM_PATH_UNKNOWN;

    if (far && port_has_worked(session->run, &failure))
        return note_unreachable_gpu(session, rm_site_of(pairs, pair), flow, &failure, err);
    /* Where pairs share the work, this may be the port's first transfer, so the cause is unknown.
     */
    if (far && pairs->total > pairs->count) {
        *RM_APPEND(pair->failed, pair->failed_count) = *flow;
        return true;
    }
    return rm_session_record(session, &failure, flow->outcome.status, err) &&
           rm_host_pair_handle_failure(pairs, pair, flow, err);
}

bool rm_step_record(struct rm_host_pairs *pairs, struct rm_host_pair *pair,
                    const struct rm_step *step, const double *sent, struct rm_error *err)
{
    struct rm_session *session = pairs->session;
    bool all_ok = true;

    for (size_t i = 0; i < step->flow_count; i++) {
        if (step->flows[i].outcome.status == RM_FLOW_OK)
            continue;
        all_ok = false;
        if (!record_failure(pairs, pair, step, &step->flows[i], err))
            return false;
    }
    /* If one flow failed, the others ran under less load than intended, so none is recorded. */
    for (size_t i = 0; all_ok && i < sample_count(step); i++) {
        struct rm_sample sample = step_sample(session, step, i);

        sample.in_leaf = pairs->inside_leaves;
        if (step->counted)
            sample.port_share = port_share(pair, sent, step->flows[i].from.nic);
        if (!rm_session_find_sample(session, &sample) &&
            !rm_run_add_sample(session->run, &sample, err))
            return false;
    }
    return true;
}
