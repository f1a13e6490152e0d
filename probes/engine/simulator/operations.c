/* The simulator's testbed operations: which transfers fail, and how long each call takes. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/alloc.h"
#include "probes/engine/simulator/simulator_internal.h"

/* Estimates, on the slow side, of what the real testbed spends outside the timed transfers. */
static const double exchange_s = 0.004, exchange_per_host_s = 1e-4;
static const double open_flow_s = 0.03, start_gpu_s = 0.5, verify_s = 0.005;
static const double open_qp_s = 1e-3, close_qp_s = 5e-4, software_qp_cost = 2;
static const double counters_s = 0.01, open_copy_s = 0.01, give_up_s = 6;
enum { EXCHANGES_PER_RUN = 6 };

static const enum rm_posting postings[] = { [RM_POSTER_VERBS] = RM_POSTING_CALLS,
                                            [RM_POSTER_DIRECT] = RM_POSTING_DIRECT,
                                            [RM_POSTER_GPU] = RM_POSTING_GPU };

/* One call. Hosts work in parallel, so it lasts as long as the busiest host. */
struct call {
    struct rm_sim_cluster *cluster;
    struct work {
        bool asked;
        double busy_s;
        size_t flows;
        struct rm_sim_open_qps *kept;
    } * hosts;
    double waited_s; /* for timeouts, which also run in parallel */
};

static struct call call_begin(struct rm_testbed *testbed)
{
    return (struct call){ (struct rm_sim_cluster *)testbed,
                          rm_alloc(testbed->host_count, sizeof(struct work)) };
}

static void call_end(struct call *call, int exchanges, double transfer_s)
{
    double busiest_s = 0, asked = 0;

    for (size_t i = 0; i < call->cluster->testbed.host_count; i++) {
        asked += call->hosts[i].asked;
        busiest_s = fmax(busiest_s, call->hosts[i].busy_s);
    }
    call->cluster->clock_s += exchanges * (exchange_s + asked * exchange_per_host_s) + busiest_s +
                              transfer_s + call->waited_s;
    free(call->hosts);
}

static bool answers(struct call *call, size_t host)
{
    struct rm_sim_cluster *cluster = call->cluster;
    struct rm_testbed_host *member = &cluster->testbed.hosts[host];

    if (!member->silent && cluster->clock_s >= cluster->hosts[host].hangs_at_s) {
        member->silent = true;
        call->waited_s = fmax(call->waited_s, cluster->deadline_s);
    }
    call->hosts[host].asked |= !member->silent;
    return !member->silent;
}

/* Queues are sized for their load, so a different load needs new QPs. */
static bool can_reuse(const struct rm_sim_cluster *cluster, const struct rm_sim_open_qps *kept,
                      const struct rm_flow *flow)
{
    return rm_end_equal(&kept->from, &flow->from) && rm_end_equal(&kept->to, &flow->to) &&
           kept->load.burst == flow->load.burst && kept->load.threads == flow->load.threads &&
           kept->load.poster == flow->load.poster && kept->load.window == flow->load.window &&
           rm_sim_service_level(cluster, &kept->load) == rm_sim_service_level(cluster, &flow->load);
}

static void start_gpu(struct call *call, size_t host, struct rm_place place)
{
    bool *started = call->cluster->hosts[host].gpu_started;

    if (place.kind == RM_MEMORY_GPU && !started[place.index]) {
        started[place.index] = true;
        call->hosts[host].busy_s += start_gpu_s;
    }
}

/* Opens the QPs that this end lacks, and returns all that it then has. */
static struct rm_sim_open_qps open_end(struct call *call, const struct rm_flow *flow,
                                       const struct rm_end *end, int qps)
{
    struct rm_sim_host *host = &call->cluster->hosts[end->host];
    struct work *work = &call->hosts[end->host];
    int had = 0;
    uint64_t seed = rm_random_next(&call->cluster->qp_seeds);

    for (size_t i = 0; i < host->kept_count && !had; i++) {
        if (host->kept[i].qps && can_reuse(call->cluster, &host->kept[i], flow)) {
            had = host->kept[i].qps;
            seed = host->kept[i].seed;
            host->kept[i].qps = 0;
        }
    }
    qps = RM_MAX(qps, had);
    *RM_APPEND(work->kept, work->flows) =
        (struct rm_sim_open_qps){ flow->from, flow->to, flow->load, qps, seed };
    work->busy_s +=
        (had ? 0 : open_flow_s) + verify_s +
        (qps - had) * open_qp_s * (host->truth->nics[end->nic].software ? software_qp_cost : 1);
    start_gpu(call, end->host, end->memory);
    return work->kept[work->flows - 1];
}

/* Closes the host's open QPs that this call did not reuse. */
static void close_old_qps(struct call *call, size_t index)
{
    struct rm_sim_host *host = &call->cluster->hosts[index];
    struct work *work = &call->hosts[index];

    for (size_t i = 0; i < host->kept_count; i++)
        work->busy_s += host->kept[i].qps * close_qp_s;
    free(host->kept);
    host->kept = work->kept;
    host->kept_count = work->flows;
}

static bool fail(const struct call *call, struct rm_flow *flow, enum rm_flow_status status,
                 const struct rm_end *end, const char *cause)
{
    const struct rm_testbed_host *member = &call->cluster->testbed.hosts[end->host];

    if (flow->load.poster == RM_POSTER_GPU &&
        (status == RM_FLOW_BROKEN || status == RM_FLOW_CORRUPT)) {
        status = RM_FLOW_UNAVAILABLE;
        flow->outcome.kernel_failed = true;
    }
    flow->outcome.status = status;
    snprintf(flow->outcome.message, sizeof(flow->outcome.message), "%s%s%s: %s (simulated)",
             member->name, status == RM_FLOW_SILENT ? "" : " ",
             status == RM_FLOW_SILENT ? "" : rm_host_nic_label(member->topology, end->nic), cause);
    return false;
}

static bool has_place(const struct rm_testbed_host *member, struct rm_place place)
{
    if (place.kind == RM_MEMORY_GPU)
        return !member->no_gpu && (size_t)place.index < member->topology->gpu_count;
    return place.index < 0 || rm_host_numa(member->topology, place.index);
}

static bool check_poster(struct call *call, struct rm_flow *flow, const struct rm_end *end)
{
    struct rm_sim_cluster *cluster = call->cluster;
    const struct rm_testbed_host *member = &cluster->testbed.hosts[end->host];
    const struct rm_sim_host *host = &cluster->hosts[end->host];

    if (flow->load.poster == RM_POSTER_GPU &&
        (!has_place(member, (struct rm_place){ RM_MEMORY_GPU, end->poster_gpu }) ||
         cluster->clock_s >= host->gpu_poster_fails_at_s))
        return fail(call, flow, RM_FLOW_BROKEN, end, "the GPU could not post");
    if (flow->load.poster == RM_POSTER_DIRECT && cluster->clock_s >= host->direct_fails_at_s) {
        flow->outcome.posting = RM_POSTING_CALLS;
        flow->outcome.direct_failure =
            rm_names_keepf(&cluster->strings, "%s %s: the self-test failed (simulated)",
                           member->name, rm_host_nic_label(member->topology, end->nic));
    }
    return true;
}

static bool check_end(struct call *call, struct rm_flow *flow, const struct rm_end *end)
{
    const struct rm_testbed_host *member = &call->cluster->testbed.hosts[end->host];

    if (!answers(call, end->host))
        return fail(call, flow, RM_FLOW_SILENT, end, "it stopped answering");
    if (member->ports[end->nic].unusable)
        return fail(call, flow, RM_FLOW_BROKEN, end, member->ports[end->nic].unusable);
    if (!has_place(member, end->memory))
        return fail(call, flow, RM_FLOW_UNAVAILABLE, end, "the host has no such memory");
    return check_poster(call, flow, end);
}

static bool open_flow(struct call *call, struct rm_flow *flow, uint64_t *qp_seed)
{
    int wanted = flow->load.qps + RM_MAX(flow->load.idle_qps, 0), limit = call->cluster->qp_limit;
    int granted = limit ? RM_MIN(wanted, limit) : wanted;
    struct rm_sim_open_qps opened = open_end(call, flow, &flow->from, granted);

    flow->outcome.open_qps = opened.qps;
    *qp_seed = opened.seed;
    if (!rm_end_equal(&flow->from, &flow->to))
        open_end(call, flow, &flow->to, granted);
    return granted == wanted ||
           fail(call, flow, RM_FLOW_QP_LIMIT, &flow->from, "the device would create no more QPs");
}

static bool is_down(struct rm_sim_cluster *cluster, struct rm_sim_port *port)
{
    if (!rm_sim_happens(cluster, port->down_share))
        return port->factor * port->cable_factor == 0 ||
               (port->leaf >= 0 && cluster->leaves[port->leaf].factor == 0);
    port->link_downs += port->down_share < 1;
    return true;
}

static bool has_route(const struct rm_sim_cluster *cluster, const struct rm_flow *flow,
                      uint64_t qp_seed)
{
    return (flow->from.host == flow->to.host ||
            rm_sim_port(cluster, &flow->from)->rail == rm_sim_port(cluster, &flow->to)->rail) &&
           rm_sim_uplinks_carry(cluster, flow, qp_seed);
}

/* QPs that have failed are connected again for the next transfer, and so get new paths. */
static void forget_paths(struct call *call, size_t host, uint64_t qp_seed)
{
    struct work *work = &call->hosts[host];

    for (size_t i = 0; i < work->flows; i++)
        if (work->kept[i].seed == qp_seed)
            work->kept[i].seed = rm_random_next(&call->cluster->qp_seeds);
}

/* A sender cannot see where its packets were lost, so the message names the sender. */
static void check_path(struct call *call, struct rm_flow *flow, uint64_t qp_seed)
{
    struct rm_sim_cluster *cluster = call->cluster;
    struct rm_sim_port *from = rm_sim_port(cluster, &flow->from),
                       *to = rm_sim_port(cluster, &flow->to);
    bool lost = rm_sim_crosses_cable(flow) ? is_down(cluster, from) || is_down(cluster, to) ||
                                                 !has_route(cluster, flow, qp_seed)
                                           : from->factor == 0;

    if (lost) {
        forget_paths(call, flow->from.host, qp_seed);
        fail(call, flow, RM_FLOW_BROKEN, &flow->from,
             "nothing arrived in time; check the cables and the switch ports of both ends");
        call->waited_s =
            fmax(call->waited_s, cluster->stall_timeout_s ? cluster->stall_timeout_s : give_up_s);
    } else if (from->corrupts || to->corrupts) {
        fail(call, flow, RM_FLOW_CORRUPT, &flow->from, "wrong bytes arrived");
    }
}

static bool run(struct rm_testbed *testbed, struct rm_flow *flows, size_t count,
                struct rm_error *err)
{
    struct call call = call_begin(testbed);
    uint64_t *qp_seeds = rm_alloc(count, sizeof(*qp_seeds));
    double longest_s = 0;

    (void)err;
    for (size_t i = 0; i < count; i++) {
        struct rm_flow *flow = &flows[i];

        flow->outcome = (struct rm_outcome){ RM_FLOW_OK, NAN, NAN, NAN, NAN };
        flow->outcome.posting = postings[flow->load.poster];
        if (check_end(&call, flow, &flow->from) && check_end(&call, flow, &flow->to) &&
            open_flow(&call, flow, &qp_seeds[i])) {
            check_path(&call, flow, qp_seeds[i]);
            longest_s = fmax(longest_s, flow->load.warmup_s + flow->load.duration_s);
        }
    }
    for (size_t i = 0; i < testbed->host_count; i++)
        if (call.hosts[i].flows || (call.cluster->hosts[i].kept_count && answers(&call, i)))
            close_old_qps(&call, i);
    rm_sim_compute_rates(call.cluster, flows, qp_seeds, count);
    free(qp_seeds);
    call_end(&call, count ? EXCHANGES_PER_RUN : 1, longest_s);
    return true;
}

/* Real hosts send heartbeats, so a hung host is detected even if it has no work. */
static bool release(struct rm_testbed *testbed, struct rm_error *err)
{
    struct rm_sim_cluster *cluster = (struct rm_sim_cluster *)testbed;

    for (size_t i = 0; i < testbed->host_count; i++) {
        if (!testbed->hosts[i].silent && cluster->clock_s >= cluster->hosts[i].hangs_at_s) {
            testbed->hosts[i].silent = true;
            cluster->clock_s =
                fmax(cluster->clock_s, cluster->hosts[i].hangs_at_s + cluster->deadline_s);
        }
    }
    return run(testbed, NULL, 0, err);
}

static bool run_copies(struct rm_testbed *testbed, struct rm_copy *copies, size_t count,
                       struct rm_error *err)
{
    struct call call = call_begin(testbed);

    (void)err;
    for (struct rm_copy *copy = copies; copy < copies + count; copy++) {
        const struct rm_testbed_host *member = &testbed->hosts[copy->host];

        copy->bytes_per_s = copy->latency_ns = NAN;
        copy->peer_access = RM_UNSEEN;
        if (!answers(&call, copy->host))
            copy->status = RM_FLOW_SILENT;
        else if (!has_place(member, copy->from) || !has_place(member, copy->to))
            copy->status = RM_FLOW_UNAVAILABLE;
        else
            copy->status = RM_FLOW_OK;
        if (copy->status != RM_FLOW_OK) {
            snprintf(copy->message, sizeof(copy->message), "%s: %s (simulated)", member->name,
                     member->silent ? "it stopped answering" : "the host has no such memory");
            continue;
        }
        start_gpu(&call, copy->host, copy->from);
        start_gpu(&call, copy->host, copy->to);
        call.hosts[copy->host].busy_s += open_copy_s + copy->duration_s;
        rm_sim_copy(call.cluster, copy);
    }
    call_end(&call, 1, 0);
    return true;
}

static struct rm_counters port_counters(const struct rm_sim_port *port)
{
    return (struct rm_counters){
        .sent = floor(port->sent_bytes),
        .errors = json_pack("{s:I, s:I, s:i}", "symbol_error", (json_int_t)port->symbol_errors,
                            "link_downed", (json_int_t)port->link_downs, "port_rcv_errors", 0),
    };
}

static bool read_counters(struct rm_testbed *testbed, struct rm_counters **by_host,
                          struct rm_error *err)
{
    struct call call = call_begin(testbed);

    (void)err;
    for (size_t i = 0; i < testbed->host_count; i++) {
        const struct rm_sim_host *host = &call.cluster->hosts[i];

        if (!by_host[i] || !host->truth)
            continue;

        bool answered = answers(&call, i);

        for (size_t nic = 0; nic < host->truth->nic_count; nic++)
            by_host[i][nic] =
                answered ? port_counters(&host->ports[nic]) : (struct rm_counters){ NAN, NULL };
        call.hosts[i].busy_s = counters_s * (double)host->truth->nic_count;
    }
    call_end(&call, 1, 0);
    return true;
}

static double clock_s(const struct rm_testbed *testbed)
{
    return ((const struct rm_sim_cluster *)testbed)->clock_s;
}

const struct rm_testbed_ops rm_sim_ops = {
    .run = run,
    .release = release,
    .copy = run_copies,
    .count = read_counters,
    .clock_s = clock_s,
    .destroy = rm_sim_destroy,
};
